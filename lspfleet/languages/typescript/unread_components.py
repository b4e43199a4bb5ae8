"""Which components a server cannot read, and which imports lead to one of them."""

import os
import re
from collections.abc import Collection
from glob import escape, glob

from lspfleet.config.launch import Launch
from lspfleet.config.readers import why_unread
from lspfleet.files.checkouts import is_within
from lspfleet.files.paths import exists, folder_and_parents, text_or_empty
from lspfleet.files.scan import Scan
from lspfleet.files.stamps import changed_at

# Modules that a framework generates, the program that does so, and a file that shows that it has run.
_GENERATED = (
    (re.compile(r"\$(?:app|env)/|\$service-worker$"), "svelte-kit", ".svelte-kit/ambient.d.ts"),
    (re.compile(r"(?:\.\.?/)+\$types"), "svelte-kit", ".svelte-kit/types"),
    (re.compile(r"astro:(?:content|env|actions)"), "astro", ".astro/types.d.ts"),
)


def pending_generator(module: str, package: str) -> str | None:
    """The program that has yet to write this module's types."""
    for pattern, program, written in _GENERATED:
        if pattern.match(module) and not exists(f"{package}/{written}"):
            return program
    return None


def has_old_route_types(path: str, package: str) -> bool:
    """Whether the file is of a SvelteKit route whose generated types lag behind it, or behind its layouts."""
    own, name = os.path.split(path)
    if not (name.startswith("+") and exists(f"{package}/.svelte-kit/types")):
        return False
    for folder in (each for each in folder_and_parents(own) if is_within(each, package)):
        made = f"{package}/.svelte-kit/types{folder.removeprefix(package)}"
        types = text_or_empty(f"{made}/$types.d.ts")
        if folder == own and not types:
            return True
        for source in glob(f"{escape(folder)}/+{'[pl]*' if folder == own else 'layout*'}.[jt]s"):
            # The types of a function that has an annotation come from a copy of its file.
            name = os.path.basename(source)
            if f"{name[:-3]}.js" not in types or 0 < changed_at(f"{made}/proxy{name}") < changed_at(source):
                return True
    return False


class UnreadComponents:
    """The components of a project that its server cannot read."""

    def __init__(self, launch: Launch, scan: Scan) -> None:
        self._launch = launch
        self._scan = scan
        self._extensions = tuple(
            {end for each in launch.languages.values() for end in each.components}
            - {end for each in launch.languages.values() for end in each.extensions}
        )

    def files(self) -> list[str]:
        return self._scan.files(self._extensions)

    def reason(self, path: str) -> str:
        return why_unread(path, self._launch) or ""

    def is_meant_by(self, module: str, importer: str) -> bool:
        """An import of a component that does not exist is still a fault."""
        if not module.endswith(self._extensions):
            return False
        if module.startswith("."):
            return os.path.isfile(os.path.join(os.path.dirname(importer), module))
        # Behind an alias, all but the first step is known. A package's files are not ours to list.
        tail = "/" + module.partition("/")[2]
        return not module.startswith(("@/", "~", "#", "$")) or any(e.endswith(tail) for e in self.files())

    def by_reason(self, paths: Collection[str]) -> dict[str, str]:
        """One entry for each kind: its only file, or the folder that holds them all."""
        kinds = ([path for path in paths if path.endswith(end)] for end in sorted(self._extensions))
        found: dict[str, str] = {}
        for kind in filter(None, kinds):
            place = os.path.commonpath(kind)
            found[min(kind) if place in found else place] = self.reason(kind[0])
        return found
