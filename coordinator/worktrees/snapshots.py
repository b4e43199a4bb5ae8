"""What a work tree's files hold at one moment. Git keeps the texts that it has, and we copy the others."""

import functools
import json
import os
import threading
from collections.abc import Collection, Mapping
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.state.baselines import Text
from lspfleet.coordinator.state.steps import Watch
from lspfleet.coordinator.worktrees import history
from lspfleet.coordinator.worktrees.git import Git, blob_name
from lspfleet.coordinator.worktrees.listing import CheckedFiles, TreeListing
from lspfleet.errors import Unavailable
from lspfleet.files import sources, texts
from lspfleet.files.stamps import RACY

# Copying fewer files is quicker than asking git whether it has them.
_FEW = 16


class Stored(NamedTuple):
    """A file's content. Without a digest it could not be read."""

    digest: str | None
    # Git's name for it. Without that, the folder of texts has a copy.
    blob: str | None


class Snapshot(NamedTuple):
    """What a work tree's files held at one moment, and where its repository stood."""

    # Its own name in the folder of texts.
    name: str
    # By path from the top.
    stamps: dict[str, int]
    contents: dict[str, Stored]
    marks: history.Marks

    def rewritten(self, other: "Snapshot") -> list[str]:
        """The files that were written between the two, even if they hold the same again."""
        return [path for path, stamp in self.stamps.items() if other.stamps.get(path) != stamp]

    def differing(self, other: "Snapshot") -> list[str]:
        def digest(snapshot: Snapshot, path: str) -> object:
            return (stored := snapshot.contents.get(path)) and (stored.digest,)

        paths = self.contents.keys() | other.contents.keys() if self.name != other.name else ()
        return sorted(path for path in paths if digest(self, path) != digest(other, path))


_NOTHING = Snapshot("", {}, {}, history.NO_MARKS)


@functools.lru_cache(maxsize=8)
def load(folder: str, name: str) -> Snapshot | None:
    with tolerating(OSError, ValueError), open(os.path.join(folder, name), "rb") as file:
        stamps, contents, marks = json.load(file)
        return Snapshot(
            name, stamps, {path: Stored(*each) for path, each in contents.items()}, history.Marks(*marks)
        )
    return None


class WorkTree:
    """Takes the snapshots of one work tree.

    It serves all conversations that work there, from any thread.
    """

    def __init__(self, top: str, interest: CheckedFiles, folder: str) -> None:
        self.listing = TreeListing(top, interest)
        self._folder = folder
        self._last = _NOTHING
        self._lock = threading.Lock()

    def look(self, git: Git, latest: str | None) -> Snapshot:
        """It reads only the files that differ from the `latest` snapshot, whose texts are sure to be kept."""
        with self._lock:
            last = (
                self._last
                if self._last.name == latest
                else (latest and load(self._folder, latest)) or _NOTHING
            )
            stamps = self.listing.stamps()
            marks = history.marks(git, last.marks)
            if stamps == last.stamps and marks == last.marks and RACY not in stamps.values() and last.name:
                self._last = last
                return last
            unread = [
                path for path, stamp in stamps.items() if stamp == RACY or stamp != last.stamps.get(path)
            ]
            read = self._read(git, unread, last)
            contents = {path: read.get(path) or last.contents[path] for path in stamps}
            name = texts.store(self._folder, json.dumps([stamps, contents, marks]).encode())
            self._last = Snapshot(name, stamps, contents, marks)
            return self._last

    def _read(self, git: Git, paths: list[str], last: Snapshot) -> dict[str, Stored]:
        indexed: dict[str, str] = {}
        with tolerating(Unavailable):
            indexed = git.indexed() if len(paths) > _FEW and history.has_repository(git.top) else {}
        found = dict.fromkeys(paths, Stored(None, None))
        for path in paths:
            with tolerating(Unavailable):
                content = sources.read_bytes(os.path.join(git.top, path))
                digest = texts.name_of(content)
                blob = indexed.get(path)
                if (known := last.contents.get(path)) and known.digest == digest:
                    found[path] = known
                elif blob and blob == blob_name(content, like=blob):
                    found[path] = Stored(digest, blob)
                else:
                    found[path] = Stored(texts.store(self._folder, content), None)
        return found


def as_texts(git: Git, folder: str, contents: Mapping[str, Stored | None]) -> dict[str, Text]:
    """Puts those that only git has into the folder of texts."""
    blobs: dict[str, bytes] = {}
    if wanted := [each.blob for each in contents.values() if each and each.blob]:
        with tolerating(Unavailable):
            blobs = git.contents(wanted)

    def text(stored: Stored | None) -> Text:
        if stored is None:
            return Text("absent")
        if stored.blob in blobs:
            return Text("content", texts.store(folder, blobs[stored.blob]))
        return Text("content", stored.digest) if stored.digest and not stored.blob else Text("unknown")

    return {path: text(each) for path, each in contents.items()}


def needed_texts(folder: str, watches: Collection[Watch]) -> set[str]:
    """Their snapshots, and our own copies of the files."""
    names = {each.snapshot for each in watches}
    found = filter(None, [load(folder, name) for name in names])
    copies = {each.digest for snapshot in found for each in snapshot.contents.values() if not each.blob}
    brought_in = {text.digest for each in watches for change in each.brought_in.values() for text in change}
    return names.union(filter(None, copies | brought_in))
