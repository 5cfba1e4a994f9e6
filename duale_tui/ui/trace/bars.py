"""Time bars on one axis, drawn to an eighth of a cell."""

from dataclasses import dataclass
from datetime import datetime

_STEPS = (1, 2, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 900, 1200, 1800, 2700, 3600)
_LEFT_EIGHTHS = " ▏▎▍▌▋▊▉█"


@dataclass(frozen=True, slots=True)
class Axis:
    start: datetime
    seconds: float

    @classmethod
    def covering(cls, start: datetime, end: datetime, *, growing: bool) -> "Axis":
        """A growing axis moves in steps, so that finished bars do not creep with every frame."""
        seconds = max((end - start).total_seconds(), 0.001)
        if growing:
            seconds = next((step for step in _STEPS if step >= seconds), 3600 * (seconds // 3600 + 1))
        return cls(start, seconds)

    def bar(self, start: datetime, end: datetime, width: int) -> str:
        """Return `width` cells. However short the span, some of it shows."""
        if width <= 0:
            return ""
        first, last = (
            round((instant - self.start).total_seconds() / self.seconds * width * 8) for instant in (start, end)
        )
        first = max(0, min(first, width * 8 - 1))
        last = max(first + 1, min(last, width * 8))
        cell, into = divmod(first, 8)
        # Unicode has only a half and an eighth that are flush right.
        head = "" if into < 3 else "▐" if into < 6 and last - first > 2 else "▕"
        length = max(0, last - (cell + len(head)) * 8) if head else max(1, last - cell * 8)
        return (" " * cell + head + "█" * (length // 8) + _LEFT_EIGHTHS[length % 8].strip()).ljust(width)
