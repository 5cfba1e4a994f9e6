"""A table as CSV or as lines of JSON. Nothing that a document or a model wrote can be a formula."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple, TypeAlias

from duale_tui.sdk.events import Source
from duale_tui.sdk.requests import TaskId
from duale_tui.tables.cell import Cell
from duale_tui.tables.columns import Column, ColumnType
from duale_tui.tables.model import CellStatus, Verdict
from duale_tui.tables.table import Selection, row_outcome
from duale_tui.tables.values import as_text, is_number
from duale_tui.text.formulas import inert_in_csv

SheetValue: TypeAlias = str | int | float | bool | date

MAX_EXACT_NUMBER = 1e15
"""A spreadsheet keeps fifteen digits of a number, and would change a longer one."""


class Snapshot(NamedTuple):
    """Some of a table's cells at one moment, which a thread can work on while the table moves on."""

    name: str
    columns: Sequence[Column]
    rows: Mapping[str, Sequence[Cell]]
    sources: Mapping[TaskId, Sequence[Source]] = {}
    """The passages that each Task retrieved."""
    rows_left_out: int = 0

    @classmethod
    def of(cls, selection: Selection) -> "Snapshot":
        table = selection.table
        left_out = sum(not row.is_gone and row.id not in selection.names for row in table.rows.values())
        return cls(table.name, selection.columns, selection.cells_by_name(), rows_left_out=left_out)


def heading_of(column: Column) -> str:
    return f"{column.name} (answer)" if column.name in ("document", "outcome") else column.name


def csv_value(cell: Cell) -> SheetValue:
    if is_number(cell.value) and abs(cell.value) < MAX_EXACT_NUMBER:
        number: float = cell.value
        return number
    if cell.column.part and isinstance(cell.value, bool):
        return json.dumps(cell.value)
    return cell.text


def as_csv(snapshot: Snapshot) -> str:
    header = ["document", *map(heading_of, snapshot.columns), "outcome"]
    rows: list[Sequence[SheetValue]] = [header]
    rows += [[name, *map(csv_value, cells), row_outcome(cells)] for name, cells in snapshot.rows.items()]
    return _csv([*map(_inert, row)] for row in rows)


def as_data(snapshot: Snapshot) -> str:
    """Return CSV to query and not to open: a cell with no answer is empty, and its status says why."""
    header = ["document"]
    for column in snapshot.columns:
        header += [heading_of(column), f"{heading_of(column)}_status"]
    rows = [header]
    for name, cells in snapshot.rows.items():
        rows.append([name])
        for cell in cells:
            rows[-1] += ["" if cell.value is None else as_text(cell.value), _data_status(cell)]
    return _csv(rows)


def as_json_lines(snapshot: Snapshot) -> str:
    return "".join(json.dumps(_json_row(name, cells, snapshot)) + "\n" for name, cells in snapshot.rows.items())


def slot_as_json(name: str, cells: Sequence[Cell], sources: Sequence[Source]) -> dict[str, Any]:
    """`cells` are those that one Task answers: several if its column has a schema, and else one."""
    first = cells[0]
    result, column = first.result, first.column
    if column.part:
        model_answer = result.value if result and first.is_completed else None
        given = {cell.column.part: cell.value for cell in cells if cell.is_overruled}
        answer = {**(model_answer or {}), **given} if given else model_answer
    elif column.type is ColumnType.PROSE:
        answer, model_answer = first.text or None, first.model_text or None
    else:
        answer, model_answer = first.value, first.model_value
    return {
        "document": name,
        "question": column.question,
        "column": column.question if column.part else column.name,
        "status": "completed" if first.is_completed else first.status.name.lower(),
        "outcome": first.outcome,
        "answer": answer,
        "model_answer": model_answer,
        "not_said": first.is_silent and not column.part,
        "not_found": first.status is CellStatus.NOT_FOUND and not (column.part or first.is_corrected),
        "read": result.share_read if result else None,
        "doubts": [*dict.fromkeys(doubt for cell in cells for doubt in cell.doubts)],
        "reviews": [
            _json_review(cell) for cell in cells if cell.review.verdict is not Verdict.NONE or cell.review.note
        ],
        "note": " ".join(result.notes) if result and result.notes else None,
        "task_id": first.task_id,
        "sources": [{"place": source.place, "excerpt": source.excerpt} for source in sources],
        "quotations": [each._asdict() for each in first.quotations],
    }


def by_slot(cells: Iterable[Cell]) -> list[list[Cell]]:
    slots: dict[int, list[Cell]] = {}
    for cell in cells:
        slots.setdefault(cell.column.id, []).append(cell)
    return [*slots.values()]


def _json_row(name: str, cells: Sequence[Cell], snapshot: Snapshot) -> dict[str, Any]:
    values = {
        heading_of(cell.column): cell.text or None if cell.column.type is ColumnType.PROSE else cell.value
        for cell in cells
    }
    slots = [slot_as_json(name, each, snapshot.sources.get(each[0].task_id or "", ())) for each in by_slot(cells)]
    for fields in slots:
        del fields["document"], fields["answer"]
    return {"document": name, **values, "outcome": row_outcome(cells), "_cells": slots}


def _json_review(cell: Cell) -> dict[str, Any]:
    review = cell.review
    return {
        "column": cell.column.name,
        "verdict": review.verdict,
        "note": review.note or None,
        "stale": bool(cell.why_stale),
        "at": review.at.isoformat() if review.at else None,
    }


def _data_status(cell: Cell) -> str:
    if cell.is_vouched_for:
        status = CellStatus.NOT_SAID if cell.is_silent else cell.status
        return f"{status}, checked" if cell.value is None else "checked"
    return f"{cell.status}, needs review" if cell.doubts else str(cell.status)


def _inert(value: SheetValue) -> SheetValue:
    return inert_in_csv(value) if isinstance(value, str) else value


def _csv(rows: Iterable[Sequence[SheetValue]]) -> str:
    written = io.StringIO()
    # The csv module quotes only the line breaks of its own terminator, so a lone carriage return is made one.
    csv.writer(written, lineterminator="\n").writerows(
        [re.sub("\r\n?", "\n", value) if isinstance(value, str) else value for value in row] for row in rows
    )
    return written.getvalue()
