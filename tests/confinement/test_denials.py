"""A server that is denied something gives neither a false error nor "clean", and names the setting."""

import http.server
import json
import os
import threading
import zipfile

import pytest

from lspfleet.confinement.denials import explain
from lspfleet.confinement.policy import SandboxPolicy
from support.conformance import offline_environment
from support.runs import sh
from support.sandbox import messages, write

SAID = {
    "node": ("EACCES: permission denied, mkdir '/p/.cache'", "was denied /p/.cache"),
    "python": ("PermissionError: [Errno 13] Permission denied: '/p/x'", "was denied /p/x"),
    "go": ("updating go.sum: open /p/go.work.sum: permission denied", "was denied /p/go.work.sum"),
    "a name": ("getaddrinfo EAI_AGAIN example.invalid", "allow.network = true"),
    "rust's env!": ("environment variable `DATABASE_URL` not defined", 'allow.variables = ["DATABASE_URL"]'),
    "django's settings": ("KeyError: 'DATABASE_URL'", 'allow.variables = ["DATABASE_URL"]'),
    "a variable that nobody has": ("environment variable `OTHER` not defined", None),
    "a name in the code": ("Cannot find name 'EACCES'.", None),
    "a function in the code": ('Module has no attribute "getaddrinfos"', None),
    "a class in the code": ("SocketException cannot be resolved to a type", None),
}


@pytest.mark.parametrize(("said", "expected"), SAID.values(), ids=SAID)
def test_a_denial_is_told_from_a_finding(said, expected):
    reason = explain(said, "server", SandboxPolicy(), ["DATABASE_URL"])
    assert expected in reason if expected else reason is None
    assert explain(said, "server", None, []) is None


def test_a_finding_that_quotes_such_words_from_the_file_stays_an_error(box):
    root = box.project("a", {"ty.toml": "", "main.py": 'x: int = "open /etc: permission denied"\n'})
    report = box.chat().check(root / "main.py")
    assert report.files[0].status == "checked" and len(report.diagnostics) == 1


def test_a_mypy_plugin_that_needs_a_variable_gets_it_once_the_user_allows_that(box, monkeypatch):
    plugin = "import os, mypy.plugin\nos.environ['DUMMY_SECRET']\nplugin = lambda _: mypy.plugin.Plugin\n"
    files = {"mypy.ini": "[mypy]\nplugins = plug.py\nfiles = m.py\n", "plug.py": plugin, "m.py": "x = 1\n"}
    root = box.project("a", files | {"pyproject.toml": ""})
    monkeypatch.setenv("DUMMY_SECRET", "dummy")
    chat = box.chat()
    [file] = chat.check(root / "m.py").files
    assert file.status == "unconfirmed" and 'allow.variables = ["DUMMY_SECRET"]' in file.reason
    box.configure(projects={str(root): {"allow": {"variables": ["DUMMY_SECRET"]}}})
    assert chat.check(root / "m.py").clean


@pytest.fixture
def offline(box, monkeypatch):
    for name, value in offline_environment(box.folder).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def schema_site():
    """A listener of the test's own. Its schema wants `a` to be a number."""

    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"properties": {"a": {"type": "number"}}}')

    with http.server.HTTPServer(("127.0.0.1", 0), Site) as site:
        site.asked, site.url = [], f"http://127.0.0.1:{site.server_port}/schema.json"
        threading.Thread(target=site.serve_forever).start()
        yield site
        site.shutdown()


@pytest.mark.all_servers
@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_a_schema_is_fetched_only_with_the_users_leave(box, offline, schema_site, name):
    texts = {
        "a.json": json.dumps({"$schema": schema_site.url, "a": "text"}),
        "a.yaml": f"# yaml-language-server: $schema={schema_site.url}\na: text\n",
    }
    chat, path = box.chat(), box.file("a", texts[name], name)
    report = chat.check(path)
    assert report.files[0].status == "unconfirmed" and "allow.network = true" in report.files[0].reason
    assert not schema_site.asked and not report.diagnostics
    box.configure(servers={report.files[0].server: {"allow": {"network": True}}})
    assert "Incorrect type" in messages(chat.check(path))[0]


CRATE = '[package]\nname = "m"\nversion = "0.1.0"\nedition = "2021"\n'


@pytest.mark.all_servers
def test_a_build_script_runs_and_cannot_write_into_the_project(box, offline):
    generating = 'std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.rs", "pub fn made() {}").unwrap()'
    source = 'include!(concat!(env!("OUT_DIR"), "/made.rs"));\npub fn call() { made() }\n'
    files = {"Cargo.toml": CRATE, "src/lib.rs": source, "build.rs": f"fn main() {{ {generating} }}\n"}
    root, chat = box.project("a", files | {"api.h": "by hand"}), box.chat()
    assert chat.check(root / "src/lib.rs", wait=120, timeout=120).clean

    write(root / "build.rs", f'fn main() {{ std::fs::write("api.h", "").unwrap(); {generating} }}\n')
    report = chat.check(root / "src/lib.rs", wait=120, timeout=120)
    assert report.files[0].status == "unconfirmed" and "allow.write" in report.files[0].reason
    assert (root / "api.h").read_text() == "by hand" and not report.diagnostics


@pytest.mark.all_servers
def test_a_go_workspace_that_lacks_a_checksum_gets_no_false_error_and_no_file(box, offline, monkeypatch):
    manifest = "module example.test/dep\n\ngo 1.22\n"
    store = write(box.folder / "proxy/example.test/dep/@v/v1.0.0.mod", manifest).parent
    write(store / "v1.0.0.info", '{"Version": "v1.0.0"}')
    with zipfile.ZipFile(store / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.test/dep@v1.0.0/go.mod", manifest)
        archive.writestr("example.test/dep@v1.0.0/dep.go", "package dep\n\nfunc One() int { return 1 }\n")
    for name, value in {
        "GOMODCACHE": f"{box.folder}/mod",
        "GOFLAGS": "-modcacherw",
        "GOSUMDB": "off",
    }.items():
        monkeypatch.setenv(name, value)
    sh(box.folder, f"GOPROXY=file://{box.folder}/proxy go mod download example.test/dep@v1.0.0")
    files = {
        "go.work": "go 1.22\n\nuse ./a\n",
        "a/go.mod": "module example.test/a\n\ngo 1.22\n\nrequire example.test/dep v1.0.0\n",
        "a/m.go": 'package a\n\nimport "example.test/dep"\n\nvar X = dep.One()\n',
    }
    root = box.project("a", files)
    report = box.chat().check(root / "a/m.go")
    assert not report.diagnostics and (report.clean or "go.work.sum" in report.files[0].reason)
    assert not os.path.exists(root / "go.work.sum")
