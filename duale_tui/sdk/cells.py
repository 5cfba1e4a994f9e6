"""The instruction for one cell of a table: a question about one attached document."""

NOT_SAID = "The document does not say."
"""The whole answer when the document is silent, so that a table can tell that from an answer and from a failure."""

# A small model tends to repeat how an instruction ends, so this does not end with `NOT_SAID`.
_LAST_PARAGRAPH = (
    f'\n\nIf the attached document has nothing on this, reply only "{NOT_SAID}" '
    "Otherwise answer the question from that document alone."
)


def cell_instruction(question: str) -> str:
    return question + _LAST_PARAGRAPH


def question_in(instruction: str) -> str:
    """Return a cell's question alone. Any other instruction comes back as it is."""
    question, _, last = instruction.rpartition("\n\n")
    return question if question.strip() and NOT_SAID in last else instruction
