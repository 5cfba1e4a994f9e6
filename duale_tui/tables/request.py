"""What a user asks of a table, which stored table that means, and what it would change there."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from unicodedata import normalize

from duale_tui.config.settings import Settings
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.deadlines import Deadline
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.tables.columns import MAX_NAME, Column, ColumnSet
from duale_tui.tables.model import Definition, Row, Sources
from duale_tui.tables.rows import folder_name
from duale_tui.tables.store import TableChange
from duale_tui.tables.stored import StoredTables, TableSummary
from duale_tui.text.cleaning import one_line

MAX_CELLS = 100_000


def definition_at(origin: Origin, settings: Settings, now: datetime, deadline: Deadline | None = None) -> Definition:
    """Return the definition of a table that runs at `origin`, under the user's settings."""
    settings = settings.for_origin(origin)
    deadline = settings.default_deadline(now) if deadline is None else deadline
    local_origin = settings.local_origin() if capabilities_of(origin).runs_remotely else None
    duration = deadline - now if isinstance(deadline, datetime) else deadline
    return Definition(origin=origin, local_origin=local_origin, deadline=duration)


@dataclass(frozen=True, slots=True)
class TableRequest:
    columns: tuple[Column, ...]
    sources: Sources
    definition: Definition
    name: str | None = None
    with_tools: bool = False
    """Whether its cells are offered the SDK Tools of this process. That is never stored."""

    def checked(self) -> "TableRequest":
        """Return it tidied, or raise `UsageError` naming what is wrong."""
        columns, rules = ColumnSet(self.columns, self.definition.rules).checked()
        if not self.sources.paths:
            raise UsageError("Give at least one file, folder or glob.")
        if self.name is not None and not 0 < len(self.name.strip()) <= MAX_NAME:
            raise UsageError(f"A table's name has 1 to {MAX_NAME} characters.")
        name = self.name and normalize("NFC", one_line(self.name, MAX_NAME))
        return replace(self, columns=columns, definition=self.definition.model_copy(update={"rules": rules}), name=name)

    def candidates(self, stored: StoredTables) -> list[TableSummary]:
        """Return the table with this name, or else the unnamed ones that ask any of this of the same model."""
        if self.name is not None:
            return [table for table in stored.summaries if table.name == self.name]
        return [
            table
            for table in stored.summaries
            if not table.definition.is_named
            and _who_answers(table.definition) == _who_answers(self.definition)
            and self._shared_columns(stored, table)
        ]

    def table_in(self, stored: StoredTables, rows: Collection[Row]) -> TableSummary | None:
        """Return the candidate that has most of these cells, or at least one of these paths.

        So adding a question or a file keeps the table, and asking something else of the folder makes another.
        """
        paths, ids = {row.path for row in rows}, {row.id for row in rows}
        held = []
        for table in self.candidates(stored):
            shared = sum(row.path in paths or row.id in ids for row in stored.rows(table.table_id).values())
            if self.name or shared or set(stored.layout(table.table_id).sources.paths) & set(self.sources.paths):
                held.append((shared * self._shared_columns(stored, table), table))
        return max(held, key=lambda each: each[0])[1] if held else None

    def change_to(self, stored: StoredTables, rows: Sequence[Row]) -> TableChange:
        """Return its table with these columns and rows. What else the table has is kept."""
        table = self.table_in(stored, rows)
        if table is None:
            definition = self.definition.model_copy(update={"is_named": self.name is not None})
            columns = [column.model_copy(update={"id": 0, "version": 0}) for column in self.columns]
            new_rows = [row._replace(id=0) for row in rows if not row.is_gone]
            return TableChange(None, self.name or self._new_name(stored), definition, self.sources, columns, new_rows)
        old, layout, known = table.definition, stored.layout(table.table_id), stored.rows(table.table_id)
        if old.rows_are_folders != self.definition.rows_are_folders:
            kind = "folders" if old.rows_are_folders else "files"
            raise UsageError(f"The rows of the table {table.name} are {kind}. Give this one another name.")
        if bool(layout.columns[0].answer_schema) != bool(self.columns[0].answer_schema):
            had = "has a schema" if layout.columns[0].answer_schema else "has no schema"
            raise UsageError(f"The table {table.name} {had}. Give this one another name.")
        # Another process may have added some of these rows since they were found.
        ids = {row.path: row.id for row in known.values()}
        rows = [row._replace(id=ids.get(row.path) or (row.id if row.id in known else 0)) for row in rows]
        # Plain questions have no way to give rules, so they are asked under those that the table has.
        is_plain = all(column.name == column.question and not column.is_typed for column in self.columns)
        rules = self.definition.rules or (old.rules if is_plain else "")
        kept = {"is_named": old.is_named, "scored_against": old.scored_against, "rules": rules}
        definition = self.definition.model_copy(update=kept)
        columns = self._merged(layout.columns, voids_answers=_voids_answers(old, definition))
        ColumnSet(tuple(columns)).checked()
        check_cells(len(known) + sum(not row.id for row in rows), len(columns))
        return TableChange(table.table_id, table.name, definition, self.sources_with(layout.sources), columns, rows)

    def sources_with(self, old: Sources) -> Sources:
        """A row that was removed comes back if its own path is given."""
        paths, left_out, _ = (tuple(dict.fromkeys((*had, *new))) for had, new in zip(old, self.sources, strict=True))
        newly_named = set(self.sources.paths) - set(old.paths)
        return Sources(paths, left_out, tuple(path for path in old.removed if path not in newly_named))

    def _merged(self, stored: Sequence[Column], *, voids_answers: bool) -> list[Column]:
        """A column is known by its name, or else by what it asks. Either may change, and its reviews stay."""
        merged = {old.id: old.model_copy(update={"version": old.version + voids_answers}) for old in stored}
        names = {column.name for column in self.columns}
        unnamed = [old for old in stored if old.name not in names]
        added = []
        for column in self.columns:
            same_name = [old for old in stored if old.name == column.name or old.id == column.id or old.answer_schema]
            old = next(iter(same_name or [old for old in unnamed if old.asks_the_same(column)]), None)
            if old is None:
                added.append(column.model_copy(update={"id": 0, "version": 0}))
                continue
            unnamed = [each for each in unnamed if each is not old]
            version = old.version + (voids_answers or not old.asks_the_same(column))
            merged[old.id] = column.model_copy(update={"id": old.id, "version": version})
        return [*merged.values(), *added]

    def _shared_columns(self, stored: StoredTables, table: TableSummary) -> int:
        had = stored.layout(table.table_id).columns
        return sum(any(_is_same_column(old, column) for old in had) for column in self.columns)

    def _new_name(self, stored: StoredTables) -> str:
        stem = one_line(folder_name(self.sources.paths), 60) or "table"
        return free_table_name(stem, {each.name for each in stored.summaries})


def free_table_name(stem: str, taken: Collection[str]) -> str:
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken)


def check_cells(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise UsageError(f"This table would have more than the limit of {MAX_CELLS:,} cells. Split it into several.")


def _is_same_column(old: Column, new: Column) -> bool:
    return old.answer_schema == new.answer_schema and (old.name == new.name or old.asks_the_same(new))


def _who_answers(definition: Definition) -> tuple[object, ...]:
    origin = definition.origin
    return origin.backend, origin.endpoint, origin.model, origin.identity, definition.rows_are_folders


def _voids_answers(old: Definition, new: Definition) -> bool:
    """One server's answers never pass for another's. A named table keeps them for another model on the same one."""
    return (old.origin.backend, old.origin.endpoint, old.rules) != (new.origin.backend, new.origin.endpoint, new.rules)
