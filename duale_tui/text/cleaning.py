"""The one place where outside text is made safe to show.

Outside text is anything that a user, a model, a Tool or a file name supplied. It is stored and piped exactly as it
came, and passes through here on its way to a widget or a terminal.

The one exception is half of a surrogate pair, which Python can hold and UTF-8 cannot. JSON can spell one, and a file
name that is not UTF-8 is read with some. `well_formed` replaces them where those come in: a model's output, a Tool
Result, and the name of a document.
"""

import dataclasses
import re
from typing import Any, TypeVar, cast

T = TypeVar("T")

_HALF_A_PAIR = re.compile("[\ud800-\udfff]")
_MAX_DEPTH = 100
"""Whatever nests deeper is refused elsewhere, and must not exhaust the stack here."""
_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
# A C2PA provenance mark is U+FEFF and a run of variation selectors. Emoji use U+FE0F too, but never after U+FEFF.
_MARK = re.compile(f"\ufeff[{_SELECTORS}]*")
_ENDS_IN_MARK = re.compile(f"\ufeff[{_SELECTORS}]*\\Z")
_VISIBLE = re.compile(f"[^\\s\ufeff{_SELECTORS}]")

# Each character is replaced on its own, so an escape sequence split across two deltas is as harmless as a whole one.
_REPLACEMENTS: dict[int, str] = {
    **{code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\t\n"},  # ESC shows as ␛
    **dict.fromkeys([*range(0x80, 0xA0), *range(0xD800, 0xE000)], "\ufffd"),  # C1 controls, lone surrogates
    **dict.fromkeys([*range(0x202A, 0x202F), *range(0x2066, 0x206A)], ""),  # these reorder the text around them
    **dict.fromkeys([0x0B, 0x0C, 0x85, 0x2028, 0x2029], "\n"),
    0x0D: "",
    0x7F: "␡",
}
_UNSAFE = re.compile("[" + "".join(chr(code) for code in _REPLACEMENTS if code < 0xD800) + "\ud800-\udfff]")


def well_formed(value: T, depth: int = 0) -> T:
    """Return text, JSON or a dataclass of them, with U+FFFD for each half of a surrogate pair."""
    if depth > _MAX_DEPTH:
        return value
    changed: Any = value
    if isinstance(value, str):
        changed = value if value.isascii() else _HALF_A_PAIR.sub("\ufffd", value)
    elif isinstance(value, dict):
        changed = {well_formed(key): well_formed(member, depth + 1) for key, member in value.items()}
    elif isinstance(value, list):
        changed = [well_formed(item, depth + 1) for item in value]
    elif isinstance(value, tuple):
        changed = tuple(well_formed(item, depth + 1) for item in value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        changed = dataclasses.replace(value, **well_formed(fields, depth))
    return cast(T, changed)


def clean(text: str) -> str:
    """Return `text` with nothing that a terminal would act on, and no provenance mark. Tabs and newlines stay."""
    return _UNSAFE.sub(lambda match: _REPLACEMENTS[ord(match[0])], _MARK.sub("", text) if "\ufeff" in text else text)


def one_line(text: str, limit: int = 200) -> str:
    """Return clean `text` as one line of at most `limit` characters, for a title or a row."""
    text = text.lstrip()
    line = " ".join(clean(text[: limit * 4]).split())
    whole = len(line) <= limit and not _VISIBLE.search(text, limit * 4)
    return line if whole else line[: limit - 1].rstrip() + "…"


class StreamCleaner:
    """Cleans text that arrives in pieces, with the same result as `clean` on the whole."""

    def __init__(self) -> None:
        self._in_mark = False

    def feed(self, piece: str) -> str:
        if self._in_mark:
            piece = "\ufeff" + piece
        self._in_mark = "\ufeff" in piece and _ENDS_IN_MARK.search(piece) is not None
        return clean(piece)
