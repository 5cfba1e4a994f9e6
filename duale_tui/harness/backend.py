"""The harness as a Backend."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from sqlite3 import Connection

from duale_tui.harness import problems, retention
from duale_tui.harness.attachments import open_attachments
from duale_tui.harness.history import History, HistorySegment
from duale_tui.harness.models.model import Model
from duale_tui.harness.models.scripted import ScriptedModel
from duale_tui.harness.recording import EventFeed, Recorder, position_of
from duale_tui.harness.resources import Alarms, HarnessResources
from duale_tui.harness.runner import Runner
from duale_tui.harness.scenarios import stage
from duale_tui.harness.store import exchanges, tasks
from duale_tui.harness.store.recall import server_of
from duale_tui.harness.store.schema import MIGRATIONS
from duale_tui.harness.tools.built_in import built_in_tools
from duale_tui.harness.tools.data_query import DATA_QUERY
from duale_tui.harness.tools.library import LibraryTools
from duale_tui.harness.tools.recall import Recall
from duale_tui.harness.tools.tool import ToolSource
from duale_tui.harness.work.formats import check_answer_schema
from duale_tui.harness.work.run import Setup
from duale_tui.sdk.backend import Deliver, Finding, ListsTools, ModelExchange, Progress, capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import RefusedError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import Attachment, SchemaFormat, TaskId, TaskRequest, check_stop_reason
from duale_tui.sdk.tools import ListedTool, ToolDefinition, ToolResult, ToolState
from duale_tui.storage.folder import HARNESS, open_task_store
from duale_tui.storage.owners import hold_owner_lock

DEFAULT_IDENTITY = "default"


class Harness:
    def __init__(
        self, origin: Origin, resources: HarnessResources, setup: Setup, recorder: Recorder, runner: Runner, pace: float
    ) -> None:
        self.origin = origin
        self._resources, self._setup, self._pace = resources, setup, pace
        self._recorder, self._runner = recorder, runner
        self._built_in: list[ListedTool] = []

    def summary(self) -> str:
        return self._resources.library.summary()

    async def check(self) -> list[Finding]:
        findings = [*await self._setup.model.check(), *await self._resources.library.check()]
        for source in self._setup.tool_sources:
            findings += await source.check()
        return findings

    async def list_tools(self, *, refresh: bool) -> list[ListedTool]:
        if refresh or not self._built_in:  # this looks through the Library's folder
            self._built_in = await self._list_built_in()
        listed = [*self._built_in]
        for source in self._setup.tool_sources:
            if isinstance(source, ListsTools):
                listed += await source.list_tools(refresh=refresh)
        return listed

    async def _list_built_in(self) -> list[ListedTool]:
        resources = self._resources
        nothing_yet = History([], HistorySegment("", resources.clock.now(), []))
        recall = Recall(resources, nothing_yet, earlier_tasks=True)
        offered = [tool.definition for tool in built_in_tools(await resources.library.tools(), recall)]
        listed = [ListedTool("Built-in", each.name, ToolState.ON_OFFER, each) for each in offered]
        if DATA_QUERY not in offered:
            why = "A Task gets it only when the Library or an attachment holds a table."
            listed.append(ListedTool("Built-in", DATA_QUERY.name, ToolState.WHEN_NEEDED, DATA_QUERY, why))
        return listed

    async def submit(self, request: TaskRequest) -> None:
        if self._runner.closed:
            raise RefusedError(problems.closing())
        setup = self._setup if request.scenario is None else self._scenario(request.scenario)
        if isinstance(setup.model, ScriptedModel):
            setup.model.admit(request)
        if isinstance(request.response_format, SchemaFormat):
            await self._resources.compute(partial(check_answer_schema, request.response_format))
        with problems.refused_if_not_stored():
            await self._runner.start(request, setup)

    async def follow(self, task_id: TaskId, deliver: Deliver, *, after: str | None = None, until: datetime) -> None:
        await EventFeed(self._resources, task_id, deliver, until, position_of(after)).follow(self._recorder.logs)

    async def stop(self, task_id: TaskId, reason: str) -> None:
        with problems.refused_if_not_stored():
            await self._runner.stop(task_id, check_stop_reason(reason))

    async def publish_tools(self, tools: Sequence[ToolDefinition]) -> None:
        self._setup = replace(self._setup, sdk_tools=tuple(tools))

    async def answer_tool_call(self, task_id: TaskId, tool_call_id: str, result: ToolResult) -> None:
        with problems.refused_if_not_stored():
            await self._runner.answer(task_id, tool_call_id, result)

    async def upload(self, task_id: TaskId, file: Path, progress: Progress) -> Attachment:
        resources = self._resources
        progress(f"Attaching {file.name}")
        is_image = await resources.attachments.check_file(file)

        def on_scan(done: int, total: int) -> None:
            progress(f"Reading {file.name}, scanned page {done:,} of {total:,}")

        await resources.library.check_attachment(file, is_image=is_image, on_progress=on_scan)
        with problems.refused_if_not_stored():
            await resources.database.write(
                lambda db: retention.note_upload(db, task_id, resources.clock.now()), durable=False
            )
            stored = await resources.attachments.add(task_id, file)
        return Attachment(key=stored.name, filename=stored.name, digest=stored.digest)

    async def model_exchange(self, task_id: TaskId, turn_id: str) -> ModelExchange | None:
        def read(db: Connection) -> ModelExchange | None:
            return exchanges.read(db, task_id, turn_id) if tasks.find(db, task_id, self._resources.identity) else None

        return await self._resources.database.read(read)

    async def chains_of(self, task_ids: Sequence[TaskId]) -> list[TaskId]:
        return await self._resources.database.read(lambda db: tasks.chains_of(db, task_ids, self._resources.identity))

    async def forget(self, task_ids: Sequence[TaskId]) -> None:
        await retention.forget(self._resources, task_ids)

    def _scenario(self, name: str) -> Setup:
        if not capabilities_of(self.origin).scenarios:
            raise RefusedError(problems.invalid_request("This backend has no scenarios.", "Use --backend mock."))
        return stage(name, self._resources.clock, self._pace)


@asynccontextmanager
async def open_harness(
    *,
    origin: Origin,
    data_dir: Path | None,
    model: Model,
    library: LibraryTools,
    tool_sources: Sequence[ToolSource] = (),
    clock: Clock,
    pace: float = 1.0,
    search_first: bool = False,
    token_limit: int | None = None,
    instructions: str = "",
) -> AsyncIterator[Harness]:
    """Run Tasks until the block ends, which stops those still running. With no data folder, nothing is kept."""
    # The offline model reads no prompt, and makes its own searches.
    is_language_model = capabilities_of(origin).language_model
    setup = Setup(
        model,
        tool_sources,
        uses_library=True,
        reads_prompt=is_language_model,
        search_first=search_first and is_language_model,
        has_chosen_library=origin.library is not None,
        token_limit=token_limit,
        instructions=instructions,
    )
    if isinstance(model, ScriptedModel):
        setup = replace(setup, tool_sources=[*tool_sources, model], loses_stops=model.loses_stops)
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(open_task_store(data_dir, HARNESS, MIGRATIONS))
        owner = stack.enter_context(hold_owner_lock(data_dir))
        attachments = await stack.enter_async_context(open_attachments(data_dir))
        identity = origin.identity or DEFAULT_IDENTITY
        resources = HarnessResources(
            identity, server_of(origin), clock, Alarms(clock), database, owner, library, attachments
        )
        stack.push_async_callback(retention.remove_expired, resources)  # at the end, where no Task waits for it
        recorder = Recorder(database, owner, resources.stored)
        # Ending the group stops the Tasks. Their outcomes are then stored, while the owner's lock is still held.
        stack.push_async_callback(recorder.flush)
        group = await stack.enter_async_context(background_tasks())
        runner = Runner(resources, recorder, group)
        group.start_soon(resources.alarms.run)
        group.start_soon(runner.poll_inbox)
        group.start_soon(retention.remove_expired_when_idle, resources, recorder.logs)
        try:
            yield Harness(origin, resources, setup, recorder, runner, pace)
        finally:
            runner.closed = True
