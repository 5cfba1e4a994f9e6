"""The document beside the grid, open at what the cursor's cell quotes, or else at the passage nearest to that."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

import anyio

from duale_tui.documents.passages import DocumentText
from duale_tui.library.checking import check_in
from duale_tui.library.index import search_unindexed
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import DualeError
from duale_tui.tables.cell import Cell
from duale_tui.tables.reading import RowReader
from duale_tui.tables.values import as_text
from duale_tui.ui.documents.viewer import Stretch, Viewer
from duale_tui.ui.input.intents import in_background


class _Place(NamedTuple):
    document: DocumentText
    passage: Stretch | None = None
    quoted: Stretch | None = None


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
        place = await anyio.to_thread.run_sync(_locate, documents, cell, step)
        count = len(cell.quotations)
        remarks = [f"Quotation {step % count + 1} of {count}."] if count > 1 else []
        if count and place.quoted is None:
            remarks.append("The quotation is not in this document.")
        if place.passage and place.quoted is None:
            remarks.append(f"This passage is nearest to {'it' if count else 'the question'}.")
        self.show(place.document, place.passage, place.quoted, [" ".join(remarks)])


def _subject(cell: Cell | None) -> object:
    return cell and (cell.key, cell.row.digests, cell.task_id, cell.is_completed, cell.is_denied)


def _locate(documents: Sequence[DocumentText], cell: Cell, step: int) -> _Place:
    """The words are looked for afresh, since the file may have changed after the cell was answered."""
    if cell.quotations:
        words = cell.quotations[step % len(cell.quotations)].text
        place = _quoted_in(documents, words) or _nearest(documents, words)
    else:
        value = "" if cell.value is None else as_text(cell.value)
        place = _nearest([documents[step % len(documents)]], f"{cell.column.question} {value}")
    named = replace(place.document, name=place.document.file.name)
    named.prepare()
    return place._replace(document=named)


def _quoted_in(documents: Sequence[DocumentText], words: str) -> _Place | None:
    for document in documents:
        source = check_in(document, [words])[0].source
        if source:
            stretch = source.start, source.end
            return _Place(document, stretch, stretch)
    return None


def _nearest(documents: Sequence[DocumentText], words: str) -> _Place:
    by_path = {str(document.file): replace(document, name=str(document.file)) for document in documents}
    found = search_unindexed([*by_path.values()], words, 1)
    if not found:
        return _Place(documents[0])
    source = found[0].source
    return _Place(by_path[source.document], (source.start, source.end))
