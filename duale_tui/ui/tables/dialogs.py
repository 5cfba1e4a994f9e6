"""Choosing a table, making one, and describing a column."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.suggester import SuggestFromList
from textual.widgets import Input, Static

from duale_tui.files import typed_path
from duale_tui.sdk.errors import UsageError
from duale_tui.tables.cell import count_phrases
from duale_tui.tables.columns import MAX_COLUMNS, MAX_NAME, MAX_QUESTION, Column, ColumnType, read_columns
from duale_tui.tables.model import Sources
from duale_tui.tables.planning import Plan
from duale_tui.tables.request import TableRequest
from duale_tui.tables.table import Table
from duale_tui.tables.tables import Tables
from duale_tui.text.cleaning import clean, one_line
from duale_tui.text.words import has_words
from duale_tui.ui.dialogs.dialog import DialogButton
from duale_tui.ui.dialogs.form import Form
from duale_tui.ui.dialogs.picker import Picker
from duale_tui.ui.dialogs.stopping import Tick
from duale_tui.ui.text.line import Field
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
from duale_tui.wording import counted
from duale_tui.workspace.drafts import read_schema

NO_TABLE = 0
TYPES = "Types: prose, text, yes/no, date, number, number in UNIT, list, or choice of A; B; C."
_SUGGESTED_TYPES = ("prose", "text", "yes/no", "date", "number", "list", "choice of ")


def type_as_text(column: Column) -> str:
    if column.choices:
        return f"choice of {'; '.join(column.choices)}"
    return f"number in {column.unit}" if column.unit else column.type.replace("_", "/")


def column_from(question: str, name: str, typed: str) -> Column:
    """Return the column that these fields describe, or raise `UsageError`. A type may be cut short."""
    word, rest = re.findall(r"^([^\s:]*)[\s:]*(?:(?:in|of)\b[\s:]*)?(.*)", typed.strip())[0]
    kinds = [kind for kind in ColumnType if kind.startswith(word.casefold().replace("/", "_") or "prose")]
    if not kinds or (rest and kinds[0] not in (ColumnType.NUMBER, ColumnType.CHOICE)):
        raise UsageError(f"“{one_line(typed, 40)}” is not a type. {TYPES}")
    column = Column(name=name.strip() or question, question=question, type=kinds[0])
    if column.type is ColumnType.CHOICE:
        return column.model_copy(update={"choices": tuple(rest.split(";" if ";" in rest else ","))}).checked()
    return column.model_copy(update={"unit": rest}).checked()


class TablePicker(Picker[int]):
    """It gives a table's ID, or `NO_TABLE` for its last choice."""

    def __init__(self, title: str, tables: Sequence[Table], last_choice: str) -> None:
        super().__init__(title, "Words from a name, a model or a question")
        self._tables, self._last_choice = tables, last_choice

    async def choices(self, text: str) -> list[tuple[Content, int]]:
        rows = []
        for table in self._tables:
            about, label = " ".join(table.summary.column_names), table.label
            if has_words(f"{table.name} {table.summary.definition.origin.model} {about}", text):
                remark = f"  {count_phrases(*table.tally)[0][0]} · {one_line(about)}"
                head = (f"{label!s:16}", TONE_STYLES[label.tone])
                rows.append((Content.assemble(head, one_line(table.name), (remark, MUTED)), table.table_id))
        return [*rows, (Content.assemble(("+ ", "$text-primary"), self._last_choice), NO_TABLE)]


class _QuestionField(Field):
    """A pasted list becomes one question a line."""

    async def on_paste(self, event: events.Paste) -> None:  # type: ignore[override]
        first, *more = [one_line(line, MAX_QUESTION) for line in event.text.splitlines() if line.strip()] or [""]
        line = self.parent
        if more and isinstance(self.screen, NewTableDialog) and isinstance(line, _ColumnLine):
            event.prevent_default()
            event.stop()
            self.replace(first, *sorted(self.selection))
            # One more than the limit, so that starting the table names the limit.
            lines = [*(_ColumnLine(Column.asking(each)) for each in more[:MAX_COLUMNS]), _ColumnLine()]
            await self.screen.mount_all(lines, after=line)
            self.screen.set_focus(lines[-1].question)


class _ColumnLine(Horizontal):
    DEFAULT_CSS = """
    _ColumnLine {
        height: 1;
        Field { width: 5fr; }
        .beside { width: 2fr; margin-left: 1; }
    }
    """

    def __init__(self, column: Column | None = None, hint: str = "Another question, or Enter to start") -> None:
        super().__init__()
        self._given = column
        self.question = _QuestionField(
            one_line(column.question, MAX_QUESTION) if column else "", hint=hint, limit=MAX_QUESTION
        )
        self.question.select_on_focus = False
        self.question.add_class("stop")
        name = column.name if column and column.name != column.question else ""
        self._name_field = Field(clean(name), hint="Short name", limit=MAX_NAME).add_class("beside")
        is_typed = column is not None and column.type is not ColumnType.PROSE
        self._type = Field(clean(type_as_text(column)) if column and is_typed else "", hint="Type: prose")
        self._type.add_class("beside")
        self._type.suggester = SuggestFromList(_SUGGESTED_TYPES, case_sensitive=False)
        self._first_values = self._values

    @property
    def _values(self) -> tuple[str, str, str]:
        return self.question.value, self._name_field.value, self._type.value

    def compose(self) -> ComposeResult:
        yield from (self.question, self._name_field, self._type)

    def column(self) -> Column | None:
        """One that was loaded and not edited is given back exactly, with any line breaks in its question."""
        if self._values == self._first_values:
            return self._given
        try:
            return column_from(*self._values) if any(map(str.strip, self._values)) else None
        except UsageError:
            (self._type if self.question.value.strip() else self.question).focus()
            raise


class ColumnDialog(Form[Plan]):
    AUTO_FOCUS = "Field"

    def __init__(self, column: Column | None, text: str, plan: Callable[[Column], Awaitable[Plan]]) -> None:
        super().__init__("Change this column" if column else "Add a question", [DialogButton("go", "Ask")])
        self.add_class("-wide")
        self._line, self._text, self._plan = _ColumnLine(column, hint="The question"), text, plan

    def body(self) -> ComposeResult:
        yield self._line
        yield Static(Content.styled(f"{self._text}\n{TYPES}", MUTED), id="remark")

    async def outcome(self) -> Plan:
        column = self._line.column()
        if column is None:
            raise UsageError("The question is blank.")
        return await self._plan(column)


class NewTableDialog(Form[Plan]):
    AUTO_FOCUS = "#questions Field"
    DEFAULT_CSS = "NewTableDialog #questions { height: auto; }"
    BINDINGS = [Binding("up", "step(-1)"), Binding("down", "step(1)")]

    def __init__(self, tables: Tables, request: TableRequest, *, chosen: bool) -> None:
        """The request's paths can be edited, unless they were `chosen` already."""
        super().__init__("Make a table", [DialogButton("start", "Start")])
        self.add_class("-wide")
        self._tables, self._request, self._chosen = tables, request, chosen
        self._path = Field("" if chosen else clean("".join(request.sources.paths)), hint="A folder, a file or a glob")
        self._folders = Tick("Make each subfolder one row", compact=True)
        self._questions = Vertical(_ColumnLine(hint="Such as: What is the notice period?"), id="questions")
        self._rules = Field(hint="Optional, such as: We are the customer.", limit=MAX_QUESTION)
        self._name_field = Field(hint="Optional", limit=MAX_NAME)
        self._file = Field(hint="Optional: saved columns (.toml), which Enter loads, or a JSON Schema")
        self._loaded: list[str] = []
        for field in (self._path, self._rules, self._name_field, self._file):
            field.add_class("stop")

    def body(self) -> ComposeResult:
        yield Static("Documents, one a row", classes="caption")
        if self._chosen:
            yield Static(f" {counted(len(self._request.sources.paths), 'file')} of the Library")
        else:
            yield from (self._path, self._folders)
        yield Static("Questions, one a column", classes="caption")
        yield self._questions
        for caption, field in (("Rules for every cell", self._rules), ("Name", self._name_field), ("File", self._file)):
            yield Static(caption, classes="caption")
            yield field
        origin = self._request.definition.origin
        text = f"Each cell is a Task on {one_line(origin.model or f'the {origin.backend} backend')}.\n{TYPES}"
        yield Static(Content.styled(text, MUTED), id="remark")

    def action_step(self, step: int) -> None:
        """Move between lines. Tab moves within one."""
        stops, focused = [*self.query(".stop")], self.focused
        here = focused.parent.question if focused and isinstance(focused.parent, _ColumnLine) else focused
        if here in stops and 0 <= stops.index(here) + step < len(stops):
            self.set_focus(stops[stops.index(here) + step])
        elif step > 0:
            self.focus_next()
        else:
            self.focus_previous()

    @on(Input.Submitted)
    async def _submitted(self, event: Input.Submitted) -> None:
        event.prevent_default()  # here Enter does not always press the button
        line, last = event.input.parent, self._questions.children[-1]
        if isinstance(line, _ColumnLine) and line is last and line.question.value.strip():
            await self._questions.mount(_ColumnLine())
            self.action_step(1)
        elif event.input is self._path or (isinstance(line, _ColumnLine) and line is not last):
            self.action_step(1)
        elif event.input is self._file and self._columns_file():
            try:
                await self._load_columns()
            except UsageError as error:
                self.complain(str(error))
        else:
            self.pressed("start")

    async def outcome(self) -> Plan:
        await self._load_columns()
        columns = [*filter(None, (line.column() for line in self.query(_ColumnLine)))]
        left_out = [*self._loaded]
        if self._file.value.strip():
            file = typed_path(self._file.value.strip())
            columns = [Column.asking(column.question, read_schema(file)) for column in columns]
            left_out.append(str(file))
        paths = self._request.sources.paths if self._chosen else (self._path.value.strip(),)
        choices = {"rules": self._rules.value, "rows_are_folders": self._folders.value}
        request = replace(
            self._request,
            columns=tuple(columns),
            sources=Sources(paths, tuple(left_out)),
            definition=self._request.definition.model_copy(update=choices),
            name=self._name_field.value.strip() or None,
        )
        return await self._tables.plan(request)

    def _columns_file(self) -> Path | None:
        text = self._file.value.strip()
        return typed_path(text) if text.lower().endswith(".toml") else None

    async def _load_columns(self) -> None:
        file = self._columns_file()
        if file is None:
            return
        columns, rules = read_columns(file)
        for line in self.query(_ColumnLine):
            if not line.question.value.strip():
                await line.remove()
        lines = [*map(_ColumnLine, columns), _ColumnLine()]
        await self._questions.mount_all(lines)
        self._rules.value = one_line(rules, MAX_QUESTION) or self._rules.value
        self._file.value = ""
        self._loaded.append(str(file))
        self.set_focus(lines[-1].question)
