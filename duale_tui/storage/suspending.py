"""Ctrl+Z waits for open transactions. A process that stopped inside one would lock every other out until `fg`.

Transactions run in threads, and Python handles a signal in the main thread, so the handler can simply wait for them.
This imports only the standard library, since a command calls it before it forks.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_changed = threading.Condition()
_open_transactions = 0
_is_suspending = False


@contextmanager
def delaying_suspension() -> Iterator[None]:
    """Mark a block, off the main thread, during which the process must not be stopped."""
    global _open_transactions
    with _changed:
        _changed.wait_for(lambda: not _is_suspending)
        _open_transactions += 1
    try:
        yield
    finally:
        with _changed:
            _open_transactions -= 1
            _changed.notify_all()


@contextmanager
def between_transactions() -> Iterator[None]:
    """Wait for the open transactions to end, and let none begin until the block does."""
    global _is_suspending
    try:
        with _changed:
            _is_suspending = True
            _changed.wait_for(lambda: _open_transactions == 0)
        yield
    finally:
        with _changed:
            _is_suspending = False
            _changed.notify_all()


def suspend_between_transactions(stop_with: signal.Signals = signal.SIGTSTP) -> None:
    """From now on, answer SIGTSTP by stopping once no transaction is open. A program's own handler is left alone."""

    def suspend(_number: int, _frame: FrameType | None) -> None:
        if _is_suspending:  # a second Ctrl+Z, while the first waits
            return
        with between_transactions():
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            signal.raise_signal(stop_with)
            signal.signal(signal.SIGTSTP, suspend)

    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGTSTP) is signal.SIG_DFL:
        signal.signal(signal.SIGTSTP, suspend)
