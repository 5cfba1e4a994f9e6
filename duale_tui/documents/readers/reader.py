"""Reading files without holding up the event loop, and without trusting them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from duale_tui.documents.readers import text
from duale_tui.documents.readers.document import Document, UnreadableError
from duale_tui.documents.readers.formats import contents_of, format_of, named_format
from duale_tui.documents.readers.options import Progress, ReadOptions
from duale_tui.storage.children import Child, ChildError, ChildMemoryError, ChildTimeoutError, open_child

MAX_SECONDS = 120
"""For a file. It starts again with each report of progress, so a long scan is timed by the page."""

# By name, so that this process need not load the parsers.
_READ_IN_CHILD = f"{__package__}.parsers:read_as_json"


class Reader:
    """Reads one file at a time.

    Every format that needs parsing goes to a child process. A parser would hold the interpreter lock for seconds,
    pdfium is not thread-safe, and a damaged file may crash native code or send it into a loop that no one can end.
    """

    def __init__(self, options: ReadOptions, child: Child) -> None:
        self._options = options
        self._child = child
        self._thread = anyio.CapacityLimiter(1)

    async def read(self, path: Path, on_progress: Progress | None = None) -> Document:
        """Return the file's document, or raise `UnreadableError`."""
        if named_format(path.name).is_text:
            document = await anyio.to_thread.run_sync(self._read_if_text, path, limiter=self._thread)
            if document is not None:
                return document
        return await self._parse(path, on_progress or self._options.on_progress)

    def _read_if_text(self, path: Path) -> Document | None:
        data = contents_of(path)
        kind = format_of(path.name, data)
        return text.read(path.name, kind, data, self._options) if kind.is_text else None

    async def _parse(self, path: Path, on_progress: Progress) -> Document:
        arguments = str(path), self._options.text_encoding, self._options.ocr_languages, self._options.uses_ocr
        try:
            reply = await self._child.call(*arguments, seconds=MAX_SECONDS, on_progress=on_progress)
        except ChildMemoryError as error:
            raise UnreadableError(f"reading it {error}") from None
        except ChildTimeoutError as error:
            raise UnreadableError(f"reading it {error}", is_passing=True) from None
        except ChildError as error:
            if isinstance(error.__cause__, OSError):  # No process could be started, which is not the file's fault.
                raise error.__cause__ from None
            raise UnreadableError(f"its reader {error}, so it may be damaged or too large", is_passing=True) from None
        if "reason" in reply:
            raise UnreadableError(reply["reason"], is_passing=reply["is_passing"])
        return Document.from_json(reply)


@asynccontextmanager
async def open_reader(options: ReadOptions) -> AsyncIterator[Reader]:
    async with open_child(_READ_IN_CHILD) as child:
        yield Reader(options, child)
