"""Deadlines as people give them: a duration from now, or an instant."""

import re
from datetime import UTC, datetime, timedelta
from typing import TypeAlias

from duale_tui.sdk.errors import UsageError

Deadline: TypeAlias = datetime | timedelta

MAX_DEADLINE = timedelta(days=365)
_PART = r"(\d{1,9}(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?)\s*"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_deadline(text: str) -> Deadline:
    """Read `90s`, `10 min`, `1h30m` or an RFC 3339 time."""
    text = text.strip()
    if re.fullmatch(f"(?:{_PART}){{1,4}}", text.lower()):
        seconds = sum(float(count) * _SECONDS[unit[0]] for count, unit in re.findall(_PART, text.lower()))
        return timedelta(seconds=min(seconds, 2 * MAX_DEADLINE.total_seconds()))
    try:
        return datetime.fromisoformat(text.upper())
    except ValueError:
        raise UsageError(
            f"Cannot read the deadline {text[:40]!r}. Give 90s, 10m, 2h or a time such as 2030-01-31T17:00:00Z."
        ) from None


def deadline_instant(deadline: Deadline, now: datetime) -> datetime:
    """Fix a deadline to its instant, or raise `UsageError` if no Task could use it."""
    if isinstance(deadline, datetime):
        if deadline.tzinfo is None:
            raise UsageError("The deadline has no time zone. End it with Z or an offset such as +01:00.")
        deadline = deadline - now
    if deadline <= timedelta(0):
        raise UsageError("The deadline has already passed. Give a later one.")
    if deadline > MAX_DEADLINE:
        raise UsageError(f"The deadline is more than {MAX_DEADLINE.days} days away. Give an earlier one.")
    return (now + deadline).astimezone(UTC)
