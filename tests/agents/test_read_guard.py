"""The MCP tools show nothing that the agent could not read without them."""

import json
import subprocess
import sys

import pytest

from lspfleet.agents.host_permissions import HostPermissions
from lspfleet.agents.wiring.layouts import LAYOUTS
from support.mcp_host import ask, initialize
from support.runs import sh
from support.sandbox import LSPFLEET, write

FILES = {
    "ty.toml": '[environment]\nextra-paths = ["../outside"]\n',
    "main.py": "from private.keys import TOKEN\nfrom far import KEY\nimport library\nimport json\n",
    "library.py": "shared = 1\n",
    "private/keys.py": 'from library import shared\nTOKEN: int = "dummy-a"\nprint(shared, "dummy-b")\n',
    ".claude/settings.json": '{"permissions": {"deny": ["Read(./private/**)"]}}',
}


@pytest.fixture
def user(box, monkeypatch):
    for layout in LAYOUTS.values():
        monkeypatch.delenv(layout.hooks.variable, raising=False)
    monkeypatch.setenv("HOME", str(box.folder / "user"))
    return box.folder / "user"


@pytest.fixture
def call(box, user):
    root = box.project("project", FILES)
    write(box.folder / "outside/far.py", 'KEY = "dummy-outside"\n')
    (root / "link.py").symlink_to(box.folder / "outside/far.py")
    server = box.spawn(LSPFLEET, "mcp", cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    initialize(server)

    def call(tool, **arguments):
        text = ask(server, "tools/call", name=tool, arguments=arguments)["result"]["content"][0]["text"]
        assert "dummy-" not in text
        return text

    return call


def test_a_path_that_is_denied_or_outside_is_refused_by_every_tool(box, call):
    for path, cause in {
        "private/keys.py": "do not let you read",
        "../outside/far.py": "outside your workspace",
        "link.py": "outside your workspace",
    }.items():
        assert cause in call("diagnostics", paths=[path])
        assert cause in call("navigate", find="definition", path=path, line=1, column=1)
        assert cause in call("hover", path=path, line=1, column=1)
        assert cause in call("symbols", path=path)
        assert cause in call("rename", path=path, line=1, column=1, new_name="other")
        for kind in ("rename", "move", "code_actions"):
            assert cause in call("preview", of=kind, path=path, line=1, new="other")


def test_an_answer_names_such_a_file_and_quotes_none_of_it(box, call):
    assert "private/keys.py:2:14: error: (not shown" in call("diagnostics", paths=["."])
    for name, file in (("TOKEN", "private/keys.py:2"), ("KEY", "outside/far.py:1")):
        assert file in call("navigate", find="definition", path="main.py", symbol=name)
        assert "which you may not read" in call("hover", path="main.py", symbol=name)
    assert "Nothing found" in call("symbols", path="main.py", query="TOKEN")
    preview = call("preview", of="rename", path="library.py", symbol="shared", new="common")
    assert "+common = 1" in preview and "+++ b/private/keys.py\n(not shown" in preview
    refusal = call("rename", path="library.py", symbol="shared", new_name="common", apply=True)
    assert (
        "do not let you read" in refusal and (box.folder / "project/library.py").read_text() == "shared = 1\n"
    )


@pytest.mark.all_servers
def test_the_packages_that_the_project_uses_can_be_read_and_no_others(box, call):
    modules = {}
    for name in ("project", "other"):
        sh(box.folder, f"{sys.executable} -m venv --without-pip {name}-venv")
        [site] = box.folder.glob(f"{name}-venv/lib/*/site-packages")
        modules[name] = str(write(site / "installed.py", "value = 1\n"))
    write(box.folder / "project/.lspfleet.toml", 'environment = "../project-venv"')
    assert "value = 1" in call("symbols", path=modules["project"])
    assert "outside your workspace" in call("symbols", path=modules["other"])
    assert "not shown" not in call("navigate", find="definition", path="main.py", line=4, column=8)


@pytest.mark.all_servers
def test_a_folder_that_the_user_has_added_is_part_of_the_workspace(box, user, call):
    write(box.folder / "added/more.py", "more = 1\n")
    write(
        user / ".claude/settings.json", json.dumps({"permissions": {"additionalDirectories": ["../added"]}})
    )
    assert "more = 1" in call("symbols", path="../added/more.py")


def permissions(*rules, kind="deny"):
    return json.dumps({"permissions": {kind: rules}})


CODEX = """default_permissions = "a"
permissions.a.extends = "b"
[permissions.b.filesystem.":workspace_roots"]
"""
GEMINI = "[[rule]]\ntoolName = 'read_file'\nargsPattern = '\"file_path\":\"src/key'\ndecision = 'deny'"
# Each denies project/src/key.py and not project/src/main.py.
DENIALS = {
    "a bare name": ("claude-code", "project/.claude/settings.json", permissions("Read(key.py)")),
    "from the project": ("claude-code", "project/.claude/settings.local.json", permissions("Read(/src/k*)")),
    "from the root": ("claude-code", "user/.claude/settings.json", permissions("Read(//**/key.py)")),
    "through a link": ("claude-code", "user/.claude/settings.json", permissions("Read(~/link/k*.py)")),
    "asks first": (
        "claude-code",
        "user/.claude/settings.json",
        permissions("Read(./src/key.py)", kind="ask"),
    ),
    "the sandbox": (
        "claude-code",
        "project/.claude/settings.json",
        '{"sandbox": {"filesystem": {"denyRead": ["./src/key.py"]}}}',
    ),
    "codex": ("codex", "user/.codex/config.toml", CODEX + '"**/key.py" = "deny"\n"." = "write"'),
    "gemini's ignore file": ("gemini", "project/.geminiignore", "\ufeff*.py\r\n!main.py\r\n"),
    "gemini's policy": ("gemini", "user/.gemini/policies/mine.toml", GEMINI),
    "qwen": ("qwen", "project/.qwen/settings.json", permissions("ReadFile(./src/key.py)")),
    "qwen's ignore file": ("qwen", "project/.qwenignore", "key.py"),
    "opencode": (
        "opencode",
        "project/opencode.jsonc",
        '// mine\n{"permission": {"read": {"*": "deny", "*main.py": "allow"}}}',
    ),
    "opencode 2": (
        "opencode",
        "project/.opencode/opencode.json",
        '{"permissions": [{"action": "read", "resource": "*/key.py", "effect": "ask"}]}',
    ),
    "cursor": ("cursor", "user/.cursor/cli-config.json", permissions("Read(src/key.py)")),
    "cursor's ignore file": ("cursor", "project/.cursorignore", "key.py"),
}


@pytest.mark.parametrize(("host", "file", "text"), DENIALS.values(), ids=DENIALS)
def test_each_hosts_rules_are_heeded(tmp_path, monkeypatch, host, file, text):
    for layout in LAYOUTS.values():
        monkeypatch.delenv(layout.hooks.variable, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    key = write(tmp_path / "project/src/key.py", "")
    (write(tmp_path / "user/.profile", "").parent / "link").symlink_to(key.parent)
    write(tmp_path / file, text)
    rules = HostPermissions([host], [str(tmp_path / "project")], [])
    assert rules.denies(str(key)) and not rules.denies(str(key.with_name("main.py")))


def test_the_hosts_own_arguments_count(tmp_path):
    arguments = ["claude", "--add-dir", "/more", "--disallowedTools", "Bash(git *)", "Read(./a b/**)", "-p"]
    rules = HostPermissions(["claude-code"], [str(tmp_path)], arguments)
    assert "/more" in rules.added_folders and rules.denies(f"{tmp_path}/a b/c.py")
