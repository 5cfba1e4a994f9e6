"""The text of one block as styled runs: emphasis and links by markdown-it, and code by Pygments."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference
from markdown_it.token import Token
from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name

from duale_tui.text.cleaning import clean
from duale_tui.text.markdown import answer_parser
from duale_tui.ui.text.runs import Roles, Run, text_of

MAX_BRACKET_NESTING = 8
"""Brackets inside one another in a link's text. The parser's time grows with it; past it they show as typed."""

_MARKUP = re.compile(r"[\n\\`*_~\[<&]|://")
_LABEL = re.compile(r"\[([^\[\]]+)\]")
_WEB_ADDRESS = re.compile(r"https?://[^/?#]", re.IGNORECASE)
_BREAKS = {"softbreak": " ", "hardbreak": "\n"}

_LANGUAGE = re.compile(r"[\w+#-]*")
_NICKNAMES = {"yml": "yaml", "jsonc": "json", "txt": "text"}
_CODE_ROLES: dict[tuple[str, ...], str] = {
    ("Comment",): "comment",
    ("Keyword",): "keyword",
    ("Keyword", "Constant"): "number",
    ("Operator", "Word"): "keyword",
    ("Literal", "String"): "string",
    ("Literal", "Number"): "number",
    ("Name", "Attribute"): "name",
    ("Name", "Builtin"): "name",
    ("Name", "Class"): "name",
    ("Name", "Decorator"): "name",
    ("Name", "Function"): "name",
    ("Name", "Tag"): "keyword",
    ("Generic", "Deleted"): "deleted",
    ("Generic", "Inserted"): "string",
    ("Generic", "Heading"): "keyword",
    ("Generic", "Subheading"): "keyword",
    ("Generic", "Prompt"): "comment",
}


def inline_runs(source: str, references: Mapping[str, str], roles: Roles = ()) -> list[Run]:
    source = source.strip(" \t\n")
    if not _MARKUP.search(source):
        return [Run(source, roles)]
    return [*_parsed(source, references_in(source, references), roles)]


def references_in(source: str, references: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Return the label and the address of each link definition that `source` may use."""
    labels = map(normalizeReference, _LABEL.findall(source)) if references else ()
    return tuple((label, references[label]) for label in labels if label in references)


@lru_cache(maxsize=512)  # what four panes show, so that a new width only wraps it again
def _parsed(source: str, references: tuple[tuple[str, str], ...], roles: Roles) -> Sequence[Run]:
    parser = _parser(linkify="://" in source)
    used = {label: {"href": parser.normalizeLink(address), "title": ""} for label, address in references}
    return _token_runs(parser.parseInline(source, {"references": used})[0].children or [], roles)


def _token_runs(tokens: Sequence[Token], roles: Roles = ()) -> list[Run]:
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
            caption = _token_runs(token.children or [], roles)
            runs += [Run("Image: ", (*roles, "muted")), *_link(caption, token, roles)]
        else:
            # An entity such as `&#x202E;` can spell a character that was cleaned out of the source.
            text = _BREAKS.get(token.type) or clean(token.content)
            runs.append(Run(text, (*roles, "code") if token.type == "code_inline" else roles))
    return runs


def _link(label: list[Run], token: Token, roles: Roles) -> Iterator[Run]:
    """Yield a link with its address in sight, so that its text cannot pass it off as another."""
    address = str(token.attrs.get("href") or token.attrs.get("src") or "")
    url = address if _WEB_ADDRESS.match(address) else ""
    for run in label:
        yield Run(run.text, (*run.roles, "link"), url) if url else run
    if address and token.info != "auto" and text_of(label) != address:
        yield Run(" (", (*roles, "muted"))
        yield Run(address, (*roles, "muted"), url)
        yield Run(")", (*roles, "muted"))
    title = token.attrs.get("title")
    if title:
        yield Run(f' "{clean(str(title))}"', (*roles, "muted"))


@cache
def _parser(*, linkify: bool) -> MarkdownIt:
    return answer_parser(linkify=linkify, max_nesting=MAX_BRACKET_NESTING)


@lru_cache(maxsize=64)  # what four panes show, so that a new width only wraps it again
def code_runs(code: str, info: str, roles: Roles = ()) -> Sequence[Run]:
    """Return `code` highlighted as the language that `info` starts with, or plain if that is unknown."""
    language = _LANGUAGE.findall(info.lower())[0]
    language = _NICKNAMES.get(language, language)
    if language in _languages():
        # Many lexers expect every line to end.
        tokens = _lexer(language).get_tokens_unprocessed(code + "\n")
        runs = [
            Run("".join([text for _, _, text in group]), roles + role)
            for role, group in groupby(tokens, lambda token: _role(token[1]))
        ]
        runs = [run for run in runs if run.text]
        # A few lexers rewrite or skip what they cannot read.
        if text_of(runs) == code + "\n":
            return [*runs[:-1], runs[-1].part(0, -1)]
    return [Run(code, roles)]


@cache
def _role(token_type: tuple[str, ...]) -> Roles:
    role = _CODE_ROLES.get(token_type[:2]) or _CODE_ROLES.get(token_type[:1])
    return (role,) if role else ()


@cache
def _languages() -> frozenset[str]:
    """Return the built-in names. Asking Pygments for any other makes it search every installed package."""
    return frozenset(alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases)


@cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language)
