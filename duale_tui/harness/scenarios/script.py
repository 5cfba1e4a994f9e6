"""What every scenario is made of."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from duale_tui.harness.models.model import Message, Reply, Turn, TurnOutput
from duale_tui.harness.tools.tool import Invocation, Tool
from duale_tui.harness.work.run import Setup
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.tools import ToolDefinition, ToolResult

_THINKING_SECONDS = 0.4
_SECONDS_PER_WORD = 0.025


class Script(ABC):
    """A Task's model and its source of Tools, in one."""

    def __init__(self, clock: Clock, pace: float) -> None:
        self.clock, self.pace = clock, pace

    @abstractmethod
    async def play(self, turn: Turn, output: TurnOutput) -> Reply:
        """Take the model's turn."""

    def setup(self) -> Setup:
        return Setup(self, [self])

    async def tools(self) -> Sequence[Tool]:
        return ()

    async def check(self) -> list[Finding]:
        return []

    async def room(self, turn: Turn) -> int:
        return 60_000

    async def reply(self, turn: Turn, output: TurnOutput) -> Reply:
        await self.pause(_THINKING_SECONDS)
        return await self.play(turn, output)

    async def pause(self, seconds: float) -> None:
        await self.clock.sleep(seconds * self.pace)

    async def say(self, output: TurnOutput, text: str) -> Reply:
        for word in re.findall(r"\S+\s*", text):
            output.write(word)
            await self.pause(_SECONDS_PER_WORD)
        return Reply(text)


def results_in(turn: Turn) -> list[Message]:
    """Return the results that came since the instruction."""
    asked = max(place for place, message in enumerate(turn.messages) if message.role == "instruction")
    return [message for message in turn.messages[asked:] if message.role == "result"]


def scripted_tool(
    name: str, run: Callable[[dict[str, Any]], Awaitable[ToolResult]], timeout: float = 3600, *, read_only: bool = False
) -> Tool:
    async def invoke(invocation: Invocation) -> ToolResult:
        return await run(invocation.arguments)

    parameters = {"type": "object"}
    return Tool(
        ToolDefinition(
            name=name, description=name, parameters=parameters, timeout_seconds=timeout, read_only=read_only
        ),
        invoke,
    )


def success(output: str | dict[str, Any]) -> ToolResult:
    return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=output)
