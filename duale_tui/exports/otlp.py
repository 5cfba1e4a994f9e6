"""Tasks as OpenTelemetry traces in OTLP/JSON, named by the conventions for generative AI.

Each Task is one trace. IDs are digests of ours, so exporting a Task twice gives the same spans.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import Any, TypeAlias
from urllib.parse import unquote

from duale_tui.journal.tasks import StoredTask
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.events import ExecutorEnding, ProviderRequest, ToolCallOutcome
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.trace import Executor, ModelTurn, Span, ToolCall, total_usage

_INTERNAL, _CLIENT = 1, 3
_ERROR = 2
_EPOCH = datetime.fromtimestamp(0, UTC)
_PROVIDERS = {"local": "openai_compatible", "live": "duale_ai"}

_Attributes: TypeAlias = dict[str, str | int | bool | None]
_Json: TypeAlias = dict[str, Any]


def as_otlp(tasks: Sequence[StoredTask], *, with_content: bool) -> str:
    """Instructions, arguments, results and error messages are left out unless `with_content`."""
    resource: _Attributes = {"service.name": "duale-tui", **pairs(os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""))}
    resource["service.name"] = os.environ.get("OTEL_SERVICE_NAME") or resource["service.name"]
    scope = {"name": "duale-tui", "version": version("duale-tui")}
    spans = [span for task in tasks for span in _TaskTrace(task, with_content).spans()]
    traces = {"resource": {"attributes": _encoded(resource)}, "scopeSpans": [{"scope": scope, "spans": spans}]}
    return json.dumps({"resourceSpans": [traces]}, ensure_ascii=False) + "\n"


def pairs(text: str) -> dict[str, str]:
    """Read `a=1,b=two%20words`, as the standard variables hold them."""
    parts = (pair.partition("=") for pair in text.split(","))
    return {unquote(name).strip(): unquote(value).strip() for name, equals, value in parts if equals}


@dataclass(frozen=True, slots=True)
class _TaskTrace:
    task: StoredTask
    with_content: bool

    def spans(self) -> Iterator[_Json]:
        state = self.task.state
        yield self._root()
        for root in state.trace.roots:
            yield from self._traced(root, parent="")
        for turn in state.answer_turns:
            name, attributes = self._chat(turn.requests)
            attributes["duale.final_answer"] = True
            yield self._span(f"answer/{turn.turn_id}", "", name, turn.started_at, turn.timestamp, attributes)

    def _root(self) -> _Json:
        entry, state = self.task.entry, self.task.state
        attributes: _Attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.id": entry.origin.identity,
            "gen_ai.conversation.id": entry.chain_id,
            "gen_ai.request.model": entry.origin.model,
            "duale.task.id": entry.task_id,
            "duale.task.outcome": entry.ending or "not_seen",
            "duale.task.status": self.task.status,
            "duale.trace.complete": capabilities_of(state.origin).full_trace and not state.trace.truncated,
            "error.type": state.problem.error_code if state.problem else None,
            **self._messages(self.task.words, state.answer),
        }
        span = self._span("", None, "invoke_agent", entry.submitted_at, state.ended_at, attributes)
        if state.problem and self.with_content:
            span["status"]["message"] = str(state.problem)
        parent = entry.parent_task_id
        if parent:
            span["links"] = [{**_identifiers(parent, ""), "attributes": _encoded({"duale.task.id": parent})}]
        return span

    def _traced(self, span: Span, parent: str) -> Iterator[_Json]:
        name, attributes = self._described(span)
        yield self._span(f"span/{span.span_id}", parent, name, span.started_at, span.ended_at, attributes)
        for child in span.children:
            yield from self._traced(child, f"span/{span.span_id}")

    def _described(self, span: Span) -> tuple[str, _Attributes]:
        if isinstance(span, ModelTurn):
            name, attributes = self._chat(span.requests)
            return name, attributes | self._messages(None, span.result)
        if isinstance(span, Executor):
            # A model names the work that it delegates, so that name is content too.
            agent = span.name if self.with_content or span.parent is None else "Delegated work"
            return f"invoke_agent {agent}", {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.agent.name": agent,
                "duale.executor.ending": span.ending,
                "error.type": "failed" if span.ending is ExecutorEnding.FAILED else None,
                **self._messages(span.objective, span.result),
            }
        assert isinstance(span, ToolCall)
        content: _Attributes = {
            "gen_ai.tool.call.arguments": json.dumps(span.arguments, ensure_ascii=False),
            "gen_ai.tool.call.result": span.result or None,
        }
        unsuccessful = None if span.outcome is ToolCallOutcome.SUCCEEDED else span.outcome
        return f"execute_tool {span.name}", {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": span.name,
            "gen_ai.tool.call.id": span.span_id,
            "duale.tool_call.outcome": span.outcome,
            "duale.tool_call.by_application": span.by_application or None,
            "error.type": "timeout" if span.timed_out else unsuccessful,
            **(content if self.with_content else {}),
        }

    def _chat(self, requests: Sequence[ProviderRequest]) -> tuple[str, _Attributes]:
        model = self.task.entry.origin.model
        usage = total_usage(*(request.usage for request in requests))
        error = requests[-1].error if requests else None  # a turn whose last try worked did not fail
        return f"chat {model}" if model else "chat", {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": usage.input_tokens if usage else None,
            "gen_ai.usage.output_tokens": usage.output_tokens if usage else None,
            "duale.usage.estimated": True if usage and usage.estimated else None,
            "duale.provider_requests": len(requests) or None,
            "error.type": "model_request_failed" if error else None,
            "duale.error.message": error if self.with_content else None,
        }

    def _messages(self, asked: str | None, answered: str | None) -> _Attributes:
        def message(role: str, text: str | None, **more: str) -> str | None:
            content = [{"role": role, "parts": [{"type": "text", "content": text}], **more}]
            return json.dumps(content, ensure_ascii=False) if text and self.with_content else None

        return {
            "gen_ai.input.messages": message("user", asked),
            "gen_ai.output.messages": message("assistant", answered, finish_reason="stop"),
        }

    def _span(
        self, key: str, parent: str | None, name: str, start: datetime, end: datetime | None, attributes: _Attributes
    ) -> _Json:
        """`key` tells the Task's spans apart, and is empty for its root."""
        entry = self.task.entry
        # OTLP has no open spans. One whose end was never reported gets no length, and says so.
        common: _Attributes = {
            "gen_ai.provider.name": _PROVIDERS.get(entry.origin.backend, f"duale_tui.{entry.origin.backend}"),
            "duale.end_reported": False if end is None else None,
        }
        return {
            **_identifiers(entry.task_id, key),
            **({} if parent is None else {"parentSpanId": _identifiers(entry.task_id, parent)["spanId"]}),
            "name": name,
            "kind": _CLIENT if attributes["gen_ai.operation.name"] == "chat" else _INTERNAL,
            "startTimeUnixNano": _nanoseconds(start),
            "endTimeUnixNano": _nanoseconds(max(start, end or start)),
            "attributes": _encoded(attributes | common),
            "status": {"code": _ERROR} if attributes.get("error.type") else {},
        }


def _identifiers(task_id: TaskId, key: str) -> dict[str, str]:
    return {
        "traceId": hashlib.sha256(task_id.encode()).hexdigest()[:32],
        "spanId": hashlib.sha256(f"{task_id}/{key}".encode()).hexdigest()[:16],
    }


def _nanoseconds(instant: datetime) -> str:
    return str((instant - _EPOCH) // timedelta(microseconds=1) * 1000)


def _encoded(attributes: Mapping[str, str | int | bool | None]) -> list[_Json]:
    def typed(value: str | int | bool) -> _Json:
        if isinstance(value, bool):
            return {"boolValue": value}
        return {"intValue" if isinstance(value, int) else "stringValue": str(value)}

    return [{"key": key, "value": typed(value)} for key, value in attributes.items() if value is not None]
