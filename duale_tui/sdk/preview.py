"""Streamed text, put in order. It is a preview: only the Task Outcome holds the answer."""

from collections.abc import Sequence


class Preview:
    """The highest generation's deltas, by ascending sequence."""

    def __init__(self) -> None:
        self.generation = 0
        self.settled: list[str] = []
        """The text of the deltas with none missing before them, in parts. Within a generation this only grows."""
        self._next = 0
        """The sequence number of the first delta that is missing."""
        self._early: dict[int, str] = {}

    def __bool__(self) -> bool:
        return bool(self.settled or self._early)

    @property
    def count(self) -> int:
        return self._next + len(self._early)

    @property
    def has_gap(self) -> bool:
        return bool(self._early)

    @property
    def text(self) -> str:
        return "".join([*self.settled, *(self._early[sequence] for sequence in sorted(self._early))])

    def reset(self, generation: int) -> bool:
        """Discard earlier generations, and return whether that changed anything."""
        if generation <= self.generation:
            return False
        self.generation, self.settled, self._next, self._early = generation, [], 0, {}
        return True

    def add(self, generation: int, sequence: int, delta: str) -> bool:
        """Take in a delta, and return whether it was new."""
        self.reset(generation)
        if generation < self.generation or sequence < self._next or sequence in self._early:
            return False
        self._early[sequence] = delta
        while self._next in self._early:
            self.settled.append(self._early.pop(self._next))
            self._next += 1
        return True

    def add_run(self, generation: int, first: int, deltas: Sequence[str]) -> None:
        """Take in deltas whose sequence numbers count up from `first`. If they are the very next, they are one part."""
        self.reset(generation)
        if generation == self.generation and first == self._next and not self._early:
            self.settled.append("".join(deltas))
            self._next += len(deltas)
        else:
            for sequence, delta in enumerate(deltas, first):
                self.add(generation, sequence, delta)
