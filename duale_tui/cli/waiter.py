"""The process that the shell waits for, so that the one that does the work can outlive the terminal.

A shell waits for the process that it started, and the leader of a job cannot leave its session. So a command that may
stay behind forks at start, before it has a thread. The parent, the waiter, passes signals on, and stops and ends as
its child does. The child is the command. When it calls `Waiter.release`, the waiter exits and the child goes on.
"""

import os
import signal
import sys
import termios
from contextlib import suppress
from typing import Any, NoReturn

from duale_tui.storage.suspending import suspend_between_transactions

_RELEASE, _RELEASE_AS_FAILED = signal.SIGUSR1, signal.SIGUSR2
_PASSED_ON = {signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGCONT}
_AWAITED = {*_PASSED_ON, _RELEASE, _RELEASE_AS_FAILED, signal.SIGCHLD}
# Off: the mouse, focus reports, bracketed paste, resize reports, the kitty keyboard and the alternate screen.
# On: line wrap and the cursor. Then the window's title is restored.
_RESET_TERMINAL = (
    b"\x1b[?1000l\x1b[?1003l\x1b[?1015l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?2048l\x1b[<u\x1b[?1049l"
    b"\x1b[?7h\x1b[?25h\x1b[23;0t"
)


class Waiter:
    """The waiter, as its child sees it."""

    def __init__(self, pid: int, lifeline: int, inherited: list[int]) -> None:
        self.lifeline = lifeline
        """A pipe that becomes readable when the waiter has ended."""
        self._pid, self._inherited = pid, inherited

    def release(self, *copies: int, failed: bool = False) -> None:
        """Leave the terminal's session, and let the waiter exit with status 0, or 1 if the command `failed`.

        Whoever reads a pipe waits until every writer has closed it, so each descriptor that the shell gave is closed,
        and so are the `copies` made of them.
        """
        if os.getsid(0) != os.getpid():
            os.setsid()
        point_at_null(*self._inherited, *copies)
        if os.getppid() == self._pid:
            with suppress(ProcessLookupError):  # it was killed just now
                os.kill(self._pid, signal.SIGCONT)  # it is stopped if the terminal was closed on a suspended job
                os.kill(self._pid, _RELEASE_AS_FAILED if failed else _RELEASE)


def fork_waiter(*, needs_terminal: bool) -> Waiter | None:
    """Fork, and return in the child. Return None if the system allows no more processes."""
    inherited = _inherited_descriptors()
    line_settings = _line_settings() if needs_terminal else None
    lifeline, held_by_waiter = os.pipe()
    pid = os.getpid()
    # macOS discards a SIGCHLD that has no handler, even a blocked one.
    signal.signal(signal.SIGCHLD, lambda *_: None)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    try:
        child = os.fork()
        if child:
            _wait(child, needs_terminal, line_settings)
        if not needs_terminal:
            _leave_session()
    except BlockingIOError:
        os.close(lifeline)
        return None
    finally:
        os.close(held_by_waiter)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return Waiter(pid, lifeline, inherited)


def point_at_null(*descriptors: int) -> None:
    """Close descriptors in a way that leaves them harmless to whatever still uses their numbers."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(null, descriptor, inheritable=descriptor <= 2)
    os.close(null)


def _leave_session() -> None:
    """Keep the programs that Tools start away from the terminal's signals, and from the pipes that the shell reads."""
    os.setsid()
    suspend_between_transactions(stop_with=signal.SIGSTOP)  # outside a shell's session, SIGTSTP stops nothing
    sys.stdout, sys.stderr = (
        os.fdopen(os.dup(stream.fileno()), "w", buffering=1, errors="replace") for stream in (sys.stdout, sys.stderr)
    )
    point_at_null(1, 2)


def _wait(child: int, shares_terminal: bool, line_settings: list[Any] | None) -> NoReturn:
    while True:
        number = signal.sigwait(_AWAITED)
        if number == _RELEASE:
            os._exit(0)
        elif number == _RELEASE_AS_FAILED:
            os._exit(1)
        elif number == signal.SIGCHLD:
            changed, status = os.waitpid(child, os.WNOHANG | os.WUNTRACED)
            if changed and os.WIFSTOPPED(status):
                os.kill(os.getpid(), signal.SIGSTOP)  # only now has the child given the terminal back
            elif changed:
                _end_like(status, line_settings)
        elif number != signal.SIGINT or not shares_terminal:  # the terminal sends Ctrl+C to both
            os.kill(child, number)


def _end_like(status: int, line_settings: list[Any] | None) -> NoReturn:
    if os.WIFEXITED(status):
        os._exit(os.WEXITSTATUS(status))
    if line_settings and _line_settings() != line_settings:  # it was killed with the app on screen
        with suppress(OSError, termios.error):
            os.write(1, _RESET_TERMINAL)
            termios.tcsetattr(0, termios.TCSAFLUSH, line_settings)
    number = os.WTERMSIG(status)
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
    os._exit(128 + number)  # reached only as a container's first process, which cannot kill itself


def _line_settings() -> list[Any] | None:
    try:
        return termios.tcgetattr(0)
    except termios.error:
        return None


def _inherited_descriptors() -> list[int]:
    inherited = {0, 1, 2}
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208 - pathlib is slow to import
            with suppress(OSError):  # the listing's own, which is closed by now
                os.fstat(descriptor)
                inherited.add(descriptor)
    return sorted(inherited)
