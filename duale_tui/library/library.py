"""A folder of documents, offered to Tasks as three Tools."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from duale_tui.harness.tools.library import LibraryTools
from duale_tui.harness.tools.tool import Tool
from duale_tui.library.attachments import Attachments
from duale_tui.library.formats import UnreadableError
from duale_tui.library.grants import Grants
from duale_tui.library.indexer import Indexer
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.clock import Clock, SystemClock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import UsageError

SAMPLE = Path(__file__).parent / "sample"
MOST_SKIPPED_FINDINGS = 50

_EVERYTHING = Grants()


class Library:
    def __init__(self, name: str, indexer: Indexer, grants: Grants, clock: Clock) -> None:
        self._name, self._indexer, self._grants, self._clock = name, indexer, grants, clock
        self._attachments = Attachments()

    @property
    def skipped(self) -> Sequence[tuple[str, str]]:
        """The name of each file that was left out, and the reason."""
        return sorted(self._indexer.skipped.items())

    def summary(self) -> str:
        return ", ".join([f"Library: {self._name}", *self._state()])

    def permits(self, document: str) -> bool:
        return self._grants.permits(document)

    def start_indexing(self) -> None:
        self._indexer.refresh()

    async def tools(self) -> Sequence[Tool]:
        return LibraryTools(self._indexer, self._attachments, self._grants, self._clock).offered()

    async def check(self) -> list[Finding]:
        self._indexer.refresh()
        await self._indexer.settled()
        if self._indexer.fault:
            return [Finding("Library", False, self._indexer.fault)]
        detail = ", ".join([self._name, *self._state()])
        if not self._indexer.documents:
            detail += ". Choose another folder with --library, or check the Grants."
        skipped = [f"Skipped {name}: {reason}." for name, reason in self.skipped]
        if len(skipped) > MOST_SKIPPED_FINDINGS:
            skipped[MOST_SKIPPED_FINDINGS:] = [f"Skipped {len(skipped) - MOST_SKIPPED_FINDINGS:,} more."]
        # Most folders hold a picture or two, so a skipped file is worth knowing of and is no failure.
        return [
            Finding("Library", bool(self._indexer.documents), detail),
            *(Finding("Library", True, line) for line in skipped),
        ]

    async def check_attachment(self, path: Path) -> None:
        """Raise `UsageError` if a Task could not read the file as a document."""
        try:
            await self._attachments.markdown(path)
        except UnreadableError as error:
            raise UsageError(
                f"Cannot attach {path.name}: {error}. Attach UTF-8 text, or a PDF or DOCX with no password."
            ) from None

    def _state(self) -> list[str]:
        indexer = self._indexer
        if indexer.progress:
            state = "indexing {:,}/{:,}".format(*indexer.progress)
        elif indexer.fault:
            return ["cannot be indexed"]
        elif not indexer.passes_ended:
            return ["indexing"] if indexer.is_busy else []
        else:
            state = f"{len(indexer.documents):,} document{'' if len(indexer.documents) == 1 else 's'}"
        return [state, f"{len(indexer.skipped):,} skipped"] if indexer.skipped else [state]


@asynccontextmanager
async def open_library(
    folder: Path | None, *, data_dir: Path | None, grants: Grants = _EVERYTHING, clock: Clock | None = None
) -> AsyncIterator[Library]:
    """Open `folder`, or the sample if it is None. Nothing is indexed until it is needed or asked for."""
    root = _existing(folder or SAMPLE)
    indexer = Indexer(root, data_dir if folder else None, grants)
    async with background_tasks() as tasks:
        tasks.start_soon(indexer.run)
        yield Library(root.name or str(root), indexer, grants, clock or SystemClock())


def _existing(folder: Path) -> Path:
    try:
        next(folder.iterdir(), None)
    except OSError as error:
        causes = {FileNotFoundError: "does not exist", NotADirectoryError: "is not a folder"}
        cause = causes.get(type(error), f"cannot be opened ({error.strerror})")
        raise UsageError(f"The Library {folder} {cause}. Give --library a folder of documents.") from None
    return folder.resolve()
