"""A project whose folder was moved. Its files are new to their root, but their errors are not."""

import os
from collections.abc import Collection, Mapping

from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.files.checkouts import is_within


def former_root(root: str, markers: Collection[str], changes: Mapping[str, TextChange]) -> str | None:
    """Where the root was, if its marker and most of its files have come from there."""
    created = {
        path.removeprefix(root)
        for path, each in changes.items()
        if each.old.kind == "absent" and is_within(path, root)
    }
    if not (marker := next((f"/{name}" for name in markers if f"/{name}" in created), None)):
        return None
    gone = {
        path for path, each in changes.items() if each.old.kind == "content" and not os.path.lexists(path)
    }
    shared = {
        (former := path.removesuffix(marker)): sum(former + name in gone for name in created)
        for path in gone
        if path.endswith(marker)
    }
    best = max(sorted(shared), key=shared.__getitem__, default=None)
    return best if best and 2 * shared[best] > len(created) else None


def as_if_in_place(root: str, former: str, changes: Mapping[str, TextChange]) -> dict[str, TextChange]:
    """The same changes, had the project always been at `root`."""
    moved = {
        root + path.removeprefix(former): each for path, each in changes.items() if is_within(path, former)
    }
    return {
        path: each._replace(old=moved[path].old) if path in moved else each for path, each in changes.items()
    }


def sources_outside(
    root: str, own: Mapping[str, TextChange], changes: Mapping[str, TextChange]
) -> dict[str, TextChange]:
    """The files that have left other projects, where this one has got a file of the same name."""
    names = {os.path.basename(path) for path, each in own.items() if each.old.kind == "absent"}
    return {
        path: each
        for path, each in (changes.items() if names else ())
        if each.new.kind == "absent" and os.path.basename(path) in names and not is_within(path, root)
    }
