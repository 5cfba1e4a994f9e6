"""What is stored of a table, apart from its columns. These are plain values, with no I/O.

A *row* is one document, or a folder of them. Where it meets a column there is a *slot*, which is unasked or names the
Task of its latest *attempt*. A *result* only sums that Task up, so that a table opens without reading thousands of
Tasks, and can always be worked out again. A *review* is a person's word on a cell, and nothing but a later review
replaces it.
"""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias

from duale_tui.sdk.events import Quotation, Usage
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.record import Record
from duale_tui.sdk.requests import DEFAULT_DEADLINE, TaskId

MAX_NOTE = 2_000
DENIED = "this Agent Identity's Grants do not allow it"

SlotKey: TypeAlias = tuple[int, int]
"""The IDs of a row and a column."""
CellKey: TypeAlias = tuple[int, int, str]
"""A slot's key, and the part of the column. A slot has several cells only where the column has a schema."""


class Definition(Record):
    origin: Origin
    """Where its cells were last run."""
    local_origin: Origin | None = None
    """For a table that runs remotely: whose Library reads the files here, and whose Grants apply to them."""
    deadline: timedelta = DEFAULT_DEADLINE
    """How long each cell has, from when it leaves the queue."""
    rules: str = ""
    rows_are_folders: bool = False
    is_named: bool = False
    """Whether the user chose its name."""
    scored_against: int | None = None
    """The table that this one repeats on another model."""


class Sources(NamedTuple):
    """Where a table's documents are looked for. All paths are absolute."""

    paths: tuple[str, ...] = ()
    """Files, folders and globs."""
    left_out: tuple[str, ...] = ()
    """What is there but is no row: the table's own outputs, and the file of its columns."""
    removed: tuple[str, ...] = ()
    """The rows that the user took out."""


class RowFile(NamedTuple):
    path: str
    stamp: str = ""
    """While this stays the same, the file need not be looked at again."""
    digest: str = ""
    fault: str = ""
    """Why no Task can be given it."""
    is_skipped: bool = False
    """Whether the walk found that fault, so that the file must not even be read."""


class Row(NamedTuple):
    path: str
    """Its file, or its folder."""
    files: tuple[RowFile, ...]
    is_gone: bool = False
    id: int = 0
    """0 until it is stored."""

    @property
    def digests(self) -> tuple[str, ...]:
        return tuple(sorted(file.digest for file in self.files))

    @property
    def readable(self) -> list[RowFile]:
        return [file for file in self.files if not file.fault]

    @property
    def is_denied(self) -> bool:
        return any(file.fault == DENIED for file in self.files)

    @property
    def fault(self) -> str:
        """Why it can start no Task. A folder needs one readable file, and none that is denied."""
        if self.is_denied:
            return DENIED
        return "" if self.readable else self.files[0].fault

    def differs_from(self, given: tuple[str, ...]) -> bool:
        """Whether files with these digests are not what it holds now. One that cannot be opened is no change."""
        has_new = any(file.digest not in given for file in self.readable)
        return has_new or not set(given) <= set(self.digests)


class CellStatus(StrEnum):
    NOT_RUN = "not run"
    WAITING = "waiting"
    RUNNING = "running"
    ANSWERED = "answered"
    NOT_SAID = "not said"
    """It has no answer, and all of the document was read, or Duale AI says so."""
    NOT_FOUND = "not found"
    """It has no answer, but the document may have one."""
    FAILED = "failed"
    STOPPED = "stopped"
    NOT_SENT = "not sent"
    INTERRUPTED = "interrupted"
    """Its Task ended only because its process did."""
    OUTCOME_NOT_SEEN = "outcome not seen"
    UNREADABLE = "cannot be read"

    @property
    def is_completed(self) -> bool:
        return self in (CellStatus.ANSWERED, CellStatus.NOT_SAID, CellStatus.NOT_FOUND)

    @property
    def is_busy(self) -> bool:
        return self in (CellStatus.WAITING, CellStatus.RUNNING)


class Reading(StrEnum):
    """How a Task came by its answer, which decides what it means to have none."""

    WHOLE = "whole"
    PART = "part"
    WORD_MATCH = "word match"
    REMOTE = "remote"


class Result(Record):
    status: CellStatus
    """`ANSWERED` for any Task that completed. Whether its cell is silent depends on `value` and `reading`."""
    fault: str = ""
    error_code: str = ""
    value: Any = None
    """The text of a prose answer, a typed value, or the object that the user's schema describes."""
    quotations: tuple[Quotation, ...] = ()
    unchecked: tuple[str, ...] = ()
    """Quotations that could not be looked for."""
    reading: Reading = Reading.PART
    share_read: float | None = None
    digests: tuple[str, ...] = ()
    """Of the bytes that were uploaded, if the Task recorded them."""
    notes: tuple[str, ...] = ()
    may_have_had_effect: bool = False
    usage: Usage | None = None
    origin: Origin | None = None

    @property
    def has_quoted(self) -> bool:
        return bool(self.quotations or self.unchecked)


class Asked(Record):
    """What a Task was started on."""

    version: int = 0
    """That of its column."""
    digests: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    """The parts of its files that could not be read."""


class Attempt(NamedTuple):
    task_id: TaskId
    asked: Asked
    result: Result | None = None
    """None until someone has seen the Task end."""
    owner_id: str | None = None
    is_accepted: bool = False

    @property
    def digests(self) -> tuple[str, ...]:
        return self.result.digests if self.result and self.result.digests else self.asked.digests


class Slot(NamedTuple):
    attempt: Attempt | None = None
    earlier: Result | None = None
    """The answer that this attempt replaced."""
    is_wanted: bool = False
    """Whether a feeder may ask it."""
    revision: int = 0

    @property
    def task_id(self) -> TaskId | None:
        return self.attempt.task_id if self.attempt else None

    @property
    def is_open(self) -> bool:
        """Whether its Task may still be running."""
        if self.attempt is None:
            return False
        return self.attempt.result is None or self.attempt.result.status is CellStatus.OUTCOME_NOT_SEEN


class Verdict(StrEnum):
    NONE = "none"
    """There is only a note, or an earlier verdict was taken back."""
    CHECKED = "checked"
    CORRECTED = "corrected"
    FLAGGED = "flagged"


class Review(Record):
    """All that a person has said of a cell so far."""

    verdict: Verdict = Verdict.NONE
    has_value: bool = False
    value: Any = None
    """The value that they vouch for. None says that the document is silent."""
    kind: str = ""
    """What the column's values were then, such as "a number of days"."""
    note: str = ""
    task_id: TaskId | None = None
    """The attempt that they saw."""
    digests: tuple[str, ...] = ()
    at: datetime | None = None
    taken_from: str = ""
    """The export that it came back in."""

    @property
    def has_correction(self) -> bool:
        """A check only agrees with the model's value, so it never holds back a later one."""
        return self.has_value and self.verdict is not Verdict.CHECKED
