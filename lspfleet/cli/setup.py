"""lspfleet setup."""

import difflib
import os
import shlex
import shutil
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lspfleet.agents import registration
from lspfleet.agents.wiring import documents, plugins
from lspfleet.agents.wiring.layouts import LAYOUTS
from lspfleet.base.home import Home
from lspfleet.cli.frontends import MCP_REMEDY, has_mcp
from lspfleet.cli.servers import offers
from lspfleet.config.settings import ConfigFile
from lspfleet.errors import BadRequest
from lspfleet.printable import many_lines, one_line
from lspfleet.writing import signals, transaction
from lspfleet.writing.steps import Write, folders_for

_FIRST_CONFIG = """\
# A model often thinks for over a minute between edits, and a cold start costs seconds.
idle_ttl_minutes = 10
# Admit servers by the memory that each is measured to need.
max_servers = "memory"
# One server takes all worktrees of a repository, where it can keep them apart.
share_worktrees = true
"""
# Its files lie anywhere, so the next call in any project clears up after a setup that was killed.
_JOURNAL_ROOT = "/"


class _Rewrite(NamedTuple):
    """A file's text before and after `setup`. None means that there is no file."""

    path: Path
    old: str | None
    new: str | None


def run(arguments: Namespace) -> int:
    host = arguments.host
    is_plugin = arguments.plugin is not None
    command = None if arguments.remove else _own_command(portable=arguments.project or is_plugin)
    if is_plugin:
        entries = _plugin_entries(host, command, Path(arguments.plugin).absolute())
    else:
        entries = registration.entries(host, command, project=arguments.project)
    notes: list[str] = []
    if os.path.isdir(Home().journals) and not arguments.dry_run:
        with signals.put_off():
            notes += transaction.recover(Home(), [_JOURNAL_ROOT])
    # Every file is read and understood before the first is written.
    rewrites = [_plan(entry, notes) for entry in entries]
    if command and not os.path.lexists(config := Home().config):
        rewrites.append(_Rewrite(Path(config), None, _FIRST_CONFIG))
        notes.append("There was no lspfleet config, so one is made with the settings that suit agents.")
    if command and not has_mcp():
        notes.append(f"Note: {MCP_REMEDY}.")
    if command and not is_plugin:
        notes += offers(os.getcwd(), ConfigFile(Home()).config)
    if command and is_plugin:
        folder = shlex.quote(os.path.abspath(arguments.plugin))
        notes.append(f"To install it, run: {plugins.PACKAGINGS[host].install.format(folder)}")
    if command and LAYOUTS[host].needs_trust:
        notes.append("Codex runs a new or changed hook only once you trust it: start Codex and run /hooks.")

    rewrites = [each for each in rewrites if each.old != each.new]
    for path, old, new in rewrites:
        name = one_line(str(path))
        lines = [(text or "").splitlines() for text in (old, new)]
        diff = difflib.unified_diff(lines[0], lines[1], name, name, n=1, lineterm="")
        print(many_lines("\n".join(diff)), end="\n\n")
    if rewrites and not arguments.dry_run:
        _write(rewrites, f"lspfleet setup {host}")
    done = "Done." if is_plugin else "Done. It takes effect when the agent next starts."
    done = "Nothing was written." if arguments.dry_run else done
    print(*map(one_line, notes), done if rewrites else "Nothing to change.", sep="\n")
    return 0


def _own_command(*, portable: bool) -> list[str]:
    """Other machines share a project's files, so those get the bare name if it finds this install."""
    script = Path(sys.executable).with_name("lspfleet")
    found = shutil.which("lspfleet")
    if os.path.basename(sys.argv[0]) == "lspfleet":
        script = Path(sys.argv[0]).absolute()
    if not script.exists():
        return [sys.executable, "-P", "-m", "lspfleet"]
    return ["lspfleet" if portable and found and script.samefile(found) else str(script)]


def _plugin_entries(host: str, command: list[str] | None, folder: Path) -> list[registration.SettingsFile]:
    if host not in plugins.PACKAGINGS:
        raise BadRequest(f"--plugin is for {', '.join(plugins.PACKAGINGS)}. For {host}, leave it out")
    files = plugins.files(host, command or ["lspfleet"])
    # Its files are replaced whole, so they must not be those of anything else.
    [script] = [folder / name for name in files if name.endswith(plugins.SCRIPT)]
    is_ours = script.is_file() and f" hook {host} ".encode() in script.read_bytes()

    def revise(text: str, old: str | None) -> tuple[str | None, str]:
        if old is not None and not is_ours:
            raise ValueError(f"it is no part of a plugin that lspfleet wrote for {host}")
        return text if command else None, ""

    return [registration.SettingsFile(folder / name, partial(revise, text)) for name, text in files.items()]


def _plan(entry: registration.SettingsFile, notes: list[str]) -> _Rewrite:
    try:
        old = documents.text_of(entry.path)
        new, note = entry.revise(old)
    except documents.FAULTS as error:
        raise BadRequest(f"{entry.path} cannot be changed safely: {error}. Nothing was written") from None
    notes += filter(None, [note])
    return _Rewrite(entry.path, old, new)


def _write(rewrites: list[_Rewrite], title: str) -> None:
    """Through any symlink, since dotfiles are often linked."""

    def encoded(text: str | None) -> bytes | None:
        return None if text is None else text.encode(errors="backslashreplace")

    writes = [Write(os.path.realpath(path), encoded(old), encoded(new)) for path, old, new in rewrites]
    with signals.put_off():
        transaction.commit(
            Home(), _JOURNAL_ROOT, title, [*folders_for([each.path for each in writes]), *writes]
        )
