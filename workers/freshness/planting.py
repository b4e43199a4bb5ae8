"""Making a server that names no versions show which text it has checked, by faults that we plant in memory.

Both ways rest on one assumption: a server publishes a file's results in the order of its texts.
"""

import asyncio
import collections
import contextlib
import itertools
import re
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from lspfleet.base.tolerance import tolerating
from lspfleet.workers.freshness.publications import Publication, Publications, has_errors
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.documents import Document, Documents
from lspfleet.workers.sync.rwlock import ReadWriteLock

# No language that we know of takes this.
JUNK = ")(]}"
_NAME = re.compile(r"Lspfleet\d+x")
# A probe's line comes round again only after so many others.
_PLACES = 8
# After findings without the tracer, which may be for an earlier text, it waits so long for those with it.
_TRACER_SECONDS = 1.5


class DocumentChanged(Exception):
    """The document has changed or closed."""


class FaultUnnoticed(Exception):
    """The server did not react to a planted fault as it must."""


class FaultPlanter:
    """Plants a fault in a document, and waits for the server to report it.

    Whoever uses it has the server alone. Each method leaves the document's own text in the server.
    """

    def __init__(self, session: Session, documents: Documents, publications: Publications) -> None:
        self._session = session
        self._entry = session.launch.server
        self._documents = documents
        self._publications = publications
        self.canary = self._entry.canary or JUNK
        self._new_number = itertools.count(1).__next__
        self._probes: collections.Counter[str] = collections.Counter()
        # By path, the most lines that any of its texts has had.
        self._lengths: dict[str, int] = {}
        # The files whose last tracer the server found.
        self._responsive: set[str] = set()
        self._work = ReadWriteLock()
        self._view = ReadWriteLock()
        self._files: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def finish(self) -> None:
        """Wait for the questions that have outlived their askers."""
        async with self._work.take(alone=True):
            pass

    @contextlib.asynccontextmanager
    async def holding(self, document: Document, *, hides_text: bool) -> AsyncIterator[None]:
        """While one file's text is hidden, the files that import it would get wrong answers."""
        async with (
            self._work.take(alone=False),
            self._files.setdefault(document.path, asyncio.Lock()),
            self._view.take(alone=hides_text and self._entry.cross_file),
        ):
            yield

    def show(self, document: Document, text: str) -> None:
        if self._documents.get(document.path) is not document:
            raise DocumentChanged
        self._documents.resend(document, text)

    @contextlib.contextmanager
    def showing(self, document: Document, text: str) -> Iterator[list[Publication]]:
        """Yields what is published meanwhile."""
        with self._publications.watching(document.path) as heard:
            self.show(document, text)
            try:
                yield heard
            finally:
                if self._documents.get(document.path) is document:
                    self._documents.resend(document)

    async def expect(self, document: Document, condition: Callable[[], object]) -> None:
        version = document.version

        def is_overtaken() -> bool:
            return document.version != version or self._documents.get(document.path) is not document

        def has_failed() -> bool:
            return bool(self._entry.config_failure and self._session.failure)

        has_ended = await self._publications.patiently(lambda: condition() or is_overtaken() or has_failed())
        if is_overtaken():
            raise DocumentChanged
        if not has_ended or (has_failed() and not condition()):
            raise FaultUnnoticed

    def probe(self, document: Document) -> tuple[str, Callable[[Publication], bool]]:
        """A faulty text, and what tells its findings: they lie where no recent text had a line."""
        path = document.path
        self._probes[path] += 1
        height = self.canary.count("\n") + 3
        first = self._length(document) + 1 + self._probes[path] % _PLACES * height
        lines = range(first, first + height)
        return "\n" * first + self.canary + "\n", lambda found: any(
            each["range"][end]["line"] in lines for each in found.items for end in ("start", "end")
        )

    def _length(self, document: Document) -> int:
        lines = len(document.text.splitlines()) + self._entry.tracer.count("\n") + 3
        self._lengths[document.path] = max(lines, self._lengths.get(document.path, 0))
        return self._lengths[document.path]

    async def after_probe(self, document: Document, publications: int) -> list[Any]:
        """Once the server has flagged a probe, its next findings without that are for the text that follows.

        It may take so many `publications` to say all, but it need not go on after an error.
        """
        async with self.holding(document, hides_text=True):
            text, is_flagged = self.probe(document)
            with self.showing(document, text) as heard:
                await self.expect(document, lambda: any(map(is_flagged, heard)))
            with self._publications.watching(document.path) as heard:

                def own() -> list[list[Any]]:
                    end = self._lengths[document.path]
                    lists = (each.items for each in heard)
                    return [each for each in lists if all(e["range"]["end"]["line"] <= end for e in each)]

                await self.expect(document, lambda: own()[publications - 1 :] or any(map(has_errors, own())))
                return own()[-1]

    async def with_tracer(self, document: Document) -> list[Any]:
        """The findings that come with one about a name, which only this text has in a line at its end."""
        if (items := await self._traced(document)) is not None:
            return items
        # A syntax error can swallow that line. Errors need no proof that they are all.
        if has_errors(items := await self.after_probe(document, 1)):
            return items
        if (items := await self._traced(document)) is None:
            raise FaultUnnoticed
        return items

    async def _traced(self, document: Document) -> list[Any] | None:
        """A server may overlook a text that comes just as it finishes with the one before.

        Needed by jdtls 1.57.0.
        """
        if document.path in self._responsive:
            with tolerating(FaultUnnoticed):
                return await self._trace_once(document)
            self._responsive.discard(document.path)
        return await self._trace_once(document)

    async def _trace_once(self, document: Document) -> list[Any] | None:
        name = f"Lspfleet{self._new_number()}x"
        async with self.holding(document, hides_text=False):
            self._length(document)
            end = len(re.findall(r"\r\n|\r|\n", document.text))
            text = f"{document.text}\n{self._entry.tracer.replace('NAME', name)}\n"
            with self.showing(document, text) as heard:

                def traced() -> list[list[Any]]:
                    return [each.items for each in heard if name in _names(each.items)]

                await self.expect(
                    document, lambda: traced() or any(e.items and not _names(e.items) for e in heard)
                )
                await self._publications.within(_TRACER_SECONDS, traced)
                await self.expect(document, lambda: True)
                if not traced():
                    return None
        self._responsive.add(document.path)
        rest = [each for each in traced()[-1] if name not in _names([each])]
        if has_errors([each for each in rest if each["range"]["end"]["line"] > end]):
            return None
        return [each for each in rest if each["range"]["start"]["line"] <= end]


def _names(items: list[Any]) -> set[str]:
    return {name for each in items for name in _NAME.findall(str(each["message"]))}
