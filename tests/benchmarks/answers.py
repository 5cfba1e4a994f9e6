"""Puts labelled questions to a real model as a table's cells, and counts its answers. No other benchmark needs one.

Half of the cells are on a subject where the document is silent. The shortest documents are used first.

    right           silent where the label is; or else it quotes the labelled clause
    falsely silent  it says that the document is silent, though the label has a clause
    wrong           any other answer. One that is true but quotes another clause counts too, so read them
    unsettled       the Task failed or was stopped, found nothing but had not read all, or quoted but gave no value
"""

import argparse
from collections import Counter
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from duale_tui.config.loading import load_settings
from duale_tui.connect import open_session
from duale_tui.documents.quotations import quotations_in
from duale_tui.sdk.cells import distinct_quotations, finds_nothing
from duale_tui.sdk.events import Usage
from duale_tui.text.cleaning import one_line
from duale_tui.wording import seconds_text, share_text, usage_text
from tests.benchmarks.questions import ask_as_cell, bare, holds_span, questions_in

VERDICTS = ("right", "wrong", "falsely silent", "unsettled")
MIN_QUOTATION = 25
"""Letters and digits. A shorter quotation could stand in the labelled clause by chance."""


def chosen(folder, wordings, count):
    """Return answerable and silent questions in equal numbers, those of one document together."""
    questions = [each for each in questions_in(folder, wordings) if each["scope"] == "document"]
    questions.sort(key=lambda each: ((folder / "docs" / each["document"]).stat().st_size, each["document"]))
    answerable = [each for each in questions if each["answers"]][: (count + 1) // 2]
    silent = [each for each in questions if not each["answers"]][: count // 2]
    return [each for each in questions if each in answerable or each in silent]


def verdict(state, spans):
    if state.answer is None:
        return "unsettled"
    data = state.outcome.result.validated_data
    is_silent = finds_nothing(state.answer) if data is None else data["value"] is None
    has_read_all = state.coverage and state.coverage.is_complete
    if is_silent and (not has_read_all or (data and distinct_quotations(data["quotations"]))):
        return "unsettled"
    if is_silent:
        return "falsely silent" if spans else "right"
    quotations = [each.text for each in quotations_in(state.answer)] if data is None else data["quotations"]
    words = [each for each in map(bare, quotations) if len(each) >= MIN_QUOTATION]
    is_from_a_span = any(each in bare(span) for each in words for span in spans)
    return "right" if is_from_a_span or holds_span(state.answer, spans) else "wrong"


def tell(number, question, state, grade):
    read = share_text(state.coverage.share) if state.coverage else "0%"
    spent = usage_text(state.usage) if state.usage else "no tokens"
    took = seconds_text((state.ended_at or state.submitted_at) - state.submitted_at)
    label = one_line(question["answers"][0], 300) if question["answers"] else "(silent)"
    print(f"{number}. {grade.upper()} · read {read} · {spent} · {took} · {one_line(question['document'], 40)}")
    print(f"   Asked:    {question['question']}\n   Label:    {label}")
    print(f"   Answered: {one_line(state.answer or str(state.problem or state.outcome), 700)}", flush=True)


async def run(arguments, data_dir):
    names = ("model", "model_url", "profile", "context_tokens")
    flags = {name: getattr(arguments, name) for name in names} | {"backend": "local", "data_dir": data_dir}
    grades = {"answerable": Counter(), "silent": Counter()}
    usage = Usage()
    async with open_session(load_settings(flags)) as workspace:
        for number, question in enumerate(chosen(arguments.set, arguments.wordings, arguments.cells), 1):
            deadline = timedelta(minutes=arguments.minutes)
            state = await ask_as_cell(workspace, arguments.set, question, typed=arguments.typed, deadline=deadline)
            grade = verdict(state, question["answers"])
            grades["answerable" if question["answers"] else "silent"][grade] += 1
            usage += state.usage or Usage()
            tell(number, question, state, grade)
    for kind, counts in grades.items():
        print(f"Of {counts.total()} {kind}: {', '.join(f'{counts[each]} {each}' for each in VERDICTS)}")
    print(usage_text(usage))


def parse(words=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path, help="a folder with docs/ and questions.jsonl")
    parser.add_argument("--wordings", type=Path, metavar="FILE", help="ask in these words, by category")
    parser.add_argument("--cells", type=int, default=20)
    parser.add_argument("--typed", action="store_true", help="ask as a typed column does, and not for prose")
    parser.add_argument("--minutes", type=float, default=30, help="the deadline of each cell")
    parser.add_argument("--context-tokens", type=int)
    for flag in ("--model", "--model-url", "--profile"):
        parser.add_argument(flag)
    return parser.parse_args(words)


if __name__ == "__main__":
    with TemporaryDirectory(prefix="duale-tui-answers-") as folder:
        anyio.run(run, parse(), folder)
