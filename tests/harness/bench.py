"""A scripted harness on a fake clock, with every Task followed as an application would follow it."""

import sqlite3
from contextlib import asynccontextmanager, closing
from datetime import timedelta

import anyio

from duale_tui.sdk.concurrency import Signal, background_tasks
from duale_tui.sdk.events import ToolUse
from duale_tui.sdk.requests import TaskRequest
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.trace import Executor, ToolCall
from duale_tui.testing import FakeClock, ScriptedModel
from tests.clocks import START
from tests.harness.scripted import scripted_harness


class Watched:
    def __init__(self, task_id, origin, now):
        self.task_id = task_id
        self.envelopes = []
        self.state = TaskState(task_id, origin, now)
        self._changed = Signal()

    async def deliver(self, envelope):
        self.envelopes.append(envelope)
        self.state.apply(envelope)
        self._changed.notify()

    async def until(self, condition):
        with anyio.fail_after(30):
            while not (value := condition()):
                await self._changed.wait()
        return value

    async def ended(self):
        await self.until(lambda: self.state.outcome)
        return self

    async def tool_use(self):
        return (await self.until(lambda: self.events(ToolUse)))[0]

    def events(self, kind=object):
        return [envelope.event for envelope in self.envelopes if isinstance(envelope.event, kind)]

    @property
    def outcome(self):
        """The answer, the error code, or "stopped"; None while it runs."""
        if self.state.problem:
            return self.state.problem.error_code
        return self.state.outcome and ("stopped" if self.state.answer is None else self.state.answer)

    @property
    def calls(self):
        return [span for span in self.state.trace.spans if isinstance(span, ToolCall)]

    @property
    def executors(self):
        return [span for span in self.state.trace.spans if isinstance(span, Executor)]


class Bench:
    def __init__(self, harness, model, clock, group):
        self.harness, self.model, self.clock, self._group = harness, model, clock, group

    def request(self, instruction, parent=None, *, seconds=1800, **fields):
        return TaskRequest(
            instruction=instruction,
            parent_task_id=getattr(parent, "task_id", parent),
            deadline=self.clock.now() + timedelta(seconds=seconds),
            **fields,
        )

    async def start(self, *arguments, **fields):
        request = self.request(*arguments, **fields)
        await self.harness.submit(request)
        return self.watch(request.task_id)

    async def run(self, *arguments, **fields):
        return await (await self.start(*arguments, **fields)).ended()

    def watch(self, task_id, after=None):
        watched = Watched(task_id, self.harness.origin, self.clock.now())
        self._group.start_soon(self._follow, watched, after, None)
        return watched

    async def replay(self, task_id, after=None, until=None):
        watched = Watched(task_id, self.harness.origin, self.clock.now())
        await self._follow(watched, after, until)
        return watched

    async def _follow(self, watched, after, until):
        until = until or self.clock.now() + timedelta(days=1000)
        await self.harness.follow(watched.task_id, watched.deliver, after=after, until=until)

    async def stop(self, task, reason="No longer needed"):
        await self.harness.stop(getattr(task, "task_id", task), reason)

    def context(self, instruction, turn=-1):
        """What the model read in a turn, as (role, text) pairs."""
        return [(message.role, message.text) for message in self.model.turns_for(instruction)[turn].messages]

    def context_text(self, instruction, turn=-1):
        return "\n".join(text for _, text in self.context(instruction, turn))


@asynccontextmanager
async def open_bench(script=None, *, clock=None, room=30_000, **options):
    clock, model = clock or FakeClock(START), ScriptedModel(script, default=["Done."], repeats=True, room=room)
    async with scripted_harness(model, clock=clock, **options) as harness, background_tasks() as group:
        yield Bench(harness, model, clock, group)


def query(data_dir, sql, *parameters):
    with closing(sqlite3.connect(data_dir / "harness.db")) as db:
        return db.execute(sql, parameters).fetchall()


def on_disk(data_dir, text):
    return any(text.encode() in file.read_bytes() for file in data_dir.rglob("*") if file.is_file())
