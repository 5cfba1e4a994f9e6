"""Files that are text already. Each keeps its lines, so that a passage can be cited by them."""

import re
from unicodedata import normalize

from duale_tui.library.readers.document import Anchor, Document, Unit, UnreadableError, fenced

DEFAULT_ENCODING = "cp1252"

_LINE_END = re.compile("\r\n?")
# Python splits lines at these too, and editors do not.
_OTHER_SEPARATORS = re.compile("[\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")


def decoded(data: bytes, encoding: str) -> str:
    """Return `data` as text. It may be UTF-8, UTF-16 or in the legacy `encoding`."""
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", encoding]).best()
    if match is None or "\0" in (text := str(match)):
        raise UnreadableError(f"it is not text in UTF-8, UTF-16 or {encoding} (the text_encoding setting)")
    return normalize("NFC", _OTHER_SEPARATORS.sub(" ", _LINE_END.sub("\n", text.removeprefix("\ufeff"))))


def read_plain(data: bytes, encoding: str) -> Document:
    return Document(decoded(data, encoding), (Anchor(0, Unit.LINE, "1"),), is_plain=True)


def read_markdown(data: bytes, encoding: str) -> Document:
    return Document(decoded(data, encoding), (Anchor(0, Unit.LINE, "1"),))


def read_listing(data: bytes, encoding: str, language: str = "") -> Document:
    """Read source code, JSON or CSV exactly as it was typed, so that no delimiter, number or date can be misread."""
    text = fenced(decoded(data, encoding).rstrip("\n"), language)
    return Document(text, (Anchor(0, Unit.LINE, "1"), Anchor(text.find("\n") + 1, Unit.LINE, "1")))
