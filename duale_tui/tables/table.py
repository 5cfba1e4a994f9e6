"""A table as this process knows it, and what its cells say. There is no I/O here."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from duale_tui.sdk.cells import NOT_SAID, says_nothing
from duale_tui.sdk.requests import SchemaFormat
from duale_tui.tables.store import Cell, CellKey, CellStatus, TableContent, TableSummary
from duale_tui.text.schemas import referent
from duale_tui.wording import Label, Tone, counted

CELL_LABELS = {
    CellStatus.NOT_RUN: Label("·", "Not run", "quiet"),
    CellStatus.RUNNING: Label("●", "Running", "active"),
    CellStatus.ANSWERED: Label("✓", "Completed", "good"),
    CellStatus.NOT_SAID: Label("–", "Does not say", "quiet"),
    CellStatus.FAILED: Label("✗", "Failed", "bad"),
    CellStatus.STOPPED: Label("■", "Stopped", "quiet"),
    CellStatus.NOT_SENT: Label("⊘", "Not sent", "bad"),
    CellStatus.INTERRUPTED: Label("◔", "Interrupted", "doubt"),
    CellStatus.OUTCOME_NOT_SEEN: Label("?", "Outcome not seen", "doubt"),
    CellStatus.UNREADABLE: Label("⊘", "Cannot be read", "doubt"),
}
UNKNOWN_CALL = "A Tool Call's outcome is unknown, so check it before running this cell again."

_NOT_RUN = Cell()
_LINE_MARKUP = re.compile(r"^(?:>(?: |$))+|^#{1,6} +|^---+$", re.MULTILINE)
_INLINE_MARKUP = re.compile(r"\\([][*_`#>|.()~-])|(?<!\w)\*\*(?=\S)(.{1,500}?)\*\*|`([^`\n]+)`")
_SHORTEST_WITH_BLOCKS = 40


class Column(NamedTuple):
    heading: str
    question: str
    property: str | None = None
    """With a schema, the property of the answer that it shows."""


class Table:
    """Its summary and counts are always there. Its rows and cells are there once `Tables.load` has read them."""

    def __init__(self, summary: TableSummary) -> None:
        self.summary = summary
        self.paths: Sequence[str] = ()
        self.rows: Mapping[str, str] = {}
        """The name of each document, by its path."""
        self.read_to = -1
        """The revision up to which every cell has been read."""
        self.version = 0
        """Goes up whenever a row, column or cell changes."""
        self.is_running_here = False
        self.unrecorded_pause = ""
        self.on_cell: list[Callable[[CellKey, Cell], None]] = []
        self._cells: dict[CellKey, Cell] = {}
        self._document_count = 0
        self._stored: Counter[CellStatus] = Counter()

    @property
    def table_id(self) -> int:
        return self.summary.table_id

    @property
    def name(self) -> str:
        return self.summary.name

    @property
    def is_loaded(self) -> bool:
        return self.read_to >= 0

    @property
    def is_running(self) -> bool:
        return self.is_running_here or bool(self.summary.runners)

    @property
    def pause(self) -> str:
        """The fault that paused it, if one did."""
        return self.summary.pause or self.unrecorded_pause

    @property
    def counts(self) -> Counter[CellStatus]:
        cells = self._document_count * len(self.summary.definition.questions)
        return self._stored + Counter({CellStatus.NOT_RUN: cells - self._stored.total()})

    @property
    def whole(self) -> "Selection":
        definition = self.summary.definition
        return Selection(self, self.rows, definition.questions, definition.answer_schema)

    @property
    def label(self) -> Label:
        if self.is_running:
            return CELL_LABELS[CellStatus.RUNNING]
        if self.pause:
            return Label("‖", "Paused", "bad", self.pause)
        counts = self.counts
        if completed(counts) == counts.total():
            return CELL_LABELS[CellStatus.ANSWERED]
        return Label("◐", "Incomplete", "bad" if counts[CellStatus.FAILED] else "doubt")

    def cell(self, key: CellKey) -> Cell:
        return self._cells.get(key, _NOT_RUN)

    def stored_cells(self) -> list[tuple[CellKey, Cell]]:
        return [*self._cells.items()]

    def take_counts(self, documents: int, stored: Counter[CellStatus]) -> None:
        if not self.is_loaded:
            self._document_count, self._stored = documents, stored

    def take_content(self, content: TableContent, rows: Mapping[str, str] | None) -> None:
        revision = content.summary.revision
        if rows is not None:
            # What this process has written since the read began is newer than the read.
            self._cells = {k: cell for k, cell in self._cells.items() if k in content.cells or cell.revision > revision}
            self._stored = Counter(cell.status for cell in self._cells.values())
            self.rows, self.paths, self._document_count = rows, content.paths, len(rows)
            self.version += 1
        self.read_to = revision
        for key, cell in content.cells.items():
            self.take_cell(key, cell)

    def take_cell(self, key: CellKey, cell: Cell) -> None:
        if cell.revision <= (old := self.cell(key)).revision:
            return
        self._stored[old.status] -= old is not _NOT_RUN
        self._stored[cell.status] += 1
        self._cells[key] = cell
        self.version += 1
        for listener in self.on_cell:
            listener(key, cell)


@dataclass(frozen=True)
class Selection:
    """Some of a table's rows and questions, in order: those that a command names, or those that a filter leaves."""

    table: Table
    rows: Mapping[str, str]
    questions: Sequence[str]
    schema: SchemaFormat | None

    @cached_property
    def columns(self) -> list[Column]:
        if self.schema is None:
            return [Column(question, question) for question in self.questions]
        return [Column(name, self.questions[0], name) for name in properties_of(self.schema)]

    def cell_keys(self) -> Iterator[CellKey]:
        return ((path, question) for path in self.rows for question in self.questions)

    def counts(self) -> Counter[CellStatus]:
        return Counter(self.table.cell(key).status for key in self.cell_keys())

    def value(self, path: str, column: Column) -> Any:
        """Return an answer, or one of its properties. None means that there is none, or the document does not say."""
        cell = self.table.cell((path, column.question))
        if cell.status is not CellStatus.ANSWERED:
            return None
        if column.property is None:
            return cell.text
        value = _properties(cell.text).get(column.property)
        return None if isinstance(value, str) and says_nothing(value) else value

    def text(self, path: str, column: Column) -> str:
        """Return what a spreadsheet shows, which is empty unless the cell completed."""
        if (value := self.value(path, column)) is not None:
            return as_text(value)
        return NOT_SAID if self.table.cell((path, column.question)).is_completed else ""

    def outcome(self, path: str) -> str:
        """Return `completed`, or what went wrong with which questions of a row."""
        faults: dict[str, list[str]] = {}
        for number, question in enumerate(self.questions, 1):
            if not (cell := self.table.cell((path, question))).is_completed:
                faults.setdefault(outcome_of(cell), []).append(str(number))
        return "; ".join(
            fault if len(numbers) == len(self.questions) else f"{_questions(numbers)} {fault}"
            for fault, numbers in faults.items()
        ) or outcome_of(Cell(CellStatus.ANSWERED))


def outcome_of(cell: Cell) -> str:
    if cell.is_completed:
        return "completed"
    said = f"{cell.status}: {cell.text}" if cell.text else str(cell.status)
    return f"{said} {UNKNOWN_CALL}" if cell.has_unknown_call else said


def completed(counts: Counter[CellStatus]) -> int:
    return counts[CellStatus.ANSWERED] + counts[CellStatus.NOT_SAID]


def count_phrases(counts: Counter[CellStatus]) -> list[tuple[str, Tone]]:
    """Return "12 of 42 cells completed", then a phrase for each other status that occurs."""
    done, total = completed(counts), counts.total()
    phrases: list[tuple[str, Tone]] = [
        (f"{done:,} of {counted(total, 'cell')} completed", "good" if done == total else "quiet")
    ]
    others = [status for status in CellStatus if not Cell(status).is_completed and counts[status]]
    others.sort(key=lambda status: status is CellStatus.NOT_RUN)
    return phrases + [(f"{counts[status]:,} {status}", CELL_LABELS[status].tone) for status in others]


def without_markup(markdown: str) -> str:
    """Drop the commonest marks, for a grid or a spreadsheet. It is far quicker than parsing, and loses no word."""
    if len(markdown) >= _SHORTEST_WITH_BLOCKS or "\n" in markdown.strip():  # or "> 5 days" would lose its meaning
        markdown = _LINE_MARKUP.sub("", markdown)
    return _INLINE_MARKUP.sub(lambda match: match[match.lastindex or 0], markdown)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        return "; ".join(value)
    return json.dumps(value, ensure_ascii=False)


def properties_of(schema: SchemaFormat) -> list[str]:
    """Return the names of the answer's properties, those that the schema reaches by `$ref` or combines included."""
    names: dict[str, None] = {}
    waiting: list[Any] = [schema.json_schema]
    seen: set[int] = set()
    while waiting:
        if not isinstance(part := waiting.pop(0), dict) or id(part) in seen:
            continue
        seen.add(id(part))
        names |= dict.fromkeys(part.get("properties", ()))
        waiting += [each for keyword in ("allOf", "anyOf", "oneOf") for each in part.get(keyword, ())]
        waiting.append(referent(schema.json_schema, part.get("$ref")))
    return [*names]


@lru_cache(maxsize=256)
def _properties(answer: str) -> Mapping[str, Any]:
    properties: dict[str, Any] = json.loads(answer)
    return properties


def _questions(numbers: list[str]) -> str:
    return f"question{'s' * (len(numbers) > 1)} {', '.join(numbers)}"
