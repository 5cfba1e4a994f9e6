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

from duale_tui.documents.readers.document import MEGABYTE, MOST_CHARACTERS, Document, UnreadableError
from duale_tui.documents.readers.formats import is_parsed, read_file
from duale_tui.documents.readers.text import DEFAULT_ENCODING

SECONDS_PER_FILE = 120
MOST_MEMORY = 2_000 * MEGABYTE


class Reader:
    """Reads one file at a time.

    Every format that needs parsing goes to a child process. A parser would hold the interpreter lock for seconds,
    pdfium is not thread-safe, and a damaged file may crash native code or send it into a loop that no one can end.
    """

    def __init__(self, text_encoding: str = DEFAULT_ENCODING) -> None:
        self._text_encoding = text_encoding
        self._thread = anyio.CapacityLimiter(1)
        self._turn = anyio.Lock()
        self._child: Process | None = None

    async def read(self, path: Path) -> Document:
        """Return the file's document, or raise `UnreadableError`."""
        if not is_parsed(path.name):
            return await anyio.to_thread.run_sync(read_file, path, self._text_encoding, limiter=self._thread)
        async with self._turn:
            reply = None
            try:
                with anyio.fail_after(SECONDS_PER_FILE):
                    reply = await self._ask_child(path)
            except TimeoutError:
                raise UnreadableError(f"reading it took more than {SECONDS_PER_FILE} seconds") from None
            except (anyio.IncompleteRead, anyio.BrokenResourceError):
                raise UnreadableError("its reader crashed, so it may be damaged or too large") from None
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

    async def _ask_child(self, path: Path) -> dict[str, Any]:
        if self._child is None:
            # Not anyio.to_process, which runs the application's main script again. -P keeps modules in the working
            # folder from being imported, and a session of its own keeps Ctrl+C from passing for a crash.
            command = [sys.executable, "-P", "-m", str(__package__), self._text_encoding]
            self._child = await anyio.open_process(command, stderr=subprocess.DEVNULL, start_new_session=True)
        assert self._child.stdin
        assert self._child.stdout
        await self._child.stdin.send(json.dumps(str(path)).encode() + b"\n")
        # JSON spends up to twelve bytes on a character.
        line = await BufferedByteReceiveStream(self._child.stdout).receive_until(b"\n", 25 * MOST_CHARACTERS)
        reply: dict[str, Any] = json.loads(line)
        return reply


def limit_memory() -> None:
    """Call this in a child process, so that a file which asks for all memory ends only that process."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit, and elsewhere a lower one may be in force.
        resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))


@asynccontextmanager
async def open_reader(text_encoding: str = DEFAULT_ENCODING) -> AsyncIterator[Reader]:
    reader = Reader(text_encoding)
    try:
        yield reader
    finally:
        await reader.close()
