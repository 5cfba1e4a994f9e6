"""The Tool host, as a wrapper round any backend.

It publishes the application's Tools before a Task is submitted, and watches the events of each Task that is followed.
A `tool.use` with a deadline asks for one of them. Before it passes the event on, the host claims the call: it writes
on disk that this process will run it, so that no crash can lose the call or repeat it. `Calls` then runs it, and a
`Reporter` sends its result. Both outlive the `follow` that saw the event, and a later `follow`, in any process, sends
whatever result is still unsent.
"""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from duale_tui.sdk.backend import Backend, Deliver, Finding, ListsTools, ModelExchange, Progress, capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import DualeError, RefusedError, StorageError, UnconfirmedError
from duale_tui.sdk.events import Envelope, Outcome, ToolCallEnded, ToolCallOutcome, ToolUse
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import Attachment, TaskId, TaskRequest
from duale_tui.sdk.tools import Approver, CallKey, ListedTool, ToolDefinition, ToolResult, ToolState, longest_wait
from duale_tui.storage.folder import SWEEP_SECONDS
from duale_tui.toolhost.calls import Calls
from duale_tui.toolhost.claims import Claims
from duale_tui.toolhost.reporter import Reporter
from duale_tui.toolhost.tools import MAX_TIMEOUT, SdkTool
from duale_tui.toolhost.toolset import ToolSet

HEAD_START_SECONDS = 1.0

logger = logging.getLogger(__name__)


@asynccontextmanager
async def serve_tools(
    backend: Backend, toolset: ToolSet, *, data_dir: Path | None, clock: Clock, approve: Approver | None
) -> AsyncIterator[Backend]:
    """Give `backend` with these Tools served on it. Closing leaves running calls as Outcome unknown.

    With no `approve`, calls that need approval are Blocked.
    """
    async with AsyncExitStack() as resources, background_tasks() as group:
        claims = Claims(data_dir, clock, resources)
        group.start_soon(_keep_expiring, claims)
        yield _ToolHost(backend, toolset, Calls(claims, group, clock, approve, toolset), claims, clock, group)
        await _expire(claims)


async def _keep_expiring(claims: Claims) -> None:
    while True:
        await anyio.sleep(SWEEP_SECONDS)
        await _expire(claims)


async def _expire(claims: Claims) -> None:
    try:
        await claims.expire()
    except StorageError as error:
        logger.warning("Expired Tool Results could not be erased. %s", error)


def _as_published(tool: SdkTool) -> ToolDefinition:
    """Lengthen the time-out of a Tool that needs approval, since the backend's clock runs while a person decides."""
    if not tool.confirm:
        return tool.definition
    to_run = tool.definition.timeout_seconds
    seconds = min(to_run + longest_wait(to_run).total_seconds(), MAX_TIMEOUT)
    return tool.definition.model_copy(update={"timeout_seconds": seconds})


class _ToolHost:
    def __init__(
        self, backend: Backend, toolset: ToolSet, calls: Calls, claims: Claims, clock: Clock, group: TaskGroup
    ) -> None:
        self._backend, self._toolset, self._calls, self._claims = backend, toolset, calls, claims
        self._clock, self._group = clock, group
        self._published: list[ToolDefinition] = []
        self._tools_of: dict[TaskId, Mapping[str, SdkTool]] = {}
        """A Task submitted here keeps the Tools that it began with, though the file is loaded again."""
        self._pending_notices: dict[TaskId, str] = {}
        """Notices about the file of Tools. They arise in `submit`, but only `follow` can deliver an event."""
        self._publishing = anyio.Lock()

    @property
    def origin(self) -> Origin:
        return self._backend.origin

    def summary(self) -> str:
        return self._backend.summary()

    async def check(self) -> list[Finding]:
        tools = self._toolset.tools
        served = [Finding("SDK Tools", True, ", ".join(tools))] if tools else []
        return [*await self._backend.check(), *served]

    async def list_tools(self, *, refresh: bool) -> list[ListedTool]:
        toolset, backend = self._toolset, self._backend
        listed = await backend.list_tools(refresh=refresh) if isinstance(backend, ListsTools) else []
        if refresh:
            await toolset.refresh()
        listed = [each for each in listed if each.name not in toolset.tools]
        if toolset.file and toolset.fault:
            detail = f"{toolset.fault}\nTasks get the Tools as they were last loaded."
            listed.append(ListedTool("SDK", toolset.file.name, ToolState.BROKEN, detail=detail))
        for tool in toolset.tools.values():
            state = ToolState.NEEDS_APPROVAL if tool.confirm else ToolState.ON_OFFER
            listed.append(ListedTool("SDK", tool.name, state, tool.definition, tool.place, tool.provider))
        return listed

    async def submit(self, request: TaskRequest) -> None:
        toolset, task_id = self._toolset, request.task_id
        await self._calls.note_start(task_id)
        if not request.offers_sdk_tools and capabilities_of(self.origin).runs_remotely:
            # Duale AI offers a Task every Tool published for its Agent Identity, so this cell cannot be denied them
            # there. A recorded Stop makes every process here refuse its calls.
            with suppress(StorageError):  # then no call can be claimed either
                await self._claims.record_stop(task_id, "this table was started without --tools.")
        await toolset.refresh()
        notice = toolset.take_notice()
        if notice:
            self._pending_notices[task_id] = notice
        if toolset.file:
            self._tools_of.setdefault(task_id, toolset.tools)
        try:
            await self._publish()
        except UnconfirmedError as error:
            # Only the Tools are in doubt. The request has not left, so for the Task this is a plain refusal.
            raise RefusedError(error.problem) from error
        await self._backend.submit(request)

    async def follow(self, task_id: TaskId, deliver: Deliver, *, after: str | None = None, until: datetime) -> None:
        reporter = Reporter(task_id, self._backend, deliver, self._calls, self._claims, self._clock)

        async def intercept(envelope: Envelope) -> None:
            event = envelope.event
            if isinstance(event, ToolUse) and event.deadline_at is not None:
                await self._take(envelope, event, reporter)
                return
            if isinstance(event, ToolCallEnded) and event.outcome is ToolCallOutcome.UNKNOWN:
                envelope = envelope._replace(event=await self._blocked_unless_begun(task_id, event))
            if isinstance(event, Outcome):
                self._calls.note_outcome(task_id)
                self._tools_of.pop(task_id, None)
            await deliver(envelope)

        notice = self._pending_notices.pop(task_id, None)
        if notice:
            await reporter.notice(notice)
        if self._definitions() != self._published:
            await self._give_head_start(partial(self._publish_for, reporter))
        self._spawn(partial(self._report_unsent, reporter))
        await self._backend.follow(task_id, intercept, after=after, until=until)

    async def stop(self, task_id: TaskId, reason: str) -> None:
        self._calls.note_stop(task_id)
        await self._give_head_start(partial(self._claims.record_stop, task_id))
        await self._backend.stop(task_id, reason)

    async def publish_tools(self, tools: Sequence[ToolDefinition]) -> None:
        await self._backend.publish_tools(tools)

    async def answer_tool_call(self, task_id: TaskId, tool_call_id: str, result: ToolResult) -> None:
        await self._backend.answer_tool_call(task_id, tool_call_id, result)

    async def upload(self, task_id: TaskId, file: Path, progress: Progress) -> Attachment:
        return await self._backend.upload(task_id, file, progress)

    async def model_exchange(self, task_id: TaskId, turn_id: str) -> ModelExchange | None:
        return await self._backend.model_exchange(task_id, turn_id)

    async def chains_of(self, task_ids: Sequence[TaskId]) -> list[TaskId]:
        return await self._backend.chains_of(task_ids)

    async def forget(self, task_ids: Sequence[TaskId]) -> None:
        await self._backend.forget(task_ids)
        await self._claims.forget(task_ids)

    def _definitions(self) -> list[ToolDefinition]:
        return [_as_published(tool) for tool in self._toolset.tools.values()]

    async def _publish(self) -> None:
        async with self._publishing:
            definitions = self._definitions()
            if definitions != self._published:
                await self._backend.publish_tools(definitions)
                self._published = definitions

    async def _publish_for(self, reporter: Reporter) -> None:
        try:
            await self._publish()
        except DualeError as error:
            await reporter.notice(f"Your Tools could not be offered to this Task. {error}")

    async def _take(self, envelope: Envelope, use: ToolUse, reporter: Reporter) -> None:
        # Duale AI offers every running Task the latest Tools, so one may call a Tool that is newer than itself.
        began_with = self._tools_of.get(envelope.task_id, {})
        tool = began_with.get(use.name) or self._toolset.tools.get(use.name)
        capabilities = capabilities_of(self.origin)
        # The claim comes first: once the event is passed on, the next `follow` resumes after it.
        try:
            claimed = await self._calls.take(envelope.task_id, use, tool, keep_order=capabilities.runs_remotely)
            why_unclaimed = "Its result was already due when it was seen."
        except StorageError as error:
            # No result is sent, since another process or an earlier run may have the call.
            claimed, why_unclaimed = False, str(error)
        try:
            if tool and tool.read_only and not capabilities.full_trace:
                await reporter.report_read_only(use)
            await reporter.deliver(envelope)
        finally:
            if claimed:
                self._spawn(partial(reporter.report, CallKey(envelope.task_id, use.tool_call_id)))
        if not claimed and tool:
            await reporter.notice(f"A call of {use.name} was not run here. {why_unclaimed}")

    async def _blocked_unless_begun(self, task_id: TaskId, ended: ToolCallEnded) -> ToolCallEnded:
        """Correct the backend's Outcome unknown if the call never began here, as when it still awaited approval."""
        result = await self._calls.withdraw(CallKey(task_id, ended.span_id))
        if result is None:
            return ended
        return ended.model_copy(update={"outcome": result.outcome, "timed_out": False, "result": result.text})

    async def _report_unsent(self, reporter: Reporter) -> None:
        for key in await self._claims.unsent(reporter.task_id):
            self._spawn(partial(reporter.report, key))

    async def _give_head_start(self, job: Callable[[], Awaitable[None]]) -> None:
        """Start `job` and wait briefly for it. If it is slow it goes on in the background, and a failure is logged."""
        with anyio.move_on_after(HEAD_START_SECONDS):
            await self._spawn(job).wait()

    def _spawn(self, job: Callable[[], Awaitable[None]]) -> anyio.Event:
        done = anyio.Event()

        async def contained() -> None:
            try:
                await job()
            except Exception:
                logger.exception("Background work of the Tool host failed")
            finally:
                done.set()

        self._group.start_soon(contained)
        return done
