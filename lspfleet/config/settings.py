"""Reading config.toml over the built-in catalog."""

import functools
import math
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.checks.tools import CheckTool
from lspfleet.config import memory, migrations
from lspfleet.config.catalog import GENERAL_VALUES, Language, ServerEntry, UserProjectSettings
from lspfleet.config.detection import LanguageDetector
from lspfleet.config.validation import GUARDS, ConfigValidator, merge, suggestion
from lspfleet.errors import BadRequest
from lspfleet.files import stamps
from lspfleet.languages import catalog as built_in_catalog

MAX_CONFIG_BYTES = 2**20
# This guard holds even in a file that cannot be parsed.
_DISTRUSTS_PROJECTS = re.compile(rb"(?im)^[^#\n]*project.?servers?\W*false")

Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Mebibytes = Annotated[float, Meta(gt=0, le=2**40)]


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """The keys of config.toml. The first three are derived from memory where the file lacks them."""

    max_servers: int
    memory_budget_mib: Mebibytes
    max_server_mib: Mebibytes
    when_full: Literal["wait", "overflow"] = "wait"
    idle_ttl_minutes: Annotated[float, Meta(ge=0, le=240)] = 1
    sweep_seconds: Seconds = 5
    owner_ttl_minutes: Annotated[float, Meta(gt=0, le=525_600)] = 30
    share_servers: bool = True
    share_worktrees: bool = False
    keep_warm: bool = True
    start_timeout_seconds: Seconds = 120
    pending_grace_seconds: Seconds = 30
    linger_seconds: Seconds = 60
    elsewhere_seconds: Seconds = 3600
    report_steps: bool = True
    block_stop: bool = True
    # `setup` has hosts wait somewhat longer than the most of this.
    stop_seconds: Annotated[float, Meta(gt=0, le=570)] = 45
    max_state_mib: Mebibytes = 1024
    project_servers: bool = True
    watch: Literal["auto", "scan"] = "auto"
    log_level: Literal["warning", "info", "debug"] = "info"
    languages: dict[str, Language] = {}
    servers: dict[str, ServerEntry] = {}
    tools: dict[str, CheckTool] = {}
    # By the path of a folder.
    projects: dict[str, UserProjectSettings] = {}


class Config(Struct, frozen=True):
    """The settings in force, with what follows from them and what was wrong in their file."""

    settings: Settings
    cap_origin: str
    # Languages whose servers the user has put in order, so that a project's preference does not count.
    ordered_by_user: frozenset[str]
    detector: LanguageDetector
    home: Home
    problems: tuple[str, ...] = ()
    # max_servers is "memory": only the budget and the hard limit count.
    admits_by_memory: bool = False
    # The keys that the user's file has.
    given: frozenset[str] = frozenset()

    def limits(self) -> dict[str, Any]:
        return {
            "max_servers": self.settings.max_servers,
            "max_servers_origin": self.cap_origin,
            "when_full": self.settings.when_full,
            "memory_budget_mib": round(self.settings.memory_budget_mib),
            "config_problems": list(self.problems),
        }


class ConfigFile:
    """The config in force. A file that cannot be parsed leaves the last good one in place."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._memory = memory.available()
        self._stamp = stamps.stamp(self._path)
        self._good = b""
        with tolerating(OSError, BadRequest):
            saved = Path(home.last_good_config).read_bytes()
            parse(saved, self._memory, home)
            self._good = saved
        self.config = self._load()

    def refresh(self) -> bool:
        """Read the file again if it has changed, and say whether it had."""
        stamp = stamps.stamp(self._path)
        if stamp == self._stamp:
            return False
        self._stamp = stamp
        self.config = self._load()
        return True

    def save_last_good(self) -> None:
        """Keep the config in force for a later coordinator, which may find the file broken."""
        with tolerating(OSError):
            draft = Path(self._home.last_good_config + ".part")
            draft.write_bytes(self._good)
            draft.replace(self._home.last_good_config)

    @functools.cached_property
    def _path(self) -> str:
        return self._home.config

    def _load(self) -> Config:
        data = b""
        try:
            data = self._read()
            config = parse(data, self._memory, self._home)
            self._good = data
            problems = config.problems
        except (BadRequest, OSError) as error:
            config = parse(self._good, self._memory, self._home)
            if _DISTRUSTS_PROJECTS.search(data):
                config = replace(config, settings=_with_guard_up(config.settings, "project_servers"))
            kept = "The last good config stays" if self._good else "The defaults stay"
            problems = (f"{error}. {kept} in force",)
        return replace(config, problems=tuple(f"{self._path}: {text}" for text in problems))

    def _read(self) -> bytes:
        try:
            with open(self._path, "rb") as file:
                return file.read(MAX_CONFIG_BYTES + 1)
        except (FileNotFoundError, NotADirectoryError):
            tolerated()
            return b""


def parse(data: bytes, host: memory.MemorySize, home: Home) -> Config:
    """Raises BadRequest only if no key can be read."""
    if len(data) > MAX_CONFIG_BYTES:
        raise BadRequest("the file is over the limit of 1 MiB")
    try:
        given = tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"it is not TOML in UTF-8: {error}") from None

    migrations.migrate(given)
    keys = frozenset(given)
    cap, origin, problems = _cap(asked := given.pop("max_servers", None), host)
    mib = (host.bytes or 24 * memory.GIB) / 2**20
    derived = {"max_servers": cap, "memory_budget_mib": mib / 4, "max_server_mib": mib / 2}
    defaults = derived | _built_in()
    validator = ConfigValidator()
    given = validator.valid(given, defaults, Settings) or {}
    _drop_unknown_values(given, validator)
    settings = _with_known_names(msgspec.convert(merge(defaults, given), Settings), validator)
    problems += tuple(f"{problem}. That key is ignored" for problem in validator.problems)
    for guard in sorted(validator.lost_guards):
        settings = _with_guard_up(settings, guard)
        problems += (f"until that is fixed, {guard} is {str(GUARDS[guard]).lower()} everywhere",)

    own = given.get("languages", {})
    # The user's languages come last, so that they can claim an extension from a built-in one.
    names = sorted(settings.languages, key=lambda name: "extensions" in own.get(name, ()))
    detector = LanguageDetector({name: settings.languages[name] for name in names})
    ordered = frozenset(name for name, entry in own.items() if "servers" in entry)
    return Config(
        settings, origin, ordered, detector, home, problems, admits_by_memory=asked == "memory", given=keys
    )


@functools.cache
def _built_in() -> dict[str, Any]:
    return built_in_catalog()


def _drop_unknown_values(given: dict[str, Any], validator: ConfigValidator) -> None:
    """Some fields name code of ours. There is code only for the values that the built-in catalog has."""
    for table, built_in in _built_in().items():
        for name, entry in given.get(table, {}).items():
            for key in sorted(GENERAL_VALUES.keys() & entry.keys()):
                known = {*GENERAL_VALUES[key], *(each[key] for each in built_in.values() if key in each)}
                if entry[key] not in known:
                    choices = ", ".join(sorted(filter(None, known)))
                    validator.reject(f"{table}.{name}.{key}", f"{entry.pop(key)!r} is not one of {choices}")


def _cap(given: object, host: memory.MemorySize) -> tuple[int, str, tuple[str, ...]]:
    if given == "memory":
        return memory.MOST_SERVERS, "as many as the memory budget allows", ()
    is_number = isinstance(given, int | float) and not isinstance(given, bool)
    if is_number and isinstance(given, int | float) and 1 <= given < math.inf and given == int(given):
        return int(given), "set in the config", ()
    cap = memory.derived_cap(host)
    warning = f"max_servers must be a positive whole number, not {given!r}. Using the derived cap of {cap}"
    return cap, f"derived from {host.origin}", () if given is None else (warning,)


def _with_known_names(settings: Settings, validator: ConfigValidator) -> Settings:
    """Without what names a server or a language that there is not."""

    def known(names: Iterable[str], place: str) -> list[str]:
        for name in (name for name in names if name not in settings.servers):
            validator.reject(place, f"there is no server {name!r}{suggestion(name, list(settings.servers))}")
        return [name for name in names if name in settings.servers]

    languages = {}
    for name, language in settings.languages.items():
        servers = known(language.servers, f"languages.{name}.servers")
        linters = known(language.linters, f"languages.{name}.linters")
        # With no server, its files would be passed over in silence.
        fallback = _built_in()["languages"].get(name, {}).get("servers", [])
        languages[name] = replace(language, servers=servers or fallback, linters=linters)
    settings = replace(settings, languages=languages)
    projects = {}
    for path, choices in settings.projects.items():
        if path.startswith(("/", "~/")) or path == "~":
            options = {
                name: choices.servers[name] for name in known(choices.servers, f"projects.{path}.servers")
            }
            checkers = known_checkers(choices.checkers, settings, validator, f"projects.{path}.checkers")
            projects[path] = replace(choices, servers=options, checkers=checkers)
        else:
            validator.reject(
                f"projects.{path}", "the path must begin with / or ~/", msgspec.to_builtins(choices)
            )
    return replace(settings, projects=projects)


def _with_guard_up(settings: Settings, guard: str) -> Settings:
    if guard == "project_servers":
        return replace(settings, project_servers=False)

    def confined(entries: dict[str, Any]) -> dict[str, Any]:
        return {name: replace(entry, confine=True) for name, entry in entries.items()}

    projects = {
        path: replace(each, servers=confined(each.servers)) for path, each in settings.projects.items()
    }
    return replace(settings, servers=confined(settings.servers), projects=confined(projects))


def known_checkers(
    checkers: dict[str, str], settings: Settings, validator: ConfigValidator, place: str
) -> dict[str, str]:
    """Those that name a language, and one of its servers."""
    kept = {}
    for language, server in checkers.items():
        if language not in settings.languages:
            hint = suggestion(language, list(settings.languages))
            validator.reject(place, f"there is no language {language!r}{hint}")
        elif server not in (known := settings.languages[language].servers):
            validator.reject(f"{place}.{language}", f"{server!r} is not one of {', '.join(known)}")
        else:
            kept[language] = server
    return kept
