"""A document's text as the pieces of a view.

An answer's layout cannot serve here. A source is a range of the document's own text, so every character that is drawn
has to keep its offset in that text, which a Markdown parser forgets. The markup that readers write is simple enough to
be recognised a line at a time instead.

The text is cut into pieces of about `PIECE_SIZE` characters, without looking at what lies between the cuts. A piece is
split into blocks only when it is drawn. A block is a line, or in a Markdown file a hard-wrapped paragraph.
"""

import re
from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len

from duale_tui.documents.fences import Fence
from duale_tui.documents.outline import fences_of
from duale_tui.documents.readers import Document
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.text.runs import Roles, Row, Run, lines_of, styled, width_of, wrap_line
from duale_tui.ui.text.sections import TextSection
from duale_tui.ui.text.table import Columns, table_rows

PROSE_WIDTH = 96
PIECE_SIZE = 2_000
MAX_BLOCK = 10_000
"""A longer line or paragraph is laid out in parts, each of which starts a row."""
MAX_TABLE_ROW = 50_000
MAX_MEASURED_ROWS = 200
_MAX_TITLE = 80
"""Word's layout tables have whole paragraphs in their first row. A cell longer than this is not drawn as a title."""

_TABLE_RULE = re.compile(r"\n\|[ :|-]*-[ :|-]*$", re.MULTILINE)
_TABLE_END = re.compile(r"\n(?!\|)|\Z")
_CELL = re.compile(r"\| *((?:\\\||[^|])*)")
_ESCAPED_BAR = re.compile(r"\\(?P<escaped>\|)")
_HEADING = re.compile(r"(#{1,6}) +")
_RULE = re.compile(r"([-*_=])\1{2,} *")
_ESCAPE = re.compile(r"\\(?=[#`~|>=*_-])")
_LEAD = re.compile(r"( *)(?:([-*+•>])|(\d{1,3}(?:\.\d{1,3})+\.?|\d{1,3}[.)]|\(\w{1,4}\)|[a-z][.)])) +")
"""An indent, and then a bullet, or a clause's number such as 3.1, 2), (iv) or b."""
_CLAUSE_TITLE = re.compile(r"[A-Z][\w’'/-]*(?:[,;]? (?:[A-Z][\w’'/-]*|&|[a-z]{1,4}(?= ))){0,7}(?:[.:](?= |$)|$)")
"""Up to eight words in title case, such as "Effect of Termination", which end in a stop or end the line."""
_INLINE = re.compile(
    r"\*\*(?P<strong>[^*]{1,500})\*\*|`(?P<code>[^`]{1,500})`"
    r"|(?<![\w*])[*_](?P<em>[^\s*_][^*_]{0,500})(?<! )[*_](?![\w*])"
    r"|\[(?P<link>[^\[\]]{1,200})\]\([^()\s]{1,500}\)|\\(?P<escaped>[^\w\s])"
)


class _Table(NamedTuple):
    head: int
    rule: int
    """Where the line of dashes under the head starts."""
    end: int
    columns: Columns


class DocumentPieces(TextSection):
    """A piece's text is a slice of the document's, so `starts` turns an offset in one into an offset in the other."""

    def __init__(self, document: Document, *, is_markdown_file: bool = False) -> None:
        """Only a Markdown file has emphasis and hard-wrapped paragraphs. In what a reader wrote, `*` is a star."""
        super().__init__(aside=False)
        self._text, self._is_plain, self._is_markdown_file = document.text, document.is_plain, is_markdown_file
        self._labels = {
            anchor.offset: anchor.label if anchor.unit == "part" else f"{anchor.unit} {anchor.label}"
            for anchor in document.anchors
            if anchor.unit != "line"
        }
        self._anchors = sorted(self._labels)
        self._fences = fences_of(document)
        self._rules = [] if self._is_plain else [match.start() + 1 for match in _TABLE_RULE.finditer(self._text)]
        self._table = lru_cache(maxsize=32)(self._measure)
        self._starts = [0]
        while self._starts[-1] < len(self._text):
            self._starts.append(self._piece_end(self._starts[-1]))

    @property
    def starts(self) -> Sequence[int]:
        return self._starts

    def piece_at(self, offset: int) -> int:
        return min(bisect_right(self._starts, offset), len(self)) - 1

    def layout_key(self, index: int) -> Hashable:
        return self, index

    def source(self, index: int) -> str:
        return self._text[self._starts[index] : self._starts[index + 1]]

    def text(self, index: int) -> str:
        return _cleaned_in_place(self.source(index))

    def joint(self, index: int) -> str:
        return ""

    def lay_out(self, index: int, width: int) -> list[Row]:
        base, piece_end = self._starts[index : index + 2]
        rows: list[Row] = []
        for start, end in self._blocks(base, piece_end):
            if start in self._labels:
                rows += [_divider(self._labels[start], min(width, PROSE_WIDTH)), ()]
            rows += self._block_rows(start, end - 1 if self._text[end - 1] == "\n" else end, width)
        return [_counted_from(base, row) for row in rows] or [()]

    def _piece_end(self, start: int) -> int:
        last_line = self._text.rfind("\n", start, start + PIECE_SIZE) + 1
        end = self._line_end(last_line or start)
        if not self._is_markdown_file:
            return end
        # A cut within a hard-wrapped paragraph would show as a short row, so go on to a blank line if one is near.
        blank = self._text.find("\n\n", end - 1, end + MAX_BLOCK)
        if blank >= 0:
            return blank + 1
        return end if end + MAX_BLOCK < len(self._text) else len(self._text)

    def _blocks(self, start: int, piece_end: int) -> Iterator[tuple[int, int]]:
        while start < piece_end:
            after = bisect_right(self._anchors, start)
            next_anchor = self._anchors[after : after + 1]  # a page can begin within a paragraph
            end = self._block_end(start, min([piece_end, *next_anchor]))
            yield start, end
            start = end

    def _block_end(self, start: int, limit: int) -> int:
        line, end = start, self._line_end(start)
        while end < limit and self._is_one_paragraph(line, end):
            line, end = end, self._line_end(end)
        return min(end, limit)

    def _line_end(self, start: int) -> int:
        """Return where the next line starts, or a cut in a line that is too long."""
        text = self._text
        limit = start + (MAX_TABLE_ROW if text.startswith("|", start) else MAX_BLOCK)
        newline = text.find("\n", start, limit)
        if newline >= 0:
            return newline + 1
        if limit >= len(text):
            return len(text)
        space = text.rfind(" ", limit - 200, limit)
        return space + 1 if space >= 0 else limit

    def _is_one_paragraph(self, first: int, second: int) -> bool:
        """Whether the line at `second` carries on the hard-wrapped one before it, which starts at `first`."""
        if not self._is_markdown_file or self._fence_at(first) or self._fence_at(second):
            return False
        above, below = self._text[first:second], self._text[second : self._line_end(second)]
        return _is_prose(above) and _is_prose(below) and not above.endswith("  \n") and not _LEAD.match(below)

    def _fence_at(self, offset: int) -> Fence | None:
        before = bisect_right(self._fences, offset, key=lambda fence: fence.start)
        return self._fences[before - 1] if before and offset < self._fences[before - 1].end else None

    def _table_at(self, start: int, end: int) -> _Table | None:
        """Return the table of which this block is one whole line."""
        if not self._text.startswith("|", start) or self._text[end : end + 1] not in ("\n", ""):
            return None
        before = bisect_right(self._rules, end + 1)  # the head's rule is on the next line
        table = self._table(self._rules[before - 1]) if before else None
        return table if table and table.head <= start < table.end else None

    def _measure(self, rule: int) -> _Table | None:
        text = self._text
        head = text.rfind("\n", 0, rule - 1) + 1
        ending = _TABLE_END.search(text, rule)
        end = ending.start() if ending else len(text)
        dashes, *rows = text[rule : min(end, rule + 4 * MAX_TABLE_ROW)].split("\n")[:MAX_MEASURED_ROWS]
        columns = Columns.parse(clean(text[head : rule - 1]), dashes)
        if columns is None:
            return None
        if rows:  # the last row too, since numbers grow on the way down
            rows.append(text[text.rfind("\n", rule, end) + 1 : end][:MAX_TABLE_ROW])
        for row in rows:
            columns = columns.including(row)
        return _Table(head, rule, end, columns)

    def _block_rows(self, start: int, end: int, width: int) -> list[Row]:
        """`end` is before the block's line break."""
        text, fence = self._text, self._fence_at(start)
        if fence and not fence.code_start <= start < fence.code_end:  # the line that opens or closes it
            return []
        if fence or self._is_plain:
            return wrap_line(self._literal(start, end), width)
        prose_width = min(width, PROSE_WIDTH)
        if start and text[start - 1] != "\n":  # the rest of a line that was cut
            return wrap_line(self._inline(start, end), prose_width)
        if table := self._table_at(start, end):
            return self._table_rows(table, start, end, width)
        return self._prose_rows(start, end, prose_width)

    def _prose_rows(self, start: int, end: int, width: int) -> list[Row]:
        text = self._text
        if heading := _HEADING.match(text, start, end):
            level = len(heading[1])
            rows = wrap_line(self._inline(heading.end(), end, (f"h{level}",)), width)
            return [*rows, (styled("━" * width_of(rows[0]), "heading rule"),)] if level == 1 else rows
        if _RULE.fullmatch(text, start, end):
            return [(styled("─" * width, "line"),)]
        if lead := _LEAD.match(text, start, end):
            return self._item_rows(lead, end, width)
        if _ESCAPE.match(text, start, end):
            start += 1
        return wrap_line(self._inline(start, end), width)

    def _item_rows(self, lead: re.Match[str], end: int, width: int) -> list[Row]:
        """Lay out a quote, a bullet or a numbered clause, whose later rows hang under its first word."""
        indent, bullet, number = lead.groups()
        indent, body = indent[: width // 3], lead.end()
        if bullet == ">":
            bar = styled(f"{indent}│ ", "bar")
            return [(bar, *row) for row in wrap_line(self._inline(body, end, ("quote",)), width - len(bar.text))]
        marker = styled("• ", "marker") if bullet else Run(f"{number} ", ("marker",), offset=lead.start(3))
        runs = [Run(indent), marker]
        hang = Run(" " * width_of(runs))
        title = _CLAUSE_TITLE.match(self._text, body, end) if number and number[0].isdigit() else None
        if title:
            runs += self._literal(body, title.end(), ("strong",))
            body = title.end()
        return wrap_line(runs + self._inline(body, end), width, hang)

    def _table_rows(self, table: _Table, start: int, end: int, width: int) -> list[Row]:
        if start == table.rule:  # it is drawn with the head
            return []
        titles, is_head = table.columns.titles, start == table.head
        spans = [cell.span(1) for cell in _CELL.finditer(self._text, start, end) if cell.start(1) < end]
        if len(spans) > len(titles):  # as in an answer, the last column keeps any excess
            spans[len(titles) - 1 :] = [(spans[len(titles) - 1][0], spans[-1][1])]
        roles = ("title",) if is_head and max(map(len, titles)) <= _MAX_TITLE else ()
        cells = [self._cell(*span, roles) for span in spans]
        cells += [[]] * (len(titles) - len(cells))
        labels = [one_line(title, _MAX_TITLE // 2) for title in titles]
        is_first = start == self._line_end(table.rule)
        return table_rows(cells, table.columns, labels, width, is_head=is_head, is_first=is_first)

    def _cell(self, start: int, end: int, roles: Roles) -> list[Run]:
        end = start + len(self._text[start:end].rstrip())
        markup = _INLINE if self._is_markdown_file else _ESCAPED_BAR
        return self._without_markup(markup, start, end, roles)

    def _inline(self, start: int, end: int, roles: Roles = ()) -> list[Run]:
        if self._is_markdown_file:
            return self._without_markup(_INLINE, start, end, roles)
        return self._literal(start, end, roles)

    def _without_markup(self, markup: re.Pattern[str], start: int, end: int, roles: Roles) -> list[Run]:
        """Of each match only its named group is drawn, in the role of that name."""
        runs: list[Run] = []
        for match in markup.finditer(self._text, start, end):
            role = match.lastgroup or ""
            runs += self._literal(start, match.start(), roles)
            runs += self._literal(*match.span(role), roles if role == "escaped" else (*roles, role))
            start = match.end()
        return runs + self._literal(start, end, roles)

    def _literal(self, start: int, end: int, roles: Roles = ()) -> list[Run]:
        """Return a stretch of the text on one line: a line break, with the indent after it, is drawn as a space."""
        runs: list[Run] = []
        for part in re.finditer(r"(\n *)|.+", self._text[start:end]):
            text = _cleaned_in_place(part[0]).replace("\n", " ")
            runs += next(lines_of([Run(" " if part[1] else text, roles, offset=start + part.start())]))
        return runs


def _is_prose(line: str) -> bool:
    return bool(line.strip()) and line.lstrip()[0] not in "#|" and not _RULE.match(line)


def _divider(label: str, width: int) -> Row:
    """Return the line that starts a page, a sheet or a slide."""
    shown = f" {one_line(label, 40)} " if label else ""
    return styled("──", "line"), styled(shown, "muted"), styled("─" * (width - cell_len(shown) - 2), "line")


def _counted_from(base: int, row: Row) -> Row:
    return tuple(run if run.offset is None else run._replace(offset=run.offset - base) for run in row)


def _cleaned_in_place(text: str) -> str:
    """Clean `text` one character for one, so that offsets hold."""
    if clean(text) == text:
        return text
    return "".join([clean(character) or " " for character in text])
