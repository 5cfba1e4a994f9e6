"""The one seam between this package and whatever runs Tasks."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

from duale_tui.sdk.events import Envelope
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import Attachment, TaskId, TaskRequest
from duale_tui.sdk.tools import ListedTool, ToolDefinition, ToolResult

Deliver: TypeAlias = Callable[[Envelope], Awaitable[None]]
Progress: TypeAlias = Callable[[str], None]
"""Takes a short line such as "Uploading plan.pdf, 40%"."""


class Capabilities(NamedTuple):
    """What a backend can do, so that nothing above it tests its name."""

    full_trace: bool
    """Whether it reports Executors, model turns and the outcome of every Tool Call."""
    runs_remotely: bool
    """Whether a service runs its Tasks and keeps their history, whatever happens on this machine."""
    has_library: bool
    """Whether its Tasks read a folder on this machine, and report the passages that they retrieve."""
    scenarios: bool = False
    """Whether it can play the scripted scenarios."""
    language_model: bool = True
    """Whether a language model writes its answers."""
    costs_money: bool = False
    has_sample: bool = False
    """Whether its Tasks get the fictional documents when no Library is chosen. A real model would take them as fact."""
    uses_model_server: bool = False
    """Whether the user names a server and one of its models, without which no Task can run."""

    @property
    def takes_routing(self) -> bool:
        """Priority and routing choose among Duale AI's models. The mock takes them, to stand in for it."""
        return not self.uses_model_server


def capabilities_of(origin: Origin) -> Capabilities:
    """Known from the origin alone, since stored Tasks are listed without opening their backends."""
    return _CAPABILITIES[origin.backend]


def lacks_model(origin: Origin) -> bool:
    """Whether the user has yet to name a model, without which no Task can run there."""
    return capabilities_of(origin).uses_model_server and not origin.model


def library_of(origin: Origin) -> Path | None:
    """Return the folder that the origin's Tasks read, to show it. For the sample it is only a name."""
    can = capabilities_of(origin)
    if can.has_library and origin.library:
        return Path(origin.library)
    return Path("sample") if can.has_sample else None


_CAPABILITIES = {
    "mock": Capabilities(
        full_trace=True, runs_remotely=False, has_library=True, scenarios=True, language_model=False, has_sample=True
    ),
    "local": Capabilities(full_trace=True, runs_remotely=False, has_library=True, uses_model_server=True),
    "live": Capabilities(full_trace=False, runs_remotely=True, has_library=False, costs_money=True),
}


class Finding(NamedTuple):
    """One line of a health check."""

    subject: str
    ok: bool
    detail: str
    warning: bool = False
    """Tasks can run, but the user should know of this, as of a file that was skipped."""


class ModelExchange(NamedTuple):
    """The last request of a model turn, and the reply to it."""

    request: dict[str, Any]
    """The JSON body as it was sent, less the data of images. A shortened message says so in its own text.

    The mock sends nothing, so there it holds the `messages` and `tools` that the offline model was given.
    """
    reply: dict[str, Any] | None
    """The model's message, with any reasoning. None if none came."""


class Backend(Protocol):
    """Requests raise `RefusedError` when they certainly had no effect, and `UnconfirmedError` when they may have.

    A Task must outlive this object: a later process opens the same origin to follow, stop or continue it.
    """

    @property
    def origin(self) -> Origin: ...

    def summary(self) -> str:
        """Return a few words on its present state, such as "Library: sample, 4 documents". It does no I/O."""

    async def check(self) -> list[Finding]:
        """Test what Tasks depend on, without starting one."""

    async def submit(self, request: TaskRequest) -> None:
        """Return once the request is accepted. Repeating a Task ID starts no second Task."""

    async def follow(self, task_id: TaskId, deliver: Deliver, *, after: str | None = None, until: datetime) -> None:
        """Deliver the Task's events that follow the cursor `after`, in order, and return after its outcome.

        Each opening or loss of a connection is delivered as `ConnectionChanged`, and trouble is retried. Events that
        are there are always read, even when `until` has passed; only waiting ends then, with `OutcomeNotSeenError`.
        A Task that the backend says it does not know raises `RefusedError` with status 404. Cancelling does not stop
        the Task.
        """

    async def stop(self, task_id: TaskId, reason: str) -> None:
        """Return once the Stop is accepted. That says nothing about the Task, not even that it exists."""

    async def publish_tools(self, tools: Sequence[ToolDefinition]) -> None:
        """Offer the application's Tools to Tasks until the backend closes. Repeating it changes nothing."""

    async def answer_tool_call(self, task_id: TaskId, tool_call_id: str, result: ToolResult) -> None:
        """Report the result of a `tool.use`. Repeating it changes nothing."""

    async def upload(self, task_id: TaskId, file: Path, progress: Progress) -> Attachment:
        """Make a file available to a Task that is about to be submitted."""

    async def model_exchange(self, task_id: TaskId, turn_id: str) -> ModelExchange | None:
        """Return what a model turn sent and received, or None if that is not kept.

        `turn_id` is the `span_id` of a `ModelTurnEnded`, or the `turn_id` of an `AnswerTurnEnded`.
        """

    async def chains_of(self, task_ids: Sequence[TaskId]) -> list[TaskId]:
        """Return all the Tasks of these Tasks' chains that it holds on this machine. The journal may lack some."""

    async def forget(self, task_ids: Sequence[TaskId]) -> None:
        """Erase what this machine holds of these ended Tasks. Nothing is erased on Duale AI."""


@runtime_checkable
class ListsTools(Protocol):
    """What knows the Tools that the next Task would get. Duale AI does not tell its own."""

    async def list_tools(self, *, refresh: bool) -> list[ListedTool]:
        """`refresh` also takes up changes, as a Task's start does. It waits for no MCP server, so ask again."""
