"""The to-do list. It has no state of its own: it is the latest `todo` call in a Task's history that succeeded.

So it follows inherited work, lapses with the Task that made it, and no Task can change another's.
"""

from collections.abc import Sequence
from functools import partial

from duale_tui.harness.history import HistoryEntry, HistorySegment
from duale_tui.harness.store import tasks
from duale_tui.harness.tools.tool import Invocation, Tool, strict_parameters
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.tools import ToolDefinition, ToolResult
from duale_tui.storage.database import Database

_ITEM = {
    "type": "object",
    "properties": {"text": {"type": "string", "maxLength": 500}, "done": {"type": "boolean"}},
    "required": ["text"],
}


async def _replace_list(invocation: Invocation) -> ToolResult:
    lines = (f"- [{'x' if item.get('done') else ' '}] {item['text']}" for item in invocation.arguments["items"])
    return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output="\n".join(lines) or "The list is empty.")


TODO = Tool(
    ToolDefinition(
        name="todo",
        description="Keep a private checklist for work of several steps. Each call replaces the whole list.",
        parameters=strict_parameters("items", items={"type": "array", "maxItems": 50, "items": _ITEM}),
        read_only=True,
    ),
    _replace_list,
)


async def current_list(database: Database, segments: Sequence[HistorySegment], executor: str) -> HistoryEntry | None:
    """Return the result that holds the Executor's list, if it has one."""
    for segment in reversed(segments):
        entries = [entry for entry in segment.entries if entry.executor == executor]
        results = {entry.call_id: entry for entry in entries}
        for call in reversed([call for entry in entries for call in entry.calls if call.name == TODO.definition.name]):
            # A call that was inherited while still open may have finished in the parent since.
            late_result = partial(tasks.result_of, task_id=segment.task_id, call_id=call.call_id)
            result = results.get(call.call_id) or await database.read(late_result)
            if result and result.outcome is ToolCallOutcome.SUCCEEDED:
                return result
    return None
