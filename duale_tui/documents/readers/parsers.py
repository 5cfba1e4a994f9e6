"""Which parser each format gets. Only a `Reader`'s child process imports this, and with it the native libraries."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from duale_tui.documents.readers import docx, html, mail, opendocument, pictures, pptx, rtf, sheets, text
from duale_tui.documents.readers.document import Document, UnreadableError, checked
from duale_tui.documents.readers.formats import (
    UNSUPPORTED,
    Format,
    check_size,
    contents_of,
    format_of,
    is_supported,
)
from duale_tui.documents.readers.options import Progress, ReadOptions
from duale_tui.documents.readers.pdf import whole

MAX_ATTACHMENT_DEPTH = 5

_PARSERS: dict[Format, Callable[[bytes, ReadOptions], Document]] = {
    Format.PDF: whole.read,
    Format.WORD: docx.read,
    Format.SLIDES: pptx.read,
    Format.OPENDOCUMENT: opendocument.read,
    Format.SPREADSHEET: sheets.read,
    Format.HTML: html.read,
    Format.RTF: rtf.read,
    Format.PICTURE: pictures.read,
}


def read_as_json(
    path: str, text_encoding: str, ocr_languages: list[str], uses_ocr: bool, on_progress: Progress
) -> dict[str, Any]:
    """This is what the child process serves."""
    options = ReadOptions(text_encoding, tuple(ocr_languages), on_progress, uses_ocr)
    try:
        return read_file(Path(path), options).to_json()
    except UnreadableError as error:
        return {"reason": str(error), "is_passing": error.is_passing}


def read_file(path: Path, options: ReadOptions) -> Document:
    """Read a file of any format in this process, or raise `UnreadableError`."""
    return _read(path.name, contents_of(path), options, depth=0)


def _read(name: str, data: bytes, options: ReadOptions, depth: int) -> Document:
    if not data:
        raise UnreadableError("it holds no text")
    kind = format_of(name, data)
    if kind.is_text:
        return text.read(name, kind, data, options)
    if kind is Format.MAIL:
        return checked(mail.read(data, options, partial(_read_attachment, depth=depth + 1)))
    return checked(_PARSERS[kind](data, options))


def _read_attachment(name: str, data: bytes, options: ReadOptions, depth: int) -> Document:
    if not is_supported(name):
        raise UnreadableError(UNSUPPORTED)
    if depth > MAX_ATTACHMENT_DEPTH:
        raise UnreadableError(f"it is inside more than {MAX_ATTACHMENT_DEPTH} emails")
    check_size(name, len(data))
    return _read(name, data, options, depth)
