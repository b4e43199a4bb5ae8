"""Reading a repository. None of these commands writes to it, runs its hooks or fetches."""

import functools
import hashlib
import os
import re
from collections.abc import Iterable, Mapping

from lspfleet.base.tolerance import tolerating
from lspfleet.config.permissions import Permissions, ProgramAccess
from lspfleet.config.project import Project
from lspfleet.config.settings import Config
from lspfleet.confinement.launcher import ConfinedLauncher
from lspfleet.errors import Unavailable
from lspfleet.files import checkouts, sources
from lspfleet.files.git_settings import settings_in
from lspfleet.files.limits import MAX_SOURCE_BYTES

# Its other variables may point it at another repository.
_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_EXEC_PATH")
# Before git 2.45, only an empty list of protocols keeps a partial clone from fetching.
_ONLY_READING = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}
# Large File Storage would write to the repository, and fetch. Its pointers are read here instead.
_WITHOUT_LFS = ("filter.lfs.process=", "filter.lfs.clean=", "filter.lfs.smudge=", "filter.lfs.required=false")
_POINTER = re.compile(rb"version https://git-lfs\S*\noid sha256:([0-9a-f]{64})\nsize \d+\n")
_LONGEST_POINTER = 200
# How the mode of each kind of entry begins.
FILE = b"100"
LINK = b"120"
SUBMODULE = b"160"


def blob_name(content: bytes, like: str) -> str:
    """Git's name for the content, by the same hash as the other name."""
    return _hash(b"blob %d\0%b" % (len(content), content), like).hexdigest()


def holds(path: str, blob: str) -> bool:
    """Whether a file of any size has just the content of that blob."""
    with tolerating(OSError):
        if os.path.isfile(path):
            header = b"blob %d\0" % os.path.getsize(path)
            with open(path, "rb") as file:
                return hashlib.file_digest(file, lambda: _hash(header, blob)).hexdigest() == blob
    return False


def _hash(start: bytes, like: str) -> "hashlib._Hash":
    return hashlib.new("sha1" if len(like) == 40 else "sha256", start, usedforsecurity=False)


class Git:
    """Runs git for one work tree.

    Paths are relative to the top of the work tree. Each call raises Unavailable if git fails.
    """

    def __init__(self, top: str, config: Config, env: Mapping[str, str], index: str = "") -> None:
        """During a commit, git may have another `index` than the usual one."""
        self.top = top
        self._index = {"GIT_INDEX_FILE": index} if index else {}
        self._config = config
        self._runners_env = env

    @functools.cached_property
    def _permissions(self) -> Permissions:
        return Permissions(Project(self.top, None), self._config, self._runners_env)

    @functools.cached_property
    def _access(self) -> ProgramAccess:
        return self._permissions.for_helper(_VARIABLES)

    @functools.cached_property
    def _launcher(self) -> ConfinedLauncher:
        return ConfinedLauncher(self._access.policy)

    @property
    def may_run_filters(self) -> bool:
        """The repository's own config names them."""
        return not self._permissions.distrust

    def run(self, *arguments: str, given: bytes = b"") -> bytes:
        settings = *settings_in(self._runners_env), "core.fsmonitor=false", "log.showSignature=false"
        options = (word for each in (*settings, *_WITHOUT_LFS) for word in ("-c", each))
        command = ["git", *options, *arguments]
        env = {
            name: value
            for name, value in self._access.env.items()
            if name in _VARIABLES or not name.startswith("GIT_")
        }
        env |= _ONLY_READING | self._index
        try:
            done = self._launcher.run(command, self.top, env, self._config.home.temporary, given)
        except OSError as error:
            raise Unavailable(f"git cannot be run in {self.top}: {error}") from None
        if done.returncode:
            raise Unavailable(f"git failed in {self.top}: {os.fsdecode(done.stderr).strip()}")
        return done.stdout

    def lines(self, *arguments: str, given: Iterable[str] = ()) -> list[str]:
        given_lines = b"".join(os.fsencode(each) + b"\n" for each in given)
        return os.fsdecode(self.run(*arguments, given=given_lines)).split("\n")[:-1]

    def names(self, *arguments: str) -> list[str]:
        return os.fsdecode(self.run(*arguments, "-z")).split("\0")[:-1]

    def indexed(self, kind: bytes = FILE) -> dict[str, str]:
        """The object of each such entry in the index."""
        return _blobs(self.run("ls-files", "--stage", "-z"), column=1, kind=kind)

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
        output = self.run("cat-file", "--batch=", given=wanted) if found else b""
        contents = {}
        position = 0
        for name, (_, size) in found.items():
            contents[name] = output[position + 1 : position + 1 + size]
            position += size + 2
        return contents

    def objects(self, names: Iterable[str]) -> dict[str, str]:
        """Of those that exist. A name may be COMMIT:PATH."""
        return {name: object_name for name, (object_name, _) in self._look_up(names).items()}

    def would_store(self, names: Iterable[str]) -> dict[str, str]:
        """The blob that each file would become, after its filters and the conversion of its line ends."""
        files = [each for each in names if os.path.isfile(f"{self.top}/{each}") and each.isprintable()]
        given = (f"./{each}" for each in files)
        plain = () if self.may_run_filters else ("--no-filters",)
        blobs = self.lines("hash-object", *plain, "--stdin-paths", given=given) if files else []
        return dict(zip(files, blobs, strict=True))

    def pointed_at(self, blobs: Mapping[str, str]) -> set[str]:
        """The files whose blob is a pointer of Large File Storage to just what they hold."""
        found = self._look_up(blobs.values())
        small = self.contents(blob for blob, (_, size) in found.items() if size <= _LONGEST_POINTER)
        same = set()
        for name, blob in blobs.items():
            if pointer := _POINTER.fullmatch(small.get(blob, b"")):
                with tolerating(OSError), open(f"{self.top}/{name}", "rb") as file:
                    same |= (
                        {name}
                        if hashlib.file_digest(file, "sha256").hexdigest() == pointer[1].decode()
                        else set()
                    )
        return same

    def checked_out(self, blobs: Mapping[str, str]) -> dict[str, bytes]:
        """By name, what a checkout would write for each blob. It lacks those that cannot be had."""
        stored = self.contents(blobs.values())
        found = {name: stored[blob] for name, blob in blobs.items() if blob in stored}
        for name in self._converted(found) if found and self.may_run_filters else ():
            del found[name]
            with tolerating(Unavailable):
                found[name] = self.run("cat-file", "--filters", f"--path={name}", blobs[name])
        for name, pointer in ((e, _POINTER.fullmatch(text)) for e, text in list(found.items())):
            if pointer and (oid := pointer[1].decode()):
                del found[name]
                with tolerating(Unavailable):
                    shared = checkouts.git_folders(self.top)[1]
                    found[name] = sources.read_bytes(f"{shared}/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}")
        return found

    def _converted(self, names: Iterable[str]) -> set[str]:
        """Those of which a checkout changes more than the line ends."""
        given = b"".join(os.fsencode(each) + b"\0" for each in names)
        attributes = "filter", "ident", "working-tree-encoding"
        fields = os.fsdecode(self.run("check-attr", "--stdin", "-z", *attributes, given=given)).split("\0")
        values = zip(fields[0::3], fields[2::3], strict=False)
        return {name for name, value in values if value not in ("unspecified", "unset", "lfs")}

    def _look_up(self, names: Iterable[str]) -> dict[str, tuple[str, int]]:
        asked = [name for name in dict.fromkeys(names) if "\n" not in name and "\0" not in name]
        if not asked:
            return {}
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
