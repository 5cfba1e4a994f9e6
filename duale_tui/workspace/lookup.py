"""Asking a backend whether it has a Task whose acceptance was never seen, as after a lost reply or a crash."""

from contextlib import suppress
from datetime import timedelta

from duale_tui.journal.journal import Journal
from duale_tui.sdk.backend import Backend, Deliver, capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import OutcomeNotSeenError, RefusedError, StorageError
from duale_tui.sdk.events import WIRE_EVENT_TYPES, ConnectionChanged, Envelope, Notice, TaskAccepted
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.workspace.registry import TaskRegistry

LOOK_UP = timedelta(seconds=20)
"""How long to listen for a Task that may not exist. Duale AI may answer for one with silence."""
FOREIGN_LOOK_UP = timedelta(minutes=2)
"""Longer for another program's Task: it cannot be sent again from here, and may be silent while its model thinks."""


class LookUp:
    """No backend can be asked about a Task except by following it, so this follows it for a short time."""

    def __init__(
        self,
        state: TaskState,
        backend: Backend,
        deliver: Deliver,
        registry: TaskRegistry,
        journal: Journal,
        clock: Clock,
    ) -> None:
        self._state, self._backend, self._pass_on = state, backend, deliver
        self._registry, self._journal, self._clock = registry, journal, clock
        self._looking = ConnectionChanged(
            state="reconnecting", detail="Its acceptance was never seen, so it is being looked up."
        )

    async def run(self) -> bool:
        """Return whether the backend has the Task, or raise a `DualeError` if that cannot be told."""
        state = self._state
        remote = capabilities_of(state.origin).runs_remotely
        if remote and state.request:
            self._registry.record_local(state, self._looking)
        try:
            heard = await self._listen(LOOK_UP)
            if remote and not heard and state.request is None:
                silent = "Nothing was heard at first. The Task may be at work in silence, or its ID may be wrong."
                self._registry.record_local(state, Notice(message=silent))
                heard = await self._listen(FOREIGN_LOOK_UP - LOOK_UP)
        except RefusedError as error:
            if error.problem.status != 404 or state.submission is Submission.ACCEPTED:
                raise
            if remote or state.request is None:  # a request that was on its way may reach Duale AI later
                raise self._not_found() from None
            return False
        if remote and not heard:
            raise self._not_found()
        if not heard:  # the harness refuses a Task that it lacks, so this one is only quiet
            await self._found()
        return True

    async def _listen(self, patience: timedelta) -> bool:
        state = self._state
        try:
            await self._backend.follow(state.task_id, self._deliver, until=self._clock.now() + patience)
        except OutcomeNotSeenError:
            if state.submission is not Submission.ACCEPTED and state.connection not in (None, self._looking):
                raise  # the look-up did not get through, so it says nothing
        return state.submission is Submission.ACCEPTED

    async def _deliver(self, envelope: Envelope) -> None:
        state, event = self._state, envelope.event
        if state.submission is not Submission.ACCEPTED:
            if envelope.cursor is not None or event.type in WIRE_EVENT_TYPES:
                await self._found()
            elif isinstance(event, ConnectionChanged) and event.state == "connected" and state.request:
                envelope = envelope._replace(event=self._looking)  # an open stream does not prove that there is a Task
        await self._pass_on(envelope)

    async def _found(self) -> None:
        state, registry = self._state, self._registry
        # Another program's Task is recorded only now, so that a mistyped ID leaves nothing behind.
        if state.request is None and state.task_id not in registry.entries:
            with suppress(StorageError):  # it can be watched without being recorded
                await self._journal.events.flush()  # which drops what was noted of it while it was in doubt
                await self._journal.tasks.add(state)
                await registry.list_chains([state.task_id])
        origin = state.origin.model_copy(update={"identity": self._backend.origin.identity})
        registry.record_local(state, TaskAccepted(origin=origin))
        registry.record_local(state, ConnectionChanged(state="connected"))

    def _not_found(self) -> OutcomeNotSeenError:
        if self._state.request is None:
            origin = self._state.origin
            return OutcomeNotSeenError(f"Nothing was heard of this Task on {origin}. Check its ID and backend.")
        return OutcomeNotSeenError(
            "Its acceptance was never seen, and looking it up found nothing. "
            "Sending it again is safe: the same Task ID starts no second Task."
        )
