"""Bindings by id: remapped by the settings, and named as they really are in hints, help and the palette."""

import re
from collections.abc import Iterable
from typing import Any

from textual.app import App
from textual.binding import Binding
from textual.dom import DOMNode
from textual.keys import Keys as TextualKeys
from textual.keys import key_to_character

from duale_tui.settings import Settings

KEY_NAMES = {key.value for key in TextualKeys}
_NAMES = {
    "escape": "esc",
    "left": "←",
    "right": "→",
    "up": "↑",
    "down": "↓",
    "greater_than_sign": ">",
    "plus": "+",
    "slash": "/",
    "question_mark": "?",
}


def named_bindings(owner: type[DOMNode]) -> list[Binding]:
    """Return a class's bindings that have ids, those of our own base classes included."""
    ours = [base for base in owner.__mro__ if base.__module__.startswith(__package__)]
    declared = (binding for base in ours for binding in vars(base).get("BINDINGS", ()))
    return [binding for binding in declared if isinstance(binding, Binding) and binding.id]


def _is_key(key: str) -> bool:
    name = re.sub(r"^((ctrl|shift|alt|super)\+)+(?=.)", "", key)
    return len(name) == 1 or name in KEY_NAMES or key_to_character(name) is not None


class Keys:
    def __init__(self, owners: Iterable[type[DOMNode]], settings: Settings) -> None:
        self.defaults = {binding.id or "": binding for owner in owners for binding in named_bindings(owner)}
        self.remapped = {name: ",".join(keys.replace(",", " ").split()) for name, keys in settings.keys.items()}
        for name, keys in self.remapped.items():
            if name not in self.defaults:
                raise settings.fault("keys", f"{name} is not a binding id. Allowed: {', '.join(self.defaults)}.")
            if not all(map(_is_key, keys.split(","))):
                raise settings.fault(
                    "keys", f'{name} should name keys, such as "x", "ctrl+r" or "f5,plus", not {keys!r}.'
                )

    def label(self, binding_id: str) -> str:
        return self.defaults[binding_id].description

    def all_for(self, binding_id: str) -> list[str]:
        keys = self.remapped.get(binding_id) or self.defaults[binding_id].key
        return [_NAMES.get(key.strip(), key.strip()) for key in keys.split(",")]

    def __getitem__(self, binding_id: str) -> str:
        """The key to advertise."""
        return self.all_for(binding_id)[0]


def keys_of(app: App[Any]) -> Keys:
    keys: Keys = app.keys  # type: ignore[attr-defined]  # importing the app's class here would be circular
    return keys
