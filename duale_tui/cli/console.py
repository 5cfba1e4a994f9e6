"""Standard output and error. A terminal gets cleaned text; a pipe gets results exactly as they came."""

import errno
import json
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from contextvars import ContextVar
from enum import IntEnum
from typing import TextIO

from duale_tui.sdk.errors import DualeError, UsageError
from duale_tui.text.cleaning import clean


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    STOPPED = 3
    NO_OUTCOME = 4


class OutputError(DualeError):
    pass


_results: ContextVar[TextIO] = ContextVar("results")


def output() -> TextIO:
    """The real standard output."""
    return _results.get(sys.stdout)


@contextmanager
def stray_prints_diverted() -> Iterator[None]:
    """Send what a user's Tool prints to standard error, so that it cannot spoil an answer or a line of JSON."""
    with ExitStack() as undo:
        results: TextIO = sys.stdout
        if sys.stdout is sys.__stdout__ and not results.isatty():
            # A program that the Tool starts writes to the descriptor, and knows nothing of sys.stdout.
            results.flush()
            descriptor = results.fileno()
            results = undo.enter_context(os.fdopen(os.dup(descriptor), "w"))
            os.dup2(sys.stderr.fileno(), descriptor)
            undo.callback(os.dup2, results.fileno(), descriptor)
        undo.callback(_results.reset, _results.set(results))
        undo.enter_context(redirect_stdout(sys.stderr))
        yield


def write(stream: TextIO, text: str) -> None:
    try:
        stream.buffer.write(text.encode())
        stream.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # A closed pipe or terminal means only that nobody is reading. The outcome still reaches the journal.
        if stream is not sys.stderr and error.errno not in (errno.EPIPE, errno.EIO):
            raise OutputError(f"Cannot write the output: {error.strerror}.") from error


def result(text: str) -> None:
    """Print an answer or an export."""
    if output().isatty():
        text = clean(text)
    # Even a newline after a provenance mark would invalidate it.
    write(output(), text if text.endswith("\n") or "\ufeff" in text else text + "\n")


def line(text: str) -> None:
    write(output(), clean(text) + "\n")


def json_line(fields: Mapping[str, object]) -> None:
    write(output(), json.dumps(fields) + "\n")


def remark(text: str) -> None:
    write(sys.stderr, clean(text) + "\n")


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl+C end a read of the terminal. asyncio would only cancel its task, which a blocked read never notices."""
    asyncio_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, asyncio_handler)


def confirm(question: str) -> bool:
    """Ask the user, or raise `UsageError` if standard input is no terminal."""
    if not sys.stdin.isatty():
        raise UsageError(f"{question} There is no terminal to ask on, so add --yes if you mean it.")
    with interruptible():
        write(sys.stderr, f"{clean(question)} [y/N] ")
        return sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes")


def complain(cause: object) -> None:
    remark(" ".join(clean(f"duale-tui: {cause}").splitlines()))
