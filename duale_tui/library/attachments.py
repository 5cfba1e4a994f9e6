"""Attached files as documents. They are read from the Task's own copies, and never enter the folder's index."""

import hashlib
import stat
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.readers import Reader, UnreadableError
from duale_tui.documents.secrets import HOLDS_PRIVATE_KEY, holds_private_key
from duale_tui.documents.walk import stamp_of

PREFIX = "attachments/"
REMEMBERED_FILES = 32
REMEMBERED_CHARACTERS = 20_000_000
LARGEST_COMPARED = 100_000_000


@dataclass(frozen=True, slots=True)
class AttachedFile:
    document: str
    """Its name in the Task's Library, such as `attachments/plan.pdf`."""
    path: Path
    """The harness's own copy, which keeps the file's suffix."""


class RecentDocuments:
    """The documents that were used last, up to a number of them and `REMEMBERED_CHARACTERS` in all."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: OrderedDict[Hashable, DocumentText] = OrderedDict()

    def get(self, key: Hashable) -> DocumentText | None:
        if key in self._kept:
            self._kept.move_to_end(key)
        return self._kept.get(key)

    def add(self, key: Hashable, document: DocumentText) -> None:
        kept = self._kept
        kept[key] = document
        while len(kept) > self._most or sum(len(each.text) for each in kept.values()) > REMEMBERED_CHARACTERS:
            kept.popitem(last=False)


class RecentFiles:
    """Reads files, and remembers the last few: a long PDF takes seconds, and every Tool Call of its Task needs it."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._by_path, self._by_bytes = RecentDocuments(REMEMBERED_FILES), RecentDocuments(REMEMBERED_FILES)
        self._reading: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()
        self._thread = anyio.CapacityLimiter(1)

    async def read(self, name: str, path: Path) -> DocumentText:
        """Return the file as the document `name`, or raise `UnreadableError`."""
        try:
            key = name, path, stamp_of(path.stat())  # noqa: ASYNC240 - a trip to a thread costs fifty times as much
            if document := self._by_path.get(key):
                return document
            # Each Task has its own copy of a file, so only the bytes show that it has been read before.
            digest = await anyio.to_thread.run_sync(_digest, path, limiter=self._thread)
            # The cells of a table's row all ask for their file at the same moment.
            async with self._reading.setdefault(digest, anyio.Lock(fast_acquire=True)):
                if (known := self._by_bytes.get(digest)) is None:
                    self._by_bytes.add(digest, known := DocumentText(name, path, await self._reader.read(path)))
        except OSError as error:
            raise UnreadableError(f"it cannot be opened ({error.strerror})") from error
        if holds_private_key(known.text):
            raise UnreadableError(HOLDS_PRIVATE_KEY)
        document = known.copied_to(name, path)
        self._by_path.add(key, document)
        return document


def _digest(path: Path) -> str:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode) or status.st_size > LARGEST_COMPARED:
        # The reader refuses it, without waiting on a pipe.
        return f"{path}:{stamp_of(status)}"
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest() + path.suffix
