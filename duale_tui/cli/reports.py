"""How `run` and `watch` tell of a Task: as text for a person, or as JSON Lines for a program."""

import json
import os
import sys
from datetime import datetime
from textwrap import indent

from duale_tui.cli import console
from duale_tui.sdk import events
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.events import Event
from duale_tui.sdk.origin import Prices
from duale_tui.sdk.state import TaskState
from duale_tui.text.cleaning import StreamCleaner, one_line
from duale_tui.wording import (
    QUOTATIONS_MEAN,
    cost_text,
    coverage_text,
    outcome_counts,
    quotation_mark,
    quotation_sentence,
    seconds_text,
    span_label,
    usage_text,
)


def why_no_answer(state: TaskState) -> str | None:
    """Return why a Task that is no longer followed has no answer."""
    match state.outcome:
        case events.TaskCompleted():
            return None
        case events.TaskStopped(reason=reason):
            return f"Stopped: {reason}"
        case events.TaskFailed(data=problem):
            return f"Failed. {problem}"
    if state.refusal:
        return f"Not sent. {state.refusal}"
    cause = f" {state.connection.detail}" if state.connection and state.connection.detail else ""
    return f"Outcome not seen.{cause} To look again: duale-tui watch {state.task_id}"


class JsonReport:
    def __init__(self, state: TaskState) -> None:
        self._state = state

    def begin(self) -> None:
        state, request = self._state, self._state.request
        console.json_line(
            {
                "type": "task.submitted",
                "task_id": state.task_id,
                "parent_task_id": request.parent_task_id if request else None,
                "backend": state.origin.backend,
                "instruction": request.instruction if request else None,
                "deadline": request.deadline.isoformat() if request else None,
            }
        )

    def event(self, event: Event) -> None:
        bookkeeping = events.TaskQueued | events.TaskSending | events.TaskAccepted | events.TaskNotSent
        if not isinstance(event, bookkeeping | events.Outcome):
            self._print(event)

    def end(self) -> None:
        state = self._state
        cause = why_no_answer(state)
        ending = state.outcome or (state.refusal and events.TaskNotSent(problem=state.refusal))
        if ending:
            self._print(ending)
        elif cause:
            console.json_line({"type": "task.outcome_not_seen", "task_id": state.task_id, "detail": cause})
        if cause:
            console.complain(cause)

    def _print(self, event: Event) -> None:
        has_problem = isinstance(event, events.TaskFailed | events.TaskNotSent | events.StopUndelivered)
        fields = event.model_dump(mode="json", exclude_none=has_problem)
        console.json_line({"type": event.type, "task_id": None, **fields} | {"task_id": self._state.task_id})


class TextReport:
    """Only the final answer goes to standard output."""

    def __init__(self, state: TaskState, prices: Prices | None) -> None:
        self._state, self._prices = state, prices
        self._generation, self._shown = 0, 0
        self._cleaner = StreamCleaner()
        self._mid_line = False
        self._faint = sys.stderr.isatty() and not os.environ.get("NO_COLOR")

    def begin(self) -> None:
        origin = self._state.origin
        where = origin.backend if capabilities_of(origin).language_model else f"{origin.backend}, no language model"
        self._remark(f"Task {self._state.task_id} ({where})")

    def event(self, event: Event) -> None:
        match event:
            case events.ContentDelta() | events.ContentReset():
                self._preview()
            case events.ExecutorStarted(parent_span_id=str()):
                self._remark(f"  {one_line(event.name)}: {one_line(event.objective, 80)}")
            case events.ToolUse():
                self._remark(f"  {one_line(event.name)} {one_line(json.dumps(event.input, ensure_ascii=False), 80)}")
            case events.ToolCallEnded() if event.outcome is not events.ToolCallOutcome.SUCCEEDED:
                call = self._state.trace.span(event.span_id)
                if call:
                    label = span_label(call, watching=True)
                    self._remark(f"  {label.symbol} {one_line(call.name)} {label.word}: {one_line(event.result, 120)}")
            case events.ToolCallRaised():
                self._remark(indent(event.traceback.rstrip(), "    "))
            case events.ModelSilent(since=datetime() as since):
                self._remark(f"The model has sent nothing since {since.astimezone():%H:%M:%S}.")
            case events.ModelRetrying():
                wait = event.retry_at - event.timestamp
                when = "now" if wait.total_seconds() < 0.05 else f"in {seconds_text(wait)}"
                self._remark(f"Retrying the model {when} (attempt {event.attempt}). {one_line(event.reason, 300)}")
            case events.TaskQueued():
                self._remark("Queued.")
            case events.StopRequested():
                self._remark("Stop requested. Only the outcome tells whether the Task stopped.")
            case events.StopUndelivered():
                self._remark(f"The Stop was not confirmed. {event.problem}")
            case events.ConnectionChanged(state="reconnecting"):
                self._remark(f"Reconnecting. {event.detail}")
            case events.Notice():
                self._remark(event.message)

    def end(self) -> None:
        state = self._state
        if state.answer is None:
            self._remark(why_no_answer(state) or "")
        else:
            took = seconds_text((state.ended_at or state.submitted_at) - state.submitted_at)
            counts = [text for text, _ in outcome_counts(state.trace)]
            self._remark(" · ".join([f"Completed in {took}" if state.request else "Completed", *counts]))
        if state.coverage:
            self._remark(one_line(coverage_text(state.coverage), 500))
        if state.usage:
            used = usage_text(state.usage) + (", with the final answer" if state.answer_turns else "")
            cost = state.cost(self._prices)
            self._remark(f"{used} · estimated cost {cost_text(cost.amount, cost.currency)}" if cost else used)
        if state.answer is not None:
            console.result(state.answer)
            self._tell_quotations()

    def _tell_quotations(self) -> None:
        checked = self._state.quotations
        if checked is None:
            return
        self._remark(f"Quotations. {QUOTATIONS_MEAN}")
        for quotation in checked.quotations:
            self._remark(f"  “{one_line(quotation.text, 60)}” {one_line(quotation_mark(quotation), 500)}")
            if quotation.sentence:
                self._remark(f"    {one_line(quotation_sentence(quotation), 1_000)}")
        if checked.caveat:
            self._remark(f"  {checked.caveat}")

    def _preview(self) -> None:
        preview = self._state.preview
        if preview.generation != self._generation:
            if self._shown:
                self._remark("The preview above was withdrawn.")
            self._generation, self._shown, self._cleaner = preview.generation, 0, StreamCleaner()
        if preview.settled and not self._shown:
            self._remark("Preview:")
        text = self._cleaner.feed("".join(preview.settled[self._shown :]))
        self._shown = len(preview.settled)
        if text:
            console.write(sys.stderr, f"\x1b[2m{text}\x1b[22m" if self._faint else text)
            self._mid_line = not text.endswith("\n")

    def _remark(self, text: str) -> None:
        console.remark("\n" + text if self._mid_line else text)
        self._mid_line = False
