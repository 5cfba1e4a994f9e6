"""Sets of labelled questions, and how to put one to a model as a table's cell.

A set is a folder with `docs/` and `questions.jsonl`. Each line gives a `question`, its `document`, the spans that are
its `answers`, and a `scope`. With no answers, the document is silent. With the scope "document", the question is about
that document alone. A file of wordings is a JSON object that gives another question for each line's `category`.
"""

import json
import re
from unicodedata import normalize

from duale_tui.sdk.cells import CellRules
from duale_tui.tables.columns import Column
from duale_tui.workspace.drafts import Draft

LONG_SPAN = 80
STRIDE = 5


def questions_in(folder, wordings=None):
    """With a file of wordings, return only the questions that it rewords, in its words."""
    lines = (folder / "questions.jsonl").read_text().splitlines()
    questions = [json.loads(line) for line in lines if line]
    if wordings is None:
        return questions
    reworded = json.loads(wordings.read_text())
    return [each | {"question": reworded[each["category"]]} for each in questions if each.get("category") in reworded]


def bare(text):
    return "".join(re.findall(r"[^\W_]", normalize("NFKC", text).lower()))


def holds_span(text, spans):
    """Case, spaces and punctuation do not count, and any unbroken half of a long span will do."""
    text = bare(text)
    for span in filter(None, map(bare, spans)):
        size = len(span) // 2 if len(span) > LONG_SPAN else len(span)
        last = len(span) - size
        if any(span[start : start + size] in text for start in {*range(0, last, STRIDE), last}):
            return True
    return False


async def ask_as_cell(workspace, folder, question, *, typed=False, **options):
    """Return the state of the cell's Task, once it has ended."""
    draft = Draft(
        question["question"],
        files=((folder / "docs" / question["document"]).absolute(),),
        attachments_only=True,
        cell=CellRules(answer="typed" if typed else "prose"),
        response_format=Column(name="Answer", question=question["question"], type="text").response_format
        if typed
        else None,
        **options,
    )
    state = await workspace.start(draft)
    await workspace.wait(state)
    return state
