"""Tools as a backend and the application describe them to each other: definitions, results, states and approvals."""

import json
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Literal, NamedTuple, TypeAlias

from pydantic import field_validator

from duale_tui.sdk.events import Source, ToolCallOutcome
from duale_tui.sdk.record import Record
from duale_tui.sdk.requests import TaskId
from duale_tui.text.cleaning import well_formed

STOP_HELD_FOR = timedelta(minutes=5)
"""How long a Stop that came ahead of its Task is kept for it, by the harness and the Tool host alike."""

SERVICE_TOOLS = (
    "exec_agent",
    "finish",
    "list_agents",
    "search_available_tools",
    *(f"{place}_{verb}" for place in ("context", "conversation") for verb in ("ls", "search", "grep", "cat")),
)
"""The names that Duale AI keeps for the Tools with which a Task organises and rereads its own work."""


class ToolDefinition(Record):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema for an object."""
    timeout_seconds: float = 30.0
    read_only: bool = False
    """Whether it changes nothing outside its Task. Order, retries, approval and what may run again follow from it."""


class ToolResult(Record):
    """A Tool's report. It does not prove an Effect."""

    outcome: ToolCallOutcome
    output: str | dict[str, Any]
    """What the model reads: the result if the call succeeded, and otherwise why not."""
    timed_out: bool = False
    sources: tuple[Source, ...] = ()
    """The passages of Library documents that `output` holds."""
    notice: str | None = None
    """What the user should be told, such as that some files could not be read."""
    traceback: str | None = None
    """Of an SDK Tool that raised. The Tool host shows it to the user, and takes it out before a backend sees this."""

    @field_validator("output", "notice", "traceback", mode="before")
    @classmethod
    def _well_formed(cls, value: object) -> object:
        return well_formed(value)

    @property
    def text(self) -> str:
        return self.output if isinstance(self.output, str) else json.dumps(self.output, ensure_ascii=False, default=str)


class ToolState(StrEnum):
    """The most worrying first."""

    BROKEN = "broken"
    UNAVAILABLE = "unavailable"
    STARTING = "starting"
    ON_OFFER = "on offer"
    NEEDS_APPROVAL = "needs approval"
    ALWAYS_APPROVED = "approved"
    DENIED = "denied"
    DISABLED = "disabled"
    WHEN_NEEDED = "when needed"


class ListedTool(NamedTuple):
    """A Tool as the next Task would find it. With no definition, it stands for a whole server or Tools file."""

    kind: Literal["Built-in", "SDK", "MCP"]
    name: str
    state: ToolState
    definition: ToolDefinition | None = None
    detail: str = ""
    """Why it is in that state, or what else the user should know."""
    provider: str = ""
    """As in an `ApprovalRequest`."""


class ToolOutcomes(NamedTuple):
    """How the calls of each Tool ended in the latest Tasks. None counts the calls with no recorded outcome."""

    tasks: int
    by_tool: dict[str, dict[ToolCallOutcome | None, int]]


class CallKey(NamedTuple):
    task_id: TaskId
    tool_call_id: str


class ApprovalRequest(NamedTuple):
    """A Tool Call that waits for approval."""

    task_id: TaskId
    tool_call_id: str
    name: str
    arguments: dict[str, Any]
    """Every value that the Tool will get, as JSON."""
    due: datetime
    """Unless it is approved by then, it is Blocked."""
    provider: str = ""
    """Tells this Tool from one of the same name in another file or on another server."""
    defaults: tuple[str, ...] = ()
    """The arguments that the model left out."""
    reason: str = ""
    """Why the user is asked, if it was not their own choice to be."""

    @property
    def key(self) -> CallKey:
        return CallKey(self.task_id, self.tool_call_id)


ApprovalScope: TypeAlias = Literal["call", "task", "always"]
"""What an approval is for: the one call, every call of that Tool in its Task, or every call of that Tool."""
Approver: TypeAlias = Callable[[ApprovalRequest], Awaitable[bool | str]]
"""Returns True to approve a call, and otherwise False or the reason. It is cancelled when no answer is wanted."""

_USUAL_WAIT = timedelta(minutes=5)
_TIME_TO_REPORT = timedelta(seconds=1)

# What the model reads when an SDK or MCP Tool Call is not run.
NOBODY_TO_ASK = "it needs approval, and this run has nobody to ask. In the app, approve it once or Always."
NO_APPROVE_FUNCTION = "it needs approval, and this program has nobody to ask. Give create_sdk an approve= function."
DECLINED = "the user declined it. Do not ask again."
NOT_APPROVED_IN_TIME = "it was not approved in time."


def as_output(data: object) -> str | dict[str, Any]:
    """Return the JSON that a Tool gave as a result's output, which is text or an object."""
    return data if isinstance(data, str | dict) else {"result": data}


def blocked(reason: str) -> ToolResult:
    return ToolResult(outcome=ToolCallOutcome.BLOCKED, output=f"The call was not run: {reason}")


def timed_out(tool: ToolDefinition) -> ToolResult:
    doubt = "" if tool.read_only else " It may have taken effect, or may yet: check before repeating it."
    return ToolResult(
        outcome=ToolCallOutcome.UNKNOWN, output=f"{tool.name} did not answer in time.{doubt}", timed_out=True
    )


def after_failure_of(name: str) -> str:
    return f"{name[:100]}, which came before it, did not succeed. Call it again if it is still right to."


def longest_wait(timeout_seconds: float) -> timedelta:
    """Return how long a call may wait for approval. A Tool that is given more time is waited for as long."""
    return max(_USUAL_WAIT, timedelta(seconds=timeout_seconds))


def latest_start(now: datetime, due: datetime, timeout_seconds: float) -> datetime:
    """Return until when a call may wait, if it is still to have its whole time-out before its result is due.

    Where that would not fit even now, as near a Task's deadline, the wait and the Tool get half of the time each.
    """
    available = due - now
    spare = available - timedelta(seconds=timeout_seconds) - _TIME_TO_REPORT
    return now + min(spare if spare > _TIME_TO_REPORT else available / 2, longest_wait(timeout_seconds))


async def why_not_approved(approve: Approver | None, request: ApprovalRequest) -> str | None:
    if approve is None:
        return NOBODY_TO_ASK
    answer = await approve(request)
    return None if answer is True else answer or DECLINED
