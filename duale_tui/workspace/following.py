"""Reading one Task's events to its outcome, whoever sent it and however long ago."""

from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

import anyio

from duale_tui.journal.journal import Journal
from duale_tui.sdk.backend import Backend, capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import OutcomeNotSeenError, RefusedError, StorageError
from duale_tui.sdk.events import WIRE_EVENT_TYPES, ConnectionChanged, Envelope, Notice, TaskAccepted
from duale_tui.sdk.requests import ANSWER_WINDOW, DEFAULT_DEADLINE
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.workspace.known import KnownTasks
from duale_tui.workspace.neighbours import POLL_SECONDS, Neighbours
from duale_tui.workspace.sending import unsent

LOOK_UP = timedelta(seconds=20)
"""How long to listen for a Task that may not exist. Duale AI may answer for one with silence."""
FOREIGN_LOOK_UP = timedelta(minutes=2)
"""Longer for another program's Task: it cannot be sent again from here, and may be silent while its model thinks."""

_NEVER_SENT = unsent("PROCESS_ENDED", "The process that held it ended before sending it.")
# Not validated, since building their validators would add to every start-up.
_LOOKING_UP = ConnectionChanged.model_construct(
    state="reconnecting", detail="Its acceptance was never seen, so it is being looked up."
)
_SILENT = Notice.model_construct(
    message="Nothing was heard at first. The Task may be at work in silence, or its ID may be wrong."
)


def answer_due(state: TaskState) -> datetime:
    """The end of a Task's answer window; a guess from the default deadline if another program started it."""
    return state.request.answer_due if state.request else state.submitted_at + DEFAULT_DEADLINE + ANSWER_WINDOW


class Follower:
    def __init__(self, known: KnownTasks, journal: Journal, neighbours: Neighbours, clock: Clock) -> None:
        self._known, self._journal, self._neighbours, self._clock = known, journal, neighbours, clock

    async def wait_for_sender(self, state: TaskState) -> None:
        """Wait while another process is still to send this Task. One left in a dead process's queue is Not sent."""
        if state.request is None or state.submission is Submission.ACCEPTED:
            return
        while state.submission in (Submission.QUEUED, Submission.SENDING):
            has_sender = await self._journal.is_claimed_elsewhere(state.task_id)
            await self._neighbours.catch_up()  # second, so that it has a dead sender's last words
            await self._reread_request(state)
            if not has_sender and state.submission is Submission.QUEUED:
                await self._call_not_sent(state)
            elif not has_sender or state.submission not in (Submission.QUEUED, Submission.SENDING):
                return
            elif self._clock.now() > answer_due(state):
                raise OutcomeNotSeenError("The process that holds it has not sent it in time, and may be suspended.")
            else:
                await anyio.sleep(POLL_SECONDS)

    async def follow(self, state: TaskState, backend: Backend) -> None:
        """Return once the Task has ended, or raise a `DualeError` that says why its outcome was not seen."""
        while state.submission is Submission.SENDING and not await self._look_up(state, backend):
            await self._call_not_sent(state)
            await self.wait_for_sender(state)
        if not state.ended:
            due = answer_due(state) if state.request else self._clock.now() + DEFAULT_DEADLINE + ANSWER_WINDOW
            await backend.follow(state.task_id, partial(self._deliver, state, backend), after=state.cursor, until=due)

    async def _look_up(self, state: TaskState, backend: Backend) -> bool:
        """Return whether to go on following a Task whose acceptance was not seen; False if it never arrived."""
        remote = capabilities_of(state.origin).runs_remotely
        if remote and state.request:
            self._known.observe(state, _LOOKING_UP)
        try:
            heard = await self._listen(state, backend, LOOK_UP)
            if remote and not heard and state.request is None:
                self._known.observe(state, _SILENT)
                heard = await self._listen(state, backend, FOREIGN_LOOK_UP - LOOK_UP)
        except RefusedError as error:
            if error.problem.status != 404 or state.submission is Submission.ACCEPTED:
                raise
            if remote or state.request is None:  # a request that was on its way may reach Duale AI later
                raise _not_found(state) from None
            return False
        if remote and not heard:
            raise _not_found(state)
        return True

    async def _listen(self, state: TaskState, backend: Backend, patience: timedelta) -> bool:
        try:
            deliver = partial(self._deliver, state, backend)
            await backend.follow(state.task_id, deliver, until=self._clock.now() + patience)
        except OutcomeNotSeenError:
            if state.submission is not Submission.ACCEPTED and state.connection not in (None, _LOOKING_UP):
                raise  # the look-up did not get through, so it says nothing
        return state.submission is Submission.ACCEPTED

    async def _deliver(self, state: TaskState, backend: Backend, envelope: Envelope) -> None:
        if state.submission is not Submission.ACCEPTED:
            event = envelope.event
            if envelope.cursor is not None or event.type in WIRE_EVENT_TYPES:
                await self._found(state, backend)
            elif isinstance(event, ConnectionChanged) and event.state == "connected" and state.request:
                envelope = envelope._replace(event=_LOOKING_UP)  # an open stream does not prove that there is a Task
        await self._known.deliver(state, envelope)

    async def _found(self, state: TaskState, backend: Backend) -> None:
        # Another program's Task is recorded only now, so that a mistyped ID leaves nothing behind.
        if state.task_id not in self._known.entries:
            with suppress(StorageError):  # it can be watched without being recorded
                await self._journal.flush()  # which drops what was noted of it while it was in doubt
                await self._journal.add(state)
                self._known.enlist(await self._journal.chains_of([state.task_id]))
        origin = state.origin.model_copy(update={"identity": backend.origin.identity})
        self._known.observe(state, TaskAccepted(origin=origin))
        self._known.observe(state, ConnectionChanged(state="connected"))

    async def _call_not_sent(self, state: TaskState) -> None:
        """Record that a Task never arrived, unless another process has meanwhile taken it on."""
        found = state.submission
        try:
            claimed = await self._journal.claim(state.task_id)
        except StorageError:  # it is no less true for being unrecorded
            claimed = True
        await self._neighbours.catch_up()
        if claimed and state.submission is found:
            await self._known.mark_not_sent(state, _NEVER_SENT)
        elif claimed:
            await self._journal.disclaim(state.task_id)
        elif state.submission is found:
            await anyio.sleep(POLL_SECONDS)

    async def _reread_request(self, state: TaskState) -> None:
        # Sending it again may have given it a new deadline.
        if stored := await self._journal.load(state.task_id):
            state.request, state.submitted_at = stored.request, stored.entry.submitted_at


def _not_found(state: TaskState) -> OutcomeNotSeenError:
    if state.request is None:
        return OutcomeNotSeenError(f"Nothing was heard of this Task on {state.origin}. Check its ID and backend.")
    return OutcomeNotSeenError(
        "Its acceptance was never seen, and looking it up found nothing. "
        "Sending it again is safe: the same Task ID starts no second Task."
    )
