"""A choice of backend, model, Agent Identity or Library is obeyed or refused, and never ignored."""

import io
from collections.abc import Collection
from pathlib import Path

from duale_tui.config.credentials import TOKEN_VARIABLE
from duale_tui.config.settings import Settings, SettingsError
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.origin import Origin
from duale_tui.text.decoding import decoded

ORIGIN_SETTINGS = ("profile", "backend", "identity", "library", "model", "model_url")
"""The settings that say where a Task runs."""


def chosen_origin(settings: Settings, *, also_used: Collection[str] = ()) -> Origin:
    """Return where new Tasks run, or raise `SettingsError` if the user plainly means somewhere else.

    `also_used` names settings that the caller itself obeys, whatever the backend.
    """
    origin = settings.origin()
    if "backend" not in settings.sources:
        _refuse_token_in_dotenv()
    refuse_unused(origin, settings, also_used=also_used)
    return origin


def refuse_unused(origin: Origin, settings: Settings, *, also_used: Collection[str] = ()) -> None:
    """Raise `SettingsError` for a flag, an argument or a profile's value that a Task at `origin` could not obey."""
    profile = settings.profiles.get(origin.profile or "")
    for name, reason in _unusable_settings(origin).items():
        # A variable or a line of config.toml may be meant for another backend. A profile is one choice.
        from_profile = profile and profile.backend == origin.backend and name in profile.overrides
        if name not in also_used and (settings.from_flag(name) or from_profile):
            backend = "mock" if name == "pace" else "local"
            raise settings.fault(name, f"{reason} Leave it out, or choose the {backend} backend.")


def contradicted(origin: Origin, settings: Settings) -> list[str]:
    """Return the names of the settings whose flags describe another place than `origin`."""
    actual = {
        "profile": origin.profile or "",
        "backend": origin.backend,
        "identity": origin.identity,
        "library": origin.library,
        "model": origin.model,
        "model_url": origin.endpoint,
    }
    flagged = [name for name in ORIGIN_SETTINGS if settings.from_flag(name)]
    return [name for name in flagged if str(getattr(settings, name) or "") != actual[name]]


def _unusable_settings(origin: Origin) -> dict[str, str]:
    can = capabilities_of(origin)
    if not can.language_model:
        return dict.fromkeys(("model", "model_url"), "the mock uses no language model.")
    unusable = {"pace": "only the mock has delays to scale."}
    if can.runs_remotely:
        unusable["identity"] = "on Duale AI the token is the Agent Identity, so each identity needs a token of its own."
        unusable["library"] = "Duale AI reads no folder on this machine; give it documents with duale-tui library add."
        unusable["model"] = unusable["model_url"] = "Duale AI chooses the model itself."
    return unusable


def _refuse_token_in_dotenv() -> None:
    """Duale AI's own SDK reads ./.env. We do not, since any folder could then send a Task to its own endpoint."""
    path = Path(".env")
    if not path.is_file():
        return
    from dotenv import dotenv_values  # few folders have the file, and every command imports this module

    try:
        values = dotenv_values(stream=io.StringIO(decoded(path.read_bytes())), interpolate=False)
    except OSError:  # Duale AI's SDK could not read it either
        return
    if any(name.upper() == TOKEN_VARIABLE and value for name, value in values.items()):
        raise SettingsError(
            f"{TOKEN_VARIABLE} is in {path.absolute()}, which duale-tui does not read. "
            "Export it to use Duale AI, or choose the mock or local backend."
        )
