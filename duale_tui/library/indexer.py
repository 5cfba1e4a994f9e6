"""Keeps a folder's index in step with its files, in the background.

Work is done in passes. A pass walks the folder, forgets the files that are gone, and reads those whose stamp differs
from the index's. `refresh` asks for a pass that begins after the call, and `settled` waits for it. Identities share
one index for each folder, so a pass leaves the entries of denied files alone, and never opens those files.

What a user deleted must not outlive it here. So a pass ends by scrubbing the index, and `erase_deleted` does the same
for the Libraries that nobody opens any more.
"""

import hashlib
import logging
import os
import time
from collections.abc import Collection, Iterator
from contextlib import AsyncExitStack, contextmanager
from itertools import filterfalse, islice
from pathlib import Path
from typing import NamedTuple

import anyio

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.readers import UNSUPPORTED, Document, ReadOptions, UnreadableError, is_supported
from duale_tui.documents.readers.formats import Format, named_format
from duale_tui.documents.reading import QUICK_FAULT_SECONDS, StoreReader, open_store_reader
from duale_tui.documents.store import DocumentStore, open_store
from duale_tui.documents.walk import FoundFile, walk
from duale_tui.library.grants import Grants
from duale_tui.library.index import FileReading, Index, IndexedFile, has_older_format, open_index
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import StorageError

logger = logging.getLogger(__name__)

MAX_FILES = 100_000
# Small batches keep the write lock free for other processes, and let progress and cancellation through.
BATCH_CHARACTERS = 1_000_000
BATCH_FILES = 50
BATCH_SECONDS = 1
SLOW_FAULT_PAUSE_SECONDS = 3_600
"""A file that is slow to fail twice in a row waits this long for its next try, or it would hold up every Task."""
IDLE_SECONDS = 5
"""A process that is still there this long after a pass is no quick command, and has time to scrub the index."""
MAX_SECONDS_FOR_A_FOLDER = 2
"""How long `erase_deleted` waits for a folder, which may be on a network that is down."""

_HOLDER = "library:"


class _Survey(NamedTuple):
    """The folder as a pass finds it. The first two have only what the Grants permit."""

    stamps: dict[str, str]
    skipped: dict[str, str]
    readable: set[str]


class Indexer:
    def __init__(
        self, root: Path | None, data_dir: Path | None, store: DocumentStore, grants: Grants, options: ReadOptions
    ) -> None:
        """With no `data_dir` the index is in memory, and the store is asked to keep nothing."""
        self.root, self.options = root, options
        self.index: Index | None = None
        self.documents: dict[str, IndexedFile] = {}
        self.skipped: dict[str, str] = {}
        self.progress: tuple[int, int] | None = None
        """Files done and files in all, while some are being read."""
        self.scan_progress: tuple[int, int] | None = None
        """Pages done and pages in all, while OCR reads the present file."""
        self.fault: str | None = None
        self.passes_ended = 0
        self.revision = 0
        self._passes_begun = self._passes_wanted = 0
        self._data_dir, self._store, self._grants = data_dir, store, grants
        self._holder = f"{_HOLDER}{root}" if root and data_dir else None
        self._changed = Signal()

    @property
    def is_busy(self) -> bool:
        return self.passes_ended < self._passes_wanted

    def refresh(self) -> None:
        """Ask for a pass that sees the folder as it is from now on."""
        self._passes_wanted = self._passes_begun + 1
        self._notify()

    async def changed(self) -> None:
        await self._changed.wait()

    async def settled(self) -> None:
        """Wait for the passes asked for so far."""
        wanted = self._passes_wanted
        while self.passes_ended < wanted:
            await self._changed.wait()

    def list_folder(self) -> list[FoundFile]:
        """Return every file, denied or not, by name. This reads the disk, but opens no file."""
        if self.root is None:
            return []
        files = walk(self.root, [self._data_dir] if self._data_dir else [], look_inside=False)
        found = [
            file if file.why_skipped or is_supported(file.name) else file._replace(why_skipped=UNSUPPORTED)
            for file in islice(files, MAX_FILES)
        ]
        if next(files, None):
            reason = f"the folder holds more than the limit of {MAX_FILES:,} files"
            found.append(FoundFile("…", self.root, why_skipped=reason))
        return sorted(found, key=lambda file: file.name)

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            while True:
                with anyio.move_on_after(IDLE_SECONDS) as idle:
                    await self._pass_wanted()
                if idle.cancelled_caught:
                    await self._scrub(early=True)
                    await self._pass_wanted()
                self._passes_begun += 1
                await self._make_pass(stack)
                self.progress = self.scan_progress = None
                self.passes_ended += 1
                self._notify()
                await self._scrub()

    async def _pass_wanted(self) -> None:
        while not self.is_busy:
            await self._changed.wait()

    async def _make_pass(self, stack: AsyncExitStack) -> None:
        if self.root is None:
            return
        try:
            if self.index is None:
                path = self._data_dir and _index_path(self._data_dir, self.root)
                self.index = await stack.enter_async_context(open_index(path, self.root))
            await self._update(self.index, self.root)
            self.fault = None
        except StorageError as error:
            self.fault = str(error)
        except OSError as error:  # such as no room for the process that reads PDF files
            self.fault = f"The Library cannot be indexed: {error.strerror}. The next Task tries again."

    async def _scrub(self, *, early: bool = False) -> None:
        """No Task waits for this, but the process does."""
        if self.index and not self.fault:
            with anyio.CancelScope(shield=True), _logged_if_not_erased():
                await self.index.scrub(early=early)

    def _notify(self) -> None:
        self.revision += 1
        self._changed.notify()

    async def _update(self, index: Index, root: Path) -> None:
        entries = await index.entries()
        survey = await anyio.to_thread.run_sync(self._survey)
        await self._forget_all_but(survey.readable, index, entries)
        current = [entry for name, entry in entries.items() if _is_current(entry, survey.stamps.get(name))]
        self.documents, self.skipped = {}, survey.skipped
        self._take(current)
        changed = sorted(survey.stamps.keys() - {entry.name for entry in current})
        done = len(current)
        # A reader of its own, so that a long scan in the folder does not hold up an attachment.
        async with open_store_reader(self._store, self.options) as reader:
            # OCR can take minutes, and the other files should be there to search meanwhile.
            for names in ([*filterfalse(_may_be_scan, changed)], [*filter(_may_be_scan, changed)]):
                batch: list[FileReading] = []
                stored_at = time.monotonic()
                for name in names:
                    self.progress, self.scan_progress = (done, len(survey.stamps)), None
                    self._notify()
                    batch.append(await self._read(reader, root, name, survey.stamps[name], entries.get(name)))
                    done += 1
                    if name == names[-1] or _is_full(batch) or time.monotonic() > stored_at + BATCH_SECONDS:
                        await self._store_batch(index, batch)
                        batch, stored_at = [], time.monotonic()

    async def _store_batch(self, index: Index, batch: list[FileReading]) -> None:
        # Cut first, or the write lock would be held against other processes all the while.
        await anyio.to_thread.run_sync(_cut_into_passages, batch)
        self._take(await index.store(batch))

    def _survey(self) -> _Survey:
        found = self.list_folder()
        permitted = [file for file in found if self._grants.permits(file.name)]
        # The same bytes are other text under other options, or once Tesseract is installed.
        fingerprint = self.options.fingerprint()
        return _Survey(
            stamps={file.name: f"{file.stamp}:{fingerprint}" for file in permitted if not file.why_skipped},
            skipped={file.name: file.why_skipped for file in permitted if file.why_skipped},
            readable={file.name for file in found if not file.why_skipped},
        )

    async def _forget_all_but(self, names: set[str], index: Index, entries: Collection[str]) -> None:
        gone = set(entries) - names
        if gone:
            await index.remove(gone)
        if self._holder:
            held = await self._store.names_held(self._holder)
            gone = held.get(self._holder, set()) - names
            if gone:
                await self._store.release([self._holder], gone)

    async def _read(
        self, reader: StoreReader, root: Path, name: str, stamp: str, last: IndexedFile | None
    ) -> FileReading:
        started = time.time()
        try:
            document = await reader.read(name, root / name, holder=self._holder, on_progress=self._on_scan)
            reading, may_pass = FileReading(stamp, document), document.content.has_passing_fault
        except UnreadableError as error:
            reading = FileReading(stamp, DocumentText(name, root / name, Document("")), str(error))
            may_pass = error.is_passing
        if not may_pass:
            return reading
        is_repeated = last is not None and last.stamp == stamp
        was_slow = time.time() - started > QUICK_FAULT_SECONDS
        return reading._replace(retry_at=started + SLOW_FAULT_PAUSE_SECONDS if is_repeated and was_slow else 0)

    def _on_scan(self, done: int, total: int) -> None:
        self.scan_progress = done, total
        self._notify()

    def _take(self, entries: list[IndexedFile]) -> None:
        self.documents |= {entry.name: entry for entry in entries if entry.fault is None}
        self.skipped |= {entry.name: entry.fault for entry in entries if entry.fault is not None}


async def erase_deleted(data_dir: Path) -> None:
    """Erase what the data folder holds of every Library file that is no longer there."""
    with _logged_if_not_erased():
        async with open_store(data_dir) as store:
            for holder, names in (await store.names_held(_HOLDER)).items():
                root = Path(holder.removeprefix(_HOLDER))
                gone: set[str] = set()
                with anyio.move_on_after(MAX_SECONDS_FOR_A_FOLDER):
                    gone = await anyio.to_thread.run_sync(_missing, root, names, abandon_on_cancel=True)
                with _logged_if_not_erased():  # one damaged index must not keep the other Libraries' text
                    await _erase_from_index(_index_path(data_dir, root), root, gone)
                    await store.release([holder], gone)
        # These do not say whose they are. Opening one empties it, and its folder's next pass fills it again.
        for path in await anyio.to_thread.run_sync(_older_indexes, data_dir):
            await _erase_from_index(path, data_dir, set())


@contextmanager
def _logged_if_not_erased() -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        logger.warning("The text of deleted Library files is not yet erased. %s", error)


async def _erase_from_index(path: Path, root: Path, gone: set[str]) -> None:
    async with open_index(path, root) as index:
        if gone:
            # Files that could not be read have a name here too, and none in the store.
            await index.remove(await anyio.to_thread.run_sync(_missing, root, await index.entries()))
        await index.scrub()


def _missing(root: Path, names: Collection[str]) -> set[str]:
    return {name for name in names if not os.path.lexists(root / name)}


def _older_indexes(data_dir: Path) -> list[Path]:
    return [path for path in data_dir.glob("libraries/*.sqlite3") if has_older_format(path)]


def _index_path(data_dir: Path, root: Path) -> Path:
    digest = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    return data_dir / "libraries" / f"{digest}.sqlite3"


def _is_current(entry: IndexedFile, stamp: str | None) -> bool:
    return entry.stamp == stamp and (entry.retry_at is None or time.time() < entry.retry_at)


def _may_be_scan(name: str) -> bool:
    return named_format(name) in (Format.PDF, Format.PICTURE)


def _is_full(batch: list[FileReading]) -> bool:
    return len(batch) >= BATCH_FILES or sum(len(each.document.text) for each in batch) >= BATCH_CHARACTERS


def _cut_into_passages(batch: list[FileReading]) -> None:
    for reading in batch:
        reading.document.prepare()
