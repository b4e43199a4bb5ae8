"""Automatic type acquisition: getting the `@types` packages for a JavaScript project's dependencies.

TypeScript decides which it wants, and runs npm in the background. Confined, that could download nothing. So
the `npm` on its PATH is a script of ours, which asks this worker to run the real one and copies the result.
The server can write neither to the folder in which npm runs, nor name anything but a package of types.
"""

import asyncio
import json
import logging
import os
import re
import shlex
from pathlib import Path

from msgspec import structs

from lspfleet.base.tolerance import tolerating
from lspfleet.config import scratch
from lspfleet.config.launch import Launch
from lspfleet.config.project import Project, search_path
from lspfleet.files import checkouts
from lspfleet.files.ignores import source_files
from lspfleet.files.paths import first_executable
from lspfleet.languages.typescript.ecosystem import is_configured_for_typescript
from lspfleet.workers.process.tree import ProcessTree

log = logging.getLogger(__name__)

_SCRIPT = """#!/bin/sh
echo "$$ $*" >{folder}/requests
answer={folder}/answer-$$
until [ -L "$answer" ]; do sleep 0.2; done
cp -R "$answer/node_modules" "$answer/package.json" "$answer/package-lock.json" .
"""
# The list of all packages of types.
_REGISTRY = "types-registry"
_PACKAGE = re.compile(rf"(?:{_REGISTRY}|@types/([a-z0-9][\w.-]*))@(?:latest|ts\d\.\d)", re.ASCII)
_NPM_FLAGS = ("--ignore-scripts", "--save-dev", "--package-lock", "--no-global", "--no-audit", "--no-fund")
_TYPESCRIPT = (".ts", ".tsx", ".mts", ".cts")


class TypingsDownloader:
    """Runs npm for one confined server, to get the types that it asks for."""

    def __init__(self, launch: Launch, temporary: str) -> None:
        """Raises OSError."""
        assert launch.downloads
        self._store = Path(launch.downloads.folder)
        self._folder = Path(temporary, "npm")
        self._top = checkouts.top_of(launch.root) or launch.root
        self._users_env = launch.downloads.env
        self._folder.mkdir(parents=True)
        requests = self._folder / "requests"
        os.mkfifo(requests)
        script = _SCRIPT.format(folder=shlex.quote(str(self._folder)))
        (self._folder / "npm").write_text(script)
        (self._folder / "npm").chmod(0o700)
        policy = launch.policy and structs.replace(
            launch.policy,
            readable=[*launch.policy.readable, str(self._folder)],
            writable=[*launch.policy.writable, str(requests)],
        )
        path = os.pathsep.join([str(self._folder), launch.env.get("PATH", os.defpath), os.defpath])
        # What the server is to be started with.
        self.launch = structs.replace(launch, env=launch.env | {"PATH": path}, policy=policy)

    async def serve(self, tree: ProcessTree) -> None:
        reader = asyncio.StreamReader()
        # Since we could write to it too, it does not end when a script closes it.
        with open(self._folder / "requests", "r+b", buffering=0) as requests, tolerating(ValueError):
            protocol = asyncio.StreamReaderProtocol(reader)
            await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, requests)
            async for line in reader:
                asker, *words = line.decode(errors="replace").split() or [""]
                if re.fullmatch(r"[0-9]{1,9}", asker):
                    with tolerating(OSError):
                        is_installed = await self._install(tree, words)
                        (self._folder / f"answer-{asker}").symlink_to(
                            self._store if is_installed else os.devnull
                        )

    async def _install(self, tree: ProcessTree, words: list[str]) -> bool:
        """Returns whether the store has anything to copy."""
        env = self._npm_env()
        npm = first_executable("npm", search_path(env))
        packages = await asyncio.to_thread(self._wanted, words)
        if not (npm and packages):
            return False
        scratch.make(str(self._store), self._top)
        unconfined = structs.replace(
            self.launch, root=str(self._store), client_folder=None, env=env, policy=None
        )
        from filelock import AsyncFileLock  # slow to load, and few workers need it

        command = [npm, "install", *_NPM_FLAGS, f"--prefix={self._store}"]
        names = [each.rpartition("@")[0] for each in packages]
        async with AsyncFileLock(self._store / "lock"):
            await tree.output_of([*command, *packages], unconfined)
            if self._missing(names):  # a mirror may lack the tag for a version of TypeScript
                await tree.output_of([*command, *(f"{name}@latest" for name in names)], unconfined)
        if missing := self._missing(names):
            log.warning("npm could not install %s, so their types are unknown", ", ".join(missing))
        return (self._store / "package-lock.json").exists()

    def _missing(self, names: list[str]) -> list[str]:
        return [name for name in names if not (self._store / "node_modules" / name).is_dir()]

    def _npm_env(self) -> dict[str, str]:
        """npm runs unconfined, so neither it nor Node may come from the project."""
        own = {self._top, checkouts.repository_of(self._top)}
        folders = [
            folder
            for folder in search_path(self._users_env)
            if not any(checkouts.is_within(os.path.realpath(folder), each) for each in own)
        ]
        env = {name: value for name, value in self._users_env.items() if name != "NODE_OPTIONS"}
        return env | {"PATH": os.pathsep.join(folders)}

    def _wanted(self, words: list[str]) -> list[str]:
        """Any name would reach the registry, so only those on its own list are asked for."""
        if not _is_javascript_project(self.launch.root):
            return []
        listed = {}
        with tolerating(OSError, ValueError, KeyError):
            listed = json.loads((self._store / "node_modules" / _REGISTRY / "index.json").read_bytes())[
                "entries"
            ]
        matches = filter(None, map(_PACKAGE.fullmatch, words))
        return [found[0] for found in matches if found[1] is None or found[1] in listed]


def _is_javascript_project(root: str) -> bool:
    if is_configured_for_typescript(Project(root, None)):
        return False
    if os.path.exists(f"{root}/jsconfig.json"):
        return True
    return not any(
        path.endswith(_TYPESCRIPT) and ".d." not in os.path.basename(path) for path in source_files(root)
    )
