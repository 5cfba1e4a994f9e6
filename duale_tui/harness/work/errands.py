"""Work that the harness does for the main work unasked. It shows in the trace as calls that the application made."""

from collections.abc import Sequence
from typing import Any

from duale_tui.harness.history import MAIN_WORK
from duale_tui.harness.models.model import Call
from duale_tui.harness.tools.built_in import DELEGATE
from duale_tui.harness.work.assignment import Assignment
from duale_tui.harness.work.calls import identified, report_call, report_result
from duale_tui.harness.work.executor import ExecutorRun
from duale_tui.harness.work.turns import Compose, TurnRun
from duale_tui.sdk.errors import ProblemError
from duale_tui.sdk.events import ExecutorEnding, Source, ToolCallOutcome
from duale_tui.sdk.tools import ToolResult

_FAULTS_OF_ONE_REPLY = ("LLM_NO_PROGRESS", "MODEL_REPLY_CUT_OFF", "CONTENT_FILTERED")
"""After these the Task may still be answered. Any other problem would only come again."""


class Errand:
    """It is reported as started when it is made. Nothing of it enters the history."""

    def __init__(self, work: Assignment, tool: str, arguments: dict[str, Any]) -> None:
        self._work = work
        self._call = identified(Call(tool, arguments, by_application=True))
        report_call(work, self._call, MAIN_WORK, read_only=True)

    def end(
        self, result: str, sources: Sequence[Source] = (), outcome: ToolCallOutcome = ToolCallOutcome.SUCCEEDED
    ) -> None:
        report_result(self._work, self._call, ToolResult(outcome=outcome, output=result, sources=tuple(sources)))


class DelegatedErrand(Errand):
    """Delegated work of one model turn, with no Tools."""

    def __init__(self, work: Assignment, name: str, objective: str) -> None:
        super().__init__(work, DELEGATE.name, {"name": name, "objective": objective})
        self._executor = ExecutorRun(work, f"work_{self._call.call_id}")
        self._executor.report_start(name, self._call)

    async def ask(self, compose: Compose, max_characters: int) -> str | None:
        """Return what the model wrote, and then call `end`. With None, nothing usable came in time and it has ended."""
        turn = TurnRun(self._work, self._executor.span_id, compose, max_characters=max_characters)
        try:
            reply = await turn.ask_until_cutoff()
        except ProblemError as error:
            self._end_work(turn, ExecutorEnding.FAILED, str(error))
            self.end(f"The delegated work failed. {error}", outcome=ToolCallOutcome.FAILED)
            if error.problem.error_code in _FAULTS_OF_ONE_REPLY:
                return None
            raise
        if reply is None:
            self._end_work(turn, ExecutorEnding.CUT_SHORT, "")
            self.end("The delegated work was cut short by the deadline.", outcome=ToolCallOutcome.BLOCKED)
            return None
        self._end_work(turn, ExecutorEnding.DONE, reply.text)
        return reply.text

    def _end_work(self, turn: TurnRun, ending: ExecutorEnding, result: str) -> None:
        turn.trace(1)
        self._executor.report_end(ending, result)
