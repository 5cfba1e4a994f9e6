"""The Tool Calls of one model turn: each is checked, reported, run, and ended exactly once.

Read-only calls all start at once. The others run one at a time, in the order written, and each is reported only when
its turn comes. Once one of them has not succeeded the rest are Blocked, since the model wrote them expecting that it
would. A call is on record before it can have an Effect, so a crash leaves it as Outcome unknown. One that is known not
to have started when its Task ends is Blocked.
"""

import copy
import json
import logging
import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, TypeAlias

import anyio
import anyio.lowlevel

from duale_tui.harness import limits
from duale_tui.harness.history import HistoryEntry
from duale_tui.harness.limits import clipped
from duale_tui.harness.models.model import Call, ProviderFields
from duale_tui.harness.tools.hosted import HostedTool
from duale_tui.harness.tools.tool import Exposure, Invocation, Permit, ToolBody
from duale_tui.harness.work.arguments import as_meant
from duale_tui.harness.work.assignment import Assignment
from duale_tui.sdk.errors import OutcomeUnknownError, ToolError
from duale_tui.sdk.events import ToolCallEnded, ToolCallOutcome, ToolCallProgressed, ToolCallStarted, ToolUse
from duale_tui.sdk.tools import NOT_APPROVED_IN_TIME, ToolResult, after_failure_of, blocked, latest_start, timed_out
from duale_tui.text.cleaning import one_line, well_formed
from duale_tui.text.schemas import MAX_NESTING, UnusableSchemaError, nests_too_deeply
from duale_tui.validation import mismatch

logger = logging.getLogger(__name__)

Delegate: TypeAlias = Callable[[Call], Awaitable[ToolResult]]


_PROGRESS_INTERVAL = timedelta(seconds=0.5)
_MAX_PROGRESS = 200
_OUT_OF_TIME = "The deadline is near, so no new Tool Call starts."
_TASK_ENDED = "its Task was stopped, or ended, first."
_ADD_NO_TEXT = ("todo", "delegate", "library_search")
"""Built-in Tools that tell the model nothing new, but for the passages that they name as sources."""


def storable_provider(provider: ProviderFields | None) -> ProviderFields | None:
    return replace(provider, fields={}) if provider and nests_too_deeply(provider.fields) else provider


@dataclass(frozen=True, slots=True)
class CallRound:
    work: Assignment
    executor: str
    depth: int
    turn: int
    delegate: Delegate

    async def checked(self, calls: Sequence[Call]) -> tuple[Call, ...]:
        """Return the calls as they go on record: each with its ID, and with a fault if it cannot run."""
        return await self.work.resources.compute(lambda: tuple(self._checked(identified(call)) for call in calls))

    async def run(self, calls: Sequence[Call]) -> list[HistoryEntry]:
        """Return the results, in the order that they came."""
        refusals = self._refusals(calls)
        changes = [call for call in calls if not self._is_read_only(call)]
        exposure = self._exposure()
        results: list[HistoryEntry] = []

        async def carry_out(call: Call) -> ToolCallOutcome | None:
            entry = await self._carry_out(call, refusals.get(call.call_id), exposure)
            results.append(entry)
            return entry.outcome

        async def carry_out_changes() -> None:
            waiting, reason = deque(changes), _TASK_ENDED
            try:
                while waiting:
                    call = waiting.popleft()
                    if await carry_out(call) is not ToolCallOutcome.SUCCEEDED:
                        reason = after_failure_of(call.name)
                        break
            finally:
                results.extend(self._refuse(call, refusals.get(call.call_id) or blocked(reason)) for call in waiting)

        try:
            async with anyio.create_task_group() as group:
                for call in calls:
                    if self._is_read_only(call):
                        group.start_soon(carry_out, call)
                    elif call is changes[0]:
                        group.start_soon(carry_out_changes)
        except ExceptionGroup as faults_met:
            raise faults_met.exceptions[0] from faults_met.exceptions[0].__cause__  # one is enough to fail the Task
        return results

    def _exposure(self) -> Exposure:
        """Tell what the model may have seen in this Task or its ancestors."""
        entries = self.work.context.entries()
        documents = any(entry.attachments or entry.sources or entry.role == "material" for entry in entries)
        heard = {entry.tool for entry in entries if entry.tool and entry.outcome is ToolCallOutcome.SUCCEEDED}
        built_in = {name for name in _ADD_NO_TEXT if not isinstance(self.work.tools.get(name), HostedTool)}
        return Exposure(documents, frozenset(heard - built_in))

    def _is_read_only(self, call: Call) -> bool:
        """A name that no Tool has may be the misspelling of one that changes something."""
        tool = self.work.tools.get(call.name)
        return tool is not None and tool.definition.read_only

    def _refusals(self, calls: Sequence[Call]) -> dict[str, ToolResult]:
        """Return the result of each call that is faulty or over a limit, by its ID."""
        refusals: dict[str, ToolResult] = {}
        admitted: list[Call] = []
        for call in calls:
            if call.fault:
                refusals[call.call_id] = ToolResult(outcome=ToolCallOutcome.FAILED, output=call.fault)
                continue
            limit = self._limit_met(call, admitted)
            if limit:
                refusals[call.call_id] = ToolResult(outcome=ToolCallOutcome.BLOCKED, output=limit)
            else:
                admitted.append(call)
                self.work.delegations += self._delegates(call)
        return refusals

    def _delegates(self, call: Call) -> bool:
        return self.work.tools[call.name].run is None

    def _checked(self, call: Call) -> Call:
        if call.fault:
            return call
        tools = self.work.tools
        if call.name not in tools:
            fault = f"There is no Tool named {call.name[:100]!r}. The Tools are: {', '.join(tools)}."
            return replace(call, fault=fault)
        schema = tools[call.name].definition.parameters
        try:
            if mismatch(schema, call.arguments) is None:
                return call
            meant = well_formed(as_meant(schema, call.arguments))
            remaining = mismatch(schema, meant)
            if remaining is None:
                return replace(call, arguments=meant)
        except UnusableSchemaError:
            return call  # an MCP server's schema may not be usable here, and the server checks for itself
        fault = f"The arguments do not fit the schema of {call.name}: {remaining}. Correct them and call it again."
        return replace(call, fault=fault)

    def _limit_met(self, call: Call, admitted: Sequence[Call]) -> str | None:
        if self.work.out_of_time:
            return _OUT_OF_TIME
        if self.turn > limits.MAX_TURNS:
            return f"This work has used its {limits.MAX_TURNS} model turns. Answer with what was collected."
        if len(admitted) >= limits.MAX_CALLS_PER_TURN:
            return f"One turn may make {limits.MAX_CALLS_PER_TURN} Tool Calls. Make this one in a later turn."
        if not self._delegates(call):
            return None
        if self.depth >= limits.MAX_DEPTH:
            return f"Delegation goes only {limits.MAX_DEPTH} levels deep. Do this work yourself."
        if self.work.delegations >= limits.MAX_DELEGATIONS:
            return f"A Task may delegate {limits.MAX_DELEGATIONS} times. Do this work yourself."
        if sum(map(self._delegates, admitted)) >= limits.MAX_FAN_OUT:
            return f"One turn may delegate {limits.MAX_FAN_OUT} pieces of work. Delegate this one in a later turn."
        return None

    def _due(self, call: Call) -> datetime:
        timeout = timedelta(seconds=self.work.tools[call.name].definition.timeout_seconds)
        return min(self.work.now() + timeout, self.work.cutoff)

    async def _carry_out(self, call: Call, refusal: ToolResult | None, exposure: Exposure) -> HistoryEntry:
        if refusal:
            return self._refuse(call, refusal)
        if self.work.out_of_time:
            return self._refuse(call, ToolResult(outcome=ToolCallOutcome.BLOCKED, output=_OUT_OF_TIME))
        work, due = self.work, self._due(call)
        deadline = due if isinstance(work.tools[call.name], HostedTool) else None
        report_call(work, call, self.executor, read_only=self._is_read_only(call), deadline=deadline)
        await work.log.settle()
        await anyio.lowlevel.checkpoint_if_cancelled()
        invocation = Invocation(
            work.log.task_id,
            call.call_id,
            copy.deepcopy(call.arguments),  # a Tool may change its own, and the history must not change
            due,
            work.context.documents(),
            work.context.room,
            attachments_only=bool(work.options.attachments_only),
            exposure=exposure,
        )
        return self._end(call, await self._result(call, invocation))

    async def _result(self, call: Call, invocation: Invocation) -> ToolResult:
        tool = self.work.tools[call.name]
        if tool.run is None:
            return await self.delegate(call)  # it watches the time itself, so as to hand back what it collected
        if self.work.log.fault and not tool.definition.read_only and not isinstance(tool, HostedTool):
            return blocked(f"it could not be put on record first. {self.work.log.fault}")
        if tool.permit:
            reason = await self._why_not_permitted(call, tool.permit, invocation)
            if reason:
                return blocked(reason)
            invocation = replace(invocation, due=self._due(call))
        progress = _CallProgress(self.work, call.call_id)
        with closing(progress), self.work.resources.alarms.move_on_at(invocation.due):
            await anyio.lowlevel.checkpoint_if_cancelled()
            return await _invoke(call.name, tool.run, replace(invocation, progress=progress.report))
        return timed_out(tool.definition)

    async def _why_not_permitted(self, call: Call, permit: Permit, invocation: Invocation) -> str | None:
        resources, timeout = self.work.resources, self.work.tools[call.name].definition.timeout_seconds
        start_by = latest_start(resources.clock.now(), self.work.cutoff, timeout)
        reason: str | None = NOT_APPROVED_IN_TIME
        try:
            with resources.alarms.move_on_at(start_by):
                reason = await permit(replace(invocation, due=start_by))
            await anyio.lowlevel.checkpoint_if_cancelled()
        except anyio.get_cancelled_exc_class():
            self._end(call, blocked(_TASK_ENDED))
            raise
        return reason

    def _refuse(self, call: Call, refusal: ToolResult) -> HistoryEntry:
        report_call(self.work, call, self.executor, read_only=True)  # it will not run, and so changes nothing
        return self._end(call, refusal)

    def _end(self, call: Call, result: ToolResult) -> HistoryEntry:
        if result.timed_out:
            result = result.model_copy(update={"outcome": ToolCallOutcome.UNKNOWN})
        entry = HistoryEntry(
            role="result",
            executor=self.executor,
            text=clipped(result.text, limits.MAX_RESULT),
            call_id=call.call_id,
            tool=call.name,
            outcome=result.outcome,
            sources=result.sources,
        )
        self.work.log.record(entry)
        report_result(self.work, call, result)
        return entry


def report_call(
    work: Assignment, call: Call, executor: str, *, read_only: bool, deadline: datetime | None = None
) -> None:
    """A `deadline` asks the application to run it."""
    now = work.now()
    work.log.emit(
        ToolCallStarted(
            timestamp=now,
            span_id=call.call_id,
            parent_span_id=executor,
            name=call.name,
            input=call.arguments,
            by_application=call.by_application,
            read_only=read_only,
        )
    )
    work.log.emit(
        ToolUse(timestamp=now, tool_call_id=call.call_id, name=call.name, input=call.arguments, deadline_at=deadline)
    )


def report_result(work: Assignment, call: Call, result: ToolResult) -> None:
    work.log.emit(
        ToolCallEnded(
            timestamp=work.now(),
            span_id=call.call_id,
            outcome=result.outcome,
            timed_out=result.timed_out,
            result=clipped(result.text, limits.MAX_TRACED_RESULT),
            sources=result.sources,
        )
    )
    if result.notice:
        work.log.notify(result.notice, about_files=True)


class _CallProgress:
    """Reports a call's progress at a limited rate. A line that comes too soon waits, unless a newer one replaces it."""

    def __init__(self, work: Assignment, call_id: str) -> None:
        self._work, self._call_id = work, call_id
        self._latest = self._shown = ""
        self._pause = ExitStack()
        self._is_paused = False

    def report(self, text: str) -> None:
        self._latest = one_line(text, _MAX_PROGRESS)
        if not self._is_paused:
            self._show()

    def close(self) -> None:
        self._pause.close()
        self._is_paused = True

    def _show(self) -> None:
        self._pause.close()
        self._is_paused = self._latest != self._shown
        if self._is_paused:
            self._shown, now = self._latest, self._work.now()
            self._work.log.emit(ToolCallProgressed(timestamp=now, span_id=self._call_id, message=self._shown))
            self._pause.enter_context(self._work.resources.alarms.at(now + _PROGRESS_INTERVAL, self._show))


def identified(call: Call) -> Call:
    fault = _unstorable(call.arguments)
    if fault:
        call = replace(call, arguments={}, fault=fault)
    return replace(call, call_id=f"call_{secrets.token_hex(6)}", provider=storable_provider(call.provider))


def _unstorable(arguments: dict[str, Any]) -> str | None:
    if nests_too_deeply(arguments):
        return f"The arguments nest more than {MAX_NESTING} levels deep."
    try:
        json.dumps(arguments, allow_nan=False)
    except ValueError:
        return "The arguments hold a number that is too large, or is not a number. Correct them and call it again."
    return None


async def _invoke(name: str, run: ToolBody, invocation: Invocation) -> ToolResult:
    try:
        return await run(invocation)
    except OutcomeUnknownError as error:
        return ToolResult(outcome=ToolCallOutcome.UNKNOWN, output=str(error))
    except ToolError as error:
        return ToolResult(outcome=ToolCallOutcome.FAILED, output=str(error))
    except Exception as error:
        # A Tool's fault harms only its own call. The exception's text may hold a secret, so the model gets its type.
        logger.exception("The Tool %s raised an exception", name)
        return ToolResult(outcome=ToolCallOutcome.FAILED, output=f"The Tool raised {type(error).__name__}.")
