"""A server that we do not know earns "clean" in a trial, whichever way it departs from the plain one."""

import pytest

from support.sandbox import messages, until, write
from support.tables import in_one_fleet

PROVABLE = {
    "no versions": ("unversioned", []),
    "no versions, in two stages": ("unversioned", ["staged"]),
    "twice for a version": ("push", ["staged"]),
    "silent unless the list changes": ("push", ["terse"]),
    "pulls and pushes": ("pull", ["also-pushes"]),
    "several providers": ("late-pull", ["providers"]),
}


def unknown(box, diagnostics="pull", *quirks, **options):
    box.mock(freshness="auto", diagnostics=diagnostics, quirks=list(quirks), **options)
    return box.chat()


def verdict(report):
    return report.files[0].status, messages(report)


def texts_sent(box):
    changes = box.records("textDocument/didChange")
    return [each["message"]["params"]["contentChanges"][0]["text"] for each in changes]


def trials(box):
    return sum(text.startswith("\n\n") and ")(" in text for text in texts_sent(box))


@pytest.mark.all_servers
@pytest.mark.parametrize(("diagnostics", "quirks"), PROVABLE.values(), ids=PROVABLE)
def test_each_answer_is_whole_and_for_the_text_on_disk(box, diagnostics, quirks):
    chat, file = unknown(box, diagnostics, *quirks), box.file("a")
    for text in ("fine", "LATE one", "fine", "fine", "ERROR two", "LATE three", "fine"):
        assert verdict(chat.check(write(file, f"{text}\n"))) == ("checked", text.split()[1:])


@pytest.mark.all_servers
def test_the_trial_writes_no_file_and_is_made_once_for_a_version(box, monkeypatch):
    file, count = box.file("a"), 0
    before = file.stat().st_ctime_ns, file.parent.stat().st_ctime_ns
    for version, is_tried in (("1.0.0", True), ("1.0.0", False), ("1.0.1", True)):
        monkeypatch.setenv("MOCK_VERSION", version)
        chat, count = unknown(box), count + is_tried
        assert chat.check(file).clean and trials(box) == count
        chat.dispose()
    assert len(box.records("start")) == 3
    assert (file.stat().st_ctime_ns, file.parent.stat().st_ctime_ns) == before


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize("diagnostics", ["pull", "push", "unversioned"])
def test_a_server_that_misses_the_probe_is_never_clean(box, diagnostics):
    box.configure(pending_grace_seconds=1)
    report = unknown(box, diagnostics, "blind").check(box.file("a"))
    assert verdict(report) == ("unconfirmed", []) and "needs a `canary`" in report.text()


def test_a_server_that_throws_and_answers_with_nothing_is_not_clean(box):
    chat, file = unknown(box, "pull", "throws"), box.file("a", "ERROR one\n")
    assert verdict(chat.check(file)) == ("checked", ["one"])
    report = chat.check(write(file, "THROW\nERROR one\n"))
    assert verdict(report) == ("unavailable", []) and "it fell over" in report.text()


@pytest.mark.all_servers
def test_a_section_without_settings_is_an_empty_table(box):
    chat = unknown(box, "pull", "no-null", asks=["workspace/configuration"])
    assert verdict(chat.check(box.file("a", "ERROR one\n"))) == ("checked", ["one"])


def test_a_server_that_shows_an_error_is_not_clean(box):
    chat = unknown(box, says=[("window/showMessage", {"type": 1, "message": "Bad rules in mock.rc"})])
    report = chat.check(box.file("a", "WARN one\n"))
    assert verdict(report) == ("unconfirmed", ["one"]) and "Bad rules" in report.files[0].reason


def test_a_config_that_is_broken_in_silence_keeps_only_its_folder_from_clean(box):
    box.configure(servers={"mock": {"configs": ["mock.json"]}})
    files = {"mock.json": "{/* fine */}", "a.mock": "", "sub/mock.json": "{", "sub/b.mock": ""}
    root, chat = box.project("a", files), box.chat()
    assert chat.check(root / "a.mock").clean
    assert "sub/mock.json has an error" in chat.check(root / "sub/b.mock").files[0].reason
    write(root / "sub/mock.json", "{}")
    assert chat.check(root / "sub/b.mock").clean


@pytest.mark.all_servers
def test_a_server_that_goes_beyond_its_trial_loses_its_proof(box):
    chat, file = unknown(box, "push", "erratic"), box.file("a")
    assert chat.check(file).clean
    write(file, "LATE one\n")
    until(lambda: verdict(chat.check(file)) == ("unconfirmed", ["one"]))
    chat.dispose()
    assert verdict(box.chat().check(write(file, "fine\n"))) == ("unconfirmed", [])


def test_a_later_publication_replaces_the_answer_that_was_kept(box):
    box.mock(diagnostics="push", quirks=["erratic"])
    chat, file = box.chat(), box.file("a", "LATE one\n")
    chat.check(file)
    until(lambda: messages(chat.after_edit(file, elsewhere=False)) == ["one"])


@pytest.mark.all_servers
@pytest.mark.parametrize("quirk", ["reads-disk", "sees-late"])
def test_a_caller_that_does_not_see_the_old_text_at_once_is_not_passed_as_old(box, quirk):
    chat, library = unknown(box, "pull", quirk), box.file("a", "def x\n", "library.mock")
    user = box.file("a", "use x\n")
    with chat.edit(library) as edit:
        write(library, "def y\n")
    if quirk == "sees-late":
        assert [each.path for each in edit.report.elsewhere] == [str(user)]
    else:
        assert not edit.report.clean and "may be old" in edit.report.text()


@pytest.mark.all_servers
def test_a_tracer_tells_the_real_list_from_a_stray_one(box):
    box.configure(pending_grace_seconds=2, servers={"mock": {"tracer": "LATE NAME"}})
    box.mock(freshness="tracer", diagnostics="unversioned", quirks=["stray", "staged"])
    chat, file = box.chat(), box.file("a")
    for text, found in (("fine", []), ("LATE one", ["one"]), ("fine\r\n", []), ("", [])):
        assert verdict(chat.check(write(file, text))) == ("checked", found)
    until(lambda: texts_sent(box)[-1] == "")
    # The tracer is swallowed.
    assert not chat.check(write(file, "ERROR two\nMUTE x\n")).clean
    assert verdict(chat.check(write(file, "MUTE x\n"))) == ("unconfirmed", [])


@pytest.mark.all_servers
def test_a_server_that_works_in_silence_is_not_said_to_ignore_the_file(box):
    box.configure(pending_grace_seconds=1, servers={"mock": {"tracer": "ERROR NAME"}})
    box.mock(freshness="tracer", diagnostics="unversioned", spin=2)
    assert verdict(box.chat().check(box.file("a"), timeout=60)) == ("checked", [])


@pytest.mark.all_servers
def test_a_server_that_overlooks_one_change_is_not_said_to_ignore_the_file(box):
    box.configure(pending_grace_seconds=2, servers={"mock": {"tracer": "ERROR NAME"}})
    box.mock(freshness="tracer", diagnostics="unversioned", quirks=["overlooks"])
    chat, file = box.chat(), box.file("a")
    assert chat.check(file).clean
    assert verdict(chat.check(write(file, "OVERLOOKED\n"), timeout=60)) == ("checked", [])


def test_a_caller_is_checked_only_against_a_text_that_the_server_has_shown_to_know(box):
    box.configure(servers={"mock": {"tracer": "ERROR NAME", "overlooks_changes": True}})
    box.mock(freshness="tracer", diagnostics="unversioned", quirks=["keeps-traced"])
    root, chat = box.project("a", {"library.mock": "def x\n", "main.mock": "use x\n"}), box.chat()
    with chat.edit(root / "library.mock", timeout=60) as made:
        write(root / "library.mock", "def y\n")
    assert [each.path for each in made.report.elsewhere] == [str(root / "main.mock")]


@pytest.mark.all_servers
def test_a_probe_is_taken_back_when_its_asker_gives_up(box):
    box.mock(freshness="probe", diagnostics="unversioned", delay=0.3)
    chat, library = box.chat(), box.file("a", "def x\n", "library.mock")
    chat.warm(library)
    assert chat.check(library, timeout=0.1).files[0].status == "pending"
    assert chat.check(box.file("a", "use x\n"), library).clean


def test_a_server_that_publishes_on_saves_is_told_of_them(box):
    box.mock(diagnostics="unversioned", quirks=["on-save"])
    chat, file = box.chat(), box.file("a")
    chat.check(file, timeout=0.2)
    assert verdict(chat.check(write(file, "ERROR saved\n"))) == ("unconfirmed", ["saved"])


def test_a_pull_that_is_declined_for_good_is_not_repeated(box):
    box.mock(quirks=["declines"])
    assert verdict(box.chat().check(box.file("a"))) == ("unavailable", [])
    assert len(box.records("textDocument/diagnostic")) == 1


@pytest.mark.all_servers
def test_a_workspace_pull_clears_no_file(box):
    offer = {"diagnosticProvider": {"interFileDependencies": True, "workspaceDiagnostics": True}}
    chat = unknown(box, capabilities=offer, results={"workspace/diagnostic": {"items": []}})
    library, user = box.file("a", "def x\n", "library.mock"), box.file("a", "use x\n")
    with chat.edit(library) as edit:
        write(library, "def y\n")
    assert [each.path for each in edit.report.elsewhere] == [str(user)]


@pytest.mark.all_servers
@pytest.mark.parametrize("spread_seconds", [0, 0.1])
def test_silence_after_a_change_elsewhere_is_clean_only_if_the_delay_is_known(box, spread_seconds):
    box.configure(servers={"mock": {"spread_seconds": spread_seconds}})
    chat, library, user = (
        unknown(box, "push"),
        box.file("a", "def x\n", "library.mock"),
        box.file("a", "use x\n"),
    )
    assert chat.check(library, user).clean
    write(library, "def x\ndef y\n")
    assert chat.check(user).clean == bool(spread_seconds)


@pytest.mark.all_servers
def test_a_caller_of_a_file_whose_tracer_is_lost_is_not_clean(box):
    box.configure(
        pending_grace_seconds=1, servers={"mock": {"tracer": "ERROR NAME", "overlooks_changes": True}}
    )
    box.mock(freshness="tracer", diagnostics="unversioned")
    chat, library, user = box.chat(), box.file("a", "def x\n", "library.mock"), box.file("a", "use x\n")
    assert chat.check(library, user).clean
    write(library, "def x\nMUTE x\n")
    assert "no sign that it has read the change of library.mock" in chat.check(user, timeout=60).text()
