"""Takes back what a person changed or ticked in an exported sheet.

Three versions of each cell are compared: the one that was exported, the one in the sheet, and the table's own. A change
in the sheet is taken only if the table still shows what was exported. Otherwise it is a conflict, and is only named.
Of an export, only fingerprints are kept, so forgetting a Task leaves no copy of its answer.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from duale_tui.sdk.errors import UsageError
from duale_tui.tables.cell import Cell
from duale_tui.tables.columns import Column, ColumnType
from duale_tui.tables.model import CellKey, Review, Verdict
from duale_tui.tables.output import SheetValue, Snapshot, heading_of
from duale_tui.tables.rows import absolute
from duale_tui.tables.sheets import AnswerSheet, read_answer_sheet, tidy_name
from duale_tui.tables.table import Table
from duale_tui.tables.tables import Tables
from duale_tui.tables.values import ValueTypeError, as_text, date_readings, parse_value
from duale_tui.tables.workbook import TICK_HEADING
from duale_tui.text.cleaning import one_line
from duale_tui.wording import counted

ROW_TICK_HEADING = "checked"
_TICKS = {"✓", "✔", "✅", "☑", "☒", "x", "y", "yes", "true", "1", "ok", "checked"}
_NO_TICKS = {"", "☐", "n", "no", "false", "0"}


class ExportedCell(NamedTuple):
    written: str
    """The fingerprint of what the sheet held."""
    shown: str
    """That of what the table showed."""
    was_ticked: bool


@dataclass(frozen=True)
class Baseline:
    """What one export held."""

    columns: Mapping[str, tuple[int, str]]
    """Each column's ID and part, by its heading."""
    rows: Mapping[str, tuple[int, Sequence[str], Sequence[ExportedCell]]]
    """Each row's ID, digests and cells, by its name."""

    @classmethod
    def of(cls, snapshot: Snapshot, written: Callable[[Cell], SheetValue], *, has_ticks: bool = False) -> "Baseline":
        def exported(cell: Cell) -> ExportedCell:
            was_ticked = has_ticks and cell.is_vouched_for
            return ExportedCell(_fingerprint(cell.column, written(cell)), _hash(cell.text), was_ticked)

        columns = {tidy_name(heading_of(column)): (column.id, column.part) for column in snapshot.columns}
        rows = {
            tidy_name(name): (cells[0].row.id, cells[0].row.digests, [*map(exported, cells)])
            for name, cells in snapshot.rows.items()
        }
        return cls(columns, rows)

    @cached_property
    def stored(self) -> str:
        return json.dumps([self.columns, self.rows], separators=(",", ":"))

    @property
    def id(self) -> str:
        return f"export-{_hash(self.stored)}"


@dataclass
class TakenBack:
    reviews: dict[CellKey, Review] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)
    """Each change that was not taken, and why."""

    @property
    def summary(self) -> str:
        corrections = sum(review.verdict is Verdict.CORRECTED for review in self.reviews.values())
        taken = f"Took {counted(corrections, 'correction')} and {counted(len(self.reviews) - corrections, 'check')}."
        return f"{taken} Left {counted(len(self.conflicts), 'conflict')}." if self.conflicts else taken


class _SheetCell(NamedTuple):
    place: str
    cell: Cell
    exported: ExportedCell
    digests: tuple[str, ...]
    given: Any
    tick: str

    @property
    def is_as_exported(self) -> bool:
        """Whether the table still shows what it did then."""
        return _hash(self.cell.text) == self.exported.shown

    @property
    def is_changed(self) -> bool:
        column = self.cell.column
        # A spreadsheet saves the dates of a CSV file in its own form, which may be read two ways.
        readings = date_readings(self.given) if column.type is ColumnType.DATE else ()
        return all(_fingerprint(column, each) != self.exported.written for each in (self.given, *readings))


async def take_back(tables: Tables, table: Table, file: Path) -> TakenBack:
    """Record the corrections and checks in an exported file, or raise `UsageError` if it is not this table's."""
    sheet = await anyio.to_thread.run_sync(read_answer_sheet, file)
    await tables.survey(table)
    exports = await tables.store.exports(table.table_id)
    exports.sort(key=lambda export: export.path != absolute(str(file)))
    baseline = _baseline_for(sheet, table, [export.baseline for export in exports if export.baseline])
    if baseline is None:
        raise UsageError(f"{file} is not one of the latest exports of the table {table.name}, so nothing was taken.")
    taken = TakenBack(conflicts=[*_unplaced(sheet, baseline, table)])
    for each in _cells_of(sheet, baseline, table):
        try:
            review = _review_of(each, baseline.id)
        except UsageError as conflict:
            taken.conflicts.append(f"{each.place}: {conflict}")
        else:
            if review:
                taken.reviews[each.cell.key] = review
    await tables.review(table, taken.reviews)
    return taken


def _baseline_for(sheet: AnswerSheet, table: Table, stored: Sequence[str]) -> Baseline | None:
    """A workbook names its export. A CSV file is taken for the one that it is most like, or the first of equals."""

    def likeness(baseline: Baseline) -> tuple[int, int]:
        changed = [each.is_changed for each in _cells_of(sheet, baseline, table)]
        return changed.count(False), len(changed)

    if sheet.export_id:
        return next((_parsed(each) for each in stored if f"export-{_hash(each)}" == sheet.export_id), None)
    likeliest = max(map(_parsed, dict.fromkeys(stored)), key=likeness, default=None)
    return likeliest if likeliest and any(likeness(likeliest)) else None


def _parsed(stored: str) -> Baseline:
    columns, rows = json.loads(stored)
    rows = {
        name: (row_id, digests, [ExportedCell(*cell) for cell in cells])
        for name, (row_id, digests, cells) in rows.items()
    }
    return Baseline({heading: tuple(key) for heading, key in columns.items()}, rows)


def _unplaced(sheet: AnswerSheet, baseline: Baseline, table: Table) -> Iterator[str]:
    """Name the rows and columns whose changes could only be passed over."""
    columns = {(column.id, column.part) for column in table.whole.columns}
    ours = ("outcome", ROW_TICK_HEADING, *(f"{heading} (" for heading in baseline.columns))
    strangers = [each for each in sheet.headings if each not in baseline.columns and not each.startswith(ours)]
    for heading, key in baseline.columns.items():
        if heading in sheet.headings and key not in columns:
            yield f"{one_line(heading, 60)}: the table no longer has this column."
        elif heading not in sheet.headings and strangers:
            yield f"{one_line(heading, 60)}: the file has no such column. Was it renamed?"
    for name, count in Counter(name for name, _ in sheet.rows).items():
        if name not in baseline.rows:
            yield f"{one_line(name)}: the export had no such row."
        elif baseline.rows[name][0] not in table.rows:
            yield f"{one_line(name)}: the table no longer has this row."
        elif count > 1:
            yield f"{one_line(name)}: the file has this row {count} times."


def _cells_of(sheet: AnswerSheet, baseline: Baseline, table: Table) -> Iterator[_SheetCell]:
    """Yield the sheet's cells that were exported and are still in the table."""
    columns = {(column.id, column.part): column for column in table.whole.columns}
    times = Counter(name for name, _ in sheet.rows)
    for name, values in sheet.rows:
        row_id, digests, cells = baseline.rows.get(name, (0, (), ()))
        if row_id not in table.rows or times[name] > 1:
            continue
        for (heading, key), exported in zip(baseline.columns.items(), cells, strict=True):
            if key in columns and heading in values:
                row_tick = "" if ROW_TICK_HEADING in baseline.columns else values.get(ROW_TICK_HEADING, "")
                tick = tidy_name(values.get(TICK_HEADING.format(heading)) or row_tick).casefold().rstrip("\ufe0f")
                place = f"{one_line(name)}, {one_line(heading, 60)}"
                yield _SheetCell(
                    place, table.cell(row_id, columns[key]), exported, tuple(digests), values[heading], tick
                )


def _review_of(each: _SheetCell, export_id: str) -> Review | None:
    """Return what the sheet says of a cell, if that is anything new, or raise `UsageError` if it cannot be taken."""
    is_newly_ticked = each.tick not in _NO_TICKS and not each.exported.was_ticked
    if not (each.is_changed or is_newly_ticked):
        return None
    if each.cell.is_denied:
        raise UsageError(f"{each.cell.fault}.")
    is_taken = each.cell.review.taken_from == export_id
    review = _correction(each, is_taken=is_taken) if each.is_changed else _check(each, is_taken=is_taken)
    # It is their word on the files as they were exported, so it is stale at once if those have changed since.
    return review and review.model_copy(update={"digests": each.digests, "taken_from": export_id})


def _check(each: _SheetCell, *, is_taken: bool) -> Review | None:
    cell = each.cell
    if each.tick not in _TICKS:
        raise UsageError(f"“{one_line(each.tick, 40)}” is not a tick. Use ✓ or x.")
    if is_taken and cell.review.verdict is Verdict.CHECKED:
        return None
    if not each.is_as_exported:
        raise UsageError(f"it was ticked, but the table now has “{one_line(cell.text, 60)}”.")
    return cell.vouching_for(cell.value) if cell.has_answer and not cell.is_vouched_for else None


def _correction(each: _SheetCell, *, is_taken: bool) -> Review | None:
    """A value that came from this same export may be corrected again."""
    cell, value = each.cell, parse_value(each.cell.column, each.given)
    is_same = cell.has_answer and value == cell.value
    if is_same and (cell.is_vouched_for or is_taken):
        return None
    if not (each.is_as_exported or is_same or is_taken):
        given, own = one_line(as_text(each.given), 60), one_line(cell.text, 60)
        raise UsageError(f"the file has “{given}”, but the table has changed to “{own}” since the export.")
    return cell.vouching_for(value)


def _fingerprint(column: Column, written: object) -> str:
    """The same for two spellings of one value, since a spreadsheet program rewrites what it saves."""
    if written == "":
        return ""
    with suppress(ValueTypeError):
        written = parse_value(column, written)
    return _hash(tidy_name(written))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
