"""A project with a deno.json gets Deno's own server, and TypeScript's never blames it for being Deno's."""

import http.server
import os
import shutil
import threading

import pytest

from support.environments import edit, places
from support.projects import TYPESCRIPT
from support.runs import Run, committed, sh
from support.sandbox import SERVERS, write

MAIN = TYPESCRIPT.calling.replace("./library", "./library.ts")
FILES = {"library.ts": TYPESCRIPT.good, "main.ts": MAIN}
CORRECT = MAIN + "console.log(Deno.args, import.meta.main);\n"
real = pytest.mark.all_servers
without_deno = pytest.mark.skipif(bool(shutil.which("deno")), reason="deno is installed")


@pytest.fixture
def deno(box, monkeypatch):
    monkeypatch.setenv("PATH", f"{SERVERS}/frameworks/deno/node_modules/.bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DENO_DIR", str(box.folder / "deno"))


@pytest.fixture
def registry(monkeypatch):
    """Its address, and the requests that it has had."""
    asked = []

    class Refusal(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        for name, value in {"JSR_URL": address, "NPM_CONFIG_REGISTRY": address, "NO_PROXY": "*"}.items():
            monkeypatch.setenv(name, value)
        yield address, asked
        server.shutdown()


@pytest.mark.all_servers
@real
@pytest.mark.parametrize("config", ["deno.json", "deno.jsonc"])
def test_deno_answers_for_an_edit_and_for_its_callers(box, deno, config):
    root = committed(box.project("project", FILES | {config: "{}", "package.json": "{}"}))
    assert places(edit(box, root, "library.ts", TYPESCRIPT.changed)) == ["main.ts:3"]
    assert edit(box, root, "library.ts", TYPESCRIPT.good).clean
    assert edit(box, root, "main.ts", CORRECT).clean
    run = Run(root)
    assert "main.ts:3" in run.shell("sed -i 's/name: string/name: number/' library.ts")
    run.shell("git checkout library.ts")
    assert "main.ts:1" in run.shell("rm library.ts")
    run.shell("git checkout library.ts")
    assert run.stop() == ""
    assert box.chat().rename(root / "library.ts", symbol="greet", new_name="hail", apply=True).report.clean
    assert "hail(" in (root / "main.ts").read_text()


@real
def test_deno_downloads_nothing_and_writes_nothing_into_the_project(box, deno, registry):
    address, asked = registry
    config = '{"nodeModulesDir": "auto", "imports": {"one": "jsr:@std/one@1", "two": "npm:two@1"}}'
    root = committed(box.project("project", FILES | {"deno.json": config}))
    imports = f'import one from "one";\nimport two from "two";\nimport three from "{address}three.ts";\n'
    report = edit(box, root, "main.ts", imports + "one(two, three, (each) => each);\n" + TYPESCRIPT.fault)
    assert places(report) == ["main.ts:5"] and "`deno install`" in report.text()
    assert not asked and sh(root, "git status --porcelain --ignored").stdout == " M main.ts\n"


@real
def test_a_file_that_the_config_excludes_is_not_called_clean(box, deno):
    root = box.project("project", FILES | {"deno.json": '{"exclude": ["main.ts"]}'})
    assert not edit(box, root, "main.ts", MAIN + TYPESCRIPT.fault).clean


@real
def test_a_node_package_inside_a_deno_project_keeps_typescript(box, deno):
    root = box.project("project", FILES | {"deno.json": "{}", "web/package.json": "{}", "web/a.ts": ""})
    report = box.chat().check(root / "main.ts", root / "web/a.ts")
    assert [each.server for each in report.files] == ["deno", "typescript-language-server"]


@pytest.mark.everyday("alone")
@without_deno
@pytest.mark.parametrize("more", [{}, TYPESCRIPT.config], ids=["alone", "beside a tsconfig"])
def test_without_deno_correct_code_is_not_blamed_and_the_remedy_is_named(box, more):
    root = box.project("project", FILES | {"deno.json": "{}"} | more)
    write(root / "main.ts", "")
    report = edit(box, root, "main.ts", 'import "jsr:@std/one";\nexport * from "npm:two";\n' + CORRECT)
    assert not report.clean and not places(report) and "`npm install -g deno`" in report.text()


@real
def test_no_file_is_clean_while_a_config_with_comments_is_broken(box, deno):
    root = box.project("project", FILES | {"deno.jsonc": "// Ours.\n{"})
    assert "deno.jsonc has an error" in edit(box, root, "main.ts", CORRECT).text()
