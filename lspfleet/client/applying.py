"""Turning a change that a server worked out into steps on disk, once it is sure to fit."""

import base64
import hashlib
import os
import stat

from lspfleet.base.home import Home
from lspfleet.client.answers import Change
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.files.checkouts import ForeignReason, ProjectBoundary, is_within
from lspfleet.writing import transaction
from lspfleet.writing.steps import MakeFolder, Move, Step, Write, WriteConflict, content, folders_for


def verify(change: Change) -> dict[str, bytes | None]:
    """Returns what each of its files holds now."""
    borders = ProjectBoundary(change.root)
    for path in [file["path"] for file in change.files] + [path for move in change.moves for path in move]:
        if foreign := borders.foreign(os.path.realpath(path)):
            where = f"{foreign} {change.root}" if foreign is ForeignReason.OUTSIDE else foreign
            raise BadRequest(f"the change reaches {path}, {where}. Nothing was written")
    for source, target in change.moves:
        if not os.path.lexists(source) or os.path.lexists(target):
            raise _changed(target if os.path.lexists(source) else source)
    return {file["path"]: _read(file["path"], file["sha256_before"]) for file in change.files}


def _read(path: str, digest: str | None) -> bytes | None:
    try:
        found = content(path)
    except WriteConflict:
        raise _changed(path) from None
    except OSError as error:
        raise Unavailable(f"{path} cannot be read: {error.strerror}. Nothing was written") from error
    if digest != (None if found is None else hashlib.sha256(found).hexdigest()):
        raise _changed(path)
    if digest and not os.access(path, os.W_OK):
        raise Unavailable(f"{path} is read-only. Nothing was written")
    return found


def _changed(path: str) -> Unavailable:
    return Unavailable(f"{path} has changed since the change was worked out. Nothing was written")


def write(change: Change) -> None:
    old = verify(change)
    new = {f["path"]: None if f["content"] is None else base64.b64decode(f["content"]) for f in change.files}
    moves = [Move(*each) for each in change.moves]
    set_aside = []
    for file in change.files:
        # A renamed file is edited where it is and then moved, so that it stays the same file.
        if (source := file["renamed_from"]) and new.get(source, b"") is None:
            new[source], new[file["path"]] = new[file["path"]], None
            moves.append(Move(source, file["path"]))
    for path in [path for path, data in new.items() if data is None and old[path] is not None]:
        set_aside.append(Move(path, os.path.join(os.path.dirname(path), f".lspfleet-{os.urandom(6).hex()}")))
    writes = [Write(path, old[path], data) for path, data in new.items() if data not in (None, old[path])]
    steps: list[Step] = [
        *folders_for([each.path for each in writes] + [each.target for each in moves]),
        *_once_for_each_file(writes),
        *set_aside,
        *moves,
        *_emptied_folders(change),
    ]
    transaction.commit(Home(), change.root, change.title, steps, [each.target for each in set_aside])


def _once_for_each_file(writes: list[Write]) -> list[Write]:
    """A write through one hard link shows through the others."""
    by_file: dict[object, Write] = {}
    for each in writes:
        found = None if each.old is None else os.stat(each.path)
        first = by_file.setdefault((found.st_dev, found.st_ino) if found else each.path, each)
        if first.new != each.new:
            raise Unavailable(
                f"{first.path} and {each.path} are one file, but would differ. Nothing was written"
            )
    return list(by_file.values())


def _emptied_folders(change: Change) -> list[MakeFolder]:
    """An empty folder would still be a package to Python, and would stay when the move is reversed."""
    steps = []
    for path, target in change.moves:
        while (folder := os.path.dirname(path)) != change.root and os.listdir(folder) == [
            os.path.basename(path)
        ]:
            if is_within(target, folder) or os.path.samefile(folder, "."):
                break
            steps.append(MakeFolder(folder, wanted=False, mode=stat.S_IMODE(os.stat(folder).st_mode)))
            path = folder
    return steps
