"""One Task that runs in this process, from its acceptance to its one outcome."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

import anyio
import anyio.lowlevel

from duale_tui.harness import problems
from duale_tui.harness.continuation import inherit
from duale_tui.harness.history import History, Stretch
from duale_tui.harness.limits import Patience, work_cutoff
from duale_tui.harness.log import TaskLog
from duale_tui.harness.models.model import Model
from duale_tui.harness.site import Site
from duale_tui.harness.tools.delegate import DELEGATE
from duale_tui.harness.tools.hosted import HostedCalls
from duale_tui.harness.tools.recall import Recall
from duale_tui.harness.tools.todo import TODO
from duale_tui.harness.tools.tool import Tool, ToolSource
from duale_tui.harness.work.assignment import Assignment
from duale_tui.harness.work.context import Context
from duale_tui.harness.work.executor import Executor
from duale_tui.harness.work.writing import write_answer
from duale_tui.sdk.errors import ProblemError, StorageError
from duale_tui.sdk.events import Answer, Notice, Outcome, TaskCompleted, TaskFailed, TaskStopped
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import TaskRequest, is_prose
from duale_tui.sdk.tools import ToolDefinition

logger = logging.getLogger(__name__)

CLOSING_REASON = "The application that ran this Task closed."


@dataclass(frozen=True, slots=True)
class Setup:
    """What a Task runs with: the harness's own model and Tools, or a scenario's."""

    model: Model
    tool_sources: Sequence[ToolSource]
    sdk_tools: Sequence[ToolDefinition] = ()
    patience: Patience = field(default_factory=Patience)
    loses_stops: bool = False
    search_first: bool = False
    token_limit: int | None = None


class TaskRun:
    def __init__(self, site: Site, setup: Setup, request: TaskRequest, submitted_at: datetime, log: TaskLog) -> None:
        self.hosted_calls = HostedCalls()
        self._site, self._setup, self._request, self._log = site, setup, request, log
        self._submitted_at = submitted_at
        self._cutoff = work_cutoff(submitted_at, request.deadline)
        self._scope = anyio.CancelScope()
        self._stop_reason: str | None = None

    def stop(self, reason: str) -> None:
        if not self._setup.loses_stops:
            self._stop_reason = self._stop_reason or reason
            self._scope.cancel()

    async def run(self) -> None:
        """Cancelling this stops the Task."""
        ending: Answer | Problem | None = None
        try:
            with self._scope:
                ending = await self._ending()
        finally:
            self._log.conclude(self._outcome(ending))

    def _outcome(self, ending: Answer | Problem | None) -> Outcome:
        now = self._site.clock.now()
        if ending is None or self._stop_reason:
            return TaskStopped(timestamp=now, reason=self._stop_reason or CLOSING_REASON)
        if isinstance(ending, Problem):
            return TaskFailed(timestamp=now, data=ending)
        return TaskCompleted(timestamp=now, result=ending)

    async def _ending(self) -> Answer | Problem:
        """The Task's fault boundary: whatever goes wrong in here fails this Task, and no other."""
        try:
            await anyio.lowlevel.checkpoint()
            work = await self._prepare()
            with self._site.alarms.move_on_at(self._log.answer_due):
                answer = await write_answer(work, await Executor(work).run_main_work())
                if self._site.clock.now() < self._log.answer_due:
                    return answer
        except ProblemError as error:
            return error.problem
        except StorageError as error:
            return problems.storage_unavailable(error)
        except Exception as error:
            logger.exception("Task %s met a fault", self._request.task_id)
            return problems.internal_error(error)
        return problems.deadline_exceeded()

    async def _prepare(self) -> Assignment:
        site, model = self._site, self._setup.model
        known_by = self._submitted_at + self._setup.patience.unknown_parent
        inheritance = await inherit(site, self._request, start_by=self._cutoff, known_by=known_by)
        history = History(inheritance.stretches, Stretch(self._request.task_id, self._submitted_at, self._log.entries))
        style, tools = inheritance.style, await self._tools(Recall(site, history))
        definitions = [DELEGATE, *(tool.definition for tool in tools.values())]
        context = Context(site, history, model.context_characters(definitions, style.response_format))
        if withheld := context.withheld_images():
            self._log.emit(Notice(message=withheld))
        return Assignment(
            site=site,
            log=self._log,
            model=model,
            context=context,
            tools=tools,
            definitions=definitions,
            response_format=style.response_format,
            streams=bool(style.response_stream) and is_prose(style.response_format),
            cutoff=self._cutoff,
        )

    async def _tools(self, recall: Recall) -> dict[str, Tool]:
        offered = [TODO, *recall.tools()]
        with self._site.alarms.move_on_at(self._cutoff):
            for source in self._setup.tool_sources:
                offered += await source.tools()
        tools: dict[str, Tool] = {}
        for tool in [*offered, *map(self.hosted_calls.tool, self._setup.sdk_tools)]:
            if (name := tool.definition.name) in tools or name == DELEGATE.name:
                self._log.emit(
                    Notice(message=f"Two Tools are named {name}, and only the first is offered. Rename yours.")
                )
            else:
                tools[name] = tool
        return tools
