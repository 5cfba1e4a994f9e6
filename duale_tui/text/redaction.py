"""Takes credentials out of what a user's code or an MCP server says, before anyone reads or stores it."""

import re
from collections.abc import Iterable

HIDDEN = "[secret]"

_SHORTEST_SECRET = 8
_WORDS = "KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH(?!OR(?!IZ))|COOKIE"
_SECRET_NAME = re.compile(_WORDS, re.IGNORECASE)
_SPELLED_OUT = re.compile(
    rf"""(?:{_WORDS})\w{{0,20}}["']?\s?[=:]\s?["'](?P<quoted>[^"'\s]{{8,}})["']  # api_key="…"
    | [?&][\w-]{{0,40}}(?:{_WORDS})[\w-]{{0,20}}=(?P<query>[^&"'\s{{]{{8,}})
    | Bearer\ (?P<bearer>[\w.~+/=-]{{8,}})
    | ://[^/:@\s]{{0,100}}:(?P<password>[^/@\s{{]{{1,200}})@""",
    re.IGNORECASE | re.VERBOSE,
)


def secrets_among(named: Iterable[tuple[str, object]]) -> list[str]:
    """Return the values whose names suggest a credential, such as those of `API_KEY` and `Authorization`."""
    values = [value.strip() for name, value in named if isinstance(value, str) and _SECRET_NAME.search(name)]
    tokens = [value.rpartition(" ")[2] for value in values]  # of "Bearer token"
    lines = [line.strip() for value in values if "\n" in value for line in value.splitlines()]  # as a log is read
    return [secret for secret in (*values, *tokens, *lines) if len(secret) >= _SHORTEST_SECRET]


def without(secrets: Iterable[str], text: str) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def without_spelled_out(text: str) -> str:
    """Hide what the text itself marks as a credential, as in `token="…"` or a URL with a password."""

    def hide(match: re.Match[str]) -> str:
        start, end = match.span(match.lastgroup or 0)
        return text[match.start() : start] + HIDDEN + text[end : match.end()]

    return _SPELLED_OUT.sub(hide, text)
