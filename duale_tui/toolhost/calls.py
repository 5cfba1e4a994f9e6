"""The life of a call of an SDK Tool. Its function is entered at most once, by one process, whatever crashes.

    claimed   This process has the call, and the disk says so. It may wait here: for an earlier call of its Task that
              may change something, then for approval. Whatever ends it now makes it Blocked.
    begun     The disk says that the function may have been entered. Whatever cuts it short now leaves it Outcome
              unknown.
    ended     Its result is stored, and anyone who follows the Task can send it.

Any process may end a call that has not begun, as when it sees the Task stopped. Beginning and ending are each one
conditional write, so exactly one of them wins.
"""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

import anyio
from anyio.abc import TaskGroup

from duale_tui.sdk.clock import Clock, move_on_at
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import ToolCallOutcome, ToolUse
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.tools import (
    NOT_APPROVED_IN_TIME,
    STOP_HELD_FOR,
    ApprovalRequest,
    Approver,
    CallKey,
    ToolResult,
    after_failure_of,
    blocked,
    latest_start,
    why_not_approved,
)
from duale_tui.toolhost.claims import CUT_SHORT, NEVER_BEGUN, STOPPED, CallEnding, Claims
from duale_tui.toolhost.execution import execute, prepare
from duale_tui.toolhost.tools import SdkTool, ToolContext
from duale_tui.toolhost.toolset import ToolSet

POLL_SECONDS = 0.1
"""How often the file is read while waiting on another process."""
REST_OF_TURN_SECONDS = 0.2
"""How long a result that blocks the rest of its turn is held back, so that those calls have arrived by then."""

_TASK_ENDED = "its Task had ended."

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Change:
    """A call that may change something."""

    key: CallKey
    name: str


@dataclass(eq=False)
class _ClaimedCall:
    key: CallKey
    tool: SdkTool
    use: ToolUse
    due: datetime
    is_ordered_here: bool
    after: _Change | None
    """The call that must succeed first."""
    result: ToolResult = NEVER_BEGUN
    """What is true if the call is cut short now."""
    ended: anyio.Event = field(default_factory=anyio.Event)
    ending: CallEnding | None = None
    task_ended: bool = False


class Calls:
    def __init__(
        self, claims: Claims, group: TaskGroup, clock: Clock, approve: Approver | None, toolset: ToolSet
    ) -> None:
        self._claims, self._group, self._clock, self._approve, self._toolset = claims, group, clock, approve, toolset
        self._runs: dict[CallKey, _ClaimedCall] = {}
        self._stopped: dict[TaskId, datetime] = {}
        self._last_change: dict[TaskId, _Change] = {}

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
        self._last_change.pop(task_id, None)
        for key, run in self._runs.items():
            run.task_ended |= key.task_id == task_id

    async def take(self, task_id: TaskId, use: ToolUse, tool: SdkTool | None, *, keep_order: bool) -> bool:
        """Start the call if it is ours and nobody has it. Return whether anyone on this data folder has it now.

        `keep_order` is for a backend that sends all the calls of a turn at once.
        """
        key, due = CallKey(task_id, use.tool_call_id), use.deadline_at
        if tool is None or due is None or due <= self._clock.now():
            return await self._claims.is_claimed(key)
        is_ordered_here = keep_order and not tool.read_only
        # A claim with no run behind it would look busy for as long as this process lives.
        with anyio.CancelScope(shield=True):
            after = await self._join_order(_Change(key, tool.name)) if is_ordered_here else None
            if await self._claims.claim(key, due):
                self._runs[key] = _ClaimedCall(key, tool, use, due, is_ordered_here, after)
                self._group.start_soon(self._run, self._runs[key])
        return True

    async def ending(self, key: CallKey) -> CallEnding | None:
        """Wait for a claimed call to end, in whichever process. None means that its Task was forgotten."""
        while key not in self._runs:
            ending = await self._claims.ending(key)
            if ending or not await self._claims.is_claimed(key):
                return ending
            await anyio.sleep(POLL_SECONDS)
        run = self._runs[key]
        await run.ended.wait()
        return run.ending

    async def withdraw(self, key: CallKey) -> ToolResult | None:
        """Block a call that its backend has given up on, unless it has begun. Return its result if it never ran."""
        try:
            if not await self._claims.is_claimed(key):
                return None
            reason = await self._why_stopped(key.task_id) or "it had not begun in time."
            await self._claims.end_unless_begun(key, blocked(reason))
            ending = await self._claims.ending(key)
        except StorageError as error:
            logger.warning("Cannot tell whether a Tool Call had begun. %s", error)
            return None
        return ending.result if ending and ending.result.outcome is ToolCallOutcome.BLOCKED else None

    async def _join_order(self, change: _Change) -> _Change | None:
        """Return the call that this one must wait for.

        The wire does not say which turn made a call. But one that arrives before the last has its result was
        written without knowing that result, which is all that matters here.
        """
        earlier = self._last_change.get(change.key.task_id)
        self._last_change[change.key.task_id] = change
        is_open = earlier is not None and await self._claims.ending(earlier.key) is None
        return earlier if is_open else None

    async def _run(self, run: _ClaimedCall) -> None:
        try:
            run.result = await self._result(run)
            if run.is_ordered_here and run.result.outcome is not ToolCallOutcome.SUCCEEDED:
                await anyio.sleep(REST_OF_TURN_SECONDS)
        except Exception:
            logger.exception("The Tool host failed during a call of %s", run.tool.name)
        finally:
            run.ending = CallEnding(run.result, self._clock.now(), run.due)
            with anyio.CancelScope(shield=True):
                try:
                    await self._claims.end(run.key, run.result)
                    del self._runs[run.key]
                except StorageError as error:
                    logger.warning("The result of a call of %s is only in memory. %s", run.tool.name, error)
            run.ended.set()

    async def _result(self, run: _ClaimedCall) -> ToolResult:
        tool, arrived = run.tool, self._clock.now()
        call = prepare(self._toolset, tool, run.use.input)
        if isinstance(call, ToolResult):
            return call
        reason = await self._why_not_admitted(run, call.keywords)
        if reason:
            return blocked(reason)
        with anyio.CancelScope(shield=True):
            if not await self._claims.begin(run.key):
                return blocked(_TASK_ENDED)
            run.result = CUT_SHORT
        # The time that the call spent waiting is not the Tool's.
        allowed = min(run.due - arrived, timedelta(seconds=tool.definition.timeout_seconds))
        context = ToolContext(*run.key, attempt=1, deadline_at=self._clock.now() + allowed, _clock=self._clock)
        return await execute(self._toolset, tool, call, context, self._clock, partial(self._why_halted, run))

    async def _why_not_admitted(self, run: _ClaimedCall, values: dict[str, object]) -> str | None:
        """Wait for whatever must come before the call, and return why it may not run, if it may not."""
        tool = run.tool
        start_by = latest_start(self._clock.now(), run.due, tool.definition.timeout_seconds)
        reason = await self._why_halted(run)
        if run.after and not reason:
            too_late = f"{run.after.name}, which came before it, left it too little time. Call it again."
            reason = await self._wait(run, partial(self._why_not_after, run.after), start_by, too_late)
        if tool.confirm and not reason:
            arguments = tool.parameters.as_json(values)
            defaults = tuple(name for name in arguments if name not in run.use.input)
            request = ApprovalRequest(*run.key, tool.name, arguments, start_by, tool.provider, defaults)
            ask = partial(why_not_approved, self._approve, request)
            reason = await self._wait(run, ask, start_by, NOT_APPROVED_IN_TIME)
        return reason

    async def _wait(
        self, run: _ClaimedCall, objection: Callable[[], Awaitable[str | None]], until: datetime, too_late: str
    ) -> str | None:
        """Return what `objection` returns, unless the time runs out or the Task is halted first."""
        reason: str | None = too_late
        async with move_on_at(until, self._clock) as group:

            async def give_up_when_halted() -> None:
                while not await self._why_halted(run):
                    await anyio.sleep(POLL_SECONDS)
                group.cancel_scope.cancel()

            group.start_soon(give_up_when_halted)
            reason = await objection()
        # A Stop or the time-out may have come in the same moment as the answer.
        halted = await self._why_halted(run)
        return halted or reason or (too_late if self._clock.now() > until else None)

    async def _why_not_after(self, earlier: _Change) -> str | None:
        ending = await self.ending(earlier.key)
        has_succeeded = ending is not None and ending.result.outcome is ToolCallOutcome.SUCCEEDED
        return None if has_succeeded else after_failure_of(earlier.name)

    async def _why_halted(self, run: _ClaimedCall) -> str | None:
        try:
            stopped = await self._why_stopped(run.key.task_id)
        except StorageError as error:
            logger.warning("Cannot look for a Stop. %s", error)
            return "the application cannot tell whether a Stop was requested."
        return stopped or (_TASK_ENDED if run.task_ended else None)

    async def _why_stopped(self, task_id: TaskId) -> str | None:
        recorded = await self._claims.why_stopped(task_id)
        return STOPPED if task_id in self._stopped else recorded
