"""The navigation commands."""

import dataclasses
import json
import os
import re
from argparse import Namespace
from typing import Any

from lspfleet.cli import check
from lspfleet.cli.formats import as_json
from lspfleet.client.answers import Change, Hover, Listing
from lspfleet.client.blocking import Conversation
from lspfleet.errors import BadRequest, Unavailable


def run(arguments: Namespace) -> int:
    path, line, column = _parse_place(arguments.place)
    with check.command_line_runner() as fleet:
        groups, refused = check.groups(fleet, path)
        if os.path.isdir(path) or not groups:
            reason = (
                refused.files[0].reason if refused.files else "it is a folder, and this command takes a file"
            )
            raise Unavailable(f"{path}: {reason}")
        chat = check.conversation_for(fleet, next(iter(groups)), arguments.conversation)
        return _show(_ask(chat, path, line, column, arguments), arguments)


def move(arguments: Namespace) -> int:
    with check.command_line_runner() as fleet:
        key = next(iter(check.groups(fleet, arguments.old)[0]), "move")
        chat = check.conversation_for(fleet, key, arguments.conversation)
        options = {name: getattr(arguments, name) for name in ("apply", "partial", "wait", "timeout")}
        return _show(chat.move(arguments.old, arguments.new, **options), arguments)


def _show(result: Any, arguments: Namespace) -> int:
    raw = arguments.command == "request"
    print(
        json.dumps(result, indent=2)
        if raw
        else json.dumps(_as_json(result))
        if arguments.json
        else _as_text(result)
    )
    return check.exit_status(result.report) if isinstance(result, Change) and result.report else 0


def _parse_place(place: str) -> tuple[str, int | None, int | None]:
    found = re.fullmatch(r"(.+?):(\d{1,9})(?::(\d{1,9}))?:?", place, re.DOTALL)
    if not found or os.path.exists(place):
        return place, None, None
    return found[1], int(found[2]), int(found[3]) if found[3] else None


def _ask(chat: Conversation, path: str, line: int | None, column: int | None, arguments: Namespace) -> Any:
    limits = {"wait": arguments.wait, "timeout": arguments.timeout}
    if arguments.command == "symbols":
        return chat.symbols(path, outline=not (arguments.all or arguments.json), **limits)
    if arguments.command == "workspace-symbols":
        return chat.workspace_symbols(path, arguments.query, **limits)
    given = {"line": line, "column": column, "symbol": arguments.symbol, **limits}
    if arguments.command == "rename":
        return chat.rename(
            path, new_name=arguments.new_name, apply=arguments.apply, partial=arguments.partial, **given
        )
    if arguments.command == "request":
        return chat.request(path, arguments.method, _parse_params(arguments.params), **given)
    result = getattr(chat, arguments.command.replace("-", "_"))(path, **given)
    if arguments.command == "code-actions" and arguments.apply:
        if arguments.apply > len(result):
            raise BadRequest(f"there is no action {arguments.apply}: the server offers {len(result)}")
        change = result[arguments.apply - 1]
        return change.applied(chat.apply(change, **limits))
    return result


def _parse_params(text: str) -> dict[str, Any]:
    try:
        params = json.loads(text)
    except ValueError as error:
        raise BadRequest(f"the parameters are not JSON: {error}") from None
    if not isinstance(params, dict):
        raise BadRequest("the parameters must be a JSON object")
    return params


def _as_json(result: Any) -> object:
    if not isinstance(result, Listing | Change):
        return dataclasses.asdict(result)
    coverage = {"complete": result.complete, "left_out": list(map(_as_json, result.left_out))}
    if isinstance(result, Listing):
        return {"items": list(map(_as_json, result)), "omitted": result.omitted} | coverage
    fields = {name: getattr(result, name) for name in ("title", "kind", "diff", "paths", "moves")}
    return fields | coverage | {"report": result.report and as_json(result.report)}


def _as_text(result: Listing[Any] | Hover | Change) -> str:
    return (result.describe(None) if isinstance(result, Hover) else result.text(None)) or "Nothing found."
