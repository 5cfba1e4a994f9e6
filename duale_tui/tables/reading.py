"""Reading a row's files on this machine: whether a Task may be given them, and whether its quotations are in them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import anyio

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.readers import UnreadableError, is_supported
from duale_tui.library.checking import check_in
from duale_tui.library.library import Library
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.events import Quotation
from duale_tui.sdk.origin import Origin
from duale_tui.tables.model import DENIED, Definition, Row, RowFile
from duale_tui.tables.rows import looked_at_again
from duale_tui.text.cleaning import well_formed
from duale_tui.workspace.workspace import Workspace


class ReadRow(NamedTuple):
    row: Row
    """As it is now, with a fault for each file that no Task can be given."""
    documents: Sequence[DocumentText]
    unread: tuple[str, ...]
    """What a Task would not get to see."""


class RowReader:
    def __init__(self, workspace: Workspace, definition: Definition) -> None:
        self._workspace = workspace
        self._is_remote = capabilities_of(definition.origin).runs_remotely
        self._origin = definition.origin
        if self._is_remote:
            self._origin = definition.local_origin or Origin(backend="mock")

    async def under_grants(self, rows: Iterable[Row]) -> list[Row]:
        """Return the rows with each file marked as denied, or no longer so."""
        library = await self._library()
        judged = []
        for row in rows:
            files = [await _under_grants(library, file) for file in row.files]
            judged.append(row._replace(files=tuple(files)))
        return judged

    async def read(self, row: Row) -> ReadRow:
        library = await self._library()
        files, documents, unread = [], [], []
        for known in row.files:
            file = known if known.is_skipped else await anyio.to_thread.run_sync(looked_at_again, known)
            file = await _under_grants(library, file)
            path = Path(file.path)
            try:
                # Duale AI may know a format that has no reader here, and it refuses a file before any Task starts.
                if not file.fault and (is_supported(path.name) or not self._is_remote):
                    documents.append(await library.read_file(path))
                    unread += [] if self._is_remote else [_about(row, path, part) for part in documents[-1].unread]
            except UnreadableError as error:
                file = file._replace(fault=str(error))
            if file.fault:
                unread.append(_about(row, path, file.fault))
            files.append(file)
        return ReadRow(row._replace(files=tuple(files)), documents, tuple(unread))

    async def check(self, row: Row, digests: tuple[str, ...], texts: Sequence[str]) -> list[Quotation] | None:
        """Look for quotations in the files with these digests. Return None if they are no longer there to read."""
        read = await self.read(row)
        if read.row.differs_from(digests) or len(read.documents) != len(digests):
            return None
        by_document = [await anyio.to_thread.run_sync(check_in, document, texts) for document in read.documents]
        return [next((each for each in found if each.source), found[0]) for found in zip(*by_document, strict=True)]

    async def _library(self) -> Library:
        return await self._workspace.backends.library(self._origin)


async def _under_grants(library: Library, file: RowFile) -> RowFile:
    if not await library.permits_attaching(Path(file.path)):
        return file._replace(fault=DENIED)
    return file._replace(fault="") if file.fault == DENIED and not file.is_skipped else file


def _about(row: Row, file: Path, fault: str) -> str:
    return f"{well_formed(file.name)}: {fault}" if len(row.files) > 1 else fault
