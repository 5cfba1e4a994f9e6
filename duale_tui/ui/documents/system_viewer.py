"""Handing a file to the program that the system has for it, but never one that the system might run."""

import shutil
import subprocess
import sys
from pathlib import Path

import anyio

from duale_tui.sdk.errors import UsageError
from duale_tui.storage.descendants import unmarked_environment

_SIGNATURES = {
    ".pdf": b"%PDF-",
    ".rtf": b"{\\rtf",
    **dict.fromkeys([".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp"], b"PK\x03\x04"),
}
_TEXT = (".txt", ".text", ".md", ".markdown", ".rst", ".log", ".json", ".eml")
"""Left out: HTML and source code, formats that hold macros, and CSV, whose formulas a spreadsheet would run."""
_LOOKS_RUNNABLE = (b"#!", b"<", b"[desktop entry", b"mz", b"\x7felf")


async def open_in_system_viewer(file: Path) -> None:
    """Raise `UsageError` saying why, if it is not opened."""
    target = await anyio.to_thread.run_sync(_harmless, file)
    names = ["open"] if sys.platform == "darwin" else ["xdg-open", "wslview"]
    opener = next(filter(None, map(shutil.which, names)), None)
    if opener is None:
        raise UsageError(f"This machine has no {names[0]} to open files with. The file is {file}")
    try:
        # In a session of its own, so that it can neither draw on this terminal nor end with it.
        null = subprocess.DEVNULL
        process = subprocess.Popen(  # noqa: ASYNC220
            [opener, target], stdin=null, stdout=null, stderr=null, env=unmarked_environment(), start_new_session=True
        )
    except OSError as error:
        raise UsageError(f"Cannot start {opener}: {error.strerror}.") from None
    status = await anyio.to_thread.run_sync(process.wait, abandon_on_cancel=True)
    if status:
        raise UsageError(f"{Path(opener).name} could not open it (status {status}). The file is {file}")


def _harmless(file: Path) -> Path:
    """Return the file's real, absolute path. Some desktops go by a file's name and others by its bytes."""
    try:
        target = file.resolve(strict=True)
        if not target.is_file():
            raise UsageError(f"{file} is not a file now.")
        with target.open("rb") as opened:
            start, is_executable = opened.read(256), target.stat().st_mode & 0o111
    except OSError as error:
        raise UsageError(f"Cannot open {file}: {error.strerror}.") from None
    suffix = target.suffix.lower()
    if suffix in _SIGNATURES and start.startswith(_SIGNATURES[suffix]):
        return target
    looks_runnable = start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith(_LOOKS_RUNNABLE)
    if suffix in _TEXT and not is_executable and not looks_runnable:
        return target
    raise UsageError(f"Not opened, since the system might run code from a file like this. The file is {file}")
