"""A Task's trace as a tree of spans, built only from what was reported."""

import weakref
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from duale_tui.sdk.events import (
    ExecutorEnded,
    ExecutorEnding,
    ExecutorStarted,
    ModelTurnEnded,
    ProviderRequest,
    Source,
    ToolCallDetail,
    ToolCallEnded,
    ToolCallOutcome,
    ToolCallProgressed,
    ToolCallRaised,
    ToolCallStarted,
    ToolResultShortened,
    ToolUse,
    TraceEvent,
    Usage,
)
from duale_tui.sdk.tools import SERVICE_TOOLS

MAX_SPANS = 100_000

_KNOWN_READ_ONLY = {
    *SERVICE_TOOLS,
    "library_list",
    "library_search",
    "library_read",
    "data_query",
    "delegate",
    "todo",
    "recall_search",
    "recall_read",
}
"""For calls whose record does not say: those on Duale AI, and those stored before the harness said."""


@dataclass(eq=False, slots=True, kw_only=True, weakref_slot=True)
class Span:
    span_id: str
    name: str
    started_at: datetime
    ended_at: datetime | None = None
    result: str = ""
    children: "list[Span]" = field(default_factory=list)
    parent_ref: "weakref.ref[Span] | None" = None
    """Weak, so that a trace is freed with its Task, and does not wait for a full garbage collection."""

    @property
    def parent(self) -> "Span | None":
        return self.parent_ref() if self.parent_ref else None


@dataclass(eq=False, slots=True, kw_only=True)
class Executor(Span):
    """The main work, or delegated work: that is the child of the `delegate` call that handed it over."""

    objective: str = ""
    ending: ExecutorEnding | None = None
    usage: Usage | None = None
    """Of its own model turns; None if none was reported."""


@dataclass(eq=False, slots=True, kw_only=True)
class ModelTurn(Span):
    requests: list[ProviderRequest]
    usage: Usage | None
    reasoning: str = ""


@dataclass(eq=False, slots=True, kw_only=True)
class ToolCall(Span):
    arguments: dict[str, Any]
    outcome: ToolCallOutcome | None = None
    timed_out: bool = False
    ours: bool = True
    """Whether its outcome will be reported. The live wire reports none for calls that the service runs."""
    by_application: bool = False
    progress: str = ""
    traceback: str = ""
    characters_shown: int | None = None
    """How much of its result a model was last shown, if that was not all."""
    sources: tuple[Source, ...] = ()
    read_only: bool | None = None
    """None if that was not reported, as by Duale AI or in an older record."""
    hosted: bool = False
    """Whether an application was asked to run it, which makes it a call of an SDK Tool."""

    @property
    def may_have_had_effect(self) -> bool:
        if self.outcome is ToolCallOutcome.BLOCKED:
            return False
        if self.read_only is not None:
            return not self.read_only
        return self.hosted or self.name not in _KNOWN_READ_ONLY


def total_usage(*usages: Usage | None) -> Usage | None:
    """Return the sum of those that were reported, or None if none was."""
    reported = [usage for usage in usages if usage is not None]
    return sum(reported[1:], reported[0]) if reported else None


class Trace:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        """In the order reported, so a parent comes before its children. A view keeps up by reading the tail."""
        self.roots: list[Span] = []
        self.open: dict[str, Span] = {}
        self.outcomes: Counter[ToolCallOutcome] = Counter()
        self.unsuccessful: list[ToolCall] = []
        """The calls that ended without succeeding, in the order that they ended."""
        self.sources: list[Source] = []
        """What its calls retrieved, in the order that they ended."""
        self.usage: Usage | None = None
        self.last_reported_at: datetime | None = None
        self.truncated = False
        """Whether spans past `MAX_SPANS` were left out."""
        self._by_id: dict[str, Span] = {}
        self._used: set[str] = set()

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [span for span in self.spans if isinstance(span, ToolCall)]

    def span(self, span_id: str) -> Span | None:
        return self._by_id.get(span_id)

    def apply(self, event: TraceEvent | ToolUse) -> bool:
        """Take in an event, and return whether it changed anything."""
        self.last_reported_at = max(event.timestamp, self.last_reported_at or event.timestamp)
        match event:
            case ExecutorStarted():
                executor = Executor(
                    span_id=event.span_id, name=event.name, started_at=event.timestamp, objective=event.objective
                )
                return self._add(executor, event.parent_span_id)
            case ToolCallStarted():
                call = ToolCall(
                    span_id=event.span_id,
                    name=event.name,
                    started_at=event.timestamp,
                    arguments=event.input,
                    by_application=event.by_application,
                    read_only=event.read_only,
                )
                return self._add(call, event.parent_span_id)
            case ToolUse():
                return self._add_use(event)
            case ModelTurnEnded():
                return self._add_turn(event)
            case ExecutorEnded() | ToolCallEnded():
                return self._end(event)
            case _:
                return self._add_detail(event)

    def _add(self, span: Span, parent_span_id: str | None) -> bool:
        if span.span_id in self._by_id:
            return False
        if len(self.spans) >= MAX_SPANS:
            self.truncated = True
            return False
        parent = self._by_id.get(parent_span_id) if parent_span_id else None
        span.parent_ref = weakref.ref(parent) if parent else None
        (parent.children if parent else self.roots).append(span)
        self.spans.append(span)
        self._by_id[span.span_id] = span
        if span.ended_at is None:
            self.open[span.span_id] = span
        return True

    def _add_use(self, event: ToolUse) -> bool:
        call = ToolCall(
            span_id=event.tool_call_id,
            name=event.name,
            started_at=event.timestamp,
            arguments=event.input,
            ours=event.deadline_at is not None,
        )
        # The wire does not say which Executor made a call, so it is placed under none, unless the harness has placed
        # it already. Even then the first `tool.use` is news, since those who report events must not miss it.
        self._add(call, None)
        placed = self._by_id.get(call.span_id)
        if call.span_id in self._used or not isinstance(placed, ToolCall):
            return False
        placed.hosted = event.deadline_at is not None
        self._used.add(call.span_id)
        return True

    def _add_turn(self, event: ModelTurnEnded) -> bool:
        turn = ModelTurn(
            span_id=event.span_id,
            name=f"Model turn {event.number}",
            started_at=event.started_at,
            ended_at=event.timestamp,
            result=event.text,
            requests=event.requests,
            reasoning=event.reasoning,
            usage=total_usage(*(request.usage for request in event.requests)),
        )
        if not self._add(turn, event.parent_span_id):
            return False
        self.usage = total_usage(self.usage, turn.usage)
        if isinstance(turn.parent, Executor):
            turn.parent.usage = total_usage(turn.parent.usage, turn.usage)
        return True

    def _add_detail(self, event: ToolCallDetail) -> bool:
        call = self._by_id.get(event.span_id)
        if not isinstance(call, ToolCall):
            return False
        match event:
            case ToolCallProgressed() if event.message != call.progress:
                call.progress = event.message
            case ToolCallRaised() if event.traceback != call.traceback:
                call.traceback = event.traceback
            case ToolResultShortened() if event.characters_shown != call.characters_shown:
                call.characters_shown = event.characters_shown
            case _:
                return False
        return True

    def _end(self, event: ExecutorEnded | ToolCallEnded) -> bool:
        match self.open.get(event.span_id), event:
            case Executor() as span, ExecutorEnded(ending=ending):
                span.ending = ending
            case ToolCall() as span, ToolCallEnded(outcome=outcome, timed_out=timed_out, sources=sources):
                span.outcome, span.timed_out, span.sources = outcome, timed_out, sources
                self.sources += sources
                self.outcomes[outcome] += 1
                if outcome is not ToolCallOutcome.SUCCEEDED:
                    self.unsuccessful.append(span)
            case _:
                return False
        ended = self.open.pop(event.span_id)
        ended.ended_at, ended.result = event.timestamp, event.result
        return True
