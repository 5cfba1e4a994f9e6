"""Which format a file is in, and the limits that hold for every format."""

import re
import stat
from enum import StrEnum, auto
from pathlib import Path

from duale_tui.documents.readers.document import MEGABYTE, UnreadableError

MAX_TEXT_BYTES = 10 * MEGABYTE
MAX_PARSED_BYTES = 100 * MEGABYTE
"""For the formats that are mostly pictures when they are large."""
UNSUPPORTED = "it is not in a format that the Library reads"
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
"""How Office's old formats begin, and its new ones once they have a password."""
XML_WORKBOOK = b'="urn:schemas-microsoft-com:office:spreadsheet"'
"""The namespace of Excel 2003's XML."""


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
    PICTURE = auto()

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
    **dict.fromkeys([".doc", ".docx", ".docm", ".dotx"], Format.WORD),
    **dict.fromkeys([".pptx", ".pptm", ".ppsx"], Format.SLIDES),
    **dict.fromkeys([".odt", ".odp"], Format.OPENDOCUMENT),
    **dict.fromkeys(SPREADSHEETS, Format.SPREADSHEET),
    **dict.fromkeys([".html", ".htm", ".xhtml"], Format.HTML),
    ".rtf": Format.RTF,
    **dict.fromkeys([".eml", ".mht", ".mhtml"], Format.MAIL),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp"], Format.PICTURE),
}
DOCUMENT_SUFFIX = "|".join(re.escape(suffix) for suffix, kind in _FORMATS.items() if suffix and kind is not Format.CODE)
"""A pattern for telling a file's name in prose. Source code's suffixes are left out, since "a.m" is no file."""
_SIGNATURES = {
    Format.PDF: rb"\s*%PDF-\d",
    Format.RTF: rb"(?:\xef\xbb\xbf)?\s*\{\\rtf",
    Format.SPREADSHEET: rb"(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*+>\s*)*+<(?:\w+:)?Workbook\s[^>]*" + XML_WORKBOOK,
    Format.PICTURE: rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0{4}",
}
# The directory at an archive's end names its parts in plain bytes.
_ARCHIVE_PARTS = {
    Format.WORD: b"word/_rels/",
    Format.SLIDES: b"ppt/_rels/",
    Format.SPREADSHEET: b"xl/_rels/",
}
_WEB_PAGE = re.compile(
    rb"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|!--|html|head|body|meta|style|title|table|div|h\d|p|br)\b",
    re.IGNORECASE,
)
_MIME_MESSAGE = re.compile(rb"(?:[\w-]+:.*\n(?:[ \t].*\n)*)*?MIME-Version:", re.IGNORECASE)


def is_supported(name: str) -> bool:
    return suffix_of(name) in _FORMATS


def suffix_of(name: str) -> str:
    suffix = Path(name).suffix.lower()
    is_version = suffix[1:2].isdigit() and suffix != ".7z"  # as in "Apache-2.0"
    return "" if is_version else suffix


def named_format(name: str) -> Format:
    """Return the format that a file's name claims. One of an unknown kind is read as code, if it is text at all."""
    return _FORMATS.get(suffix_of(name), Format.CODE)


def format_of(name: str, data: bytes) -> Format:
    """Return the format that a file really has. Many programs export a web page or plain text as ".xls" or ".doc"."""
    named = named_format(name)
    by_signature = _by_signature(data)
    if by_signature:
        return by_signature
    if data.startswith((b"PK\3\4", OLE_SIGNATURE)) or named in (Format.HTML, Format.MAIL):
        return named
    if named.is_text and named is not Format.DELIMITED:  # Text may be about anything, such as HTML.
        return named
    if is_web_page(data):
        if named in (Format.PDF, Format.PICTURE):
            raise UnreadableError("it is a web page under another name, as a failed download often is")
        return Format.SPREADSHEET if named in (Format.SPREADSHEET, Format.DELIMITED) else Format.HTML
    if named is Format.PICTURE:
        raise UnreadableError(UNSUPPORTED)
    if _MIME_MESSAGE.match(data[:4_096]):
        return Format.MAIL
    is_text = data.startswith((b"\xff\xfe", b"\xfe\xff")) or not re.search(rb"[\0-\x08]", data[:4_096])
    if is_text and named is Format.SPREADSHEET:
        return Format.DELIMITED
    if is_text and (named is Format.RTF or suffix_of(name) == ".doc"):
        return Format.PLAIN
    return named


def is_web_page(data: bytes) -> bool:
    # Without its zeros and its byte order mark, the start of UTF-16 can be matched as ASCII.
    return bool(_WEB_PAGE.match(data[:1_024].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")))


def _by_signature(data: bytes) -> Format | None:
    if data.startswith(OLE_SIGNATURE):
        has_workbook, has_text = (name.encode("utf-16-le") in data for name in ("Workbook\0", "WordDocument"))
        return Format.SPREADSHEET if has_workbook and not has_text else None
    if not data.startswith(b"PK\3\4"):
        return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)
    kind = re.search(rb"mimetype.{0,40}application/vnd\.oasis\.opendocument\.(\w+)", data[:200], re.DOTALL)
    if kind:
        return Format.SPREADSHEET if kind[1].startswith(b"spreadsheet") else Format.OPENDOCUMENT
    # A workbook inside a presentation may be stored unpacked, so the last name counts.
    kind_of_last = max(_ARCHIVE_PARTS, key=lambda each: data.rfind(_ARCHIVE_PARTS[each]))
    return kind_of_last if _ARCHIVE_PARTS[kind_of_last] in data else None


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
