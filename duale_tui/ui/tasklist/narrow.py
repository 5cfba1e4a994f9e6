"""The rows of the narrow list: chains and tables under the day when each was last active."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime
from functools import cache, partial
from typing import NamedTuple, TypeAlias

from rich.cells import cell_len

from duale_tui.journal.entries import Entry
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskId
from duale_tui.tables.cell import completed
from duale_tui.tables.table import Table
from duale_tui.text.cleaning import one_line
from duale_tui.ui.tasklist.lineage import Listed, lineage
from duale_tui.ui.text.line import elsewhere
from duale_tui.ui.text.runs import Row, fit, styled


class PlaceHeading(NamedTuple):
    """A heading over the Tasks and tables that ran on another model or Library than those above them."""

    text: str
    guides: str
    costs_money: bool


NarrowRow: TypeAlias = Listed | Table | PlaceHeading | date


def narrow_rows(
    entries: Mapping[TaskId, Entry], folded: Collection[TaskId], tables: Sequence[Table], home: Origin
) -> list[NarrowRow]:
    """`tables` come newest first. Each day starts at `home`, the place that the header names."""
    place_of = cache(partial(_place_name, home=home))
    rows: list[NarrowRow] = []
    waiting, days, place = list(reversed(tables)), set(), place_of(home)

    def start_day(active_at: datetime) -> None:
        nonlocal place
        day = active_at.astimezone().date()
        if day not in days:
            days.add(day)
            rows.append(day)
            place = place_of(home)

    def start_place(origin: Origin, guides: str = "") -> None:
        nonlocal place
        if place_of(origin) != place:
            place = place_of(origin)
            guides = guides.replace("├", "│").replace("└", "│").replace("›", " ")
            rows.append(PlaceHeading(place, guides, capabilities_of(origin).costs_money))

    def add_tables(since: datetime | None) -> None:
        while waiting and (since is None or waiting[-1].summary.started_at >= since):
            table = waiting.pop()
            start_day(table.summary.started_at)
            start_place(table.summary.definition.origin)
            rows.append(table)

    for listed in lineage(entries, folded):
        entry, latest = listed.entry, listed.latest
        if latest is entry and entry.table_id is not None and not entry.starred:
            continue  # a cell that was only opened: its table's row stands for it
        if latest:
            add_tables(latest.submitted_at)
            start_day(latest.submitted_at)
        start_place(entry.origin, listed.guides)
        rows.append(listed)
    add_tables(None)
    return rows


def _place_name(origin: Origin, home: Origin) -> str:
    """The Agent Identity is left to the wide list. A script may change it with every Task."""
    return elsewhere(origin.model_copy(update={"identity": None}), home, always=True, brief=True)


def heading_row(heading: PlaceHeading | date, today: date, width: int) -> Row:
    if isinstance(heading, PlaceHeading):
        text = fit(f"on {heading.text}", width - len(heading.guides))
        return styled(heading.guides, "faint"), styled(text, "doubt" if heading.costs_money else "quiet", "em")
    day = _day(heading, today)[:width]
    return styled(day, "quiet"), styled((" " + "─" * width)[: width - len(day)], "faint")


def table_title(table: Table, width: int) -> Row:
    """Return its name, and how many of its cells have completed."""
    counts = table.tally.counts
    is_unread = table.summary.unread and not table.is_running
    done, mark = f" {completed(counts):,}/{counts.total():,}", " •" if is_unread else ""
    name = fit(one_line(table.name, 80), width - 2 - cell_len(done + mark))
    return (
        styled("▦ ", "quiet"),
        styled(name, "strong") if is_unread else styled(name),
        styled(done, "quiet"),
        styled(mark, "active"),
    )


def _day(day: date, today: date) -> str:
    days_ago = (today - day).days
    if days_ago in (0, 1):
        return "Yesterday" if days_ago else "Today"
    year = f" {day.year}" if day.year != today.year else ""
    return f"{day:%a} {day.day} {day:%b}{year}"
