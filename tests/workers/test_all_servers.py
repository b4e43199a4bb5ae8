"""The recipes of the servers that `tools/install all-servers` adds, against the real thing."""

import os
import shutil
import subprocess
from typing import NamedTuple

import pytest

from support.builds import stay_offline
from support.projects import GO, PYTHON, RUST
from support.sandbox import SERVERS, messages, write

pytestmark = pytest.mark.all_servers

JSON, BASH, YAML = "vscode-json-language-server", "bash-language-server", "yaml-language-server"
CHECKERS = {"basedpyright": PYTHON, "pyrefly": PYTHON, "gopls": GO, "rust-analyzer": RUST}


class Single(NamedTuple):
    """One file, whose text is `form` with some lines put in."""

    name: str
    form: str
    # One line with one error, about something called `wrong`.
    fault: str


LINTED = Single("main.py", "value = 1\n%s", "print(wrong)\n")
SINGLES = {
    **{name: Single(each.library, each.good + "%s", each.fault) for name, each in CHECKERS.items()},
    "pylsp": LINTED,
    "ruff": LINTED,
    JSON: Single("data.json", '{\n%s"last": 1}\n', '"wrong": ,\n'),
    BASH: Single("run.sh", "#!/bin/bash\n%s", "local wrong\n"),
    YAML: Single("data.yaml", "first: 1\n%s", "wrong: @value\n"),
}
checkers = pytest.mark.parametrize("server", CHECKERS)
provable = pytest.mark.parametrize("server", SINGLES)


@pytest.fixture(autouse=True)
def more_servers_offline(box, monkeypatch):
    more = [SERVERS / "more/python/bin", SERVERS / "more/node/node_modules/.bin"]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, more), os.environ["PATH"]]))
    stay_offline(box, monkeypatch)


def project(box, server):
    if server in ("basedpyright", "pyrefly", "pylsp", "ruff"):
        box.configure(languages={"python": {"servers": [server]}})
    sample = CHECKERS.get(server)
    files = {sample.library: sample.good, sample.caller: sample.calling, **sample.config} if sample else {}
    return box.project("project", files)


def error_lines(report):
    assert [file.status for file in report.files] == ["checked"] * len(report.files), report.text()
    return {each.line for each in report.diagnostics if each.severity == "error"}


def errors_elsewhere(report):
    return {(each.path, each.line) for each in report.elsewhere if each.severity == "error"}


def assert_unconfirmed(report, reason):
    [file] = report.files
    assert file.status == "unconfirmed" and reason in file.reason and not report.clean, report


def first_line_put_in(single):
    return single.form.partition("%s")[0].count("\n") + 1


@provable
def test_each_answer_is_for_the_text_on_disk(box, server):
    single, chat = SINGLES[server], box.chat()
    file = project(box, server) / single.name
    for broken in (False, True, False, False, True, True, False, True, False):
        report = chat.check(write(file, single.form % (single.fault if broken else "")))
        assert error_lines(report) == ({first_line_put_in(single)} if broken else set())
        assert (report.clean, report.files[0].server) == (not broken, server)
    assert len(box.events("spawned")) == 1


@provable
def test_an_old_error_is_not_new_and_a_new_one_is(box, server):
    single, chat = SINGLES[server], box.chat()
    file = write(project(box, server) / single.name, single.form % single.fault)
    with chat.edit(file) as edit:
        write(file, single.form % ("\n\n" + single.fault))
    assert (error_lines(edit.report), edit.report.files[0].new_only) == (set(), True)
    with chat.edit(file) as edit:
        write(file, single.form % (single.fault.replace("wrong", "worse") + "\n" + single.fault))
    assert error_lines(edit.report) == {first_line_put_in(single)}


@checkers
@pytest.mark.parametrize("opened", [False, True], ids=["never opened", "opened earlier"])
def test_a_dependent_follows_changes_behind_our_back(box, server, opened):
    sample, root, chat = CHECKERS[server], project(box, server), box.chat()
    library, caller = root / sample.library, root / sample.caller
    assert chat.check(caller, *([library] if opened else [])).clean
    for damage in [lambda: write(library, sample.changed), library.unlink] * 5:
        damage()
        assert error_lines(chat.check(caller))
        write(library, sample.good)
        assert chat.check(caller).clean
    assert len(box.events("spawned")) == 1


def change_the_signature(chat, sample, root):
    with chat.edit(root / sample.library) as edit:
        write(root / sample.library, sample.changed)
    return edit.report


@pytest.mark.parametrize("server", ["basedpyright", "gopls", "rust-analyzer"])
def test_a_changed_signature_names_the_caller_that_was_never_opened(box, server):
    sample, root = CHECKERS[server], project(box, server)
    write(root / sample.caller, sample.calling + sample.fault)
    report = change_the_signature(box.chat(), sample, root)
    assert errors_elsewhere(report) == {(str(root / sample.caller), sample.calling.count("\n"))}
    assert report.elsewhere_complete and not report.clean


def test_pyrefly_names_a_broken_caller_that_it_has_checked_before(box):
    root, chat = project(box, "pyrefly"), box.chat()
    chat.check(root / PYTHON.library, write(root / PYTHON.caller, PYTHON.calling + PYTHON.fault))
    report = change_the_signature(chat, PYTHON, root)
    assert errors_elsewhere(report) == {(str(root / PYTHON.caller), 3)} and report.elsewhere_complete


def test_pyrefly_does_not_pass_off_a_broken_caller_as_old(box):
    report = change_the_signature(box.chat(), PYTHON, project(box, "pyrefly"))
    assert not report.elsewhere_complete and not report.clean


@checkers
def test_references_on_a_cold_server_are_all_there(box, server):
    sample, root, names = CHECKERS[server], project(box, server), [f"user{n}" for n in range(100)]
    for name in names:
        if sample is PYTHON:
            write(root / f"{name}.py", 'import library\n\nlibrary.greet("you")\n')
        elif sample is GO:
            write(root / f"{name}.go", 'package main\n\nvar _ = greet("you")\n')
        else:
            write(root / f"src/{name}.rs", 'pub fn call() { crate::library::greet("you"); }\n')
    if sample is RUST:
        write(root / sample.caller, sample.calling + "".join(f"pub mod {name};\n" for name in names))
    found = box.chat().references(root / sample.library, symbol="greet", timeout=120)
    assert found.complete
    assert {os.path.splitext(os.path.basename(each.path))[0] for each in found} >= set(names)


@checkers
def test_references_follow_a_change_behind_our_back(box, server):
    sample, root, chat = CHECKERS[server], project(box, server), box.chat()
    for blank_lines in range(10):
        write(root / sample.caller, "\n" * blank_lines + sample.calling)
        found = chat.references(root / sample.library, symbol="greet", timeout=120)
        lines = [each.line for each in found if each.path == str(root / sample.caller)]
        assert max(lines) == blank_lines + sample.calling.count("\n")


@checkers
def test_a_rename_counts_lines_as_the_server_does(box, server):
    sample, root = CHECKERS[server], project(box, server)
    head = "# 😀\x0c\u2028\n" if sample is PYTHON else "/* 😀\r\u2028 */\n"
    caller = write(root / sample.caller, head + sample.calling)
    change = box.chat().rename(root / sample.library, symbol="greet", new_name="hi", apply=True, timeout=120)
    assert change.complete and caller.read_bytes().decode() == head + sample.calling.replace("greet", "hi")


def test_a_rust_module_takes_its_users_along_or_they_are_named(box):
    root, chat = project(box, "rust-analyzer"), box.chat()
    elsewhere = chat.move(root / RUST.library, root / "src/deep/library.rs", timeout=120)
    assert {each.path for each in elsewhere.left_out} == {str(root / RUST.caller)}
    change = chat.move(root / RUST.library, root / "src/words.rs", apply=True, timeout=120)
    assert change.complete and (root / RUST.caller).read_text() == RUST.calling.replace("library", "words")


def test_gopls_cannot_rewrite_imports_so_what_would_break_is_named(box):
    root, chat = project(box, "gopls"), box.chat()
    write(root / "kit/kit.go", "package kit\n\nconst One = 1\n")
    write(root / "use.go", 'package main\n\nimport "example.invalid/project/kit"\n\nvar _ = kit.One\n')
    for old, new, user in (("kit", "tools", "use.go:3"), (GO.library, "sub/library.go", "main.go:3")):
        text = chat.move(root / old, root / new, timeout=120).text(relative_to=root)
        assert f"Left out: {user}: this would break, since gopls cannot rewrite imports" in text


@pytest.mark.parametrize("server", ["pylsp", BASH])
def test_references_that_cannot_be_proved_complete_say_so(box, server):
    name, text = {
        "pylsp": ("a.py", "def greet(): ...\ngreet()\n"),
        BASH: ("a.sh", "greet() { :; }\ngreet\n"),
    }[server]
    found = box.chat().references(write(project(box, server) / name, text), symbol="greet")
    assert [each.line for each in found] == [1, 2] and not found.complete


@checkers
def test_columns_count_characters_in_a_file_as_windows_saves_it(box, server):
    sample, root = CHECKERS[server], project(box, server)
    text = (sample.good + sample.after_emoji).replace("\n", "\r\n")
    report = box.chat().check(write(root / sample.library, b"\xef\xbb\xbf" + text.encode()))
    places = {(each.line, each.column) for each in report.diagnostics if each.severity == "error"}
    assert places == {(text.count("\n"), sample.after_emoji.index("missing") + 1)}


@pytest.mark.parametrize("server", ["basedpyright", "pyrefly"])
def test_the_runners_virtual_environment_is_used_from_the_first_answer(box, server, monkeypatch):
    root, environment = project(box, server), box.folder / "elsewhere"
    subprocess.run(["python3", "-m", "venv", "--without-pip", environment], check=True)
    write(next(environment.glob("lib/*/site-packages")) / "installed.py", "")
    monkeypatch.setenv("VIRTUAL_ENV", str(environment))
    assert error_lines(box.chat().check(write(root / "app.py", "import installed\nimport absent\n"))) == {2}


@pytest.mark.parametrize("server", ["basedpyright", "pyrefly"])
def test_a_module_in_a_new_folder_is_found_among_other_changes(box, server):
    root, chat = project(box, server), box.chat()
    file = write(root / "uses.py", "from fresh.deep.module import value\n")
    assert error_lines(chat.check(file))
    for name in ("uv.lock", "notes.txt", ".gitignore", "fresh/deep/module.py"):
        write(root / name, "value = 1\n")
    assert chat.check(file).clean


@pytest.mark.parametrize(
    ("server", "config"),
    [
        pytest.param("pyrefly", 'project-excludes = ["generated"]\n', id="pyrefly"),
        pytest.param("ruff", 'exclude = ["generated"]\n', id="ruff"),
    ],
)
def test_a_file_that_the_config_excludes_is_not_called_clean(box, server, config):
    root, chat = project(box, server), box.chat()
    file = write(root / "generated/code.py", LINTED.fault)
    write(root / f"{server}.toml", "")
    write(root / "pyproject.toml", "")
    assert error_lines(chat.check(file)) == {1}
    write(root / f"{server}.toml", config)
    assert_unconfirmed(chat.check(file), "excludes")


def test_pylsp_without_a_linter_is_not_called_clean(box):
    file = write(project(box, "pylsp") / "main.py", LINTED.fault)
    box.configure(servers={"pylsp": {"settings": {"pylsp": {"plugins": {"pyflakes": {"enabled": False}}}}}})
    assert_unconfirmed(box.chat().check(file), "no linter")


def test_bash_without_shellcheck_is_not_called_clean(box):
    tools = box.folder / "tools"
    tools.mkdir()
    (tools / "node").symlink_to(shutil.which("node"))
    box.configure(servers={BASH: {"env": {"PATH": str(tools)}}})
    assert_unconfirmed(box.chat().check(box.file("project", "if then\n", "run.sh")), "shellcheck")


def test_comments_are_errors_only_in_plain_json(box):
    chat, text = box.chat(), "// why\n{}\n"
    for name in ("tsconfig.base.json", "data.jsonc"):
        assert chat.check(box.file("project", text, name)).clean
    assert error_lines(chat.check(box.file("project", text, "data.json"))) == {1}


def test_a_syntax_error_in_one_go_file_does_not_make_another_clean(box):
    root = project(box, "gopls")
    write(root / GO.caller, GO.calling + "func (\n")
    assert not box.chat().check(write(root / GO.library, GO.good + GO.fault)).clean


# Only the compiler finds this.
MOVED = "pub fn moved(text: String) { drop(text); drop(text); }\n"


def test_what_only_cargo_finds_is_reported_and_told_from_what_was_there(box):
    chat, file = box.chat(), write(project(box, "rust-analyzer") / RUST.library, RUST.good)
    with chat.edit(file) as edit:
        write(file, RUST.good + MOVED)
    assert error_lines(edit.report) == {4} and "moved value" in messages(edit.report)[0]
    assert not edit.report.files[0].new_only  # cargo never saw the old text
    with chat.edit(file) as edit:
        write(file, RUST.good + MOVED + MOVED.replace("moved", "again").replace("text", "word"))
    assert error_lines(edit.report) == {5}


def test_a_warm_cargo_names_a_caller_that_only_it_can_see_broken(box):
    root, chat = project(box, "rust-analyzer"), box.chat()
    library = write(root / RUST.library, "pub type Name = u8;\n")
    caller = write(root / RUST.caller, "pub mod library;\n" + MOVED.replace("String", "library::Name"))
    assert chat.check(library).clean
    with chat.edit(library) as edit:
        write(library, "pub type Name = String;\n")
    assert errors_elsewhere(edit.report) == {(str(caller), 2)}


def test_rust_files_that_cargo_did_not_reach_are_not_called_clean(box):
    root, chat = project(box, "rust-analyzer"), box.chat()
    assert_unconfirmed(chat.check(write(root / "src/stray.rs", MOVED)), "no crate")
    write(root / RUST.library, RUST.good + RUST.fault)
    program = write(root / "src/main.rs", "fn main() {}\n" + MOVED)
    assert_unconfirmed(chat.check(program), "errors in library.rs")
    write(root / RUST.library, RUST.good)
    assert error_lines(chat.check(program)) == {2}


@pytest.mark.parametrize(
    "damage",
    [
        {"build.rs": "fn main() { panic!() }\n"},
        {"Cargo.toml": RUST.config["Cargo.toml"] + '[dependencies]\nabsent = { path = "absent" }\n'},
        {"Cargo.toml": "[package"},
    ],
    ids=["build script", "dependency", "manifest"],
)
def test_a_crate_that_cargo_cannot_build_is_not_called_clean(box, damage):
    file = write(project(box, "rust-analyzer") / RUST.library, RUST.good + MOVED)
    box.project("project", damage)
    [found] = box.chat().check(file).files
    assert found.status in ("unconfirmed", "unavailable") and "failed" in found.reason.lower(), found


def test_a_rust_file_outside_any_crate_is_unavailable(box):
    [file] = box.chat().check(box.file("loose", MOVED, "loose.rs")).files
    assert file.status == "unavailable" and "workspace" in file.reason


@pytest.mark.parametrize("server", ["gopls", "rust-analyzer"])
def test_one_server_follows_an_edit_across_the_members_of_a_workspace(box, server):
    if server == "gopls":
        sample, library, caller = GO, "base/library.go", "app/main.go"
        files = {
            "go.work": "go 1.22\nuse ./base\nuse ./app\n",
            **{f"{name}/go.mod": f"module example.invalid/{name}\ngo 1.22\n" for name in ("base", "app")},
            caller: 'package main\nimport base "example.invalid/base"\nfunc main() { base.Greet("") }\n',
        }
    else:
        sample, library, caller = RUST, "base/src/lib.rs", "app/src/main.rs"
        manifest = RUST.config["Cargo.toml"]
        files = {
            "Cargo.toml": '[workspace]\nmembers = ["base", "app"]\nresolver = "2"\n',
            "base/Cargo.toml": manifest.replace("project", "base"),
            "app/Cargo.toml": manifest + '[dependencies]\nbase = { path = "../base" }\n',
            caller: '\n\nfn main() { base::greet(""); }\n',
        }

    def exported(text):
        return text.replace("package main", "package base").replace("func greet", "func Greet")

    root, chat = box.project("workspace", {library: exported(sample.good), **files}), box.chat()
    assert chat.check(root).clean
    with chat.edit(root / library) as edit:
        write(root / library, exported(sample.changed))
    assert errors_elsewhere(edit.report) == {(str(root / caller), 3)}
    assert len(box.events("spawned")) == 1
