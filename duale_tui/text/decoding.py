"""The one way in which bytes from a user's file become text."""

import logging

import webencodings

DEFAULT_ENCODING = "cp1252"

# It warns of empty input and of replaced bytes, which would reach the terminal.
logging.getLogger("bs4.dammit").disabled = True


def decoded(data: bytes, legacy: str = DEFAULT_ENCODING, declared: str | None = None) -> str:
    """Return `data` as text. A byte order mark decides; then UTF-8 is tried, a `declared` charset, and `legacy`.

    It never fails: bytes that fit no encoding become U+FFFD.
    """
    from bs4 import UnicodeDammit  # It takes a tenth of a second, which most commands need not spend.

    encodings = ["utf-8", legacy]
    if declared:
        # Seven-bit encodings such as ISO-2022-JP are valid UTF-8 too, so there the label has to come first.
        encodings.insert(0 if data.isascii() else 1, _codec_for(declared))
    return UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""


def _codec_for(label: str) -> str:
    """Read a label as browsers do: "shift_jis" and "iso-8859-1" stand for their Windows supersets."""
    encoding = webencodings.lookup(label)
    if encoding is None or encoding.name == "replacement":  # Browsers refuse some that mail still uses.
        return label
    return encoding.codec_info.name
