"""Actions by name. They are made from the bindings, so every one is in the palette under its present key."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import Screen

from duale_tui.ui.input.keys import keys_of, named_bindings

_SCROLLING = ("rows.", "pane.down", "pane.up", "pane.page_", "pane.top", "pane.end", "composer.page_")
"""These are listed only for the region in focus."""


class Command(NamedTuple):
    title: str
    run: Callable[[], object]
    """Its result is awaited, if it can be."""
    keys: str = ""
    remark: str = ""


def _bound(screen: Screen[Any]) -> dict[str, tuple[DOMNode, Binding]]:
    regions = [
        *screen.query("Stage, Composer, TaskPane.-current"),
        *(tree for tree in screen.query("ExecutorTree") if tree.region),
    ]
    nodes: list[DOMNode] = [*regions, screen, *filter(None, [screen.focused])]
    nodes += (bar for bar in screen.query("FindBar") if bar.has_focus_within)
    return {binding.id or "": (node, binding) for node in nodes for binding in named_bindings(type(node))}


async def run_binding(screen: Screen[Any], binding_id: str) -> None:
    """Run it on what is there now: the pane that offered it may have gone."""
    bound = _bound(screen)
    if binding_id in bound:
        node, binding = bound[binding_id]
        await screen.app.run_action(binding.action, node)


def binding_commands(screen: Screen[Any]) -> Iterator[Command]:
    keys = keys_of(screen.app)
    for name, (node, binding) in _bound(screen).items():
        if name != "commands" and (node is screen.focused or not name.startswith(_SCROLLING)):
            run = partial(run_binding, screen, name)
            yield Command(binding.tooltip or binding.description, run, "  ".join(keys.all_for(name)))
