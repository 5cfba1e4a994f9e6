"""Bindings by id: remapped by the settings, and named as they really are in hints, help and the palette."""

import re
from collections.abc import Container, Sequence
from typing import Any, TypeAlias

from textual.app import App
from textual.binding import Binding
from textual.content import Content
from textual.dom import DOMNode
from textual.keys import Keys as TextualKeys
from textual.keys import format_key, key_to_character

from duale_tui.config.settings import Settings
from duale_tui.ui.text.line import fitting

KEY_NAMES = {key.value for key in TextualKeys}
_NAMES = {"escape": "esc", "left": "←", "right": "→", "up": "↑", "down": "↓"}
Contexts: TypeAlias = Sequence[Sequence[type[DOMNode]]]
"""Each context is the classes whose bindings are active together."""
_NO_KEY = "unbound"


def named_bindings(owner: type[DOMNode]) -> list[Binding]:
    """Return a class's bindings that have ids, those of our own base classes included."""
    ours = [base for base in owner.__mro__ if base.__module__.startswith("duale_tui.")]
    declared = (binding for base in ours for binding in vars(base).get("BINDINGS", ()))
    return [binding for binding in declared if isinstance(binding, Binding) and binding.id]


def _shown(key: str) -> str:
    """Return its short name, or its character: `/` for `slash`."""
    return _NAMES.get(key, key) if key in KEY_NAMES else format_key(key)


def _is_key(key: str) -> bool:
    name = re.sub(r"^((ctrl|shift|alt|super)\+)+(?=.)", "", key)
    return len(name) == 1 or name in KEY_NAMES or key_to_character(name) is not None


class Keys:
    def __init__(self, contexts: Contexts, settings: Settings) -> None:
        active = [[binding for owner in context for binding in named_bindings(owner)] for context in contexts]
        self.defaults = {binding.id or "": binding for bindings in active for binding in bindings}
        self.remapped = {name: self._checked(name, typed, settings) for name, typed in settings.keys.items()}
        for bindings in active:
            names = [binding.id or "" for binding in bindings]
            self._give_up_claimed_keys(names, chosen=settings.keys)
            self._refuse_shared_keys(names, settings)

    def _checked(self, name: str, typed: str, settings: Settings) -> str:
        keys = typed.replace(",", " ").split()
        if name not in self.defaults:
            raise settings.fault("keys", f"{name} is not a binding id. Allowed: {', '.join(self.defaults)}.")
        if not keys or not all(map(_is_key, keys)):
            raise settings.fault("keys", f'{name} should name keys, such as "x" or "ctrl+r, f5", not {typed!r}.')
        return ",".join(keys)

    def _give_up_claimed_keys(self, names: list[str], *, chosen: Container[str]) -> None:
        """A user's key wins over a default, among bindings that are active together."""
        claimed = {key for name in names if name in chosen for key in self.all_for(name)}
        for name in names:
            if name not in chosen and claimed.intersection(self.all_for(name)):
                kept = [key for key in self._keys(name) if _shown(key) not in claimed]
                self.remapped[name] = ",".join(kept) or _NO_KEY

    def _refuse_shared_keys(self, names: list[str], settings: Settings) -> None:
        owners: dict[str, str] = {}
        for name in names:
            for key in self.all_for(name):
                owner = owners.setdefault(key, name)
                if owner != name:
                    raise settings.fault("keys", f"{key} is the key of both {owner} and {name}. Move one.")

    def label(self, binding_id: str) -> str:
        return self.defaults[binding_id].description

    def hint(self, binding_id: str, label: str = "") -> Content:
        """Return its key and its label as a footer shows them."""
        key = self[binding_id].replace("ctrl+", "^")
        return Content.assemble((key, "bold $text-primary"), " ", label or self.label(binding_id))

    def footer(self, binding_ids: Sequence[str], width: int) -> Content:
        """Return as many of these hints as fit, and then the one for help, which always keeps its place."""
        gap, help_hint = Content("   "), self.hint("help")
        room = width - gap.cell_length - help_hint.cell_length
        return fitting([*map(self.hint, binding_ids)], room, gap) + gap + help_hint

    def all_for(self, binding_id: str) -> list[str]:
        return [_shown(key) for key in self._keys(binding_id) if key != _NO_KEY]

    def _keys(self, binding_id: str) -> list[str]:
        keys = self.remapped.get(binding_id) or self.defaults[binding_id].key
        return [key.strip() for key in keys.split(",")]

    def __getitem__(self, binding_id: str) -> str:
        """The key to advertise. An action that has none is still in the palette."""
        return (self.all_for(binding_id) or self.all_for("commands") or ["(no key)"])[0]


def keys_of(app: App[Any]) -> Keys:
    keys: Keys = app.keys  # type: ignore[attr-defined]  # importing the app's class here would be circular
    return keys
