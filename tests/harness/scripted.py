"""A model and Tools that do what a test says, and a harness that runs them.

A script maps an instruction, or the objective of delegated work, to the model's turns for it:

    gate = Gate()
    model = ScriptedModel({
        "Order it": [call("lookup", part="6204"), "Ordered."],          # a Tool Call, then the answer
        "Compare": [[delegate("A"), delegate("B")], "B is cheaper."],   # two calls in one turn
        "Slowly": [Say("Half ", gate, "and the rest.")],                # streams, and waits for gate.open()
    })
    async with scripted_harness(model, tools=[tool("lookup", "In stock")]) as harness: ...

A turn is one of:

    a string               streamed word by word, and returned as the reply
    a Call, or a list      Tool Calls
    Say(*parts, calls=())  strings are streamed, a Gate is waited for, and RESTART withdraws the preview
    a Reply                returned as it is, with nothing streamed
    an exception           raised
    an async function      called with (turn, output); it returns any of these

Each run of an instruction starts at its first turn, and the last turn repeats. An instruction that is not in the
script gets `default`. Every turn reports one provider request, with USAGE. `model.turns` holds each Turn that the
model was given, and `model.turns_for(instruction)` those of one instruction.
"""

import re
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio

from duale_tui.harness.backend import open_harness
from duale_tui.harness.models.model import Call, Reply
from duale_tui.harness.tools.tool import Tool
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.events import ProviderRequest, ToolCallOutcome, Usage
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.tools import ToolDefinition, ToolResult

USAGE = Usage(input_tokens=10, output_tokens=1)
RESTART = object()


class Gate:
    """Holds whoever reaches it until it is opened. `reached` and `waiting` count them."""

    def __init__(self):
        self.reached = 0
        self.waiting = 0
        self._opened = anyio.Event()

    def open(self):
        self._opened.set()

    async def wait(self):
        self.reached += 1
        self.waiting += 1
        try:
            await self._opened.wait()
        finally:
            self.waiting -= 1


class Say:
    def __init__(self, *parts, calls=()):
        self.parts, self.calls = parts, tuple(calls)


def call(name, /, **arguments):
    return Call(name, arguments)


def delegate(objective, **arguments):
    return call("delegate", objective=objective, **arguments)


def instruction_of(turn):
    return next(message.text for message in reversed(turn.messages) if message.role == "instruction")


class ScriptedModel:
    def __init__(self, script=None, *, default=("Done.",), room=30_000):
        self.script = dict(script or {})
        self.default = default
        self._room = room
        self.turns = []
        self._turns_taken = {}

    def turns_for(self, instruction):
        return [turn for turn in self.turns if instruction_of(turn) == instruction]

    async def room(self, turn):
        return self._room

    async def check(self):
        return []

    async def reply(self, turn, output):
        self.turns.append(turn)
        steps = self.script.get(instruction_of(turn), self.default)
        step = steps[min(self._number(turn), len(steps) - 1)]
        output.record(ProviderRequest(seconds=0.1, usage=USAGE))
        return await self._play(await step(turn, output) if callable(step) else step, output)

    def _number(self, turn):
        """Counted by the last Tool Call in the context, since older turns may have been left out of it."""
        asked = max(place for place, message in enumerate(turn.messages) if message.role == "instruction")
        own = turn.messages[asked:]
        call_ids = [
            message.calls[0].call_id for message in own if message.calls and not message.calls[0].by_application
        ]
        for earlier, call_id in zip([None, *call_ids], call_ids, strict=False):
            self._turns_taken.setdefault(call_id, self._turns_taken.get(earlier, 0) + 1)
        rejected_answers = sum(message.role == "reply" and not message.calls for message in own)
        return (self._turns_taken[call_ids[-1]] if call_ids else 0) + rejected_answers

    async def _play(self, step, output):
        match step:
            case Reply():
                return step
            case BaseException():
                raise step
            case Call():
                return Reply(calls=(step,))
            case list():
                return Reply(calls=tuple(step))
            case str():
                step = Say(*re.findall(r"\S+\s*|\s+", step))
        text = ""
        for part in step.parts:
            if part is RESTART:
                output.restart()
                text = ""
            elif isinstance(part, Gate):
                await part.wait()
            else:
                output.write(part)
                text += part
        return Reply(text, step.calls)


def tool(name, result="ok", *, gate=None, timeout=3600.0, parameters=None, invocations=None, read_only=True):
    """A Tool that waits for `gate`, then gives `result`: output, a ToolResult, or an exception to raise."""

    async def run(invocation):
        if invocations is not None:
            invocations.append(invocation)
        if gate:
            await gate.wait()
        if isinstance(result, BaseException):
            raise result
        return (
            result if isinstance(result, ToolResult) else ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=result)
        )

    parameters = parameters or {"type": "object"}
    return Tool(
        ToolDefinition(
            name=name, description=name, parameters=parameters, timeout_seconds=timeout, read_only=read_only
        ),
        run,
    )


@dataclass
class ScriptedLibrary:
    """Stands in for the Library, and offers the test's Tools in place of its own."""

    offered: list = field(default_factory=list)
    denied: set = field(default_factory=set)
    library: None = None

    async def tools(self, attachments=(), *, attachments_only=False):
        return self.offered

    async def check(self):
        return []

    def summary(self):
        return "Library: scripted"

    def permits(self, document):
        return document not in self.denied

    async def check_attachment(self, file, **_):
        pass

    async def describe(self, attachments, *, attachments_only):
        return "The Library is scripted."

    async def check_quotations(self, answer, attachments, *, attachments_only, sources, asked):
        return None


@asynccontextmanager
async def scripted_harness(
    model, *, tools=(), data_dir=None, clock=None, identity="default", library=None, pace=0.0, origin=None, **options
):
    async with open_harness(
        origin=origin or Origin(backend="mock", identity=identity),
        data_dir=data_dir,
        model=model,
        library=library or ScriptedLibrary(list(tools)),
        clock=clock or SystemClock(),
        pace=pace,
        **options,
    ) as harness:
        yield harness
