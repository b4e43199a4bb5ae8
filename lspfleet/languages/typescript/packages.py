"""Where the name of an npm package leads, and whether a workspace package's build is up to date."""

import os
import re
from collections.abc import Iterable

from lspfleet.base.tolerance import tolerating
from lspfleet.files import checkouts
from lspfleet.files.manifests import field
from lspfleet.files.paths import exists, folder_and_parents
from lspfleet.languages.typescript.ecosystem import NodeEcosystem

_IMPORT = re.compile(
    r"""(?:\b(?:import|export)\b([^'";()]*?)\bfrom|\bimport\s*\(?|\brequire\s*\()\s*["']([^"'\n]+)"""
)
_PACKAGE = re.compile(r"(?:@[\w.-]+/)?\w[\w.-]*(?=/|$)")
_NOT_BUILT = re.compile(
    r"/(?:tests?|__tests__|e2e|examples?|scripts)/|\.(?:test|spec|stories|bench|config)\."
)
_OUTPUT_FOLDERS = ("dist", "build", "out", "lib", "esm", "cjs", "types")


def imports(text: str) -> list[tuple[str, int, list[str]]]:
    """Of each import from a package: its name, where that stands in the text, and the names that it binds."""
    return [
        (
            name,
            found.start(2),
            [each for each in re.findall(r"[\w$]+", found[1] or "") if each not in ("type", "as")],
        )
        for found in _IMPORT.finditer(text)
        if (name := package_name(found[2]))
    ]


def package_name(specifier: str) -> str | None:
    found = _PACKAGE.match(specifier)
    return found and found[0]


def located(name: str, folder: str, top: str | None, borrowed_from: str | None) -> str | None:
    """The package's real folder. If packages are `borrowed_from` a checkout, as tsserver sees it."""
    for each in folder_and_parents(folder):
        is_lent = top and borrowed_from and checkouts.is_within(each, top)
        place = f"{borrowed_from}{each.removeprefix(top)}" if top and is_lent else each
        if exists(link := f"{place}/node_modules/{name}"):
            real = os.path.realpath(link)
            if (
                top
                and borrowed_from
                and is_lent
                and checkouts.top_of(real) == borrowed_from
                and "/node_modules/" not in real
            ):
                return top + real.removeprefix(borrowed_from)
            return real
    return None


def declared(folders: Iterable[str]) -> set[str]:
    return {name for folder in folders for name in NodeEcosystem.requirements(folder)}


def output_folder(package: str) -> str | None:
    """The folder of built files that the package's manifest sends its users to."""
    manifest = field(f"{package}/package.json", "", dict)
    targets = str([manifest.get(key) for key in ("types", "typings", "exports", "main", "module")])
    written = (
        field(f"{package}/tsconfig.json", "compilerOptions.outDir", str).removeprefix("./").split("/")[0]
    )
    for name in re.findall(r"'(?:\./)?([\w.-]+)/[^']*\.(?:d\.[cm]?ts|[cm]?js)'", targets):
        if name == written or (name in _OUTPUT_FOLDERS and exists(f"{package}/src")):
            return f"{package}/{name}"
    return None


def is_built_from(path: str, package: str, output: str) -> bool:
    source = f"{package}/src" if exists(f"{package}/src") else package
    is_source = checkouts.is_within(path, source) and not checkouts.is_within(path, output)
    return is_source and not _NOT_BUILT.search(path.removeprefix(package))


def is_stale(package: str, output: str, files: Iterable[str]) -> bool:
    """An incremental build that has nothing to write still renews its record."""
    built = [f"{folder}/{name}" for folder, _, names in os.walk(output) for name in names]
    records = [f"{package}/{name}" for name in os.listdir(package) if name.endswith(".tsbuildinfo")]
    sources = (path for path in files if is_built_from(path, package, output))
    return not built or _newest(sources) > _newest(built + records)


def _newest(paths: Iterable[str]) -> int:
    newest = 0
    for path in paths:
        with tolerating(OSError):
            newest = max(newest, os.stat(path).st_mtime_ns)
    return newest
