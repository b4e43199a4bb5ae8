"""Which of the project's files hold some text. The server has the last word on what it means there."""

import asyncio
import os
import re
from collections.abc import Iterable

from lspfleet.base.tolerance import tolerated
from lspfleet.errors import Unavailable
from lspfleet.files import sources
from lspfleet.files.paths import folder_and_parents, text_or_empty, whole_text
from lspfleet.workers.navigation import templates
from lspfleet.workers.navigation.request import NavigationRequest

_PACKAGE_NAME = re.compile(
    r"""^\W*name["']?\s*[:=]\s*["']([^"'\n]+)|[{,]\s*"name":\s*"([^"\n]+)""", re.MULTILINE
)


async def sources_with(request: NavigationRequest, pattern: re.Pattern[str]) -> list[str]:
    """The real paths of the source files that match. One that cannot be shown to the server is left out."""
    documents = request.checker.documents

    def search() -> tuple[list[str], dict[str, str]]:
        found: list[str] = []
        unreadable: dict[str, str] = {}
        for path in own_files(request):
            try:
                found += [path] if pattern.search(documents.decode(path, sources.read_bytes(path))) else []
            except Unavailable as problem:
                if may_match(path, pattern):
                    unreadable[path] = str(problem)
        return found, unreadable

    found, unreadable = await asyncio.to_thread(search)
    for path, reason in unreadable.items():
        request.leave_out(path, reason)
    return found


async def leave_out_embedded_code(
    request: NavigationRequest, name: re.Pattern[str], imported: re.Pattern[str]
) -> None:
    """Components and notebooks may hold code that the server never reads."""
    languages = request.checker.session.launch.languages.values()
    extensions = tuple(extension for language in languages for extension in language.embedded_in)
    components = tuple(extension for language in languages for extension in language.components)
    importing = re.compile(rf"\b(?:import|from|require|include)\b.{{0,200}}{imported.pattern}")

    def search() -> list[str]:
        files = request.checker.barrier.scan.files(extensions)
        return [path for path in files if may_match(path, name, importing)]

    for path in await asyncio.to_thread(search):
        reason = f"it has the name, and {request.name} does not read this kind of file"
        request.leave_out(path, reason, is_unread=path.endswith(components))


async def leave_out_templates(request: NavigationRequest, name: re.Pattern[str]) -> None:
    languages = request.checker.session.launch.languages.values()
    extensions = tuple(extension for language in languages for extension in language.templates)

    def search() -> list[tuple[str, int]]:
        files = (path for path in own_files(request, extensions) if may_match(path, name))
        codes = ((path, templates.code_in(text_or_empty(path))) for path in files)
        return [
            (path, code.count("\n", 0, e.start()) + 1) for path, code in codes for e in name.finditer(code)
        ]

    for path, line in await asyncio.to_thread(search) if extensions else ():
        request.leave_out(path, f"this template has the name, and {request.name} does not read it", line)


def leave_out_unfollowed_forms(
    request: NavigationRequest, paths: Iterable[str], names: Iterable[str]
) -> None:
    """The components that the server does read have ways to use a name that it does not follow."""
    name = f"(?:{'|'.join(map(re.escape, names))})(?![\\w$])"
    for path in paths:
        if where := request.support.unfollowed_use(path, request.places.text(path), name):
            request.leave_out(path, f"it has the name {where}, which {request.name} does not follow")


def own_files(request: NavigationRequest, endings: tuple[str, ...] = ()) -> list[str]:
    """Those with these endings, or else those in the server's languages. It reads the disk."""

    def is_wanted(path: str) -> bool:
        return path.endswith(endings) if endings else bool(request.checker.documents.language(path))

    real = dict.fromkeys(map(os.path.realpath, filter(is_wanted, request.checker.barrier.scan.files(("",)))))
    return sorted(path for path in real if is_wanted(path) and not request.is_in_another_worktree(path))


def may_match(path: str, *patterns: re.Pattern[str]) -> bool:
    """Whether the file has all of these in any encoding, or cannot be searched."""
    try:
        text = whole_text(path).replace("\0", "")  # then UTF-16 spells a name as ASCII does
    except OSError:
        tolerated()
        return os.path.isfile(path)
    return all(pattern.search(text) for pattern in patterns)


def one_for_each_folder(paths: Iterable[str]) -> list[str]:
    """Opening a file makes a server load its project, and the files of a folder mostly share one."""
    return list({os.path.dirname(path): path for path in paths}.values())


class PackageLookup:
    """The package that each file belongs to: the nearest folder with a manifest."""

    def __init__(self, request: NavigationRequest) -> None:
        languages = request.checker.session.launch.languages.values()
        self.manifests = tuple(name for language in languages for name in language.root_markers)
        self._root = request.root
        self._folders: dict[str, str] = {}

    def of(self, path: str) -> str:
        if (folder := os.path.dirname(path)) not in self._folders:
            marked = (
                each for each in folder_and_parents(folder) if each == self._root or self._manifests_in(each)
            )
            self._folders[folder] = next(marked, self._root)
        return self._folders[folder]

    def names(self, package: str) -> set[str]:
        found = (_PACKAGE_NAME.search(text_or_empty(path)) for path in self._manifests_in(package))
        return {each[1] or each[2] for each in found if each}

    def _manifests_in(self, folder: str) -> list[str]:
        return [path for name in self.manifests if os.path.isfile(path := os.path.join(folder, name))]
