"""Streamed text, stored compactly.

A delta is first written as a row of its own, so that a cursor seen by two processes is stored once. Such a row takes
some forty times the space of its text and is slow to read back, so once there are many they are packed into one.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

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


class PackedDeltas(NamedTuple):
    """Many deltas of one kind and generation, under the cursor and time of the last to arrive."""

    task_id: TaskId
    cursor: str | None
    received_at: datetime
    kind: type[ContentDelta | ReasoningDelta]
    generation: int
    runs: list[tuple[int, list[str]]]
    """Deltas with consecutive sequence numbers, each run after the number of its first."""

    def apply_to(self, state: TaskState) -> None:
        # The first is applied as an event, for the cursor. An event for each would take far too long.
        state.apply(next(self.envelopes()))
        preview = preview_of(state, self.kind)
        for first, deltas in self.runs:
            known = len(preview.settled) - first
            if preview.generation == self.generation and known >= 0 and not preview.has_gap:
                preview.settled += deltas[known:]
            else:
                for sequence, delta in enumerate(deltas, first):
                    preview.add(self.generation, sequence, delta)

    def envelopes(self) -> Iterator[Envelope]:
        for first, deltas in self.runs:
            for sequence, delta in enumerate(deltas, first):
                event = self.kind(delta=delta, generation=self.generation, sequence=sequence)
                yield Envelope(self.task_id, self.cursor, self.received_at, event)


def preview_of(state: TaskState, kind: type[ContentDelta | ReasoningDelta]) -> Preview:
    return state.preview if kind is ContentDelta else state.reasoning


def read_packed(task_id: TaskId, cursor: str | None, received_at: datetime, data: str) -> PackedDeltas:
    """Raise `ValueError` if the row is damaged."""
    match json.loads(data):
        case {"type": str(kind), "generation": int(generation), "runs": [_, *_] as runs} if kind in _KINDS:
            return PackedDeltas(task_id, cursor, received_at, _KINDS[kind], generation, runs)
    raise ValueError(data[:80])


def pack(db: sqlite3.Connection, task_number: int) -> None:
    """Replace a Task's rows of single deltas by one row for each kind and generation."""
    # Fetched as one value: sqlite3 gives up the GIL for each row, and would wait for the busy event loop each time.
    count, loose = db.execute(
        "SELECT count(*), '[' || group_concat('[' || id || ',' || data || ']') || ']' FROM events"
        f" WHERE task = ? AND {_IS_LOOSE} AND json_valid(data)",
        (task_number,),
    ).fetchone()
    if count < WORTH_PACKING:
        return
    groups: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
    last_rows: dict[tuple[str, int], int] = {}
    packed_rows = []
    for row_id, event in json.loads(loose):
        match event:  # a damaged row stays as it is
            case {"type": str(kind), "generation": int(generation), "sequence": int(sequence), "delta": str(delta)}:
                groups[kind, generation].setdefault(sequence, delta)
                last_rows[kind, generation] = max(row_id, last_rows.get((kind, generation), 0))
                packed_rows.append(row_id)
    for (kind, generation), deltas in groups.items():
        data = {"type": kind, "generation": generation, "runs": _runs(deltas)}
        text = json.dumps(data, separators=(",", ":"), ensure_ascii=False)
        db.execute("UPDATE events SET type = ?, data = ? WHERE id = ?", (PACKED, text, last_rows[kind, generation]))
    db.execute(
        f"DELETE FROM events WHERE id IN (SELECT value FROM json_each(?)) AND {_IS_LOOSE}", (json.dumps(packed_rows),)
    )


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
