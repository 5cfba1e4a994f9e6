"""The Built-in Tool that hands part of a Task to a new Executor."""

from duale_tui.harness.models.model import Call
from duale_tui.sdk.tools import ToolDefinition
from duale_tui.text.cleaning import one_line

DELEGATE = ToolDefinition(
    name="delegate",
    description=(
        "Hand a focused part of the work to a helper with the same Tools, and get its result back. The helper sees "
        "only the objective, so put in it all that it needs. Several calls in one turn run at the same time."
    ),
    parameters={
        "type": "object",
        "properties": {
            "objective": {"type": "string", "minLength": 1, "description": "What to do, and what to report."},
            "name": {"type": "string", "description": "A label of two or three words, such as Document research."},
        },
        "required": ["objective"],
        "additionalProperties": False,
    },
    read_only=True,
)


def label_of(call: Call) -> str:
    return one_line(call.arguments.get("name", ""), 60) or "Delegated work"
