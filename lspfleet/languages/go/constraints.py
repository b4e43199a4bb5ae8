"""What decides which files are in a Go build: constraints, the project's tags, and embedding."""

import os
import re
from collections.abc import Iterable

from lspfleet.base.framing import LspObject
from lspfleet.files import checkouts, manifests
from lspfleet.files.manifests import field, strings
from lspfleet.files.paths import folder_and_parents, text_or_empty

_CONSTRAINT = re.compile(r"^//go:build[ \t]+(.*\S)", re.MULTILINE)
_OLD_CONSTRAINT = re.compile(r"^// ?\+build[ \t]+(.*)", re.MULTILINE)
_SYSTEMS = "aix android darwin dragonfly freebsd illumos ios linux netbsd openbsd plan9 solaris windows"
_PROCESSORS = "386 amd64 arm arm64 loong64 mips mips64 mips64le mipsle ppc64 ppc64le riscv64 s390x"
# The tags that no flag sets.
_VARIABLES = {
    **{each: f"GOOS={each}" for each in _SYSTEMS.split()},
    **{each: f"GOARCH={each}" for each in _PROCESSORS.split()},
    **{each: f"GOOS={each} GOARCH=wasm" for each in ("js", "wasip1")},
    "cgo": "CGO_ENABLED=1",
}
_TAGS_FLAG = re.compile(r"""(?<!\w)-tags[ =]+(?:"([\w., ]+)"|'([\w., ]+)'|([\w.,]+))""")
_LINTER_TAGS = re.compile(r"""build-tags"?\s*[:=]\s*(\[[^\]]*\]|(?:\s*-[ \t].*)+)""")
_LINTER_CONFIGS = (".golangci.yml", ".golangci.yaml", ".golangci.toml", ".golangci.json")
_SCRIPTS = ("Makefile", "GNUmakefile", "justfile", "Taskfile.yml")
# By custom, no build has these.
_NEVER_BUILT = frozenset({"ignore", "tools", "generate"})


def constraint(path: str) -> str:
    return manifests.parsed(path, _constraint) or ""


def _constraint(text: str) -> str:
    head = re.split(r"(?m)^package\s", text, maxsplit=1)[0]
    if found := _CONSTRAINT.search(head):
        return found[1]
    lines = [" || ".join(line.split()).replace(",", " && ") for line in _OLD_CONSTRAINT.findall(head)]
    return " && ".join(f"({each})" if "||" in each and len(lines) > 1 else each for each in lines)


def command_for(constraint: str) -> str | None:
    """One that checks such files, if the constraint needs something that can be named."""
    first = re.sub(r"\|\|[^()]*", "", re.sub(r"!\s*(?:[\w.]+|\([^)]*\))", "", constraint))
    wanted = [each for each in tags_in(first) if each not in ("unix", "gc")]
    if not wanted or any(each in _NEVER_BUILT or each.startswith("go1.") for each in wanted):
        return None
    variables = [_VARIABLES[each] for each in wanted if each in _VARIABLES]
    tags = ",".join(each for each in wanted if each not in _VARIABLES)
    return " ".join([*variables, "go vet", *([f"-tags {tags}"] if tags else []), "./..."])


def tags_in(text: str) -> list[str]:
    return re.findall(r"\w[\w.]*", text)


def is_passed_over(path: str, root: str) -> bool:
    """`go build ./...` never looks at such a file."""
    names = os.path.relpath(path, root).split("/")
    return any(name in ("testdata", "vendor") or (name[0] in "._" and name != "..") for name in names)


def may_be_left_out(path: str, text: str, root: str) -> bool:
    return bool(_constraint(text)) or 'import "C"' in text or is_passed_over(path, root)


def embedded_folders(path: str, text: str) -> set[str]:
    """Those whose entries decide whether the file's patterns match anything."""
    lines = re.findall(r"(?m)^\s*//go:embed\s(.*)", text) if "//go:embed" in text else []
    patterns = (each.strip('"`').removeprefix("all:") for line in lines for each in line.split())
    home = os.path.dirname(path)
    found = set()
    for pattern in patterns:
        fixed = os.path.normpath(os.path.join(home, re.sub(r"[^/]*[*?[].*", "", pattern)))
        found |= {each for each in folder_and_parents(fixed) if checkouts.is_within(each, home)}
    return found


def shows_cycle(items: list[LspObject]) -> bool:
    """gopls breaks a cycle by forgetting one of its imports."""
    return any(re.search("import cycle|missing metadata", str(each.get("message"))) for each in items)


def declared_tags(folders: Iterable[str], files: list[str]) -> list[str]:
    """Those that the project checks with, and that add files without taking any away."""
    of_checkers = list[str]()
    of_scripts = list[str]()
    for folder in folders:
        for text in (text_or_empty(f"{folder}/{name}") for name in _LINTER_CONFIGS):
            of_checkers += tags_in(" ".join(_LINTER_TAGS.findall(re.sub("#.*", "", text))))
        editor = field(f"{folder}/.vscode/settings.json", "", dict)
        of_checkers += tags_in(" ".join(strings(editor.get("go.buildTags"))))
        of_checkers += _flagged(str([editor.get("go.buildFlags"), editor.get("gopls")]))
        of_scripts += [tag for name in _SCRIPTS for tag in _flagged(text_or_empty(f"{folder}/{name}"))]
    constraints = {path: constraint(path) for path in files} if of_checkers or of_scripts else {}
    negated = tags_in(" ".join(re.findall(r"!\s*(\w+|\(.*\))", "\n".join(constraints.values()))))
    # A script's tag is for one build of many, so only tests may depend on it.
    of_product = tags_in(
        " ".join(each for path, each in constraints.items() if not path.endswith("_test.go"))
    )
    wanted = {*of_checkers, *(set(of_scripts) - set(of_product))}
    return sorted(wanted - set(negated) - _NEVER_BUILT - _VARIABLES.keys())


def _flagged(text: str) -> list[str]:
    return tags_in(" ".join(map("".join, _TAGS_FLAG.findall(text))))
