"""Changes to config.toml that keep the user's comments and layout."""

import fcntl
import os
import tomllib
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from duale_tui.config.credentials import credential_for, same_server
from duale_tui.config.loading import parse_config, read_config
from duale_tui.config.settings import Profile, Settings, SettingsError, config_path
from duale_tui.files import replace_whole
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.origin import Origin

MAX_PROFILE_NAME = 64
_BYTE_ORDER_MARK = "\ufeff"


@contextmanager
def edit_config() -> Iterator[tomlkit.TOMLDocument]:
    """Yield config.toml to change, and then replace the file in one step. This blocks, so the app uses a thread.

    Raises `SettingsError`, and leaves the file as it was, if it cannot be written or the result would not load.
    """
    named = config_path()
    path = Path(os.path.realpath(named))  # a link into a folder of dotfiles stays a link
    try:
        with _locked(path.parent):
            before = read_config(named)
            text = before.removeprefix(_BYTE_ORDER_MARK).replace("\r\n", "\n")
            document = tomlkit.parse(text)
            yield document
            after = tomlkit.dumps(document)
            parse_config(after, named)
            if tomllib.loads(after) != document.unwrap():
                raise SettingsError(f"Cannot change {named} without disturbing its other settings. Edit it by hand.")
            mark = _BYTE_ORDER_MARK if before.startswith(_BYTE_ORDER_MARK) else ""
            _replace(path, mark + (after.replace("\n", "\r\n") if "\r\n" in before else after))
    except OSError as error:
        raise SettingsError(f"Cannot write {named}: {error.strerror}.") from None
    except TOMLKitError as error:
        raise SettingsError(f"Cannot change {named}: {error}.") from None


def named_table(document: tomlkit.TOMLDocument, group: str, name: str) -> MutableMapping[str, Any]:
    """Return the table `[group.name]`, adding it if there is none."""
    if group not in document:
        document[group] = tomlkit.table(is_super_table=True)
    tables: Any = document[group]
    if not isinstance(tables, MutableMapping) or not isinstance(tables.get(name, {}), MutableMapping):
        raise SettingsError(f"{config_path()}: {group}.{name} should be a table.")
    if name not in tables:
        # After a dotted key such as `profiles.a.model`, a header would take in the lines that follow it.
        dotted = any(key and key.key == group and key.is_dotted() for key, _ in document.body)
        tables[name] = tomlkit.inline_table() if dotted or isinstance(tables, InlineTable) else tomlkit.table()
    table: MutableMapping[str, Any] = tables[name]
    return table


def save_profile(
    settings: Settings, name: str, origin: Origin, *, key_variable: str | None = None, as_default: bool = False
) -> None:
    """Write an origin as `[profiles.NAME]`, and add it to `settings`. Lines that would not change are left alone."""
    if not name.isprintable() or not 0 < len(name) <= MAX_PROFILE_NAME:
        raise SettingsError(f"A profile's name is 1 to {MAX_PROFILE_NAME} printable characters.")
    profile = _profile_of(origin, settings, settings.profiles.get(origin.profile or name))
    if key_variable:
        profile = profile.model_copy(update={"key_variable": key_variable})
    before = settings.profiles.get(name, Profile()).model_dump(mode="json")
    wanted = profile.model_dump(mode="json", exclude_defaults=True)
    with edit_config() as document:
        table = named_table(document, "profiles", name)
        for key in Profile.model_fields:
            if key not in wanted:
                table.pop(key, None)
            elif key not in table or wanted[key] != before[key]:
                table[key] = wanted[key]
        if as_default:
            document["profile"] = name
    settings.profiles[name] = profile


def _profile_of(origin: Origin, settings: Settings, source: Profile | None) -> Profile:
    """Keep what still holds of the profile that the choice started from. Another server gets none of it."""
    can = capabilities_of(origin)
    local = can.uses_model_server
    kept: dict[str, Any] = {}
    if source:
        kept |= source.model_dump(include={"token_limit", "instructions"})
        if local and same_server(source.model_url or (settings.base or settings).model_url, origin.endpoint):
            kept["extra_body"] = source.extra_body
        if source.describes(origin):
            kept |= source.model_dump(include={"context_tokens", "input_price", "output_price", "currency"})
    credential = credential_for(origin, settings) if origin.endpoint else None
    if credential and (credential.profile or (local and credential.secret)):
        kept["key_variable"] = credential.variable
    return Profile(
        backend=origin.backend,
        model=origin.model,
        model_url=origin.endpoint if local else None,
        library=Path(origin.library) if origin.library else None,
        identity=None if can.runs_remotely or origin.identity == "default" else origin.identity,
        **kept,
    )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two processes that save at once would otherwise lose one of the changes."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _replace(path: Path, text: str) -> None:
    if path.exists() and not path.stat().st_mode & 0o200:
        raise SettingsError(f"Cannot write {path}: it is read-only.")
    replace_whole(path, text.encode(), private=True)
