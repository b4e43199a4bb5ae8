"""The private copy of a checkout in which its checks run. It runs off the loop."""

import os
import shutil
from collections.abc import Callable, Iterator
from glob import escape, glob

from lspfleet.base.alignment import common_ends
from lspfleet.base.tolerance import tolerating
from lspfleet.checks.output import Finding
from lspfleet.config import scratch
from lspfleet.config.launch import Launch, digest
from lspfleet.confinement.launcher import ConfinedLauncher
from lspfleet.coordinator.checks.checkout import Overlay, content_of
from lspfleet.coordinator.checks.planning import PlannedCheck
from lspfleet.coordinator.checks.results import ResultCache
from lspfleet.errors import Unavailable
from lspfleet.files import checkouts, stamps
from lspfleet.files.copy import CLOCK, CheckoutCopy
from lspfleet.files.dependencies import NPM_FOLDER
from lspfleet.files.ignores import IgnoreRules
from lspfleet.files.limits import MAX_DATA_FILE_BYTES, MAX_TEXT_BYTES

_MOST_TRIES = 3
_Record = dict[str, list[object]]


class CheckoutView:
    """One check at a time may use it. Tools keep their caches there, so it stays."""

    def __init__(self, planned: PlannedCheck, top: str | None = None) -> None:
        """By default it is that of the check's own checkout, and not of another `top`.

        Type checks have a view of their own, so that a quick linter need not wait for a slow one.
        """
        checkout = planned.checkout
        home = checkout.config.home
        self._checkout = checkout
        self._name = digest(["view", top or checkout.top, planned.is_about_types])
        self._cache = ResultCache(home.check_results)
        self._shown: Overlay = {}
        self._copy: CheckoutCopy | None = None
        # A check may write to all of this folder.
        self.scratch = f"{home.cache}/{self._name}"
        self.top = f"{self.scratch}/view/{os.path.basename(top or checkout.top)}"

    def take_caches(self, other: "CheckoutView", planned: PlannedCheck) -> None:
        """Before its first use, start it with what the check has left in the main checkout's view.

        No check may be running there, since it could put a link in the place of what is being copied.
        """
        record = self._cache.get(other._name, _Record)
        if not record or os.path.lexists(self.top):
            return
        folder = other.top + planned.check.folder.removeprefix(self._checkout.top)
        paths = (path for each in planned.check.tool.caches for path in glob(f"{escape(folder)}/{each}"))
        with tolerating(OSError):
            self._make_folders()
            # Its files must get later times than those that the caches know.
            self._cache.put(self._name, {CLOCK: record.get(CLOCK, [0])})
            for path in (each for each in paths if os.path.realpath(each) == each):
                target = self.top + path.removeprefix(other.top)
                os.makedirs(os.path.dirname(target), exist_ok=True)
                if os.path.isdir(path):
                    shutil.copytree(path, target, symlinks=True)
                else:
                    shutil.copy(path, target)

    def show(
        self,
        planned: PlannedCheck,
        overlay: Overlay,
        confined_as: Launch,
        needs_a_copy: Callable[[str], bool],
    ) -> None:
        """Make it hold that state. Raises Unavailable."""
        checkout = self._checkout
        record = self._cache.get(self._name, _Record) or {}
        known = dict(record)
        policy = confined_as.policy
        hides = ConfinedLauncher(policy).hides
        hidden = policy and (policy.hidden, policy.readable, policy.credential_variables)
        may_embed = planned.check.tool.kind == "types" and not planned.check.tool.reads
        largest = MAX_TEXT_BYTES if may_embed else MAX_DATA_FILE_BYTES

        def is_needed(path: str) -> bool:
            if path.endswith("/") or hides(path):
                return not hides(path.rstrip("/"))
            found = stamps.status(path)
            return not found or found.st_size <= largest or needs_a_copy(path)

        self._copy = CheckoutCopy(
            checkout.top,
            self.top,
            IgnoreRules(checkout.top, checkout.caller.env),
            is_needed,
            record,
            packages_from=self._packages_from(),
            left_to_tools={name for each in checkout.config.settings.tools.values() for name in each.writes},
            terms=digest([may_embed, hidden, stamps.stamp(f"{checkout.top}/.gitignore")]),
        )
        try:
            self._make_folders()
            self._update(self._copy, overlay)
        except OSError as error:
            raise Unavailable(f"the checkout cannot be copied for it: {error}") from None
        finally:
            if record != known:
                self._cache.put(self._name, record)

    def _make_folders(self) -> None:
        """An earlier check may have put a link in the place of one."""
        scratch.make(self.scratch, self._checkout.top)
        if os.path.islink(parent := os.path.dirname(self.top)):
            os.unlink(parent)

    def _update(self, copy: CheckoutCopy, overlay: Overlay) -> None:
        """The agent may write while the files are copied."""
        now = self._checkout.look()
        for _ in range(_MOST_TRIES):
            self._shown = {**self._checkout.as_held(now), **overlay}
            copy.update(self._shown)
            if now.name == (now := self._checkout.look()).name:
                return

    def _packages_from(self) -> str | None:
        """The main checkout, if this worktree has no npm packages and may use those."""
        main = checkouts.main_checkout(self._checkout.top)
        folders = [each for each in self._checkout.state.packages if each.endswith(f"/{NPM_FOLDER}")]
        outside = (each for each in folders if not checkouts.is_within(each, self._checkout.top))
        return main if main and any(checkouts.is_within(each, main) for each in outside) else None

    def rewritten(self) -> Iterator[Finding]:
        """One for each file that a formatter has changed, at the first line that differs."""
        for path, new in self._copy.rewritten() if self._copy else ():
            name = self._checkout.name_of(path)
            old = content_of(path, self._shown)
            if old is not None and old != new:
                first = common_ends(*(os.fsdecode(each).split("\n") for each in (old, new)))[0]
                yield Finding(name, min(first + 1, len(old.splitlines()) or 1), 1, False, "", None)
