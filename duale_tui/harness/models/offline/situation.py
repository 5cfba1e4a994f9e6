"""A turn's messages, sorted into what was asked, what this Executor has done and what it inherited."""

import json
from dataclasses import dataclass
from typing import Any

from duale_tui.harness.models.model import Call, Message, Turn
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.requests import ResponseFormat

OUTCOME_WORDS = {
    ToolCallOutcome.SUCCEEDED: "Succeeded, and reported",
    ToolCallOutcome.FAILED: "Failed",
    ToolCallOutcome.BLOCKED: "was Blocked",
    ToolCallOutcome.UNKNOWN: "ended as Outcome unknown",
}


@dataclass(frozen=True, slots=True)
class Exchange:
    """A Tool Call and its reply."""

    call: Call
    outcome: ToolCallOutcome
    text: str

    @property
    def succeeded(self) -> bool:
        return self.outcome is ToolCallOutcome.SUCCEEDED

    @property
    def data(self) -> dict[str, Any]:
        """The result as an object. It is empty for a call that did not succeed, or a result that was shortened."""
        try:
            value = json.loads(self.text) if self.succeeded else None
        except ValueError:
            return {}
        return value if isinstance(value, dict) else {}

    @property
    def trouble(self) -> str:
        """A sentence on a call that did not succeed."""
        return f"`{self.call.name}` {OUTCOME_WORDS[self.outcome]}: {' '.join(self.text.split())[:400]}"


@dataclass(frozen=True, slots=True)
class TaskSoFar:
    """An instruction and the Tool Calls made for it."""

    instruction: Message
    exchanges: list[Exchange]


@dataclass(frozen=True, slots=True)
class Situation:
    instruction: Message
    own: list[Exchange]
    inherited: list[TaskSoFar]
    offered: frozenset[str]
    response_format: ResponseFormat | None

    @classmethod
    def of(cls, turn: Turn) -> "Situation":
        results = {message.call_id: message for message in turn.messages if message.role == "result"}
        # Retention can drop a chain's first instruction and keep later work.
        tasks = [TaskSoFar(Message("instruction", ""), [])]
        for message in turn.messages:
            if message.role == "instruction":
                tasks.append(TaskSoFar(message, []))
            # The application's first search is for a language model. This one searches for the subject alone.
            for call in (call for call in message.calls if not call.by_application):
                result = results.get(call.call_id, Message("result", "No reply was recorded."))
                tasks[-1].exchanges.append(Exchange(call, result.outcome or ToolCallOutcome.UNKNOWN, result.text))
        *earlier, current = tasks
        return cls(
            current.instruction,
            current.exchanges,
            [task for task in earlier if task.instruction.text or task.exchanges],
            frozenset(tool.name for tool in turn.tools),
            turn.response_format,
        )

    @property
    def everything(self) -> list[Exchange]:
        return [*(exchange for task in self.inherited for exchange in task.exchanges), *self.own]

    @property
    def shortfall(self) -> str:
        """What the Library last said that it could not read."""
        return next((each.data["note"] for each in reversed(self.own) if "note" in each.data), "")

    def made(self, name: str) -> list[Exchange]:
        """Return this Executor's own calls of a Tool."""
        return [exchange for exchange in self.own if exchange.call.name == name]

    def reply_to(self, call: Call) -> Exchange | None:
        """Return how the same call ended for this Executor, or else how it succeeded in inherited work."""
        usable = [*(exchange for exchange in self.everything if exchange.succeeded), *self.own]
        for exchange in reversed(usable):
            if (exchange.call.name, exchange.call.arguments) == (call.name, call.arguments):
                return exchange
        return None

    def still_to_make(self, *calls: Call) -> tuple[Call, ...]:
        return tuple(call for call in calls if call.name in self.offered and self.reply_to(call) is None)

    def troubles(self) -> list[str]:
        return list(dict.fromkeys(exchange.trouble for exchange in self.own if not exchange.succeeded))
