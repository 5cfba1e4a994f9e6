"""How often a labelled clause is found: by search, by the offline model, and in what a table's cell sends its model.

For the last, a scripted model on loopback never finds anything, so the figure is what a cell shows before it gives up.
questions.py describes the sets.
"""

import argparse
import os
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from duale_tui.config.loading import load_settings
from duale_tui.connect import open_session
from duale_tui.library.library import open_library
from tests.benchmarks.figures import at_least, at_most, measured, note
from tests.benchmarks.questions import ask_as_cell, holds_span, questions_in
from tests.harness.chat.server import model_server, saying
from tests.harness.offline.mock import open_mock
from tests.library.files import call

SEARCH_TARGETS = {"cuad": 90, "xquad-en": 98, "xquad-de": 98, "xquad-zh": 98}
ANSWER_TARGETS = {"cuad": 60, "xquad-en": 88, "xquad-zh": 80}
MEDIAN_ANSWER = 1_200
REACH_TARGET = 97
CONTEXTS = (8192, 131_072)


async def measure(folder, questions):
    """Return the percent of the questions that search and the offline model's answers hit, and the answers' lengths."""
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


async def measure_reach(folder, questions, context_tokens):
    """Return the percent of the questions whose clause a cell sent to its model, and the requests that a cell took."""
    reached, requests = [], 0
    with TemporaryDirectory() as data_dir:
        async with model_server(saying("NONE")) as server:
            flags = {"model": "nobody", "model_url": server.url, "context_tokens": context_tokens, "data_dir": data_dir}
            async with open_session(load_settings({"backend": "local", **flags})) as workspace:
                for each in questions:
                    await ask_as_cell(workspace, folder, each)
                    sent = (message["content"] for request in server.requests for message in request["messages"])
                    reached.append(any(holds_span(text, each["answers"]) for text in sent))
                    requests += len(server.requests)
                    server.requests.clear()
    return 100 * statistics.mean(reached), requests / len(questions)


def report(folder, wordings):
    """Yield a set's figures. The targets of search hold for a set's own wording."""
    questions = [each for each in questions_in(folder, wordings) if each["answers"]]
    if not questions:
        return
    name = f"{folder.name}, reworded" if wordings else folder.name
    searched, answered, lengths = anyio.run(measure, folder, questions)
    note(f"{name}: {len(questions)} questions")
    for what, percent, targets in (
        ("search", searched, SEARCH_TARGETS),
        ("the offline model", answered, ANSWER_TARGETS),
    ):
        subject = f"{name}, found by {what}"
        yield at_least(subject, percent, targets[name], "%") if name in targets else measured(subject, percent, "%")
    yield at_most(f"{name}, median answer", statistics.median(lengths), MEDIAN_ANSWER, " characters")
    cells = [each for each in questions if each["scope"] == "document"]
    for tokens in CONTEXTS if cells else ():
        reached, requests = anyio.run(measure_reach, folder, cells, tokens)
        subject = f"{name}, clauses sent in a context of {tokens:,} ({requests:.1f} requests a cell)"
        yield at_least(subject, reached, REACH_TARGET, "%")


def sets_in(folder):
    return sorted(file.parent for file in folder.rglob("questions.jsonl"))


def report_all(folder, wordings=None):
    os.environ["DUALE_TUI_CONFIG"] = os.devnull  # your own settings would change what a cell is sent
    rewordings = [wordings] if wordings else list(folder.glob("plain.json"))
    for each_set in sets_in(folder):
        for wording in (None, *rewordings):
            yield from report(each_set, wording)


def retrieval(bench):
    """How often search, the offline model and a table's cell reach a labelled clause. It needs --questions"""
    if bench.questions:
        yield from report_all(bench.questions)
    else:
        note("skipped")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a set of questions, or a folder of sets")
    parser.add_argument("--wordings", type=Path, metavar="FILE", help="also ask in these words. Default: plain.json")
    arguments = parser.parse_args()
    if not sets_in(arguments.folder):
        parser.error(f"{arguments.folder} holds no questions.jsonl")
    figures = list(report_all(arguments.folder, arguments.wordings))
    return int(not all(figure.is_met for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
