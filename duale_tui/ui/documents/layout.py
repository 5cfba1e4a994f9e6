"""A document's text as rows, laid out only where it is looked at.

An answer's layout cannot serve here. A source is a range of the document's own text, so every character that is drawn
has to know its offset in that text, and any offset has to be reached without reading what comes before it.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len

from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.text.columns import SEPARATOR, Columns
from duale_tui.ui.text.runs import Roles, Row, Run, lines_of, width_of, wrap_line

if TYPE_CHECKING:
    from duale_tui.documents.readers import Document

PROSE_WIDTH = 96
PIECE = 10_000
"""A longer line or paragraph is laid out in parts of about this many characters. Each part starts a row."""
LONGEST_TABLE_ROW = 50_000
MEASURED_ROWS = 200

_FENCE = re.compile(r"\n {0,3}(`{3,}|~{3,})(.*)")
_TABLE_RULE = re.compile(r"\n\|[ :|-]*-[ :|-]*$", re.MULTILINE)
_TABLE_END = re.compile(r"\n(?!\|)|\Z")
_CELL = re.compile(r"\| *((?:\\\||[^|])*)")
_HEADING = re.compile(r"(#{1,6}) +")
_RULE = re.compile(r"([-*_=])\1{2,} *")
_ESCAPE = re.compile(r"\\(?=[#`~|>=*_-])")
_LEAD = re.compile(r"( *)(?:([-*+•>])|(\d{1,3}(?:\.\d{1,3})+\.?|\d{1,3}[.)]|\(\w{1,4}\)|[a-z][.)])) +")
_CLAUSE_TITLE = re.compile(r"[A-Z][\w’'/-]*(?:[,;]? (?:[A-Z][\w’'/-]*|&|[a-z]{1,4}(?= ))){0,7}(?:[.:](?= |$)|$)")
_INLINE = re.compile(
    r"\*\*(?P<strong>[^*]{1,500})\*\*|`(?P<code>[^`]{1,500})`"
    r"|(?<![\w*])[*_](?P<em>[^\s*_][^*_]{0,500})(?<! )[*_](?![\w*])"
    r"|\[(?P<link>[^\[\]]{1,200})\]\([^()\s]{1,500}\)|\\(?P<escaped>[^\w\s])"
)
_LINE = ("line",)


class Position(NamedTuple):
    piece: int
    """The offset at which a piece of the text starts."""
    row: int = 0


class Piece(NamedTuple):
    start: int
    end: int
    """Where the next piece starts."""
    rows: list[Row]


class _Table(NamedTuple):
    head: int
    rule: int
    end: int
    columns: Columns


class Layout:
    def __init__(self, document: "Document", *, is_markdown_file: bool = False) -> None:
        """Only a Markdown file has emphasis and hard-wrapped paragraphs. In what a reader wrote, `*` is a star."""
        self.text, self._is_plain, self._is_markdown_file = document.text, document.is_plain, is_markdown_file
        self._labels = {
            anchor.offset: anchor.label if anchor.unit == "part" else f"{anchor.unit} {anchor.label}"
            for anchor in document.anchors
            if anchor.unit != "line"
        }
        self._anchors = sorted(self._labels)
        self._fences = [] if self._is_plain else [*self._fence_lines()]
        self._rules = [] if self._is_plain else [match.start() + 1 for match in _TABLE_RULE.finditer(self.text)]
        self._table = lru_cache(maxsize=32)(self._measure)
        self._piece = lru_cache(maxsize=512)(self._lay_out)
        self._bounds = lru_cache(maxsize=512)(self._find_bounds)
        self._last_line = 0, 0
        self.width = 80

    def piece(self, offset: int) -> Piece:
        """Return the piece that holds `offset`."""
        return self._piece(*self._bounds(max(0, min(offset, len(self.text) - 1))), self.width)

    def position_of(self, offset: int) -> Position:
        piece, row = self.piece(offset), 0
        for index, runs in enumerate(piece.rows):
            spans = [(run.offset, run.offset + len(run.text)) for run in runs if run.offset is not None]
            if any(start <= offset < end for start, end in spans):
                return Position(piece.start, index)
            row = index if spans and spans[0][0] <= offset else row
        return Position(piece.start, row)

    def rows_from(self, position: Position) -> Iterator[tuple[Position, Row]]:
        at, first = position
        while at < len(self.text):
            piece = self.piece(at)
            for index in range(first, len(piece.rows)):
                yield Position(piece.start, index), piece.rows[index]
            at, first = piece.end, 0

    def moved(self, position: Position, rows: int) -> Position:
        """Return the position that many rows further down, or up, stopping at either end."""
        piece, row = self.piece(position.piece), position.row + rows
        while row < 0 and piece.start > 0:
            piece = self.piece(piece.start - 1)
            row += len(piece.rows)
        while row >= len(piece.rows) and piece.end < len(self.text):
            row -= len(piece.rows)
            piece = self.piece(piece.end)
        return Position(piece.start, max(0, min(row, len(piece.rows) - 1)))

    def _line(self, offset: int) -> tuple[int, int]:
        if not self._last_line[0] <= offset < self._last_line[1]:  # one line can be megabytes long
            self._last_line = self.text.rfind("\n", 0, offset) + 1, self.text.find("\n", offset) + 1 or len(self.text)
        return self._last_line

    def _find_bounds(self, offset: int) -> tuple[int, int]:
        start, end = self._line(offset)
        if end - start <= LONGEST_TABLE_ROW and self._table_at(start):
            return start, end
        if end - start > PIECE:
            part = (offset - start) // PIECE
            cuts = [self._cut(start + near * PIECE) for near in range(max(1, part - 1), part + 2)]
            cuts = [start, *(cut for cut in cuts if cut < end - 1), end]
            start, end = max(cut for cut in cuts if cut <= offset), min(cut for cut in cuts if cut > offset)
        else:
            while self._continues(start):
                start = self._line(start - 1)[0]
            while self._continues(end):
                end = self._line(end)[1]
        after = bisect_right(self._anchors, offset)  # a page can begin within a paragraph
        return max([start, *self._anchors[max(0, after - 1) : after]]), min([end, *self._anchors[after : after + 1]])

    def _cut(self, offset: int) -> int:
        return self.text.find(" ", offset, offset + 200) + 1 or offset

    def _continues(self, start: int) -> bool:
        """Whether the line at `start` belongs to the paragraph of the line above."""
        if not self._is_markdown_file or not 0 < start < len(self.text) or self._in_fence(start):
            return False
        (above, _), (_, end) = self._line(start - 1), self._line(start)
        if end - start > PIECE or start - above > PIECE or self._in_fence(above):
            return False
        if above // PIECE != start // PIECE and start > PIECE and self.text.find("\n\n", start - PIECE, start) < 0:
            return False  # an endless paragraph has to be cut somewhere
        lines = self.text[above:start], self.text[start:end]
        is_prose = all(line.strip() and line.lstrip()[0] not in "#|" and not _RULE.match(line) for line in lines)
        return is_prose and not _LEAD.match(lines[1]) and not lines[0].endswith("  \n")

    def _fence_lines(self) -> Iterator[int]:
        """Yield the start of each line that opens a fence, then of the one that closes it."""
        opener = ""
        for fence in _FENCE.finditer(f"\n{self.text}"):
            if not opener and "`" not in fence[2]:
                opener = fence[1]
                yield fence.start()
            elif opener and fence[1].startswith(opener) and not fence[2].strip():
                opener = ""
                yield fence.start()

    def _in_fence(self, line: int) -> bool:
        return bool(bisect_right(self._fences, line) % 2 or bisect_left(self._fences, line) % 2)

    def _table_at(self, line: int) -> _Table | None:
        if not self.text.startswith("|", line) or self._in_fence(line):
            return None
        index = bisect_right(self._rules, self._line(line)[1])
        table = self._table(self._rules[index - 1]) if index else None
        return table if table and table.head <= line < table.end else None

    def _measure(self, rule: int) -> _Table | None:
        head, ending = self._line(rule - 1)[0], _TABLE_END.search(self.text, rule)
        end = ending.start() if ending else len(self.text)
        rows = self.text[rule : min(end, rule + 4 * LONGEST_TABLE_ROW)].split("\n")[:MEASURED_ROWS]
        if (columns := Columns.parse(clean(self.text[head : rule - 1]), rows[0])) is None:
            return None
        # The last row too, since numbers grow on the way down.
        for row in [*rows[1:], self.text[self._line(end - 1)[0] : end][:LONGEST_TABLE_ROW]] if rows[1:] else ():
            columns = columns.including(row)
        return _Table(head, rule, end, columns.measured() if columns.unmeasured else columns)

    def _lay_out(self, start: int, end: int, width: int) -> Piece:
        rows = self._rows(start, end - self.text.endswith("\n", start, end), width)
        if start in self._labels:
            label = f" {one_line(self._labels[start], 40)} " if self._labels[start] else ""
            rule = "─" * max(0, min(width, PROSE_WIDTH) - cell_len(label) - 2)
            rows = [(Run("──", _LINE), Run(label, ("muted",)), Run(rule, _LINE)), (), *rows]
        return Piece(start, end, rows)

    def _rows(self, start: int, end: int, width: int) -> list[Row]:
        text, line = self.text, self._line(start)[0]
        if self._is_plain or self._in_fence(line):
            is_fence = bisect_left(self._fences, line) != bisect_right(self._fences, line)
            return [] if is_fence else wrap_line(self._literal(start, end), width)
        if (table := self._table_at(line)) and start == line and end + 1 >= self._line(start)[1]:
            return self._table_rows(table, start, end, width)
        width = min(width, PROSE_WIDTH)
        if start != line:
            return wrap_line(self._inline(start, end), width)
        if heading := _HEADING.match(text, start, end):
            rows = wrap_line(self._inline(heading.end(), end, (f"h{len(heading[1])}",)), width)
            return [*rows, (Run("━" * width_of(rows[0]), ("heading rule",)),)] if heading[1] == "#" else rows
        if _RULE.fullmatch(text, start, end):
            return [(Run("─" * width, _LINE),)]
        if not (lead := _LEAD.match(text, start, end)):
            return wrap_line(self._inline(start + bool(_ESCAPE.match(text, start, end)), end), width)
        indent, body = Run(lead[1][: width // 3]), lead.end()
        if lead[2] == ">":
            bar = Run(f"{indent.text}│ ", ("bar",))
            return [(bar, *row) for row in wrap_line(self._inline(body, end, ("quote",)), width - len(bar.text))]
        runs = [Run("• ", ("marker",)) if lead[2] else Run(f"{lead[3]} ", ("marker",), offset=lead.start(3))]
        hang = Run(" " * width_of([indent, *runs]))
        if lead[3] and lead[3][0].isdigit() and (title := _CLAUSE_TITLE.match(text, body, end)):
            runs, body = runs + self._literal(body, title.end(), ("strong",)), title.end()
        return wrap_line([indent, *runs, *self._inline(body, end)], width, hang)

    def _table_rows(self, table: _Table, start: int, end: int, width: int) -> list[Row]:
        widths, titles = table.columns.share(width), table.columns.titles
        if start == table.rule:
            return [(Run("━┿━".join("━" * room for room in widths), _LINE),)] if widths else []
        # Word's layout tables have whole paragraphs in their first row, which are no titles.
        roles = ("title",) if start == table.head and max(map(len, titles)) < 80 else ()
        cells = [
            self._inline(cell.start(1), cell.start(1) + len(cell[1].rstrip()), roles, in_cell=True)
            for cell in _CELL.finditer(self.text, start, end)
            if cell.start(1) < end
        ]
        if widths is None or len(cells) > len(widths):
            return _record([] if start == table.head else titles, cells, width)
        rows: list[Row] = []
        if start > self._line(table.rule)[1] and widths != table.columns.widest:  # only a line tells wrapped rows apart
            rows.append((Run("─┼─".join("─" * room for room in widths), _LINE),))
        cells += [[]] * (len(widths) - len(cells))
        for parts in zip_longest(*map(wrap_line, cells, widths), fillvalue=()):
            row: list[Run] = []
            for part, room in zip(parts, widths, strict=True):
                row += [Run(SEPARATOR, _LINE), *part, Run(" " * (room - width_of(part)))]
            rows.append(tuple(row[1:]))
        return rows

    def _inline(self, start: int, end: int, roles: Roles = (), *, in_cell: bool = False) -> list[Run]:
        runs: list[Run] = []
        for markup in _INLINE.finditer(self.text, start, end) if self._is_markdown_file or in_cell else ():
            kind = markup.lastgroup or ""
            if self._is_markdown_file or markup[0] == "\\|":
                inner = roles if kind == "escaped" else (*roles, kind)
                runs += self._literal(start, markup.start(), roles) + self._literal(*markup.span(kind), inner)
                start = markup.end()
        return runs + self._literal(start, end, roles)

    def _literal(self, start: int, end: int, roles: Roles = ()) -> list[Run]:
        runs: list[Run] = []
        for part in re.finditer(r"(\n *)|.+", self.text[start:end]):
            text = " " if part[1] else part[0]
            if clean(text) != text:  # one for one, so that the offsets hold
                text = "".join([clean(character).replace("\n", " ") or " " for character in text])
            runs += next(lines_of([Run(text, roles)], start + part.start()))
        return runs


def _record(titles: tuple[str, ...] | list[str], cells: list[list[Run]], width: int) -> list[Row]:
    """Lay a row out as one "title  value" under another, for a table that is too wide."""
    labels = [one_line(title, max(4, width // 4)) for title in titles]
    indent = max(map(cell_len, labels), default=-2) + 2
    rows: list[Row] = [(Run("─" * min(width, PROSE_WIDTH), _LINE),)]
    for label, cell in zip_longest(labels, cells):
        for index, row in enumerate(wrap_line(cell, width - indent) if cell else ()):
            shown = label or "" if index == 0 else ""
            rows.append((Run(shown + " " * (indent - cell_len(shown)), ("muted",)), *row))
    return rows
