"""The life of a Tool Call: claim it, let it past the Stop and the approval, run it, and store how it ended."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

import anyio
from anyio.abc import TaskGroup

from duale_tui.sdk.clock import Clock, move_on_at
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import ToolUse
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.tools import (
    DECLINED,
    NOBODY_TO_ASK,
    NOT_APPROVED_IN_TIME,
    STOP_HELD_FOR,
    ApprovalRequest,
    Approver,
    ToolResult,
    blocked,
)
from duale_tui.toolhost.claims import CUT_SHORT, CallEnding, CallKey, Claims
from duale_tui.toolhost.execution import execute, prepare
from duale_tui.toolhost.tools import SdkTool, ToolContext
from duale_tui.toolhost.toolset import ToolSet

POLL_SECONDS = 0.1
"""How often the file is read while waiting on another process."""
APPROVAL_MARGIN = timedelta(seconds=1)
"""An approval is withdrawn this long before the result is due, so that the backend learns that nothing ran."""

_STOPPED = "a Stop was requested for its Task."

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class _Run:
    result: ToolResult = field(default_factory=lambda: blocked("the application ended before it began."))
    """What is true if the call is cut short now."""
    ended: anyio.Event = field(default_factory=anyio.Event)
    ending: CallEnding | None = None
    task_ended: bool = False


class Calls:
    def __init__(
        self, claims: Claims, group: TaskGroup, clock: Clock, approve: Approver | None, toolset: ToolSet
    ) -> None:
        self._claims, self._group, self._clock, self._approve, self._toolset = claims, group, clock, approve, toolset
        self._runs: dict[CallKey, _Run] = {}
        self._stopped: dict[TaskId, datetime] = {}

    def note_stop(self, task_id: TaskId) -> None:
        """Begin no further call of this Task here. Those under way go on."""
        self._stopped[task_id] = self._clock.now()

    async def note_start(self, task_id: TaskId) -> None:
        """Drop a Stop that came too long before this Task to be meant for it."""
        oldest = self._clock.now() - STOP_HELD_FOR
        if self._stopped.get(task_id, oldest) < oldest:
            del self._stopped[task_id]
        try:
            await self._claims.drop_stop(task_id, older_than=oldest)
        except StorageError as error:  # each of its calls will say so too
            logger.warning("Cannot look for an earlier Stop. %s", error)

    def note_outcome(self, task_id: TaskId) -> None:
        """Begin no call of this Task that is still waiting. No new one can follow, so nothing of the Task is kept."""
        self._stopped.pop(task_id, None)
        for key, run in self._runs.items():
            run.task_ended |= key.task_id == task_id

    async def take(self, task_id: TaskId, use: ToolUse, tool: SdkTool | None) -> bool:
        """Start the call if it is ours and nobody has it. Return whether anyone on this data folder has it now."""
        key, due = CallKey(task_id, use.tool_call_id), use.deadline_at
        if tool is None or due is None or due <= self._clock.now():
            return await self._claims.is_claimed(key)
        # A claim with no run behind it would look busy for as long as this process lives.
        with anyio.CancelScope(shield=True):
            if await self._claims.claim(key, due):
                self._runs[key] = run = _Run()
                self._group.start_soon(self._run, run, tool, ApprovalRequest(*key, use.name, use.input, due))
        return True

    async def ending(self, key: CallKey) -> CallEnding | None:
        """Wait for a claimed call to end, in whichever process. None means that its Task was forgotten."""
        while not (run := self._runs.get(key)):
            if (ending := await self._claims.ending(key)) or not await self._claims.is_claimed(key):
                return ending
            await anyio.sleep(POLL_SECONDS)
        await run.ended.wait()
        return run.ending

    async def _run(self, run: _Run, tool: SdkTool, request: ApprovalRequest) -> None:
        key = CallKey(request.task_id, request.tool_call_id)
        try:
            call = await self._admit(tool, request)
            if isinstance(call, ToolResult):
                run.result = call
            else:
                run.result = CUT_SHORT
                due = min(request.due, self._clock.now() + timedelta(seconds=tool.definition.timeout_seconds))
                context = ToolContext(*key, attempt=1, deadline_at=due)
                is_halted = partial(self._why_halted, request)
                run.result = await execute(self._toolset, tool, call, context, self._clock, is_halted)
        except Exception:
            logger.exception("The Tool host failed during a call of %s", tool.name)
        finally:
            run.ending = CallEnding(run.result, self._clock.now(), request.due)
            with anyio.CancelScope(shield=True):
                try:
                    await self._claims.end(key, run.result)
                    del self._runs[key]
                except StorageError as error:
                    logger.warning("The result of a call of %s is only in memory. %s", tool.name, error)
            run.ended.set()

    async def _admit(self, tool: SdkTool, request: ApprovalRequest) -> Callable[[], object] | ToolResult:
        """Return the call, ready to run, or the result that says why it may not."""
        if reason := await self._why_halted(request):
            return blocked(reason)
        call = prepare(self._toolset, tool, request.arguments)
        if tool.confirm and not isinstance(call, ToolResult) and (reason := await self._why_not_approved(request)):
            return blocked(reason)
        return call

    async def _why_halted(self, request: ApprovalRequest) -> str | None:
        try:
            if await self._claims.is_stopped(request.task_id):
                return _STOPPED
        except StorageError as error:
            logger.warning("Cannot look for a Stop. %s", error)
            return "the application cannot tell whether a Stop was requested."
        if request.task_id in self._stopped:
            return _STOPPED
        return "its Task had ended." if self._runs[CallKey(request.task_id, request.tool_call_id)].task_ended else None

    async def _why_not_approved(self, request: ApprovalRequest) -> str | None:
        if self._approve is None:
            return NOBODY_TO_ASK
        refusal: str | None = NOT_APPROVED_IN_TIME
        async with move_on_at(request.due - APPROVAL_MARGIN, self._clock) as group:

            async def withdraw_when_halted() -> None:
                while not await self._why_halted(request):
                    await anyio.sleep(POLL_SECONDS)
                group.cancel_scope.cancel()

            group.start_soon(withdraw_when_halted)
            refusal = None if await self._approve(request) else DECLINED
        # A Stop or the time-out may have come in the same moment as the approval.
        return await self._why_halted(request) or (
            NOT_APPROVED_IN_TIME if self._clock.now() >= request.due else refusal
        )
