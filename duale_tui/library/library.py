"""A folder of documents: list, search and read them. Grants apply to all of it."""

import os
import posixpath
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import anyio

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.readers import DEFAULT_ENCODING, Span, UnreadableError, open_reader
from duale_tui.documents.walk import FoundFile, name_within
from duale_tui.library.attachments import PREFIX, AttachedFile, RecentFiles
from duale_tui.library.grants import Grants
from duale_tui.library.index import AttachmentSearch, IndexedFile, Match
from duale_tui.library.indexer import Indexer
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.events import Source
from duale_tui.wording import counted

SAMPLE = Path(__file__).parent / "sample"
MATCHES = 8
MOST_SKIPPED_FINDINGS = 200
QUOTATION_CANDIDATES = 16
"""How many of the passages most like a quotation are looked at."""
LONGEST_SEARCHED_WHOLE = 500_000
"""In a longer document, words are looked for only near where they are expected."""

_EVERYTHING = Grants()


class DocumentError(UsageError):
    """A document is missing or cannot be read. The message is a whole sentence."""


class NotAllowedError(DocumentError):
    """The Grants deny a document, or its path leaves the Library."""


class Skipped(NamedTuple):
    name: str
    reason: str


class Scope(NamedTuple):
    """The documents that a question is about."""

    attachments: Sequence[AttachedFile] = ()
    attachments_only: bool = False
    """Whether the folder is left out. It is then neither read nor indexed."""


class OpenedSource(NamedTuple):
    document: DocumentText
    span: Span | None
    """What to highlight. In a changed document it is where the passage's first words are now, if they still are."""
    changed: bool


FOLDER = Scope()


class Library:
    """Search answers from what is indexed so far: `refresh` first, to see the folder as it is now."""

    def __init__(self, indexer: Indexer, files: RecentFiles, attachments: AttachmentSearch, grants: Grants) -> None:
        self._indexer, self._files, self._attachments, self._grants = indexer, files, attachments, grants
        self._thread = anyio.CapacityLimiter(2)

    @property
    def folder(self) -> Path:
        return self._indexer.root

    @property
    def name(self) -> str:
        return self.folder.name or str(self.folder)

    @property
    def text_encoding(self) -> str:
        return self._indexer.text_encoding

    @property
    def documents(self) -> Sequence[IndexedFile]:
        return sorted(self._indexer.documents.values(), key=lambda entry: entry.name)

    @property
    def skipped(self) -> Sequence[Skipped]:
        """The files that were left out."""
        return sorted(Skipped(name, reason) for name, reason in self._indexer.skipped.items())

    @property
    def partly_read(self) -> Sequence[Skipped]:
        """What is missing from documents that were otherwise read, such as scanned pages."""
        return sorted(Skipped(each.name, why) for each in self._indexer.documents.values() for why in each.unread)

    @property
    def progress(self) -> tuple[int, int] | None:
        """Files done and files in all, while some are being read."""
        return self._indexer.progress

    @property
    def is_indexing(self) -> bool:
        return self._indexer.is_busy

    @property
    def is_indexed(self) -> bool:
        """Whether the folder has been gone through since the Library was opened."""
        return self._indexer.passes_ended > 0

    @property
    def fault(self) -> str | None:
        """Why the folder cannot be indexed."""
        return self._indexer.fault

    @property
    def revision(self) -> int:
        """A number that grows whenever one of the properties above may have changed."""
        return self._indexer.revision

    def summary(self) -> str:
        return ", ".join([f"Library: {self.name}", *self._state()])

    def permits(self, document: str) -> bool:
        return self._grants.permits(document)

    async def permits_file(self, file: Path) -> bool:
        """Whether the Grants allow the document that this file is. They say nothing of a file outside the folder."""
        if self._grants == _EVERYTHING:
            return True
        real = Path(await anyio.to_thread.run_sync(os.path.realpath, file, limiter=self._thread))
        return not real.is_relative_to(self.folder) or self.permits(real.relative_to(self.folder).as_posix())

    def start_indexing(self) -> None:
        """Have the folder looked at again, in the background. Only changed files are read."""
        self._indexer.refresh()

    async def settled(self) -> None:
        """Wait for the indexing that has been started."""
        await self._indexer.settled()

    async def refresh(self) -> None:
        self.start_indexing()
        await self.settled()

    async def index_once(self) -> None:
        if not self.is_indexed:
            await (self.settled() if self.is_indexing else self.refresh())

    async def changed(self) -> None:
        """Wait until `revision` grows."""
        await self._indexer.changed()

    async def files(self) -> list[FoundFile]:
        """Return the folder's permitted files of a readable kind. It needs no indexing."""
        return await self._indexer.files()

    async def file_names(self) -> list[str]:
        return [file.name for file in await self.files()]

    async def check(self) -> list[Finding]:
        await self.refresh()
        if self.fault:
            return [Finding("Library", False, self.fault)]
        detail = ", ".join([self.name, *self._state()])
        if not self._indexer.documents:
            detail += ". Choose another folder with --library, or check the Grants."
        lines = [
            *(f"Skipped {name}: {reason}." for name, reason in self.skipped),
            *(f"Read only part of {name}: {reason}." for name, reason in self.partly_read),
        ]
        if (more := len(lines) - MOST_SKIPPED_FINDINGS) > 0:
            lines[MOST_SKIPPED_FINDINGS:] = [f"And {more:,} more. The app's Library view names them all."]
        # Most folders hold a picture or two, so a skipped file is a warning and no failure.
        return [
            Finding("Library", bool(self._indexer.documents), detail, warning=bool(lines and self._indexer.documents)),
            *(Finding("Library", True, line, warning=True) for line in lines),
        ]

    async def check_attachment(self, path: Path) -> None:
        """Raise `UsageError` if a Task could not read the file as a document."""
        try:
            await self._files.read(PREFIX + path.name, path)
        except UnreadableError as error:
            raise UsageError(f"Cannot attach {path.name}: {error}. Attach another file.") from None

    async def attached(self, scope: Scope) -> tuple[list[DocumentText], list[Skipped]]:
        """Return the attachments that the Grants allow: those that can be read, and the others."""
        documents, skipped = [], []
        for name, path in {file.document: file.path for file in scope.attachments}.items():
            try:
                documents += [await self._files.read(name, path)] if self.permits(name) else []
            except UnreadableError as error:
                skipped.append(Skipped(name, str(error)))
        return documents, skipped

    async def search(
        self,
        query: str,
        document: str | None = None,
        limit: int = MATCHES,
        scope: Scope = FOLDER,
        *,
        unfinished: bool = False,
    ) -> list[Match]:
        """Return the best passages, whole. Those of attachments come first, and take at most half the places.

        With `unfinished`, the last word is still being typed, and also matches the words that it begins.
        """
        if document:
            located = await self._locate(document, scope)
            scope = Scope([located], attachments_only=True) if isinstance(located, AttachedFile) else FOLDER
            among = set() if isinstance(located, AttachedFile) else {self._indexed_name(located)}
        else:
            among = set() if scope.attachments_only else set(self._indexer.documents)
        matches = []
        if attached := (await self.attached(scope))[0]:
            matches = await self._attachments.search(attached, query, limit)
        found = (
            await self._indexer.index.search(query, among, limit, unfinished=unfinished)
            if among and self._indexer.index
            else []
        )
        return [*matches[: max((limit + 1) // 2, limit - len(found))], *found][:limit]

    async def read(self, document: str, scope: Scope = FOLDER) -> DocumentText:
        """Return a document as its file is now, or raise `DocumentError`."""
        located = await self._locate(document, scope)
        if isinstance(located, AttachedFile):
            return await self._read(located.document, located.path)
        if located not in self._indexer.documents and not self.progress:
            await self.index_once()
        return await self._read(self._indexed_name(located), None)

    async def open_source(self, source: Source) -> OpenedSource:
        """Return the document that a Task retrieved `source` from, or raise `DocumentError`."""
        is_attached = source.document.startswith(PREFIX) and source.file != str(self.folder / source.document)
        scope = Scope([AttachedFile(source.document, Path(source.file))] if is_attached and source.file else [])
        located = await self._locate(source.document, scope)
        document = await self._read(source.document, located.path if isinstance(located, AttachedFile) else None)
        if document.version == source.version:
            return OpenedSource(document, (source.start, source.end), changed=False)
        near = max(0, source.start - LONGEST_SEARCHED_WHOLE), source.end + LONGEST_SEARCHED_WHOLE
        span = await anyio.to_thread.run_sync(document.find, source.excerpt, near, limiter=self._thread)
        return OpenedSource(document, span, changed=True)

    async def places_like(self, text: str, scope: Scope = FOLDER) -> list[Source]:
        """Return the passages most likely to hold these very words."""
        matches = await self.search(text, None, QUOTATION_CANDIDATES, scope)
        if self._indexer.index and not scope.attachments_only:
            matches[:0] = await self._indexer.index.search_phrase(
                text, {*self._indexer.documents}, QUOTATION_CANDIDATES
            )
        return [match.source for match in matches]

    async def shortfall(self, scope: Scope = FOLDER, document: str | None = None, most_named: int = 5) -> str:
        """Say what a search cannot see, in the whole scope or in one document. It is empty if that is nothing."""
        attached, skipped = await self.attached(scope)
        partly = [Skipped(each.name, reason) for each in attached for reason in each.unread]
        sentences = []
        if not scope.attachments_only:
            skipped, partly = [*skipped, *self.skipped], [*partly, *self.partly_read]
            if self.fault:
                sentences.append(self.fault)
            elif self.progress and not document:
                sentences.append(
                    "The Library is still being indexed: {:,} of {:,} files are in.".format(*self.progress)
                )
        for files, verb in ((skipped, "could not be read"), (partly, "could be read only in part")):
            if files := [each for each in files if document in (None, each.name)]:
                named = [f"{name} ({reason})" for name, reason in files[:most_named]]
                named += [f"and {len(files) - most_named:,} more"] if files[most_named:] else []
                sentences.append(f"{counted(len({name for name, _ in files}), 'file')} {verb}: {'; '.join(named)}.")
        return " ".join(sentences)

    async def _read(self, name: str, attached: Path | None) -> DocumentText:
        try:
            document = None if attached else await self._indexer.indexed(name)
            document = document or await self._files.read(name, attached or self.folder / name)
        except UnreadableError as error:
            raise DocumentError(f"{name} cannot be read: {error}.") from None
        # Whoever gets the document may be on the event loop, where cutting a long one would hold up the keys.
        if not document.is_prepared:
            await anyio.to_thread.run_sync(document.prepare, limiter=self._thread)
        return document

    async def _locate(self, document: str, scope: Scope) -> AttachedFile | str:
        """Return the attached file, or the name within the folder, that `document` stands for."""
        names = {file.document: file for file in scope.attachments}
        if document not in self._indexer.documents and document not in names:
            if not document.isprintable():
                raise DocumentError("That is not the name of a document. Use library_list to see them.")
            document = document.removeprefix("@").strip('"')  # as the composer writes a name
        written = posixpath.normpath(document)
        attached = names.get(written)
        if scope.attachments_only or written not in self._indexer.documents:
            attached = attached or names.get(PREFIX + written)
        if attached is None and scope.attachments_only:
            raise NotAllowedError(f"{document} is not attached, and only the attachments may be read.")
        if attached:
            written = name = attached.document
        elif within := await anyio.to_thread.run_sync(name_within, self.folder, document, limiter=self._thread):
            name = within
        else:
            raise NotAllowedError(f"{document} is outside the Library. Use a name that library_list gives.")
        # This comes before any test for existence, so that a refusal says nothing of what is there.
        if not (self.permits(written) and self.permits(name)):
            raise NotAllowedError(f"This identity's Grants do not allow reading {document}.")
        return attached or name

    def _indexed_name(self, name: str) -> str:
        if name in self._indexer.documents:
            return name
        if name in self._indexer.skipped:
            raise DocumentError(f"{name} cannot be read: {self._indexer.skipped[name]}.")
        if self.fault or self.progress:
            raise DocumentError(self.fault or f"{name} is not among the files indexed so far.")
        close = get_close_matches(name[:200], list(self._indexer.documents)[:2_000], 1)
        advice = f"Did you mean {close[0]}?" if close else "Use library_list to see what it has."
        raise DocumentError(f"The Library has no document {name}. {advice}")

    def _state(self) -> list[str]:
        indexer = self._indexer
        if indexer.progress:
            state = "indexing {:,}/{:,}".format(*indexer.progress)
        elif indexer.fault:
            return ["cannot be indexed"]
        elif not indexer.passes_ended:
            return ["indexing"] if indexer.is_busy else []
        else:
            state = counted(len(indexer.documents), "document")
        partly = sum(bool(entry.unread) for entry in indexer.documents.values())
        counts = {"skipped": len(indexer.skipped), "partly read": partly}
        return [state, *(f"{count:,} {what}" for what, count in counts.items() if count)]


@asynccontextmanager
async def open_library(
    folder: Path | None,
    *,
    data_dir: Path | None,
    grants: Grants = _EVERYTHING,
    text_encoding: str = DEFAULT_ENCODING,
) -> AsyncIterator[Library]:
    """Open `folder`, or the sample if it is None. Nothing is indexed until that is asked for."""
    indexer = Indexer(_existing(folder or SAMPLE), data_dir if folder else None, grants, text_encoding)
    async with open_reader(text_encoding) as reader, background_tasks() as tasks:
        tasks.start_soon(indexer.run)
        with closing(AttachmentSearch()) as attachments:
            yield Library(indexer, RecentFiles(reader), attachments, grants)


def _existing(folder: Path) -> Path:
    try:
        next(folder.iterdir(), None)
    except OSError as error:
        causes = {FileNotFoundError: "does not exist", NotADirectoryError: "is not a folder"}
        cause = causes.get(type(error), f"cannot be opened ({error.strerror})")
        raise UsageError(f"The Library {folder} {cause}. Give --library a folder of documents.") from None
    return folder.resolve()
