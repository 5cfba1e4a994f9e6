"""A smoke test against a real server. Set DUALE_TUI_TEST_MODEL and DUALE_TUI_TEST_MODEL_URL to run it."""

import os

import pytest

from duale_tui import TaskStoppedError, ask, create_sdk, tool

MODEL, URL = os.environ.get("DUALE_TUI_TEST_MODEL"), os.environ.get("DUALE_TUI_TEST_MODEL_URL")

pytestmark = [pytest.mark.skipif(not (MODEL and URL), reason="needs a model server"), pytest.mark.timeout(1800)]


async def test_a_tool_call_a_branch_and_a_stop(tmp_path):
    cities = []

    @tool
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        cities.append(city)
        return "17 C, light rain"

    async with create_sdk(backend="local", model=MODEL, model_url=URL, data_dir=tmp_path, tools=[get_weather]) as sdk:
        weather = await ask("Call get_weather for Paris, then tell me the temperature.", sdk=sdk)
        # A small model's wording is a matter of luck, so only the exchange itself is judged.
        assert await weather.model()
        assert "Paris" in cities

        branch = await weather.next("According to that result, is it dry or is there rain?")
        assert await branch.model()

        story = await branch.next("Now write a story of 1,000 words about that day.", streaming=True)
        async for event in story.stream():
            if event.type == "content.delta":
                break
        await story.stop("Long enough")
        with pytest.raises(TaskStoppedError):
            await story.model()
