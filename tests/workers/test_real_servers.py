"""The recipes of the servers that every test run has, against the real thing."""

import shutil
import subprocess

import psutil
import pytest

from lspfleet.workers.sync.documents import MOST_OPEN
from support.editor import Editor
from support.projects import EVERYDAY, SAMPLES, real_project
from support.sandbox import until, write
from support.tables import in_one_fleet

each_server = pytest.mark.parametrize("server", EVERYDAY)


def errors(report):
    assert [file.status for file in report.files] == ["checked"] * len(report.files), report.text()
    return [each for each in report.diagnostics if each.severity == "error"]


@pytest.mark.everyday("ty")
@each_server
def test_each_answer_is_for_the_text_on_disk(box, server):
    sample, root = SAMPLES[server], real_project(box, server)
    chat, file = box.chat(), root / sample.library
    for broken in (False, True, False, False, True, True, False):
        write(file, sample.good + (sample.fault if broken else ""))
        report = chat.check(file)
        assert {each.line for each in errors(report)} == ({sample.good.count("\n") + 1} if broken else set())
        assert (report.clean, report.files[0].server) == (not broken, server)
    assert len(box.events("spawned")) == 1


@pytest.mark.everyday("ty")
@in_one_fleet
@each_server
@pytest.mark.parametrize("opened", [False, True], ids=["never opened", "opened earlier"])
def test_a_dependent_follows_changes_behind_our_back(box, server, opened):
    sample, root = SAMPLES[server], real_project(box, server)
    git = ["git", "-C", root, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"]):
        subprocess.run([*git, *command], check=True)
    chat, library, caller = box.chat(), root / sample.library, root / sample.caller
    assert chat.check(caller, *([library] if opened else [])).clean
    for damage in (["sed", "-i", "s/greet/salute/", library], ["rm", library]):
        subprocess.run(damage, check=True)
        assert errors(chat.check(caller))
        subprocess.run([*git, "checkout", "-q", "."], check=True)
        assert chat.check(caller).clean


@pytest.mark.everyday
@each_server
def test_a_changed_signature_names_the_caller_that_was_never_opened(box, server):
    sample, root = SAMPLES[server], real_project(box, server)
    write(root / sample.caller, sample.calling + sample.fault)
    chat = box.chat()
    with chat.edit(root / sample.library) as edit:
        write(root / sample.library, sample.changed)
    assert errors(edit.report) == []
    call = sample.calling.count("\n")
    assert {(each.path, each.line) for each in edit.report.elsewhere} == {(str(root / sample.caller), call)}
    assert edit.report.elsewhere_complete and not edit.report.clean


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", ["ty", "pyright", "typescript-language-server", "tsc"])
def test_an_edit_of_more_files_than_stay_open_names_the_caller(box, server):
    sample, root = SAMPLES[server], real_project(box, server)
    others = [write(root / f"z{number}_{sample.library}", sample.good) for number in range(MOST_OPEN)]
    write(root / sample.caller, sample.calling + sample.fault)
    with box.chat().edit(root / sample.library, *others) as edit:
        write(root / sample.library, sample.changed)
    assert [(each.path, each.line) for each in edit.report.elsewhere] == [(str(root / sample.caller), 3)]


@pytest.mark.everyday("ty")
@each_server
def test_an_old_error_is_not_new_and_a_new_one_is(box, server):
    sample, root = SAMPLES[server], real_project(box, server)
    chat, file = box.chat(), write(root / sample.library, sample.good + sample.fault)
    with chat.edit(file) as edit:
        write(file, "\n\n" + sample.good + sample.fault)
    assert edit.report.clean and edit.report.text() == ""
    with chat.edit(file) as edit:
        write(file, sample.good + sample.fault.replace("wrong", "worse") + sample.fault)
    assert len({each.line for each in errors(edit.report)}) == 1


@pytest.mark.everyday("ty")
@each_server
def test_deleting_a_module_names_its_importer(box, server):
    sample, root = SAMPLES[server], real_project(box, server)
    chat = box.chat()
    with chat.edit(root / sample.library) as edit:
        (root / sample.library).unlink()
    assert edit.report.files[0].status == "skipped"
    assert (str(root / sample.caller), 1) in {(each.path, each.line) for each in edit.report.elsewhere}


@pytest.mark.everyday("ty")
@each_server
def test_awkward_paths_and_files_as_windows_saves_them(box, server):
    sample, root = SAMPLES[server], real_project(box, server, "a b#c%20 [é]")
    (link := box.folder / "link").symlink_to(root)
    text = sample.good + sample.after_emoji
    write(root / sample.library, b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    [error] = errors(box.chat().check(link / sample.library))
    place = str(link / sample.library), text.count("\n"), sample.after_emoji.index("missing") + 1
    assert (error.path, error.line, error.column) == place


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", ["ty", "pyright"])
def test_a_python_coding_line_is_honoured(box, server):
    text = '# coding: latin-1\nprint("é", missing)\n'
    file = write(real_project(box, server) / "old.py", text.encode("latin-1"))
    assert [(each.line, each.column) for each in errors(box.chat().check(file))] == [(2, 12)]


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", ["ty", "pyright"])
def test_a_module_in_a_new_folder_is_found(box, server):
    root = real_project(box, server)
    chat, file = box.chat(), write(root / "uses.py", "from fresh.deep.module import value\n")
    assert errors(chat.check(file))
    write(root / "fresh/deep/module.py", "value = 1\n")
    assert chat.check(file).clean


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", ["ty", "pyright"])
def test_each_app_resolves_its_own_packages_and_notices_an_install(box, server, monkeypatch):
    sites = {}
    for name in ("one", "two", "third"):
        root = real_project(box, server, name)
        subprocess.run(["python3", "-m", "venv", "--without-pip", root / ".venv"], check=True)
        [sites[name]] = root.glob(".venv/lib/*/site-packages")
        write(sites[name] / f"only_{name}.py", "")
        write(root / "app.py", "import only_one\nimport only_two\nimport only_third\n")
    monkeypatch.setenv("VIRTUAL_ENV", str(box.folder / "third/.venv"))
    chat = box.chat()
    assert [each.line for each in errors(chat.check(box.folder / "one/app.py"))] == [2, 3]
    assert [each.line for each in errors(chat.check(box.folder / "two/app.py"))] == [1, 3]
    write(sites["two"] / "only_one.py", "")
    assert [each.line for each in errors(chat.check(box.folder / "two/app.py"))] == [3]


@pytest.mark.everyday("tsc")
@pytest.mark.parametrize("server", ["typescript-language-server", "tsc"])
def test_a_change_of_tsconfig_and_a_package_install_are_noticed(box, server):
    root = real_project(box, server)
    chat, file = box.chat(), write(root / "loose.ts", "export function f(x) { return x; }\n")
    assert errors(chat.check(file))
    write(root / "tsconfig.json", '{"compilerOptions": {"strict": false}}')
    assert chat.check(file).clean
    write(file, 'import { pad } from "padding";\nexport const padded: string = pad;\n')
    assert errors(chat.check(file))
    write(root / "node_modules/padding/index.d.ts", "export const pad: string;\n")
    assert chat.check(file).clean


def test_a_file_that_ty_excludes_is_not_called_clean(box):
    root = real_project(box, "ty")
    write(root / "ty.toml", '[src]\nexclude = ["generated"]\n')
    report = box.chat().check(write(root / "generated/code.py", "x: int = 'a'\n"))
    assert report.files[0].status == "unconfirmed" and "excludes" in report.text()


def tsservers(box):
    below = psutil.Process(box.servers()[0]["pid"]).children(recursive=True)
    return [each for each in below if any(word.endswith("/tsserver.js") for word in each.cmdline()[:3])]


@pytest.mark.all_servers
@pytest.mark.parametrize(("files", "mib"), [(0, 1024), (400, 2048), (2000, 4096)])
def test_typescript_runs_one_tsserver_with_a_bounded_heap_and_no_installer_of_typings(box, files, mib):
    root = real_project(box, "typescript-language-server")
    for number in range(files):
        write(root / f"more/{number}.ts", "")
    assert box.chat().check(root / "main.ts").clean
    [tsserver] = tsservers(box)
    assert f"--max-old-space-size={mib}" in tsserver.cmdline()
    assert "--disableAutomaticTypingAcquisition" in tsserver.cmdline()


@pytest.mark.all_servers
def test_tsserver_checks_nothing_in_the_background(box):
    root = real_project(box, "typescript-language-server")
    options = {"tsserver": {"logVerbosity": "verbose", "logDirectory": str(box.records_folder)}}
    entry = {"initialization_options": options, "allow": box.mock_rights}
    box.configure(servers={"typescript-language-server": entry})
    assert box.chat().check(root / "main.ts").clean
    [log] = box.records_folder.glob("*/tsserver.log")
    until(lambda: '"event":"requestCompleted"' in log.read_text())  # the wrapper has asked for a check
    assert '"event":"syntaxDiag"' not in log.read_text()


@pytest.mark.all_servers
def test_an_outside_client_still_gets_tsservers_background_checks(box):
    root = real_project(box, "typescript-language-server")
    editor = Editor(box, "typescript-language-server")
    editor.initialize(root, capabilities={"textDocument": {"publishDiagnostics": {}}})
    editor.open(root / "library.ts", SAMPLES["tsc"].fault)
    until(lambda: any(each["diagnostics"] for each in editor.of_kind("textDocument/publishDiagnostics")), 120)


@pytest.mark.all_servers
def test_tsserver_keeps_the_runners_node_options(box, monkeypatch):
    monkeypatch.setenv("NODE_OPTIONS", "--no-deprecation")
    assert box.chat().check(real_project(box, "typescript-language-server") / "main.ts").clean
    assert "--no-deprecation" in tsservers(box)[0].environ()["NODE_OPTIONS"].split()


def test_a_dead_tsserver_behind_a_live_wrapper_is_never_clean(box):
    sample, root = SAMPLES["tsc"], real_project(box, "typescript-language-server")
    chat, file = box.chat(), root / sample.library
    assert chat.check(file).clean
    tsservers(box)[0].kill()
    assert errors(chat.check(write(file, sample.good + sample.fault)))
    until(lambda: box.events("crashed"))


def test_the_projects_own_typescript_decides_the_server(box):
    root = real_project(box, "tsc", "repo/web")
    write(root.parent / "go.mod", "module example.invalid/repo\n")
    (root.parent / ".git").mkdir()
    [file] = box.chat().check(root / "main.ts").files
    assert (file.status, file.server, file.root) == ("checked", "tsc", str(root))


TYPED = ["ty", "pyright", "typescript-language-server", "tsc"]


@pytest.mark.everyday("ty")
@in_one_fleet
@pytest.mark.parametrize("server", TYPED)
@pytest.mark.parametrize("place", ["outside the root", "in an ignored folder"])
def test_an_import_from_beyond_the_projects_own_files_follows_the_disk(box, server, place):
    sample, root = SAMPLES[server], real_project(box, server, "repo/app")
    folder = "../common" if place == "outside the root" else "generated"
    library = (root / sample.library).replace(write(root / folder / sample.library, "")).resolve()
    write(root / ".gitignore", "generated/\n")
    if library.suffix == ".py":
        paths = (
            f'[tool.pyright]\nextraPaths = ["{folder}"]\n[tool.ty.environment]\nextra-paths = ["{folder}"]\n'
        )
        write(root / "pyproject.toml", paths)
    else:
        write(root / sample.caller, sample.calling.replace("./", f"./{folder}/"))
    chat = box.chat()
    assert not errors(chat.check(root / sample.caller))
    # tsc asks for the folder to be watched only after its answer.
    chat.check(root / sample.caller)
    write(library, sample.changed)
    assert errors(chat.check(root / sample.caller))
    shutil.rmtree(library.parent)
    assert errors(chat.check(root / sample.caller))
    write(library, sample.good)
    assert not errors(chat.check(root / sample.caller))
    assert len(box.events("spawned")) == 1 or (server, folder) == ("pyright", "../common")


@pytest.mark.all_servers
def test_a_config_that_pyrights_own_extends_is_followed(box):
    root, chat = real_project(box, "pyright"), box.chat()
    write(root / "pyrightconfig.json", '{"extends": "../base.json"}')
    base, file = write(box.folder / "base.json", "{}"), write(root / "loose.py", "def f(x): ...\n")
    assert not errors(chat.check(file))
    write(base, '{"typeCheckingMode": "strict"}')
    assert errors(chat.check(file))


@pytest.mark.everyday("tsc")
@pytest.mark.parametrize("server", ["typescript-language-server", "tsc"])
def test_a_line_separator_in_a_string_ends_no_line(box, server):
    text = 'export const s = "\u2028", n: number = "";\nexport const m: number = "";\n'
    chat, file = box.chat(), write(real_project(box, server) / "odd.ts", text)
    assert [(each.line, each.column) for each in errors(chat.check(file))] == [(1, 23), (2, 14)]
    assert chat.check(write(file, text.replace("number", "string"))).clean
