"""Finds and ends the processes that this one started, so that none outlives it.

Parentage is not enough, since a process whose parent has exited is adopted by init. So each also inherits a variable
that names this process. What is started for the user, such as an editor, gets an empty one and is left alone.
"""

import os
import secrets
from contextlib import suppress

MARK = "STARTED_BY_DUALE_TUI"
PATIENCE_SECONDS = 1.0


def mark_descendants() -> None:
    os.environ[MARK] = secrets.token_hex(8)


def inherited_mark() -> dict[str, str]:
    """Return what to add to the environment of a child that does not get ours."""
    return {MARK: os.environ[MARK]} if MARK in os.environ else {}


def unmarked_environment() -> dict[str, str]:
    """Return the environment for a program that may outlive this process."""
    return os.environ | {MARK: ""}


def end_descendants() -> None:
    """Ask them to end, and kill those that have not within a moment. Call `mark_descendants` first."""
    import psutil

    def is_ours(process: psutil.Process) -> bool:
        try:
            mark = process.environ().get(MARK)
        except psutil.Error:
            return False
        return process in children if mark is None else mark == os.environ[MARK]

    children = set(psutil.Process().children(recursive=True))
    ours = [process for process in psutil.process_iter() if process.pid != os.getpid() and is_ours(process)]
    for process in ours:
        with suppress(psutil.Error):
            process.terminate()
    _, stubborn = psutil.wait_procs(ours, timeout=PATIENCE_SECONDS)
    for process in stubborn:
        with suppress(psutil.Error):
            process.kill()
