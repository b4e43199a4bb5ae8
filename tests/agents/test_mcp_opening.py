"""What a host is told before the MCP SDK has loaded."""

import json
import os
import subprocess
import sys

import pytest

from support.mcp_host import ask, initialize, tell
from support.sandbox import LSPFLEET, write

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
LISTS = ["tools/list", "prompts/list", "resources/list", "resources/templates/list"]
STATELESS = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
HOLD_THE_SDK = """
import os, sys, time
def hold(event, arguments):
    while event == "import" and arguments[0].startswith("mcp.") and not os.path.exists({gate!r}):
        time.sleep(0.01)
sys.addaudithook(hold)
"""


def held_server(box):
    """Its SDK loads only once the gate is open."""
    site = write(box.folder / "site/sitecustomize.py", HOLD_THE_SDK.format(gate=f"{box.records_folder}/sdk"))
    return box.spawn(
        LSPFLEET, "mcp", env=os.environ | {"PYTHONPATH": str(site.parent)}, cwd=box.folder, **PIPES
    )


def opening(server, version):
    if version == "stateless":
        return [ask(server, method, _meta=STATELESS) for method in ("server/discover", *LISTS)]
    return [initialize(server, version), *(ask(server, method) for method in ("ping", *LISTS))]


@pytest.mark.everyday("2025-06-18")
@pytest.mark.timeout(60)
@pytest.mark.parametrize("version", ["2025-06-18", "stateless", "2099-01-01"])
def test_a_host_gets_what_the_sdk_would_say_before_that_has_loaded_and_nothing_twice(box, version):
    alone = box.spawn(sys.executable, "-c", "from lspfleet.agents.mcp import main; main()", **PIPES)
    server = held_server(box)
    assert opening(server, version) == opening(alone, version), "run tools/list-mcp-tools"

    box.open_gate("sdk")
    call = {"name": "diagnostics", "arguments": {"paths": [str(box.file("a", "ERROR found\n"))]}}
    reply = ask(server, "tools/call", **call, **{"_meta": STATELESS} if version == "stateless" else {})
    assert "error: found" in reply["result"]["content"][0]["text"]
    assert (server.communicate()[0], server.returncode) == (b"", 0)


@pytest.mark.timeout(60)
def test_what_is_unusual_waits_for_the_sdk_and_holds_up_nothing(box):
    server = held_server(box)
    server.stdin.write(b"\xff not JSON\n[]\n")
    initialize(server)
    tell(server, id="odd", method="no/such", params={"_meta": 1})
    tell(server, id="long", method="tools/call", params={"name": "hover", "arguments": {"x": "x" * 200_000}})
    assert ask(server, "tools/list")["result"]["tools"]

    box.open_gate("sdk")
    replies = {}
    while not {"odd", "long"} <= replies.keys():
        reply = json.loads(server.stdout.readline())
        replies[reply.get("id")] = reply
    assert replies.keys() <= {"odd", "long", None}
    assert "error" in replies["odd"] and replies["long"]["result"]["isError"]
