"""However a step writes, and whatever goes wrong meanwhile, it is judged or named as unchecked."""

import contextlib
import json
import mmap
import os
import shutil
import signal
import sqlite3
import sys

import pytest

import lspfleet
from lspfleet.files.limits import MAX_EXTRA_FILES, WATCHED_FILES
from support.agent import Agent
from support.projects import PYTHON, project_for
from support.runs import BREAK, CALLED, Run, committed, places, sh
from support.sandbox import until, write
from support.tables import in_one_fleet, in_one_fleet_with

BROKEN = ["main.py:3"]
SUBMODULE = "git -c protocol.file.allow=always submodule -q add"
SITE = f".venv/lib/python3.{sys.version_info[1]}/site-packages"
ENVIRONMENT = f"{sys.executable} -m venv --without-pip .venv && mv library.py {SITE}"


def started(box, before=""):
    root = committed(project_for(box, "ty", CALLED | {".gitignore": "gen/\n.venv\n"}))
    sh(root, before)
    run = Run(root, box.folder.name)
    assert run.prompt() == ""
    assert run.shell("true") == ""
    return run


def names(text):
    return [os.path.basename(each) for each in places(text)]


# What a person has done before, and the agent's command.
WAYS_TO_WRITE = {
    "a home folder": ("git clone -q . ../other", f"HOME=$PWD/..; cd ~/other && {BREAK}"),
    "a variable": ("git clone -q . ../other", f'THERE=../other; cd "$THERE" && {BREAK}'),
    "a quoted path": ("git clone -q . '../an other'", BREAK.replace("library.py", "'../an other'/lib*.py")),
    "a new worktree": ("", f"git worktree add -q ../tree && cd ../tree && {BREAK}"),
    "a new clone": ("", f"git clone -q . ../clone && cd ../clone && {BREAK}"),
    "a worktree that only the file's name gives away": (
        "git worktree add -q ../tree && printf 'cd ../tree && \"$@\"' > there.sh",
        f"sh there.sh {BREAK}",
    ),
    "a link to a file": (
        "mv library.py one.py && sed 's/name: str/&, times: int/' one.py > two.py && ln -s one.py library.py",
        "ln -sfn two.py library.py",
    ),
    "a link to a folder": (
        f"mkdir one && mv library.py one/__init__.py && cp -r one two && ln -s one library"
        f" && {BREAK.replace('library.py', 'two/*')}",
        "ln -sfn two library",
    ),
    "through a link that leaves the project": (
        "mkdir ../shared && mv library.py ../shared && ln -s ../shared/library.py .",
        BREAK.replace("-i", "-i --follow-symlinks"),
    ),
    "a submodule": (
        "mkdir ../part && mv library.py ../part/__init__.py && cd ../part && git init -q && git add ."
        f" && git commit -qm x && cd - && {SUBMODULE} ../part library",
        BREAK.replace("library.py", "lib*/*.py"),
    ),
    "a large generated folder": (
        f"mkdir gen && mv library.py gen && (cd gen && seq -f m%g.txt {MAX_EXTRA_FILES + 1} | xargs touch)"
        " && sed -i 's/from library/from gen.library/' main.py",
        BREAK.replace("library.py", "g*/*.py"),
    ),
    "a tracked file that a rule matches": (
        "echo '*.toml' >> .gitignore; echo library.py >> .gitignore",
        BREAK,
    ),
}


@pytest.mark.everyday("all")
@in_one_fleet_with("a new worktree", "a link to a file", "a submodule", "a variable")
@pytest.mark.parametrize(("before", "command"), WAYS_TO_WRITE.values(), ids=WAYS_TO_WRITE)
def test_every_way_to_write_is_seen(box, before, command):
    run = started(box, before)
    assert names(told := run.shell(command)) == BROKEN, told
    assert names(run.stop()) == BROKEN


def test_an_agent_in_a_submodule_is_told_of_the_project_around_it(box):
    around = started(box, WAYS_TO_WRITE["a submodule"][0]).root
    run = Run(around / "library", "inside")
    assert names(run.edit("__init__.py", PYTHON.changed)) == BROKEN
    assert names(run.shell("cd $(dirname $(pwd)); echo 'x: int = None' > a.py")) == ["a.py:1"]


@pytest.mark.everyday
@in_one_fleet
@pytest.mark.parametrize(
    ("host", "tool", "argument"),
    [("opencode", "bash", "workdir"), ("gemini", "run_shell_command", "dir_path")],
)
def test_a_shell_tool_may_be_given_its_folder(box, host, tool, argument):
    root = box.project("a", {})
    other = committed(box.project("b", {"a.mock": ""}))
    agent = Agent(host, root, session_id=host)
    call = {"tool_name": tool, "tool_input": {"command": "./generate", argument: "../b"}}
    agent.event(agent.before, **call)
    write(other / "a.mock", "ERROR new\n")
    assert names(agent.event(agent.after, **call)) == ["a.mock:1"]


def test_a_command_that_the_host_sends_to_the_background_is_still_followed(box):
    run = Run(box.project("a", {"a.mock": ""}))
    call = run.begin("Bash", command="make generate")
    assert run.end(call | {"tool_response": {"backgroundTaskId": "1"}}) == ""
    write(run.root / "a.mock", "ERROR late\n")
    assert places(run.stop()) == ["a.mock:1"]


def test_a_link_to_another_checkouts_packages_does_not_make_its_files_the_agents(box):
    other = committed(box.project("other", {"env/pyvenv.cfg": "", "node_modules/a/index.js": ""}))
    run = Run(committed(box.project("a", {})))
    sh(run.root, "ln -s ../other/env .venv; ln -s ../other/node_modules")
    call = run.begin("Bash", command="make")
    write(other / "theirs.mock", "ERROR theirs\n")
    assert run.end(call) == run.stop() == ""


def test_no_number_of_other_checkouts_displaces_its_own(box):
    run = Run(box.project("a", {"a.mock": ""}))
    others = " ".join(str(committed(box.project(f"other{n}", {})) / "mock.root") for n in range(12))
    assert run.shell(f"cat {others}") == ""
    assert places(run.shell("echo ERROR new > a.mock")) == ["a.mock:1"]
    run.stop()
    assert len(box.sql("SELECT * FROM watches")) == 1


@pytest.mark.everyday("still open")
@pytest.mark.parametrize("is_closed", [True, False], ids=["closed", "still open"])
def test_a_write_through_a_memory_map_is_seen(box, is_closed):
    files = {f"many/{number}.txt": "" for number in range(WATCHED_FILES)}
    run = Run(box.project("a", files | {"a.mock": "fine  new\n"}))
    assert run.shell("true") == run.shell("true") == ""
    call = run.begin("Bash", command="./patch")
    with contextlib.ExitStack() as held:
        file = held.enter_context(open(run.root / "a.mock", "r+b"))
        held.enter_context(mmap.mmap(file.fileno(), 0))[:5] = b"ERROR"
        if is_closed:
            held.close()
        assert places(run.end(call)) in (["a.mock:1"], ["a.mock:1"] * is_closed)
        assert places(run.stop()) == ["a.mock:1"]


def test_what_a_formatters_hook_writes_after_ours_belongs_to_the_edit(box):
    run = Run(box.project("a", {"a.mock": "def x\n", "b.mock": "use x\n"}))
    call = run.begin("Edit", file_path="a.mock")
    write(run.root / "a.mock", "def x\nERROR layout\n")
    assert run.agent.event("PostToolUse", **call) == ""
    write(run.root / "a.mock", "tidied\n")
    assert places(run.end_batch()) == places(run.stop()) == ["b.mock:1"]


PACKAGE_CHANGES = {
    "an upgrade": f"(cd {SITE} && {BREAK} && mkdir library-2.dist-info)",
    "a patch": f"sed 's/name: str/&, times: int/' {SITE}/library.py > ../new; cp ../new {SITE}/library.py",
}


@pytest.mark.everyday
@in_one_fleet
@pytest.mark.parametrize("command", PACKAGE_CHANGES.values(), ids=PACKAGE_CHANGES)
@pytest.mark.parametrize("is_known", [True, False], ids=["after a sweep", "with nothing known"])
def test_a_change_of_packages_is_compared_with_what_was_known(box, command, is_known):
    run = started(box, f"{ENVIRONMENT}; echo 'x: int = \"old\"' > old.py")
    if is_known:
        assert run.edit("spare/__init__.py", "x = 1\n") == ""
        assert places(told := run.shell(command)) == places(run.stop()) == BROKEN and "old.py" not in told
    else:
        assert run.shell(command).startswith(
            "main.py, old.py: it has errors that may be new, since the installed"
        )


@pytest.mark.everyday
@in_one_fleet
@pytest.mark.parametrize("fixing", ["cp good.py own.py", "ln -sfn good.py own.py"], ids=["a file", "a link"])
def test_an_error_that_another_agent_fixed_hides_no_like_one_from_an_upgrade(box, fixing):
    sources = (
        "echo 'def f() -> str: return \"\"' > bad.py; echo 'def f() -> int: return 1' > good.py;"
        f"cp good.py {SITE}/extra.py; {fixing.replace('good', 'bad')};"
        "printf 'import extra, own\\na: int = own.f()\\nb: int = extra.f()\\n' > both.py"
    )
    run = started(box, f"{ENVIRONMENT}; {sources}")
    assert run.edit("spare/__init__.py", "x = 1\n") == ""
    assert Run(run.root, "second").shell(fixing) == ""
    assert "both.py" in run.shell(f"cp bad.py {SITE}/extra.py; mkdir {SITE}/extra-2.dist-info")


def test_what_may_be_new_after_an_upgrade_is_told_again_after_the_next(box):
    run = started(box, f"{ENVIRONMENT}; cp {SITE}/library.py ../old")
    for _ in range(2):
        assert "main.py" in run.shell(PACKAGE_CHANGES["a patch"])
        sh(run.root, f"cp ../old {SITE}/library.py")
        assert run.shell("true") == ""


def test_anothers_error_in_the_same_words_hides_none_from_an_upgrade(box):
    sources = (
        f"echo 'def f() -> int: return 1' > own.py; cp own.py {SITE}/extra.py;"
        "printf 'import extra, own\\na: int = own.f()\\nb: int = extra.f()\\n' > both.py"
    )
    run = started(box, f"{ENVIRONMENT}; {sources}")
    assert "both.py:2:" in Run(run.root, "second").edit("own.py", "def f() -> str: return ''\n")
    assert run.shell("true") + run.shell("echo 'c = 1' >> both.py") == ""
    assert "both.py:3:" in run.shell(f"cp own.py {SITE}/extra.py; mkdir {SITE}/extra-2.dist-info")


def test_a_check_sees_a_patch_inside_a_package(box):
    root = started(box, ENVIRONMENT).root
    chat = box.chat()
    assert chat.check(root / "main.py").clean
    write(root / SITE / "library.py", PYTHON.changed)
    assert not chat.check(root / "main.py").clean


def test_a_source_that_is_too_large_is_named(box):
    box.configure(languages={"mock": {"optional": True}})
    run = Run(box.project("a", {"a.mock": "x" * 5 * 2**20}))
    assert run.shell("echo >> a.mock").startswith("a.mock: not checked (unavailable): the file is too large")
    assert run.shell("cp a.mock new.mock").startswith("new.mock: not checked (unavailable)")


@pytest.mark.everyday
@in_one_fleet
@pytest.mark.parametrize(
    "lost", ["PreToolUse", "PostToolUse", "PreToolUse PostToolUse", "PostToolUse PostToolBatch"]
)
@pytest.mark.parametrize("tool", ["Bash", "Edit"])
def test_a_call_whose_events_are_lost_is_judged_all_the_same(box, tool, lost):
    run = Run(committed(box.project("a", {"a.mock": "def x\n", "b.mock": "use x\n"})), box.folder.name)
    assert run.shell("true") == ""
    call = {"tool_name": tool, "tool_input": {"file_path": "a.mock"}, "tool_use_id": "lost"}
    for event in ("PreToolUse", "PostToolUse", "PostToolBatch"):
        if event not in lost:
            run.agent.event(event, **call, tool_calls=[call])
        if event == "PreToolUse":
            write(run.root / "a.mock", "")
    assert places(run.stop()) == ["b.mock:1"]


@contextlib.contextmanager
def stalled():
    os.kill(pid := lspfleet.status()["coordinator_pid"], signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_step_during_a_stall_is_named_at_once_and_judged_later(box):
    run = Run(box.project("a", {"a.mock": ""}))
    assert run.shell("true") == ""
    with stalled():
        hurried = Run(run.root, seconds=0.5)
        assert "is not checked: the fleet did not answer in time" in hurried.shell("echo ERROR new > a.mock")
        assert hurried.shell("true") == ""
    assert places(run.shell("true")) == places(run.stop()) == ["a.mock:1"]


def test_a_ledger_that_cannot_be_opened_is_named_at_the_step_and_at_the_stop(box):
    with contextlib.closing(sqlite3.connect(box.home / "fleet.db")) as db:
        db.executescript("PRAGMA user_version = 9999; CREATE TABLE later (x)")
    run = Run(box.project("a", {}))
    assert run.stop() == ""
    assert "from a newer lspfleet" in run.shell("touch a.mock") and "from a newer lspfleet" in run.stop()


def test_lost_texts_neither_hide_an_error_nor_keep_one_that_is_fixed(box):
    run = started(box)
    call = run.begin("Bash", command=BREAK)
    shutil.rmtree(box.home / "texts")
    box.cli("restart")
    sh(run.root, BREAK)
    assert places(run.end(call)) == BROKEN
    shutil.rmtree(box.home / "texts")
    run.edit("library.py", PYTHON.good)
    assert run.stop() == ""


def test_a_lost_state_is_named_each_time(box):
    run = Run(box.project("a", {"a.mock": ""}))
    for number in range(2):
        call = run.begin("Bash", command="./generate")
        box.cli("stop")
        shutil.rmtree(box.home / "texts")
        write(run.root / "a.mock", f"def x{number}\n")
        assert "its saved state was lost" in run.end(call)


def test_an_error_that_a_stash_took_comes_back_although_the_texts_are_lost(box):
    run = started(box)
    other = Run(run.root, "other")
    assert places(run.shell(BREAK)) == BROKEN
    other.shell("git stash")
    call = other.begin("Bash", command="git stash pop")
    box.cli("stop")
    shutil.rmtree(box.home / "texts")
    sh(run.root, "git stash pop")
    other.end(call)
    assert places(run.stop()) == BROKEN


@pytest.mark.everyday("all")
@in_one_fleet
@pytest.mark.parametrize("is_start_seen", [True, False])
def test_a_command_that_undoes_anothers_edit_is_judged_although_its_two_states_agree(box, is_start_seen):
    root = committed(box.project("a", {"b.mock": ""}))
    write(root / "a.mock", "def y\n")
    run, other = Run(root, box.folder.name), Run(root, f"{box.folder.name}-other")
    assert run.shell("true") == ""
    call = {"tool_name": "Bash", "tool_input": {"command": "./generate"}, "tool_use_id": "undoing"}
    if is_start_seen:
        run.agent.event("PreToolUse", **call)
    assert other.edit("a.mock", "def x\n", "b.mock", "use x\n") == ""
    sh(root, "echo def y > a.mock")
    assert places(run.end(call)) == ["b.mock:1"]


def test_an_error_is_followed_into_a_moved_file_beside_one_whose_text_is_lost(box):
    run = Run(committed(project_for(box, "ty", {"main.py": "\n".join(f"v{n} = 1" for n in range(9))})))
    text = (run.root / "main.py").read_text()
    run.edit("main.py", f"{text}\nfirst\n")
    run.shell("git stash")
    shutil.rmtree(box.home / "texts")
    run.edit("main.py", f"{text}\n\n1 + ''\n")
    run.shell("mv main.py moved.py")
    assert "moved.py:11:" in run.stop()


def test_an_error_is_followed_into_a_moved_file_although_its_text_is_lost(box):
    run = started(box)
    assert places(run.shell(BREAK)) == BROKEN
    shutil.rmtree(box.home / "texts")
    sh(run.root, "mv main.py moved.py")
    assert places(run.stop()) == ["moved.py:3"]


def test_a_call_whose_start_was_never_seen_does_not_count_as_old(box):
    run = started(box)
    run.shell("true")
    sh(run.root, BREAK)
    call = {"tool_name": "Edit", "tool_input": {"file_path": "library.py"}}
    assert run.agent.event("PostToolUse", **call) == ""
    box.cli("restart")  # a coordinator tidies as it starts
    told = run.end_batch()
    assert places(told) == BROKEN and "never seen to end" not in told


def test_what_expires_unjudged_is_named(box):
    box.mock(start_gate="never")
    run = Run(box.project("a", {}))
    assert run.prompt() == ""
    call = run.begin("Edit", file_path="a.mock")
    write(run.root / "a.mock", "ERROR new\n")
    assert run.agent.event("PostToolUse", **call) == ""
    box.cli("stop")
    with contextlib.closing(sqlite3.connect(box.home / "fleet.db")) as db, db:
        db.execute("UPDATE writes SET at = 0")
        db.execute("UPDATE jobs SET since = 0, revised_at = 0")
    box.cli("restart")
    box.chat()
    until(lambda: not box.sql("SELECT 1 FROM writes"))
    assert "a.mock: not checked (unavailable): its change was never judged" in Run(run.root).prompt()


def test_a_repair_of_text_that_did_not_parse_clears_none_of_its_users(box):
    run = started(box, "echo 'def (' > library.py")
    assert "main.py" in run.edit("library.py", "x = 1\n")


def stored_bytes(box):
    return sum(each.stat().st_size for each in (box.home / "texts").iterdir())


def test_a_step_stores_only_what_it_changed_and_no_data(box):
    files = {f"notes/{number}.txt": str(number) for number in range(300)}
    run = Run(committed(box.project("a", files | {"a.mock": ""})))
    write(run.root / "data.json", json.dumps([0] * 2**20))
    run.shell("true")
    assert (first := stored_bytes(box)) < 2**20
    for number in range(3):
        run.shell(f"echo {number} >> a.mock")
    assert stored_bytes(box) < 1.2 * first


def test_huge_data_that_a_step_unpacks_is_not_read_or_copied(box):
    run = Run(committed(box.project("a", {"Makefile": "lint:\n\truff check\n", "a.py": ""})))
    told = run.shell("truncate -s 200M data.json; truncate -s 1T data.bin; echo 'a: str = 1' > a.py")
    assert places(told) == places(run.stop()) == ["a.py:1"] and "data.json:" not in told
    copies = [each for each in box.folder.rglob("data.json") if each.parent != run.root]
    assert copies and all(each.is_symlink() for each in copies)


def test_the_state_folder_keeps_to_its_limit_and_says_what_that_costs(box):
    box.configure(max_state_mib=1)
    run = Run(box.project("a", {f"{n}.mock": f"ERROR old {n}\n" + "x" * 2**17 for n in range(20)}))
    told = run.shell("echo >> 9.mock")
    until(lambda: stored_bytes(box) <= 2**20)
    assert "9.mock: its text before the edit is unknown" in told
