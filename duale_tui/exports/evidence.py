"""What an export says of a Task, whatever its format: where it ran, what it did, and what its answer rests on."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from duale_tui import wording
from duale_tui.journal.tasks import StoredTask
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.events import Quotation, Source, TaskStopped
from duale_tui.sdk.state import Status, TaskState
from duale_tui.sdk.trace import Span, ToolCall


class EvidenceList(NamedTuple):
    """All plain text."""

    title: str
    items: list[str]
    remark: str = ""


def evidence_lists(state: TaskState) -> Iterator[EvidenceList]:
    """Yield each list that has something to say."""
    checked = state.quotations
    if checked and (checked.quotations or checked.caveat):
        marks = [_marked(each) for each in checked.quotations]
        yield EvidenceList("Quotations", marks, f"{wording.QUOTATIONS_MEAN} {checked.caveat}".strip())
    coverage = wording.coverage_text(state.coverage) if state.coverage and state.coverage.documents else ""
    if state.sources or coverage:
        yield EvidenceList("Sources retrieved", list(dict.fromkeys(map(wording.citation, state.sources))), coverage)
    elif state.answer is not None and not capabilities_of(state.origin).has_library:
        yield EvidenceList("Sources retrieved", [], wording.NO_SOURCES_REPORTED)
    if state.notices:
        yield EvidenceList("Notices", state.notices)


def evidence_json(state: TaskState) -> dict[str, Any]:
    """Return a Task's sources, quotations and coverage, leaving out those that are empty."""
    checked = state.quotations
    quotations = [
        {
            "text": each.text,
            "found_in": _source_json(each.source) if each.source else None,
            "mark": wording.quotation_mark(each),
            **each.model_dump(exclude={"text", "source"}, exclude_defaults=True),
        }
        for each in (checked.quotations if checked else ())
    ]
    fields = {
        "sources": [_source_json(source) for source in state.sources],
        "quotations": quotations,
        "quotations_caveat": checked and checked.caveat,
        "coverage": state.coverage and [each.model_dump() for each in state.coverage.documents],
    }
    return {name: value for name, value in fields.items() if value}


def _marked(quotation: Quotation) -> str:
    mark, sentence = wording.quotation_mark(quotation), wording.quotation_sentence(quotation)
    return f"“{quotation.text}” — {mark}. {sentence}" if sentence else f"“{quotation.text}” — {mark}"


def _source_json(source: Source) -> dict[str, Any]:
    """The file's path stays on this machine."""
    return source.model_dump(exclude={"file"} if source.recognised else {"file", "recognised"})


def heading_of(task: StoredTask) -> str:
    return f"{'Branch' if task.entry.parent_task_id else 'Task'} {task.entry.task_id}"


def facts_of(task: StoredTask) -> dict[str, str]:
    entry, state = task.entry, task.state
    facts = {
        "Name": entry.name,
        "Continues": entry.parent_task_id,
        "Backend": entry.origin,
        "Submitted": entry.submitted_at.isoformat(timespec="seconds"),
        "Outcome": task.status,
        "Stop reason": state.outcome.reason if isinstance(state.outcome, TaskStopped) else None,
        "Problem": state.problem,
        "Usage": wording.usage_text(state.trace.usage) if state.trace.usage else None,
        "Usage with the answer": wording.usage_text(state.usage) if state.usage and state.answer_turns else None,
    }
    return {name: str(value) for name, value in facts.items() if value}


def span_remarks(span: Span, task: StoredTask) -> list[str]:
    """Return what follows a span's name. All of it is our own words."""
    is_running = not task.state.ended and task.status is not Status.OUTCOME_NOT_SEEN
    remarks = [
        "made by the application" if isinstance(span, ToolCall) and span.by_application else "",
        wording.span_label(span, watching=is_running).word,
        wording.seconds_text(span.ended_at - span.started_at) if span.ended_at else "",
    ]
    return [remark for remark in remarks if remark]


def span_arguments(span: Span) -> list[str]:
    return [json.dumps(span.arguments, ensure_ascii=False)] if isinstance(span, ToolCall) else []
