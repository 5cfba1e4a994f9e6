"""Whether the process that began a piece of work is still there.

An owner holds a `flock` for its lifetime, and the kernel releases it however the process ends. Heartbeats would take
a sleeping laptop for dead.
"""

import fcntl
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from duale_tui.sdk.errors import StorageError
from duale_tui.storage.database import storage_faults

_FOLDER = "owners"


class Owner(NamedTuple):
    name: str
    folder: Path | None
    fault: StorageError | None = None
    """Why it has no lock. It can then look at the work of others, but begin none."""

    @property
    def owner_id(self) -> str:
        """Its name, to be stored with work that it begins. Without a lock, others would take that work for dead."""
        if self.fault:
            raise StorageError(str(self.fault))
        return self.name

    def sees_alive(self, owner_id: str) -> bool:
        """Whether another owner in the same data folder, or this one, still holds its lock."""
        return owner_id == self.name or (self.folder is not None and _is_locked(self.folder / owner_id))

    def mark_unsaved(self, has_unsaved: bool) -> None:
        """Say whether it holds outcomes that it could not store. An empty file can be made even on a full disk."""
        if self.folder:
            mark = self.folder / f"{self.name}.unsaved"
            with suppress(OSError):
                if has_unsaved:
                    mark.touch(mode=0o600)
                else:
                    mark.unlink()

    def sees_unsaved(self, owner_id: str) -> bool:
        return self.folder is not None and (self.folder / f"{owner_id}.unsaved").exists()


@contextmanager
def hold_owner_lock(data_dir: Path | None) -> Iterator[Owner]:
    """Be an owner until the block ends. With no data folder there is nobody to tell, and no lock."""
    owner_id = uuid.uuid4().hex
    if data_dir is None:
        yield Owner(owner_id, None)
        return
    path = data_dir / _FOLDER / owner_id
    with ExitStack() as held:
        fault = None
        try:
            with storage_faults(path):
                data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.parent.mkdir(mode=0o700, exist_ok=True)
                # It gets its name only once it is locked, so that nobody sweeps it up as a dead owner's.
                unnamed = path.with_suffix(".new")
                descriptor = os.open(unnamed, os.O_CREAT | os.O_RDWR, 0o600)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                held.callback(_discard, unnamed.rename(path))
        except StorageError as error:
            fault = error
        owner = Owner(owner_id, path.parent, fault)
        with suppress(OSError, StorageError):
            for other in path.parent.iterdir():
                if not other.suffix:
                    owner.sees_alive(other.name)  # which discards the file of one who was killed
        yield owner


def is_alive(data_dir: Path, owner_id: str) -> bool:
    """As `Owner.sees_alive`, for one who is no owner."""
    return _is_locked(data_dir / _FOLDER / owner_id)


def _is_locked(path: Path) -> bool:
    with storage_faults(path):
        try:
            with path.open("rb") as lock:
                # Shared, so that two who look at once do not take each other for the owner.
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            return False
    _discard(path)
    return False


def _discard(path: Path) -> None:
    with suppress(OSError):  # an empty file left in a read-only folder harms nothing
        path.unlink()
