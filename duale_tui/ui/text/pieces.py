"""The bounded parts that an answer is cut into. Each can be drawn without its neighbours."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

# The last piece is drawn afresh in every frame, so these bound the cost of a frame. The price is that a longer
# paragraph starts a new row at each cut, and that a string or comment which spans a cut can get the wrong colour.
MAX_PROSE_PIECE = 2_000
MAX_CODE_PIECE = 1_200

GAP = "\n\n"

_PLACES_TRIED = 24


class Kind(Enum):
    PARAGRAPH = auto()
    HEADING = auto()
    RULE = auto()
    CODE = auto()
    VERBATIM = auto()
    TABLE_HEAD = auto()
    TABLE_ROW = auto()
    DEFINITION = auto()
    NOTICE = auto()


class Container(NamedTuple):
    """A quote or a list item that is open around a block."""

    marker: str
    """`>`, a bullet, or the `.` or `)` after a number."""
    indent: int = 0
    """How far a line must be indented to belong to this item."""
    number: int | None = None


QUOTE = Container(">")


class Piece(NamedTuple):
    kind: Kind
    text: str
    path: tuple[Container, ...] = ()
    begun: int = 0
    """How many containers of `path` began in earlier pieces. The others show their bullet here."""
    joint: str = "\n"
    """What lies between the previous piece and this one: a `GAP`, a newline, or less where a line was cut."""
    continues: bool = False
    """Whether this is a later part of a block that was cut, or a table's row after the first."""
    info: str = ""
    """A fence's language, or the address in a link definition."""
    number: int = 0
    """A heading's level, or which table of the answer a row belongs to."""


def cut_prose(text: str) -> tuple[str, str, str]:
    """Split a long paragraph into a piece, a joint and the rest, outside inline markup where that can be done."""
    for mark in ("\n", ". ", " "):
        for at in _last_places(text, mark, MAX_PROSE_PIECE // 2, MAX_PROSE_PIECE):
            if _is_outside_markup(text[:at]):
                return text[:at], " ", text[at + 1 :]
    return _cut_line(text, MAX_PROSE_PIECE)


def cut_code(text: str) -> tuple[str, str, str]:
    """Split long code likewise, outside strings and comments, since each piece is highlighted from a fresh start."""
    for mark, earliest in (("\n\n", MAX_CODE_PIECE // 2), ("\n", 0)):
        for at in _last_places(text, mark, earliest, MAX_CODE_PIECE):
            if _is_outside_strings(text[:at]):
                return text[:at], "\n", text[at + 1 :]
    at = text.rfind("\n", 0, MAX_CODE_PIECE)
    return (text[:at], "\n", text[at + 1 :]) if at >= 0 else _cut_line(text, MAX_CODE_PIECE)


def _last_places(text: str, mark: str, start: int, end: int) -> Iterator[int]:
    """Yield the index of the last character of `mark`, for its last few occurrences, latest first."""
    for _ in range(_PLACES_TRIED):
        end = text.rfind(mark, start, end)
        if end < 0:
            return
        yield end + len(mark) - 1


def _cut_line(text: str, limit: int) -> tuple[str, str, str]:
    at = text.rfind(" ", limit // 2, limit)
    return (text[:at], " ", text[at + 1 :]) if at >= 0 else (text[:limit], "", text[limit:])


def _is_outside_markup(before: str) -> bool:
    paired = all(before.count(mark) % 2 == 0 for mark in ("`", "*", "**", "~~"))
    return paired and before.rfind("[") <= before.rfind("]") and before.rfind("](") <= before.rfind(")")


def _is_outside_strings(before: str) -> bool:
    paired = all(before.count(mark) % 2 == 0 for mark in ('"""', "'''", "`"))
    return paired and before.rfind("/*") <= before.rfind("*/")
