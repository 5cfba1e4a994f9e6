"""The files attached to Tasks. Each Task is a holder in the document store, under its Task ID."""

import os
import re
import shutil
import stat
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from duale_tui.documents.secrets import why_secret
from duale_tui.documents.store import DocumentStore, StoredFile, open_store
from duale_tui.harness import problems
from duale_tui.harness.limits import MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS, MAX_IMAGE_BYTES, MAX_IMAGES
from duale_tui.library.library import PREFIX, AttachedFile
from duale_tui.sdk.errors import RefusedError, UsageError
from duale_tui.sdk.requests import TaskId, TaskRequest, check_task_id
from duale_tui.storage.database import storage_faults
from duale_tui.text.cleaning import well_formed

IMAGE_KINDS = "PNG, JPEG, GIF or WebP"
UNSUPPORTED_IMAGE = "image/*"

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    # HEIF and AVIF, TIFF, BMP, JPEG XL and JPEG 2000, Photoshop
    UNSUPPORTED_IMAGE: rb"....ftyp(?:hei|hev|mif|msf|avi)|II\*\0|MM\0\*|BM....\0{4}|\0{3}\x0c(?:JXL|jP )|8BPS\0",
}
_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".gif", ".webp", ".heic", ".heif", ".avif", ".jxl"}
_SCAN_SUFFIXES = {".tif", ".tiff", ".bmp"}
"""No model takes these, but OCR reads them, so they are documents."""


def _image_type(file: Path) -> str | None:
    """Return the media type that the file's bytes have, `UNSUPPORTED_IMAGE`, or None for a document."""
    with file.open("rb", buffering=0) as opened:
        start = opened.read(16)
    by_name = UNSUPPORTED_IMAGE if file.suffix.lower() in _IMAGE_SUFFIXES else None
    kind = next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), by_name)
    return None if kind == UNSUPPORTED_IMAGE and file.suffix.lower() in _SCAN_SUFFIXES else kind


class Attachments:
    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        self._thread = anyio.CapacityLimiter(1)

    async def check_file(self, file: Path) -> bool:
        """Return whether the file is an image, or raise `UsageError` if it cannot be attached."""
        return await anyio.to_thread.run_sync(_check_file, file, limiter=self._thread)

    async def add(self, task_id: TaskId, file: Path) -> StoredFile:
        try:
            return await self._store.add(check_task_id(task_id), well_formed(file.name), file)
        except OSError as error:
            raise UsageError(f"Cannot attach {file}: {error.strerror}. Check the path.") from error

    async def files(self, task_id: TaskId, names: Sequence[str]) -> list[AttachedFile]:
        """One that the store has lost gets a path with nothing there, so that reading it says so."""
        stored = await self._store.files_of(task_id) if names else {}
        lost = self._store.folder / "lost"
        return [AttachedFile(PREFIX + name, stored[name].path if name in stored else lost) for name in names]

    async def image_types(self, files: Sequence[AttachedFile]) -> dict[AttachedFile, str]:
        """Return the media type of each of these that is an image."""

        def read() -> dict[AttachedFile, str | None]:
            with storage_faults(self._store.folder):
                return {file: _image_type(file.path) for file in files if file.path.exists()}

        kinds = await anyio.to_thread.run_sync(read, limiter=self._thread) if files else {}
        return {file: kind for file, kind in kinds.items() if kind}

    async def names_in(self, request: TaskRequest) -> tuple[str, ...]:
        """Return the names of a request's attachments, or raise `RefusedError`."""
        names = tuple(dict.fromkeys(attachment.key for attachment in request.attachments or ()))
        if not names:
            return names
        too_many = problems.invalid_request(
            f"A Task takes at most {MAX_ATTACHMENTS} attachments, and {MAX_IMAGES} images among them.",
            "Attach fewer, or put documents in the Library.",
        )
        if len(names) > MAX_ATTACHMENTS:
            raise RefusedError(too_many)
        uploaded = await self._store.files_of(request.task_id)
        missing = [name for name in names if name not in uploaded]
        if missing:
            detail = f"The attachment {missing[0]!r} was not uploaded for this Task."
            raise RefusedError(problems.invalid_request(detail, "Attach the file again."))
        if len(names) > MAX_IMAGES:
            images = await self.image_types(await self.files(request.task_id, names))
            if len(images) > MAX_IMAGES:
                raise RefusedError(too_many)
        return names

    async def erase(self, task_ids: Sequence[TaskId]) -> None:
        await self._store.release(task_ids)


@asynccontextmanager
async def open_attachments(data_dir: Path | None) -> AsyncIterator[Attachments]:
    async with open_store(data_dir) as store:
        if data_dir and os.access(data_dir / "attachments", os.W_OK):
            await _move_into_store(data_dir / "attachments", store)
        yield Attachments(store)


async def _move_into_store(old_folder: Path, store: DocumentStore) -> None:
    """Formats 1 and 2 gave each Task a folder of copies. This can be cut short, or run by two processes at once."""
    for file in await anyio.to_thread.run_sync(lambda: sorted(old_folder.glob("*/*"))):
        with storage_faults(file), suppress(FileNotFoundError):
            await store.add(file.parent.name, file.name, file)
            file.unlink()  # at once, so that the move needs little room on the disk
    await anyio.to_thread.run_sync(shutil.rmtree, old_folder, True)


def _check_file(file: Path) -> bool:
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"Cannot attach {file}: it is not a file. Attach files one by one.")
        image_type = _image_type(file)
    except OSError as error:
        raise UsageError(f"Cannot attach {file}: {error.strerror}. Check the path.") from error
    reason = why_secret(file)
    if reason:
        raise UsageError(f"Cannot attach {file}: {reason}. Keys go to no model.")
    if status.st_size == 0:
        raise UsageError(f"Cannot attach {file}: it is empty. Choose another file.")
    kind, limit = ("an image", MAX_IMAGE_BYTES) if image_type else ("a document", MAX_ATTACHMENT_BYTES)
    if status.st_size > limit:
        raise UsageError(f"Cannot attach {file}: the limit for {kind} is {limit // 10**6} MB. Attach a smaller one.")
    if image_type == UNSUPPORTED_IMAGE:
        raise UsageError(f"Cannot attach {file}: its content is not a {IMAGE_KINDS} image. Save it as one of those.")
    return image_type is not None
