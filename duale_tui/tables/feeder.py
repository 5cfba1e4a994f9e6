"""Keeps a few of one table's cells going in this process, until none of those that it was given is left.

A waiting cell is no Task yet. So a large table holds little memory, its deadlines start only as places come free, and
a Task that the user starts meanwhile waits behind a few cells and not behind thousands.

Each slot that a feeder was given is *waiting* for its turn, *running* here, or *watched* while another process runs it.
A watched slot goes back to waiting if that process dies. Cells start row by row, so that a model server which has
cached a document is asked all its questions together.
"""

import logging
import math
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import anyio

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import DualeError, StorageError, UsageError
from duale_tui.sdk.requests import new_task_id
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.tables.cost import PROMPT_TOKENS
from duale_tui.tables.follower import Follower
from duale_tui.tables.model import Asked, Attempt, CellStatus, Result, SlotKey
from duale_tui.tables.reading import RowReader
from duale_tui.tables.store import SlotTakenError, TableGoneError, TableStore
from duale_tui.tables.table import Table
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.workspace import Workspace

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25
FEW = 3
"""So many cells run until the backend is seen to work, and so many faults of the backend in a row pause the table."""
TRIAL_SECONDS = 2.0
"""A refusal comes at once. If the first cells meet none for this long after their acceptance, the rest may start."""
SAME_FAULT_ROWS = 8
"""Any other fault pauses the table once it has failed this many rows in a row."""
HEAD_START_SECONDS = 0.1
"""In the app, a cell starts only when the one before has ended or had this long. Most of a cell's work is at its start,
and with a quick model many at once would keep the event loop too busy to answer keys."""

_BYTES_A_TOKEN = 4
_FAULTS_OF_THE_BACKEND = frozenset(
    """
    AUTHENTICATION_FAILED AUTHORIZATION_FAILED BILLING_LIMIT_EXCEEDED BAD_ENDPOINT CLOCK_SKEW OLDER_WIRE TUNNEL_REFUSED
    UNREACHABLE UNTRUSTED_CERTIFICATE WRONG_IDENTITY STORAGE_FAULT STORAGE_UNAVAILABLE MODEL_KEY_REFUSED MODEL_NOT_FOUND
    MODEL_QUOTA_SPENT MODEL_RATE_LIMIT_TOO_LOW MODEL_SERVER_UNREACHABLE MODEL_URL_WRONG MODEL_WITHOUT_TOOLS
    """.split()  # noqa: SIM905
)


class Throttle:
    """Decides how many cells may run at once, and when a fault would fail every one of them."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._faults: list[tuple[int, str]] = []
        """The row and error code of each cell that has failed since one last completed."""
        self._trial_ends = anyio.current_time() + TRIAL_SECONDS
        self._is_trusted = False

    def places(self, running: Sequence[TaskState | None]) -> float:
        """`running` has None for a cell whose files are still being read."""
        if any(state and state.retry for state in running):
            return 0  # a server that asks for patience is sent nothing new
        if len(self._faults) >= FEW or any(code in _FAULTS_OF_THE_BACKEND for _, code in self._faults):
            return min(FEW, self._limit)
        if not self._is_trusted:
            now = anyio.current_time()
            if not running or not all(state and _is_at_work(state) for state in running):
                self._trial_ends = now + TRIAL_SECONDS
            self._is_trusted = now >= self._trial_ends or any(state and state.preview for state in running)
        return self._limit if self._is_trusted else min(FEW, self._limit)

    def is_hopeless_after(self, row_id: int, result: Result) -> bool:
        if result.status.is_completed:
            self._faults, self._is_trusted = [], True
            return False
        code = "UNREACHABLE" if result.status is CellStatus.OUTCOME_NOT_SEEN else result.error_code
        is_fault = result.status in (CellStatus.FAILED, CellStatus.NOT_SENT, CellStatus.OUTCOME_NOT_SEEN)
        if not is_fault or code == "WITHDRAWN":
            return False
        self._faults = [*self._faults[-1000:], (row_id, code)]
        if code in _FAULTS_OF_THE_BACKEND:
            return sum(each in _FAULTS_OF_THE_BACKEND for _, each in self._faults) >= FEW
        return len({row for row, each in self._faults if each == code}) >= SAME_FAULT_ROWS


class Pace:
    """Decides whether a server of the user's own can finish one more cell in time.

    It may take one request at a time, and a cell's deadline runs in its queue. So it gets one cell at first. Another
    starts only while those that run, were each to read all of its row, need fewer tokens than the server has got
    through in the last tenth of a deadline. While it keeps no request waiting, up to a third of a deadline counts, so
    that a slow model on a server with many slots gets more too.
    """

    def __init__(self, clock: Clock, deadline: timedelta) -> None:
        self._clock, self._deadline = clock, deadline
        self._kept_waiting_at = self._first_started_at = clock.now()
        self._ended_at: list[datetime] = []
        self._tokens_so_far = [0]
        """Before any cell had ended, and then after each."""

    def has_room(self, running: Sequence[TaskState | None], tokens: float) -> bool:
        """`tokens` is what the running cells may need."""
        now, period = self._clock.now(), self._deadline / 10
        if any(state and state.silences for state in running):
            self._kept_waiting_at = now
        since = min(now - period, max(self._kept_waiting_at, now - self._deadline / 3))
        done = self._tokens_so_far[-1] - self._tokens_so_far[bisect_left(self._ended_at, since)]
        # Until a whole period has passed, the rate so far stands for the rest of it.
        observed = max(min(now - self._first_started_at, period), timedelta.resolution)
        return not running or tokens < done * (period / observed)

    def note_ended(self, started_at: datetime, tokens: int) -> None:
        self._first_started_at = min(self._first_started_at, started_at)
        self._ended_at.append(self._clock.now())
        self._tokens_so_far.append(self._tokens_so_far[-1] + tokens)


class Feeder:
    def __init__(
        self, table: Table, workspace: Workspace, store: TableStore, follower: Follower, *, has_screen: bool
    ) -> None:
        self.finished = anyio.Event()
        self.has_worked = False
        self._table, self._workspace, self._store, self._follower = table, workspace, store, follower
        self._head_start = HEAD_START_SECONDS if has_screen else 0
        self._definition, self._columns, self._with_tools = table.summary.definition, table.columns, False
        self._throttle, self._pace = Throttle(workspace.max_running), Pace(workspace.clock, self._definition.deadline)
        self._waiting: OrderedDict[SlotKey, None] = OrderedDict()
        self._running: dict[SlotKey, float] = {}
        """Each with the tokens that it may need, which have no bound until its row has been read."""
        self._watched: set[SlotKey] = set()
        self._stop_reasons: dict[SlotKey, str] = {}
        self._why_waiting = ""
        self._changed = Signal()

    async def add(self, due: Sequence[SlotKey], watched: Iterable[SlotKey], *, first: bool, with_tools: bool) -> None:
        """Take on these slots, as the table now stands. `first` puts them ahead of those that wait."""
        table = self._table
        self._definition, self._columns, self._with_tools = table.summary.definition, table.columns, with_tools
        self._throttle = Throttle(self._workspace.max_running)
        self._pace = Pace(self._workspace.clock, self._definition.deadline)
        await self._store.want(table.table_id, {key: table.slot(key).task_id for key in due})
        await self._follower.refresh(table)
        for key in reversed(due) if first else due:
            self._waiting[key] = None
            self._waiting.move_to_end(key, last=not first)
        self._watched.update(watched)
        self._changed.notify()

    def drop(self, keys: Iterable[SlotKey] | None, reason: str) -> None:
        """Start none of these slots, or no more at all. One whose Task is just being recorded is stopped."""
        for key in [*self._waiting, *self._running, *self._watched] if keys is None else keys:
            self._waiting.pop(key, None)
            if key in self._running or key in self._watched:
                self._stop_reasons[key] = reason
        self._changed.notify()

    @property
    def is_done(self) -> bool:
        return not (self._waiting or self._running or self._watched)

    async def work(self) -> None:
        latest, next_at = None, 0.0
        async with anyio.create_task_group() as group:
            while True:
                await self._look_around()
                if self.is_done:
                    return
                pause = POLL_SECONDS
                while self._waiting and self._has_room():
                    if latest in self._running and anyio.current_time() < next_at:
                        pause = next_at - anyio.current_time()
                        break
                    key, _ = self._waiting.popitem(last=False)
                    if self._table.slot(key).is_wanted and key not in self._running:
                        self._running[key] = math.inf
                        latest, next_at = key, anyio.current_time() + self._head_start
                        group.start_soon(self._run, key)
                    else:
                        self._watched.add(key)
                        pause = 0
                with anyio.move_on_after(pause):
                    await self._changed.wait()

    def _has_room(self) -> bool:
        running, origin = [self._table.followed.get(key) for key in self._running], self._definition.origin
        is_users_own = capabilities_of(origin).uses_model_server and not str(origin.endpoint).startswith("https:")
        if len(running) >= self._throttle.places(running):
            return False
        return not is_users_own or self._pace.has_room(running, sum(self._running.values()))

    async def _look_around(self) -> None:
        table = self._table
        with suppress(StorageError, TableGoneError):  # the next cell meets the same fault, and pauses the table
            reasons = (state.retry.reason for state in table.followed.values() if state.retry)
            reason = next(reasons, "")
            if reason != self._why_waiting:
                self._why_waiting = reason
                await self._store.note_waiting(table.table_id, reason)
            abandoned = [key for key in self._take_ended() if self._was_abandoned(key)]
            if abandoned:
                await self.add(abandoned, (), first=True, with_tools=self._with_tools)
        if self._workspace.feeders.is_closed:
            self._waiting.clear()
            self._watched.clear()

    def _take_ended(self) -> list[SlotKey]:
        """Let go of the watched slots whose Tasks have ended, and return those that were not stopped from here."""
        table = self._table
        ended = [key for key in self._watched if key not in table.unsettled and key not in table.followed]
        self._watched.difference_update(ended)
        return [key for key in ended if self._stop_reasons.pop(key, None) is None and table.has(key)]

    def _was_abandoned(self, key: SlotKey) -> bool:
        cell = self._table.cell_at(key)
        if cell.result is None or not cell.is_due(retry=False) or self._table.pause:
            return False
        return cell.status is CellStatus.INTERRUPTED or cell.result.error_code == "PROCESS_ENDED"

    async def _run(self, key: SlotKey) -> None:
        try:
            await self._ask(key)
        except SlotTakenError:
            with suppress(StorageError, TableGoneError):
                await self._follower.refresh(self._table)
            self._watched.add(key)
        except DualeError as error:
            await self._pause(str(error))
        except Exception as error:
            logger.exception("A cell of table %s could not be run", self._table.table_id)
            await self._pause(f"An internal error ({type(error).__name__}). The log in the data folder has more.")
        finally:
            del self._running[key]
            if key not in self._watched:
                self._stop_reasons.pop(key, None)
            self._changed.notify()

    async def _ask(self, key: SlotKey) -> None:
        state = await self._start(key)
        if state is None:
            return
        self.has_worked = True
        if key in self._stop_reasons:
            self._workspace.stop_soon(state, self._stop_reasons[key])
        result = await self._follower.see_out(self._table, key, state)
        if state.usage:
            self._pace.note_ended(state.submitted_at, state.usage.tokens)
        if result and self._throttle.is_hopeless_after(key[0], result) and self._waiting:
            await self._pause(result.fault)

    async def _start(self, key: SlotKey) -> TaskState | None:
        table, definition = self._table, self._definition
        if not table.has(key):
            return None
        known, column = table.rows[key[0]], self._columns[key[1]]
        row, documents, unread = await RowReader(self._workspace, definition).read(known)
        self._running[key] = PROMPT_TOKENS + sum(len(each.text.encode()) for each in documents) / _BYTES_A_TOKEN
        self._changed.notify()
        if row != known:
            await self._store.update_rows(table.table_id, [row])
        if key in self._stop_reasons or self._workspace.feeders.is_closed:
            return None
        if row.fault:
            await self._store.unwant(table.table_id, [key])
            await self._follower.refresh(table)
            return None
        draft = Draft(
            column.question,
            deadline=definition.deadline,
            response_format=column.response_format,
            files=tuple(Path(file.path) for file in row.readable),
            origin=definition.origin,
            task_id=new_task_id(),
            attachments_only=True,
            cell=column.cell_rules(definition.rules, with_tools=self._with_tools),
            deadline_after_queue=True,
            group=table.table_id,
        )
        digests = tuple(sorted(file.digest for file in row.readable))
        asked = Asked(version=column.version, digests=digests, unread=unread)
        claim = partial(self._store.claim, table_id=table.table_id, key=key, task_id=draft.task_id, asked=asked)
        try:
            state = await self._workspace.start(draft, along_with=claim)
        except UsageError:
            if all(map(Path.is_file, draft.files)):
                raise
            return await self._start(key)  # a file has gone since it was read, as its row will now say
        table.take_attempt(key, Attempt(state.task_id, asked, owner_id=self._store.owner.name))
        return state

    async def _pause(self, fault: str) -> None:
        self._waiting.clear()
        try:
            await self._store.unwant(self._table.table_id, pause=fault)
            await self._follower.refresh(self._table)
        except DualeError:  # which may be the very fault
            self._table.unrecorded_pause = fault


def _is_at_work(state: TaskState) -> bool:
    return state.submission is Submission.ACCEPTED and not (state.retry or state.connection or state.ended)
