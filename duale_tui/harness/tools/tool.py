"""What the harness asks of a Tool."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, Protocol, TypeAlias

from duale_tui.harness.limits import MAX_RESULT, clipped
from duale_tui.harness.models.model import as_material
from duale_tui.library.library import AttachedFile, Scope
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.tools import ToolDefinition, ToolResult


class Exposure(NamedTuple):
    """What the model could have copied into a call's arguments, beside the user's own words."""

    documents: bool = False
    tools: frozenset[str] = frozenset()
    """The Tools whose results it had."""


@dataclass(frozen=True, slots=True)
class Invocation:
    task_id: TaskId
    tool_call_id: str
    arguments: dict[str, Any]
    """Already checked against the Tool's schema."""
    due: datetime
    """The harness cancels the call then, and it is Timed out. For a `permit`, it is when the wait ends."""
    attachments: Sequence[AttachedFile] = ()
    """The Task's own and those that it inherited."""
    room: int = MAX_RESULT
    """How many tokens the model can be shown at once."""
    attachments_only: bool = False
    """Whether the Library's folder and earlier Tasks are hidden from this Task."""
    progress: Callable[[str], None] = lambda _: None
    """Shows a short line in the trace while the call runs. Of lines in quick succession, the last is shown."""
    exposure: Exposure = field(default_factory=Exposure)

    @property
    def scope(self) -> Scope:
        return Scope(self.attachments, self.attachments_only)


ToolBody: TypeAlias = Callable[[Invocation], Awaitable[ToolResult]]
Permit: TypeAlias = Callable[[Invocation], Awaitable[str | None]]
"""Returns why a call may not run, if it may not. It may wait for a person, in time that is not the Tool's."""


class Guidance(NamedTuple):
    """What an MCP server says about using its Tools. It is not the user's word, so the model reads it as material."""

    server: str
    text: str

    def as_note(self, characters: int) -> str:
        return f"The MCP server {self.server} says this about its Tools:\n{as_material(clipped(self.text, characters))}"


@dataclass(frozen=True, slots=True)
class Tool:
    definition: ToolDefinition
    run: ToolBody | None
    """None for `delegate`, which each Executor serves for itself."""
    guidance: Guidance | None = None
    permit: Permit | None = None
    notice: str | None = None
    """What the user is told by each Task that is offered it."""


def strict_parameters(*required: str, **properties: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of a Tool that takes these arguments and no others."""
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


class ToolSource(Protocol):
    """A set of Tools that come and go together, such as the Library's or the MCP Connections'."""

    async def tools(self) -> Sequence[Tool]:
        """Return the Tools on offer. It is asked once for each Task, as that starts."""

    async def check(self) -> list[Finding]: ...
