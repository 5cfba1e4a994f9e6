"""Rich Text Format.

The libraries for it keep deleted text, and drop notes, text boxes, headers and footers.
"""

import codecs
import re
from binascii import unhexlify
from contextlib import suppress
from dataclasses import dataclass, field, replace

from duale_tui.documents.readers.document import (
    EMBEDDED_OBJECT,
    MAX_NESTING,
    TOO_DEEP,
    Block,
    Builder,
    Document,
    Paragraph,
    TableBlock,
    UnreadableError,
    flattened,
)
from duale_tui.documents.readers.marks import Fragment, Look, has_own_letters, in_font, inked, marked
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.pictures import Pictures

_TOKEN = re.compile(
    rb"\\(?P<word>[a-zA-Z]{1,32})(?P<number>-?\d{1,10})? ?|(?P<text>(?:\\'[0-9a-fA-F]{2}|\\[\\{}]|[^\\{}])++)"
    rb"|\\(?P<symbol>.)|[{}]",
    re.DOTALL,
)
_ESCAPE = re.compile(rb"\\'(..)|\\(.)|[\r\n]")
_COLOURS = re.compile(rb"\{\\colortbl([^{}]*+(?:\{[^{}]*+\}[^{}]*+)*+)")
_BACKGROUND = re.compile(rb"\\(?:(?:highlight|cb|(?:ch|cl|tr)?cbpat)[1-9]|shpinst|background)")
_CHARACTERS = {"tab": "\t", "line": "\t", "emspace": " ", "enspace": " ", "~": " ", "_": "-", "bullet": "•"}
_CHARACTERS |= {"emdash": "\u2014", "endash": "\u2013", "lquote": "\u2018", "rquote": "\u2019"}
_CHARACTERS |= {"ldblquote": "“", "rdblquote": "”", "nestcell": " / ", "nestrow": "; "}
_NOT_SHOWN = {"colortbl", "stylesheet", "info", "fldinst", "sn", "sv", "shprslt", "nonshppict", "nonesttables"}
_NOT_SHOWN |= {"listtable", "listoverridetable", "revtbl", "xe", "tc", "pn"}
_MARGINS = {f"{margin}{pages}" for margin in ("header", "footer") for pages in ("", "l", "r", "f")}
_ASIDES = {"footnote", "annotation", "shptxt", *_MARGINS}
_SWITCHES = {"deleted": Look.DELETED, "revised": Look.INSERTED, "v": Look.HIDDEN}
_SWITCHES |= {"strike": Look.STRUCK, "striked": Look.STRUCK, "super": Look.RAISED, "up": Look.RAISED}
_CODE_PAGES = {77: "mac_roman", 128: "cp932", 129: "cp949", 134: "gbk", 136: "cp950", 161: "cp1253", 162: "cp1254"}
_CODE_PAGES |= {163: "cp1258", 177: "cp1255", 178: "cp1256", 186: "cp1257", 204: "cp1251", 222: "cp874", 238: "cp1250"}


@dataclass
class _Flow:
    """A run of paragraphs: the body, or a note, a text box, a header or a footer."""

    unread: list[str]
    kind: str = "body"
    blocks: list[Block] = field(default_factory=list)
    fragments: list[Fragment] = field(default_factory=list)
    asides: list[Block] = field(default_factory=list)
    cell: list[Block] = field(default_factory=list)
    row: list[list[Block]] = field(default_factory=list)

    def end_paragraph(self, level: int = 0, in_table: bool = False) -> None:
        # A character outside the Basic Multilingual Plane is written as its two UTF-16 halves.
        halves = marked(self.fragments, self.unread).encode("utf-16", "surrogatepass")
        text = halves.decode("utf-16", "replace")
        text = re.sub("^\\s*[\uf000-\uf0ff•·]", "- ", text)
        (self.cell if in_table else self.blocks).extend([Paragraph(text, level), *self.asides])
        self.fragments, self.asides = [], []

    def end_cell(self) -> None:
        self.end_paragraph(in_table=True)
        self.row.append(self.cell)
        self.cell = []

    def end_row(self) -> None:
        if self.blocks and isinstance(self.blocks[-1], TableBlock):
            self.blocks[-1].rows.append(self.row)
        else:
            self.blocks.append(TableBlock([self.row]))
        self.row = []

    def ended(self) -> list[Block]:
        self.blocks += [*(block for cell in self.row for block in cell), *self.cell]
        self.end_paragraph()
        return self.blocks


@dataclass
class _Group:
    """What holds until the closing brace."""

    flow: _Flow
    encoding: str
    font: str = ""
    look: Look = Look.PLAIN
    is_skipped: bool = False
    in_font_table: bool = False
    picture: bytearray | None = None
    """Inside a picture, its bytes so far, in hexadecimal."""
    in_table: bool = False
    level: int = 0
    fallback_length: int = 1
    """How many characters follow each Unicode one, for programs that do not know Unicode."""


def read(data: bytes, options: ReadOptions) -> Document:
    if not data.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{\\rtf"):
        raise UnreadableError("it is damaged, or not RTF")
    return _Parser(data, options).document()


def _colours(data: bytes) -> dict[int, str]:
    table = _COLOURS.search(data)
    entries = table[1].decode("latin-1").split(";") if table else []
    shades = (",".join(re.findall(r"(?:red|green|blue)(\d+)", entry)) for entry in entries)
    return {number: f"rgb({each})" for number, each in enumerate(shades)}


class _Parser:
    def __init__(self, data: bytes, options: ReadOptions) -> None:
        self._data = data
        self._builder = Builder()
        self._pictures = Pictures(options, total=data.count(b"\\pict"))
        self._encoding = options.text_encoding
        self._groups = [_Group(_Flow(self._builder.unread), self._encoding)]
        self._font_names: dict[int, str] = {}
        self._margins: list[Block] = []
        self._font_encodings: dict[int, str] = {}
        self._font = self._notes = self._to_skip = 0
        self._is_optional = False
        # White text is judged only in a file that has no backgrounds at all.
        self._colours = {} if _BACKGROUND.search(data) else _colours(data)

    def document(self) -> Document:
        position = self._data.index(b"{")
        while token := _TOKEN.match(self._data, position):
            position = token.end()
            word = token["word"] or token["symbol"]
            if word == b"bin":
                position += max(0, int(token["number"] or 0))
                if self._groups[-1].picture is not None:
                    self._groups[-1].picture += self._data[token.end() : position].hex().encode()
            elif word:
                self._control(word.decode("latin-1"), int(token["number"] or 1))
            elif token["text"]:
                self._text(token["text"])
            elif token[0] == b"{":
                if len(self._groups) > MAX_NESTING:
                    raise UnreadableError(TOO_DEEP)
                self._groups.append(replace(self._groups[-1]))
            elif self._close_group():
                break
        else:
            self._builder.unread.append("it is cut short, so its end is missing")
        self._builder.add(self._groups[0].flow.ended())
        self._builder.add_headers_and_footers(self._margins)
        return self._builder.build()

    def _close_group(self) -> bool:
        """Return whether that was the document's own."""
        closed = self._groups.pop()
        inner, outer = closed.flow, self._groups[-1].flow
        self._to_skip = 0
        if closed.picture and self._groups[-1].picture is None and outer.kind not in _MARGINS:
            digits = re.sub(rb"[^0-9a-fA-F]", b"", closed.picture)
            outer.asides += self._pictures.blocks(unhexlify(digits[: len(digits) // 2 * 2]))
        if inner is not outer:
            if inner.kind in _MARGINS:
                self._margins += inner.ended()
            elif inner.kind == "footnote":
                self._notes += 1
                outer.fragments.append(Fragment(f"[^{self._notes}]"))
                outer.asides.append(Paragraph(f"[^{self._notes}]: {flattened(inner.ended())}"))
            elif inner.kind == "annotation":
                outer.asides.append(Paragraph(f"Comment: {flattened(inner.ended())}"))
            else:
                outer.asides += inner.ended()
        return len(self._groups) == 1

    def _text(self, source: bytes) -> None:
        group = self._groups[-1]
        if group.is_skipped:
            return
        if group.in_font_table:
            self._font_names.setdefault(self._font, source.decode("latin-1").strip("; \r\n"))
        elif group.picture is not None:
            group.picture += source
        else:
            raw = _ESCAPE.sub(lambda match: bytes([int(match[1], 16)]) if match[1] else match[2] or b"", source)
            raw, self._to_skip = raw[self._to_skip :], max(0, self._to_skip - len(raw))
            # A font of symbols draws each byte, whatever the code page.
            self._show(raw.decode("latin-1" if has_own_letters(group.font) else group.encoding, "replace"))

    def _show(self, text: str) -> None:
        group = self._groups[-1]
        group.flow.fragments.append(Fragment(in_font(text, group.font), group.look))

    def _control(self, word: str, number: int) -> None:
        group = self._groups[-1]
        # After "\*" comes a group that a program which does not know it should skip.
        is_optional, self._is_optional = self._is_optional, word == "*"
        if word == "f":
            self._font, group.encoding = number, self._font_encodings.get(number, self._encoding)
            group.font = self._font_names.get(number, "")
        elif word == "fcharset" and number in _CODE_PAGES:
            self._font_encodings[self._font] = _CODE_PAGES[number]
        elif group.is_skipped:
            return
        elif word == "fonttbl":
            group.in_font_table = True
        elif word == "pict":
            group.picture = bytearray()
            group.is_skipped = Look.DELETED in group.look
        elif word in _ASIDES:
            group.flow, group.in_table, group.level = _Flow(self._builder.unread, word), False, 0
            group.is_skipped, group.look = Look.DELETED in group.look, Look.PLAIN
        elif word in _NOT_SHOWN or (is_optional and word not in ("shpinst", "shppict", "nesttableprops")):
            group.is_skipped = True
            if word == "objdata":
                self._builder.unread.append(EMBEDDED_OBJECT)
        elif word in _CHARACTERS:
            self._show(_CHARACTERS[word])
        elif word == "u":
            self._show(chr(number % 0x10000))
            self._to_skip = group.fallback_length
        elif word in ("par", "sect", "page", "\n", "\r") and Look.DELETED not in group.look:
            group.flow.end_paragraph(group.level, group.in_table)
        elif word == "cell":
            group.flow.end_cell()
        elif word == "row":
            group.flow.end_row()
        else:
            self._format(group, word, number)

    def _format(self, group: _Group, word: str, number: int) -> None:
        match word:
            case "ansicpg":
                with suppress(LookupError):
                    self._encoding = group.encoding = codecs.lookup(f"cp{number}").name
            case "uc":
                group.fallback_length = max(0, number)
            case _ if word in _SWITCHES:
                group.look = group.look | _SWITCHES[word] if number else group.look & ~_SWITCHES[word]
            case "cf":
                group.look = inked(group.look, self._colours.get(number, "auto"), None)
            case "fs":
                group.look = inked(group.look, None, number / 2 or None)
            case "nosupersub":
                group.look &= ~Look.RAISED
            case "plain":
                group.look, group.font, group.encoding = Look.PLAIN, "", self._encoding
            case "intbl":
                group.in_table = True
            case "outlinelevel":
                group.level = number + 2 if 0 <= number < 9 else 0
            case "pard":
                group.in_table, group.level = False, 0
