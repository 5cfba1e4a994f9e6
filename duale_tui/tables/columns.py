"""A column: its name, its question and the type of its answer. A set of columns can be kept in a TOML file."""

import tomllib
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from pydantic import ConfigDict, ValidationError

from duale_tui.sdk.cells import CellRules
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.record import Record, first_fault
from duale_tui.sdk.requests import SchemaFormat
from duale_tui.text.cleaning import well_formed
from duale_tui.text.decoding import decoded
from duale_tui.text.schemas import alternatives, properties_of

MAX_COLUMNS = 200
MAX_QUESTION = 10_000
MAX_NAME = 100
MAX_CHOICES = 100
MAX_FILE_BYTES = 3_000_000
_DATE_PATTERN = "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"
_KEYS_IN_A_FILE = ("name", "question", "type", "unit", "choices")


class ColumnType(StrEnum):
    TEXT = "text"
    PROSE = "prose"
    YES_NO = "yes_no"
    DATE = "date"
    NUMBER = "number"
    CHOICE = "choice"
    LIST = "list"


class Column(Record):
    model_config = ConfigDict(extra="forbid")

    name: str
    question: str
    type: ColumnType = ColumnType.PROSE
    unit: str = ""
    choices: tuple[str, ...] = ()
    answer_schema: SchemaFormat | None = None
    """The user's own schema. Such a column is asked once, and shown as its `parts`."""
    part: str = ""
    """The property of that schema which this part shows."""
    id: int = 0
    """0 until it is stored."""
    version: int = 0
    """Goes up when the answers that it has no longer count: its question, the table's rules or the server changed."""

    @classmethod
    def asking(cls, question: str, schema: SchemaFormat | None = None) -> "Column":
        """Return the column for a question that has no name or type."""
        return cls(name=question, question=question, answer_schema=schema)

    @property
    def is_typed(self) -> bool:
        """Whether its Tasks are asked for quotations and a value."""
        return self.type is not ColumnType.PROSE and self.answer_schema is None

    @property
    def response_format(self) -> SchemaFormat | None:
        if not self.is_typed:
            return self.answer_schema
        # The quotations come first, so that a model writes the value with its evidence already before it.
        properties = {"quotations": {"type": "array", "items": {"type": "string"}}, "value": self._value_schema()}
        closed = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
        return SchemaFormat(json_schema=closed)

    def cell_rules(self, rules: str, *, with_tools: bool) -> CellRules:
        if self.answer_schema:
            return CellRules(answer="schema", rules=rules, with_tools=with_tools)
        return CellRules(answer="typed" if self.is_typed else "prose", rules=rules, with_tools=with_tools)

    def asks_the_same(self, other: "Column") -> bool:
        asked = "question", "type", "unit", "choices", "answer_schema"
        return all(getattr(self, field) == getattr(other, field) for field in asked)

    def parts(self) -> list["Column"]:
        """Return the columns that a grid or a sheet shows for it."""
        if self.answer_schema is None:
            return [self]
        root = self.answer_schema.json_schema
        properties = properties_of(root).copy()
        for alternative in alternatives(root, root):
            properties |= properties_of(alternative)
        return [
            self.model_copy(update={"name": name, "part": name, "type": _type_of(root, schema)})
            for name, schema in properties.items()
        ]

    def checked(self) -> "Column":
        """Return it tidied, or raise `UsageError` naming what is wrong."""
        name, question = _tidy(self.name), _tidy(self.question)
        choices = tuple(dict.fromkeys(map(_tidy, self.choices)))
        if not question:
            raise UsageError("A question is blank.")
        check_text("A question", question, MAX_QUESTION)
        if name != question:
            if not name or "\n" in name:
                raise UsageError("A column's name is blank, or has several lines.")
            check_text("A column's name", name, MAX_NAME)
        for text in (self.unit, *choices):
            check_text(f"A unit or choice of {name}", text, MAX_NAME)
        if self.type is ColumnType.CHOICE and not (2 <= len(choices) <= MAX_CHOICES and all(choices)):
            raise UsageError(f"The column {name} is a choice, so it needs 2 to {MAX_CHOICES} choices, none blank.")
        if choices and self.type is not ColumnType.CHOICE:
            raise UsageError(f"The column {name} has choices, so its type must be choice.")
        if self.unit and self.type is not ColumnType.NUMBER:
            raise UsageError(f"The column {name} has a unit, so its type must be number.")
        if not self.parts():
            raise UsageError("The schema names no properties, and a table needs one for each column.")
        tidied = {"name": name, "question": question, "unit": _tidy(self.unit), "choices": choices}
        return self.model_copy(update=tidied)

    def _value_schema(self) -> dict[str, Any]:
        match self.type:
            case ColumnType.YES_NO:
                return {"type": ["boolean", "null"]}
            case ColumnType.DATE:
                return {"type": ["string", "null"], "pattern": _DATE_PATTERN, "description": "A date, as YYYY-MM-DD"}
            case ColumnType.NUMBER:
                unit = {"description": f"In {self.unit}"} if self.unit else {}
                return {"type": ["number", "null"], **unit}
            case ColumnType.CHOICE:
                return {"type": ["string", "null"], "enum": [*self.choices, None]}
            case ColumnType.LIST:
                return {"type": ["array", "null"], "items": {"type": "string"}}
        return {"type": ["string", "null"], "description": "A few words"}


class ColumnSet(NamedTuple):
    columns: tuple[Column, ...]
    rules: str = ""
    """What is said to every cell, such as which party the user is."""

    def checked(self) -> "ColumnSet":
        """Return it tidied, or raise `UsageError` naming what is wrong."""
        if len({column.question for column in self.columns}) > 1 and any(each.answer_schema for each in self.columns):
            raise UsageError("With a schema there is one question, and a column for each of the schema's properties.")
        by_name: dict[str, Column] = {}
        for column in map(Column.checked, self.columns):
            if not by_name.setdefault(column.name, column).asks_the_same(column):
                raise UsageError(f"Two columns are named {column.name}. Rename one.")
        columns = tuple(by_name.values())
        if not columns:
            raise UsageError("Give at least one question.")
        shown = sum(len(column.parts()) for column in columns)
        if shown > MAX_COLUMNS:
            raise UsageError(f"This table would have {shown:,} columns; the limit is {MAX_COLUMNS}.")
        check_text("The text of the rules", self.rules, MAX_QUESTION)
        return ColumnSet(columns, self.rules.strip())


def check_text(what: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise UsageError(f"{what} has {len(text):,} characters; the limit is {limit:,}.")
    if "\0" in text or well_formed(text) != text:
        raise UsageError(f"{what} holds a NUL or bytes that are not UTF-8 text.")


def read_columns(path: Path) -> ColumnSet:
    """Read a file of columns, or raise `UsageError` naming what is wrong with it."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(f"It is larger than {MAX_FILE_BYTES // 10**6} MB.")
        return _column_set(tomllib.loads(decoded(data))).checked()
    except OSError as error:
        raise UsageError(f"Cannot read the columns in {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"The columns in {path} are not TOML: {error}.") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def columns_as_toml(columns: Sequence[Column], rules: str) -> str:
    import tomlkit  # slow to import, and only needed to save

    if any(column.answer_schema for column in columns):
        raise UsageError("This table's columns come from a JSON Schema. Use that file again.")
    entries = []
    for column in columns:
        fields = column.model_dump(mode="json")
        entries.append({key: fields[key] for key in _KEYS_IN_A_FILE if fields[key]})
    return tomlkit.dumps(({"rules": rules} if rules else {}) | {"column": entries})


def _column_set(document: dict[str, Any]) -> ColumnSet:
    entries, rules = document.pop("column", None), document.pop("rules", "")
    if document:
        raise UsageError(f"{next(iter(document))} is not known here. The file has rules, and a [[column]] for each.")
    if not isinstance(rules, str):
        raise UsageError("rules should be text.")
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise UsageError("It needs a [[column]] section for each column.")
    return ColumnSet(tuple(_column(number, entry) for number, entry in enumerate(entries, 1)), rules)


def _column(number: int, entry: dict[str, Any]) -> Column:
    for key in entry:
        if key not in _KEYS_IN_A_FILE:
            raise UsageError(f"Column {number} has {key}, which is not one of {', '.join(_KEYS_IN_A_FILE)}.")
    defaults = {"name": entry.get("question", ""), "type": "choice" if "choices" in entry else "text"}
    fields = defaults | entry
    if isinstance(fields["type"], str):  # the app shows yes_no as "yes/no"
        fields["type"] = fields["type"].strip().lower().replace("/", "_")
    try:
        return Column.model_validate(fields)
    except ValidationError as error:
        raise UsageError(f"Column {number}, {first_fault(error)}.") from None


def _tidy(text: str) -> str:
    return normalize("NFC", text.strip())


def _type_of(root: dict[str, Any], schema: Any) -> ColumnType:
    parts = alternatives(root, schema)
    kinds = {part["type"] for part in parts if "type" in part} - {"null"}
    if kinds == {"string"} and any(part.get("format") == "date" for part in parts):
        return ColumnType.DATE
    if kinds and kinds <= {"integer", "number"}:
        return ColumnType.NUMBER
    if kinds == {"array"}:
        return ColumnType.LIST
    return ColumnType.YES_NO if kinds == {"boolean"} else ColumnType.TEXT
