"""What a program chooses is obeyed or refused, and it is given only what it names."""

from datetime import timedelta

import pytest

from duale_tui import RoutingPolicy, UsageError, ask, create_sdk, tool
from duale_tui.config.settings import config_path
from duale_tui.testing import ScriptedModel
from tests.harness.chat.server import model_server


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text('from duale_tui import tool\n@tool\ndef diary() -> str:\n    "Mine."\n')
    config_path().parent.mkdir(parents=True)
    servers = "".join(f'[mcp.{name}]\ncommand = "none"\nenabled = false\n' for name in ("mail", "crm"))
    config_path().write_text(f'pace = 0\ndeadline = "2h"\ntools = "{tmp_path / "mine.py"}"\n{servers}')


@tool
def stock() -> int:
    """Count the stock."""
    return 3


async def offered(**options):
    async with create_sdk(**options) as sdk:
        backend = await sdk._workspace.backends.open(sdk._workspace.home)
        return {
            each.name.partition("__")[0] for each in await backend.list_tools(refresh=True) if each.kind != "Built-in"
        }


async def test_a_program_gets_only_the_tools_and_servers_that_it_names():
    assert await offered(tools=[stock]) == {"stock"}
    assert await offered(tools=[stock], mcp=["crm"]) == {"stock", "crm"}
    assert not await offered() & {"mail", "crm"}
    with pytest.raises(UsageError, match="no such server"):
        await offered(mcp=["calendar"])


async def test_on_duale_ai_the_token_is_the_identity(monkeypatch):
    monkeypatch.setenv("DUALEAI_TOKEN", "a-token")
    with pytest.raises(UsageError, match="the token is the Agent Identity"):
        await offered(identity="acme")


@pytest.mark.parametrize(
    "option", [{"priority": "fast"}, {"routing": RoutingPolicy(cost_sensitivity=1)}, {"capabilities": ["legal"]}]
)
async def test_routing_is_refused_by_a_model_of_ones_own_and_taken_by_a_scripted_one(option):
    async with model_server() as server, create_sdk(model="m", model_url=server.url, pace=0) as sdk:
        with pytest.raises(UsageError, match="are for Duale AI"):
            await ask("Hi", sdk=sdk, **option)
    async with create_sdk(model=ScriptedModel({"Hi": ["Hello."]})) as sdk:
        assert await (await ask("Hi", sdk=sdk, **option)).model() == "Hello."


async def test_a_token_in_dotenv_does_not_leave_a_program_on_the_mock(tmp_path):
    (tmp_path / ".env").write_text("DUALEAI_TOKEN=a-token")
    with pytest.raises(UsageError, match=r"\.env"):
        await offered()


async def test_the_deadline_setting_holds_for_a_program():
    async with create_sdk() as sdk:
        state = (await ask("Which prices can rise?", sdk=sdk))._state
        assert state.request.deadline - state.submitted_at > timedelta(minutes=119)
