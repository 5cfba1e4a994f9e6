"""A draft's options as the user typed them, and the dialog in which they are typed."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import get_args

from pydantic import ValidationError
from textual import on
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Button, Input, Select, Static

from duale_tui.files import typed_path
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.deadlines import deadline_instant, parse_deadline
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.record import Record, first_fault
from duale_tui.sdk.requests import DEFAULT_DEADLINE, NamedFormat, Priority, RoutingPolicy, SchemaFormat, TaskId
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.dialogs.dialog import DialogButton
from duale_tui.ui.dialogs.form import Form
from duale_tui.ui.dialogs.picker import FilePicker
from duale_tui.ui.text.line import Field
from duale_tui.ui.text.themes import MUTED
from duale_tui.wording import counted
from duale_tui.workspace.drafts import Draft, read_schema

_ROUTING = {
    "target_accuracy": ("Accuracy", "0 to 1"),
    "target_permissiveness": ("Permissiveness", "0 to 1"),
    "cost_sensitivity": ("Cost sensitivity", "0 to 1"),
    "speed_preference": ("Speed", "0 to 1"),
    "required_capabilities": ("Requires", "such as legal, math"),
    "preferred_capabilities": ("Prefers", "such as code, long_context"),
}


class DraftOptions(Record):
    deadline: str
    answer_format: NamedFormat | None = None
    schema_file: str = ""
    earlier_schema: SchemaFormat | None = None
    """From a request that was brought back, which knows its schema but not the file."""
    priority: Priority | None = None
    routing: RoutingPolicy | None = None
    files: tuple[Path, ...] = ()

    @classmethod
    def like(cls, draft: Draft, deadline: str) -> "DraftOptions":
        answer = draft.response_format
        return cls(
            deadline=deadline,
            answer_format=answer if isinstance(answer, str) else None,
            earlier_schema=answer if isinstance(answer, SchemaFormat) else None,
            priority=draft.priority,
            routing=draft.routing_policy if draft.routing_policy != RoutingPolicy() else None,
            files=draft.files,
        )

    def draft(self, instruction: str, parent_task_id: TaskId | None) -> Draft:
        """Return the draft with these options, or raise `UsageError`."""
        schema = read_schema(typed_path(self.schema_file)) if self.schema_file else None
        return Draft(
            instruction,
            parent_task_id,
            deadline=parse_deadline(self.deadline),
            response_format=schema or self.answer_format or self.earlier_schema,
            priority=self.priority,
            routing_policy=self.routing,
            files=self.files,
        )

    def time_given(self, now: datetime) -> timedelta:
        deadline = parse_deadline(self.deadline)
        return deadline if isinstance(deadline, timedelta) else deadline - now

    def summary(self) -> list[str]:
        """Return whatever is not as it is by default."""
        deadline = parse_deadline(self.deadline)
        if isinstance(deadline, datetime):
            when = f"{deadline.astimezone():%Y-%m-%d %H:%M}"
        elif deadline.total_seconds() % 60:
            when = f"{deadline.total_seconds():g} s"
        else:
            hours, minutes = divmod(int(deadline.total_seconds()) // 60, 60)
            when = " ".join(f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count)
        parts = [
            f"deadline {when}" if deadline != DEFAULT_DEADLINE else None,
            "schema" if self.schema_file else self.answer_format or (self.earlier_schema and "schema"),
            "fast" if self.priority == "fast" else None,
            "routing" if self.routing else None,
            counted(len(self.files), "attachment") if self.files else None,
        ]
        return [part for part in parts if part]


class OptionsDialog(Form[DraftOptions]):
    AUTO_FOCUS = "#deadline"
    DEFAULT_CSS = """
    OptionsDialog {
        .name { width: 18; }
        .field Select, #files { width: 1fr; }
        SelectCurrent, Select.-textual-compact SelectCurrent { background: $panel; padding: 0 1; }
        #files { text-wrap: nowrap; text-overflow: ellipsis; }
        .field Button { min-width: 0; margin-left: 1; background: $panel; }
        .heading { margin-top: 1; text-style: bold; }
    }
    """

    def __init__(self, options: DraftOptions, clock: Clock) -> None:
        super().__init__("Task options", [DialogButton("apply", "Apply")])
        self._options, self._clock, self._files = options, clock, options.files

    def body(self) -> ComposeResult:
        options = self._options
        yield _field("Deadline", _text("deadline", options.deadline, "90s, 10m, 2h or an RFC 3339 time"))
        formats = [("default, or the parent's", ""), *((name, name) for name in get_args(NamedFormat))]
        yield _field("Answer format", _choice("format", formats, options.answer_format or ""))
        yield _field("JSON Schema", _text("schema", options.schema_file, "a file; it overrides the format"))
        add, clear = Button("Add", id="add", compact=True), Button("Clear", id="clear", compact=True)
        yield _field("Attachments", Static(self._file_names(), id="files"), add, clear)
        yield Static("On Duale AI only", classes="heading")
        priorities = [("standard", ""), ("fast, priced differently", "fast")]
        yield _field("Priority", _choice("priority", priorities, "fast" if options.priority == "fast" else ""))
        routing = options.routing.model_dump(exclude_none=True) if options.routing else {}
        for name, (label, hint) in _ROUTING.items():
            value = routing.get(name, "")
            yield _field(label, _text(name, ", ".join(value) if isinstance(value, list) else str(value), hint))
        yield Static(Content.styled("Only the deadline outlasts a send.", MUTED), id="remark")

    @on(Button.Pressed, "#add")
    def _add_file(self) -> None:
        self.app.push_screen(FilePicker(), lambda files: self._set_files(*self._files, *files or ()))

    @on(Button.Pressed, "#clear")
    def _clear_files(self) -> None:
        self._set_files()

    async def outcome(self) -> DraftOptions:
        typed = {field.id or "": field.value.strip() for field in self.query(Input)}
        chosen = {field.id: field.value or None for field in self.query(Select)}
        routing = {
            name: typed[name].replace(",", " ").split() if name.endswith("capabilities") else typed[name]
            for name in _ROUTING
            if typed[name]
        }
        try:
            options = DraftOptions(
                deadline=typed["deadline"],
                answer_format=chosen["format"],
                schema_file=typed["schema"],
                earlier_schema=self._options.earlier_schema,
                priority=chosen["priority"],
                routing=RoutingPolicy.model_validate(routing) if routing else None,
                files=self._files,
            )
        except ValidationError as error:
            raise UsageError(first_fault(error)) from None
        deadline_instant(options.draft("", None).deadline, self._clock.now())  # both raise if it cannot be used
        return options

    def _set_files(self, *files: Path) -> None:
        self._files = tuple(dict.fromkeys(files))
        self.query_one("#files", Static).update(self._file_names())

    def _file_names(self) -> Content:
        return Content(" " + (", ".join(one_line(file.name) for file in self._files) or "none"))


def _field(name: str, *controls: Widget) -> Horizontal:
    return Horizontal(Static(name, classes="name"), *controls, classes="field")


def _text(name: str, value: str, hint: str) -> Input:
    return Field(clean(value), hint=hint, id=name)


def _choice(name: str, options: list[tuple[str, str]], value: str) -> Select[str]:
    return Select(options, value=value, allow_blank=False, id=name, compact=True)
