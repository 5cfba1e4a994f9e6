"""Standard input, as the instruction of `run` or as material for its Task. It is used or refused, and never dropped."""

import io
import os
import select
import stat
import sys

from duale_tui.cli import console
from duale_tui.documents.secrets import holds_private_key
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.requests import MAX_INSTRUCTION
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
    _refuse_key(typed)
    return decoded(typed, encoding).replace("\r\n", "\n").strip()


def read_material(*, demanded: bool) -> bytes:
    """Return what was piped in, if anything. If it was `demanded`, wait however long it takes."""
    with console.interruptible():
        if not demanded and not _has_input("To wait for it, add --attach -. "):
            return b""
        _prompt_on_a_terminal("text")
        material = sys.stdin.buffer.read(MAX_PIPED_BYTES + 1)
    if len(material) > MAX_PIPED_BYTES:
        raise UsageError(f"Standard input holds more than {MAX_PIPED_BYTES // 1_000_000} MB, which is the limit.")
    _refuse_key(material)
    if material.strip():
        console.remark(f"Attached {counted(len(material), 'byte')} from standard input, as {FILE_NAME}.")
        return material
    if demanded:
        raise UsageError("Standard input is empty, so --attach - has nothing to attach.")
    return b""


def refuse_input(advice: str) -> None:
    """For a command that reads no standard input, which would otherwise drop it without a word."""
    with console.interruptible():
        if _has_input("") and sys.stdin.buffer.read(1):
            raise UsageError(f"This command cannot use what is piped to it. {advice} To ignore it, add </dev/null.")


def _refuse_key(piped: bytes) -> None:
    if holds_private_key(decoded(piped)):
        raise UsageError("Standard input holds a private key, and keys go to no model. Take it out of the text.")


def _has_input(how_to_wait: str) -> bool:
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
    except io.UnsupportedOperation:  # a program that calls `main` has replaced the stream
        return False
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or stat.S_ISREG(mode)):
        return False
    ready, _, _ = select.select([sys.stdin], [], [], SILENCE_SECONDS)
    if not ready:
        console.remark(
            f"Standard input sent nothing in {SILENCE_SECONDS} seconds, so the command goes on without it. "
            f"{how_to_wait}To skip it at once, add </dev/null."
        )
    return bool(ready)


def _prompt_on_a_terminal(what: str) -> None:
    if sys.stdin.isatty():
        console.remark(f"Type the {what}, then Ctrl+D on a line of its own.")
