"""The Tool Calls of one model turn: each is checked, reported, run beside the others, and ended exactly once."""

import json
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import TypeAlias

import anyio
import anyio.lowlevel

from duale_tui.harness import limits
from duale_tui.harness.history import Entry
from duale_tui.harness.models.model import Call
from duale_tui.harness.schemas import UnusableSchemaError, mismatch
from duale_tui.harness.storable import clipped, nests_too_deeply, storable_object, storable_text
from duale_tui.harness.tools.delegate import DELEGATE
from duale_tui.harness.tools.hosted import HostedTool
from duale_tui.harness.tools.tool import Invocation, Tool
from duale_tui.harness.work.assignment import Assignment
from duale_tui.sdk.errors import ToolError
from duale_tui.sdk.events import ToolCallEnded, ToolCallOutcome, ToolCallStarted, ToolUse
from duale_tui.sdk.tools import ToolResult

logger = logging.getLogger(__name__)

Delegate: TypeAlias = Callable[[Call], Awaitable[ToolResult]]


def identified(call: Call) -> Call:
    """Return the call as it goes on record."""
    if nests_too_deeply(call.arguments):
        call = replace(call, arguments={}, fault=f"The arguments nest more than {limits.MAX_NESTING} levels deep.")
    name, arguments = storable_text(call.name), storable_object(call.arguments)
    return replace(call, name=name, arguments=arguments, call_id=f"call_{secrets.token_hex(6)}")


@dataclass(frozen=True, slots=True)
class CallRound:
    work: Assignment
    executor: str
    depth: int
    turn: int
    delegate: Delegate

    async def faults_in(self, calls: Sequence[Call]) -> list[str | None]:
        """Return why each call cannot run as it was asked for, if it cannot."""
        return await self.work.site.compute(lambda: [self._fault(call) for call in calls])

    async def run(self, calls: Sequence[Call], faults: Sequence[str | None]) -> list[Entry]:
        """Return the results, in the order that they came."""
        results: list[Entry] = []

        async def carry_out(call: Call, due: datetime) -> None:
            results.append(self._end(call, await self._result(call, due)))

        admitted: list[tuple[Call, datetime]] = []
        for call, fault in zip(calls, faults, strict=True):
            refusal = _refusal(ToolCallOutcome.FAILED, fault) or _refusal(
                ToolCallOutcome.BLOCKED, self._limit_met(call, [call for call, _ in admitted])
            )
            due = self._due(call)
            self._start(call, None if refusal else due)
            if refusal:
                results.append(self._end(call, refusal))
            else:
                admitted.append((call, due))
                self.work.delegations += call.name == DELEGATE.name
        # A call is on record before it can have an Effect, so that a crash leaves it as Outcome unknown.
        await self.work.log.settle()
        try:
            async with anyio.create_task_group() as group:
                for call, due in admitted:
                    group.start_soon(carry_out, call, due)
        except ExceptionGroup as faults_met:
            raise faults_met.exceptions[0] from faults_met.exceptions[0].__cause__  # one is enough to fail the Task
        return results

    def _fault(self, call: Call) -> str | None:
        if call.fault:
            return call.fault
        definitions = {definition.name: definition for definition in self.work.definitions}
        if call.name not in definitions:
            return f"There is no Tool named {call.name[:100]!r}. The Tools are: {', '.join(definitions)}."
        try:
            fault = mismatch(definitions[call.name].parameters, call.arguments)
        except UnusableSchemaError:
            return None  # an MCP server may use what Python cannot check, such as its own regular expressions
        return fault and f"The arguments do not fit the schema of {call.name}: {fault}. Correct them and call it again."

    def _limit_met(self, call: Call, admitted: Sequence[Call]) -> str | None:
        if self.work.out_of_time:
            return "The deadline is near, so no new Tool Call starts."
        if self.turn > limits.MAX_TURNS:
            return f"This work has used its {limits.MAX_TURNS} model turns. Answer with what was collected."
        if len(admitted) >= limits.MAX_CALLS_PER_TURN:
            return f"One turn may make {limits.MAX_CALLS_PER_TURN} Tool Calls. Make this one in a later turn."
        if call.name != DELEGATE.name:
            return None
        if self.depth >= limits.MAX_DEPTH:
            return f"Delegation goes only {limits.MAX_DEPTH} levels deep. Do this work yourself."
        if self.work.delegations >= limits.MAX_DELEGATIONS:
            return f"A Task may delegate {limits.MAX_DELEGATIONS} times. Do this work yourself."
        if sum(other.name == DELEGATE.name for other in admitted) >= limits.MAX_FAN_OUT:
            return f"One turn may delegate {limits.MAX_FAN_OUT} pieces of work. Delegate this one in a later turn."
        return None

    def _due(self, call: Call) -> datetime:
        if (tool := self.work.tools.get(call.name)) is None:
            return self.work.cutoff
        now = self.work.site.clock.now()
        left = (self.work.cutoff - now).total_seconds()
        timeout = tool.definition.timeout_seconds
        return now + timedelta(seconds=timeout) if timeout < left else self.work.cutoff

    async def _result(self, call: Call, due: datetime) -> ToolResult:
        await anyio.lowlevel.checkpoint_if_cancelled()
        if call.name == DELEGATE.name:
            return await self.delegate(call)  # it watches the time itself, so as to hand back what it collected
        work = self.work
        invocation = Invocation(
            work.log.task_id, call.call_id, call.arguments, due, work.context.documents(), work.context.characters
        )
        with work.site.alarms.move_on_at(due):
            await anyio.lowlevel.checkpoint_if_cancelled()
            return await _invoke(work.tools[call.name], invocation)
        output = "The Tool did not answer in time. It may have taken effect, or may yet: check before repeating it."
        return ToolResult(outcome=ToolCallOutcome.UNKNOWN, output=output, timed_out=True)

    def _start(self, call: Call, due: datetime | None) -> None:
        log, now = self.work.log, self.work.site.clock.now()
        log.emit(
            ToolCallStarted(
                timestamp=now, span_id=call.call_id, parent_span_id=self.executor, name=call.name, input=call.arguments
            )
        )
        deadline = due if isinstance(self.work.tools.get(call.name), HostedTool) else None
        log.emit(
            ToolUse(
                timestamp=now, tool_call_id=call.call_id, name=call.name, input=call.arguments, deadline_at=deadline
            )
        )

    def _end(self, call: Call, result: ToolResult) -> Entry:
        output = result.output
        text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False, default=str)
        outcome = ToolCallOutcome.UNKNOWN if result.timed_out else result.outcome
        entry = Entry(
            role="result",
            executor=self.executor,
            text=clipped(storable_text(text), limits.MAX_RESULT),
            call_id=call.call_id,
            tool=call.name,
            outcome=outcome,
        )
        self.work.log.record(entry)
        self.work.log.emit(
            ToolCallEnded(
                timestamp=self.work.site.clock.now(),
                span_id=call.call_id,
                outcome=outcome,
                timed_out=result.timed_out,
                result=clipped(text, limits.MAX_TRACED_RESULT),
            )
        )
        return entry


def _refusal(outcome: ToolCallOutcome, reason: str | None) -> ToolResult | None:
    return ToolResult(outcome=outcome, output=reason) if reason else None


async def _invoke(tool: Tool, invocation: Invocation) -> ToolResult:
    try:
        return await tool.run(invocation)
    except ToolError as error:
        return ToolResult(outcome=ToolCallOutcome.FAILED, output=str(error))
    except Exception as error:
        # A Tool's fault harms only its own call. The exception's text may hold a secret, so the model gets its type.
        logger.exception("The Tool %s raised an exception", tool.definition.name)
        return ToolResult(outcome=ToolCallOutcome.FAILED, output=f"The Tool raised {type(error).__name__}.")
