"""A folder that becomes a server's in one step, or else vanishes, even if this process is killed.

A virtual environment cannot be moved. So it is built where it will stay, and a link makes it count.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from lspfleet.base.tolerance import tolerating

# It outlives us. When its input ends, it ends the last process group that was named, and clears up.
_JANITOR = """
while read -r line; do group=$line; done
if [ -n "$group" ]; then
    for _ in 1 2 3 4 5 6 7 8 9 10; do kill -s KILL -- "-$group" 2>/dev/null && sleep 0.05; done
fi
[ "$1" -ef "$2" ] || rm -rf -- "$2"
"""


class PendingInstall:
    """A folder that a server is being installed in."""

    def __init__(self, link: Path, folder: Path, janitor: "subprocess.Popen[bytes]") -> None:
        self.folder = folder
        self._link = link
        self._janitor = janitor

    def run(self, command: list[str], env: Mapping[str, str], show: Callable[[str], None]) -> int:
        """Returns its exit status. Raises OSError."""
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._name_group(str(process.pid))
        assert process.stdout
        with process.stdout:
            for line in process.stdout:
                show(line.decode(errors="replace").rstrip())
        status = process.wait()
        self._name_group("")
        return status

    def _name_group(self, group: str) -> None:
        assert self._janitor.stdin
        self._janitor.stdin.write(f"{group}\n".encode())

    def adopt(self) -> None:
        (new := self.folder / "link").symlink_to(self.folder.name)
        new.replace(self._link)


@contextlib.contextmanager
def claimed(link: Path) -> Iterator[None]:
    """One change at a time. Afterwards the folders to which no link leads are gone."""
    link.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(link.parent / ".lock", fallback_to_soft=False):
        try:
            yield
        finally:
            used = {each.resolve().name for each in link.parent.iterdir() if each.is_symlink()}
            for folder in link.parent.glob(".build-*"):
                if folder.name not in used:
                    shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def draft_for(link: Path) -> Iterator[PendingInstall]:
    """The caller has claimed the link."""
    folder = Path(tempfile.mkdtemp(prefix=".build-", dir=link.parent))
    command = ["/bin/sh", "-c", _JANITOR, "janitor", str(link), str(folder)]
    env = {"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"}
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, env=env, start_new_session=True
    ) as janitor:
        yield PendingInstall(link, folder, janitor)


def remove(link: Path) -> bool:
    with tolerating(FileNotFoundError):
        if link.is_symlink():
            with claimed(link):
                link.unlink()
            return True
    return False
