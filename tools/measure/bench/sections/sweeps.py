"""The whole report on a changed signature in a large project, beside the checker's own command line."""

import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

import lspfleet
from lspfleet.base import processes
from measure import corpora
from measure.accuracy.verdicts import CHECKERS, Error, run_checker
from measure.bench import gauges
from measure.bench.run import Run
from measure.samples import ms, percentile, ratios, timed
from measure.scratch import scratch_fleet
from measure.tables import at_most_times, figure, target, targets
from support.projects import use_server

_PATIENCE = {"wait": 600, "timeout": 3600}
_CHECKS_BESIDE = 30
_RETRIES = 5


class Project(NamedTuple):
    copy: Callable[[Path], Path]
    # Each round gives the next of these functions one more parameter, and fixes nothing.
    functions: list[tuple[str, str]]
    parameter: str
    small_file: str


_DJANGO = Project(
    corpora.django,
    [
        ("django/utils/crypto.py", "get_random_string"),
        ("django/utils/encoding.py", "force_bytes"),
        ("django/utils/module_loading.py", "import_string"),
        ("django/utils/text.py", "capfirst"),
        ("django/utils/encoding.py", "force_str"),
        ("django/utils/functional.py", "partition"),
        ("django/utils/hashable.py", "make_hashable"),
    ],
    "extra, ",
    "django/utils/termcolors.py",
)
_VIEM = Project(
    corpora.viem,
    [
        ("src/utils/address/isAddressEqual.ts", "isAddressEqual"),
        ("src/utils/data/size.ts", "size"),
        ("src/utils/data/concat.ts", "concatHex"),
        ("src/utils/data/slice.ts", "sliceHex"),
        ("src/utils/address/getAddress.ts", "getAddress"),
    ],
    "extra: symbol, ",
    "src/utils/wait.ts",
)
# The project, the target, and the number of rounds.
MATCHES = {
    "ty": (_DJANGO, 0.25, 5),
    "pyright": (_DJANGO, 1, 1),
    "tsc": (_VIEM, 1, 3),
    "typescript-language-server": (_VIEM, 1, 1),
}


def measure(server: str, run: Run) -> Iterator[str]:
    project, times, rounds = MATCHES[server]
    with scratch_fleet() as box:
        root, chat = project.copy(box.folder / "project"), box.chat()
        use_server(box, server, root)
        first, *timed_ones, last = project.functions[: run.size(rounds, quick=1) + 2]
        chat.check(root / first[0], **_PATIENCE)
        worker = psutil.Process(box.servers()[0]["worker_pid"])
        own = [psutil.Process(lspfleet.status()["coordinator_pid"]), worker]
        before_mib = gauges.pss_mib(processes.descendants(worker))

        def change(path: str, name: str) -> lspfleet.Report:
            with chat.edit(root / path, **_PATIENCE) as edit:
                header = rf"\b(?:def|function) {name}\("
                (root / path).write_text(
                    re.sub(header, rf"\g<0>{project.parameter}", (root / path).read_text())
                )
            return edit.report

        cold_seconds, _ = timed(change, *first)
        errors = run_checker(CHECKERS[server], root)
        ours, theirs, own_cpu, server_cpu = [], [], [], []
        for function in timed_ones:
            spent = gauges.cpu_seconds(own), _cpu_below(worker)
            seconds, report = timed(change, *function)
            ours.append(seconds)
            own_cpu.append(gauges.cpu_seconds(own) - spent[0])
            server_cpu.append(_cpu_below(worker) - spent[1])
            earlier, (seconds, errors) = errors, timed(run_checker, CHECKERS[server], root)
            theirs.append(seconds)
            said, new = _said(report, root), _new(earlier, errors, function[0])
            # Some of ty's errors come and go from run to run of its command line.
            for _ in range(_RETRIES if server == "ty" else 0):
                new &= _new(earlier, run_checker(CHECKERS[server], root), function[0]) if new - said else new
            if said != new:
                print(
                    f"{server}, {function[1]}: only we have {said - new}, and miss {new - said}",
                    file=sys.stderr,
                )
            run.judge(bool(report.elsewhere_complete) and said == new)
        after_mib = gauges.pss_mib(processes.descendants(worker))

        other = box.chat("other")
        alone = _checks(other, root / project.small_file, lambda: False)
        with ThreadPoolExecutor(1) as pool:
            sweep = pool.submit(change, *last)
            beside = _checks(other, root / project.small_file, sweep.done)
            chat.settle()
    usual, rare, longest = (
        each - median(alone) for each in (median(beside), percentile(beside, 90), max(beside))
    )
    share = median(ratios(own_cpu, server_cpu))
    yield targets(
        at_most_times("the whole report, over the command line", ours, theirs, times),
        target(
            "a `check` beside it waits longer",
            "at most 300 ms",
            f"{ms(longest)}; median {ms(usual)}, 90th percentile {ms(rare)}",
            met=longest <= 0.3,
        ),
        target("our CPU, over the server's", "under 15%", f"{share:.1%}", met=share < 0.15),
        figure("the first report, with no sweep before it", ms(cold_seconds)),
        figure("the server's memory, before and after sweeps", f"{before_mib:,.0f} and {after_mib:,.0f} MiB"),
    )


def _cpu_below(worker: psutil.Process) -> float:
    return gauges.cpu_seconds(processes.descendants(worker)) + sum(worker.cpu_times()[2:4])


def _checks(chat: lspfleet.Conversation, file: Path, is_over: Callable[[], bool]) -> list[float]:
    chat.check(file, **_PATIENCE)
    seconds = []
    while len(seconds) < _CHECKS_BESIDE and not (seconds and is_over()):
        time.sleep(0.1)
        seconds.append(timed(chat.check, file, **_PATIENCE)[0])
    return seconds


def _said(report: lspfleet.Report, root: Path) -> set[tuple[str, int]]:
    return {
        (str(Path(each.path).relative_to(root)), each.line)
        for each in report.elsewhere
        if each.severity == "error"
    }


def _new(before: list[Error], after: list[Error], edited: str) -> set[tuple[str, int]]:
    """No line has moved."""
    old, now = (Counter(each[:4] for each in errors if each.path != edited) for errors in (before, after))
    return {(path, line) for path, line, *_ in now - old}
