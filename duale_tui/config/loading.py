"""Reads flags, the environment and config.toml into `Settings`, and words what is wrong with them.

Flags beat the environment, which beats the file.
"""

import os
import tomllib
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from duale_tui.config.settings import GrantSettings, McpSettings, Profile, Settings, SettingsError, config_path
from duale_tui.sdk.deadlines import parse_deadline
from duale_tui.sdk.errors import UsageError

MAX_CONFIG_CHARACTERS = 1_000_000

_VENDOR_VARIABLES = {
    "token": "DUALEAI_TOKEN",
    "endpoint": "DUALEAI_ENDPOINT",
    "tenant_id": "DUALEAI_TENANT_ID",
    "agent_id": "DUALEAI_AGENT_ID",
}
_TABLES = ("keys", "grants", "mcp", "profiles")
_SECRETS = ("token", "model_key")
_PATHS = ("data_dir", "library", "tools")
_FILE_KEYS = [name for name in Settings.model_fields if name not in (*_SECRETS, "sources", "base")]
_KINDS = {
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "string_type": "text, in quotes",
    "string_unicode": "UTF-8 text",
    "tuple_type": 'a list, such as ["a", "b"]',
    "dict_type": "a table",
    "model_type": "a table",
}


def load_settings(flags: Mapping[str, object]) -> Settings:
    """Merge the three sources and the chosen profile. A flag that is None was not given."""
    path = config_path()
    values = parse_config(read_config(path), path)
    sources = {name: f"{path}: {name}" for name in values}
    _tie_keys_to_the_files_server(values)
    from_variable, from_flag = set(), set()
    for name in (*_SECRETS, *_FILE_KEYS):
        variable = _variable(name)
        value = os.environ.get(variable, "").strip()
        if value and name not in _TABLES:
            values[name], sources[name] = value, variable
            from_variable.add(name)
        if flags.get(name) is not None:
            values[name], sources[name] = flags[name], "--" + name.replace("_", "-")
            from_flag.add(name)
    chooser = _what_implies_a_backend(values, from_flag, from_variable)
    if chooser:
        values["backend"] = "live" if chooser == "token" else "local"
        sources["backend"] = sources[chooser]
        if chooser in from_flag:
            from_flag.add("backend")
    settings = _validate(values, sources, strict=False)
    _check_deadline(settings)
    # A profile ranks just below the source that chose it, so a variable left in the shell cannot undo --profile.
    keep = from_flag if "profile" in from_flag else from_flag | from_variable
    return settings.with_profile(settings.profile or None, keep)


def settings_from(flags: Mapping[str, object]) -> Settings:
    """Return the settings that these flags alone give, with nothing from the environment or config.toml."""
    values = {name: value for name, value in flags.items() if value is not None}
    return _validate(values, {name: "--" + name.replace("_", "-") for name in values}, strict=False)


def _what_implies_a_backend(given: Collection[str], from_flag: set[str], from_variable: set[str]) -> str | None:
    """Return the setting that chooses the backend in the place of `backend`, if one does.

    A model's flag is meant for this very command, so only --backend outranks it. An address that stands in the
    environment or the file says where the user's own models are, and not that one is wanted now.
    """
    if "backend" not in from_flag:
        for name in ("model", "model_url"):
            if name in from_flag:
                return name
    if "backend" in given:
        return None
    if "model" in from_variable:
        return "model"
    return next((name for name in ("token", "model") if name in given), None)


def _tie_keys_to_the_files_server(values: dict[str, Any]) -> None:
    """Give the file's address to each profile that has only a key, or --model-url could send that key anywhere."""
    if "model_url" in values:
        for profile in values.get("profiles", {}).values():
            if "key_variable" in profile and profile.get("backend", "local") == "local":
                profile.setdefault("model_url", values["model_url"])


def _check_deadline(settings: Settings) -> None:
    """Refuse a deadline that could never be used. A time that has passed matters only when a Task is started."""
    try:
        deadline = parse_deadline(settings.deadline)
    except UsageError as error:
        raise settings.fault("deadline", str(error)) from None
    if not isinstance(deadline, datetime) or deadline.tzinfo is None:
        settings.default_deadline(datetime.fromtimestamp(0, UTC))


def _validate(values: dict[str, Any], sources: dict[str, str], *, strict: bool | None) -> Settings:
    try:
        return Settings.model_validate({**values, "sources": sources}, strict=strict)
    except ValidationError as error:
        raise SettingsError(_complaint(error, sources)) from None


def _variable(name: str) -> str:
    return _VENDOR_VARIABLES.get(name, f"DUALE_TUI_{name.upper()}")


def read_config(path: Path) -> str:
    """Return the file's text as it was saved, or nothing if there is no file and none was asked for."""
    try:
        with path.open(encoding="utf-8", newline="") as file:
            return file.read(MAX_CONFIG_CHARACTERS + 1)
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not os.environ.get("DUALE_TUI_CONFIG"):
            return ""
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_config(text: str, path: Path) -> dict[str, Any]:
    """Return the values in the text of a config.toml, or raise `SettingsError` for the first that is wrong."""
    if len(text) > MAX_CONFIG_CHARACTERS:
        raise SettingsError(f"{path} is longer than {MAX_CONFIG_CHARACTERS:,} characters.")
    try:
        values = tomllib.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from None
    for name in values:
        if name in _SECRETS:
            raise SettingsError(f"{path}: {name} is a secret and is not read from a file. Set {_variable(name)}.")
        if name not in _FILE_KEYS:
            raise SettingsError(f"{path}: {name} is not a setting. Allowed: {', '.join(_FILE_KEYS)}.")
    profiles = values.get("profiles")
    for table in (values, *(profiles.values() if isinstance(profiles, dict) else ())):
        _resolve_paths(table, path.parent)
    # TOML has types, so `pace = true` is a mistake. Flags and variables are all text, and have to be converted.
    _validate(values, {name: f"{path}: {name}" for name in values}, strict=None)
    return values


def _resolve_paths(table: object, folder: Path) -> None:
    if isinstance(table, dict):
        for name in _PATHS:
            value = table.get(name)
            if isinstance(value, str) and value and not value.startswith("~"):
                table[name] = folder / value


def _complaint(error: ValidationError, sources: dict[str, str]) -> str:
    fault = error.errors()[0]
    name, *inner = map(str, fault["loc"])
    where = ".".join([sources[name], *inner])
    tables: dict[str, type[BaseModel]] = {"mcp": McpSettings, "grants": GrantSettings, "profiles": Profile}
    if name in tables and len(inner) > 1:  # as in profiles.NAME.KEY
        fields, key = tables[name].model_fields, inner[1]
    else:
        fields, key = Settings.model_fields, name
    if key not in fields:
        return f"{where} is not a setting. Allowed: {', '.join(fields)}."
    allowed = fields[key].description or _KINDS.get(fault["type"])
    if allowed:
        return f"{where} should be {allowed}."
    return f"{where} {fault['msg'].removeprefix('Input ').removeprefix('Value error, ')}."
