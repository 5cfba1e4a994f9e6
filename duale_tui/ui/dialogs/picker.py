"""Choosing by typing: the base of such dialogs, and those for a command, a stored Task and a file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import anyio
from textual import getters, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Input, OptionList, Static

from duale_tui.journal.entries import TaskMatch
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.requests import TaskId
from duale_tui.text.cleaning import clean, one_line
from duale_tui.text.words import has_words
from duale_tui.ui.dialogs.dialog import Dialog
from duale_tui.ui.input.commands import Command
from duale_tui.ui.input.dropped_files import dropped_paths
from duale_tui.ui.text.line import Field
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
from duale_tui.wording import STATUS_LABELS, counted
from duale_tui.workspace.workspace import Workspace

T = TypeVar("T")

MAX_CHOICES = 100
_KEYS_WIDTH = 20


class ChoiceList(OptionList, can_focus=False):
    """The choices under a text field. The field keeps the focus, and the dialog passes ↑ and ↓ on."""

    DEFAULT_CSS = """
    ChoiceList { background: transparent; text-wrap: nowrap; text-overflow: ellipsis; scrollbar-size-vertical: 1; }
    ChoiceList > .option-list--option-highlighted { background: $primary 22%; text-style: bold; }
    """

    def step(self, rows: int) -> None:
        if self.option_count:
            self.highlighted = ((self.highlighted or 0) + rows) % self.option_count


class Picker(Dialog[T]):
    AUTO_FOCUS = "Input"
    DEFAULT_CSS = """
    Picker {
        #frame { width: 90; }
        ChoiceList { height: 40vh; max-height: 14; margin-top: 1; }
        #remark { color: $foreground 65%; }
    }
    """
    BINDINGS = [Binding("up", "highlight(-1)"), Binding("down", "highlight(1)")]

    field = getters.query_one(Input)
    listing = getters.query_one(ChoiceList)
    remark = getters.query_one("#remark", Static)

    def __init__(self, title: str, placeholder: str) -> None:
        super().__init__(title)
        self._placeholder = placeholder
        self._values: list[T] = []

    async def choices(self, text: str) -> list[tuple[Content, T]]:
        raise NotImplementedError

    def chosen(self, value: T) -> None:
        self.dismiss(value)

    def body(self) -> ComposeResult:
        yield Field(hint=self._placeholder)
        yield ChoiceList(compact=True)
        yield Static(id="remark", markup=False)

    async def on_mount(self) -> None:
        await self._list()

    @on(Input.Changed)
    async def _list(self) -> None:
        try:
            choices = await self.choices(self.field.value)
            more = f"The first {MAX_CHOICES}; type to narrow them." if len(choices) > MAX_CHOICES else ""
            remark = more if choices else "Nothing matches."
        except (DualeError, OSError) as error:
            choices, remark = [], clean(getattr(error, "strerror", None) or str(error))
        self._values = [value for _, value in choices[:MAX_CHOICES]]
        self.listing.set_options(label for label, _ in choices[:MAX_CHOICES])
        self.listing.highlighted = 0 if choices else None
        self.remark.update(remark)

    @on(Input.Submitted)
    @on(OptionList.OptionSelected)
    def _choose(self) -> None:
        if self.listing.highlighted is not None and self.is_active:
            self.chosen(self._values[self.listing.highlighted])

    def action_highlight(self, step: int) -> None:
        self.listing.step(step)


class FilePicker(Picker[list[Path]]):
    def __init__(self) -> None:
        super().__init__("Attach a file", "Type a name or a path, or drop a file here; Enter opens a folder")

    async def choices(self, text: str) -> list[tuple[Content, list[Path]]]:
        return await anyio.to_thread.run_sync(_choices_for, text)

    def chosen(self, value: list[Path]) -> None:
        if any(clean(str(path)) != str(path) for path in value):
            self.remark.update("That name is not plain UTF-8 text. Rename it to attach it.")
        elif value[0].is_dir():
            self.field.value = os.path.join(value[0], "")  # noqa: PTH118 - for the trailing separator
            self.field.cursor_position = len(self.field.value)
        else:
            self.dismiss(value)


def _choices_for(text: str) -> list[tuple[Content, list[Path]]]:
    dropped = dropped_paths(text)
    files = [path for path in dropped if path.is_file()]
    if len(dropped) > 1 and files:
        names = ", ".join(file.name for file in files)
        return [(Content(one_line(f"{counted(len(files), 'file')}: {names}")), files)]
    if len(dropped) == 1 and str(dropped[0]) != os.path.normpath(text):
        text = f"{dropped[0]}/" if text.endswith("/") else str(dropped[0])
    return [(label, [path]) for label, path in _files_matching(text)]


def _files_matching(text: str) -> list[tuple[Content, Path]]:
    typed_folder, name = os.path.split(os.path.expanduser(text.strip().strip("'\"")))  # noqa: PTH111
    folder = Path(os.path.realpath(typed_folder))
    with os.scandir(folder) as listing:
        found = [
            (item.name != name, not (folder / item.name).is_dir(), item.name)
            for item in listing
            if has_words(item.name, name) and (name or not item.name.startswith("."))
        ]
    choices = [
        (Content(one_line(item)) if is_file else Content.styled(f"{one_line(item)}/", "$text-primary"), folder / item)
        for _, is_file, item in sorted(found, key=lambda each: (each[:2], each[2].casefold()))[: MAX_CHOICES + 1]
    ]
    return [(Content.styled("../", MUTED), folder.parent), *choices] if name in ("", "..") else choices


class CommandPicker(Picker[Command]):
    """It lists before the next key is read, which Textual's own does not: a name and Enter in one burst would miss."""

    def __init__(self, commands: Sequence[Command]) -> None:
        super().__init__("Commands", "Type to find a command")
        self._commands = commands

    async def choices(self, text: str) -> list[tuple[Content, Command]]:
        width = _KEYS_WIDTH if self.app.size.width >= 70 else 0
        query, rows = text.strip().casefold(), []
        found = [command for command in self._commands if has_words(f"{command.title} {command.remark}", text)]
        found.sort(key=lambda each: (not each.title.casefold().startswith(query), query not in each.title.casefold()))
        for command in found:
            keys = f"{command.keys:{width}.{width}}", "$text-primary"
            rows.append((Content.assemble(keys, command.title, (f"  {command.remark}", MUTED)), command))
        return rows


class TaskSearch(Picker[TaskId]):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Search Tasks", "Words from an instruction or an answer, or a Task ID")
        self._workspace = workspace

    async def choices(self, text: str) -> list[tuple[Content, TaskId]]:
        if text.strip():
            matches = await self._workspace.archive.search(text, MAX_CHOICES + 1, unfinished=True)
        else:
            matches = [TaskMatch(entry) for entry in await self._workspace.archive.newest(MAX_CHOICES + 1)]
        return [(self._row(match), match.entry.task_id) for match in matches]

    def _row(self, match: TaskMatch) -> Content:
        entry = match.entry
        label, title = STATUS_LABELS[self._workspace.tasks.status(entry)], one_line(entry.title)
        when = f"{entry.submitted_at.astimezone():%Y-%m-%d %H:%M}  "
        head = Content.assemble((f"{label!s:19}", TONE_STYLES[label.tone]), (when, MUTED))
        if not match.marks:
            return head + title
        excerpt = _marked(match)
        return head + excerpt if excerpt.plain == title else Content.assemble(head, title, "\n  ", excerpt)


def _marked(match: TaskMatch) -> Content:
    """Return the excerpt with its matching words standing out. Each part is cleaned alone, so that no mark shifts."""
    parts, at = [], 0
    for start, end in match.marks:
        parts += [(clean(match.excerpt[at:start]), MUTED), (clean(match.excerpt[start:end]), "bold $text-warning")]
        at = end
    return Content.assemble(*parts, (clean(match.excerpt[at:]), MUTED))
