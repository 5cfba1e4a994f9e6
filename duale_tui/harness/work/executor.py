"""An Executor: model turns and their Tool Calls, until a reply needs no Tool or the work is cut short.

The main work's last turn writes the final answer. That turn, and any that repair the answer, are not traced or
inherited. Each is reported as an `AnswerTurnEnded`.

Nobody knows that a turn is the last until its reply has no calls, so a turn is put on record only once it has ended.
Delegated work is a new `ExecutorRun`, which shares the Task's `Assignment` and sees only its own objective and steps. A
problem fails that work alone, and goes back to its caller as a Failed call.

Work is cut short by the cutoff before the deadline, or by the limit on turns. The main work is then asked once more,
with no Tools, for an answer from what it has.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from duale_tui.harness import problems
from duale_tui.harness.history import MAIN_WORK, HistoryEntry
from duale_tui.harness.limits import MAX_IDLE_TURNS, MAX_REPAIRS, MAX_TRACED_RESULT, MAX_TURNS, clipped
from duale_tui.harness.models.model import Call, Message, Reply
from duale_tui.harness.work.assignment import Assignment
from duale_tui.harness.work.calls import CallRound, identified, storable_provider
from duale_tui.harness.work.formats import FormatError, read_answer
from duale_tui.harness.work.turns import Composed, TurnRun
from duale_tui.sdk.errors import ProblemError
from duale_tui.sdk.events import Answer, ExecutorEnded, ExecutorEnding, ExecutorStarted, ToolCallOutcome
from duale_tui.sdk.requests import is_prose
from duale_tui.sdk.tools import ToolResult
from duale_tui.text.cleaning import one_line
from duale_tui.text.tokens import characters_within

_CUT_SHORT = Message(
    "note", "No more Tools can be used. Write the final answer now from what was collected, and say what is missing."
)
_EMPTY = Message("note", "Your reply held no answer. No more Tools can be used: write the final answer now.")
_REPEATING = Message(
    "note", "You have made these Tool Calls before, with the same results. Try something else, or give your answer."
)


@dataclass(slots=True)
class ExecutorRun:
    """An Executor that is cancelled or raises is left open here, and closed with the Task's outcome."""

    work: Assignment
    span_id: str = MAIN_WORK
    depth: int = 0
    _turns: int = 0
    _answer_turns: int = 0

    def report_start(self, name: str, call: Call | None = None) -> None:
        """`call` is the one that delegated it."""
        self.work.log.emit(
            ExecutorStarted(
                timestamp=self.work.now(),
                span_id=self.span_id,
                parent_span_id=call.call_id if call else None,
                name=name,
                objective=call.arguments["objective"] if call else "",
            )
        )

    def report_end(self, ending: ExecutorEnding, result: str = "") -> None:
        result = clipped(result, MAX_TRACED_RESULT)
        self.work.log.emit(ExecutorEnded(timestamp=self.work.now(), span_id=self.span_id, ending=ending, result=result))

    async def call_for_model(self, call: Call) -> None:
        """Make a call of the application's own. The model reads it in its history, as if it had asked."""
        round_ = CallRound(self.work, self.span_id, self.depth, 0, self._delegate)
        calls = (identified(call),)
        self.work.log.record(HistoryEntry(role="reply", executor=self.span_id, text="", calls=calls))
        await round_.run(calls)

    async def answer(self) -> Answer:
        """Do the main work. Return an answer that fits the format, or raise `ProblemError`."""
        return await self.finish(await self.take_turns())

    async def finish(self, draft: Reply | None) -> Answer:
        """End the main work with what `take_turns` returned."""
        self.end(is_cut_short=draft is None)
        return await self.repaired(draft or await self._ask_for_answer([_CUT_SHORT]))

    def end(self, *, is_cut_short: bool) -> None:
        self.report_end(ExecutorEnding.CUT_SHORT if is_cut_short else ExecutorEnding.DONE)

    async def repaired(self, draft: Reply) -> Answer:
        work, repairs = self.work, 0
        while True:
            text = "" if draft.calls else draft.text
            if not text.strip():
                problem, request = problems.no_progress("The model kept replying without an answer."), [_EMPTY]
            elif is_prose(work.options.response_format):
                return Answer(completion=text)
            else:
                try:
                    return await work.resources.compute(partial(read_answer, text, work.options.response_format))
                except FormatError as fault:
                    problem = problems.answer_invalid(str(fault))
                    advice = f"That answer cannot be used. {fault} Send all of it again, corrected, and nothing else."
                    shortened = clipped(text, characters_within(text, work.context.room // 3))
                    rejected = Message("reply", shortened, provider=draft.provider)
                    request = [rejected, Message("note", advice)]
            if repairs == MAX_REPAIRS:
                raise ProblemError(problem)
            repairs += 1
            draft = await self._ask_for_answer(request)

    async def _ask_for_answer(self, request: Sequence[Message]) -> Reply:
        turn = await self._begin_turn(request, with_tools=False)
        self.work.log.withdraw_preview()
        try:
            return await turn.ask()
        finally:
            self._report_answer_turn(turn)

    async def _delegate(self, call: Call) -> ToolResult:
        return await ExecutorRun(self.work, f"work_{call.call_id}", self.depth + 1)._run_delegated(call)

    async def _run_delegated(self, call: Call) -> ToolResult:
        objective = call.arguments["objective"]
        self.work.log.record(HistoryEntry(role="instruction", executor=self.span_id, text=objective))
        self.report_start(one_line(call.arguments.get("name", ""), 60) or "Delegated work", call)
        try:
            reply = await self.take_turns()
        except ProblemError as error:
            self.report_end(ExecutorEnding.FAILED, str(error))
            return ToolResult(outcome=ToolCallOutcome.FAILED, output=f"The delegated work failed. {error}")
        if reply is not None:
            self.report_end(ExecutorEnding.DONE, reply.text)
            return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=reply.text)
        self.report_end(ExecutorEnding.CUT_SHORT)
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

    async def take_turns(self) -> Reply | None:
        """Return the first reply that has no calls, or None if the work was cut short before one."""
        work, repeats = self.work, _RepeatDetector()
        while not work.out_of_time and self._turns <= MAX_TURNS:
            turn = await self._begin_turn(repeats.warnings, with_tools=True)
            try:
                reply = await turn.ask_until_cutoff()
            except ProblemError:
                self._trace_turn(turn)
                raise
            if reply and not reply.calls and not self.depth:
                self._report_answer_turn(turn)
                return reply
            if reply and not self.depth:
                work.log.withdraw_preview()
            self._trace_turn(turn)
            if reply is None or not reply.calls:
                return reply
            repeats.note(*await self._make_calls(reply))
        return None

    async def _make_calls(self, reply: Reply) -> tuple[Sequence[Call], Sequence[HistoryEntry]]:
        """Return the reply's calls as they went on record, and their results."""
        round_ = CallRound(self.work, self.span_id, self.depth, self._turns, self._delegate)
        calls = await round_.checked(reply.calls)
        await self.work.stop_at_token_limit()
        provider = storable_provider(reply.provider)
        self.work.log.record(
            HistoryEntry(role="reply", executor=self.span_id, text=reply.text, calls=calls, provider=provider)
        )
        return calls, await round_.run(calls)

    async def _begin_turn(self, closing: Sequence[Message], *, with_tools: bool) -> TurnRun:
        work = self.work
        await work.stop_at_token_limit()

        async def compose() -> Composed:
            await work.size_context()
            messages, sources = await work.context.messages(self.span_id, closing)
            return Composed(replace(work.turn(self.depth, with_tools=with_tools), messages=messages), sources)

        return TurnRun(work, self.span_id, compose)

    def _trace_turn(self, turn: TurnRun) -> None:
        self._turns += 1
        turn.trace(self._turns)

    def _report_answer_turn(self, turn: TurnRun) -> None:
        self._answer_turns += 1
        turn.report_as_answer(self._answer_turns)


class _RepeatDetector:
    """A turn makes progress if any of its calls is new, or gets a new result. That also catches longer cycles."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._idle_turns = 0

    @property
    def warnings(self) -> list[Message]:
        return [_REPEATING] if self._idle_turns >= MAX_IDLE_TURNS // 2 else []

    def note(self, calls: Sequence[Call], results: Sequence[HistoryEntry]) -> None:
        """Take in a turn, and raise `ProblemError` if it is one idle turn too many."""
        texts = {result.call_id: result.text for result in results}
        turn = {hash((call.name, json.dumps(call.arguments, sort_keys=True), texts[call.call_id])) for call in calls}
        self._idle_turns = self._idle_turns + 1 if turn <= self._seen else 0
        self._seen |= turn
        if self._idle_turns >= MAX_IDLE_TURNS:
            detail = f"The model kept calling {calls[0].name[:100]} with the same arguments and the same result."
            raise ProblemError(problems.no_progress(detail))
