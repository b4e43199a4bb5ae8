"""lspfleet mcp: diagnostics and navigation as MCP tools, on the slot that the agent's hooks use.

After a change to a tool's arguments or description, run `tools/list-mcp-tools`.
"""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

import psutil
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from lspfleet import aio
from lspfleet.agents import ancestry
from lspfleet.agents.agent_folder import AgentFolder
from lspfleet.agents.host_permissions import HostPermissions
from lspfleet.agents.hosts import HOSTS
from lspfleet.agents.mcp_opening import INSTRUCTIONS
from lspfleet.agents.read_guard import ReadGuard
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.client.answers import Change
from lspfleet.client.link import CoordinatorLink, describe_runner
from lspfleet.client.navigating import refuse_if_incomplete
from lspfleet.client.steps import run
from lspfleet.errors import BadRequest, Fenced, FleetError, Settled, Unsupported
from lspfleet.printable import counted, many_lines, untagged
from lspfleet.protocol import results
from lspfleet.version import VERSION

# Together they stay under the 60 s that hosts give a tool.
_LIMITS: dict[str, Any] = {"wait": 20, "timeout": 30}
_TEXT_LIMIT = 8000
# Where Codex names the conversation of a call, and where Claude Code names the call.
_CALLER_KEYS = ("threadId", "claudecode/toolUseId")
_READS = ToolAnnotations(read_only_hint=True)

Path = Annotated[str, Field(description="Absolute, or relative to the working directory")]
Name = Annotated[str | None, Field(description="A name in that file, such as run or Client.run")]
Line = Annotated[int | None, Field(description="1-based. Needed only if the name is ambiguous")]
Partial = Annotated[bool, Field(description="Apply it even if it leaves something out")]

app = MCPServer("lspfleet", version=VERSION, instructions=INSTRUCTIONS, log_level="WARNING")


Work = Callable[[aio.Conversation, AgentFolder, ReadGuard], Awaitable[str]]


async def _with_slot(context: Context, work: Work) -> str:
    try:
        try:
            return await _attempt(context, work)
        except Fenced:  # a hook ended the run meanwhile
            tolerated()
            return await _attempt(context, work)
    except FleetError as error:
        raise ToolError(untagged(many_lines(str(error)))) from None


async def _attempt(context: Context, work: Work) -> str:
    meta = context.request_context.meta or {}
    thread, call = (each if isinstance(each := meta.get(key), str) else None for key in _CALLER_KEYS)
    slot = await asyncio.to_thread(_find_slot, thread, call)
    stays_put = slot["name"] in HOSTS and not HOSTS[slot["name"]].steered_prefix
    where = AgentFolder(
        slot.get("folders") or [os.getcwd()], is_sure=stays_put or slot.get("is_located", False)
    )
    guard = _guard_for(slot, where)
    async with aio.connect(slot["name"], pid=slot["pid"], keep_warm=None, env=slot["env"]) as fleet:
        chat = await fleet.conversation(slot["conversation"])
        try:
            return await work(chat, where, guard)
        except Settled:  # the run goes on after its stop event
            tolerated()
            await chat.begin_turn()
            return await work(chat, where, guard)


def _guard_for(slot: results.HookConversation, where: AgentFolder) -> ReadGuard:
    """Without hooks the host is not known, so the rules of all hosts count."""
    hosts = [slot["name"]] if slot["name"] in HOSTS else HOSTS
    arguments = []
    with tolerating(psutil.Error):
        arguments = psutil.Process(ancestry.agent_process()).cmdline()
    permissions = HostPermissions(hosts, where.workspace, arguments)
    return ReadGuard(where.workspace, permissions, slot["env"] or dict(os.environ))


def _admitted(where: AgentFolder, guard: ReadGuard, *paths: str, is_approved: bool = False) -> list[str]:
    resolved = where.resolve(*paths)
    for path in resolved:
        guard.admit(path, is_approved=is_approved)
    return resolved


async def _written(chat: aio.Conversation, guard: ReadGuard, change: Change, *, partial: bool) -> Change:
    guard.admit_writes(change)
    refuse_if_incomplete(change, partial)
    return change.applied(await chat.apply(change, **_LIMITS))


def _find_slot(preferred: str | None, call: str | None) -> results.HookConversation:
    """The runner and conversation of the agent's hooks, or else our own."""
    own: results.HookConversation = {
        "name": "lspfleet-mcp",
        "pid": os.getpid(),
        "conversation": f"mcp:{os.getpid()}",
        "env": None,
    }
    request = {
        "op": "find_sibling",
        "pids": list(ancestry.ancestors()),
        "names": list(HOSTS),
        "prefer": preferred,
        "call": call,
    }
    with contextlib.closing(
        CoordinatorLink(describe_runner(own["name"], own["pid"], False), keep_warm=None)
    ) as link:
        hooks: results.HookConversation | None = run(link.call(request))
        if hooks:
            run(link.call({"op": "dispose", "conversation": own["conversation"]}))
    return hooks or own


@app.tool(annotations=_READS, structured_output=False)
async def diagnostics(paths: Annotated[list[Path], Field(min_length=1)], context: Context) -> str:
    """Type errors and warnings in files or folders as they are on disk now. Says "clean" only with proof."""

    async def work(chat: aio.Conversation, where: AgentFolder, guard: ReadGuard) -> str:
        report = guard.report(await chat.check(*_admitted(where, guard, *paths), **_LIMITS))
        checked = counted(sum(file.status == "checked" for file in report.files), "file")
        verdict = f"{checked} checked: clean." if report.clean else ""
        text = f"{report.text(_TEXT_LIMIT, relative_to=where.folder)}\n{verdict}".strip()
        return text or "Nothing was checked: no language server is configured for these files."

    return await _with_slot(context, work)


@app.tool(annotations=_READS, structured_output=False)
async def account(context: Context) -> str:
    """The errors that your own changes introduced, in any file, and that are still there."""

    async def work(chat: aio.Conversation, where: AgentFolder, guard: ReadGuard) -> str:
        found = guard.account(await chat.account(**_LIMITS))
        if chat.id.startswith("mcp:") and found.clean:
            return "Your edits are not known, since no hook has told of any. Use diagnostics."
        return found.text(_TEXT_LIMIT, relative_to=where.folder) or "Your changes have left no error."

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

    async def work(chat: aio.Conversation, where: AgentFolder, guard: ReadGuard) -> str:
        [file] = _admitted(where, guard, path)
        found = guard.places(await getattr(chat, find)(file, line, column, symbol, **_LIMITS))
        return str(found.text(_TEXT_LIMIT, relative_to=where.folder) or "Nothing found.")

    return await _with_slot(context, work)


@app.tool(annotations=_READS, structured_output=False)
async def hover(
    path: Path, context: Context, symbol: Name = None, line: Line = None, column: int | None = None
) -> str:
    """The type, signature and documentation of a symbol."""

    async def work(chat: aio.Conversation, where: AgentFolder, guard: ReadGuard) -> str:
        [file] = _admitted(where, guard, path)
        found = await chat.hover(file, line, column, symbol, **_LIMITS)
        # It would give the value and the comments of what the name stands for.
        with tolerating(Unsupported):
            for place in await chat.definition(file, line, column, symbol, **_LIMITS):
                if not guard.may_show(place.path):
                    raise BadRequest(f"it is defined in {place.path}, which you may not read")
        return found.describe(_TEXT_LIMIT) or "Nothing found."

    return await _with_slot(context, work)


@app.tool(annotations=_READS, structured_output=False)
async def symbols(path: Path, context: Context, query: str | None = None, all: bool = False) -> str:
    """A file's outline; with all, its locals too. With a query, the matching symbols in its whole project."""

    async def work(chat: aio.Conversation, where: AgentFolder, guard: ReadGuard) -> str:
        [file] = _admitted(where, guard, path)
        found = await (
            chat.workspace_symbols(file, query, **_LIMITS)
            if query
            else chat.symbols(file, outline=not all, **_LIMITS)
        )
        if query:  # that it matches would tell what a file holds
            found = replace(found, items=[each for each in found if guard.may_show(each.path)])
        return found.text(_TEXT_LIMIT, relative_to=where.folder) or "Nothing found."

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
    partial: Partial = False,
) -> str:
    """Rename a symbol everywhere. Shows the diff. With apply, writes it and reports what that broke."""

    async def work(chat: aio.Conversation, where: AgentFolder, guard: ReadGuard) -> str:
        [file] = _admitted(where, guard, path, is_approved=apply)
        change = await chat.rename(file, line, column, symbol, new_name=new_name, **_LIMITS)
        if apply:
            change = await _written(chat, guard, change, partial=partial)
        return guard.change(change).text(_TEXT_LIMIT, relative_to=where.folder)

    return await _with_slot(context, work)


@app.tool(structured_output=False)
async def move(old: Path, new: str, context: Context, apply: bool = False, partial: Partial = False) -> str:
    """Move a file or folder and rewrite the imports. Shows the diff. With apply, writes it and reports."""

    async def work(chat: aio.Conversation, where: AgentFolder, guard: ReadGuard) -> str:
        source, target = _admitted(where, guard, old, new, is_approved=apply)
        change = await chat.move(source, target, **_LIMITS)
        if apply:
            change = await _written(chat, guard, change, partial=partial)
        return guard.change(change).text(_TEXT_LIMIT, relative_to=where.folder)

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

    async def work(chat: aio.Conversation, where: AgentFolder, guard: ReadGuard) -> str:
        [file] = _admitted(where, guard, path, is_approved=apply is not None)
        offered = await chat.code_actions(file, line, None, symbol, **_LIMITS)
        if apply is None:
            offered = replace(offered, items=list(map(guard.change, offered)))
            return offered.text(_TEXT_LIMIT, relative_to=where.folder) or "No action is on offer there."
        for change in offered:
            if change.title == apply:
                applied = await _written(chat, guard, replace(change, notices=offered.notices), partial=True)
                return guard.change(applied).text(_TEXT_LIMIT, relative_to=where.folder)
        raise BadRequest(f"no action has that title. On offer: {[change.title for change in offered]}")

    return await _with_slot(context, work)


# Most hosts allow or deny a tool as a whole, so what only reads needs a tool of its own.
@app.tool(annotations=_READS, structured_output=False)
async def preview(
    of: Literal["rename", "move", "code_actions"],
    path: Path,
    context: Context,
    new: Annotated[str, Field(description="The new name, or the new path")] = "",
    symbol: Name = None,
    line: Line = None,
    column: int | None = None,
) -> str:
    """The diff that one of those tools would write. It only reads, so it needs no approval."""
    if of == "move":
        return await move(path, new, context)
    if of == "rename":
        return await rename(path, new, context, symbol, line, column)
    return await code_actions(path, context, line, symbol)


def main() -> None:
    # Hosts strip most of the environment, and with it what chooses the fleet and the project's interpreter.
    with tolerating(psutil.Error):
        os.environ.update(psutil.Process(ancestry.agent_process()).environ() | dict(os.environ))
    app.run()
