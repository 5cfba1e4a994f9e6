"""The query for a Task's first search.

People ask "When does it run out?", and documents say "term" and "expire". Search matches words, so the model is first
asked for the words that a document would use, and those are added to the question.
"""

from collections import OrderedDict
from dataclasses import dataclass, field, replace

import anyio

from duale_tui.harness.models.model import Message
from duale_tui.harness.work.assignment import Assignment
from duale_tui.harness.work.errands import DelegatedErrand
from duale_tui.harness.work.turns import Composed
from duale_tui.text.cleaning import one_line

MAX_QUESTION = 600
MAX_REWORDING = 240
MAX_REMEMBERED = 256

_REQUEST = (
    "I will search formal documents by keyword, to answer this:\n\n{question}\n\n"
    "Which words would such a document use where it deals with this? List up to ten terms, including the likely "
    "heading, on one line and in the language of the question. Write nothing else, and do not answer the question."
)


@dataclass(slots=True)
class _Rewording:
    terms: str | None = None
    asking: anyio.Lock = field(default_factory=anyio.Lock)


class Rewordings:
    """Remembers the rewording of each table's question, so that a column pays for it once."""

    def __init__(self) -> None:
        self._known: OrderedDict[str, _Rewording] = OrderedDict()

    async def terms_for_column(self, work: Assignment, question: str) -> str:
        rewording = self._known.setdefault(question, _Rewording())
        self._known.move_to_end(question)
        if len(self._known) > MAX_REMEMBERED:
            self._known.popitem(last=False)
        async with rewording.asking:
            if rewording.terms is None:
                terms = await terms_for(work, question)
                rewording.terms = None if work.out_of_time else terms  # the next cell has a deadline of its own
        return rewording.terms or ""


def gist_of(instruction: str) -> str:
    """A long instruction has its question at one end or the other."""
    half = MAX_QUESTION // 2
    return instruction if len(instruction) <= MAX_QUESTION else f"{instruction[:half]} … {instruction[-half:]}"


async def terms_for(work: Assignment, question: str) -> str:
    """Return the model's terms for the question. They are empty if it gave none in time."""
    if work.resources.server is None:
        return ""  # a scripted model has no line for a request that its author did not write
    if work.out_of_time:
        return ""

    async def compose() -> Composed:
        turn = work.lean_turn()
        await work.room_in(turn)  # which has Ollama load the model
        return Composed(replace(turn, messages=[Message("instruction", _REQUEST.format(question=question))]))

    errand = DelegatedErrand(work, "Rewording", "Find the words that a document would use for the question.")
    reply = await errand.ask(compose, MAX_REWORDING)
    if reply is None:
        return ""
    terms = one_line(reply, MAX_REWORDING)
    errand.end(terms)
    return terms
