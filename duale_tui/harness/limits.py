"""What bounds a Task here. docs/task-model.md says which limits Duale AI publishes."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from duale_tui.sdk.requests import ANSWER_WINDOW

CHAIN_LIFETIME = timedelta(days=90)

MAX_DEPTH = 3
MAX_FAN_OUT = 8
"""Pieces of work that one model turn may delegate."""
MAX_DELEGATIONS = 100
MAX_CALLS_PER_TURN = 64
MAX_TURNS = 50
"""Model turns with Tools, for each Executor."""
MAX_IDLE_TURNS = 4
"""Model turns in a row that only repeat earlier Tool Calls, and get the same results."""
MAX_REPAIRS = 2

MAX_RESULT = 1_000_000
MAX_TRACED_RESULT = 20_000
MAX_REASONING = 100_000
MAX_INHERITED_SOURCES = 200

MAX_ATTACHMENTS = 20
MAX_ATTACHMENT_BYTES = 50_000_000
MAX_IMAGES = 8
MAX_IMAGE_BYTES = 10_000_000

POLL_SECONDS = 0.1
"""How often the store is read for what another process did. It is real time, and not the injected clock's."""

_MARGIN_SHARE = 0.1
_MAX_MARGIN = timedelta(seconds=30)


@dataclass(frozen=True, slots=True)
class Patience:
    """The waits that a scenario may shorten."""

    answer_window: timedelta = ANSWER_WINDOW
    unknown_parent: timedelta = timedelta(seconds=10)


def work_cutoff(submitted_at: datetime, deadline: datetime) -> datetime:
    """Return when research ends, which is a little before the deadline so that the answer can be on time."""
    return deadline - min(max(deadline - submitted_at, timedelta(0)) * _MARGIN_SHARE, _MAX_MARGIN)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[{len(text) - limit:,} more characters were left out.]"
