"""Delegated work: research on one document, and a review of the quotations that the research gave."""

import math
import re
from itertools import groupby
from pathlib import Path

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.readers import Document
from duale_tui.documents.wordfinder import WordFinder
from duale_tui.harness.models.model import Call, Reply
from duale_tui.harness.models.offline.answer import code, escaped
from duale_tui.harness.models.offline.quotes import (
    FIGURE,
    QUOTED,
    Quote,
    matches_in,
    quoted,
    quotes_in,
    report,
    unquoted,
)
from duale_tui.harness.models.offline.situation import Exchange, Situation
from duale_tui.harness.tools.library import MAX_READ

MAX_PARTS = 5
MAX_SECTIONS = 20
SUMMARY_QUOTES = 15
SUMMARY_QUOTE_LENGTH = 300
MAX_HEADINGS_NAMED = 6

_REVIEW = "Check that each quotation is in the document, at the place that it cites."


def research_call(document: str, query: str, limit: int, details: list[str]) -> Call:
    """Delegate a summary, or with `query` a search for `limit` passages. Each of `details` is looked up as well."""
    opening = (
        f"Find up to {limit} passages of {quoted(document)} on: {query}" if query else f"Summarize {quoted(document)}."
    )
    objective = "\n".join([opening, *(f"Also find: {detail}" for detail in details)])
    return Call("delegate", {"objective": objective, "name": "Document research"})


def review_call(quotes: list[Quote]) -> Call:
    return Call("delegate", {"objective": f"{_REVIEW}\n\n{report(quotes)}", "name": "Review"})


def refuted_in(review: str) -> list[Quote]:
    """Return the quotations that a review found not to be in their documents."""
    return quotes_in(review) if review.startswith("Confirmed ") else []


def delegated_work(situation: Situation) -> Reply:
    objective = situation.instruction.text
    if objective.startswith(_REVIEW):
        return _review(situation)
    asked = re.match(rf"(?:Summarize|Find up to (\d+) passages of) ({QUOTED})(?: on: (.*))?", objective)
    if not asked:
        return Reply(report([], ["The offline model can research only a document that the objective names."]))
    document = unquoted(asked[2])
    queries = [(asked[3], int(asked[1]))] if asked[1] and asked[3] else []
    queries += [(detail, 2) for detail in re.findall("^Also find: (.*)", objective, re.M)]
    wanted = [Call("library_search", {"query": query, "document": document, "limit": most}) for query, most in queries]
    reads = situation.made("library_read")
    more = _next_offset(reads[-1]) if reads else 0
    if not asked[3] and more is not None and len(reads) < MAX_PARTS:
        wanted.append(_read_call(document, more, MAX_READ))
    calls = situation.still_to_make(*wanted)
    if calls:
        return Reply(calls=calls)

    quotes: list[Quote] = []
    notes = situation.troubles()[-1:]
    if reads:
        quotes, left_out = _summary([quote for read in reads if read.succeeded for quote in _passages(read)])
        if left_out:
            rest = f"; and {len(left_out) - MAX_HEADINGS_NAMED:,} more" if left_out[MAX_HEADINGS_NAMED:] else ""
            names = escaped("; ".join(left_out[:MAX_HEADINGS_NAMED]))
            notes.append(f"Left out of the summary of {code(document)}: {names}{rest}.")
        if more:
            notes.append(f"Only the first {more:,} characters of {code(document)} were read.")
    found = dict.fromkeys([*quotes, *matches_in(situation.own)])
    return Reply(report(found, notes) or f"Nothing in {quoted(document)} matches.")


def _review(situation: Situation) -> Reply:
    quotes = quotes_in(situation.instruction.text)
    parts = dict.fromkeys((quote.document, quote.offset, quote.length) for quote in quotes)
    calls = situation.still_to_make(*(_read_call(*part) for part in parts))
    if calls:
        return Reply(calls=calls)
    confirmed, wrong = 0, []
    for part in parts:
        # A quotation from a part that could not be read is unconfirmed, which is not the same as wrong.
        read = situation.reply_to(_read_call(*part))
        if read and read.succeeded:
            finder = WordFinder(read.text, 0, len(read.text))
            for quote in (each for each in quotes if (each.document, each.offset, each.length) == part):
                # The header of a long table stands further up than its rows.
                lines = quote.text.split("\n")[0 if quote.is_prose else 2 :]
                if all(line.strip("`") in read.text or finder.find(line) for line in lines):
                    confirmed += 1
                else:
                    wrong.append(quote)
    verdict = f"Confirmed {confirmed} of {len(quotes)}." + (" These are not there:" if wrong else "")
    return Reply(f"{verdict}\n\n{report(wrong, situation.troubles())}".strip())


def _read_call(document: str, offset: int, length: int) -> Call:
    return Call("library_read", {"document": document, **({"offset": offset} if offset else {}), "length": length})


def _next_offset(read: Exchange) -> int | None:
    more = re.search(r"Continue with offset=(\d+)\]", read.text.partition("\n")[0])
    return int(more[1]) if more and read.succeeded else None


def _passages(read: Exchange) -> list[Quote]:
    name, offset = read.call.arguments["document"], read.call.arguments.get("offset", 0)
    is_plain = not re.search(r"\.(?!txt$|text$|rst$)[a-z]\w*$", name.lower())
    document = DocumentText(name, Path(name), Document(read.text.partition("\n\n")[2], is_plain=is_plain))
    texts = ((each.heading, each.header + document.text[each.start : each.end]) for each in document.passages)
    return [Quote.of(name, heading, text, "", offset, MAX_READ) for heading, text in texts]


def _summary(passages: list[Quote]) -> tuple[list[Quote], list[str]]:
    """Return the opening sentences of each section's first passages, and the sections that there was no room for."""
    passages = [each for each in passages if len(each.text) > 25] or passages
    sections = [list(group) for _, group in groupby(passages, key=lambda passage: passage.section)]
    count = min(len(sections), MAX_SECTIONS)
    chosen = [sections[n * len(sections) // count] for n in range(count)]
    budget = SUMMARY_QUOTES // (2 if sum(len(each.text) for each in passages) > 8_000 else 1)
    quotes = []
    for section in chosen:
        share = min(math.ceil(budget * len(section) / sum(map(len, chosen))), max(3, 8 // count))
        # Amounts and periods are what a reader looks for first.
        best = sorted(range(len(section)), key=lambda n: -2 / (1 + n) - bool(FIGURE.search(section[n].text)))[:share]
        quotes += [
            section[n].narrowed([], SUMMARY_QUOTE_LENGTH * (1 if section[n].is_prose else 2)) for n in sorted(best)
        ]
    left_out = {section[0].section: None for section in sections if section not in chosen}
    return quotes, list(filter(None, left_out))
