"""Makes seeded renames and moves in real projects. Each must keep the verdict, and be reversible."""

import argparse
import collections
import random
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import lspfleet
from lspfleet.files.ignores import source_files
from measure import corpora
from measure.accuracy.verdicts import CHECKERS, run_checker
from measure.samples import ms, timed
from measure.scratch import scratch_fleet
from measure.tables import table
from support.projects import use_server
from support.sandbox import write

_PROJECTS = {
    "ty": corpora.trio,
    "pyright": corpora.httpx,
    "typescript-language-server": corpora.tanstack_query,
    "tsc": corpora.tanstack_query,
}
SOUND, REFUSED, NOT_REVERSED = "sound", "refused", "not reversed"
BROKE, BROKE_UNSAID = "changed the verdict, and said so", "changed the verdict in silence"
_OUTCOMES = SOUND, REFUSED, BROKE, BROKE_UNSAID, NOT_REVERSED
_TIMEOUT = 120

Action = Callable[..., lspfleet.Change]


class Trial:
    """Changes one project and restores it. The `truth` commands give its verdict, or else the checker."""

    def __init__(
        self, server: str, root: Path, chat: lspfleet.Conversation, seed: int, truth: list[str]
    ) -> None:
        self._truth = truth
        self.outcomes: collections.Counter[tuple[str, str]] = collections.Counter()
        self.seconds: dict[str, list[float]] = collections.defaultdict(list)
        self._server, self._root, self._chat, self._random = server, root, chat, random.Random(seed)
        self._tree = self._read()
        self._sources = [path for path in self._tree if path.suffix in (".py", ".ts")]
        self._verdict = self._ask_checker()

    def _read(self) -> dict[Path, bytes]:
        return {Path(path): Path(path).read_bytes() for path in source_files(str(self._root))}

    def _ask_checker(self) -> collections.Counter[str]:
        """The number of errors with each code. Their files and messages change with the names."""
        if self._truth:
            run = partial(subprocess.run, shell=True, cwd=self._root, capture_output=True)
            return collections.Counter(each for each in self._truth if run(each).returncode)
        projects = [["-p", str(each)] for each in sorted(self._root.glob("packages/*"))] or [[]]
        errors = {
            each for project in projects for each in run_checker(CHECKERS[self._server], self._root, *project)
        }
        return collections.Counter(each.code for each in errors)

    def rename(self) -> None:
        """Two in three are of a name in a file's outline, and the rest of any name."""
        symbols: list[lspfleet.Symbol] = []
        while not symbols:
            listed = self._chat.symbols(
                self._random.choice(self._sources), outline=self._random.random() < 2 / 3
            )
            symbols = [each for each in listed if _has_its_own_name(each)]
        symbol = self._random.choice(symbols)
        new = symbol.name + _suffix_for(symbol.name, symbol.path)

        def back(**options: object) -> lspfleet.Change:
            line = Path(symbol.path).read_text().split("\n")[symbol.line - 1]
            shifts = range(symbol.column - 1, len(line))
            column = next(each for each in shifts if line.startswith(new, each)) + 1
            return self._chat.rename(symbol.path, symbol.line, column, new_name=symbol.name, **options)

        forth = partial(self._chat.rename, symbol.path, symbol.line, symbol.column, new_name=new)
        self._judge("rename", f"{symbol.kind} {symbol.name} at {symbol.path}:{symbol.line}", forth, back)

    def move(self) -> None:
        """A file or a folder gets a new name, or goes to another folder of its package, or to a new one."""
        files = [path for path in self._sources if path.stem not in ("__init__", "__main__", "index")]
        old = self._random.choice(files)
        depth = 1 if old.suffix == ".py" else 3
        top = self._root.joinpath(*old.relative_to(self._root).parts[:depth])
        if old.parent != top and self._random.random() < 0.3:
            old = old.parent
        others = sorted(
            {each.parent for each in files if top in each.parents and old not in each.parents} - {old.parent}
        )
        folder = self._random.choice(
            [old.parent, old.parent / "moved", *self._random.sample(others, len(others[:1]))]
        )
        new = folder / (f"{old.stem}_zq{old.suffix}" if (folder / old.name).exists() else old.name)
        self._judge(
            "move", f"{old} to {new}", partial(self._chat.move, old, new), partial(self._chat.move, new, old)
        )

    def _judge(self, kind: str, what: str, forth: Action, back: Action) -> None:
        outcome, cause = REFUSED, ""
        try:
            seconds, change = timed(forth, apply=True, timeout=_TIMEOUT)
            self.seconds[kind].append(seconds)
            if (verdict := self._ask_checker()) != self._verdict:
                report = change.report.text(400, relative_to=self._root) if change.report else ""
                outcome = BROKE if ": error: " in report else BROKE_UNSAID
                cause = (
                    f"{dict(verdict - self._verdict)} more, {dict(self._verdict - verdict)} fewer. {report}"
                )
            else:
                outcome = NOT_REVERSED
                back(apply=True, timeout=_TIMEOUT)
                differing = {path for path, _ in self._read().items() ^ self._tree.items()}
                outcome, cause = (
                    (NOT_REVERSED, " ".join(map(str, sorted(differing)))) if differing else (SOUND, "")
                )
        except lspfleet.FleetError as error:
            cause = str(error)
        self.outcomes[kind, outcome] += 1
        if outcome != SOUND:
            print(
                f"{self._server}, {kind} of {what}: {outcome}: {cause}".replace(f"{self._root}/", ""),
                file=sys.stderr,
            )
        self._restore()

    def _restore(self) -> None:
        now = self._read()
        for path in now.keys() - self._tree.keys():
            path.unlink()
        for path, data in self._tree.items() - now.items():
            write(path, data)
        for folder in {path.parent for path in now}:
            if folder.exists() and not any(source_files(str(folder))):
                shutil.rmtree(folder)


def _suffix_for(name: str, path: str) -> str:
    """It keeps the name's style, since a linter may insist on that."""
    if name.isupper():
        return "_ZQ"
    return "_zq" if name.islower() and path.endswith(".py") else "Zq"


def _has_its_own_name(symbol: lspfleet.Symbol) -> bool:
    """Not a constructor, a callback, or one of the names that Python itself gives a meaning."""
    is_spelt = symbol.text[symbol.column - 1 :].startswith(symbol.name) and symbol.name.isidentifier()
    return is_spelt and not symbol.name.endswith("__") and symbol.name not in ("constructor", "_")


def measure(server: str, arguments: argparse.Namespace) -> dict[str, str]:
    with scratch_fleet() as box:
        if not (root := arguments.project):
            use_server(box, server, root := _PROJECTS[server](box.folder / "project"))
        trial = Trial(server, root, box.chat(), arguments.seed, arguments.truth)
        for action in [trial.rename] * arguments.renames + [trial.move] * arguments.moves:
            action()
    column = {"project": root.name if arguments.project else _PROJECTS[server].__name__}
    for kind in ("rename", "move"):
        column |= {f"{kind}s, {each}": str(trial.outcomes[kind, each]) for each in _OUTCOMES}
        column[f"a {kind} with its report, median"] = ms(median(trial.seconds[kind] or [0]))
    return column


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/refactorings", description=__doc__)
    parser.add_argument("servers", nargs="*", metavar="SERVER", help=f"{', '.join(_PROJECTS)} (all)")
    parser.add_argument("--renames", type=int, default=50)
    parser.add_argument("--moves", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--project", type=Path, help="the absolute path of a checkout, which picks its server"
    )
    parser.add_argument(
        "--truth", action="append", default=[], metavar="COMMAND", help="its tests or a check"
    )
    arguments = parser.parse_args()
    if bool(arguments.project) != bool(arguments.truth):
        parser.error("--project and --truth go together")
    if unknown := set(arguments.servers) - _PROJECTS.keys():
        parser.error(f"there is no project for {min(unknown)!r}. Choose from {', '.join(_PROJECTS)}")
    servers = ["its own"] if arguments.project else arguments.servers or _PROJECTS
    columns = {server: measure(server, arguments) for server in servers}
    rows = ([name, *(column[name] for column in columns.values())] for name in next(iter(columns.values())))
    print(table(["", *columns], rows))
    return int(
        any(
            column[f"{kind}s, {BROKE_UNSAID}"] != "0"
            for column in columns.values()
            for kind in ("rename", "move")
        )
    )


sys.exit(main())
