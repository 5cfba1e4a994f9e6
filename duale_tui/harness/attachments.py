"""The harness's own copies of attached files, in a folder for each Task."""

import filecmp
import itertools
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from duale_tui.harness import problems
from duale_tui.harness.limits import MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS, MAX_IMAGE_BYTES, MAX_IMAGES
from duale_tui.harness.storable import storable_text
from duale_tui.harness.tools.tool import AttachedFile
from duale_tui.sdk.errors import RefusedError, UsageError
from duale_tui.sdk.requests import TaskId, TaskRequest, check_task_id, is_task_id
from duale_tui.storage.database import storage_faults

_IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}


def image_type(file: Path) -> str | None:
    """Return the media type, or None for a document."""
    return _IMAGE_TYPES.get(file.suffix.lower())


class AttachmentFolder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._thread = anyio.CapacityLimiter(1)

    def file(self, task_id: TaskId, name: str) -> AttachedFile:
        return AttachedFile(f"attachments/{name}", self._folder(task_id) / name)

    async def check_file(self, file: Path) -> None:
        await anyio.to_thread.run_sync(_check_file, file, limiter=self._thread)

    async def copy_in(self, task_id: TaskId, file: Path) -> str:
        """Return the copy's name, which differs from the file's only if the Task has another of that name."""
        return await anyio.to_thread.run_sync(_copy, file, self._folder(task_id), limiter=self._thread)

    async def names_in(self, request: TaskRequest) -> tuple[str, ...]:
        """Return the names of a request's attachments, or raise `RefusedError`."""
        names = tuple(dict.fromkeys(attachment.key for attachment in request.attachments or ()))
        if not names:
            return names
        if len(names) > MAX_ATTACHMENTS or sum(bool(image_type(Path(name))) for name in names) > MAX_IMAGES:
            detail = f"A Task takes at most {MAX_ATTACHMENTS} attachments, and {MAX_IMAGES} images among them."
            raise RefusedError(problems.invalid_request(detail, "Attach fewer, or put documents in the Library."))
        uploaded = await anyio.to_thread.run_sync(_names, self._folder(request.task_id), limiter=self._thread)
        if missing := [name for name in names if name not in uploaded]:
            detail = f"The attachment {missing[0]!r} was not uploaded for this Task."
            raise RefusedError(problems.invalid_request(detail, "Attach the file again."))
        return names

    async def erase(self, task_ids: Sequence[TaskId]) -> None:
        def remove() -> None:
            for task_id in filter(is_task_id, task_ids):
                with storage_faults(self._root), suppress(FileNotFoundError):
                    shutil.rmtree(self._folder(task_id))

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


def _check_file(file: Path) -> None:
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"Cannot attach {file}: it is not a file. Attach files one by one.")
        file.open("rb").close()
    except OSError as error:
        raise UsageError(f"Cannot attach {file}: {error.strerror}. Check the path.") from error
    if status.st_size == 0:
        raise UsageError(f"Cannot attach {file}: it is empty. Choose another file.")
    kind, limit = ("an image", MAX_IMAGE_BYTES) if image_type(file) else ("a document", MAX_ATTACHMENT_BYTES)
    if status.st_size > limit:
        raise UsageError(f"Cannot attach {file}: the limit for {kind} is {limit // 10**6} MB. Attach a smaller one.")


def _copy(file: Path, folder: Path) -> str:
    name = Path(storable_text(file.name))
    copies = (folder / (name if n == 1 else name.with_stem(f"{name.stem}-{n}")) for n in itertools.count(1))
    with storage_faults(folder):
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        copy = next(copy for copy in copies if not copy.exists() or filecmp.cmp(file, copy, shallow=False))
        if not copy.exists():
            copy.touch(mode=0o600)
            shutil.copyfile(file, copy)
    return copy.name


def _names(folder: Path) -> set[str]:
    with storage_faults(folder):
        return {file.name for file in folder.iterdir()} if folder.exists() else set()
