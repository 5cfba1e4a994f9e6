"""Libraries on Duale AI, which give live Tasks a lasting set of documents. The fields are those of the wire."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Protocol

from pydantic import AwareDatetime, Field

from duale_tui.sdk.errors import RefusedError
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.record import Record
from duale_tui.text.cleaning import one_line

RESTORABLE = "Duale AI can restore a deleted document for 30 days; this application cannot."
FAULTS_OF_THE_FILE = {
    "FORMAT_UNSUPPORTED": "Save it in another format, such as PDF or plain text, and upload that.",
    "CORRUPT_DOCUMENT": "Check that it opens, save a fresh copy, and upload that.",
    "DOCUMENT_TOO_LARGE": "Split it into smaller files, and upload those.",
    "ENCRYPTED_DOCUMENT": "Save a copy without the password, and upload that.",
    "EXTRACTION_FAILED": "Export it again with text that can be selected, and upload that.",
    "MALWARE_DETECTED": "Do not open or upload it. Have it checked, and get a clean copy.",
}
"""The next step for each ingestion failure that the same bytes would meet again."""


class DashboardOnlyError(RefusedError):
    """The token may not delete a whole Library, though it may be able to delete the documents in it."""


class RemoteLibrary(Record):
    id: str
    path: str
    """Grants name it, but two Libraries can have the same one."""
    tags: dict[str, Any] = Field(default_factory=dict)
    created_at: AwareDatetime | None = None
    updated_at: AwareDatetime | None = None
    deleted_at: AwareDatetime | None = None


class RemoteDocument(Record):
    document_id: str
    status: str
    """`queued`, `processing`, `ready` or `failed`."""
    filename: str = ""
    description: str | None = None
    size_bytes: int | None = None
    page_count: int | None = None
    created_at: AwareDatetime | None = None
    deleted_at: AwareDatetime | None = None
    progress_pct: int | None = None
    failure: Problem | None = None
    """Set, with its next step, whenever the status is `failed`."""
    tags: dict[str, Any] = Field(default_factory=dict)

    @property
    def is_settled(self) -> bool:
        return self.status in ("ready", "failed")

    @property
    def label(self) -> str:
        """Its status with a symbol, such as "● Processing 40%"."""
        symbol = {"queued": "○", "ready": "✓", "failed": "✗"}.get(self.status, "●")
        percent = "" if self.is_settled or self.progress_pct is None else f" {self.progress_pct}%"
        return f"{symbol} {one_line(self.status, 12).capitalize()}{percent}"


class UploadStep(StrEnum):
    WAITING = "Waiting"
    UPLOADING = "Uploading"
    INGESTING = "Ingesting"
    ADDED = "Added"
    REPLACED = "Replaced"
    UNCHANGED = "Unchanged"
    SKIPPED = "Skipped"
    FAILED = "Failed"


_SYMBOLS = {UploadStep.WAITING: "○", UploadStep.UNCHANGED: "·", UploadStep.SKIPPED: "⊘", UploadStep.FAILED: "✗"}


@dataclass(frozen=True, slots=True)
class FileProgress:
    """How far one file has come on its way into a Library."""

    name: str
    step: UploadStep
    percent: int | None = None
    note: str = ""

    @property
    def is_final(self) -> bool:
        return self.step not in (UploadStep.WAITING, UploadStep.UPLOADING, UploadStep.INGESTING)

    @property
    def label(self) -> str:
        symbol = _SYMBOLS.get(self.step, "✓" if self.is_final else "●")
        return f"{symbol} {self.step}" + ("" if self.percent is None else f" {self.percent}%")

    def __str__(self) -> str:
        return f"{self.step} {self.name}" + ("" if self.percent is None else f", {self.percent}%")


def upload_summary(files: Iterable[FileProgress]) -> str:
    """Return "3 added, 1 failed, 2 not finished." and the like."""
    counts = Counter(file.step.lower() if file.is_final else "not finished" for file in files)
    order = [*(step.lower() for step in UploadStep), "not finished"]
    return ", ".join(f"{counts[word]:,} {word}" for word in order if counts[word]) + "."


class RemoteLibraries(Protocol):
    """A request that fails raises `ProblemError`. A name or a file that cannot be used raises `UsageError`."""

    async def libraries(self) -> list[RemoteLibrary]:
        """Return those that the token may see, newest first, with those that hold one Task's attachments last."""

    async def find(self, name: str) -> RemoteLibrary:
        """Return the one Library that has this path or ID."""

    async def documents(self, library: RemoteLibrary) -> list[RemoteDocument]:
        """Return all its documents, by name."""

    async def add(self, name: str, sources: Sequence[Path], report: Callable[[FileProgress], None]) -> RemoteLibrary:
        """Upload what is new or changed in these files and folders, to the Library with this path or ID.

        The Library is made if there is none. A file that fails is reported, and the others go on.
        """

    async def delete(self, library: RemoteLibrary) -> None:
        """Raises `DashboardOnlyError` for an API token."""

    async def delete_document(self, library: RemoteLibrary, document: RemoteDocument) -> None: ...
