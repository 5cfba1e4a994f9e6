"""The instruction for one cell of a table: a question about one attached document."""

NOT_SAID = "The document does not say."
"""The whole answer when the document is silent, so that a table can tell that from an answer and from a failure."""

_LAST_PARAGRAPH = f"\n\nAnswer from the attached document alone. If it does not say, answer exactly: {NOT_SAID}"


def cell_instruction(question: str) -> str:
    return question + _LAST_PARAGRAPH


def question_in(instruction: str) -> str:
    """Return a cell's question alone. Any other instruction comes back as it is."""
    question, _, last = instruction.rpartition("\n\n")
    return question if question.strip() and NOT_SAID in last else instruction
