"""What an application asks for. Fields and limits are those of the live wire."""

import re
import uuid
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field, ValidationError

from duale_tui.sdk.cells import CellRules
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.record import Record, first_fault

MAX_INSTRUCTION = 100_000
MAX_STOP_REASON = 500
MAX_DESCRIPTION = 500
DEFAULT_DEADLINE = timedelta(minutes=30)
ANSWER_WINDOW = timedelta(minutes=5)
"""How long after its deadline a Task may still be writing its answer."""
PROGRAM_CLOSED = "The application that ran this Task closed."
"""The Stop reason of a mock or local Task that was still running then."""
_TASK_ID_RULE = "A Task ID is 10 to 128 letters, digits, hyphens or underscores."

TaskId: TypeAlias = str
Priority: TypeAlias = Literal["standard", "fast"]
NamedFormat: TypeAlias = Literal["text", "markdown", "json", "html", "xml", "yaml", "csv"]
Capability: TypeAlias = Literal[
    "problem_solving",
    "math",
    "code",
    "agentic",
    "long_context",
    "finance",
    "cyber_defensive",
    "cyber_offensive",
    "medical",
    "legal",
]
_Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]


def new_task_id() -> TaskId:
    return str(uuid.uuid4())


def is_task_id(text: str) -> bool:
    return re.fullmatch(r"[a-zA-Z0-9_-]{10,128}", text) is not None


def _task_id(text: str) -> str:
    if not is_task_id(text):
        raise ValueError(_TASK_ID_RULE)
    return text


def check_task_id(text: str) -> TaskId:
    if not is_task_id(text):
        raise UsageError(_TASK_ID_RULE)
    return text


def _text_fault(name: str, text: str, limit: int) -> str | None:
    if len(text) > limit:
        return f"The {name} has {len(text):,} characters; the limit is {limit:,}."
    if not text.strip():
        return f"The {name} is blank."
    if re.search("[\0\ud800-\udfff]", text):
        return f"The {name} holds a NUL or bytes that are not UTF-8 text."
    return None


def _instruction(text: str) -> str:
    fault = _text_fault("instruction", text, MAX_INSTRUCTION)
    if fault:
        raise ValueError(fault)
    return text


def check_stop_reason(reason: str) -> str:
    fault = _text_fault("Stop reason", reason, MAX_STOP_REASON)
    if fault:
        raise UsageError(fault)
    return reason


class _Closed(Record):
    """The service refuses a request with a field that it does not know."""

    model_config = ConfigDict(extra="forbid")


class RoutingPolicy(_Closed):
    """Preferences for the choice of model. A continuation inherits each member that it leaves unset."""

    target_accuracy: _Share | None = None
    target_permissiveness: _Share | None = None
    cost_sensitivity: _Share | None = None
    speed_preference: _Share | None = None
    required_capabilities: list[Capability] | None = None
    preferred_capabilities: list[Capability] | None = None


class SchemaFormat(_Closed):
    json_schema: dict[str, Any]
    description: str | None = Field(None, max_length=MAX_DESCRIPTION)

    @property
    def wraps_a_value(self) -> bool:
        """Whether it asks for `{"value": …}`, as is done for an answer that is not an object."""
        return list(self.json_schema.get("properties", ())) == ["value"]


ResponseFormat: TypeAlias = NamedFormat | SchemaFormat


def is_prose(response_format: ResponseFormat | None) -> bool:
    """Whether answers in this format can stream."""
    return response_format in (None, "text", "markdown")


class Attachment(_Closed):
    key: str
    filename: str
    description: str = Field("", max_length=MAX_DESCRIPTION)
    digest: str | None = None
    """The SHA-256 of the bytes that were uploaded. It is not a wire field."""


class TaskRequest(_Closed):
    """One Task. With a parent it is a continuation, which inherits the format and streaming if they are None."""

    task_id: Annotated[TaskId, AfterValidator(_task_id)] = Field(default_factory=new_task_id)
    parent_task_id: Annotated[TaskId, AfterValidator(_task_id)] | None = None
    instruction: Annotated[str, AfterValidator(_instruction)]
    deadline: AwareDatetime
    routing_policy: RoutingPolicy = Field(default_factory=RoutingPolicy)
    priority: Priority | None = None
    response_format: ResponseFormat | None = None
    response_stream: bool | None = None
    attachments: list[Attachment] | None = None
    scenario: str | None = None
    """A scripted hard case, for a backend that has them. It is not a wire field."""
    attachments_only: bool | None = None
    """Hides the Library's folder and earlier Tasks from it, and from its branches. It is not a wire field."""
    replies_to: str | None = None
    """The parent's answer, if this is a reply. It is not a wire field, and is sent before the instruction."""
    cell: CellRules | None = None
    """Set for a table's cell, and not inherited. It is not a wire field."""

    @property
    def answer_due(self) -> datetime:
        return self.deadline + ANSWER_WINDOW

    @property
    def offers_sdk_tools(self) -> bool:
        return self.cell is None or self.cell.with_tools


def build_request(**fields: Any) -> TaskRequest:
    """Return a request from the fields that are not None, or raise `UsageError` naming the first fault."""
    try:
        return TaskRequest(**{name: value for name, value in fields.items() if value is not None})
    except ValidationError as error:
        raise UsageError(first_fault(error)) from None
