"""The harness as a Backend."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from duale_tui.harness import problems, retention
from duale_tui.harness.alarms import Alarms
from duale_tui.harness.attachments import image_type, open_attachment_folder
from duale_tui.harness.following import Follower, position_of
from duale_tui.harness.formats import check_schema
from duale_tui.harness.models.model import Model
from duale_tui.harness.recorder import Recorder
from duale_tui.harness.runner import Runner
from duale_tui.harness.scenarios.catalogue import stage
from duale_tui.harness.site import Site
from duale_tui.harness.store import removal
from duale_tui.harness.store.schema import FILE_NAME, MIGRATIONS
from duale_tui.harness.tools.tool import ToolSource
from duale_tui.harness.work.run import Setup
from duale_tui.sdk.backend import Deliver, Finding, Progress, capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import RefusedError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import Attachment, SchemaFormat, TaskId, TaskRequest, check_stop_reason
from duale_tui.sdk.tools import ToolDefinition, ToolResult
from duale_tui.storage.database import open_database
from duale_tui.storage.owners import hold_owner_lock

if TYPE_CHECKING:
    from duale_tui.harness.tools.library import LibraryTools

DEFAULT_IDENTITY = "default"


class Harness:
    def __init__(
        self, origin: Origin, site: Site, setup: Setup, recorder: Recorder, runner: Runner, pace: float
    ) -> None:
        self.origin = origin
        self._site, self._setup, self._recorder, self._runner, self._pace = site, setup, recorder, runner, pace

    def summary(self) -> str:
        return self._site.library.summary()

    async def check(self) -> list[Finding]:
        findings = list(await self._setup.model.check())
        for source in self._setup.tool_sources:
            findings += await source.check()
        return findings

    async def submit(self, request: TaskRequest) -> None:
        if self._runner.closed:
            raise RefusedError(problems.closing())
        setup = self._setup if request.scenario is None else self._scenario(request.scenario)
        if isinstance(request.response_format, SchemaFormat):
            await self._site.compute(partial(check_schema, request.response_format))
        with problems.refused_if_not_stored():
            await self._runner.start(request, setup)

    async def follow(self, task_id: TaskId, deliver: Deliver, *, after: str | None = None, until: datetime) -> None:
        await Follower(self._site, task_id, deliver, until, position_of(after)).follow(self._recorder.logs)

    async def stop(self, task_id: TaskId, reason: str) -> None:
        with problems.refused_if_not_stored():
            await self._runner.stop(task_id, check_stop_reason(reason))

    async def publish_tools(self, tools: Sequence[ToolDefinition]) -> None:
        self._setup = replace(self._setup, sdk_tools=tuple(tools))

    async def answer_tool_call(self, task_id: TaskId, tool_call_id: str, result: ToolResult) -> None:
        with problems.refused_if_not_stored():
            await self._runner.answer(task_id, tool_call_id, result)

    async def upload(self, task_id: TaskId, file: Path, progress: Progress) -> Attachment:
        site = self._site
        progress(f"Attaching {file.name}")
        await site.attachments.check_file(file)
        if not image_type(file):
            await site.library.check_attachment(file)
        with problems.refused_if_not_stored():
            await site.database.write(lambda db: removal.note_upload(db, task_id, site.clock.now()), durable=False)
            name = await site.attachments.copy_in(task_id, file)
        return Attachment(key=name, filename=name, description="")

    async def forget(self, task_ids: Sequence[TaskId]) -> None:
        await retention.forget(self._site, task_ids)

    def _scenario(self, name: str) -> Setup:
        if not capabilities_of(self.origin).scenarios:
            raise RefusedError(problems.invalid_request("This backend has no scenarios.", "Use --backend mock."))
        return stage(name, self._site.clock, self._pace)


@asynccontextmanager
async def open_harness(
    *,
    origin: Origin,
    data_dir: Path | None,
    model: Model,
    library: "LibraryTools",
    tool_sources: Sequence[ToolSource] = (),
    clock: Clock,
    pace: float = 1.0,
    search_first: bool = False,
    token_limit: int | None = None,
) -> AsyncIterator[Harness]:
    """Run Tasks until the block ends, which stops those still running. With no data folder, nothing is kept."""
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(open_database(data_dir and data_dir / FILE_NAME, MIGRATIONS))
        owner = stack.enter_context(hold_owner_lock(data_dir))
        attachments = stack.enter_context(open_attachment_folder(data_dir))
        site = Site(origin.identity or DEFAULT_IDENTITY, clock, Alarms(clock), database, owner, library, attachments)
        stack.push_async_callback(retention.remove_expired, site)  # at the end, where no Task waits for it
        recorder = Recorder(database)
        # Ending the group stops the Tasks. Their outcomes are then stored, while the owner's lock is still held.
        stack.push_async_callback(recorder.flush)
        group = await stack.enter_async_context(background_tasks())
        runner = Runner(site, recorder, group)
        group.start_soon(site.alarms.run)
        group.start_soon(recorder.pass_on_deltas)
        group.start_soon(recorder.store_batches)
        group.start_soon(runner.collect_mail)
        group.start_soon(retention.remove_expired_when_idle, site, recorder.logs)
        try:
            yield Harness(
                origin,
                site,
                Setup(model, [library, *tool_sources], search_first=search_first, token_limit=token_limit),
                recorder,
                runner,
                pace,
            )
        finally:
            runner.closed = True
