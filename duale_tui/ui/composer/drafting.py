"""The draft: its target and options, sending it, and keeping it when the app closes or a send is refused."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError
from textual.content import Content
from textual.widgets import Static

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import DualeError, StorageError
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.text import clean, one_line
from duale_tui.ui.composer.composer import Composer
from duale_tui.ui.composer.history import History
from duale_tui.ui.composer.options import Options, SavedDraft
from duale_tui.ui.line import fitting, show_border
from duale_tui.ui.themes import TONE_STYLES
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.workspace import SHORT_DEADLINE, Workspace

SAVE_SECONDS = 0.3
SEND_GRACE_SECONDS = 0.1
"""How long the next key waits for a sent Task to get its pane. A slow disk must not hold keys up for longer."""


class Drafting:
    def __init__(
        self,
        workspace: Workspace,
        composer: Composer,
        fault_line: Static,
        deadline: str,
        show: Callable[[TaskId], Awaitable[None]],
    ) -> None:
        self.target: TaskId | None = None
        self.options = Options(deadline=deadline)
        self._workspace, self._composer, self._fault_line, self._show = workspace, composer, fault_line, show
        self._history = History(workspace.journal)
        self._sending = asyncio.Lock()
        self._unrecorded: list[Draft] = []
        self._faulty_text: str | None = None
        self._saved: SavedDraft | None = None

    def action_label(self, pane_numbers: Mapping[TaskId, int]) -> str:
        if self.target is None:
            return "Start Task"
        return f"Branch from {pane_numbers.get(self.target, self.target[:8])}"

    def draw(self, pane_numbers: Mapping[TaskId, int]) -> None:
        workspace, composer = self._workspace, self._composer
        parent = workspace.known.entries.get(self.target or "")
        if parent is None and not self._unrecorded:
            self.target = None  # it was forgotten
        width = composer.outer_size.width - 6
        head = Content.styled(self.action_label(pane_numbers), "bold")
        live = capabilities_of(parent.origin if parent else workspace.home).costs_money
        if live:
            head += Content.styled(" live", f"bold {TONE_STYLES['doubt']}")
        options = Content(" · ".join(self.options.summary()))
        if parent and (room := min(max(32, width // 3), width - head.cell_length - options.cell_length - 6)) >= 8:
            head += Content(f" “{one_line(parent.title, room)}”")
        inherits = [Content("inherits its work, not its answer")] if parent else []
        short = live and self.options.time_given(workspace.clock.now()) <= SHORT_DEADLINE
        warning = Content.styled("five minutes or less may leave no time for research" * short, TONE_STYLES["doubt"])
        show_border(composer, fitting([head, options, *inherits], width, Content(" · ")), warning)
        placeholder = "What should the branch do?" if parent else "What should the Task do?"
        if composer.placeholder != placeholder:
            composer.placeholder = placeholder

    def aim(self, target: TaskId | None, addition: str = "") -> None:
        """Change the target and go to the composer. The text is kept, with `addition` after it."""
        self.target = target
        if addition:
            kept = self._composer.text.rstrip()
            self._composer.put(f"{kept}\n\n{addition}" if kept else addition)
        self._composer.screen.set_focus(self._composer)
        self._workspace.known.changed()

    def restore(self, state: TaskState) -> None:
        """Bring back an instruction. A draft under way keeps its target; an empty composer takes the Task's parent."""
        if state.request:
            self.aim(
                self.target if self._composer.text.strip() else state.request.parent_task_id, state.request.instruction
            )

    def not_sent(self, state: TaskState) -> None:
        if self.target == state.task_id and state.request:
            self.target = state.request.parent_task_id
            if not self._composer.text and state.refusal and state.refusal.error_code != "WITHDRAWN":
                self._composer.put(state.request.instruction)

    def set_options(self, options: Options | None) -> None:
        self.options = options or self.options
        self.complain(None)
        self._workspace.known.changed()

    def attach(self, file: Path | None) -> None:
        if file:
            self.set_options(
                self.options.model_copy(update={"files": tuple(dict.fromkeys([*self.options.files, file]))})
            )

    async def recall(self, back: int) -> None:
        if (text := await self._history.step(self._composer.text, back)) is not None:
            self._composer.put(text)

    async def send(self) -> None:
        options, text = self.options, self._composer.text
        try:
            draft = options.draft(text.strip(), self.target)
            draft.request(self._workspace.clock.now())
        except DualeError as error:
            self.complain(str(error))
            return
        self._composer.put("")
        self._history.reset()
        self.target, self.options = draft.task_id, Options(deadline=options.deadline)
        self._unrecorded.append(draft)
        recording = self._composer.run_worker(self._record(draft, text, options))
        await asyncio.wait([asyncio.ensure_future(recording.wait())], timeout=SEND_GRACE_SECONDS)

    async def _record(self, draft: Draft, text: str, options: Options) -> None:
        async with self._sending:
            try:
                if draft.parent_task_id and draft.parent_task_id not in self._workspace.known.entries:
                    raise DualeError("The Task that this branches from was not recorded.")
                await self._workspace.start(draft)
            except DualeError as error:
                self.target, self.options = draft.parent_task_id, options
                self._composer.put("\n\n".join(filter(None, [text, self._composer.text])))
                self.complain(f"Not sent. {error}")
                self._unrecorded.remove(draft)
                return
            self._unrecorded.remove(draft)
            await self._show(draft.task_id)
        await self.save()

    def complain(self, fault: str | None) -> None:
        self._faulty_text = self._composer.text if fault else None
        self._fault_line.display = bool(fault)
        self._fault_line.update(Content(clean(fault or "")))

    def edited(self) -> None:
        if self._faulty_text not in (None, self._composer.text):
            self.complain(None)

    async def reopen(self, saved: str | None) -> None:
        with suppress(ValidationError):
            self._saved = draft = SavedDraft.model_validate_json(saved or "")
            if draft.text and not self._composer.text:
                self._composer.put(draft.text)
                self.target, self.options = draft.target, draft.options
                await self._workspace.archive.list_chains([draft.target] if draft.target else [])

    async def save(self) -> None:
        # An instruction on its way to the journal is still part of the draft.
        text = "\n\n".join(filter(None, [*(draft.instruction for draft in self._unrecorded), self._composer.text]))
        target = self._unrecorded[0].parent_task_id if self._unrecorded else self.target
        draft = SavedDraft(text=text, target=target, options=self.options)
        # An empty composer writes only to clear its own text, so that it leaves another window's draft alone.
        if draft != self._saved and (text or (self._saved and self._saved.text)):
            with suppress(StorageError):  # it is tried again at the next change
                await self._workspace.journal.remember("draft", draft.model_dump_json())
                self._saved = draft
