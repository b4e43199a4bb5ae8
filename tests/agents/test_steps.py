"""Every step is answered for, whatever tool wrote, and nobody is blamed for what another did."""

import pytest

from support.agent import Agent
from support.phases import coordinator, kill, until_gone
from support.projects import PYTHON, TYPESCRIPT, project_for
from support.runs import BREAK, Run, committed, places, sh
from support.sandbox import until, write
from support.tables import in_one_fleet, in_one_fleet_with

FILES = {
    "library.py": PYTHON.good,
    "main.py": PYTHON.calling,
    "old.py": "from library import greet\n\ngreet(1)\n",
    ".gitignore": "generated/\nbuild/\n",
}
FAULT = "echo 'x: int = \"a\"' >>"
# By that change of the signature.
BROKEN = ["main.py:3", "old.py:3"]


def started(box, files=(), server="ty"):
    run = Run(committed(project_for(box, server, FILES | dict(files))), box.folder.name)
    assert run.prompt() == ""
    return run


@pytest.mark.everyday("all")
@in_one_fleet_with("sed", "a new file", "a move with its imports", "a nested checkout", "generated code")
@pytest.mark.parametrize(
    ("before", "command", "broken"),
    [
        pytest.param("", BREAK, BROKEN, id="sed"),
        pytest.param("", f"{BREAK}; exit 3", BROKEN, id="a command that fails"),
        pytest.param("", f"{FAULT} new.py", ["new.py:1"], id="a new file"),
        pytest.param("", "rm library.py", ["main.py:1", "old.py:1"], id="rm"),
        pytest.param("", "git mv library.py core.py", ["main.py:1", "old.py:1"], id="a move"),
        pytest.param(
            "",
            "git mv library.py core.py && sed -i s/library/core/ main.py old.py",
            [],
            id="a move with its imports",
        ),
        pytest.param("", "mkdir kit && mv old.py kit/", [], id="a move of an old error"),
        pytest.param("", "sed -i s/greet/salute/ *.py", [], id="a rename everywhere"),
        pytest.param(
            "mkdir one && mv *.py one && touch one/pyproject.toml",
            "mv one two",
            [],
            id="a move of the project",
        ),
        pytest.param(
            "git clone -q . inner",
            f"cd inner && {FAULT} main.py",
            ["inner/main.py:4"],
            id="a nested checkout",
        ),
        pytest.param("", f"{BREAK} && git commit -qam change", BROKEN, id="a commit"),
        pytest.param(f"{FAULT} main.py", f"{FAULT} main.py", ["main.py:5"], id="a second like error"),
        pytest.param("rm -r .git", BREAK, BROKEN, id="no git"),
        pytest.param(
            "",
            f"mkdir build && touch build/pyproject.toml && {FAULT} build/copy.py",
            [],
            id="a build's output",
        ),
        pytest.param(
            "mkdir generated && echo 'x = 1' > generated/api.py && echo 'from generated.api import x' > a.py",
            "echo 'y = 1' > generated/api.py",
            ["a.py:1"],
            id="generated code",
        ),
        pytest.param(
            "mkdir lib && echo 'x = 1' > lib/far.py && echo 'import far' > a.py"
            " && printf '[environment]\\nextra-paths = [\"lib\"]\\n' > ty.toml",
            "echo > ty.toml",
            ["a.py:1"],
            id="a search path",
        ),
    ],
)
def test_a_command_is_answered_for_and_the_end_of_the_run_agrees(box, before, command, broken):
    run = started(box)
    sh(run.root, before)
    told = run.shell(command)
    assert places(told) == broken and told.count("\n") == len(broken), told
    assert told.startswith("The command that changed ") == bool(broken)
    assert (run.shell("true"), places(run.stop())) == ("", broken)


@pytest.mark.all_servers
def test_a_move_and_a_config_by_a_command_are_judged_in_typescript_too(box):
    files = {
        "library.ts": TYPESCRIPT.good,
        "old.ts": TYPESCRIPT.fault,
        "loose.ts": "export let f = (a) => a;\n",
    }
    files |= {"main.ts": TYPESCRIPT.calling, "tsconfig.json": {"compilerOptions": {"strict": False}}}
    run = Run(committed(project_for(box, "tsc", files)))
    assert places(run.shell("sed -i s/false/true/ tsconfig.json")) == ["loose.ts:1"]
    assert places(run.shell("git mv library.ts core.ts && git mv old.ts older.ts")) == ["main.ts:1"]
    assert places(run.stop()) == ["loose.ts:1", "main.ts:1"]


def test_a_command_that_changes_no_source_says_nothing_and_starts_no_server(box):
    run = started(box)
    for command in ("ls", "touch library.py", "echo a > notes.txt", "git commit -qm x --allow-empty"):
        assert run.shell(command) == ""
    assert (run.stop(), box.events("spawned")) == ("", [])


OTHER_BRANCH = f"git checkout -qb other && {BREAK} && {FAULT} new.py && git add . && git commit -qm x"
DIVERGED = f"{OTHER_BRANCH} && git checkout -q main && echo > a.py && git add . && git commit -qm y"


@pytest.mark.everyday("all")
@in_one_fleet_with("merge", "checkout of files", "checkout and a fault")
@pytest.mark.parametrize(
    ("command", "broken"),
    [
        pytest.param("git checkout -q other", [], id="checkout"),
        pytest.param("git merge -q other -m m", [], id="merge"),
        pytest.param("git merge -q other --no-commit", [], id="merge without a commit"),
        pytest.param("git merge -q other --squash", [], id="squash"),
        pytest.param("git rebase -q other", [], id="rebase"),
        pytest.param("git pull -q --rebase . other", [], id="pull"),
        pytest.param("git cherry-pick other", [], id="cherry-pick"),
        pytest.param("git reset -q --hard other", [], id="reset"),
        pytest.param("git checkout other -- library.py new.py", [], id="checkout of files"),
        pytest.param(f"git checkout -q other && {FAULT} new.py", ["new.py:2"], id="checkout and a fault"),
        pytest.param(
            f"{FAULT} a.py && git commit -qam z && git rebase -q other", ["a.py:2"], id="a fault and a rebase"
        ),
        pytest.param("git revert --no-edit HEAD", [], id="revert"),
        pytest.param("git cherry-pick -n other~0", [], id="cherry-pick without a commit"),
        pytest.param(
            "git -c core.autocrlf=true restore --source=other~0 new.py", [], id="restore with other line ends"
        ),
    ],
)
def test_what_git_brings_in_from_commits_is_not_blamed(box, command, broken):
    run = started(box)
    sh(run.root, DIVERGED)
    head = sh(run.root, "git status --short; git rev-parse HEAD").stdout
    assert (places(run.shell(command)), places(run.stop())) == (broken, broken)
    assert sh(run.root, "git status --short; git rev-parse HEAD").stdout != head


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize(
    "commands",
    [
        ["git commit -qam mine"],
        ["git stash -u", "git stash pop"],
        ["git stash -u", "git stash apply"],
        ["git stash && git stash pop"],
        ["git checkout -qb mine && git commit -qam mine", "git checkout -q main", "git checkout -q mine"],
    ],
)
def test_its_own_commit_or_stash_clears_nothing_and_adds_nothing(box, commands):
    run = started(box)
    sh(run.root, f"{FAULT} library.py && {FAULT} untracked.py")
    assert places(run.shell(BREAK)) == BROKEN
    for command in commands:
        assert run.shell(command) == ""
        box.cli("account", cwd=run.root)
    assert places(run.stop()) == BROKEN


@pytest.mark.all_servers
@in_one_fleet_with("by a syntax error", "its own, stashed")
@pytest.mark.parametrize(
    ("commands", "left"),
    [
        pytest.param(["git mv library.py core.py", "sed -i s/library/core/ *.py"], [], id="by a move"),
        pytest.param(
            ["sed -i 's/def greet/def salute/' library.py", "sed -i s/greet/salute/ main.py old.py"],
            [],
            id="by a rename",
        ),
        pytest.param(
            ["sed -i 's/def greet(/def greet((/' library.py", "sed -i 's/((/(/' library.py"],
            [],
            id="by a syntax error",
        ),
        pytest.param(["mv old.py old.bak", "mv old.bak old.py"], [], id="by a backup"),
        pytest.param(
            ["printf '[tool.ty.src]\\nexclude = [\"old.py\"]' > pyproject.toml", ": > pyproject.toml"],
            [],
            id="by a config",
        ),
        pytest.param(
            [f"{FAULT} main.py", "mv main.py main.bak", "mv main.bak main.py"],
            ["main.py:4"],
            id="its own, by a backup",
        ),
        pytest.param(
            [f"{FAULT} main.py && git commit -qam x", "sed -i '$d' main.py", "git restore main.py"],
            ["main.py:4"],
            id="its own, restored",
        ),
        pytest.param([f"{BREAK} && git stash", "git stash pop"], BROKEN, id="its own, stashed"),
        pytest.param(
            [f"git checkout -qb f && {BREAK} && git commit -qam x && git checkout -q main", "git merge f"],
            BROKEN,
            id="its own, on a branch",
        ),
    ],
)
def test_an_error_that_is_hidden_for_a_while_keeps_its_owner(box, commands, left):
    run = started(box)
    *_, last = map(run.shell, commands)
    assert places(last) == []
    assert places(run.stop()) == left


def test_an_error_that_needs_both_a_merge_and_its_own_change_is_told_at_the_end(box):
    run = started(box, {"old.py": ""})
    sh(
        run.root,
        "git checkout -qb other && cp main.py new.py && git add . && git commit -qm x; git checkout main",
    )
    assert run.edit("library.py", PYTHON.changed, "main.py", "") == run.shell("git merge other") == ""
    assert places(told := run.stop()) == ["new.py:3"] and told.startswith("Your changes have")


@pytest.mark.everyday
@in_one_fleet
@pytest.mark.parametrize(
    "command", [f"{FAULT} main.py", f"{FAULT} mine.py", BREAK, "echo 'import mine; mine.f(1)' > new.py"]
)
def test_what_a_person_writes_between_steps_is_not_on_the_account(box, command):
    run = started(box)
    assert run.edit("mine.py", PYTHON.calling + "def f() -> None: ...\n") == ""
    sh(run.root, command)
    assert run.shell("echo >> library.py") == run.stop() == ""


def test_what_another_conversation_writes_during_a_command_is_that_ones(box):
    run = started(box)
    other = Run(run.root, "other")
    call = run.begin("Bash", command="make test")
    assert places(other.edit("main.py", PYTHON.calling + PYTHON.fault)) == ["main.py:4"]
    assert places(other.shell(f"{FAULT} new.py")) == ["new.py:1"]
    sh(run.root, "sed -i '1i y: str = 1' main.py")
    assert places(run.end(call)) == places(run.stop()) == ["main.py:1"]
    assert places(other.stop()) == ["main.py:5", "new.py:1"]


def test_a_write_under_two_commands_goes_to_the_one_that_names_the_file_or_is_in_doubt(box):
    run = started(box)
    other = Run(run.root, "other")
    calls = run.begin("Bash", command="make"), other.begin("Bash", command="generate new.py")
    sh(run.root, f"{FAULT} new.py; {FAULT} unnamed.py")
    assert places(told := run.end(calls[0])) == ["unnamed.py:1"] and "or somebody else's" in told
    assert places(other.end(calls[1])) == ["new.py:1", "unnamed.py:1"]


def test_an_error_that_two_edits_hide_from_each_other_is_told_to_one(box):
    returns = "def {}() -> {}:\n    return 1\n".format
    files = {"a.py": returns("f", "int"), "b.py": returns("g", "int")}
    run = started(box, files | {"c.py": "from a import f\nfrom b import g\n[1].pop(f() + g())\n"})
    other = Run(run.root, "other")
    calls = run.begin("Edit", file_path="a.py"), other.begin("Edit", file_path="b.py")
    write(run.root / "a.py", returns("f", "float"))
    write(run.root / "b.py", returns("g", "float"))
    told = run.end(calls[0]) + other.end(calls[1])
    assert places(told) == places(run.stop() + other.stop()) == ["c.py:3"] and "taken together" in told


def test_a_command_may_write_in_another_repository_or_in_the_background(box):
    run = started(box)
    other = committed(box.project("other", {"a.mock": ""}))
    assert places(run.shell("cd ../other && echo ERROR far > a.mock")) == [f"{other}/a.mock:1"]
    assert run.end(run.begin("Bash", command="./generate", run_in_background=True)) == ""
    sh(run.root, f"{FAULT} late.py")
    assert places(run.stop()) == [f"{other}/a.mock:1", "late.py:1"]


def test_a_step_and_an_account_outlive_the_coordinator(box):
    run = started(box)
    sh(run.root, f"{FAULT} main.py")
    call = run.begin("Bash", command=BREAK)
    for act, expected in ((lambda: (sh(run.root, BREAK), run.end(call))[1], BROKEN), (run.stop, BROKEN)):
        kill(pid := coordinator().pid)
        until_gone([pid])
        assert places(act()) == expected


def test_the_repository_is_only_read(box):
    run = started(box, {f"m{number}.py": "" for number in range(20)})

    def stamps():
        return {path: path.stat().st_ctime_ns for path in (run.root / ".git").rglob("*")}

    before = stamps()
    assert places(run.shell(f"touch *.py; {BREAK}; echo git checkout")) == places(run.stop()) == BROKEN
    assert box.cli("check", "--since", "HEAD", cwd=run.root).returncode == 1
    assert stamps() == before


def test_a_batch_is_reported_once_and_a_fixed_error_only_counted(box):
    run = started(box, {"old.py": PYTHON.calling})
    fixed = PYTHON.calling.replace('"you"', '"you", 2')
    assert run.edit("library.py", PYTHON.changed, "main.py", fixed, "old.py", fixed) == ""
    heading, *errors = run.edit("main.py", PYTHON.calling, "old.py", PYTHON.calling).split("\n")
    assert (heading, len(errors)) == ("The edits of main.py, old.py introduced 2 errors:", 2)
    assert run.edit("old.py", "\n" + PYTHON.calling) == ""
    assert run.edit("main.py", fixed) == "1 error of yours is fixed. 1 remains, in old.py."
    assert run.edit("old.py", fixed) == run.stop() == ""


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize(
    ("host", "event", "fields"),
    [
        pytest.param("claude-code", "PostToolBatch", {}, id="the batch ends"),
        pytest.param("claude-code", "PostToolUseFailure", {}, id="a failure"),
        pytest.param("claude-code", "PostToolUse", {"tool_name": "Read"}, id="another tool"),
        pytest.param(
            "gemini",
            "AfterTool",
            {"tool_response": {"error": {"message": "no match"}}},
            id="an error in the response",
        ),
    ],
)
def test_an_edit_that_failed_or_was_denied_says_nothing_and_leaves_no_baseline(box, host, event, fields):
    file = box.file("a", "ERROR old\n")
    agent = Agent(host, file.parent, session_id=box.folder.name)
    tool = {"tool_name": "replace" if host == "gemini" else "Edit", "tool_input": {"file_path": "a.mock"}}
    assert agent.event(agent.before, **tool) == agent.event(event, **tool | fields) == ""
    write(file, "fine\n")
    assert agent.edit("a.mock", "ERROR old\n") == "This edit introduced 1 error:\na.mock:1:1: error: old"


def test_a_write_by_a_person_while_a_job_waits_is_not_blamed(box):
    box.mock(start_gate="go")
    root = box.project("a", {"a.mock": "one\ntwo\n"})
    assert Run(root).prompt() == ""
    assert "will follow" in Run(root, seconds=2).edit("a.mock", "ERROR mine\ntwo\n")
    write(root / "a.mock", "ERROR mine\ntwo\nERROR theirs\n")
    box.open_gate("go")
    assert places(Run(root).stop()) == ["a.mock:1"]


def test_an_edit_that_never_ended_does_not_hide_what_a_later_command_writes(box):
    agent = Agent("codex", box.project("a", {"a.mock": ""}))
    agent.event("PreToolUse", tool_name="apply_patch", tool_input={"command": "*** Update File: a.mock"})
    call = {"tool_name": "Bash", "tool_input": {"command": "./generate"}, "tool_use_id": "call"}
    agent.event("PreToolUse", **call)
    write(agent.cwd / "a.mock", "ERROR generated\n")
    assert places(agent.event("PostToolUse", **call)) == ["a.mock:1"]


def test_the_account_follows_a_project_that_is_moved(box):
    run = started(box)
    sh(run.root, "mkdir one && mv *.py one && touch one/pyproject.toml")
    assert places(run.shell(f"{FAULT} one/main.py")) == ["one/main.py:4"]
    assert (run.shell("mv one two"), places(run.stop())) == ("", ["two/main.py:4"])


def test_removing_a_dependency_breaks_its_importers(box):
    files = {"package.json": {"dependencies": {"dep": "1"}}, "node_modules/dep/index.d.ts": "export {};\n"}
    run = Run(project_for(box, "tsc", files | {"a.ts": 'import {} from "dep";\nimport {} from "never";\n'}))
    assert places(run.shell("rm -r node_modules/dep && echo {} > package.json")) == ["a.ts:1"]


def test_a_write_that_is_left_to_an_edit_which_is_then_denied_is_told_at_the_end(box):
    run = started(box)
    Run(run.root, "other").begin("Edit", file_path="library.py")
    assert run.shell(BREAK.replace("library.py", "$(ls | grep ^lib)")) == ""
    assert places(told := run.stop()) == BROKEN and "or somebody else's" in told


def test_what_git_brings_in_for_another_conversation_is_not_blamed_on_a_running_command(box):
    run = started(box)
    sh(run.root, DIVERGED)
    call = run.begin("Bash", command="make test")
    assert Run(run.root, "other").shell("git checkout other -- .") == run.end(call) == run.stop() == ""


def test_a_command_whose_files_have_no_server_says_so_once(box):
    box.configure(servers={"mock": {"command": ["no-such-server"]}})
    run = Run(box.project("a", {}))
    assert run.shell("touch a.mock").startswith("a.mock: not checked (unavailable): no mock server can run")
    assert run.shell("touch b.mock") == run.stop() == ""


def test_a_large_tree_that_has_been_still_is_looked_at_again_when_it_changes(box):
    run = Run(box.project("a", {f"d{number}/a.mock": "" for number in range(310)}))
    for command, broken in (
        ("echo ERROR x > d7/a.mock", ["d7/a.mock:1"]),
        ("mkdir -p new/er", []),
        ("echo ERROR y > new/er/b.mock", ["new/er/b.mock:1"]),
    ):
        assert run.shell("true") == run.shell("true") == ""
        assert places(run.shell(command)) == broken


@pytest.mark.all_servers
@pytest.mark.parametrize("pops_in_the_same_step", [True, False])
def test_a_job_that_runs_while_its_edit_is_stashed_hides_nothing(box, pops_in_the_same_step):
    box.mock(start_gate="go")
    run = Run(committed(box.project("a", {"a.mock": "def x\n", "b.mock": "use x\n"})))
    assert run.prompt() == ""
    Run(run.root, seconds=2).edit("a.mock", "ERROR new\n")
    call = run.begin("Bash", command="git stash; make test")
    sh(run.root, "git stash")
    box.open_gate("go")
    until(lambda: box.sql("SELECT 1 FROM fleet_jobs WHERE state = 'done'"))
    if pops_in_the_same_step:
        sh(run.root, "git stash pop")
        assert places(run.end(call)) == ["a.mock:1", "b.mock:1"]
    else:
        assert run.end(call) == run.shell("git stash pop") == ""
    assert places(run.stop()) == ["a.mock:1", "b.mock:1"]
