"""lspfleet setup, on settings files as users keep them."""

import json
import os
import subprocess
import tomllib

import pytest

from support.sandbox import LSPFLEET, write

FILES = {
    "claude-code": ([".claude/settings.json", ".claude.json"], [".claude/settings.json", ".mcp.json"]),
    "codex": ([".codex/hooks.json", ".codex/config.toml"],) * 2,
    "gemini": ([".gemini/settings.json"],) * 2,
    "opencode": ([".config/opencode/opencode.json"], ["opencode.json"]),
}
THEIR_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "audit é"}]}
THEIR_JSON = json.dumps(
    {"theme": "dark", "hooks": {"SessionEnd": [THEIR_HOOK]}, "mcpServers": {"other": {"command": "x"}}},
    indent=4,
    ensure_ascii=False,
)
THEIR_TOML = '# my model\nmodel = "big"  # really\n\n[mcp_servers.other]\ncommand = "x"\n'


@pytest.fixture
def setup(box):
    def run(*arguments):
        env = {name: os.environ[name] for name in ("PATH", "LSPFLEET_HOME")} | {"HOME": str(run.user)}
        return box.cli("setup", *arguments, env=env, cwd=run.project)

    run.user, run.project = box.project("user", {}), box.project("project", {})
    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("host", FILES)
@pytest.mark.parametrize("project", [False, True], ids=["user", "project"])
@pytest.mark.parametrize("windows", [False, True], ids=["plain", "BOM and CRLF"])
def test_it_adds_repeats_and_removes_without_touching_the_rest(box, setup, host, project, windows):
    folder, flags = (setup.project, ["--project"]) if project else (setup.user, [])
    for name in FILES[host][project]:
        text = THEIR_TOML if name.endswith(".toml") else THEIR_JSON + "\n"
        write(folder / name, "\ufeff" + text.replace("\n", "\r\n") if windows else text).chmod(0o600)
    original = contents(box.folder)

    preview = setup(host, *flags, "--dry-run")
    assert "\n+" in preview.stdout and contents(box.folder) == original
    assert setup(host, *flags).returncode == 0
    added = contents(box.folder)
    assert {path for path in added if added[path] != original.get(path)} == {
        folder / n for n in FILES[host][project]
    }
    assert all((folder / name).stat().st_mode & 0o777 == 0o600 for name in FILES[host][project])
    assert "Nothing to change" in setup(host, *flags).stdout and contents(box.folder) == added
    assert setup(host, *flags, "--remove").returncode == 0
    assert {path: data.rstrip() for path, data in contents(box.folder).items()} == {
        path: data.rstrip() for path, data in original.items()
    }


def test_the_entries_have_each_hosts_form_and_really_run(box, setup):
    for host in FILES:
        setup(host)
    gemini = json.loads((setup.user / ".gemini/settings.json").read_text())
    hook = {"type": "command", "command": f"{LSPFLEET} hook gemini", "timeout": 30_000}
    assert gemini["hooks"]["BeforeTool"] == [{"matcher": "write_file|replace", "hooks": [hook]}]
    codex = tomllib.loads((setup.user / ".codex/config.toml").read_text())
    assert (
        codex["mcp_servers"] == gemini["mcpServers"] == {"lspfleet": {"command": LSPFLEET, "args": ["mcp"]}}
    )
    opencode = json.loads((setup.user / ".config/opencode/opencode.json").read_text())
    assert opencode["lsp"]["pyright"] == {
        "command": [LSPFLEET, "stdio", "python"],
        "extensions": [".py", ".pyi"],
    }

    file = box.file("a", "ERROR seen\n")
    payload = {"session_id": "s", "hook_event_name": "AfterTool", "tool_name": "replace"}
    payload = json.dumps(payload | {"tool_input": {"file_path": str(file)}})
    assert "seen" in subprocess.check_output(hook["command"], shell=True, input=payload, text=True)


@pytest.mark.parametrize("text", ["{oops", "[]", '{"a": 1, "a": 2}', '{"mcpServers": []}', "// note\n{}"])
def test_a_file_that_cannot_be_parsed_stops_everything(box, setup, text):
    write(setup.user / ".claude.json", text)
    before = contents(box.folder)
    refused = setup("claude-code")
    assert refused.returncode == 2 and ".claude.json cannot be changed safely" in refused.stderr
    assert contents(box.folder) == before


def test_a_first_config_keeps_servers_longer_and_an_existing_one_stays(box, setup):
    (config := box.home / "config.toml").unlink()
    assert "10 minutes" in setup("gemini").stdout
    assert tomllib.loads(config.read_text()) == {"idle_ttl_minutes": 10}
    write(config, "")
    setup("codex")
    assert config.read_text() == ""


def test_a_linked_settings_file_stays_linked_and_own_servers_stay(box, setup):
    real = write(box.folder / "dotfiles/opencode.json", '{"lsp": {"pyright": {"command": ["mine"]}}}')
    (link := setup.project / "opencode.json").symlink_to(real)
    assert "left as they are: pyright" in setup("opencode", "--project").stdout
    servers = json.loads(real.read_text())["lsp"]
    assert link.is_symlink() and servers["pyright"] == {"command": ["mine"]}
    assert servers["typescript"]["command"] == ["lspfleet", "stdio", "typescript"]


@pytest.mark.parametrize(
    "theirs",
    [
        'mcp_servers.a.command = "a"\nmcp_servers.b.command = "b"\nmodel = "x"\n',
        '[mcp_servers.a]\ncommand = "a"\n[projects."/x"]\ntrust = 1\n[mcp_servers.b]\ncommand = "b"\n',
        'mcp_servers = { a = { command = "a" } }\nmodel = "x"\n',
    ],
    ids=["dotted", "split", "inline"],
)
def test_toml_keeps_its_meaning_however_it_is_laid_out(setup, theirs):
    config = write(setup.user / ".codex/config.toml", theirs)
    assert setup("codex").returncode == 0
    added = tomllib.loads(config.read_text())
    assert added["mcp_servers"].pop("lspfleet") == {"command": LSPFLEET, "args": ["mcp"]}
    assert added == tomllib.loads(theirs)
    write(config, config.read_text() + "# about what follows\n")
    setup("codex", "--remove")
    assert tomllib.loads(config.read_text()) == tomllib.loads(theirs) and "# about" in config.read_text()


def test_what_the_user_built_around_our_entries_stays(setup):
    chained = {"hooks": [{"type": "command", "command": "ruff format . && lspfleet hook gemini"}]}
    gemini = write(setup.user / ".gemini/settings.json", json.dumps({"hooks": {"AfterTool": [chained]}}))
    own = {"lsp": {"pyright": {"extensions": [".py", ".pyx"]}, "typescript": {"command": None}}}
    opencode = write(setup.user / ".config/opencode/opencode.json", json.dumps(own))
    for flags in ([], ["--remove"]):
        assert "left as they are: AfterTool" in setup("gemini", *flags).stdout
        assert json.loads(gemini.read_text())["hooks"]["AfterTool"] == [chained]
        assert setup("opencode", *flags).returncode == 0
    assert json.loads(opencode.read_text()) == own


def test_an_earlier_registration_is_upgraded_and_only_reading_tools_are_allowed(setup):
    hook = {"type": "command", "command": f"{LSPFLEET} hook claude-code", "timeout": 30}
    earlier = {"hooks": {"PreToolUse": [{"matcher": "Write|Edit|MultiEdit", "hooks": [hook]}]}}
    file = write(
        setup.user / ".claude/settings.json", json.dumps(earlier | {"permissions": {"allow": ["Bash"]}})
    )
    setup("claude-code")
    settings = json.loads(file.read_text())
    [group] = settings["hooks"]["PreToolUse"]
    assert {"Edit", "mcp__lspfleet__rename", "mcp__lspfleet__hover"} <= set(group["matcher"].split("|"))
    reading = "diagnostics", "navigate", "hover", "symbols", "preview"
    assert settings["permissions"] == {"allow": ["Bash", *(f"mcp__lspfleet__{each}" for each in reading)]}
    setup("claude-code", "--remove")
    assert json.loads(file.read_text()) == {"permissions": {"allow": ["Bash"]}}
