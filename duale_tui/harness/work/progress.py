"""Noticing a model that goes round in circles."""

import json
from collections.abc import Sequence

from duale_tui.harness import problems
from duale_tui.harness.history import Entry
from duale_tui.harness.limits import MAX_IDLE_TURNS
from duale_tui.harness.models.model import Call, Message
from duale_tui.sdk.errors import ProblemError

_WARNING = Message(
    "note", "You have made these Tool Calls before, with the same results. Try something else, or give your answer."
)


class Progress:
    """A turn makes progress if any of its calls is new, or gets a new result. That also catches longer cycles."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._idle_turns = 0

    @property
    def warnings(self) -> list[Message]:
        return [_WARNING] if self._idle_turns >= MAX_IDLE_TURNS // 2 else []

    def note(self, calls: Sequence[Call], results: Sequence[Entry]) -> None:
        """Take in a turn, and raise `ProblemError` if it is one idle turn too many."""
        texts = {result.call_id: result.text for result in results}
        turn = {hash((call.name, json.dumps(call.arguments, sort_keys=True), texts[call.call_id])) for call in calls}
        self._idle_turns = self._idle_turns + 1 if turn <= self._seen else 0
        self._seen |= turn
        if self._idle_turns >= MAX_IDLE_TURNS:
            detail = f"The model kept calling {calls[0].name[:100]} with the same arguments and the same result."
            raise ProblemError(problems.no_progress(detail))
