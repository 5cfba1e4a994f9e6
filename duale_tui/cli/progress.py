"""How far a long command has got, on standard error."""

import math
import os
import sys
import time

from rich.cells import set_cell_size

from duale_tui.cli import console

BAR_WIDTH = 24


class Progress:
    """A bar on a terminal, and elsewhere a line every `log_seconds`."""

    def __init__(self, log_seconds: float = math.inf) -> None:
        self._is_bar = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._log_seconds, self._logged_at = log_seconds, time.monotonic()
        self._shown = ""

    def show(self, done: int, total: int, text: str) -> None:
        if text == self._shown:
            return
        if self._is_bar:
            self._draw(done, total, text)
        elif time.monotonic() - self._logged_at >= self._log_seconds:
            self._shown, self._logged_at = text, time.monotonic()
            console.remark(text)

    def clear(self) -> None:
        if self._is_bar and self._shown:
            self._shown = ""
            console.write(sys.stderr, "\r\x1b[K")

    def _draw(self, done: int, total: int, text: str) -> None:
        try:
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        except OSError:  # the terminal has closed
            return
        width = min(BAR_WIDTH, columns // 5)
        filled = width * done // max(1, total)
        self._shown = text
        console.write(sys.stderr, "\r" + set_cell_size(f"{'█' * filled}{'░' * (width - filled)} {text}", columns - 1))
