"""Which documents to research, and which passages to quote. The Library's ranking chooses, and this cuts it off."""

from itertools import groupby

from duale_tui.harness.models.offline.quotes import FIGURE, Quote, shared_words
from duale_tui.harness.models.offline.request import Request
from duale_tui.text.words import clause_number

ROOM = 1_000
"""About how many characters an answer to a question quotes."""
MAX_QUOTES = 3
BRIEF_QUOTES = 5
ENOUGH_WORDS = 2
"""A passage speaks to a question if it has this many of its words, or half of them."""


def documents_for(request: Request, ranking: list[Quote], listed: list[str]) -> list[str]:
    """Return the documents worth researching, given what the searches found."""
    if request.named:
        return request.named
    if not request.query:
        return request.likely or (listed if request.summarizes or request.compares else [])
    here = relevant(request, [quote for quote in ranking if quote.document in request.likely])
    everywhere = relevant(request, ranking)
    if here and here[0].document.startswith("attachments/"):
        everywhere = here
    elif here and _most_shared(request, here) >= _most_shared(request, everywhere):
        # The best passage of all stays in the running if its document is named after the subject.
        everywhere = [*here, *(each for each in everywhere[:1] if shared_words(each.document, request.words))]
    elif not (request.is_about_all or request.compares or request.is_listing or _numbered(request, everywhere)):
        # Every document with all of the question's words has as good a claim as the first.
        whole = [quote for quote in everywhere if quote.shared(request.words) == len(request.words)]
        everywhere = [*everywhere[:MAX_QUOTES], *whole]
    return list(dict.fromkeys(quote.document for quote in everywhere)) or request.likely


def has_rivals(request: Request, ranking: list[Quote], read: list[str]) -> bool:
    """Whether a document that is not `read` has as many of the question's words as the best passage."""
    if request.named or request.likely or not request.words:
        return False
    best = _most_shared(request, ranking)
    return any(quote.document not in read and quote.shared(request.words) == best for quote in ranking)


def chosen_quotes(request: Request, found: list[Quote], ranking: list[Quote]) -> list[Quote]:
    """`found` is what the research reported, document by document, and `ranking` orders passages across documents."""
    by_document = [list(group) for _, group in groupby(found, key=lambda quote: quote.document)]
    if not request.query:
        most = BRIEF_QUOTES if request.is_brief or len(by_document) > 1 else len(found)
        return [quote for quotes in by_document for quote in _highlights(quotes, most)]
    clauses = _numbered(request, found)
    if clauses:
        return clauses
    if request.is_listing:
        lists = sorted((_listed(request, quotes) for quotes in by_document), key=len, reverse=True)
        return [quote for quotes in lists for quote in quotes]
    if request.compares or request.is_about_all or len(request.named) > 1:
        return [each.narrowed(request.words, ROOM) for quotes in by_document for each in relevant(request, quotes)[:1]]
    ranked = sorted(found, key=lambda quote: ranking.index(quote) if quote in ranking else len(ranking))
    quotes: list[Quote] = []
    room = ROOM
    best = relevant(request, ranked)[: 1 if request.is_brief else MAX_QUOTES]
    for whole in best:
        # The ranking's first choice is often not the right one, so it must leave room for the next.
        quote = whole.narrowed(request.words, room if whole is best[-1] else room * 2 // 3)
        if not quotes or (len(quote.text) <= room and quote.shared(request.words) * 2 > whole.shared(request.words)):
            quotes.append(quote)
            room -= len(quote.text) + len(quote.document) + len(quote.place)
    return quotes


def relevant(request: Request, ranking: list[Quote]) -> list[Quote]:
    """Leave out the passages with too few of the question's words, and those with far fewer than one before them."""
    words = request.words
    clauses = _numbered(request, ranking)
    if clauses or not words:
        return clauses
    kept: list[Quote] = []
    most = 0
    for quote in dict.fromkeys(ranking):
        shared = quote.shared(words)
        # One word of several in common may be the best there is, but is too little for a second passage.
        enough = min(ENOUGH_WORDS, len(words) / 2) if not kept else min(ENOUGH_WORDS, len(words) // 2 + 1)
        in_name = shared_words(quote.document, words) if kept else 0
        if shared + in_name >= enough and shared * 2 >= most:
            kept.append(quote)
            most = max(most, shared)
    return kept


def _most_shared(request: Request, quotes: list[Quote]) -> int:
    return max((quote.shared(request.words) for quote in quotes), default=0)


def _numbered(request: Request, quotes: list[Quote]) -> list[Quote]:
    """Return the passages of the clauses that the request asks for by number."""
    wanted = request.clauses
    numbers = {quote: clause_number(quote.number_and_title[0]) for quote in quotes} if wanted else {}
    return [quote for quote, number in numbers.items() if any(number[: len(each)] == each for each in wanted)]


def _listed(request: Request, quotes: list[Quote]) -> list[Quote]:
    """Return the sections that are headed with the subject, or else every passage on it, in the document's order."""
    headed = [each for each in quotes if shared_words(each.heading, request.words) == len(request.words)]
    return sorted(headed or relevant(request, quotes), key=lambda quote: quote.offset)


def _highlights(quotes: list[Quote], most: int) -> list[Quote]:
    """Prefer one passage from each of the sections that have most figures."""
    order = []
    for _, group in groupby(quotes, key=lambda quote: quote.section):
        section = sorted(group, key=lambda quote: not FIGURE.search(quote.text))
        figures = sum(bool(FIGURE.search(quote.text)) for quote in section)
        order += [((place, -figures), quote) for place, quote in enumerate(section)]
    best = [quote for _, quote in sorted(order, key=lambda pair: pair[0])[:most]]
    return [quote for quote in quotes if quote in best]
