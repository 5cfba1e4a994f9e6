"""Flags, the environment and config.toml as one typed value. Flags beat the environment, which beats the file."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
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
    ValidationError,
    model_validator,
)

MAX_CONFIG_CHARACTERS = 1_000_000

_VENDOR_VARIABLES = {
    "token": "DUALEAI_TOKEN",
    "endpoint": "DUALEAI_ENDPOINT",
    "tenant_id": "DUALEAI_TENANT_ID",
    "agent_id": "DUALEAI_AGENT_ID",
}
_TABLES = ("keys", "grants", "mcp")
_SECRETS = ("token", "model_key")
_PATHS = ("data_dir", "library", "tools")
_KINDS = {
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "string_type": "text, in quotes",
    "string_unicode": "UTF-8 text",
    "tuple_type": 'a list, such as ["a", "b"]',
    "dict_type": "a table",
    "model_type": "a table",
}


class SettingsError(Exception):
    """A setting cannot be used. The message says where it came from and what is allowed."""


def _address(url: str) -> str:
    # An address is stored with each Task and shown on screen, so it must hold no secret.
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its words would repeat the address
        sound = False
    if not sound or not url.isprintable() or any(mark in url for mark in "@?# "):
        raise ValueError("should be an http:// or https:// address with no credentials or query")
    return url.rstrip("/")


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
    confirm: bool = False
    deny: _Strings = ()
    timeout: float = Field(60, gt=0, le=3600, description="a number of seconds above 0, up to 3600")

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("should have either command or url")
        return self


class Settings(_Table):
    backend: Literal["mock", "local", "live"] = Field("mock", description="mock, local or live")
    data_dir: _Path = Field(default_factory=lambda: platformdirs.user_data_path("duale-tui"))
    library: _Path | None = None
    identity: str = Field("default", min_length=1, max_length=128, description="text of 1 to 128 characters")
    model: str | None = None
    model_url: _Address = "http://127.0.0.1:11434/v1"
    model_key: _Secret | None = None
    context_tokens: int = Field(8192, ge=2048, le=10_000_000, description="a whole number from 2048 to 10000000")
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

    sources: dict[str, str] = Field(default_factory=dict)
    """Where each value that is not a default came from, for messages."""

    def from_flag(self, name: str) -> bool:
        return self.sources.get(name, "").startswith("--")

    def fault(self, name: str, complaint: str) -> SettingsError:
        return SettingsError(f"{self.sources.get(name, name)}: {complaint}")


_FILE_KEYS = [name for name in Settings.model_fields if name not in (*_SECRETS, "sources")]


def config_path() -> Path:
    chosen = os.environ.get("DUALE_TUI_CONFIG")
    return _absolute(chosen) if chosen else platformdirs.user_config_path("duale-tui") / "config.toml"


def load_settings(flags: Mapping[str, object]) -> Settings:
    """Merge the three sources. A flag that is None was not given."""
    path = config_path()
    values = _read_file(path)
    sources = {name: f"{path}: {name}" for name in values}
    # TOML has types, so `pace = true` is a mistake. Flags and variables are all text, and have to be converted.
    _validate(values, sources, strict=None)
    for name in (*_SECRETS, *_FILE_KEYS):
        variable = _variable(name)
        if name not in _TABLES and (value := os.environ.get(variable, "").strip()):
            values[name], sources[name] = value, variable
        if flags.get(name) is not None:
            values[name], sources[name] = flags[name], "--" + name.replace("_", "-")
    if "token" in values:
        values.setdefault("backend", "live")
    return _validate(values, sources, strict=False)


def _validate(values: dict[str, Any], sources: dict[str, str], *, strict: bool | None) -> Settings:
    try:
        return Settings.model_validate({**values, "sources": sources}, strict=strict)
    except ValidationError as error:
        raise SettingsError(_complaint(error, sources)) from None


def _variable(name: str) -> str:
    return _VENDOR_VARIABLES.get(name, f"DUALE_TUI_{name.upper()}")


def _read_file(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CONFIG_CHARACTERS + 1)
        if len(text) > MAX_CONFIG_CHARACTERS:
            raise SettingsError(f"{path} is longer than {MAX_CONFIG_CHARACTERS:,} characters.")
        values = tomllib.loads(text)
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not os.environ.get("DUALE_TUI_CONFIG"):
            return {}
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from None
    for name, value in values.items():
        if name in _SECRETS:
            raise SettingsError(f"{path}: {name} is a secret and is not read from a file. Set {_variable(name)}.")
        if name not in _FILE_KEYS:
            raise SettingsError(f"{path}: {name} is not a setting. Allowed: {', '.join(_FILE_KEYS)}.")
        if name in _PATHS and isinstance(value, str) and value and not value.startswith("~"):
            values[name] = path.parent / value
    return values


def _complaint(error: ValidationError, sources: dict[str, str]) -> str:
    fault = error.errors()[0]
    name, *inner = map(str, fault["loc"])
    where = ".".join([sources[name], *inner])
    tables: dict[str, type[_Table]] = {"mcp": McpSettings, "grants": GrantSettings}
    fields, key = (
        (tables[name].model_fields, inner[1]) if name in tables and inner[1:] else (Settings.model_fields, name)
    )
    if key not in fields:
        return f"{where} is not a setting. Allowed: {', '.join(fields)}."
    if allowed := fields[key].description or _KINDS.get(fault["type"]):
        return f"{where} should be {allowed}."
    return f"{where} {fault['msg'].removeprefix('Input ').removeprefix('Value error, ')}."
