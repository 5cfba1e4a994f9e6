"""What the main work has to say, and how that reads in each format."""

import csv
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import Any
from xml.etree import ElementTree

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from duale_tui.documents.passages import HEADING_SEPARATOR
from duale_tui.harness.models.offline.quotes import FIGURE, LABEL, LIST_ITEM, Quote, is_markdown
from duale_tui.text.formulas import inert_in_csv
from duale_tui.text.markdown import backticks, ready_for_threads

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SEPARATORS = {"root": "\n\n", "bullet_list": "\n", "table": "\n", "tbody": "\n", "tr": " | "}


@dataclass(frozen=True, slots=True)
class Writeup:
    title: str
    lead: str = ""
    """Markdown that comes before the quotations."""
    quotes: list[Quote] = field(default_factory=list)
    by_section: bool = False
    """Whether the quotations are listed under their documents and sections, and not cited one by one."""
    notes: list[str] = field(default_factory=list)
    """What a reader should know about how far to trust it."""


def escaped(text: str) -> str:
    return re.sub(r"[\\`*\[<|~]|(?<![^\W_])_|_(?![^\W_])|^[#>]", r"\\\g<0>", text)


def code(text: str) -> str:
    text = " ".join(text.splitlines())
    ticks = backticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def as_text(markdown: str) -> str:
    return _text(SyntaxTreeNode(_parser().parse(markdown))).strip()


def plain_words(quote: Quote) -> str:
    return as_text(_body(quote)) if is_markdown(quote.document) or not quote.is_prose else quote.text


def as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _markdown(answer: Writeup) -> str:
    blocks = [answer.title and f"## {escaped(answer.title)}", answer.lead]
    blocks += _by_section(answer.quotes) if answer.by_section else _cited(answer.quotes)
    return "\n\n".join(filter(None, [*blocks, *(["---", *answer.notes] if answer.notes else [])]))


def _cited(quotes: list[Quote]) -> list[str]:
    blocks = []
    for quote in quotes:
        citation = HEADING_SEPARATOR.join(filter(None, [code(quote.document), escaped(quote.place)]))
        blocks += [_block(quote), f"Source: {citation}"]
    return blocks


def _by_section(quotes: list[Quote]) -> list[str]:
    blocks = []
    for document, in_document in groupby(quotes, key=lambda quote: quote.document):
        blocks.append(f"From {code(document)}:")
        for section, in_section in groupby(in_document, key=lambda quote: quote.section):
            blocks.append(section and f"### {escaped(section)}")
            blocks += map(_block, in_section)
    return blocks


def _block(quote: Quote) -> str:
    """Prose is a block quote, so that it is checked and marked as any model's quotation is."""
    return re.sub("^", "> ", _body(quote), flags=re.M) if quote.is_prose else _body(quote)


def _body(quote: Quote) -> str:
    if quote.text.startswith("```"):
        return quote.text
    lines: list[str] = []
    for typed in quote.text.split("\n"):
        if typed.startswith("|"):
            row = typed.replace("![", "!\\[")
            lines.append(row if lines and "|" in lines[-1][:2] else f"\n{row}")
            continue
        # Outside Markdown an asterisk is only an asterisk, and no document's picture may be fetched.
        line = re.sub(r"^[-*+•] ", "", typed)
        line = line.replace("![", "!\\[") if is_markdown(quote.document) else escaped(line)
        label = LABEL.match(line)
        assert label
        if not re.search(r"[*_`\[]|://", line[label.end() :]):
            line = label[0] + FIGURE.sub(r"**\g<0>**", line[label.end() :])
        # A number that opens a line is the document's, and must not become a list that counts for itself.
        line = re.sub(r"^(\d+)([.)] )", r"\1\\\2", line)
        lines.append(f"- {line}" if lines and LIST_ITEM.match(typed) else f"\n{line}")
    return "\n".join(lines).lstrip("\n")


@cache
def _parser() -> MarkdownIt:
    # With this preset, HTML in a document stays text.
    return ready_for_threads(MarkdownIt("js-default").disable("image"))


def _text(node: SyntaxTreeNode) -> str:
    if node.type in ("softbreak", "hardbreak"):
        return "\n"
    if not node.children:
        return "" if node.is_root else node.content.rstrip("\n")
    parts = [text for text in map(_text, node.children) if text or node.type == "tr"]
    if node.type == "blockquote":
        return "“" + "\n".join(parts) + "”"
    if node.type == "list_item":
        return f"{node.info}{node.markup} " + "\n".join(parts).replace("\n", "\n  ")
    return ("\n" if node.type == "ordered_list" else _SEPARATORS.get(node.type, "")).join(parts)


def _data(answer: Writeup) -> dict[str, Any]:
    passages = [{"document": each.document, "heading": each.place, "text": plain_words(each)} for each in answer.quotes]
    return {
        "title": answer.title,
        "text": as_text(answer.lead),
        "passages": passages,
        "notes": [*map(as_text, answer.notes)],
    }


def _yaml(answer: Writeup) -> str:
    import yaml

    return yaml.safe_dump(_data(answer), allow_unicode=True, sort_keys=False).rstrip()


def _xml(answer: Writeup) -> str:
    data = _data(answer)
    root = ElementTree.Element("answer", title=data["title"])
    if data["text"]:
        ElementTree.SubElement(root, "text").text = data["text"]
    for passage in data["passages"]:
        element = ElementTree.SubElement(root, "passage", document=passage["document"], heading=passage["heading"])
        element.text = passage["text"]
    for note in data["notes"]:
        ElementTree.SubElement(root, "note").text = note
    ElementTree.indent(root)
    return _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))


def _csv(answer: Writeup) -> str:
    data = _data(answer)
    rows = [["", data["title"], data["text"]]] if data["text"] else []
    rows += [passage.values() for passage in data["passages"]]
    # CSV has no other place to say that something is missing.
    rows += [["", "Note", note] for note in data["notes"]]
    cells = ([*map(inert_in_csv, row)] for row in rows)
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([["document", "heading", "text"], *cells])
    return out.getvalue().rstrip("\n")


WRITERS: dict[str, Callable[[Writeup], str]] = {
    "markdown": _markdown,
    "text": lambda answer: as_text(_markdown(answer)),
    "html": lambda answer: str(_parser().render(_markdown(answer))).rstrip(),
    "json": lambda answer: as_json(_data(answer)),
    "yaml": _yaml,
    "xml": _xml,
    "csv": _csv,
}
