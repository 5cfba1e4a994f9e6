"""Reading files without holding up the event loop, and without trusting them."""

import json
import resource
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from duale_tui.documents.readers import text
from duale_tui.documents.readers.document import MAX_CHARACTERS, MEGABYTE, Document, UnreadableError
from duale_tui.documents.readers.formats import contents_of, named_format
from duale_tui.documents.readers.options import Progress, ReadOptions

MAX_SECONDS = 120
MAX_MEMORY = 2_000 * MEGABYTE


class Reader:
    """Reads one file at a time.

    Every format that needs parsing goes to a child process. A parser would hold the interpreter lock for seconds,
    pdfium is not thread-safe, and a damaged file may crash native code or send it into a loop that no one can end.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._thread = anyio.CapacityLimiter(1)
        self._turn = anyio.Lock()
        self._child: Process | None = None

    async def read(self, path: Path, on_progress: Progress | None = None) -> Document:
        """Return the file's document, or raise `UnreadableError`."""
        if named_format(path.name).is_text:
            return await anyio.to_thread.run_sync(self._read_text, path, limiter=self._thread)
        async with self._turn:
            reply = None
            try:
                with anyio.fail_after(MAX_SECONDS):
                    reply = await self._ask_child(path)
            except TimeoutError:
                raise UnreadableError(f"reading it took more than {MAX_SECONDS} seconds", is_passing=True) from None
            except (anyio.IncompleteRead, anyio.BrokenResourceError):
                raise UnreadableError(
                    "its reader crashed, so it may be damaged or too large", is_passing=True
                ) from None
            finally:
                if reply is None:  # Also when cancelled: a late reply would be taken for the next file's.
                    await self.close()
        if "reason" in reply:
            raise UnreadableError(reply["reason"])
        return Document.from_json(reply)

    async def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            if child.returncode is None:
                child.kill()
            with anyio.CancelScope(shield=True):
                await child.aclose()

    def _read_text(self, path: Path) -> Document:
        return text.read(path.name, named_format(path.name), contents_of(path), self._options)

    async def _ask_child(self, path: Path) -> dict[str, Any]:
        if self._child is None:
            # Not anyio.to_process, which runs the application's main script again. -P keeps modules in the working
            # folder from being imported, and a session of its own keeps Ctrl+C from passing for a crash.
            command = [sys.executable, "-P", "-m", str(__package__), self._options.text_encoding]
            command += self._options.ocr_languages
            self._child = await anyio.open_process(command, stderr=subprocess.DEVNULL, start_new_session=True)
        assert self._child.stdin
        assert self._child.stdout
        await self._child.stdin.send(json.dumps(str(path)).encode() + b"\n")
        # JSON spends up to twelve bytes on a character.
        line = await BufferedByteReceiveStream(self._child.stdout).receive_until(b"\n", 25 * MAX_CHARACTERS)
        reply: dict[str, Any] = json.loads(line)
        return reply


def limit_memory() -> None:
    """Call this in a child process, so that a file which asks for all memory ends only that process."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit, and elsewhere a lower one may be in force.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))


@asynccontextmanager
async def open_reader(options: ReadOptions | str) -> AsyncIterator[Reader]:
    reader = Reader(ReadOptions(options) if isinstance(options, str) else options)
    try:
        yield reader
    finally:
        await reader.close()
