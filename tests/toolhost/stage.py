"""A backend that a test feeds by hand, and a Tool host following one Task on it."""

from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta

from duale_tui.sdk.concurrency import Signal, background_tasks
from duale_tui.sdk.events import Envelope, Notice, Outcome, TaskStopped, ToolCallEnded, ToolUse
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskRequest
from duale_tui.testing import FakeClock
from duale_tui.toolhost.host import serve_tools
from duale_tui.toolhost.toolset import ToolSet
from tests.clocks import START, eventually

TASK = "task-000001"


def request(task_id=TASK):
    return TaskRequest(task_id=task_id, instruction="Pay", deadline=START + timedelta(hours=1))


class FedBackend:
    def __init__(self, name="live"):
        self.origin = Origin(backend=name)
        self.clock = FakeClock(START)
        self.events, self.requests, self.answers = [], [], []
        self.faults = {"publish": [], "answer": []}
        self._fed = Signal()

    def feed(self, event):
        self.events.append(event)
        self._fed.notify()

    def call(self, name, call_id="call-1", seconds=30, /, **arguments):
        now = self.clock.now()
        due = None if seconds is None else now + timedelta(seconds=seconds)
        self.feed(ToolUse(timestamp=now, tool_call_id=call_id, name=name, input=arguments, deadline_at=due))

    def end(self):
        self.feed(TaskStopped(timestamp=self.clock.now(), reason="Enough"))

    async def answer(self, number=1):
        await eventually(lambda: len(self.answers) >= number)
        return self.answers[number - 1]

    async def follow(self, task_id, deliver, *, after=None, until):
        self.requests.append("follow")
        position = int(after or 0)
        while True:
            while position >= len(self.events):
                await self._fed.wait()
            event, position = self.events[position], position + 1
            await deliver(Envelope(task_id, str(position), self.clock.now(), event))
            if isinstance(event, Outcome):
                return

    async def publish_tools(self, tools):
        if self.faults["publish"]:
            raise self.faults["publish"].pop()
        self.requests.append([tool.name for tool in tools])

    async def answer_tool_call(self, task_id, tool_call_id, result):
        if self.faults["answer"]:
            raise self.faults["answer"].pop()
        self.answers.append(result)

    async def submit(self, request):
        self.requests.append("submit")

    async def stop(self, task_id, reason):
        self.requests.append("stop")

    async def forget(self, task_ids):
        self.requests.append("forget")


@dataclass
class Follower:
    served: object
    seen: list

    @property
    def endings(self):
        return [event for event in self.seen if isinstance(event, ToolCallEnded)]

    @property
    def notices(self):
        return [event.message for event in self.seen if isinstance(event, Notice)]


@asynccontextmanager
async def following(backend, *tools, data_dir=None, approve=None, after=None):
    async with (
        serve_tools(backend, ToolSet(tools), data_dir=data_dir, clock=backend.clock, approve=approve) as served,
        background_tasks() as group,
    ):
        follower = Follower(served, [])

        async def deliver(envelope):
            follower.seen.append(envelope.event)

        until = backend.clock.now() + timedelta(hours=1)
        group.start_soon(lambda: follower.served.follow(TASK, deliver, after=after, until=until))
        yield follower
