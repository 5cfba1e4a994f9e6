"""Delegated work: read the cited documents afresh, and check each quotation against them."""

import re

from duale_tui.harness.models.model import Call, Reply
from duale_tui.harness.models.offline.context import Context
from duale_tui.harness.models.offline.quotes import Quote, next_offset, passages_read, quotes_in, report
from duale_tui.harness.models.offline.research import read_call

NAME = "Review"
MOST_SECTION_READS = 12

_OBJECTIVE = "Check that each quotation is in the document, and under the heading, that it cites."
_VERDICT = re.compile(r"Confirmed (\d+) of \d+ quotations?\.")


def review_call(quotes: list[Quote]) -> Call:
    return Call("delegate", {"objective": f"{_OBJECTIVE}\n\n{report(quotes)}", "name": NAME})


def is_review(objective: str) -> bool:
    return objective.startswith(_OBJECTIVE)


def verdict_in(result: str) -> tuple[int, list[Quote]]:
    """Return how many quotations a review confirmed, and those that it found to be wrong."""
    verdict = _VERDICT.match(result)
    return (int(verdict[1]), quotes_in(result)) if verdict else (0, [])


def review(context: Context) -> Reply:
    quotes = quotes_in(context.instruction.text)
    documents = list(dict.fromkeys(quote.document for quote in quotes))
    if calls := context.still_to_make(*map(read_call, documents)):
        return Reply(calls=calls)

    sections: dict[tuple[str, str], str] = {}
    for read in context.made("library_read"):
        for passage in passages_read([read]):
            key = passage.document, passage.heading
            sections[key] = f"{sections.get(key, '')} {passage.text}"
    doubtful = [quote for quote in quotes if not _stands_in(sections.get((quote.document, quote.heading), ""), quote)]

    def was_read_whole(call: Call) -> bool:
        read = context.reply_to(call)
        return read is not None and read.succeeded and next_offset(read) is None

    unread = [quote for quote in doubtful if not was_read_whole(read_call(quote.document))]
    places = list(dict.fromkeys((quote.document, quote.heading) for quote in unread if quote.heading))
    wanted = (read_call(document, heading=heading) for document, heading in places[:MOST_SECTION_READS])
    if calls := context.still_to_make(*wanted):
        return Reply(calls=calls)

    # A quotation from a part that could not be read is unconfirmed, which is not the same as wrong.
    wrong = [
        quote
        for quote in doubtful
        if quote not in unread or was_read_whole(read_call(quote.document, heading=quote.heading))
    ]
    verdict = f"Confirmed {len(quotes) - len(doubtful)} of {len(quotes)} quotation{'s' * (len(quotes) != 1)}."
    findings = report(wrong, context.troubles())
    return Reply("\n\n".join(filter(None, [verdict, "These are not there:" if wrong else "", findings])))


def _stands_in(section: str, quote: Quote) -> bool:
    """Whether every run of quoted words is in the section, in the order quoted."""
    section = " ".join(section.split())
    position = 0
    for fragment in re.split(r"[\n…]", quote.text):
        fragment = " ".join(fragment.split())
        if (found := section.find(fragment, position)) < 0:
            return False
        position = found + len(fragment)
    return bool(section)
