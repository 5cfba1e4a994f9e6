"""Exporting: what, in which format, and to which file."""

import re
from pathlib import Path
from typing import NamedTuple

import anyio
from textual import getters, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import OptionList, Static

from duale_tui.exports import ExportFormat, ExportScope
from duale_tui.files import replace_whole, typed_path
from duale_tui.journal.entries import Entry
from duale_tui.sdk.errors import UsageError
from duale_tui.text.cleaning import one_line
from duale_tui.ui.dialogs.dialog import DialogButton
from duale_tui.ui.dialogs.form import Form, free_name
from duale_tui.ui.dialogs.picker import ChoiceList
from duale_tui.ui.text.line import Field
from duale_tui.ui.text.themes import MUTED
from duale_tui.workspace.workspace import Workspace


class _Kind(NamedTuple):
    scope: ExportScope
    form: ExportFormat
    what: str
    remark: str


_KINDS = (
    _Kind("answer", "md", "This answer", "Markdown, with its sources"),
    _Kind("answer", "html", "This answer", "one HTML page"),
    _Kind("conversation", "md", "The conversation", "Markdown, from its first question"),
    _Kind("conversation", "html", "The conversation", "one HTML page"),
    _Kind("all", "md", "The whole record", "Markdown, with branches and traces"),
    _Kind("all", "html", "The whole record", "one HTML page"),
    _Kind("all", "json", "The whole record", "JSON"),
)


class ExportDialog(Form[Path]):
    """It gives the file that it wrote."""

    AUTO_FOCUS = "#export"
    DEFAULT_CSS = """
    ExportDialog {
        ChoiceList { height: auto; margin-bottom: 1; }
        ChoiceList > .option-list--option-highlighted { color: $foreground; }
    }
    """
    BINDINGS = [Binding("up", "choose(-1)"), Binding("down", "choose(1)")]

    field = getters.query_one(Field)
    listing = getters.query_one(OptionList)

    def __init__(self, workspace: Workspace, entry: Entry, subject: Content) -> None:
        super().__init__("Export", [DialogButton("export", "Export")])
        self._workspace, self._entry, self._subject = workspace, entry, subject
        self._may_replace: Path | None = None
        self._suggested = ""

    @property
    def _kind(self) -> _Kind:
        return _KINDS[self.listing.highlighted or 0]

    def body(self) -> ComposeResult:
        yield Static(self._subject)
        rows = (Content.assemble(f" {kind.what:18}", (kind.remark, MUTED)) for kind in _KINDS)
        yield ChoiceList(*rows, compact=True)
        yield Field(hint="A file or a folder")
        yield Static(Content.styled("↑ ↓ choose what to export. Tab goes to the file's name.", MUTED), id="remark")

    def on_mount(self) -> None:
        entry = self._entry
        scope: ExportScope = "all" if entry.ending != "completed" else "conversation" if entry.is_reply else "answer"
        self._choose([kind.scope for kind in _KINDS].index(scope))

    def action_choose(self, step: int) -> None:
        self._choose((_KINDS.index(self._kind) + step) % len(_KINDS))

    def _choose(self, index: int) -> None:
        self.listing.highlighted = index
        self._name_the_file()

    @on(OptionList.OptionHighlighted)
    def _name_the_file(self) -> None:
        if self.field.value == self._suggested:
            self.field.value = self._suggested = self._name_in(Path())
        else:
            self.field.value = re.sub(r"\.(md|html|json)$", f".{self._kind.form}", self.field.value)

    def _name_in(self, folder: Path) -> str:
        first = self._workspace.tasks.entries.get(self._entry.chain_id) if self._kind.scope != "answer" else None
        title = one_line((first or self._entry).title).lower()
        return free_name(title, self._kind.form, folder, untitled=f"task-{self._entry.task_id[:8]}")

    async def outcome(self) -> Path:
        try:
            path = typed_path(self.field.value.strip())
            if path.is_dir():
                path /= self._name_in(path)
            # A name that ends in another format's suffix asks for that format.
            same_scope = (kind for kind in _KINDS if kind.scope == self._kind.scope)
            kind = next((kind for kind in same_scope if path.suffix.lower() == f".{kind.form}"), self._kind)
            text = await self._workspace.archive.export(self._entry.task_id, kind.form, kind.scope)
            await anyio.to_thread.run_sync(_write, path, text, path == self._may_replace)
        except FileExistsError:
            self._may_replace = path
            raise UsageError(f"{path.name} exists. Export again to replace it, or change the name.") from None
        except OSError as error:
            raise UsageError(f"Cannot write {self.field.value}: {error.strerror}.") from None
        return path

    def complain(self, fault: str) -> None:
        super().complain(fault)
        self.set_focus(self.field)


def _write(path: Path, text: str, replace: bool) -> None:
    content = text.encode()
    if replace:
        replace_whole(path, content)
    else:
        with path.open("xb") as file:
            file.write(content)
