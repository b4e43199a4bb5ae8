"""An Eclipse project's `.classpath` says what jdtls can see."""

import pytest

from lspfleet.conformance.samples import sample_for
from lspfleet.languages.java import maven
from support.conformance import offline_environment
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
