"""A Task as a pytest file, whose scripted model takes the same turns and whose calls get the same results.

All outside text goes into the file through `repr`, and none into a name or a comment, so it cannot become code.
"""

import keyword
from collections.abc import Iterator
from typing import Any

from duale_tui.journal.tasks import StoredTask
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.events import ExecutorEnding, TaskFailed, TaskStopped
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
INSTRUCTION = {instruction}


async def replay():
{preparation}    script = {{
{script}
    }}
    async with create_sdk(model=ScriptedModel(script), tools=TOOLS, approve=lambda request: True) as sdk:
        response = await ask(INSTRUCTION, {options}sdk=sdk)
{ending}
    return response


def test_the_recorded_task():
    response = asyncio.run(replay())
    assert response.status == {status}
    outcomes = [(each.name, each.outcome) for each in response.tool_calls if each.name != "delegate"]
    assert sorted(outcomes) == [
{outcomes}    ]
'''
_WHEN_COMPLETED = "        assert await response.model() == {}"
_WHEN_FAILED = """\
        with pytest.raises(TaskFailedError) as failure:
            await response.model()
        assert failure.value.problem.error_code == {}"""
_WHEN_STOPPED = """\
        await stopped_here.until_reached()
        await response.stop({})
        with pytest.raises(TaskStoppedError):
            await response.model()"""


def as_test(task: StoredTask) -> str:
    state, request, instruction = task.state, task.request, task.words
    if not capabilities_of(state.origin).full_trace:
        raise UsageError("Duale AI does not report a Task's model turns, so only a mock or local Task can be replayed.")
    if state.outcome is None or request is None or instruction is None:
        raise UsageError("Only a Task that has ended, and whose request is in the journal, can become a test.")
    if state.trace.truncated:
        raise UsageError("This Task's trace is too large to have been kept whole, so it cannot be replayed.")
    writer = _ScriptWriter(instruction)
    main = next((span for span in state.trace.roots if isinstance(span, Executor)), None)
    writer.add("INSTRUCTION", main, _last_turn(state))
    match state.outcome:
        case TaskFailed(data=problem):
            ending, error = _WHEN_FAILED.format(repr(problem.error_code)), ["TaskFailedError"]
            writer.names.add("fail")
        case TaskStopped(reason=reason):
            ending, error = _WHEN_STOPPED.format(repr(reason[:200].strip() or "Stopped")), ["TaskStoppedError"]
            writer.names.add("Gate")
        case _:
            ending, error = _WHEN_COMPLETED.format(repr(state.answer)), []
    is_stopped = isinstance(state.outcome, TaskStopped)
    outcomes = "".join(f"        {each!r},\n" for each in sorted(writer.outcomes))
    return _FILE.format(
        pytest="import pytest\n\n" if error else "",
        names=", ".join([*error, "ask", "create_sdk"]),
        testing_names=", ".join(sorted(writer.names)),
        instruction=repr(instruction),
        preparation="    stopped_here = Gate()\n" if is_stopped else "",
        script="\n".join(writer.lines),
        options=_options(request),
        ending=ending,
        status=repr(str(task.status)),
        outcomes=outcomes,
    )


def _last_turn(state: TaskState) -> str:
    if isinstance(state.outcome, TaskFailed):
        return f"fail({state.outcome.data.error_code!r}, {state.outcome.data.detail!r})"
    return "stopped_here" if isinstance(state.outcome, TaskStopped) else repr(state.answer)


def _options(request: TaskRequest) -> str:
    form = request.response_format
    if isinstance(form, SchemaFormat):
        return f"response_format={form.model_dump(exclude_none=True)!r}, "
    return f"response_format={form!r}, " if form else ""


class _ScriptWriter:
    def __init__(self, instruction: str) -> None:
        self.lines: list[str] = []
        self.names = {"ScriptedModel"}
        """Those that the script uses, of `duale_tui.testing`."""
        self.outcomes: list[tuple[str, str]] = []
        self._keys = {instruction}
        self._delegated: list[tuple[str, Executor]] = []

    def add(self, key: str, executor: Executor | None, last_turn: str) -> None:
        """Write an Executor's turns under the expression `key`, then those of the work that it delegated."""
        turns = [self._turn(text, calls) for text, calls in _turns_with_calls(executor)]
        self.lines += [f"        {key}: [", *(f"            {turn}," for turn in [*turns, last_turn]), "        ],"]
        delegated, self._delegated = self._delegated, []
        for objective, work in delegated:
            if work.ending is ExecutorEnding.DONE:
                self.add(repr(objective), work, repr(work.result))
            else:
                self.names.add("fail")
                self.add(repr(objective), work, f"fail(detail={work.result or 'It did not finish.'!r})")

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
        result = [repr(made.result)]
        if outcome != "succeeded":
            result.append(f"outcome={'timed out' if made.timed_out else outcome!r}")
        if made.read_only is not False:  # in an older record it is None, and all calls ran together
            result.append("read_only=True")
        return f"{_call_text(made.name, made.arguments)}.gives({', '.join(result)})"

    def _unused_key(self, objective: str) -> str:
        """A script has one list of turns for an objective, and two pieces of work with the same may have differed."""
        key, number = objective, 1
        while key in self._keys:
            number += 1
            key = f"{objective} ({number})"
        self._keys.add(key)
        return key


def _turns_with_calls(executor: Executor | None) -> Iterator[tuple[str, list[ToolCall]]]:
    """Calls that the application made for the model are no part of its turns."""
    turns: list[tuple[str, list[ToolCall]]] = []
    for span in executor.children if executor else ():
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
