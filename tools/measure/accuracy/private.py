"""Makes random edits of real sources. One that we call private is swept in full, and must break nothing.

Edits that are not private are swept too now and then, to show that these edits can break something.
"""

import random
import re
import sys
from collections import Counter
from pathlib import Path

from lspfleet.config.catalog import Language
from lspfleet.workers.check.private_edits import is_private
from measure import corpora
from measure.scratch import scratch_fleet
from support.projects import use_server

_PYTHON = "python", (corpora.httpx, corpora.trio), "*.py"
_TYPESCRIPT = "typescript", (corpora.tanstack_query,), "*.ts"
SERVERS = {
    "ty": _PYTHON,
    "pyright": (*_PYTHON[:1], (corpora.httpx,), "*.py"),
    "tsc": _TYPESCRIPT,
    "typescript-language-server": _TYPESCRIPT,
}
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
_CONTROL_EVERY = 4
_PATIENCE = {"wait": 600, "timeout": 600}


def column(server: str, edits: int, seed: int) -> dict[str, str]:
    """It goes on until so many `edits` were private."""
    grammar, copies, pattern = SERVERS[server]
    language, chance = Language(extensions=[], servers=[], grammar=grammar), random.Random(seed)
    swept, broke = Counter[bool](), Counter[bool]()
    for number, copy in enumerate(copies, 1):
        with scratch_fleet(languages={grammar: {"grammar": ""}}) as box:
            root, chat = copy(box.folder / "project"), box.chat()
            use_server(box, server, root)
            files = sorted(
                each
                for top in root.glob("[!.n]*")
                for each in top.rglob(pattern)
                if each.stat().st_size > 1000
            )
            while swept[True] < edits * number / len(copies):
                old = (file := chance.choice(files)).read_text()
                new = _mutated(old, _STATEMENTS[grammar], chance)
                private = is_private(str(file), old, new, language)
                if old == new or not (private or swept[False] * _CONTROL_EVERY < swept[True]):
                    continue
                with chat.edit(file, **_PATIENCE) as edit:
                    file.write_text(new)
                file.write_text(old)
                assert edit.report.elsewhere_complete, edit.report
                swept[private] += 1
                broke[private] += bool(edit.report.elsewhere)
                if private and edit.report.elsewhere:
                    print(
                        f"{server}: {_difference(old, new, file)} broke {edit.report.elsewhere[0]}",
                        file=sys.stderr,
                    )
    return {
        "private edits": str(swept[True]),
        "of them, broke another file": str(broke[True]),
        "other edits": str(swept[False]),
        "of those, broke another file": str(broke[False]),
        "targets": "**missed**" if broke[True] else "met",
    }


def _mutated(text: str, statements: list[str], chance: random.Random) -> str:
    lines = text.split("\n")
    index = chance.choice([index for index, line in enumerate(lines) if line.strip()])
    line, words = lines[index], re.findall(r"\b[a-z_]\w+", text)
    indent = line.removesuffix(line.lstrip())
    statement = indent + chance.choice(statements).format(chance.choice(words))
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


def _difference(old: str, new: str, file: Path) -> str:
    pairs = enumerate(zip(old.split("\n"), new.split("\n"), strict=False), 1)
    return next((f"{file.name}:{number}: {b!r} for {a!r}" for number, (a, b) in pairs if a != b), file.name)
