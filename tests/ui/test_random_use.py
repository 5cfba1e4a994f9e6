"""Random keys, clicks, resizes and events never crash the app, lose a draft or stop another Task.

For a longer run: DUALE_TUI_RANDOM_SEEDS="$(seq 12)" DUALE_TUI_RANDOM_STEPS=400 pytest tests/ui/test_random_use.py
"""

import json
import os
import random
import re

import pytest

from duale_tui.journal.journal import open_journal
from duale_tui.sdk import events
from duale_tui.sdk.errors import OutcomeNotSeenError
from duale_tui.ui.dialogs.picker import CommandPicker
from duale_tui.ui.dialogs.profiles import ProfilePicker
from duale_tui.ui.dialogs.stopping import StopDialog
from duale_tui.workspace.drafts import Draft
from tests.clocks import eventually
from tests.ui.driving import problem

SEEDS = [int(seed) for seed in os.environ.get("DUALE_TUI_RANDOM_SEEDS", "0").split()]
STEPS = int(os.environ.get("DUALE_TUI_RANDOM_STEPS", "70"))
KEYS = [
    *"bbssrRAayYoOP*==uhl1234xp+t{}[]ffzgGjknL/?e>BTCmNcdiwww!|MSI",
    *["enter", "escape", "ctrl+g", "tab"] * 4,
    *["up", "down", "pageup", "pagedown", "space", "delete", "f2", "f5", "ctrl+home", "ctrl+l", "ctrl+p", "ctrl+o"],
    *["ctrl+b", "ctrl+s", "ctrl+f", "ctrl+n", "f4", "left", "right"],
]
SIZES = [(20, 6), (40, 10), (80, 24), (120, 36), (230, 50)]
TEXTS = [
    "Words and ",
    "more **words**.\n\n",
    "- item\n" * 40,
    "```py\nx = 1\n",
    "| a | b |\n|-|-|\n",
    "契約 ⚠️ [/x]\x1b",
]


class RandomUser:
    def __init__(self, user, seed):
        self.user, self.random = user, random.Random(seed)
        self.written = []
        """A mark for each draft, which must end up in a Task or still be a draft."""
        self.may_stop = set()

    async def key(self):
        user, key = self.user, self.random.choice(KEYS)
        in_composer = user.app.focused is user.app.main.composer
        if in_composer and key in ("delete", "f2"):  # one deletes on purpose, and the other opens an editor
            return
        if isinstance(user.app.screen, CommandPicker):
            key = self.random.choice(["escape", "down"])  # some commands quit, or open an editor
        await user.press(key)

    async def leave_composer(self):
        await self.user.press("escape", "ctrl+g")

    async def write(self):
        user = self.user
        while user.app.screen is not user.app.main:
            await user.press("escape")
        user.app.main.set_focus(user.app.main.composer)
        await user.press("ctrl+e")
        self.written.append(mark := chr(0x4E00 + len(self.written)))
        await user.paste(mark)
        if self.random.random() < 0.7:
            await user.press("enter")

    async def resize(self):
        await self.user.pilot.resize_terminal(*self.random.choice(SIZES))

    async def click(self):
        user, width = self.user, self.user.app.size.width
        if user.app.screen is user.app.main:  # never the composer or the footer, where a drag selects text to replace
            x, y = self.random.randrange(width), self.random.randrange(max(1, user.app.main.composer.region.y))
            await user.drag((x, y), (x, max(0, y - self.random.choice([0, 0, 3]))))

    async def event(self):
        user, choose = self.user, self.random.choice
        if not (unended := list(user.workspace.tasks.unended)):
            await user.workspace.start(Draft("From elsewhere"))
            return
        feed, name = user.backend.feeds[choose(unended)], f"c{len(self.written)}"
        choose(
            [
                lambda: feed.write(choose(TEXTS)),
                lambda: feed.complete("".join(self.random.choices(TEXTS, k=3))),
                lambda: feed.complete(choose(TEXTS)),
                lambda: feed.fail(problem()),
                lambda: feed.call(name, "tool", query="x"),
                lambda: feed.end(name, "unknown"),
                lambda: feed.emit(events.ContentReset(generation=2)),
                lambda: feed.emit(events.ReasoningDelta(delta=choose(TEXTS), generation=len(feed.events), sequence=0)),
                lambda: feed.emit(OutcomeNotSeenError("Time ran out.")),
            ]
        )()

    async def step(self):
        actions = {self.key: 10, self.leave_composer: 2, self.write: 3, self.event: 5, self.resize: 1, self.click: 2}
        await self.random.choices([*actions], [*actions.values()])[0]()
        app = self.user.app
        if isinstance(app.screen, ProfilePicker):  # a choice there would call a model server
            await self.user.press("escape")
        assert app.is_running
        app.main.draw()
        if isinstance(app.screen, StopDialog):
            self._note_what_the_dialog_offers(app.screen)

    def _note_what_the_dialog_offers(self, dialog):
        workspace = self.user.workspace
        named = re.search(r"[0-9a-f-]{36}", dialog._subject.plain)[0]
        self.may_stop.add(named)
        if any(box.value for box in dialog.query("Checkbox")):
            self.may_stop |= {state.task_id for state in workspace.tasks.running_branches(workspace.tasks.state(named))}


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_use_crashes_nothing_loses_no_draft_and_stops_no_other_task(app, tmp_path, seed):
    async with app(size=(120, 36)) as user:
        monkey, recorded, start = RandomUser(user, seed), [], user.workspace.start

        async def start_and_note(draft):
            state = await start(draft)
            recorded.append(draft.instruction)
            return state

        user.workspace.start = start_and_note
        for _ in range(STEPS):
            await monkey.step()
        await eventually(lambda: not user.app.main.drafting._unrecorded)
        assert {task_id for task_id, _ in user.backend.stops} <= monkey.may_stop
    assert not user.app.crashed
    async with open_journal(tmp_path / "data") as journal:
        kept = [json.loads(draft)["text"] for draft in await journal.preferences.take_drafts()]
    assert [mark for mark in monkey.written if mark not in "".join(recorded + kept)] == []
