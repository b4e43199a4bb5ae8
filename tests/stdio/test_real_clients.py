"""Two LSP clients that we did not write, set up as docs/lsp-clients.md says."""

import json
import os
import signal
import subprocess

import pytest

import lspfleet
from support.manual import blocks
from support.projects import PYTHON, real_project
from support.sandbox import REPOSITORY, running, until, write

pytestmark = pytest.mark.all_servers

PAGE = "docs/lsp-clients.md"

# Each driver gets a file's new text on a line, and answers on a line.
NEOVIM = """
local function say(value) io.stdout:write(vim.json.encode(value), "\\n") io.stdout:flush() end
local answered = false
vim.lsp.handlers["textDocument/publishDiagnostics"] = function(error, result, context, config)
  vim.lsp.diagnostic.on_publish_diagnostics(error, result, context, config)
  local is_current = result.uri == vim.uri_from_bufnr(0) and result.version == vim.lsp.util.buf_versions[1]
  answered = answered or is_current
end
vim.wait(120000, function() return answered end)
for line in io.stdin:lines() do
  answered = false
  vim.api.nvim_buf_set_lines(0, 3, -1, true, vim.json.decode(line))
  vim.wait(120000, function() return answered end)
  local params = { textDocument = { uri = vim.uri_from_bufnr(0) }, position = { line = 2, character = 11 } }
  local _, reply = next(vim.lsp.buf_request_sync(0, "textDocument/definition", params, 120000))
  local found = vim.tbl_map(function(d) return { d.lnum, d.col, d.message } end, vim.diagnostic.get(0))
  say({ diagnostics = found, definition = reply.result })
end
vim.cmd("qall!")
"""
HERMES = """
import json, pathlib, sys
from agent.lsp.manager import LSPService
service = LSPService.create_from_config()
for path, text in map(json.loads, sys.stdin):
    pathlib.Path(path).write_text(text)
    found = service.get_diagnostics_sync(path, delta=False)
    print(json.dumps([[each["range"]["start"]["line"], each["message"]] for each in found]), flush=True)
service.shutdown()
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def ask(client, message):
    print(json.dumps(message), file=client.stdin, flush=True)
    return json.loads(client.stdout.readline())


def leave(*clients):
    for client in clients:
        client.communicate()
        assert client.returncode == 0


def neovim(box, root, *, direct):
    [init] = blocks(PAGE, "lua")
    if direct:
        init = init.replace('"lspfleet", "stdio", "pyright"', '"pyright-langserver", "--stdio"')
    home = box.folder / f"neovim-{direct}"
    files = ["-u", write(home / "init.lua", init), "-S", write(home / "driver.lua", NEOVIM)]
    env = os.environ | {"HOME": str(home)}
    return box.spawn("nvim", "--headless", "-n", "-i", "NONE", *files, "main.py", cwd=root, env=env, **PIPES)


def hermes(box, name, *, direct=False):
    [wrapper], [config], home = blocks(PAGE, "sh"), blocks(PAGE, "yaml"), box.folder / name
    if direct:
        wrapper = wrapper.replace("lspfleet stdio pyright", "pyright-langserver --stdio")
    write(home / "fleet-pyright", wrapper).chmod(0o755)
    write(home / "config.yaml", config.replace("/usr/local/bin", str(home)))
    env = os.environ | {"HOME": str(home), "HERMES_HOME": str(home)}
    return box.spawn(REPOSITORY / ".cache/peers/hermes/bin/python", "-c", HERMES, cwd=home, env=env, **PIPES)


def work_tree(box, name):
    """hermes checks no file outside one."""
    root = real_project(box, "pyright", name)
    subprocess.run(["git", "init", "-q", root], check=True)
    return root


def upsets(box):
    """Before each round after the first, the client's server is taken from it in another way."""
    box.configure(max_servers=1, pending_grace_seconds=10)
    yield "one"
    with lspfleet.connect() as fleet:
        assert fleet.conversation("rival").check(box.file("rival")).clean
    assert [each["server"] for each in box.events("evicted")] == ["pyright"]
    yield "two"
    os.kill(box.servers()[0]["pid"], signal.SIGKILL)
    until(lambda: box.events("crashed"))
    yield "three"


def test_neovim_gets_the_same_answers_as_directly_whatever_befalls_its_server(box):
    root = real_project(box, "pyright")
    direct, through_us = neovim(box, root, direct=True), neovim(box, root, direct=False)
    for name in upsets(box):
        unsaved = [f'print("😀", {name})']
        expected = ask(direct, unsaved)
        assert name in expected["diagnostics"][0][2] and expected["definition"][0]["uri"].endswith(
            "library.py"
        )
        assert ask(through_us, unsaved) == expected
    leave(direct, through_us)
    until(lambda: not box.servers())


def test_hermes_gets_the_same_diagnostics_as_directly_whatever_befalls_its_server(box):
    direct, through_us = hermes(box, "direct", direct=True), hermes(box, "through-us")
    one, other = (str(work_tree(box, name) / "main.py") for name in ("one", "other"))
    for name in upsets(box):
        text = f"{PYTHON.calling}print({name})\n"
        expected = ask(direct, [one, text])
        assert expected == [[3, f'"{name}" is not defined']]
        assert ask(through_us, [other, text]) == expected
    leave(direct, through_us)


@pytest.mark.timeout(600)
def test_four_hermes_processes_over_thirteen_roots_stay_within_a_cap_of_three(box):
    box.configure(max_servers=3)
    agents = [hermes(box, f"agent-{number}") for number in range(4)]
    files = [work_tree(box, f"root-{number}") / "main.py" for number in range(13)]
    for number, file in enumerate(files):
        print(json.dumps([str(file), f"print(planted{number})\n"]), file=agents[number % 4].stdin)
    for agent in agents:
        agent.stdin.close()
    peak = 0

    def all_have_left():
        nonlocal peak
        peak = max(peak, len(running("pyright-langserver", box.processes())))
        return all(agent.poll() is not None for agent in agents)

    until(all_have_left, seconds=500, every=0.1)
    for number in range(13):
        assert json.loads(agents[number % 4].stdout.readline()) == [[0, f'"planted{number}" is not defined']]
    assert peak == 3 and len(box.events("spawned")) >= 13
