"""Code as runs, by Pygments."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING

from duale_tui.ui.text.runs import Roles, Run, text_of

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_LANGUAGE = re.compile(r"[\w+#-]*")
_NICKNAMES = {"yml": "yaml", "jsonc": "json", "txt": "text"}
_ROLES: dict[tuple[str, ...], str] = {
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
    role = _ROLES.get(token_type[:2]) or _ROLES.get(token_type[:1])
    return (role,) if role else ()


@cache
def _languages() -> frozenset[str]:
    """Return the built-in names. Asking Pygments for any other makes it search every installed package."""
    from pygments.lexers import get_all_lexers

    return frozenset(alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases)


@cache
def _lexer(language: str) -> "Lexer":
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(language)
