"""A scratch folder with a fleet of its own, which knows one server as the user's config has it."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
import tomlkit

from lspfleet.client.blocking import Conversation, connect
from lspfleet.config.settings import Settings

_HOME = "LSPFLEET_HOME"


@contextlib.contextmanager
def bench(
    settings: Settings, server: str, language: str, program: str, *, keep: bool
) -> Iterator[tuple[Conversation, Path]]:
    """Yields a conversation and an empty root. Meanwhile this process belongs to that fleet."""
    folder = Path(tempfile.mkdtemp(prefix="lspfleet-conform-")).resolve()
    own_home = os.environ.get(_HOME)
    home = folder / "home"
    root = folder / "project"
    try:
        os.environ[_HOME] = str(home)
        home.mkdir(mode=0o700)
        root.mkdir()
        (home / "config.toml").write_text(
            _config(settings, server, language, program, keep), encoding="utf-8"
        )
        with connect("lspfleet-conform") as fleet:
            yield fleet.conversation("conform"), root
    finally:
        stop = [sys.executable, "-P", "-m", "lspfleet", "stop"]
        subprocess.run(stop, stdin=subprocess.DEVNULL, start_new_session=True)
        del os.environ[_HOME]
        if own_home is not None:
            os.environ[_HOME] = own_home
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)


def two_worktrees(root: Path) -> tuple[Path, Path]:
    """Of a new repository beside this folder, with its files."""
    first = shutil.copytree(root, root.with_name("first"), symlinks=True)
    second = root.with_name("second")
    git = ["git", "-c", "user.name=lspfleet", "-c", "user.email=lspfleet@example.invalid"]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}  # without the user's hooks
    for command in ("init", "add --force .", "commit --message sample", "worktree add ../second"):
        subprocess.run([*git, *command.split()], cwd=first, env=env, capture_output=True, check=True)
    return first, second


def _config(settings: Settings, server: str, language: str, program: str, keep: bool) -> str:
    entry = settings.servers[server]
    entry = msgspec.structs.replace(entry, command=[program, *entry.command[1:]])
    only_that = msgspec.structs.replace(settings.languages[language], servers=[server], linters=[])
    config = {"servers": {server: _table(entry)}, "languages": {language: _table(only_that)}}
    limits = ("start_timeout_seconds", "pending_grace_seconds", "max_server_mib", "watch")
    kept = {name: getattr(settings, name) for name in limits}
    own = {"max_servers": 1, "share_worktrees": True, "log_level": "debug" if keep else "info"}
    return tomlkit.dumps({**own, **kept, **config})


def _table(entry: msgspec.Struct) -> dict[str, object]:
    return {key: value for key, value in msgspec.to_builtins(entry).items() if value is not None}
