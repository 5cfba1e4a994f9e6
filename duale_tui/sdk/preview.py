"""Streamed text, put in order. It is a preview: only the Task Outcome holds the answer."""


class Preview:
    """The highest generation's deltas, by ascending sequence."""

    def __init__(self) -> None:
        self.generation = 0
        self.settled: list[str] = []
        """The deltas with none missing before them. Within a generation this only grows."""
        self._early: dict[int, str] = {}

    def __bool__(self) -> bool:
        return bool(self.settled or self._early)

    @property
    def count(self) -> int:
        return len(self.settled) + len(self._early)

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
        self.generation, self.settled, self._early = generation, [], {}
        return True

    def add(self, generation: int, sequence: int, delta: str) -> bool:
        """Take in a delta, and return whether it was new."""
        if generation == self.generation and sequence == len(self.settled) and not self._early:  # nearly every one
            self.settled.append(delta)
            return True
        self.reset(generation)
        if generation < self.generation or sequence < len(self.settled) or sequence in self._early:
            return False
        self._early[sequence] = delta
        while len(self.settled) in self._early:
            self.settled.append(self._early.pop(len(self.settled)))
        return True
