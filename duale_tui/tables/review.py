"""Takes back what a person changed, ticked or remarked in an exported sheet.

Three versions of each cell are compared: the one that was exported, the one in the sheet, and the table's own. A change
in the sheet is taken only if the table still shows what was exported. Otherwise it is a conflict, and is only named.
Of an export, only fingerprints are kept, so forgetting a Task leaves no copy of its answer.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from duale_tui.sdk.errors import UsageError
from duale_tui.tables.cell import Cell
from duale_tui.tables.columns import Column, ColumnType
from duale_tui.tables.model import MAX_NOTE, CellKey, Review, Verdict
from duale_tui.tables.output import Snapshot, csv_value, heading_of
from duale_tui.tables.rows import absolute
from duale_tui.tables.sheets import NO_VALUE, AnswerRow, AnswerSheet, read_answer_sheet, tidy_name
from duale_tui.tables.table import Table
from duale_tui.tables.tables import Tables
from duale_tui.tables.values import ValueTypeError, as_text, kind_of, parse_value, readings, still_has_kind
from duale_tui.tables.workbook import (
    EVIDENCE_HEADINGS,
    REMARKS_HEADING,
    TICK_HEADING,
    evidence_of,
    remarks_on,
    workbook_value,
)
from duale_tui.text.cleaning import one_line
from duale_tui.wording import counted

ROW_TICK_HEADING = "checked"
_TICKS = {"✓", "✔", "✅", "☑", "☒", "x", "y", "yes", "true", "1", "ok", "checked"}
_REJECTIONS = {"n", "no"}
_NO_TICKS = {"", "☐", "false", "0", *_REJECTIONS}
_KINDS = {Verdict.CORRECTED: "correction", Verdict.CHECKED: "check", Verdict.FLAGGED: "flag"}


class ExportedCell(NamedTuple):
    written: str
    """The fingerprint of what the sheet held."""
    shown: str
    """That of what the table showed."""
    was_ticked: bool = False
    remarks: str = ""
    remarks_length: int = 0
    """With their fingerprint, this tells our remarks from what someone has added to them."""
    kind: str = ""
    """What its column's values were."""
    evidence: Sequence[str] = ()
    """The fingerprints of its quotation and its clause."""


@dataclass(frozen=True)
class Baseline:
    """What one export held."""

    columns: Mapping[str, tuple[int, str]]
    """Each column's ID and part, by its heading."""
    rows: Mapping[str, tuple[int, Sequence[str], Sequence[ExportedCell]]]
    """Each row's ID, digests and cells, by its name."""

    @classmethod
    def of(cls, snapshot: Snapshot, *, is_workbook: bool) -> "Baseline":
        def exported(cell: Cell) -> ExportedCell:
            kind = kind_of(cell.column)
            if not is_workbook:
                return ExportedCell(_fingerprint(cell.column, csv_value(cell)), _hash(cell.text), kind=kind)
            written, remarks = _fingerprint(cell.column, workbook_value(cell)), tidy_name(remarks_on(cell))
            shown, evidence = _hash(cell.text), [*map(_hash_of_words, evidence_of(cell))]
            return ExportedCell(written, shown, cell.is_vouched_for, _hash(remarks), len(remarks), kind, evidence)

        columns = {tidy_name(heading_of(column)): (column.id, column.part) for column in snapshot.columns}
        rows = {
            tidy_name(name): (cells[0].row.id, cells[0].row.digests, [*map(exported, cells)])
            for name, cells in snapshot.rows.items()
        }
        return cls(columns, rows)

    @cached_property
    def stored(self) -> str:
        return json.dumps([self.columns, self.rows], separators=(",", ":"))

    @cached_property
    def id(self) -> str:
        return f"export-{_hash(self.stored)}"


@dataclass
class TakenBack:
    reviews: dict[CellKey, Review] = field(default_factory=dict)
    kinds: Counter[str] = field(default_factory=Counter)
    """How many corrections, checks, flags and notes those hold."""
    conflicts: list[str] = field(default_factory=list)
    """Each change that was not taken, and why."""

    @property
    def summary(self) -> str:
        kinds = ["correction", "check", *(kind for kind in ("flag", "note") if self.kinds[kind])]
        *others, last = (counted(self.kinds[kind], kind) for kind in kinds)
        taken = f"Took {', '.join(others)} and {last}."
        return f"{taken} Left {counted(len(self.conflicts), 'conflict')}." if self.conflicts else taken


class _SheetCell(NamedTuple):
    cell: Cell
    exported: ExportedCell
    digests: tuple[str, ...]
    row: AnswerRow
    heading: str
    notations: Collection[str]
    tick: str | None
    """None if the sheet has no place for one."""

    @property
    def place(self) -> str:
        return f"{one_line(self.row.name)}, {one_line(self.heading, 60)}"

    @property
    def given(self) -> Any:
        return self.row.values[self.heading]

    @property
    def is_as_exported(self) -> bool:
        """Whether the table still shows what it did then."""
        return _hash(self.cell.text) == self.exported.shown

    @property
    def is_changed(self) -> bool:
        """A spreadsheet saves a CSV file in its own notation. If any reading is what was exported, nobody typed it."""
        column = self.cell.column
        meanings = [*readings(column, self.given, self.notations).values()]
        if column.type is ColumnType.DATE:
            with_short_year = [day for day in meanings if day[:4] not in as_text(self.given)]
            meanings += [century + day[2:] for day in with_short_year for century in ("19", "20", "21")]
        return all(_fingerprint(column, each) != self.exported.written for each in meanings or [self.given])

    @property
    def is_ticked(self) -> bool:
        return self.tick is not None and self.tick not in _NO_TICKS

    @property
    def is_tick_changed(self) -> bool:
        return self.tick is not None and self.is_ticked != self.exported.was_ticked

    @property
    def added_remarks(self) -> str:
        text = tidy_name(self.row.values.get(REMARKS_HEADING.format(self.heading)) or "")
        length = self.exported.remarks_length
        return text[length:].strip() if _hash(text[:length]) == self.exported.remarks else text

    @property
    def rewritten_evidence(self) -> Iterator[str]:
        """Yield the headings under which someone has typed. Only the document can give a quotation or a clause."""
        for pattern, exported in zip(EVIDENCE_HEADINGS, self.exported.evidence, strict=False):
            heading = pattern.format(self.heading)
            given = self.row.values.get(heading)
            if given and _hash_of_words(given) != exported:
                yield heading


async def take_back(tables: Tables, table: Table, file: Path) -> TakenBack:
    """Record the corrections and checks in an exported file, or raise `UsageError` if it is not this table's."""
    sheet = await anyio.to_thread.run_sync(read_answer_sheet, file)
    await tables.survey(table)
    exports = await tables.store.exports(table.table_id)
    exports.sort(key=lambda export: export.path != absolute(str(file)))
    baseline = _baseline_for(sheet, table, [export.baseline for export in exports if export.baseline])
    if baseline is None:
        raise UsageError(f"{file} is not one of the latest exports of the table {table.name}, so nothing was taken.")
    sheet.check_unrepeated(baseline.columns)
    taken = TakenBack(conflicts=[*_unplaced(sheet, baseline, table)])
    for each in _cells_of(sheet, baseline, table):
        review = None
        try:
            review = _review_of(each, baseline.id)
        except UsageError as conflict:
            taken.conflicts.append(f"{each.place}: {conflict}")
        taken.conflicts += (
            f"{one_line(each.row.name)}, {one_line(heading, 80)}: it was rewritten. Put that in the remarks to keep it."
            for heading in each.rewritten_evidence
        )
        if review:
            taken.reviews[each.cell.key] = review
            taken.kinds[_KINDS[review.verdict]] += 1
        note = _note_of(each)
        if note:
            taken.reviews[each.cell.key] = (review or each.cell.review).model_copy(update={"note": note})
            taken.kinds["note"] += 1
    await tables.review(table, taken.reviews)
    return taken


def _baseline_for(sheet: AnswerSheet, table: Table, stored: Sequence[str]) -> Baseline | None:
    """A workbook names its export. A CSV file is taken for the one that it is most like, or the first of equals."""

    def likeness(baseline: Baseline) -> tuple[int, int, int]:
        cells = [*_cells_of(sheet, baseline, table)]
        same_values = sum(not each.is_changed for each in cells)
        # A workbook may have been saved as CSV, and two exports may differ only in what stands beside the values.
        same_beside = sum(not (each.is_tick_changed or each.added_remarks) for each in cells)
        return same_values, len(cells), same_beside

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
    if baseline.columns.keys() <= set(sheet.headings):
        filled = (each for each in strangers if any(row.values.get(each, "") != "" for row in sheet.rows))
        yield from (f"{one_line(each, 60)}: the export had no such column, so none of it was taken." for each in filled)
    for name, count in Counter(row.name for row in sheet.rows).items():
        if name not in baseline.rows:
            yield f"{one_line(name)}: the export had no such row."
        elif baseline.rows[name][0] not in table.rows:
            yield f"{one_line(name)}: the table no longer has this row."
        elif count > 1:
            yield f"{one_line(name)}: the file has this row {count} times."


def _cells_of(sheet: AnswerSheet, baseline: Baseline, table: Table) -> Iterator[_SheetCell]:
    """Yield the sheet's cells that were exported and are still in the table."""
    columns = {(column.id, column.part): column for column in table.whole.columns}
    notations = {
        heading: sheet.notations(heading, columns[key]) for heading, key in baseline.columns.items() if key in columns
    }
    times = Counter(row.name for row in sheet.rows)
    for row in sheet.rows:
        row_id, digests, cells = baseline.rows.get(row.name, (0, (), ()))
        if row_id not in table.rows or times[row.name] > 1:
            continue
        for (heading, key), exported in zip(baseline.columns.items(), cells, strict=True):
            if key in columns and heading in row.values:
                cell, tick = table.cell(row_id, columns[key]), _tick_in(row, heading, baseline)
                yield _SheetCell(cell, exported, tuple(digests), row, heading, notations[heading], tick)


def _tick_in(row: AnswerRow, heading: str, baseline: Baseline) -> str | None:
    """Return the cell's own tick, or else that of its whole row."""
    tick = row.values.get(TICK_HEADING.format(heading))
    if ROW_TICK_HEADING not in baseline.columns:
        tick = tick or row.values.get(ROW_TICK_HEADING) or tick
    return None if tick is None else tidy_name(tick).casefold().removesuffix("\N{VARIATION SELECTOR-16}")


def _review_of(each: _SheetCell, export_id: str) -> Review | None:
    """Return the sheet's verdict on a cell, if that is anything new, or raise `UsageError` if it cannot be taken."""
    cell = each.cell
    if each.given is None:
        raise UsageError(NO_VALUE)
    is_changed = each.is_changed
    is_rejected = each.tick in _REJECTIONS
    if not (is_changed or each.is_tick_changed or is_rejected):
        return None
    if cell.is_denied:
        raise UsageError(f"{cell.fault}.")
    if not still_has_kind(cell.column, each.exported.kind):
        raise UsageError(f"it was {each.exported.kind} in the export, and the table now has {kind_of(cell.column)}.")
    is_taken = cell.review.taken_from == export_id
    if is_changed:
        review = _correction(each, is_taken=is_taken)
    elif each.is_ticked:
        review = _check(each, is_taken=is_taken)
    else:
        review = _flag(each, is_taken=is_taken)
    # It is their word on the files as they were exported, so it is stale at once if those have changed since.
    return review and review.model_copy(update={"digests": each.digests, "taken_from": export_id})


def _note_of(each: _SheetCell) -> str:
    """Return the cell's note with what the sheet adds to it, or nothing if it adds nothing."""
    old = each.cell.review.note
    said = [each.added_remarks, tidy_name(each.row.comments.get(each.heading, ""))]
    note = one_line(" ".join([old, *(text for text in said if text not in old)]), MAX_NOTE)
    return "" if each.cell.is_denied or note == one_line(old, MAX_NOTE) else note


def _check(each: _SheetCell, *, is_taken: bool) -> Review | None:
    cell = each.cell
    if each.tick not in _TICKS:
        raise UsageError(f"“{one_line(str(each.tick), 40)}” is not a tick. Use ✓ or x.")
    if is_taken and cell.review.verdict is Verdict.CHECKED:
        return None
    if not each.is_as_exported:
        raise UsageError(f"it was ticked, but the table now has “{one_line(cell.text, 60)}”.")
    return cell.accepted() if cell.has_answer and not cell.is_vouched_for else None


def _flag(each: _SheetCell, *, is_taken: bool) -> Review | None:
    """Its tick was removed, or it has a "no" in place of one."""
    cell = each.cell
    if each.exported.was_ticked:
        return cell.judged(Verdict.FLAGGED) if cell.is_vouched_for and each.is_as_exported else None
    if is_taken or cell.review.verdict is Verdict.FLAGGED:
        return None
    if not each.is_as_exported:
        raise UsageError(f"it was rejected, but the table now has “{one_line(cell.text, 60)}”.")
    if cell.is_vouched_for:
        raise UsageError("it was rejected, but has been checked since the export.")
    return cell.judged(Verdict.FLAGGED)


def _correction(each: _SheetCell, *, is_taken: bool) -> Review | None:
    """A value that came from this same export may be corrected again."""
    cell, value = each.cell, parse_value(each.cell.column, each.given, each.notations)
    is_same = cell.has_answer and value == cell.value
    if is_same and (cell.is_vouched_for or is_taken):
        return None
    if not (each.is_as_exported or is_same or is_taken):
        given, own = one_line(as_text(each.given), 60), one_line(cell.text, 60)
        raise UsageError(f"the file has “{given}”, but the table has changed to “{own}” since the export.")
    return cell.corrected_to(value)


def _fingerprint(column: Column, written: object) -> str:
    """The same for two spellings of one value, since a spreadsheet program rewrites what it saves."""
    if written == "":
        return ""
    with suppress(ValueTypeError):
        written = parse_value(column, written)
    return _hash(tidy_name(written))


def _hash_of_words(written: object) -> str:
    """Spreadsheet programs differ in how they save what stands between words."""
    return _hash(" ".join(re.findall(r"\w+", tidy_name(written))))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
