"""The command palette's entries. They are made from the bindings, so every action is there under its present key."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from textual.app import SystemCommand
from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import Screen

from duale_tui.ui.keys import keys_of, named_bindings

_ALWAYS_OFFERED = "Stage, Composer, TraceTree"


def _bound(screen: Screen[Any]) -> dict[str, tuple[DOMNode, Binding]]:
    nodes: list[DOMNode] = [*screen.query(_ALWAYS_OFFERED), screen, *filter(None, [screen.focused])]
    return {binding.id or "": (node, binding) for node in nodes for binding in named_bindings(type(node))}


async def run_binding(screen: Screen[Any], binding_id: str) -> None:
    node, binding = _bound(screen)[binding_id]
    await screen.app.run_action(binding.action, node)


def binding_commands(screen: Screen[Any]) -> Iterator[SystemCommand]:
    keys = keys_of(screen.app)
    for name, (node, binding) in _bound(screen).items():
        if name != "commands" and (node is screen.focused or not name.startswith("rows.")):
            shown = ", ".join(keys.all_for(name))
            # Textual reads both as markup, so a key such as [ must not open a tag.
            yield SystemCommand(
                binding.tooltip or binding.description, shown.replace("[", "\\["), partial(run_binding, screen, name)
            )
