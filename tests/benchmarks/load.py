"""A Backend that makes load: each Task streams what its instruction describes, for ever.

The clock sets the pace, as a server does: what falls due while the reader is stalled arrives afterwards.
"""

import asyncio
import random
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from itertools import count
from time import monotonic

from duale_tui.sdk import events
from duale_tui.sdk.events import ContentDelta, Envelope
from tests.benchmarks import corpus

DELTA_CHARACTERS = 5
HELD_DELTA_CHARACTERS = 1_000
"""What a pane holds beforehand comes at once, in larger deltas."""
CHANGES_PER_SECOND = 100
ROWS_PER_EXECUTOR = 100
CHANGING_TOOL = "changing"
"""The name of the Tool that is called once the trace has all its rows."""


@dataclass(frozen=True)
class Load:
    seed: int = 0
    held: int = 10_000
    rate: int = 200
    trace_rows: int = 0

    @property
    def instruction(self):
        return " ".join(map(str, astuple(self)))

    @classmethod
    def of(cls, instruction):
        return cls(*map(int, instruction.split()))

    @property
    def sign(self):
        return f"§{self.seed}§"

    @property
    def signs(self):
        """What is on screen only once it has delivered all that it holds, and is running at its rate."""
        signs = [self.sign] if self.rate else []
        return [*signs, CHANGING_TOOL] if self.trace_rows else signs

    async def play(self, emit):
        async with asyncio.TaskGroup() as group:
            if self.rate:
                group.create_task(self._stream(emit))
            if self.trace_rows:
                group.create_task(self._trace(emit))

    async def _stream(self, emit):
        source, sequence = corpus.parts(self.seed), count()
        held = corpus.take(source, self.held)
        for at in range(0, len(held), HELD_DELTA_CHARACTERS):
            await emit(ContentDelta(delta=held[at : at + HELD_DELTA_CHARACTERS], generation=1, sequence=next(sequence)))
            await asyncio.sleep(0)
        text, due = "", monotonic()
        while True:
            due = await _until(due + 1 / self.rate)
            while len(text) < DELTA_CHARACTERS:
                text += next(source).replace(corpus.SIGN_PLACE, self.sign)
            delta, text = text[:DELTA_CHARACTERS], text[DELTA_CHARACTERS:]
            await emit(ContentDelta(delta=delta, generation=1, sequence=next(sequence)))

    async def _trace(self, emit):
        rng = random.Random(self.seed)
        executors = [f"executor-{number}" for number in range(self.trace_rows // ROWS_PER_EXECUTOR)]
        await emit(events.ExecutorStarted(timestamp=_now(), span_id="main", name="Main work"))
        for executor in executors:
            await emit(_call(f"to-{executor}", "main", "delegate"))
            await emit(
                events.ExecutorStarted(
                    timestamp=_now(), span_id=executor, parent_span_id=f"to-{executor}", name="Document research"
                )
            )
            for row in range(1, ROWS_PER_EXECUTOR):
                await emit(_call(f"{executor}-{row}", executor, "library_search"))
                await emit(_ended(f"{executor}-{row}"))
            await asyncio.sleep(0)
        due = monotonic()
        for number in count():
            # Half of the changes land at the end, which is in view, and half anywhere above it.
            executor = rng.choice(executors) if number % 2 else executors[-1]
            due = await _until(due + 1 / CHANGES_PER_SECOND)
            await emit(_call(f"call-{number}", executor, CHANGING_TOOL))
            due = await _until(due + 1 / CHANGES_PER_SECOND)
            await emit(_ended(f"call-{number}"))


class LoadBackend:
    def __init__(self, origin=None):
        self.origin = origin
        self._loads = {}

    def summary(self):
        return "making load"

    async def submit(self, request):
        self._loads[request.task_id] = Load.of(request.instruction)

    async def follow(self, task_id, deliver, *, after=None, until):
        cursors = count(1)
        await self._loads[task_id].play(lambda event: deliver(Envelope(task_id, str(next(cursors)), _now(), event)))


async def _until(due):
    wait = due - monotonic()
    if wait > 0:
        await asyncio.sleep(wait)
    return due


def _now():
    return datetime.now(UTC)


def _call(span_id, parent, name):
    return events.ToolCallStarted(
        timestamp=_now(), span_id=span_id, parent_span_id=parent, name=name, input={"query": f"terms of {span_id}"}
    )


def _ended(span_id):
    return events.ToolCallEnded(
        timestamp=_now(), span_id=span_id, outcome=events.ToolCallOutcome.SUCCEEDED, result=f"Found in {span_id}."
    )
