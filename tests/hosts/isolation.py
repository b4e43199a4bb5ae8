"""Runs a command where a host can do no harm: no network, no other processes, and nothing of the user's.

usage: python tests/hosts/isolation.py COMMAND...

Only /tmp can be written there. It is a new folder outside, which is kept if the command fails.
"""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).resolve().parents[2]
# Where tools/install puts the hosts.
INSTALLED = REPOSITORY / ".cache" / os.environ.get("HOSTS_FOLDER", "hosts")
REAL_HOME = os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir)


class NotIsolated(Exception):
    pass


def require():
    """Asks the kernel, since a variable that said "isolated" could be inherited from anywhere."""
    mounts = {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}
    cards = {name for name, card in psutil.net_if_stats().items() if card.isup}
    holds = {
        "the network is not cut off": cards <= {"lo"},
        "other processes are in sight": psutil.Process(1).name() == "bwrap",
        "the real home is not hidden": mounts.get(REAL_HOME) == "tmpfs",
        "the repository can be written": os.statvfs(REPOSITORY).f_flag & os.ST_RDONLY,
    }
    if gaps := [gap for gap, is_closed in holds.items() if not is_closed]:
        raise NotIsolated(f"No host is run, since {' and '.join(gaps)}. Use `tools/test --hosts`.")


def enclosed(command, scratch):
    words = [INSTALLED / "node/bin/bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/"]
    words += ["--dev", "/dev", "--proc", "/proc", "--bind", scratch, "/tmp"]
    # A socket in a folder can be reached from any network namespace.
    words += ["--tmpfs", "/run", "--tmpfs", REAL_HOME]
    # These may lie in what was just hidden.
    for folder in (sys.base_prefix, REPOSITORY):
        words += ["--ro-bind", folder, folder]
    return [*words, "--chdir", REPOSITORY, *command]


if __name__ == "__main__":
    scratch = tempfile.mkdtemp(prefix="lspfleet-hosts-")
    bare = {"PATH": os.defpath, "LANG": "C.UTF-8", "TERM": os.environ.get("TERM", "dumb")}
    bare["HOSTS_FOLDER"] = INSTALLED.name
    if status := subprocess.call(enclosed(sys.argv[1:], scratch), env=bare):
        print(f"What the run saw as /tmp is kept in {scratch}.", file=sys.stderr)
    else:
        shutil.rmtree(scratch)
    sys.exit(status)
