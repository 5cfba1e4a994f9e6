"""Bindings by id: remapped by the settings, and named as they really are in hints, help and the palette."""

import re
from collections.abc import Callable, Container, Sequence
from typing import Any, TypeAlias

from textual.app import App
from textual.binding import Binding
from textual.content import Content
from textual.dom import DOMNode
from textual.keys import Keys as TextualKeys
from textual.keys import key_to_character

from duale_tui.config.settings import Settings
from duale_tui.ui.line import fitting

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
    "asterisk": "*",
    "equals_sign": "=",
    "left_square_bracket": "[",
    "right_square_bracket": "]",
    "left_curly_bracket": "{",
    "right_curly_bracket": "}",
}
Contexts: TypeAlias = Sequence[Sequence[type[DOMNode]]]
"""Each context is the classes whose bindings are active together."""
_NO_KEY = "unbound"
_FIRST_IDS = re.compile(
    r"new_task|panes|list|search|(next|previous)_region|commands|help|quit|unread|zoom|trace|dialog\.close|rows\.\w+"
    r"|composer\.(send|newline|options|attach|editor)|list\.(open|fold)|trace\.(open|fold|filter)"
    r"|task\.(branch|quote|stop|restore|again|approve|copy|copy_id|export|forget|parent)"
    r"|pane\.([1-4]|previous|next|close|pin|down|up|page_down|page_up|top|end)"
)
"""The bindings of the first release. A later one gives its key up to a remapping, so an upgrade breaks no keymap."""


def named_bindings(owner: type[DOMNode]) -> list[Binding]:
    """Return a class's bindings that have ids, those of our own base classes included."""
    ours = [base for base in owner.__mro__ if base.__module__.startswith("duale_tui.")]
    declared = (binding for base in ours for binding in vars(base).get("BINDINGS", ()))
    return [binding for binding in declared if isinstance(binding, Binding) and binding.id]


def _shown(key: str) -> str:
    return _NAMES.get(key, key)


def _is_key(key: str) -> bool:
    name = re.sub(r"^((ctrl|shift|alt|super)\+)+(?=.)", "", key)
    return len(name) == 1 or name in KEY_NAMES or key_to_character(name) is not None


class Keys:
    def __init__(self, contexts: Contexts, settings: Settings, the_rest: Callable[[], Contexts] = tuple) -> None:
        """`the_rest` is called only when a binding is not in `contexts`, so that start-up need not import it."""
        self._the_rest = the_rest
        active = [[binding for owner in context for binding in named_bindings(owner)] for context in contexts]
        self.defaults = {binding.id or "": binding for bindings in active for binding in bindings}
        self.remapped: dict[str, str] = {}
        for name, typed in settings.keys.items():
            keys = typed.replace(",", " ").split()
            if name not in self.defaults:
                raise settings.fault("keys", f"{name} is not a binding id. Allowed: {', '.join(self.defaults)}.")
            if not keys or not all(map(_is_key, keys)):
                raise settings.fault("keys", f'{name} should name keys, such as "x" or "ctrl+r, f5", not {typed!r}.')
            self.remapped[name] = ",".join(keys)
        for bindings in active:
            names = [binding.id or "" for binding in bindings]
            self._give_up_claimed_keys(names, chosen=settings.keys)
            taken: dict[str, str] = {}
            for name in names:
                for key in self.all_for(name):
                    if taken.setdefault(key, name) != name:
                        raise settings.fault("keys", f"{key} is the key of both {taken[key]} and {name}. Move one.")

    def _give_up_claimed_keys(self, names: list[str], *, chosen: Container[str]) -> None:
        """Among bindings that are active together, take from the newer ones any key that the user gave another."""
        claimed = {key for name in names if name in chosen for key in self.all_for(name)}
        for name in names:
            if name not in chosen and not _FIRST_IDS.fullmatch(name) and claimed.intersection(self.all_for(name)):
                kept = [key for key in self._keys(name) if _shown(key) not in claimed]
                self.remapped[name] = ",".join(kept) or _NO_KEY

    def label(self, binding_id: str) -> str:
        return self._default(binding_id).description

    def hint(self, binding_id: str, label: str = "") -> Content:
        """Return its key and its label as a footer shows them."""
        key = self[binding_id].replace("ctrl+", "^")
        return Content.assemble((key, "bold $text-primary"), " ", label or self.label(binding_id))

    def footer(self, binding_ids: Sequence[str], width: int) -> Content:
        """Return as many of these hints as fit, and then the one for help, which always keeps its place."""
        gap, help_hint = Content("   "), self.hint("help")
        room = width - gap.cell_length - help_hint.cell_length
        return fitting([*map(self.hint, binding_ids)], room, gap) + gap + help_hint

    def _default(self, binding_id: str) -> Binding:
        if binding_id not in self.defaults:
            owners = (owner for context in self._the_rest() for owner in context)
            self.defaults |= {binding.id or "": binding for owner in owners for binding in named_bindings(owner)}
        return self.defaults[binding_id]

    def all_for(self, binding_id: str) -> list[str]:
        return [_shown(key) for key in self._keys(binding_id) if key != _NO_KEY]

    def _keys(self, binding_id: str) -> list[str]:
        return [key.strip() for key in (self.remapped.get(binding_id) or self._default(binding_id).key).split(",")]

    def __getitem__(self, binding_id: str) -> str:
        """The key to advertise. An action that has none is still in the palette."""
        return (self.all_for(binding_id) or self.all_for("commands"))[0]


def keys_of(app: App[Any]) -> Keys:
    keys: Keys = app.keys  # type: ignore[attr-defined]  # importing the app's class here would be circular
    return keys
