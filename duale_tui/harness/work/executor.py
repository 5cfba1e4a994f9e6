"""An Executor: model turns and their Tool Calls, until a reply needs no Tool or the work is cut short.

The main work's last turn writes the final answer. That turn, and any that repair the answer, are not traced or
inherited. Each is reported as an `AnswerTurnEnded`.
"""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

import anyio
import anyio.lowlevel

from duale_tui.harness import problems
from duale_tui.harness.history import MAIN_WORK, HistoryEntry
from duale_tui.harness.limits import (
    MAX_IDLE_TURNS,
    MAX_REASONING,
    MAX_REPAIRS,
    MAX_TRACED_RESULT,
    MAX_TURNS,
    clipped,
    storable_text,
)
from duale_tui.harness.models.model import Call, Message, Reply, Turn
from duale_tui.harness.tools.delegate import label_of
from duale_tui.harness.work.assignment import Assignment
from duale_tui.harness.work.calls import CallRound, identified, storable_provider
from duale_tui.harness.work.formats import FormatError, read_answer
from duale_tui.sdk.backend import ModelExchange
from duale_tui.sdk.errors import ProblemError
from duale_tui.sdk.events import (
    Answer,
    AnswerTurnEnded,
    ExecutorEnded,
    ExecutorEnding,
    ExecutorStarted,
    ModelRetrying,
    ModelTurnEnded,
    ProviderRequest,
    ToolCallOutcome,
)
from duale_tui.sdk.requests import is_prose
from duale_tui.sdk.tools import ToolResult
from duale_tui.text.schemas import nests_too_deeply

_CUT_SHORT = Message(
    "note", "No more Tools can be used. Write the final answer now from what was collected, and say what is missing."
)
_EMPTY = Message("note", "Your reply held no answer. No more Tools can be used: write the final answer now.")
_REPEATING = Message(
    "note", "You have made these Tool Calls before, with the same results. Try something else, or give your answer."
)


@dataclass(slots=True)
class Executor:
    """An Executor that is cancelled or raises is left open here, and closed with the Task's outcome."""

    work: Assignment
    span_id: str = MAIN_WORK
    depth: int = 0
    _answer_turns: int = 0

    def start_main_work(self) -> None:
        self.work.log.emit(ExecutorStarted(timestamp=self._now(), span_id=self.span_id, name="Main work"))

    async def call_for_model(self, call: Call) -> None:
        """Make a call of the application's own. The model reads it in its history, as if it had asked."""
        round_ = CallRound(self.work, self.span_id, self.depth, 0, self._delegate)
        calls = (identified(call),)
        self.work.log.record(HistoryEntry(role="reply", executor=self.span_id, text="", calls=calls))
        await round_.run(calls)

    async def answer(self) -> Answer:
        """Do the main work. Return an answer that fits the format, or raise `ProblemError`."""
        draft = await self._take_turns()
        self._end(ExecutorEnding.CUT_SHORT if draft is None else ExecutorEnding.DONE)
        return await self._repaired(draft or await self._ask_for_answer([_CUT_SHORT]))

    async def _repaired(self, draft: Reply) -> Answer:
        work, repairs = self.work, 0
        while True:
            text = "" if draft.calls else storable_text(draft.text)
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
                    rejected = Message("reply", clipped(text, work.context.characters // 3), provider=draft.provider)
                    request = [rejected, Message("note", advice)]
            if repairs == MAX_REPAIRS:
                raise ProblemError(problem)
            repairs += 1
            draft = await self._ask_for_answer(request)

    async def _ask_for_answer(self, request: Sequence[Message]) -> Reply:
        report = await self._begin_turn(request, with_tools=False)
        self.work.log.withdraw_preview()
        try:
            return await report.ask()
        finally:
            self._report_answer_turn(report)

    async def _delegate(self, call: Call) -> ToolResult:
        return await Executor(self.work, f"work_{call.call_id}", self.depth + 1)._run_delegated(call)

    async def _run_delegated(self, call: Call) -> ToolResult:
        objective = call.arguments["objective"]
        self.work.log.record(HistoryEntry(role="instruction", executor=self.span_id, text=objective))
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
            reply = await self._take_turns()
        except ProblemError as error:
            self._end(ExecutorEnding.FAILED, str(error))
            return ToolResult(outcome=ToolCallOutcome.FAILED, output=f"The delegated work failed. {error}")
        if reply is not None:
            self._end(ExecutorEnding.DONE, reply.text)
            return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=storable_text(reply.text))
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

    async def _take_turns(self) -> Reply | None:
        """Return the first reply that has no calls, or None if the work was cut short before one."""
        work, repeats = self.work, _RepeatDetector()
        for number in itertools.count(1):
            if work.out_of_time or number > MAX_TURNS + 1:
                break
            report = await self._begin_turn(repeats.warnings, with_tools=True)
            try:
                reply = await self._ask_until_cutoff(report)
            except ProblemError:
                self._trace_turn(number, report)
                raise
            if reply is None:
                self._trace_turn(number, report)
                break
            if not reply.calls:
                if self.depth:
                    self._trace_turn(number, report)
                else:
                    self._report_answer_turn(report)
                return reply
            if not self.depth:
                work.log.withdraw_preview()
            round_ = CallRound(work, self.span_id, self.depth, number, self._delegate)
            self._trace_turn(number, report)
            calls = await round_.checked(reply.calls)
            await work.stop_at_token_limit()
            provider = storable_provider(reply.provider)
            work.log.record(
                HistoryEntry(role="reply", executor=self.span_id, text=reply.text, calls=calls, provider=provider)
            )
            repeats.note(calls, await round_.run(calls))
        return None

    async def _begin_turn(self, closing: Sequence[Message], *, with_tools: bool) -> "_TurnReport":
        work, main = self.work, self.depth == 0
        await work.stop_at_token_limit()
        await work.size_context()
        turn = Turn(
            messages=await work.context.messages(self.span_id, closing),
            tools=work.definitions if with_tools else (),
            withheld_tools=() if with_tools else work.definitions,
            depth=self.depth,
            response_format=work.options.response_format if main else None,
            due=work.log.answer_due if main else work.cutoff,
            library=work.library_description,
        )
        return _TurnReport(work, turn, self._now())

    async def _ask_until_cutoff(self, report: "_TurnReport") -> Reply | None:
        """Return the model's reply, or None if the time for research ran out first."""
        scope = anyio.CancelScope()

        def cut() -> None:
            # Text from the main work is most likely the answer, which may go on past the deadline.
            if self.depth or not report.is_writing:
                scope.cancel()

        with scope, self.work.resources.alarms.at(self.work.cutoff, cut):
            return await report.ask()
        return None

    def _trace_turn(self, number: int, report: "_TurnReport") -> None:
        span_id = f"{self.span_id}.{number}"
        self.work.log.record_exchange(span_id, report.exchange())
        self.work.log.emit(
            ModelTurnEnded(
                timestamp=self._now(),
                span_id=span_id,
                parent_span_id=self.span_id,
                started_at=report.started_at,
                number=number,
                text=clipped(report.reply.text, MAX_TRACED_RESULT) if report.reply else "",
                requests=report.requests,
                reasoning=report.reasoning,
            )
        )

    def _report_answer_turn(self, report: "_TurnReport") -> None:
        self._answer_turns += 1
        turn_id = f"answer.{self._answer_turns}"
        self.work.log.record_exchange(turn_id, report.exchange())
        self.work.log.emit(
            AnswerTurnEnded(
                timestamp=self._now(),
                turn_id=turn_id,
                started_at=report.started_at,
                requests=report.requests,
                reasoning=report.reasoning,
            )
        )

    def _end(self, ending: ExecutorEnding, result: str = "") -> None:
        result = clipped(result, MAX_TRACED_RESULT)
        self.work.log.emit(ExecutorEnded(timestamp=self._now(), span_id=self.span_id, ending=ending, result=result))

    def _now(self) -> datetime:
        return self.work.resources.clock.now()


@dataclass(slots=True)
class _TurnReport:
    """One model turn, and the `TurnOutput` that the model reports it to. Only the main work's turns stream."""

    work: Assignment
    turn: Turn
    started_at: datetime
    reply: Reply | None = None
    is_writing: bool = False
    requests: list[ProviderRequest] = field(default_factory=list)
    _thoughts: list[str] = field(default_factory=list)
    _exchange: ModelExchange | None = None

    @property
    def reasoning(self) -> str:
        return clipped("".join(self._thoughts), MAX_REASONING)

    async def ask(self) -> Reply:
        await anyio.lowlevel.checkpoint_if_cancelled()
        if not self.turn.depth:
            self.work.log.begin_reasoning()
        self.reply = await self.work.model.reply(self.turn, self)
        return self.reply

    def exchange(self) -> ModelExchange:
        """Return what the model sent and received. One that uses no server is described by its turn and its reply."""
        if self._exchange:
            return self._exchange
        tools = [tool.model_dump(include={"name", "description", "parameters"}) for tool in self.turn.tools]
        request = {"messages": list(map(_described, self.turn.messages)), "tools": tools}
        reply = _described(Message("reply", self.reply.text, self.reply.calls)) if self.reply else None
        return ModelExchange(request, reply)

    def write(self, text: str) -> None:
        if text:
            self.is_writing = True
            options = self.work.options
            if options.response_stream and not self.turn.depth and is_prose(options.response_format):
                self.work.log.stream(text)

    def think(self, text: str) -> None:
        if text:
            self._thoughts.append(text)
            if self.work.options.response_stream is not False and not self.turn.depth:
                self.work.log.stream_reasoning(text)

    def restart(self) -> None:
        self.is_writing, self._thoughts = False, []
        if not self.turn.depth:
            self.work.log.withdraw_preview()
            self.work.log.withdraw_reasoning()

    def retrying(self, reason: str, attempt: int, retry_at: datetime) -> None:
        self.restart()  # a delta after the event would tell followers that the model is back
        now = self.work.resources.clock.now()
        self.work.log.emit(ModelRetrying(timestamp=now, reason=reason, attempt=attempt, retry_at=retry_at))

    def record(
        self, request: ProviderRequest, sent: dict[str, Any] | None = None, received: dict[str, Any] | None = None
    ) -> None:
        self.requests.append(request)
        if request.usage:
            self.work.tokens += request.usage.input_tokens + request.usage.output_tokens
        if sent is not None:
            self._exchange = ModelExchange(sent, None if nests_too_deeply(received) else received)


def _described(message: Message) -> dict[str, Any]:
    calls = [
        {"name": call.name, "arguments": call.arguments}
        for call in message.calls
        if not nests_too_deeply(call.arguments)
    ]
    files = [*message.attachments, *(image.name for image in message.images)]
    details = {"calls": calls, "outcome": message.outcome, "attachments": files}
    return {"role": message.role, "content": message.text, **{name: value for name, value in details.items() if value}}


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
