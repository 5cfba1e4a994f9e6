"""Carries out what a user wants done with a Task, asking first where that matters."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from textual.content import Content
from textual.screen import Screen

from duale_tui.journal.entries import Entry
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.sdk.tools import ApprovalRequest
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.dialogs.approval import APPROVED_FOR, ApprovalDialog
from duale_tui.ui.dialogs.dialog import Choice, DialogButton, ask
from duale_tui.ui.dialogs.export import ExportDialog
from duale_tui.ui.dialogs.form import LineDialog
from duale_tui.ui.dialogs.picker import TaskSearch
from duale_tui.ui.dialogs.profiles import ChooseOrigin
from duale_tui.ui.dialogs.stopping import StopDialog
from duale_tui.ui.documents.sources import open_first_source, show_sources
from duale_tui.ui.executors.detail import GLANCE_CHARACTERS, argument_lines
from duale_tui.ui.input.clipboard import copy
from duale_tui.ui.input.intents import Intent, faults_as_toasts, in_background
from duale_tui.ui.screen.stage import Stage
from duale_tui.ui.text.line import Field
from duale_tui.ui.text.runs import fit
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
from duale_tui.wording import NOT_ERASED_REMOTELY, counted, missing_tools_text
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.lifetime import ended_with_process, unknown_calls
from duale_tui.workspace.workspace import Workspace

MAX_CALLS_LISTED = 20
MAX_NAME = 200
_NAMED_WIDTH = 54
"""What a dialog has for a Task's title, beside the start of its ID."""


class TaskActions:
    def __init__(self, workspace: Workspace, screen: Screen[Any], stage: Stage, choose_origin: ChooseOrigin) -> None:
        self._workspace, self._screen, self._stage, self._choose_origin = workspace, screen, stage, choose_origin

    async def carry_out(self, intent: Intent, state: TaskState) -> None:
        app = self._screen.app
        actions: dict[Intent, Callable[[TaskState], Awaitable[None]]] = {
            Intent.STOP: self.stop,
            Intent.AGAIN: self.again,
            Intent.RESUME: self.resume,
            Intent.AGAIN_ELSEWHERE: self.again_elsewhere,
            Intent.SOURCES: partial(show_sources, app, self._workspace),
            Intent.FIRST_SOURCE: partial(open_first_source, app, self._workspace),
            Intent.RENAME: self.rename,
            Intent.STAR: self.star,
            Intent.APPROVE: self.approve,
            Intent.COPY_ANSWER: self.copy_answer,
            Intent.COPY_ID: self.copy_id,
            Intent.EXPORT: self.export,
            Intent.FORGET: self.forget,
        }
        missing = await self._workspace.missing_tools(state.task_id) if self._sends_again(intent, state) else []
        if missing:
            text = self._subject(state) + f"\n{missing_tools_text(missing)}"
            dialog = Choice("Go on without its Tools?", text, DialogButton("go", "Go on"))
            await ask(self._screen, dialog, lambda _: actions[intent](state))
        else:
            await actions[intent](state)

    def _sends_again(self, intent: Intent, state: TaskState) -> bool:
        """Whether this sends the Task's request from here. To try a lost Task again may be only to follow it."""
        if intent is not Intent.AGAIN:
            return intent in (Intent.RESUME, Intent.AGAIN_ELSEWHERE)
        is_lost = state.status(self._workspace.clock.now()) is Status.OUTCOME_NOT_SEEN
        return not is_lost or (state.request is not None and state.submission is Submission.SENDING)

    async def search(self) -> None:
        async def open_found(task_id: TaskId | None) -> None:
            with faults_as_toasts(self._screen):
                if task_id and await self._workspace.archive.find(task_id):
                    await self._stage.open(task_id, focus=True, chosen=True)

        await self._screen.app.push_screen(TaskSearch(self._workspace), open_found)

    async def stop(self, state: TaskState) -> None:
        workspace = self._workspace
        if state.ended:
            # A dialog rather than a toast, so that the rest of a sentence typed by mistake lands in it.
            told = f"\nIt has already ended: {state.status(workspace.clock.now())}."
            await self._screen.app.push_screen(Choice("Nothing to stop", self._subject(state) + told))
            return
        label = self._stage.deck.label(state.task_id)
        await self._confirm_stop(f"Stop Task {label}?" if label else "Stop this Task?", self._subject(state), [state])

    async def stop_several(self, states: Sequence[TaskState]) -> None:
        task_list, lines = self._stage.task_list, []
        for state in states:
            title = fit(task_list.listing.title_of(self._entry(state), _NAMED_WIDTH), _NAMED_WIDTH)
            lines.append(Content.assemble(title, "  ", (state.task_id[:8], MUTED), "\n"))
        title = f"Stop {counted(len(states), 'marked Task')}?"
        await self._confirm_stop(title, Content().join(lines), states, then=task_list.unmark)

    async def _confirm_stop(
        self, title: str, subject: Content, states: Sequence[TaskState], then: Callable[[], None] | None = None
    ) -> None:
        workspace = self._workspace
        descendants = (branch for state in states for branch in workspace.tasks.running_branches(state))
        branches = [branch for branch in dict.fromkeys(descendants) if branch not in states]

        def request(reason: str, branches_too: bool) -> None:
            for state in [*states, *(branches if branches_too else ())]:
                workspace.stop_soon(state, reason)
            if then:
                then()

        unsent = sum(state.submission is Submission.QUEUED for state in states)
        dialog = StopDialog(
            title, subject, request, sent=len(states) - unsent, unsent=unsent, running_branches=len(branches)
        )
        await self._screen.app.push_screen(dialog)

    async def again(self, state: TaskState) -> None:
        workspace = self._workspace
        status = state.status(workspace.clock.now())
        if not self._sends_again(Intent.AGAIN, state):
            in_background(self._screen, partial(workspace.try_again, state))
        elif status in (Status.NOT_SENT, Status.OUTCOME_NOT_SEEN):
            text = self._subject(state) + "\nIt keeps its Task ID, so it cannot run twice."
            dialog = Choice("Send it again?", text, DialogButton("send", "Send"), focus="send")
            await ask(self._screen, dialog, lambda _: workspace.try_again(state))
        else:
            text = self._subject(state) + "\nThis starts a new Task with the same request, and may repeat its Effects."
            dialog = Choice("Run it again?", text, DialogButton("run", "Run again"), focus="run")
            await ask(self._screen, dialog, lambda _: self._rerun(state))

    async def again_elsewhere(self, state: TaskState) -> None:
        await self._choose_origin("Ask again on", partial(self._rerun, state), state.origin)

    async def resume(self, state: TaskState) -> None:
        """Start it again from its kept work: at once, unless a call may or may not have had its Effect."""
        workspace = self._workspace
        if not ended_with_process(state):
            raise UsageError("Only a Task that ended with its process can be resumed.")
        branches = (self._entry(each) for each in workspace.tasks.running_branches(state))
        if any(branch.instruction == self._entry(state).instruction for branch in branches):
            raise UsageError("It has been resumed already, and that branch is running.")

        async def go_on(_: str = "") -> None:
            await self.start((await workspace.draft_like(state)).resuming(state.task_id))

        calls = unknown_calls(state)
        if not calls:
            await go_on()
            return
        told = f"{counted(len(calls), 'Tool Call')} may or may not have had an Effect. Resuming may repeat it."
        lines = [self._subject(state), Content(told), Content.styled("Look at the destination first.", "bold")]
        for call in calls[:MAX_CALLS_LISTED]:
            name = Content.styled(f"? {one_line(call.name)}", f"bold {TONE_STYLES['doubt']}")
            lines += [Content(), name, *argument_lines(call.arguments, GLANCE_CHARACTERS)]
        if len(calls) > MAX_CALLS_LISTED:
            lines += [Content(), Content.styled("The trace has the rest.", MUTED)]
        dialog = Choice("Resume it?", Content("\n").join(lines), DialogButton("resume", "Resume"))
        await ask(self._screen, dialog, go_on)

    async def rename(self, state: TaskState) -> None:
        async def as_typed(name: str) -> str:
            return name

        entry, text = self._entry(state), "With no name, a Task goes by its instruction."
        field = Field(one_line(entry.name or "", MAX_NAME), hint=one_line(entry.instruction), limit=MAX_NAME)
        dialog = LineDialog("Rename", "Rename", text, field, as_typed)
        await ask(self._screen, dialog, partial(self._workspace.archive.rename, entry))

    async def star(self, state: TaskState) -> None:
        entry = self._entry(state)
        await self._workspace.archive.star(entry, not entry.starred)

    async def start(self, draft: Draft) -> None:
        state = await self._workspace.start(draft)
        await self._stage.open(state.task_id, focus=self._stage.has_focus_within)

    async def approve(self, state: TaskState) -> None:
        request = self._workspace.approvals.for_task(state.task_id)
        if request is None:
            await self._screen.app.push_screen(Choice("Nothing to approve", Content("No Tool Call is waiting.")))
            return
        await ask(self._screen, ApprovalDialog(request, self._subject(state)), partial(self._decide, request))

    async def copy_answer(self, state: TaskState) -> None:
        if state.answer:
            copy(self._screen, state.answer, "the answer")
        elif state.preview:
            copy(self._screen, state.preview.text, "the preview, which is not the answer,")
        else:
            self._screen.notify("There is no text to copy yet.")

    async def copy_id(self, state: TaskState) -> None:
        copy(self._screen, state.task_id, state.task_id)

    async def export(self, state: TaskState) -> None:
        dialog = ExportDialog(self._workspace, self._entry(state), self._subject(state))
        await self._screen.app.push_screen(
            dialog, lambda path: self._screen.notify(f"Exported to {path}") if path else None
        )

    async def forget(self, state: TaskState) -> None:
        chain = await self._workspace.archive.forgettable_chain(state.task_id)

        async def erase(_: str) -> None:
            erased = await self._workspace.archive.forget(state.task_id)
            await self._stage.refit()
            self._screen.notify(f"Forgot {counted(len(erased), 'Task')}.")

        live = any(capabilities_of(entry.origin).runs_remotely for entry in chain)
        text = Content.assemble(
            self._subject(state),
            f"\nThis erases its whole chain, {counted(len(chain), 'Task')}, from this machine. It cannot be undone.",
            (f" {NOT_ERASED_REMOTELY}" if live else "", TONE_STYLES["doubt"]),
        )
        await ask(self._screen, Choice("Forget this chain?", text, DialogButton("forget", "Forget", "error")), erase)

    async def _decide(self, request: ApprovalRequest, answer: str) -> None:
        scope = APPROVED_FOR.get(answer, "call")
        if not await self._workspace.approvals.decide(request, answer in APPROVED_FOR, scope):
            raise UsageError(f"{request.name} was no longer waiting, so this answer does not count.")

    async def _rerun(self, state: TaskState, origin: Origin | None = None) -> None:
        again = await self._workspace.start(await self._workspace.draft_like(state, origin))
        await self._stage.open_beside(again.task_id, state.task_id)

    def _entry(self, state: TaskState) -> Entry:
        entry = self._workspace.tasks.entries.get(state.task_id)
        if entry is None:
            raise UsageError(f"Task {state.task_id} is no longer in the journal.")
        return entry

    def _subject(self, state: TaskState) -> Content:
        entry = self._workspace.tasks.entries.get(state.task_id)
        title = one_line(entry.title if entry else "", 140)
        return Content.assemble(
            (title, "bold"), "\n", (clean(f"{state.task_id} · {state.origin.backend}"), MUTED), "\n"
        )
