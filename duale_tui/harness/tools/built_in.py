"""The one list of Built-in Tools, and `delegate`, which has no body: each Executor serves it for itself."""

from collections.abc import Sequence

from duale_tui.harness.tools.recall import Recall
from duale_tui.harness.tools.todo import TODO
from duale_tui.harness.tools.tool import Tool, strict_parameters
from duale_tui.sdk.tools import ToolDefinition

DELEGATE = ToolDefinition(
    name="delegate",
    description=(
        "Hand a focused part of the work to a helper with the same Tools, and get its result back. The helper sees "
        "only the objective, so put in it all that it needs. Several calls in one turn run at the same time."
    ),
    parameters=strict_parameters(
        "objective",
        objective={"type": "string", "minLength": 1, "description": "What to do, and what to report."},
        name={"type": "string", "description": "A label of two or three words, such as Document research."},
    ),
    read_only=True,
)


def built_in_tools(of_library: Sequence[Tool], recall: Recall) -> list[Tool]:
    """The Library's Tools come first, since small models favour what is listed first."""
    return [*of_library, Tool(DELEGATE, run=None), TODO, *recall.tools()]
