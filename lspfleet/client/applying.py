"""Writing a change to disk: all of it, or none."""

import base64
import contextlib
import hashlib
import os
import shutil
from pathlib import Path

from lspfleet import wire
from lspfleet.client.answers import Change
from lspfleet.errors import BadRequest, Unavailable


def verify(change: Change) -> None:
    for file in change.files:
        path = Path(file["path"])
        if not path.resolve().is_relative_to(change.root):
            raise BadRequest(
                f"the change reaches {path}, outside the root {change.root}. Nothing was written"
            )
        try:
            found = hashlib.sha256(path.read_bytes()).hexdigest() if os.path.lexists(path) else None
        except OSError as error:
            raise Unavailable(f"{path} cannot be read: {error.strerror}. Nothing was written") from error
        if found != file["sha256_before"]:
            raise Unavailable(f"{path} has changed since the change was worked out. Nothing was written")
        if found and not os.access(path, os.W_OK):
            raise Unavailable(f"{path} is read-only. Nothing was written")


def write(change: Change) -> None:
    """Every new content is on disk beside its file before the first file is touched."""
    try:
        with contextlib.ExitStack() as scraps, contextlib.ExitStack() as undo:
            drafts = {file["path"]: _draft(file, scraps) for file in change.files}
            verify(change)
            for path, draft in drafts.items():
                if os.path.lexists(path):
                    shutil.copy2(path, backup := _scrap(path, "old", scraps))
                    undo.callback(os.replace, backup, path)
                else:
                    undo.callback(Path(path).unlink, missing_ok=True)
                if draft:
                    os.replace(draft, path)
                else:
                    os.unlink(path)
            undo.pop_all()
    except OSError as error:
        raise Unavailable(f"the change cannot be written: {error}. Nothing was changed") from error


def _draft(file: wire.Message, scraps: contextlib.ExitStack) -> Path | None:
    if file["content"] is None:
        return None
    draft = _scrap(file["path"], "new", scraps)
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.write_bytes(base64.b64decode(file["content"]))
    with contextlib.suppress(FileNotFoundError):
        shutil.copymode(file["renamed_from"] or file["path"], draft)
    return draft


def _scrap(path: str, suffix: str, scraps: contextlib.ExitStack) -> Path:
    scrap = Path(path).with_name(f".lspfleet-{os.urandom(6).hex()}.{suffix}")
    scraps.callback(scrap.unlink, missing_ok=True)
    return scrap
