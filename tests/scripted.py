"""A Backend that does nothing by itself: the test says what each Task emits, before or after it is submitted."""

import asyncio
from collections import defaultdict
from datetime import UTC, datetime

from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.events import (
    Answer,
    ContentDelta,
    Envelope,
    ExecutorEnded,
    ExecutorStarted,
    LocalEvent,
    ModelTurnEnded,
    Outcome,
    TaskCompleted,
    TaskFailed,
    TaskStopped,
    ToolCallEnded,
    ToolCallStarted,
)
from duale_tui.sdk.requests import Attachment


def deltas(*texts, generation=1, start=0):
    return [ContentDelta(delta=text, generation=generation, sequence=n) for n, text in enumerate(texts, start)]


def completed(text="Done."):
    return TaskCompleted(timestamp=datetime.now(UTC), result=Answer(completion=text))


class Feed:
    """One Task's events, which any thread may add to. A `DualeError` among them is raised from `follow`, once."""

    def __init__(self, clock):
        self.events, self.clock, self.sequence = [], clock, 0
        self._changed, self._loop = Signal(), None

    def emit(self, *new):
        self.events.extend(new)
        if self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._changed.notify)

    async def event_at(self, position):
        self._loop = asyncio.get_running_loop()
        while position >= len(self.events):
            await self._changed.wait()
        return self.events[position]

    def write(self, *deltas, generation=1):
        for delta in deltas:
            self.emit(ContentDelta(delta=delta, generation=generation, sequence=self.sequence))
            self.sequence += 1

    def complete(self, text=None, data=None):
        self.emit(TaskCompleted(timestamp=self.clock.now(), result=Answer(completion=text, validated_data=data)))

    def fail(self, why):
        self.emit(TaskFailed(timestamp=self.clock.now(), data=why))

    def executor(self, span_id, name, parent=None, objective=""):
        """Delegated work comes with the `delegate` call that started it."""
        if parent:
            self.call(f"to-{span_id}", "delegate", parent, objective=objective)
        under = parent and f"to-{span_id}"
        now = self.clock.now()
        self.emit(ExecutorStarted(timestamp=now, span_id=span_id, parent_span_id=under, name=name, objective=objective))

    def executor_done(self, span_id):
        self.emit(ExecutorEnded(timestamp=self.clock.now(), span_id=span_id, ending="done"))
        self.end(f"to-{span_id}")

    def turn(self, parent, number, seconds=1, **fields):
        started = self.clock.now()
        self.clock.jump(seconds=seconds)
        ids = {"span_id": f"{parent}-turn-{number}", "parent_span_id": parent}
        self.emit(ModelTurnEnded(timestamp=self.clock.now(), started_at=started, number=number, **ids, **fields))

    def call(self, span_id, name, parent="main", **arguments):
        now = self.clock.now()
        self.emit(ToolCallStarted(timestamp=now, span_id=span_id, parent_span_id=parent, name=name, input=arguments))

    def end(self, span_id, outcome="succeeded", **fields):
        self.emit(ToolCallEnded(timestamp=self.clock.now(), span_id=span_id, outcome=outcome, **fields))


class ScriptedBackend:
    def __init__(self, origin=None, clock=None):
        self.origin, self.clock = origin, clock or SystemClock()
        self.requests, self.stops, self.forgotten, self.tools = [], [], [], []
        self.results, self.files, self.exchanges = {}, {}, {}
        self.feeds = defaultdict(lambda: Feed(self.clock))
        self.obeys_stops = True
        self.submit_error = self.stop_error = None

    @property
    def tasks(self):
        """The first request under each Task ID."""
        first = {}
        for request in self.requests:
            first.setdefault(request.task_id, request)
        return first

    def emit(self, task_id, *events):
        self.feeds[task_id].emit(*events)

    def summary(self):
        return "Library: sample, 4 documents"

    async def submit(self, request):
        if self.submit_error:
            raise self.submit_error
        self.requests.append(request)

    async def follow(self, task_id, deliver, *, after=None, until):
        # A cursor from another ScriptedBackend, as after reopening the app, says nothing about this one's events.
        owner, _, number = (after or "").partition(":")
        feed, position = self.feeds[task_id], int(number) if owner == str(id(self)) else 0
        while not (position and isinstance(feed.events[position - 1], Outcome)):
            event, cursor = await feed.event_at(position), None
            if isinstance(event, DualeError | LocalEvent):  # neither is part of a backend's stream, to be replayed
                del feed.events[position]
                if isinstance(event, DualeError):
                    raise event
            else:
                position += 1
                cursor = f"{id(self)}:{position}"
            await deliver(Envelope(task_id, cursor, self.clock.now(), event))

    async def stop(self, task_id, reason):
        if self.stop_error:
            raise self.stop_error
        self.stops.append((task_id, reason))
        if self.obeys_stops:
            self.emit(task_id, TaskStopped(timestamp=self.clock.now(), reason=reason))

    async def publish_tools(self, tools):
        self.tools = list(tools)

    async def answer_tool_call(self, task_id, tool_call_id, result):
        self.results.setdefault((task_id, tool_call_id), result)

    async def upload(self, task_id, file, progress):
        self.files[task_id, file.name] = file.read_bytes()
        return Attachment(key=file.name, filename=file.name)

    async def model_exchange(self, task_id, turn_id):
        return self.exchanges.get((task_id, turn_id))

    async def chains_of(self, task_ids):
        return []

    async def forget(self, task_ids):
        self.forgotten += task_ids
