from dataclasses import replace

import pytest

from duale_tui.harness.models.model import Call, Reply
from duale_tui.sdk.events import Usage
from tests.harness.chat.server import Scripted, delta, recorded, saying, streaming

both_servers = pytest.mark.parametrize("server", ["ollama", "llama.cpp"])


def calls_of(reply):
    return tuple(replace(call, provider=None) for call in reply.calls)


def fragment(name=None, arguments=None, **marks):
    return delta(tool_calls=[{**marks, "function": {"name": name, "arguments": arguments}}])


@both_servers
async def test_recorded_text_streams_and_is_counted_in_one_request(chat, server):
    assert await chat.reply(recorded(server, 1)) == Reply("The capital of France is Paris.")
    assert chat.preview == "The capital of France is Paris."
    assert [(each.usage, each.error) for each in chat.requests] == [(Usage(input_tokens=31, output_tokens=8), None)]


@both_servers
@pytest.mark.parametrize(("number", "cities"), [(2, ["Paris"]), (3, ["Paris", "Tokyo"])])
async def test_recorded_calls_assemble_the_same_however_they_were_cut(chat, server, number, cities):
    reply = await chat.reply(recorded(server, number))
    assert (reply.text, calls_of(reply)) == ("", tuple(Call("get_weather", {"city": city}) for city in cities))


@both_servers
async def test_a_recorded_answer_after_a_tool_result(chat, server):
    assert (await chat.reply(recorded(server, 4))).text.endswith("17 degrees Celsius with light rain.")


@pytest.mark.parametrize(
    "chunks",
    [
        pytest.param([fragment("f", '{"n": 1}'), fragment("f", '{"n": 2}')], id="no index or id"),
        pytest.param([fragment("f", '{"n"'), fragment(None, ": 1}"), fragment("f", '{"n": 2}')], id="and in pieces"),
        pytest.param([fragment("f", {"n": 1}, index=0), fragment("f", {"n": 2}, index=1)], id="objects"),
        pytest.param(
            [fragment("f", '{"n": 1}', index=0, id="a"), fragment("f", '{"n": 2}', index=0, id="b")], id="one index"
        ),
        pytest.param(
            [fragment("f", '{"n": 1}', index=0, id="a"), fragment("f", '{"n": 2}', index=1, id="a")], id="one id"
        ),
        pytest.param(
            [
                fragment("f", '{"n":', index=0, id="a"),
                fragment("f", '{"n":', index=1, id="b"),
                fragment(None, "1}", index=0),
                fragment("f", "2}", index=1),
            ],
            id="interleaved",
        ),
    ],
)
async def test_oddly_marked_calls_stay_separate(chat, chunks):
    reply = await chat.reply(streaming(*chunks, delta("stop")))
    assert calls_of(reply) == (Call("f", {"n": 1}), Call("f", {"n": 2}))


@pytest.mark.parametrize("arguments", [None, "", "null"])
async def test_a_call_may_have_no_arguments(chat, arguments):
    assert (await chat.reply(streaming(fragment("f", arguments), delta("tool_calls")))).calls == (Call("f", {}),)


@pytest.mark.parametrize("arguments", ["{city: Paris}", "[1]", '{"n": NaN}', "[" * 5000], ids=lambda text: text[:14])
async def test_arguments_that_are_no_json_object_tell_the_model_why(chat, arguments):
    (call,) = (await chat.reply(streaming(fragment("f", arguments), delta("tool_calls")))).calls
    assert "JSON" in call.fault
    assert arguments[:20] in call.fault


async def test_a_call_cut_by_length_is_not_run(chat):
    (call,) = (await chat.reply(recorded("llama.cpp", 6))).calls
    assert "length limit" in call.fault


async def test_reasoning_and_null_content_are_no_part_of_the_answer(chat):
    chunks = [delta(content=None, reasoning_content="Hm"), delta(reasoning="Well"), delta("stop", content="Yes")]
    assert ((await chat.reply(streaming(*chunks))).text, chat.preview) == ("Yes", "Yes")


async def test_unicode_line_separators_survive(chat):
    text = "é\u2028😀\x85" * 30
    assert (await chat.reply(saying(text))).text == text


@pytest.fixture
def unhurried(monkeypatch):
    monkeypatch.setattr("duale_tui.harness.models.chat.server.CLOSING_SECONDS", 60)


async def test_one_connection_serves_turn_after_turn(chat, unhurried):
    chat.server.replies = [replace(saying("Yes"), then="keep")]
    async with chat.open(context_tokens=8192) as model:
        assert [(await model.reply(chat.turn(), chat)).text for _ in range(3)] == ["Yes"] * 3
    assert chat.server.connections == 1


async def test_a_kept_connection_that_the_server_has_given_up_is_no_fault(chat, unhurried):
    chat.server.replies = [replace(saying("One"), then="keep"), Scripted(status=None, then="drop"), saying("Two")]
    async with chat.open(context_tokens=8192) as model:
        assert [(await model.reply(chat.turn(), chat)).text for _ in range(2)] == ["One", "Two"]
    assert chat.retries == []


async def test_a_stream_that_stays_open_after_its_end_holds_nothing_up(chat):
    assert (await chat.reply(replace(saying("Yes"), then="hang"))).text == "Yes"
    assert [request.error for request in chat.requests] == [None]
