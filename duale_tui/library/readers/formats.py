"""Which reader each kind of file gets, and the limits that hold for all of them."""

import stat
from collections.abc import Callable
from functools import partial
from pathlib import Path

from duale_tui.library import formats
from duale_tui.library.readers import text
from duale_tui.library.readers.document import MEGABYTE, Document, UnreadableError

LARGEST_TEXT = 10 * MEGABYTE
UNSUPPORTED = "it is not in a format that the Library reads"

_READERS: dict[str, Callable[[bytes, str], Document]] = {
    **dict.fromkeys([".md", ".markdown"], text.read_markdown),
    **dict.fromkeys(["", ".txt", ".text", ".rst"], text.read_plain),
    **dict.fromkeys([".csv", ".tsv"], partial(text.read_listing, language="csv")),
}


def is_supported(name: str) -> bool:
    return formats.is_supported(name)


def needs_process(name: str) -> bool:
    return formats.is_packed(name)


def read_file(path: Path, text_encoding: str = text.DEFAULT_ENCODING) -> Document:
    """Read the file in this process. One of an unknown kind is read as a listing, if it is text at all."""
    if needs_process(path.name):
        try:
            return Document(formats.read_markdown(path))
        except formats.UnreadableError as error:
            raise UnreadableError(str(error)) from error
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("it is not a regular file")
        if status.st_size > LARGEST_TEXT:
            raise UnreadableError(f"it is larger than the limit of {LARGEST_TEXT // MEGABYTE} MB")
        data = path.read_bytes()
    except OSError as error:
        raise UnreadableError(f"it cannot be opened ({error.strerror})") from error
    document = _READERS.get(formats._suffix(path.name), text.read_listing)(data, text_encoding)
    if not document.text.strip():
        raise UnreadableError("it holds no text")
    return document
