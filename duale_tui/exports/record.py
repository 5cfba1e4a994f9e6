"""A Task with its branches, outcomes and traces, as JSON or Markdown. Answers are kept exactly as they came."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from duale_tui.exports.embedding import bullets, code, exact, plain, quoted
from duale_tui.exports.evidence import evidence_json, evidence_lists, facts_of, heading_of, span_arguments, span_remarks
from duale_tui.journal.tasks import StoredTask
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.events import ProviderRequest, TaskStopped, Usage
from duale_tui.sdk.origin import Cost, Origin, Prices
from duale_tui.sdk.replies import reply_instruction
from duale_tui.sdk.requests import TaskRequest
from duale_tui.sdk.trace import Executor, ModelTurn, Span, ToolCall
from duale_tui.text.markdown import fenced
from duale_tui.wording import PARTIAL_TRACE

EXPORT_FORMAT = 1

_HEADINGS = re.compile(
    r"(Task|Branch) [\w-]{10,}$|(Instruction|Answer|Preview \(.*|Quotations|Sources retrieved|Notices|Trace)$",
    re.IGNORECASE,
)
_ORIGIN_FIELDS = {"backend", "identity", "endpoint", "model", "library", "profile"}


def as_json(tasks: Sequence[StoredTask], prices: Callable[[Origin], Prices | None]) -> str:
    """The first Task is the one that was asked for; `parent_task_id` links its branches."""
    records = [_task_json(task, task.state.cost(prices(task.state.origin))) for task in tasks]
    document = {"format": EXPORT_FORMAT, "task_id": tasks[0].entry.task_id, "tasks": records}
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _task_json(task: StoredTask, cost: Cost | None) -> dict[str, Any]:
    state = task.state
    return {
        **task.entry.as_json(),
        "status": task.status,
        "origin": task.entry.origin.model_dump(include=_ORIGIN_FIELDS, exclude_none=True),
        "instruction": task.words,
        "request": _sent_json(task.request) if task.request else None,
        "ended_at": _instant(state.ended_at),
        "answer": state.answer,
        "problem": state.problem.model_dump(exclude_none=True) if state.problem else None,
        "stop_reason": state.outcome.reason if isinstance(state.outcome, TaskStopped) else None,
        "preview": state.preview.text or None,
        "notices": state.notices,
        "trace_is_complete": capabilities_of(state.origin).full_trace and not state.trace.truncated,
        "trace": [*map(_span_json, state.trace.roots)],
        **evidence_json(state),
        **({"usage": _usage_json(state.usage)} if state.usage and state.answer_turns else {}),
        **({"cost": asdict(cost)} if cost else {}),
    }


def _sent_json(request: TaskRequest) -> dict[str, Any]:
    fields = request.model_dump(mode="json", exclude_none=True, exclude={"replies_to"})
    return fields | {"instruction": reply_instruction(request.instruction, request.replies_to)}


def _request_json(request: ProviderRequest) -> dict[str, Any]:
    return {**request.model_dump(), "usage": _usage_json(request.usage) if request.usage else None}


def _usage_json(usage: Usage) -> dict[str, Any]:
    return usage.model_dump(exclude=None if usage.estimated else {"estimated"})


def _span_json(span: Span) -> dict[str, Any]:
    details: dict[str, Any] = {}
    match span:
        case Executor():
            details = {"kind": "executor", "objective": span.objective, "ending": span.ending}
        case ModelTurn():
            details = {"kind": "model_turn", "requests": [*map(_request_json, span.requests)]}
        case ToolCall():
            details = {
                "kind": "tool_call",
                "input": span.arguments,
                "outcome": span.outcome,
                "timed_out": span.timed_out,
                **({"by_application": True} if span.by_application else {}),
            }
    return {
        "span_id": span.span_id,
        "name": span.name,
        **details,
        "started_at": _instant(span.started_at),
        "ended_at": _instant(span.ended_at),
        "result": span.result,
        "children": [*map(_span_json, span.children)],
    }


def _instant(instant: datetime | None) -> str | None:
    return instant.isoformat() if instant else None


def as_markdown(tasks: Sequence[StoredTask]) -> str:
    return "\n\n---\n\n".join("\n\n".join(_task_markdown(task)) for task in tasks) + "\n"


def _task_markdown(task: StoredTask) -> Iterator[str]:
    entry, state = task.entry, task.state
    yield f"# {heading_of(task)}"
    yield "\n".join(f"- {name}: {_fact(name, value)}" for name, value in facts_of(task).items())
    if task.words is not None:
        yield "## Instruction"
        yield quoted(task.words)
    if state.answer is not None:
        yield "## Answer"
        language = state.answer_language(entry.answer_format)
        yield exact(state.answer, _HEADINGS) if language in (None, "text") else fenced(state.answer, language or "")
    elif state.preview:
        yield "## Preview (not an answer)"
        yield fenced(state.preview.text, "markdown")
    for title, items, remark in evidence_lists(state):
        yield from filter(None, [f"## {title}", bullets(items), plain(remark)])
    if state.trace.roots:
        yield "## Trace"
        if not capabilities_of(state.origin).full_trace:
            yield PARTIAL_TRACE
        yield "\n".join(line for root in state.trace.roots for line in _span_markdown(root, task, ""))


def _fact(name: str, value: str) -> str:
    return code(value) if name in ("Stop reason", "Problem") else plain(value)


def _span_markdown(span: Span, task: StoredTask, indent: str) -> Iterator[str]:
    parts = [code(span.name), *span_remarks(span, task), *map(code, span_arguments(span))]
    yield f"{indent}- " + " · ".join(parts)
    for child in span.children:
        yield from _span_markdown(child, task, indent + "  ")
