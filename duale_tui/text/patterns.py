"""A schema's regular expressions are JavaScript's, which forgives more than the validator's engine does."""

import re

_TOKEN = re.compile(r"\\[pPu]\{[^}]*\}|\\k<\w+>|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\c[A-Za-z]|\\.|.", re.DOTALL)
_PIECE = re.compile(
    rf"\[(?P<negation>\^?)(?P<members>(?:\\.|[^\]\\])*)\]|(?P<repeat>\{{\d+(?:,\d*)?\}})|{_TOKEN.pattern}", re.DOTALL
)
_MEMBER = re.compile(rf"({_TOKEN.pattern})(?:-({_TOKEN.pattern}))?", re.DOTALL)
_SHORTHAND = re.compile(r"\\([dDsSwW]|[pP]\{.*)")
_ANY, _NONE = r"[\s\S]", r"[^\s\S]"


def strict_pattern(pattern: str) -> str:
    """Return a pattern that means what `pattern` means in JavaScript, with nothing left to forgive."""
    return _PIECE.sub(_piece, pattern)


def _piece(match: re.Match[str]) -> str:
    if match["members"] == "":
        return _ANY if match["negation"] else _NONE
    if match["members"]:
        return f"[{match['negation']}{_MEMBER.sub(_member, match['members'])}]"
    if match["repeat"]:
        return match["repeat"]
    return "\\" + match[0] if match[0] in "{}" else _without_idle_escape(match[0])


def _member(match: re.Match[str]) -> str:
    """A hyphen makes a range only between two characters. Beside a shorthand, as in `[\\w-.]`, it is itself."""
    ends = [r"\-" if end == "-" else _without_idle_escape(end) for end in match.groups() if end]
    return (r"\-" if any(map(_SHORTHAND.fullmatch, ends)) else "-").join(ends)


def _without_idle_escape(token: str) -> str:
    """JavaScript reads `\\<` and `\\é` as the characters. The engine takes one for a boundary and refuses the other."""
    is_idle = len(token) == 2 and (token[1] in "<>" or not token.isascii())
    return token[1] if is_idle else token
