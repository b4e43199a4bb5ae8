"""What the settings of an agent's host say about the files that the agent may read.

A rule by which the host would ask first counts as a denial, since our tools cannot ask.
"""

import fnmatch
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from glob import escape, glob
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from lspfleet.agents.wiring import documents
from lspfleet.agents.wiring.layouts import LAYOUTS, SettingsPath
from lspfleet.base.tolerance import tolerating
from lspfleet.files import jsonc
from lspfleet.files.checkouts import is_within
from lspfleet.files.manifests import strings, within

_READ_RULE = re.compile(r"\s*(?:Read|ReadFile|read_file)(?:\((.*)\))?\s*", re.DOTALL)
_READ_RULE_AMONG_WORDS = re.compile(r"\bRead\b(?:\([^)]*\))?")
_CLAUDE_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
_JSON = SettingsPath("", "", "settings.json", allows_comments=True)
_TOML = SettingsPath("", "", "settings.toml")


class HostPermissions:
    """The read rules of some hosts, for an agent in these folders that was started with these arguments."""

    def __init__(self, hosts: Iterable[str], folders: list[str], arguments: list[str]) -> None:
        # What the user has added to the workspace.
        self.added_folders: list[str] = []
        self._folders = folders
        self._arguments = arguments
        self._denials: list[Callable[[str], bool]] = []
        readers = {
            "claude-code": self._read_claude_code,
            "codex": self._read_codex,
            "cursor": self._read_cursor,
            "gemini": self._read_gemini,
            "opencode": self._read_opencode,
            "qwen": self._read_qwen,
        }
        for host in readers.keys() & set(hosts):
            readers[host]()
        for flag in ("--add-dir", "--include-directories"):
            self._add_folders(name for value in self._values_of(flag) for name in value.split(","))

    def denies(self, path: str) -> bool:
        return any(denial(path) for denial in self._denials)

    def _read_claude_code(self) -> None:
        managed = (
            glob(f"{escape(folder)}/managed-settings{end}")
            for folder in _CLAUDE_MANAGED
            for end in (".json", ".d/*.json")
        )
        files = [*self._files(LAYOUTS["claude-code"].hooks), *map(Path, itertools.chain(*managed))]
        tables = [(str(file.parent), _content(file)) for file in files]
        for given in self._values_of("--settings"):
            with tolerating(ValueError):
                is_inline = given.lstrip().startswith("{")
                table = jsonc.parse(given, allows_comments=True) if is_inline else _content(Path(given))
                tables.append((self._folders[0], table))
        for folder, table in tables:
            self._heed_permissions(table, folder)
            for path in strings(within(table, "sandbox.filesystem.denyRead", list)):
                self._deny_pattern("/" + path if path.startswith("/") else path, folder)
        for flag in ("--disallowedTools", "--disallowed-tools"):
            self._deny_rules(
                _READ_RULE_AMONG_WORDS.findall(" ".join(self._values_of(flag))), self._folders[0]
            )

    def _read_qwen(self) -> None:
        for file in self._files(LAYOUTS["qwen"].hooks):
            self._heed_permissions(table := _content(file), str(file.parent))
            self._heed_context(table, [".qwenignore", ".agentignore", ".aiignore"])

    def _read_gemini(self) -> None:
        for file in self._files(LAYOUTS["gemini"].hooks):
            self._heed_context(_content(file), [".geminiignore"])
            for policy in file.parent.glob("policies/*.toml"):
                for rule in within(_content(policy), "rule", list):
                    self._heed_gemini_policy(within(rule, "", dict))

    def _heed_gemini_policy(self, rule: dict[str, Any]) -> None:
        """Its pattern is for the arguments of the tool, as JSON."""
        if rule.get("decision") == "allow" or "read_file" not in strings(rule.get("toolName")):
            return
        with tolerating(re.error):
            pattern = re.compile(within(rule, "argsPattern", str))
            self._deny_spelling(
                lambda path: pattern.search(json.dumps({"file_path": path}, separators=(",", ":")))
            )

    def _read_codex(self) -> None:
        place = LAYOUTS["codex"].settings
        assert place
        tables = [_content(file) for file in (*self._files(place), Path("/etc/codex/requirements.toml"))]
        waiting = [name for table in tables for name in strings(table.get("default_permissions"))]
        for name in waiting:
            for profile in (
                within(within(table, "permissions", dict).get(name), "", dict) for table in tables
            ):
                waiting += [parent for parent in strings(profile.get("extends")) if parent not in waiting]
                for path in _denied_by_codex(within(profile, "filesystem", dict)):
                    self._deny_pattern("/" + path if path.startswith("/") else path, self._folders[0])
        for table in tables:
            for path in strings(within(table, "permissions.filesystem.deny_read", list)):
                self._deny_pattern("/" + path if path.startswith("/") else path, self._folders[0])

    def _read_opencode(self) -> None:
        """The last rule that fits a path decides, and * stands for any characters."""
        rules = [("*.env", "deny"), ("*.env.*", "deny"), ("*.env.example", "allow")]
        for folder, name in itertools.product(("", ".opencode/"), ("opencode.json", "opencode.jsonc")):
            place = SettingsPath("XDG_CONFIG_HOME", ".config", f"opencode/{name}", folder + name)
            files = [each for each in self._files(place) if not (folder and each == place.path(None))]
            rules += (rule for file in files for rule in _opencode_read_rules(_content(file)))

        def is_denied(path: str) -> bool:
            spellings = list(self._spellings(path))
            patterns = ((os.path.expanduser(pattern), action) for pattern, action in rules)
            fitting = [action for pattern, action in patterns if fnmatch.filter(spellings, pattern)]
            return bool(fitting) and fitting[-1] != "allow"

        self._denials.append(is_denied)

    def _read_cursor(self) -> None:
        place = SettingsPath("CURSOR_CONFIG_DIR", ".cursor", "cli-config.json", ".cursor/cli.json")
        for file in self._files(place):
            self._heed_permissions(_content(file), "/")
        self._heed_context({}, [".cursorignore"])

    def _heed_permissions(self, settings: dict[str, Any], folder: str) -> None:
        """Claude Code's form, which Qwen has too. The settings are in that `folder`."""
        for kind in ("deny", "ask"):
            self._deny_rules(strings(within(settings, f"permissions.{kind}", list)), folder)
        self._add_folders(strings(within(settings, "permissions.additionalDirectories", list)))

    def _heed_context(self, settings: dict[str, Any], ignore_files: list[str]) -> None:
        """Gemini's form, which Qwen has too."""
        self._add_folders(strings(within(settings, "context.includeDirectories", list)))
        for key in ("customIgnoreFilePaths", "customIgnoreFiles"):
            ignore_files = ignore_files + strings(within(settings, f"context.fileFiltering.{key}", list))
        for folder, name in itertools.product(self._folders, ignore_files):
            self._deny_ignored(
                folder,
                documents.bytes_or_nothing(Path(folder, name)).decode("utf-8-sig", "replace").splitlines(),
            )

    def _deny_rules(self, rules: list[str], settings_folder: str) -> None:
        for rule in filter(None, map(_READ_RULE.fullmatch, rules)):
            self._deny_pattern(rule[1] or "//**", settings_folder)

    def _deny_pattern(self, pattern: str, settings_folder: str) -> None:
        """As in .gitignore: from the root after //, from the home after ~/, and else from the workspace.

        One slash stands for the project, or for the folder of the settings, so both are denied.
        """
        if pattern.startswith("//"):
            bases = ["/"]
            pattern = pattern[1:]
        elif pattern.startswith("~/"):
            bases = [str(Path.home())]
            pattern = pattern[1:]
        elif pattern.startswith("/"):
            bases = [*self._folders, settings_folder]
        else:
            bases = self._folders
            pattern = pattern.removeprefix("./")
        for base in bases:
            self._deny_ignored(base, [pattern])
            # The rule may name a link, and the server what that leads to.
            literal, wildcard, rest = pattern.lstrip("/").partition("*")
            named, start = (
                os.path.split(os.path.join(base, literal)) if wildcard else (os.path.join(base, literal), "")
            )
            if os.path.realpath(named) != os.path.normpath(named):
                self._deny_ignored(
                    "/", [os.path.join(os.path.realpath(named), start + wildcard + rest).rstrip("/")]
                )

    def _deny_ignored(self, base: str, lines: list[str]) -> None:
        spec = GitIgnoreSpec([])
        for line in lines:
            with tolerating(ValueError):
                spec += GitIgnoreSpec.from_lines([line])
        self._denials.append(
            lambda path: is_within(path, base) and spec.match_file(os.path.relpath(path, base))
        )

    def _deny_spelling(self, fits: Callable[[str], object]) -> None:
        self._denials.append(lambda path: any(map(fits, self._spellings(path))))

    def _spellings(self, path: str) -> Iterator[str]:
        yield path
        yield from (os.path.relpath(path, folder) for folder in self._folders if is_within(path, folder))

    def _add_folders(self, names: Iterable[str]) -> None:
        for name in filter(None, names):
            self.added_folders.append(
                os.path.realpath(os.path.join(self._folders[0], os.path.expanduser(name)))
            )

    def _files(self, place: SettingsPath) -> Iterator[Path]:
        """The user's, and each folder's shared and local one."""
        yield place.path(None)
        for file in (place.path(Path(folder)) for folder in self._folders):
            yield from (file, file.with_suffix(f".local{file.suffix}"))

    def _values_of(self, flag: str) -> Iterator[str]:
        """Only Claude Code's lists of tools go on after their first word."""
        for index, word in enumerate(self._arguments):
            following = itertools.takewhile(
                lambda each: not each.startswith("-"), self._arguments[index + 1 :]
            )
            if word == flag:
                yield from following if "disallowed" in flag else itertools.islice(following, 1)
            elif word.startswith(f"{flag}="):
                yield word.partition("=")[2]


def _denied_by_codex(rules: dict[str, Any], folder: str = "") -> Iterator[str]:
    """A table of rules may stand for a folder. Those whose name begins with a colon are the workspace."""
    for name, access in rules.items():
        path = folder if name.startswith(":") else os.path.join(folder, name)
        if isinstance(access, dict):
            yield from _denied_by_codex(access, path)
        elif access in ("deny", "none") and path:
            yield path


def _content(file: Path) -> dict[str, Any]:
    """A host passes over a file that it cannot read, too."""
    with tolerating(*documents.FAULTS):
        return documents.parse(_TOML if file.suffix == ".toml" else _JSON, documents.text_of(file))
    return {}


def _opencode_read_rules(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each is a pattern and its effect. Version 1 has a table of them, and version 2 a list."""
    given = within(settings, "permission", dict).get("read")
    yield from [("*", given)] if isinstance(given, str) else within(given, "", dict).items()
    for rule in within(settings, "permissions", list):
        if fnmatch.fnmatchcase("read", within(rule, "action", str)):
            yield within(rule, "resource", str), within(rule, "effect", str)
