"""What is typed or dropped arrives, is kept, and does only what the screen said."""

import shlex

import pytest
from textual import events

from duale_tui.sdk.origin import Origin
from duale_tui.ui.composer import drafting
from duale_tui.ui.input.dropped_files import dropped_paths
from duale_tui.ui.input.typing_guard import KeyFate, KeyTarget, TypingGuard
from tests.clocks import eventually


async def test_typing_keeps_whatever_pasting_does(app):
    text = "می\u200cخواهم\u00a0!\u3000👩\u200d💻\u00ad\ue000\u200f"
    async with app() as user:
        await user.press(*text)
        typed = user.draft
        await user.press("ctrl+u")
        await user.paste(text)
        assert typed == user.draft == text


def test_every_form_of_a_dropped_file_is_read(tmp_path):
    one, two = tmp_path / "my notes (é).txt", tmp_path / "Tom's 100%.md"
    one.touch()
    two.touch()

    def escaped(path):
        return "".join(f"\\{character}" if character in " ()'" else character for character in str(path))

    forms = [escaped, lambda path: shlex.quote(str(path)), '"{}"'.format, lambda path: path.as_uri()]
    forms += [
        lambda path: path.as_uri().replace("file://", "file://localhost"),
        lambda path: f"$'{str(path).replace(chr(39), chr(92) + chr(39))}'",
    ]
    for form in forms:
        assert dropped_paths(f"{form(one)} ") == [one]
        assert (
            dropped_paths(f"{form(one)} {form(two)}") == dropped_paths(f"{form(one)}\r\n{form(two)}\r\n") == [one, two]
        )
    assert (dropped_paths(str(two)), dropped_paths(f"{one}\n{two}")) == ([two], [one, two])
    for text in (
        f"Read {one}",
        f"{escaped(one)} please",
        f"{tmp_path}/gone.txt",
        "/" + "x" * 5000,
        "/a\0",
        "$'/\\x",
        "",
    ):
        assert dropped_paths(text) == []


async def test_a_file_dropped_on_the_composer_or_the_picker_is_attached_and_undo_gives_the_path(app, tmp_path):
    (tmp_path / "my notes.txt").write_text("Notes")
    (tmp_path / "b c.txt").write_text("More")
    async with app() as user:
        await user.paste(f"{tmp_path}/my\\ notes.txt ")
        await user.sees("1 attachment", "Attached my notes.txt")
        await user.press("ctrl+z")
        await user.sees(without=["1 attachment"])
        assert user.draft == f"{tmp_path}/my notes.txt"
        await user.press("ctrl+u", "ctrl+t")
        await user.paste(f"{tmp_path}/b\\ c.txt ")
        await user.sees("b c.txt")
        await user.press("enter")
        await user.paste((tmp_path / "my notes.txt").as_uri())
        await user.send("Read them")
        assert [file.filename for file in user.backend.requests[0].attachments] == ["b c.txt", "my notes.txt"]


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        ([("s", KeyTarget.COMMANDS, 0), ("enter", KeyTarget.DIALOG, 0.01)], KeyFate.PASS),
        (
            [("2", KeyTarget.COMMANDS, 0), ("s", KeyTarget.COMMANDS, 0.1), ("enter", KeyTarget.DIALOG, 0.1)],
            KeyFate.PASS,
        ),
        (
            [("l", KeyTarget.COMMANDS, 0), ("s", KeyTarget.COMMANDS, 0.1), ("enter", KeyTarget.DIALOG, 0.3)],
            KeyFate.CANCEL_DIALOG,
        ),
        ([("l", KeyTarget.COMMANDS, 0), ("s", KeyTarget.COMMANDS, 0.1), ("enter", KeyTarget.DIALOG, 1)], KeyFate.PASS),
        (
            [("l", KeyTarget.COMMANDS, 0), ("s", KeyTarget.COMMANDS, 0.7), ("enter", KeyTarget.DIALOG, 0.1)],
            KeyFate.PASS,
        ),
        (
            [("j", KeyTarget.COMMANDS, 0), ("j", KeyTarget.COMMANDS, 0.1), ("enter", KeyTarget.COMMANDS, 0.1)],
            KeyFate.PASS,
        ),
        (
            [("b", KeyTarget.COMMANDS, 0), ("y", KeyTarget.COMPOSER, 0.2), ("enter", KeyTarget.COMPOSER, 9)],
            KeyFate.HOLD_DRAFT,
        ),
        (
            [("b", KeyTarget.COMMANDS, 0), ("y", KeyTarget.COMPOSER, 0.6), ("enter", KeyTarget.COMPOSER, 0.1)],
            KeyFate.PASS,
        ),
    ],
)
def test_a_run_of_letters_is_told_from_commands_by_its_pace(steps, verdict):
    guard, now = TypingGuard(), 100.0
    for name, place, gap in steps:
        key = events.Key(name, None)
        key.time = now = now + gap
        last = guard.judge(key, place, bound=True)
    assert last is verdict


async def test_a_run_of_typing_in_a_pane_stops_and_sends_nothing_and_a_deliberate_stop_works(app):
    async with app() as user:
        await user.send("First")
        await user.start("Second")
        await user.press("ctrl+g", *"ls", "enter")
        await user.sees("looked like typing")
        await user.press(*"bring it here", "enter")
        await user.sees("Not sent: its first letter")
        assert (user.backend.stops, len(user.backend.requests), user.draft) == ([], 2, "bring it here")
        await user.press("ctrl+g", "s", "enter")
        await eventually(lambda: user.backend.stops)


@pytest.mark.parametrize(
    "sentence", ["now list the dates", "what is this?", "summarize it", "hello there", "Really now", "Can you say more"]
)
async def test_a_sentence_typed_into_a_pane_is_kept_whole(app, sentence):
    async with app() as user:
        await user.send("First")
        await user.press("ctrl+g", *sentence, "enter")
        if not user.draft:
            await user.sees("1 other unsent draft")
            await user.press("ctrl+n", "up")
        assert (user.backend.stops, len(user.backend.requests), user.draft) == ([], 1, sentence)
        assert user.app.screen is user.app.main


async def test_a_capital_after_a_command_starts_a_draft_and_a_stray_key_is_not_kept(app):
    async with app() as user:
        first = await user.send("First")
        await user.press("ctrl+g", "w", "ctrl+g", *"bList them", "enter")
        await eventually(lambda: len(user.backend.requests) == 2)
        branch = user.backend.requests[1]
        assert (branch.instruction, branch.parent_task_id) == ("List them", first.task_id)


async def test_enter_replies_to_a_completed_task_and_branches_after_b(app):
    async with app() as user:
        first = await user.send("Name a colour")
        await user.sees("Branch from 1 “Name a colour”", "not its answer")
        first.complete("Vermilion.")
        await user.sees("Reply to 1 “Name a colour”", "enter Reply to 1", "its work and its answer")
        await user.press("ctrl+g", "b")
        await user.sees("Branch from 1 “Name a colour”")
        await user.send("Another")
        assert user.backend.requests[-1].instruction == "Another"
        user.app.main.drafting.aim(first.task_id)
        await user.send("Shorter")
        reply = user.backend.requests[-1]
        assert (reply.instruction, reply.replies_to) == ("Shorter", "Vermilion.")


async def test_an_enter_that_was_on_its_way_when_the_task_completed_sends_nothing(app, monkeypatch):
    monkeypatch.setattr(drafting, "REACTION_SECONDS", 60)
    async with app() as user:
        first = await user.send("First")
        await user.press(*"Next")
        first.complete("Done.")
        await user.sees("Reply to 1")
        await user.press("enter")
        await user.sees("Enter now replies")
        assert (user.draft, len(user.backend.requests)) == ("Next", 1)
        await user.press("enter")
        await eventually(lambda: len(user.backend.requests) == 2)


@pytest.mark.parametrize("unit", ["some words ", "x", "合同", "a\tb "])
async def test_a_long_line_is_edited_and_drawn_as_a_short_one_is(app, unit):
    line = unit * (6000 // len(unit))
    async with app(size=(80, 40)) as user:
        composer = user.app.main.composer
        await user.paste(line)
        await user.press(*"END", "backspace")
        await user.sees("EN ")
        composer.move_cursor((0, 3000))
        await user.paste("MIDDLE " * 30)
        await user.press(*"Z1", "shift+left")
        await user.sees("MIDDLE", "Z1")
        assert user.draft == f"{line[:3000]}{'MIDDLE ' * 30}Z1{line[3000:]}EN"
        rows = composer.wrapped_document.get_sections(0)
        assert "".join(rows) == user.draft
        assert all(0 < len(row) <= composer.size.width for row in rows)
        await user.press("ctrl+z", "ctrl+z", "ctrl+z", "down", "end")
        assert "MIDDLE" not in user.draft


async def test_an_edited_earlier_instruction_and_the_draft_that_it_set_aside_both_outlast_quitting(app):
    async with app() as user:
        await user.send("Earlier")
        await user.press("x", "up", "ctrl+j", *"More")
    async with app() as user:
        await user.sees("1 other unsent draft")
        seen = [user.draft]
        await user.press("up")  # to its first line
        for _ in range(2):
            await user.press("up")
            seen.append(user.draft)
        assert seen == ["Earlier\nMore", "x", "Earlier"]


async def test_the_drafts_of_two_windows_are_both_kept_each_with_its_target_until_sent(app):
    async with app() as user, app() as other:
        parent = await user.send("Parent")
        await user.press(*"mine")
        await other.press(*"theirs")
    async with app() as user:
        assert user.draft == "mine"
        await user.press("up")
        await user.sees("enter Start Task")
        await user.press("down")
        await user.send("!")
        assert user.backend.requests[-1].parent_task_id == parent.task_id
    async with app() as user:
        assert user.draft == "theirs"
        await user.sees("enter Start Task", without=["other unsent"])


async def test_sending_one_unsent_draft_leaves_the_other_its_own_target(app):
    async with app() as user, app() as other:
        await user.press(*"mine")
        await other.press(*"theirs")
    async with app() as user:
        await user.press("up")
        (await user.send("!")).complete("Done.")
        await user.sees("enter Reply to 1", "1 other unsent draft")
        await user.press("up")
        await user.sees("enter Start Task")
        assert user.draft == "mine"


async def test_a_draft_can_be_aimed_at_another_profile_and_its_border_names_the_model(app):
    other = Origin(backend="local", identity="default", endpoint="http://127.0.0.1:1/v1", model="small", profile="b")
    async with app() as user:
        parent = await user.send("First")
        user.app.main.drafting.aim(parent.task_id, origin=other)
        await user.sees("Branch from 1 “First” on small")
        asked = []
        start = user.workspace.start
        user.workspace.start = lambda draft: asked.append(draft) or start(draft)
        await user.send("Again")
        assert [(draft.origin, draft.parent_task_id) for draft in asked] == [(other, parent.task_id)]
