"""How often search and the offline model return a labelled span: python -m tests.benchmarks.retrieval FOLDER

FOLDER holds question sets, or is one. A set has `docs/` and `questions.jsonl`, whose lines give a `question`, its
`document`, the spans that are its `answers`, and a `scope`. With the scope "document", the question names its document.
"""

import json
import re
import statistics
import sys
from pathlib import Path
from unicodedata import normalize

import anyio

from duale_tui.library.library import open_library
from tests.benchmarks.figures import at_most, note
from tests.harness.offline.mock import open_mock
from tests.library.files import call

SEARCH_TARGETS = {"cuad": 90, "xquad-en": 98, "xquad-de": 98, "xquad-zh": 98}
ANSWER_TARGETS = {"cuad": 60, "xquad-en": 88, "xquad-zh": 80}
MEDIAN_ANSWER = 1_200
LONG_SPAN = 80
STRIDE = 5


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


async def measure(folder):
    """Return the percent of answerable questions that search and the answers hit, and the answers' lengths."""
    lines = (folder / "questions.jsonl").read_text().splitlines()
    questions = [question for question in map(json.loads, filter(None, lines)) if question["answers"]]
    searched, answered, lengths = [], [], []
    async with open_library(folder / "docs", data_dir=None) as library, open_mock(folder / "docs") as ask:
        for each in questions:
            within = {"document": each["document"]} if each["scope"] == "document" else {}
            matches = (await call(library, "library_search", query=each["question"], **within)).output["matches"]
            searched.append(any(holds_span(match["excerpt"], each["answers"]) for match in matches))
            answer = (await ask(f"In {each['document']}: {each['question']}" if within else each["question"])).answer
            answered.append(holds_span(answer, each["answers"]))
            lengths.append(len(answer))
    return 100 * statistics.mean(searched), 100 * statistics.mean(answered), lengths


def main():
    sets = sorted(file.parent for file in Path(sys.argv[1]).rglob("questions.jsonl")) if len(sys.argv) == 2 else []
    if not sets:
        sys.exit(__doc__)
    met = []
    for folder in sets:
        searched, answered, lengths = anyio.run(measure, folder)
        note(f"{folder.name}: of {len(lengths)} questions, search holds {searched:.0f}% and the answer {answered:.0f}%")
        for what, percent, targets in (("search", searched, SEARCH_TARGETS), ("answer", answered, ANSWER_TARGETS)):
            if folder.name in targets:
                met.append(at_most(f"{folder.name}, {what} misses", 100 - percent, 100 - targets[folder.name], "%"))
        met.append(at_most(f"{folder.name}, median answer", statistics.median(lengths), MEDIAN_ANSWER, " characters"))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
