"""Choosing a table, and making one."""

from collections.abc import Sequence
from dataclasses import replace

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Input, Static

from duale_tui.files import typed_path
from duale_tui.tables.request import MAX_COLUMNS, MAX_NAME, MAX_QUESTION, TableRequest
from duale_tui.tables.table import Table, count_phrases
from duale_tui.tables.tables import Plan, Tables
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.dialogs.dialog import DialogButton
from duale_tui.ui.dialogs.form import Form
from duale_tui.ui.dialogs.picker import Picker
from duale_tui.ui.text.line import Field
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
from duale_tui.wording import counted
from duale_tui.workspace.drafts import read_schema

NEW_TABLE = 0


class TablePicker(Picker[int]):
    """It gives a table's ID, or `NEW_TABLE`."""

    def __init__(self, tables: Sequence[Table]) -> None:
        super().__init__("Tables", "Words from a name or a question")
        self._tables = tables

    async def choices(self, text: str) -> list[tuple[Content, int]]:
        words, rows = text.casefold().split(), []
        for table in self._tables:
            questions, label = " ".join(table.summary.definition.questions), table.label
            if all(word in f"{table.name} {questions}".casefold() for word in words):
                remark = f"  {count_phrases(table.counts)[0][0]} · {one_line(questions)}"
                head = (f"{label!s:14}", TONE_STYLES[label.tone])
                rows.append((Content.assemble(head, one_line(table.name), (remark, MUTED)), table.table_id))
        return [*rows, (Content.assemble(("+ ", "$text-primary"), "Make a table"), NEW_TABLE)]


class _QuestionField(Field):
    """A pasted list becomes one question a line."""

    def __init__(self, value: str = "", hint: str = "Another question, or Enter to start") -> None:
        super().__init__(value, hint=hint, limit=MAX_QUESTION)
        self.select_on_focus = False

    async def on_paste(self, event: events.Paste) -> None:  # type: ignore[override]
        first, *more = [one_line(line, MAX_QUESTION) for line in event.text.splitlines() if line.strip()] or [""]
        if more and isinstance(self.parent, Vertical):
            event.prevent_default()
            event.stop()
            self.replace(first, *sorted(self.selection))
            # One more than the limit, so that starting the table names the limit.
            fields = [*map(_QuestionField, more[:MAX_COLUMNS]), _QuestionField()]
            await self.parent.mount_all(fields, after=self)
            self.screen.set_focus(fields[-1])


class NewTableDialog(Form[Plan]):
    AUTO_FOCUS = "#questions Field"
    DEFAULT_CSS = "NewTableDialog #questions { height: auto; }"
    BINDINGS = [Binding("up", "app.focus_previous"), Binding("down", "app.focus_next")]

    def __init__(self, tables: Tables, request: TableRequest, *, chosen: bool) -> None:
        """The request's paths can be edited, unless they were `chosen` already."""
        super().__init__("Make a table", [DialogButton("start", "Start")])
        self._tables, self._request, self._chosen = tables, request, chosen
        self._path = Field("" if chosen else clean("".join(request.paths)), hint="A folder, a file or a glob")
        self._name_field = Field(hint="Optional", limit=MAX_NAME)
        self._schema = Field(hint="Optional: one question, and a column for each property")

    def body(self) -> ComposeResult:
        yield Static("Documents, one a row", classes="caption")
        yield Static(f" {counted(len(self._request.paths), 'file')} of the Library") if self._chosen else self._path
        yield Static("Questions, one a column", classes="caption")
        yield Vertical(_QuestionField(hint="Such as: What is the notice period?"), id="questions")
        yield Static("Name", classes="caption")
        yield self._name_field
        yield Static("JSON Schema file", classes="caption")
        yield self._schema
        origin = self._request.origin
        text = f"Each cell is a Task on {origin.model or f'the {origin.backend} backend'}."
        yield Static(Content.styled(one_line(text), MUTED), id="remark")

    @on(Input.Submitted)
    async def _submitted(self, event: Input.Submitted) -> None:
        questions = self.query_one("#questions")
        if event.input is questions.children[-1] and event.value.strip():
            await questions.mount(field := _QuestionField())
            self.set_focus(field)
        elif event.input is self._path or event.input in questions.children[:-1]:
            self.focus_next()
        else:
            self.pressed("start")

    async def outcome(self) -> Plan:
        typed = (field.value for field in self.query("#questions Field").results(Field))
        schema = typed_path(text) if (text := self._schema.value.strip()) else None
        request = replace(
            self._request,
            questions=tuple(filter(str.strip, typed)),
            paths=self._request.paths if self._chosen else (self._path.value.strip(),),
            name=self._name_field.value.strip() or None,
            schema=read_schema(schema) if schema else None,
            leave_out=(*self._request.leave_out, *filter(None, [schema])),
        )
        return await self._tables.plan(request)
