"""Flags, the environment and config.toml as one typed value. Flags beat the environment, which beats the file."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationError, model_validator

MAX_CONFIG_BYTES = 1_000_000

_VENDOR_VARIABLES = {
    "token": "DUALEAI_TOKEN",
    "endpoint": "DUALEAI_ENDPOINT",
    "tenant_id": "DUALEAI_TENANT_ID",
    "agent_id": "DUALEAI_AGENT_ID",
}
_TABLES = ("keys", "grants", "mcp")
_SECRETS = ("token", "model_key")
_PATHS = ("data_dir", "library", "tools")


class SettingsError(Exception):
    """A setting cannot be used. The message says where it came from and what is allowed."""


def _address(url: str) -> str:
    # An address is stored with each Task and shown on screen, so it must hold no secret.
    if not url.startswith(("http://", "https://")) or any(mark in url for mark in "@?# \t\n"):
        raise ValueError("should be an http:// or https:// address with no credentials or query")
    return url.rstrip("/")


def _absolute(path: Path) -> Path:
    return Path(os.path.expanduser(path)).resolve()  # noqa: PTH111 - Path.expanduser raises for an unknown user


_Address = Annotated[str, AfterValidator(_address)]
_Path = Annotated[Path, AfterValidator(_absolute)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)


class GrantSettings(_Table):
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class McpSettings(_Table):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    url: str | None = Field(None, repr=False)
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    enabled: bool = True
    confirm: bool = False
    deny: tuple[str, ...] = ()
    timeout: float = Field(60, gt=0, le=3600)

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("should have either command or url")
        return self


class Settings(_Table):
    backend: Literal["mock", "local", "live"] = "mock"
    data_dir: _Path = Field(default_factory=lambda: platformdirs.user_data_path("duale-tui"))
    library: _Path | None = None
    identity: str = Field("default", min_length=1, max_length=128)
    model: str | None = None
    model_url: _Address = "http://127.0.0.1:11434/v1"
    model_key: SecretStr | None = None
    context_tokens: int = Field(8192, ge=2048, le=10_000_000)
    tools: _Path | None = None
    pace: float = Field(1, ge=0, le=1000)
    deadline: str = "30m"
    max_running: int = Field(16, ge=1, le=1000)
    theme: str | None = None
    bell: bool = True
    token: SecretStr | None = None
    endpoint: _Address = "https://api.beta.duale.ai"
    tenant_id: str | None = None
    agent_id: str | None = None
    keys: dict[str, str] = Field(default_factory=dict)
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
    return _absolute(Path(chosen)) if chosen else platformdirs.user_config_path("duale-tui") / "config.toml"


def load_settings(flags: Mapping[str, object]) -> Settings:
    """Merge the three sources. A flag that is None was not given."""
    path = config_path()
    values = _read_file(path)
    sources = {name: f"{path}: {name}" for name in values}
    for name in (*_SECRETS, *_FILE_KEYS):
        variable = _variable(name)
        if name not in _TABLES and (value := os.environ.get(variable, "").strip()):
            values[name], sources[name] = value, variable
        if flags.get(name) is not None:
            values[name], sources[name] = flags[name], "--" + name.replace("_", "-")
    if "token" in values:
        values.setdefault("backend", "live")
    try:
        return Settings(**values, sources=sources)
    except ValidationError as error:
        raise SettingsError(_complaint(error, sources)) from None


def _variable(name: str) -> str:
    return _VENDOR_VARIABLES.get(name, f"DUALE_TUI_{name.upper()}")


def _read_file(path: Path) -> dict[str, Any]:
    if not path.exists() and not os.environ.get("DUALE_TUI_CONFIG"):
        return {}
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise SettingsError(f"{path} is larger than {MAX_CONFIG_BYTES:,} bytes.")
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from None
    for name, value in values.items():
        if name in _SECRETS:
            raise SettingsError(f"{path}: {name} is a secret and is not read from a file. Set {_variable(name)}.")
        if name not in _FILE_KEYS:
            raise SettingsError(f"{path}: {name} is not a setting. Allowed: {', '.join(_FILE_KEYS)}.")
        if name in _PATHS and isinstance(value, str) and not value.startswith("~"):
            values[name] = path.parent / value
    return values


def _complaint(error: ValidationError, sources: dict[str, str]) -> str:
    fault = error.errors()[0]
    name, *inner = map(str, fault["loc"])
    where = ".".join([sources[name], *inner])
    if fault["type"] == "extra_forbidden":
        table = McpSettings if name == "mcp" else GrantSettings
        return f"{where} is not a setting. Allowed: {', '.join(table.model_fields)}."
    rule = {"tuple_type": "should be a list of strings", "path_type": "should be a path, in quotes"}.get(fault["type"])
    return f"{where} {rule or fault['msg'].removeprefix('Input ').removeprefix('Value error, ')}."
