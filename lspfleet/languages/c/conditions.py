"""Asking clangd which lines the preprocessor has left out, and reading which condition did that."""

import re

from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.files.manifests import within
from lspfleet.files.paths import text_or_empty
from lspfleet.languages.c.syntax import SYNTAX
from lspfleet.printable import one_line
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.lsp.rpc import ResponseError

_DIRECTIVE = re.compile(r"[ \t]*#[ \t]*(if|el|endif)")
_GUARD = re.compile(r"\A(?:\s|#\s*pragma.*)*#\s*(?:ifndef|if\s*!\s*defined)[\s(]*(\w+)\W*#\s*define\s+\1\b")
# No build has such code, or it has no declaration of its own.
_NEVER = re.compile(r"#\s*if\s+0\b")
_LINKAGE = re.compile(r'(?:extern\s*"C"\s*\{?|\})\Z')


def conditional_lines(text: str) -> dict[int, tuple[tuple[int, str], ...]]:
    """By line of code, the branches that it is in, outermost first. Each is a line and its directive."""
    if not re.search(r"#[ \t]*if", text):
        return {}
    text = SYNTAX.without_comments(text)
    branches: list[tuple[int, str]] = []
    found = {}
    guards = int(bool(_GUARD.match(text)))
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not (directive := _DIRECTIVE.match(line)):
            if line and branches[guards:] and not _LINKAGE.match(line):
                found[number] = tuple(branches[guards:])
        elif directive[1] == "if":
            branches.append((number, line))
        elif branches:
            _, earlier = branches.pop()
            branches += [(number, f"{earlier} ... {line}")] if directive[1] == "el" else []
    return found


class InactiveCode:
    """Knows which lines of each file the preprocessor leaves out."""

    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        # By path: the generation of the disk, and by line the directive that has left it out.
        self._known: dict[str, tuple[int, dict[int, str]]] = {}

    def inactive(self, path: str) -> dict[int, str]:
        return self._known.get(path, (0, {}))[1]

    def is_all_inactive(self, path: str) -> bool:
        inactive = self.inactive(path)
        lines = enumerate(SYNTAX.without_comments(text_or_empty(path) if inactive else "").split("\n"), 1)
        return all(number in inactive or line.strip()[:1] in ("", "#") for number, line in lines)

    async def learn(self, path: str) -> None:
        """The caller has no turn."""
        checker = self._checker
        if not (lines := conditional_lines(text_or_empty(path))):
            self._known.pop(path, None)
            return
        with tolerating(Unavailable, ResponseError):
            async with checker.turn():
                if path in self._known and self._known[path][0] == checker.cache.generation:
                    return
                self._known.pop(path, None)
                await checker.diagnose(path)
                generation = checker.cache.generation
                skipped = await self._skipped_lines(path)
            inactive = {}
            for number in skipped & lines.keys():
                # A directive is itself skipped if one around it is to blame.
                blamed = next((text for at, text in lines[number] if at + 1 in skipped), lines[number][-1][1])
                if not _NEVER.fullmatch(blamed):
                    inactive[number] = one_line(blamed, 80)
            self._known[path] = generation, inactive

    async def _skipped_lines(self, path: str) -> set[int]:
        """clangd marks each as a comment, and marks no real comment."""
        session = self._checker.session
        kinds = within(session.capabilities, "semanticTokensProvider.legend.tokenTypes", list)
        with self._checker.documents.using(path) as document:
            asked = {"textDocument": {"uri": document.uri}}
            data = within(await session.rpc.request("textDocument/semanticTokens/full", asked), "data", list)
        skipped = set()
        line = 1
        for step, kind in zip(data[::5], data[3::5], strict=False):
            line += step
            if kinds[kind : kind + 1] == ["comment"]:
                skipped.add(line)
        return skipped
