"""The MCP server, driven over stdio by the SDK's own client."""

import asyncio
import json
import os
import subprocess

import mcp
import pytest

import lspfleet
from support.agent import Agent
from support.projects import TYPESCRIPT, real_project
from support.sandbox import LSPFLEET, until, write


def session(box, root, scenario):
    async def run():
        server = mcp.StdioServerParameters(
            command=LSPFLEET, args=["mcp"], cwd=root, env={"LSPFLEET_HOME": str(box.home)}
        )
        async with mcp.Client(server) as client:

            async def call(tool, fails=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error == fails, result
                return result.content[0].text

            await scenario(client, call)

    asyncio.run(run())


def test_every_tool(box):
    root = real_project(box, "typescript-language-server")

    async def scenario(client, call):
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools} == {
            "diagnostics",
            "navigate",
            "hover",
            "symbols",
            "rename",
            "code_actions",
        }
        assert len(json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools])) < 6000

        assert await call("diagnostics", paths=["."]) == "2 files checked: clean."
        found = await call("navigate", find="definition", path="main.ts", symbol="greet")
        assert found == "library.ts:1:17: export function greet(name: string): string {"
        assert "greet(name: string)" in await call("hover", path="main.ts", symbol="greet", line=3)
        assert "(function greet)" in await call("symbols", path="library.ts")
        assert "library.ts:1:17" in await call("symbols", path="main.ts", query="gree")
        assert "does not occur" in await call("hover", fails=True, path="main.ts", symbol="absent")

        rename = {"path": "library.ts", "symbol": "greet", "new_name": "salute"}
        assert "+export function salute" in await call("rename", **rename)
        assert (root / "library.ts").read_text() == TYPESCRIPT.good
        assert "Applied to 2 files" in await call("rename", **rename, apply=True)

        write(root / "new.ts", 'export const word = salute("me");\n')
        assert "Cannot find name 'salute'" in await call("diagnostics", paths=["new.ts"])
        title = 'Add import from "./library"'
        assert title in await call("code_actions", path="new.ts", line=1)
        assert "no problem" in await call("code_actions", path="new.ts", line=1, apply=title)
        assert await call("diagnostics", paths=["new.ts"]) == "1 file checked: clean."

    session(box, root, scenario)
    until(lambda: not lspfleet.status()["conversations"])


@pytest.mark.parametrize("share", [True, False])
def test_hooks_and_tools_share_one_server_although_the_environment_is_stripped(box, share):
    box.configure(share_servers=share, keep_warm=False, languages={"python": {"servers": ["ty"]}})
    subprocess.run(["python3", "-m", "venv", "--without-pip", box.folder / "env"], check=True)
    write(next(box.folder.glob("env/lib/*/site-packages")) / "special.py", "")
    root = box.project("a", {"pyproject.toml": ""})
    agent = Agent("claude-code", root, env={"VIRTUAL_ENV": str(box.folder / "env")})

    async def scenario(client, call):
        assert agent.edit("a.py", "import special\n") == ""
        assert await call("diagnostics", paths=["a.py"]) == "1 file checked: clean."
        assert "error" in agent.edit("a.py", "import special\nimport absent\n")
        assert len(box.events("spawned")) == 1
        agent.event("Stop")
        assert box.servers() == []
        assert "absent" in await call("diagnostics", paths=["a.py"])
        assert agent.edit("a.py", "import special\n") == ""
        assert [each["runner_pid"] for each in lspfleet.status()["conversations"]] == [os.getpid()]

    session(box, root, scenario)
