"""How much of each document a Task's model has read.

Text counts once it was in a request that the model answered. Retrieving it is not enough, since a Tool Result may be
shortened or left out before any model sees it.

The documents that count are the Task's subjects: those attached or named. Only a Task with none counts those that it
drew on, since a stray passage of another contract would make a whole reading look like a part.
"""

from collections.abc import Iterable

from duale_tui.documents.passages import DocumentText
from duale_tui.harness.recording import TaskLog
from duale_tui.library.library import DocumentError, Library, Scope
from duale_tui.sdk.events import DocumentCoverage, DocumentsCovered, Source


class Coverage:
    def __init__(self, library: Library, scope: Scope, log: TaskLog) -> None:
        self._library, self._scope, self._log = library, scope, log
        self._texts: dict[str, DocumentText] = {}
        self._unread: dict[str, tuple[str, ...]] = {}
        """Every document that counts, even one with no text, and what the model was not shown of it."""
        self._stretches: dict[str, set[tuple[int, int]]] = {}
        self._has_subjects = False
        self.reported = DocumentsCovered(documents=())

    async def include(self, name: str) -> DocumentText | None:
        """Make this document a subject, before the model's first turn. Return it, if it has text."""
        self._has_subjects = True
        return await self._load(name)

    async def _load(self, name: str) -> DocumentText | None:
        if name not in self._unread:
            try:
                self._texts[name] = await self._library.read(name, self._scope)
                self._unread[name] = self._texts[name].unread
            except DocumentError as error:
                self._unread[name] = (str(error).rstrip("."),)
        return self._texts.get(name)

    async def add(self, sources: Iterable[Source], images: dict[str, bool]) -> None:
        """Take in what an answered request held. `images` tells for each attached one whether it was shown."""
        for source in sources:
            document = self._texts.get(source.document) if self._has_subjects else await self._load(source.document)
            if document and document.version == source.version:
                self._stretches.setdefault(source.document, set()).add((source.start, source.end))
        for name, is_shown in images.items():
            if name not in self._texts:
                self._unread[name] = () if is_shown else (f"the model was not shown {name}",)
        self._report()

    def note_unread(self, document: DocumentText, what: str) -> None:
        self._unread[document.name] += (what,)

    def has_read(self, document: DocumentText) -> bool:
        return self._characters_read(document) == len(document.text)

    def _report(self) -> None:
        covered = DocumentsCovered(documents=tuple(map(self._of_document, self._unread)))
        if covered != self.reported:
            self.reported = covered
            self._log.emit(covered)

    def _of_document(self, name: str) -> DocumentCoverage:
        document = self._texts.get(name)
        return DocumentCoverage(
            document=name,
            characters=len(document.text) if document else 0,
            characters_read=self._characters_read(document) if document else 0,
            unread=self._unread[name],
        )

    def _characters_read(self, document: DocumentText) -> int:
        """The blank lines between passages belong to none of them, and count as read."""
        text = document.text
        missed = position = 0
        for start, end in [*sorted(self._stretches.get(document.name, ())), (len(text), len(text))]:
            if not text[position:start].isspace():
                missed += max(start - position, 0)
            position = max(position, end)
        return len(text) - missed
