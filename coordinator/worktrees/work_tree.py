"""Taking the states of a work tree. Git keeps the texts that it has, and we copy the others."""

import os
import stat
import threading
from collections.abc import Iterable

from lspfleet.base.tolerance import tolerating
from lspfleet.config.ecosystem import ecosystem_of
from lspfleet.config.settings import Config
from lspfleet.coordinator.worktrees import commits, states
from lspfleet.coordinator.worktrees.git import Git, blob_name
from lspfleet.coordinator.worktrees.listing import CheckerFileFilter, TreeListing
from lspfleet.coordinator.worktrees.projects import CheckedProject, InstalledPackages, projects_in
from lspfleet.coordinator.worktrees.states import CheckoutState, FileEntry
from lspfleet.errors import Unavailable
from lspfleet.files import sources, stamps, symlinks, texts
from lspfleet.files.checkouts import is_within
from lspfleet.files.limits import MAX_DATA_BYTES, MAX_DATA_FILE_BYTES
from lspfleet.files.stamps import RACY
from lspfleet.protocol.requests import CallerEnvironment

# Copying fewer files is quicker than asking git whether it has them.
_FEW = 16
_BLOCK_BYTES = 4096
# One that is dropped is listed anew when it is next needed.
_MOST_TREES = 64


class WorkTree:
    """One work tree, for all conversations that work there. It may be called from any thread."""

    def __init__(
        self, top: str, interest: CheckerFileFilter, config: Config, caller: CallerEnvironment
    ) -> None:
        self.listing = TreeListing(top, interest, caller.env)
        self.packages = InstalledPackages(config.home.texts)
        # By path, the real target of each link.
        self.links: dict[str, str] = {}
        # By path, when a file was last written that no step answers for, in nanoseconds of the wall clock.
        self.outside_writes: dict[str, int] = {}
        self._folder = config.home.texts
        self._last = states.NOTHING
        # Those that the last state was made from.
        self._stamps: dict[str, int] | None = None
        # All that decides which projects there are, and where their packages lie.
        self._layout: object = None
        self._manifests: dict[str, str] = {}
        ecosystems = [ecosystem_of(each.support) for each in config.settings.languages.values()]
        self._manifest_names = {name for e in ecosystems for name in (*e.manifest_names, *e.lock_names)}
        self._lock = threading.Lock()

    def look(
        self, git: Git, config: Config, caller: CallerEnvironment, latest: str | None, *, is_thorough: bool
    ) -> CheckoutState:
        """It reads only the files that differ from the `latest` state, whose texts are sure to be kept."""
        with self._lock:
            last = self._known(latest)
            found = self.listing.stamps(is_thorough=is_thorough)
            files = last.files
            if found is not self._stamps or last is not self._last:
                files = self._files(git, config, found, last)
                self._stamps = None if RACY in found.values() else found
                self.links = symlinks.targets(f"{git.top}/{name}" for name, e in files.items() if e.is_link)
                self._manifests = {
                    name: each.digest for name, each in files.items() if self._is_manifest(name)
                }
            self._find_projects(config, caller, is_thorough)
            now = CheckoutState(
                last.chain,
                files,
                self.packages.look(last.packages, config, is_thorough=is_thorough),
                self.listing.checkouts(),
                self.listing.unlisted(),
                commits.marks(git, last.marks),
            )
            self._last = last if now == last and last.name else states.store(self._folder, now, last)
            return self._last

    @property
    def last_name(self) -> str:
        return self._last.name

    def _is_manifest(self, name: str) -> bool:
        return name.rpartition("/")[2] in self._manifest_names

    def _known(self, name: str | None) -> CheckoutState:
        """A state whose stored form is lost may have lost its texts too."""
        if not (name and os.path.exists(f"{self._folder}/{name}")):
            return states.NOTHING
        return self._last if self._last.name == name else states.load(self._folder, name) or states.NOTHING

    def _find_projects(self, config: Config, caller: CallerEnvironment, is_thorough: bool) -> None:
        layout = self._manifests, self.listing.set_apart, caller.env.get("PATH")
        if is_thorough or layout != self._layout:
            self._layout = layout
            self.packages.find(
                projects_in(self.listing.top, self.listing.own_names(), config), config, caller
            )

    def _files(
        self, git: Git, config: Config, found: dict[str, int], last: CheckoutState
    ) -> dict[str, FileEntry]:
        stale = [name for name, stamp in found.items() if not self._holds(last.files.get(name), name, stamp)]
        indexed: dict[str, str] = {}
        with tolerating(Unavailable):
            indexed = git.indexed() if len(stale) > _FEW and commits.has_repository(git.top) else {}
        reader = _StateReader(self, config, indexed)
        files = {name: last.files[name] for name in found.keys() & last.files.keys()}
        for name in sorted(stale):
            files[name] = reader.entry(name, found[name], last.files.get(name))
        return files

    def _holds(self, entry: FileEntry | None, name: str, stamp: int) -> bool:
        if not entry or stamp == RACY or stamp != entry.stamp:
            return False
        # The project may have begun to import from its folder.
        return not entry.is_unread or self.listing.is_unread(f"{self.listing.top}/{name}")


class WorkTrees:
    """The work trees that have been looked at lately."""

    def __init__(self) -> None:
        self._trees: dict[str, WorkTree] = {}
        self._interest: tuple[Config, CheckerFileFilter] | None = None

    def interest(self, config: Config) -> CheckerFileFilter:
        if not (self._interest and self._interest[0] is config):
            self._interest = config, CheckerFileFilter(config)
        return self._interest[1]

    def get(self, top: str, config: Config, caller: CallerEnvironment) -> WorkTree:
        tree = self._trees.pop(top, None)
        if not tree or tree.listing.interest.key != self.interest(config).key:
            tree = WorkTree(top, self.interest(config), config, caller)
        self._trees[top] = tree
        if len(self._trees) > _MOST_TREES:
            del self._trees[next(iter(self._trees))]
        return tree

    def is_ignored(self, folder: str) -> bool:
        """Whether git ignores it, as far as is known."""
        holding = [top for top in list(self._trees) if is_within(folder, top)]
        tree = self._trees.get(max(holding, key=len)) if holding else None
        return bool(tree and tree.listing.is_ignored(folder))

    def readers_of(self, packages: str) -> set[CheckedProject]:
        return {
            each for tree in list(self._trees.values()) for each in tree.packages.readers.get(packages, ())
        }

    def links(self, tops: Iterable[str]) -> dict[str, str]:
        trees = filter(None, map(self._trees.get, tops))
        return {link: target for tree in trees for link, target in tree.links.items()}


class _StateReader:
    """Reads the files for one state. It copies only so much, and little that is not source."""

    def __init__(self, tree: WorkTree, config: Config, indexed: dict[str, str]) -> None:
        self._tree = tree
        self._config = config
        self._indexed = indexed
        self._room_for_source = config.settings.max_state_mib * 2**20 / 4
        self._room_for_data = min(MAX_DATA_BYTES, self._room_for_source)

    def entry(self, name: str, stamp: int, known: FileEntry | None) -> FileEntry:
        path = f"{self._tree.listing.top}/{name}"
        if not (found := stamps.status(path, follow_symlinks=False)):
            return FileEntry(RACY, "")
        if stat.S_ISLNK(found.st_mode):
            return FileEntry(stamp, self._store(os.fsencode(os.readlink(path))), is_copied=True, is_link=True)
        outline = f"{found.st_size} {found.st_mtime_ns}"
        if self._tree.listing.is_unread(path):
            return FileEntry(stamp, states.UNREAD + outline)
        language_name = self._config.detector.language(path) or ""
        language = self._config.settings.languages.get(language_name)
        is_source = bool(language and language.reach != "file")
        is_small = found.st_size <= MAX_DATA_FILE_BYTES and self._room_for_data > 0
        if is_source or is_small or name in self._indexed:
            with tolerating(Unavailable):
                content = sources.read_bytes(path)
                if language and is_source:
                    imported = language.support.imported_packages(content.decode(errors="replace"))
                    self._tree.packages.note_imports(language_name, imported)
                return self._kept(FileEntry(stamp, texts.name_of(content)), name, content, known, is_source)
        return FileEntry(stamp, states.TOO_LARGE + outline)

    def _kept(
        self, entry: FileEntry, name: str, content: bytes, known: FileEntry | None, is_source: bool
    ) -> FileEntry:
        if known and known.digest == entry.digest and not known.is_link:
            return known._replace(stamp=entry.stamp)
        if (blob := self._indexed.get(name)) and blob == blob_name(content, like=blob):
            return entry._replace(blob=blob)
        size = max(len(content), _BLOCK_BYTES)
        if is_source:
            self._room_for_source -= size
        else:
            self._room_for_data -= size
        fits = self._room_for_source > 0 if is_source else len(content) <= MAX_DATA_FILE_BYTES
        return entry._replace(is_copied=bool(fits and self._store(content)))

    def _store(self, content: bytes) -> str:
        return texts.store(self._config.home.texts, content)
