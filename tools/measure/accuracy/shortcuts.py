"""Edits real sources, and after each edit asks about every file. The report must have had all that broke.

Half of the edits are the files of a repository's commits, one at a time. The others are random, and each of
those is then undone. Most reports come from a sweep of a few files, or of none.
"""

import argparse
import collections
import os
import random
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import lspfleet
from measure.scratch import scratch_fleet
from measure.tables import table
from support.projects import SAMPLES, project_for
from support.sandbox import write

_TSCONFIG = {"strict": True, "target": "es2020", "lib": ["es2020"], "module": "preserve", "types": []}
# "{}" stands for a word of the file.
_STATEMENTS = {
    "python": [
        *("return None", "return [0.5]", "raise NotImplementedError", "yield 1", "pass", "assert False"),
        *("self.{} = None", "del self.{}", "{} = None", "global {}", "nonlocal {}", "self.{}.append(0.5)"),
        *(
            "import {}",
            "for self.{} in [0.5]: pass",
            "# {}",
            "# type: ignore",
            "# pyright: strict",
            "({} := 1)",
        ),
    ],
    "typescript": [
        *("return null", "return [0.5]", "throw 1", "this.{} = null", "{} = null", "{}++", "[{}] = [1]"),
        *("var {} = 1", "{}.push(0.5)", "void import('{}')", "// {}", "/** @type {{{}}} */", "// @ts-ignore"),
    ],
}
_WORDS = {
    "python": (["int", "str", "bytes", "bool", "None", "True", "0", '""'], "\n\ndef {}(a=0.5): ...\n"),
    "typescript": (["number", "string", "any", "unknown", "null", "0", '""'], "\nexport const {} = [1]\n"),
}
# TypeScript has a second code for an unknown name, which it uses for the first ten that it meets.
_SAME_CODES = {"2552": "2304"}
_PATIENCE = {"wait": 600, "timeout": 600}

# A file's path in the repository, and its text. None deletes it.
Edit = tuple[str, str | None]


class Trial:
    """One project, with what the server last said of all its files."""

    def __init__(self, chat: lspfleet.Conversation, root: Path, ending: str) -> None:
        self.counts = collections.Counter[str]()
        self._chat, self._root, self._ending = chat, root, ending
        self._errors = self._all_errors()

    def files(self) -> list[Path]:
        return sorted(
            each for each in self._root.rglob(f"*{self._ending}") if "node_modules" not in each.parts
        )

    def _all_errors(self) -> collections.Counter[tuple[str, int, str]]:
        found = self._chat.check(*self.files(), **_PATIENCE).diagnostics
        errors = (each for each in found if each.severity == "error")
        return collections.Counter((e.path, e.line, _SAME_CODES.get(e.code, e.code)) for e in errors)

    def make(self, kind: str, name: str, text: str | None) -> None:
        file = self._root / name
        with self._chat.edit(file, **_PATIENCE) as edit:
            file.unlink() if text is None else write(file, text)
        before, self._errors = self._errors, self._all_errors()
        broken = {path for path, *_ in self._errors - before} - {str(file)}
        report = edit.report
        untold = broken - {each.path for each in report.elsewhere}
        hidden = untold - {path for each in report.caveats for path in each.paths}
        self.counts.update({kind: 1, "broke another file": bool(broken), "hid an error": bool(hidden)})
        self.counts["named one only in a caveat"] += bool(untold - hidden)
        if hidden:
            new = [each for each in self._errors - before if each[0] in hidden]
            print(f"{kind}, {name}: {new[:3]} after edit {self.counts}", file=sys.stderr)


def _git(repository: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=repository, capture_output=True, check=True)
    return done.stdout.decode(errors="replace")


def _history(repository: Path, pattern: str, count: int) -> tuple[dict[str, str], list[Edit]]:
    """The sources before the last so many edits, and those edits in order."""
    steps: list[tuple[str, str, str]] = []
    first = "HEAD"
    for commit in _git(repository, "rev-list", "--first-parent", "--min-parents=1", "HEAD").split():
        if len(steps) >= count:
            break
        first = f"{commit}^"
        listed = _git(repository, "diff", "--name-status", "--no-renames", first, commit, "--", pattern)
        steps += [(commit, line[0], line[2:]) for line in listed.splitlines()]
    empty = _git(repository, "hash-object", "-t", "tree", os.devnull).strip()
    names = _git(repository, "diff", "--name-only", empty, first, "--", pattern).splitlines()
    edits = [
        (name, None if status == "D" else _git(repository, "show", f"{commit}:{name}"))
        for commit, status, name in reversed(steps)
    ]
    return {name: _git(repository, "show", f"{first}:{name}") for name in names}, edits[:count]


def _random_edits(trial: Trial, root: Path, language: str, chance: random.Random) -> Iterator[Edit]:
    files = [each for each in trial.files() if each.stat().st_size > 200]
    while True:
        old = (file := chance.choice(files)).read_text()
        if (new := _mutated(old, language, chance)) != old:
            yield from ((str(file.relative_to(root)), each) for each in (new, old))


def _mutated(text: str, language: str, chance: random.Random) -> str:
    lines = text.split("\n")
    index = chance.choice([index for index, line in enumerate(lines) if line.strip()])
    line, words = lines[index], re.findall(r"\b[a-z_]\w+", text)
    indent = line.removesuffix(line.lstrip())
    statement = indent + chance.choice(_STATEMENTS[language]).format(chance.choice(words))
    types, addition = _WORDS[language]
    if chance.random() < 0.1:
        return text + addition.format(chance.choice(words))
    if chance.random() < 0.4 and (found := list(re.finditer(rf"(?<!\w)(?:{'|'.join(types)})(?!\w)", text))):
        start, end = chance.choice(found).span()
        return text[:start] + chance.choice(types) + text[end:]
    lines[index : index + 1] = chance.choice(
        [
            [],
            [statement],
            [statement, line],
            [statement, line],
            [indent + chance.choice(lines).lstrip(), line],
            [re.sub(r"\b[a-z_]\w+(?=[^\w]*$)", chance.choice(words), line)],
        ]
    )
    return "\n".join(lines)


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="tools/accuracy shortcuts", description=__doc__)
    parser.add_argument("server", choices=[each for each in SAMPLES if each != "clangd"])
    parser.add_argument("repository", type=Path)
    parser.add_argument("folder", help="the one in the repository whose sources are taken")
    parser.add_argument("--edits", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args(words)
    repository = Path(os.environ.get("CALLERS_FOLDER", "."), arguments.repository)
    ending = Path(SAMPLES[arguments.server].library).suffix
    language = "python" if ending == ".py" else "typescript"
    files, commits = _history(repository, f"{arguments.folder}/*{ending}", arguments.edits // 2)
    with scratch_fleet() as box:
        config = {} if language == "python" else {"tsconfig.json": {"compilerOptions": _TSCONFIG}}
        root = project_for(box, arguments.server, config | files)
        trial = Trial(box.chat(), root, ending)
        for edit in commits:
            trial.make("edits from commits", *edit)
        edits = _random_edits(trial, root, language, random.Random(arguments.seed))
        for _ in range(arguments.edits - len(commits)):
            trial.make("random edits", *next(edits))
    print(table(["", arguments.server], ([name, str(count)] for name, count in trial.counts.items())))
    return int(bool(trial.counts["hid an error"]))
