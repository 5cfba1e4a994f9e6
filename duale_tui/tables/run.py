"""This process's work on one table: it starts cells a few at a time, follows them, and records how each ended.

A waiting cell is no Task yet. So a large table holds little memory, its deadlines start only as places come free, and
a Task that the user starts meanwhile waits behind a few cells and not behind thousands.
"""

import json
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import anyio

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.cells import NOT_SAID, CellRules, finds_nothing
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import DualeError, StorageError, UsageError
from duale_tui.sdk.events import TaskCompleted, TaskStopped
from duale_tui.sdk.libraries import FAULTS_OF_THE_FILE
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import new_task_id
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.tables.store import Cell, CellKey, CellStatus, TableStore
from duale_tui.tables.table import Table
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.workspace import Workspace

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25
FEW = 3
"""So many cells run until the backend is seen to work, and so many faults of the backend in a row pause the table."""
TRIAL_SECONDS = 2.0
"""A refusal comes at once. If the first cells meet none for this long after their acceptance, the rest may start."""
SAME_FAULT_DOCUMENTS = 8
"""Any other fault pauses the table once it has failed this many documents in a row."""
HEAD_START_SECONDS = 0.1
"""In the app, a cell starts only when the one before has ended or had this long. Most of a cell's work is at its start,
and with a quick model many at once would keep the event loop too busy to answer keys."""
PROBE_SECONDS, LONGEST_DELAY_SECONDS = 0.007, 0.5
TABLE_STOPPED = "Its table was stopped"

_FAULTS_OF_THE_BACKEND = frozenset(
    """
    AUTHENTICATION_FAILED AUTHORIZATION_FAILED BILLING_LIMIT_EXCEEDED BAD_ENDPOINT CLOCK_SKEW OLDER_WIRE TUNNEL_REFUSED
    UNREACHABLE UNTRUSTED_CERTIFICATE WRONG_IDENTITY STORAGE_FAULT STORAGE_UNAVAILABLE MODEL_KEY_REFUSED MODEL_NOT_FOUND
    MODEL_QUOTA_SPENT MODEL_RATE_LIMIT_TOO_LOW MODEL_SERVER_UNREACHABLE MODEL_URL_WRONG MODEL_WITHOUT_TOOLS
    """.split()  # noqa: SIM905
)
_TOOLS_WITHOUT_EFFECTS = frozenset(
    "data_query delegate library_list library_read library_search recall_read recall_search todo".split()  # noqa: SIM905
)


def is_due(cell: Cell, *, retry: bool) -> bool:
    """Whether repeating a table starts a new Task for this cell."""
    return retry if cell.needs_retry else not cell.is_completed and cell.status is not CellStatus.RUNNING


def cell_of(state: TaskState, workspace: Workspace) -> Cell:
    """Sum up a Task that has ended, or that could not be followed to its end."""
    problem, outcome = state.problem, state.outcome
    if isinstance(outcome, TaskCompleted):
        status, text = CellStatus.ANSWERED, outcome.result.text
        has_schema = state.request and state.request.response_format
        if has_schema and not _is_json_object(text):
            status, text = CellStatus.FAILED, "The answer is not the JSON object that the schema describes."
        elif not has_schema and finds_nothing(text):
            status, text = CellStatus.NOT_SAID, NOT_SAID
    elif workspace.ended_with_process(state):
        status, text = CellStatus.INTERRUPTED, "Its process ended before it did."
    elif isinstance(outcome, TaskStopped):
        status, text = CellStatus.STOPPED, outcome.reason
    elif problem and problem.error_code in FAULTS_OF_THE_FILE:
        status, text = CellStatus.UNREADABLE, str(problem)
    elif problem and problem.error_code == "WITHDRAWN":
        status, text = CellStatus.NOT_SENT, problem.detail
    elif problem:
        status, text = CellStatus.FAILED if outcome else CellStatus.NOT_SENT, str(problem)
    else:
        status, text = CellStatus.OUTCOME_NOT_SEEN, state.connection.detail if state.connection else ""
    unknown = any(call.name not in _TOOLS_WITHOUT_EFFECTS for call in workspace.unknown_calls(state))
    return Cell(status, text, " ".join(state.notices), state.task_id, unknown)


async def why_unreadable(workspace: Workspace, origin: Origin, file: str) -> str:
    """Return why no Task at this origin could read the file, or nothing if one could."""
    from duale_tui.documents.readers import is_supported
    from duale_tui.library.attachments import PREFIX, AttachedFile
    from duale_tui.library.library import Scope

    path, is_remote = Path(file), capabilities_of(origin).runs_remotely
    if is_remote and not is_supported(path.name) and await anyio.Path(path).is_file():
        return ""  # Duale AI may know a format that has no reader here, and it refuses a file before any Task starts
    library = await workspace.backends.library(Origin(backend="mock") if is_remote else origin)
    # A Grant may name it by its path in the Library, or by its name as an attachment.
    if not (await library.permits_file(path) and library.permits(PREFIX + path.name)):
        return "this Agent Identity's Grants do not allow it"
    _, skipped = await library.attached(Scope([AttachedFile(PREFIX + path.name, path)], attachments_only=True))
    return skipped[0].reason if skipped else ""


class TableRun:
    def __init__(
        self,
        table: Table,
        workspace: Workspace,
        store: TableStore,
        load: Callable[[Table], Awaitable[None]],
        has_screen: Callable[[], bool],
    ) -> None:
        self.finished = anyio.Event()
        self.has_worked = self.starts_cells = self.is_ending = False
        self._table, self._workspace, self._store = table, workspace, store
        self._limit, self._load, self._has_screen = workspace.max_running, load, has_screen
        self._waiting: OrderedDict[CellKey, Cell] = OrderedDict()
        """Each with the cell as it was when it was queued. If it has changed since, someone else has run it."""
        self._following: dict[CellKey, bool] = {}
        """Cells that an earlier or another process started, and whether to run each anew if that comes to nothing."""
        self._working: dict[CellKey, TaskState | None] = {}
        self._stop_reasons: dict[CellKey, str] = {}
        self._definition, self._stops = table.summary.definition, table.summary.stops
        self._faults: list[tuple[str, str]] = []
        """The document and error code of each cell that has failed since one last completed."""
        self._trial_ends = anyio.current_time() + TRIAL_SECONDS
        self._is_trusted = False
        self._changed = Signal()

    def is_waiting(self, key: CellKey) -> bool:
        return key in self._waiting

    @property
    def waiting_count(self) -> int:
        return len(self._waiting)

    def is_queued(self, key: CellKey) -> bool:
        return (state := self._working.get(key)) is not None and state.submission is Submission.QUEUED

    @property
    def queued_count(self) -> int:
        return sum(map(self.is_queued, self._working))

    def add(self, cells: Mapping[CellKey, Cell], *, first: bool = False) -> None:
        table, self.starts_cells = self._table, True
        self._definition, self._stops, self._faults = table.summary.definition, table.summary.stops, []
        # Those tried longest ago go first, so that the same few failures cannot pause every repeat before the rest.
        ordered = sorted(cells, key=lambda key: cells[key].revision if cells[key].is_fault else 0)
        for key in reversed(ordered) if first else ordered:
            self._waiting[key] = cells[key]
            self._waiting.move_to_end(key, last=not first)
        self._changed.notify()

    def follow(self, keys: Iterable[CellKey], *, may_start: bool) -> None:
        for key in keys:
            if key not in self._working:
                self._following[key] = may_start or self._following.get(key, False)
        self._changed.notify()

    def start_no_more(self) -> None:
        self._waiting.clear()
        self._following = dict.fromkeys(self._following, False)
        self._stops = -1  # which no table has, so a cell that is about to be claimed is not
        self._changed.notify()

    def stop(self, keys: Iterable[CellKey], reason: str) -> None:
        for key in keys:
            self._waiting.pop(key, None)
            if key in self._following:
                self._following[key] = False
            if key in self._working and key not in self._stop_reasons:
                self._stop_reasons[key] = reason
                if state := self._working[key]:
                    self._workspace.stop_soon(state, reason)
        self._changed.notify()

    def stop_all(self, reason: str) -> None:
        self.start_no_more()
        self.stop([*self._working], reason)

    async def work(self) -> None:
        """Return when no cell is waiting, running or followed."""
        latest, next_at = None, 0.0
        async with anyio.create_task_group() as group:
            while True:
                pause = POLL_SECONDS
                if self._has_screen() and self._waiting and len(self._working) < self._limit:
                    await _until_the_loop_keeps_up()
                if self._workspace.feeders.is_closed:
                    self.start_no_more()
                if self._table.summary.stops > self._stops >= 0:  # by another process
                    if self._table.summary.pause:
                        self.start_no_more()
                    else:
                        self.stop_all(TABLE_STOPPED)
                for key in self._abandoned():
                    self._working[key] = None
                    group.start_soon(self._guarded, key, self._take_over, self._table.cell(key))
                while self._waiting and len(self._working) < self._places():
                    if latest in self._working and self._has_screen() and anyio.current_time() < next_at:
                        pause = next_at - anyio.current_time()
                        break
                    key, cell = self._waiting.popitem(last=False)
                    if key not in self._working:
                        self._working[key], latest, next_at = None, key, anyio.current_time() + HEAD_START_SECONDS
                        group.start_soon(self._guarded, key, self._start, cell)
                if not (self._waiting or self._working or self._following):
                    self.is_ending = True
                    return
                with anyio.move_on_after(pause):
                    await self._changed.wait()

    def _places(self) -> float:
        if len(self._faults) >= FEW or any(code in _FAULTS_OF_THE_BACKEND for _, code in self._faults):
            return min(FEW, self._limit)
        if not self._is_trusted:
            states, now = self._working.values(), anyio.current_time()
            if not states or not all(state and _is_at_work(state) for state in states):
                self._trial_ends = now + TRIAL_SECONDS
            self._is_trusted = now >= self._trial_ends or any(state and state.preview for state in states)
        return self._limit if self._is_trusted else min(FEW, self._limit)

    def _abandoned(self) -> list[CellKey]:
        """Let go of the followed cells that have ended, and return those that no process is seeing to."""
        abandoned = []
        for key in [key for key in self._following if key not in self._working]:
            cell = self._table.cell(key)
            if cell.status not in (CellStatus.RUNNING, CellStatus.OUTCOME_NOT_SEEN):
                if self._following.pop(key) and cell.status in (CellStatus.INTERRUPTED, CellStatus.NOT_SENT):
                    self._waiting |= {key: cell} if is_due(cell, retry=False) else {}
            elif not self._store.is_running_elsewhere(cell):
                abandoned.append(key)
        return abandoned

    async def _guarded(self, key: CellKey, work: Callable[[CellKey, Cell], Awaitable[None]], cell: Cell) -> None:
        try:
            await work(key, cell)
        except DualeError as error:
            await self._pause(str(error))
            self._following.pop(key, None)
        except Exception as error:
            logger.exception("A cell of table %s could not be run", self._table.table_id)
            await self._pause(f"An internal error ({type(error).__name__}). The log in the data folder has more.")
            self._following.pop(key, None)
        finally:
            del self._working[key]
            self._stop_reasons.pop(key, None)
            self._changed.notify()

    async def _start(self, key: CellKey, old: Cell) -> None:
        (file, question), definition = key, self._definition
        reason = await why_unreadable(self._workspace, definition.origin, file)
        if key in self._stop_reasons or self._workspace.feeders.is_closed:
            return
        new = Cell(CellStatus.UNREADABLE, reason) if reason else Cell(CellStatus.RUNNING, task_id=new_task_id())
        if (cell := await self._replace(key, old, new, self._stops)) is None:
            if self._table.cell(key).status is CellStatus.RUNNING:
                self._following[key] = self._table.summary.stops == self._stops
            return
        if cell.task_id is None:
            return
        draft = Draft(
            question,
            cell=CellRules(answer="schema" if definition.answer_schema else "prose", with_tools=True),
            deadline=definition.deadline,
            response_format=definition.answer_schema,
            files=(Path(file),),
            origin=definition.origin,
            task_id=cell.task_id,
            attachments_only=True,
            deadline_after_queue=True,
            table_id=self._table.table_id,
        )
        try:
            state = await self._workspace.start(draft)
        except UsageError as error:  # the file has gone since it was read
            await self._replace(key, cell, Cell(CellStatus.NOT_SENT, str(error)))
        else:
            await self._see_out(key, cell, state)

    async def _take_over(self, key: CellKey, old: Cell) -> None:
        if (cell := await self._replace(key, old, Cell(CellStatus.RUNNING, task_id=old.task_id))) is None:
            return
        try:
            state = await self._workspace.load(cell.task_id or "")
        except UsageError:
            await self._replace(key, cell, Cell(CellStatus.NOT_SENT, "Its process ended before sending it."))
            return
        # Duale AI may have a Task whose acceptance was never seen. Under the same ID, it starts no second one.
        in_doubt = state.submission is Submission.SENDING and capabilities_of(state.origin).runs_remotely
        if in_doubt and self._following[key]:
            await self._workspace.try_again(state)
        else:
            self._workspace.follow(state)
        await self._see_out(key, cell, state, is_inherited=True)
        if self._table.cell(key).status is CellStatus.OUTCOME_NOT_SEEN:
            del self._following[key]

    async def _see_out(self, key: CellKey, cell: Cell, state: TaskState, *, is_inherited: bool = False) -> None:
        self._working[key] = state
        if key in self._stop_reasons:
            self._workspace.stop_soon(state, self._stop_reasons[key])
        await self._workspace.wait(state)
        ended = cell_of(state, self._workspace)
        await self._replace(key, cell, ended)
        if ended.is_completed:
            self._faults, self._is_trusted = [], True
        elif ended.status is CellStatus.OUTCOME_NOT_SEEN and not is_inherited:
            await self._count_fault(key[0], "UNREACHABLE", ended.text)
        elif (problem := state.problem) and not is_inherited and ended.is_fault and problem.error_code != "WITHDRAWN":
            await self._count_fault(key[0], problem.error_code, ended.text)

    async def _count_fault(self, file: str, code: str, message: str) -> None:
        self._faults = [*self._faults[-1000:], (file, code)]
        of_backend = sum(each in _FAULTS_OF_THE_BACKEND for _, each in self._faults)
        documents = {document for document, each in self._faults if each == code}
        is_hopeless = of_backend >= FEW if code in _FAULTS_OF_THE_BACKEND else len(documents) >= SAME_FAULT_DOCUMENTS
        if is_hopeless and self._waiting:
            await self._pause(message)

    async def _pause(self, fault: str) -> None:
        self.start_no_more()
        try:
            await self._store.halt(self._table.table_id, fault)
            await self._load(self._table)
        except StorageError:  # which may be the very fault
            self._table.unrecorded_pause = fault

    async def _replace(self, key: CellKey, old: Cell, new: Cell, stops: int | None = None) -> Cell | None:
        """Return the cell as stored, or None if another process got there first. The table then has that one's."""
        stored = await self._store.replace_cell(self._table.table_id, key, old, new, stops)
        if stored is None:
            await self._load(self._table)
        else:
            self.has_worked = self.has_worked or old.status is CellStatus.RUNNING or old.text != new.text
            self._table.take_cell(key, stored)
            self._workspace.notify_changed()
        return stored


async def _until_the_loop_keeps_up() -> None:
    """A short sleep that ends late shows that keys would wait too, as on a slow or busy machine."""
    with anyio.move_on_after(LONGEST_DELAY_SECONDS):
        while True:
            began = anyio.current_time()
            await anyio.sleep(PROBE_SECONDS)
            if anyio.current_time() - began < 2 * PROBE_SECONDS:
                return


def _is_at_work(state: TaskState) -> bool:
    return state.submission is Submission.ACCEPTED and not (state.retry or state.connection or state.ended)


def _is_json_object(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), dict)
    return False
