"""Standard input, as the instruction of `run` or as material for its Task."""

import hashlib
import io
import os
import select
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from duale_tui.cli import console
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.requests import MAX_INSTRUCTION, TaskId
from duale_tui.storage.database import storage_faults
from duale_tui.text.decoding import decoded
from duale_tui.wording import counted

FILE_NAME = "stdin.txt"
MAX_INSTRUCTION_BYTES = 8 * MAX_INSTRUCTION
MAX_PIPED_BYTES = 50_000_000
SILENCE_SECONDS = 3
"""CI runners and editors hand a command a pipe that they never write to or close."""


def read_instruction(encoding: str) -> str:
    with console.interruptible():
        _prompt_on_a_terminal("instruction")
        typed = sys.stdin.buffer.read(MAX_INSTRUCTION_BYTES + 1)
    if len(typed) > MAX_INSTRUCTION_BYTES:
        raise UsageError(f"The instruction is too long; the limit is {MAX_INSTRUCTION:,} characters.")
    return decoded(typed, encoding).replace("\r\n", "\n").strip()


def read_material(*, demanded: bool) -> bytes:
    """Return what was piped in, if anything. If it was `demanded`, wait however long it takes."""
    with console.interruptible():
        if not demanded and not _has_input():
            return b""
        _prompt_on_a_terminal("text")
        material = sys.stdin.buffer.read(MAX_PIPED_BYTES + 1)
    if len(material) > MAX_PIPED_BYTES:
        raise UsageError(f"Standard input holds more than {MAX_PIPED_BYTES // 1_000_000} MB, which is the limit.")
    if material.strip():
        console.remark(f"Attached {counted(len(material), 'byte')} from standard input, as {FILE_NAME}.")
        return material
    if demanded:
        raise UsageError("Standard input is empty, so --attach - has nothing to attach.")
    return b""


@contextmanager
def as_files(material: bytes, task_id: TaskId, data_dir: Path) -> Iterator[tuple[Path, ...]]:
    """Keep the material in a file while the backend makes its own copy.

    The path depends on the Task and the bytes alone, so a repeated `--task-id` is the same request if its input is.
    """
    if not material:
        yield ()
        return
    digest = hashlib.sha256(material).hexdigest()[:16]
    folder = data_dir / f"piped-{task_id}-{digest}"
    try:
        with storage_faults(folder):
            folder.mkdir(mode=0o700, exist_ok=True)
            (folder / FILE_NAME).write_bytes(material)
        yield (folder / FILE_NAME,)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _has_input() -> bool:
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
    except io.UnsupportedOperation:  # a program that calls `main` has replaced the stream
        return False
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or stat.S_ISREG(mode)):
        return False
    ready, _, _ = select.select([sys.stdin], [], [], SILENCE_SECONDS)
    if not ready:
        console.remark(
            f"Standard input sent nothing in {SILENCE_SECONDS} seconds, so the Task goes on without it. "
            "To wait for it, add --attach -. To skip it at once, add </dev/null."
        )
    return bool(ready)


def _prompt_on_a_terminal(what: str) -> None:
    if sys.stdin.isatty():
        console.remark(f"Type the {what}, then Ctrl+D on a line of its own.")
