"""Standing instructions reach every Task, reply and branch, on every backend."""

import pytest

from duale_tui import RefusedError, ask, create_sdk
from duale_tui.config.loading import load_settings
from duale_tui.connect import open_session
from duale_tui.sdk.requests import MAX_INSTRUCTION
from duale_tui.workspace.drafts import Draft
from tests.gateway.fixtures import gateway, start_gateway  # noqa: F401
from tests.harness.chat.server import calling, model_server, saying

RULE = "We are the customer."


async def converse(sdk):
    first = await ask("Who pays?", sdk=sdk)
    await (await first.reply("Why?")).model()
    await (await first.next("And when?")).model()


async def test_a_local_model_has_them_in_the_system_prompt_of_every_turn():
    async with (
        model_server(calling("delegate", objective="Look"), saying("Done")) as server,
        create_sdk(model="smol", model_url=server.url, instructions=RULE) as sdk,
    ):
        await converse(sdk)
    assert [RULE in request["messages"][0]["content"] for request in server.requests] == [True] * 5


async def test_duale_ai_gets_them_before_the_users_words(gateway, monkeypatch):  # noqa: F811
    for name, value in gateway.env.items():
        monkeypatch.setenv(name, value)
    async with create_sdk(instructions=RULE) as sdk:
        await converse(sdk)
        with pytest.raises(RefusedError, match="standing instructions"):
            await ask("x" * MAX_INSTRUCTION, sdk=sdk)
    sent = [each.body["instruction"] for each in [*gateway.seen("create"), *gateway.seen("continue")]]
    assert [text.rpartition(RULE)[2].strip() for text in sent] == ["Who pays?", "Why?", "And when?"]
    assert all(RULE in text for text in sent)


@pytest.mark.parametrize(("profile", "expected"), [(None, "Be brief."), ("legal", RULE), ("other", "Be brief.")])
async def test_a_profiles_take_the_place_of_the_settings_and_show_in_what_was_sent(
    tmp_path, monkeypatch, profile, expected
):
    config = tmp_path / "config.toml"
    config.write_text(f'instructions = "Be brief."\n[profiles.legal]\ninstructions = "{RULE}"\n[profiles.other]\n')
    monkeypatch.setenv("DUALE_TUI_CONFIG", str(config))
    async with open_session(load_settings({"pace": 0})) as workspace:
        state = await workspace.start(Draft("Hello", origin=workspace.home.model_copy(update={"profile": profile})))
        await workspace.wait(state)
        exchange = await workspace.backends.model_exchange(state, "answer.1")
    assert exchange.request["messages"][0] == {"role": "system", "content": expected}
