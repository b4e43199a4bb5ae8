"""A checkout as its checks see it: held at one moment, with the earlier states that it is compared with.

It reads the disk, so it runs off the loop.
"""

import os
import time
from collections.abc import Mapping, Sequence

from lspfleet.base.tolerance import tolerating
from lspfleet.config.settings import Config
from lspfleet.coordinator.state.baselines import SavedText, TextChange
from lspfleet.coordinator.worktrees import changes, differences
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.coordinator.worktrees.states import CheckoutState
from lspfleet.coordinator.worktrees.work_tree import WorkTree
from lspfleet.errors import Unavailable
from lspfleet.files import sources, stamps, texts
from lspfleet.files.checkouts import is_within
from lspfleet.files.copy import Content, Symlink
from lspfleet.findings.moved_files import MovedFiles
from lspfleet.protocol.requests import CallerEnvironment

# By real path, what differs from the disk.
Overlay = Mapping[str, Content]


class CheckoutSnapshot:
    """The files of one checkout, as they were when this was made. Raises Unavailable."""

    def __init__(
        self,
        tree: WorkTree,
        undone: Sequence[Mapping[str, TextChange]],
        config: Config,
        caller: CallerEnvironment,
        staged: Overlay | None = None,
    ) -> None:
        """Each of `undone` leads to an earlier state. What is `staged` counts in place of the disk."""
        self.top = tree.listing.top
        self.config = config
        self.caller = caller
        self.tree = tree
        self._git = Git(self.top, config, caller.env)
        self._since = time.time_ns()
        self.state = self.look()
        self.present: Overlay = staged or {}
        # The paths of the work that is judged, and those among them whose old text is lost.
        self.changed = [path for path in undone[0] if is_within(path, self.top)]
        self.unknown = [path for path in self.changed if undone[0][path].old.kind == "unknown"]
        self.earlier: list[Overlay] = [{**self.present, **self._before(each)} for each in undone]
        # Its checks may read what the same work has changed in a submodule, or in another checkout.
        unlisted = (path for path in undone[0] if self.name_of(path) not in self.state.files)
        self._outside = sorted((path, stamps.stamp(path)) for path in unlisted if os.path.lexists(path))

    def look(self) -> CheckoutState:
        """How the checkout is by now."""
        return self.tree.look(self._git, self.config, self.caller, self.tree.last_name, is_thorough=False)

    def _before(self, undone: Mapping[str, TextChange]) -> dict[str, Content]:
        found: dict[str, Content] = {}
        for path in (each for each in undone if is_within(each, self.top)):
            with tolerating(Unavailable):
                found |= changes.contents_before(self.config.home.texts, {path: undone[path]})
        return found

    def as_held(self, now: CheckoutState) -> Overlay:
        """What puts back the files that have changed since."""
        if now.name == self.state.name:
            return {}
        folder = self.config.home.texts
        return self._before(
            differences.between(self._git, folder, self.tree.listing, self.state, now, self._since)
        )

    def with_moves_into(self, folder: str, overlay: Overlay) -> Overlay:
        """A file that has come from another project was there before too, so that it keeps its old errors."""
        gone = (path for path, old in overlay.items() if old and not os.path.lexists(path))
        moved = MovedFiles({path: text_of(path, overlay) for path in gone if not is_within(path, folder)})
        created = [path for path, old in overlay.items() if old is None and is_within(path, folder)]
        former = {path: moved.most_like(path, text_of(path, self.present)) for path in created}
        return {**overlay, **{path: overlay[source] for path, source in former.items() if source}}

    def digests(self, overlay: Overlay) -> dict[str, str]:
        """By its path from the top, a name for the content of each file."""
        found = {name: each.digest for name, each in self.state.files.items() if not each.is_unread}
        for path, content in overlay.items():
            found.pop(name := self.name_of(path), None)
            if content is not None:
                found[name] = texts.name_of(
                    os.fsencode(content.target) if isinstance(content, Symlink) else content
                )
        return found

    def is_ignored(self, name: str) -> bool:
        return self.tree.listing.is_ignored(os.path.dirname(f"{self.top}/{name}"))

    def name_of(self, path: str) -> str:
        return path.removeprefix(f"{self.top}/")

    def package_names(self) -> list[str]:
        """They are the same for two installs of one lock file."""
        names = set[str]()
        for each in self.state.packages.values():
            with tolerating(Unavailable):
                listing = changes.content(self.config.home.texts, SavedText("content", each.listing)) or b""
                names.update(line.rpartition(" ")[0] for line in os.fsdecode(listing).splitlines())
        return sorted(names)

    def installs(self) -> object:
        """It differs whenever anything does that a check reads outside the checkout's own files."""
        packages = {(e.listing, *sorted(e.imported.values())) for e in self.state.packages.values()}
        return sorted(packages), self._outside


def content_of(path: str, overlay: Overlay) -> bytes | None:
    content = overlay.get(path, Symlink(path))
    if not isinstance(content, Symlink):
        return content
    with tolerating(Unavailable):
        return sources.read_bytes(path)
    return None


def text_of(path: str, overlay: Overlay) -> str:
    return (content_of(path, overlay) or b"").decode("utf-8-sig", errors="replace")
