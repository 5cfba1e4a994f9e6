"""Ways to drive a backend from a test."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import anyio
import anyio.lowlevel

from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskRequest
from duale_tui.sdk.state import TaskState
from duale_tui.testing import FakeClock
from tests.clocks import eventually


class HurriedClock(FakeClock):
    """Each wait between attempts is over at once, and is noted."""

    def __init__(self, now):
        super().__init__(now)
        self.waits = []

    async def sleep(self, seconds):
        self.waits.append(seconds)
        self.jump(seconds=seconds)
        await anyio.lowlevel.checkpoint()


def request(instruction="Summarize the supplier contract", **fields):
    return TaskRequest(**{"instruction": instruction, "deadline": datetime.now(UTC) + timedelta(minutes=30)} | fields)


class Watch:
    """What following one Task has delivered."""

    def __init__(self, task_id):
        self.envelopes = []
        self.state = TaskState(task_id, Origin(backend="live"), datetime.now(UTC))
        self.ended = False
        self.error = None

    async def deliver(self, envelope):
        self.envelopes.append(envelope)
        self.state.apply(envelope)

    @property
    def events(self):
        """Those from the backend's own stream."""
        return [envelope.event for envelope in self.envelopes if envelope.cursor]

    @property
    def connection(self):
        """The changes of connection, apart from a first opening that met no trouble."""
        states = [event.state for event in self.of("connection.changed")]
        return states[1:] if states[:1] == ["connected"] else states

    def of(self, kind):
        return [envelope.event for envelope in self.envelopes if envelope.event.type == kind]

    async def end(self):
        await eventually(lambda: self.ended)
        if self.error:
            raise self.error
        return self


@asynccontextmanager
async def watching(backend, task, **options):
    """Follow a Task in the background, for as long as the block lasts."""
    watch = Watch(task.task_id)

    async def run():
        try:
            await backend.follow(task.task_id, watch.deliver, **{"until": task.answer_due} | options)
        except DualeError as error:
            watch.error = error
        watch.ended = True

    async with background_tasks() as group:
        group.start_soon(run)
        yield watch


async def follow(backend, task, **options):
    async with watching(backend, task, **options) as watch:
        return await watch.end()


async def start(backend, *arguments, **fields):
    task = request(*arguments, **fields)
    await backend.submit(task)
    return task
