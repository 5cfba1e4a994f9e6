"""Which format a file is in, and the limits that hold for every format."""

import stat
from enum import StrEnum, auto
from pathlib import Path

from duale_tui.documents.readers.document import MEGABYTE, UnreadableError

MAX_TEXT_BYTES = 10 * MEGABYTE
MAX_PARSED_BYTES = 100 * MEGABYTE
"""For the formats that are mostly pictures when they are large."""
UNSUPPORTED = "it is not in a format that the Library reads"


class Format(StrEnum):
    PLAIN = auto()
    MARKDOWN = auto()
    DELIMITED = auto()
    JSON = auto()
    CODE = auto()
    PDF = auto()
    WORD = auto()
    SLIDES = auto()
    OPENDOCUMENT = auto()
    SPREADSHEET = auto()
    HTML = auto()
    RTF = auto()
    MAIL = auto()

    @property
    def is_text(self) -> bool:
        """Whether a file in this format is read as it was typed, with no parser."""
        return self in (Format.PLAIN, Format.MARKDOWN, Format.DELIMITED, Format.JSON, Format.CODE)


SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DELIMITED = (".csv", ".tsv")
_SOURCE_CODE = """
    bash bat c cc cfg cjs clj cmake cpp cs css cxx dart diff erl ex exs go gradle graphql groovy h hpp hs ini java jl
    js jsx kt kts lua m mjs ml patch php pl proto ps1 py pyi r rb rs scala scss sh sql svelte swift tex tf toml ts tsx
    vb vue xml yaml yml zig zsh
"""
_FORMATS = {
    **dict.fromkeys(["", ".txt", ".text", ".rst", ".adoc", ".log"], Format.PLAIN),
    **dict.fromkeys([".md", ".markdown", ".mdx"], Format.MARKDOWN),
    **dict.fromkeys(DELIMITED, Format.DELIMITED),
    **dict.fromkeys([".json", ".jsonl", ".ndjson", ".ipynb"], Format.JSON),
    **{f".{suffix}": Format.CODE for suffix in _SOURCE_CODE.split()},
    ".pdf": Format.PDF,
    **dict.fromkeys([".docx", ".docm", ".dotx"], Format.WORD),
    **dict.fromkeys([".pptx", ".pptm", ".ppsx"], Format.SLIDES),
    **dict.fromkeys([".odt", ".odp"], Format.OPENDOCUMENT),
    **dict.fromkeys(SPREADSHEETS, Format.SPREADSHEET),
    **dict.fromkeys([".html", ".htm", ".xhtml"], Format.HTML),
    ".rtf": Format.RTF,
    ".eml": Format.MAIL,
}


def is_supported(name: str) -> bool:
    return suffix_of(name) in _FORMATS


def suffix_of(name: str) -> str:
    suffix = Path(name).suffix.lower()
    is_version = suffix[1:2].isdigit() and suffix != ".7z"  # as in "Apache-2.0"
    return "" if is_version else suffix


def named_format(name: str) -> Format:
    """Return the format that a file's name claims. One of an unknown kind is read as code, if it is text at all."""
    return _FORMATS.get(suffix_of(name), Format.CODE)


def contents_of(path: Path, limit: int | None = None) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("it is not a regular file")
        check_size(path.name, status.st_size, limit)
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(f"it cannot be opened ({error.strerror})") from error


def check_size(name: str, size: int, limit: int | None = None) -> None:
    limit = limit or (MAX_TEXT_BYTES if named_format(name).is_text else MAX_PARSED_BYTES)
    if size > limit:
        raise UnreadableError(f"it is larger than the limit of {limit // MEGABYTE} MB")
