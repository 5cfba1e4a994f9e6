"""What a user asks of a table, and which stored table that means."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import count
from pathlib import Path
from unicodedata import normalize

from duale_tui.config.settings import Settings
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import DEFAULT_DEADLINE, SchemaFormat
from duale_tui.tables.documents import folder_name
from duale_tui.tables.store import Definition, FileVersion, StoredTables, TableChange, TableSummary
from duale_tui.tables.table import properties_of
from duale_tui.text.cleaning import one_line

MAX_CELLS = 100_000
MAX_COLUMNS = 200
MAX_QUESTION = 10_000
MAX_NAME = 100


@dataclass(frozen=True, slots=True)
class TableRequest:
    questions: tuple[str, ...]
    paths: tuple[str, ...]
    """Files, folders and globs."""
    origin: Origin
    schema: SchemaFormat | None = None
    name: str | None = None
    deadline: timedelta = DEFAULT_DEADLINE
    """How long each cell has, from when it leaves the queue."""
    leave_out: tuple[Path, ...] = ()
    """Files and folders that are no documents, such as the table's own output."""

    def checked(self) -> "TableRequest":
        """Return it with its questions and name tidied, or raise `UsageError` naming what is wrong."""
        questions = tuple(dict.fromkeys(normalize("NFC", question.strip()) for question in self.questions))
        if not questions or not all(questions):
            raise UsageError("A question is blank." if questions else "Give at least one question.")
        for question in questions:
            if len(question) > MAX_QUESTION:
                raise UsageError(f"A question has {len(question):,} characters; the limit is {MAX_QUESTION:,}.")
            if "\0" in question or question.encode(errors="replace").decode() != question:
                raise UsageError("A question holds a NUL or bytes that are not UTF-8 text.")
        if not self.paths:
            raise UsageError("Give at least one file, folder or glob.")
        if self.schema and len(questions) > 1:
            raise UsageError("With a schema there is one question, and a column for each of the schema's properties.")
        if self.schema and not properties_of(self.schema):
            raise UsageError("The schema names no properties, and a table needs one for each column.")
        _check_columns(len(properties_of(self.schema) if self.schema else questions))
        if self.name is not None and not 0 < len(self.name.strip()) <= MAX_NAME:
            raise UsageError(f"A table's name has 1 to {MAX_NAME} characters.")
        return replace(self, questions=questions, name=self.name and normalize("NFC", one_line(self.name, MAX_NAME)))

    def table_in(self, stored: StoredTables, files: Mapping[str, object]) -> TableSummary | None:
        """Return the table with this name.

        With no name, it is the latest unnamed table on the same model that has one of these questions and documents.
        So adding a question or a file keeps the table, and asking something else of the folder makes another.
        """
        if self.name is not None:
            return next((table for table in stored.summaries if table.name == self.name), None)
        place = self.origin.backend, self.origin.model, self.schema
        similar = (
            table
            for table in stored.summaries
            if not (old := table.definition).is_named
            and (old.origin.backend, old.origin.model, old.answer_schema) == place
            and set(old.questions) & set(self.questions)
            and (stored.documents(table.table_id).keys() & files.keys() or self._has_paths_of(stored, table))
        )

        def answers_held(table: TableSummary) -> int:
            documents = stored.documents(table.table_id).keys() & files.keys()
            return len(documents) * len(set(table.definition.questions) & set(self.questions))

        return max(similar, key=answers_held, default=None)

    def change_to(self, stored: StoredTables, files: Mapping[str, FileVersion]) -> TableChange:
        """Return its table with these questions and files added. What the table already has is kept."""
        definition = Definition(
            questions=self.questions,
            answer_schema=self.schema,
            origin=self.origin,
            deadline=self.deadline,
            is_named=self.name is not None,
        )
        if (table := self.table_in(stored, files)) is None:
            return TableChange(None, self.name or self._new_name(stored), definition, self.paths, files)
        old = table.definition
        if (old.answer_schema is None) != (self.schema is None):
            had = "has a schema" if old.answer_schema else "has no schema"
            raise UsageError(f"The table {table.name} {had}. Give this one another name.")
        is_replaced = self.schema is not None and (old.answer_schema, old.questions) != (self.schema, self.questions)
        questions = self.questions if is_replaced else tuple(dict.fromkeys(old.questions + self.questions))
        documents = stored.documents(table.table_id) | dict(files)
        _check_columns(len(questions))
        check_cells(len(documents), len(questions))
        return TableChange(
            table.table_id,
            table.name,
            definition.model_copy(update={"questions": questions, "is_named": old.is_named, "outputs": old.outputs}),
            [*dict.fromkeys([*stored.paths(table.table_id), *self.paths])],
            documents,
            old.questions if is_replaced else (),
        )

    def _has_paths_of(self, stored: StoredTables, table: TableSummary) -> bool:
        return bool(set(stored.paths(table.table_id)) & set(self.paths))

    def _new_name(self, stored: StoredTables) -> str:
        stem, taken = one_line(folder_name(self.paths), 60) or "table", {table.name for table in stored.summaries}
        return next(name for n in count(1) if (name := f"{stem}-{n}" if n > 1 else stem) not in taken)


def costs_money(origin: Origin, settings: Settings) -> bool:
    prices = settings.budget(origin).prices
    return capabilities_of(origin).costs_money or bool(prices and (prices.input or prices.output))


def check_cells(documents: int, questions: int) -> None:
    if documents * questions > MAX_CELLS:
        raise UsageError(f"This table would have more than the limit of {MAX_CELLS:,} cells. Split it into several.")


def _check_columns(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UsageError(f"This table would have {columns:,} columns; the limit is {MAX_COLUMNS}.")
