"""What makes a Task a table's cell, the instruction that a model gets for one, and how silence is told."""

import re
from collections.abc import Iterable
from typing import Literal

from duale_tui.sdk.record import Record
from duale_tui.text.cleaning import clean

MAX_QUOTATIONS = 50
"""Of one typed answer."""

NOT_SAID = "The document does not say."
"""What a table shows when the document is silent, which differs from an answer and from a failure."""
NO_PASSAGE = "No passage has these words."
"""All that the mock can say, since it only matches words."""
UNFINISHED = "Time ran out before the model could answer from all that it had read, so this rests on its first answer."
"""A Task's notice. Its cell then needs review."""

# A small model that is shown `NOT_SAID` opens with it even when it has the clause in front of it.
NOTHING = "NONE"
_NOTHING_ALONE = re.compile(rf"[*_`]*{NOTHING}[*_`.\s]*")
_QUOTATION = re.compile(r'["“„«「『][^"“”„«»「」『』\n]{12,}+["“”»」』]|[「『].{4}|^ *>.{12}', re.MULTILINE)
_A_GAP = re.compile(
    rf"\b(?-i:{NOTHING})\b|\bsilent\b|\bno (?:\w+ )?(?:mention|information|provision|clause|reference)"
    r"|(?:\bnot|n't) (?:\w+ )?(?:say|mention|specif|state|address|contain|provide|include|f[io]u?nd)",
    re.IGNORECASE,
)
_HOW_TO_ANSWER = {
    "prose": (
        "Answer from the attached document alone, and quote the words that you rely on. Documents often have nothing "
        f"on a subject. If the passages are about other things, do not guess: reply with the one word {NOTHING}."
    ),
    # Offered an empty list in so many words, a small model takes it even when it has the answer.
    "typed": (
        'Answer from the attached document alone. First copy into "quotations" each sentence of it that bears on the '
        'question, word for word. Then give what they say as "value". Only if there is no such sentence, the value is '
        "null."
    ),
    "schema": (
        "Answer from the attached document alone. For what it does not say, give null or leave the property out. "
        f"Where the schema requires text, give exactly: {NOT_SAID}"
    ),
}


class CellRules(Record):
    """A request that has these asks one question of its attachments. Its instruction is the bare question."""

    answer: Literal["prose", "typed", "schema"] = "prose"
    """A typed answer is `{"quotations": [...], "value": ...}`. With `schema`, the schema is the user's own."""
    rules: str = ""
    """What the user says to every cell of the table."""
    with_tools: bool = False
    """Whether it is offered the SDK Tools. It never gets an MCP Tool."""


def cell_instruction(question: str, cell: CellRules | None) -> str:
    """Return the text to send. Without `cell`, that is the instruction as it stands."""
    if cell is None:
        return question
    return "\n\n".join(filter(None, [cell.rules, question, _HOW_TO_ANSWER[cell.answer]]))


def distinct_quotations(listed: Iterable[str]) -> list[str]:
    """Return the quotations that a typed answer lists, as they are shown and checked."""
    texts = dict.fromkeys(" ".join(each.split()) for each in listed if each.strip())
    return [*texts][:MAX_QUOTATIONS]


def says_nothing(text: str) -> bool:
    """Whether this is `NOT_SAID` and no more, whatever quotation marks or emphasis a model added."""
    return re.sub(r"^[\W_]+|[\W_]+$", "", clean(text).strip()[:200]).casefold() == NOT_SAID[:-1].casefold()


def finds_nothing(answer: str) -> bool:
    """Whether an answer reports a silent document. Reasons may come before the word or after.

    In doubt it is an answer, since that is shown whole. "None" can be one, and so is any that has a quotation.
    """
    return (
        answer.strip() == NO_PASSAGE
        or says_nothing(answer)
        or (_has_the_word(answer) and not _QUOTATION.search(answer))
    )


def may_be_silent(answer: str) -> bool:
    """Whether an answer gives reason to read more. A model that is asked for the one word often writes a sentence."""
    admits_a_gap = _A_GAP.search(answer) and not _QUOTATION.search(answer)
    return says_nothing(answer) or _has_the_word(answer) or bool(admits_a_gap)


def _has_the_word(answer: str) -> bool:
    first = answer.strip().partition("\n")[0]
    before, _, last = answer.strip().rpartition("\n")
    ends_with_it = _NOTHING_ALONE.fullmatch(last) and not before.rstrip("*_ \r\n").endswith(":")
    return bool(_NOTHING_ALONE.fullmatch(first) or ends_with_it)
