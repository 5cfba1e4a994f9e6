"""Which rows the Task list has, narrow or wide, and what each Task is called there. No widgets."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from enum import Enum, StrEnum, auto
from functools import partial
from typing import TypeAlias

from duale_tui.journal.entries import TITLE_LENGTH, Entry
from duale_tui.sdk.requests import TaskId
from duale_tui.tables.table import Table
from duale_tui.tables.tables import Tables
from duale_tui.text.cleaning import one_line
from duale_tui.ui.tasklist.alike import Titles
from duale_tui.ui.tasklist.columns import WideLayout
from duale_tui.ui.tasklist.lineage import Listed
from duale_tui.ui.tasklist.narrow import NarrowRow, narrow_rows
from duale_tui.ui.tasklist.standing import MAX_WORDS_KEPT, Standing, Standings
from duale_tui.workspace.workspace import Workspace


class Filter(StrEnum):
    ALL = "Tasks"
    STARRED = "Starred Tasks"
    RUNNING = "Running Tasks"
    ATTENTION = "Needing attention"


class Edge(Enum):
    """The first and the last row of the wide list, which stay in view."""

    HEADINGS = auto()
    TOTALS = auto()


ListingRow: TypeAlias = NarrowRow | Standing | Edge


def subject_of(row: ListingRow) -> Entry | Table | None:
    """Return the Task or the table that a row stands for. A heading has none."""
    match row:
        case Listed():
            return row.entry
        case Standing():
            return row.subject
        case Table():
            return row
    return None


class Listing:
    def __init__(
        self, workspace: Workspace, tables: Tables, in_background: Callable[[Callable[[], Awaitable[object]]], object]
    ) -> None:
        self.filter = Filter.ALL
        self.is_wide = False
        self.folded: set[TaskId] = set()
        self.standings = Standings(workspace)
        self.wide = WideLayout(workspace)
        self.is_reading = False
        """Whether the figures of some Tasks are still being read from the journal."""
        self._workspace, self._tables, self._in_background = workspace, tables, in_background
        self._narrow_rows: list[NarrowRow] = []
        self._narrow_rows_for: tuple[object, ...] = ()
        self._titles = Titles(())
        self._titles_revision: int | None = None
        self._words: dict[TaskId, str] = {}
        """The title of each Task, on one line."""
        self._is_paging = False

    @property
    def has_older(self) -> bool:
        return self.filter is Filter.ALL and self._workspace.archive.has_older

    def set_filter(self, wanted: Filter) -> None:
        if Filter.ATTENTION in (wanted, self.filter):
            self.wide.put_first(most_pressing=wanted is Filter.ATTENTION)
        self.filter = wanted
        if wanted is Filter.STARRED:  # reading them adds them to the entries
            self._in_background(partial(self._workspace.archive.newest, starred=True))

    def list_older(self) -> None:
        async def read() -> None:
            try:
                await self._workspace.archive.list_older()
            finally:
                self._is_paging = False

        if self.has_older and not self._is_paging:
            self._is_paging = True
            self._in_background(read)

    def title_of(self, entry: Entry, width: int) -> str:
        """Return its title, shortened to what tells it from the others if it has to be."""
        words = self._words.get(entry.task_id) or one_line(entry.title, TITLE_LENGTH)
        return self._titles.shortened(words, width)

    def rows(self, kept: Entry | Table | None) -> Sequence[ListingRow]:
        """`kept` is listed even if it does not pass the filter. Rows that have not changed are the same list."""
        tasks = self._workspace.tasks
        self._read_standings()
        if self._titles_revision != tasks.revision:
            self._retitle()
        entries = self._entries_passing(kept)
        tables = [table for table in self._tables.listed if table is kept or self._passes(table)]
        if self.is_wide:
            standings = [self.standings.of(entry) for entry in entries.values() if entry.table_id is None]
            standings += map(self.standings.of_table, tables)
            self.wide.arrange(standings)
            return [Edge.HEADINGS, *standings, Edge.TOTALS]
        passing = None if self.filter is Filter.ALL else set(entries)
        rows_for = tasks.revision, self._workspace.home, frozenset(self.folded), passing, tables
        if rows_for != self._narrow_rows_for:
            self._narrow_rows = narrow_rows(entries, self.folded, tables, self._workspace.home)
            self._narrow_rows_for = rows_for
        return self._narrow_rows

    def _entries_passing(self, kept: Entry | Table | None) -> Mapping[TaskId, Entry]:
        entries = self._workspace.tasks.entries
        if self.filter is Filter.ALL:
            return entries
        return {task_id: entry for task_id, entry in entries.items() if entry is kept or self._passes(entry)}

    def _passes(self, subject: Entry | Table) -> bool:
        match self.filter, subject:
            case Filter.STARRED, _:
                return isinstance(subject, Entry) and subject.starred
            case Filter.RUNNING, Entry(task_id=task_id):
                return task_id in self._workspace.tasks.unended
            case Filter.RUNNING, Table() as table:
                return table.is_running
            case Filter.ATTENTION, Entry() as entry:
                return self.standings.of(entry).attention is not None
            case Filter.ATTENTION, Table() as table:
                return self.standings.of_table(table).attention is not None
        return True

    def _retitle(self) -> None:
        entries = self._workspace.tasks.entries
        self.standings.keep_only(entries)
        self._words = {task_id: one_line(entry.title, TITLE_LENGTH) for task_id, entry in entries.items()}
        for entry in _cut_alike(entries):
            whole = self.standings.of(entry).words
            if whole:
                self._words[entry.task_id] = one_line(whole, MAX_WORDS_KEPT)
        self._titles = Titles(self._words.values())
        self._titles_revision = self._workspace.tasks.revision

    def _read_standings(self) -> None:
        """Start to read the figures that this view needs and lacks."""

        async def read() -> None:
            try:
                await self.standings.read(unread)
            finally:
                self.is_reading = False
                self._titles_revision = None
                tasks.notify_changed()

        tasks = self._workspace.tasks
        if self.is_reading:
            return
        if self.is_wide:
            needed = [*tasks.entries.values()]
        elif self.filter is Filter.ATTENTION:
            needed = [*filter(self.standings.may_need_attention, tasks.entries.values())]
        else:
            needed = _cut_alike(tasks.entries) if self._titles_revision != tasks.revision else []
        ended = (entry for entry in needed if entry.task_id not in tasks.unended)
        unread = [entry for entry in ended if not self.standings.of(entry).is_read]
        if unread:
            self.is_reading = True
            self._in_background(read)


def _cut_alike(entries: Mapping[TaskId, Entry]) -> list[Entry]:
    """Return the Tasks whose instructions are the same as far as the journal's list gives them."""
    cut = [entry for entry in entries.values() if len(entry.instruction) >= TITLE_LENGTH and not entry.name]
    counts = Counter(entry.instruction for entry in cut)
    return [entry for entry in cut if counts[entry.instruction] > 1]
