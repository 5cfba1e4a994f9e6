"""A typed table, what is still in doubt about it, and what a caller can say to settle that."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from duale_tui.sdk.errors import DualeError

SqlValue: TypeAlias = int | float | str | None
SqlType: TypeAlias = Literal["INTEGER", "REAL", "DATE", "DATETIME", "TIME", "TEXT"]


class QueryError(DualeError):
    """Its message is whole sentences, which say what to change."""


class Conventions(NamedTuple):
    """What the caller knows of the files. All but the first settle only what a file leaves open."""

    text_encoding: str
    decimal_mark: str | None = None
    date_order: str | None = None
    skip_unreadable: bool | None = None
    """Whether the values that keep a column from being numbers or dates count as NULL."""
    skip_doubtful_rows: bool | None = None
    """Whether to leave out the rows that are struck, or that may be totals or headings."""
    fill_down: bool | None = None
    """Whether an empty cell under a label stands for that label."""


class Doubt(NamedTuple):
    """Why a column can be shown, but not computed with."""

    cause: str
    words: frozenset[str] = frozenset()
    """Its values that are plainly no figures, such as "TBD". Testing for one is sound."""
    is_spelled_one_way: bool = False
    """Whether equal values are written alike, so that any test of equality is sound."""


@dataclass
class DataColumn:
    name: str
    type: SqlType
    cells: Sequence[SqlValue]
    note: str = ""
    doubt: Doubt | None = None
    unit: str = ""
    unit_column: str | None = None
    """For numbers in several currencies or units, the column that gives each one's."""

    @property
    def is_numeric(self) -> bool:
        return self.type in ("INTEGER", "REAL")


@dataclass
class DataTable:
    sheet: str
    columns: list[DataColumn] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    open_questions: dict[str, str] = field(default_factory=dict)
    """By the convention that would settle each. Until then, the table is read as if that were False."""
