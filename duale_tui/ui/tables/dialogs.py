"""Choosing a table, making one, and asking for one line of text about it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from os.path import expanduser
from pathlib import Path
from typing import TypeVar

from textual import events, getters, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Input, Static

from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.text import clean, one_line
from duale_tui.ui.dialogs.dialog import Answer, Dialog
from duale_tui.ui.dialogs.field import Field
from duale_tui.ui.dialogs.picker import Picker
from duale_tui.ui.faults import in_background
from duale_tui.ui.themes import MUTED, TONE_STYLES
from duale_tui.wording import counted
from duale_tui.workspace.drafts import read_schema
from duale_tui.workspace.tables.request import MAX_COLUMNS, MAX_NAME, MAX_QUESTION, TableRequest
from duale_tui.workspace.tables.table import Table, count_phrases
from duale_tui.workspace.tables.tables import Plan, Tables

T = TypeVar("T")
NEW_TABLE = 0


def typed_path(text: str) -> Path:
    return Path(expanduser(text)).absolute()  # noqa: PTH111 - Path.expanduser raises for an unknown user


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


class _Form(Dialog[T]):
    """A fault leaves it open with all that was typed, and says what is wrong."""

    DEFAULT_CSS = """
    _Form #remark { margin-top: 1; }
    _Form .caption { color: $foreground 65%; margin-top: 1; }
    _Form .caption:first-child, _Form.-cramped .caption { margin-top: 0; }
    """

    remark = getters.query_one("#remark", Static)
    _is_busy = False

    async def outcome(self) -> T:
        raise NotImplementedError

    def answered(self, answer_id: str) -> None:
        if not self._is_busy:
            self._is_busy = True
            in_background(self, self._finish)

    async def _finish(self) -> None:
        try:
            outcome = await self.outcome()
        except DualeError as error:
            self.remark.update(Content.styled(clean(str(error)), TONE_STYLES["bad"]))
            self.call_after_refresh(self.remark.scroll_visible, animate=False)
        else:
            if self.is_active:
                self.dismiss(outcome)
        finally:
            self._is_busy = False


class LineDialog(_Form[T]):
    """It gives what `use` makes of the line."""

    AUTO_FOCUS = "Field"

    def __init__(self, title: str, verb: str, text: str, value: str, use: Callable[[str], Awaitable[T]]) -> None:
        super().__init__(title, [Answer("go", verb)])
        self._text, self._use, self._field = text, use, Field(value, hint="", limit=MAX_QUESTION)

    def body(self) -> ComposeResult:
        yield self._field
        yield Static(Content.styled(clean(self._text), MUTED), id="remark")

    @on(Input.Submitted)
    def _submitted(self) -> None:
        self.answered("go")

    async def outcome(self) -> T:
        return await self._use(self._field.value.strip())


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


class NewTableDialog(_Form[Plan]):
    AUTO_FOCUS = "#questions Field"
    DEFAULT_CSS = "NewTableDialog #questions { height: auto; }"
    BINDINGS = [Binding("up", "app.focus_previous"), Binding("down", "app.focus_next")]

    def __init__(self, tables: Tables, request: TableRequest, *, chosen: bool) -> None:
        """The request's paths can be edited, unless they were `chosen` already."""
        super().__init__("Make a table", [Answer("start", "Start")])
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
            self.answered("start")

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
