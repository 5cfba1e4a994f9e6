import pytest
from textual.events import Paste

from duale_tui.config.loading import load_settings
from duale_tui.config.settings import Profile, config_path
from duale_tui.sdk.origin import Origin
from duale_tui.ui.dialogs.profiles import ProfilePicker
from tests.clocks import eventually
from tests.harness.chat.server import Scripted, model_server


@pytest.fixture
async def server():
    async with model_server() as server:
        server.pages["/v1/models"] = {"data": [{"id": "smol"}, {"id": "qwen3:8b"}, {"id": "[b]bold"}]}
        yield server


async def pick(user):
    chosen, app = [], user.pilot.app
    await app.push_screen(ProfilePicker(app.main._workspace, app.main._settings, title="Choose"), chosen.append)
    await user.sees("Profile", "Model server")
    return chosen


async def test_typing_a_profiles_name_chooses_it(app, server):
    async with app(profiles={"work": Profile(model="smol", model_url=server.url)}) as user:
        chosen = await pick(user)
        await user.press(*"wo", "enter")
        (origin,) = await eventually(lambda: chosen)
    assert (origin.backend, origin.profile, origin.model, origin.endpoint) == ("local", "work", "smol", server.url)


async def test_the_first_field_finds_the_servers_models_and_asking_again_keeps_the_tasks_library(app, server, tmp_path):
    home = Origin(backend="local", identity="default", endpoint=server.url, model="smol")
    async with app(origin=home, model_url=server.url) as user:
        chosen, task = [], home.model_copy(update={"library": str(tmp_path)})
        picker = ProfilePicker(user.workspace, user.app.main._settings, title="Ask again on", task=task)
        await user.app.push_screen(picker, chosen.append)
        await user.sees("a model on this server")
        await user.press(*"qw", "enter")
        (origin,) = await eventually(lambda: chosen)
    assert (origin.model, origin.library) == ("qwen3:8b", str(tmp_path))


async def test_a_newcomer_chooses_a_model_and_a_library_and_saves_them(app, server, tmp_path):
    (tmp_path / "contracts").mkdir()
    async with app(model_url=server.url, size=(80, 24)) as user:
        chosen = await pick(user)
        await user.press("up", "enter")
        await user.sees("qwen3:8b", "[b]bold")
        await user.press(*"qw", "tab", *"contr", "tab", *"mine", "down", "enter")
        (origin,) = await eventually(lambda: chosen)
    assert (origin.model, origin.library, origin.profile) == ("qwen3:8b", str(tmp_path.resolve() / "contracts"), "mine")
    assert load_settings({}).profile == "mine"
    assert load_settings({"profile": "mine"}).origin() == origin


async def test_a_model_can_be_typed_while_the_server_does_not_answer(app, server):
    server._reply_to = lambda *_: Scripted(status=None, then="hang")
    async with app(model_url=server.url) as user:
        chosen = await pick(user)
        await user.press("up", "enter")
        await user.sees("for its models")
        await user.press(*"big", "enter")
        assert (await eventually(lambda: chosen))[0].model == "big"
    assert not config_path().exists()


async def test_a_choice_that_cannot_work_says_why_and_stays_open(app, server):
    del server.pages["/v1/models"]
    async with app(model_url=server.url) as user:
        chosen = await pick(user)
        await user.press("down", "enter")
        await user.sees("DUALEAI_TOKEN is not set")
        await user.press(*"model", "enter")
        await user.sees("does not serve chat completions")
        await user.press("escape")
        assert await eventually(lambda: chosen) == [None]


async def test_a_hosted_providers_key_is_chosen_by_its_variable_and_kept_in_a_profile(app, server, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", key := "sk-acme-0123456789abcdefgh")
    async with app(model_url=server.url) as user:
        chosen = await pick(user)
        await user.press("up", "tab", "tab")
        await user.sees("No key", "ACME_API_KEY")
        user.pilot.app.post_message(Paste(key))
        await user.sees("not the key itself")
        assert not any("authorization" in headers for headers in server.headers)
        await user.press(*"acme", "enter")
        await eventually(lambda: server.headers[-1].get("authorization") == f"Bearer {key}")
        await user.sees("qwen3:8b")
        await user.press(*"qw", "enter")
        await user.sees("has to be saved in a profile")
        await user.press(*"acme", "enter")
        (origin,) = await eventually(lambda: chosen)
    assert load_settings({}).profiles[origin.profile].key_variable == "ACME_API_KEY"
    assert origin.profile == "acme"
    assert key not in config_path().read_text()
