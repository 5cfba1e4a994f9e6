"""Calling pdfium's C functions where pypdfium2 has no method for them.

Some are called for every character or object of a page. Those are declared again here to take and return plain
addresses, since making a typed pointer for each costs several times as much as the call.
"""

import ctypes
import struct
from ctypes import c_double, c_int, c_void_p
from typing import Any

from pypdfium2 import raw  # type: ignore[import-untyped]

from duale_tui.documents.readers.document import one_line


def _by_address(function: Any, result: Any, *arguments: Any) -> Any:
    return ctypes.cast(function, ctypes.PYFUNCTYPE(result, *arguments))


store_box = _by_address(raw.FPDFText_GetLooseCharBox, c_int, c_void_p, c_int, c_void_p)
object_of_character = _by_address(raw.FPDFText_GetTextObject, c_void_p, c_void_p, c_int)
font_size = _by_address(raw.FPDFText_GetFontSize, c_double, c_void_p, c_int)
is_unmapped = _by_address(raw.FPDFText_HasUnicodeMapError, c_int, c_void_p, c_int)
render_mode = _by_address(raw.FPDFTextObj_GetTextRenderMode, c_int, c_void_p)
font_of = _by_address(raw.FPDFTextObj_GetFont, c_void_p, c_void_p)
object_of_page = _by_address(raw.FPDFPage_GetObject, c_void_p, c_void_p, c_int)
object_of_form = _by_address(raw.FPDFFormObj_GetObject, c_void_p, c_void_p, ctypes.c_ulong)
kind_of = _by_address(raw.FPDFPageObj_GetType, c_int, c_void_p)
_store_matrix = _by_address(raw.FPDFText_GetMatrix, c_int, c_void_p, c_int, c_void_p)
_store_origin = _by_address(raw.FPDFText_GetCharOrigin, c_int, c_void_p, c_int, c_void_p, c_void_p)
_store_colour = _by_address(raw.FPDFPageObj_GetFillColor, c_int, *[c_void_p] * 5)

# pdfium may be used by only one thread, so one place for its answers is enough.
_ANSWER = ctypes.create_string_buffer(32)
_AT = ctypes.addressof(_ANSWER)


def address_of(pointer: Any) -> int:
    return ctypes.cast(pointer, c_void_p).value or 0


def as_object(address: int) -> Any:
    return ctypes.cast(address, raw.FPDF_PAGEOBJECT)


def character_matrix(page: int, index: int) -> tuple[float, ...]:
    """Return the four numbers that scale and turn a character."""
    return struct.unpack_from("4f", _ANSWER) if _store_matrix(page, index, _AT) else (1, 0, 0, 1)


def character_origin(page: int, index: int) -> tuple[float, ...]:
    _store_origin(page, index, _AT, _AT + 8)
    return struct.unpack_from("2d", _ANSWER)


def fill_colour(item: int | None) -> tuple[int, ...]:
    """Return an object's red, green, blue and opacity, each of 255."""
    is_known = _store_colour(item, _AT, _AT + 4, _AT + 8, _AT + 12)
    return struct.unpack_from("4I", _ANSWER) if is_known else (0, 0, 0, 255)


def font_name(font: int | None) -> str:
    stored = ctypes.create_string_buffer(200)
    raw.FPDFFont_GetBaseFontName(ctypes.cast(font or 0, raw.FPDF_FONT), stored, len(stored))
    # A font of which only some letters are stored is named as in "ABCDEF+Wingdings-Regular".
    return stored.value.decode("latin-1").rpartition("+")[2].partition("-")[0]


def string_from(function: Any, *arguments: object) -> str:
    """Call one of the functions that say how long their UTF-16 result is, and then fill a buffer with it."""
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, function.argtypes[-2]), size)
    return one_line(buffer.raw[:-2].decode("utf-16-le", "replace"))
