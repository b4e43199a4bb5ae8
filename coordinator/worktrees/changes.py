"""Putting changes of one file together, on the texts that the fleet has stored."""

import functools
import os
from collections.abc import Iterable, Mapping

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.state.baselines import SavedText, TextChange
from lspfleet.errors import Unavailable
from lspfleet.files import merging, sources, texts
from lspfleet.files.copy import Content, Symlink


def content(folder: str, text: SavedText) -> bytes | None:
    """Raises Unavailable if it is not known."""
    if text.kind == "unknown":
        raise Unavailable("its text is not known")
    return sources.read_bytes(os.path.join(folder, text.digest)) if text.digest else None


def stored(folder: str, data: bytes | None) -> SavedText:
    return SavedText("absent") if data is None else SavedText("content", texts.store(folder, data))


def carried_over(folder: str, change: TextChange, onto: SavedText) -> SavedText:
    """It reads the texts only if the change was made on another."""
    if onto == change.old:
        return change.new
    with tolerating(Unavailable):
        _require_plain(*change, onto)
        old, new, other = (content(folder, each) for each in (*change, onto))
        return stored(folder, merging.carried_over(old, new, other))
    return change.new


def _undone(folder: str, change: TextChange, now: SavedText) -> SavedText:
    if now == change.new:
        return change.old
    with tolerating(Unavailable):
        _require_plain(*change, now)
        return stored(folder, merging.undone(*(content(folder, each) for each in (*change, now))))
    return change.old


def _require_plain(*versions: SavedText) -> None:
    if not all(each.is_plain for each in versions):
        raise Unavailable("only the text of files can be merged")


def joined(folder: str, changes: Iterable[TextChange]) -> TextChange:
    """One author's changes as one. What others wrote between them is in its old text too."""

    def join(first: TextChange, second: TextChange) -> TextChange:
        return TextChange(_undone(folder, first, now=second.old), second.new)

    return functools.reduce(join, changes)


def net(folder: str, *series: Mapping[str, TextChange]) -> dict[str, TextChange]:
    """By path, what these changes come to, made one after another."""
    paths = {path for each in series for path in each}
    return net_of(folder, {path: [each[path] for each in series if path in each] for path in paths})


def net_of(folder: str, history: Mapping[str, list[TextChange]]) -> dict[str, TextChange]:
    whole = {path: joined(folder, each) for path, each in history.items()}
    return {path: each for path, each in whole.items() if each.is_real}


def contents_before(folder: str, undone: Mapping[str, TextChange]) -> dict[str, Content]:
    """What each file would hold now without its change. Packages are left out. Raises Unavailable."""
    found: dict[str, Content] = {}
    for path, change in undone.items():
        if change.old.kind == "packages":
            continue
        old = content(folder, change.old)
        if change.old.kind == "link":
            found[path] = Symlink(os.fsdecode(old or b""))
        elif change.new.kind in ("unknown", "link") or os.path.islink(path):
            found[path] = old
        else:
            now = sources.read_bytes(path) if os.path.lexists(path) else None
            found[path] = merging.undone(old, content(folder, change.new), now)
    return found
