"""The chat model as a user meets it: through the SDK, on the local backend."""

import sys
from contextlib import asynccontextmanager

import pytest
from pydantic import BaseModel

from duale_tui import TaskFailedError, TaskStoppedError, ask, create_sdk
from duale_tui.library.library import SAMPLE
from tests.clocks import eventually
from tests.harness.chat.server import calling, delta, model_server, recorded, refusing, saying, streaming


@pytest.fixture
def local(tmp_path, monkeypatch):
    monkeypatch.setenv("DUALE_TUI_LIBRARY", str(SAMPLE))
    monkeypatch.setenv("DUALE_TUI_SEARCH_FIRST", "false")

    @asynccontextmanager
    async def local(*replies, **options):
        async with (
            model_server(*replies) as server,
            create_sdk(
                backend="local", model="smol", model_url=server.url, data_dir=tmp_path / "data", **options
            ) as sdk,
        ):
            yield sdk, server

    return local


async def events_of(response, kind):
    return [event async for event in response.stream() if event.type == kind]


async def test_a_question_that_needs_no_tool_streams_from_one_request(local):
    async with local(recorded("ollama", 1)) as (sdk, server):
        response = await ask("What is the capital of France?", streaming=True, sdk=sdk)
        preview = "".join(event.delta for event in await events_of(response, "content.delta"))
        assert preview == await response.model() == "The capital of France is Paris."
    (request,) = server.requests
    assert {"library_search", "delegate"} <= {tool["function"]["name"] for tool in request["tools"]}


async def test_a_turn_shows_each_of_its_requests_with_the_usage(local):
    async with local(refusing(503), calling("library_list"), saying("Done")) as (sdk, server):
        (turn,) = await events_of(await ask("List the documents", sdk=sdk), "trace.model_turn")
    failed, worked = turn.requests
    assert "503" in failed.error
    assert worked.usage.input_tokens == 100
    assert server.requests[-1]["messages"][-1]["content"].startswith('<material outcome="succeeded">')


async def test_a_call_of_a_tool_that_does_not_exist_fails_and_tells_the_model(local):
    async with local(recorded("llama.cpp", 2), saying("I cannot")) as (sdk, server):
        (ended,) = await events_of(await ask("What is the weather?", sdk=sdk), "trace.tool_call.ended")
    assert ended.outcome == "failed"
    assert "no Tool named 'get_weather'" in server.requests[-1]["messages"][-1]["content"]


async def test_an_answer_that_breaks_its_schema_is_sent_back(local):
    class Total(BaseModel):
        total: int

    async with local(saying("About three"), saying('{"total": 3}')) as (sdk, server):
        assert await (await ask("Count", res=Total, sdk=sdk)).model() == Total(total=3)
    assert [message["role"] for message in server.requests[-1]["messages"]] == ["system", "user", "assistant", "user"]


async def test_a_model_that_loops_fails_the_task(local):
    async with local(calling("library_list")) as (sdk, _):
        with pytest.raises(TaskFailedError, match="LLM_NO_PROGRESS"):
            await (await ask("List the documents", sdk=sdk)).model()


async def test_a_stop_closes_the_request(local):
    async with local(streaming(delta(content="Half"), then="hang")) as (sdk, server):
        response = await ask("Write", sdk=sdk)
        await eventually(lambda: server.requests)
        await response.stop("Enough")
        with pytest.raises(TaskStoppedError):
            await response.model()
        assert await eventually(lambda: server.abandoned) == 1


async def test_connections_in_the_settings_give_the_model_mcp_tools(local, tmp_path, monkeypatch):
    config = tmp_path / "config.toml"
    config.write_text(
        f'[mcp.time]\ncommand = "{sys.executable}"\nargs = ["-m", "mcp_server_time", "--local-timezone=UTC"]\n'
        '[mcp.web]\ncommand = "absent"\nenabled = false\n'
    )
    monkeypatch.setenv("DUALE_TUI_CONFIG", str(config))
    monkeypatch.setattr("duale_tui.harness.tools.mcp.link.PATIENCE_SECONDS", 60)
    replies = calling("time__get_current_time", timezone="Asia/Tokyo"), calling("web__disabled"), saying("Done")
    async with local(*replies, mcp=["time", "web"]) as (sdk, _):
        time, web = await events_of(await ask("What time is it?", sdk=sdk), "trace.tool_call.ended")
    assert (time.outcome, web.outcome) == ("succeeded", "blocked")
    assert "+09:00" in time.result
