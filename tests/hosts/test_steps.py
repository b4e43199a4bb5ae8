"""What the model hears after each step."""

import re
from dataclasses import replace

import pytest

from support.sandbox import write

from .descriptions import CODEX, GEMINI, TABOO
from .hearing import is_silent, places
from .library import (
    CAP_AT_THE_DESK,
    CAP_IN_LETTERS,
    DEMAND_A_CAP,
    DESK_CALL,
    LETTERS_CALL,
    RAISE_THE_RATE,
)

pytestmark = pytest.mark.hosts


def test_an_edit_is_told_what_it_broke_once_and_a_fix_gets_only_a_count(place):
    agent = place.connect()
    assert is_silent(agent.read("fines.py", "desk.py", "letters.py"))
    assert is_silent(agent.edit(*RAISE_THE_RATE))

    heard = agent.edit(*DEMAND_A_CAP)
    assert "introduced 2 errors" in heard and places(heard) == [DESK_CALL, LETTERS_CALL]
    assert is_silent(agent.shell("git status --short"))

    heard = agent.edit(*CAP_AT_THE_DESK)
    assert re.search(r"\b1 .*(remain|left)", heard) and not places(heard)

    assert not places(agent.edit(*CAP_IN_LETTERS))
    assert agent.stop() is None


def test_a_shell_command_is_told_what_it_broke_whatever_its_exit_status(place):
    agent = place.connect()
    assert is_silent(agent.shell("ls"))

    heard = agent.shell("echo 'shelves: str = 12' > rooms.py")
    assert "introduced 1 error" in heard and places(heard) == ["rooms.py:1:16"]

    heard = agent.shell("sed -i 's/fine(3)/fine(None)/' desk.py && false")
    assert "introduced 1 error" in heard and places(heard) == ["desk.py:3:13"]
    assert is_silent(agent.shell("grep overdue desk.py"))

    assert not places(agent.shell("rm rooms.py && git restore desk.py"))
    heard = agent.shell("git mv fines.py charges.py")
    assert "introduced 2 errors" in heard and places(heard) == ["desk.py:1:6", "letters.py:1:6"]

    assert not places(agent.shell("git mv charges.py fines.py"))
    assert agent.stop() is None


@pytest.mark.parametrize("host", [CODEX], ids=["codex"])
def test_a_patch_that_is_applied_from_the_shell_is_reported_once(place):
    def adding(name):
        return f"apply_patch <<'END'\n{CODEX.create(name, 'seats: str = 40').arguments}END"

    agent = place.connect()
    assert places(agent.shell(adding("hall.py"))) == ["hall.py:1:14"]
    assert is_silent(agent.shell("mkdir annex"))
    assert places(agent.shell(f"cd annex && {adding('attic.py')}")) == ["attic.py:1:14"]
    assert places(agent.shell(f"ls; {adding('cellar.py')}")) == ["cellar.py:1:14"]


def test_an_edit_that_failed_or_was_denied_says_nothing_and_hides_no_later_error(place, subtests):
    wrong, right = "copies: int = None", "copies: int = 6"
    lost_edits = {"failed": ("copies = 0", right), "denied": (wrong, f"{TABOO} = True")}
    cases = {f"{fate}_{fixer}.py": (fate, fixer) for fate in lost_edits for fixer in ("person", "shell")}
    for name in cases:
        write(place.project / name, f"{wrong}\n")
    place.furnish(place.host.guard)
    agent = place.connect()
    agent.read(*cases)

    for name, (fate, fixer) in cases.items():
        with subtests.test(edit=fate, fixed_by=fixer):
            assert is_silent(agent.edit(name, *lost_edits[fate]))
            assert (place.project / name).read_text() == f"{wrong}\n"

            # Beside the text that was saved for the lost edit, the error would look old when it comes back.
            fix = agent.shell if fixer == "shell" else place.run
            fix(f"echo '{right}' > {name}")
            agent.read(name)
            heard = agent.edit(name, right, wrong)
            assert "introduced 1 error" in heard and places(heard) == [f"{name}:1:15"]


def test_the_edits_of_one_reply_are_judged_together(place):
    if not place.host.batch_event:
        pytest.skip("the host has no event for the end of a batch")
    agent = place.connect()
    agent.read("fines.py", "desk.py", "letters.py")
    assert is_silent(agent.edit_at_once(DEMAND_A_CAP, CAP_AT_THE_DESK, CAP_IN_LETTERS))

    use = ("fines.py", "    return days * 20", "    return min(days * RATE, cap)")
    definition = ("fines.py", DEMAND_A_CAP[2], f"RATE = 20\n{DEMAND_A_CAP[2]}")
    assert is_silent(agent.edit_at_once(use, definition))

    heard = agent.edit_at_once(
        ("desk.py", CAP_AT_THE_DESK[2], "owed = fine(3, None)"),
        ("letters.py", CAP_IN_LETTERS[2], "reminder = fine(14, [])"),
    )
    assert heard.count("introduced") == 1 and places(heard) == ["desk.py:3:16", "letters.py:4:21"]


def test_the_tools_find_uses_and_a_rename_is_not_blamed_for_the_errors_before_it(place):
    place.run(f"lspfleet setup {place.host.name}")
    place.furnish(place.host.consent)
    agent = place.start()
    agent.shell("sed -i 's/days: int/&, cap: int/' fines.py")

    heard = agent.mcp("navigate", find="references", path="fines.py", symbol="fine")
    assert DESK_CALL in heard and LETTERS_CALL in heard

    heard = agent.mcp("rename", path="fines.py", symbol="fine", new_name="penalty", apply=True)
    assert "owed = penalty(3)" in (place.project / "desk.py").read_text()
    assert not re.search(r"introduced \d", heard) and not places(heard)


@pytest.mark.parametrize(
    "host", [replace(GEMINI, command=GEMINI.command.replace(" --yolo", ""))], ids=["gemini"]
)
def test_its_policy_lets_a_reading_tool_run_without_a_prompt(place):
    place.run("lspfleet setup gemini")
    agent = place.start()
    assert "fines.py:1:5" in agent.mcp("navigate", find="definition", path="desk.py", symbol="fine")
