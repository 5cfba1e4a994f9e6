"""What can be set, which values are allowed, and what follows from them. `loading.py` finds the values."""

import json
import os
import re
import unicodedata
from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    Strict,
    model_validator,
)

from duale_tui.sdk.deadlines import Deadline, deadline_instant, parse_deadline
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.origin import BackendName, Origin, Prices

PROFILE_SETTINGS = (
    "backend",
    "model",
    "model_url",
    "library",
    "identity",
    "context_tokens",
    "token_limit",
    "instructions",
)

*_OTHER_BACKENDS, _LAST_BACKEND = get_args(BackendName)
_BACKEND_CHOICES = f"{', '.join(_OTHER_BACKENDS)} or {_LAST_BACKEND}"
_OUR_REQUEST_FIELDS = ("model", "messages", "tools", "stream")
_VARIABLE_NAME = r"^([A-Z_][A-Z0-9_]{0,127}|[A-Za-z_][A-Za-z0-9_]{0,23})$"
"""A long name must be in capitals. Otherwise it may be a pasted key, which messages would then repeat."""


class SettingsError(UsageError):
    """A setting cannot be used. The message says where it came from and what is allowed."""


def _address(url: str) -> str:
    # An address is stored with each Task and shown on screen, so it must hold no secret.
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message would show the address
        sound = False
    if not sound or not url.isprintable() or any(mark in url for mark in "@?# "):
        raise ValueError("should be an http:// or https:// address with no credentials or query")
    return url.rstrip("/")


def model_address(url: str) -> str:
    """Return the address before `/chat/completions`. Providers' consoles often show it with that ending."""
    address, mark, query = url.partition("?")
    # Azure's deployments need `?api-version=`, which is the one query known to hold no secret.
    if not re.fullmatch(r"api-version=[A-Za-z0-9.-]{1,40}", query):
        address, mark, query = url, "", ""
    return _address(address).removesuffix("/chat/completions") + mark + query


def _encoding(name: str) -> str:
    try:
        "a".encode(name)  # unlike codecs.lookup, this refuses codecs that are not for text, such as "zip"
    except LookupError:
        raise ValueError("is not a text encoding") from None
    return name


def _request_fields(fields: dict[str, Any]) -> dict[str, Any]:
    ours = [name for name in _OUR_REQUEST_FIELDS if name in fields]
    if ours:
        raise ValueError(f"cannot set {ours[0]}, which the application fills in")
    try:
        json.dumps(fields, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("should hold only what JSON can, so no dates, inf or nan") from None
    return fields


def _confirmation(value: object) -> object:
    if not isinstance(value, bool) and value != "changes":  # a union would also take 1 for true
        raise ValueError("is not a choice")
    return value


def _absolute(path: str | Path) -> Path:
    # Path's own methods raise for an unknown user and for a loop of links.
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


def _path(value: object) -> Path:
    if not isinstance(value, str | Path):
        raise ValueError("should be a path, in quotes")
    if value == "":
        raise ValueError("is empty, and should be a path")
    if any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in str(value)):
        raise ValueError("should be a path in UTF-8, with no NUL")
    return _absolute(value)


_Address = Annotated[str, AfterValidator(_address)]
_ModelAddress = Annotated[str, AfterValidator(model_address)]
_Identity = Annotated[str, Field(min_length=1, max_length=128)]
_ContextTokens = Annotated[int, Field(ge=2048, le=10_000_000)]
_Instructions = Annotated[str, Field(max_length=20_000)]
_Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Path = Annotated[Path, BeforeValidator(_path)]
_Strings = Annotated[tuple[str, ...], Strict(False)]
_Secret = Annotated[SecretStr, Strict(False)]


def _undotted(table: object) -> object:
    """TOML reads `task.stop = "x"` as a table within a table, and nobody means that in a keymap."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, object] = {}
    for name, value in table.items():
        flat |= {f"{name}.{inner}": keys for inner, keys in value.items()} if isinstance(value, dict) else {name: value}
    return flat


class _Table(BaseModel):
    """A field's description says what is allowed, where its type alone does not."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True, hide_input_in_errors=True)


class GrantSettings(_Table):
    allow: _Strings = ()
    deny: _Strings = ()


class McpSettings(_Table):
    command: str | None = None
    args: _Strings = ()
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    url: str | None = Field(None, repr=False)
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    enabled: bool = True
    confirm: Annotated[bool | Literal["changes"], BeforeValidator(_confirmation)] = Field(
        "changes", description='true, false or "changes"'
    )
    allow: _Strings = ()
    deny: _Strings = ()
    timeout: float = Field(60, gt=0, le=3600, description="a number of seconds above 0, up to 3600")

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("should have either command or url")
        return self


class Profile(_Table):
    """A named choice of model and Library. What it leaves out comes from the other settings."""

    backend: BackendName | None = Field(None, description=_BACKEND_CHOICES)
    model: str | None = None
    model_url: _ModelAddress | None = None
    library: _Path | None = None
    identity: _Identity | None = Field(None, description="text of 1 to 128 characters")
    context_tokens: _ContextTokens | None = Field(None, description="a whole number from 2048 to 10000000")
    key_variable: str | None = Field(
        None, pattern=_VARIABLE_NAME, repr=False, description="the name of an environment variable, not the key itself"
    )
    extra_body: Annotated[dict[str, Any], AfterValidator(_request_fields)] = Field(default_factory=dict, repr=False)
    input_price: _Price | None = Field(None, description="the price of a million input tokens, 0 or more")
    output_price: _Price | None = Field(None, description="the price of a million output tokens, 0 or more")
    currency: str = Field("USD", min_length=1, max_length=8, description='a code or sign, such as "EUR"')
    token_limit: int | None = Field(None, ge=1, description="a whole number above 0")
    instructions: _Instructions | None = Field(None, description="text of up to 20,000 characters")

    @model_validator(mode="after")
    def _both_prices(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("should have both input_price and output_price, or neither")
        return self

    def describes(self, origin: Origin) -> bool:
        """Whether its prices and context size hold there. A flag or the picker may have chosen another model."""
        same = self.model in (None, origin.model) and self.model_url in (None, origin.endpoint)
        return same and origin.backend != "mock"

    @property
    def prices(self) -> Prices | None:
        if self.input_price is None or self.output_price is None:
            return None
        return Prices(self.input_price, self.output_price, self.currency)

    @property
    def overrides(self) -> dict[str, Any]:
        """The settings that this profile replaces."""
        given = {name: getattr(self, name) for name in PROFILE_SETTINGS if getattr(self, name) is not None}
        return {"backend": "local"} | given if self.model or self.model_url else given


class Settings(_Table):
    backend: BackendName = Field("mock", description=_BACKEND_CHOICES)
    data_dir: _Path = Field(default_factory=lambda: platformdirs.user_data_path("duale-tui"))
    profile: str | None = None
    library: _Path | None = None
    identity: _Identity = Field("default", description="text of 1 to 128 characters")
    model: str | None = None
    model_url: _ModelAddress = "http://127.0.0.1:11434/v1"
    model_key: _Secret | None = None
    context_tokens: _ContextTokens | None = Field(None, description="a whole number from 2048 to 10000000")
    token_limit: int = Field(1_000_000, ge=1, description="a whole number above 0")
    instructions: _Instructions = Field("", description="text of up to 20,000 characters")
    search_first: bool = True
    text_encoding: Annotated[str, AfterValidator(_encoding)] = Field(
        "cp1252", description='the name of a text encoding, such as "cp1252" or "shift_jis"'
    )
    ocr_languages: str | None = Field(
        None, pattern=r"^\w[\w/]*(\+\w[\w/]*)*$", description='Tesseract\'s names of languages, such as "deu+eng"'
    )
    tools: _Path | None = None
    pace: float = Field(1, ge=0, le=1000, description="a number from 0 to 1000")
    deadline: str = Field("30m", description='a duration in quotes, such as "30m"')
    max_running: int = Field(16, ge=1, le=1000, description="a whole number from 1 to 1000")
    theme: str | None = None
    bell: bool = True
    token: _Secret | None = None
    endpoint: _Address = "https://api.beta.duale.ai"
    tenant_id: str | None = None
    agent_id: str | None = None
    keys: Annotated[dict[str, str], BeforeValidator(_undotted)] = Field(default_factory=dict)
    grants: dict[str, GrantSettings] = Field(default_factory=dict)
    mcp: dict[str, McpSettings] = Field(default_factory=dict)
    profiles: dict[str, Profile] = Field(default_factory=dict)
    """Shared by every copy of these settings, so that a profile saved in the app is known everywhere at once."""

    sources: dict[str, str] = Field(default_factory=dict)
    """Where each value that is not a default came from, for messages."""
    base: "Settings | None" = Field(None, repr=False)
    """These settings as they were before a profile was applied."""

    def from_flag(self, name: str) -> bool:
        return self.sources.get(name, "").startswith("--")

    def fault(self, name: str, complaint: str) -> SettingsError:
        return SettingsError(f"{self.sources.get(name, name)}: {complaint}")

    def with_profile(self, name: str | None, keep: Collection[str] = ()) -> "Settings":
        """Return the settings under another profile, or under none. The profile replaces all but `keep`."""
        base = self.base or self
        if name is None:
            return base.model_copy(update={"profile": None, "profiles": self.profiles})
        if name not in self.profiles:
            known = f"Choose from: {', '.join(self.profiles)}." if self.profiles else "It has none."
            raise self.fault("profile", f"{config_path()} has no profile {name[:60]!r}. {known}")
        values = {key: value for key, value in self.profiles[name].overrides.items() if key not in keep}
        sources = base.sources | {key: f"{config_path()}: profiles.{name}.{key}" for key in values}
        return base.model_copy(
            update=values | {"profile": name, "profiles": self.profiles, "sources": sources, "base": base}
        )

    def origin(self) -> Origin:
        """Return where new Tasks run."""
        if self.backend == "live":
            return Origin(backend="live", endpoint=self.endpoint, profile=self.profile)
        local = self.backend == "local"
        return Origin(
            backend=self.backend,
            identity=self.identity,
            endpoint=self.model_url if local else None,
            model=self.model if local else None,
            library=str(self.library) if self.library else None,
            profile=self.profile,
        )

    def local_origin(self) -> Origin:
        """Return the identity and the Library whose Grants say which files may be sent to Duale AI."""
        return Origin(backend="mock", identity=self.identity, library=str(self.library) if self.library else None)

    def grants_of(self, identity: str | None) -> GrantSettings:
        """Return an Agent Identity's Grants. A misspelt name would have no limits, so a near miss is refused."""
        name = identity or self.identity
        if name in self.grants:
            return self.grants[name]
        for granted in self.grants:
            if _letters(granted) == _letters(name):
                raise SettingsError(
                    f"The Agent Identity {name!r} has no Grants, but {granted!r} has, in {config_path()}. "
                    "Spell the two alike, or give this one a [grants] section of its own."
                )
        return GrantSettings()

    def for_origin(self, origin: Origin) -> "Settings":
        """Return the settings under the origin's profile, which a stored Task or the picker may have chosen."""
        if origin.profile == self.profile:
            return self
        return self.with_profile(origin.profile if origin.profile in self.profiles else None)

    def prices(self, origin: Origin) -> Prices | None:
        profile = self.profiles.get(origin.profile or "")
        return profile.prices if profile and profile.describes(origin) else None

    def chosen_context_tokens(self, origin: Origin) -> int | None:
        """Return the context size that the user set for the origin's model, or None to ask its server."""
        profile = self.profiles.get(origin.profile or "")
        if profile and profile.describes(origin):
            return self.for_origin(origin).context_tokens
        return (self.base or self).context_tokens

    def extra_body(self, origin: Origin) -> dict[str, Any]:
        profile = self.profiles.get(origin.profile or "")
        return profile.extra_body if profile and profile.model_url in (None, origin.endpoint) else {}

    def default_deadline(self, now: datetime) -> Deadline:
        """Return the deadline of a Task that is given none, or raise `SettingsError` if it cannot be used `now`."""
        try:
            deadline = parse_deadline(self.deadline)
            deadline_instant(deadline, now)
        except UsageError as error:
            raise self.fault("deadline", str(error)) from None
        return deadline

    def secrets(self) -> list[str]:
        """Return every key and token that these settings name, longest first, for redaction."""
        named = [key_in(profile.key_variable) for profile in self.profiles.values()]
        found = {key.get_secret_value() for key in (self.token, self.model_key, *named) if key}
        return sorted(found, key=len, reverse=True)


def _letters(name: str) -> str:
    """Return a name without its case, width and punctuation."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return "".join(filter(str.isalnum, folded))


def is_variable_name(text: str) -> bool:
    return re.fullmatch(_VARIABLE_NAME, text) is not None


def key_in(variable: str | None) -> SecretStr | None:
    value = os.environ.get(variable, "").strip() if variable else ""
    return SecretStr(value) if value else None


def config_path() -> Path:
    chosen = os.environ.get("DUALE_TUI_CONFIG")
    return _absolute(chosen) if chosen else platformdirs.user_config_path("duale-tui") / "config.toml"
