"""Reports that are not ready in time: the fleet goes on with them, and owes the result."""

import pytest

import lspfleet
from support.agent import Agent
from support.phases import coordinator, kill, until_gone
from support.sandbox import messages, until, write

pytest_plugins = ["support.phases"]

# The edit breaks both users, but no answer about the second comes until the gate opens.
FILES = {"library.mock": "def x\n", "near.mock": "use x\nERROR old\n", "z/slow.mock": "HOLD go\nuse x\n"}


def jobs(box):
    return box.sql("SELECT * FROM fleet_jobs")


def until_done(box):
    until(lambda: {job["state"] for job in jobs(box)} == {"done"})


def hurried_edit(chat, changes):
    """None deletes a file."""
    chat.before_edit(*changes)
    for path, text in changes.items():
        path.unlink() if text is None else write(path, text)
    return chat.after_edit(*changes, owed=True, wait=0, timeout=0)


def news(chat):
    """Without waiting for anything."""
    report = chat.after_edit(owed=True, wait=0, timeout=0)
    found = report.diagnostics + report.elsewhere
    return sorted(f"{each.path.rpartition('/')[2]}: {each.message}" for each in found)


@pytest.fixture
def stalled(box):
    """A conversation and its root, in the middle of a sweep."""
    chat, root = box.chat(), box.project("a", FILES)
    assert not hurried_edit(chat, {root / "library.mock": ""}).clean
    until(lambda: box.records("holding"))
    return chat, root


BOTH = ["near.mock: x is not defined", "slow.mock: x is not defined"]


def test_a_job_shows_in_the_status_and_ends_with_no_call_to_prompt_it(box, stalled):
    chat, root = stalled
    until(lambda: jobs(box)[0]["total_files"] == 3)
    [job] = lspfleet.status()["jobs"]
    assert (job["conversation"], job["root"], job["state"], job["edited_files"]) == (
        "chat",
        str(root),
        "running",
        1,
    )
    assert "running" in box.cli("status").stdout
    box.open_gate("go")
    until_done(box)
    assert (news(chat), news(chat), jobs(box)) == (BOTH, [], [])


@pytest.mark.all_servers
def test_a_hook_tells_what_is_known_and_the_next_event_tells_the_rest(box):
    agent = Agent("claude-code", box.project("a", FILES), "--seconds", "4")
    assert Agent("claude-code", agent.cwd).edit("near.mock", FILES["near.mock"]) == ""
    _, error, caveat = agent.edit("library.mock", "").split("\n")
    assert error == "near.mock:1:1: error: x is not defined"
    assert caveat.startswith("z/slow.mock: not checked yet")
    assert agent.event("PostToolBatch") == ""
    box.open_gate("go")
    until_done(box)
    assert agent.event("PostToolBatch").split("\n")[1:] == [
        "This edit introduced 1 error (1 in other files):",
        "z/slow.mock:2:1: error: x is not defined",
    ]
    assert agent.after_tool(tool_name="Bash") == ""


def test_a_job_holds_up_no_request_to_its_server(box, stalled):
    _, root = stalled
    assert messages(box.chat("other").check(root / "near.mock")) == ["x is not defined", "old"]
    assert [job["state"] for job in jobs(box)] == ["running"]


def test_a_job_survives_an_eviction_and_its_result_outlives_the_server(box, stalled):
    chat, root = stalled
    box.configure(max_servers=1, pending_grace_seconds=0.2)
    assert box.chat("rival").check(box.file("b")).clean
    assert box.events("evicted")[0]["root"] == str(root)
    box.open_gate("go")
    until_done(box)
    box.cli("restart")
    starts = len(box.records("start"))
    assert news(chat) == BOTH and len(box.records("start")) == starts


def test_a_job_survives_a_killed_coordinator(box, stalled):
    chat, _ = stalled
    kill(pid := coordinator().pid)
    until_gone([pid])
    assert news(chat) == []
    box.open_gate("go")
    until_done(box)
    assert news(chat) == BOTH


def test_settling_stops_the_work_and_frees_the_server_and_the_next_turn_takes_it_up(box, stalled):
    chat, _ = stalled
    chat.settle()
    assert (box.servers(), [job["state"] for job in jobs(box)]) == ([], ["paused"])
    box.open_gate("go")
    chat.begin_turn()
    assert news(chat) == []
    until_done(box)
    assert news(chat) == BOTH


@pytest.mark.everyday
@pytest.mark.parametrize("when", ["during the sweep", "after it"])
def test_what_a_later_edit_has_fixed_is_never_told(box, stalled, when):
    chat, root = stalled
    if when == "after it":
        box.open_gate("go")
        until_done(box)
    chat.before_edit(root / "z/slow.mock")
    write(root / "z/slow.mock", "fixed\n")
    box.open_gate("go")
    report = chat.after_edit(root / "z/slow.mock", owed=True)
    assert [each.path for each in report.diagnostics + report.elsewhere] == [str(root / "near.mock")]
    assert report.includes_earlier and report.elsewhere_complete and not jobs(box)


def test_a_job_keeps_the_deletions_and_moves_of_its_edit(box):
    box.mock(start_gate="go")
    moved = "one\ntwo\nERROR old\n"
    chat, root = (
        box.chat(),
        box.project("a", {"gone.mock": "def x\n", "from.mock": moved, "user.mock": "use x\n"}),
    )
    changes = {"gone.mock": None, "from.mock": None, "to.mock": f"{moved}ERROR new\n"}
    assert not hurried_edit(chat, {root / name: text for name, text in changes.items()}).clean
    box.open_gate("go")
    until_done(box)
    assert news(chat) == ["to.mock: new", "user.mock: x is not defined"]


@pytest.mark.all_servers
def test_a_server_that_was_started_for_a_job_is_not_evicted_before_it_is_done(box):
    box.configure(max_servers=1)
    box.mock(delay=0.3)
    chats = [box.chat(name) for name in "ab"]
    for chat in chats:
        users = {f"user{number}.mock": "use x\n" for number in range(4)}
        hurried_edit(chat, {box.project(chat.id, {"library.mock": "def x\n", **users}) / "library.mock": ""})
    until_done(box)
    assert [len(news(chat)) for chat in chats] == [4, 4] and len(box.records("start")) == 2


def test_taking_an_edit_back_during_its_job_breaks_what_had_begun_to_use_it(box):
    box.configure(languages={"python": {"servers": ["mock"]}})
    user = "def f() -> str:\n    return 'nothing'\n"
    files = {"pyproject.toml": "", "library.py": "", "user.py": user, "z/slow.py": "'HOLD go # x'\n"}
    chat, root = box.chat(), box.project("a", files)
    for name, text in ("library.py", "def x(): ...\n"), ("user.py", user.replace("nothing", "use x #")):
        hurried_edit(chat, {root / name: text})
        until(
            lambda: "pending" not in {file.status for file in chat.after_edit(owed=True, timeout=0.2).files}
        )
    assert [job["edited_files"] for job in jobs(box)] == [2]
    chat.before_edit(root / "library.py")
    write(root / "library.py", "")
    assert messages(chat.after_edit(root / "library.py", owed=True).elsewhere) == ["x is not defined"]


def test_an_error_is_not_told_again_when_its_line_is_edited_during_the_job(box, stalled):
    chat, root = stalled
    assert until(lambda: news(chat)) == BOTH[:1]
    hurried_edit(chat, {root / "near.mock": "still use x # later\nERROR old\n"})
    box.open_gate("go")
    until_done(box)
    assert news(chat) == BOTH[1:]


@pytest.mark.everyday("replaced")
@pytest.mark.parametrize(
    ("rewritten", "owed"),
    [("ERROR theirs\n", []), ("ERROR old\nERROR mine # touched up\n", ["mine"])],
    ids=["replaced", "touched up"],
)
def test_what_a_person_writes_over_an_edit_before_its_job_runs_is_not_the_edits(box, rewritten, owed):
    chat, root = box.chat(), box.project("a", {"a.mock": "ERROR old\n"})
    hurried_edit(chat, {root / "a.mock": "HOLD go\nERROR old\nERROR mine\n"})
    chat.settle()
    write(root / "a.mock", rewritten)
    box.open_gate("go")
    chat.begin_turn()
    assert [each.message.partition(" #")[0] for each in chat.account().errors] == owed


def test_what_a_person_writes_into_the_edited_file_during_the_sweep_is_not_the_edits(box):
    files = {"library.mock": "def x\n\ndef y\n", "z/slow.mock": "HOLD go\nuse x\n", "z/then.mock": "use y\n"}
    chat, root = box.chat(), box.project("a", files)
    hurried_edit(chat, {root / "library.mock": "\ndef y\n"})
    until(lambda: box.records("holding"))
    write(root / "library.mock", "\n")
    box.open_gate("go")
    assert messages(chat.account().errors) == ["x is not defined"]


def test_what_a_job_has_fixed_is_known_to_its_report_although_its_slice_ended_first(box, faults):
    chat, file = box.chat(), box.file("a", "fine\n")
    chat.before_edit(file)
    write(file, "ERROR one\nERROR two\n")
    assert len(chat.after_edit(file, owed=True).diagnostics) == 2
    faults.on("lost-follow")
    hurried_edit(chat, {file: "ERROR two\n"})
    until(lambda: faults.struck("lost-follow"))
    faults.off()
    chat.after_edit(owed=True)
    assert box.sql("SELECT message FROM fleet_accounts") == [{"message": "two"}]
