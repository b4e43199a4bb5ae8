"""lspfleet doctor."""

import collections
import itertools
import os
import subprocess
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lspfleet.agents.wiring import health
from lspfleet.agents.wiring.layouts import LAYOUTS, HostSettingsLayout
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.cli.frontends import MCP_REMEDY, has_mcp
from lspfleet.cli.server_trials import Finding, try_servers
from lspfleet.cli.servers import existing_folder
from lspfleet.client import inspection
from lspfleet.config.check_programs import version_in
from lspfleet.config.settings import Config, ConfigFile
from lspfleet.confinement import launcher
from lspfleet.errors import FleetError
from lspfleet.printable import counted, many_lines, one_line
from lspfleet.version import VERSION
from lspfleet.writing import journal

# A start this soon after the same server ended shows that it was still wanted.
_SOON = timedelta(minutes=30)
_REPEATED = 3
_REMEDIES = {
    "evicted for the cap": "Raise max_servers, if the memory allows",
    "evicted for memory": "Raise memory_budget_mib, if the memory allows",
    "closed when idle": "Raise idle_ttl_minutes",
    "replaced or released by its conversation": "Set keep_warm = true, or pass keep_warm=True to connect",
    "killed for its size": "Raise max_server_mib, or exclude generated code in the project's config",
    "lost in a crash": "See `lspfleet logs`",
}
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))

_VERSION_SECONDS = 20


def run(arguments: Namespace) -> int:
    folder = existing_folder(arguments.folder)
    config = ConfigFile(Home()).config
    fleet = inspection.status()
    if fleet["sandbox"]:
        state = "running" if fleet["running"] else "not running"
        trial: Iterable[Finding] = [
            ("problem", f"no server was tried. The fleet is {state}, and {fleet['sandbox']}")
        ]
    else:
        # The events come first, since our own starts would be among them.
        trial = itertools.chain(_coordinator(fleet), _cold_starts(), try_servers(folder, config))
    failed = False
    with ThreadPoolExecutor() as pool:
        hosts = itertools.chain.from_iterable(pool.map(lambda host: list(_host(host, folder)), LAYOUTS))
        for verdict, text in itertools.chain(_settings(config), _confinement(config), trial, hosts):
            print(f"{verdict:8}{many_lines(text)}".replace("\n", "\n" + " " * 8), flush=True)
            failed |= verdict == "problem"
    return int(failed)


def _settings(config: Config) -> Iterator[Finding]:
    yield from (("problem", problem) for problem in config.problems)
    yield (
        "ok",
        f"the cap is {config.settings.max_servers} ({config.cap_origin}); settings are in {Home().config}",
    )
    for path in journal.unclaimed(config.home):
        yield "note", f"{path} is the damaged record of a change that may be half made. Check, then delete it"
    suggested = ('max_servers = "memory"', "share_worktrees = true")
    if lacking := [line for line in suggested if line.split()[0] not in config.given]:
        yield "note", f"for fewer cold starts in less memory, add to the config: {' and '.join(lacking)}"


def _confinement(config: Config) -> Iterator[Finding]:
    if obstacle := launcher.obstacle():
        yield (
            "note",
            (
                f"this system cannot confine servers, since {obstacle}. Nothing from a project runs until"
                ' you trust it, with `confine = false` under [projects."PATH"] in the config'
            ),
        )
    else:
        name, gaps = launcher.mechanism()
        yield "ok", f"servers, linters and git are confined by {name}"
        yield from (("note", f"on this kernel, {gap}") for gap in gaps)


def _coordinator(fleet: inspection.Row) -> Iterator[Finding]:
    if fleet["version"] not in (None, VERSION):
        yield (
            "note",
            f"the coordinator is version {fleet['version']}, and this is {VERSION}. Run `lspfleet restart`",
        )
    for each in fleet["conversations"]:
        if each["state"] == "failed":
            yield (
                "problem",
                f"the cleanup of {each['conversation']} failed: {each['cause']}. It is being retried",
            )


def _host(host: str, folder: str) -> Iterator[Finding]:
    sources, problems, notes = health.examine(host, Path(folder))
    if not (sources or problems or notes) and LAYOUTS[host].installed_program:
        notes = [f"it is installed, but not set up. Run `lspfleet setup {host}`"]
    if sources:
        notes += filter(None, [_untested_version(LAYOUTS[host]), None if has_mcp() else MCP_REMEDY])
        state = "set up" if problems else "wired up"
        named = " and ".join(map(str, sources))
        yield "note" if problems else "ok", one_line(f"{host}: {state} in {named}; {_last_hook(host)}")
    yield from (("problem", one_line(f"{host}: {each}")) for each in problems)
    yield from (("note", one_line(f"{host}: {each}")) for each in notes)


def _untested_version(layout: HostSettingsLayout) -> str | None:
    advice = "Make an edit that breaks something, and see that the agent is told"
    if not layout.tested_majors:
        return f"lspfleet follows its documentation, but has never been run with it. {advice}"
    if not (program := layout.installed_program):
        return None
    with tolerating(OSError, subprocess.SubprocessError):
        said = subprocess.check_output(
            [program, "--version"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            timeout=_VERSION_SECONDS,
        )
        version = version_in(said.decode(errors="replace"))
        if version and int(version.partition(".")[0]) not in layout.tested_majors:
            tested = " and ".join(f"{each}.x" for each in layout.tested_majors)
            return f"it is version {version}, and lspfleet has been run only with {tested}. {advice}"
    return None


def _last_hook(host: str) -> str:
    with tolerating(OSError):
        seconds = max(time.time() - os.path.getmtime(Home().hook_stamp(host)), 0)
        unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), _UNITS[-1])
        return f"its last hook came {counted(int(seconds / size), unit)} ago"
    return "no hook has come yet"


def _cause(event: inspection.Row) -> str | None:
    match event["kind"]:
        case "evicted":
            return "evicted for the cap" if "max_servers" in event["detail"] else "evicted for memory"
        case "replaced" | "released" if event["conversation"]:
            is_never_kept = event["conversation"].startswith(("doctor:", "stdio:"))
            return None if is_never_kept else "replaced or released by its conversation"
        case kind:
            return {
                "reaped": "closed when idle",
                "killed": "killed for its size",
                "crashed": "lost in a crash",
            }.get(kind)


def _cold_starts() -> Iterator[Finding]:
    try:
        events = inspection.events(10_000)
    except FleetError as error:
        yield "note", f"{error}. The next coordinator will rebuild it"
        return
    ended: dict[tuple[str, str], tuple[str, datetime]] = {}
    restarts: dict[str, list[tuple[str, str]]] = collections.defaultdict(list)
    for event in events:
        server = (event["server"], event["root"])
        at = datetime.fromisoformat(event["at"])
        if cause := _cause(event):
            ended[server] = cause, at
        elif event["kind"] == "spawned" and server in ended:
            cause, since = ended.pop(server)
            if at - since < _SOON and datetime.now(UTC) - at < timedelta(days=1):
                restarts[cause].append(server)
    for cause, servers in restarts.items():
        if len(servers) >= _REPEATED:
            [((name, root), _)] = collections.Counter(servers).most_common(1)
            worst = one_line(f"{name} in {root}")
            finding = f"{len(servers)} cold starts in the last day came after a server was {cause}"
            yield "note", f"{finding}, most for {worst}.\n{_REMEDIES[cause]}"
