"""Reading files without holding up the event loop."""

import json
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from duale_tui.library.formats import LARGEST_TEXT, UnreadableError, is_packed, read_markdown

SECONDS_PER_FILE = 120


class Reader:
    """Reads one file at a time.

    PDF and DOCX go to a child process. Their parsers would hold the interpreter lock for seconds, and a thread that
    a damaged file sends into a loop cannot be ended.
    """

    def __init__(self) -> None:
        self._thread = anyio.CapacityLimiter(1)
        self._unpacker: Process | None = None

    async def read(self, path: Path) -> str:
        """Return the file as Markdown, or raise `UnreadableError`."""
        if not is_packed(path.name):
            return await anyio.to_thread.run_sync(read_markdown, path, limiter=self._thread)
        try:
            with anyio.fail_after(SECONDS_PER_FILE):
                reply = await self._unpack(path)
        except TimeoutError:
            await self.close()
            raise UnreadableError(f"reading it took more than {SECONDS_PER_FILE} seconds") from None
        except (anyio.IncompleteRead, anyio.BrokenResourceError):
            await self.close()
            raise UnreadableError("its reader crashed, so it may be damaged") from None
        if "reason" in reply:
            raise UnreadableError(reply["reason"])
        return reply["markdown"]

    async def close(self) -> None:
        unpacker, self._unpacker = self._unpacker, None
        if unpacker is not None:
            if unpacker.returncode is None:
                unpacker.kill()
            with anyio.CancelScope(shield=True):
                await unpacker.aclose()

    async def _unpack(self, path: Path) -> dict[str, str]:
        if self._unpacker is None:
            # Not anyio.to_process, which runs the application's main script again. -P keeps modules in the working
            # folder from being imported, and a session of its own keeps Ctrl+C from passing for a crash.
            command = [sys.executable, "-P", "-m", f"{__package__}.unpacker"]
            self._unpacker = await anyio.open_process(command, stderr=subprocess.DEVNULL, start_new_session=True)
        assert self._unpacker.stdin
        assert self._unpacker.stdout
        await self._unpacker.stdin.send(json.dumps(str(path)).encode() + b"\n")
        # JSON spends up to twelve bytes on a character.
        line = await BufferedByteReceiveStream(self._unpacker.stdout).receive_until(b"\n", 25 * LARGEST_TEXT)
        reply: dict[str, str] = json.loads(line)
        return reply


@asynccontextmanager
async def open_reader() -> AsyncIterator[Reader]:
    reader = Reader()
    try:
        yield reader
    finally:
        await reader.close()
