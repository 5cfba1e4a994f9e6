"""The one list of Built-in Tools."""

from collections.abc import Sequence

from duale_tui.harness.tools.delegate import DELEGATE
from duale_tui.harness.tools.recall import Recall
from duale_tui.harness.tools.todo import TODO
from duale_tui.harness.tools.tool import Tool


def built_in_tools(of_library: Sequence[Tool], recall: Recall) -> list[Tool]:
    """The Library's Tools come first, since small models favour what is listed first."""
    return [*of_library, Tool(DELEGATE, run=None), TODO, *recall.tools()]
