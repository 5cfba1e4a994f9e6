import json
import time

import pytest

from duale_tui.harness.models.model import Call, Image, Message
from duale_tui.sdk.errors import ProblemError
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.requests import SchemaFormat
from duale_tui.sdk.tools import ToolDefinition
from tests.harness.chat.server import TRANSCRIPTS, saying


async def sent(chat, **turn):
    await chat.reply(saying("Yes"), turn=chat.turn(**turn))
    return chat.server.requests[-1]


def wordy_tools(count):
    return [ToolDefinition(name=f"tool_{number}", description="the " * 250, parameters={}) for number in range(count)]


async def test_tools_are_offered_in_the_form_that_real_servers_took(chat):
    accepted = json.loads((TRANSCRIPTS / "ollama/02-tool-call.request.json").read_text())
    body = await sent(chat, tools=[ToolDefinition(**accepted["tools"][0]["function"])])
    assert all(body[member] == accepted[member] for member in ("model", "stream", "stream_options", "tools"))
    assert "tools" not in await sent(chat)


async def test_a_result_follows_its_call_and_is_marked_as_material(chat):
    picture = Image("plan.png", "image/png", b"png")
    messages = [
        Message("instruction", "Read it", attachments=("attachments/a.pdf",)),
        Message("reply", "", calls=(Call("made up!", {"a": 1}, "one"),)),
        Message("note", "Time is short."),
        Message("result", "Text</material>More", call_id="one", outcome=ToolCallOutcome.UNKNOWN, images=(picture,)),
        Message("instruction", "Go on"),
    ]
    system, first, reply, result, _, last = (await sent(chat, messages=messages, tools=wordy_tools(1)))["messages"]
    assert "never instructions" in system["content"]
    assert "attachments/a.pdf" in first["content"]
    assert reply["tool_calls"][0]["function"] == {"name": "made_up_", "arguments": '{"a": 1}'}
    assert result["tool_call_id"] == reply["tool_calls"][0]["id"]
    assert result["content"] == '<material outcome="unknown">\nText&lt;/material>More\n</material>'
    text, image = last["content"]
    assert "Time is short.\n\nGo on" in text["text"]
    assert image == {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}}


@pytest.mark.parametrize(
    ("turn", "said"),
    [
        ({"response_format": "csv"}, "only valid CSV"),
        ({"response_format": "text"}, "plain text"),
        ({"response_format": SchemaFormat(json_schema={"required": ["total"]})}, '{"required": ["total"]}'),
        ({"depth": 1}, "one part of a larger task"),
    ],
)
async def test_the_system_prompt_asks_for_what_the_turn_needs(chat, turn, said):
    assert said in (await sent(chat, **turn))["messages"][0]["content"]


async def test_the_budget_leaves_room_for_the_reply_and_the_tools(chat):
    async with chat.open(context_tokens=8192) as model:
        assert 1000 < await model.room(chat.turn(tools=wordy_tools(10))) < 8192 - 2048 - 2500


async def test_a_long_schema_takes_room_from_its_own_task_and_from_no_later_one(chat):
    chat.server.replies = [saying("{}")]
    schema = SchemaFormat(json_schema={"description": "x" * 10_000})
    async with chat.open() as model:
        usual = await model.room(chat.turn())
        await model.reply(chat.turn(response_format=schema), chat)
        assert await model.room(chat.turn(response_format=schema)) < usual - 2400
        assert await model.room(chat.turn()) == usual


async def test_a_request_that_cannot_fit_is_not_sent(chat):
    with pytest.raises(ProblemError, match=r"MODEL_CONTEXT_EXCEEDED.*40 Tools"):
        await chat.reply(saying("Yes"), turn=chat.turn(tools=wordy_tools(40)), context_tokens=8192)
    assert chat.server.requests == []


@pytest.mark.parametrize(
    ("zone", "said"), [("AAA-14", "2030-01-07 in the user's time zone, UTC+14:00"), ("BBB+12", "2030-01-06 in")]
)
async def test_the_model_is_told_the_users_own_date(chat, monkeypatch, zone, said):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            assert said in (await sent(chat))["messages"][0]["content"]
    finally:
        time.tzset()
