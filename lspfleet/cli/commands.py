"""The commands and their arguments. Each command's module is imported only when it runs."""

import argparse
import importlib
import io
import os
import sys

from lspfleet.agents.hosts import HOSTS
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.errors import BadRequest, FleetError
from lspfleet.printable import many_lines
from lspfleet.protocol import wire
from lspfleet.version import VERSION

ERRORS_FOUND = 1
USAGE = 2
NOT_DONE = 3

_AT_A_PLACE = {
    "definition": "where a symbol is defined",
    "type-definition": "where a symbol's type is defined",
    "implementation": "what implements a symbol",
    "references": "every use of a symbol",
    "hover": "a symbol's type and documentation",
    "callers": "the calls of a function",
    "callees": "what a function calls",
    "rename": "rename a symbol everywhere, as a diff unless applied",
    "code-actions": "the fixes and refactorings on offer, as diffs unless one is applied",
}


def _positive(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _seconds(text: str) -> float:
    with tolerating(ValueError):
        if 0 <= float(text) <= 86_400:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds from 0 to 86400")


def _add_time_limits(command: argparse.ArgumentParser) -> None:
    for flag, default, meaning in (
        ("--wait", wire.DEFAULT_WAIT, "to get a ready server"),
        ("--timeout", wire.DEFAULT_TIMEOUT, "for its answer"),
    ):
        summary = f"seconds {meaning} ({default:g})"
        command.add_argument(flag, type=_seconds, default=default, metavar="S", help=summary)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="lspfleet", description="One capped fleet of language servers.")
    top.add_argument("--version", action="version", version=f"lspfleet {VERSION}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, function: str, summary: str, *, json: bool = False) -> argparse.ArgumentParser:
        each = commands.add_parser(name, help=summary, description=summary)
        each.set_defaults(function=function)
        if json:
            each.add_argument("--json", action="store_true", help="print JSON")
        return each

    def request(name: str, function: str, summary: str) -> argparse.ArgumentParser:
        each = command(name, function, summary, json=True)
        each.add_argument("--conversation", metavar="ID", help="use this conversation's slot")
        _add_time_limits(each)
        return each

    check = request("check", "check.run", "diagnostics for files and folders")
    check.add_argument("paths", nargs="*", metavar="PATH")
    check.set_defaults(timeout=None)  # it depends on --since
    check.add_argument("--since", metavar="REF", help="only what the work since that commit broke")
    check.add_argument("--staged", action="store_true", help="judge the index, by default since HEAD")
    check.add_argument("--format", choices=("text", "json", "sarif", "github"), help="how to print it (text)")
    check.epilog = "Exit status: 0 clean, 1 errors, 2 usage, 3 no errors found but not proved clean."

    account = command("account", "check.account", "the errors that conversations introduced", json=True)
    account.add_argument(
        "id", nargs="?", metavar="ID", help="by default, all that have worked in this folder"
    )
    _add_time_limits(account)
    account.epilog = check.epilog

    checks = command("checks", "project_checks.run", "the project's own checks that a stop runs", json=True)
    checks.add_argument("folder", nargs="?", default=".", metavar="FOLDER")

    request("why", "why.run", "what was chosen for a file, and why").add_argument("file", metavar="FILE")

    placed = {name: request(name, "navigate.run", summary) for name, summary in _AT_A_PLACE.items()}
    placed["request"] = request("request", "navigate.run", "send a read-only LSP request")
    for each in placed.values():
        each.add_argument("place", metavar="FILE[:LINE[:COL]]")
        each.add_argument("--symbol", metavar="NAME", help="in place of a column, or of a line and column")
    placed["rename"].add_argument("new_name", metavar="NEW_NAME")
    move = request(
        "move", "navigate.move", "move a file or folder with its imports, as a diff unless applied"
    )
    move.add_argument("old", metavar="OLD")
    move.add_argument("new", metavar="NEW")
    for each in (placed["rename"], move):
        each.add_argument("--apply", action="store_true", help="write the change")
        each.add_argument("--partial", action="store_true", help="even if it leaves something out")
    placed["code-actions"].add_argument("--apply", type=_positive, metavar="N", help="write the Nth action")
    placed["request"].add_argument("method", metavar="METHOD")
    placed["request"].add_argument("params", nargs="?", default="{}", metavar="PARAMS_JSON")
    symbols = request("symbols", "navigate.run", "what a file declares")
    symbols.add_argument("place", metavar="FILE")
    symbols.add_argument("--all", action="store_true", help="locals and parameters too")
    search = request("workspace-symbols", "navigate.run", "search the symbols of a file's project")
    search.add_argument("place", metavar="FILE")
    search.add_argument("query", metavar="QUERY")

    status = command("status", "status.run", "the fleet at a glance", json=True)
    status.add_argument("--watch", action="store_true", help="keep it up to date")
    events = command("events", "history.events", "what has happened", json=True)
    events.add_argument("-n", "--limit", type=_positive, default=100, help="how many (100)")
    logs = command("logs", "history.logs", "a server's stderr and its worker's log, or all recent logs")
    logs.add_argument("server", nargs="?", metavar="SERVER", help="a server's id or name, or 'coordinator'")
    command("db", "history.db", "the path of the ledger")
    servers = command("servers", "servers.run", "the catalog, and what is installed", json=True)
    doctor = command("doctor", "doctor.run", "try a folder's servers and agent hosts, and say what is wrong")
    for each in (servers, doctor):
        each.add_argument("folder", nargs="?", default=".", metavar="FOLDER")
    install = command("install", "servers.install", "install a pinned version of a server")
    install.add_argument("--remove", action="store_true", help="remove the copy that lspfleet installed")
    conform = command("conform", "servers.conform", "try a server on a sample project", json=True)
    conform.add_argument("--samples", metavar="FILE", help="a TOML file with samples of your own")
    conform.add_argument("--timeout", type=_seconds, default=120, metavar="S", help="for each answer (120)")
    conform.add_argument("--keep", action="store_true", help="keep the project and the logs")
    conform.epilog = "Exit status: 0 passed, 1 a step failed, 2 usage, 3 it cannot run or cannot prove clean."
    for each in (install, conform):
        each.add_argument("server", metavar="SERVER")

    release = command("release", "control.release", "end a conversation's ownership")
    release.add_argument("id", metavar="ID")
    release.add_argument("--force", action="store_true", help="even if a turn is running")
    command(
        "restart", "control.restart", "replace the coordinator and all servers, and keep the conversations"
    )
    command("stop", "control.stop", "end every process of the fleet")
    command("serve", "control.serve", "run the coordinator in the foreground")

    hook = command("hook", "", "handle one hook event of an agent")
    hook.add_argument("host", choices=list(HOSTS))
    hook.add_argument("--wiring", metavar="N", help="which version of `setup` registered the hook")
    hook.add_argument("--seconds", metavar="S", help="answer within this time (6)")
    setup = command("setup", "setup.run", "connect your agents, and install the servers that a project needs")
    setup.add_argument("host", nargs="?", choices=list(HOSTS), help="by default, each that is installed")
    setup.add_argument("--yes", action="store_true", help="install those servers without asking")
    scope = setup.add_mutually_exclusive_group()
    scope.add_argument("--user", dest="project", action="store_false", help="for this user (the default)")
    scope.add_argument("--project", action="store_true", help="for the project in this folder")
    scope.add_argument("--plugin", metavar="FOLDER", help="write a plugin for the host to install")
    setup.set_defaults(project=False)
    setup.add_argument("--dry-run", action="store_true", help="show the change, and write nothing")
    setup.add_argument("--remove", action="store_true", help="take lspfleet's entries out")
    command("mcp", "frontends.mcp", "serve diagnostics and navigation over MCP")
    stdio = command("stdio", "frontends.stdio", "be a language server on stdin and stdout")
    _add_time_limits(stdio)
    stdio.add_argument("server", nargs=argparse.REMAINDER, metavar="SERVER | -- COMMAND...")
    return top


def run(argv: list[str]) -> int:
    arguments = parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    module, _, function = arguments.function.partition(".")
    try:
        status: int = getattr(importlib.import_module(f"lspfleet.cli.{module}"), function)(arguments)
        sys.stdout.flush()
    except FleetError as error:
        complain(str(error))
        return USAGE if isinstance(error, BadRequest) else NOT_DONE
    except BrokenPipeError:
        tolerated()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would complain of it again at exit
        return 141
    except KeyboardInterrupt:
        tolerated()
        return 130
    return status


def complain(text: str) -> None:
    print(f"lspfleet: {many_lines(text)}", file=sys.stderr)
