"""Replays the differences between real releases, a file at a time. Nobody here wrote these changes."""

import dataclasses
import difflib
import itertools
import json
import random
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import lspfleet
from measure.accuracy import mutations, scoring
from measure.accuracy.mutations import Line, Tree
from measure.accuracy.scoring import Score, State
from measure.accuracy.verdicts import CHECKERS, verdict
from measure.scratch import scratch_fleet
from support.projects import SAMPLES, use_server
from support.sandbox import REPOSITORY, until

_FETCHED = REPOSITORY / ".cache" / "corpora"
_PATIENCE = {"wait": 600, "timeout": 600}
# So often an edit is given no time at all, so that a job must bring its report.
_HURRIED_EVERY = 4


class Project(NamedTuple):
    # The folders of its source in the two releases, below .cache/corpora/releases.
    old: str
    new: str
    extension: str
    config: dict[str, str]


def _python(name: str, old: str, new: str) -> Project:
    return Project(f"{name}=={old}/{name}", f"{name}=={new}/{name}", ".py", {"pyproject.toml": ""})


def _typescript(name: str, old: str, new: str) -> Project:
    options = {"strict": True, "noEmit": True, "target": "es2022", "module": "preserve", "types": []}
    config = {"package.json": "{}", "tsconfig.json": json.dumps({"compilerOptions": options})}
    return Project(*(f"{name}@{each}/node_modules/{name}/src" for each in (old, new)), ".ts", config)


def _rust(name: str, old: str, new: str) -> Project:
    manifest = f'[package]\nname = "{name}"\nedition = "2018"\n[features]\ndefault = ["std"]\nstd = []\n'
    folders = (f"crates/usr/share/cargo/registry/{name}-{each}/src" for each in (old, new))
    return Project(*folders, ".rs", {"Cargo.toml": manifest})


_PYTHON = (
    _python("h11", "0.12.0", "0.16.0"),
    _python("httpcore", "0.17.3", "1.0.9"),
    _python("packaging", "21.3", "24.2"),
)
_TYPESCRIPT = (
    _typescript("immer", "9.0.21", "10.1.1"),
    _typescript("@tanstack/query-core", "4.36.1", "5.17.19"),
)
_RUST = _rust("arrayvec", "0.5.2", "0.7.2"), _rust("semver-parser", "0.7.0", "0.10.0")
SERVERS = {
    "ty": _PYTHON,
    "pyright": _PYTHON,
    "tsc": _TYPESCRIPT,
    "typescript-language-server": _TYPESCRIPT,
    "rust-analyzer": _RUST,
}


def column(server: str, edits: int, seed: int) -> dict[str, str]:
    """The seed sets the order of the files."""
    score = Score(Path(), knows_lines=False)
    for project in SERVERS[server]:
        _replay(server, project, list(_trees(project, seed)), score)
    faults = scoring.FALSE_CLEAN, scoring.OLD_CALLED_NEW
    is_met = not any(score.faults[each] for each in faults) and score.reported_files == score.broken_files
    return score.column() | {"targets": "met" if is_met else "**missed**"}


def _replay(server: str, project: Project, trees: list[Tree], score: Score) -> None:
    with scratch_fleet() as box:
        reference, score.root = (box.project(name, project.config) for name in ("reference", "project"))
        if project.extension == ".py":
            for root in (reference, score.root):
                (root / ".venv").symlink_to(_FETCHED / "httpx-venv")
        if server in SAMPLES:
            use_server(box, server, score.root)
        states = []
        for old, new in itertools.pairwise([{}, *trees]):
            mutations.write(reference, old, new)
            states.append(State(new, verdict(CHECKERS[server], reference, new)))
        shutil.rmtree(reference)
        mutations.write(score.root, {}, trees[0])
        chat = box.chat()
        for number, (before, after) in enumerate(itertools.pairwise(states)):
            [path] = mutations.changed_paths(before.tree, after.tree)
            chat.before_edit(score.root / path)
            mutations.write(score.root, before.tree, after.tree)
            if number % _HURRIED_EVERY:
                report = chat.after_edit(score.root / path, **_PATIENCE)
            else:
                report = _through_a_job(chat, score.root / path)
            for fault, places in score.judge_edit(report, before, after).items():
                print(f"{server}, {project.new}, {path}: {fault}: {places}", file=sys.stderr)


def _through_a_job(chat: lspfleet.Conversation, path: Path) -> lspfleet.Report:
    first = chat.after_edit(path, wait=0, timeout=0)
    until(lambda: all(job["state"] == "done" for job in lspfleet.status()["jobs"]), seconds=600)
    late = chat.after_edit(owed=True, wait=0, timeout=0)
    if first.files[0].status != "pending" and all(
        "not checked yet" not in each.reason for each in first.caveats
    ):
        return first
    return dataclasses.replace(
        late, files=late.files or first.files, elsewhere=first.elsewhere + late.elsewhere
    )


def _trees(project: Project, seed: int) -> Iterator[Tree]:
    old, new = (_read(_FETCHED / "releases" / folder, project.extension) for folder in project[:2])
    identities, tree = itertools.count(), Tree()

    def put(path: str, lines: list[str]) -> None:
        """A line that a diff calls unchanged keeps its identity."""
        was, kept = tree.get(path, ()), {}
        matcher = difflib.SequenceMatcher(None, [each.text for each in was], lines, autojunk=False)
        for a, b, size in matcher.get_matching_blocks():
            kept |= {b + step: was[a + step] for step in range(size)}
        tree[path] = tuple(
            kept.get(index) or Line(next(identities), text) for index, text in enumerate(lines)
        )

    for path, lines in old.items():
        put(path, lines)
    yield dict(tree)
    changed = sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
    for path in random.Random(seed).sample(changed, len(changed)):
        put(path, new[path]) if path in new else tree.pop(path)
        yield dict(tree)


def _read(folder: Path, extension: str) -> dict[str, list[str]]:
    """Without its tests, which need other packages."""
    files = (each.relative_to(folder.parent) for each in sorted(folder.rglob(f"*{extension}")))
    return {
        str(each): (folder.parent / each).read_text().splitlines() or [""]
        for each in files
        if not any("tests" in part for part in each.parts)
    }
