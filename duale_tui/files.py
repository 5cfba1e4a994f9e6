"""Rules about the user's own files that commands, tables and uploads share."""

import os
import uuid
from pathlib import Path


def typed_path(text: str) -> Path:
    """Return the absolute path that a user means, with `~` expanded."""
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 - Path.expanduser raises for an unknown user


def replace_whole(path: Path, content: bytes, *, private: bool = False) -> None:
    """Write a file in one step, or raise `OSError` and leave it as it was.

    A link stays a link, and an existing file keeps its permissions. A new one that is `private` is only its owner's.
    """
    target = Path(os.path.realpath(path))
    unfinished = target.with_name(f".{uuid.uuid4().hex}.duale-tui.tmp")
    descriptor = os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if target.exists():
                os.fchmod(descriptor, target.stat().st_mode & 0o777)
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)
