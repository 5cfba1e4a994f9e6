"""Standard output and error. A terminal gets cleaned text; a pipe gets results exactly as they came."""

import errno
import json
import os
import sys
from collections.abc import Mapping
from enum import IntEnum
from typing import TextIO

from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.text import clean


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    STOPPED = 3
    NO_OUTCOME = 4


class OutputError(DualeError):
    pass


def write(stream: TextIO, text: str) -> None:
    try:
        stream.buffer.write(text.encode(errors="replace"))
        stream.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # A closed pipe or terminal means only that nobody is reading. The outcome still reaches the journal.
        if stream is sys.stdout and error.errno not in (errno.EPIPE, errno.EIO):
            raise OutputError(f"Cannot write the output: {error.strerror}.") from error


def result(text: str) -> None:
    """Print an answer or an export."""
    if sys.stdout.isatty():
        text = clean(text)
    # Even a newline after a provenance mark would invalidate it.
    write(sys.stdout, text if text.endswith("\n") or "\ufeff" in text else text + "\n")


def line(text: str) -> None:
    write(sys.stdout, clean(text) + "\n")


def json_line(fields: Mapping[str, object]) -> None:
    write(sys.stdout, json.dumps(fields) + "\n")


def remark(text: str) -> None:
    write(sys.stderr, clean(text) + "\n")


def complain(cause: object) -> None:
    remark(f"duale-tui: {cause}")
