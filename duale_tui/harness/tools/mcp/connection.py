"""How to reach one MCP server, and what it is allowed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import parse_qsl

from duale_tui.sdk.errors import UsageError

MAX_TIMEOUT = 3600
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|COOKIE", re.IGNORECASE)
_SHORTEST_SECRET = 8


class UnavailableError(Exception):
    """The server cannot be started or reached, so nothing was sent to it."""


@dataclass(frozen=True, slots=True)
class Connection:
    """Either `command`, which is started and spoken to over stdio, or `url`, for streamable HTTP."""

    name: str
    command: str | None = None
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    enabled: bool = True
    confirm: bool = False
    deny: tuple[str, ...] = ()
    """Globs over the server's own names for its Tools."""
    timeout_seconds: float = 60

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise UsageError(f"The MCP Connection {self.name[:40]!r} {fault}")

    def _fault(self) -> str | None:
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,32}", self.name):
            return "needs a name of 1 to 32 ASCII letters, digits, hyphens or underscores."
        if bool(self.command) == bool(self.url):
            return "needs either a command or a url, and not both."
        if self.url and not re.match(r"https?://[^/]", self.url):
            return "needs a url that starts with http:// or https://."
        if (self.url and (self.args or self.env)) or (self.command and self.headers):
            return "has a setting that would be ignored: args and env go with command, and headers with url."
        if not all(text.isascii() and text.isprintable() for header in self.headers.items() for text in header):
            return "has a header with a line break or a character that is not ASCII."
        if not 0 < self.timeout_seconds <= MAX_TIMEOUT:
            return f"needs a timeout above 0 and at most {MAX_TIMEOUT:,} seconds."
        return None

    def denies(self, *names: str) -> bool:
        return any(fnmatchcase(name, pattern) for name in names for pattern in self.deny)

    def without_secrets(self, text: str) -> str:
        """Return what the server said, without any credential of this Connection that it repeats."""
        named = [*self.env.items(), *self.headers.items(), *parse_qsl((self.url or "").partition("?")[2])]
        values = [value for name, value in named if _SECRET_NAME.search(name)]
        # The last word too, for the token of "Bearer token".
        for secret in [*values, *(value.rpartition(" ")[2] for value in values)]:
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[secret]")
        return text
