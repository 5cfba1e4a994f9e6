"""One piece of an answer as rows of a given width, and as text to copy."""

import re
from collections.abc import Mapping

from duale_tui.ui.text.answer import ScannedAnswer
from duale_tui.ui.text.pieces import GAP, QUOTE, Kind, Piece
from duale_tui.ui.text.runs import Roles, Row, Run, lines_of, text_of, width_of, wrap, wrap_line
from duale_tui.ui.text.styling import code_runs, inline_runs
from duale_tui.ui.text.table import Columns, split_cells, table_rows

_CELL_SEPARATOR = " | "
"""What stands between two cells in a copy."""
_BULLETS = "•◦▪"
_UNDERLINES = {1: "━", 2: "─"}
_MIN_TEXT_WIDTH = 12
_CHECKBOX = re.compile(r"\[([ xX])\] +(?=\S)")
_LINE_OF_HTML = re.compile(r"<[/!?]?([A-Za-z-][\w-]*)(?:[ />].*)?(?<=>) *\n")
_TAGS_ROUND_PROSE = ("details", "summary", "center", "div", "p", "span", "br", "b", "strong", "i", "em")
"""A paragraph that starts with a line of any other HTML is source code, and keeps its lines."""


def lay_out(answer: ScannedAnswer, index: int, width: int) -> list[Row]:
    piece = answer[index]
    first, rest = _gutters(piece)
    room = max(width - width_of(first), min(width - 2, _MIN_TEXT_WIDTH))
    first, rest = _squeeze(first, width - room), _squeeze(rest, width - room)
    rows = _content(answer, piece, room)
    rows = [(*first, *rows[0]), *[(*rest, *row) for row in rows[1:]]]
    if has_gap(answer, index):
        # The blank row carries on the bars of the quotes that it lies within.
        _, bars = _gutters(piece._replace(path=piece.path[: piece.begun]))
        rows.insert(0, _squeeze(bars, width - room))
    return rows


def has_gap(answer: ScannedAnswer, index: int) -> bool:
    """Whether a blank row precedes a piece. A heading's underline is space enough."""
    if not index or answer[index].joint != GAP:
        return False
    return not _is_underlined(answer[index - 1])


def copied_text(answer: ScannedAnswer, index: int) -> str:
    """Return the text that the offsets in a piece's rows count in. It is the same at every width."""
    piece = answer[index]
    if columns := answer.columns(piece):
        return _CELL_SEPARATOR.join(map(text_of, _cells(piece, columns, answer.references)))
    if piece.kind in (Kind.CODE, Kind.VERBATIM):
        return piece.text
    return "---" if piece.kind is Kind.RULE else text_of(_prose(piece, answer.references))


def copied_markers(piece: Piece) -> str:
    """Return a piece's bullets and quote marks as Markdown, for a copy that spans blocks."""
    if piece.kind is Kind.CODE:
        return ""
    markers = ""
    for depth, container in enumerate(piece.path):
        marker = f"{'' if container.number is None else container.number}{container.marker} "
        markers += marker if container is QUOTE or depth >= piece.begun else " " * len(marker)
    box = _checkbox(piece)
    return markers + box[0] if box else markers


def _content(answer: ScannedAnswer, piece: Piece, width: int) -> list[Row]:
    if columns := answer.columns(piece):
        return _table_row(piece, columns, answer.references, width)
    if piece.kind is Kind.CODE:
        return _code(piece, width)
    if piece.kind is Kind.VERBATIM:
        return [row for line in lines_of(code_runs(piece.text, piece.info)) for row in _wrap_code(line, width)]
    if piece.kind is Kind.RULE:
        return [(Run("─" * width, ("line",)),)]
    rows = wrap(_prose(piece, answer.references), width)
    if _is_underlined(piece):
        rows.append((Run(_UNDERLINES[piece.number] * max(map(width_of, rows)), ("heading rule",)),))
    return rows


def _cells(piece: Piece, columns: Columns, references: Mapping[str, str]) -> list[list[Run]]:
    """Return a row's cells, each numbered from where it starts in the row's copied text."""
    sources = split_cells(piece.text, len(columns.titles))
    sources += [""] * (len(columns.titles) - len(sources))
    roles = ("title",) if piece.kind is Kind.TABLE_HEAD else ()
    cells, offset = [], 0
    for source in sources:
        cell = [Run("", offset=offset), *inline_runs(source, references, roles)]
        cells.append(cell)
        offset += len(text_of(cell)) + len(_CELL_SEPARATOR)
    return cells


def _table_row(piece: Piece, columns: Columns, references: Mapping[str, str], width: int) -> list[Row]:
    cells = _cells(piece, columns, references)
    titles = [text_of(inline_runs(title, references)) for title in columns.titles]
    is_head = piece.kind is Kind.TABLE_HEAD
    return table_rows(cells, columns, titles, width, is_head=is_head, is_first=not piece.continues)


def _is_underlined(piece: Piece) -> bool:
    return piece.kind is Kind.HEADING and piece.number in _UNDERLINES


def _prose(piece: Piece, references: Mapping[str, str]) -> list[Run]:
    if piece.kind is Kind.HEADING:
        return inline_runs(piece.text, references, (f"h{piece.number}",))
    if piece.kind is Kind.NOTICE:
        return [Run(piece.text, ("notice",))]
    if piece.kind is Kind.DEFINITION:
        return inline_runs(piece.text, {}, ("muted",))
    roles = ("quote",) if QUOTE in piece.path else ()
    html = _LINE_OF_HTML.match(piece.text)
    if html and html[1].lower() not in _TAGS_ROUND_PROSE:
        return [Run(piece.text, roles)]
    box = _checkbox(piece)
    return inline_runs(piece.text[box.end() :] if box else piece.text, references, roles)


def _code(piece: Piece, width: int) -> list[Row]:
    """Draw code on a band. The bar at its left is dashed beside the wrapped part of a line."""
    block = ("block",)
    rows: list[tuple[str, Row]] = []
    if piece.info and not piece.continues:
        labels = wrap([Run(piece.info)], width - 2)
        rows += [("│ ", (Run(text_of(label), (*block, "comment")),)) for label in labels]
    for number, line in enumerate(lines_of(code_runs(piece.text, piece.info, block))):
        cut = not number and piece.continues and piece.joint != "\n"
        for wrapped, row in enumerate(_wrap_code(line, width - 2, block)):
            rows.append(("┆ " if wrapped or cut else "│ ", row))
    return [(Run(bar, (*block, "line")), *row, Run(" " * (width - 2 - width_of(row)), block)) for bar, row in rows]


def _wrap_code(line: list[Run], width: int, roles: Roles = ()) -> list[Row]:
    """Wrap a line of code under its own indentation, so that the structure stays readable."""
    text = text_of(line)
    indent = min(len(text) - len(text.lstrip(" ")) + 2, width // 3)
    return wrap_line(line, width, hang=Run(" " * indent, roles))


def _checkbox(piece: Piece) -> re.Match[str] | None:
    starts_item = piece.kind is Kind.PARAGRAPH and piece.begun < len(piece.path) and piece.path[-1] is not QUOTE
    return _CHECKBOX.match(piece.text) if starts_item else None


def _gutters(piece: Piece) -> tuple[Row, Row]:
    """Return what stands left of a piece's first row, and of its other rows."""
    first: list[Run] = []
    rest: list[Run] = []
    bullets = 0
    for depth, container in enumerate(piece.path):
        if container is QUOTE:
            first.append(Run("▌ ", ("bar",)))
            rest.append(first[-1])
            continue
        if container.number is None:
            marker = f"{_BULLETS[bullets % len(_BULLETS)]} "
            bullets += 1
        else:
            marker = f"{container.number}{container.marker} "
        rest.append(Run(" " * len(marker)))
        first.append(Run(marker, ("marker",)) if depth >= piece.begun else rest[-1])
    if box := _checkbox(piece):
        if piece.path[-1].number is None:
            del first[-1], rest[-1]
        first.append(Run("☐ ", ("marker",)) if box[1] == " " else Run("✓ ", ("done",)))
        rest.append(Run("  "))
    return tuple(first), tuple(rest)


def _squeeze(gutter: Row, width: int) -> Row:
    """Keep the innermost part of a gutter that would leave too little room for text."""
    text = text_of(gutter)
    return gutter if len(text) <= width else (Run("…" + text[len(text) - width + 1 :], ("marker",)),)
