"""A Backend that does nothing by itself: the test says what each Task emits, before or after it is submitted."""

import asyncio
from collections import defaultdict
from datetime import UTC, datetime

from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.events import Answer, ContentDelta, Envelope, Outcome, TaskCompleted, TaskStopped
from duale_tui.sdk.requests import Attachment


def deltas(*texts, generation=1, start=0):
    return [ContentDelta(delta=text, generation=generation, sequence=n) for n, text in enumerate(texts, start)]


def completed(text="Done."):
    return TaskCompleted(timestamp=datetime.now(UTC), result=Answer(completion=text))


class Puppet:
    def __init__(self):
        self.requests, self.results, self.files = {}, {}, {}
        self.tools = []
        self._events = defaultdict(list)
        self._changed = defaultdict(Signal)
        self._loop = None

    def emit(self, task_id, *events):
        self._events[task_id].extend(events)
        if self._loop:
            self._loop.call_soon_threadsafe(self._changed[task_id].notify)

    async def submit(self, request):
        self.requests.setdefault(request.task_id, request)

    async def follow(self, task_id, deliver, *, after=None, until):
        self._loop = asyncio.get_running_loop()
        events, position = self._events[task_id], int(after or 0)
        while not (position and isinstance(events[position - 1], Outcome)):
            while position == len(events):
                await self._changed[task_id].wait()
            position += 1
            await deliver(Envelope(task_id, str(position), datetime.now(UTC), events[position - 1]))

    async def stop(self, task_id, reason):
        self.emit(task_id, TaskStopped(timestamp=datetime.now(UTC), reason=reason))

    async def publish_tools(self, tools):
        self.tools = list(tools)

    async def answer_tool_call(self, task_id, tool_call_id, result):
        self.results.setdefault((task_id, tool_call_id), result)

    async def upload(self, task_id, file, progress):
        self.files[task_id, file.name] = file.read_bytes()
        return Attachment(key=file.name, filename=file.name)
