"""The MCP server, driven over stdio by the SDK's own client."""

import asyncio
import json
import os
import subprocess

import mcp
import pytest

import lspfleet
from lspfleet.agents.hosts import READING_TOOLS, WRITING_TOOLS
from support.agent import Agent
from support.projects import TYPESCRIPT, real_project
from support.sandbox import LSPFLEET, until, write


def session(box, root, scenario):
    async def run():
        env = {name: value for name, value in os.environ.items() if name.startswith("LSPFLEET_")}
        server = mcp.StdioServerParameters(command=LSPFLEET, args=["mcp"], cwd=root, env=env)
        async with mcp.Client(server) as client:

            async def call(tool, fails=False, meta=None, **arguments):
                result = await client.call_tool(tool, arguments, meta=meta)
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
            "move",
            "code_actions",
            "preview",
            "account",
        }
        reading = {tool.name for tool in tools if tool.annotations and tool.annotations.read_only_hint}
        assert (reading, {tool.name for tool in tools} - reading) == (set(READING_TOOLS), set(WRITING_TOOLS))
        assert len(
            json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools])
        ) < 1000 * len(tools)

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

        assert "+export function hi" in await call(
            "preview", of="rename", path="library.ts", line=1, new="hi"
        )
        assert '"./src/words"' in await call("preview", of="move", path="library.ts", new="src/words.ts")
        assert "Applied to 3 files" in await call("move", old="library.ts", new="src/words.ts", apply=True)
        assert await call("diagnostics", paths=["."]) == "3 files checked: clean."

    session(box, root, scenario)
    until(lambda: not lspfleet.status()["conversations"])


@pytest.mark.all_servers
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
        assert (await call("account")).startswith("Your changes have left 1 error:\na.py:2:")
        agent.event("Stop", stop_hook_active=True)
        assert box.servers() == []
        assert "absent" in await call("diagnostics", paths=["a.py"])
        assert agent.edit("a.py", "import special\n") == ""
        assert [each["runner_pid"] for each in lspfleet.status()["conversations"]] == [os.getpid()]

    session(box, root, scenario)


def with_a_worktree(box):
    root = real_project(box, "ty")
    git = ["git", "-C", root, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["commit", "-qm", "."],
        ["worktree", "add", "-q", "trees/one"],
    ):
        subprocess.run([*git, *command], check=True)
    return root, root / "trees/one"


def before_call(agent, tool, arguments, call="call-1"):
    event = {"hook_event_name": "PreToolUse", "tool_name": f"mcp__lspfleet__{tool}", "tool_input": arguments}
    return agent.reply(event | {"tool_use_id": call})


RENAME = {"path": "library.py", "symbol": "greet", "new_name": "hi", "apply": True}


@pytest.mark.all_servers
def test_a_call_works_in_the_folder_of_the_agent_that_makes_it(box):
    root, tree = with_a_worktree(box)
    parent, child = Agent("claude-code", root), Agent("claude-code", tree, agent_id="helper")

    async def scenario(client, call):
        before_call(child, "rename", RENAME, "by-child")
        before_call(parent, "symbols", {"path": "library.py"}, "by-parent")
        assert "Applied" in await call("rename", meta={"claudecode/toolUseId": "by-child"}, **RENAME)
        listed = await call("symbols", meta={"claudecode/toolUseId": "by-parent"}, path="library.py")
        assert listed.startswith("library.py:1:5: (function greet)")

    session(box, root, scenario)
    assert "def hi" in (tree / "library.py").read_text()


def test_the_hook_makes_paths_absolute_and_allows_only_what_reads(box):
    agent = Agent("claude-code", folder := box.project("a", {}))
    writing = before_call(agent, "rename", RENAME)
    assert writing == {
        "hookEventName": "PreToolUse",
        "updatedInput": RENAME | {"path": str(folder / "library.py")},
    }
    assert before_call(agent, "rename", RENAME | {"apply": False})["permissionDecision"] == "allow"
    for apply in ("a title", "", "false", 1):
        assert "permissionDecision" not in before_call(agent, "code_actions", {"path": "a", "apply": apply})
    preview = before_call(agent, "preview", {"of": "rename", "path": "/a", "new": "name"})
    assert "updatedInput" not in preview


@pytest.mark.all_servers
def test_a_path_that_fits_several_checkouts_is_refused_if_the_folder_is_unknown(box):
    root, tree = with_a_worktree(box)
    write(root / "only_here.py", "")

    async def scenario(client, call):
        assert "Give an absolute path" in await call("rename", fails=True, **RENAME)
        assert await call("diagnostics", paths=["only_here.py"]) == "1 file checked: clean."
        assert f"--- {tree}/main.py" in await call(
            "rename", **RENAME | {"path": str(tree / "library.py"), "apply": False}
        )
        # This host never leaves its folder.
        Agent("codex", root).event("UserPromptSubmit")
        assert "Applied" in await call("rename", **RENAME)

    session(box, root, scenario)
    assert "def greet" in (tree / "library.py").read_text()
