"""One Task that runs in this process, from its acceptance to its one outcome."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

import anyio
import anyio.lowlevel

from duale_tui.harness import problems
from duale_tui.harness.history import History, HistorySegment
from duale_tui.harness.limits import MAX_INHERITED_SOURCES, Patience, work_cutoff
from duale_tui.harness.models.model import Call, Model
from duale_tui.harness.recording import TaskLog
from duale_tui.harness.resources import HarnessResources
from duale_tui.harness.tools.built_in import built_in_tools
from duale_tui.harness.tools.hosted import HostedCalls, HostedTool
from duale_tui.harness.tools.recall import Recall
from duale_tui.harness.tools.todo import TODO
from duale_tui.harness.tools.tool import Tool, ToolSource
from duale_tui.harness.work.assignment import Assignment
from duale_tui.harness.work.context import Context
from duale_tui.harness.work.continuation import inherit
from duale_tui.harness.work.executor import Executor
from duale_tui.sdk.errors import ProblemError, StorageError
from duale_tui.sdk.events import (
    Answer,
    Outcome,
    Source,
    SourcesInherited,
    TaskCompleted,
    TaskFailed,
    TaskStopped,
    ToolCallOutcome,
)
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.replies import read_reply
from duale_tui.sdk.requests import PROGRAM_CLOSED, TaskRequest, is_prose
from duale_tui.sdk.tools import ToolDefinition

logger = logging.getLogger(__name__)

_SEARCH = "library_search"
_LONGEST_QUERY = 600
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
    describes_library: bool = False
    search_first: bool = False
    has_chosen_library: bool = False
    """False for the sample, which the user's question is probably not about."""
    token_limit: int | None = None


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
            main, answer = Executor(work), None
            with self._resources.alarms.move_on_at(self._log.answer_due):
                main.start_main_work()
                if search := self._first_search(history, work):
                    await work.size_context()
                    await main.call_for_model(search)
                await self._describe_library(work)
                answer = await main.answer()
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

    async def _prepare(self) -> tuple[History, Assignment]:
        resources, setup = self._resources, self._setup
        known_by = self._submitted_at + setup.patience.unknown_parent
        inheritance = await inherit(resources, self._request, start_by=self._cutoff, known_by=known_by)
        own = HistorySegment(self._request.task_id, self._submitted_at, self._log.entries)
        history, options = History(inheritance.segments, own), inheritance.options
        if inherited := self._sources(history)[-MAX_INHERITED_SOURCES:]:
            self._log.emit(SourcesInherited(sources=tuple(inherited)))
        context = Context(resources, self._log, history)
        await context.identify_images()
        tools, definitions = await self._tools(history, context, attachments_only=bool(options.attachments_only))
        if withheld := context.withheld_images():
            self._log.notify(withheld)
        return history, Assignment(
            resources=resources,
            log=self._log,
            model=setup.model,
            context=context,
            tools=tools,
            definitions=definitions,
            options=options,
            cutoff=self._cutoff,
            token_limit=setup.token_limit,
            stop=self.stop,
        )

    async def _tools(
        self, history: History, context: Context, *, attachments_only: bool
    ) -> tuple[dict[str, Tool], list[ToolDefinition]]:
        recall = Recall(self._resources, history, earlier_tasks=not attachments_only)
        of_library: Sequence[Tool] = ()
        if self._setup.uses_library:
            of_library = await self._resources.library.tools(context.documents(), attachments_only=attachments_only)
        # Nobody watches a table's cells, and each is given a document that anyone may have written.
        cell = self._request.cell
        sources = () if cell else self._setup.tool_sources
        sdk_tools = () if cell and not cell.with_tools else self._setup.sdk_tools
        offered = built_in_tools(of_library, recall)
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
        context.has_todo = not isinstance(tools[TODO.definition.name], HostedTool)
        return tools, [tool.definition for tool in tools.values()]

    def _first_search(self, history: History, work: Assignment) -> Call | None:
        """Return the search to make for the model, since a small one seldom thinks of searching."""
        setup, words = self._setup, read_reply(self._request.instruction).words.strip()
        has_documents = work.context.documents() or (setup.has_chosen_library and not work.options.attachments_only)
        can_search = _SEARCH in work.tools and not isinstance(work.tools[_SEARCH], HostedTool)
        if not (setup.search_first and has_documents and can_search and any(map(str.isalnum, words))):
            return None
        half = _LONGEST_QUERY // 2  # a long instruction has its question at one end or the other
        query = words if len(words) <= _LONGEST_QUERY else f"{words[:half]} … {words[-half:]}"
        search = Call(_SEARCH, {"query": query}, by_application=True)
        # A branch that resumes its parent's instruction already has the result.
        *inherited, _ = history.retained(self._resources.clock.now())
        entries = inherited[-1].entries if inherited and not self._request.attachments else ()
        same = {
            call.call_id
            for entry in entries
            for call in entry.calls
            if call.by_application and call.arguments == search.arguments
        }
        has_result = any(entry.call_id in same and entry.outcome is ToolCallOutcome.SUCCEEDED for entry in entries)
        return None if has_result or work.out_of_time else search

    async def _describe_library(self, work: Assignment) -> None:
        if self._setup.describes_library:
            documents, attachments_only = work.context.documents(), bool(work.options.attachments_only)
            work.library_description = await self._resources.library.describe(
                documents, attachments_only=attachments_only
            )

    async def _check_quotations(self, answer: Answer, history: History, work: Assignment) -> None:
        if not (self._setup.uses_library and is_prose(work.options.response_format)):
            return
        with anyio.move_on_after(_QUOTATION_SECONDS):
            try:
                checked = await self._resources.library.check_quotations(
                    answer.text,
                    work.context.documents(),
                    attachments_only=bool(work.options.attachments_only),
                    sources=self._sources(history),
                )
            except Exception:
                # The answer is written, and no fault in this check is worth losing it for.
                logger.exception("The quotations of Task %s could not be checked", self._request.task_id)
            else:
                if checked:
                    self._log.emit(checked)
                return
        self._log.notify("The answer's quotations could not be checked against the documents.")

    def _sources(self, history: History) -> list[Source]:
        """Return each passage that the chain has retrieved and the Grants still allow, oldest first."""
        segments = history.retained(self._resources.clock.now())
        retrieved = (source for segment in segments for entry in segment.entries for source in entry.sources)
        distinct = {each.stretch: each for each in retrieved}
        return [source for source in distinct.values() if self._resources.library.permits(source.document)]
