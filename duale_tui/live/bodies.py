"""Our values as the service's schemas want them: no unknown field, no null for an absent one, no NUL in text."""

import hashlib
import json
import math
from collections.abc import Sequence
from datetime import UTC
from typing import Any

from duale_tui.sdk.cells import cell_instruction
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.replies import carried_part, reply_instruction
from duale_tui.sdk.requests import TaskId, TaskRequest
from duale_tui.sdk.tools import ToolDefinition, ToolResult
from duale_tui.text.cleaning import well_formed

MAX_TOOL_ERROR = 2048
_NOT_ON_THE_WIRE: dict[str, Any] = {
    "scenario": True,
    "attachments_only": True,
    "cell": True,
    "replies_to": True,
    "attachments": {"__all__": {"digest"}},
}


def task_body(request: TaskRequest, standing: str = "") -> dict[str, Any]:
    return {
        "type": "continue" if request.parent_task_id else "create",
        **portable(request.model_dump(exclude_none=True, exclude=_NOT_ON_THE_WIRE)),
        "instruction": portable(_instruction(request, standing)),
        "deadline": request.deadline.astimezone(UTC).isoformat(),
    }


def _instruction(request: TaskRequest, standing: str) -> str:
    """The wire has no place for standing instructions, so they go before the user's words."""
    words = cell_instruction(request.instruction, request.cell)
    if standing:
        words = f"Standing instructions:\n{standing}\n\n{words}"
    return reply_instruction(words, request.replies_to and carried_part(request.replies_to, words))


def tool_result_body(task_id: TaskId, tool_call_id: str, result: ToolResult) -> dict[str, Any]:
    encoded = json.dumps(portable(result.output), default=str)
    output = json.loads(encoded, parse_int=_number_or_text, parse_float=_number_or_text)
    if result.outcome is ToolCallOutcome.SUCCEEDED:
        entry = {"type": "success", "output": output}
    else:
        message = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
        if result.outcome is ToolCallOutcome.UNKNOWN:
            # The wire has only success and error, and a plain error would invite the model to repeat the Action.
            message = f"Outcome unknown: the call may have had its effect. {message}"
        entry = {"type": "error", "message": message[:MAX_TOOL_ERROR]}
    return {"type": "tool_results", "task_id": task_id, "tool_results": [entry | {"tool_call_id": tool_call_id}]}


def manifest(tools: Sequence[ToolDefinition]) -> list[dict[str, Any]]:
    return [
        {
            "tool": portable({"name": tool.name, "description": tool.description, "parameters": tool.parameters}),
            "timeout_seconds": float(tool.timeout_seconds),
        }
        for tool in sorted(tools, key=lambda tool: tool.name)
    ]


def config_hash(entries: list[dict[str, Any]]) -> str:
    return hashlib.sha256(json.dumps(entries, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def portable(value: Any) -> Any:
    """Replace what the wire cannot carry. Otherwise one stray byte from a Tool would lose its whole result."""
    match value:
        case str():
            return well_formed(value).replace("\0", "\ufffd")
        case dict():
            return {portable(key): portable(item) for key, item in value.items()}
        case list() | tuple():
            return [portable(item) for item in value]
        case float() if not math.isfinite(value):
            return None
        case float() if value == 0:
            return 0.0  # the vendor hashes -0.0 as 0.0
    return value


def _number_or_text(digits: str) -> Any:
    """The service refuses a number that a double cannot hold exactly. As text, the model still reads it right."""
    number = json.loads(digits)
    return number if abs(number) < 2**53 else digits
