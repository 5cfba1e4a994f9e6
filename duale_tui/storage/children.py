"""Calling a function in a child process, for work that may crash, hang or use all memory on bad input.

A `Child` serves one module-level function, one call at a time. Its arguments and its result are JSON, so the function
reports the faults that it expects in its result. The process starts at the first call, and is kept for the next.

A request is one line. The child answers with any number of `["progress", values]` lines, then `["result", value]`.
It times itself with an alarm, which each progress line restarts, so it ends even if its parent was killed.

A call that does not return a result kills the child's whole process group, with any program that it started. So a
late reply is never taken for the next call's, and nothing is left running.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio

from duale_tui.sdk.errors import DualeError
from duale_tui.storage import child_main


class ChildError(DualeError):
    """The process could not be started, or crashed. The message is a clause that follows "it"."""


class ChildTimeoutError(ChildError):
    """The call went on for longer than its limit without a result or progress."""


class ChildMemoryError(ChildError):
    """The call needed more memory than a child may have."""


class Child:
    def __init__(self, function: Callable[..., Any] | str) -> None:
        """A function that only the child should import is given as "module:name"."""
        self._function = function
        self._process: _Process | None = None
        self._turn = anyio.Lock()

    async def call(self, *arguments: object, seconds: float, on_progress: Callable[..., None] | None = None) -> Any:
        """Return the function's result, or raise `ChildError`.

        If `on_progress` is given, the function gets a keyword argument of that name, whose calls are passed on to it.
        """
        async with self._turn:
            try:
                self._process = self._process or _Process(self._function)
                self._process.ask(arguments, seconds, reports_progress=on_progress is not None)
                return await self._result(self._process, on_progress)
            except BaseException:
                await self.close()
                raise

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(process.close)

    async def _result(self, process: "_Process", on_progress: Callable[..., None] | None) -> Any:
        # A thread of its own, so that slow children cannot use up those that the rest of the application shares.
        in_thread = partial(anyio.to_thread.run_sync, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
        while True:
            kind, value = await in_thread(process.receive)
            if kind == "result":
                return value
            if on_progress:
                on_progress(*value)


@asynccontextmanager
async def open_child(function: Callable[..., Any] | str) -> AsyncIterator[Child]:
    child = Child(function)
    try:
        yield child
    finally:
        await child.close()


def call_in_child(function: Callable[..., Any], *arguments: object, seconds: float) -> Any:
    """As `Child.call`, for a caller that is off the event loop: this blocks, and the child serves only this call."""
    process = _Process(function)
    try:
        process.ask(arguments, seconds, reports_progress=False)
        _, result = process.receive()
        return result
    finally:
        process.close()


class _Process:
    """Only `receive` and `close` block."""

    def __init__(self, function: Callable[..., Any] | str) -> None:
        name = function if isinstance(function, str) else f"{function.__module__}:{function.__name__}"
        # -P keeps modules in the working folder from being imported.
        command = [sys.executable, "-P", "-m", child_main.__name__, name]
        pipe = subprocess.PIPE
        try:
            # A session of its own is a process group to kill, and keeps Ctrl+C from passing for a crash.
            self._popen = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
            )
        except OSError as error:
            raise ChildError(f"could not be started ({error.strerror})") from error
        self._unsent = b""
        self._seconds = 0.0
        self._using_pipes = threading.Lock()

    def ask(self, arguments: Sequence[object], seconds: float, *, reports_progress: bool) -> None:
        """Prepare a request, for the next `receive` to send. Writing it may block."""
        request = {"arguments": arguments, "seconds": seconds, "reports_progress": reports_progress}
        self._unsent, self._seconds = json.dumps(request).encode() + b"\n", seconds

    def receive(self) -> tuple[str, Any]:
        """Return the kind and the value of the next line, which is progress or the result."""
        with self._using_pipes:
            line = self._exchange()
        if not line.endswith(b"\n"):
            self.close()
            if self._popen.returncode == -signal.SIGALRM:
                raise ChildTimeoutError(f"took more than {self._seconds:g} seconds")
            raise ChildError("crashed")
        kind, value = json.loads(line)
        if kind == "out of memory":
            raise ChildMemoryError(f"needs more than the limit of {child_main.MAX_MEMORY // 10**6:,} MB of memory")
        return kind, value

    def kill(self) -> None:
        # Once the child has been waited for, its number may be another process's.
        if self._popen.returncode is None:
            with suppress(ProcessLookupError, PermissionError):  # macOS gives the latter for a group that has ended
                os.killpg(self._popen.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with self._using_pipes, suppress(BrokenPipeError), self._popen:
            pass  # leaving a Popen closes its pipes, and waits for the process

    def _exchange(self) -> bytes:
        requests, replies = self._popen.stdin, self._popen.stdout
        if not requests or not replies or replies.closed:
            return b""
        unsent, self._unsent = self._unsent, b""
        with suppress(BrokenPipeError):  # the child has ended, which the read then shows
            requests.write(unsent)
            requests.flush()
        return replies.readline()
