import json
import logging
import socket
import traceback

import pytest
from pydantic import SecretStr

from duale_tui.harness.models.chat import server as chat_server
from duale_tui.harness.models.model import Image, Message
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import ProblemError, UsageError
from duale_tui.testing import FakeClock
from tests.clocks import START, eventually
from tests.harness.chat.server import Scripted, delta, recorded, refusing, saying, streaming

KEY = "sk-test-0123456789"


def gemini_quota(name):
    details = [{"violations": [{"quotaId": name}]}, {"retryDelay": "41s"}]
    error = {"code": 429, "message": "You exceeded your current quota.", "details": details}
    return Scripted(json.dumps([{"error": error}]).encode(), 429, {})


async def problem_of(chat, *replies, **options):
    with pytest.raises(ProblemError) as raised:
        await chat.reply(*replies, **options)
    return raised.value.problem


@pytest.mark.parametrize(
    "first",
    [
        streaming(delta(content="Half")),
        streaming(delta(content="Half"), "[DONE]"),
        streaming(delta(content="Half"), then="drop"),
        streaming(delta(content="Half"), {"error": {"message": "Out of memory"}}, delta("stop")),
        streaming(delta(content="Half"), "{garbled", delta("stop")),
        streaming(delta("error", content="Half")),
        streaming(delta("stop")),
        refusing(429),
        refusing(500),
    ],
)
async def test_an_unfinished_reply_is_discarded_and_tried_again(chat, first):
    assert ((await chat.reply(first, saying("Whole"))).text, chat.preview) == ("Whole", "Whole")
    assert [request.error is None for request in chat.requests] == [False, True]


async def test_a_connection_lost_after_the_finish_costs_only_the_usage(chat):
    assert (await chat.reply(streaming(delta("stop", content="Whole"), then="drop"))).text == "Whole"
    assert len(chat.requests) == 1


@pytest.mark.parametrize(("header", "pause"), [("7", 7), ("Mon, 07 Jan 2030 09:01:00 GMT", 60), ("soon", 0.5)])
async def test_retry_after_is_obeyed(chat, header, pause):
    await chat.reply(refusing(503, headers={"Retry-After": header}), saying("Yes"))
    assert chat.clock.pauses == [pause]


@pytest.mark.parametrize(("status", "code"), [(429, "BUSY"), (503, "BUSY"), (500, "FAILED"), (502, "FAILED")])
async def test_a_busy_or_failing_server_is_tried_until_the_turn_is_due(chat, status, code):
    assert (await problem_of(chat, refusing(status))).error_code == f"MODEL_SERVER_{code}"
    assert 1800 - 30 <= sum(chat.clock.pauses) < 1800


async def test_waiting_out_a_busy_server_does_not_use_up_the_attempts_for_a_broken_stream(chat):
    replies = [*[refusing(503)] * 12, streaming(delta(content="Half")), saying("Whole")]
    assert (await chat.reply(*replies)).text == "Whole"


@pytest.mark.parametrize(
    ("reply", "code", "said", "requests"),
    [
        (recorded("llama.cpp", 5), "MODEL_CONTEXT_EXCEEDED", "context_tokens", 1),
        (recorded("ollama", 6), "MODEL_REPLY_CUT_OFF", "length limit", 1),
        (refusing(429, "Your account is suspended, please check your plan"), "MODEL_QUOTA_SPENT", "credit", 1),
        (refusing(403, "Country, region, or territory not supported"), "MODEL_REQUEST_REFUSED", "the place", 1),
        (refusing(400, "Input is too long for requested model."), "MODEL_CONTEXT_EXCEEDED", "context_tokens", 1),
        (refusing(500, "error parsing tool call: raw='{'"), "MODEL_TOOL_CALL_REFUSED", "stronger", 3),
        (Scripted(b"<html><title>Too Large</title><p>nginx", 413), "MODEL_CONTEXT_EXCEEDED", "413: Too Large.", 1),
        (recorded("ollama", 7), "MODEL_WITHOUT_TOOLS", "--model", 1),
        (recorded("ollama", 8), "MODEL_NOT_FOUND", "ollama pull smol", 1),
        (streaming(delta("length", content="Half")), "MODEL_REPLY_CUT_OFF", "shorter answer", 1),
        (streaming(delta("content_filter", content="Half")), "CONTENT_FILTERED", "Reword", 1),
        (refusing(401), "MODEL_KEY_REFUSED", "Set DUALE_TUI_MODEL_KEY", 1),
        (refusing(400, "Images are not supported"), "MODEL_REQUEST_REFUSED", "Images are not supported", 1),
        (refusing(429, "insufficient_quota"), "MODEL_QUOTA_SPENT", "credit", 1),
        (refusing(429, headers={"Retry-After": "9" * 400}), "MODEL_SERVER_BUSY", "later", 1),
        (Scripted(b"404 page not found", 404), "MODEL_URL_WRONG", "/v1", 1),
        (Scripted(b"<html>", headers={"Content-Type": "text/html"}), "MODEL_URL_WRONG", "--model-url", 1),
        (streaming(delta("stop")), "LLM_NO_PROGRESS", "wrote nothing", 3),
        (streaming({"error": "Out of memory"}), "MODEL_SERVER_FAILED", "Out of memory", 10),
        (refusing(500, "model requires more system memory (9 GiB)"), "MODEL_SERVER_FAILED", "9 GiB", 1),
        (refusing(404, "This model is only supported in v1/responses"), "MODEL_WITHOUT_CHAT", "Responses API", 1),
        (gemini_quota("GenerateRequestsPerDayPerProjectPerModel"), "MODEL_QUOTA_SPENT", "tomorrow", 1),
        (refusing(501), "MODEL_SERVER_FAILED", "501", 1),
    ],
)
async def test_a_lasting_fault_names_its_cause_and_cure(chat, reply, code, said, requests):
    problem = await problem_of(chat, reply)
    assert (problem.error_code, len(chat.server.requests), len(chat.requests)) == (code, requests, requests)
    assert said in str(problem)


async def test_an_empty_reply_to_a_silently_cut_request_is_blamed_on_the_context(chat):
    turn = chat.turn([Message("instruction", "word " * 2500)])
    assert (await problem_of(chat, recorded("ollama", 5), turn=turn)).error_code == "MODEL_CONTEXT_EXCEEDED"


async def test_a_quota_for_the_minute_is_waited_out_for_as_long_as_gemini_says(chat):
    await chat.reply(gemini_quota("GenerateRequestsPerMinutePerProjectPerModel"), saying("Yes"))
    assert chat.clock.pauses == [41]


async def test_turns_that_share_a_busy_server_wait_together(chat):
    chat.clock = FakeClock(START)
    chat.server.replies = [refusing(429, "Slow down", {"Retry-After": "60"}), saying("Yes")]
    async with chat.open() as model, background_tasks() as group:
        for count in (1, 2):
            group.start_soon(model.reply, chat.turn(), chat)
            await eventually(lambda count=count: len(chat.retries) == count)
        assert len(chat.server.requests) == 1
        assert {(reason, wait) for reason, _, wait in chat.retries} == {
            ("The model server answered 429: Slow down.", 60)
        }
        chat.clock.jump(seconds=60)
        await eventually(lambda: len(chat.requests) == 3)


async def test_a_reply_that_had_begun_and_stalls_is_reported_and_asked_for_again(chat):
    async with background_tasks() as group:
        group.start_soon(chat.reply, streaming(delta(content="Half"), then="hang"), saying("Whole"))
        await eventually(lambda: chat.preview)
        began = chat.clock.now()
        chat.clock.jump(seconds=20)
        assert await eventually(lambda: chat.silences) == [began]
        chat.clock.jump(seconds=80)
        await eventually(lambda: len(chat.requests) == 2)
    assert (chat.preview, chat.silences) == ("Whole", [began, None])
    assert "nothing came for 100 s" in chat.retries[0][0]


async def test_a_server_that_is_still_reading_the_prompt_is_only_reported(chat):
    async with background_tasks() as group:
        group.start_soon(chat.reply, Scripted(status=None, then="hang"))
        await eventually(lambda: chat.server.requests)
        chat.clock.jump(minutes=20)
        await eventually(lambda: chat.silences)
        assert chat.requests == []


async def test_a_server_that_has_answered_the_task_is_waited_for_until_the_turn_is_due(chat):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1"
        problem = await problem_of(chat, url=url, turn=chat.turn(was_answered=True))
    assert problem.error_code == "MODEL_SERVER_UNREACHABLE"
    assert sum(chat.clock.pauses) >= 1800 - 30


@pytest.mark.parametrize(
    "refusal",
    [
        refusing(400, "messages[1].content must be a string"),
        refusing(404, "No endpoints found that support image input for this model"),
        refusing(500, "this model is missing data required for image input"),
    ],
)
async def test_a_refusal_of_a_request_with_an_image_is_put_down_to_the_image(chat, refusal):
    turn = chat.turn([Message("instruction", "Look", images=(Image("a.png", "image/png", b"png"),))])
    assert (await problem_of(chat, refusal, turn=turn)).error_code == "MODEL_IMAGE_REFUSED"


@pytest.mark.parametrize(
    "reply",
    [
        refusing(400, "This model's maximum context length is 4096 tokens. However, you requested 9000 tokens."),
        refusing(400, "prompt is too long: 9000 tokens > 4096 maximum"),
        refusing(400, "request (9000 tokens) exceeds the available context size (4096 tokens), try increasing it"),
        refusing(400, "The input token count (9000) exceeds the maximum number of tokens allowed (4096)."),
        streaming(delta("stop", content="Eh?"), {"usage": {"prompt_tokens": 4096, "completion_tokens": 2}}),
    ],
)
async def test_the_size_that_an_overflow_shows_is_kept(chat, reply):
    chat.server.replies = [reply]
    async with chat.open() as model, chat.open(context_tokens=4096) as told:
        with pytest.raises(ProblemError, match="MODEL_CONTEXT_EXCEEDED"):
            await model.reply(chat.turn([Message("instruction", "word " * 9000)]), chat)
        assert await model.room(chat.turn()) == await told.room(chat.turn())


async def test_a_size_that_is_not_settled_is_asked_for_again_after_a_request_and_not_before(chat):
    chat.server.replies, chat.server.pages["/api/v0/models"] = [saying("Yes")], {"data": [{"id": "smol"}]}
    async with chat.open() as model:
        before = await model.room(chat.turn())
        chat.server.pages["/api/v0/models"] = {"data": [{"id": "smol", "loaded_context_length": 32_768}]}
        assert await model.room(chat.turn()) == before < 4096
        await model.reply(chat.turn(), chat)
        assert await model.room(chat.turn()) > 20_000


async def test_room_shrinks_when_the_server_counts_more_tokens_than_were_estimated(chat):
    turn = chat.turn([Message("instruction", "word " * 1600)])
    chat.server.replies = [saying("Yes"), streaming(delta("stop", content="Yes"), {"usage": {"prompt_tokens": 4500}})]
    async with chat.open(context_tokens=8192) as model:
        rooms = [await model.room(chat.turn())]
        for _ in range(2):
            await model.reply(turn, chat)
            rooms.append(await model.room(chat.turn()))
    assert rooms[0] == rooms[1] > rooms[2] * 1.9


async def test_usage_is_estimated_where_the_server_reports_none_but_not_for_a_refusal(chat):
    turn = chat.turn([Message("instruction", "word " * 400)])
    await chat.reply(refusing(503), streaming(delta("stop", content="word " * 40)), turn=turn)
    refused, answered = (request.usage for request in chat.requests)
    assert (refused, answered.estimated) == (None, True)
    assert (400 < answered.input_tokens < 900, 40 < answered.output_tokens < 90) == (True, True)


async def test_a_reply_without_end_is_refused(chat, monkeypatch):
    monkeypatch.setattr(chat_server, "MAX_REPLY_CHARACTERS", 10)
    assert "limit of 10 characters" in (await problem_of(chat, streaming(delta(content="x" * 11), then="hang"))).detail


async def test_a_server_that_is_not_running_fails_within_seconds(chat):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1"
        problem = await problem_of(chat, url=url)
        async with chat.open(url=url) as model:
            (finding,) = await model.check()
    assert "ollama serve" in problem.next_step
    assert sum(chat.clock.pauses) < 5
    assert not finding.ok


@pytest.mark.parametrize("reply", [Scripted(status=None, then="hang"), streaming(delta(content="Half"), then="hang")])
async def test_cancelling_closes_the_request(chat, reply):
    async with background_tasks() as group:
        group.start_soon(chat.reply, reply)
        await eventually(lambda: chat.server.requests)
    assert await eventually(lambda: chat.server.abandoned) == 1
    assert "closed" in chat.requests[0].error


async def test_cancelling_cuts_the_wait_for_a_retry(chat):
    chat.clock = FakeClock(START)
    async with background_tasks() as group:
        group.start_soon(chat.reply, refusing(429, headers={"Retry-After": "600"}))
        await eventually(lambda: chat.retries and chat.clock.alarms)
    assert (chat.clock.alarms, len(chat.server.requests)) == ([], 1)


@pytest.mark.parametrize(
    "echo",
    [
        refusing(401, f"Bad key {KEY}"),
        refusing(400, "x" * 290 + KEY),
        streaming({"error": f"Bad key {KEY}"}),
        streaming(f"Bad key {KEY}"),
    ],
)
async def test_the_key_is_sent_but_never_repeated(chat, echo, caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(ProblemError) as raised:
        await chat.reply(echo, key=SecretStr(f"{KEY}\n"))
    assert chat.server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert KEY[:7] not in "".join([*traceback.format_exception(raised.value), repr(chat.requests), caplog.text])


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "127.0.0.1:1/v1"},
        {"url": "http://127.0.0.1:99999/v1"},
        {"url": f"http://me:{KEY}@127.0.0.1:1/v1"},
        {"key": SecretStr(f"{KEY}\nmore")},
    ],
)
async def test_settings_that_cannot_work_are_refused_at_once(chat, settings):
    with pytest.raises(UsageError) as raised:
        await chat.reply(**settings)
    assert KEY not in str(raised.value)


async def test_a_proxy_is_not_used_for_this_machine(chat, monkeypatch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        assert (await chat.reply(saying("Direct"))).text == "Direct"


@pytest.mark.parametrize(
    ("name", "held", "verdicts"),
    [("smol", None, [True, True, True]), ("smol", 4096, [True, True, False]), ("absent", None, [True, False])],
)
async def test_the_check_covers_the_server_the_model_and_its_context(chat, name, held, verdicts):
    if held:
        chat.server.pages["/api/ps"] = {"models": [{"name": "smol:latest", "context_length": held}]}
    async with chat.open(name=name, context_tokens=8192) as model:
        assert [finding.ok for finding in await model.check()] == verdicts
