"""The real app in a real pseudo-terminal, with pyte as the screen."""

import os
import pty
import re
import select
import shlex
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import suppress
from pathlib import Path

import pyte

from tests.terminal.halves import Child

PATIENCE_SECONDS = 60
ENTER, ESC, F2 = "\r", "\x1b", "\x1bOQ"
_LOGIN = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"
_MODES = {"alternate screen": 1049, "mouse clicks": 1000, "mouse moves": 1003, "bracketed paste": 2004, "focus": 1004}
_MISREAD = re.compile(rb"\x1b\[[<>]\d*u|\x1b\]22;[\w-]+\x07")
"""pyte takes requests for the kitty keyboard for text, and the pointer's shape for a title."""


def ctrl(letter):
    return chr(ord(letter) - ord("a") + 1)


class _Screen(pyte.Screen):
    bells = 0

    def bell(self, *_):
        self.bells += 1

    def draw(self, data):
        # Today's terminals give each of these two cells, and pyte knows of no emoji sequences.
        super().draw(data.replace("👩\u200d💻", "💻").replace("⚠\ufe0f", "🚧"))


class Terminal:
    def __init__(self, *arguments, size=(120, 36), env=None, prelude="", in_shell=False, through=()):
        """`prelude` is Python to run in the app's process first. With `in_shell`, the app is a job of bash.

        `through` is a command that is given the app's command to run.
        """
        self._folder = tempfile.TemporaryDirectory()
        self.child = Child(Path(self._folder.name), prelude)
        command = [*through, *self.child.command, *map(str, arguments)]
        self.screen = _Screen(*size)
        self.output = b""
        self._stream = pyte.ByteStream(self.screen)
        self._master, tty = pty.openpty()
        termios.tcsetwinsize(tty, size[::-1])
        self._line_settings = termios.tcgetattr(self._master)
        inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "VISUAL")}
        self.process = subprocess.Popen(
            [sys.executable, "-Sc", _LOGIN, *(["bash", "--norc", "--noediting", "-i"] if in_shell else command)],
            stdin=tty,
            env=inherited | {"TERM": "xterm-256color", "PYTHONUTF8": "1", "PS1": "shell> "} | (env or {}),
        )
        os.close(tty)
        if in_shell:
            self.send(shlex.join(command) + "\n")

    @property
    def rows(self):
        lines, columns = range(self.screen.lines), range(self.screen.columns)
        return ["".join(self.screen.buffer[y][x].data for x in columns) for y in lines]

    @property
    def text(self):
        return "\n".join(self.rows)

    @property
    def draft(self):
        """The lines in the composer, which is the lowest box."""
        rows = self.rows
        top = max((y for y, row in enumerate(rows) if row.startswith(("┏", "╭"))), default=len(rows))
        return [row[1:-1].strip() for row in rows[top:] if row.startswith(("┃", "│"))]

    @property
    def left_changed(self):
        """What the shell would find different."""
        changed = [name for name, mode in _MODES.items() if self._last_set(mode) == b"h"]
        changed += ["cursor"] * (self._last_set(25) == b"l")
        return changed + ["line settings"] * (termios.tcgetattr(self._master) != self._line_settings)

    def send(self, keys):
        """In one write, as a fast typist or a slow link delivers them."""
        os.write(self._master, keys.encode(errors="surrogateescape"))

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self.screen.erase_in_display(2)
        termios.tcsetwinsize(self._master, (rows, columns))

    def until(self, condition):
        give_up_at = time.monotonic() + PATIENCE_SECONDS
        while not (value := condition()):
            assert time.monotonic() < give_up_at, f"It never happened. The screen:\n{self.text}"
            self._read(0.02)
        return value

    def read_for_a_moment(self):
        """Give the app time to make a mistake. No test needs it in order to pass."""
        self._read(0.2)

    def see(self, *texts):
        self.until(lambda: all(text in self.text for text in texts))

    def see_no(self, text):
        self.until(lambda: text not in self.text)

    def exit_status(self):
        self.until(lambda: self.process.poll() is not None)
        while self._read(0):
            pass
        return self.process.returncode

    def hang_up(self):
        """Close the window."""
        if self._master is not None:
            os.close(self._master)
            self._master = None

    def close(self):
        self.process.kill()
        self.process.wait()
        self.child.close()
        self.hang_up()
        self._folder.cleanup()

    def _last_set(self, mode):
        return next(reversed(re.findall(rb"\x1b\[\?%d([hl])" % mode, self.output)), None)

    def _read(self, seconds):
        data = b""
        with suppress(OSError):  # Linux reports the app's end as an error
            while (
                self._master and select.select([self._master], [], [], 0)[0] and (more := os.read(self._master, 65536))
            ):
                data += more
        self.output += data
        self._stream.feed(_MISREAD.sub(b"", data))
        if not data:
            time.sleep(seconds)
        return data
