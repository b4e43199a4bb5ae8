"""The bytes that a server's edits would leave on disk, once they are sure to fit the text that is there."""

import base64
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import Lines, to_path, to_uri
from lspfleet.errors import Unavailable, Unsupported
from lspfleet.files import sources
from lspfleet.files.checkouts import ForeignReason, is_within
from lspfleet.printable import one_line
from lspfleet.protocol.results import Change, FileWrite
from lspfleet.workers.navigation.request import NavigationRequest
from lspfleet.workers.refactoring.splicing import OverlappingEdits, Span, hunks, spliced

_BOM = b"\xef\xbb\xbf"

# Whether a span is what this kind of change would do to that text.
Fits = Callable[[str, Span], bool]


@dataclass(eq=False)
class _DraftFile:
    """One file that a change involves."""

    # Its real path before the change and after it. None where it does not exist.
    origin: str | None
    destination: str | None
    data: bytes = b""
    old: str = ""
    encoding: str = "utf-8"
    spans: list[Span] = field(default_factory=list)


class ChangeDraft:
    """A change to files that is being put together.

    However many paths and answers lead to a file, each edit is made once.
    """

    def __init__(
        self, request: NavigationRequest, edit: LspObject | None = None, fits: Fits | None = None
    ) -> None:
        self._request = request
        self._fits = fits
        self._files: list[_DraftFile] = []
        # What each path holds after the steps so far.
        self._at: dict[str, _DraftFile | None] = {}
        self._edited_uris: set[str] = set()
        # The files that the server would edit although they are not ours to write, and why not.
        self.withheld: dict[str, ForeignReason] = {}
        changes = (edit or {}).get("changes") or {}
        plain = [{"textDocument": {"uri": uri}, "edits": edits} for uri, edits in changes.items()]
        for step in (edit or {}).get("documentChanges") or plain:
            self._take(step)

    @property
    def spans(self) -> dict[str, list[Span]]:
        """By the real path that each file has now."""
        return {file.origin: file.spans for file in self._files if file.origin and file.spans}

    def add(self, path: str, spans: Iterable[Span]) -> None:
        """Those that it has already are not added again."""
        if self._may_write(path) and (file := self._file(path)):
            known = set(file.spans)
            file.spans += [each for each in spans if each not in known]

    def keep_own_share(self) -> None:
        """Where the servers of several projects work on one change, each file is left to one of them."""
        given = self._request.given
        own = self._request.checker.session.launch.root

        def is_own(path: str) -> bool:
            return path not in given.changed and (not given.is_from_other_project or is_within(path, own))

        self._files = [file for file in self._files if is_own(_order(file))]
        self._request.left_out = {
            key: gap for key, gap in self._request.left_out.items() if not given.old or is_own(key[0])
        }

    def _may_write(self, path: str) -> bool:
        # What lies outside the root stays in the change, so that applying it is refused whole.
        if (foreign := self._request.borders.foreign(path)) and foreign is not ForeignReason.OUTSIDE:
            self.withheld[path] = foreign
        return path not in self.withheld

    def _path(self, uri: str) -> str:
        path = self._request.places.real_path(uri)
        if not uri.startswith("file:") or os.path.isdir(path):
            raise Unsupported(f"the change involves {to_path(uri)}, which is not a file")
        return path

    def _file(self, path: str) -> _DraftFile | None:
        if path not in self._at:
            self._at[path] = self._keep(self._read(path)) if os.path.lexists(path) else None
        return self._at[path]

    def _keep(self, file: _DraftFile) -> _DraftFile:
        self._files.append(file)
        return file

    def _read(self, path: str) -> _DraftFile:
        documents = self._request.checker.documents
        try:
            data = sources.read_bytes(path)
            encoding = documents.encoding_of(path, data)
            text = sources.decode(data, encoding)
        except Unavailable as problem:
            raise Unavailable(f"the change involves {path}, but {problem}") from None
        encoding = encoding if data.startswith(_BOM) else encoding.removesuffix("-sig")
        if text.encode(encoding, "replace") != data:
            raise Unavailable(f"{path} would not keep its bytes in the encoding {encoding}. Save it as UTF-8")
        return _DraftFile(path, path, data, text, encoding)

    def _take(self, step: LspObject) -> None:
        uris = [step[key] for key in ("uri", "oldUri", "newUri") if key in step] or [
            step["textDocument"]["uri"]
        ]
        if step.get("kind") in ("rename", "delete") and os.path.isdir(to_path(uris[0])):
            self._take_folder(step, list(map(to_path, uris)))
            return
        paths = list(map(self._path, uris))
        if not all([self._may_write(each) for each in paths]):  # noqa: C419  (each one is to be noted)
            return
        path = paths[-1]
        file = self._file(paths[-1])
        overwrite = (step.get("options") or {}).get("overwrite")
        match step.get("kind"):
            case "create" if not file:
                self._at[path] = self._keep(_DraftFile(None, path))
            case "create":
                if file and overwrite:
                    file.spans = [Span(0, len(file.old), "")]
            case "delete":
                self._remove(path)
            case "rename":
                if not (source := self._file(paths[0])):
                    raise Unavailable(f"the change would move {paths[0]}, which does not exist")
                if file and not overwrite:
                    raise Unavailable(f"the change would overwrite {path}")
                self._remove(path)
                self._at[paths[0]], self._at[path], source.destination = None, source, path
            case _:
                if not file:
                    raise Unavailable(f"the change would edit {path}, which does not exist")
                self._edit(file, uris[0], step["edits"])

    def _take_folder(self, step: LspObject, folders: list[str]) -> None:
        """It becomes one step for each file that the folder holds after the steps so far."""
        top = self._request.places.real_path(to_uri(folders[0]))
        found = {f"{at}/{name}" for at, inner, names in os.walk(top) for name in [*inner, *names]}
        if link := min(filter(os.path.islink, [folders[0], *found]), default=None):
            raise Unsupported(f"the change would {step['kind']} a folder with the link {link}")
        known = {path for path in self._at if is_within(path, top)}
        paths = sorted(filter(self._file, {each for each in found if not os.path.isdir(each)} | known))
        if paths and step["kind"] == "delete" and not (step.get("options") or {}).get("recursive"):
            raise Unavailable(f"the change would delete {top}, which is not empty")
        for path in paths:
            uris = [to_uri(each + path.removeprefix(top)) for each in (top, *folders[1:])]
            self._take(step | dict(zip(("oldUri", "newUri") if uris[1:] else ("uri",), uris, strict=True)))

    def _remove(self, path: str) -> None:
        if file := self._at[path]:
            self._at[path] = file.destination = None

    def _edit(self, file: _DraftFile, uri: str, edits: list[LspObject]) -> None:
        """A second list for one URI follows the first. One for another path to the file repeats it."""
        follows = uri in self._edited_uris or (file.destination != file.origin and bool(file.spans))
        self._edited_uris.add(uri)
        lines = self._request.checker.session.lines(self._new_text(file) if follows else file.old)
        spans = [self._span(file, lines, each) for each in edits]
        if follows:
            file.spans = [Span(0, len(file.old), self._spliced(file, lines.text, spans))]
        else:
            known = set(file.spans)
            file.spans += [each for each in spans if each not in known]

    def _span(self, file: _DraftFile, lines: Lines, edit: LspObject) -> Span:
        start = edit["range"]["start"]
        end = edit["range"]["end"]
        span = Span(lines.offset(start), lines.offset(end), edit["newText"])
        reached = lines.position(span.start)
        # Servers have several ways to name the end of the text.
        appends = span.start == len(lines.text) and (start["line"] - reached["line"], start["character"]) <= (
            1,
            0,
        )
        if not (reached == start or appends) or (
            file.origin and self._fits and not self._fits(lines.text, span)
        ):
            place = f"{file.origin or file.destination}:{lines.from_lsp(start)[0]}"
            raise Unavailable(
                f"an edit by {self._request.name} does not fit the text at {place}. Nothing was written."
                " If this happens again, run `lspfleet restart`"
            )
        return span

    def _new_text(self, file: _DraftFile) -> str:
        return self._spliced(file, file.old, file.spans)

    def _spliced(self, file: _DraftFile, text: str, spans: list[Span]) -> str:
        try:
            return spliced(text, spans)
        except OverlappingEdits:
            raise Unavailable(f"the server's edits overlap in {file.origin}. Nothing was written") from None

    def change(self, title: str, *, is_indexed: bool = True, root: str = "") -> Change:
        """The diff's paths are relative to the `root`, which is the server's unless one is given."""
        request = self._request
        root = root or self._request.root
        for path, foreign in self.withheld.items():
            if foreign is not ForeignReason.WORKTREE:  # that has its own copy of all that changes here
                request.leave_out(path, f"it is {foreign}, which lspfleet never writes")
        texts = {file: self._new_text(file) for file in sorted(self._files, key=_order)}
        changed = {
            f: new for f, new in texts.items() if f.origin != f.destination or (f.origin and new != f.old)
        }
        return {
            "title": title,
            "kind": "",
            "root": root,
            "diff": "".join(f"{line}\n" for file in changed for line in _diff(file, root)),
            "files": _writes(changed),
            "complete": is_indexed and not request.left_out,
            "left_out": request.gaps(),
        }


def _order(file: _DraftFile) -> str:
    return file.origin or file.destination or ""


def _writes(changed: Mapping[_DraftFile, str]) -> list[FileWrite]:
    """What each path holds before and after. A renamed file is gone from one, and new at another."""
    before = {file.origin: hashlib.sha256(file.data).hexdigest() for file in changed if file.origin}
    after: dict[str, tuple[str | None, str | None]] = dict.fromkeys(before, (None, None))
    for file, new in changed.items():
        if path := file.destination:
            try:
                content = base64.b64encode(new.encode(file.encoding)).decode()
            except UnicodeError as error:
                raise Unavailable(f"{path} cannot hold the new text in its encoding: {error}") from None
            after[path] = content, file.origin if file.origin != path else None
    return [
        {"path": path, "sha256_before": before.get(path), "content": content, "renamed_from": origin}
        for path, (content, origin) in sorted(after.items())
    ]


def _diff(file: _DraftFile, root: str) -> Iterator[str]:
    for mark, side, path in (("---", "a", file.origin), ("+++", "b", file.destination)):
        yield f"{mark} {side}/{one_line(os.path.relpath(path, root))}" if path else f"{mark} /dev/null"
    yield from hunks(file.old, file.spans if file.destination else [Span(0, len(file.old), "")])
