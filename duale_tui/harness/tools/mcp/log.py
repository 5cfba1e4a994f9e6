"""The log of a server that we start. Its standard error would wreck the screen, and may repeat its keys."""

import os
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

import anyio

from duale_tui.harness.tools.mcp.connection import Connection
from duale_tui.text.redaction import without_spelled_out

MAX_LOG_BYTES = 1_000_000
_LAST_WORDS_SECONDS = 0.5
"""How long the end of its output is waited for. A process that it started may still hold the pipe."""


@asynccontextmanager
async def open_log(path: Path | None, connection: Connection) -> AsyncIterator[TextIO]:
    """Yield what to give the server as its standard error."""
    log = _opened(path)
    read_end, write_end = os.pipe()
    copier = threading.Thread(target=_copy, args=(read_end, log, connection), daemon=True)
    copier.start()
    try:
        with os.fdopen(write_end, "w") as pipe:
            yield pipe
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(copier.join, _LAST_WORDS_SECONDS)


def _opened(path: Path | None) -> BinaryIO:
    if path:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        if path.stat().st_size > MAX_LOG_BYTES:  # otherwise what a server said as it died outlasts its next start
            os.truncate(path, 0)
    log = (path or Path(os.devnull)).open("ab", buffering=0)
    _write(log, f"{time.strftime('%Y-%m-%d %H:%M:%S')} Starting.\n")  # the log expires by this
    return log


def _copy(read_end: int, log: BinaryIO, connection: Connection) -> None:
    with log, os.fdopen(read_end, errors="replace", encoding="utf-8") as pipe:
        for line in iter(lambda: pipe.readline(MAX_LOG_BYTES), ""):
            _write(log, without_spelled_out(connection.without_secrets(line)))


def _write(log: BinaryIO, text: str) -> None:
    with suppress(OSError):  # a full disk must not hold the server up
        log.write(text.encode())
