"""Everything that can be learned about a Task, in four families.

Wire events have Duale AI's names and fields. Trace events say what ran, and come from the harness or the Tool host.
Harness events tell what else only the harness knows. Local events are this application's own observations.
"""

import json
from datetime import datetime
from enum import StrEnum
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, get_args

from pydantic import AwareDatetime, Field, TypeAdapter

from duale_tui.sdk.origin import Origin
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.record import Record
from duale_tui.sdk.requests import TaskId
from duale_tui.text.words import ELLIPSIS


class ContentDelta(Record):
    type: Literal["content.delta"] = "content.delta"
    delta: str
    generation: int
    sequence: int


class ContentReset(Record):
    type: Literal["content.reset"] = "content.reset"
    generation: int


class ToolUse(Record):
    type: Literal["tool.use"] = "tool.use"
    timestamp: AwareDatetime
    tool_call_id: str
    name: str
    input: dict[str, Any]
    deadline_at: AwareDatetime | None = None
    """When the result is due; None if the call is not this application's to run."""


class Answer(Record):
    """One of the two is None."""

    completion: str | None = None
    validated_data: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        if self.validated_data is not None:
            return json.dumps(self.validated_data, indent=2, ensure_ascii=False)
        return self.completion or ""


class TaskCompleted(Record):
    type: Literal["task.completed"] = "task.completed"
    timestamp: AwareDatetime
    result: Answer


class TaskFailed(Record):
    type: Literal["task.error"] = "task.error"
    timestamp: AwareDatetime
    data: Problem


class TaskStopped(Record):
    type: Literal["task.stopped"] = "task.stopped"
    timestamp: AwareDatetime
    reason: str


class ExecutorEnding(StrEnum):
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"
    CUT_SHORT = "cut_short"


class ToolCallOutcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNKNOWN = "unknown"
    BLOCKED = "blocked"


class Usage(Record):
    input_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False
    """Whether any of it is our own estimate, made where a server reported nothing."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            estimated=self.estimated or other.estimated,
        )


class ProviderRequest(Record):
    """One request to a model server. A model turn may take several."""

    seconds: float
    usage: Usage | None = None
    error: str | None = None


class Source(Record):
    """A stretch of a document that a Library Tool returned."""

    document: str
    """Its name in the Task's Library, such as `contracts/acme.docx` or `attachments/plan.pdf`."""
    place: str = ""
    """How to cite it: its clause or heading, or else its page or lines."""
    start: int
    end: int
    """Offsets into the text that was read from the document."""
    version: str
    """A digest of that text, to tell whether the document has changed since."""
    excerpt: str = ""
    """Its first words."""
    file: str | None = None
    """The file that was read; for an attachment, the harness's copy."""
    recognised: bool = False
    """Whether OCR took some of it from a scan, so that a letter or a digit may be wrong."""

    @property
    def stretch(self) -> tuple[str, str, int, int]:
        """What two sources share if they are the same text, however each is cited."""
        return self.document, self.version, self.start, self.end


class Quotation(Record):
    """Words that an answer puts in quotation marks. Finding them does not make the answer right."""

    text: str
    source: Source | None = None
    """Exactly where they stand; None if they were not found."""
    left_out: str = ""
    """The document's words that its ellipses stand for, with " … " between two stretches."""
    sentence: str = ""
    """The document's whole sentence, if the quotation is only part of it."""
    negation: str = ""
    """A word such as "Neither" that comes before it in that sentence."""
    struck_out: bool = False
    pending: bool = False
    """Whether its paragraph has a tracked change that nobody has accepted. It is read as if accepted."""
    elsewhere: str = ""
    """Why it is not from where a reader would think, such as "the answer cites clause 5"."""

    @property
    def has_ellipsis(self) -> bool:
        return bool(ELLIPSIS.search(self.text))

    @property
    def is_plainly_found(self) -> bool:
        """Whether it was found, and nothing in its mark asks for a second look."""
        has_doubt = self.left_out or self.negation or self.struck_out or self.pending or self.elsewhere
        return self.source is not None and not (has_doubt or self.has_ellipsis or self.source.recognised)


class ExecutorStarted(Record):
    type: Literal["trace.executor.started"] = "trace.executor.started"
    timestamp: AwareDatetime
    span_id: str
    parent_span_id: str | None = None
    """The `delegate` call that handed this work over; None for the main work."""
    name: str
    objective: str = ""


class ExecutorEnded(Record):
    type: Literal["trace.executor.ended"] = "trace.executor.ended"
    timestamp: AwareDatetime
    span_id: str
    ending: ExecutorEnding
    result: str = ""


class ModelTurnEnded(Record):
    """A model turn is reported once it has ended: until then it may turn out to be the untraced final answer."""

    type: Literal["trace.model_turn"] = "trace.model_turn"
    timestamp: AwareDatetime
    span_id: str
    parent_span_id: str
    started_at: AwareDatetime
    number: int
    text: str = ""
    requests: list[ProviderRequest] = Field(default_factory=list)
    reasoning: str = ""


class ToolCallStarted(Record):
    type: Literal["trace.tool_call.started"] = "trace.tool_call.started"
    timestamp: AwareDatetime
    span_id: str
    """Equal to `tool_call_id` in the call's `tool.use`."""
    parent_span_id: str
    name: str
    input: dict[str, Any]
    by_application: bool = False
    """Whether the application made the call for the model, as it does the first search of the Library."""
    read_only: bool | None = None
    """Whether the call can change nothing, as its Tool is read-only or it is refused at once. None if not recorded."""


class ToolCallProgressed(Record):
    type: Literal["trace.tool_call.progress"] = "trace.tool_call.progress"
    timestamp: AwareDatetime
    span_id: str
    message: str


class ToolCallRaised(Record):
    """An SDK Tool raised an exception. The traceback is for the user, and never reaches the model."""

    type: Literal["trace.tool_call.raised"] = "trace.tool_call.raised"
    timestamp: AwareDatetime
    span_id: str
    traceback: str


class ToolResultShortened(Record):
    """A model was shown less of a Tool Result than the trace holds."""

    type: Literal["trace.tool_call.shortened"] = "trace.tool_call.shortened"
    timestamp: AwareDatetime
    span_id: str
    characters_shown: int


class ToolCallEnded(Record):
    type: Literal["trace.tool_call.ended"] = "trace.tool_call.ended"
    timestamp: AwareDatetime
    span_id: str
    outcome: ToolCallOutcome
    timed_out: bool = False
    result: str = ""
    sources: tuple[Source, ...] = ()


class SourcesInherited(Record):
    """What the work that a continuation inherits had retrieved."""

    type: Literal["sources.inherited"] = "sources.inherited"
    sources: tuple[Source, ...]


class ReasoningDelta(Record):
    """Part of what the model thinks before it replies. Each model turn of the main work is a new generation."""

    type: Literal["content.reasoning"] = "content.reasoning"
    delta: str
    generation: int
    sequence: int


class ModelRetrying(Record):
    """A request to the model server failed, and will be made again."""

    type: Literal["model.retrying"] = "model.retrying"
    timestamp: AwareDatetime
    reason: str
    attempt: int
    """The number of the attempt to come."""
    retry_at: AwareDatetime


class ModelSilent(Record):
    """The model server has sent an Executor nothing for a while, or has ended such a silence."""

    type: Literal["model.silent"] = "model.silent"
    span_id: str
    since: AwareDatetime | None
    """None once the silence is over."""


class DocumentCoverage(Record):
    document: str
    characters: int
    characters_read: int
    """How many of them were in a request that the model answered."""
    unread: tuple[str, ...] = ()
    """What of the file never became text, such as a scanned page. `characters` leaves that out."""


class DocumentsCovered(Record):
    """How much of its documents a Task's model has read so far: those attached or named, or else those it drew on."""

    type: Literal["documents.covered"] = "documents.covered"
    documents: tuple[DocumentCoverage, ...]

    @property
    def share(self) -> float:
        """From 0 to 1, of the text that there is."""
        characters = sum(each.characters for each in self.documents)
        if not characters:
            return float(self.is_complete)
        return sum(each.characters_read for each in self.documents) / characters

    @property
    def is_complete(self) -> bool:
        """Only then may anyone say that the documents are silent on a subject."""
        return all(each.characters_read == each.characters and not each.unread for each in self.documents)


class AnswerTurnEnded(Record):
    """A model turn that wrote the final answer, or tried to. It is no part of the trace, but it spent tokens."""

    type: Literal["answer.turn"] = "answer.turn"
    timestamp: AwareDatetime
    turn_id: str
    started_at: AwareDatetime
    requests: list[ProviderRequest] = Field(default_factory=list)
    reasoning: str = ""


class QuotationsChecked(Record):
    """The quotations of the answer that follows, each looked for in the documents that the Task may read."""

    type: Literal["answer.quotations"] = "answer.quotations"
    quotations: tuple[Quotation, ...]
    caveat: str = ""
    """Why one that was not found may be there all the same, such as files that could not be read."""


class TaskQueued(Record):
    type: Literal["task.queued"] = "task.queued"


class TaskSending(Record):
    """From here on the backend may have the request, whether or not its acceptance is ever seen."""

    type: Literal["task.sending"] = "task.sending"


class TaskAccepted(Record):
    type: Literal["task.accepted"] = "task.accepted"
    origin: Origin


class TaskNotSent(Record):
    """The request was refused or withdrawn, so there is no Task and will be no Task Outcome."""

    type: Literal["task.not_sent"] = "task.not_sent"
    problem: Problem


class StopRequested(Record):
    type: Literal["stop.requested"] = "stop.requested"
    reason: str


class StopUndelivered(Record):
    type: Literal["stop.undelivered"] = "stop.undelivered"
    problem: Problem


class ConnectionChanged(Record):
    type: Literal["connection.changed"] = "connection.changed"
    state: Literal["connected", "reconnecting", "given_up"]
    detail: str = ""


class Notice(Record):
    """Something the user should know about this Task, such as an event that could not be read."""

    type: Literal["task.notice"] = "task.notice"
    message: str
    about_files: bool = False
    """Whether it names files that could not be read, which other Tasks on the same files will say too."""


Outcome: TypeAlias = TaskCompleted | TaskFailed | TaskStopped
WireEvent: TypeAlias = ContentDelta | ContentReset | ToolUse | Outcome
ToolCallDetail: TypeAlias = ToolCallProgressed | ToolCallRaised | ToolResultShortened
TraceEvent: TypeAlias = (
    ExecutorStarted | ExecutorEnded | ModelTurnEnded | ToolCallStarted | ToolCallEnded | ToolCallDetail
)
HarnessEvent: TypeAlias = (
    SourcesInherited
    | ReasoningDelta
    | ModelRetrying
    | ModelSilent
    | DocumentsCovered
    | AnswerTurnEnded
    | QuotationsChecked
)
LocalEvent: TypeAlias = (
    TaskQueued | TaskSending | TaskAccepted | TaskNotSent | StopRequested | StopUndelivered | ConnectionChanged | Notice
)
Event: TypeAlias = WireEvent | TraceEvent | HarnessEvent | LocalEvent
Delta: TypeAlias = ContentDelta | ReasoningDelta
"""These come by the hundred each second, and change no status."""

WIRE_EVENT_TYPES = frozenset(kind.model_fields["type"].default for kind in get_args(WireEvent))


class Envelope(NamedTuple):
    task_id: TaskId
    cursor: str | None
    """The backend's opaque position after this event; None for an event that is not in the backend's stream."""
    received_at: datetime
    event: Event


@cache
def _event_reader() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="type")])


def parse_event(data: str | bytes) -> Event:
    """Read an event from JSON, or raise pydantic's `ValidationError`."""
    return _event_reader().validate_json(data)
