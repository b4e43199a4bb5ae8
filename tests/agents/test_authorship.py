"""What came from a commit is told by its content, a merge is the agent's work, and doubt is said as doubt."""

import shutil

import pytest

from support.projects import PYTHON, project_for
from support.runs import BREAK, CALLED, Run, committed, places, sh
from support.sandbox import write
from support.tables import in_one_fleet, in_one_fleet_with

FAULT = "echo 'x: int = \"a\"' >>"
COMMIT = "git add -A && git commit -qm work"
THEIRS = f"git checkout -qb other && {FAULT} theirs.py && {FAULT} main.py && {COMMIT} && git checkout -q main"
CLASHING = (
    f"git checkout -qb other && echo a=1 > both.py && {FAULT} theirs.py && {COMMIT} && git checkout -q main"
)
CLASHING += f" && echo a=2 > both.py && {COMMIT}"
ROT13 = "for f in clean smudge; do git config filter.c.$f 'tr a-zA-Z n-za-mN-ZA-M'; done"
FILTERED = f"{ROT13} && echo '*.py filter=c' > .gitattributes && git add --renormalize . && {COMMIT}"


def started(box, before, has_check=False):
    root = committed(
        project_for(box, "ty", CALLED | {"both.py": "a=0\n"} | ({"ty.toml": ""} if has_check else {}))
    )
    sh(root, before)
    run = Run(root, box.folder.name)
    assert run.prompt() == ""
    return run


# What a person has done before, and the agent's commands.
ARRIVALS = {
    "no reflog": (
        f"{THEIRS} && git config core.logAllRefUpdates false && rm -r .git/logs",
        ["git merge -q other"],
    ),
    "a script": (f"{THEIRS} && echo 'git show other:main.py > main.py' > ../take.sh", ["sh ../take.sh"]),
    "an older commit": (
        f"{FAULT} main.py && {COMMIT} && git revert --no-edit HEAD",
        ["git checkout HEAD~1 -- main.py"],
    ),
    "an aborted merge": (
        f"{FAULT} main.py && {COMMIT} && {CLASHING}",
        ["git merge other", "git merge --abort"],
    ),
    "an aborted rebase": (CLASHING, ["git rebase other", "git rebase --abort"]),
    "a sparse checkout": (
        f"mkdir far && {FAULT} far/old.py && {COMMIT} && git sparse-checkout set near",
        ["git sparse-checkout add far", "git sparse-checkout set near", "git sparse-checkout disable"],
    ),
    "a filter": (f"{FILTERED} && {THEIRS}", ["git checkout -q other"]),
    "other line ends": (f"git config core.autocrlf true && {THEIRS}", ["git merge -q other"]),
    "a fetch": (
        f"git clone -q . ../up && cd ../up && {FAULT} theirs.py && {COMMIT}",
        ["git pull -q --ff-only ../up main"],
    ),
    "a shallow clone": (
        f"{THEIRS} && mv .git ../up && git init -q && git fetch -q --depth 1 ../up main:m other:o"
        " && git checkout -qf m",
        ["git checkout -q o"],
    ),
    "a person's stash": (f"{FAULT} main.py && {FAULT} new.py && git stash -u", ["git stash pop"]),
}


@pytest.mark.everyday("all")
@in_one_fleet_with("a script", "a filter")
@pytest.mark.parametrize(("before", "commands"), ARRIVALS.values(), ids=ARRIVALS)
def test_a_text_that_a_commit_held_was_brought_in_whichever_program_did_it(box, before, commands):
    run = started(box, before)
    assert [*map(run.shell, commands), run.stop()] == [""] * (len(commands) + 1)
    assert places(run.shell(f"{FAULT} mine.py")) == places(run.stop()) == ["mine.py:1"]


@pytest.mark.all_servers
@pytest.mark.skipif(not shutil.which("jj"), reason="jj is not installed")
def test_a_change_that_jj_brings_in_is_not_blamed(box, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(box.folder / "config"))
    run = started(
        box, f"jj git init --colocate && {FAULT} theirs.py && jj bookmark create other && jj new main"
    )
    assert run.shell("jj edit other") == run.shell("jj new main") == run.stop() == ""
    assert places(run.shell(f"{BREAK} && jj commit -m mine")) == places(run.stop()) == ["main.py:3"]


UPSTREAM = (
    f"git checkout -qb other && cp main.py new.py && {FAULT} theirs.py && {COMMIT} && git checkout -q main"
)
DIVERGED = f"{UPSTREAM} && {BREAK} && rm main.py && {COMMIT}"
# The same, and the errors that are then the agent's.
MERGES = {
    "a merge": (DIVERGED, ["git merge other -m m"], ["new.py:3"]),
    "a rebase": (DIVERGED, ["git rebase other"], ["new.py:3"]),
    "a cherry-pick": (DIVERGED, ["git cherry-pick other"], ["new.py:3"]),
    "markers that are committed": (CLASHING, ["git merge other", COMMIT], ["both.py:1"]),
    "a conflict that is resolved": (CLASHING, ["git merge other", f"echo a=3 > both.py && {COMMIT}"], []),
    "half of its work taken back": (
        "",
        [f"{BREAK} && sed -i 's/u.)/u\", 1)/' main.py", "git restore main.py"],
        ["main.py:3"],
    ),
    "its own commit, merged onward": (
        "git branch release && git checkout -qb fix",
        [f"{BREAK} && {COMMIT} && git switch main && git merge fix && git switch release && git merge main"],
        ["main.py:3"],
    ),
    "a revert": (
        f"{BREAK} && {COMMIT} && git revert --no-edit HEAD",
        ["git revert --no-edit HEAD"],
        ["main.py:3"],
    ),
}


@pytest.mark.everyday("all")
@in_one_fleet_with("a rebase", "markers that are committed")
@pytest.mark.parametrize(("before", "commands", "left"), MERGES.values(), ids=MERGES)
def test_an_error_that_no_parent_had_is_the_agents(box, before, commands, left):
    run = started(box, before)
    for command in commands:
        run.shell(command)
    assert places(run.stop()) == left


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize(("before", "commands", "left"), MERGES.values(), ids=MERGES)
def test_a_projects_check_gives_the_same_verdict_on_a_merge(box, before, commands, left):
    run = started(box, before, has_check=True)
    for command in commands:
        run.shell(command)
    assert places(run.stop()) == left


def test_a_write_during_a_command_that_does_not_name_it_may_be_a_persons(box):
    run = started(box, "")
    call = run.begin("Bash", command="sleep 1")
    write(run.root / "theirs.py", PYTHON.fault)
    assert "may be yours or somebody else's" in run.end(call)
    assert box.sql("SELECT is_certain FROM fleet_accounts") == [{"is_certain": 0}]


@pytest.mark.everyday("all")
@in_one_fleet
@pytest.mark.parametrize("other_command", ["pytest", "make docs"])
@pytest.mark.parametrize("order", [1, -1])
def test_doubt_never_moves_an_error_to_a_bystander(box, other_command, order):
    writer = started(box, "")
    other = Run(writer.root, f"{box.folder.name}-other")
    calls = [
        (writer, writer.begin("Bash", command="make codemod")),
        (other, other.begin("Bash", command=other_command)),
    ]
    sh(writer.root, BREAK)
    for run, call in calls[::order]:
        run.end(call)
    assert places(told := writer.stop()) == ["main.py:3"] and "or somebody else's" in told
    assert (other.stop() == "") == (other_command == "pytest")


@pytest.mark.all_servers
def test_a_file_that_moves_to_another_project_keeps_its_old_errors_and_not_its_imports(box):
    moved = f"{PYTHON.fault}from library import greet\n"
    files = {
        "a/ty.toml": "",
        "b/ty.toml": "",
        "a/library.py": PYTHON.good,
        "a/old.py": moved,
        "b/other.py": "",
    }
    run = Run(committed(box.project("repo", files | {"a/pyproject.toml": "", "b/pyproject.toml": ""})))
    assert places(run.shell("git mv a/old.py b/old.py")) == places(run.stop()) == ["b/old.py:2"]


@pytest.mark.all_servers
def test_a_checks_finding_in_what_a_person_wrote_meanwhile_is_in_doubt_even_if_the_agent_moves_it(box):
    run = started(box, f"rm main.py && {COMMIT}", has_check=True)
    assert run.shell(BREAK) == ""
    write(run.root / "theirs.py", PYTHON.calling)
    run.shell("mv theirs.py moved.py")
    assert "Your changes have left" not in run.stop()


def test_a_conflict_that_somebody_else_leaves_in_the_agents_file_is_in_doubt(box):
    run = Run(committed(project_for(box, "ty", {"notes.txt": "start\n"})))
    run.shell("echo mine > notes.txt")
    write(run.root / "notes.txt", "<<<<<<< ours\nmine\n=======\nother\n>>>>>>> theirs\n")
    assert run.stop().startswith("Your changes or somebody else's")


def linked(box):
    files = {"one.py": PYTHON.good, "two.py": PYTHON.changed, "main.py": PYTHON.calling}
    root = project_for(box, "ty", files)
    (root / "library.py").symlink_to("one.py")
    run = Run(committed(root))
    assert places(run.shell("ln -sfn two.py library.py")) == ["main.py:3"]
    return run


def test_switching_back_is_no_excuse_for_code_that_others_wrote_meanwhile(box):
    run = linked(box)
    write(run.root / "theirs.py", PYTHON.calling.replace('"you"', '"you", 2'))
    assert "theirs.py: it has errors that may be new" in run.shell("ln -sfn one.py library.py")


def test_a_fixed_error_that_somebody_else_brings_back_is_not_certainly_the_agents(box):
    run = linked(box)
    run.shell("ln -sfn one.py library.py")
    sh(run.root, "ln -sfn two.py library.py")
    run.shell(f"echo 1 > notes.txt && {COMMIT} && git checkout -q HEAD~ && git checkout -q main")
    run.shell("git checkout -q HEAD~")
    run.shell("git checkout -q main")
    assert not run.stop().startswith("Your changes have left")
