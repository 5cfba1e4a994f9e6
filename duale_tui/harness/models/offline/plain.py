"""Markdown turned into plain text or HTML."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

_SEPARATORS = {"root": "\n\n", "blockquote": "\n", "bullet_list": "\n", "table": "\n", "tbody": "\n", "tr": " | "}


def as_html(markdown: str) -> str:
    return str(_parser().render(markdown)).rstrip()


def as_text(markdown: str) -> str:
    from markdown_it.tree import SyntaxTreeNode

    return _text(SyntaxTreeNode(_parser().parse(markdown))).strip()


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("js-default")  # With this preset, HTML in a document stays text.


def _text(node: "SyntaxTreeNode") -> str:
    if node.type in ("softbreak", "hardbreak"):
        return "\n"
    if not node.children:
        return "" if node.is_root else node.content.rstrip("\n")
    parts = [text for child in node.children if (text := _text(child)) or node.type == "tr"]
    if node.type == "list_item":
        return f"{node.info}{node.markup} " + "\n".join(parts).replace("\n", "\n  ")
    return ("\n" if node.type == "ordered_list" else _SEPARATORS.get(node.type, "")).join(parts)
