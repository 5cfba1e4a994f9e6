"""How a Task's events end: whatever is still open is closed, and then comes the outcome."""

from collections.abc import Iterable

from duale_tui.sdk.events import (
    Event,
    ExecutorEnded,
    ExecutorEnding,
    ExecutorStarted,
    Outcome,
    TaskStopped,
    ToolCallEnded,
    ToolCallOutcome,
    ToolCallStarted,
)


def closing_events(so_far: Iterable[Event], outcome: Outcome) -> list[Event]:
    """Return an end for each open span, innermost first, followed by `outcome`."""
    unfinished: dict[str, ExecutorStarted | ToolCallStarted] = {}
    for event in so_far:
        if type(event) is ExecutorStarted or type(event) is ToolCallStarted:
            unfinished[event.span_id] = event
        elif type(event) is ExecutorEnded or type(event) is ToolCallEnded:
            del unfinished[event.span_id]
    return [*(_end_of(span, outcome) for span in reversed(unfinished.values())), outcome]


def _end_of(span: ExecutorStarted | ToolCallStarted, outcome: Outcome) -> Event:
    stopped = isinstance(outcome, TaskStopped)
    if isinstance(span, ExecutorStarted):
        ending = ExecutorEnding.STOPPED if stopped else ExecutorEnding.FAILED
        return ExecutorEnded(timestamp=outcome.timestamp, span_id=span.span_id, ending=ending)
    return ToolCallEnded(
        timestamp=outcome.timestamp,
        span_id=span.span_id,
        outcome=ToolCallOutcome.UNKNOWN,
        result=f"The Task {'was stopped' if stopped else 'failed'} before this reported. It may have taken effect.",
    )
