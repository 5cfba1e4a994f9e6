"""The Library view on Duale AI: its Libraries, the documents of one, and an upload's progress."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias, cast

from rich.filesize import decimal
from textual import getters, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Input, Static
from textual.worker import WorkType

from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.libraries import (
    RESTORABLE,
    DashboardOnlyError,
    FileProgress,
    RemoteDocument,
    RemoteLibraries,
    RemoteLibrary,
    UploadStep,
    upload_summary,
)
from duale_tui.sdk.origin import Origin
from duale_tui.text.cleaning import one_line
from duale_tui.ui.dialogs.dialog import Choice, Dialog, DialogButton
from duale_tui.ui.input.dropped_files import dropped_paths
from duale_tui.ui.text.line import Field
from duale_tui.ui.text.rows import RowView
from duale_tui.ui.text.runs import Row, fit, styled
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
from duale_tui.wording import counted
from duale_tui.workspace.workspace import Workspace

RemoteItem: TypeAlias = RemoteLibrary | RemoteDocument | FileProgress

POLL_SECONDS = 5.0
_LOOKS = {
    "ready": "good",
    "failed": "bad",
    UploadStep.WAITING: "quiet",
    UploadStep.ADDED: "good",
    UploadStep.REPLACED: "good",
    UploadStep.UNCHANGED: "quiet",
    UploadStep.SKIPPED: "doubt",
    UploadStep.FAILED: "bad",
}


class _Items(RowView):
    """Not an `OptionList`, since an upload has thousands of rows, which change ten times a second."""

    BINDINGS = [Binding("enter", "screen.open")]

    def __init__(self, on_move: Callable[[], None], on_open: Callable[[], None]) -> None:
        super().__init__()
        self.items: Sequence[RemoteItem] = ()
        self._on_move, self._on_open = on_move, on_open

    @property
    def current(self) -> RemoteItem | None:
        return self.items[self.cursor] if self.cursor < len(self.items) else None

    @property
    def row_count(self) -> int:
        return len(self.items)

    def row(self, index: int, width: int) -> Row:
        item = self.items[index]
        match item:
            case RemoteLibrary():
                label, look, name = "", "plain", item.path
                aside = f"{item.created_at.astimezone():%Y-%m-%d}" if item.created_at else ""
            case RemoteDocument():
                label, look, name = item.label, _LOOKS.get(item.status, "active"), item.filename
                aside = decimal(item.size_bytes) if item.size_bytes else ""
            case FileProgress():
                label, look, name, aside = item.label, _LOOKS.get(item.step, "active"), item.name, ""
        label = fit(label, 18) if label else ""
        aside = f"{aside:>11}" if width >= 60 else ""
        return (
            styled(label, look),
            styled(fit(one_line(name, 500), width - len(label) - len(aside)), "plain"),
            styled(aside, "quiet"),
        )

    def cursor_moved(self) -> None:
        self._on_move()

    def row_clicked(self, x: int, *, twice: bool) -> None:
        if twice:
            self._on_open()


class RemoteLibraryView(Dialog[None]):
    AUTO_FOCUS = "RowView"
    DEFAULT_CSS = """
    RemoteLibraryView {
        RowView { height: 40vh; margin-top: 1; background: $surface; }
        #detail { height: 3; margin-top: 1; }
        #keys { color: $foreground 65%; }
    }
    """
    BINDINGS = [
        Binding("a", "add"),
        Binding("d,delete", "delete"),
        Binding("r", "reload"),
        Binding("backspace", "back"),
    ]

    rows = getters.query_one(_Items)
    heading = getters.query_one("#heading", Static)
    detail = getters.query_one("#detail", Static)
    key_hints = getters.query_one("#keys", Static)

    def __init__(self, workspace: Workspace, origin: Origin) -> None:
        super().__init__("Libraries on Duale AI", cancel="Back")
        self.add_class("-wide")
        self._workspace, self._origin = workspace, origin
        self._library: RemoteLibrary | None = None
        """The one whose documents are listed."""
        self._files: dict[str, FileProgress] | None = None
        """Set while an upload, or its result, is shown."""
        self._activity = self._fault = ""

    def body(self) -> ComposeResult:
        yield Static(id="heading")
        yield _Items(self._show_detail, self.action_open)
        yield Static(id="detail")
        yield Static(id="keys", markup=False)

    def on_mount(self) -> None:
        self.set_interval(0.1, self._follow_upload)
        self.action_reload()

    def action_reload(self) -> None:
        if not self._is_uploading:
            self._files = None
            self._begin("Reading…", self._list)

    def action_open(self) -> None:
        if isinstance(self.rows.current, RemoteLibrary):
            self._go_to(self.rows.current)

    def action_back(self) -> None:
        if self._library or self._files is not None:
            self.action_cancel()

    def action_cancel(self) -> None:
        """Go back one step, and close from the list of Libraries."""
        if self._is_uploading:
            text = "Files that have arrived stay. Adding the same folder again uploads the rest."
            self._ask("Cancel the upload?", text, "Cancel the upload", lambda: self._go_to(None), cancel="Go on")
        elif self._files is not None:
            self._go_to(self._library)
        elif self._library:
            self._go_to(None)
        else:
            super().action_cancel()

    def action_add(self) -> None:
        def upload(chosen: tuple[str, list[Path]] | None) -> None:
            if chosen:
                name, sources = chosen
                # An ID, since another Library may have the same path.
                name = library.id if isinstance(library, RemoteLibrary) and name == library.path else name
                self._files, self.rows.items, self.rows.cursor = {}, (), 0
                self._begin("Uploading…", partial(self._upload, name, sources))

        library = self._library or self.rows.current
        if not self._is_uploading:
            self.app.push_screen(_UploadDialog(library.path if isinstance(library, RemoteLibrary) else ""), upload)

    def action_delete(self) -> None:
        item, library = self.rows.current, self._library

        async def delete(libraries: RemoteLibraries) -> None:
            if isinstance(item, RemoteLibrary):
                await self._delete_library(libraries, item)
            elif isinstance(item, RemoteDocument) and library:
                await libraries.delete_document(library, item)
            await self._list(libraries)

        if isinstance(item, RemoteLibrary):
            text = f"Delete the Library {one_line(item.path, 300)} and all its documents from Duale AI?"
        elif isinstance(item, RemoteDocument):
            text = f"Delete {one_line(item.filename, 500)} from this Library? {RESTORABLE}"
        else:
            return
        self._ask("Delete?", text, "Delete", partial(self._begin, "Deleting…", delete))

    async def _delete_library(self, libraries: RemoteLibraries, library: RemoteLibrary) -> None:
        async def empty(libraries: RemoteLibraries) -> None:
            self._library = library
            for document in await libraries.documents(library):
                await libraries.delete_document(library, document)
            await self._list(libraries)

        try:
            await libraries.delete(library)
        except DashboardOnlyError as error:
            text = f"{error.problem.next_step}\n\nDelete all its documents instead? {RESTORABLE}"
            self._ask("The Library stays", text, "Delete documents", partial(self._begin, "Deleting…", empty))

    @property
    def _is_uploading(self) -> bool:
        return self._files is not None and bool(self._activity)

    def _ask(self, title: str, text: str, verb: str, act: Callable[[], None], cancel: str = "") -> None:
        dialog = Choice(title, Content(text), DialogButton("yes", verb, "error"), cancel=cancel)
        self.app.push_screen(dialog, lambda answer: act() if answer else None)

    def _go_to(self, library: RemoteLibrary | None) -> None:
        self._library, self._files, self.rows.items, self.rows.cursor = library, None, (), 0
        self.rows.focus()
        self._begin("Reading…", self._list)

    def _begin(self, activity: str, work: Callable[[RemoteLibraries], Awaitable[None]]) -> None:
        """Start `work` in place of whatever is under way."""

        async def run() -> None:
            try:
                await work(await self._workspace.backends.remote_libraries(self._origin))
            except DualeError as error:
                self._fault = one_line(str(error), 1000)
            self._activity = ""
            self._show()

        self._activity, self._fault = activity, ""
        self._show()
        self.run_worker(cast(WorkType[None], run), exclusive=True)

    async def _list(self, libraries: RemoteLibraries) -> None:
        if self._library is None:
            self.rows.items = await libraries.libraries()
            return
        while True:
            self.rows.items = documents = await libraries.documents(self._library)
            if all(document.is_settled for document in documents):
                return
            self._activity = ""
            self._show()
            await self._workspace.clock.sleep(POLL_SECONDS)

    async def _upload(self, name: str, sources: list[Path], libraries: RemoteLibraries) -> None:
        files = self._files = {}

        def report(progress: FileProgress) -> None:
            files[progress.name] = progress

        self._library = await libraries.add(name, sources, report)

    def _follow_upload(self) -> None:
        if self._is_uploading:
            self._show()

    def _show(self) -> None:
        if self._files is not None:
            # What needs attention comes first, since a folder can hold thousands.
            self.rows.items = sorted(self._files.values(), key=_urgency)
            summary = upload_summary(self._files.values()) if self._files else ""
            keys = "esc Cancel the upload" if self._activity else "esc Show the Library  a Upload more"
        elif self._library:
            count = "" if self._activity or self._fault else f": {counted(self.rows.row_count, 'document')}"
            summary = one_line(self._library.path, 300) + count
            keys = "a Upload  d Delete  r Refresh  esc All Libraries"
        else:
            summary = "" if self._activity or self._fault else counted(self.rows.row_count, "Library", "Libraries")
            keys = "enter Open  a Upload  d Delete  r Refresh  esc Close"
        self.heading.update(Content.assemble((summary, "bold"), "  " if summary else "", (self._activity, MUTED)))
        self.key_hints.update(keys)
        self.rows.sync()
        self._show_detail()

    def _show_detail(self) -> None:
        text, style = "", MUTED
        match self.rows.current:
            case _ if self._fault:
                text, style = self._fault, TONE_STYLES["bad"]
            case RemoteDocument(failure=problem) if problem:
                text, style = f"{problem.next_step} {problem.error_code}: {problem.explanation}", TONE_STYLES["bad"]
            case RemoteDocument() as document:
                pages = counted(document.page_count, "page") if document.page_count else ""
                text = " · ".join(filter(None, [f"ID {document.document_id}", pages, document.description]))
            case RemoteLibrary() as library:
                text = f"ID {library.id}. A Task reads it if its Agent Identity has a Grant on this path."
            case FileProgress() as file:
                text, style = file.note, TONE_STYLES["bad" if file.step is UploadStep.FAILED else "doubt"]
            case None if not self._activity:
                text = "Nothing is here yet. Press a to upload a folder."
        self.detail.update(Content.styled(one_line(text, 1000), style))


def _urgency(file: FileProgress) -> int:
    """Faults first, then the files under way, those that wait, and those that are done."""
    if file.step is UploadStep.FAILED or file.note:
        return 0
    if file.is_final:
        return 3
    return 2 if file.step is UploadStep.WAITING else 1


class _UploadDialog(Dialog[tuple[str, list[Path]]]):
    DEFAULT_CSS = "_UploadDialog Input { margin-bottom: 1; }"

    library = getters.query_one("#library", Field)
    source = getters.query_one("#source", Field)
    remark = getters.query_one("#remark", Static)

    def __init__(self, library_path: str) -> None:
        super().__init__("Upload to Duale AI", [DialogButton("upload", "Upload")])
        self._library_path = library_path

    def body(self) -> ComposeResult:
        yield Static("Folder or file on this machine")
        yield Field(hint="~/contracts", id="source")
        yield Static("Library")
        yield Field(one_line(self._library_path, 300), hint="A new or an existing path", id="library", limit=300)
        yield Static(Content.styled("Only new and changed files are sent. Hidden files are not.", MUTED), id="remark")

    def on_mount(self) -> None:
        self.set_focus(self.source)

    @on(Input.Submitted)
    def _submitted(self, event: Input.Submitted) -> None:
        # Enter in the first field moves on, so that nothing goes to a Library that the user has not looked at.
        if event.input is self.source:
            self.set_focus(self.library)
        elif self.is_active:
            self.pressed("upload")

    def pressed(self, button_id: str) -> None:
        typed, name = self.source.value.strip(), self.library.value.strip()
        sources = dropped_paths(typed) or (dropped_paths(f"{Path.cwd()}/{typed}") if typed else [])
        if sources and name:
            self.dismiss((name, sources))
            return
        fault, field = ("Name the Library.", self.library) if sources else ("No such folder or file.", self.source)
        self.remark.update(Content.styled(fault, TONE_STYLES["bad"]))
        self.set_focus(field)
