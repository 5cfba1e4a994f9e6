"""Runs a program in a pseudo-terminal and watches it from outside: what it paints and when, and what it costs.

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
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from time import monotonic

import psutil

COLUMNS, ROWS = 200, 50
FOUR_PANE_COLUMNS = 280
"""The least that shows the Task list and four panes."""
PATIENCE_SECONDS = 60

_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_UNFINISHED_CONTROL = re.compile(r"\x1b(\[[0-?]*[ -/]*)?\Z")
_OVERLAP = 80
"""How much of the last read is searched again, for a phrase that two reads share."""


class NotPaintedError(Exception):
    """The program ended, or never showed what was waited for."""


@dataclass(frozen=True)
class Cost:
    cpu: float
    """Percent of one core, over all threads."""
    starved: float
    """Percent of the time that the main thread was ready to run and had no core. Only Linux tells."""
    stolen: float
    """Percent of one core that a virtual machine's host gave to others. Past a few, the run says little."""
    megabytes: float

    def __str__(self):
        waits = f"starved of a core {self.starved:.0f}%, stolen by the host {self.stolen:.0f}%"
        return f"CPU {self.cpu:.1f}%, RSS {self.megabytes:.0f} MB, {waits}"


class Terminal:
    def __init__(self, fd, pid, generations, started_at):
        self.started_at = started_at
        self._fd, self._pid, self._generations = fd, pid, generations
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished = self._unmatched = self._recent = ""
        self._read_at = started_at

    @cached_property
    def process(self):
        """The process that paints. It is there to be found once something has been painted."""
        process = psutil.Process(self._pid)
        for _ in range(self._generations):
            (process,) = process.children()
        return process

    def press(self, keys):
        """Return when they were sent. It does not wait, and nothing read before them can pass for their effect."""
        self._unmatched, sent_at = "", monotonic()
        os.write(self._fd, keys.encode())
        return sent_at

    def paste(self, text):
        return self.press(f"\x1b[200~{text}\x1b[201~")

    def resize(self, columns, rows):
        self._unmatched, resized_at = "", monotonic()
        termios.tcsetwinsize(self._fd, (rows, columns))
        self.process.send_signal(signal.SIGWINCH)
        return resized_at

    def sightings(self, pattern, seconds):
        """Read for this long, and yield each match that is painted with the time at which it was read."""
        pattern, until = re.compile(pattern), monotonic() + seconds
        while True:
            while match := pattern.search(self._unmatched):
                self._unmatched = self._unmatched[match.end() :]
                yield match, self._read_at
            self._unmatched = self._unmatched[-_OVERLAP:]
            if (left := until - monotonic()) <= 0 or not select.select([self._fd], [], [], left)[0]:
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
        raise NotPaintedError(f"{sorted(missing)} not painted in {PATIENCE_SECONDS} s. {self._last_words()}")

    def megabytes(self):
        return self.process.memory_info().rss / 1e6

    def meter(self):
        """Return a function that gives the `Cost` from now until it is called."""
        clocks = (self.cpu_seconds, self._starved_seconds, _stolen_seconds)
        began, before = monotonic(), [clock() for clock in clocks]

        def cost():
            percent = 100 / (monotonic() - began)
            shares = ((clock() - start) * percent for clock, start in zip(clocks, before, strict=True))
            return Cost(*shares, self.megabytes())

        return cost

    def cpu_seconds(self):
        times = self.process.cpu_times()
        return times.user + times.system

    def _starved_seconds(self):
        if not psutil.LINUX:
            return float("nan")
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[1]) / 1e9

    def _read(self):
        data = b""
        with suppress(OSError):  # Linux reports a terminal that nobody holds as an error
            data = os.read(self._fd, 1 << 16)
        if not data:
            raise NotPaintedError(f"The program ended. {self._last_words()}")
        raw = self._unfinished + self._decoder.decode(data)
        cut = found.start() if (found := _UNFINISHED_CONTROL.search(raw, max(0, len(raw) - _OVERLAP))) else len(raw)
        text, self._unfinished = _CONTROL.sub("", raw[:cut]), raw[cut:]
        self._recent = (self._recent + text)[-FOUR_PANE_COLUMNS * ROWS :]
        return text

    def _last_words(self):
        return "It last painted: " + " ".join(re.sub("[\u2500-\u259f\x1b\x07]", " ", self._recent).split())[-1500:]


def _stolen_seconds():
    return getattr(psutil.cpu_times(), "steal", 0)


@contextmanager
def open_terminal(command, env, *, columns=COLUMNS, generations=0, gently=False):
    """The program to watch is this many `generations` below the command. With `gently`, it is given time to exit."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (ROWS, columns))
    env = env | {"TERM": "xterm-256color", "COLORTERM": "truecolor", "PYTHONUTF8": "1"}
    with closing(os.fdopen(ours, "rb", buffering=0)):
        started_at = monotonic()
        started = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env, start_new_session=True)
        os.close(theirs)
        try:
            yield (terminal := Terminal(ours, started.pid, generations, started_at))
            if gently:
                terminal.process.terminate()
                with suppress(NotPaintedError):
                    terminal.pause(PATIENCE_SECONDS)
        finally:
            with suppress(ProcessLookupError, PermissionError):  # it has already ended
                os.killpg(started.pid, signal.SIGKILL)
            started.wait()
