"""Arguments and results as rows that a person can read: named fields, lists, tables and wrapped text.

Everything here yields its rows one by one, so a reader that needs only the first few pays for only those.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from pydantic_core import from_json
from rich.cells import cell_len

from duale_tui.text.cleaning import clean, one_line
from duale_tui.text.schemas import nests_too_deeply
from duale_tui.ui.text.runs import Row, Run, styled, wrap_text

MAX_NESTING = 12
"""Anything deeper is written as JSON, since its indent would leave no room for it."""

_MIN_WIDTH = 8
_NO_LEAD = Run("")
_MAX_JSON_ATTEMPTS = 200
_MAX_JSON_NESTING = 40
_JSON_START = re.compile(r"^[\[{](?=\s*[\"\[\]{}\d-])", re.MULTILINE)
_LINE_END = re.compile(r"[ \t\r]*(\n|\Z)")
_CLIPPED = re.compile(r"\n(\[[\d,]+ more characters were left out\.\])\Z")
"""How the harness ends a result that is too long for the trace."""
_NUMBER = re.compile(r"-?\d[\d,.]*")


class _Number(str):
    """A number with the digits that it was written with: a float would show 12.50 as 12.5."""

    __slots__ = ()


class _Parts(list[object]):
    """The prose and the JSON values of one text, in order."""


_DECODER = json.JSONDecoder(parse_float=_Number, parse_int=_Number)


def text_rows(text: str, width: int, look: str = "plain", lead: Run = _NO_LEAD) -> Iterator[Row]:
    """Wrap `text` at spaces, keeping its line breaks and indents. `lead` starts the first row, and the rest align."""
    hang = Run(" " * cell_len(lead.text))
    room = max(_MIN_WIDTH, width - len(hang.text))
    for line in clean(text).strip("\n").expandtabs(4).split("\n"):
        for piece in wrap_text(line.rstrip(), room):
            yield lead, styled(piece, look)
            lead = hang


def value_rows(value: object, width: int, depth: int = 0) -> Iterator[Row]:
    """Draw any JSON value. A text stays a text, unless `with_json_read` has been over it."""
    if not value or not isinstance(value, dict | list):
        yield from text_rows(inline(value), width)
    elif depth > MAX_NESTING:
        yield from text_rows(json.dumps(value, ensure_ascii=False), width)
    elif isinstance(value, _Parts):
        for part in value:
            yield from value_rows(part, width, depth + 1)
    elif isinstance(value, list):
        yield from _list_rows(value, width, depth)
    else:
        for name, item in _with_named_cells(value).items():
            yield from field_rows(name, item, width, depth)


def field_rows(name: str, value: object, width: int, depth: int = 0) -> Iterator[Row]:
    """Put a short value beside its name, and any other under it."""
    lead = f"{one_line(name, 500)}: "
    if _is_short_list(value) or not value or not isinstance(value, dict | list):
        text = inline(value)
        if "\n" not in text and (cell_len(lead) <= width // 4 or cell_len(lead + text[:width]) <= width):
            yield from text_rows(text, width, lead=styled(lead, "quiet"))
            return
    yield from text_rows(lead, width, "quiet")
    yield from indented(value_rows(value, width - 2, depth + 1))


def indented(rows: Iterable[Row], first: str = "  ") -> Iterator[Row]:
    for row in rows:
        yield styled(first, "quiet"), *row
        first = " " * len(first)


def inline(value: object, depth: int = 0) -> str:
    """Return a value with no structure but commas. Of a long or deep one, only the start is given."""
    if isinstance(value, str):
        return value or '""'
    if not isinstance(value, dict | list):
        return json.dumps(value, default=str)
    if not value or depth > 2:
        return "…" if value else "(none)"
    if isinstance(value, dict):
        items = [f"{name}: {inline(item, depth + 1)[:200]}" for name, item in islice(value.items(), 20)]
    else:
        items = [inline(item, depth + 1)[:200] for item in value[:20]]
    text = ", ".join(items) + (", …" if len(value) > len(items) else "")
    return f"({text})" if depth else text


def _is_short_list(value: object) -> bool:
    """Return whether it is a few words or numbers, which commas can separate without ambiguity."""
    if not isinstance(value, list) or isinstance(value, _Parts) or len(value) > 20:
        return False
    return not any(isinstance(item, dict | list) or len(str(item)) > 40 or "," in str(item) for item in value)


def with_json_read(value: object, depth: int = 0) -> object:
    """Return a result with the JSON in its texts parsed, at any level: MCP servers often answer with JSON in a text.

    Arguments never go through this, since whoever approves a call has to see its texts as they are.
    """
    if depth > MAX_NESTING:
        return value
    if isinstance(value, dict):
        return {name: with_json_read(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [with_json_read(item, depth + 1) for item in value]
    if not isinstance(value, str) or not _JSON_START.search(value):
        return value
    parts = [part if isinstance(part, str) else with_json_read(part, depth + 1) for part in _parts(value)]
    return parts[0] if len(parts) == 1 else _Parts(parts)


def _parts(text: str) -> Iterator[object]:
    """Cut `text` into prose, and the JSON objects and arrays that have lines to themselves."""
    clipped = _CLIPPED.search(text, max(0, len(text) - 80))
    if clipped:
        kept = text[: clipped.start()]
        # It was cut in the middle, so what there is of the JSON is read. Prose that only starts like JSON stays prose.
        if kept.startswith(('{"', '[{"')) and "\n" not in kept:
            with suppress(ValueError):
                yield from (from_json(kept, allow_partial="trailing-strings"), clipped[1])
                return
    done = 0
    for start in islice(_JSON_START.finditer(text), _MAX_JSON_ATTEMPTS):
        if start.start() < done:
            continue
        try:
            value, end = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        line_end = _LINE_END.match(text, end)
        if line_end and not nests_too_deeply(value, _MAX_JSON_NESTING):
            before = text[done : start.start()]
            if before.strip():
                yield before
            yield value
            done = line_end.end()
    if text[done:].strip() or not done:
        yield text[done:]


def _with_named_cells(value: dict[str, object]) -> dict[str, object]:
    """Turn `columns` and `rows`, as a query returns them, into one record for each row."""
    columns, rows = value.get("columns"), value.get("rows")
    if not (isinstance(columns, list) and isinstance(rows, list) and rows):
        return value
    names = [column.get("name") if isinstance(column, dict) else column for column in columns]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        return value
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return value
    rest = {name: item for name, item in value.items() if name not in ("columns", "rows")}
    described = {} if names == columns else {"columns": columns}  # they say more than their names, such as types
    return {"rows": [dict(zip(names, row, strict=True)) for row in rows], **rest, **described}


def _list_rows(items: Sequence[object], width: int, depth: int) -> Iterator[Row]:
    table = _table(items, width)
    if table:
        yield from table
        return
    digits = len(str(len(items)))
    for number, item in enumerate(items, 1):
        marker = f"{number:>{digits}}. " if isinstance(item, dict | list) else "• "
        shown = inline(item) if _is_short_list(item) else item
        yield from indented(value_rows(shown, width - len(marker), depth + 1), marker)


def _table(items: Sequence[object], width: int) -> list[Row]:
    """Return records that have the same fields as a table, or nothing if any cell would have to be cut."""
    first = items[0]
    if len(items) < 2 or not isinstance(first, dict) or not first:
        return []
    lines = [[one_line(name, width) for name in first]]
    for item in items:
        if not isinstance(item, dict) or item.keys() != first.keys():
            return []
        if any(isinstance(cell, dict | list) for cell in item.values()):
            return []
        cells = [inline(item[name]) for name in first]
        if any(len(cell) > width or "\n" in cell for cell in cells):
            return []
        lines.append([clean(cell).expandtabs(1).replace("\n", " ") for cell in cells])
    columns = list(zip(*lines, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    if sum(widths) + 2 * (len(widths) - 1) > width:
        return []
    numeric = [all(_NUMBER.fullmatch(cell) or cell == "null" for cell in column[1:]) for column in columns]

    def aligned(line: list[str]) -> str:
        cells = []
        for cell, room, is_number in zip(line, widths, numeric, strict=True):
            padding = " " * (room - cell_len(cell))
            cells.append(padding + cell if is_number else cell + padding)
        return "  ".join(cells)

    rule = "  ".join("─" * room for room in widths)
    return [
        (styled(aligned(lines[0]), "quiet"),),
        (styled(rule, "faint"),),
        *((styled(aligned(line), "plain"),) for line in lines[1:]),
    ]
