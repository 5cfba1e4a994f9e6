"""An Executor: model turns and their Tool Calls, until a reply needs no Tool or the work is cut short."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import anyio
import anyio.lowlevel

from duale_tui.harness.history import MAIN_WORK, Entry
from duale_tui.harness.limits import MAX_TRACED_RESULT, MAX_TURNS
from duale_tui.harness.models.model import Call, Message, Reply, Turn
from duale_tui.harness.storable import clipped, storable_text
from duale_tui.harness.tools.delegate import label_of
from duale_tui.harness.work.assignment import Assignment
from duale_tui.harness.work.calls import CallRound, identified
from duale_tui.harness.work.output import TurnReport
from duale_tui.harness.work.progress import Progress
from duale_tui.sdk.errors import ProblemError
from duale_tui.sdk.events import ExecutorEnded, ExecutorEnding, ExecutorStarted, ModelTurnEnded, ToolCallOutcome
from duale_tui.sdk.tools import ToolResult


@dataclass(frozen=True, slots=True)
class Executor:
    """An Executor that is cancelled or raises is left open here, and closed with the Task's outcome."""

    work: Assignment
    span_id: str = MAIN_WORK
    depth: int = 0

    async def run_main_work(self) -> str | None:
        """Return the final answer as the model wrote it, or None if the work was cut short before one."""
        self.work.log.emit(ExecutorStarted(timestamp=self._now(), span_id=self.span_id, name="Main work"))
        answer = await self._take_turns()
        self._end(ExecutorEnding.CUT_SHORT if answer is None else ExecutorEnding.DONE)
        return answer

    async def _delegate(self, call: Call) -> ToolResult:
        return await Executor(self.work, f"work_{call.call_id}", self.depth + 1)._run_delegated(call)

    async def _run_delegated(self, call: Call) -> ToolResult:
        objective = call.arguments["objective"]
        self.work.log.record(Entry(role="instruction", executor=self.span_id, text=objective))
        self.work.log.emit(
            ExecutorStarted(
                timestamp=self._now(),
                span_id=self.span_id,
                parent_span_id=call.call_id,
                name=label_of(call),
                objective=objective,
            )
        )
        try:
            result = await self._take_turns()
        except ProblemError as error:
            self._end(ExecutorEnding.FAILED, str(error))
            return ToolResult(outcome=ToolCallOutcome.FAILED, output=f"The delegated work failed. {error}")
        if result is not None:
            self._end(ExecutorEnding.DONE, result)
            return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=result)
        self._end(ExecutorEnding.CUT_SHORT)
        return self._cut_short()

    def _cut_short(self) -> ToolResult:
        collected = "".join(
            f"\n\n{entry.tool} ({entry.outcome}):\n{entry.text}"
            for entry in self.work.log.entries
            if entry.executor == self.span_id and entry.role == "result"
        )
        late = self.work.out_of_time
        cause = "the deadline" if late else f"the limit of {MAX_TURNS} model turns"
        output = f"The delegated work was cut short by {cause}. It had collected: {collected or 'nothing'}"
        outcome = ToolCallOutcome.UNKNOWN if late else ToolCallOutcome.BLOCKED
        return ToolResult(outcome=outcome, output=output, timed_out=late)

    async def _take_turns(self) -> str | None:
        progress = Progress()
        for number in itertools.count(1):
            if self.work.out_of_time or number > MAX_TURNS + 1:
                break
            started_at = self._now()
            report = TurnReport(self.work.log if self.work.streams and not self.depth else None)
            try:
                reply = await self._ask(report, progress.warnings)
            except ProblemError:
                self._trace_turn(number, started_at, report)
                raise
            if reply is None:
                self._trace_turn(number, started_at, report)
                break
            text = storable_text(reply.text)
            if not reply.calls:
                if self.depth:  # the main work's is the final answer, which is not traced
                    self._trace_turn(number, started_at, report, text)
                return text
            report.restart()
            calls = tuple(map(identified, reply.calls))
            round_ = CallRound(self.work, self.span_id, self.depth, number, self._delegate)
            faults = await round_.faults_in(calls)
            self._trace_turn(number, started_at, report, text)
            self.work.log.record(
                Entry(role="reply", executor=self.span_id, text=text, calls=calls, provider=reply.provider)
            )
            progress.note(calls, await round_.run(calls, faults))
        return None

    async def _ask(self, report: TurnReport, notes: Sequence[Message]) -> Reply | None:
        """Return the model's reply, or None if the time for research ran out first."""
        work, main = self.work, self.depth == 0
        turn = Turn(
            messages=await work.context.messages(self.span_id, notes),
            tools=work.definitions,
            depth=self.depth,
            response_format=work.response_format if main else None,
            due=work.log.answer_due if main else work.cutoff,
        )
        scope = anyio.CancelScope()

        def cut() -> None:
            if not (main and report.writing):  # that is most likely the answer, which has its own window
                scope.cancel()

        with scope, work.site.alarms.at(work.cutoff, cut):
            await anyio.lowlevel.checkpoint()
            return await work.model.reply(turn, report)
        return None

    def _trace_turn(self, number: int, started_at: datetime, report: TurnReport, text: str = "") -> None:
        self.work.log.emit(
            ModelTurnEnded(
                timestamp=self._now(),
                span_id=f"{self.span_id}.{number}",
                parent_span_id=self.span_id,
                started_at=started_at,
                number=number,
                text=clipped(text, MAX_TRACED_RESULT),
                requests=report.requests,
            )
        )

    def _end(self, ending: ExecutorEnding, result: str = "") -> None:
        result = clipped(result, MAX_TRACED_RESULT)
        self.work.log.emit(ExecutorEnded(timestamp=self._now(), span_id=self.span_id, ending=ending, result=result))

    def _now(self) -> datetime:
        return self.work.site.clock.now()
