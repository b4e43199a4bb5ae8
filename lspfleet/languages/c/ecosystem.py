"""Where a C or C++ project's compile commands are: in its own build folder, or in the main checkout's."""

import functools
import json
import os
import re
from collections.abc import Iterator
from glob import escape, glob
from pathlib import Path
from typing import Any

from lspfleet.config.ecosystem import Ecosystem, ServerSetup
from lspfleet.config.project import Project
from lspfleet.files import checkouts, manifests, stamps
from lspfleet.files.manifests import field, strings
from lspfleet.files.paths import exists
from lspfleet.languages.c import build_files, compile_database
from lspfleet.languages.c.compile_database import DATABASE, CompileCommand

FLAGS = "compile_flags.txt"
_USUAL_FOLDERS = ("build*", "_build*", "cmake-build-*", "out", "build/*", "out/*", "out/build/*")
_SUBFOLDER = re.compile(r"""\badd_subdirectory\s*\(\s*"?(?:\$\{\w+_DIR\}/)?(\.\./[^\s")$]+)""", re.IGNORECASE)


class CEcosystem(Ecosystem):
    """Finds or works out the compile commands of a C or C++ project."""

    manifest_names = ("CMakeLists.txt", "meson.build", *build_files.MAKEFILES, DATABASE, FLAGS)

    @classmethod
    def uses(cls, folder: str) -> list[str]:
        added = manifests.parsed(f"{folder}/CMakeLists.txt", _added_folders) or []
        return [os.path.realpath(os.path.join(folder, each)) for each in added]

    def sources_used(self, members: list[str]) -> list[str]:
        root = self.project.root
        source = next(self._sources(self.project), ("", ""))[0]
        return super().sources_used(members) + _search_path(
            root, source, stamps.stamp(source or f"{root}/Makefile")
        )

    def setup(self, server: str) -> ServerSetup:
        root = self.project.root
        main_project = self.project.in_main_checkout
        source, origin = next(self._sources(self.project), (None, ""))
        if main_project and not source and (source := next(self._sources(main_project), (None, ""))[0]):
            origin = "this worktree has none, so it uses the main checkout's with its own sources"
        neighbours = [each for each in self.all_uses(root) if not checkouts.is_within(each, root)]
        scratch = self.scratch("c", source)
        followed = [source] if source else [f"{root}/{name}" for name in build_files.NAMES]
        is_borrowed = source and not checkouts.is_within(source, self.project.work_tree or root)
        lender = main_project if is_borrowed else self.project.original
        return ServerSetup(
            source,
            origin or "there is no compile database, so the flags come from the project's build files",
            borrowed_from=lender.top if lender else None,
            # clangd keeps its index beside the database, so it gets a copy. For plain flags it keeps none.
            arguments=[] if source == f"{root}/{FLAGS}" else [f"--compile-commands-dir={scratch}"],
            scratch=scratch,
            writable=[f"{scratch}/.cache"],
            followed=followed,
            neighbours=neighbours,
        )

    def _sources(self, project: Project) -> Iterator[tuple[str, str]]:
        """The files with compile commands, best first, each with the reason for its rank."""
        if chosen := self.around.choices.build_folder:
            own = self.project.work_tree
            there = project.work_tree
            if own and there and checkouts.is_within(chosen, own):
                chosen = there + chosen.removeprefix(own)
            yield from _present([f"{chosen}/{DATABASE}"], "the project's settings name its folder")
            return
        for folder in project.root_folders:
            named = manifests.parsed(f"{folder}/.clangd", _named_folders) or []
            databases = [os.path.join(folder, each, DATABASE) for each in named]
            yield from _present(databases, ".clangd names its folder")
            yield from _present([f"{folder}/{DATABASE}", f"{folder}/{FLAGS}"], "it lies in the project")
            yield from _present([f"{folder}/build/{DATABASE}"], "it lies in the build folder")
            presets = [f"{each}/{DATABASE}" for each in preset_folders(folder).values()]
            yield from _present(presets, "a CMake preset names its folder")
            patterns = (f"{escape(folder)}/{name}/{DATABASE}" for name in _USUAL_FOLDERS)
            others = [path for pattern in patterns for path in sorted(glob(pattern))]
            yield from _present(others, "it lies in a build folder")

    @staticmethod
    def prepare(root: str, setup: ServerSetup) -> None:
        assert setup.scratch
        source = setup.environment
        if not source:
            commands = build_files.commands(root, build_files.flags(root).words)
        elif source.endswith(FLAGS):
            commands = build_files.commands(root, compile_database.listed_flags(source))
        else:
            commands = compile_database.CommandRelocator(
                source, root, setup.scratch, setup.borrowed_from
            ).applied_to(compile_database.load(source))
        # Another server may be reading the same folder.
        draft = Path(f"{setup.scratch}/{DATABASE}.{os.getpid()}")
        draft.write_text(json.dumps([each._asdict() for each in commands]))
        draft.replace(f"{setup.scratch}/{DATABASE}")


def preset_folders(folder: str) -> dict[str, str]:
    """By the name of a CMake preset, its build folder."""
    files = [f"{folder}/CMakeUserPresets.json", f"{folder}/CMakePresets.json"]
    for file in files:
        named = (os.path.join(os.path.dirname(file), each) for each in strings(field(file, "include", list)))
        files += [each for each in map(os.path.normpath, named) if each not in files]
    listed = (each for file in files for each in field(file, "configurePresets", list))
    presets = {str(each.get("name")): each for each in listed if isinstance(each, dict)}
    found = {}
    for name, preset in presets.items():
        if not preset.get("hidden") and (place := _build_folder(name, presets)):
            macros = {
                "sourceDir": folder,
                "sourceParentDir": os.path.dirname(folder),
                "sourceDirName": os.path.basename(folder),
                "presetName": name,
                "hostSystemName": os.uname().sysname,
            }
            for macro, value in macros.items():
                place = place.replace(f"${{{macro}}}", value)
            found[name] = os.path.normpath(os.path.join(folder, place))
    return found


def _build_folder(name: str, presets: dict[str, dict[str, Any]]) -> str | None:
    others = {key: each for key, each in presets.items() if key != name}
    preset = presets.get(name, {})
    inherited = (_build_folder(each, others) for each in strings(preset.get("inherits")))
    return manifests.within(preset, "binaryDir", str) or next(filter(None, inherited), None)


@functools.lru_cache(maxsize=256)
def _search_path(root: str, source: str, _stamp: int | None) -> list[str]:
    if source.endswith(DATABASE):
        return list({folder for each in compile_database.load(source) for folder in each.search_path})
    words = compile_database.listed_flags(source) if source else build_files.flags(root).words
    return CompileCommand(root, "", words).search_path


def _present(paths: list[str], reason: str) -> Iterator[tuple[str, str]]:
    return ((os.path.normpath(path), reason) for path in paths if exists(path))


def _named_folders(text: str) -> list[str]:
    """Those that a .clangd names for the compile database."""
    documents = manifests.parse_yaml_documents(text)
    named = (manifests.within(each, "CompileFlags.CompilationDatabase", str) for each in documents)
    return list(filter(None, named))


def _added_folders(text: str) -> list[str]:
    return _SUBFOLDER.findall(text)
