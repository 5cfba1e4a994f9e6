"""Delegated work: read one document, and report the passages that bear on the objective."""

import re

from duale_tui.harness.models.model import Call, Reply
from duale_tui.harness.models.offline.context import Context
from duale_tui.harness.models.offline.markdown import code, escaped
from duale_tui.harness.models.offline.quotes import (
    QUOTED_NAME,
    matches_in,
    next_offset,
    passages_read,
    quoted_name,
    report,
    unquoted_name,
)
from duale_tui.harness.models.offline.relevance import MOST_LISTED, Question
from duale_tui.harness.models.offline.summary import summarize
from duale_tui.harness.models.offline.terms import query_for, subject_words
from duale_tui.harness.tools.library import LONGEST_READ
from duale_tui.library.blocks import is_prose

NAME = "Document research"
MOST_PARTS = 5
MOST_HEADINGS_NAMED = 6


def research_call(document: str, question: str, words: list[str], details: list[str]) -> Call:
    """Delegate a summary, or with `words` a question. Each of `details` is looked up as well."""
    lines = [f"Summarize {quoted_name(document)}."]
    if words:
        lines = [f"Find what {quoted_name(document)} says on this: {question}", f"Keywords: {' '.join(words)}"]
    lines += [f"Also find: {detail}" for detail in details]
    return Call("delegate", {"objective": "\n".join(lines), "name": NAME})


def researched_document(call: Call) -> str | None:
    return _document(call.arguments.get("objective", "")) if call.name == "delegate" else None


def read_call(document: str, **part: str | int) -> Call:
    return Call("library_read", {"document": document, "length": LONGEST_READ, **part})


def research(context: Context) -> Reply:
    objective = context.instruction.text
    if (document := _document(objective)) is None:
        return Reply(report([], ["The offline model can research only a document that the objective names."]))
    asked = re.search(r" says on this: (.*)\nKeywords: (.*)", objective)
    reads = context.made("library_read")
    wanted = [read_call(document)]
    if asked:
        wanted.insert(0, Call("library_search", {"query": query_for(asked[2].split()), "document": document}))
    more = next_offset(reads[-1]) if reads else None
    # For a question, the search has already reached the parts that were not read.
    if more and not asked and len(reads) < MOST_PARTS:
        wanted.append(read_call(document, offset=more))
    if calls := context.still_to_make(*wanted):
        return Reply(calls=calls)

    passages, notes = passages_read(reads), context.troubles()[-1:]
    if more or not passages:
        passages += [match for match in matches_in(context.own) if match not in passages]
    if asked:
        quotes = Question.of(asked[1], asked[2].split()).select(passages)
        if len(quotes) >= MOST_LISTED:
            notes.append(f"{code(document)} may have more on this than the {len(quotes)} passages quoted.")
    else:
        quotes, left_out = summarize(passages)
        if left_out:
            notes.append(f"Left out of the summary of {code(document)}: {_some_of(left_out)}.")
        if more:
            notes.append(f"Only the first {more:,} characters of {code(document)} were read.")
    if any(not is_prose(quote.text) and quote not in passages for quote in quotes):
        notes.append("Tables and listings are quoted in part.")
    for detail in re.findall(r"^Also find: (.*)", objective, re.MULTILINE):
        question = Question.of(detail, subject_words(detail))
        quotes += [question.narrowed(quote) for _, quote in question.ranked(passages)[:2]]
    return Reply(report(dict.fromkeys(quotes), notes) or f"Nothing in {quoted_name(document)} matches.")


def _document(objective: str) -> str | None:
    named = re.match(rf"(?:Summarize|Find what) ({QUOTED_NAME})", objective)
    return unquoted_name(named[1]) if named else None


def _some_of(headings: list[str]) -> str:
    rest = len(headings) - MOST_HEADINGS_NAMED
    return escaped("; ".join(headings[:MOST_HEADINGS_NAMED]).rstrip(".")) + (f"; and {rest:,} more" if rest > 0 else "")
