"""One server for the worktrees of a repository, and servers admitted by their memory."""

import os
import shutil
import signal

import pytest

from support.environments import edit, environment, places, worktree
from support.projects import PYTHON, real_project
from support.runs import committed
from support.sandbox import SERVERS, until, write


def trees(box, server="pyright"):
    root = real_project(box, "pyright")
    write(root / ".gitignore", ".venv\ntrees\n")
    box.configure(share_worktrees=True, languages={"python": {"servers": [server]}})
    return committed(root), worktree(root, "trees/nested"), worktree(root, "../beside")


def folders(box):
    log = "".join(each.read_text() for each in (box.home / "logs").glob("worker-*.log"))
    return log.rpartition("folders: ")[2].partition("\n")[0]


@pytest.mark.everyday("pyright")
@pytest.mark.parametrize("server", ["pyright", pytest.param("basedpyright", marks=pytest.mark.all_servers)])
def test_each_worktree_gets_only_its_own_answers_references_and_renames(box, server, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{SERVERS}/more/python/bin")
    main, nested, beside = trees(box, server)
    assert all(box.chat().check(each / "main.py").clean for each in (main, nested, beside))
    report = edit(box, nested, "library.py", PYTHON.changed)
    assert [each.path for each in report.elsewhere if each.severity == "error"] == [f"{nested}/main.py"]
    assert all(box.chat().check(each / "main.py").clean for each in (main, beside))
    for own in (main, beside):
        found = [
            *box.chat().references(own / "library.py", 1),
            *box.chat().workspace_symbols(own / "main.py", "greet"),
        ]
        assert {os.path.dirname(each.path) for each in found} == {str(own)}
    change = box.chat().rename(main / "library.py", 1, new_name="hail", apply=True)
    assert sorted(change.paths) == [f"{main}/library.py", f"{main}/main.py"] and change.report.clean
    assert len(box.events("spawned")) == 1


@pytest.mark.all_servers
def test_each_worktree_has_its_own_config_and_environment_also_after_a_change(box):
    main, nested, beside = trees(box)
    for own, signature in ((main, "x"), (beside, "x, y")):
        environment(own / ".venv", {"dep.py": f"def take({signature}): ...\n"})
    for own in (main, nested, beside):
        write(own / "main.py", "import dep\ndep.take(1)\n" + PYTHON.fault)
    write(nested / "pyrightconfig.json", '{"reportAssignmentType": false}')

    def found():
        return [places(box.chat().check(each / "main.py")) for each in (main, nested, beside)]

    assert found() == [["main.py:3"], [], ["main.py:2", "main.py:3"]]
    (nested / "pyrightconfig.json").rename(beside / "pyrightconfig.json")
    assert found() == [["main.py:3"], ["main.py:3"], ["main.py:2"]]
    assert len(box.events("spawned")) == 1


@pytest.mark.all_servers
def test_a_deleted_or_idle_worktree_is_dropped_and_the_others_go_on(box):
    main, nested, beside = trees(box)
    assert all(box.chat().check(each / "main.py").clean for each in (beside, nested, main))
    shutil.rmtree(beside)
    until(lambda: str(beside) not in folders(box))
    box.configure(idle_ttl_minutes=0.05)
    until(lambda: box.chat().check(main / "main.py").clean and folders(box) == str(main), every=0.2)
    assert places(edit(box, nested, "library.py", PYTHON.changed)) == ["main.py:3"]
    assert len(box.events("spawned")) == 1


@pytest.mark.all_servers
def test_small_servers_are_admitted_by_their_measured_memory_and_large_ones_take_turns(box):
    box.configure(max_servers="memory", memory_budget_mib=700)
    for number in range(6):
        assert box.chat(f"small-{number}").check(box.file(f"small-{number}")).clean
        until(lambda: all(each["memory_mib"] for each in box.servers()))
    assert len(box.servers()) == 6 and not box.events("evicted")

    box.mock("large", ballast=400)
    box.configure(servers={"large": {"typical_mib": 420}})
    for number in range(2):
        assert box.chat(f"large-{number}").check(box.file(f"large-{number}", name="a.large")).clean
        assert [each["server"] for each in box.servers()].count("large") == 1


def test_a_frozen_server_is_replaced_although_its_caller_keeps_asking(box):
    file, chat = box.file("root"), box.chat()
    assert chat.check(file).clean
    os.kill(box.servers()[0]["pid"], signal.SIGSTOP)
    write(file, "ERROR found\n")
    until(lambda: chat.check(file, timeout=1).diagnostics, seconds=90)
    assert "froze" in box.events("crashed")[0]["detail"]
