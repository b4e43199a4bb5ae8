"""The commands that give a verdict: lspfleet check and account."""

import contextlib
import dataclasses
import json
import os
import sys
import time
import zlib
from argparse import Namespace
from collections.abc import Callable, Iterator

from lspfleet.base.home import Home
from lspfleet.cli.commands import ERRORS_FOUND, NOT_DONE, complain
from lspfleet.cli.formats import FORMATS
from lspfleet.client import inspection
from lspfleet.client.blocking import Conversation, Fleet, connect
from lspfleet.client.link import absolute
from lspfleet.client.reports import FileReport, Report
from lspfleet.errors import BadRequest, CoordinatorError
from lspfleet.files.checkouts import is_within, top_of
from lspfleet.printable import counted, one_line
from lspfleet.protocol.wire import DEFAULT_TIMEOUT

# `--timeout` is for each batch, so a large folder needs no larger one.
_BATCH = 32
# With `--since` it is for all sweeps together.
_SINCE_SECONDS = 1800


def command_line_runner() -> Fleet:
    return connect("lspfleet-cli", detached=True, keep_warm=None)


def conversation_for(fleet: Fleet, key: str, named: str | None) -> Conversation:
    """One conversation for each server, so that the next command finds it warm."""
    return fleet.conversation(f"cli:{key}" if named is None else named)


def groups(fleet: Fleet, *paths: str) -> tuple[dict[str, list[str]], Report]:
    """Each command begins with this, so here it tells of a change that was cut short."""
    found, report = fleet.groups(*paths)
    for notice in report.notices:
        complain(notice)
    return found, dataclasses.replace(report, notices=[])


def run(arguments: Namespace) -> int:
    if arguments.json and arguments.format not in (None, "json"):
        raise BadRequest("give either --json or --format")
    if arguments.staged and arguments.since is None:
        arguments.since = "HEAD"
    if arguments.since is None and not arguments.paths:
        raise BadRequest("usage: name a file or a folder, or a commit with --since")
    if arguments.timeout is None:
        arguments.timeout = DEFAULT_TIMEOUT if arguments.since is None else _SINCE_SECONDS
    report = _check_paths(arguments) if arguments.since is None else _check_since(arguments)
    for warning in report.warnings:
        complain(f"warning: {warning}")
    if formatter := FORMATS.get("json" if arguments.json else arguments.format):
        text = formatter(report)
    else:
        text = _as_text(report) if arguments.since is None else _since_as_text(report, arguments.since)
    print(text, end="\n" if text else "")
    return exit_status(report)


def account(arguments: Namespace) -> int:
    roots = inspection.account_roots()
    here = os.getcwd()
    if arguments.id is None:
        names = [name for name in roots if any(is_within(e, here) or is_within(here, e) for e in roots[name])]
    elif (names := [arguments.id]) and arguments.id not in roots:
        raise BadRequest(f"no conversation {arguments.id!r} is known. See `lspfleet status`")
    with command_line_runner() as fleet:
        limits = {"wait": arguments.wait, "timeout": arguments.timeout}
        accounts = {name: fleet.conversation("cli:account").account(of=name, **limits) for name in names}
    if arguments.json:
        print(json.dumps({name: dataclasses.asdict(each) for name, each in accounts.items()}))
    else:
        texts = {name: each.text(None, relative_to=".") for name, each in accounts.items()}
        sections = [f"Conversation {one_line(name)}\n{text}" for name, text in texts.items() if text]
        for note in dict.fromkeys(note for each in accounts.values() for note in each.notes):
            complain(note)
        print("\n\n".join(sections) or "No error is on account.")
    if any(each.errors for each in accounts.values()):
        return ERRORS_FOUND
    return 0 if all(each.clean for each in accounts.values()) else NOT_DONE


def _check_since(arguments: Namespace) -> Report:
    top = top_of(absolute([*arguments.paths, "."])[0])
    with command_line_runner() as fleet:
        chat = conversation_for(fleet, f"since-{zlib.crc32(ascii(top).encode()):08x}", arguments.conversation)
        paths = arguments.paths or [top or "."]
        # Git sets this for the hooks of a commit.
        is_staged = arguments.staged or "GIT_INDEX_FILE" in os.environ
        return chat.check_since(
            arguments.since, *paths, staged=is_staged, wait=arguments.wait, timeout=arguments.timeout
        )


def _check_paths(arguments: Namespace) -> Report:
    began = time.time()
    home = Home()
    with command_line_runner() as fleet:
        by_server, report = groups(fleet, *arguments.paths)
        files = list(report.files)
        with _progress(sum(map(len, by_server.values()))) as advance:
            for key, paths in by_server.items():
                for batch in _check(conversation_for(fleet, key, arguments.conversation), paths, arguments):
                    if home.was_stopped_since(began):
                        raise CoordinatorError("the fleet was stopped")
                    files += batch
                    advance(len(batch))
    return dataclasses.replace(report, files=files)


def _check(chat: Conversation, paths: list[str], arguments: Namespace) -> Iterator[list[FileReport]]:
    for start in range(0, len(paths), _BATCH):
        files = chat.check(
            *paths[start : start + _BATCH], wait=arguments.wait, timeout=arguments.timeout
        ).files
        yield files
        # One reason for a whole batch is the server's trouble. The next batch would only start it again.
        ended = {(file.status, file.reason) for file in files} == {("unavailable", files[0].reason)}
        if failed := next((file for file in files if ended or file.status == "pending"), None):
            yield [dataclasses.replace(failed, path=path) for path in paths[start + _BATCH :]]
            return


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    if total < 2 or not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Checking", total=total)
        yield lambda count: progress.advance(task, count)


def exit_status(report: Report) -> int:
    if any(each.severity == "error" for each in report.diagnostics + report.elsewhere):
        return ERRORS_FOUND
    return 0 if report.clean else NOT_DONE


def _since_as_text(report: Report, revision: str) -> str:
    errors = sum(each.severity == "error" for each in report.elsewhere)
    verdict = (
        "nothing broke" if report.clean else counted(errors, "new error") if errors else "not proved clean"
    )
    # Without the heading for an edit.
    lines = report.text(None, relative_to=".").split("\n")[bool(report.elsewhere) :]
    return "\n".join([*filter(None, lines), f"Since {one_line(revision)}: {verdict}"])


def _as_text(report: Report) -> str:
    checked = counted(sum(file.status == "checked" for file in report.files), "file")
    errors = sum(each.severity == "error" for each in report.diagnostics)
    if all(file.status == "skipped" for file in report.files):
        return "Nothing was checked: no file is of a language in the catalog. See `lspfleet servers`."
    verdict = "clean" if report.clean else counted(errors, "error") if errors else "not proved clean"
    return f"{report.text(None, relative_to='.')}\n{checked} checked: {verdict}".lstrip("\n")
