"""One attachment: put into the Task's own Library, part by part, and waited for until it can be read."""

import hashlib
import stat
from collections.abc import AsyncIterator, Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import anyio
import httpx
from pydantic import Field, SecretStr, ValidationError

from duale_tui.live.bodies import portable
from duale_tui.live.retries import persist
from duale_tui.live.session import LIBRARIES, Call, Session
from duale_tui.live.trouble import TroubleError, own_problem, unreadable_reply
from duale_tui.sdk.backend import Progress
from duale_tui.sdk.errors import ProblemError, RefusedError, UsageError
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.record import Record
from duale_tui.sdk.requests import Attachment, TaskId

T = TypeVar("T")
R = TypeVar("R", bound=Record)

MAX_ATTACHMENT_BYTES = 1 << 30
INGESTION_PATIENCE = timedelta(minutes=30)
PART_PATIENCE_SECONDS = 300.0
_PART_TIMEOUT = httpx.Timeout(60, connect=10)
_CHUNK_BYTES = 256 << 10


class _Library(Record):
    id: str


class _Part(Record):
    part_number: int
    upload_url: SecretStr
    """Presigned: whoever holds it can replace the part."""
    offset: int = Field(ge=0)
    length: int = Field(ge=1)


class _Plan(Record):
    upload_id: str
    parts: list[_Part]


class _Document(Record):
    document_id: str
    status: str
    progress_pct: int | None = None
    failure: Problem | None = None


class Upload:
    def __init__(self, session: Session, file: Path, progress: Progress) -> None:
        self._session, self._clock, self._file, self._progress = session, session.clock, file, progress
        self._name: str = portable(file.name)
        self._thread = anyio.CapacityLimiter(1)
        self._last_report = ""

    async def attach_to(self, task_id: TaskId) -> Attachment:
        self._report("Uploading", 0)
        size, digest = await self._on_disk(self._measure)
        try:
            document = await self._store(task_id, size, digest)
        except ProblemError as error:
            # Even if a reply was lost, the Task itself was certainly not sent.
            detail = f"{self._name} was not attached. {error.problem.detail}"
            raise RefusedError(error.problem.model_copy(update={"detail": detail})) from None
        return Attachment(key=document.document_id, filename=self._name, description="")

    async def _store(self, task_id: TaskId, size: int, digest: str) -> _Document:
        tenant = "/v1/hpke/tenants/" + quote(await persist(self._session.tenant_id, self._clock), safe="")
        agent_id = await persist(self._session.agent_id, self._clock)
        library = await self._ask(_Library, tenant, "library:write", {"path": f"agent/{agent_id}/task/{task_id}"})
        plan = await self._ask(_Plan, f"{tenant}/document-uploads", "library:upload", {"size_bytes": size})
        parts = []
        for part in sorted(plan.parts, key=lambda part: part.part_number):
            etag = await persist(partial(self._put, part, size), self._clock, PART_PATIENCE_SECONDS)
            parts.append({"part_number": part.part_number, "etag": etag})
        documents = f"{tenant}/{quote(library.id, safe='')}/documents"
        body = {"upload_id": plan.upload_id, "filename": self._name, "content_sha256": digest, "size_bytes": size}
        document = await self._ask(_Document, documents, "library:write", body | {"parts": parts})
        return await self._ingested(document, f"{documents}/{quote(document.document_id, safe='')}")

    async def _put(self, part: _Part, size: int) -> str:
        try:
            request = httpx.Request(
                "PUT",
                part.upload_url.get_secret_value(),
                headers={"Content-Length": str(part.length)},
                content=self._chunks(part, size),
            )
        except httpx.InvalidURL:
            raise unreadable_reply("a plan for an upload") from None
        if request.url.scheme != "https" or part.offset + part.length > size:
            raise unreadable_reply("a plan for uploading this file over HTTPS")
        response = await self._session.network.send(request, _PART_TIMEOUT)
        if response.is_success and (etag := response.headers.get("etag")):
            return str(etag)
        # The body is left out, since object stores quote the signature in it.
        status = response.status_code
        why = "its address may have expired" if status == 403 else "it gave no receipt"
        detail = f"The file store answered HTTP {status} to part {part.part_number}: {why}."
        problem = own_problem("UPLOAD_FAILED", detail, "Send the Task again.")
        raise TroubleError(problem, retry=status >= 500 or status in (408, 429))

    async def _chunks(self, part: _Part, size: int) -> AsyncIterator[bytes]:
        end = part.offset + part.length
        for offset in range(part.offset, end, _CHUNK_BYTES):
            length = min(_CHUNK_BYTES, end - offset)
            yield await self._on_disk(partial(self._read, offset, length))
            self._report("Uploading", (offset + length) * 100 // size)

    async def _ingested(self, document: _Document, path: str) -> _Document:
        give_up, wait = self._clock.now() + INGESTION_PATIENCE, 0.0
        while document.status not in ("ready", "failed"):
            self._report("Ingesting", document.progress_pct)
            if self._clock.now() >= give_up:
                detail = f"Duale AI had not read it after {INGESTION_PATIENCE.seconds // 60} minutes."
                raise RefusedError(own_problem("INGESTION_TOO_SLOW", detail, "Try again later, or split the file."))
            await self._clock.sleep(wait)
            wait = min(wait * 2 or 0.1, 2)
            document = await self._ask(_Document, path, "library:read")
        if document.status == "failed":
            advice = "Correct the file or attach another, and send the Task again."
            problem = document.failure or own_problem("INGESTION_FAILED", "Duale AI gave no reason.", advice)
            raise RefusedError(problem.model_copy(update={"advice": advice}))
        return document

    async def _ask(self, reply: type[R], path: str, permission: str, body: dict[str, Any] | None = None) -> R:
        async def attempt() -> R:
            call = Call("POST" if body else "GET", path, permission, body, LIBRARIES)
            try:
                return reply.model_validate_json(await self._session.send(call))
            except ValidationError:
                raise unreadable_reply("what the Library service sends") from None

        return await persist(attempt, self._clock)

    def _report(self, step: str, percent: int | None) -> None:
        line = f"{step} {self._name}" + ("" if percent is None else f", {percent}%")
        if line != self._last_report:
            self._last_report = line
            self._progress(line)

    async def _on_disk(self, job: Callable[[], T]) -> T:
        try:
            return await anyio.to_thread.run_sync(job, limiter=self._thread, abandon_on_cancel=True)
        except OSError as error:
            raise UsageError(f"Cannot attach {self._file}: {error.strerror}. Check the path.") from None

    def _measure(self) -> tuple[int, str]:
        found = self._file.stat()
        if not stat.S_ISREG(found.st_mode):
            raise UsageError(f"Cannot attach {self._file}: it is not a file. Name one file.")
        if not found.st_size:
            raise UsageError(f"Cannot attach {self._file}: it is empty.")
        if found.st_size > MAX_ATTACHMENT_BYTES:
            raise UsageError(f"Cannot attach {self._file}: it is over {MAX_ATTACHMENT_BYTES >> 30} GiB. Split it.")
        with self._file.open("rb") as content:
            return found.st_size, hashlib.file_digest(content, "sha256").hexdigest()

    def _read(self, offset: int, length: int) -> bytes:
        with self._file.open("rb") as content:
            content.seek(offset)
            if len(chunk := content.read(length)) < length:
                raise UsageError(f"Cannot attach {self._file}: it changed during the upload. Send the Task again.")
            return chunk
