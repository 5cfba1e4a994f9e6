"""The palette, help, remapped keys, themes and links."""

import pytest

from duale_tui.config.settings import Settings, SettingsError
from duale_tui.ui.app import KEY_CONTEXTS
from duale_tui.ui.input.keys import Keys
from scripts import key_tables
from tests.clocks import eventually


async def test_the_palette_acts_on_the_current_task_from_the_composer(app):
    async with app() as user:
        task = await user.send("Work")
        await user.command("Stop this Task")
        await user.sees("Stop Task 1?", task.task_id)


async def test_every_action_in_the_palette_runs_with_and_without_a_task(app, monkeypatch):
    monkeypatch.setenv("VISUAL", "true")
    async with app() as user:
        for _ in range(2):
            for command in list(user.app.commands()):
                if not command.title.startswith(("Quit", "Scenario", "Theme")):
                    user.app.call_later(command.run)
                    # F12 does nothing. As with Enter in the palette, the next key waits until the command has acted.
                    await user.press("f12", "escape")
                    await eventually(lambda: user.app.screen is user.app.main)
            await user.start("Work")
        assert not user.app.crashed


async def test_the_palette_plays_a_scenario(app):
    async with app() as user:
        await user.command("Scenario: tool-outcomes")
        await eventually(lambda: user.backend.requests)
        assert user.backend.requests[0].scenario == "tool-outcomes"


async def test_help_is_for_the_focused_region(app):
    async with app() as user:
        await user.send("Work")
        await user.press("f1")
        await user.sees("Help: Composer", "ctrl+j")
        await user.press("ctrl+g", "ctrl+g", "t", "?")
        await user.sees("Help: Executors", "Fold or unfold this Executor")


async def test_a_remapped_key_works_in_place_of_the_old_one_and_is_advertised(app):
    async with app(keys={"task.stop": "ctrl+r", "commands": "f3", "composer.send": "f9"}) as user:
        await user.press(*"Work", "enter", "f9")
        await user.sees("f9 Branch from 1", "f3 Commands")
        await user.press("ctrl+g", "s")
        await user.sees("^r Stop", without=["Stop Task 1?"])
        await user.press("ctrl+r")
        await user.sees("Stop Task 1?")
        await user.press("escape", "ctrl+p")
        assert user.app.screen is user.app.main
        await user.press("f3")
        await user.sees("Type to find a command")


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"stop": "x"}, "stop is not a binding id. Allowed: .*task.stop"),
        ({"task.stop": "control-x"}, "should name keys"),
        ({"task.stop": "b", "task.branch": "b"}, "b is the key of both task.branch and task.stop"),
    ],
)
def test_a_wrong_keymap_names_the_file_and_the_cause(keys, complaint):
    with pytest.raises(SettingsError, match=f"config.toml: keys: .*{complaint}"):
        Keys(KEY_CONTEXTS, Settings(keys=keys, sources={"keys": "config.toml: keys"}))


def test_a_users_key_wins_over_a_default():
    keys = Keys(KEY_CONTEXTS, Settings(keys={"composer.editor": "f4, ctrl+r", "task.stop": "B"}))
    assert (keys.all_for("profile"), keys["profile"], keys.all_for("library")) == ([], "ctrl+p", ["ctrl+b"])
    keys = Keys(KEY_CONTEXTS, Settings(keys={"task.stop": "b", "composer.editor": "ctrl+p"}))
    assert (keys.all_for("task.stop"), keys.all_for("task.branch"), keys["task.branch"]) == (["b"], [], "(no key)")


def test_the_manuals_tables_of_keys_are_those_of_the_bindings():
    page = key_tables.PAGE.read_text(encoding="utf-8")
    assert page == key_tables.renewed(page), "docs/keys.md is out of date. Run make keys."


async def test_the_theme_is_remembered(app):
    async with app() as user:
        await user.command("Switch between light and dark")
        await eventually(lambda: not user.app.current_theme.dark and not user.app.workers)
        await user.pilot.pause()
        await user.app.workers.wait_for_complete()
    async with app() as user:
        assert user.app.theme == "duale-light"


async def test_the_footers_hints_can_be_clicked(app):
    async with app() as user:
        await user.click("Options")
        await user.sees("Task options")


async def test_only_a_web_link_opens_and_only_after_its_address_is_shown(app, monkeypatch):
    async with app() as user:
        opened = []
        monkeypatch.setattr(user.app, "open_url", opened.append)
        (await user.send("Work")).complete("[local](file:///etc/hosts)\n\n[site](https://example.com/a)")
        await user.click("local")
        assert user.app.screen is user.app.main
        await user.click("site")
        await user.sees("Open this address?")
        assert opened == []
        await user.press("tab", "enter")
        await eventually(lambda: opened == ["https://example.com/a"])
