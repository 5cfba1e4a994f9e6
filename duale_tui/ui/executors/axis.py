"""The time axis that the bars of all the Tasks in the panel share."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

Period: TypeAlias = tuple[datetime, datetime]

_STEPS = (1, 2, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 900, 1200, 1800, 2700, 3600)


@dataclass(frozen=True, slots=True)
class Axis:
    start: datetime
    seconds: float
    pauses: tuple[Period, ...] = ()
    """When none of the Tasks ran. They take no room, or yesterday's Task and today's would each be a sliver."""

    @classmethod
    def covering(cls, periods: Iterable[Period], *, growing: bool) -> "Axis":
        """A growing axis moves in steps, so that finished bars do not creep with every frame."""
        (start, end), *later = sorted(periods)
        pauses = []
        for next_start, next_end in later:
            if next_start > end:
                pauses.append((end, next_start))
            end = max(end, next_end)
        seconds = max(cls(start, 0, tuple(pauses)).seconds_until(end), 0.001)
        if growing:
            whole_hours = 3600 * (seconds // 3600 + 1)
            seconds = next((step for step in _STEPS if step >= seconds), whole_hours)
        return cls(start, seconds, tuple(pauses))

    def seconds_until(self, instant: datetime) -> float:
        elapsed = instant - self.start
        for began, ended in self.pauses:
            if instant > began:
                elapsed -= min(instant, ended) - began
        return elapsed.total_seconds()

    def bar(self, start: datetime, end: datetime, width: int) -> str:
        """Return `width` cells, with the span drawn to the nearest half of one. It takes at least a half."""
        if width <= 0:
            return ""
        halves = width * 2
        first = round(self.seconds_until(start) / self.seconds * halves)
        first = max(0, min(first, halves - 1))
        last = round(self.seconds_until(end) / self.seconds * halves)
        last = max(first + 1, min(last, halves))
        head, tail = "╺" if first % 2 else "", "╸" if last % 2 else ""
        whole_cells = last // 2 - (first + 1) // 2
        return (" " * (first // 2) + head + "━" * whole_cells + tail).ljust(width)
