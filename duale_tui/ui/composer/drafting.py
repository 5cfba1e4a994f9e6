"""The draft: what it is aimed at, the border that says so, sending it, and getting it back when a send is refused.

A draft is the composer's text, its options and its aim: a new Task, a reply or a branch. Two things must always hold.

- Enter does what the border says. So whether it replies changes only as the border is drawn, and an Enter that comes
  just after an unasked change is refused.
- Typed words are never lost. Sending empties the composer at once, so that the next key is not held up, but the draft
  stays among the saved ones until the journal has its Task. If that fails, it comes back to the composer.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from textual.content import Content

from duale_tui.sdk.backend import capabilities_of, library_of
from duale_tui.sdk.errors import DualeError, UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Status, TaskState
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.composer.composer import Composer, ComposerAction
from duale_tui.ui.composer.editor import edited
from duale_tui.ui.composer.history import DraftHistory, SavedDraft
from duale_tui.ui.composer.options import DraftOptions, OptionsDialog
from duale_tui.ui.dialogs.picker import FilePicker
from duale_tui.ui.documents.sources import open_first_source
from duale_tui.ui.input.intents import faults_as_toasts, in_background
from duale_tui.ui.input.pacing import FrameClock
from duale_tui.ui.text.line import BORDER_LABEL_MARGIN, fitting, show_border
from duale_tui.ui.text.themes import TONE_STYLES
from duale_tui.wording import counted, missing_tools_text
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.workspace import SHORT_DEADLINE, Workspace

SAVE_SECONDS = 0.5
SEND_GRACE_SECONDS = 0.1
"""How long the next key waits for a sent Task to get its pane. A slow disk must not hold keys up for longer."""
REACTION_SECONDS = 0.3
"""An Enter this soon after the border changed was on its way before the change could be seen."""


class Drafting:
    def __init__(
        self,
        workspace: Workspace,
        composer: Composer,
        deadline: str,
        show: Callable[[TaskId], Awaitable[None]],
        show_fault: Callable[[str], None],
    ) -> None:
        self.target: TaskId | None = None
        self.options = DraftOptions(deadline=deadline)
        self._workspace, self._composer, self._show, self._show_fault = workspace, composer, show, show_fault
        self._branch = False
        """Whether the user asked for a branch, even of a Completed Task."""
        self._origin: Origin | None = None
        self._replies = False
        """What Enter does. Only aiming and drawing change it, so it is never ahead of the border."""
        self._changed_unasked_at = 0.0
        self._history = DraftHistory(workspace)
        self._saves = FrameClock(partial(composer.call_next, in_background, composer, self._save))
        self._sending = asyncio.Lock()
        self._unrecorded: list[SavedDraft] = []
        self._warned_of: TaskId | None = None
        """The parent whose missing Tools refused the latest send."""
        self._faulty_text: str | None = None
        self._files_before_drop: tuple[Path, ...] = ()

    @property
    def origin(self) -> Origin:
        """Where the draft would run."""
        parent = self._workspace.tasks.entries.get(self.target or "")
        return self._origin or (parent.origin if parent else self._workspace.home)

    async def reopen(self) -> None:
        with faults_as_toasts(self._composer):
            draft = await self._history.reopen()
            if draft:
                await self._take_up(draft)

    async def close(self) -> None:
        self._saves.stop()
        await self._save()

    def draw(self, pane_numbers: Mapping[TaskId, str]) -> str:
        """Draw the border, and return in a few words what Enter will do."""
        is_in_use = self._unrecorded or self._composer.text
        if self.target not in self._workspace.tasks.entries and not is_in_use:
            self.target = None  # it was forgotten
        if self._replies != self._can_reply():
            self._replies = not self._replies
            self._changed_unasked_at = time.monotonic() if self._composer.text.strip() else 0.0
        verb, preposition = ("Reply", "to") if self._replies else ("Branch", "from")
        number = pane_numbers.get(self.target or "")
        if not self.target:
            label = head = "Start Task"
        elif number:
            label = head = f"{verb} {preposition} {number}"
        else:
            label, head = verb, f"{verb} {preposition}"
        self._draw_border(head)
        state = self._workspace.tasks.state(self.target) if self.target else None
        has_source = bool(state and state.ended and (state.trace.sources or state.inherited_sources))
        send, *others = Composer.hints
        self._composer.hints = (send, "composer.source", *others) if has_source else Composer.hints
        return label

    def edited(self) -> None:
        if self._faulty_text not in (None, self._composer.text):
            self._complain("")
        self._saves.request_within(SAVE_SECONDS)

    def aim(self, target: TaskId | None, *, branch: bool = False, origin: Origin | None = None) -> None:
        """Change the target and go to the composer, keeping the text. A Completed Task gets a reply by default."""
        self._set_aim(target, branch=branch, origin=origin)
        self._composer.screen.set_focus(self._composer)

    def quote(self, state: TaskState) -> None:
        screen = self._composer.screen
        text = screen.get_selected_text() or state.answer
        if not text:
            raise UsageError("It has no answer to quote. Select part of the preview to quote that.")
        screen.clear_selection()
        self.add("".join(f"> {line}\n" for line in clean(text).splitlines()) + "\n")
        self.aim(state.task_id, branch=True)

    def add(self, text: str, separator: str = "\n\n") -> None:
        """Put `text` after what the draft holds, and go to the composer."""
        kept = self._composer.text.rstrip()
        self._composer.put(f"{kept}{separator}{text}" if kept else text)
        self._composer.screen.set_focus(self._composer)

    def rescue(self, text: str) -> None:
        """Keep words that were typed where keys are commands.

        If the rest of their sentence is arriving in the composer, they go before it. Otherwise they become a draft of
        their own, so that the one being written is left alone.
        """
        if self._composer.app.focused is self._composer:
            self._composer.insert(text, maintain_selection_offset=False)
        else:
            self._history.set_aside(self._draft().model_copy(update={"text": text}))
            self._changed()

    async def restore(self, state: TaskState) -> None:
        """Bring back a request. A draft under way keeps its target and options, and gains only the instruction."""
        earlier = await self._workspace.draft_like(state)
        if self._composer.text.strip():
            self.add(earlier.instruction)
        else:
            self._take_back(earlier)
            self._composer.screen.set_focus(self._composer)

    async def not_sent(self, state: TaskState) -> None:
        with suppress(DualeError):  # its pane still has it
            earlier = await self._workspace.draft_like(state)
            if self.target == state.task_id and not self._composer.text:
                if state.refusal and state.refusal.error_code == "WITHDRAWN":
                    self._set_aim(earlier.parent_task_id)
                else:
                    self._take_back(earlier)

    async def serve(self, action: ComposerAction) -> None:
        app, composer = self._composer.app, self._composer
        try:
            match action:
                case ComposerAction.SEND:
                    await self._send()
                case ComposerAction.EARLIER:
                    await self._step_back(1)
                case ComposerAction.LATER:
                    await self._step_back(-1)
                case ComposerAction.OPTIONS:
                    await app.push_screen(OptionsDialog(self.options, self._workspace.clock), self._set_options)
                case ComposerAction.ATTACH:
                    await app.push_screen(FilePicker(), self._attach)
                case ComposerAction.ATTACH_DROPPED:
                    self._attach_dropped(composer.dropped)
                case ComposerAction.DETACH_DROPPED:
                    self._set_options(self.options.model_copy(update={"files": self._files_before_drop}))
                case ComposerAction.SOURCE if self.target in self._workspace.tasks.entries and self.target:
                    await open_first_source(app, self._workspace, await self._workspace.tasks.load(self.target))
                case ComposerAction.SOURCE:
                    composer.notify("The composer is aimed at no Task, so there is no source to open.")
                case ComposerAction.EDITOR:
                    composer.put(await edited(app, composer.text))
        except DualeError as error:
            self._complain(str(error))

    async def _step_back(self, steps: int) -> None:
        draft = await self._history.step(self._draft(), steps)
        if draft:
            await self._take_up(draft)

    async def _send(self) -> None:
        if time.monotonic() - self._changed_unasked_at < REACTION_SECONDS:
            self._changed_unasked_at = 0.0
            raise UsageError("Not sent: that Task has just completed, so Enter now replies to it. Press Enter again.")
        written = self._draft()
        draft = self.options.draft(written.text.strip(), self.target)
        draft = replace(draft, reply=self._replies, origin=self._origin)
        draft.request(self._workspace.clock.now())  # which raises if it is not valid, while the text is still here
        self._composer.put(self._history.sent())
        self.options = DraftOptions(deadline=self.options.deadline)
        self._unrecorded.append(written)
        self._set_aim(draft.task_id)
        recorded = asyncio.Event()
        in_background(self._composer, partial(self._record, draft, written, recorded))
        with suppress(TimeoutError):
            await asyncio.wait_for(recorded.wait(), SEND_GRACE_SECONDS)

    async def _record(self, draft: Draft, written: SavedDraft, recorded: asyncio.Event) -> None:
        async with self._sending:
            try:
                if draft.parent_task_id and draft.parent_task_id not in self._workspace.tasks.entries:
                    raise UsageError("The Task that this continues is not in the journal. Start a new Task.")
                await self._ask_about_missing_tools(draft)
                await self._workspace.start(draft)
            except DualeError as error:
                self.options = written.options
                self._set_aim(written.target, branch=written.branch, origin=written.origin)
                self._composer.put("\n\n".join(filter(None, [draft.instruction, self._composer.text])))
                self._complain(f"Not sent. {error}")
                self._unrecorded.remove(written)
            else:
                self._unrecorded.remove(written)
                await self._show(draft.task_id)
            recorded.set()
        await self._save()

    async def _ask_about_missing_tools(self, draft: Draft) -> None:
        """Refuse a draft whose parent had Tools that are missing here, unless it was just refused for that."""
        warned_of, self._warned_of = self._warned_of, None
        if draft.parent_task_id is None or draft.parent_task_id == warned_of:
            return
        missing = await self._workspace.missing_tools(draft.parent_task_id)
        if missing:
            self._warned_of = draft.parent_task_id
            raise UsageError(f"{missing_tools_text(missing)} Press Enter again to go on anyway.")

    def _draw_border(self, label: str) -> None:
        composer = self._composer
        width = composer.outer_size.width - BORDER_LABEL_MARGIN
        notes = fitting(self._notes() or [Content()], width, Content(" · "))
        show_border(composer, self._title(label, width), notes)
        if self._replies:
            composer.placeholder = "Your reply"
        else:
            composer.placeholder = "What should the branch do?" if self.target else "What should the Task do?"

    def _title(self, label: str, width: int) -> Content:
        """Say what Enter does, to which Task, where it would run, and with which options."""
        where, summary = self._where(width), Content(" · ".join(self.options.summary()))
        head = Content.styled(label, "bold")
        parent = self._workspace.tasks.entries.get(self.target or "")
        if parent is None:
            unknown = f" Task {self.target[:8]}" if self.target else ""
            return fitting([head + unknown + where, summary], width, Content(" · "))
        # The parent's title takes about a third. It gives way to the options, but only down to 20 cells.
        spare = width - head.cell_length - where.cell_length - 3
        room = min(max(32, width // 3), spare - summary.cell_length - 3)
        room = max(room, min(20, spare), 4)
        head += f" “{one_line(parent.title, room)}”"
        inherits = "carries its work and its answer" if self._replies else "inherits its work, not its answer"
        return fitting([head + where, summary, Content(inherits)], width, Content(" · "))

    def _where(self, width: int) -> Content:
        origin, where = self.origin, Content()
        if capabilities_of(origin).costs_money:
            where += Content.styled(f" {origin.backend}", f"bold {TONE_STYLES['doubt']}")
        difference = _difference(origin, self._workspace.home, chosen=self._origin is not None)
        if difference:
            where += Content.styled(f" on {one_line(difference, max(10, width // 3))}", TONE_STYLES["active"])
        return where

    def _notes(self) -> list[Content]:
        notes = []
        is_hurried = self.options.time_given(self._workspace.clock.now()) <= SHORT_DEADLINE
        if is_hurried and capabilities_of(self.origin).costs_money:
            notes.append(Content.styled("five minutes or less may leave no time for research", TONE_STYLES["doubt"]))
        others = len(self._history.other_drafts)
        if others:
            notes.append(Content(f"↑↓ {counted(others, 'other unsent draft')}"))
        return notes

    def _can_reply(self) -> bool:
        parent = self._workspace.tasks.entries.get(self.target or "")
        return not self._branch and parent is not None and self._workspace.tasks.status(parent) is Status.COMPLETED

    def _set_aim(self, target: TaskId | None, *, branch: bool = False, origin: Origin | None = None) -> None:
        self.target, self._branch, self._origin = target, branch, origin
        self._replies, self._changed_unasked_at = self._can_reply(), 0.0
        self._changed()

    def _draft(self) -> SavedDraft:
        text = self._composer.text
        return SavedDraft(text=text, target=self.target, options=self.options, branch=self._branch, origin=self._origin)

    async def _take_up(self, draft: SavedDraft) -> None:
        self._composer.put(draft.text)
        self.options = draft.options
        try:
            if draft.target and draft.target not in self._workspace.tasks.entries:
                await self._workspace.archive.find(draft.target)
        finally:
            self._set_aim(draft.target, branch=draft.branch, origin=draft.origin)

    def _take_back(self, earlier: Draft) -> None:
        self.options = DraftOptions.like(earlier, self.options.deadline)
        self._set_aim(earlier.parent_task_id, branch=not earlier.reply)
        if earlier.origin and earlier.parent_task_id and _difference(earlier.origin, self.origin, chosen=False):
            self._origin = earlier.origin
        self._composer.put(earlier.instruction)

    def _set_options(self, options: DraftOptions | None) -> None:
        self.options = options or self.options
        self._complain("")
        self._changed()

    def _attach(self, files: Sequence[Path] | None) -> None:
        if files:
            every = tuple(dict.fromkeys([*self.options.files, *files]))
            self._set_options(self.options.model_copy(update={"files": every}))

    def _attach_dropped(self, files: Sequence[Path]) -> None:
        self._files_before_drop = self.options.files
        self._attach(files)
        names = one_line(", ".join(file.name for file in files), 120)
        self._composer.notify(f"Attached {names}. To have the path as text instead, press ctrl+z.")

    def _complain(self, fault: str) -> None:
        self._faulty_text = self._composer.text if fault else None
        self._show_fault(fault)

    def _changed(self) -> None:
        self._saves.request_within(SAVE_SECONDS)
        self._workspace.tasks.notify_changed()

    async def _save(self) -> None:
        await self._history.keep(self._draft(), self._unrecorded)


def _difference(origin: Origin, other: Origin, *, chosen: bool) -> str:
    """Name the model and Library of `origin` where they are not the other's. One that was `chosen` is always named."""
    parts = []
    if chosen or (origin.backend, origin.model, origin.endpoint) != (other.backend, other.model, other.endpoint):
        parts.append(origin.model or origin.profile or origin.backend)
    if origin.library != other.library and capabilities_of(origin).has_library:
        folder = library_of(origin)
        parts.append(f"Library {folder.name}" if folder else "no Library")
    return ", ".join(parts)
