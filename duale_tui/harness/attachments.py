"""The harness's own copies of attached files, in a folder for each Task."""

import filecmp
import itertools
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from duale_tui.documents.secrets import why_secret
from duale_tui.harness import problems
from duale_tui.harness.limits import MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS, MAX_IMAGE_BYTES, MAX_IMAGES, storable_text
from duale_tui.harness.tools.tool import AttachedFile
from duale_tui.sdk.errors import RefusedError, UsageError
from duale_tui.sdk.requests import TaskId, TaskRequest, check_task_id, is_task_id
from duale_tui.storage.database import storage_faults

IMAGE_KINDS = "PNG, JPEG, GIF or WebP"
UNSUPPORTED_IMAGE = "image/*"

_COPIES_REMEMBERED = 256
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    # HEIF and AVIF, TIFF, BMP, JPEG XL and JPEG 2000, Photoshop
    UNSUPPORTED_IMAGE: rb"....ftyp(?:hei|hev|mif|msf|avi)|II\*\0|MM\0\*|BM....\0{4}|\0{3}\x0c(?:JXL|jP )|8BPS\0",
}
_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".gif", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp", ".jxl"}


def _image_type(file: Path) -> str | None:
    """Return the media type that the file's bytes have, `UNSUPPORTED_IMAGE`, or None for a document."""
    with file.open("rb", buffering=0) as opened:
        start = opened.read(16)
    by_name = UNSUPPORTED_IMAGE if file.suffix.lower() in _IMAGE_SUFFIXES else None
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), by_name)


class AttachmentFolder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._thread = anyio.CapacityLimiter(1)
        self._just_copied: dict[Path, str | None] = {}
        """The last copies with their image types, so that a Task can start without looking at its folder again."""

    def file(self, task_id: TaskId, name: str) -> AttachedFile:
        return AttachedFile(f"attachments/{name}", self._folder(task_id) / name)

    async def check_file(self, file: Path) -> bool:
        """Return whether the file is an image, or raise `UsageError` if it cannot be attached."""
        return await anyio.to_thread.run_sync(_check_file, file, limiter=self._thread)

    async def image_types(self, files: Sequence[AttachedFile]) -> dict[AttachedFile, str]:
        """Return the media type of each of these that is an image."""

        def read() -> dict[AttachedFile, str | None]:
            with storage_faults(self._root):
                return {file: _image_type(file.path) for file in files if file.path.exists()}

        if all(file.path in self._just_copied for file in files):
            kinds = {file: self._just_copied.pop(file.path) for file in set(files)}
        else:
            kinds = await anyio.to_thread.run_sync(read, limiter=self._thread)
        return {file: kind for file, kind in kinds.items() if kind}

    async def copy_in(self, task_id: TaskId, file: Path) -> str:
        """Return the copy's name, which differs from the file's only if the Task has another of that name."""
        copy, kind = await anyio.to_thread.run_sync(_copy, file, self._folder(task_id), limiter=self._thread)
        self._just_copied[copy] = kind
        if len(self._just_copied) > _COPIES_REMEMBERED:
            del self._just_copied[next(iter(self._just_copied))]
        return copy.name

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
        folder = self._folder(request.task_id)
        uploaded = {copy.name for name in names if (copy := folder / name) in self._just_copied}
        if not uploaded.issuperset(names):
            uploaded = await anyio.to_thread.run_sync(_names, folder, limiter=self._thread)
        if missing := [name for name in names if name not in uploaded]:
            detail = f"The attachment {missing[0]!r} was not uploaded for this Task."
            raise RefusedError(problems.invalid_request(detail, "Attach the file again."))
        files = [self.file(request.task_id, name) for name in names]
        if len(files) > MAX_IMAGES and len(await self.image_types(files)) > MAX_IMAGES:
            raise RefusedError(too_many)
        return names

    async def erase(self, task_ids: Sequence[TaskId]) -> None:
        def remove() -> None:
            for task_id in filter(is_task_id, task_ids):
                with storage_faults(self._root), suppress(FileNotFoundError):
                    shutil.rmtree(self._folder(task_id))

        self._just_copied.clear()
        await anyio.to_thread.run_sync(remove, limiter=self._thread)

    def _folder(self, task_id: TaskId) -> Path:
        return self._root / check_task_id(task_id)


@contextmanager
def open_attachment_folder(data_dir: Path | None) -> Iterator[AttachmentFolder]:
    if data_dir is not None:
        yield AttachmentFolder(data_dir / "attachments")
        return
    with TemporaryDirectory(prefix="duale-tui-") as folder:
        yield AttachmentFolder(Path(folder))


def _check_file(file: Path) -> bool:
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"Cannot attach {file}: it is not a file. Attach files one by one.")
        image_type = _image_type(file)
    except OSError as error:
        raise UsageError(f"Cannot attach {file}: {error.strerror}. Check the path.") from error
    if reason := why_secret(file):
        raise UsageError(f"Cannot attach {file}: {reason}. Keys go to no model.")
    if status.st_size == 0:
        raise UsageError(f"Cannot attach {file}: it is empty. Choose another file.")
    kind, limit = ("an image", MAX_IMAGE_BYTES) if image_type else ("a document", MAX_ATTACHMENT_BYTES)
    if status.st_size > limit:
        raise UsageError(f"Cannot attach {file}: the limit for {kind} is {limit // 10**6} MB. Attach a smaller one.")
    if image_type == UNSUPPORTED_IMAGE:
        raise UsageError(f"Cannot attach {file}: its content is not a {IMAGE_KINDS} image. Save it as one of those.")
    return image_type is not None


def _copy(file: Path, folder: Path) -> tuple[Path, str | None]:
    """Return the copy and its image type."""
    name = Path(storable_text(file.name))
    copies = (folder / (name if n == 1 else name.with_stem(f"{name.stem}-{n}")) for n in itertools.count(1))
    with storage_faults(folder):
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        copy = next(copy for copy in copies if _copied_unless_taken(file, copy))
        return copy, _image_type(copy)


def _copied_unless_taken(file: Path, copy: Path) -> bool:
    """Return whether `copy` now has the file's bytes."""
    try:
        copy.touch(mode=0o600, exist_ok=False)
    except FileExistsError:
        return filecmp.cmp(file, copy, shallow=False)
    shutil.copyfile(file, copy)
    return True


def _names(folder: Path) -> set[str]:
    with storage_faults(folder):
        return {file.name for file in folder.iterdir()} if folder.exists() else set()
