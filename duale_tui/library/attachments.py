"""Attached files as documents. They are read from the Task's own copies, and never enter the folder's index."""

from collections.abc import Iterable
from pathlib import Path

import anyio

from duale_tui.harness.tools.tool import AttachedFile
from duale_tui.library.folder import stamp_of
from duale_tui.library.formats import UnreadableError
from duale_tui.library.index import Source
from duale_tui.library.reader import open_reader

REMEMBERED_FILES = 32


class Attachments:
    def __init__(self) -> None:
        # A long PDF takes seconds to read, and every Tool Call of its Task needs it.
        self._recent: dict[tuple[Path, str], str] = {}
        self._thread = anyio.CapacityLimiter(1)

    async def markdown(self, path: Path) -> str:
        """Return the file as Markdown, or raise `UnreadableError`."""
        try:
            key = path, stamp_of(await anyio.to_thread.run_sync(path.stat, limiter=self._thread))
        except OSError as error:
            raise UnreadableError(f"it cannot be opened ({error.strerror})") from error
        if (markdown := self._recent.pop(key, None)) is None:
            async with open_reader() as reader:
                markdown = await reader.read(path)
        self._recent[key] = markdown
        if len(self._recent) > REMEMBERED_FILES:
            del self._recent[next(iter(self._recent))]
        return markdown

    async def sources(self, files: Iterable[AttachedFile]) -> list[Source]:
        sources = []
        for file in files:
            try:
                sources.append(Source(file.document, "", await self.markdown(file.path)))
            except UnreadableError as error:
                sources.append(Source(file.document, "", fault=str(error)))
        return sources
