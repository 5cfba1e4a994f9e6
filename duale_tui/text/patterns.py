"""A schema's regular expressions are JavaScript's, which forgives more than the validator's engine does."""

import re

_TOKEN = re.compile(r"\\[pPu]\{[^}]*\}|\\k<\w+>|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\c[A-Za-z]|\\.|.", re.DOTALL)
_PIECE = re.compile(
    rf"\[(?P<negation>\^?)(?P<members>(?:\\.|[^\]\\])*)\]|(?P<repeat>\{{\d+(?:,\d*)?\}})|{_TOKEN.pattern}", re.DOTALL
)
_SHORTHAND = re.compile(r"\\([dDsSwW]|[pP]\{.*)")
_ANY, _NONE = r"[\s\S]", r"[^\s\S]"


def strict_pattern(pattern: str) -> str:
    """Return a pattern that means what `pattern` means in JavaScript, with nothing left to forgive."""
    return _PIECE.sub(_piece, pattern)


def _piece(match: re.Match[str]) -> str:
    if match["members"] == "":
        return _ANY if match["negation"] else _NONE
    if match["members"]:
        return f"[{match['negation']}{_members(_TOKEN.findall(match['members']))}]"
    if match["repeat"]:
        return match["repeat"]
    return "\\" + match[0] if match[0] in "{}" else _without_idle_escape(match[0])


def _members(tokens: list[str]) -> str:
    """A hyphen makes a range only between two characters. Beside a shorthand, as in `[\\w-.]`, it is itself."""
    members, place = [], 0
    while place < len(tokens):
        span = tokens[place : place + 3]
        if len(span) == 3 and span[1] == "-":
            is_range = not any(_SHORTHAND.fullmatch(token) for token in span)
            members += [_member(span[0]), "-" if is_range else r"\-", _member(span[2])]
            place += 3
        else:
            members.append(_member(span[0]))
            place += 1
    return "".join(members)


def _member(token: str) -> str:
    return r"\-" if token == "-" else _without_idle_escape(token)


def _without_idle_escape(token: str) -> str:
    """JavaScript reads `\\<` and `\\é` as the characters. The engine takes one for a boundary and refuses the other."""
    is_idle = len(token) == 2 and (token[1] in "<>" or not token.isascii())
    return token[1] if is_idle else token
