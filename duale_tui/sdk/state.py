"""What is known about a Task: a fold over its events, with no I/O and with time passed in.

A repeat changes nothing, and nothing changes an outcome. Completed, Failed and Stopped come only from a Task Outcome
that a backend reported. Without one, the status is the first of these that holds:

    Not sent          the request was refused or withdrawn
    Queued            it waits for a free place
    Outcome not seen  following it was given up
    Reconnecting      its events cannot be read at present
    Stop requested    a Stop was sent, and is not known to have been lost
    Submitting        its acceptance has not been seen
    Past deadline     it may still be writing its answer
    Running
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, StrEnum, auto

from duale_tui.sdk import events
from duale_tui.sdk.events import Envelope, Outcome
from duale_tui.sdk.origin import Cost, Origin, Prices
from duale_tui.sdk.preview import Preview
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import ANSWER_WINDOW, DEFAULT_DEADLINE, TaskId, TaskRequest
from duale_tui.sdk.trace import Trace, total_usage

MAX_NOTICES = 20


class Status(StrEnum):
    QUEUED = "Queued"
    SUBMITTING = "Submitting"
    RUNNING = "Running"
    STOP_REQUESTED = "Stop requested"
    PAST_DEADLINE = "Past deadline"
    RECONNECTING = "Reconnecting"
    OUTCOME_NOT_SEEN = "Outcome not seen"
    NOT_SENT = "Not sent"
    COMPLETED = "Completed"
    FAILED = "Failed"
    STOPPED = "Stopped"


OUTCOME_STATUS = {"task.completed": Status.COMPLETED, "task.error": Status.FAILED, "task.stopped": Status.STOPPED}


class Submission(Enum):
    QUEUED = auto()
    SENDING = auto()
    ACCEPTED = auto()
    NOT_SENT = auto()


@dataclass(eq=False)
class TaskState:
    task_id: TaskId
    origin: Origin
    submitted_at: datetime
    request: TaskRequest | None = None
    """None for a Task that another program started: the wire does not repeat a request."""

    submission: Submission = Submission.SENDING
    refusal: Problem | None = None
    outcome: Outcome | None = None
    ended_at: datetime | None = None
    stop_requested_at: datetime | None = None
    stop_reason: str = ""
    stop_problem: Problem | None = None
    connection: events.ConnectionChanged | None = None
    """None while there is no trouble."""
    notices: list[str] = field(default_factory=list)
    file_notices: set[str] = field(default_factory=set)
    """Those of its notices that name files which could not be read."""
    preview: Preview = field(default_factory=Preview)
    reasoning: Preview = field(default_factory=Preview)
    """The latest model turn's, as it streams. Once that turn has ended, the turn itself holds it."""
    retry: events.ModelRetrying | None = None
    """Set from a failed request to the model until the model is next heard from."""
    silences: dict[str, datetime] = field(default_factory=dict)
    """Since when the model server has sent nothing, for each Executor that has waited long."""
    trace: Trace = field(default_factory=Trace)
    answer_turns: list[events.AnswerTurnEnded] = field(default_factory=list)
    inherited_sources: tuple[events.Source, ...] = ()
    quotations: events.QuotationsChecked | None = None
    coverage: events.DocumentsCovered | None = None
    """None if it read no document, and on the mock and Duale AI, which do not tell."""
    cursor: str | None = None

    @property
    def ended(self) -> bool:
        """Whether there is nothing more to wait for."""
        return self.outcome is not None or self.submission is Submission.NOT_SENT

    @property
    def answer_due(self) -> datetime:
        """The end of its answer window; a guess from the default deadline if another program started it."""
        return self.request.answer_due if self.request else self.submitted_at + DEFAULT_DEADLINE + ANSWER_WINDOW

    @property
    def problem(self) -> Problem | None:
        return self.outcome.data if isinstance(self.outcome, events.TaskFailed) else self.refusal

    @property
    def answer(self) -> str | None:
        """The completed answer as text, exactly as it came."""
        return self.outcome.result.text if isinstance(self.outcome, events.TaskCompleted) else None

    @property
    def usage(self) -> events.Usage | None:
        """All that it spent. The trace's own figure leaves out the final answer, as the Dashboard does."""
        spent = (request.usage for turn in self.answer_turns for request in turn.requests)
        return total_usage(self.trace.usage, *spent)

    @property
    def sources(self) -> list[events.Source]:
        """The passages that it retrieved, then those that it inherited, each once."""
        retrieved = (*self.trace.sources, *self.inherited_sources)
        return list({each.stretch: each for each in retrieved}.values())

    @property
    def may_have_had_effect(self) -> bool:
        """Whether it made a call that may have changed something, so that running it again could repeat that.

        Only reported calls count, so the answer is final only once the Task has been followed to its outcome.
        """
        return self.trace.truncated or any(call.may_have_had_effect for call in self.trace.tool_calls)

    def cost(self, prices: Prices | None) -> Cost | None:
        usage = self.usage
        if prices is None or usage is None:
            return None
        return Cost(prices.estimate(usage.input_tokens, usage.output_tokens), prices.currency)

    def answer_language(self, answer_format: str | None) -> str | None:
        """Return the language to show the text as, given the format asked for; None means Markdown."""
        if isinstance(self.outcome, events.TaskCompleted) and self.outcome.result.validated_data is not None:
            return "json"
        return None if answer_format == "markdown" else answer_format

    def time_left(self, now: datetime) -> timedelta | None:
        """Return the time until its deadline, and zero past it. None if it has ended, or its request is not known."""
        if self.ended or self.request is None:
            return None
        return max(self.request.deadline - now, timedelta(0))

    def status(self, now: datetime) -> Status:
        if self.outcome:
            return OUTCOME_STATUS[self.outcome.type]
        if self.submission is Submission.NOT_SENT:
            return Status.NOT_SENT
        if self.submission is Submission.QUEUED:
            return Status.QUEUED
        if self.connection:
            return Status.OUTCOME_NOT_SEEN if self.connection.state == "given_up" else Status.RECONNECTING
        if self.stop_requested_at:
            return Status.STOP_REQUESTED
        if self.submission is Submission.SENDING:
            return Status.SUBMITTING
        return Status.PAST_DEADLINE if self.request and now >= self.request.deadline else Status.RUNNING

    def apply(self, envelope: Envelope) -> bool:
        """Take in an event, and return whether it changed anything."""
        event = envelope.event
        if self.outcome:
            # A Tool of ours can end after its Task. That is news about the call, and leaves the outcome as it is.
            return isinstance(event, events.ToolCallEnded | events.ToolCallRaised) and self.trace.apply(event)
        if envelope.cursor is not None:
            # Any event from the backend proves that it has the Task.
            self.cursor, self.submission, self.refusal = envelope.cursor, Submission.ACCEPTED, None
        match event:
            case events.ContentDelta():
                self.retry = None
                return self.preview.add(event.generation, event.sequence, event.delta)
            case events.ContentReset():
                return self.preview.reset(event.generation)
            case events.TaskCompleted() | events.TaskFailed() | events.TaskStopped():
                self.outcome, self.ended_at, self.retry = event, event.timestamp, None
                if isinstance(event, events.TaskCompleted):
                    self.preview, self.reasoning = Preview(), Preview()
                else:
                    self.quotations = None  # they were those of an answer that was never given
                return True
            case events.ModelTurnEnded():
                self.retry = None
        if isinstance(event, events.HarnessEvent):
            return self._hear_from_harness(event)
        if isinstance(event, events.LocalEvent):
            return self._observe(event, envelope.received_at)
        return self.trace.apply(event)

    def _hear_from_harness(self, event: events.HarnessEvent) -> bool:
        match event:
            case events.ReasoningDelta():
                self.retry = None
                return self.reasoning.add(event.generation, event.sequence, event.delta)
            case events.ModelRetrying() if event != self.retry:
                self.retry = event
            case events.ModelSilent(since=None) if event.span_id in self.silences:
                del self.silences[event.span_id]
            case events.ModelSilent(since=datetime() as since) if since != self.silences.get(event.span_id):
                self.silences[event.span_id] = since
            case events.DocumentsCovered() if event != self.coverage:
                self.coverage = event
            case events.AnswerTurnEnded() if all(turn.turn_id != event.turn_id for turn in self.answer_turns):
                self.answer_turns.append(event)
                self.retry = None
            case events.SourcesInherited() if event.sources != self.inherited_sources:
                self.inherited_sources = event.sources
            case events.QuotationsChecked() if event != self.quotations:
                self.quotations = event
            case _:
                return False
        return True

    def _observe(self, event: events.LocalEvent, at: datetime) -> bool:
        accepted = self.submission is Submission.ACCEPTED
        match event:
            case events.TaskQueued() if not accepted:
                self.submission, self.refusal, self.ended_at = Submission.QUEUED, None, None
            case events.TaskSending() if not accepted:
                self.submission, self.refusal, self.ended_at, self.connection = Submission.SENDING, None, None, None
            case events.TaskNotSent() if not accepted:
                self.submission, self.refusal, self.ended_at = Submission.NOT_SENT, event.problem, at
                self.stop_requested_at = None
            case events.TaskAccepted() if not accepted or event.origin != self.origin:
                self.submission, self.refusal, self.origin = Submission.ACCEPTED, None, event.origin
            case events.StopRequested() if at != self.stop_requested_at and not self.ended:
                self.stop_requested_at, self.stop_reason, self.stop_problem = at, event.reason, None
            case events.StopUndelivered() if event.problem != self.stop_problem:
                self.stop_requested_at, self.stop_problem = None, event.problem
            case events.ConnectionChanged(state="connected") if self.connection:
                self.connection = None
            case events.ConnectionChanged(state="reconnecting" | "given_up") if event != self.connection:
                self.connection = event
            case events.Notice() if event.message not in self.notices and len(self.notices) < MAX_NOTICES:
                self.notices.append(event.message)
                if event.about_files:
                    self.file_notices.add(event.message)
            case _:
                return False
        return True
