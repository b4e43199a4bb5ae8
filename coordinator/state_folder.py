"""Keeping the state folder within its limit, and usable on a full disk."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from lspfleet.base.home import RESERVE_BYTES, Home
from lspfleet.base.tolerance import tolerating
from lspfleet.config import scratch
from lspfleet.coordinator.checks.results import ResultCache
from lspfleet.coordinator.runs import copies
from lspfleet.coordinator.state import accounts, baselines, jobs, steps, stops, told, unchecked, writes
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.coordinator.worktrees import states
from lspfleet.files import texts

_KEPT_SERVER_LOGS = 100


class FilesInUse(NamedTuple):
    """What the ledger still needs."""

    texts: set[str]
    watches: list[steps.WatchedTree]
    roots: set[str]
    servers: set[int]


def forget_old(ledger: Ledger) -> FilesInUse:
    """It runs inside the caller's transaction."""
    needed = {name for rows in (baselines, jobs, writes, accounts) for name in rows.forget_old(ledger)}
    watches = steps.forget_old(ledger)
    told.forget_old(ledger)
    stops.forget_old(ledger)
    unchecked.forget_old(ledger)
    servers = dict(ledger.execute("SELECT id, root FROM servers"))
    return FilesInUse(needed, watches, set(servers.values()), set(servers))


def tidy(home: Home, in_use: FilesInUse, limit_bytes: float) -> None:
    """Over the limit, even texts that may be needed go. A step that misses one says so."""
    names = {name for each in in_use.watches for name in (each.state, each.reported_state)}
    loaded = filter(None, (states.load(home.texts, name) for name in names))
    of_states = {name for state in loaded for name in states.needed_texts(state)}
    texts.expire(home.texts, keep=in_use.texts | of_states)
    texts.shrink(home.texts, limit_bytes, last=in_use.texts)
    copies.expire(home.copies, seconds=baselines.EXPIRY_SECONDS)
    ResultCache(home.check_results).expire()
    scratch.expire(home.cache, roots_in_use=in_use.roots)
    with tolerating(OSError):
        logs = sorted(Path(home.logs).glob("server-[0-9]*.log"), key=os.path.getmtime)
        old = {int(each.stem.removeprefix("server-")) for each in logs[:-_KEPT_SERVER_LOGS]}
        for server_id in old - in_use.servers:
            for log in (home.server_log(server_id), own := home.worker_log(server_id), f"{own}.1"):
                Path(log).unlink(missing_ok=True)
    _keep_reserve(home)


def _keep_reserve(home: Home) -> None:
    with tolerating(OSError):
        if not os.path.exists(home.reserve) and shutil.disk_usage(home.state).free > 4 * RESERVE_BYTES:
            Path(home.reserve).write_bytes(os.urandom(RESERVE_BYTES))  # zeros could be compressed away
