"""What a conversation has broken and not fixed, and the end of its run."""

import json
import os
import re
import signal

import pytest

import lspfleet
from support.mixed_run import MixedRun
from support.projects import PYTHON, project_for
from support.runs import CALLED, Run, committed, sh
from support.sandbox import LSPFLEET, until, write
from support.tables import in_one_fleet, in_one_fleet_with

ADVICE = (
    "Fix what is yours. If an error is to stay, as with a test that is meant to fail or while you wait for an"
    " answer, tell the user why. These errors will not stop you again."
)


def places(account):
    return [f"{os.path.basename(each.path)}:{each.line}" for each in account.errors]


def states():
    return {each["conversation"]: each["state"] for each in lspfleet.status()["conversations"]}


def test_it_follows_lines_files_and_names_and_drops_what_anyone_fixes(box):
    twin = "greet(1)\n"
    root = project_for(box, "ty", {"library.py": PYTHON.good, "main.py": PYTHON.calling + twin + "pass\n"})
    chat = box.chat()
    with chat.edit(root / "main.py"):
        sh(root, f"printf '{twin}' >> main.py")
    assert places(chat.account()) == ["main.py:6"]
    sh(root, "sed -i '1i # moved' main.py && mkdir kit && mv main.py kit/moved.py")
    assert places(chat.account()) == ["moved.py:7"]
    sh(root, "sed -i s/greet/salute/ library.py kit/moved.py")
    box.cli("restart")
    [error] = chat.account().errors
    assert "salute" in error.message and error.causes[0].paths == [str(root / "main.py")]
    [row] = box.sql("SELECT * FROM fleet_accounts")
    assert (row["conversation"], row["path"], row["line"]) == ("chat", str(root / "kit/moved.py"), 7)
    sh(root, "sed -i '$d' kit/moved.py")
    assert chat.account().clean and not box.sql("SELECT * FROM fleet_accounts")


def test_the_library_has_steps_and_the_command_line_shows_any_account(box):
    root, chat = box.project("a", {"a.mock": "ERROR old\n"}), box.chat()
    chat.before_step(root)
    assert chat.after_step().clean
    chat.before_step(root, "./fix a.mock")
    write(root / "a.mock", "ERROR old\nERROR new\nWARN minor\n")
    assert [each.message for each in chat.after_step().elsewhere] == ["new", "minor"]
    shown = box.cli("account", cwd=root)
    assert (shown.returncode, shown.stdout) == (
        1,
        "Conversation chat\nYour changes have left 1 error:\na.mock:2:1: error: new\n",
    )
    assert json.loads(box.cli("account", "chat", "--json").stdout)["chat"]["errors"][0]["line"] == 2
    assert box.cli("account", "stranger").returncode == 2
    write(root / "a.mock", "")
    assert box.cli("account", "chat").returncode == 0


def test_what_another_conversation_wrote_in_the_same_file_stays_off_the_account(box):
    one, two, file = box.chat("one"), box.chat("two"), box.file("a", "fine\n")
    one.before_edit(file)
    with two.edit(file):
        write(file, "fine\nERROR second\n")
    write(file, "ERROR first\nfine\nERROR second\n")
    one.after_edit(file)
    assert (places(one.account()), places(two.account())) == (["a.mock:1"], ["a.mock:3"])


def test_an_error_blocks_once_and_then_only_the_person_hears_of_it(box):
    run = Run(box.project("a", {"a.mock": "ERROR old\n"}))
    run.edit("a.mock", "ERROR old\nERROR new\n")
    assert run.stop() == f"Your changes have left 1 error:\na.mock:2:1: error: new\n{ADVICE}"
    assert states() == {"session-1": "settled"}
    assert run.stop(again=True) == run.prompt() == run.stop() == run.note == ""
    assert run.edit("b.mock", "fine\n") == run.stop() == ""
    assert run.note == "lspfleet: The agent has left 1 error, in a.mock. See `lspfleet account`."
    assert "a.mock:2:1" in box.cli("account", cwd=run.root).stdout


def test_a_new_error_blocks_again_whatever_the_hosts_flag_says_but_only_three_times_in_a_run(box):
    run = Run(box.project("a", {}))
    told = []
    for name in "abcd":
        run.edit(f"{name}.mock", "ERROR new\n")
        told.append(re.findall(r"(\w)\.mock:", run.stop(again=True)))
    assert told == [["a"], ["b"], ["c"], []] and "has left 4 errors" in run.note
    assert run.prompt() == run.edit("e.mock", "fine\n") == ""
    assert re.findall(r"(\w)\.mock:", run.stop()) == ["d"]


def test_a_subagent_is_blocked_too_and_what_it_leaves_goes_to_its_parent(box):
    root = box.project("a", {})
    helper, parent = Run(root, agent_id="helper"), Run(root)
    assert parent.prompt() == "" and "error: new" in helper.edit("a.mock", "ERROR new\n")
    assert "a.mock:1:1" in helper.stop("SubagentStop")
    assert helper.stop("SubagentStop", again=True) == ""
    assert "a.mock:1:1" in parent.stop()


def test_a_stop_asks_no_server_about_what_its_steps_have_proved(box):
    box.configure(languages={"mock": {"grammar": "python"}})
    run = Run(committed(box.project("a", {"a.mock": "# one\n", "b.mock": ""})))
    assert run.edit("a.mock", "# two\n") + run.stop() == ""
    assert len(box.records("textDocument/didOpen")) == 1


def test_without_proof_in_time_the_stop_says_what_was_not_checked(box):
    box.configure(stop_seconds=3)
    root = box.project("a", {"a.mock": "def x\n", "slow.mock": "HOLD never\n"})
    assert Run(root).prompt() == ""
    Run(root, seconds=2).edit("a.mock", "")
    until(lambda: box.sql("SELECT 1 FROM fleet_jobs WHERE total_files"))
    told = Run(root).stop()
    assert told.startswith("There is no proof") and "slow.mock: not checked in time" in told
    assert states() == {"session-1": "settled"}
    assert Run(root, seconds=2).prompt() == Run(root).stop() == ""


@pytest.mark.everyday
@pytest.mark.parametrize("hindrance", ["setting", "frozen fleet"])
def test_a_setting_lets_the_agent_stop_and_a_fault_of_ours_stops_it_once(box, hindrance):
    box.configure(block_stop=hindrance != "setting")
    root = box.project("a", {})
    assert "error" in Run(root).edit("a.mock", "ERROR new\n")
    if hindrance == "setting":
        assert (Run(root).stop(), states()) == ("", {"session-1": "settled"})
        return
    os.kill(pid := lspfleet.status()["coordinator_pid"], signal.SIGSTOP)
    told = [Run(root, seconds=1).stop(again=again) for again in (False, True)]
    idle = Run(root, "reader", seconds=1).stop()
    os.kill(pid, signal.SIGCONT)
    assert "could not check them: the fleet did not answer in time" in told[0] and told[1] == idle == ""
    until(lambda: states() == {"session-1": "settled"})


@pytest.mark.everyday("ty-2")
@pytest.mark.parametrize(
    ("server", "seed"), [("ty", 1), ("ty", 2), ("mypy", 23006), ("tsc", 4), ("pyright", 6)]
)
def test_in_a_mixed_run_each_agent_hears_what_it_left_once_and_is_not_blamed_for_others(box, server, seed):
    run = MixedRun(box, server, seed)
    endings = run.play().values()
    assert [each.faults for each in endings] == [[], []], "\n".join(run.log)
    assert any(each.left for each in endings)


def test_an_error_that_is_edited_into_another_is_on_the_account_once(box):
    run = Run(project_for(box, "ty", {}))
    for value in ("'a'", "'bb'", "b'cc'"):
        assert "introduced 1 error" in run.edit("a.py", f"x: int = {value}\n")
    assert run.stop().startswith("Your changes have left 1 error:")


STASH_AND_POP = "echo >> spare.py && git stash", "git stash pop"


def two_runs(box, files=CALLED):
    root = committed(project_for(box, "ty", files | {"spare.py": "", "other.py": ""}))
    runs = [Run(root, f"{box.folder.name}-{name}") for name in ("one", "two")]
    assert [each.prompt() for each in runs] == ["", ""]
    return root, *runs


def left_by(run):
    return re.findall(r"^(\S+:\d+):\d+: error", run.stop(), re.MULTILINE)


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize("is_by_a_command", [False, True])
def test_a_broken_import_that_stays_does_not_excuse_breaking_again_what_was_fixed(box, is_by_a_command):
    _, run, _ = two_runs(box, CALLED | {"library.py": PYTHON.changed})
    assert "other.py:1" in run.edit("other.py", "import nowhere\n")
    assert run.edit("library.py", PYTHON.good) == ""
    if is_by_a_command:
        assert "main.py:3" in run.shell("sed -i 's/name: str/name: str, times: int/' library.py")
    else:
        assert "main.py:3" in run.edit("library.py", PYTHON.changed)
    assert left_by(run) == ["main.py:3", "other.py:1"]


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize("is_stashed_meanwhile", [False, True])
def test_fixing_one_of_two_broken_imports_does_not_make_the_errors_behind_it_new(box, is_stashed_meanwhile):
    _, run, _ = two_runs(box, CALLED | {"library.py": PYTHON.changed, "user.py": "import library\n"})
    assert "2 errors" in run.shell("git mv library.py core.py")
    if is_stashed_meanwhile:
        assert run.shell("git stash") == ""
    run.shell("git stash pop; sed -i s/library/core/ main.py")
    assert left_by(run) == ["user.py:1"]


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize("who", ["the same", "another"])
@pytest.mark.parametrize("name", ["library.py", "main.py"])
def test_an_error_that_a_person_fixes_goes_to_the_step_that_brings_it_back(box, name, who):
    root, first, second = two_runs(box)
    second = first if who == "the same" else second
    broken = PYTHON.changed if name == "library.py" else PYTHON.calling.replace('"you"', "1")
    assert "main.py:3" in first.edit(name, broken)
    write(root / name, CALLED[name])
    assert "main.py:3" in second.edit(name, broken)
    assert left_by(second) == ["main.py:3"]
    assert first is second or left_by(first) == []


@pytest.mark.all_servers
@in_one_fleet_with("agent")
@pytest.mark.parametrize("fixer", ["agent", "another agent", "person"])
def test_an_error_that_is_fixed_after_git_has_run_stays_fixed_when_git_runs_again(box, fixer):
    root, run, other = two_runs(box)
    assert "main.py:3" in run.edit("library.py", PYTHON.changed)
    assert list(map(run.shell, STASH_AND_POP)) == ["", ""]
    if fixer == "person":
        write(root / "library.py", PYTHON.good)
        run.edit("other.py", "x = 1\n")
    else:
        (run if fixer == "agent" else other).edit("library.py", PYTHON.good)
    write(root / "library.py", PYTHON.changed + "# by a person\n")
    assert list(map(run.shell, STASH_AND_POP)) == ["", ""]
    assert left_by(run) == []


@pytest.mark.all_servers
def test_a_fixed_error_that_git_did_not_bring_back_is_not_expected_for_ever(box):
    root, run, other = two_runs(box)
    run.shell("echo 'x = 1' > other.py && git commit -qam one")
    assert "main.py:3" in run.edit("library.py", PYTHON.changed)
    run.edit("library.py", PYTHON.good, "other.py", "x = 2\n")
    assert run.shell("git restore other.py") == ""
    run.edit("other.py", "x = 3\n")
    write(root / "library.py", PYTHON.changed)
    assert list(map(other.shell, STASH_AND_POP)) == ["", ""]
    assert left_by(run) == []


def test_an_error_that_a_person_takes_away_and_brings_back_unseen_stays_on_the_account(box):
    root, run, _ = two_runs(box)
    assert "main.py:3" in run.edit("library.py", PYTHON.changed)
    sh(root, "git stash")
    assert run.shell("ls") == ""
    sh(root, "git stash pop")
    assert left_by(run) == ["main.py:3"]


def test_a_slow_look_at_the_account_does_not_bring_back_what_was_fixed_meanwhile(box):
    root, chat = box.project("root", {"a.mock": "", "b.mock": ""}), box.chat()
    with chat.edit(root / "a.mock", root / "b.mock"):
        write(root / "a.mock", "ERROR first\n")
        write(root / "b.mock", "ERROR second\n")
    write(root / "b.mock", "ERROR second\nHOLD gate\n")
    look = box.spawn(LSPFLEET, "account", "chat", "--timeout", "60")
    until(lambda: box.records("holding"))
    with chat.edit(root / "a.mock", elsewhere=False):
        write(root / "a.mock", "")
    box.open_gate("gate")
    look.wait()
    assert [each["message"] for each in box.sql("SELECT message FROM fleet_accounts")] == ["second"]
