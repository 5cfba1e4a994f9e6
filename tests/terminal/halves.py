"""The two processes of a command that can stay behind: the waiter that was started, and the child that it forks."""

import fcntl
import os
import signal
import sys

# The child is not ours to wait for. It holds a lock instead, which ends with it even if nobody reaps it.
_LAUNCH = """
import fcntl, os, sys
def announce():
    descriptor = os.open({pid_file!r}, os.O_CREAT | os.O_WRONLY | os.O_TRUNC)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    os.write(descriptor, b"%d" % os.getpid())
os.register_at_fork(after_in_child=announce)
{prelude}
from duale_tui.cli import main
sys.exit(main())
"""


class Child:
    def __init__(self, folder, prelude=""):
        """`prelude` is Python to run before the fork."""
        self._pid_file, script = folder / "child.pid", folder / "launch.py"
        script.write_text(_LAUNCH.format(pid_file=str(self._pid_file), prelude=prelude))
        self.command = [sys.executable, str(script)]

    @property
    def pid(self):
        return int(self._pid_file.read_text())

    @property
    def alive(self):
        try:
            with self._pid_file.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError) as error:
            return isinstance(error, BlockingIOError)
        return False

    def send_signal(self, number):
        os.kill(self.pid, number)

    def close(self):
        if self.alive and self._pid_file.read_text():
            self.send_signal(signal.SIGKILL)
