"""The document beside the grid, open at what the cursor's cell quotes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

import anyio

from duale_tui.documents.passages import DocumentText
from duale_tui.library.checking import check_in
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import DualeError
from duale_tui.tables.cell import Cell
from duale_tui.tables.reading import RowReader
from duale_tui.ui.documents.viewer import Stretch, Viewer
from duale_tui.ui.input.intents import in_background


class Evidence(Viewer):
    """Documents are read in the background, and only for the cell that the cursor rests on, so keys never wait."""

    def __init__(self, reader: RowReader) -> None:
        super().__init__()
        self._reader = reader
        self._cell: Cell | None = None
        self._step = 0
        """Which of the cell's quotations is shown, or which of its files if it has none."""
        self._moved = Signal()

    def on_mount(self) -> None:
        in_background(self, self._keep_up)

    def follow(self, cell: Cell | None) -> None:
        if _subject(cell) != _subject(self._cell):
            self._cell, self._step = cell, 0
            self._moved.notify()

    def step(self) -> None:
        self._step += 1
        self._moved.notify()

    async def _keep_up(self) -> None:
        shown = None
        while True:
            while shown == (_subject(self._cell), self._step):
                await self._moved.wait()
            shown = _subject(self._cell), self._step
            try:
                await self._open(self._cell, self._step)
            except DualeError as error:
                self.say("", str(error))

    async def _open(self, cell: Cell | None, step: int) -> None:
        if cell is None or cell.is_denied:
            self.say("", f"It cannot be shown: {cell.fault}." if cell else "")
            return
        if self.document and all(str(self.document.file) != file.path for file in cell.row.files):
            self.view.show(None)  # or another row's text would stand beside this cell while its own is read
        row, documents, _ = await self._reader.read(cell.row)
        if not documents:
            self.say(PurePath(row.path).name, f"It cannot be shown: {row.fault or 'no reader here knows its format'}.")
            return
        quoted = [each.text for each in cell.quotations]
        document, stretch = await anyio.to_thread.run_sync(_locate, documents, quoted, step)
        remarks = [f"Quotation {step % len(quoted) + 1} of {len(quoted)}."] if len(quoted) > 1 else []
        if quoted and stretch is None:
            remarks.append("The quotation is not in this document.")
        self.show(document, stretch, stretch, [" ".join(remarks)] if remarks else [])


def _subject(cell: Cell | None) -> object:
    return cell and (cell.key, cell.row.digests, cell.task_id, cell.is_completed, cell.is_denied)


def _locate(documents: Sequence[DocumentText], quoted: Sequence[str], step: int) -> tuple[DocumentText, Stretch | None]:
    """The words are looked for afresh, since the file may have changed after the cell was answered."""
    document, stretch = documents[step % len(documents)], None
    for each in documents if quoted else ():
        source = check_in(each, [quoted[step % len(quoted)]])[0].source
        if source:
            document, stretch = each, (source.start, source.end)
            break
    named = replace(document, name=document.file.name)
    named.prepare()
    return named, stretch
