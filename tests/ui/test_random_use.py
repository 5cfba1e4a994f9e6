"""Random keys, clicks, resizes and events never crash the app, lose a draft or stop another Task.

The user is taken to each screen in turn, and there presses the keys that are bound, so a new binding is tried too.

For a longer run: DUALE_TUI_RANDOM_SEEDS="$(seq 12)" DUALE_TUI_RANDOM_STEPS=40 pytest tests/ui/test_random_use.py
"""

import asyncio
import json
import os
import random
import re
from datetime import timedelta

import pytest
from textual.keys import key_to_character
from textual.widgets import Input

from duale_tui.journal.journal import open_journal
from duale_tui.sdk import events
from duale_tui.sdk.errors import OutcomeNotSeenError
from duale_tui.sdk.tools import ApprovalRequest
from duale_tui.ui.dialogs.approval import ApprovalDialog
from duale_tui.ui.dialogs.picker import CommandPicker, FilePicker
from duale_tui.ui.dialogs.profiles import ProfilePicker
from duale_tui.ui.dialogs.stopping import StopDialog
from duale_tui.ui.dialogs.tools import ToolsScreen
from duale_tui.ui.documents.browser import LibraryScreen
from duale_tui.ui.documents.sources import SourcesScreen
from duale_tui.ui.executors.dialog import DetailsDialog
from duale_tui.ui.input.keys import KEY_NAMES, named_bindings
from duale_tui.ui.tables.screen import TableScreen
from duale_tui.workspace.drafts import Draft
from tests.clocks import eventually
from tests.ui.driving import problem
from tests.ui.test_tables import start as start_table
from tests.ui.test_tables import with_documents  # noqa: F401 - a fixture

SEEDS = [int(seed) for seed in os.environ.get("DUALE_TUI_RANDOM_SEEDS", "0").split()]
STEPS = int(os.environ.get("DUALE_TUI_RANDOM_STEPS", "7"))
"""After arriving at each place."""
COMMON_KEYS = [*["enter", "tab"] * 3, "escape", "up", "down", "left", "right", "pagedown", "space", *"a1["]
LEAVE_THE_APP = {"quit", "composer.editor", "document.system"}
PICKERS = CommandPicker, FilePicker
"""Nothing is chosen in these: some commands quit or open an editor, and `../` leaves the test's folder."""
SOURCE = events.Source(document="a.md", start=0, end=4, version="older")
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
        """The start of the ID of each Task that a Stop dialog has named."""
        self.approvals = []

    async def key(self):
        app = self.user.app
        nodes = (app.focused or app.screen).ancestors_with_self
        bindings = [binding for node in nodes for binding in named_bindings(type(node))]
        bound = [binding.key.split(",")[0] for binding in bindings if binding.id not in LEAVE_THE_APP]
        key = self.random.choice(bound + COMMON_KEYS)
        if key == "slash" and isinstance(app.focused, Input):  # an export's path stays in the test's folder
            return
        if isinstance(app.screen, PICKERS):
            key = self.random.choice(["escape", "down"])
        await self.user.press(key if key in KEY_NAMES else key_to_character(key) or key)

    async def go_to_composer(self):
        user = self.user
        while user.app.screen is not user.app.main:
            await user.press("escape")
        await user.press("ctrl+n")
        await eventually(lambda: user.app.main.composer.has_focus)

    async def go_to_pane(self):
        """That of a new Task, which has some work to show and a call that waits for approval."""
        user = self.user
        await self.go_to_composer()
        state = await user.workspace.start(Draft("From elsewhere"))
        await eventually(lambda: state.task_id in user.backend.feeds)
        feed = user.backend.feeds[state.task_id]
        feed.executor("main", "Main work")
        feed.turn("main", 1)
        feed.call("search", "library_search", query="text")
        feed.end("search", sources=(SOURCE,))
        feed.call("part", "delegate")
        feed.executor("research", "Research", "part")
        feed.call("refund", "refund", "research", amount=40)
        request = ApprovalRequest(state.task_id, "refund", "refund", {}, user.clock.now() + timedelta(minutes=5))
        request = request._replace(provider=state.task_id)  # or an Always that it pressed earlier would answer
        self.approvals.append(asyncio.ensure_future(user.workspace.approvals.ask(request)))
        await eventually(lambda: state.trace.span("refund") and user.workspace.approvals.for_task(state.task_id))
        await user.app.main.stage.open(state.task_id, focus=True)

    async def go_to(self, keys, has_arrived):
        await self.go_to_pane()
        for key in keys:
            await self.user.press(key)
        await eventually(has_arrived)

    async def go_to_table(self, *keys):
        await self.go_to_composer()
        await start_table(self.user, f"Q{len(self.user.backend.requests)}?", "And then?")
        await eventually(lambda: isinstance(self.user.app.screen, TableScreen))
        for _ in range(4):
            await self.event()
        await self.user.press(*keys)

    def places(self):
        app, stage = self.user.app, self.user.app.main.stage

        def screen(kind, *keys):
            return lambda: self.go_to(keys, lambda: isinstance(app.screen, kind))

        return [
            self.write,
            self.go_to_pane,
            lambda: self.go_to(["L"], lambda: stage.task_list.has_focus),
            lambda: self.go_to(["w", "M"], lambda: stage.task_list.is_wide),
            lambda: self.go_to(["t"], lambda: stage.executors.has_focus_within),
            screen(DetailsDialog, "t", "enter"),
            screen(ApprovalDialog, "a"),
            screen(SourcesScreen, "o"),
            screen(LibraryScreen, "B"),
            screen(ToolsScreen, "f4"),
            self.go_to_table,
            lambda: self.go_to_table("r"),
        ]

    async def leave_composer(self):
        await self.user.press("escape", "ctrl+g")

    async def write(self):
        user = self.user
        while user.app.screen is not user.app.main:
            await user.press("escape")
        await user.app.main.stage.focus_left()
        user.app.main.set_focus(user.app.main.composer)
        await user.press("ctrl+e")
        self.written.append(mark := chr(0x4E00 + len(self.written)))
        await user.paste(mark)
        if self.random.random() < 0.7:
            await user.press("enter")

    async def resize(self):
        await self.user.pilot.resize_terminal(*self.random.choice(SIZES))

    async def click(self):
        app = self.user.app
        if isinstance(app.screen, PICKERS):
            return
        # Never the composer or the footer, where a drag selects text to replace.
        is_composing = app.screen is app.main and app.main.composer.display
        height = app.main.composer.region.y if is_composing else app.size.height - 1
        x, y = self.random.randrange(app.size.width), self.random.randrange(max(1, height))
        await self.user.drag((x, y), (x, max(0, y - self.random.choice([0, 0, 3]))))

    async def event(self):
        user, choose = self.user, self.random.choice
        unended = [task_id for task_id in user.workspace.tasks.unended if task_id in user.backend.feeds]
        if not unended:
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
        actions = {self.key: 24, self.leave_composer: 1, self.write: 1, self.event: 6, self.resize: 2, self.click: 3}
        await self.random.choices([*actions], [*actions.values()])[0]()
        app = self.user.app
        if isinstance(app.screen, ProfilePicker):  # a choice there would call a model server
            await self.user.press("escape")
        assert app.is_running
        app.main.draw()
        if isinstance(app.screen, StopDialog):
            self._note_what_the_dialog_offers(app.screen)

    def _note_what_the_dialog_offers(self, dialog):
        tasks = self.user.workspace.tasks
        named = set(re.findall(r"\b[0-9a-f]{8}\b", dialog._subject.plain))
        self.may_stop |= named
        if any(box.value for box in dialog.query("Checkbox")):
            parents = [state for task_id, state in tasks.unended.items() if task_id[:8] in named]
            self.may_stop |= {state.task_id[:8] for parent in parents for state in tasks.running_branches(parent)}


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_use_crashes_nothing_loses_no_draft_and_stops_no_other_task(with_documents, tmp_path, seed):  # noqa: F811
    async with with_documents(max_running=500) as user:
        monkey, recorded, start = RandomUser(user, seed), [], user.workspace.start

        async def start_and_note(draft, **options):
            state = await start(draft, **options)
            recorded.append(draft.instruction)
            return state

        user.workspace.start = start_and_note
        places = monkey.places()
        monkey.random.shuffle(places)
        for go in places:
            await go()
            for _ in range(STEPS):
                await monkey.step()
        await eventually(lambda: not user.app.main.drafting._unrecorded)
        cells = {request.task_id for request in user.backend.requests if request.attachments}
        assert {task_id[:8] for task_id, _ in user.backend.stops if task_id not in cells} <= monkey.may_stop
        for approval in monkey.approvals:
            approval.cancel()
    assert not user.app.crashed
    async with open_journal(tmp_path / "data") as journal:
        kept = [json.loads(draft)["text"] for draft in await journal.preferences.take_drafts()]
    assert [mark for mark in monkey.written if mark not in "".join(recorded + kept)] == []
