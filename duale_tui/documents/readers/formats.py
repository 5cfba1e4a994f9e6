"""Which reader each kind of file gets, and the limits that hold for all of them."""

import stat
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

from duale_tui.documents.readers import text
from duale_tui.documents.readers.document import MEGABYTE, Document, UnreadableError

LARGEST_TEXT = 10 * MEGABYTE
LARGEST_PARSED = 100 * MEGABYTE
"""For the formats that are mostly pictures when they are large."""
MOST_LINES = 1_000_000
DEEPEST_ATTACHMENT = 5
UNSUPPORTED = "it is not in a format that the Library reads"

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DELIMITED = (".csv", ".tsv")
_SOURCE_CODE = """
    bash bat c cc cfg cjs clj cmake cpp cs css cxx dart diff erl ex exs go gradle graphql groovy h hpp hs ini java jl
    js jsx kt kts lua m mjs ml patch php pl proto ps1 py pyi r rb rs scala scss sh sql svelte swift tex tf toml ts tsx
    vb vue xml yaml yml zig zsh
"""

_READERS: dict[str, Callable[[bytes, str], Document] | str] = {
    **dict.fromkeys([".md", ".markdown", ".mdx"], text.read_markdown),
    **dict.fromkeys(["", ".txt", ".text", ".rst", ".adoc", ".log"], text.read_plain),
    **dict.fromkeys(DELIMITED, partial(text.read_listing, language="csv")),
    **dict.fromkeys([".json", ".jsonl", ".ndjson", ".ipynb"], text.read_json),
    **{f".{suffix}": partial(text.read_listing, language=suffix) for suffix in _SOURCE_CODE.split()},
    # A parser is given by the name of its module, which only the child process has to import.
    ".pdf": "pdf",
    **dict.fromkeys([".docx", ".docm", ".dotx"], "docx"),
    **dict.fromkeys([".pptx", ".pptm", ".ppsx"], "pptx"),
    **dict.fromkeys([".odt", ".odp"], "opendocument"),
    **dict.fromkeys(SPREADSHEETS, "sheets"),
    **dict.fromkeys([".html", ".htm", ".xhtml"], "html"),
    ".rtf": "rtf",
    ".eml": "mail",
}


def is_supported(name: str) -> bool:
    return suffix_of(name) in _READERS


def is_parsed(name: str) -> bool:
    return isinstance(_READERS.get(suffix_of(name)), str)


def suffix_of(name: str) -> str:
    suffix = Path(name).suffix.lower()
    return "" if suffix[1:2].isdigit() and suffix != ".7z" else suffix  # "Apache-2.0" ends in a version.


def read_file(path: Path, text_encoding: str = text.DEFAULT_ENCODING) -> Document:
    """Read the file in this process. One of an unknown kind is read as a listing, if it is text at all."""
    return _read(path.name, contents_of(path), text_encoding, depth=0)


def contents_of(path: Path, limit: int | None = None) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("it is not a regular file")
        _check_size(status.st_size, limit or _size_limit(path.name))
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(f"it cannot be opened ({error.strerror})") from error


def _size_limit(name: str) -> int:
    return LARGEST_PARSED if is_parsed(name) else LARGEST_TEXT


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise UnreadableError(f"it is larger than the limit of {limit // MEGABYTE} MB")


def _read(name: str, data: bytes, encoding: str, depth: int) -> Document:
    reader = _READERS.get(suffix_of(name), text.read_listing)
    if not data:
        raise UnreadableError("it holds no text")
    if reader == "mail":
        from duale_tui.documents.readers import mail

        document = mail.read(data, encoding, partial(_read_attachment, encoding=encoding, depth=depth + 1))
    elif isinstance(reader, str):
        document = import_module(f"{__package__}.{reader}").read(data, encoding)
    else:
        document = reader(data, encoding)
    if not document.text.strip():
        raise UnreadableError("; ".join(["it holds no text", *document.unread]))
    if document.text.count("\n") > MOST_LINES:
        raise UnreadableError(f"it has more than the limit of {MOST_LINES:,} lines")
    return document


def _read_attachment(name: str, data: bytes, encoding: str, depth: int) -> Document:
    if not is_supported(name):
        raise UnreadableError(UNSUPPORTED)
    if depth > DEEPEST_ATTACHMENT:
        raise UnreadableError(f"it is inside more than {DEEPEST_ATTACHMENT} emails")
    _check_size(len(data), _size_limit(name))
    return _read(name, data, encoding, depth)
