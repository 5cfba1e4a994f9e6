"""What there is to say about one row of a trace: in brief for the glance beside it, and in sections for its dialog."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

from textual.content import Content

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.events import AnswerTurnEnded, Source, ToolCallOutcome
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.trace import Executor, ModelTurn, Span, ToolCall, total_usage
from duale_tui.text.cleaning import one_line
from duale_tui.ui.executors.fields import field_rows, inline, text_rows, value_rows, with_json_read
from duale_tui.ui.text.runs import Row, styled, text_of
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
from duale_tui.wording import (
    PARTIAL_TRACE,
    Label,
    citation,
    counted,
    outcome_counts,
    seconds_text,
    span_label,
    usage_text,
)

GLANCE_CHARACTERS = 600
MAX_CALLS_LISTED = 50

Subject: TypeAlias = Span | TaskState
"""What a row is about. A Task's own row has its summary."""
Rows: TypeAlias = Callable[[int], Iterable[Row]]
"""Given a width, it makes the rows."""

_STYLES: dict[str, str] = {"plain": "", "strong": "bold", "faint": "$foreground 35%"}
_STYLES.update(TONE_STYLES.items())
_CHOICE_WIDTH = 64


@dataclass(eq=False, slots=True)
class DetailSection:
    """A heading that folds its `rows` or opens its `link`. With no title, it is only its rows."""

    title: str = ""
    rows: Rows | None = None
    aside: str = ""
    """Shown beside the title while the rows are not."""
    look: str = "strong"
    warning: str = ""
    folded: bool = False
    link: Span | Source | None = None
    text: str = ""
    """What copying the section gives, if not its rows."""


def heading(title: str) -> DetailSection:
    return DetailSection(rows=lambda _: [(), (styled(title, "strong"),)])


def paragraph(text: str, look: str = "quiet") -> DetailSection:
    return DetailSection(rows=partial(text_rows, text, look=look), text=text)


GAP = DetailSection(rows=lambda _: [()])


def as_content(row: Row) -> Content:
    return Content.assemble(*((run.text, " ".join(_STYLES[role] for role in run.roles)) for run in row))


def glance_rows(subject: Subject, label: Label, width: int) -> Iterator[Row]:
    """What matters most comes first, since only a few rows are seen."""
    if isinstance(subject, TaskState):
        yield from _summary_rows(subject, label, width)
        return
    outcome = _outcome_rows(subject, label, width)
    name = "Said" if isinstance(subject, ModelTurn) else "Result"
    result = iter(field_rows(name, with_json_read(subject.result), width) if subject.result else ())
    yield next(outcome)
    if label.tone == "bad":  # the result is the cause
        yield from result
    yield from outcome
    items = _checklist(subject) if isinstance(subject, ToolCall) else []
    if items:
        yield from _checklist_rows(items, width)
        if label.tone == "good":
            return
    elif isinstance(subject, ToolCall) and subject.arguments:
        yield from value_rows(subject.arguments, width)
    yield from result
    if isinstance(subject, ToolCall) and subject.traceback:
        yield from field_rows("Traceback", subject.traceback, width)
    if isinstance(subject, ModelTurn) and subject.reasoning:
        yield from field_rows("Reasoning", subject.reasoning, width)


def sections(subject: Subject, label: Label) -> list[DetailSection]:
    if isinstance(subject, TaskState):
        return list(_summary_sections(subject, label))
    found = [DetailSection(rows=partial(_outcome_rows, subject, label))]
    if isinstance(subject, ToolCall):
        found += _call_sections(subject, label)
    elif isinstance(subject, Executor) and subject.result:
        found += [GAP, _result_section(subject)]
    return found


def changing_parts(subject: Subject) -> tuple[object, ...]:
    """Return what can change about a row, to tell cheaply whether it has to be drawn again."""
    match subject:
        case ToolCall():
            return subject.ended_at, subject.progress, subject.traceback, subject.characters_shown
        case Executor():
            return subject.ended_at, len(subject.children)
        case TaskState():
            return len(subject.trace.spans), len(subject.trace.open), len(subject.answer_turns)
    return ()


def as_json(subject: Subject, label: Label) -> dict[str, Any]:
    if isinstance(subject, TaskState):
        usages = {"usage_in_trace": subject.trace.usage, "usage": subject.usage}
        counts = {outcome.value: count for outcome, count in subject.trace.outcomes.items()}
        spent = {name: usage.model_dump() for name, usage in usages.items() if usage}
        return {"task_id": subject.task_id, "status": label.word, "tool_calls": counts, **spent}
    known: dict[str, Any] = {"name": subject.name, "outcome": label.word, "result": subject.result}
    match subject:
        case ToolCall():
            known |= {"arguments": subject.arguments, "traceback": subject.traceback}
        case Executor():
            known["objective"] = subject.objective
        case ModelTurn():
            known["reasoning"] = subject.reasoning
    return {name: value for name, value in known.items() if value != ""}


def arguments_in_brief(call: ToolCall) -> str:
    """For the call's own row. A first argument that is text needs no name there."""
    items = _checklist(call)
    if items:
        waiting = [text for text, done in items if not done]
        return " · ".join([f"{len(items) - len(waiting)} of {len(items)} done", *waiting[:1]])
    return " · ".join(
        value[:400] if isinstance(value, str) and value and not place else f"{name}: {inline(value)[:400]}"
        for place, (name, value) in enumerate(islice(call.arguments.items(), 12))
    )


def argument_lines(arguments: dict[str, object], limit: int) -> Iterator[Content]:
    """For a dialog that names a call. Each argument is cut to about `limit` characters."""
    for name, value in islice(arguments.items(), limit):
        room = limit
        for row in field_rows(name, value, _CHOICE_WIDTH):
            if room <= 0:
                yield Content.styled("  … The trace has the rest.", MUTED)
                break
            yield as_content(row)
            room -= len(text_of(row).strip()) or 1


def _checklist(call: ToolCall) -> list[tuple[str, bool]]:
    """Return the items of a `todo` call, each with whether it is done. Malformed ones are shown as plain fields."""
    items = call.arguments.get("items")
    if call.name != "todo" or len(call.arguments) > 1 or not isinstance(items, list):
        return []
    if not all(isinstance(item, dict) and isinstance(item.get("text"), str) for item in items):
        return []
    return [(item["text"], item.get("done") in (True, "true")) for item in items]


def _checklist_rows(items: list[tuple[str, bool]], width: int) -> Iterator[Row]:
    for text, done in items:
        box = styled("[✓] ", "good") if done else styled("[ ] ", "quiet")
        yield from text_rows(text, width, "quiet" if done else "plain", box)


def _label_row(label: Label, took: str) -> Row:
    joiner = " in " if label.tone == "good" else " after "
    return styled(str(label), label.tone), styled(joiner + took if took else "", "quiet")


def _outcome_rows(span: Span, label: Label, width: int) -> Iterator[Row]:
    took = seconds_text(span.ended_at - span.started_at) if span.ended_at else ""
    if isinstance(span, ModelTurn):
        yield styled(f"Took {took}", "strong"), styled(f" · {usage_text(span.usage)}" if span.usage else "", "quiet")
        yield from _request_rows(span, width)
        return
    yield _label_row(label, took)
    if label.meaning and not span.result:
        yield from text_rows(label.meaning, width)
    if label.next_step and label.tone != "good":
        yield from field_rows("Next step", label.next_step, width)
    if isinstance(span, ToolCall):
        if span.progress and span.outcome is not ToolCallOutcome.SUCCEEDED:
            yield from field_rows("Last progress" if span.ended_at else "Progress", span.progress, width)
        if span.by_application:
            yield from text_rows("The application made this call, not the model.", width, "quiet")
        if span.characters_shown is not None and span.characters_shown < len(span.result):
            shown = f"only the first {counted(span.characters_shown, 'character')}" if span.characters_shown else "none"
            told = f"The model's copy was shorter: it was last shown {shown} of this result."
            yield from text_rows(told, width, "doubt")
    elif isinstance(span, Executor):
        steps = Counter(map(type, span.children))
        work = f"{counted(steps[ModelTurn], 'model turn')}, {counted(steps[ToolCall], 'Tool Call')}"
        yield from text_rows(work, width)
        if span.usage:
            yield from field_rows("Usage", usage_text(span.usage), width)
        if isinstance(span.parent, ToolCall) and span.parent.outcome and label.tone != "good":
            yield from field_rows("Its delegate call", span_label(span.parent, watching=False).word, width)
        if span.objective:
            yield from field_rows("Objective", span.objective, width)


def _request_rows(turn: ModelTurn, width: int) -> Iterator[Row]:
    """A single request that was answered says nothing that the turn's own line does not."""
    for number, request in enumerate(turn.requests, 1):
        if request.error or len(turn.requests) > 1:
            result = request.error or (usage_text(request.usage) if request.usage else "answered")
            look = "bad" if request.error else "plain"
            lead = styled(f"Request {number}: ", "quiet")
            yield from text_rows(f"{request.seconds:.1f}s, {result}", width, look, lead)


def _call_sections(call: ToolCall, label: Label) -> Iterator[DetailSection]:
    items = _checklist(call)
    if items:
        yield from (GAP, DetailSection("To-do list", partial(_checklist_rows, items)))
    elif call.arguments:
        yield from (GAP, DetailSection("Arguments", partial(value_rows, call.arguments)))
    if call.sources:
        # Before the result, which can be pages long. A read can have dozens, so each takes one row.
        yield heading(counted(len(call.sources), "source").capitalize())
        for source in call.sources:
            yield DetailSection(one_line(citation(source)), aside=source.excerpt, look="active", link=source)
    if call.result and not (items and label.tone == "good"):  # the result of `todo` only repeats the list
        yield from (GAP, _result_section(call))
    if call.traceback:
        yield GAP
        title = "Traceback (not shown to the model)"
        yield DetailSection(title, partial(text_rows, call.traceback), text=call.traceback)
    if label.next_step and label.tone == "good" and not items:
        yield from (GAP, paragraph(f"Next step: {label.next_step}"))


def _result_section(span: Span) -> DetailSection:
    return DetailSection("Result", partial(value_rows, with_json_read(span.result)), text=span.result)


def _summary_rows(state: TaskState, label: Label, width: int) -> Iterator[Row]:
    trace = state.trace
    took = seconds_text(state.ended_at - state.submitted_at) if state.ended_at else ""
    yield _label_row(label, took)
    if not capabilities_of(state.origin).full_trace:
        yield from field_rows("Tool Calls seen", f"{len(trace.spans):,}", width)
        yield from text_rows(PARTIAL_TRACE, width, "quiet")
        yield from text_rows("There is no record here of what its model was sent.", width, "quiet")
        return
    counts = [text for text, _ in outcome_counts(trace)]
    unended = sum(isinstance(span, ToolCall) for span in trace.open.values())
    if unended:
        counts.append(f"{unended:,} with no end reported" + ("" if state.ended else " yet"))
    yield from field_rows("Tool Calls", ", ".join(counts) or "none", width)
    if trace.usage:
        yield from field_rows("In the trace", usage_text(trace.usage), width)
    if state.usage and state.usage != trace.usage:
        yield from field_rows("With the final answer", usage_text(state.usage), width)


def _summary_sections(state: TaskState, status: Label) -> Iterator[DetailSection]:
    yield DetailSection(rows=partial(_summary_rows, state, status))
    if state.answer_turns:
        yield heading("Writing the final answer")
        for number, event in enumerate(state.answer_turns, 1):
            turn = _answer_turn(event, f"Answer turn {number}")
            took = seconds_text(event.timestamp - event.started_at)
            aside = f"{took} · {usage_text(turn.usage)}" if turn.usage else took
            yield DetailSection(turn.name, aside=aside, look="active", link=turn)
    calls = state.trace.unsuccessful
    if calls:
        yield heading(f"{counted(len(calls), 'Tool Call')} did not succeed")
        for call in calls[:MAX_CALLS_LISTED]:
            label = span_label(call, watching=False)
            title = f"{label.symbol} {one_line(call.name, 80)}"
            yield DetailSection(title, aside=f"{label.word} · {call.result[:400]}", look=label.tone, link=call)
        if len(calls) > MAX_CALLS_LISTED:
            yield paragraph(f"The tree's filter lists the other {len(calls) - MAX_CALLS_LISTED:,}.")


def _answer_turn(event: AnswerTurnEnded, name: str) -> ModelTurn:
    return ModelTurn(
        span_id=event.turn_id,
        name=name,
        started_at=event.started_at,
        ended_at=event.timestamp,
        requests=event.requests,
        reasoning=event.reasoning,
        usage=total_usage(*(request.usage for request in event.requests)),
    )
