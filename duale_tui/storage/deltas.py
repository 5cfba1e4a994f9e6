"""Events as both stores keep them. Deltas are packed, since a row for each would take forty times their space."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Annotated, Literal, TypeAlias, TypeVar

from pydantic import Field
from pydantic_core import to_json

from duale_tui.sdk.events import ContentDelta, Delta, Event, ReasoningDelta, parse_event
from duale_tui.sdk.origin import STORED
from duale_tui.sdk.record import Record
from duale_tui.text.cleaning import well_formed

P = TypeVar("P")


class PackedDeltas(Record):
    """Deltas of one kind and generation."""

    type: Literal["content.delta", "content.reasoning"]
    generation: int
    runs: list[tuple[int, Annotated[list[str], Field(min_length=1)]]] = Field(min_length=1)
    """Each is a sequence number, and the texts of the deltas that count up from it."""

    def delta(self, sequence: int, text: str) -> Delta:
        kind = ContentDelta if self.type == "content.delta" else ReasoningDelta
        return kind(delta=text, generation=self.generation, sequence=sequence)


StoredEvent: TypeAlias = Event | PackedDeltas


def stored_json(record: Record) -> str:
    try:
        return record.model_dump_json(context=STORED)
    except ValueError:  # an error's message can quote a path that is not UTF-8
        return to_json(well_formed(record.model_dump(context=STORED)), inf_nan_mode="null").decode()


def parse_stored(data: str) -> StoredEvent:
    """Read a stored row's JSON, or raise `ValueError`."""
    try:
        return parse_event(data)
    except ValueError:
        return PackedDeltas.model_validate_json(data)


def pack(placed: Iterable[tuple[P, StoredEvent]]) -> Iterator[tuple[P, StoredEvent]]:
    """Join neighbouring deltas of one kind and generation. Each event has a place, and a pack takes its last one's."""
    for stream, neighbours in groupby(placed, key=lambda pair: _stream_of(pair[1])):
        group = list(neighbours)
        if stream is None or len(group) == 1:
            yield from group
        else:
            kind, generation = stream
            runs = _joined_runs(event for _, event in group)
            yield group[-1][0], PackedDeltas(type=kind, generation=generation, runs=runs)


def unpack(stored: StoredEvent) -> Iterator[Event]:
    if not isinstance(stored, PackedDeltas):
        yield stored
        return
    for first, texts in stored.runs:
        for sequence, text in enumerate(texts, first):
            yield stored.delta(sequence, text)


def _stream_of(event: StoredEvent) -> tuple[Literal["content.delta", "content.reasoning"], int] | None:
    return (event.type, event.generation) if isinstance(event, Delta | PackedDeltas) else None


def _joined_runs(events: Iterable[StoredEvent]) -> list[tuple[int, list[str]]]:
    """Of two deltas with one sequence number the first is kept, as `Preview` keeps it."""
    texts: dict[int, str] = {}
    for event in events:
        assert isinstance(event, Delta | PackedDeltas)
        runs = event.runs if isinstance(event, PackedDeltas) else [(event.sequence, [event.delta])]
        for first, run in runs:
            for sequence, text in enumerate(run, first):
                texts.setdefault(sequence, text)
    joined: list[tuple[int, list[str]]] = []
    for sequence in sorted(texts):
        if sequence - 1 not in texts:
            joined.append((sequence, []))
        joined[-1][1].append(texts[sequence])
    return joined
