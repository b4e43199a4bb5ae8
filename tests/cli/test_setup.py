"""lspfleet setup, on settings files as users keep them."""

import json
import os
import re
import shutil
import subprocess
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lspfleet.agents.wiring.hook_tables import all_hooks
from lspfleet.agents.wiring.layouts import LAYOUTS
from lspfleet.files import jsonc
from support.agent import hook_command
from support.releases import Release
from support.sandbox import LSPFLEET, write
from support.scratch_user import ScratchUser

# By host, for the user and for a project. Those that are named after lspfleet are its own.
FILES = {
    "claude-code": ([".claude/settings.json", ".claude.json"], [".claude/settings.json", ".mcp.json"]),
    "codex": ([".codex/hooks.json", ".codex/config.toml"],) * 2,
    "gemini": ([".gemini/settings.json", ".gemini/policies/lspfleet.toml"], [".gemini/settings.json"]),
    "cursor": ([".cursor/hooks.json", ".cursor/mcp.json"],) * 2,
    "opencode": ([".config/opencode/plugins/lspfleet.js"], [".opencode/plugins/lspfleet.js"]),
    "qwen": ([".qwen/settings.json"],) * 2,
    "copilot": (
        [".copilot/hooks/lspfleet.json", ".copilot/mcp-config.json"],
        [".github/hooks/lspfleet.json", ".github/mcp.json"],
    ),
    "pi": ([".pi/agent/extensions/lspfleet.js"], [".pi/extensions/lspfleet.js"]),
}
THEIR_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "audit é"}]}
THEIR_JSON = json.dumps(
    {"theme": "dark", "hooks": {"SessionEnd": [THEIR_HOOK]}, "mcpServers": {"other": {"command": "x"}}},
    indent=4,
    ensure_ascii=False,
)
THEIR_TOML = '# my model\nmodel = "big"  # really\n\n[mcp_servers.other]\ncommand = "x"\n'


@pytest.fixture
def setup(box, monkeypatch, capsys):
    return ScratchUser(box, monkeypatch, capsys)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.everyday
@pytest.mark.parametrize("host", FILES)
@pytest.mark.parametrize(
    ("project", "windows"), [(False, False), (True, True)], ids=["user", "project, CRLF"]
)
def test_it_adds_repeats_and_removes_without_touching_the_rest(box, setup, host, project, windows):
    folder, flags = (setup.project, ["--project"]) if project else (setup.user, [])
    shared = [name for name in FILES[host][project] if "lspfleet" not in name]
    for name in shared:
        text = THEIR_TOML if name.endswith(".toml") else THEIR_JSON + "\n"
        text = text.replace('"theme": "dark"', '"version": 1') if host == "cursor" else text
        write(folder / name, "\ufeff" + text.replace("\n", "\r\n") if windows else text).chmod(0o600)
    original = contents(box.folder)

    preview = setup(host, *flags, "--dry-run")
    assert "\n+" in preview.stdout and contents(box.folder) == original
    assert setup(host, *flags).returncode == 0
    added = contents(box.folder)
    assert {path for path in added if added[path] != original.get(path)} == {
        folder / n for n in FILES[host][project]
    }
    assert all((folder / name).stat().st_mode & 0o777 == 0o600 for name in shared)
    assert "Nothing to change" in setup(host, *flags).stdout and contents(box.folder) == added
    assert setup(host, *flags, "--remove").returncode == 0
    assert contents(box.folder) == original


def test_the_entries_have_each_hosts_form_and_really_run(box, setup):
    for host in FILES:
        setup(host)
    gemini = json.loads((setup.user / ".gemini/settings.json").read_text())
    hook = {"type": "command", "command": f"{hook_command('gemini')}; exit 0", "timeout": 30_000}
    assert gemini["hooks"]["BeforeTool"] == [{"hooks": [hook]}]
    assert gemini["hooks"]["AfterAgent"] == [{"hooks": [hook | {"timeout": 600_000}]}]
    codex = tomllib.loads((setup.user / ".codex/config.toml").read_text())
    assert (
        codex["mcp_servers"] == gemini["mcpServers"] == {"lspfleet": {"command": LSPFLEET, "args": ["mcp"]}}
    )

    file = box.file("a", "ERROR seen\n")
    payload = {"session_id": "s", "hook_event_name": "AfterTool", "tool_name": "replace"}
    payload = json.dumps(payload | {"tool_input": {"file_path": str(file)}})
    assert "seen" in subprocess.check_output(hook["command"], shell=True, input=payload, text=True)


@pytest.mark.everyday("no JSON")
@pytest.mark.parametrize(
    "text",
    [
        pytest.param("{oops", id="no JSON"),
        pytest.param("[]", id="a list"),
        pytest.param('{"a": 1, "a": 2}', id="a key twice"),
        pytest.param('{"mcpServers": []}', id="a wrong type"),
        pytest.param("// note\n{}", id="a comment"),
    ],
)
def test_a_file_that_cannot_be_parsed_stops_everything(box, setup, text):
    write(setup.user / ".claude.json", text)
    before = contents(box.folder)
    refused = setup("claude-code")
    assert refused.returncode == 2 and ".claude.json cannot be changed safely" in refused.stderr
    assert contents(box.folder) == before


def test_a_first_config_keeps_servers_longer_and_an_existing_one_stays(box, setup):
    (config := box.home / "config.toml").unlink()
    assert '+max_servers = "memory"' in setup("gemini").stdout
    assert tomllib.loads(config.read_text()) == {
        "idle_ttl_minutes": 10,
        "max_servers": "memory",
        "share_worktrees": True,
    }
    write(config, "")
    setup("codex")
    assert config.read_text() == ""


def test_a_linked_settings_file_stays_linked_and_a_project_gets_the_bare_command(box, setup):
    real = write(box.folder / "dotfiles/qwen.json", "{}")
    (setup.project / ".qwen").mkdir()
    (link := setup.project / ".qwen/settings.json").symlink_to(real)
    setup("qwen", "--project")
    assert (
        link.is_symlink() and json.loads(real.read_text())["mcpServers"]["lspfleet"]["command"] == "lspfleet"
    )


COMMENTED = """\
// at the top
{
  "theme": "http://not-a-comment", // beside a value
  /* before a table */ "hooks": {
    "AfterTool": [ // in a list
      {"hooks": [{"type": "command", "command": "audit"}]} // after its last item
    ]
    // at the end of a table
  }
}
"""


def test_comments_stay_where_they_are(setup):
    file = write(setup.user / ".gemini/settings.json", COMMENTED)
    setup("gemini")
    assert "hook gemini" in file.read_text()
    assert set(COMMENTED.replace(",", "").splitlines()) <= set(file.read_text().replace(",", "").splitlines())
    setup("gemini", "--remove")
    assert file.read_text() == COMMENTED


VALUES = st.recursive(
    st.sampled_from([None, 2, "//", '"/*,]']),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=6,
)
TABLES = st.dictionaries(st.sampled_from("abc"), VALUES)


@settings(max_examples=200, deadline=None)
@given(TABLES, TABLES, st.randoms(use_true_random=True))
def test_any_change_of_json_keeps_every_comment(old, new, random):
    text, comments, previous = "", [], ""
    for number, token in enumerate(re.findall(r'"(?:[^"\\]|\\.)*"|\w+|\S', json.dumps(old))):
        may_trail = token in "]}" and previous not in "[{"
        gap = random.choice(["", " ", "\n  ", f"// c{number};\n", f"/* c{number}; */"])
        text += ("," if may_trail and random.random() < 0.3 else "") + gap + token
        comments += re.findall(r"c\d+;", gap)
        previous = token
    changed = jsonc.rewritten(text, new)
    assert jsonc.parse(changed, allows_comments=True) == new
    assert re.findall(r"c\d+;", changed) == comments


@pytest.mark.everyday("dotted")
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
    for flags in ([], ["--remove"]):
        assert "left as they are: AfterTool" in setup("gemini", *flags).stdout
        assert json.loads(gemini.read_text())["hooks"]["AfterTool"] == [chained]
    script = write(setup.user / ".pi/agent/extensions/lspfleet.js", "// mine\n")
    assert "lspfleet did not write it" in setup("pi").stderr
    assert setup("pi", "--remove").returncode == 0 and script.read_text() == "// mine\n"


def test_the_released_registration_is_upgraded_to_what_a_fresh_one_is(box, setup):
    hosts = ["claude-code", "codex", "gemini"]
    released = Release("22d6789", box.project("released", {}))
    released.python("-c", f"from lspfleet.cli.commands import run\nfor h in {hosts}: run(['setup', h])")
    assert setup.doctor().stdout.count("Run `lspfleet setup") == len(hosts)

    def settings_after_setup():
        assert all(setup(host).returncode == 0 for host in hosts)
        return {p: json.loads(t) if p.suffix == ".json" else t for p, t in contents(setup.user).items()}

    upgraded = settings_after_setup()
    shutil.rmtree(setup.user)
    assert upgraded == settings_after_setup()


def test_an_upgrade_keeps_what_the_user_chose_and_allows_only_reading_tools(setup):
    ours = {"type": "command", "command": "/old/lspfleet hook claude-code --seconds 50", "timeout": 90}
    theirs = {"type": "command", "command": "audit"}
    hooks = {
        "PreToolUse": [{"hooks": [theirs, ours]}],
        "PostToolUse": [{"matcher": "Edit", "hooks": [ours]}],
    }
    file = write(setup.user / ".claude/settings.json", json.dumps({"hooks": hooks}))
    assert "hide what other tools write: PostToolUse" in setup("claude-code").stdout
    after, renewed = (
        json.loads(file.read_text()),
        f"{hook_command('claude-code')} --seconds 50; exit 0",
    )
    assert after["hooks"]["PreToolUse"] == [{"hooks": [theirs, ours | {"command": renewed}]}]
    reading = "diagnostics", "navigate", "hover", "symbols", "preview", "account"
    assert after["permissions"] == {"allow": [f"mcp__lspfleet__{each}" for each in reading]}


PLAYED_PI = """
const handlers = {};
(await import(process.argv[1])).default({ on: (name, handler) => (handlers[name] = handler) });
const context = { cwd: process.argv[2], sessionManager: { getSessionId: () => "s" } };
const call = { toolName: "write", toolCallId: "1", input: { path: "@a.mock" }, content: [] };
await handlers.tool_call(call, context);
(await import("node:fs")).writeFileSync(`${context.cwd}/a.mock`, "ERROR seen\\n");
const result = await handlers.tool_result(call, context);
console.log(JSON.stringify([result, await handlers.turn_end({ toolResults: [{}], entries: [] }, context)]));
"""


def test_a_script_passes_events_on_and_outlives_its_command(box, setup):
    setup("pi")
    text = (setup.user / FILES["pi"][0][0]).read_text()

    def play(script):
        root = box.project("a", {"a.mock": "fine\n", "script.mjs": script})
        command = ["node", "--input-type=module", "-e", PLAYED_PI, root / "script.mjs", root]
        return subprocess.check_output(command, text=True, timeout=25)

    assert play(text.replace('"2"]', '"2", "--seconds", "60"]')).count("a.mock:1:1: error: seen") == 1
    assert json.loads(play(text.replace(LSPFLEET, "/gone/lspfleet"))) == [None, None]


@pytest.mark.everyday("claude-code")
@pytest.mark.parametrize("host", ["claude-code", "codex", "gemini"])
def test_a_plugin_speaks_only_while_the_settings_have_no_hooks(box, setup, host):
    folder = box.folder / "plugin"
    assert "To install it, run:" in setup(host, "--plugin", folder).stdout
    assert not contents(setup.user)
    [script] = folder.rglob("lspfleet.sh")

    def speaks():
        done = subprocess.run(
            ["sh", script], input="not an event", capture_output=True, text=True, check=True
        )
        return "lspfleet hook:" in done.stderr

    assert speaks()
    for flags in ([], ["--project"]):
        setup(host, *flags)
        assert not speaks()
        setup(host, *flags, "--remove")
    setup(host, "--plugin", folder, "--remove")
    assert not contents(folder)


def test_a_plugin_replaces_nothing_else_and_is_only_for_hosts_that_have_them(box, setup):
    theirs = write(box.folder / "plugin/hooks/hooks.json", "{}")
    assert "no part of a plugin" in setup("gemini", "--plugin", box.folder / "plugin").stderr
    assert contents(box.folder / "plugin") == {theirs: b"{}"}
    assert "--plugin is for claude-code, codex, gemini" in setup("pi", "--plugin", "x").stderr


@pytest.mark.everyday
@pytest.mark.parametrize("install", ["", "#!/bin/sh\nexit 2\n"], ids=["missing", "broken"])
def test_a_registered_hook_stops_nobody_where_lspfleet_does_not_work(setup, box, install):
    commands = []
    for host, layout in LAYOUTS.items():
        if not layout.has_script:
            setup(host, "--project")
            hooks = all_hooks(json.loads(layout.hooks.path(setup.project).read_text()))
            commands += [hook.command for hook in hooks]
    setup("gemini", "--plugin", box.folder / "plugin")
    commands.append(f"sh {box.folder}/plugin/hooks/lspfleet.sh")
    if install:
        write(box.folder / "bin/lspfleet", install).chmod(0o755)
    env = {"PATH": f"{box.folder}/bin:{os.defpath}"}
    for command in set(commands):
        done = subprocess.run(command, shell=True, env=env, cwd=box.folder, input=b"{}", capture_output=True)
        assert (done.returncode, done.stdout) == (0, b"")


def install_programs(box, monkeypatch, **scripts):
    for name, script in scripts.items():
        write(box.folder / "bin" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{box.folder}/bin:/usr/bin:/bin")


def test_with_no_host_it_wires_those_that_are_installed_and_suggests_nothing(box, setup, monkeypatch):
    install_programs(box, monkeypatch)
    assert "no agent host is on the PATH" in setup().stderr
    install_programs(box, monkeypatch, claude="echo 2.0.1", opencode="echo opencode v3.0.0")
    said = setup().stdout
    assert said.startswith("Found claude-code, opencode.\n  create ") and "install" not in said
    assert set(contents(setup.user)) == {
        setup.user / e for host in ("claude-code", "opencode") for e in FILES[host][0]
    }
    said = setup.doctor().stdout
    assert "opencode: it is version 3.0.0, and lspfleet has been run only with 1.x and 2.x" in said
    assert "claude-code: it is version" not in said
    setup("--remove")
    assert not any(b"lspfleet" in each for each in contents(setup.user).values())


def test_it_offers_only_what_the_project_needs_in_the_versions_that_it_pins(box, setup, monkeypatch):
    npm = 'echo "$@"; mkdir -p node_modules/.bin; cp /bin/true node_modules/.bin/pyright-langserver'
    install_programs(box, monkeypatch, npm=npm)
    files = {
        "pyproject.toml": '[project]\nname = "a"\ndependencies = ["pyright==1.1.400"]\n[tool.pyright]\n',
        "a.py": "",
        "tests/fixtures/web/package.json": "{}",
        "tests/fixtures/web/index.ts": "",
    }
    for name, text in files.items():
        write(setup.project / name, text)
    said = setup("pi").stdout.partition("Done.")[2]
    assert "needs pyright@1.1.400. " in said and "Nothing was installed" in said and "typescript" not in said
    assert "Installing pyright@1.1.400 from npm" in setup("pi", "--yes").stdout
    assert "needs" not in setup("pi").stdout


def test_gemini_gets_a_policy_in_place_of_its_list_of_allowed_tools(setup):
    allowed = {"tools": {"allowed": ["mine", "mcp_lspfleet_hover"]}}
    settings = write(setup.user / ".gemini/settings.json", json.dumps(allowed))
    setup("gemini")
    assert json.loads(settings.read_text())["tools"] == {"allowed": ["mine"]}
    [rule] = tomllib.loads((setup.user / ".gemini/policies/lspfleet.toml").read_text())["rule"]
    assert "hover" in rule["toolName"] and "rename" not in rule["toolName"]
