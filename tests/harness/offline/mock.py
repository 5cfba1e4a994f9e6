"""The offline model on the real harness, with the real Library."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

from duale_tui.harness.backend import open_harness
from duale_tui.harness.models.offline import OfflineModel
from duale_tui.harness.tools.library import LibraryTools
from duale_tui.library.library import SAMPLE, open_library
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.events import ExecutorStarted, ToolCallStarted
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import DEFAULT_DEADLINE, TaskRequest, new_task_id


@dataclass
class Run:
    task_id: str
    events: list

    @property
    def outcome(self):
        return self.events[-1]

    @property
    def answer(self):
        return self.outcome.result.completion

    @property
    def executors(self):
        return [event.name for event in self.events if isinstance(event, ExecutorStarted)]

    def calls(self, name):
        return [event.input for event in self.events if isinstance(event, ToolCallStarted) and event.name == name]


@asynccontextmanager
async def open_mock(folder=SAMPLE, *, tool_sources=(), pace=0, **library_options):
    """Yield a function that runs one Task to its outcome."""
    clock = SystemClock()
    async with (
        open_library(folder, data_dir=None, **library_options) as library,
        open_harness(
            origin=Origin(backend="mock"),
            data_dir=None,
            model=OfflineModel(clock, pace),
            library=LibraryTools(library, clock),
            tool_sources=tool_sources,
            clock=clock,
        ) as harness,
    ):

        async def ask(instruction, *, parent=None, attach=(), response_format=None, **fields):
            run = Run(new_task_id(), [])
            request = TaskRequest(
                task_id=run.task_id,
                parent_task_id=parent and parent.task_id,
                instruction=instruction,
                deadline=clock.now() + DEFAULT_DEADLINE,
                response_format=response_format,
                **fields,
                attachments=[await harness.upload(run.task_id, file, lambda _: None) for file in attach],
            )

            async def deliver(envelope):
                run.events.append(envelope.event)

            await harness.submit(request)
            await harness.follow(run.task_id, deliver, until=request.answer_due)
            return run

        yield ask
