"""What the model reads when an SDK or MCP Tool Call is not run."""

from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.tools import ToolResult

NOBODY_TO_ASK = "it needs a person's approval, and this run has nobody to ask. Run the Task in the app."
DECLINED = "the user declined it. Do not ask again."
NOT_APPROVED_IN_TIME = "it was not approved in time."


def blocked(reason: str) -> ToolResult:
    return ToolResult(outcome=ToolCallOutcome.BLOCKED, output=f"The call was not run: {reason}")
