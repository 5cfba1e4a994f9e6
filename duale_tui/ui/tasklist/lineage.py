"""Puts Tasks in list order: the most recently active chain first, indented only where a chain forks."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from duale_tui.journal.entries import Entry
from duale_tui.sdk.requests import TaskId

MAX_INDENT = 4


@dataclass(frozen=True, slots=True)
class Listed:
    entry: Entry
    guides: str
    hidden: int
    """How many descendants are folded away under it."""


def lineage(entries: Mapping[TaskId, Entry], folded: Collection[TaskId] = ()) -> list[Listed]:
    children: dict[TaskId | None, list[Entry]] = defaultdict(list)
    newest: dict[TaskId, int] = {}
    descendants: dict[TaskId, int] = defaultdict(int)
    for entry in sorted(entries.values(), key=lambda each: -each.number):
        parent = entries.get(entry.parent_task_id or "")
        newest.setdefault(entry.task_id, entry.number)
        if parent and parent.number < entry.number:
            newest[parent.task_id] = max(newest.get(parent.task_id, 0), newest[entry.task_id])
            descendants[parent.task_id] += 1 + descendants[entry.task_id]
            children[parent.task_id].append(entry)
        else:
            children[None].append(entry)

    rows = []
    # A stack of (entry, the columns that it inherits, its own connector), since a chain can be any length.
    pending: list[tuple[Entry, str, str]] = [
        (root, "", "") for root in sorted(children[None], key=lambda root: newest[root.task_id])
    ]
    while pending:
        entry, trunk, connector = pending.pop()
        is_folded = entry.task_id in folded
        below = [] if is_folded else children[entry.task_id]
        if connector == "└ " and len(below) == 1 and len(children[entry.parent_task_id]) == 1:
            connector = "├ "
        rows.append(Listed(entry, (trunk + connector)[-2 * MAX_INDENT :], descendants[entry.task_id] * is_folded))
        goes_straight_on = len(below) == 1 and len(children[entry.parent_task_id]) == 1
        if connector and not goes_straight_on:
            trunk += "│ " if connector == "├ " else "  "
        pending += [(child, trunk[-2 * MAX_INDENT :], "├ " if index else "└ ") for index, child in enumerate(below)]
    return rows
