"""Moving the fleet that a release up to 0.2 left in /tmp into the state folder.

That is done once. An agent's sandbox can often write to /tmp, so nothing found there later is believed.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import sqlite3
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from lspfleet.base import processes, system
from lspfleet.base.home import Home, temporary_state
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import CoordinatorError
from lspfleet.files import durability

_STOP_SECONDS = 10
# A ledger of this format makes an earlier release say that it must be upgraded, and start no second fleet.
_MOVED = 1000
# What only the running fleet needed. The ledger is copied on its own.
_LEFT_BEHIND = shutil.ignore_patterns("fleet.*", "start.lock", "pymp-*", "mirrors", "copies", "write-locks")


def take_over(home: Home) -> None:
    """The caller holds the fleet's lock. If it is killed, the next call begins again."""
    if not home.is_default or os.path.exists(home.takeover_stamp):
        return
    former = Home(temporary_state())
    if not _is_a_fleet_of_ours(former):
        Path(home.takeover_stamp).touch()
        return
    with contextlib.ExitStack() as locks:
        _stop(former, locks)
        shutil.copytree(former.state, home.state, symlinks=True, ignore=_LEFT_BEHIND, dirs_exist_ok=True)
        for suffix in ("-wal", ""):
            with tolerating(FileNotFoundError):
                shutil.copyfile(former.ledger + suffix, home.ledger + suffix)
        durability.sync(str(path) for path in [*Path(home.state).rglob("*"), home.state])
        Path(home.takeover_stamp).touch()
        durability.sync([home.state])
        _leave_forwarding_note(former)


def _is_a_fleet_of_ours(former: Home) -> bool:
    try:
        found = os.lstat(temporary_state())
    except OSError:
        return False
    is_private = found.st_uid == os.getuid() and not found.st_mode & 0o077
    return is_private and _read(former, "PRAGMA user_version") != (_MOVED,)


def _read(former: Home, query: str) -> tuple[object, ...] | None:
    """The first row, if the ledger can be read."""
    uri = f"{Path(former.ledger).as_uri()}?mode=ro"
    with tolerating(sqlite3.Error), contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
        row: tuple[object, ...] | None = db.execute(query).fetchone()
        return row
    return None


def _stop(former: Home, locks: contextlib.ExitStack) -> None:
    """End its processes, wait for its writers, and keep both from coming back."""
    lock = FileLock(former.lock, fallback_to_soft=False)
    for number in (signal.SIGTERM, signal.SIGKILL):
        match _read(former, "SELECT coordinator_pid, coordinator_identity FROM fleet"):
            case int(pid), str(identity) if system.process_identity(pid) == identity:
                with tolerating(psutil.Error):
                    psutil.Process(pid).send_signal(number)
        with tolerating(Timeout):
            locks.enter_context(lock.acquire(timeout=_STOP_SECONDS))
            break
    else:
        raise CoordinatorError(
            f"an earlier version's coordinator still holds {former.lock}. End that process"
        )
    processes.end_survivors(former.fleet_id, _STOP_SECONDS)
    for write_lock in Path(former.write_locks).glob("*"):
        with tolerating(OSError):
            fcntl.flock(locks.enter_context(write_lock.open("rb")), fcntl.LOCK_EX)


def _leave_forwarding_note(former: Home) -> None:
    with tolerating(OSError, sqlite3.Error):
        for entry in Path(former.state).iterdir():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            elif str(entry) != former.lock:
                entry.unlink()
        with contextlib.closing(sqlite3.connect(former.ledger)) as db:
            db.execute(f"PRAGMA user_version = {_MOVED}")
