"""A checkout at one moment, and how that is stored: as its difference from an earlier one."""

import functools
import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.worktrees import commits
from lspfleet.files import texts

# After so many differences, the next state is stored whole.
_LONGEST_CHAIN = 500
# A digest that begins so is of a file which was passed over since nothing imports it, or for its size.
UNREAD = "unread "
TOO_LARGE = "large "


class FileEntry(NamedTuple):
    """One file or link."""

    stamp: int
    # A name for its content. For a file that was not read, its size and time stand in.
    digest: str
    # Where its text is: in git under this name, or else in our folder of texts, or nowhere.
    blob: str | None = None
    is_copied: bool = False
    is_link: bool = False

    @property
    def is_unread(self) -> bool:
        return self.digest.startswith(UNREAD)


class PackagesEntry(NamedTuple):
    """One folder of packages."""

    # The name of the text that lists them.
    listing: str
    # By path, the stamp of each that the project imports.
    imported: dict[str, int]


class CheckoutState(NamedTuple):
    """What a checkout's files and links held at one moment, and which packages were installed for it."""

    # Its own name in the folder of texts, and those of the states that it is stored as a difference from.
    chain: tuple[str, ...]
    # By path from the top.
    files: dict[str, FileEntry]
    # By the real path of their folder.
    packages: dict[str, PackagesEntry]
    # Its submodules, and the other checkouts inside it. Each has a state of its own.
    checkouts: list[str]
    # The folders whose files are not listed, as paths from the top that end in a slash.
    unlisted: list[str]
    marks: commits.RepositoryPosition

    @property
    def name(self) -> str:
        return self.chain[-1] if self.chain else ""

    def rewritten(self, other: "CheckoutState") -> list[str]:
        """The files that were written between the two, even if they hold the same again."""
        return [path for path, entry in self.files.items() if other.files.get(path) != entry]

    def differing(self, other: "CheckoutState") -> list[str]:
        """The files and links that hold something else."""
        paths = (
            {path for path, _ in self.files.items() ^ other.files.items()} if self.name != other.name else ()
        )
        return sorted(path for path in paths if not _are_alike(self.files.get(path), other.files.get(path)))

    def with_other_packages(self, other: "CheckoutState") -> list[str]:
        """The folders in which a package has come, gone or been patched."""
        return [
            folder
            for folder, now in other.packages.items()
            if not (then := self.packages.get(folder))
            or then.listing != now.listing
            or any(now.imported.get(package, stamp) != stamp for package, stamp in then.imported.items())
        ]


NOTHING = CheckoutState((), {}, {}, [], [], commits.NO_MARKS)


def _are_alike(one: FileEntry | None, other: FileEntry | None) -> bool:
    """A file that was read only for one of them has two digests."""
    if not (one and other and one.is_link == other.is_link):
        return False
    return one.digest == other.digest or (one.stamp == other.stamp and bool(one.stamp))


def store(folder: str, state: CheckoutState, earlier: CheckoutState) -> CheckoutState:
    """Returns it with its name."""
    changed = {path: entry for path, entry in state.files.items() if earlier.files.get(path) != entry}
    if len(earlier.chain) >= _LONGEST_CHAIN or 2 * len(changed) > len(state.files):
        earlier = NOTHING
        changed = state.files
    stored = {
        "earlier": earlier.name,
        "files": changed | dict.fromkeys(earlier.files.keys() - state.files.keys()),
        "packages": None if earlier.chain and state.packages == earlier.packages else state.packages,
        "checkouts": state.checkouts,
        "unlisted": state.unlisted,
        "marks": state.marks,
    }
    return state._replace(chain=(*earlier.chain, texts.store(folder, json.dumps(stored).encode())))


@functools.lru_cache(maxsize=8)
def _load(folder: str, name: str) -> CheckoutState:
    state = NOTHING._replace(files={})
    for own_name, stored in reversed(list(_differences(folder, name))):
        for path, entry in stored["files"].items():
            state.files.pop(path, None)
            state.files.update({path: FileEntry(*entry)} if entry else {})
        packages = {key: PackagesEntry(*each) for key, each in (stored["packages"] or {}).items()}
        state = CheckoutState(
            (*state.chain, own_name),
            state.files,
            state.packages if stored["packages"] is None else packages,
            stored["checkouts"],
            stored["unlisted"],
            commits.RepositoryPosition(*stored["marks"]),
        )
    return state


def _differences(folder: str, name: str) -> Iterator[tuple[str, Any]]:
    while name:
        with open(os.path.join(folder, name), "rb") as file:
            stored = json.load(file)
        yield name, stored
        name = stored["earlier"]


def load(folder: str, name: str) -> CheckoutState | None:
    """None if it is lost."""
    with tolerating(OSError, ValueError):
        return _load(folder, name) if name else None
    return None


def needed_texts(state: CheckoutState) -> Iterator[str]:
    yield from state.chain
    yield from (each.digest for each in state.files.values() if each.is_copied)
    yield from (each.listing for each in state.packages.values())
