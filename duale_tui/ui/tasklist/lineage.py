"""Puts Tasks in list order: the most recently active chain first, indented only where a chain forks."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from duale_tui.journal.entries import Entry
from duale_tui.sdk.requests import TaskId

MAX_INDENT = 4
_FORK, _LAST, _REPLY = "├ ", "└ ", "› "


@dataclass(frozen=True, slots=True)
class Listed:
    entry: Entry
    guides: str
    hidden: int
    """How many descendants are folded away under it."""
    latest: Entry | None
    """On the first row of a chain, the chain's newest Task."""


def lineage(entries: Mapping[TaskId, Entry], folded: Collection[TaskId] = ()) -> list[Listed]:
    branches: dict[TaskId | None, list[Entry]] = defaultdict(list)
    replies: dict[TaskId, Entry] = {}
    newest: dict[TaskId, Entry] = {}
    descendants: dict[TaskId, int] = defaultdict(int)
    for entry in sorted(entries.values(), key=lambda each: -each.number):
        parent = entries.get(entry.parent_task_id or "")
        latest = newest.setdefault(entry.task_id, entry)
        if parent and parent.number < entry.number:
            newest[parent.task_id] = max(newest.get(parent.task_id, latest), latest, key=lambda each: each.number)
            descendants[parent.task_id] += 1 + descendants[entry.task_id]
            branches[parent.task_id].append(entry)
        else:
            branches[None].append(entry)
    for parent_id, children in branches.items():
        # Only the first reply carries a conversation on. A later one forks it, as a branch does.
        first = next((child for child in reversed(children) if child.is_reply), None)
        if parent_id and first:
            replies[parent_id] = first
            children.remove(first)

    rows = []
    # A stack of (entry, the columns that it inherits, its own connector), since a chain can be any length.
    pending = [(root, "", "") for root in sorted(branches[None], key=lambda root: newest[root.task_id].number)]
    while pending:
        entry, trunk, connector = pending.pop()
        is_folded = entry.task_id in folded
        below, reply = ([], None) if is_folded else (branches[entry.task_id], replies.get(entry.task_id))
        only_child = connector in (_FORK, _LAST) and len(branches[entry.parent_task_id]) == 1
        goes_straight_on = only_child and len(below) == 1 and reply is None
        guides = (trunk + (_FORK if goes_straight_on else connector))[-2 * MAX_INDENT :]
        chain_newest = None if connector else newest[entry.task_id]
        rows.append(Listed(entry, guides, descendants[entry.task_id] if is_folded else 0, chain_newest))
        inner = trunk
        if connector and not goes_straight_on:
            inner = (trunk + ("│ " if connector == _FORK else "  "))[-2 * MAX_INDENT :]
        if reply:
            pending.append((reply, trunk if connector == _REPLY else inner, _REPLY))
        pending += [(child, inner, _FORK if index else _LAST) for index, child in enumerate(below)]
    return rows
