"""Compares a model's answers with known ones: those of a sheet, or the checked cells of a table."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import anyio

from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.events import Usage
from duale_tui.sdk.origin import Origin, Prices
from duale_tui.tables.cell import Cell
from duale_tui.tables.columns import Column
from duale_tui.tables.model import CellKey, Verdict
from duale_tui.tables.output import heading_of
from duale_tui.tables.sheets import NO_VALUE, AnswerSheet, read_answer_sheet, tidy_name
from duale_tui.tables.table import Table
from duale_tui.tables.values import Value, ValueTypeError, agrees, as_text, parse_value, still_has_kind
from duale_tui.text.cleaning import one_line
from duale_tui.wording import cost_text, counted, usage_text

_SILENT = ("NONE", "NULL", "null")


class Grade(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    MISSED = "missed"
    """There is an answer, and the model gave none, or its Task did not complete."""
    INVENTED = "invented"
    """The document is silent, and the model gave a value."""


class KnownAnswers(NamedTuple):
    source: str
    values: Mapping[CellKey, Value]
    """By the cells of the table that is scored."""
    remarks: tuple[str, ...] = ()
    """What was not compared, and why."""


class Difference(NamedTuple):
    document: str
    cell: Cell
    grade: Grade
    known: Value

    def __str__(self) -> str:
        known = "no answer" if self.known is None else as_text(self.known)
        given = self.cell.model_text or self.cell.outcome
        place = f"{one_line(self.document, 60)}, {one_line(self.cell.column.name, 40)}"
        return f"{place}: {self.grade}. Known: {one_line(known, 80).rstrip('.')}. Given: {one_line(given, 80)}"


@dataclass
class Score:
    by_column: dict[str, Counter[Grade]]
    differences: list[Difference] = field(default_factory=list)
    usage: Usage | None = None
    """What the Tasks of all the table's cells spent, if their backend reports that."""
    cost: float | None = None
    currency: str = ""

    @property
    def grades(self) -> Counter[Grade]:
        return sum(self.by_column.values(), Counter())

    @property
    def percent(self) -> float:
        return 100 * self.grades[Grade.RIGHT] / self.grades.total()

    def lines(self) -> list[str]:
        """Return a line for each column, and then the total and what it cost."""
        width = max(len(one_line(name, 28)) for name in ("column", *self.by_column))
        lines = [f"{'column':{width}}" + "".join(f"{grade:>10}" for grade in Grade)]
        for name, grades in self.by_column.items():
            lines.append(f"{one_line(name, 28):{width}}" + "".join(f"{grades[grade]:>10,}" for grade in Grade))
        right, compared = self.grades[Grade.RIGHT], self.grades.total()
        spent = usage_text(self.usage) if self.usage else "No tokens were reported"
        cost = "" if self.cost is None else f", about {cost_text(self.cost, self.currency)}".rstrip()
        return [*lines, f"{right:,} of {counted(compared, 'cell')} right ({int(self.percent)}%). {spent}{cost}."]


def score(table: Table, known: KnownAnswers, prices_at: Callable[[Origin], Prices | None]) -> Score:
    """Grade the model's own values, whatever a person has put in their place."""
    result = Score({column.name: Counter() for column in table.whole.columns})
    for name, cells in table.whole.cells_by_name().items():
        for cell in cells:
            if cell.key in known.values and not cell.is_denied:
                grade = _grade(cell, known.values[cell.key])
                result.by_column[cell.column.name][grade] += 1
                if grade is not Grade.RIGHT:
                    result.differences.append(Difference(name, cell, grade, known.values[cell.key]))
    result.by_column = {name: grades for name, grades in result.by_column.items() if grades}
    if not result.by_column:
        raise UsageError(" ".join([f"{known.source} has no known answer for a cell of {table.name}.", *known.remarks]))
    _add_spending(result, table, prices_at)
    return result


async def known_in_file(table: Table, file: Path) -> KnownAnswers:
    """A blank cell is not known. NONE, or the sentence that a table shows, says that the document is silent."""
    sheet = await anyio.to_thread.run_sync(read_answer_sheet, file)
    columns, rows = _columns_by_heading(sheet, table), _rows_by_name(table)
    sheet.check_unrepeated(columns)
    notations = {heading: sheet.notations(heading, column) for heading, column in columns.items()}
    values: dict[CellKey, Value] = {}
    strangers, blanks = [], 0
    for name, given, _ in sheet.rows:
        row_id = rows.get(name) or rows.get(name.casefold())
        if row_id is None:
            strangers.append(name)
            continue
        for heading, column in columns.items():
            if not tidy_name(given.get(heading, "")):
                blanks += 1
                continue
            place = f"{file.name}, {one_line(name)}, {one_line(heading, 60)}"
            try:
                value = _known_value(column, given[heading], notations[heading])
            except ValueTypeError as error:
                raise UsageError(f"{place}: {error}") from None
            if values.setdefault((row_id, column.id, column.part), value) != value:
                raise UsageError(f"{place}: an earlier row gives this document another answer. Remove one.")
    ours = tuple(f"{heading} (" for heading in columns)
    others = [each for each in sheet.headings if each not in (*columns, "outcome") and not each.startswith(ours)]
    remarks = [
        f"{counted(blanks, 'blank cell')} not compared. Write NONE where a document is silent." if blanks else "",
        f"The table has no row {one_line(', '.join(strangers))}." if strangers else "",
        f"The table has no column {one_line(', '.join(others))}." if others else "",
    ]
    return KnownAnswers(file.name, values, tuple(filter(None, remarks)))


def known_in_table(table: Table, other: Table) -> KnownAnswers:
    """Take each cell that a person has checked or corrected, for the very same bytes."""
    rows: dict[tuple[str, ...], list[int]] = {}
    for row in table.rows.values():
        rows.setdefault(row.digests, []).append(row.id)
    columns = {column.name: column for column in table.whole.columns}
    values = {}
    for cells in other.whole.cells_by_name().values():
        for cell in cells:
            review, column = cell.review, columns.get(cell.column.name)
            is_known = review.has_value and review.verdict in (Verdict.CHECKED, Verdict.CORRECTED)
            if column and is_known and still_has_kind(column, review.kind):
                for row_id in rows.get(review.digests, ()):
                    values[row_id, column.id, column.part] = review.value
    remarks = () if values else ("Only checked cells count, in columns of the same name.",)
    return KnownAnswers(f"The table {other.name}", values, remarks)


def _known_value(column: Column, given: object, notations: Collection[str]) -> Value:
    if given is None:
        raise ValueTypeError(NO_VALUE)
    text = tidy_name(given)
    if text in _SILENT and text not in column.choices:
        return None
    try:
        return parse_value(column, given, notations)
    except ValueTypeError as error:
        raise ValueTypeError(f"{error} Mend it, or write NONE if the document is silent.") from None


def _grade(cell: Cell, known: Value) -> Grade:
    if not cell.is_completed or (cell.model_value is None and known is not None):
        return Grade.MISSED
    if known is None and cell.model_value is not None:
        return Grade.INVENTED
    return Grade.RIGHT if agrees(cell.column, cell.model_value, known) else Grade.WRONG


def _add_spending(total: Score, table: Table, prices_at: Callable[[Origin], Prices | None]) -> None:
    spent: dict[Origin, Usage] = {}
    for key in table.whole.slot_keys():
        result = table.cell_at(key).result
        if result and result.usage and result.origin:
            spent[result.origin] = spent.get(result.origin, Usage()) + result.usage
    total.usage = sum(spent.values(), Usage()) if spent else None
    with_prices = [(prices_at(origin), usage) for origin, usage in spent.items()]
    priced = [(prices, usage) for prices, usage in with_prices if prices]
    currencies = {prices.currency for prices, _ in priced}
    if len(priced) == len(spent) and len(currencies) == 1:
        total.cost = sum(prices.estimate(usage.input_tokens, usage.output_tokens) for prices, usage in priced)
        total.currency = currencies.pop()


def _columns_by_heading(sheet: AnswerSheet, table: Table) -> dict[str, Column]:
    ours = {tidy_name(heading_of(column)).casefold(): column for column in table.whole.columns}
    return {heading: ours[heading.casefold()] for heading in sheet.headings if heading.casefold() in ours}


def _rows_by_name(table: Table) -> dict[str, int]:
    """A row also goes by its file's name, with or without the suffix, in any case, if no other does."""
    shortened: dict[str, set[int]] = {}
    for row_id, name in table.names.items():
        path = PurePosixPath(tidy_name(name).casefold())
        for form in (str(path), path.name, path.stem):
            shortened.setdefault(form, set()).add(row_id)
    unique = {form: min(row_ids) for form, row_ids in shortened.items() if len(row_ids) == 1}
    return unique | {tidy_name(name): row_id for row_id, name in table.names.items()}
