"""SDK Tools. The application runs them, so here a call only waits for its result."""

from duale_tui.harness.tools.tool import Invocation, Tool
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.tools import ToolDefinition, ToolResult


class HostedTool(Tool):
    """Its `tool.use` says when the result is due, which asks the application to run it."""


class HostedCalls:
    """One Task's calls of SDK Tools."""

    def __init__(self) -> None:
        self._results: dict[str, ToolResult] = {}
        self._answered = Signal()

    def tool(self, definition: ToolDefinition) -> Tool:
        return HostedTool(definition, self._result)

    def answer(self, tool_call_id: str, result: ToolResult) -> None:
        self._results.setdefault(tool_call_id, result)
        self._answered.notify()

    async def _result(self, invocation: Invocation) -> ToolResult:
        while invocation.tool_call_id not in self._results:
            await self._answered.wait()
        return self._results[invocation.tool_call_id]
