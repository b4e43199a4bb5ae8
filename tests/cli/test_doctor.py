"""What `doctor` says of agent hosts, and what commands say in a sandbox that denies the socket."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest

import lspfleet
from lspfleet.agents.hosts import HOSTS
from lspfleet.base.home import Home
from support.agent import hook_command
from support.sandbox import LSPFLEET, write
from support.scratch_user import ScratchUser

# As Codex 0.177.3 recorded it for the Stop hook of our plugin.
PLUGIN_STOP_DIGEST = "sha256:66bd297793484b747a357b2dd87153729c79fe2e83dc01f46a67360ea3b80523"


@pytest.fixture
def setup(box, monkeypatch, capsys):
    return ScratchUser(box, monkeypatch, capsys)


def change(file, **settings):
    write(file, json.dumps((json.loads(file.read_text()) if file.exists() else {}) | settings))


def test_each_host_is_wired_up_until_its_command_is_gone(setup):
    for host in HOSTS:
        setup(host)
    write(stamp := setup.user / Home().hook_stamp("pi"), "")
    os.utime(stamp, (time.time() - 330,) * 2)
    said = setup.doctor().stdout
    assert all(f"ok      {host}: wired up in" in said for host in HOSTS.keys() - {"codex"})
    assert "problem codex: it skips the hooks that you have not trusted" in said
    assert "lspfleet.js; its last hook came 5 minutes ago" in said
    assert said.count("no hook has come yet") == len(HOSTS) - 1

    for file in filter(lambda path: path.is_file(), setup.user.rglob("*")):
        write(file, file.read_text().replace(LSPFLEET, "/gone/lspfleet"))
    done = setup.doctor()
    assert done.returncode == 1 and "wired up" not in done.stdout
    assert all(f"problem {host}: it runs /gone/lspfleet, which does not" in done.stdout for host in HOSTS)


def test_the_setting_that_turns_hooks_off_is_named(setup):
    for host in ("claude-code", "codex", "gemini", "qwen", "copilot"):
        setup(host)
    change(setup.project / ".claude/settings.local.json", disableAllHooks=True)
    write(setup.project / ".codex/config.toml", "[features]\nhooks = false\n")
    ours = f"{hook_command('gemini')}; exit 0"
    change(setup.user / ".gemini/settings.json", hooksConfig={"disabled": [ours]})
    change(setup.user / ".qwen/settings.json", disableAllHooks=True)
    change(setup.project / ".qwen/settings.json", disableAllHooks=False)
    write(copilot := setup.user / ".copilot/hooks/lspfleet.json", copilot.read_text() + "// not allowed")
    said = setup.doctor().stdout
    assert f"problem claude-code: disableAllHooks in {setup.project}/.claude/settings.local.json" in said
    assert "problem codex: features.hooks in" in said and "problem gemini: hooksConfig.disabled in" in said
    assert "ok      qwen: wired up" in said and f"problem copilot: {copilot} cannot be read" in said


def test_an_installed_plugin_counts_if_it_is_enabled_and_trusted(box, setup):
    for host, place in (("claude-code", ".claude"), ("codex", ".codex")):
        setup(host, "--plugin", box.folder / host)
        shutil.copytree(box.folder / host / "lspfleet", setup.user / place / "plugins/cache/shop/lspfleet/1")
    change(claude := setup.user / ".claude/settings.json", enabledPlugins={"lspfleet@shop": False})
    write(
        setup.user / ".codex/config.toml",
        '[plugins."lspfleet@shop"]\nenabled = true\n'
        f'[hooks.state."lspfleet@shop:hooks/hooks.json:stop:0:0"]\ntrusted_hash = "{PLUGIN_STOP_DIGEST}"\n',
    )
    setup("gemini", "--plugin", setup.user / ".gemini/extensions/lspfleet")
    said = setup.doctor().stdout
    assert "problem claude-code: the plugin is installed, but not enabled" in said
    assert "PostToolUse, SessionEnd" in said and "ok      gemini: wired up" in said

    change(claude, enabledPlugins={"lspfleet@shop": True})
    switches = setup.user / ".gemini/extensions/extension-enablement.json"
    change(switches, lspfleet={"overrides": [f"!{box.folder}/*"]})
    said = setup.doctor().stdout
    assert "ok      claude-code: wired up" in said and "problem gemini: the plugin is installed, but" in said


# Claude Code's sandbox denies making a socket, and Codex's denies connecting. Both hide other processes.
SANDBOXED = """
import errno, sys
from lspfleet.base import system
from lspfleet.cli.commands import run

def deny(event, _):
    if event == sys.argv[1]:
        raise OSError(errno.EPERM, "Operation not permitted")

sys.addaudithook(deny)
system.process_identity = lambda pid: None
for command in sys.argv[2:]:
    run(command.split())
    print("=====", flush=True)
"""


@pytest.mark.everyday
@pytest.mark.parametrize(
    ("denied", "variable", "named"),
    [
        ("socket.__new__", "SANDBOX_RUNTIME", ["Claude Code's sandbox", "allowAllUnixSockets"]),
        ("socket.connect", "CODEX_SANDBOX_NETWORK_DISABLED", ["Codex's sandbox", "network_access = true"]),
    ],
    ids=["claude-code", "codex"],
)
def test_in_a_sandbox_each_command_names_it_and_leaves_the_fleet_alone(box, setup, denied, variable, named):
    file = box.file("a")

    def outputs():
        commands = ["status", "doctor", f"check {file}", "restart", "stop"]
        output = subprocess.check_output(
            [sys.executable, "-c", SANDBOXED, denied, *commands],
            env=os.environ | {variable: "1"},
            stderr=subprocess.STDOUT,
            text=True,
        )
        each = output.split("=====")[:-1]
        assert len(each) == len(commands) and all(name in text for text in each for name in named)
        assert "lspfleet restart" not in output and "lspfleet stop" not in output
        return output

    assert "not running" in outputs() and not box.processes()
    box.chat().check(file)
    pid = lspfleet.status()["coordinator_pid"]
    said = outputs()
    assert f"coordinator pid {pid}" in said and "not running" not in said
    assert lspfleet.status()["coordinator_pid"] == pid and lspfleet.status()["sandbox"] is None
