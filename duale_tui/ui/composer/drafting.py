"""The draft: its target and options, sending it, and getting it back when a send is refused."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from textual.content import Content
from textual.widgets import Static

from duale_tui.sdk.errors import DualeError, UsageError
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.text import clean
from duale_tui.ui.composer.border import draw_border, send_label
from duale_tui.ui.composer.composer import Composer, Errand
from duale_tui.ui.composer.history import History
from duale_tui.ui.composer.keeping import DraftKeeper, SavedDraft
from duale_tui.ui.composer.options import Options
from duale_tui.ui.faults import faults_as_toasts, in_background
from duale_tui.ui.pacing import FrameClock
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.sending import WITHDRAWN
from duale_tui.workspace.workspace import Workspace

SAVE_SECONDS = 0.5
SEND_GRACE_SECONDS = 0.1
"""How long the next key waits for a sent Task to get its pane. A slow disk must not hold keys up for longer."""


class Drafting:
    def __init__(
        self,
        workspace: Workspace,
        composer: Composer,
        fault_line: Static,
        options: Options,
        keeper: DraftKeeper,
        show: Callable[[TaskId], Awaitable[None]],
    ) -> None:
        self.target: TaskId | None = None
        self.options = options
        self._workspace, self._composer, self._fault_line = workspace, composer, fault_line
        self._keeper, self._show = keeper, show
        self._history = History(workspace.journal)
        self._saves = FrameClock(partial(composer.call_next, in_background, composer, self._save))
        self._sending = asyncio.Lock()
        self._unrecorded: list[Draft] = []
        self._faulty_text: str | None = None

    async def reopen(self) -> None:
        if (draft := self._keeper.saved) and draft.text:
            self._composer.put(draft.text)
            self.target, self.options = draft.target, draft.options
            with faults_as_toasts(self._composer):
                await self._workspace.archive.list_chains([draft.target] if draft.target else [])

    async def close(self) -> None:
        self._saves.stop()
        await self._save(closing=True)

    def draw(self, pane_numbers: Mapping[TaskId, int]) -> str:
        """Return what Enter will do."""
        if self.target not in self._workspace.known.entries and not (self._unrecorded or self._composer.text):
            self.target = None  # it was forgotten
        label = send_label(self.target, pane_numbers)
        draw_border(self._composer, self._workspace, label, self.target, self.options)
        return label

    def edited(self) -> None:
        if self._faulty_text not in (None, self._composer.text):
            self._complain(None)
        self._saves.request_within(SAVE_SECONDS)

    def aim(self, target: TaskId | None, addition: str = "") -> None:
        """Change the target and go to the composer. The text is kept, with `addition` after it."""
        self.target = target
        if addition:
            kept = self._composer.text.rstrip()
            self._composer.put(f"{kept}\n\n{addition}" if kept else addition)
        self._composer.screen.set_focus(self._composer)
        self._changed()

    def quote(self, state: TaskState) -> None:
        screen = self._composer.screen
        if not (text := screen.get_selected_text() or state.answer):
            raise UsageError("It has no answer to quote. Select part of the preview to quote that.")
        screen.clear_selection()
        self.aim(state.task_id, "".join(f"> {line}\n" for line in clean(text).splitlines()) + "\n")

    async def restore(self, state: TaskState) -> None:
        """Bring back a request. A draft under way keeps its target and options, and gains only the instruction."""
        earlier = await self._workspace.draft_like(state)
        if self._composer.text.strip():
            self.aim(self.target, earlier.instruction)
        else:
            self._take_back(earlier)
            self.aim(self.target)

    async def not_sent(self, state: TaskState) -> None:
        with suppress(DualeError):  # its pane still has it
            earlier = await self._workspace.draft_like(state)
            if self.target == state.task_id and not self._composer.text:
                if state.refusal == WITHDRAWN:
                    self.target = earlier.parent_task_id
                else:
                    self._take_back(earlier)
                self._changed()

    async def serve(self, errand: Errand) -> None:
        # The dialogs and the editor are imported when first wanted: they would add to every start-up.
        app, composer = self._composer.app, self._composer
        try:
            match errand:
                case Errand.SEND:
                    await self._send()
                case Errand.EARLIER | Errand.LATER:
                    if (
                        text := await self._history.step(composer.text, 1 if errand is Errand.EARLIER else -1)
                    ) is not None:
                        composer.put(text)
                case Errand.OPTIONS:
                    from duale_tui.ui.dialogs.options import OptionsDialog

                    await app.push_screen(OptionsDialog(self.options, self._workspace.clock), self._set_options)
                case Errand.ATTACH:
                    from duale_tui.ui.dialogs.picker import FilePicker

                    await app.push_screen(FilePicker(), self._attach)
                case Errand.EDITOR:
                    from duale_tui.ui.composer.editor import edited

                    composer.put(await edited(app, composer.text))
        except DualeError as error:
            self._complain(str(error))

    async def _send(self) -> None:
        options = self.options
        draft = options.draft(self._composer.text.strip(), self.target)
        draft.request(self._workspace.clock.now())
        self._composer.put(self._history.reset())
        self.target, self.options = draft.task_id, Options(deadline=options.deadline)
        self._unrecorded.append(draft)
        self._changed()
        recorded = asyncio.Event()
        in_background(self._composer, partial(self._record, draft, options, recorded))
        with suppress(TimeoutError):
            await asyncio.wait_for(recorded.wait(), SEND_GRACE_SECONDS)

    async def _record(self, draft: Draft, options: Options, recorded: asyncio.Event) -> None:
        async with self._sending:
            try:
                if draft.parent_task_id and draft.parent_task_id not in self._workspace.known.entries:
                    raise UsageError("The Task that this branches from is not in the journal. Start a new Task.")
                await self._workspace.start(draft)
            except DualeError as error:
                self.target, self.options = draft.parent_task_id, options
                self._composer.put("\n\n".join(filter(None, [draft.instruction, self._composer.text])))
                self._complain(f"Not sent. {error}")
                self._unrecorded.remove(draft)
            else:
                self._unrecorded.remove(draft)
                await self._show(draft.task_id)
            recorded.set()
        await self._save()

    def _take_back(self, earlier: Draft) -> None:
        self.target, self.options = earlier.parent_task_id, Options.like(earlier, self.options.deadline)
        self._composer.put(earlier.instruction)

    def _set_options(self, options: Options | None) -> None:
        self.options = options or self.options
        self._complain(None)
        self._changed()

    def _attach(self, file: Path | None) -> None:
        if file:
            files = tuple(dict.fromkeys([*self.options.files, file]))
            self._set_options(self.options.model_copy(update={"files": files}))

    def _complain(self, fault: str | None) -> None:
        self._faulty_text = self._composer.text if fault else None
        self._fault_line.display = bool(fault)
        self._fault_line.update(Content(clean(fault or "")))

    def _changed(self) -> None:
        self._saves.request_within(SAVE_SECONDS)
        self._workspace.known.changed()

    async def _save(self, *, closing: bool = False) -> None:
        # An instruction on its way to the journal is still part of the draft, and one merely recalled is not.
        parts = [*(draft.instruction for draft in self._unrecorded), self._history.set_aside or self._composer.text]
        target = self._unrecorded[0].parent_task_id if self._unrecorded else self.target
        draft = SavedDraft(text="\n\n".join(filter(None, parts)), target=target, options=self.options)
        await self._keeper.keep(draft, closing=closing)
