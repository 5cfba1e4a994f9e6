"""Outside text inside a Markdown export. None of it may change the export's structure, or run or load anything."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from duale_tui.text.cleaning import clean, one_line
from duale_tui.text.markdown import backticks, fenced, ready_for_threads

_MAX_NESTING = 20
_HARMLESS_ADDRESS = re.compile(r"https?:|mailto:|[^:]*$", re.IGNORECASE)
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_CODE_OR_OPENER = re.compile(r"(`+).{0,2000}?\1|\\.|<br ?/?>|<https?://\S+>|(<(?=[A-Za-z/!?])|(?<=!)\[|^\[(?=.*\]:))")


def plain(text: str) -> str:
    """Return one line that shows as typed."""
    return re.sub(r"[\\`*\[\]<&~$]|(?<!\w)_|_(?!\w)|#$", r"\\\g<0>", one_line(text, 1000))


def bullets(items: Sequence[str]) -> str:
    # A file named "1. Scope.pdf" must not start a list of its own.
    return "\n".join("- " + re.sub(r"^(\d*)([-+>#.)])", r"\1\\\2", plain(item)) for item in items)


def code(text: str) -> str:
    line = one_line(text, 1000) or " "  # two backticks in a row would open a longer span
    return f"{backticks(line, 1)} {line} {backticks(line, 1)}" if "`" in line else f"`{line}`"


def quoted(text: str) -> str:
    quote = "\n".join(f"> {line}".rstrip() for line in text.splitlines())
    return quote if _is_contained(quote, lambda _level, _title: False) else fenced(text, "text")


def exact(markdown: str, own_headings: re.Pattern[str]) -> str:
    """Return Markdown unchanged: in a fence, if it is not harmless or has a heading like one of the export's own."""
    contained = _is_contained(markdown, lambda level, title: level > 2 or not own_headings.match(title))
    return markdown if contained else fenced(markdown, "markdown")


def readable(markdown: str, *, below: int) -> str:
    """Return Markdown to go under a heading of level `below`, with its own headings lower and its HTML as text."""
    lines = clean(markdown).split("\n")
    tokens = _parser(html=False).parse("\n".join(lines) + "\n")
    in_code = {at for token in tokens if token.type in ("fence", "code_block") for at in range(*token.map or (0, 0))}
    lines = [line if at in in_code else _CODE_OR_OPENER.sub(_escaped, line) for at, line in enumerate(lines)]
    headings = [token for token in tokens if token.type == "heading_open"]
    drop = max([0, *(below + 1 - int(heading.tag[1]) for heading in headings)])
    for heading in headings:
        (start, end), marks = heading.map or (0, 0), "#" * min(6, int(heading.tag[1]) + drop)
        if heading.markup.startswith("#"):
            lines[start] = lines[start].replace(heading.markup, marks, 1)
        elif heading.level == 0:  # underlined
            lines[start:end] = [f"{marks} {' '.join(lines[start : end - 1])}", *[""] * (end - start - 1)]
    text = "\n".join(lines).strip("\n")
    closer = f"\n{tokens[-1].markup}" if tokens and tokens[-1].type == "fence" else ""
    contained = (each for each in (text, text + closer) if _is_contained(each, lambda level, _: level > below))
    return next(contained, fenced(markdown, "markdown"))


def _escaped(found: re.Match[str]) -> str:
    return f"\\{found[2]}" if found[2] else found[0]


def _is_contained(markdown: str, allows_heading: Callable[[int, str], bool]) -> bool:
    definitions: dict[str, Any] = {}
    # Whatever it leaves open would swallow the heading that follows.
    tokens = _parser(html=True).parse(f"{markdown}\n\n# next", definitions)
    if len(tokens) < 3 or (tokens[-3].type, tokens[-2].content) != ("heading_open", "next") or definitions:
        return False
    for opener, inline in pairwise(tokens[:-3]):
        if opener.type == "heading_open":
            title = "".join(part.content for part in inline.children or ())
            if not allows_heading(int(opener.tag[1]), clean(title).strip()):
                return False
    return all(map(_is_harmless, _flattened(tokens[:-3])))


def _flattened(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from token.children or ()


def _is_harmless(token: Token) -> bool:
    match token.type:
        case "html_block" | "image":
            return False
        case "html_inline":
            return bool(_LINE_BREAK.fullmatch(token.content))
        case "link_open":
            return bool(_HARMLESS_ADDRESS.match(str(token.attrs["href"])))
    return token.level < _MAX_NESTING - 1  # the parser does not look deeper


@cache
def _parser(*, html: bool) -> MarkdownIt:
    parser = MarkdownIt("gfm-like", {"html": html, "linkify": False, "maxNesting": _MAX_NESTING})
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # as the most trusting viewer does
    return ready_for_threads(parser)
