"""The Tool Calls of one model turn: each is checked, reported, run beside the others, and ended exactly once."""

import copy
import json
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, TypeAlias

import anyio
import anyio.lowlevel

from duale_tui.harness import limits
from duale_tui.harness.history import HistoryEntry
from duale_tui.harness.limits import clipped, storable_object, storable_text
from duale_tui.harness.models.model import Call, ProviderFields
from duale_tui.harness.tools.delegate import DELEGATE
from duale_tui.harness.tools.hosted import HostedTool
from duale_tui.harness.tools.tool import Invocation, Tool
from duale_tui.harness.work.arguments import as_meant
from duale_tui.harness.work.assignment import Assignment
from duale_tui.sdk.errors import ToolError
from duale_tui.sdk.events import ToolCallEnded, ToolCallOutcome, ToolCallProgressed, ToolCallStarted, ToolUse
from duale_tui.sdk.tools import ToolResult
from duale_tui.text.cleaning import one_line
from duale_tui.text.schemas import MAX_NESTING, UnusableSchemaError, mismatch, nests_too_deeply

logger = logging.getLogger(__name__)

Delegate: TypeAlias = Callable[[Call], Awaitable[ToolResult]]


_PROGRESS_INTERVAL = timedelta(seconds=0.5)
_LONGEST_PROGRESS = 200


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
        results: list[HistoryEntry] = []

        async def carry_out(call: Call, due: datetime) -> None:
            results.append(self._end(call, await self._result(call, due)))

        admitted: list[tuple[Call, datetime]] = []
        for call in calls:
            refusal = _refusal(ToolCallOutcome.FAILED, call.fault) or _refusal(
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

    def _checked(self, call: Call) -> Call:
        if call.fault:
            return call
        definitions = {definition.name: definition for definition in self.work.definitions}
        if call.name not in definitions:
            fault = f"There is no Tool named {call.name[:100]!r}. The Tools are: {', '.join(definitions)}."
            return replace(call, fault=fault)
        schema = definitions[call.name].parameters
        try:
            if mismatch(schema, call.arguments) is None:
                return call
            meant = storable_object(as_meant(schema, call.arguments))
            if (remaining := mismatch(schema, meant)) is None:
                return replace(call, arguments=meant)
        except UnusableSchemaError:
            return call  # an MCP server's schema may not be usable here, and the server checks for itself
        fault = f"The arguments do not fit the schema of {call.name}: {remaining}. Correct them and call it again."
        return replace(call, fault=fault)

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
        now = self.work.resources.clock.now()
        left = (self.work.cutoff - now).total_seconds()
        timeout = tool.definition.timeout_seconds
        return now + timedelta(seconds=timeout) if timeout < left else self.work.cutoff

    async def _result(self, call: Call, due: datetime) -> ToolResult:
        await anyio.lowlevel.checkpoint_if_cancelled()
        if call.name == DELEGATE.name:
            return await self.delegate(call)  # it watches the time itself, so as to hand back what it collected
        work = self.work
        progress = _CallProgress(work, call.call_id)
        invocation = Invocation(
            work.log.task_id,
            call.call_id,
            copy.deepcopy(call.arguments),  # a Tool may change its own, and the history must not change
            due,
            work.context.documents(),
            work.context.characters,
            attachments_only=bool(work.options.attachments_only),
            progress=progress.report,
        )
        with closing(progress), work.resources.alarms.move_on_at(due):
            await anyio.lowlevel.checkpoint_if_cancelled()
            return await _invoke(work.tools[call.name], invocation)
        output = "The Tool did not answer in time. It may have taken effect, or may yet: check before repeating it."
        return ToolResult(outcome=ToolCallOutcome.UNKNOWN, output=output, timed_out=True)

    def _start(self, call: Call, due: datetime | None) -> None:
        log, now = self.work.log, self.work.resources.clock.now()
        log.emit(
            ToolCallStarted(
                timestamp=now,
                span_id=call.call_id,
                parent_span_id=self.executor,
                name=call.name,
                input=call.arguments,
                by_application=call.by_application,
                read_only=due is None or call.name == DELEGATE.name or self.work.tools[call.name].definition.read_only,
            )
        )
        deadline = due if isinstance(self.work.tools.get(call.name), HostedTool) else None
        log.emit(
            ToolUse(
                timestamp=now, tool_call_id=call.call_id, name=call.name, input=call.arguments, deadline_at=deadline
            )
        )

    def _end(self, call: Call, result: ToolResult) -> HistoryEntry:
        text = result.text
        outcome = ToolCallOutcome.UNKNOWN if result.timed_out else result.outcome
        entry = HistoryEntry(
            role="result",
            executor=self.executor,
            text=clipped(storable_text(text), limits.MAX_RESULT),
            call_id=call.call_id,
            tool=call.name,
            outcome=outcome,
            sources=result.sources,
        )
        self.work.log.record(entry)
        self.work.log.emit(
            ToolCallEnded(
                timestamp=self.work.resources.clock.now(),
                span_id=call.call_id,
                outcome=outcome,
                timed_out=result.timed_out,
                result=clipped(text, limits.MAX_TRACED_RESULT),
                sources=result.sources,
            )
        )
        if result.notice:
            self.work.log.notify(result.notice)
        return entry


class _CallProgress:
    """Reports a call's progress at a limited rate. A line that comes too soon waits, unless a newer one replaces it."""

    def __init__(self, work: Assignment, call_id: str) -> None:
        self._work, self._call_id = work, call_id
        self._latest = self._shown = ""
        self._pause = ExitStack()
        self._is_paused = False

    def report(self, text: str) -> None:
        self._latest = one_line(text, _LONGEST_PROGRESS)
        if not self._is_paused:
            self._show()

    def close(self) -> None:
        self._pause.close()
        self._is_paused = True

    def _show(self) -> None:
        self._pause.close()
        self._is_paused = self._latest != self._shown
        if self._is_paused:
            self._shown, resources = self._latest, self._work.resources
            now = resources.clock.now()
            self._work.log.emit(ToolCallProgressed(timestamp=now, span_id=self._call_id, message=self._shown))
            self._pause.enter_context(resources.alarms.at(now + _PROGRESS_INTERVAL, self._show))


def identified(call: Call) -> Call:
    if fault := _unstorable(call.arguments):
        call = replace(call, arguments={}, fault=fault)
    return replace(
        call,
        name=storable_text(call.name),
        arguments=storable_object(call.arguments),
        call_id=f"call_{secrets.token_hex(6)}",
        provider=storable_provider(call.provider),
    )


def _unstorable(arguments: dict[str, Any]) -> str | None:
    if nests_too_deeply(arguments):
        return f"The arguments nest more than {MAX_NESTING} levels deep."
    try:
        json.dumps(arguments, allow_nan=False)
    except ValueError:
        return "The arguments hold a number that is too large, or is not a number. Correct them and call it again."
    return None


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
