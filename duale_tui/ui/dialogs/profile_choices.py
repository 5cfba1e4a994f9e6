"""What the picker offers for each of its fields. Each choice is the origin that taking it would give."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from duale_tui.config.credentials import TOKEN_VARIABLE, credential_for, same_server
from duale_tui.config.settings import Settings, is_variable_name, key_in, model_address
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.origin import BackendName, Origin
from duale_tui.text.cleaning import clean
from duale_tui.text.words import has_words
from duale_tui.ui.input.dropped_files import dropped_paths

BACKEND_NAMES: dict[BackendName, str] = {"local": "Model server", "mock": "Mock", "live": "Duale AI"}
_BACKEND_NOTES: dict[BackendName, str] = {
    "local": "Ollama, or any other chat-completions server",
    "mock": "no language model and no set-up",
    "live": "needs DUALEAI_TOKEN",
}
_USUAL_SERVERS = {
    "http://127.0.0.1:11434/v1": "Ollama's usual address",
    "http://127.0.0.1:1234/v1": "LM Studio's usual address",
    "http://127.0.0.1:8080/v1": "llama.cpp's usual address",
    "http://127.0.0.1:8000/v1": "vLLM's usual address",
}


@dataclass(frozen=True, slots=True)
class Option:
    label: str
    note: str
    origin: Origin
    opens: str | None = None
    """The text to type in place of choosing: the path of a folder to look into."""
    key_variable: str | None = None
    """A variable to pair with the server, which the settings do not pair yet."""
    as_default: bool = False
    """When saving, whether the application should start with this profile."""


def profiles(origin: Origin, typed: str, settings: Settings, listed: Sequence[str] = ()) -> list[Option]:
    """The profiles of config.toml, each backend with no profile, and the other models that the server has `listed`."""
    options = []
    for name, profile in settings.profiles.items():
        offered = (settings if name == settings.profile else settings.with_profile(name)).origin()
        if profile.library is None:
            offered = with_library_of(origin, offered)
        options.append(Option(name, _summary(offered), origin if name == origin.profile else offered))
    for backend, name in BACKEND_NAMES.items():
        offered = settings.with_profile(None).model_copy(update={"backend": backend}).origin()
        current = origin.profile is None and origin.backend == backend
        options.append(Option(name, _BACKEND_NOTES[backend], origin if current else with_library_of(origin, offered)))
    others = [Option(each.label, "a model on this server", each.origin) for each in models(origin, "", listed)]
    return _matching(options, typed) + _matching([each for each in others if each.origin != origin], typed)


def servers(origin: Origin, typed: str, settings: Settings) -> list[Option]:
    def at(url: str) -> Origin:
        moved = {} if same_server(url, origin.endpoint) else {"endpoint": url, "model": None, "profile": None}
        return origin.model_copy(update=moved)

    notes = {origin.endpoint or "": "", (settings.base or settings).model_url: ""} | _USUAL_SERVERS
    notes |= {each.model_url: f"as in {name}" for name, each in settings.profiles.items() if each.model_url}
    options = _matching([Option(url, note, at(url)) for url, note in notes.items() if url], typed)
    if "://" in typed or not options:
        try:
            url = model_address(typed if "://" in typed else f"http://{typed}")
        except ValueError:
            return options
        if all(option.label != url for option in options):
            options.insert(0, Option(url, "as typed", at(url)))
    return options


def paired_variable(origin: Origin, settings: Settings) -> str:
    """The variable whose key the settings already send to the origin's server, if there is one."""
    credential = credential_for(origin, settings)
    return credential.variable if credential and (credential.secret or credential.profile) else ""


def key_variables(origin: Origin, typed: str, settings: Settings) -> list[Option]:
    """What holds now, and then the variables that are set and named like a key. Values are never shown."""
    paired = paired_variable(origin, settings)
    now = Option(paired, "in use" if key_in(paired) else "not set", origin) if paired else Option("No key", "", origin)
    names = [name for name in sorted(os.environ) if "KEY" in name.upper() or name.endswith("TOKEN") or name == typed]
    usable = [
        name for name in names if name not in (paired, TOKEN_VARIABLE) and is_variable_name(name) and key_in(name)
    ]
    return _matching([now, *(Option(name, "", origin, key_variable=name) for name in usable)], typed)


def models(origin: Origin, typed: str, listed: Sequence[str]) -> list[Option]:
    """The model in use comes first. A name that the server does not list can be typed, since some list none."""
    names = dict.fromkeys(name for name in (origin.model, *listed) if name and name.isprintable())
    options = _matching([Option(name, "", origin.model_copy(update={"model": name})) for name in names], typed)
    if typed and typed not in names:
        options.append(Option(typed, "as typed", origin.model_copy(update={"model": typed})))
    return options


def libraries(origin: Origin, typed: str) -> list[Option]:
    """The folder that was typed, and the folders in it. This reads the disk, so call it in a thread."""

    def using(folder: Path | None) -> Origin:
        return origin.model_copy(update={"library": str(folder) if folder else None})

    dropped = dropped_paths(typed)
    text = str(dropped[0]) if len(dropped) == 1 else os.path.expanduser(typed.strip("'\""))  # noqa: PTH111
    folder, start, options = Path(os.path.realpath(text)), "", []
    if not os.path.isdir(folder):  # noqa: PTH112 - Path's raises for a name that is too long
        folder, start = folder.parent, folder.name.casefold()
    elif typed:
        options.append(Option(shortened(str(folder)), "use this folder", using(folder)))
    else:
        if capabilities_of(origin).has_sample:
            options.append(Option("The sample", "a few fictional documents", using(None)))
        else:
            options.append(Option("None", "only what you attach", using(None)))
        if origin.library:
            options.append(Option(shortened(origin.library), "in use", origin))
        options.append(Option(shortened(str(folder)), "use the working folder", using(folder)))
    with os.scandir(folder) as listing:
        names = [item.name for item in listing if start in item.name.casefold() and os.path.isdir(item)]  # noqa: PTH112
    for name in sorted(names, key=lambda name: (not name.casefold().startswith(start), name.casefold())):
        if start or not name.startswith("."):
            options.append(Option(f"{name}/", "", using((folder / name).resolve()), shortened(f"{folder / name}/")))
    # A name that is not plain UTF-8 could be neither stored nor shown.
    return [option for option in options if clean(str(option.origin.library)) == str(option.origin.library)]


def ways_to_save(origin: Origin, typed: str, settings: Settings) -> list[Option]:
    if not typed:
        return []
    label = f"Replace the profile {typed}" if typed in settings.profiles else f"Save as {typed}"
    return [Option(label, "", origin), Option(f"{label}, and start with it from now on", "", origin, as_default=True)]


def shortened(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/") + "/"  # noqa: PTH111
    return "~/" + path.removeprefix(home) if home != "/" and path.startswith(home) else path


def with_library_of(current: Origin, offered: Origin) -> Origin:
    """Changing model should not change the documents."""
    if not (capabilities_of(current).has_library and capabilities_of(offered).has_library):
        return offered
    return offered.model_copy(update={"library": current.library})


def _summary(origin: Origin) -> str:
    server = (origin.endpoint or "").partition("://")[2].partition("/")[0]
    parts = [origin.model or BACKEND_NAMES[origin.backend], server, Path(origin.library or "").name]
    return " · ".join(filter(None, parts))


def _matching(options: list[Option], typed: str) -> list[Option]:
    """Keep those that hold every typed word, the closest names first."""
    text = typed.casefold()
    found = [each for each in options if has_words(f"{each.label} {each.note}", typed)]
    return sorted(found, key=lambda each: (each.label != typed, not each.label.casefold().startswith(text)))
