"""Emphasis, code and links inside one block, by markdown-it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from duale_tui.text.cleaning import clean
from duale_tui.text.markdown import answer_parser
from duale_tui.ui.text.runs import Roles, Run, text_of

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MAX_BRACKET_NESTING = 8
"""Brackets inside one another in a link's text. The parser's time grows with it; past it they show as typed."""

_MARKUP = re.compile(r"[\n\\`*_~\[<&]|://")
_LABEL = re.compile(r"\[([^\[\]]+)\]")
_WEB_ADDRESS = re.compile(r"https?://[^/?#]", re.IGNORECASE)
_BREAKS = {"softbreak": " ", "hardbreak": "\n"}


def inline_runs(source: str, references: Mapping[str, str], roles: Roles = ()) -> list[Run]:
    source = source.strip(" \t\n")
    if not _MARKUP.search(source):
        return [Run(source, roles)]
    from markdown_it.common.utils import normalizeReference

    labels = map(normalizeReference, _LABEL.findall(source))
    return [*_parsed(source, tuple((label, references[label]) for label in labels if label in references), roles)]


@lru_cache(maxsize=512)  # what four panes show, so that a new width only wraps it again
def _parsed(source: str, references: tuple[tuple[str, str], ...], roles: Roles) -> Sequence[Run]:
    parser = _parser(linkify="://" in source)
    used = {label: {"href": parser.normalizeLink(address), "title": ""} for label, address in references}
    return token_runs(parser.parseInline(source, {"references": used})[0].children or [], roles)


def token_runs(tokens: Sequence["Token"], roles: Roles = ()) -> list[Run]:
    """Return the runs for markdown-it's inline tokens."""
    runs: list[Run] = []
    opened: list[tuple[Token, int]] = []
    for token in tokens:
        if token.nesting > 0:
            opened.append((token, len(runs)))
            roles += (token.tag,) if token.tag != "a" else ()
        elif token.nesting < 0:
            opener, start = opened.pop()
            if token.tag == "a":
                runs[start:] = _link(runs[start:], opener, roles)
            else:
                roles = roles[:-1]
        elif token.type == "image":
            caption = token_runs(token.children or [], roles)
            runs += [Run("Image: ", (*roles, "muted")), *_link(caption, token, roles)]
        else:
            # An entity such as `&#x202E;` can spell a character that was cleaned out of the source.
            text = _BREAKS.get(token.type) or clean(token.content)
            runs.append(Run(text, (*roles, "code") if token.type == "code_inline" else roles))
    return runs


def _link(label: list[Run], token: "Token", roles: Roles) -> Iterator[Run]:
    """Yield a link with its address in sight, so that its text cannot pass it off as another."""
    address = str(token.attrs.get("href") or token.attrs.get("src") or "")
    url = address if _WEB_ADDRESS.match(address) else ""
    for run in label:
        yield Run(run.text, (*run.roles, "link"), url) if url else run
    if address and token.info != "auto" and text_of(label) != address:
        yield Run(" (", (*roles, "muted"))
        yield Run(address, (*roles, "muted"), url)
        yield Run(")", (*roles, "muted"))
    if title := token.attrs.get("title"):
        yield Run(f' "{clean(str(title))}"', (*roles, "muted"))


@cache
def _parser(*, linkify: bool) -> "MarkdownIt":
    return answer_parser(linkify=linkify, max_nesting=MAX_BRACKET_NESTING)
