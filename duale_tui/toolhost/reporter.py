"""Tells a Task's backend and its follower how its Tool Calls ended."""

import logging
from dataclasses import dataclass

from duale_tui.sdk.backend import Backend, Deliver, capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import DualeError, ProblemError, UnconfirmedError
from duale_tui.sdk.events import Envelope, Event, Notice, ToolCallEnded, ToolCallRaised, ToolCallStarted, ToolUse
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.tools import CallKey
from duale_tui.toolhost.calls import Calls
from duale_tui.toolhost.claims import CallEnding, Claims

MAX_PAUSE_SECONDS = 15.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Reporter:
    task_id: TaskId
    backend: Backend
    deliver: Deliver
    calls: Calls
    claims: Claims
    clock: Clock

    async def notice(self, message: str) -> None:
        await self._tell(Notice(message=message))

    async def report_read_only(self, use: ToolUse) -> None:
        """Put on record what the wire has no field for, or the call would be taken to have changed something."""
        started = ToolCallStarted(
            timestamp=use.timestamp,
            span_id=use.tool_call_id,
            parent_span_id="",
            name=use.name,
            input=use.input,
            read_only=True,
        )
        await self._tell(started)

    async def report(self, key: CallKey) -> None:
        """Wait for a claimed call to end, and pass its result on. Every step is safe to repeat."""
        ending = await self.calls.ending(key)
        if ending is None:
            return
        try:
            shown = ending.result.traceback
            if shown:
                await self._tell(ToolCallRaised(timestamp=ending.at, span_id=key.tool_call_id, traceback=shown))
            if not capabilities_of(self.backend.origin).full_trace:
                await self._tell(_trace_event(key, ending))
        finally:
            # The model is waiting, whatever has become of the follower.
            is_settled = ending.sent and ending.due <= self.clock.now()
            answered = not is_settled and await self._answer(key, ending)
        if answered and not ending.sent:
            await self.claims.mark_sent(key)

    async def _tell(self, event: Event) -> None:
        await self.deliver(Envelope(self.task_id, None, self.clock.now(), event))

    async def _answer(self, key: CallKey, ending: CallEnding) -> bool:
        pause = 1.0
        while True:
            try:
                await self.backend.answer_tool_call(*key, ending.result.model_copy(update={"traceback": None}))
                return True
            except DualeError as error:
                if ending.sent:
                    logger.info("A result that was sent before could not be sent again. %s", error)
                    return False
                if not _is_temporary(error) or self.clock.now() >= ending.due:
                    await self.notice(f"The result of a Tool Call may not have reached the Task. {error}")
                    return False
            await self.clock.sleep(pause)
            pause = min(pause * 2, MAX_PAUSE_SECONDS)


def _is_temporary(error: DualeError) -> bool:
    return isinstance(error, UnconfirmedError) or (isinstance(error, ProblemError) and bool(error.problem.retryable))


def _trace_event(key: CallKey, ending: CallEnding) -> ToolCallEnded:
    return ToolCallEnded(
        timestamp=ending.at,
        span_id=key.tool_call_id,
        outcome=ending.result.outcome,
        timed_out=ending.result.timed_out,
        result=ending.result.text,
    )
