"""What an edit may have done to a linter's findings in files that it did not write.

A linter cannot be shown its old config, or a file that is gone. So no finding there is a proof, and a finding
is only a doubt.
"""

import asyncio
import fnmatch
import os
import time
from collections.abc import Iterable, Mapping

from lspfleet.base.tolerance import tolerating
from lspfleet.config.launch import Launch
from lspfleet.files import manifests
from lspfleet.files.checkouts import is_within
from lspfleet.files.extends import with_bases
from lspfleet.files.ignores import source_files
from lspfleet.files.paths import folder_and_parents
from lspfleet.findings import matching
from lspfleet.printable import named
from lspfleet.protocol.results import Diagnostic
from lspfleet.protocol.worker_messages import BLIND
from lspfleet.workers.check.baseline import Baseline
from lspfleet.workers.check.diagnostics import is_unresolved_import
from lspfleet.workers.check.jobs import Gaps
from lspfleet.workers.check.sweep import Sweep
from lspfleet.workers.linting.linter import Linter
from lspfleet.workers.linting.linters import Linters

# The job, and those of the projects that use its files, wait for this.
_LONGEST_SECONDS = 20
_SEE = "Run `lspfleet check` on it"

# By path, the lines at which a finding may be new, or None for all.
_Suspects = Mapping[str, list[int] | None]


def look(linters: Linters, sweep: Sweep) -> asyncio.Task[Gaps] | None:
    """The sweep must be done. None if the edit can have had no such effect."""
    configs = {each: _changed_configs(each.launch, sweep.baseline) for each in linters.members}
    if any(configs.values()) or (configs and _lost_imports(sweep)):
        return asyncio.create_task(_gaps(linters, sweep, configs))
    return None


async def _gaps(linters: Linters, sweep: Sweep, changed_configs: Mapping[Linter, list[str]]) -> Gaps:
    gaps = Gaps()
    changed = sweep.baseline.changed
    deadline = time.monotonic() + _LONGEST_SECONDS
    for linter, configs in changed_configs.items():
        suspects: _Suspects
        if configs:
            suspects = dict.fromkeys(await asyncio.to_thread(_governed, linter.launch, configs))
            cause = f"{_names(configs)} changed"
        else:
            suspects = _lost_imports(sweep)
            cause = f"{_names(path for path, edit in changed.items() if None in edit)} came or went"
        paths = sorted(filter(linter.takes, suspects))
        # One at a time, so that another edit's own files need not wait behind them all.
        for index, path in enumerate(paths):
            review = linters.by_one(linter, path, sweep.baseline)
            await review.wait(deadline - time.monotonic())
            if not (verdict := review.verdicts().get(path)):
                continue
            if verdict.trouble:
                gaps[verdict.trouble] = dict.fromkeys(configs or [path], BLIND)
                break
            if verdict.is_late:
                reason = f"{linter.name} has had no time for it since {cause}. {_SEE}"
                gaps[reason] = dict.fromkeys(paths[index:], "")
                break
            # What is new in a written file is reported as that.
            untold = [e for e in verdict.whole.diagnostics if not (path in changed and e in verdict.new)]
            checked = sweep.faulty[path].diagnostics if path in sweep.faulty else []
            if any(_touches(each, suspects[path]) for each in linters.beyond(untold, checked)):
                reason = f"{linter.name} finds errors that may be new, since {cause}. {_SEE}"
                gaps.setdefault(reason, {})[path] = matching.mark(verdict.whole)
    return gaps


def _touches(finding: Diagnostic, lines: list[int] | None) -> bool:
    return lines is None or any(finding["line"] <= each <= finding["end_line"] for each in lines)


def _names(paths: Iterable[str]) -> str:
    return named(sorted(map(os.path.basename, paths)))


def _lost_imports(sweep: Sweep) -> _Suspects:
    """The checker has shown which imports no longer lead where they did."""
    verdicts = sweep.verdicts if sweep.baseline.has_absent_files else {}
    return {
        path: lines
        for path, found in verdicts.items()
        if isinstance(found, list) and path not in sweep.baseline.changed
        if (lines := [each["line"] for each in found if is_unresolved_import(each)])
    }


def _is_config(launch: Launch, path: str) -> bool:
    return any(fnmatch.fnmatchcase(os.path.basename(path), each) for each in launch.server.restart_on)


def _changed_configs(launch: Launch, baseline: Baseline) -> list[str]:
    """With the files that they extend or import."""
    folders = folder_and_parents(launch.root)
    edits = baseline.input_edits
    bases = with_bases([f"{folder}/{name}" for folder in folders for name in launch.server.configured_by])
    return [
        path
        for path in {*baseline.changed_inputs, *baseline.changed}
        if _is_config(launch, path) or path in bases
        if path not in edits
        or _meaning(launch, path, edits[path].old) != _meaning(launch, path, edits[path].new)
    ]


def _meaning(launch: Launch, path: str, text: str | None) -> object:
    """What the linter makes of a config. It differs between two texts only if the findings may."""
    with tolerating(ValueError):
        if path.endswith(".toml"):
            return launch.support.config_meaning(launch.name, path, manifests.parse_toml(text or ""))
    return text


def _governed(launch: Launch, configs: list[str]) -> list[str]:
    folders = [os.path.dirname(each) if _is_config(launch, each) else launch.root for each in configs]
    return [
        path
        for path in source_files(launch.root)
        if any(is_within(path, each) for each in folders)
        and not any(is_within(path, each) for each in launch.excluded)
    ]
