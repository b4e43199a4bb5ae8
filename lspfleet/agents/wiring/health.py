"""Whether a host would really call lspfleet in a folder, going by its settings."""

import copy
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lspfleet.agents.wiring import codex_trust, documents, hook_tables, plugins, scripts
from lspfleet.agents.wiring.documents import lookup
from lspfleet.agents.wiring.hook_tables import RegisteredHook
from lspfleet.agents.wiring.layouts import LAYOUTS, SettingsPath
from lspfleet.base.tolerance import tolerated
from lspfleet.files import checkouts


class WiringHealth(NamedTuple):
    """What `doctor` says about one host."""

    # The files and folders that register lspfleet.
    sources: list[Path]
    # What keeps it from working, and what only limits it.
    problems: list[str]
    notes: list[str]


def examine(host: str, folder: Path) -> WiringHealth:
    return _WiringCheck(host, folder).run()


class _WiringCheck:
    """Reads one host's settings for the user and for a project, and collects what is wrong."""

    def __init__(self, host: str, folder: Path) -> None:
        self._host = host
        self._layout = LAYOUTS[host]
        self._health = WiringHealth([], [], [])
        # None stands for the user. A later one overrides an earlier one.
        self._scopes: list[Path | None] = [None]
        top = Path(checkouts.top_of(str(folder)) or folder)
        for project in dict.fromkeys((top, folder)):
            if self._layout.hooks.path(project) != self._layout.hooks.path(None):
                self._scopes.append(project)

    def run(self) -> WiringHealth:
        for scope in self._scopes:
            (self._examine_script if self._layout.has_script else self._examine_hooks)(scope)
        if len(self._health.sources) > 1 and not self._layout.has_script:
            self._health.notes.append("it is set up twice, so each event may cost two hooks. Remove one")
        self._examine_plugin()
        if self._health.sources:
            self._examine_switches()
        sources, problems, notes = self._health
        return WiringHealth(sources, list(dict.fromkeys(problems)), list(dict.fromkeys(notes)))

    def _remedy(self, scope: Path | None) -> str:
        return f"Run `lspfleet setup {self._host}" + (f" --project` in {scope}" if scope else "`")

    def _content(self, place: SettingsPath, path: Path) -> dict[str, Any]:
        try:
            return documents.parse(place, documents.text_of(path))
        except documents.FAULTS as error:
            self._unreadable(path, error)
            return {}

    def _unreadable(self, path: Path, error: Exception) -> None:
        """A file that does not name lspfleet is no concern of ours."""
        if b"lspfleet" in documents.bytes_or_nothing(path):
            self._health.problems.append(f"{path} cannot be read: {error}")
        else:
            tolerated(error)

    def _settings(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        """In the order in which they override each other."""
        place = self._layout.settings or self._layout.hooks
        for scope in self._scopes:
            path = place.path(scope)
            local = [path.with_suffix(".local.json")] if scope and self._layout.has_local_settings else []
            yield from ((each, self._content(place, each)) for each in (path, *local))

    def _setting(self, *keys: str) -> tuple[Any, Path | None]:
        given = [(lookup(content, *keys), path) for path, content in self._settings()]
        return next((each for each in reversed(given) if each[0] is not None), (None, None))

    def _require_program(self, words: list[str] | None, remedy: str) -> None:
        if words and not shutil.which(words[0]):
            missing = "does not exist or cannot be run" if "/" in words[0] else "is not on PATH"
            self._health.problems.append(f"it runs {words[0]}, which {missing}. {remedy}")

    def _outdated(self, path: Path, remedy: str) -> None:
        self._health.notes.append(
            f"{path} is not as this version writes it, so reports may be missing. {remedy}"
        )

    def _examine_hooks(self, scope: Path | None) -> None:
        path = self._layout.hooks.path(scope)
        remedy = self._remedy(scope)
        content = self._content(self._layout.hooks, path)
        if not (hooks := hook_tables.our_hooks(content)):
            return
        self._health.sources.append(path)
        for hook in hooks:
            self._require_program(hook.program, remedy)
        program = next(filter(None, (hook.program for hook in hooks)), ["lspfleet"])
        try:
            hook_tables.register(self._host, program, renewed := copy.deepcopy(content))
        except documents.FAULTS as error:
            self._unreadable(path, error)
            return
        if _without_forwarders(renewed) != _without_forwarders(content):
            self._outdated(path, remedy)
        elif narrowed := [hook.event for hook in hooks if hook.is_narrowed]:
            self._health.notes.append(f"the matcher of {narrowed[0]} in {path} hides what other tools write")
        elif renewed != content:
            self._health.notes.append(f"the hooks in {path} take longer than they need to. {remedy}")
        self._examine_trust(hooks, str(path))
        self._examine_disabled([hook.command for hook in hooks])
        self._examine_mcp(remedy)

    def _examine_mcp(self, remedy: str) -> None:
        if not (place := self._layout.mcp):
            return
        contents = (self._content(place, place.path(scope)) for scope in self._scopes)
        servers = [
            each for content in contents if (each := lookup(content, self._layout.mcp_table, "lspfleet"))
        ]
        if not servers:
            self._health.notes.append(f"it has hooks, but not the MCP tools. {remedy}")
        elif lookup(servers[-1], "enabled") is False:
            self._health.notes.append("lspfleet's MCP server is turned off in its settings")
        elif isinstance(program := lookup(servers[-1], "command"), str):
            self._require_program([program], remedy)

    def _examine_script(self, scope: Path | None) -> None:
        path = self._layout.hooks.path(scope)
        remedy = self._remedy(scope)
        try:
            text = documents.text_of(path) or ""
            if not (program := scripts.program_in(text)):
                return
            is_current = scripts.script(self._host, program, text) == text
        except documents.FAULTS as error:
            self._unreadable(path, error)
            return
        self._health.sources.append(path)
        self._require_program(program, remedy)
        if not is_current:
            self._outdated(path, remedy)

    def _examine_plugin(self) -> None:
        if not (folder := plugins.installed_copy(self._host)):
            return
        packaging = plugins.PACKAGINGS[self._host]
        catalog = folder.parents[1].name
        keys = [key.format(catalog) for key in packaging.on_switch]
        is_on = self._setting(*keys)[0] if keys else plugins.is_enabled_in(folder, self._scopes[-1])
        if is_on is None:  # the host keeps a copy for a while after it is uninstalled
            return
        if self._health.sources:
            if is_on:
                self._health.notes.append("its plugin's hooks stand aside for those in its settings")
            return
        self._health.sources.append(folder)
        if not is_on:
            self._health.problems.append("the plugin is installed, but not enabled")
        remedy = f"Write it with `lspfleet setup {self._host} --plugin FOLDER`, and install it again"
        script = documents.bytes_or_nothing(folder / plugins.SCRIPT).decode(errors="replace")
        program = plugins.program_in(script)
        self._require_program(program, remedy)
        content = self._content(self._layout.hooks, folder / plugins.HOOKS_FILE)
        if script != plugins.script(self._host, program) or content != plugins.hooks(self._host):
            self._outdated(folder, remedy)
        hooks = list(hook_tables.all_hooks(content))
        self._examine_trust(hooks, f"lspfleet@{catalog}:{plugins.HOOKS_FILE}")

    def _examine_trust(self, hooks: list[RegisteredHook], source: str) -> None:
        if not self._layout.needs_trust:
            return
        _, config = next(self._settings())
        if skipped := [hook.event for hook in hooks if not codex_trust.will_run(hook, source, config)]:
            self._health.problems.append(
                f"it skips the hooks that you have not trusted or have turned off: {', '.join(skipped)}."
                " Start Codex and run /hooks"
            )

    def _examine_disabled(self, commands: list[str]) -> None:
        for path, content in self._settings() if (keys := self._layout.disabled_list) else ():
            if isinstance(listed := lookup(content, *keys), list) and any(
                each in listed for each in commands
            ):
                self._health.problems.append(f"{'.'.join(keys)} in {path} turns lspfleet's hooks off")

    def _examine_switches(self) -> None:
        for keys, off in self._layout.off_switches:
            value, path = self._setting(*keys)
            if value is off:
                self._health.problems.append(f"{'.'.join(keys)} in {path} turns all hooks off")


def _without_forwarders(content: dict[str, Any]) -> dict[str, Any]:
    plain = copy.deepcopy(content)
    for hook in hook_tables.our_hooks(plain):
        hook.entry["command"] = hook_tables.without_forwarder(hook.command)
    return plain
