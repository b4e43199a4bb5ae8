"""lspfleet setup."""

import difflib
import os
import shlex
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lspfleet.agents import registration
from lspfleet.agents.wiring import documents, plugins
from lspfleet.agents.wiring.layouts import LAYOUTS
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.cli.frontends import MCP_REMEDY, has_mcp
from lspfleet.cli.servers import install_pin, this_process
from lspfleet.config.project import Project
from lspfleet.config.settings import ConfigFile
from lspfleet.errors import BadRequest
from lspfleet.files.paths import is_shared
from lspfleet.installing import needs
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
    is_plugin = arguments.plugin is not None
    hosts = [arguments.host] if arguments.host else _hosts_at_hand(arguments)
    command = None if arguments.remove else _own_command(portable=arguments.project or is_plugin)
    if is_plugin:
        entries = _plugin_entries(hosts[0], command, Path(arguments.plugin).absolute())
    else:
        entries = [
            e for host in hosts for e in registration.entries(host, command, project=arguments.project)
        ]
    notes: list[str] = []
    if os.path.isdir(Home().journals) and not arguments.dry_run:
        with signals.put_off():
            notes += transaction.recover(Home(), [_JOURNAL_ROOT])
    # Every file is read and understood before the first is written.
    rewrites = [_plan(entry, notes) for entry in entries]
    if command and not os.path.lexists(config := Home().config):
        rewrites.append(_Rewrite(Path(config), None, _FIRST_CONFIG))
        notes.append("There was no lspfleet config, so one is made with the settings that suit agents.")
    notes += _next_steps(hosts, arguments.plugin) if command else []

    rewrites = [each for each in rewrites if each.old != each.new]
    if hosts and not arguments.host:
        print(f"Found {', '.join(hosts)}.")
    for each in rewrites:
        print(_as_diff(each) if arguments.host or arguments.dry_run else _in_brief(each))
    if rewrites and not arguments.dry_run:
        _write(rewrites, f"lspfleet setup {' '.join(hosts)}")
    done = "Done." if is_plugin else "Done. It takes effect when the agent next starts."
    done = "Nothing was written." if arguments.dry_run else done
    print(*map(one_line, notes), done if rewrites else "Nothing to change.", sep="\n")
    if command and not is_plugin:
        _offer_servers(arguments)
    return 0


def _hosts_at_hand(arguments: Namespace) -> list[str]:
    """To remove lspfleet, those that have it. Or else those that are installed."""
    if arguments.plugin is not None:
        raise BadRequest(f"--plugin needs a host: {', '.join(plugins.PACKAGINGS)}")
    if arguments.remove:
        scope = Path.cwd() if arguments.project else None
        texts = {host: documents.bytes_or_nothing(each.hooks.path(scope)) for host, each in LAYOUTS.items()}
        return [host for host, text in texts.items() if b"lspfleet" in text]
    if found := [host for host, layout in LAYOUTS.items() if layout.installed_program]:
        return found
    raise BadRequest(f"no agent host is on the PATH. Install one, or name it: {', '.join(LAYOUTS)}")


def _next_steps(hosts: list[str], plugin: str | None) -> Iterator[str]:
    if not has_mcp():
        yield f"Note: {MCP_REMEDY}."
    if plugin is not None:
        folder = shlex.quote(os.path.abspath(plugin))
        yield f"To install it, run: {plugins.PACKAGINGS[hosts[0]].install.format(folder)}"
    if any(LAYOUTS[host].needs_trust for host in hosts):
        yield "Codex runs a new or changed hook only once you trust it: start Codex and run /hooks."


def _as_diff(rewrite: _Rewrite) -> str:
    name = one_line(str(rewrite.path))
    old, new = ((text or "").splitlines() for text in (rewrite.old, rewrite.new))
    return many_lines("\n".join(difflib.unified_diff(old, new, name, name, n=1, lineterm=""))) + "\n"


def _in_brief(rewrite: _Rewrite) -> str:
    action = "create" if rewrite.old is None else "delete" if rewrite.new is None else "change"
    return f"  {action} {one_line(str(rewrite.path))}"


def _offer_servers(arguments: Namespace) -> None:
    """Those that the project in this folder lacks, with one question for all."""
    config = ConfigFile(Home()).config
    folder = os.getcwd()
    projects = [Project(folder, each) for each in config.settings.languages.values()]
    if is_shared(folder) or not any(each.work_tree or each.is_marked for each in projects):
        return
    missing = needs.missing_servers(folder, config, this_process())
    for each in (each for each in missing if not each.pin):
        how = f"Run `{each.command}`" if each.command else "Put it on the PATH"
        print(one_line(f"This project needs {each.name}, which is not installed. {how}."))
    if not (pins := {each.name: each.pin for each in missing if each.pin}):
        return
    packages = ", ".join(name for each in pins.values() for name in each.pypi + each.npm)
    print(
        f"This project needs {packages}. lspfleet can install its own copy, and leave the project as it is."
    )
    if arguments.dry_run or not (arguments.yes or _is_confirmed()):
        print("Nothing was installed. To install, run `lspfleet setup --yes`.")
        return
    for name, pin in pins.items():
        install_pin(name, pin, config)


def _is_confirmed() -> bool:
    with tolerating(EOFError):
        return sys.stdin.isatty() and input("Install now? [Y/n] ").strip().lower() in ("", "y", "yes")
    return False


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
