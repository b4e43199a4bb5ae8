"""Projects that are checked by mypy."""

import pytest

from support.environments import edit, environment, is_untouched, places
from support.projects import PYTHON
from support.runs import Run, committed
from support.sandbox import until, write

FILES = {"library.py": PYTHON.good, "main.py": PYTHON.calling + PYTHON.fault}
PLUGIN = """
from mypy.plugin import Plugin

def forbid(context):
    context.api.fail("no greetings", context.context)
    return context.default_return_type

class Own(Plugin):
    def get_function_hook(self, name):
        return forbid if name == "library.greet" else None

def plugin(version):
    print("loaded")
    return Own
"""
FAILS_WHEN_WARM = """
from mypy.plugin import Plugin

class Own(Plugin):
    calls = 0

    def get_function_hook(self, name):
        self.calls += name == "library.greet"
        assert self.calls < 2

def plugin(version):
    return Own
"""


def server_log(box):
    return (box.home / "logs/server-1.log").read_text()


def test_a_cold_edit_gets_mypys_verdict_and_the_next_ones_find_it_warm(box):
    root = committed(box.project("app", FILES | {"mypy.ini": "[mypy]\nstrict = True\n"}))
    report = edit(box, root, "library.py", PYTHON.changed + "def untyped(x): ...\n")
    assert places(report) == ["library.py:3", "main.py:3"] and report.files[0].server == "mypy"
    assert edit(box, root, "library.py", PYTHON.good).clean
    # As long as the one before, and within the same second.
    assert places(edit(box, root, "library.py", PYTHON.good.replace("name: str", "name: int"))) == [
        "library.py:2",
        "main.py:3",
    ]
    assert len(box.events("spawned")) == 1 and is_untouched(root)
    assert len(box.chat().references(root / "library.py", symbol="greet")) == 3


@pytest.mark.all_servers
@pytest.mark.parametrize("folder", [".", "src"], ids=["flat", "src"])
def test_an_editable_install_of_the_project_hides_no_error(box, folder):
    files = {"shop/__init__.py": "", "shop/library.py": PYTHON.good, "shop/other.py": ""}
    files["shop/main.py"] = PYTHON.calling.replace("library", "shop.library")
    sources = {f"{folder}/{name}": text for name, text in files.items()}
    root = box.project("app", sources | {"mypy.ini": "[mypy]\n"})
    environment(root / ".venv")
    [site] = root.glob(".venv/lib/*/site-packages")
    write(site / "shop.pth", f"{(root / folder).resolve()}\n")
    assert places(edit(box, root, f"{folder}/shop/library.py", PYTHON.changed)) == ["main.py:3"]
    assert places(edit(box, root, f"{folder}/shop/other.py", PYTHON.fault))
    assert places(box.chat().check(root / folder / "shop/main.py")) == ["main.py:3"]


@pytest.mark.all_servers
def test_a_file_that_does_not_parse_hides_no_other_error(box):
    root = box.project("app", FILES | {"pyproject.toml": "[tool.mypy]\n"})
    assert places(box.chat().check(root)) == ["main.py:4"]
    assert places(edit(box, root, "library.py", PYTHON.good + "1 +\n")) == ["library.py:3"]
    assert places(box.chat().check(root)) == ["library.py:3", "main.py:4"]
    repaired = edit(box, root, "library.py", PYTHON.good)
    assert not places(repaired) and "did not parse before" in repaired.text()


@pytest.mark.all_servers
def test_its_plugins_its_files_and_the_projects_packages_count(box):
    config = '[tool.mypy]\nplugins = ["own.py"]\nfiles = ["main.py"]\n'
    files = {
        "pyproject.toml": config,
        "own.py": PLUGIN,
        "main.py": PYTHON.calling + "import dep\ndep.take()\n",
    }
    root = box.project("app", FILES | files)
    environment(root / ".venv")
    report = box.chat().check(root / "main.py", root / "own.py")
    assert places(report) == ["main.py:3", "main.py:5"] and "no greetings" in report.text()
    assert [each.status for each in report.files] == ["checked", "unconfirmed"]


@pytest.mark.all_servers
def test_files_that_come_and_go_are_seen(box):
    root = committed(box.project("app", FILES | {"mypy.ini": "[mypy]\n"}))
    assert places(edit(box, root, "new.py", PYTHON.fault)) == ["new.py:1"]
    with box.chat().edit(root / "library.py") as made:
        (root / "library.py").unlink()
    assert places(made.report) == ["main.py:1"]


@pytest.mark.all_servers
def test_a_config_that_mypy_cannot_read_is_never_clean(box):
    root = box.project("app", {"mypy.ini": "[mypy]\n", "a.py": ""})
    assert box.chat().check(root / "a.py").clean
    for config in ("[mypy\n", "[mypy]\nplugins = nowhere\n"):
        write(root / "mypy.ini", config)
        [file] = box.chat().check(root / "a.py").files
        assert file.status == "unavailable" and "mypy.ini" in file.reason


@pytest.mark.all_servers
def test_a_config_below_the_root_counts(box):
    files = {"back/mypy.ini": "[mypy]\nstrict = True\n", "back/main.py": "", "tools/main.py": ""}
    root = committed(box.project("app", files))
    assert places(edit(box, root, "back/main.py", "def untyped(x): ...\n")) == ["main.py:1"]
    write(root / "back/mypy.ini", "[mypy]\n")
    assert box.chat().check(root / "back/main.py").clean


@pytest.mark.all_servers
def test_the_paths_in_a_config_above_the_root_are_meant_from_there(box):
    config = "[mypy]\nstrict = True\nfiles = part/src\n"
    root = committed(box.project("app", {"mypy.ini": config, "part/setup.py": "", "part/src/main.py": ""}))
    assert places(edit(box, root, "part/src/main.py", "def untyped(x): ...\n")) == ["main.py:1"]


@pytest.mark.all_servers
@pytest.mark.parametrize(
    "importer",
    [
        pytest.param("import shop.library\n", id="plain"),
        pytest.param("from .library import greet\n", id="relative"),
        pytest.param("from shop import (\n    library,\n)\n", id="in parentheses"),
    ],
)
def test_a_file_that_is_deleted_before_mypy_runs_breaks_its_importers_alone(box, importer):
    files = {"shop/__init__.py": "", "shop/library.py": PYTHON.good, "shop/main.py": importer}
    root = committed(box.project("app", files | {"mypy.ini": "[mypy]\nfiles = .\n", "z.py": PYTHON.fault}))
    chat = box.chat()
    chat.before_step(root)
    (root / "shop/library.py").unlink()
    report = chat.after_step()
    assert places(report) == ["main.py:1"] and report.elsewhere_complete


@pytest.mark.all_servers
def test_errors_that_need_a_whole_module_outlast_other_edits_and_follow_them(box):
    files = {
        "mypy.ini": "[mypy]\nwarn_unused_ignores = True\n",
        "library.py": "def take(x: int) -> None: ...\n",
        "main.py": "import library\ndef f() -> None:\n    library.take('')  # type: ignore[arg-type]\n",
        "early.py": "",
    }
    root = committed(box.project("app", files))
    assert places(edit(box, root, "early.py", "def f() -> None:\n    print(x)\n    x = 1\n"))
    assert places(edit(box, root, "library.py", "def take(x: str) -> None: ...\n")) == ["main.py:3"]
    assert "used-before-def" in [each.code for each in box.chat().check(root / "early.py").diagnostics]
    assert edit(box, root, "library.py", files["library.py"]).clean
    assert box.chat().check(root / "main.py").clean


@pytest.mark.all_servers
def test_what_follows_from_a_deleted_module_is_found_too(box):
    files = {
        "mypy.ini": "[mypy]\nstrict = True\n",
        "kit/__init__.py": "",
        "kit/kinds.py": "def make() -> int:\n    return 1\n",
        "kit/user.py": "from .kinds import make\n\n\ndef use() -> int:\n    return make()\n",
    }
    root, chat = box.project("app", files), box.chat()
    assert chat.check(root / "kit/__init__.py").clean
    with chat.edit(root / "kit/kinds.py", timeout=120) as made:
        (root / "kit/kinds.py").unlink()
    assert places(made.report) == ["user.py:1", "user.py:5"]


@pytest.mark.all_servers
@pytest.mark.parametrize(
    ("checked", "package"),
    [("kit", {}), ("kit/main.py", {}), ("kit/main.py", {"kit/part/__init__.py": ""})],
    ids=["namespace", "followed namespace", "followed package"],
)
def test_a_package_stays_known_when_all_of_its_modules_change(box, checked, package):
    files = {
        "mypy.ini": f"[mypy]\nstrict = True\nfiles = {checked}\n",
        "kit/__init__.py": "",
        "kit/part/library.py": PYTHON.good,
        "kit/main.py": "from .part.library import greet\n\ngreet('')\n",
    }
    root = committed(box.project("app", files | package))
    assert box.chat().check(root / "kit/main.py", root / "kit/part/library.py").clean
    assert places(edit(box, root, "kit/part/library.py", PYTHON.changed)) == ["main.py:3"]
    assert edit(box, root, "kit/main.py", files["kit/main.py"] + "# a note\n").clean
    assert edit(box, root, "kit/main.py", files["kit/main.py"]).clean
    assert edit(box, root, "kit/part/library.py", PYTHON.good).clean
    assert len(box.events("spawned")) == 1 and "Traceback" not in server_log(box)


@pytest.mark.all_servers
def test_a_daemon_that_fails_in_an_update_gives_way_to_a_new_one(box):
    files = {"pyproject.toml": '[tool.mypy]\nplugins = ["own.py"]\n', "own.py": FAILS_WHEN_WARM}
    root = committed(box.project("app", FILES | files))
    assert places(edit(box, root, "library.py", PYTHON.changed)) == ["main.py:3"]
    assert edit(box, root, "library.py", PYTHON.good).clean
    assert len(box.events("spawned")) == 1 and "Traceback" in server_log(box)


SLOW_PLUGIN = """\
import time
from mypy.plugin import Plugin

def plugin(version):
    class Slow(Plugin):
        def get_function_hook(self, name):
            if name == "library.heavy":
                time.sleep(0.7)
    return Slow
"""


@pytest.mark.all_servers
def test_a_job_ends_although_each_update_takes_longer_than_its_slices(box):
    heavy = "def heavy() -> None: ...\nheavy()\n"
    files = {"library.py": PYTHON.good + heavy, "main.py": PYTHON.calling, "slow.py": SLOW_PLUGIN}
    root = box.project("a", files | {"mypy.ini": "[mypy]\nfiles = library.py, main.py\nplugins = slow.py\n"})
    call = Run(root).begin("Edit", file_path=str(root / "library.py"))
    write(root / "library.py", PYTHON.changed + heavy)
    Run(root, seconds=1).end(call)
    until(lambda: box.sql("SELECT 1 FROM fleet_jobs WHERE state = 'done'"), seconds=120)
    assert "main.py:3:11: error" in Run(root).end_batch()


@pytest.mark.all_servers
def test_a_repair_that_also_breaks_a_caller_is_told(box):
    root = box.project("a", {"mypy.ini": "[mypy]\n", "library.py": "def greet(\n", "main.py": PYTHON.calling})
    assert "main.py:3:11: error" in Run(root).edit("library.py", PYTHON.changed)


def test_two_scripts_of_one_name_are_both_checked(box):
    scripts = {f"{folder}/run.py": PYTHON.calling for folder in "ab"}
    root = box.project("project", {"mypy.ini": "[mypy]\n", "library.py": PYTHON.good} | scripts)
    assert places(edit(box, root, "library.py", PYTHON.changed)) == ["run.py:3", "run.py:3"]
