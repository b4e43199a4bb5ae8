"""The documents that are open in a server. Each shows the disk, unless an overlay stands in for it."""

import collections
import contextlib
import fnmatch
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_uri
from lspfleet.base.tolerance import tolerating
from lspfleet.config.catalog import Language
from lspfleet.config.detection import LanguageDetector
from lspfleet.config.readers import why_unread
from lspfleet.errors import Unavailable
from lspfleet.files import sources
from lspfleet.files.changes import ChangeKind
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.answer_cache import AnswerCache
from lspfleet.workers.sync.embedded import EmbeddedFiles

MOST_OPEN = 64
_SYMBOLS = "textDocument/documentSymbol"

# Text to show in place of the disk's, by path.
Overlay = Mapping[str, str]


@dataclass(slots=True)
class Document:
    """A file that is open in the server."""

    path: str
    uri: str
    language_id: str
    text: str
    # The bytes that the text came from, or None for an overlay.
    data: bytes | None
    # Its first version, which tells it from an earlier opening of the same file.
    opened_as: int
    version: int
    # The revision of the workspace when this version was sent.
    revision: int
    # The file has changed while it was open, and the server has had no event for that.
    event_owed: bool = False
    # How often its text has changed since it was opened.
    rewrites: int = 0


class Documents:
    """Opens, changes and closes the server's documents."""

    def __init__(self, session: Session, cache: AnswerCache) -> None:
        # Rises whenever the server is told of a change that may alter an answer.
        self.revision = 0
        # Whether a file may have changed since the server was last told of the disk. The barrier knows.
        self.may_be_untold: Callable[[str], bool] = lambda path: False
        # How a change says that it replaces all of the text. In LSP it names no range.
        self.whole_text: LspObject = {}
        # Whether the server resolves an import to a file that is not on disk only after an event for it.
        # Needed by TypeScript 5.9.3.
        self.needs_events_for_overlay = False
        # Sends didSave and didChangeWatchedFiles. A strategy may put itself in between.
        self.tell_of_disk: Callable[[str, LspObject], None] = session.rpc.notify
        self.retract = cache.retract
        # The open documents whose text has changed since they were flushed.
        self._revised: set[str] = set()
        # The last two sources that have changed for the server, each with the time of that.
        self._stirred: dict[str, float] = {}
        # A strategy names them, and the barrier looks at them.
        self.embedded = EmbeddedFiles()
        self._session = session
        self._cache = cache
        self._open: dict[str, Document] = {}  # least recently used first
        self._in_use: collections.Counter[str] = collections.Counter()
        self._overlay: Overlay = {}
        # Versions never repeat, even across a close, so a late publication cannot pass for a fresh one.
        self._new_version = itertools.count(1).__next__
        self.languages = {
            extension: (name, language)
            for name, language in session.launch.languages.items()
            for extension in language.extensions
        }
        self._detector = LanguageDetector(session.launch.languages)
        # By path, a script's last known language. Its old text may be wanted after it is gone.
        self._scripts: dict[str, str] = {}

    @property
    def overlay(self) -> Overlay:
        return self._overlay

    @property
    def has_overlay(self) -> bool:
        return bool(self._overlay)

    def get(self, path: str) -> Document | None:
        return self._open.get(path)

    def language(self, path: str) -> Language | None:
        return self._session.launch.languages.get(self._language_name(path))

    def _language_name(self, path: str) -> str:
        if known := self.languages.get(os.path.splitext(path)[1]):
            return known[0]
        name = self._detector.language(path)
        if name and path.endswith(tuple(self._session.launch.languages[name].components)):
            return ""  # the server lacks its framework's checker
        if name and self._detector.may_be_script(path):
            self._scripts[path] = name
        return name or self._scripts.get(path, "")

    def unusually_named(self, paths: Iterable[str]) -> list[str]:
        """Those in the server's languages that lack one of their extensions. It reads the disk."""
        usual = tuple(self.languages)
        return [path for path in paths if not path.endswith(usual) and self._language_name(path)]

    def _language_id(self, path: str) -> str:
        if not (language := self.language(path)):
            name = self._session.launch.name
            raise Unavailable(why_unread(path, self._session.launch) or f"{name} does not read this file")
        spellings = [f"{path}#!"] if path in self._scripts else [path, path.lower()]
        for spelling, (end, each) in itertools.product(spellings, language.language_ids.items()):
            if fnmatch.fnmatchcase(spelling, f"*{end}"):
                return each
        return self._language_name(path)

    def encoding_of(self, path: str, data: bytes) -> str:
        language = self.language(path)
        return language.support.encoding_of(data) if language else "utf-8-sig"

    def decode(self, path: str, data: bytes) -> str:
        return sources.decode(data, self.encoding_of(path, data))

    @contextlib.contextmanager
    def using(self, path: str, *, briefly: bool = False) -> Iterator[Document]:
        """The document, open and up to date. One that is opened `briefly` does not push out the others."""
        was_open = path in self._open
        self._in_use[path] += 1
        try:
            yield self.refresh(path)
        finally:
            self._in_use[path] -= 1
            if not self._in_use[path]:
                del self._in_use[path]
            if briefly and not was_open and self._is_spare(path):
                self.close(path)
            elif (surplus := len(self._open) - MOST_OPEN - len(self._in_use) - len(self._overlay)) > 0:
                for each in list(itertools.islice(filter(self._is_spare, self._open), surplus)):
                    self.close(each)

    def _is_spare(self, path: str) -> bool:
        return path not in self._in_use and path not in self._overlay

    def refresh(self, path: str) -> Document:
        """Raises Unavailable if the file cannot be read."""
        document = self._open.get(path)
        if document and path in self._overlay:
            return document
        try:
            data = sources.read_bytes(path)
            if document and document.data == data:
                self._open[path] = self._open.pop(path)
                return document
            # Once it is open, the barrier will find no difference to tell of.
            is_news = not document and self.may_be_untold(path) and not self._cache.holds(path, data)
            if is_news:
                self._cache.changed(path)
            self._cache.saw(path, data)
            text = self.decode(path, data)
        except Unavailable:
            self.close(path)
            raise
        was_on_disk = document is not None and document.data is not None
        document = self._show(path, text, data, is_news=is_news)
        if was_on_disk:
            document.event_owed = True
            self.save(document)
        return document

    def present(self, overlay: Overlay) -> None:
        """Make the server see the disk with exactly this overlay. Every request begins by saying which."""
        if overlay is self._overlay or overlay == self._overlay:
            return
        ended = self._overlay.keys() - overlay.keys()
        self._overlay = overlay
        begun = [path for path in overlay if path not in self._open]
        self.revision += 1
        for path in ended:
            with tolerating(Unavailable):
                self.refresh(path)
        self._pretend(ended, ChangeKind.DELETED)
        self._pretend(begun, ChangeKind.CREATED)
        for path, text in overlay.items():
            self._show(path, text, None, is_news=True)

    def _pretend(self, paths: Iterable[str], kind: ChangeKind) -> None:
        """Tell of the coming or going of those that are only in memory, while they are closed."""
        if self.needs_events_for_overlay and (absent := [p for p in paths if not os.path.lexists(p)]):
            self._tell([(path, kind) for path in absent])

    def _show(self, path: str, text: str, data: bytes | None, *, is_news: bool) -> Document:
        """The text `is_news` if the server may have read another while the file was closed."""
        if document := self._open.pop(path, None):
            self._open[path] = document
            document.data = data
            if document.text != text:
                document.text = text
                document.rewrites += 1
                self._revise(document)
            return document
        language_id = self._language_id(path)
        version = self._new_version()
        document = self._open[path] = Document(
            path, to_uri(path), language_id, text, data, version, version, self.revision
        )
        self._send_opening(document)
        # Needed by pyright 1.1.414.
        if is_news:  # pyright looks at a file's importers again after a change, but not after an opening
            self._revise(document)
        return document

    def _send_opening(self, document: Document) -> None:
        language_id = document.language_id
        text = document.text
        item = {"uri": document.uri, "languageId": language_id, "version": document.version, "text": text}
        self._session.rpc.notify("textDocument/didOpen", {"textDocument": item})

    @contextlib.contextmanager
    def reopening(self, document: Document) -> Iterator[None]:
        """The server has it closed inside the block, and then gets the same text under a new version."""
        self._session.rpc.notify("textDocument/didClose", {"textDocument": {"uri": document.uri}})
        yield
        document.version = self._new_version()
        document.revision = self.revision
        self._send_opening(document)
        self._session.wake()

    def _revise(self, document: Document) -> None:
        self.revision += 1
        self._revised.add(document.path)
        self._stir(document.path)
        self.resend(document)

    def _stir(self, path: str) -> None:
        others = [each for each in self._stirred.items() if each[0] != path]
        self._stirred = dict([*others[-1:], (path, time.monotonic())])

    def last_change_besides(self, path: str) -> float:
        """When the server was last told of a change to another source, on the monotonic clock."""
        return max((moment for each, moment in self._stirred.items() if each != path), default=-1e9)

    def revised_besides(self, path: str) -> list[Document]:
        return [self._open[each] for each in self._revised - {path}]

    async def flush_besides(self, path: str) -> None:
        """A server may put off reading a changed text until it is asked about that very file.

        Needed by intelephense 1.18.5, lua-language-server 3.17.1.
        """
        session = self._session
        if (
            session.launch.server.cross_file
            and session.options(_SYMBOLS, "documentSymbolProvider") is not None
        ):
            for other in self.revised_besides(path):
                version = other.version
                await session.rpc.start(_SYMBOLS, {"textDocument": {"uri": other.uri}})
                if other.version == version:
                    self._revised.discard(other.path)

    def resend(self, document: Document, stand_in: str | None = None) -> None:
        """Send the text under a new version. Whoever sends a `stand_in` for it must soon take that back."""
        document.version = self._new_version()
        document.revision = self.revision
        change = {
            "textDocument": {"uri": document.uri, "version": document.version},
            "contentChanges": [{"text": document.text if stand_in is None else stand_in} | self.whole_text],
        }
        self._session.rpc.notify(
            "textDocument/didChange", change | self._session.launch.server.change_options
        )
        self._session.wake()

    def save(self, document: Document) -> None:
        sync = self._session.capabilities.get("textDocumentSync")
        # To VS Code, a bare number asks for didSave too. Needed by fortls 3.2.2.
        wanted = sync.get("save") if isinstance(sync, dict) else bool(sync)
        if (registered := self._session.options("textDocument/didSave", "")) is not None:
            wanted = registered
        if wanted not in (None, False):
            wants_text = isinstance(wanted, dict) and wanted.get("includeText")
            saved = {"textDocument": {"uri": document.uri}} | ({"text": document.text} if wants_text else {})
            self.tell_of_disk("textDocument/didSave", saved)

    def close(self, path: str) -> None:
        self._revised.discard(path)
        if document := self._open.pop(path, None):
            self._session.rpc.notify("textDocument/didClose", {"textDocument": {"uri": document.uri}})
            if document.event_owed and os.path.exists(path):
                self._tell([(path, ChangeKind.CHANGED)])
            self._session.wake()

    def close_all(self) -> None:
        for path in list(self._open):
            self.close(path)

    def announce(self, changes: list[tuple[str, ChangeKind]]) -> None:
        # tsserver ignores the creation of a file that is open, and then never resolves an import of it.
        # Needed by TypeScript 5.9.3.
        for path in [path for path, kind in changes if kind is ChangeKind.CREATED and path in self._open]:
            if path in self._overlay:
                self.present({})
            self.close(path)
        self._tell(changes)
        for path, kind in changes:
            if self.language(path):
                self._stir(path)
                if path not in self._open:
                    with tolerating(Unavailable, OSError):
                        self._bring_to_mind(path, kind)

    def _bring_to_mind(self, path: str, kind: ChangeKind) -> None:
        """For a server that an event does not convince. What is opened, it knows at once."""
        entry = self._session.launch.server
        if entry.reads_disk_late and kind is ChangeKind.DELETED:
            self._show(path, "", None, is_news=False)
            self.close(path)
        elif entry.reads_disk_late:
            with self.using(path):
                self._revised.add(path)
        elif entry.trusts_file_times and kind is ChangeKind.CHANGED:
            found = os.stat(path)
            if found.st_mtime_ns != found.st_ctime_ns:  # its writer may have kept the old time
                with self.using(path, briefly=True):
                    pass

    def _tell(self, changes: list[tuple[str, ChangeKind]]) -> None:
        self.revision += 1
        events = [{"uri": to_uri(path), "type": kind.value} for path, kind in changes]
        self.tell_of_disk("workspace/didChangeWatchedFiles", {"changes": events})

    def on_disk(self) -> list[str]:
        """The open documents that show the disk."""
        return [path for path in self._open if path not in self._overlay]
