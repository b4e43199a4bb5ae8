"""lspfleet mcp: diagnostics and navigation as MCP tools, on the slot that the agent's hooks use."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

import psutil
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from lspfleet import aio, wire
from lspfleet.agents import ancestry
from lspfleet.agents.hosts import HOSTS
from lspfleet.client.link import Link, describe_runner, run
from lspfleet.errors import BadRequest, Fenced, FleetError, Settled
from lspfleet.printable import counted, many_lines, untagged
from lspfleet.version import VERSION

# Together they stay under the 60 s that hosts give a tool.
_LIMITS: dict[str, Any] = {"wait": 20, "timeout": 30}
_TEXT_LIMIT = 8000
_READS = ToolAnnotations(read_only_hint=True)

Path = Annotated[str, Field(description="Absolute, or relative to the working directory")]
Name = Annotated[str | None, Field(description="A name in that file, such as run or Client.run")]
Line = Annotated[int | None, Field(description="1-based. Needed only if the name is ambiguous")]

app = MCPServer(
    "lspfleet",
    version=VERSION,
    instructions="Language servers for the files on disk. Name a symbol instead of counting columns.",
    log_level="WARNING",
)


async def _with_slot(context: Context, work: Callable[[aio.Conversation], Awaitable[str]]) -> str:
    try:
        try:
            return await _attempt(context, work)
        except Fenced:  # a hook ended the run meanwhile
            return await _attempt(context, work)
    except FleetError as error:
        raise ToolError(untagged(many_lines(str(error)))) from None


async def _attempt(context: Context, work: Callable[[aio.Conversation], Awaitable[str]]) -> str:
    thread = (context.request_context.meta or {}).get("threadId")
    slot = await asyncio.to_thread(_find_slot, thread if isinstance(thread, str) else None)
    async with aio.connect(slot["name"], pid=slot["pid"], keep_warm=None, env=slot["env"]) as fleet:
        chat = await fleet.conversation(slot["conversation"])
        try:
            return await work(chat)
        except Settled:  # the run goes on after its stop event
            await chat.begin_turn()
            return await work(chat)


def _find_slot(preferred: str | None) -> wire.Message:
    """The runner and conversation of the agent's hooks, or else our own."""
    own: wire.Message = {"name": "lspfleet-mcp", "pid": os.getpid(), "conversation": f"mcp:{os.getpid()}"}
    with contextlib.closing(Link(describe_runner(own["name"], own["pid"], False), keep_warm=None)) as link:
        wanted = {"pids": list(ancestry.ancestors()), "names": list(HOSTS), "prefer": preferred}
        if hooks := run(link.call({"op": "find_sibling", **wanted})):
            run(link.call({"op": "dispose", "conversation": own["conversation"]}))
    return hooks or own | {"env": None}


@app.tool(annotations=_READS, structured_output=False)
async def diagnostics(paths: Annotated[list[Path], Field(min_length=1)], context: Context) -> str:
    """Type errors and warnings in files or folders as they are on disk now. Says "clean" only with proof."""

    async def work(chat: aio.Conversation) -> str:
        report = await chat.check(*paths, **_LIMITS)
        checked = counted(sum(file.status == "checked" for file in report.files), "file")
        verdict = f"{checked} checked: clean." if report.clean else ""
        text = f"{report.text(_TEXT_LIMIT, relative_to='.')}\n{verdict}".strip()
        return text or "Nothing was checked: no language server is configured for these files."

    return await _with_slot(context, work)


@app.tool(annotations=_READS, structured_output=False)
async def navigate(
    find: Literal["definition", "type_definition", "implementation", "references", "callers", "callees"],
    path: Path,
    context: Context,
    symbol: Name = None,
    line: Line = None,
    column: int | None = None,
) -> str:
    """Follow a symbol across the project by meaning, not by text. Lists each place with its source line."""

    async def work(chat: aio.Conversation) -> str:
        found = await getattr(chat, find)(path, line, column, symbol, **_LIMITS)
        return str(found.text(_TEXT_LIMIT) or "Nothing found.")

    return await _with_slot(context, work)


@app.tool(annotations=_READS, structured_output=False)
async def hover(
    path: Path, context: Context, symbol: Name = None, line: Line = None, column: int | None = None
) -> str:
    """The type, signature and documentation of a symbol."""

    async def work(chat: aio.Conversation) -> str:
        found = await chat.hover(path, line, column, symbol, **_LIMITS)
        return found.describe(_TEXT_LIMIT) or "Nothing found."

    return await _with_slot(context, work)


@app.tool(annotations=_READS, structured_output=False)
async def symbols(path: Path, context: Context, query: str | None = None) -> str:
    """What a file declares. With a query, the matching symbols in that file's whole project."""

    async def work(chat: aio.Conversation) -> str:
        found = await (
            chat.workspace_symbols(path, query, **_LIMITS) if query else chat.symbols(path, **_LIMITS)
        )
        return found.text(_TEXT_LIMIT) or "Nothing found."

    return await _with_slot(context, work)


@app.tool(structured_output=False)
async def rename(
    path: Path,
    new_name: str,
    context: Context,
    symbol: Name = None,
    line: Line = None,
    column: int | None = None,
    apply: bool = False,
) -> str:
    """Rename a symbol everywhere. Shows the diff. With apply, writes it and reports what that broke."""

    async def work(chat: aio.Conversation) -> str:
        change = await chat.rename(path, line, column, symbol, new_name=new_name, apply=apply, **_LIMITS)
        return change.text(_TEXT_LIMIT)

    return await _with_slot(context, work)


@app.tool(structured_output=False)
async def code_actions(
    path: Path,
    context: Context,
    line: int | None = None,
    symbol: Name = None,
    apply: Annotated[str | None, Field(description="The exact title of the action to write")] = None,
) -> str:
    """The server's fixes and refactorings for a line, such as adding an import, each with its diff."""

    async def work(chat: aio.Conversation) -> str:
        offered = await chat.code_actions(path, line, None, symbol, **_LIMITS)
        if apply is None:
            return offered.text(_TEXT_LIMIT) or "No action is on offer there."
        for change in offered:
            if change.title == apply:
                return change.applied(await chat.apply(change, **_LIMITS)).text(_TEXT_LIMIT)
        raise BadRequest(f"no action has that title. On offer: {[change.title for change in offered]}")

    return await _with_slot(context, work)


def main() -> None:
    # Hosts strip most of the environment, and with it what chooses the fleet and the project's interpreter.
    with contextlib.suppress(psutil.Error):
        os.environ.update(psutil.Process(ancestry.agent_process()).environ() | dict(os.environ))
    app.run()
