"""A reader for each format: a file goes in, and a `Document` comes out or an `UnreadableError` says why not."""

from duale_tui.documents.readers.document import Anchor, Document, Span, Unit, UnreadableError
from duale_tui.documents.readers.formats import UNSUPPORTED, is_supported
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.reader import Reader, open_reader

__all__ = [
    "UNSUPPORTED",
    "Anchor",
    "Document",
    "ReadOptions",
    "Reader",
    "Span",
    "Unit",
    "UnreadableError",
    "is_supported",
    "open_reader",
]
