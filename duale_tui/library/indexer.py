"""Keeps a folder's index in step with its files, in the background."""

import hashlib
import os
from contextlib import AsyncExitStack
from itertools import islice
from pathlib import Path

import anyio

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.readers import UNSUPPORTED, Document, UnreadableError, is_supported, open_reader
from duale_tui.documents.secrets import HOLDS_PRIVATE_KEY, holds_private_key
from duale_tui.documents.walk import FoundFile, stamp_of, walk
from duale_tui.library.attachments import RecentDocuments
from duale_tui.library.grants import Grants
from duale_tui.library.index import Index, IndexedFile, Reading, open_index
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import StorageError

MAX_FILES = 100_000
# Small batches keep the write lock free for other processes, and let progress and cancellation through.
BATCH_CHARACTERS = 1_000_000
BATCH_FILES = 50
REMEMBERED_DOCUMENTS = 4


class Indexer:
    """It touches neither the folder nor the index until a pass is asked for, and never opens a denied file."""

    def __init__(self, root: Path, data_dir: Path | None, grants: Grants, text_encoding: str) -> None:
        self.root = root
        self.index: Index | None = None
        self.documents: dict[str, IndexedFile] = {}
        self.skipped: dict[str, str] = {}
        self.progress: tuple[int, int] | None = None
        """Files done and files in all, while some are being read."""
        self.fault: str | None = None
        self.passes_ended = 0
        self.revision = 0
        self._passes_begun = self._passes_wanted = 0
        self._data_dir, self._grants, self.text_encoding = data_dir, grants, text_encoding
        self._loaded = RecentDocuments(REMEMBERED_DOCUMENTS)
        self._changed = Signal()
        self._thread = anyio.CapacityLimiter(1)

    @property
    def is_busy(self) -> bool:
        return self.passes_ended < self._passes_wanted

    def refresh(self) -> None:
        """Ask for a pass that sees the folder as it is from now on."""
        self._passes_wanted = self._passes_begun + 1
        self._notify()

    async def changed(self) -> None:
        await self._changed.wait()

    async def files(self) -> list[FoundFile]:
        """Return the permitted files of a kind that can be read, without reading any."""
        # Not on the indexer's own thread, which may be busy with a long document.
        found = await anyio.to_thread.run_sync(self._list_folder)
        return [file for file in found if not file.why_skipped and self._grants.permits(file.name)]

    async def indexed(self, name: str) -> DocumentText | None:
        """Return the index's copy of a document, if the file has not changed since."""
        if self.index is None:
            return None
        try:
            status = await anyio.to_thread.run_sync((self.root / name).stat)
        except OSError:
            return None
        key = name, self._with_encoding(stamp_of(status))
        # A long document is read in many parts, and would be loaded and cut into passages again for each.
        if (document := self._loaded.get(key)) is None and (document := await self.index.document(*key)):
            self._loaded.add(key, document)
        return document

    async def settled(self) -> None:
        """Wait for the passes asked for so far."""
        wanted = self._passes_wanted
        while self.passes_ended < wanted:
            await self._changed.wait()

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            while True:
                while not self.is_busy:
                    await self._changed.wait()
                self._passes_begun += 1
                try:
                    self.index = self.index or await stack.enter_async_context(
                        open_index(self._index_path(), self.root)
                    )
                    await self._update(self.index)
                    self.fault = None
                except StorageError as error:
                    self.fault = str(error)
                except OSError as error:  # such as no room for the process that reads PDF files
                    self.fault = f"The Library cannot be indexed: {error.strerror}. The next Task tries again."
                self.progress = None
                self.passes_ended += 1
                self._notify()

    def _notify(self) -> None:
        self.revision += 1
        self._changed.notify()

    def _with_encoding(self, stamp: str) -> str:
        # The same bytes are other text under another encoding.
        return f"{stamp}:{self.text_encoding}"

    def _index_path(self) -> Path | None:
        digest = hashlib.sha256(os.fsencode(self.root)).hexdigest()[:16]
        return self._data_dir and self._data_dir / "libraries" / f"{digest}.sqlite3"

    async def _update(self, index: Index) -> None:
        entries = await index.entries()
        stamps, skipped, gone = await anyio.to_thread.run_sync(self._survey, entries, limiter=self._thread)
        if gone:
            await index.remove(gone)
        current = {name: entries[name] for name in stamps if name in entries and entries[name].stamp == stamps[name]}
        self.documents, self.skipped = {}, skipped
        self._take(list(current.values()))
        changed = sorted(stamps.keys() - current.keys())
        batch: list[Reading] = []
        async with open_reader(self.text_encoding) as reader:
            for done, name in enumerate(changed, len(current)):
                self.progress = done, len(stamps)
                self._notify()
                try:
                    content, fault = await reader.read(self.root / name), None
                    if holds_private_key(content.text):
                        raise UnreadableError(HOLDS_PRIVATE_KEY)
                except UnreadableError as error:
                    content, fault = Document(""), str(error)
                batch.append(Reading(stamps[name], DocumentText(name, self.root / name, content), fault))
                characters = sum(len(each.document.text) for each in batch)
                if len(batch) >= BATCH_FILES or characters >= BATCH_CHARACTERS or name == changed[-1]:
                    # Cut first, or the write lock would be held against other processes all the while.
                    await anyio.to_thread.run_sync(_cut_into_passages, batch, limiter=self._thread)
                    self._take(await index.store(batch))
                    batch = []

    def _survey(self, entries: dict[str, IndexedFile]) -> tuple[dict[str, str], dict[str, str], set[str]]:
        """Return the permitted files' stamps, the permitted files that are skipped, and the entries with no file."""
        found = self._list_folder()
        permitted = [file for file in found if self._grants.permits(file.name)]
        stamps = {file.name: self._with_encoding(file.stamp) for file in permitted if not file.why_skipped}
        skipped = {file.name: file.why_skipped for file in permitted if file.why_skipped}
        # Denied documents stay in the index, which other identities share.
        return stamps, skipped, entries.keys() - {file.name for file in found if not file.why_skipped}

    def _list_folder(self) -> list[FoundFile]:
        files = walk(self.root, [self._data_dir] if self._data_dir else [], look_inside=False)
        found = [
            file if file.why_skipped or is_supported(file.name) else file._replace(why_skipped=UNSUPPORTED)
            for file in islice(files, MAX_FILES)
        ]
        if next(files, None):
            reason = f"the folder holds more than the limit of {MAX_FILES:,} files"
            found.append(FoundFile("…", self.root, why_skipped=reason))
        return sorted(found)

    def _take(self, entries: list[IndexedFile]) -> None:
        self.documents |= {entry.name: entry for entry in entries if entry.fault is None}
        self.skipped |= {entry.name: entry.fault for entry in entries if entry.fault is not None}


def _cut_into_passages(batch: list[Reading]) -> int:
    return sum(len(reading.document.passages) for reading in batch)
