"""A model that does what a script says. Applications' tests, the scenarios and our own tests are written for it.

A script maps an instruction, or the objective of delegated work, to the model's turns for it. The model keeps no
place in a script: it counts its own replies in the messages that it is given. So any number of Tasks can follow one
script at once, and each starts at its first turn.

A call can carry its own result. The model then also offers a Tool of that name, which gives it.
"""

import inspect
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from itertools import takewhile
from typing import Any, Literal, Protocol, TypeAlias, cast

import anyio
from pydantic_core import PydanticSerializationError, to_jsonable_python

from duale_tui.harness.models.model import Call, Message, Reply, Turn, TurnOutput
from duale_tui.harness.tools.tool import Invocation, Tool
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.errors import DualeError, ProblemError, RefusedError, ToolError, UsageError
from duale_tui.sdk.events import ProviderRequest, ToolCallOutcome, Usage
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import SchemaFormat, TaskRequest
from duale_tui.sdk.tools import ToolDefinition, ToolResult, as_output

USAGE = Usage(input_tokens=10, output_tokens=1)
"""What each turn reports."""
MAX_QUOTED = 2_000

_TOOL_SECONDS = 3600
_NO_TURN = object()
_OUTCOMES = ("succeeded", "failed", "unknown", "blocked", "timed out")


class Restart(Enum):
    RESTART = "RESTART"


RESTART = Restart.RESTART
"""In a `Say`, withdraws the preview so far."""


class Wait(Protocol):
    async def wait(self) -> None: ...


class GateNotReachedError(DualeError, TimeoutError):
    """No model turn or Tool came to a Gate in time."""


class Gate:
    """Holds whoever reaches it until it is opened. `reached` counts those who came, and `waiting` those it holds."""

    def __init__(self) -> None:
        self.reached = 0
        self.waiting = 0
        self._opened, self._was_reached = anyio.Event(), anyio.Event()

    def open(self) -> None:
        self._opened.set()

    async def wait(self) -> None:
        self.reached += 1
        self.waiting += 1
        self._was_reached.set()
        try:
            await self._opened.wait()
        finally:
            self.waiting -= 1

    async def until_reached(self, seconds: float = 10) -> None:
        """Wait until something is held here. Raise `TimeoutError`, and so fail the test, if nothing ever is."""
        with anyio.move_on_after(seconds):
            return await self._was_reached.wait()
        raise GateNotReachedError(f"Nothing reached the Gate in {seconds:g} seconds.")


@dataclass(frozen=True, slots=True)
class ScriptedCall:
    name: str
    arguments: dict[str, Any]
    result: ToolResult | None = None
    after: Wait | None = None
    read_only: bool = False

    def gives(
        self,
        output: object = "",
        *,
        outcome: Literal["succeeded", "failed", "unknown", "blocked", "timed out"] = "succeeded",
        after: Wait | None = None,
        read_only: bool = False,
    ) -> "ScriptedCall":
        """Give the call this result, in place of a Tool. A Tool of the application's own with that name still wins."""
        if outcome not in _OUTCOMES:
            raise UsageError(f"An outcome is one of: {', '.join(_OUTCOMES)}.")
        is_late = outcome == "timed out"
        ended_as = ToolCallOutcome("unknown" if is_late else outcome)
        result = ToolResult(outcome=ended_as, output=as_output(_json_form(output)), timed_out=is_late)
        return replace(self, result=result, after=after, read_only=read_only)


def call(name: str, /, **arguments: Any) -> ScriptedCall:
    if not isinstance(name, str):
        raise UsageError('call() takes the name of a Tool, as in call("refund", order=7).')
    return ScriptedCall(name, _json_form(arguments))


def delegate(objective: str, **arguments: Any) -> ScriptedCall:
    """Hand work to a new Executor, whose turns are in the script under `objective`."""
    return call("delegate", objective=objective, **arguments)


class Say:
    """One turn, part by part: text is streamed, a `Gate` is waited for, and `RESTART` withdraws the preview.

    The reply is the text since the last `RESTART`, unless `answer` gives another.
    """

    def __init__(
        self, *parts: str | Wait | Restart, calls: Sequence[ScriptedCall | Call] = (), answer: str | None = None
    ) -> None:
        self.parts, self.calls, self.answer = parts, tuple(calls), answer


def fail(error_code: str = "INTERNAL_ERROR", detail: str = "The script failed it.") -> ProblemError:
    """A turn that fails the Task, or the delegated work that it is in."""
    return ProblemError(Problem(title="Scripted failure", status=500, error_code=error_code, detail=detail))


def refuse(status: int = 429, error_code: str = "RATE_LIMIT_EXCEEDED") -> RefusedError:
    """Before an instruction's turns, refuses one request, which starts no Task. With no turns, refuses them all."""
    detail = "The script refused the request."
    return RefusedError(Problem(title="Scripted refusal", status=status, error_code=error_code, detail=detail))


ScriptedTurn: TypeAlias = object
"""One turn, but for a `Gate`, which holds back the turn that follows it.

It is text, a call, a list of calls, a `Say`, a `Reply` or an exception. A function is given the turn and its output,
and returns any of those. Any other value is a typed answer.
"""


def instruction_of(turn: Turn) -> str:
    return next(message.text for message in reversed(turn.messages) if message.role == "instruction")


class ScriptedModel:
    """`turns` holds all that it was sent.

    A key of `script` is an instruction, or a pattern to search for in one. Any other instruction gets the turns of
    `default`. With `repeats`, the last turn is taken as often as needed. Otherwise the Task fails when they run out.
    With `loses_stops`, a Stop is accepted and has no effect on the Task. `room` is its context, in tokens.
    """

    def __init__(
        self,
        script: Mapping[Any, Sequence[ScriptedTurn]] | None = None,
        *,
        default: Sequence[ScriptedTurn] = (),
        repeats: bool = False,
        loses_stops: bool = False,
        room: int = 1_000_000,
    ) -> None:
        self.script: dict[str | re.Pattern[str], Sequence[ScriptedTurn]] = dict(script or {})
        self.default = default
        self.loses_stops = loses_stops
        self.turns: list[Turn] = []
        self.usage: Usage | None = USAGE
        """What each of its turns reports having spent."""
        self._repeats, self._room = repeats, room
        self._turns_taken: dict[str | None, int] = {}
        """By the ID of the first call of the latest of them."""
        self._unanswered: defaultdict[str, list[ScriptedCall]] = defaultdict(list)
        self._ran_out: list[Problem] = []
        self._requests: Counter[str] = Counter()
        for instruction, steps in self.script.items():
            if not isinstance(steps, list | tuple):
                raise UsageError(f"The script needs a list of turns for {instruction!r}, even for one turn.")
        if any(step is Gate for steps in (*self.script.values(), default) for step in steps):
            raise UsageError("The script has the class Gate. Make one with Gate().")

    def turns_for(self, instruction: str) -> list[Turn]:
        return [turn for turn in self.turns if instruction_of(turn) == instruction]

    def admit(self, request: TaskRequest) -> None:
        """Raise `RefusedError` if the script refuses the request."""
        steps = self._steps_for(request.instruction)
        refusals = _leading_refusals(steps)
        earlier = self._requests[request.instruction]
        self._requests[request.instruction] += 1
        if earlier < len(refusals):
            raise RefusedError(refusals[earlier].problem)
        if refusals and len(refusals) == len(steps):
            raise RefusedError(refusals[-1].problem)

    # As a model.

    async def room(self, turn: Turn) -> int:
        return self._room

    async def check(self) -> list[Finding]:
        return []

    async def reply(self, turn: Turn, output: TurnOutput) -> Reply:
        self.turns.append(turn)
        gates, step = self._next_turn(turn)
        for gate in gates:
            await gate.wait()
        if step is _NO_TURN:
            raise self._run_out(turn)
        output.record(ProviderRequest(seconds=0.1, usage=self.usage))
        if callable(step):
            step = await _returned_by(step, turn, output)
        return await self._play(step, turn, output)

    def _steps_for(self, instruction: str) -> Sequence[ScriptedTurn]:
        if instruction in self.script:
            return self.script[instruction]
        for key, steps in self.script.items():
            if isinstance(key, re.Pattern) and key.search(instruction):
                return steps
        return self.default

    def _next_turn(self, turn: Turn) -> tuple[list[Gate], ScriptedTurn]:
        # Delegated work hands back its failure as a result, where a test could overlook it.
        for problem in self._ran_out:
            if any(problem.detail in message.text for message in since_instruction(turn)):
                raise ProblemError(problem)
        steps = self._steps_for(instruction_of(turn))
        turns = _gated(steps[len(_leading_refusals(steps)) :])
        taken = self._count_turns(turn)
        left = turns[taken:] or (turns[-1:] if self._repeats else [])
        if not turn.tools:  # the work was cut short, and only the answer is wanted
            left = [each for each in left if not _calls_in(each[1])] or left
        return left[0] if left else ([], _NO_TURN)

    def _count_turns(self, turn: Turn) -> int:
        """Counted by the last Tool Call in the context, since older turns may have been left out of it."""
        replies = [message for message in since_instruction(turn) if message.role == "reply"]
        last = None
        for reply in replies:
            if reply.calls and not reply.calls[0].by_application:
                self._turns_taken.setdefault(reply.calls[0].call_id, self._turns_taken.get(last, 0) + 1)
                last = reply.calls[0].call_id
        rejected_answers = sum(not reply.calls for reply in replies)
        return self._turns_taken.get(last, 0) + rejected_answers

    def _run_out(self, turn: Turn) -> ProblemError:
        instruction, last = instruction_of(turn), turn.messages[-1]
        detail = f"The script has no turn {self._count_turns(turn) + 1} for {instruction[:MAX_QUOTED]!r}."
        if last.role != "instruction":
            detail += f" The model had just been sent the {last.role} {last.text[:MAX_QUOTED]!r}."
        if not self._steps_for(instruction):
            detail += f" It has turns for: {', '.join(map(repr, self.script))[:MAX_QUOTED] or 'nothing'}."
        advice = "Add that turn to the script."
        problem = Problem(title="Script ran out", status=500, error_code="SCRIPT_RAN_OUT", detail=detail, advice=advice)
        if turn.depth:
            self._ran_out.append(problem)
        return ProblemError(problem)

    async def _play(self, step: ScriptedTurn, turn: Turn, output: TurnOutput) -> Reply:
        calls = _calls_in(step)
        match step:
            case Reply():
                return step
            case BaseException():
                raise step
            case Say():
                streamed = await _stream(step.parts, output)
                text = streamed if step.answer is None else step.answer
            case str() if not _wants_a_value(turn) or step.lstrip().startswith("{"):
                text = await _stream(re.findall(r"\S+\s*|\s+", step), output)
            case _:
                text = "" if calls else _typed_answer(step, turn)
        for each in reversed(calls):
            if isinstance(each, ScriptedCall) and each.result:
                self._unanswered[each.name].append(each)
        return Reply(text, tuple(each if isinstance(each, Call) else Call(each.name, each.arguments) for each in calls))

    # As a source of Tools.

    async def tools(self) -> Sequence[Tool]:
        read_only: dict[str, bool] = {}
        for each in self._calls_with_results():
            read_only[each.name] = each.read_only and read_only.get(each.name, True)
        return [self._stand_in(name, is_read_only) for name, is_read_only in read_only.items()]

    def _calls_with_results(self) -> Iterator[ScriptedCall]:
        for steps in (*self.script.values(), self.default):
            for step in steps:
                yield from (each for each in _calls_in(step) if isinstance(each, ScriptedCall) and each.result)

    def _stand_in(self, name: str, read_only: bool) -> Tool:
        async def run(invocation: Invocation) -> ToolResult:
            # The latest first, since an earlier one may have been Blocked before it got here.
            waiting = self._unanswered[name]
            for place in reversed(range(len(waiting))):
                if waiting[place].arguments == invocation.arguments:
                    scripted = waiting.pop(place)
                    if scripted.after:
                        await scripted.after.wait()
                    assert scripted.result
                    return scripted.result
            raise ToolError(f"The script gives other calls of {name} a result, but not this one.")

        definition = ToolDefinition(
            name=name,
            description=name,
            parameters={"type": "object"},
            timeout_seconds=_TOOL_SECONDS,
            read_only=read_only,
        )
        return Tool(definition, run)


def _gated(steps: Sequence[ScriptedTurn]) -> list[tuple[list[Gate], ScriptedTurn]]:
    """Return each turn with the gates before it. Gates at the end hold back a turn that is not there."""
    turns: list[tuple[list[Gate], ScriptedTurn]] = []
    gates: list[Gate] = []
    for step in steps:
        if isinstance(step, Gate):
            gates.append(step)
        else:
            turns.append((gates, step))
            gates = []
    return [*turns, (gates, _NO_TURN)] if gates else turns


def _calls_in(step: object) -> Sequence[ScriptedCall | Call]:
    if isinstance(step, ScriptedCall | Call):
        return [step]
    if isinstance(step, Say):
        return step.calls
    is_list_of_calls = isinstance(step, list | tuple) and all(isinstance(each, ScriptedCall | Call) for each in step)
    return cast(Sequence[ScriptedCall | Call], step) if is_list_of_calls else ()


def _leading_refusals(steps: Sequence[ScriptedTurn]) -> list[RefusedError]:
    return cast(list[RefusedError], list(takewhile(lambda step: isinstance(step, RefusedError), steps)))


async def _returned_by(function: Callable[..., object], turn: Turn, output: TurnOutput) -> ScriptedTurn:
    try:
        returned = function(turn, output)
        return await returned if inspect.isawaitable(returned) else returned
    except AssertionError as error:  # the test's own, which must not be taken for a fault of the harness
        raise fail("SCRIPT_INVALID", f"An assertion in the script failed: {error}") from error


def _wants_a_value(turn: Turn) -> bool:
    return isinstance(turn.response_format, SchemaFormat) and turn.response_format.wraps_a_value


def _typed_answer(value: object, turn: Turn) -> str:
    try:
        data = _json_form(value)
    except UsageError as error:
        raise fail("SCRIPT_INVALID", str(error)) from None
    is_wrapped = isinstance(data, dict) and list(data) == ["value"]
    return json.dumps({"value": data} if _wants_a_value(turn) and not is_wrapped else data)


def _json_form(value: object) -> Any:
    try:
        return json.loads(json.dumps(value, default=partial(to_jsonable_python, by_alias=True)))
    except (PydanticSerializationError, TypeError) as error:
        raise UsageError(f"A script cannot hold {value!r:.200}, since it has no JSON form.") from error


def since_instruction(turn: Turn) -> Sequence[Message]:
    asked = max(place for place, message in enumerate(turn.messages) if message.role == "instruction")
    return turn.messages[asked + 1 :]


async def _stream(parts: Sequence[str | Wait | Restart], output: TurnOutput) -> str:
    text = ""
    for part in parts:
        if isinstance(part, Restart):
            output.restart()
            text = ""
        elif isinstance(part, str):
            output.write(part)
            text += part
        else:
            await part.wait()
    return text
