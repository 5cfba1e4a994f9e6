"""One file on its way into a Library: sent part by part, and waited for until Duale AI has read it."""

import hashlib
import stat
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import anyio
import httpx
from pydantic import Field, SecretStr

from duale_tui.documents.readers import Reader, UnreadableError
from duale_tui.documents.secrets import HOLDS_PRIVATE_KEY, holds_private_key, why_secret
from duale_tui.live.attempts import AttemptError, own_problem, retry, unreadable_reply
from duale_tui.live.session import Session
from duale_tui.sdk.errors import RefusedError, UsageError
from duale_tui.sdk.libraries import FAULTS_OF_THE_FILE, FileProgress, RemoteDocument, UploadStep
from duale_tui.sdk.record import Record

if TYPE_CHECKING:  # it is loaded only for a user who has Grants
    from duale_tui.library.library import Library

T = TypeVar("T")
OpenLibrary: TypeAlias = Callable[[], Awaitable["Library"]]

MAX_FILE_BYTES = 1 << 30
MAX_FILENAME = 500
INGESTION_PATIENCE = timedelta(minutes=30)
PART_PATIENCE_SECONDS = 300.0
_PART_TIMEOUT = httpx.Timeout(60, connect=10)
_CHUNK_BYTES = 256 << 10

_NEXT_STEPS = FAULTS_OF_THE_FILE | {
    "EXPIRED_UPLOAD": "The upload lapsed before it was read. Upload it again.",
    "HASH_MISMATCH": "Other bytes arrived than were announced. Close whatever writes to the file, and upload it again.",
    "SIZE_MISMATCH": "Another size arrived than was announced. Let the file finish saving, and upload it again.",
    "DOCUMENT_PROCESSING_FAILED": "Upload it again. If that fails too, report it to Duale AI.",
    "PROCESSING_TIMEOUT": "Reading it took too long. Split or simplify it, or upload it again later.",
    "LIBRARY_DELETED": "Choose another Library, and upload it there.",
    "LIBRARY_ACCESS_REVOKED": "Ask an administrator to restore library:write on this Library, then upload it again.",
}


class _Part(Record):
    part_number: int
    upload_url: SecretStr
    """Presigned: whoever holds it can replace the part."""
    offset: int = Field(ge=0)
    length: int = Field(ge=1)


class _Plan(Record):
    upload_id: str
    parts: list[_Part]


def with_next_step(document: RemoteDocument) -> RemoteDocument:
    """Return the document with a `failure` exactly if it has failed, and with our own advice in that."""
    if document.status != "failed":
        return document.model_copy(update={"failure": None})
    problem = document.failure or own_problem("INGESTION_FAILED", "Duale AI gave no reason.", "")
    advice = _NEXT_STEPS.get(problem.error_code, "Check that the file opens, and upload it again.")
    return document.model_copy(update={"failure": problem.model_copy(update={"advice": advice})})


@dataclass(frozen=True, slots=True)
class UploadGuard:
    """Keeps on this machine what no local Task would be given either: keys, and files that the Grants deny."""

    reader: Reader
    local_library: OpenLibrary | None = None
    """It opens the Library whose Grants hold, if there are any."""

    async def why_withheld(self, file: Path, *, is_attachment: bool) -> str:
        """Return the reason, worded to follow the file's name, or "" if it may be sent."""
        if self.local_library:
            library = await self.local_library()
            permits = library.permits_attaching if is_attachment else library.permits_file
            if not await permits(file):
                return "the Grants in config.toml do not allow it"
        reason = await anyio.to_thread.run_sync(partial(why_secret, file, whole=True), abandon_on_cancel=True)
        return reason or await self._why_text_is_secret(file)

    async def _why_text_is_secret(self, file: Path) -> str:
        """Most formats compress their text, so a key in it is not among the file's bytes."""
        try:
            document = await self.reader.read(file)
        except UnreadableError:  # Duale AI may know a format that has no reader here
            return ""
        except OSError as error:
            raise UsageError(f"Cannot upload {file}: its reader could not be started ({error.strerror}).") from None
        return HOLDS_PRIVATE_KEY if holds_private_key(document.text) else ""


class Upload:
    def __init__(self, session: Session, file: Path, name: str, report: Callable[[FileProgress], None]) -> None:
        self.name, self.size, self.digest = name, 0, ""
        self._session, self._clock, self._file, self._on_progress = session, session.clock, file, report
        self._thread = anyio.CapacityLimiter(1)
        self._progress: FileProgress | None = None

    async def measure(self) -> None:
        """Set `size` and `digest`, or raise `UsageError` for a file that the service would refuse."""
        self.size, self.digest = await self._on_disk(self._measure)

    async def send(self, library_id: str, tags: dict[str, str] | None = None) -> RemoteDocument:
        self._report(UploadStep.UPLOADING, 0)
        plan = await self._session.library_request(
            _Plan, "POST", ["document-uploads"], "library:upload on the Tenant", {"size_bytes": self.size}
        )
        parts = []
        for part in sorted(plan.parts, key=lambda part: part.part_number):
            etag = await retry(partial(self._put, part), self._clock, PART_PATIENCE_SECONDS)
            parts.append({"part_number": part.part_number, "etag": etag})
        body: dict[str, Any] = {
            "upload_id": plan.upload_id,
            "filename": self.name,
            "content_sha256": self.digest,
            "size_bytes": self.size,
            "parts": parts,
        } | ({"tags": tags} if tags else {})
        return await self._session.library_request(
            RemoteDocument, "POST", [library_id, "documents"], "library:write", body
        )

    async def wait_until_read(self, library_id: str, document: RemoteDocument) -> None:
        """Return once the document is ready, or raise `RefusedError` with why it failed."""
        give_up, wait = self._clock.now() + INGESTION_PATIENCE, 0.0
        route = [library_id, "documents", document.document_id]
        while not document.is_settled:
            self._report(UploadStep.INGESTING, document.progress_pct)
            if self._clock.now() >= give_up:
                detail = f"Duale AI had not read it after {INGESTION_PATIENCE.seconds // 60} minutes."
                raise RefusedError(own_problem("INGESTION_TOO_SLOW", detail, "Try again later, or split the file."))
            await self._clock.sleep(wait)
            wait = min(wait * 2 or 0.1, 2)
            document = await self._session.library_request(RemoteDocument, "GET", route, "library:read")
        problem = with_next_step(document).failure
        if problem:
            raise RefusedError(problem)

    async def _put(self, part: _Part) -> str:
        try:
            request = httpx.Request(
                "PUT",
                part.upload_url.get_secret_value(),
                headers={"Content-Length": str(part.length)},
                content=self._chunks(part),
            )
        except httpx.InvalidURL:
            raise unreadable_reply("a plan for an upload") from None
        if request.url.scheme != "https" or part.offset + part.length > self.size:
            raise unreadable_reply("a plan for uploading this file over HTTPS")
        response = await self._session.network.send(request, _PART_TIMEOUT)
        etag = response.headers.get("etag")
        if response.is_success and etag:
            return str(etag)
        # The body is left out, since object stores quote the signature in it.
        status = response.status_code
        why = "its address may have expired" if status == 403 else "it gave no receipt"
        detail = f"The file store answered HTTP {status} to part {part.part_number}: {why}."
        problem = own_problem("UPLOAD_FAILED", detail, "Try again.")
        raise AttemptError(problem, retryable=status >= 500 or status in (408, 429))

    async def _chunks(self, part: _Part) -> AsyncIterator[bytes]:
        end = part.offset + part.length
        for offset in range(part.offset, end, _CHUNK_BYTES):
            length = min(_CHUNK_BYTES, end - offset)
            yield await self._on_disk(partial(self._read, offset, length))
            self._report(UploadStep.UPLOADING, (offset + length) * 100 // self.size)

    def _report(self, step: UploadStep, percent: int | None) -> None:
        progress = FileProgress(self.name, step, percent)
        if progress != self._progress:
            self._progress = progress
            self._on_progress(progress)

    async def _on_disk(self, job: Callable[[], T]) -> T:
        try:
            return await anyio.to_thread.run_sync(job, limiter=self._thread, abandon_on_cancel=True)
        except OSError as error:
            raise UsageError(f"Cannot upload {self._file}: {error.strerror}.") from None

    def _measure(self) -> tuple[int, str]:
        found = self._file.stat()
        if not stat.S_ISREG(found.st_mode):
            raise UsageError(f"Cannot upload {self._file}: it is not a file.")
        if not found.st_size:
            raise UsageError(f"Cannot upload {self._file}: it is empty.")
        if found.st_size > MAX_FILE_BYTES:
            raise UsageError(f"Cannot upload {self._file}: it is over {MAX_FILE_BYTES >> 30} GiB. Split it.")
        if len(self.name) > MAX_FILENAME:
            raise UsageError(f"Cannot upload {self._file}: its name is over {MAX_FILENAME} characters. Shorten it.")
        with self._file.open("rb") as content:
            return found.st_size, hashlib.file_digest(content, "sha256").hexdigest()

    def _read(self, offset: int, length: int) -> bytes:
        with self._file.open("rb") as content:
            content.seek(offset)
            chunk = content.read(length)
            if len(chunk) < length:
                raise UsageError(f"Cannot upload {self._file}: it changed during the upload. Try again.")
            return chunk
