"""How each Task stands, as an operator needs it: its time left, what it spent, and whether it needs attention.

A row of the journal's list has none of this. It is taken from the Task's state, which is in memory only while the Task
runs or has a pane. For any other Task the state is read once, in the background, and only these few figures are kept.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cache

from duale_tui.journal.entries import Entry
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.events import ToolCallOutcome, Usage
from duale_tui.sdk.origin import Cost, Origin
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Status, TaskState
from duale_tui.tables.table import Table
from duale_tui.wording import STATUS_LABELS, Label
from duale_tui.workspace.workspace import Workspace

NEAR_DEADLINE = timedelta(minutes=2)
NEAR_DEADLINE_SHARE = 0.2
"""A deadline is near in the last two minutes, or in this last part of the time given if that is longer."""
RECENT = timedelta(days=1)
"""An ended Task asks for attention for this long, and then only while it is unread."""
MAX_WORDS_KEPT = 20_000
"""Characters of an instruction in which to look for what tells it from others."""


class Attention(StrEnum):
    """Why a Task needs it, the most pressing first."""

    APPROVAL = "Needs approval"
    STOP = "Not stopped yet"
    DEADLINE = "Deadline"
    UNKNOWN = "Unknown outcome"
    FAILURE = "Failure"
    STOP_LOST = "Stop had no effect"


@dataclass(frozen=True, slots=True)
class Standing:
    subject: Entry | Table
    label: Label
    attention: Attention | None = None
    left: timedelta | None = None
    unsuccessful: Counter[ToolCallOutcome] = field(default_factory=Counter)
    usage: Usage | None = None
    cost: Cost | None = None
    words: str = ""
    """The instruction, where the journal's list has only its start."""
    is_read: bool = True
    """False while its figures have yet to be read from the journal."""

    @property
    def origin(self) -> Origin:
        return self.subject.origin if isinstance(self.subject, Entry) else self.subject.summary.definition.origin

    @property
    def title(self) -> str:
        return self.subject.title if isinstance(self.subject, Entry) else self.subject.name

    @property
    def sent_at(self) -> datetime:
        return self.subject.submitted_at if isinstance(self.subject, Entry) else self.subject.summary.started_at

    @property
    def recency(self) -> tuple[datetime, int]:
        """Sorts from the oldest to the newest."""
        return self.sent_at, self.subject.number if isinstance(self.subject, Entry) else 0


def attention_for(state: TaskState, now: datetime, *, needs_approval: bool) -> Attention | None:
    status = state.status(now)
    was_told_to_stop = bool(state.stop_requested_at or state.stop_problem)
    if needs_approval:
        return Attention.APPROVAL
    if was_told_to_stop and not state.ended:
        return Attention.STOP
    if _is_deadline_near(state, now) and status is not Status.OUTCOME_NOT_SEEN:
        return Attention.DEADLINE
    if status is Status.OUTCOME_NOT_SEEN or state.trace.outcomes[ToolCallOutcome.UNKNOWN]:
        return Attention.UNKNOWN
    if state.problem and state.problem.error_code != "WITHDRAWN":
        return Attention.FAILURE
    if was_told_to_stop and status is Status.COMPLETED:
        return Attention.STOP_LOST
    return None


def _is_deadline_near(state: TaskState, now: datetime) -> bool:
    left = state.time_left(now)
    if state.request is None or left is None:
        return False
    given = state.request.deadline - state.submitted_at
    return left <= max(NEAR_DEADLINE, given * NEAR_DEADLINE_SHARE)


class Standings:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._prices = workspace, cache(workspace.backends.prices)
        self._last: dict[TaskId, Standing] = {}
        """As of when each Task's state was last in memory."""

    def of(self, entry: Entry) -> Standing:
        state = self._workspace.tasks.state(entry.task_id)
        if state:
            self._last[entry.task_id] = self._standing(entry, state)
        last = self._last.get(entry.task_id)
        recorded = STATUS_LABELS[entry.recorded_status]
        if last is None:
            return Standing(entry, recorded, is_read=False)
        if state is None and last.label is not recorded:
            # It has ended since. Its earlier figures stay in view until the final ones are read.
            return replace(last, label=recorded, attention=None, left=None, is_read=False)
        if last.attention and not self.may_need_attention(entry):
            return replace(last, attention=None)
        return last

    def of_table(self, table: Table) -> Standing:
        """A table stands for its cells, which are not listed."""
        approvals, label = self._workspace.approvals, table.label
        if approvals.pending and any(approvals.for_task(cell.task_id) for cell in table.followed.values()):
            return Standing(table, label, Attention.APPROVAL)
        is_news = table.summary.unread or self._workspace.clock.now() - table.summary.started_at < RECENT
        return Standing(table, label, Attention.FAILURE if label.tone == "bad" and is_news else None)

    def may_need_attention(self, entry: Entry) -> bool:
        return entry.ending is None or entry.unread or self._workspace.clock.now() - entry.submitted_at < RECENT

    async def read(self, entries: Iterable[Entry]) -> None:
        """Read the figures of these Tasks from the journal."""
        for entry in entries:
            try:
                standing = self._standing(entry, await self._workspace.tasks.load(entry.task_id))
            except DualeError:  # forgotten or damaged: opening it says which
                standing = Standing(entry, STATUS_LABELS[entry.recorded_status])
            self._last[entry.task_id] = standing
            self._workspace.tasks.notify_changed()

    def keep_only(self, task_ids: Iterable[TaskId]) -> None:
        self._last = {task_id: self._last[task_id] for task_id in task_ids if task_id in self._last}

    def _standing(self, entry: Entry, state: TaskState) -> Standing:
        now = self._workspace.clock.now()
        needs_approval = self._workspace.approvals.for_task(state.task_id) is not None
        unsuccessful = state.trace.outcomes.copy()
        del unsuccessful[ToolCallOutcome.SUCCEEDED]
        return Standing(
            entry,
            STATUS_LABELS[state.status(now)],
            attention_for(state, now, needs_approval=needs_approval),
            state.time_left(now),
            unsuccessful,
            state.usage,
            state.cost(self._prices(state.origin)),
            state.request.instruction[:MAX_WORDS_KEPT] if state.request and not entry.is_reply else "",
        )
