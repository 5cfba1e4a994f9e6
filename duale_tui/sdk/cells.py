"""The instruction for one cell of a table, which is a question about one attached document, and how silence is told."""

import re

from duale_tui.sdk.text import clean

NOT_SAID = "The document does not say."
"""What a table shows when the document is silent, which differs from an answer and from a failure."""

# A small model that is shown `NOT_SAID` opens with it even when it has the clause in front of it.
_NOTHING = "NONE"
_LAST_PARAGRAPH = (
    "Answer from the attached document alone, and quote the words that you rely on. Documents often have nothing on a "
    f"subject. If the passages are about other things, do not guess: reply with the one word {_NOTHING}."
)


def cell_instruction(question: str) -> str:
    return f"{question}\n\n{_LAST_PARAGRAPH}"


def question_in(instruction: str) -> str:
    """Return a cell's question alone. Any other instruction comes back as it is."""
    question, _, last = instruction.rpartition("\n\n")
    return question if question.strip() and (last == _LAST_PARAGRAPH or NOT_SAID in last) else instruction


def says_nothing(text: str) -> bool:
    """Whether this is `NOT_SAID` and no more."""
    return _bare(text).casefold() == _bare(NOT_SAID).casefold()


def finds_nothing(answer: str) -> bool:
    """Whether an answer to `cell_instruction` reports a silent document. A model may give its reasons first.

    Only capitals count, since "None" can be a real answer, as to "Which fees apply?".
    """
    return says_nothing(answer) or _bare(answer.strip().rpartition("\n")[2]) == _NOTHING


def _bare(text: str) -> str:
    """Drop the quotation marks, emphasis and full stop that a model may add."""
    return re.sub(r"^[\W_]+|[\W_]+$", "", clean(text).strip()[:200])
