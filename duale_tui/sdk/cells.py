"""The instruction for one cell of a table, and how to recognise an answer that found nothing in its document."""

import re

from duale_tui.text.cleaning import clean

NOT_SAID = "The document does not say."
"""What a table shows when the document is silent, which differs from an answer and from a failure."""

# A small model that is shown `NOT_SAID` opens with it even when it has the clause in front of it.
_NOTHING = "NONE"
_NOTHING_ALONE = re.compile(rf"[*_`]*{_NOTHING}[*_`.\s]*")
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
    """Whether this is `NOT_SAID` and no more, whatever quotation marks or emphasis a model added."""
    return re.sub(r"^[\W_]+|[\W_]+$", "", clean(text).strip()[:200]).casefold() == NOT_SAID[:-1].casefold()


def finds_nothing(answer: str) -> bool:
    """Whether an answer to `cell_instruction` reports a silent document. Reasons may come before the word or after.

    In doubt it is an answer, since that is shown whole. "None" can be one, and so can a quotation or an item of a list.
    """
    first, (before, _, last) = answer.strip().partition("\n")[0], answer.strip().rpartition("\n")
    ends_with_it = _NOTHING_ALONE.fullmatch(last) and not before.rstrip("*_ \r\n").endswith(":")
    return says_nothing(answer) or bool(_NOTHING_ALONE.fullmatch(first) or ends_with_it)
