"""Modules that are imported through a link to their folder, against real servers."""

import pytest

from support.projects import EVERYDAY, SAMPLES, real_project
from support.sandbox import write
from support.tables import in_one_fleet

each_server = pytest.mark.parametrize("server", EVERYDAY)


def linked_project(box, server, folder):
    """The library is in `folder`, and its caller knows that as "link". Returns both files."""
    sample, root = SAMPLES[server], real_project(box, server)
    (root / sample.library).unlink()
    library = write(box.folder / folder / sample.library, sample.good)
    (root / "link").symlink_to(library.parent)
    module = "link.library" if sample.library.endswith(".py") else "link/library"
    return library, write(root / sample.caller, sample.calling.replace("library", module))


@pytest.mark.everyday("ty")
@in_one_fleet
@each_server
@pytest.mark.parametrize("folder", ["project/kit", "outside"])
def test_a_change_behind_our_back_is_seen(box, server, folder):
    sample, chat = SAMPLES[server], box.chat()
    library, caller = linked_project(box, server, folder)
    assert chat.check(caller).clean
    for damage in (lambda: write(library, sample.changed), library.unlink):
        damage()
        assert chat.check(caller).diagnostics
        write(library, sample.good)
        assert chat.check(caller).clean


@pytest.mark.everyday("ty")
@each_server
def test_an_edit_names_the_caller_but_not_its_old_error(box, server):
    sample, chat = SAMPLES[server], box.chat()
    library, caller = linked_project(box, server, "project/kit")
    write(caller, caller.read_text() + sample.fault)
    with chat.edit(library) as edit:
        write(library, sample.changed)
    call = sample.calling.count("\n")
    assert {(each.path, each.line) for each in edit.report.elsewhere} == {(str(caller), call)}


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize(
    ("folder", "is_searched"),
    [pytest.param("project/kit", True, id="inside"), pytest.param("outside", False, id="outside")],
)
def test_an_edit_through_a_link_that_leaves_the_project_is_not_called_clean(box, folder, is_searched):
    library, caller = linked_project(box, "ty", folder)
    with box.chat().edit(caller.with_name("link") / library.name) as edit:
        write(library, SAMPLES["ty"].changed)
    assert edit.report.elsewhere_complete == is_searched and not edit.report.clean
    with box.chat("other").edit(caller.with_name("link") / library.name) as edit:
        write(library, SAMPLES["ty"].changed + "# a comment\n")
    assert edit.report.clean


@pytest.mark.everyday("project")
@pytest.mark.parametrize("target", ["project", "project/kit"])
def test_an_edit_through_a_link_into_the_project_is_searched(box, target):
    library, caller = linked_project(box, "ty", "project/kit")
    (shortcut := box.folder / "shortcut").symlink_to(target)
    with box.chat().edit(shortcut / library.relative_to(box.folder / target)) as edit:
        write(library, SAMPLES["ty"].changed)
    assert edit.report.elsewhere_complete and {each.path for each in edit.report.elsewhere} == {str(caller)}


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize(("server", "entry"), [("ty", "__init__.py"), ("tsc", "index.ts")])
def test_an_entry_file_is_imported_under_the_links_name(box, server, entry):
    sample, chat = SAMPLES[server], box.chat()
    library, caller = linked_project(box, server, "project/kit")
    library = library.rename(library.with_name(entry))
    write(caller, sample.calling.replace("library", "link"))
    with chat.edit(library) as edit:
        write(library, sample.changed)
    assert {each.path for each in edit.report.elsewhere} == {str(caller)}


@pytest.mark.all_servers
@pytest.mark.parametrize("watch", ["auto", "scan"])
def test_a_link_that_is_removed_made_or_redirected_is_seen(box, watch):
    box.configure(watch=watch)
    sample, chat = SAMPLES["tsc"], box.chat()
    library, caller = linked_project(box, "tsc", "project/kit")
    link, other = caller.with_name("link"), write(box.folder / "other" / sample.library, sample.changed)
    assert chat.check(caller).clean
    for target in (None, library, other, library):
        link.unlink(missing_ok=True)
        if target:
            link.symlink_to(target.parent)
        assert bool(chat.check(caller).diagnostics) == (target != library)


def test_an_ignored_link_or_one_to_dependencies_may_change_without_a_restart(box):
    root = box.project("a", {".gitignore": "latest\n", "a.mock": "", "env/pyvenv.cfg": "", "run/log": ""})
    chat = box.chat()
    assert chat.check(root / "a.mock").clean
    (root / "latest").symlink_to("run")
    (root / "tools").symlink_to("env")
    assert chat.check(root / "a.mock").clean
    assert len(box.events("spawned")) == 1


@pytest.mark.everyday(".")
@pytest.mark.parametrize("target", [".", "link"])
def test_a_link_may_lead_in_a_circle(box, target):
    sample, root = SAMPLES["ty"], real_project(box, "ty")
    (root / "link").symlink_to(target)
    with box.chat().edit(root / sample.library) as edit:
        write(root / sample.library, sample.changed)
    assert {each.path for each in edit.report.elsewhere} == {str(root / sample.caller)}
