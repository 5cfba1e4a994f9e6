"""Random interleavings of ask, next, stop, Tool completion and clock jumps."""

import random
from collections import Counter
from functools import partial

import anyio
import pytest

from duale_tui.harness.work import continuation
from duale_tui.sdk.events import ExecutorEnded, ExecutorStarted, Outcome, ToolCallEnded, ToolCallStarted, ToolUse
from duale_tui.sdk.requests import new_task_id
from duale_tui.sdk.tools import ToolDefinition, ToolResult
from duale_tui.testing import Say, call, delegate
from tests.harness.bench import open_bench

ACT = ToolDefinition(name="act", description="", parameters={"type": "object"}, timeout_seconds=120)


async def heeding_tools(step, answer, turn, output):
    return step if turn.tools else answer


class Play:
    def __init__(self, bench, seed):
        self.bench, self.random = bench, random.Random(seed)
        self.tasks, self.lines, self.stopped = {}, {}, set()
        self.next_id = new_task_id()

    def turns(self, name, depth=0):
        """Everything that a Task says or is told carries its name, so that any leak into another shows."""
        turns = []
        for number in range(self.random.randrange(3)):
            calls = [call("act", step=[number, n]) for n in range(self.random.randint(1, 2))]
            if depth < 2 and self.random.random() < 0.4:
                objective = f"{name} part {depth}.{number}.{self.random.random()}"
                self.bench.model.script[objective] = self.turns(name, depth + 1)
                calls.append(delegate(objective))
            turns.append(Say(f"{name} thinks", calls=calls))
        return [*turns, f"{name} concludes"]

    async def ask(self, parent=None):
        name, task_id, self.next_id = f"task{len(self.tasks)}", self.next_id, new_task_id()
        turns = self.turns(name)
        self.bench.model.script[name] = [partial(heeding_tools, step, turns[-1]) for step in turns]
        self.lines[name] = {name, *self.lines.get(parent, ())}
        seconds = self.random.choice([30, 600, 3600])
        self.tasks[name] = await self.bench.start(
            name, self.tasks.get(parent), task_id=task_id, seconds=seconds, response_stream=True
        )

    async def branch(self):
        await self.ask(self.random.choice(list(self.tasks)))

    async def stop(self):
        task_id = self.random.choice([self.next_id, *(task.task_id for task in self.tasks.values())])
        self.stopped.add(task_id)
        await self.bench.stop(task_id)

    async def complete_calls(self):
        for name, task in self.tasks.items():
            for use in task.events(ToolUse):  # the ended ones too, as after a replay
                if use.deadline_at and self.random.random() < 0.6:
                    result = ToolResult(outcome=self.random.choice(["succeeded", "failed"]), output=f"{name} result")
                    await self.bench.harness.answer_tool_call(task.task_id, use.tool_call_id, result)

    async def jump(self):
        self.bench.clock.jump(seconds=self.random.choice([1, 28, 125, 400]))

    async def let_run(self):
        await anyio.sleep(self.random.choice([0, 0.001, 0.004]))


@pytest.mark.parametrize("seed", range(20))
async def test_every_task_and_call_ends_exactly_once_and_no_task_touches_another(seed, monkeypatch):
    monkeypatch.setattr(continuation, "POLL_SECONDS", 0.002)
    async with open_bench() as bench:
        await bench.harness.publish_tools([ACT])
        play = Play(bench, seed)
        await play.ask()
        moves = [play.ask, play.branch, play.stop, play.complete_calls, play.jump]
        for move in play.random.choices(moves, [1, 3, 1, 5, 1], k=30):
            await move()
            await play.let_run()
        bench.clock.jump(hours=2)
        for task in play.tasks.values():
            await task.ended()
        replays = {name: await bench.replay(task.task_id) for name, task in play.tasks.items()}

    for name, task in play.tasks.items():
        assert replays[name].events() == task.events()
        assert task.events(Outcome) == task.events()[-1:]
        for start, end in ((ToolCallStarted, ToolCallEnded), (ExecutorStarted, ExecutorEnded)):
            started = [event.span_id for event in task.events(start)]
            assert Counter(event.span_id for event in task.events(end)) == dict.fromkeys(started, 1)
        assert [use.tool_call_id for use in task.events(ToolUse)] == [call.span_id for call in task.calls]
        possible = {f"{name} concludes", "TASK_DEADLINE_EXCEEDED", "PARENT_TASK_UNAVAILABLE"}
        assert task.outcome in possible or (task.outcome == "stopped" and task.task_id in play.stopped)
        inherited = set()
        for turn in bench.model.turns_for(name):
            texts = [message.text for message in turn.messages]
            assert {text.split()[0] for text in texts if text.startswith("task")} <= play.lines[name]
            inherited.add(tuple(texts[: texts.index(name)]))
        assert len(inherited) <= 1
