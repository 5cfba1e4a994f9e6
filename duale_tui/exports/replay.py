"""A Task as a pytest file, whose scripted model takes the same turns and whose calls get the same results.

All outside text goes into the file through `repr`, and none into a name or a comment, so it cannot become code.
"""

import keyword
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import Any

from duale_tui.journal.tasks import StoredTask
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.events import ExecutorEnding, Outcome, TaskCompleted, TaskFailed, ToolCallOutcome
from duale_tui.sdk.requests import SchemaFormat, TaskRequest
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.trace import Executor, ModelTurn, ToolCall

_FILE = '''\
"""A recorded Task, replayed. Its calls get the results that they got then, so nothing real is run.

Put your own Tools in TOOLS to have them called instead, and change the assertions to what should have happened.
"""

import asyncio

{pytest}from duale_tui import {names}
from duale_tui.testing import {testing_names}

TOOLS = []
{approver}

async def replay():
{gates}    script = {{
{script}
    }}
    async with create_sdk(model=ScriptedModel(script), tools=TOOLS, approve=approve) as sdk:
{steps}
    return response


def test_the_recorded_task():
    response = asyncio.run(replay())
    assert response.status == {status}
    outcomes = [(each.name, each.outcome) for each in response.tool_calls if each.name != "delegate"]
    assert sorted(outcomes) == [
{outcomes}    ]
'''

_APPROVING_ALL = """

def approve(request):
    return True
"""
_APPROVING_AS_THEN = """# A Tool that had a call Blocked is approved only with the arguments that it did run with.
RAN_WITH = {!r}


def approve(request):
    given = {{name: value for name, value in request.arguments.items() if name not in request.defaults}}
    return request.name not in RAN_WITH or given in RAN_WITH[request.name]
"""


def as_test(lineage: Sequence[StoredTask]) -> str:
    """Replay the last Task. The others are its ancestors, oldest first, which are replayed as it found them."""
    task = lineage[-1]
    if not capabilities_of(task.state.origin).full_trace:
        raise UsageError("Duale AI does not report a Task's model turns, so only a mock or local Task can be replayed.")
    if task.state.outcome is None or task.request is None:
        raise UsageError("Only a Task that has ended, and whose request is in the journal, can become a test.")
    if any(each.state.trace.truncated for each in lineage):
        raise UsageError("This Task's trace is too large to have been kept whole, so it cannot be replayed.")
    writer = _TestWriter()
    for each, branch in zip_longest(lineage, lineage[1:]):
        if each.request:
            writer.add_task(each.request, each.state, until=branch.state.submitted_at if branch else None)
    return _FILE.format(
        pytest="import pytest\n\n" if writer.errors else "",
        names=", ".join([*sorted(writer.errors), "ask", "create_sdk"]),
        testing_names=", ".join(sorted(writer.names)),
        approver=_approver(writer.calls),
        gates="".join(f"    {gate} = Gate()\n" for gate in writer.gates),
        script="\n".join(writer.script),
        steps="\n".join(f"        {step}" for step in writer.steps),
        status=repr(str(task.status)),
        outcomes="".join(f"        {each!r},\n" for each in sorted(writer.outcomes)),
    )


def _approver(calls: Sequence[ToolCall]) -> str:
    """A call that someone refused must not run once the real Tool is put in."""
    blocked = [(each.name, each.arguments) for each in calls if each.outcome is ToolCallOutcome.BLOCKED]
    ran_with: dict[str, list[dict[str, Any]]] = {name: [] for name, _ in blocked}
    for each in calls:
        if each.name in ran_with and (each.name, each.arguments) not in blocked:
            ran_with[each.name].append(each.arguments)
    return _APPROVING_AS_THEN.format(ran_with) if ran_with else _APPROVING_ALL


def _arguments(instruction: str, request: TaskRequest) -> str:
    form = request.response_format
    written = form.model_dump(exclude_none=True) if isinstance(form, SchemaFormat) else form
    return f"{instruction!r}, response_format={written!r}" if written else repr(instruction)


class _TestWriter:
    def __init__(self) -> None:
        self.script: list[str] = []
        self.steps: list[str] = []
        """The lines that start each Task and wait for it."""
        self.gates: list[str] = []
        self.names = {"ScriptedModel"}
        """Those that the file uses, of `duale_tui.testing`."""
        self.errors: set[str] = set()
        self.outcomes: list[tuple[str, str]] = []
        """Of the calls of the Task that was added last."""
        self.calls: list[ToolCall] = []
        """Of all the Tasks."""
        self._keys: set[str] = set()
        self._delegated: list[tuple[str, Executor]] = []

    def add_task(self, request: TaskRequest, state: TaskState, until: datetime | None) -> None:
        """Write a Task that continues the one before. With `until`, it goes only as far as it had got by then."""
        instruction = self._unused_key(request.instruction)
        arguments = _arguments(instruction, request)
        if not self.steps:
            self.steps.append(f"response = await ask({arguments}, sdk=sdk)")
        else:
            method = "next" if request.replies_to is None else "reply"
            self.steps.append(f"response = await response.{method}({arguments})")
        outcome = state.outcome
        if outcome and until and outcome.timestamp > until:
            outcome = None
        last_turn = self._end(outcome)
        main = next((span for span in state.trace.roots if isinstance(span, Executor)), None)
        self.outcomes = []
        self._add_turns(instruction, main, last_turn, until)

    def _end(self, outcome: Outcome | None) -> str:
        """Write the steps that bring a Task to this outcome, and return the last turn of its script."""
        if isinstance(outcome, TaskCompleted):
            self.steps.append(f"assert await response.model() == {outcome.result.text!r}")
            return repr(outcome.result.text)
        if isinstance(outcome, TaskFailed):
            self.names.add("fail")
            self._expect("TaskFailedError")
            self.steps.append(f"assert ended.value.problem.error_code == {outcome.data.error_code!r}")
            return f"fail({outcome.data.error_code!r}, {outcome.data.detail!r})"
        gate = f"held_{len(self.gates) + 1}"
        self.names.add("Gate")
        self.gates.append(gate)
        self.steps.append(f"await {gate}.until_reached()")
        if outcome:
            self.steps.append(f"await response.stop({outcome.reason[:200].strip() or 'Stopped'!r})")
            self._expect("TaskStoppedError")
        return gate

    def _expect(self, error: str) -> None:
        self.errors.add(error)
        self.steps += [f"with pytest.raises({error}) as ended:", "    await response.model()"]

    def _add_turns(self, key: str, executor: Executor | None, last_turn: str, until: datetime | None = None) -> None:
        """Write an Executor's turns under `key`, then those of the work that it delegated."""
        turns = [self._turn(text, calls) for text, calls in _turns_with_calls(executor, until)]
        self.script += [f"        {key!r}: [", *(f"            {turn}," for turn in [*turns, last_turn]), "        ],"]
        delegated, self._delegated = self._delegated, []
        for objective, work in delegated:
            if work.ending is ExecutorEnding.DONE:
                self._add_turns(objective, work, repr(work.result))
            else:
                self.names.add("fail")
                self._add_turns(objective, work, f"fail(detail={work.result or 'It did not finish.'!r})")

    def _turn(self, text: str, calls: list[ToolCall]) -> str:
        written = [self._call(each) for each in calls]
        listed = "[" + "".join(f"\n                {each}," for each in written) + "\n            ]"
        if text.strip():
            self.names.add("Say")
            return f"Say({text!r}, calls={listed})"
        return written[0] if len(written) == 1 else listed

    def _call(self, made: ToolCall) -> str:
        self.names.add("call")
        work = next((child for child in made.children if isinstance(child, Executor)), None)
        if work:
            objective = self._unused_key(work.objective)
            self._delegated.append((objective, work))
            return _call_text(made.name, made.arguments | {"objective": objective})
        if made.name == "delegate" and not made.hosted:  # it was refused, as it will be again
            return _call_text(made.name, made.arguments)
        outcome = str(made.outcome or "unknown")
        self.outcomes.append((made.name, outcome))
        self.calls.append(made)
        result = [repr(made.result)]
        if outcome != "succeeded":
            result.append(f"outcome={'timed out' if made.timed_out else outcome!r}")
        if made.read_only is not False:  # in an older record it is None, and all calls ran together
            result.append("read_only=True")
        return f"{_call_text(made.name, made.arguments)}.gives({', '.join(result)})"

    def _unused_key(self, objective: str) -> str:
        """A script has one list of turns for each text, and two pieces of work with the same text may have differed."""
        key, number = objective, 1
        while key in self._keys:
            number += 1
            key = f"{objective} ({number})"
        self._keys.add(key)
        return key


def _turns_with_calls(executor: Executor | None, until: datetime | None) -> Iterator[tuple[str, list[ToolCall]]]:
    """Calls that the application made for the model are no part of its turns."""
    turns: list[tuple[str, list[ToolCall]]] = []
    for span in executor.children if executor else ():
        if until and span.started_at > until:
            break
        if isinstance(span, ModelTurn):
            turns.append((span.result, []))
        elif isinstance(span, ToolCall) and turns and not span.by_application:
            turns[-1][1].append(span)
    return (turn for turn in turns if turn[1])


def _call_text(name: str, arguments: dict[str, Any]) -> str:
    if all(
        key.isascii() and key.isidentifier() and not keyword.iskeyword(key) and "__" not in key for key in arguments
    ):
        return f"call({', '.join([repr(name), *(f'{key}={value!r}' for key, value in arguments.items())])})"
    return f"call({name!r}, **{arguments!r})"
