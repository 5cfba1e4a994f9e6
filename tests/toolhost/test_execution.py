import asyncio
import http.client
import subprocess
import sys
import threading
from datetime import date

import anyio
import httpx
import pytest

from duale_tui.sdk.errors import OutcomeUnknownError, ToolError
from duale_tui.toolhost import execution
from duale_tui.toolhost.tools import tool
from tests.clocks import eventually
from tests.toolhost.stage import following


@pytest.fixture(params=["blocking", "async"])
def result_of(request, backend):
    async def result_of(body):
        def act():
            """Act."""
            return body()

        if request.param == "async":

            async def act():
                """Act."""
                return body()

        async with following(backend, tool(act)):
            backend.call("act")
            return await backend.answer()

    return result_of


def raising(error):
    def body():
        raise error

    return body


@pytest.mark.parametrize(
    ("value", "output"),
    [
        ("text", "text"),
        ({"on": date(2030, 1, 2), "ratio": float("nan")}, {"on": "2030-01-02", "ratio": None}),
        ([1, 2], {"result": [1, 2]}),
        (None, {"result": None}),
    ],
)
async def test_a_result_is_sent_as_text_or_an_object(result_of, value, output):
    result = await result_of(lambda: value)
    assert (result.outcome, result.output) == ("succeeded", output)


async def test_the_model_reads_a_tool_error(result_of):
    result = await result_of(raising(ToolError("No such invoice")))
    assert (result.outcome, result.output) == ("failed", "No such invoice")


async def test_other_exceptions_are_logged_and_reported_by_type_only(result_of, caplog):
    result = await result_of(raising(KeyError("internal detail")))
    assert result.outcome == "failed"
    assert "KeyError" in result.output
    assert "internal detail" not in result.output
    assert "internal detail" in caplog.text


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (sys.exit, "SystemExit"),
        (raising(asyncio.CancelledError()), "CancelledError"),
        (raising(StopIteration()), "raised"),
        (object, "cannot be sent as JSON"),
        (lambda: "\ud800", "cannot be sent as JSON"),
        (lambda: "x" * 1_000_001, "the limit is 1,000,000"),
    ],
)
async def test_a_tool_that_misbehaves_fails_its_own_call(result_of, body, said):
    result = await result_of(body)
    assert result.outcome == "failed"
    assert said in result.output


async def test_arguments_that_do_not_fit_fail_without_running(backend, pay, paid):
    async with following(backend, pay):
        backend.call("pay", amount="plenty")
        result = await backend.answer()
    assert (result.outcome, paid) == ("failed", [])
    assert "amount" in result.output


async def test_a_hung_blocking_tool_times_out_and_holds_up_nothing(backend, pay):
    entered, release = threading.Event(), threading.Event()

    @tool(timeout=5, read_only=True)
    def hang():
        """Hang."""
        entered.set()
        release.wait()

    async with following(backend, hang, pay):
        backend.call("hang")
        backend.call("pay", "call-2", amount=1)
        assert (await backend.answer()).output == "Paid 1"
        await eventually(entered.is_set)
        backend.clock.jump(seconds=5)
        result = await backend.answer(2)
    assert (result.outcome, result.timed_out) == ("unknown", True)
    assert [thread.daemon for thread in threading.enumerate() if thread.name == "tool hang"] == [True]
    release.set()


async def test_an_async_tool_is_cancelled_when_its_result_is_due(backend):
    entered = anyio.Event()

    @tool
    async def hang():
        """Hang."""
        entered.set()
        await anyio.sleep_forever()

    async with following(backend, hang):
        backend.call("hang", "call-1", 3)
        await entered.wait()
        backend.clock.jump(seconds=3)
        assert (await backend.answer()).timed_out


async def test_a_blocking_call_past_the_thread_limit_is_blocked(backend, pay, paid, monkeypatch):
    monkeypatch.setattr(execution, "_places", threading.Semaphore(0))
    async with following(backend, pay):
        backend.call("pay", amount=1)
        assert ((await backend.answer()).outcome, paid) == ("blocked", [])


def caused(error, cause):
    error.__cause__ = cause
    return error


def answered(status):
    request = httpx.Request("POST", "http://127.0.0.1/pay")
    return httpx.HTTPStatusError("No", request=request, response=httpx.Response(status, request=request))


@pytest.mark.parametrize(
    ("error", "read_only", "outcome", "attempts"),
    [
        (httpx.ReadTimeout(""), False, "unknown", 1),
        (httpx.RemoteProtocolError(""), False, "unknown", 1),
        (http.client.RemoteDisconnected(), False, "unknown", 1),
        (subprocess.TimeoutExpired("pay", 1), False, "unknown", 1),
        (answered(504), False, "unknown", 1),
        (caused(RuntimeError(), TimeoutError()), False, "unknown", 1),
        (ExceptionGroup("", [KeyError(), ConnectionResetError()]), False, "unknown", 1),
        (OutcomeUnknownError("No receipt came"), False, "unknown", 1),
        (caused(ToolError("The ledger shows no payment"), TimeoutError()), False, "failed", 1),
        (caused(httpx.ConnectTimeout(""), TimeoutError()), False, "failed", 3),
        (ConnectionRefusedError(), False, "failed", 3),
        (answered(503), False, "failed", 3),
        (httpx.ReadTimeout(""), True, "failed", 3),
    ],
)
async def test_a_call_that_may_have_had_its_effect_is_not_tried_again(
    backend, monkeypatch, error, read_only, outcome, attempts
):
    monkeypatch.setattr(execution, "RETRY_PAUSE_SECONDS", (0, 0))
    made = []

    @tool(retries=2, read_only=read_only)
    async def pay():
        """Pay."""
        made.append(1)
        raise error

    async with following(backend, pay):
        backend.call("pay")
        result = await backend.answer()
    assert (result.outcome, len(made)) == (outcome, attempts)
