"""One Task that runs in this process, from its acceptance to its one outcome.

A run inherits its parent's history, gathers its Tools, does the main work, and checks the answer's quotations. All of
that is inside one cancel scope, and a Stop is nothing more than cancelling it. Whatever happens, `run` concludes the
log exactly once: Stopped if a Stop came, even one that raced the answer; otherwise Completed, or Failed with a problem.
No exception leaves it, since one Task must never end the others.
"""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

import anyio
import anyio.lowlevel

from duale_tui.documents.quotations import Quoted
from duale_tui.harness import problems
from duale_tui.harness.history import History, HistorySegment
from duale_tui.harness.limits import MAX_INHERITED_SOURCES, Patience, work_cutoff
from duale_tui.harness.models.model import Model
from duale_tui.harness.recording import TaskLog
from duale_tui.harness.resources import HarnessResources
from duale_tui.harness.tools.built_in import built_in_tools
from duale_tui.harness.tools.data_query import DATA_QUERY
from duale_tui.harness.tools.hosted import HostedCalls, HostedTool
from duale_tui.harness.tools.recall import Recall
from duale_tui.harness.tools.todo import TODO
from duale_tui.harness.tools.tool import Tool, ToolSource
from duale_tui.harness.work.assignment import Assignment
from duale_tui.harness.work.context import Context
from duale_tui.harness.work.continuation import inherit
from duale_tui.harness.work.coverage import Coverage
from duale_tui.harness.work.executor import ExecutorRun
from duale_tui.harness.work.reading import DocumentReading
from duale_tui.harness.work.rewording import Rewordings
from duale_tui.library.library import Scope
from duale_tui.sdk.cells import distinct_quotations
from duale_tui.sdk.errors import ProblemError, StorageError
from duale_tui.sdk.events import Answer, Outcome, SourcesInherited, TaskCompleted, TaskFailed, TaskStopped
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import PROGRAM_CLOSED, TaskRequest, is_prose
from duale_tui.sdk.tools import ToolDefinition
from duale_tui.text.cleaning import well_formed

logger = logging.getLogger(__name__)

_QUOTATION_SECONDS = 20


@dataclass(frozen=True, slots=True)
class Setup:
    """What a Task runs with: the harness's own model and Tools, or a scenario's."""

    model: Model
    tool_sources: Sequence[ToolSource]
    uses_library: bool = False
    sdk_tools: Sequence[ToolDefinition] = ()
    patience: Patience = field(default_factory=Patience)
    loses_stops: bool = False
    reads_prompt: bool = False
    """Whether it is a language model. The offline model and a script go by the messages alone."""
    search_first: bool = False
    """Whether the model is given its documents unasked."""
    has_chosen_library: bool = False
    token_limit: int | None = None
    instructions: str = ""
    rewordings: Rewordings = field(default_factory=Rewordings)


class TaskRun:
    def __init__(
        self, resources: HarnessResources, setup: Setup, request: TaskRequest, submitted_at: datetime, log: TaskLog
    ) -> None:
        self.hosted_calls = HostedCalls()
        self._resources, self._setup, self._request, self._log = resources, setup, request, log
        self._submitted_at = submitted_at
        self._cutoff = work_cutoff(submitted_at, request.deadline)
        self._scope = anyio.CancelScope()
        self._stop_reason: str | None = None

    def stop(self, reason: str) -> None:
        if not self._setup.loses_stops or reason == PROGRAM_CLOSED:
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
        now = self._resources.clock.now()
        if ending is None or self._stop_reason:
            return TaskStopped(timestamp=now, reason=self._stop_reason or PROGRAM_CLOSED)
        if isinstance(ending, Problem):
            return TaskFailed(timestamp=now, data=ending)
        return TaskCompleted(timestamp=now, result=ending)

    async def _ending(self) -> Answer | Problem:
        """The Task's fault boundary: whatever goes wrong in here fails this Task, and no other."""
        try:
            await anyio.lowlevel.checkpoint()
            history, work = await self._prepare()
            answer = None
            with self._resources.alarms.move_on_at(self._log.answer_due):
                answer = await self._answer(work)
            if answer and self._resources.clock.now() < self._log.answer_due:
                await self._check_quotations(answer, history, work)
                return answer
        except ProblemError as error:
            return error.problem
        except StorageError as error:
            return problems.storage_unavailable(error)
        except Exception as error:
            logger.exception("Task %s met a fault", self._request.task_id)
            return problems.internal_error(error)
        return problems.deadline_exceeded()

    async def _answer(self, work: Assignment) -> Answer:
        setup, attachments_only = self._setup, bool(work.options.attachments_only)
        main = ExecutorRun(work)
        main.report_start("Main work")
        if not setup.reads_prompt:
            return await main.answer()
        library, attached = self._resources.library, work.context.documents()
        if not work.is_lean:
            work.library_description = await library.describe(attached, attachments_only=attachments_only)
        work.coverage = Coverage(library.library, Scope(attached, attachments_only), self._log)
        for file in attached:
            await work.coverage.include(file.document)
        if not setup.search_first:
            return await main.answer()
        question = self._request.instruction.strip()
        reading = DocumentReading(main, work, work.coverage, question, self._request.cell, setup.rewordings)
        return await reading.answer(searches_library=setup.has_chosen_library and not attachments_only)

    @property
    def _is_lean(self) -> bool:
        return self._request.cell is not None and self._setup.search_first

    async def _prepare(self) -> tuple[History, Assignment]:
        resources, setup = self._resources, self._setup
        known_by = self._submitted_at + setup.patience.unknown_parent
        inheritance = await inherit(resources, self._request, start_by=self._cutoff, known_by=known_by)
        own = HistorySegment(self._request.task_id, self._submitted_at, self._log.entries)
        history, options = History(inheritance.segments, own), inheritance.options
        context = Context(resources, self._log, history)
        inherited = context.sources()[-MAX_INHERITED_SOURCES:]
        if inherited:
            self._log.emit(SourcesInherited(sources=tuple(inherited)))
        await context.identify_images()
        tools = await self._tools(history, context, attachments_only=bool(options.attachments_only))
        return history, Assignment(
            resources=resources,
            log=self._log,
            model=setup.model,
            context=context,
            tools=tools,
            options=options,
            cutoff=self._cutoff,
            token_limit=setup.token_limit,
            stop=self.stop,
            instructions=setup.instructions,
            is_lean=self._is_lean,
        )

    async def _tools(self, history: History, context: Context, *, attachments_only: bool) -> dict[str, Tool]:
        recall = Recall(self._resources, history, earlier_tasks=not attachments_only)
        of_library: Sequence[Tool] = ()
        if self._setup.uses_library:
            of_library = await self._resources.library.tools(context.documents(), attachments_only=attachments_only)
        # Nobody watches a table's cells, and each is given a document that anyone may have written.
        sources = () if self._request.cell else self._setup.tool_sources
        sdk_tools = self._setup.sdk_tools if self._request.offers_sdk_tools else ()
        offered = built_in_tools(of_library, recall)
        if self._is_lean:  # it is given its document, but cannot add up a spreadsheet by reading it
            offered = [tool for tool in offered if tool.definition is DATA_QUERY]
        with self._resources.alarms.move_on_at(self._cutoff):
            for source in sources:
                offered += await source.tools()
        offered += map(self.hosted_calls.tool, sdk_tools)
        # Of two Tools with one name the later stays, so a user's own wins.
        tools = {tool.definition.name: tool for tool in offered}
        for tool in tools.values():
            if tool.notice:
                self._log.notify(tool.notice)
        context.guidance = list(dict.fromkeys(tool.guidance for tool in tools.values() if tool.guidance))
        context.has_todo = not isinstance(tools.get(TODO.definition.name), HostedTool)
        context.has_recall = not self._is_lean
        return tools

    async def _check_quotations(self, answer: Answer, history: History, work: Assignment) -> None:
        is_typed = self._request.cell is not None and self._request.cell.answer == "typed"
        if not (self._setup.uses_library and (is_typed or is_prose(work.options.response_format))):
            return
        # What a typed answer lists is offered as evidence, even if the question has the same words.
        asked = [] if is_typed else [each.entries[0].text for each in [*history.inherited, history.own]]
        with anyio.move_on_after(_QUOTATION_SECONDS):
            try:
                checked = await self._resources.library.check_quotations(
                    _listed_quotations(answer) if is_typed else answer.text,
                    work.context.documents(),
                    attachments_only=bool(work.options.attachments_only),
                    sources=work.context.sources(),
                    asked=asked,
                )
            except Exception:
                # The answer is written, and no fault in this check is worth losing it for.
                logger.exception("The quotations of Task %s could not be checked", self._request.task_id)
            else:
                if checked:
                    self._log.emit(checked)
                return
        self._log.notify("The answer's quotations could not be checked against the documents.")


def _listed_quotations(answer: Answer) -> list[Quoted]:
    listed = well_formed(json.loads(answer.text))["quotations"]
    return [Quoted(text) for text in distinct_quotations(listed)]
