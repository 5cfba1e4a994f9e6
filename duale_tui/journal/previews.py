"""Streamed text, stored compactly.

A delta is first written as a row of its own, so that a cursor seen by two processes is stored once. Such a row takes
some forty times the space of its text and is slow to read back, so once there are many they are packed into one.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import starmap
from typing import NamedTuple

from pydantic_core import from_json

from duale_tui.sdk.events import ContentDelta, Envelope, ReasoningDelta
from duale_tui.sdk.preview import Preview
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import TaskState

PACKED = "content.packed"
WORTH_PACKING = 100

_KINDS: dict[str, type[ContentDelta | ReasoningDelta]] = {
    "content.delta": ContentDelta,
    "content.reasoning": ReasoningDelta,
}
DELTA_CLASSES = frozenset(_KINDS.values())
"""`type(event) in DELTA_CLASSES` is several times as fast as `isinstance` is on a pydantic model."""
_IS_LOOSE = "type IN ('content.delta', 'content.reasoning')"
_IS_WHOLE = """iif(
    json_valid(data),
    (json_type(data, '$.generation'), json_type(data, '$.sequence'), json_type(data, '$.delta'))
        = ('integer', 'integer', 'text'),
    FALSE
)"""
"""A damaged row stays as it is."""


class PackedDeltas(NamedTuple):
    """Many deltas of one kind and generation, under the cursor and time of the last to arrive."""

    task_id: TaskId
    cursor: str | None
    received_at: datetime
    kind: type[ContentDelta | ReasoningDelta]
    generation: int
    runs: list[tuple[range, str]]
    """Consecutive sequence numbers and their text. A string for each delta would take ten times the memory."""
    data: str
    """The stored row, for the few readers that need each delta."""

    def apply_to(self, state: TaskState) -> None:
        preview = preview_of(state, self.kind)
        if not all(preview.add_joined(self.generation, *run) for run in self.runs):
            for sequence, delta in self._deltas():
                preview.add(self.generation, sequence, delta)
        # A repeat adds no text, but moves the cursor. An event for each delta would take far too long.
        state.apply(self._envelope(self.runs[0][0].start, ""))

    def envelopes(self) -> Iterator[Envelope]:
        return starmap(self._envelope, self._deltas())

    def _deltas(self) -> Iterator[tuple[int, str]]:
        for first, deltas in from_json(self.data)["runs"]:
            yield from enumerate(deltas, first)

    def _envelope(self, sequence: int, delta: str) -> Envelope:
        event = self.kind(delta=delta, generation=self.generation, sequence=sequence)
        return Envelope(self.task_id, self.cursor, self.received_at, event)


def preview_of(state: TaskState, kind: type[ContentDelta | ReasoningDelta]) -> Preview:
    return state.preview if kind is ContentDelta else state.reasoning


def read_packed(task_id: TaskId, cursor: str | None, received_at: datetime, data: str) -> PackedDeltas:
    """Raise `ValueError` if the row is damaged."""
    match from_json(data, cache_strings=False):
        case {"type": str(kind), "generation": int(generation), "runs": [_, *_] as runs} if kind in _KINDS:
            with suppress(TypeError):
                joined = [(range(first, first + len(deltas)), "".join(deltas)) for first, deltas in runs]
                return PackedDeltas(task_id, cursor, received_at, _KINDS[kind], generation, joined, data)
    raise ValueError(data[:80])


def pack(db: sqlite3.Connection, task_number: int) -> None:
    """Replace a Task's rows of single deltas by one row for each kind and generation."""
    # SQLite does all that it can, since it runs without the GIL, and Python would hold up the keys.
    groups = db.execute(
        f"""
        SELECT type, json_extract(data, '$.generation') AS generation, count(*) AS size, max(id), json_group_array(id),
            '[' || group_concat(json_extract(data, '$.sequence', '$.delta')) || ']'
        FROM events WHERE task = ? AND {_IS_LOOSE} AND {_IS_WHOLE} GROUP BY type, generation
        """,
        (task_number,),
    ).fetchall()
    if sum(group["size"] for group in groups) < WORTH_PACKING:
        return
    for kind, generation, _, last, ids, deltas in groups:
        # Reversed, so that of two deltas with one sequence number the first is kept, as `Preview` keeps it.
        data = {"type": kind, "generation": generation, "runs": _runs(dict(reversed(json.loads(deltas))))}
        text = json.dumps(data, separators=(",", ":"), ensure_ascii=False)
        db.execute("UPDATE events SET type = ?, data = ? WHERE id = ?", (PACKED, text, last))
        db.execute("DELETE FROM events WHERE id IN (SELECT value FROM json_each(?)) AND id != ?", (ids, last))


def pack_all(db: sqlite3.Connection) -> None:
    for (task_number,) in db.execute(f"SELECT DISTINCT task FROM events WHERE {_IS_LOOSE}").fetchall():
        pack(db, task_number)


def _runs(deltas: dict[int, str]) -> list[tuple[int, list[str]]]:
    runs: list[tuple[int, list[str]]] = []
    for sequence in sorted(deltas):
        if sequence - 1 not in deltas:
            runs.append((sequence, []))
        runs[-1][1].append(deltas[sequence])
    return runs
