"""Actions by name. They are made from the bindings, so every one is in the palette under its present key."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import Screen

from duale_tui.ui.keys import keys_of, named_bindings

_ALWAYS_OFFERED = "Stage", "Composer", "TraceTree"


@dataclass(frozen=True, slots=True)
class Command:
    title: str
    run: Callable[[], Awaitable[object]]
    keys: str = ""
    remark: str = ""


def _bound(screen: Screen[Any]) -> dict[str, tuple[DOMNode, Binding]]:
    nodes: list[DOMNode] = [*map(screen.query_one, _ALWAYS_OFFERED), screen, *filter(None, [screen.focused])]
    return {binding.id or "": (node, binding) for node in nodes for binding in named_bindings(type(node))}


async def run_binding(screen: Screen[Any], binding_id: str) -> None:
    node, binding = _bound(screen)[binding_id]
    await screen.app.run_action(binding.action, node)


def binding_commands(screen: Screen[Any]) -> Iterator[Command]:
    keys = keys_of(screen.app)
    for name, (node, binding) in _bound(screen).items():
        if name != "commands" and (node is screen.focused or not name.startswith("rows.")):
            run = partial(screen.app.run_action, binding.action, node)
            yield Command(binding.tooltip or binding.description, run, "  ".join(keys.all_for(name)))
