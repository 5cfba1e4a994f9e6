"""Runs a program in a pseudo-terminal and watches it from outside: what it paints and when.

No screen is emulated, since that would cost more than the program being measured. Text counts as painted when it is
read back, with its control sequences taken out.
"""

import codecs
import os
import re
import select
import signal
import subprocess
import termios
from contextlib import closing, contextmanager, suppress
from time import monotonic

import psutil

from tests.benchmarks.figures import NotMeasuredError

COLUMNS, ROWS = 280, 50
"""Wide enough for the Task list and four panes."""
PATIENCE_SECONDS = 60

_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_UNFINISHED_CONTROL = re.compile(r"\x1b(\[[0-?]*[ -/]*)?\Z")
_OVERLAP = 80
"""How much of the last read is searched again, for a phrase that two reads share."""


class Terminal:
    def __init__(self, fd, pid, started_at):
        self.started_at = started_at
        self._fd, self._pid = fd, pid
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished = self._unmatched = self._recent = ""
        self._read_at = started_at

    def press(self, keys):
        """Return when they were sent. It does not wait, and nothing read before them can pass for their effect."""
        self._unmatched, sent_at = "", monotonic()
        os.write(self._fd, keys.encode())
        return sent_at

    def paste(self, text):
        return self.press(f"\x1b[200~{text}\x1b[201~")

    def sightings(self, pattern, seconds):
        """Read for this long, and yield each match that is painted with the time at which it was read."""
        pattern, until = re.compile(pattern), monotonic() + seconds
        while True:
            while match := pattern.search(self._unmatched):
                self._unmatched = self._unmatched[match.end() :]
                yield match, self._read_at
            self._unmatched = self._unmatched[-_OVERLAP:]
            left = until - monotonic()
            if left <= 0 or not select.select([self._fd], [], [], left)[0]:
                return
            self._read_at = monotonic()
            self._unmatched += self._read()

    def pause(self, seconds):
        """Keep reading meanwhile, since a program blocks on a terminal that is full."""
        for _ in self.sightings(r"\A(?!)", seconds):
            pass

    def wait_for(self, *phrases):
        """Return the time by which all of these had been painted."""
        missing = set(phrases)
        for match, read_at in self.sightings("|".join(map(re.escape, phrases)), PATIENCE_SECONDS):
            missing.discard(match[0])
            if not missing:
                return read_at
        raise NotMeasuredError(f"{sorted(missing)} not painted in {PATIENCE_SECONDS} s. {self._last_words()}")

    def megabytes(self):
        """Return the resident size of the largest process, which is the app: the command forks, and only waits."""
        command = psutil.Process(self._pid)
        return max(each.memory_info().rss for each in [command, *command.children()]) / 1e6

    def _read(self):
        data = b""
        with suppress(OSError):  # Linux reports a terminal that nobody holds as an error
            data = os.read(self._fd, 1 << 16)
        if not data:
            raise NotMeasuredError(f"The program ended. {self._last_words()}")
        raw = self._unfinished + self._decoder.decode(data)
        unfinished = _UNFINISHED_CONTROL.search(raw, max(0, len(raw) - _OVERLAP))
        cut = unfinished.start() if unfinished else len(raw)
        text, self._unfinished = _CONTROL.sub("", raw[:cut]), raw[cut:]
        self._recent = (self._recent + text)[-COLUMNS * ROWS :]
        return text

    def _last_words(self):
        return "It last painted: " + " ".join(re.sub("[\u2500-\u259f\x1b\x07]", " ", self._recent).split())[-1500:]


@contextmanager
def open_terminal(command, env):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (ROWS, COLUMNS))
    env = env | {"TERM": "xterm-256color", "COLORTERM": "truecolor", "PYTHONUTF8": "1"}
    with closing(os.fdopen(ours, "rb", buffering=0)):
        started_at = monotonic()
        started = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env, start_new_session=True)
        os.close(theirs)
        try:
            yield Terminal(ours, started.pid, started_at)
        finally:
            with suppress(ProcessLookupError, PermissionError):  # it has already ended
                os.killpg(started.pid, signal.SIGKILL)
            started.wait()
