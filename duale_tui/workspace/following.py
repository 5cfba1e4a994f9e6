"""Reading one Task's events to its outcome, whoever sent it and however long ago."""

from contextlib import suppress
from datetime import datetime, timedelta

import anyio

from duale_tui.journal.journal import Journal
from duale_tui.sdk.backend import Backend, capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import OutcomeNotSeenError, RefusedError, StorageError
from duale_tui.sdk.events import ConnectionChanged, Envelope, TaskAccepted
from duale_tui.sdk.requests import ANSWER_WINDOW, DEFAULT_DEADLINE
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.workspace.known import KnownTasks
from duale_tui.workspace.sending import unsent

LOOK_UP = timedelta(seconds=20)
"""How long to listen for a Task that may not exist. Duale AI may answer for one with silence."""
OWNER_POLL_SECONDS = 0.25

_NEVER_SENT = unsent("PROCESS_ENDED", "The process that held it ended before sending it.")


def answer_due(state: TaskState) -> datetime:
    """The end of a Task's answer window; a guess from the default deadline if another program started it."""
    return state.request.answer_due if state.request else state.submitted_at + DEFAULT_DEADLINE + ANSWER_WINDOW


class Follower:
    def __init__(self, known: KnownTasks, journal: Journal, clock: Clock) -> None:
        self._known, self._journal, self._clock = known, journal, clock

    async def wait_for_sender(self, state: TaskState) -> None:
        """Wait while another process is still to send this Task."""
        while state.submission in (Submission.QUEUED, Submission.SENDING) and self._sender_is_alive(state):
            await anyio.sleep(OWNER_POLL_SECONDS)
        if state.submission is Submission.QUEUED and (stored := await self._journal.load(state.task_id)):
            for envelope in stored.envelopes:  # its last words may be newer than our last look at the journal
                self._known.apply(state, envelope)
        if state.submission is Submission.QUEUED:
            await self._known.mark_not_sent(state, _NEVER_SENT)

    async def follow(self, state: TaskState, backend: Backend) -> None:
        """Return once the Task has ended, or raise a `DualeError` that says why its outcome was not seen."""

        async def deliver(envelope: Envelope) -> None:
            if envelope.cursor is not None and state.submission is not Submission.ACCEPTED:
                await self._found(state, backend)
            await self._known.deliver(state, envelope)

        if state.submission is not Submission.ACCEPTED:
            try:
                await backend.follow(state.task_id, deliver, until=self._clock.now() + LOOK_UP)
            except (OutcomeNotSeenError, RefusedError) as error:
                if state.cursor is None:
                    await self._not_found(state, error)
        if not state.ended:
            due = answer_due(state) if state.request else self._clock.now() + DEFAULT_DEADLINE + ANSWER_WINDOW
            await backend.follow(state.task_id, deliver, after=state.cursor, until=due)

    def _sender_is_alive(self, state: TaskState) -> bool:
        entry, me = self._known.entries.get(state.task_id), self._journal.owner
        if entry is None or entry.owner_id == me.owner_id or self._clock.now() > answer_due(state):
            return False
        return me.sees_alive(entry.owner_id)

    async def _found(self, state: TaskState, backend: Backend) -> None:
        # Another program's Task is recorded only now, so that a mistyped ID leaves nothing behind.
        if state.task_id not in self._known.entries:
            with suppress(StorageError):  # it can be watched without being recorded
                self._known.enlist([await self._journal.add(state)])
        origin = state.origin.model_copy(update={"identity": backend.origin.identity})
        self._known.observe(state, TaskAccepted(origin=origin))
        self._known.observe(state, ConnectionChanged(state="connected"))

    async def _not_found(self, state: TaskState, error: OutcomeNotSeenError | RefusedError) -> None:
        if isinstance(error, RefusedError) and error.problem.status != 404:
            raise error
        if state.request is None:
            raise OutcomeNotSeenError(f"Nothing was heard of this Task on {state.origin}. Check its ID and backend.")
        if capabilities_of(state.origin).outlives_process:
            raise OutcomeNotSeenError(
                "Its acceptance was never seen, and looking it up found nothing. "
                "Sending it again is safe: the same Task ID starts no second Task."
            )
        await self._known.mark_not_sent(state, _NEVER_SENT)
