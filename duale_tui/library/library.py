"""The documents that a Task can list, search and read: a folder, if one was chosen, and the Task's attachments.

Every way in goes through the Grants. A name from a model is resolved by `_locate`, which refuses a denied name before
it looks at the disk. Searches cover only the indexer's `documents`, which never holds a denied one.
"""

import os
import posixpath
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import anyio

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.readers import ReadOptions, Span, UnreadableError
from duale_tui.documents.readers.options import Progress
from duale_tui.documents.reading import StoreReader, open_store_reader
from duale_tui.documents.store import DocumentStore, digest_of, open_store
from duale_tui.documents.walk import FoundFile, name_within
from duale_tui.library.grants import Grants
from duale_tui.library.index import FoundPassage, IndexedFile, search_unindexed
from duale_tui.library.indexer import Indexer
from duale_tui.library.naming import near_names
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.events import Source
from duale_tui.wording import counted

SAMPLE = Path(__file__).parent / "sample"
PREFIX = "attachments/"
"""How the name of an attachment begins. It is read from the store's copy, and never enters the folder's index."""
MATCHES = 8
MAX_SKIPPED_FINDINGS = 200
MAX_NAMED_TO_A_MODEL = 5
QUOTATION_CANDIDATES = 16
"""How many of the passages most like a quotation are looked at."""
MAX_SEARCHED_WHOLE = 500_000
"""In a longer document, words are looked for only near where they are expected."""
LISTING_SECONDS = 5
"""How long one walk serves to recognise copies of denied files. A table asks about every one of its documents."""

_EVERYTHING = Grants()
_USUAL_OPTIONS = ReadOptions()


class DocumentError(UsageError):
    """A document is missing or cannot be read. The message is a whole sentence."""


class NotAllowedError(DocumentError):
    """The Grants deny a document, or its path leaves the Library."""


class Skipped(NamedTuple):
    name: str
    reason: str


class AttachedFile(NamedTuple):
    document: str
    """Its name in the Task's Library, such as `attachments/plan.pdf`."""
    path: Path
    """The store's copy, which keeps the file's suffix."""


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

    def __init__(self, indexer: Indexer, store: DocumentStore, reader: StoreReader, grants: Grants) -> None:
        self._indexer, self._store, self._reader, self._grants = indexer, store, reader, grants
        self._thread = anyio.CapacityLimiter(2)
        self._listing: tuple[float, list[FoundFile]] | None = None

    @property
    def folder(self) -> Path | None:
        """None if no Library was chosen, which leaves a Task only its attachments."""
        return self._indexer.root

    @property
    def name(self) -> str:
        return (self.folder.name or str(self.folder)) if self.folder else "none"

    @property
    def text_encoding(self) -> str:
        return self._indexer.options.text_encoding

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
        return ", ".join([f"Library: {self.name}", *self._state()]) if self.folder else "No Library"

    def permits(self, document: str) -> bool:
        return self._grants.permits(document)

    async def permits_file(self, file: Path) -> bool:
        """Whether the Grants allow the document that this file is, or that it is an exact copy of."""
        if self._grants == _EVERYTHING or self.folder is None:
            return True
        real = Path(await anyio.to_thread.run_sync(os.path.realpath, file, limiter=self._thread))
        if real.is_relative_to(self.folder):
            return self.permits(real.relative_to(self.folder).as_posix())
        if self._listing is None or anyio.current_time() > self._listing[0] + LISTING_SECONDS:
            self._listing = anyio.current_time(), await anyio.to_thread.run_sync(self._indexer.list_folder)
        originals = await anyio.to_thread.run_sync(_with_same_bytes, real, self._listing[1], limiter=self._thread)
        return not originals or any(map(self.permits, originals))

    async def permits_attaching(self, file: Path) -> bool:
        """A Grant may name a file by its path in the Library, or by its name as an attachment."""
        return self.permits(PREFIX + file.name) and await self.permits_file(file)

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
        found = await anyio.to_thread.run_sync(self._indexer.list_folder)
        return [file for file in found if not file.why_skipped and self.permits(file.name)]

    async def file_names(self) -> list[str]:
        return [file.name for file in await self.files()]

    async def named(self, text: str) -> list[str]:
        """Return the indexed documents that `text` plainly names, in its order."""
        index = self._indexer.index
        return await index.named(text, set(self._indexer.documents)) if index else []

    async def check(self) -> list[Finding]:
        if self.folder is None:
            return [Finding("Library", True, "none. To work from a folder of documents, give --library DIR.")]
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
        more = len(lines) - MAX_SKIPPED_FINDINGS
        if more > 0:
            lines[MAX_SKIPPED_FINDINGS:] = [f"And {more:,} more. The app's Library view names them all."]
        # Most folders hold a picture or two, so a skipped file is a warning and no failure.
        return [
            Finding("Library", bool(self._indexer.documents), detail, warning=bool(lines and self._indexer.documents)),
            *(Finding("Library", True, line, warning=True) for line in lines),
        ]

    async def read_file(self, file: Path, on_progress: Progress | None = None) -> DocumentText:
        """Return any file as the document that it would be if it were attached, or raise `UnreadableError`."""
        return await self._document(PREFIX + file.name, file, on_progress)

    async def check_attachment(
        self, file: Path, *, is_image: bool = False, on_progress: Progress | None = None
    ) -> None:
        """Raise `UsageError` if a Task may not read the file, or could not."""
        if not await self.permits_attaching(file):
            raise UsageError(f"Cannot attach {file.name}: this Agent Identity's Grants do not allow it.")
        try:
            await self.read_file(file, on_progress)
        except UnreadableError as error:
            if not is_image:  # An image is shown to the model, with or without text.
                raise UsageError(f"Cannot attach {file.name}: {error}. Attach another file.") from None

    async def attached(self, scope: Scope) -> tuple[list[DocumentText], list[Skipped]]:
        """Return the attachments that the Grants allow: those that can be read, and the others."""
        documents, skipped = [], []
        for name, path in {file.document: file.path for file in scope.attachments}.items():
            try:
                if self.permits(name):
                    documents.append(await self._document(name, path))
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
    ) -> list[FoundPassage]:
        """Return the best passages, whole. Those of attachments come first, and take at most half the places.

        With `unfinished`, the last word is still being typed, and also matches the words that it begins.
        """
        among = set() if scope.attachments_only else set(self._indexer.documents)
        if document:
            located = await self._locate(document, scope)
            if isinstance(located, AttachedFile):
                scope, among = Scope([located]), set()
            else:
                scope, among = FOLDER, {self._indexed_name(located)}
        attached, _ = await self.attached(scope)
        index = self._indexer.index
        of_attachments: list[FoundPassage] = []
        if attached:
            of_attachments = await anyio.to_thread.run_sync(
                search_unindexed, attached, query, limit, limiter=self._thread
            )
        of_folder = await index.search(query, among, limit, unfinished=unfinished) if index and among else []
        places_for_attachments = max((limit + 1) // 2, limit - len(of_folder))
        return [*of_attachments[:places_for_attachments], *of_folder][:limit]

    async def read(self, document: str, scope: Scope = FOLDER) -> DocumentText:
        """Return a document as its file is now, or raise `DocumentError`."""
        located = await self._locate(document, scope)
        if isinstance(located, AttachedFile):
            return await self._read(located.document, located.path)
        if located not in self._indexer.documents and not self.progress:
            await self.index_once()
        name = self._indexed_name(located)
        return await self._read(name, self._file_of(name))

    async def open_source(self, source: Source) -> OpenedSource:
        """Return the document that a Task retrieved `source` from, or raise `DocumentError`."""
        if source.file and source.document.startswith(PREFIX) and source.file != str(self._file_of(source.document)):
            file = await self._stored_copy(Path(source.file))
            await self._locate(source.document, Scope([AttachedFile(source.document, file)]))
        else:
            await self._locate(source.document, FOLDER, in_sample=True)
            file = self._file_of(source.document)
        document = await self._read(source.document, file)
        if document.version == source.version:
            return OpenedSource(document, (source.start, source.end), changed=False)
        near = max(0, source.start - MAX_SEARCHED_WHOLE), source.end + MAX_SEARCHED_WHOLE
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

    async def shortfall(self, scope: Scope = FOLDER, document: str | None = None) -> str:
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
            concerned = [each for each in files if document in (None, each.name)]
            if concerned:
                sentences.append(_sentence_about(concerned, verb))
        return " ".join(sentences)

    def _file_of(self, name: str) -> Path:
        # Earlier releases gave the sample to every Task that had no Library, and those Tasks' sources still open.
        return (self.folder or SAMPLE) / name

    async def _stored_copy(self, file: Path) -> Path:
        """Return where an attachment is now. Earlier releases kept it as attachments/TASK_ID/NAME."""
        stored = (await self._store.files_of(file.parent.name)).get(file.name)
        return stored.path if stored else file

    async def _document(self, name: str, file: Path, on_progress: Progress | None = None) -> DocumentText:
        try:
            return await self._reader.read(name, file, on_progress=on_progress)
        except OSError as error:
            raise UnreadableError(f"its reader could not be started ({error.strerror})", is_passing=True) from error

    async def _read(self, name: str, file: Path) -> DocumentText:
        try:
            document = await self._document(name, file)
        except UnreadableError as error:
            raise DocumentError(f"{name} cannot be read: {error}.") from None
        # Whoever gets the document may be on the event loop, where cutting a long one would hold up the keys.
        if not document.is_prepared:
            await anyio.to_thread.run_sync(document.prepare, limiter=self._thread)
        return document

    async def _locate(self, document: str, scope: Scope, *, in_sample: bool = False) -> AttachedFile | str:
        """Return the attached file, or the name within the folder, that `document` stands for."""
        attachments = {normalize("NFC", file.document): file for file in scope.attachments}
        if document not in self._indexer.documents and document not in attachments:
            if not document.isprintable():
                raise DocumentError("That is not the name of a document. Use library_list to see them.")
            document = document.removeprefix("@").strip('"')  # as the composer writes a name
        written = normalize("NFC", posixpath.normpath(document))
        folder = self.folder or (SAMPLE if in_sample else None)
        attached = attachments.get(written)
        if scope.attachments_only or written not in self._indexer.documents:
            attached = attached or attachments.get(PREFIX + written)
        if attached:
            written = name = attached.document
        elif scope.attachments_only or folder is None:
            raise NotAllowedError(f"{document} is not attached, and only the attachments may be read.")
        else:
            within = await anyio.to_thread.run_sync(name_within, folder, document, limiter=self._thread)
            if within is None:
                raise NotAllowedError(f"{document} is outside the Library. Use a name that library_list gives.")
            name = within
        # This comes before any test for existence, so that a refusal says nothing of what is there.
        if not (self.permits(written) and self.permits(name)):
            raise NotAllowedError(f"This identity's Grants do not allow reading {document}.")
        return attached or name

    def _indexed_name(self, name: str) -> str:
        if name not in self._indexer.documents:
            # A model writes "é" as one character, and macOS as two.
            composed = normalize("NFC", name)
            names = [*self._indexer.documents, *self._indexer.skipped]
            name = next((each for each in names if normalize("NFC", each) == composed), name)
        if name in self._indexer.documents:
            return name
        if name in self._indexer.skipped:
            raise DocumentError(f"{name} cannot be read: {self._indexer.skipped[name]}.")
        if self.fault or self.progress:
            raise DocumentError(self.fault or f"{name} is not among the files indexed so far.")
        near = near_names(name, self._indexer.documents)
        advice = f"Did you mean {' or '.join(near)}?" if near else "Use library_list to see what it has."
        raise DocumentError(f"The Library has no document {name}. {advice}")

    def _state(self) -> list[str]:
        indexer = self._indexer
        if indexer.progress:
            state = "indexing {:,}/{:,}".format(*indexer.progress)
            if indexer.scan_progress:
                state += ", scanned page {:,}/{:,}".format(*indexer.scan_progress)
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
    options: ReadOptions = _USUAL_OPTIONS,
) -> AsyncIterator[Library]:
    """Nothing is indexed until that is asked for. The sample's index is quick to make, and is not stored."""
    root = folder and _existing(folder)
    async with (
        open_store(data_dir) as store,
        open_store_reader(store, options) as reader,
        background_tasks() as tasks,
    ):
        indexer = Indexer(root, None if folder == SAMPLE else data_dir, store, grants, options)
        tasks.start_soon(indexer.run)
        yield Library(indexer, store, reader, grants)


def _sentence_about(files: list[Skipped], verb: str) -> str:
    named = [f"{name} ({reason})" for name, reason in files[:MAX_NAMED_TO_A_MODEL]]
    if len(files) > len(named):
        named.append(f"and {len(files) - len(named):,} more")
    count = len({file.name for file in files})
    return f"{counted(count, 'file')} {verb}: {'; '.join(named)}."


def _with_same_bytes(file: Path, among: list[FoundFile]) -> list[str]:
    names = []
    for other in among:
        with suppress(OSError):
            if other.size and other.size == file.stat().st_size and digest_of(other.path) == digest_of(file):
                names.append(other.name)
    return names


def _existing(folder: Path) -> Path:
    try:
        next(folder.iterdir(), None)
    except OSError as error:
        causes = {FileNotFoundError: "does not exist", NotADirectoryError: "is not a folder"}
        cause = causes.get(type(error), f"cannot be opened ({error.strerror})")
        raise UsageError(f"The Library {folder} {cause}. Give --library a folder of documents.") from None
    return folder.resolve()
