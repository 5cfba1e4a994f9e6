import base64
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from duale_tui.exports import render
from duale_tui.exports.collector import CollectorError, send
from duale_tui.sdk import events
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.testing import FakeClock
from tests.clocks import START
from tests.journal.records import completed

from .tasks import stored

AT = {"timestamp": START}
SPENT = [events.ProviderRequest(seconds=1, usage=events.Usage(input_tokens=7, output_tokens=3))]


def family():
    def call(span_id, name):
        return events.ToolCallStarted(**AT, span_id=span_id, parent_span_id="main", name=name, input={"q": "private"})

    parent = stored(
        "private question",
        events.ExecutorStarted(**AT, span_id="main", name="Main work", objective="private"),
        events.ModelTurnEnded(**AT, span_id="t", parent_span_id="main", started_at=START, number=1, requests=SPENT),
        call("a", "library_search"),
        events.ToolCallEnded(**AT, span_id="a", outcome="blocked", result="private result"),
        call("b", "delegate"),
        events.ExecutorStarted(**AT, span_id="part", parent_span_id="b", name="private name"),
        events.AnswerTurnEnded(**AT, turn_id="last", started_at=START, requests=SPENT),
        completed("private answer"),
        origin=Origin(backend="local", model="small"),
    )
    return [parent, stored("private branch", parent_task_id=parent.entry.task_id)]


def official_spans(text):
    """Read it by the official definitions, which refuse an unknown field. OTLP/JSON differs only in its hex IDs."""

    def rebased(fields):
        ids = {"traceId", "spanId", "parentSpanId"} & fields.keys()
        return fields | {name: base64.b64encode(bytes.fromhex(fields[name])).decode() for name in ids}

    request = ParseDict(json.loads(text, object_hook=rebased), ExportTraceServiceRequest())
    return list(request.resource_spans[0].scope_spans[0].spans)


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def test_each_task_is_one_trace_with_a_link_to_its_parent():
    *first, branch = official_spans(render(family(), "all", "otlp"))
    names = {span.span_id: span.name for span in first}
    assert [(span.name, names.get(span.parent_span_id)) for span in first] == [
        ("invoke_agent", None),
        ("invoke_agent Main work", "invoke_agent"),
        ("chat small", "invoke_agent Main work"),
        ("execute_tool library_search", "invoke_agent Main work"),
        ("execute_tool delegate", "invoke_agent Main work"),
        ("invoke_agent Delegated work", "execute_tool delegate"),
        ("chat small", "invoke_agent"),
    ]
    assert {(len(span.trace_id), len(span.span_id)) for span in first} == {(16, 8)}
    assert {span.trace_id for span in first} == {branch.links[0].trace_id} != {branch.trace_id}
    assert branch.links[0].span_id == first[0].span_id
    assert attributes(first[2])["gen_ai.usage.input_tokens"] == 7
    assert (first[3].status.code, attributes(first[3])["error.type"]) == (2, "blocked")
    assert attributes(branch)["duale.end_reported"] is False


def test_a_model_turn_has_an_error_only_if_its_last_request_failed():
    failed = events.ProviderRequest(seconds=1, error="private fault")
    turns = [
        events.AnswerTurnEnded(**AT, turn_id=str(number), started_at=START, requests=requests)
        for number, requests in enumerate([[failed, *SPENT], [failed]])
    ]
    text = render([stored("Ask", *turns)], "all", "otlp")
    _, retried, last = official_spans(text)
    assert (retried.status.code, last.status.code, attributes(last)["error.type"]) == (0, 2, "model_request_failed")
    assert "private" not in text


def test_content_is_left_out_unless_asked_for():
    assert "private" not in render(family(), "all", "otlp")
    spans = official_spans(render(family(), "all", "otlp", with_content=True))
    assert "private question" in attributes(spans[0])["gen_ai.input.messages"]
    assert attributes(spans[3])["gen_ai.tool.call.result"] == "private result"


@pytest.fixture
def collector(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.seen = self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))
            server.posts += 1
            status = server.first.pop(0) if server.first else server.status
            if status is None:
                return
            self.send_response(status)
            self.send_header("Retry-After", server.retry_after)
            self.end_headers()
            self.wfile.write(json.dumps(server.reply).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.reply, server.url = 200, {}, f"http://127.0.0.1:{server.server_port}"
        server.first, server.posts, server.retry_after = [], 0, "0"
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{server.url}/base/")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


class HastyClock(FakeClock):
    async def sleep(self, seconds):
        self.jump(seconds=seconds)


@pytest.mark.parametrize("status", [429, 502, 503, 504, None])
async def test_a_collector_that_is_busy_or_hangs_up_is_tried_again(collector, status):
    collector.first = [status] * 2
    await send("{}", HastyClock(START))
    assert collector.posts == 3


async def test_the_wait_that_a_collector_asks_for_is_kept(collector):
    collector.first, collector.retry_after, clock = [429], "20", HastyClock(START)
    await send("{}", clock)
    assert (clock.now() - START).total_seconds() == 20


@pytest.mark.parametrize(("status", "retry_after", "posts"), [(503, "0", 5), (503, "3600", 1), (500, "0", 1)])
async def test_trying_again_has_an_end(collector, status, retry_after, posts):
    collector.status, collector.retry_after = status, retry_after
    with pytest.raises(CollectorError, match=str(status)):
        await send("{}", HastyClock(START))
    assert collector.posts == posts


async def test_sending_follows_the_standard_variables(collector, monkeypatch):
    await send("{}")
    assert collector.seen[0] == "/base/v1/traces"
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{collector.url}/own")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20a2V5==, team=a")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    await send("{}")
    path, headers, body = collector.seen
    assert (path, headers["Authorization"], gzip.decompress(body)) == ("/own", "Basic a2V5==", b"{}")


@pytest.mark.parametrize(
    ("status", "reply", "told"),
    [
        (401, {}, "HEADERS"),
        (200, {"partialSuccess": {"rejectedSpans": "2", "errorMessage": "old"}}, "rejected 2 .* old"),
    ],
)
async def test_spans_that_were_not_taken_are_not_called_sent(collector, status, reply, told):
    collector.status, collector.reply = status, reply
    with pytest.raises(CollectorError, match=told):
        await send("{}")


@pytest.mark.parametrize(
    ("name", "value"), [("HEADERS", "k=secret%0Ax"), ("PROTOCOL", "grpc"), ("ENDPOINT", "secret"), ("TIMEOUT", "1s")]
)
async def test_a_variable_that_cannot_be_used_is_named_and_not_repeated(collector, monkeypatch, name, value):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    with pytest.raises(UsageError, match=name) as raised:
        await send("{}")
    assert "secret" not in str(raised.value)


async def test_a_collector_on_this_machine_is_not_reached_through_a_proxy(collector, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", collector.url)  # a proxy would be sent the whole address
    monkeypatch.delenv("NO_PROXY", raising=False)
    await send("{}")
    assert collector.seen[0] == "/base/v1/traces"
