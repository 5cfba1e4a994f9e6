"""Markdown's block structure, found one line at a time.

markdown-it parses only whole documents, at about a second a megabyte, and cannot resume. This follows CommonMark's
block rules with a state small enough to copy, and leaves what is inside a block to markdown-it, once it is in view.

The state is the open containers (quotes and list items) and the one open block inside them. For each line, `feed`:

1. finds how many of the containers the line stays in;
2. gives the line to an open fence or formula, which takes anything up to its closing line;
3. lets it turn the paragraph above into a table's head or a heading;
4. opens any new containers, and then continues the open block or starts another.

A block becomes a piece when it closes, or sooner if it outgrows the size of one.

Seeing one line at a time, it differs from CommonMark in a few ways. Only a link definition on one line resolves, and it
stays visible. Gaps between list items follow the source's blank lines. A marker indented four spaces under a quote or
an item can be read differently, and so can a table head that starts with a block marker.
"""

import re
import sys
from copy import copy

from duale_tui.text.markdown import OpenFormula, open_formula
from duale_tui.ui.text.pieces import (
    GAP,
    MAX_CODE_PIECE,
    MAX_PROSE_PIECE,
    QUOTE,
    Container,
    Kind,
    Piece,
    cut_code,
    cut_prose,
)
from duale_tui.ui.text.table import Columns

MAX_NESTING = 16
"""Quotes and lists inside one another. Deeper markers show as typed."""

_OPENS_CONTAINER = frozenset(">-+*0123456789")
_OPENS_BLOCK = frozenset("#`~-*_")
_ITEM = re.compile(r"(?:([-+*])|([0-9]{1,9})([.)]))( +|$)")
_RULE = re.compile(r"([-*_])(?: *\1){2,} *$")
_FENCE = re.compile(r"(`{3,}(?=[^`]*$)|~{3,})(.*)")
_HEADING = re.compile(r"(#{1,6})(?: |$)")
# CommonMark takes one dash too, but every streamed bullet would then flash the line above it as a heading.
_UNDERLINE = re.compile(r"(?:=+|--+) *$")
_DEFINITION = re.compile(r"""\[(?!\^| *\])[^\[\]]+\]: *+<?([^\s<>]+)>?(?: +(?:"[^"]*"|'[^']*'|\([^()]*\)))? *$""")


class Scanner:
    def __init__(self, language: str | None = None) -> None:
        self.pieces: list[Piece] = []
        self._tables: dict[int, Columns] = {}
        """The columns of earlier tables, by number. The latest is number `_table`, and has `_columns`."""
        self._table = 0
        self._table_has_rows = False
        self._columns: Columns | None = None

        self._path: tuple[Container, ...] = ()
        """The open quotes and list items, outermost first. `kept` is how many of them a line stays in."""
        self._begun = 0
        """How many of those already hold a piece, and so have shown their marker."""
        self._joint = "\n"
        """What stands between the last piece and the next."""
        self._blank_lines = 0

        self._verbatim = language is not None
        """Whether the whole text is one block in `language`, and not Markdown."""
        self._kind: Kind | None = Kind.VERBATIM if self._verbatim else None
        """The open block's kind, if one is open."""
        self._text: str | None = None
        """The open block's text that is in no piece yet."""
        self._continues = False
        self._info = language or ""
        self._fence = ""
        self._fence_indent = 0
        self._formula: OpenFormula | None = None

    def fork(self) -> "Scanner":
        """Return a scanner that goes on from here, with no pieces yet."""
        fork = copy(self)
        fork.pieces = []
        return fork

    def columns(self, table: int) -> Columns | None:
        return self._columns if table == self._table else self._tables[table]

    def feed(self, raw: str) -> None:
        """Take a line, without its newline."""
        if self._verbatim:
            self._grow(raw)
            return
        line = raw.expandtabs(4) if "\t" in raw else raw
        at, kept = self._match_path(line) if self._path else (0, 0)
        body = line[at:].lstrip(" ")
        indent = len(line) - at - len(body)
        inside = kept == len(self._path)
        if self._fence and inside:
            has_only_marks = not body.rstrip(" ").strip(self._fence[0])
            if indent < 4 and body.startswith(self._fence) and has_only_marks:
                self._close()
            else:
                self._grow(_from_column(raw, at + min(indent, self._fence_indent)))
            return
        if self._formula and inside and (body or self._formula.stands_alone):
            closer = self._formula.closer
            self._grow(_from_column(raw, at))
            if closer in body:
                self._close()
            return
        if not body:
            self._blank(kept)
            return
        in_paragraph = inside and self._kind is Kind.PARAGRAPH
        if in_paragraph and indent < 4 and body[0] in "|-:=" and self._reread_paragraph(body):
            return
        if indent < 4 and body[0] in _OPENS_CONTAINER:
            content = self._open_containers(line, at, kept, in_paragraph)
            if content != at:
                at, kept = content, len(self._path)
                body = line[at:].lstrip(" ")
                indent = len(line) - at - len(body)
        if body:
            self._block(raw, body, at, indent, kept)

    def extend(self, more: str) -> None:
        """Take more of the last line, which was too long to wait for."""
        if self._text is None:
            self._close()
            self._kind = Kind.PARAGRAPH
        self._grow(more, joint="")

    def finish(self) -> None:
        self._leave(0)

    def _match_path(self, line: str) -> tuple[int, int]:
        """Return the column after the open containers that `line` stays in, and their number."""
        at = 0
        for kept, container in enumerate(self._path):
            body = line[at:].lstrip(" ")
            indent = len(line) - at - len(body)
            if container is QUOTE:
                if indent > 3 or not body.startswith(">"):
                    return at, kept
                at += indent + _quote_width(body)
            elif body and indent < container.indent:
                return at, kept
            else:
                at += min(indent, container.indent)
        return at, len(self._path)

    def _open_containers(self, line: str, at: int, kept: int, in_paragraph: bool) -> int:
        """Open the quotes and items whose markers start at `at`. Return the column after them."""
        while kept < MAX_NESTING:
            body = line[at:].lstrip(" ")
            indent = len(line) - at - len(body)
            if indent > 3:
                break
            follows_item = False
            item = _ITEM.match(body)
            if body.startswith(">"):
                container = QUOTE
                at += indent + _quote_width(body)
            elif item and not _RULE.match(body):
                bullet, digits, delimiter, spaces = item.groups()
                number = None if bullet else int(digits)
                empty = item.end() == len(body)
                if in_paragraph and (empty or number not in (None, 1)):
                    break  # only a bullet or a 1, with text after it, may interrupt a paragraph
                follows_item = kept < len(self._path) and self._path[kept].marker == (bullet or delimiter)
                if follows_item:  # a list counts on from its first number, whatever the later ones are
                    previous = self._path[kept].number
                    number = None if previous is None else previous + 1
                gap = 1 if empty or len(spaces) > 4 else len(spaces)  # more than four start indented code
                width = indent + item.start(4) + gap
                container = Container(bullet or delimiter, width, number)
                at = min(at + width, len(line))
            else:
                break
            self._begin(kept, apart=not follows_item)
            self._path += (container,)
            kept, in_paragraph = kept + 1, False
        return at

    def _block(self, raw: str, body: str, at: int, indent: int, kept: int) -> None:
        """Take what is left of a line after its containers."""
        if indent < 4 and body[0] in _OPENS_BLOCK and self._open_marked_block(body, indent, kept):
            return
        inside = kept == len(self._path)
        formula = open_formula(body) if indent < 4 and self._kind is not Kind.TABLE_ROW else None
        definition = _DEFINITION.match(body)
        if formula:
            lead = body[: formula.start].rstrip()
            if lead:  # the words before the formula are taken as a line of their own
                self._block(" " * (at + indent) + lead, lead, at, indent, kept)
            self._begin(kept, Kind.VERBATIM, apart=self._kind is not Kind.PARAGRAPH)
            self._grow(body[formula.start :])
            self._formula = formula
        elif self._kind is Kind.PARAGRAPH:
            self._grow(_from_column(raw, at))
        elif indent >= 4:
            if not (inside and self._kind is Kind.CODE):
                self._begin(kept, Kind.CODE)
            self._grow("\n" * self._blank_lines + _from_column(raw, at + 4))
            self._blank_lines = 0
        elif inside and self._kind is Kind.TABLE_ROW and self._columns:
            self._columns = self._columns.including(body)
            self._continues = self._table_has_rows
            self._table_has_rows = True
            self._emit(Kind.TABLE_ROW, body, self._table)
        elif definition:
            self._begin(kept, Kind.DEFINITION, apart=self._kind is not Kind.DEFINITION)
            self._info = definition[1]
            self._emit(Kind.DEFINITION, body.rstrip())
        else:
            self._begin(kept, Kind.PARAGRAPH)
            self._grow(_from_column(raw, at + indent))

    def _open_marked_block(self, body: str, indent: int, kept: int) -> bool:
        if heading := _HEADING.match(body):
            title = body[heading.end() :].strip(" ")
            unclosed = title.rstrip("#")
            if unclosed[-1:] in ("", " "):  # closing marks count only after a space
                title = unclosed.rstrip(" ")
            self._begin(kept)
            self._emit(Kind.HEADING, title, len(heading[1]))
        elif fence := _FENCE.match(body):
            self._begin(kept, Kind.CODE)
            self._fence, self._fence_indent, self._info = fence[1], indent, fence[2].strip()
        elif _RULE.match(body):
            self._begin(kept)
            self._emit(Kind.RULE, "")
        else:
            return False
        return True

    def _reread_paragraph(self, body: str) -> bool:
        """Handle a line that makes a table's head, or a heading, of the text above it."""
        text = self._text or ""
        before, _, head = text.rpartition("\n")
        columns = Columns.parse(head, body)
        if columns:
            if before:
                self._text = before
                self._begin(len(self._path))
            if self._columns:
                self._tables[self._table] = self._columns
            self._table += 1
            self._table_has_rows = False
            self._columns = columns
            self._emit(Kind.TABLE_HEAD, head, self._table)
            self._kind, self._text = Kind.TABLE_ROW, None
        elif _UNDERLINE.match(body):
            self._emit(Kind.HEADING, text, 1 if body[0] == "=" else 2)
            self._kind = self._text = None
        else:
            return False
        return True

    def _blank(self, kept: int) -> None:
        if kept < len(self._path) or self._kind is not Kind.CODE:
            self._leave(kept)
        if self._begun < kept and self._kind is None and self._path[-1] is not QUOTE:
            # An item that starts with two blank lines stays empty, though its list goes on. An indent that no line can
            # reach keeps later lines out of it.
            self._emit(Kind.PARAGRAPH, "")
            self._path = (*self._path[:-1], self._path[-1]._replace(indent=sys.maxsize))
        self._blank_lines += 1

    def _begin(self, kept: int, kind: Kind | None = None, *, apart: bool = True) -> None:
        """Start a block. Inside lists and quotes it stands apart only if the source has a blank line there."""
        self._leave(kept)
        if self._blank_lines or (apart and not kept):
            self._joint = GAP
        self._kind, self._blank_lines = kind, 0

    def _leave(self, kept: int) -> None:
        """Close the open block, and all but `kept` containers."""
        if self._kind is not None:
            self._close()
        if kept < len(self._path):
            if self._begun < len(self._path):
                self._emit(Kind.PARAGRAPH, "")
            self._path, self._begun = self._path[:kept], kept

    def _close(self) -> None:
        if self._kind is not None and (self._text is not None or self._fence):
            self._emit(self._kind, self._text or "")
        self._kind = self._text = self._formula = None
        self._fence = self._info = ""

    def _grow(self, more: str, joint: str = "\n") -> None:
        """Add to the open block, and cut pieces from its front while it is too long for one."""
        text = more if self._text is None else self._text + joint + more
        if len(text) > MAX_CODE_PIECE and self._kind is not None:
            limit, cut = (MAX_PROSE_PIECE, cut_prose) if self._kind is Kind.PARAGRAPH else (MAX_CODE_PIECE, cut_code)
            while len(text) > limit:
                head, joint, text = cut(text)
                self._emit(self._kind, head)
                self._joint, self._continues = joint, True
        self._text = text

    def _emit(self, kind: Kind, text: str, number: int = 0) -> None:
        self.pieces.append(Piece(kind, text, self._path, self._begun, self._joint, self._continues, self._info, number))
        self._begun, self._joint, self._continues = len(self._path), "\n", False


def _quote_width(body: str) -> int:
    return 2 if body.startswith("> ") else 1


def _from_column(raw: str, column: int) -> str:
    """Return a line from `column` on, with its tabs, so that copied code is what was written."""
    if "\t" not in raw[:column]:
        return raw[column:]
    reached = 0
    for index, character in enumerate(raw):
        if reached >= column:
            return " " * (reached - column) + raw[index:]
        reached += 4 - reached % 4 if character == "\t" else 1
    return " " * (reached - column)
