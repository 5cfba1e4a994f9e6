"""Carries out what a user wants done with a Task, asking first where that matters."""

from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import anyio
from textual.content import Content
from textual.screen import Screen

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.sdk.text import clean, one_line
from duale_tui.sdk.tools import ApprovalRequest
from duale_tui.ui.dialogs.dialog import Answer, Choice, Dialog
from duale_tui.ui.faults import faults_as_toasts, in_background
from duale_tui.ui.intents import Intent
from duale_tui.ui.stage import Stage
from duale_tui.ui.themes import MUTED, TONE_STYLES
from duale_tui.ui.trace.detail import FULL_CHARACTERS, argument_lines
from duale_tui.wording import NOT_ERASED_REMOTELY, counted
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.workspace import Workspace

T = TypeVar("T")


class TaskActions:
    def __init__(self, workspace: Workspace, screen: Screen[Any], stage: Stage) -> None:
        self._workspace, self._screen, self._stage = workspace, screen, stage

    async def carry_out(self, intent: Intent, state: TaskState) -> None:
        actions = {
            Intent.STOP: self.stop,
            Intent.AGAIN: self.again,
            Intent.APPROVE: self.approve,
            Intent.COPY_ANSWER: self.copy_answer,
            Intent.COPY_ID: self.copy_id,
            Intent.EXPORT: self.export,
            Intent.FORGET: self.forget,
        }
        await actions[intent](state)

    async def search(self) -> None:
        from duale_tui.ui.dialogs.search import TaskSearch

        async def open_found(task_id: TaskId | None) -> None:
            with faults_as_toasts(self._screen):
                if task_id and await self._workspace.find(task_id):
                    await self._stage.open(task_id, focus=True)

        await self._screen.app.push_screen(TaskSearch(self._workspace), open_found)

    async def stop(self, state: TaskState) -> None:
        from duale_tui.ui.dialogs.stop import StopDialog

        workspace = self._workspace
        if state.ended:
            # A dialog rather than a toast, so that the rest of a sentence typed by mistake lands in it.
            told = f"\nIt has already ended: {state.status(workspace.clock.now())}."
            await self._screen.app.push_screen(Choice("Nothing to stop", self._subject(state) + told))
            return
        branches = workspace.running_branches(state)

        def request(reason: str, branches_too: bool) -> None:
            for each in [state, *(branches if branches_too else ())]:
                workspace.stop_soon(each, reason)
            self._stage.deck.draw()  # so that the repaint as the dialog closes already says so

        number = self._stage.deck.arrangement.numbers.get(state.task_id)
        sent = state.submission is not Submission.QUEUED
        title = f"Stop Task {number}?" if number else "Stop this Task?"
        dialog = StopDialog(title, self._subject(state), request, sent=sent, running_branches=len(branches))
        await self._screen.app.push_screen(dialog)

    async def again(self, state: TaskState) -> None:
        workspace = self._workspace
        status = state.status(workspace.clock.now())
        if status is Status.OUTCOME_NOT_SEEN and not (state.request and state.submission is Submission.SENDING):
            in_background(self._screen, partial(workspace.try_again, state))
        elif status in (Status.NOT_SENT, Status.OUTCOME_NOT_SEEN):
            text = self._subject(state) + "\nIt keeps its Task ID, so it cannot run twice."
            dialog = Choice("Send it again?", text, Answer("send", "Send"), focus="send")
            await self._ask(dialog, lambda _: workspace.try_again(state))
        else:
            text = self._subject(state) + "\nThis starts a new Task with the same request, and may repeat its Effects."
            dialog = Choice("Run it again?", text, Answer("run", "Run again"), focus="run")
            await self._ask(dialog, lambda _: self._rerun(state))

    async def start(self, draft: Draft) -> None:
        state = await self._workspace.start(draft)
        await self._stage.open(state.task_id, focus=self._stage.has_focus_within)

    async def approve(self, state: TaskState) -> None:
        if (request := self._workspace.approval_for(state.task_id)) is None:
            await self._screen.app.push_screen(Choice("Nothing to approve", Content("No Tool Call is waiting.")))
            return
        due = Content.styled(f"Unless approved by {request.due.astimezone():%H:%M:%S}, it is not run.", MUTED)
        arguments = [*argument_lines(request.arguments, FULL_CHARACTERS)] or [Content("It has no arguments.")]
        text = Content("\n").join([self._subject(state), due, Content(), *arguments])
        answers = Answer("refuse", "Refuse", "error"), Answer("approve", "Approve")
        await self._ask(
            Choice(f"Run {one_line(request.name)}?", text, *answers, cancel="Later"), partial(self._decide, request)
        )

    async def copy_answer(self, state: TaskState) -> None:
        if state.answer:
            self.copy(state.answer, "the answer")
        elif state.preview:
            self.copy(state.preview.text, "the preview, which is not the answer,")
        else:
            self._screen.notify("There is no text to copy yet.")

    async def copy_id(self, state: TaskState) -> None:
        self.copy(state.task_id, state.task_id)

    def copy(self, text: str, what: str) -> None:
        self._screen.app.copy_to_clipboard(text)
        # OSC 52 has no reply, so all that is known is that the terminal was asked.
        self._screen.notify(f"Sent {what} to the terminal for its clipboard.")

    async def export(self, state: TaskState) -> None:
        async def write(suffix: str) -> None:
            text = await self._workspace.export(state.task_id, "json" if suffix == "json" else "md")
            path = await anyio.to_thread.run_sync(_write_new_file, state.task_id, suffix, text)
            self._screen.notify(f"Exported to {path}")

        text = self._subject(state) + "\nIts branches, outcomes and traces go to a new file in the current folder."
        await self._ask(Choice("Export", text, Answer("md", "Markdown"), Answer("json", "JSON"), focus="md"), write)

    async def forget(self, state: TaskState) -> None:
        chain = await self._workspace.forgettable_chain(state.task_id)

        async def erase(_: str) -> None:
            erased = await self._workspace.forget(state.task_id)
            await self._stage.refit()
            self._screen.notify(f"Forgot {counted(len(erased), 'Task')}.")

        live = any(capabilities_of(entry.origin).runs_remotely for entry in chain)
        text = Content.assemble(
            self._subject(state),
            f"\nThis erases its whole chain, {counted(len(chain), 'Task')}, from this machine. It cannot be undone.",
            (f" {NOT_ERASED_REMOTELY}" if live else "", TONE_STYLES["doubt"]),
        )
        await self._ask(Choice("Forget this chain?", text, Answer("forget", "Forget", "error")), erase)

    async def _ask(self, dialog: Dialog[T], then: Callable[[T], Awaitable[object]]) -> None:
        await self._screen.app.push_screen(
            dialog, lambda answer: None if answer is None else in_background(self._screen, partial(then, answer))
        )

    async def _decide(self, request: ApprovalRequest, answer: str) -> None:
        if not await self._workspace.decide(request, answer == "approve"):
            raise UsageError(f"{request.name} was no longer waiting, so it was not run.")

    async def _rerun(self, state: TaskState) -> None:
        await self.start(await self._workspace.draft_like(state))

    def _subject(self, state: TaskState) -> Content:
        entry = self._workspace.entries.get(state.task_id)
        title = one_line(entry.title if entry else "", 140)
        return Content.assemble(
            (title, "bold"), "\n", (clean(f"{state.task_id} · {state.origin.backend}"), MUTED), "\n"
        )


def _write_new_file(task_id: TaskId, suffix: str, text: str) -> Path:
    names = (f"task-{task_id[:8]}{f'-{number}' if number > 1 else ''}.{suffix}" for number in count(1))
    try:
        path = Path(next(name for name in names if not Path(name).exists())).absolute()
        with path.open("x", encoding="utf-8", newline="") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(
            f"Cannot write the export here: {error.strerror}. Use duale-tui export {task_id[:8]}."
        ) from error
    return path
