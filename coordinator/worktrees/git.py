"""Reading a repository. None of these commands writes to it, runs its hooks or fetches."""

import functools
import hashlib
import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping

from lspfleet.config.permissions import Access, Permissions
from lspfleet.config.project import Project
from lspfleet.config.settings import Config
from lspfleet.confinement.launcher import Launcher
from lspfleet.errors import Unavailable
from lspfleet.files.limits import MAX_SOURCE_BYTES

_SECONDS = 60
# Its other variables may point it at another repository.
_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_EXEC_PATH")
# Before git 2.45, only an empty list of protocols keeps a partial clone from fetching.
_ONLY_READING = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}
# How the mode of each kind of entry begins.
FILE = b"100"
LINK = b"120"
SUBMODULE = b"160"


def blob_name(content: bytes, like: str) -> str:
    """Git's name for the content, by the same hash as the other name."""
    return _hash(b"blob %d\0%b" % (len(content), content), like).hexdigest()


def blob_name_of_file(path: str, like: str) -> str:
    """The same for a file of any size. Raises OSError."""
    header = b"blob %d\0" % os.path.getsize(path)
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: _hash(header, like)).hexdigest()


def _hash(start: bytes, like: str) -> "hashlib._Hash":
    return hashlib.new("sha1" if len(like) == 40 else "sha256", start, usedforsecurity=False)


class Git:
    """Runs git for one work tree.

    Paths are relative to the top of the work tree. Each call raises Unavailable if git fails.
    """

    def __init__(self, top: str, config: Config, env: Mapping[str, str]) -> None:
        self.top = top
        self._config = config
        self._runners_env = env

    @functools.cached_property
    def _permissions(self) -> Permissions:
        return Permissions(Project(self.top, None), self._config, self._runners_env)

    @functools.cached_property
    def _access(self) -> Access:
        return self._permissions.for_git(_VARIABLES)

    @functools.cached_property
    def _launcher(self) -> Launcher:
        return Launcher(self._access.policy)

    @property
    def may_run_filters(self) -> bool:
        """The repository's own config names them."""
        return not self._permissions.distrust

    def run(self, *arguments: str, given: bytes = b"") -> bytes:
        command = ["git", "-c", "core.fsmonitor=false", "-c", "log.showSignature=false", *arguments]
        try:
            os.makedirs(self._config.home.temporary, mode=0o700, exist_ok=True)
            with tempfile.TemporaryDirectory(
                dir=self._config.home.temporary, ignore_cleanup_errors=True
            ) as scratch:
                status, output, complaint = self._run(command, given, scratch)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Unavailable(f"git cannot be run in {self.top}: {error}") from None
        if status:
            raise Unavailable(f"git failed in {self.top}: {os.fsdecode(complaint).strip()}")
        return output

    def _run(self, command: list[str], given: bytes, scratch: str) -> tuple[int, bytes, bytes]:
        env = {
            name: value
            for name, value in self._access.env.items()
            if name in _VARIABLES or not name.startswith("GIT_")
        }
        pipe = subprocess.PIPE
        with self._launcher.start(
            command,
            also_writable=[scratch],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=self.top,
            env=env | _ONLY_READING | {"TMPDIR": scratch},
        ) as process:
            try:
                output, complaint = process.communicate(given, timeout=_SECONDS)
            finally:
                process.kill()
        return process.returncode, output, complaint

    def lines(self, *arguments: str) -> list[str]:
        return os.fsdecode(self.run(*arguments)).split("\n")[:-1]

    def names(self, *arguments: str) -> list[str]:
        return os.fsdecode(self.run(*arguments, "-z")).split("\0")[:-1]

    def indexed(self) -> dict[str, str]:
        """The blob of each file in the index."""
        return _blobs(self.run("ls-files", "--stage", "-z"), column=1)

    def committed(self, commit: str, kind: bytes = FILE) -> dict[str, str]:
        """The object of each such entry in the commit."""
        return _blobs(self.run("ls-tree", "-r", "-z", commit), column=2, kind=kind)

    def for_submodule(self, name: str) -> "Git":
        return Git(f"{self.top}/{name}", self._config, self._runners_env)

    def commits(self, revisions: Iterable[str]) -> dict[str, str]:
        """The commit of each revision that names one."""
        found = self._look_up([f"{each}^{{commit}}" for each in revisions])
        return {name.removesuffix("^{commit}"): object_name for name, (object_name, _) in found.items()}

    def contents(self, names: Iterable[str]) -> dict[str, bytes]:
        """Of those blobs that exist and are small enough. A name may be COMMIT:PATH."""
        found = {name: each for name, each in self._look_up(names).items() if each[1] <= MAX_SOURCE_BYTES}
        wanted = "".join(f"{object_name}\n" for object_name, _ in found.values()).encode()
        output = self.run("cat-file", "--batch=", given=wanted)
        contents = {}
        position = 0
        for name, (_, size) in found.items():
            contents[name] = output[position + 1 : position + 1 + size]
            position += size + 2
        return contents

    def _look_up(self, names: Iterable[str]) -> dict[str, tuple[str, int]]:
        asked = [name for name in dict.fromkeys(names) if "\n" not in name and "\0" not in name]
        given = b"".join(os.fsencode(name) + b"\n" for name in asked)
        output = self.run("cat-file", "--batch-check=%(objectname) %(objectsize)", given=given)
        answers = (line.rpartition(b" ") for line in output.split(b"\n"))
        return {
            name: (object_name.decode(), int(size))
            for name, (object_name, _, size) in zip(asked, answers, strict=False)
            if size.isdigit()
        }


def _blobs(listing: bytes, column: int, kind: bytes = FILE) -> dict[str, str]:
    entries = (entry.partition(b"\t") for entry in listing.split(b"\0") if entry.startswith(kind))
    return {os.fsdecode(path): fields.split()[column].decode() for fields, _, path in entries}
