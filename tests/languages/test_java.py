"""An Eclipse project's `.classpath` says what jdtls can see."""

from pathlib import Path

import pytest

from lspfleet.base.home import Home
from lspfleet.config.project import Project
from lspfleet.config.settings import ConfigFile
from lspfleet.conformance.samples import sample_for
from lspfleet.languages.java import maven
from support.conformance import offline_environment
from support.environments import places
from support.sandbox import write

pytestmark = pytest.mark.all_servers


def test_the_next_answer_follows_a_changed_classpath(box, monkeypatch):
    for name, value in offline_environment(box.folder).items():
        monkeypatch.setenv(name, value)
    _, sample = sample_for("jdtls", ["java"], None)
    narrow = sample.files[".classpath"]
    wide = narrow.replace("<classpath>", '<classpath><classpathentry kind="src" path="lib"/>')
    root = box.project("project", sample.files | {"lib/Library.java": sample.good})
    chat, caller = box.chat(), write(root / sample.caller, sample.calling)

    def check(classpath):
        write(root / ".classpath", classpath)
        report = chat.check(caller, wait=120, timeout=120)
        return report.files[0].status, report.clean

    assert check(narrow) == ("checked", False)
    [first] = box.servers()
    assert check(wide) == ("checked", True)
    # The same server would often be right too, but only by winning a race.
    assert box.servers()[0]["server_id"] != first["server_id"]


def test_a_confined_import_finds_its_output_folders_and_follows_no_link(tmp_path):
    for module in ("app", "linked"):
        write(tmp_path / "project" / module / "pom.xml", "<project/>")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "project/linked/target").symlink_to(tmp_path / "elsewhere")
    maven.make_output_folders(str(tmp_path / "project"))
    assert {each.name for each in (tmp_path / "project/app/target").iterdir()} == {"classes", "test-classes"}
    assert not list((tmp_path / "elsewhere").iterdir())


def pom(name, rest):
    return f"<project><modelVersion>4.0.0</modelVersion><artifactId>{name}</artifactId>{rest}</project>"


def aggregator(name, *modules):
    listed = "".join(f"<module>{each}</module>" for each in modules)
    return pom(name, f"{COORDINATES}<packaging>pom</packaging><modules>{listed}</modules>")


COORDINATES = "<groupId>shop</groupId><version>1</version>"
BUILDS = {
    "nested modules": (
        {"pom.xml": aggregator("top", "libs"), "libs/pom.xml": aggregator("libs", "core")},
        "",
    ),
    "no module": ({"pom.xml": aggregator("top", "other")}, "libs/core"),
    "gradle": ({"settings.gradle.kts": 'include("libs:core")'}, ""),
}


@pytest.mark.parametrize(("files", "root"), BUILDS.values(), ids=BUILDS)
def test_all_modules_of_a_build_have_one_root(tmp_path, files, root):
    for name, text in (files | {"libs/core/pom.xml": pom("core", ""), ".git/HEAD": ""}).items():
        write(tmp_path / name, text)
    java = ConfigFile(Home(str(tmp_path / "home"))).config.settings.languages["java"]
    assert Project(f"{tmp_path}/libs/core/src", java).root == str(tmp_path / root)


def test_a_method_that_lombok_writes_is_no_error_and_a_missing_one_is(box, monkeypatch):
    for name, value in offline_environment(box.folder).items():
        monkeypatch.setenv(name, value)
    _, sample = sample_for("jdtls", ["java"], None)
    entry = '<classpath><classpathentry kind="lib" path="lombok.jar"/>'
    files = {
        ".classpath": sample.files[".classpath"].replace("<classpath>", entry),
        "lombok.jar": Path("/usr/share/java/lombok.jar").read_bytes(),
        "src/User.java": "@lombok.Getter class User { private String name; }\n",
        "src/Main.java": "class Main {}\n",
    }
    root = box.project("project", sample.files | files)
    with box.chat().edit(root / "src/Main.java", wait=120, timeout=120) as made:
        write(
            root / "src/Main.java",
            "class Main {\n  String a = new User().getName();\n  int b = missing();\n}\n",
        )
    assert places(made.report) == ["Main.java:3"]
