"""Go projects as they are built: sibling modules, build tags, embedded files and missing downloads."""

import zipfile

import pytest

from support.builds import (
    assert_blind,
    assert_clean,
    contents,
    edit,
    errors,
    repository,
    run,
    stay_offline,
    worktree,
)
from support.runs import Run
from support.sandbox import write

AREA = "package shapes\n\nfunc Area(width int) int { return width }\n"
WIDER = AREA.replace("width int", "width, height int")
USER = 'package app\n\nimport "example.invalid/shapes"\n\nvar Size = shapes.Area(1)\n'


@pytest.fixture(autouse=True)
def offline(box, monkeypatch):
    stay_offline(box, monkeypatch)


def module(name, rest=""):
    return f"module example.invalid/{name}\n\ngo 1.22\n{rest}"


SHAPES = {"go.mod": module("shapes"), "area.go": AREA}
SIBLINGS = {"shapes/go.mod": module("shapes"), "shapes/area.go": AREA, "app/app.go": USER}
REPLACING = (
    "require example.invalid/shapes v0.0.0\nreplace (\n\texample.invalid/shapes => ../shapes // ours\n)\n"
)
LINKS = {
    "replaced": {"app/go.mod": module("app", REPLACING)},
    "a member": {"app/go.mod": module("app"), "app/go.work": "go 1.22\nuse (\n\t.\n\t../shapes\n)\n"},
}


@pytest.mark.everyday("replaced")
@pytest.mark.parametrize("files", LINKS.values(), ids=LINKS)
def test_a_sibling_module_is_followed_and_its_users_are_answered_for(box, files):
    root, chat = worktree(repository(box, SIBLINGS | files)), box.chat()
    assert_clean(chat.check(root / "app"))
    write(root / "shapes/area.go", WIDER)
    assert errors(chat.check(root / "app")) == ["app.go:5"]
    write(root / "shapes/area.go", AREA)
    assert_clean(edit(chat, root / "shapes/area.go", AREA + "\nconst Sides = 4\n"))
    assert errors(edit(chat, root / "shapes/area.go", WIDER)) == ["app.go:5"]


@pytest.mark.all_servers
def test_a_nested_worktree_is_not_under_the_main_checkouts_workspace(box):
    main = repository(box, SHAPES)
    write(main / "go.work", "go 1.22\nuse .\n")
    root = worktree(main, "trees/work")
    assert errors(edit(box.chat(), root / "area.go", AREA + 'var _ int = ""\n')) == ["area.go:4"]


@pytest.mark.all_servers
@pytest.mark.parametrize("name", ["page.html", "ignored/page.html"])
def test_an_embedded_file_is_followed(box, name):
    text = f'package shapes\n\nimport _ "embed"\n\n//go:embed {name}\nvar Page string\n'
    root, chat = repository(box, SHAPES | {"page.go": text, ".gitignore": "ignored\n"}), box.chat()
    for _ in range(2):
        assert errors(chat.check(root)) == ["page.go:5"]
        write(root / name, "<p>")
        assert_clean(chat.check(root))
        (root / name).unlink()


TAGGED = "//go:build slow\n\n" + USER


@pytest.mark.all_servers
def test_a_tagged_file_is_named_only_where_the_edit_reaches_it(box):
    files = {
        "app/app_test.go": TAGGED,
        "other/other.go": "//go:build rare\n\npackage other\n\nvar Area = 1\n",
    }
    root, chat = repository(box, SHAPES | files | {"testdata/bad.go": "package bad\nvar"}), box.chat()
    assert_clean(edit(chat, root / "area.go", AREA.replace("return width", "return width * 2")))
    report = edit(chat, root / "area.go", WIDER)
    assert_blind(report, "app_test.go", "go vet -tags slow", "build_tags")
    assert "other.go" not in report.text()
    assert_blind(edit(chat, root / "app/app_test.go", TAGGED + "var _ = 1\n"), "go vet -tags slow")


DECLARING = {
    ".lspfleet.toml": 'build_tags = ["slow"]\n',
    ".golangci.yml": "run:\n  build-tags:\n    - slow\n",
    "Makefile": "test:\n\tgo test -tags=slow ./...\n",
}


@pytest.mark.all_servers
@pytest.mark.parametrize("name", DECLARING)
def test_the_projects_own_tags_are_used(box, name):
    root = repository(box, SHAPES | {"app/app_test.go": TAGGED, name: DECLARING[name]})
    assert errors(edit(box.chat(), root / "area.go", WIDER)) == ["app_test.go:7"]


@pytest.mark.all_servers
def test_a_tag_that_would_hide_files_is_not_taken_up(box):
    files = {"app/app.go": "//go:build !slow\n\n" + USER, ".golangci.yml": DECLARING[".golangci.yml"]}
    assert errors(edit(box.chat(), repository(box, SHAPES | files) / "area.go", WIDER)) == ["app.go:7"]


@pytest.mark.all_servers
def test_a_file_for_another_system_is_checked_for_that_system(box):
    root = repository(box, SHAPES | {"app/app_windows.go": USER})
    assert errors(edit(box.chat(), root / "area.go", WIDER)) == ["app_windows.go:5"]


@pytest.mark.all_servers
def test_a_module_that_is_not_downloaded_is_not_the_edits_fault(box, monkeypatch):
    monkeypatch.setenv("GOMODCACHE", str(box.folder / "modules"))
    files = {"go.mod": module("app", "require example.invalid/shapes v1.0.0\n"), "app.go": "package app\n"}
    root, chat = repository(box, files), box.chat()
    assert_blind(edit(chat, root / "app.go", USER), "`example.invalid/shapes`", "go mod download")
    assert errors(edit(chat, root / "app.go", USER + 'var _ int = ""\n')) == ["app.go:6"]
    assert errors(edit(chat, root / "new.go", 'package app\n\nimport _ "example.invalid/none"\n')) == [
        "new.go:3"
    ]


@pytest.mark.all_servers
def test_a_module_of_which_go_can_list_nothing_is_checked_once_its_needs_are_there(box, monkeypatch):
    monkeypatch.setenv("GOMODCACHE", str(box.folder / "modules"))
    monkeypatch.setenv("GOFLAGS", "-modcacherw")
    served = box.folder / "proxy/example.invalid/shapes/@v"
    write(served / "v1.0.0.mod", SHAPES["go.mod"])
    write(served / "v1.0.0.info", '{"Version": "v1.0.0"}')
    with zipfile.ZipFile(served / "v1.0.0.zip", "w") as archive:
        for name, text in SHAPES.items():
            archive.writestr(f"example.invalid/shapes@v1.0.0/{name}", text)
    # An old module needs the go.mod of each that it requires.
    manifest = module("app", "require example.invalid/shapes v1.0.0\n").replace("1.22", "1.15")
    root, chat = repository(box, {"go.mod": manifest, "app.go": USER, "more.go": "package app\n"}), box.chat()
    download = ["env", f"GOPROXY=file://{box.folder}/proxy", "GONOSUMDB=*", "go", "mod", "download", "all"]
    run(root, "env", f"GOMODCACHE={box.folder}/others", *download[1:])
    report = edit(chat, root / "app.go", USER + "var Other = shapes.Area(2)\n")
    assert_blind(report, "go mod download")
    assert "more.go" not in report.text()
    run(root, *download)
    assert_clean(chat.check(root))


@pytest.mark.all_servers
def test_an_import_cycle_that_is_undone_leaves_nothing_behind(box):
    root, chat = repository(box, SHAPES | {"app/app.go": USER}), box.chat()
    cyclic = AREA.replace("\n\n", '\n\nimport _ "example.invalid/shapes/app"\n\n')
    for _ in range(2):
        assert errors(edit(chat, root / "area.go", cyclic))
        assert_clean(edit(chat, root / "area.go", AREA))
        assert_clean(chat.check(root))
    assert errors(edit(chat, root / "area.go", WIDER)) == ["app.go:5"]


@pytest.mark.all_servers
def test_go_writes_nothing_into_the_project(box, monkeypatch):
    monkeypatch.setenv("GOFLAGS", "-mod=mod")
    untidy = module("app", "replace example.invalid/shapes => ../shapes\n")
    root = repository(box, SIBLINGS | {"app/go.mod": untidy})
    before = contents(root)
    assert not box.chat().check(root / "app").clean
    assert contents(root) == before


@pytest.mark.all_servers
def test_fixing_a_type_error_does_not_introduce_the_old_warnings_that_it_hid(box):
    noisy = 'package shapes\n\nimport "fmt"\n\nfunc Show() { fmt.Printf("%d", "wide") }\n'
    agent = Run(repository(box, SHAPES | {"show.go": noisy}))
    assert "area.go:3" in agent.edit("area.go", AREA.replace("return width", 'return "wide"'))
    assert agent.edit("area.go", AREA.replace("return width", "return 2 * width")) == ""
