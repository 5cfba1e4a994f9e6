"""A backend that does what a test says, and workspaces that share it and a data folder as processes would."""

from collections import defaultdict
from contextlib import asynccontextmanager, suppress

from duale_tui.journal.journal import open_journal
from duale_tui.sdk.concurrency import Signal, background_tasks
from duale_tui.sdk.errors import OutcomeNotSeenError, RefusedError
from duale_tui.sdk.events import ConnectionChanged, Envelope, Outcome
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import Attachment
from duale_tui.testing import FakeClock
from duale_tui.workspace.approvals import Approvals
from duale_tui.workspace.backends import BackendAccess
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.workspace import open_workspace
from tests.clocks import START, eventually
from tests.journal.records import LIVE, completed


def problem(status=503, code="SERVICE_UNAVAILABLE"):
    return Problem(title="Trouble", status=status, error_code=code, detail="It did not work.")


class Service:
    def __init__(self, data_dir):
        self.data_dir, self.clock, self.origin = data_dir, FakeClock(START), LIVE
        self.tasks = {}
        self.opened, self.submitted, self.followed, self.stops, self.uploads, self.forgotten = [], [], [], [], [], []
        self.gate = None
        """Holds each submission on its way."""
        self.faults = {}
        """What to raise, once, from submit, reply (after accepting), follow, stop or upload."""
        self.silent_on_unknown = self.offline = False
        self._events, self._changed = defaultdict(list), Signal()

    @asynccontextmanager
    async def workspace(self, max_running=16, home=LIVE, **options):
        options |= {"home": home, "clock": self.clock, "max_running": max_running}
        async with (
            open_journal(self.data_dir, self.clock) as journal,
            open_workspace(journal, BackendAccess(self.open), approvals=Approvals(journal), **options) as workspace,
        ):
            yield workspace

    async def open(self, origin):
        self.opened.append(origin)
        self.origin = origin
        return self

    async def started(self, workspace, instruction="Work", status="Running", **fields):
        state = await workspace.start(Draft(instruction, **fields))
        await self.reaches(state, status)
        return state

    async def reaches(self, state, status):
        with suppress(TimeoutError):
            await eventually(lambda: self.status(state) == status)
        assert self.status(state) == status

    def status(self, state):
        return state.status(self.clock.now())

    def emit(self, state, *events):
        self._events[state.task_id].extend(events)
        self._changed.notify()

    async def finish(self, state, answer="Done."):
        self.emit(state, completed(answer))
        await self.reaches(state, "Completed")

    async def submit(self, request):
        self.submitted.append(request)
        if self.gate:
            await self.gate.wait()
        self._fail("submit")
        self.tasks.setdefault(request.task_id, request)
        self._fail("reply")

    async def follow(self, task_id, deliver, *, after=None, until):
        self.followed.append((task_id, after))
        self._fail("follow")
        if task_id not in self.tasks and not self.silent_on_unknown:
            raise RefusedError(problem(404, "NOT_FOUND"))
        connection = ConnectionChanged(state="reconnecting" if self.offline else "connected")
        await deliver(Envelope(task_id, None, self.clock.now(), connection))

        async def wake():
            await self.clock.sleep_until(until)
            self._changed.notify()

        events, position = self._events[task_id], int(after or 0)
        async with background_tasks() as group:
            group.start_soon(wake)
            while not (position and isinstance(events[position - 1], Outcome)):
                if position < len(events):
                    position += 1
                    await deliver(Envelope(task_id, str(position), self.clock.now(), events[position - 1]))
                elif self.clock.now() >= until:
                    raise OutcomeNotSeenError("There is no route to it." if self.offline else "No outcome came.")
                else:
                    await self._changed.wait()

    async def stop(self, task_id, reason):
        self._fail("stop")
        self.stops.append((task_id, reason, "known" if task_id in self.tasks else "unknown"))

    async def upload(self, task_id, file, progress):
        self._fail("upload")
        self.uploads.append(file.name)
        return Attachment(key=file.name, filename=file.name)

    async def chains_of(self, task_ids):
        return []

    async def forget(self, task_ids):
        self.forgotten += task_ids

    def _fail(self, operation):
        if error := self.faults.pop(operation, None):
            raise error
