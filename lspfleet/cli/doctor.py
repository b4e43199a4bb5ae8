"""lspfleet doctor."""

import collections
import itertools
import os
import shutil
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lspfleet import sandbox
from lspfleet.agents.wiring import health
from lspfleet.agents.wiring.layouts import LAYOUTS
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.cli import why
from lspfleet.cli.frontends import MCP_REMEDY, has_mcp
from lspfleet.cli.servers import existing_folder
from lspfleet.client import inspection
from lspfleet.client.blocking import Fleet, connect
from lspfleet.config.readers import language_of
from lspfleet.config.settings import Config, ConfigFile
from lspfleet.confinement import launcher
from lspfleet.errors import FleetError
from lspfleet.files import sources
from lspfleet.files.ignores import source_files
from lspfleet.printable import counted, many_lines, one_line, shown_path
from lspfleet.version import VERSION
from lspfleet.writing import journal

_MOST_FILES = 20_000
_MOST_ROOTS_PER_LANGUAGE = 3
_MOST_SAMPLES = 12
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

Finding = tuple[str, str]


def run(arguments: Namespace) -> int:
    folder = existing_folder(arguments.folder)
    config = ConfigFile(Home()).config
    failed = False
    fleet = inspection.status()
    if fleet["sandbox"]:
        state = "running" if fleet["running"] else "not running"
        trial: Iterable[Finding] = [
            ("problem", f"no server was tried. The fleet is {state}, and {fleet['sandbox']}")
        ]
    else:
        # The events come first, since our own starts would be among them.
        trial = itertools.chain(_coordinator(fleet), _cold_starts(), _servers(folder, config))
    for verdict, text in itertools.chain(_settings(config), _confinement(config), trial, _hosts(folder)):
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


def _hosts(folder: str) -> Iterator[Finding]:
    for host, layout in LAYOUTS.items():
        sources, problems, notes = health.examine(host, Path(folder))
        if not (sources or problems or notes) and shutil.which(layout.program):
            notes = [f"it is installed, but not set up. Run `lspfleet setup {host}`"]
        if sources and not has_mcp():
            notes.append(MCP_REMEDY)
        if sources:
            state = "set up" if problems else "wired up"
            named = " and ".join(map(str, sources))
            yield "note" if problems else "ok", one_line(f"{host}: {state} in {named}; {_last_hook(host)}")
        yield from (("problem", one_line(f"{host}: {each}")) for each in problems)
        yield from (("note", one_line(f"{host}: {each}")) for each in notes)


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


def _servers(folder: str, config: Config) -> Iterator[Finding]:
    # One file from each folder is enough to find the roots.
    samples: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for path in itertools.islice(source_files(folder), _MOST_FILES):
        language = language_of(path, config)
        if language and os.path.dirname(path) not in samples.get(language, ()):
            with tolerating(FleetError):  # such a file says nothing of its server
                data = sources.read_bytes(path)
                sources.decode(data, config.settings.languages[language].support.encoding_of(data))
                samples[language][os.path.dirname(path)] = path
    if not samples:
        yield (
            "note",
            f"{one_line(folder)} has no readable file of a language in the catalog, so no server was tried",
        )
    try:
        with connect("lspfleet-doctor", detached=sandbox.hides_coordinator(Home())) as fleet:
            for language, files in samples.items():
                verdict = "note" if config.settings.languages[language].optional else "problem"
                groups, refused = fleet.groups(*files.values())
                yield from (("problem", one_line(e)) for e in refused.warnings if e not in config.problems)
                for file in refused.files[:1]:
                    yield verdict, f"{language}: {one_line(shown_path(file.path, folder))}: {file.reason}"
                for paths in list(groups.values())[:_MOST_ROOTS_PER_LANGUAGE]:
                    yield _try(fleet, language, paths[:_MOST_SAMPLES], folder)
                    yield from _loosened(paths[0], config)
    except FleetError as error:
        yield "problem", str(error)


def _loosened(path: str, config: Config) -> Iterator[Finding]:
    """The servers for this file that the user has confined less than the others."""
    for name, how in why.chosen_for(os.path.realpath(path), config)[0].confinement.items():
        if not (launcher.obstacle() or how == launcher.mechanism().name):
            yield "note", one_line(f"{name} is confined by {how}")


def _try(fleet: Fleet, language: str, paths: list[str], folder: str) -> Finding:
    began = time.monotonic()
    chat = fleet.conversation(f"doctor:{os.getpid()}")
    [file], lacks = chat.check(paths[0]).files, None
    seconds = time.monotonic() - began
    if file.status in ("checked", "unconfirmed"):
        others = chat.check(*paths[1:]).files if paths[1:] else []
        file = next((each for each in (file, *others) if each.blind), file)
        with tolerating(FleetError):
            lacks = chat.outlook(file.path).lacks
    chat.dispose()  # a detached runner would keep it
    name = one_line(shown_path(file.path, folder))
    if lacks:
        return "problem", one_line(f"{language}: {lacks}")
    if file.status == "checked":
        return "ok", f"{language}: {file.server} checked {name} in {seconds:.1f} s"
    return (
        "note" if file.status == "unconfirmed" else "problem",
        f"{language}: {name} is {file.status}: {file.reason}",
    )
