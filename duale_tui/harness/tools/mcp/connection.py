"""How to reach one MCP server, and what it is allowed."""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Literal, Self
from urllib.parse import parse_qsl

from duale_tui.sdk.errors import DualeError, UsageError
from duale_tui.text.redaction import secrets_among, without

_VARIABLE = re.compile(r"\$\{env:(\w+)(?::-([^}]*))?\}")


class UnavailableError(DualeError):
    """The server cannot be started or reached, so nothing was sent to it."""


class SessionEndedError(UnavailableError):
    """The server had died or ended the session before the request came, so nothing ran."""


@dataclass(frozen=True, slots=True)
class Connection:
    """Either `command`, which is started and spoken to over stdio, or `url`, for streamable HTTP."""

    name: str
    command: str | None = None
    args: Sequence[str] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    enabled: bool = True
    confirm: bool | Literal["changes"] = "changes"
    allow: tuple[str, ...] = ()
    """Globs over the server's own names for its Tools: those that run unasked, whatever `confirm` says."""
    deny: tuple[str, ...] = ()
    """Those that never run."""
    timeout_seconds: float = 60
    secrets: Sequence[str] = field(default=(), repr=False)
    """Those that `with_variables` filled in, wherever they went."""

    def __post_init__(self) -> None:
        fault = self._fault()
        if fault:
            raise UsageError(f"The MCP Connection {self.name[:40]!r} {fault}")

    def _fault(self) -> str | None:
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,32}", self.name):
            return "needs a name of 1 to 32 ASCII letters, digits, hyphens or underscores."
        if bool(self.command) == bool(self.url):
            return "needs either a command or a url, and not both."
        if self.url and not re.match(r"https?://[^/]|\$\{env:", self.url):
            return "needs a url that starts with http:// or https://."
        if (self.url and (self.args or self.env)) or (self.command and self.headers):
            return "has a setting that would be ignored: args and env go with command, and headers with url."
        if not all(text.isascii() and text.isprintable() for header in self.headers.items() for text in header):
            return "has a header with a line break or a character that is not ASCII."
        return None

    def denies(self, *names: str) -> bool:
        return any(fnmatchcase(name, pattern) for name in names for pattern in self.deny)

    def allows(self, *names: str) -> bool:
        return any(fnmatchcase(name, pattern) for name in names for pattern in self.allow)

    @property
    def provider(self) -> str:
        """What a saved approval is tied to, so that it lapses if the name comes to mean another server."""
        address = [self.command, [*self.args], dict(self.env), self.url, dict(self.headers), self.confirm]
        return f"mcp:{self.name}:{hashlib.sha256(json.dumps(address, sort_keys=True).encode()).hexdigest()[:16]}"

    def with_variables(self) -> Self:
        """Fill in each `${env:NAME}` and `${env:NAME:-default}`, or raise `UnavailableError`."""
        used: dict[str, str] = {}

        def value(match: re.Match[str]) -> str:
            name, default = match.groups()
            found = os.environ.get(name, "").strip() or default
            if found is None:
                raise UnavailableError(f"The MCP server {self.name} needs the variable {name}, which is not set.")
            used[name] = found
            return found

        def filled(text: str) -> str:
            return _VARIABLE.sub(value, text)

        try:
            return replace(
                self,
                command=self.command and filled(self.command),
                args=[*map(filled, self.args)],
                env={name: filled(text) for name, text in self.env.items()},
                url=self.url and filled(self.url),
                headers={name: filled(text).strip() for name, text in self.headers.items()},
                secrets=secrets_among(used.items()),
            )
        except UsageError as error:
            raise UnavailableError(str(error)) from None

    def without_secrets(self, text: str) -> str:
        """Return what the server said, without any credential of this Connection that it repeats."""
        flags = [(flag, value) for flag, value in pairwise(self.args) if flag.startswith("-") and "=" not in flag]
        flags += [(name, value) for name, _, value in (argument.partition("=") for argument in self.args)]
        named = [*self.env.items(), *self.headers.items(), *parse_qsl((self.url or "").partition("?")[2]), *flags]
        return without([*self.secrets, *secrets_among(named)], text)
