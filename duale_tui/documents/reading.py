"""From a file to its `DocumentText`, with each content read only once.

Text is looked for in memory, then in the store, and only then is the file given to a reader. All that a model is
shown of a document passes through here, so this is also where a private key inside any format is stopped.
"""

from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.readers import Document, Reader, ReadOptions, UnreadableError, open_reader
from duale_tui.documents.readers.formats import check_size
from duale_tui.documents.readers.options import Progress
from duale_tui.documents.secrets import HOLDS_PRIVATE_KEY, holds_private_key
from duale_tui.documents.store import DocumentStore, TextKey, digest_of, format_suffix
from duale_tui.documents.walk import cannot_open, examine

MAX_REMEMBERED = 32
MAX_REMEMBERED_CHARACTERS = 20_000_000
QUICK_FAULT_SECONDS = 30
"""A fault that may pass is tried again at once if it came this quickly, as a crash does and a time-out does not."""


@dataclass(slots=True)
class _Remembered:
    content: Document
    is_kept: bool
    """Whether the store has its text."""
    named: dict[tuple[str, Path], DocumentText] = field(default_factory=dict)
    """It under each name and file that was asked for, with the passages that have been worked out since."""


class StoreReader:
    def __init__(self, store: DocumentStore, reader: Reader, options: ReadOptions) -> None:
        self._store, self._reader, self._options = store, reader, options
        self._remembered: OrderedDict[TextKey, _Remembered] = OrderedDict()
        self._refusals: dict[TextKey, str] = {}
        """OCR takes seconds to find no text in a photograph, and every Task that has it attached asks again."""
        self._turns: WeakValueDictionary[TextKey, anyio.Lock] = WeakValueDictionary()
        self._threads = anyio.CapacityLimiter(2)

    async def read(
        self, name: str, file: Path, *, holder: str | None = None, on_progress: Progress | None = None
    ) -> DocumentText:
        """Return the file as the document `name`, or raise `UnreadableError`. A `holder` has its text kept."""
        started = anyio.current_time()
        try:
            return await self._read(name, file, holder, on_progress)
        except UnreadableError as error:
            if not error.is_passing or anyio.current_time() - started > QUICK_FAULT_SECONDS:
                raise
        return await self._read(name, file, holder, on_progress)

    async def _read(self, name: str, file: Path, holder: str | None, on_progress: Progress | None) -> DocumentText:
        key = await self._key_of(file)
        if holder:
            await self._store.hold(holder, name, key.digest)
        # The cells of a table's row all ask for their file at the same moment.
        async with self._turns.setdefault(key, anyio.Lock(fast_acquire=True)):
            known = self._remembered.get(key)
            if known is None:
                kept = await anyio.to_thread.run_sync(self._store.kept_text, key, limiter=self._threads)
                if kept and kept.has_passing_fault and (holder or on_progress):
                    kept = None  # Only indexing and attaching try again, since they can show that it takes time.
                content = kept or await self._read_anew(file, key, on_progress)
                known = _Remembered(content, is_kept=kept is not None)
            if not known.is_kept:
                known.is_kept = await self._store.keep_text(key, known.content)
            self._remember(key, known)
            return known.named.setdefault((name, file), DocumentText(name, file, known.content))

    async def _read_anew(self, file: Path, key: TextKey, on_progress: Progress | None) -> Document:
        if key in self._refusals:
            raise UnreadableError(self._refusals[key])
        try:
            content = await self._reader.read(file, on_progress)
        except UnreadableError as error:
            if not error.is_passing and await self._key_of(file) == key:
                self._refusals[key] = str(error)
            raise
        if await self._key_of(file) != key:  # its text would be kept for bytes that never gave it
            raise UnreadableError("it changed while it was being read", is_passing=True)
        if holds_private_key(content.text):
            raise UnreadableError(HOLDS_PRIVATE_KEY)
        return content

    async def _key_of(self, file: Path) -> TextKey:
        def key() -> TextKey:
            reason = examine(file, "any name", look_inside=False).why_skipped
            if reason:
                raise UnreadableError(reason)
            try:
                check_size(file.name, file.stat().st_size)
                return TextKey(digest_of(file), format_suffix(file.name), self._options.fingerprint())
            except OSError as error:
                raise UnreadableError(cannot_open(error)) from error

        return await anyio.to_thread.run_sync(key, limiter=self._threads)

    def _remember(self, key: TextKey, known: _Remembered) -> None:
        remembered = self._remembered
        remembered[key] = known
        remembered.move_to_end(key)
        while (
            len(remembered) > MAX_REMEMBERED
            or sum(len(each.content.text) for each in remembered.values()) > MAX_REMEMBERED_CHARACTERS
        ):
            remembered.popitem(last=False)


@asynccontextmanager
async def open_store_reader(store: DocumentStore, options: ReadOptions) -> AsyncIterator[StoreReader]:
    async with open_reader(options) as reader:
        yield StoreReader(store, reader, options)
