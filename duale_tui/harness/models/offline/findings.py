"""From what the research found to what the answer says."""

import re
from itertools import groupby

from duale_tui.harness.models.offline.answer import Answer
from duale_tui.harness.models.offline.context import Context
from duale_tui.harness.models.offline.markdown import code, escaped, table
from duale_tui.harness.models.offline.quotes import FIGURE, Quote
from duale_tui.harness.models.offline.relevance import NEARLY_AS_GOOD
from duale_tui.harness.models.offline.request import Request
from duale_tui.harness.models.offline.terms import stem, subject_words

MOST_QUOTES = 5
BRIEF_QUOTES = 5
MOST_PAIRS = 6
MOST_DOCUMENTS_LISTED = 30

_WHAT_IT_CAN_DO = "The offline model is no language model: it matches words, and quotes what it finds."
_WANTS_WRITING = re.compile(r"(?:please )?(?:draft|write|compose|translate|rewrite|calculate|recommend)\b", re.I)


def chosen_quotes(request: Request, found: list[Quote]) -> list[Quote]:
    """Weigh the documents' passages against each other, which research on one document cannot do."""
    by_document = [list(group) for _, group in groupby(found, key=lambda quote: quote.document)]
    if not request.words:
        if request.compares and len(by_document) == 2 and (pairs := _counterparts(*by_document)):
            return [quote for side in zip(*pairs, strict=True) for quote in side]
        most = BRIEF_QUOTES if request.is_brief or len(by_document) > 1 else len(found)
        return [quote for quotes in by_document for quote in _most_telling(quotes, most)]
    ranked = request.question.ranked(found)
    if not ranked:
        return found
    if request.compares or len(request.named) > 1:
        order = [quote for _, quote in ranked]
        best = [quote for quotes in by_document for quote in [each for each in order if each in quotes][:3]]
        return [quote for quote in found if quote in best or len(by_document) == 1]
    good = [quote for score, quote in ranked if score >= NEARLY_AS_GOOD * ranked[0][0]]
    if _is_listing(request, found):
        documents = list(dict.fromkeys(quote.document for quote in good))
        return [quote for document in documents for quote in found if quote.document == document]
    return good[: 2 if request.is_brief else MOST_QUOTES]


def answer_from(
    request: Request, documents: list[str], quotes: list[Quote], titles: dict[str, str], notes: list[str]
) -> Answer:
    subject = _listed([f"“{escaped(word)}”" for word in request.words], "or")
    notes = list(dict.fromkeys(notes))
    if not quotes:
        return _nothing(subject, documents, notes)
    quoted = list(dict.fromkeys(quote.document for quote in quotes))
    names = _listed([titles.get(name) or name for name in quoted] if len(quoted) == 1 else quoted, "and")
    lead = []
    if _WANTS_WRITING.match(request.text):
        lead.append("The offline model cannot write anything new. These are the passages to work from.")
    if not request.words:
        title = f"Comparison of {names}" if request.compares and len(quoted) > 1 else f"Summary of {names}"
        return Answer(title, "\n\n".join(lead), quotes, "by_section", notes, titles)
    named = [Quote(name, "", f"{name} {titles.get(name, '')}") for name in quoted]
    if missing := request.question.missing_from([*quotes, *named]):
        absent = _listed([f"“{escaped(word)}”" for word in missing], "or")
        lead.append(f"These are the closest passages, but none of them mentions {absent}.")
    if silent := [code(name) for name in request.named if name in documents and name not in quoted]:
        lead.append(f"No passage was found in {_listed(silent, 'or')}.")
    side_by_side = len(quoted) > 1 and (request.compares or len(request.named) > 1)
    if side_by_side and any(FIGURE.search(quote.text) for quote in quotes):
        lead.append(table(["Document", "Figures"], [[code(name), _figures(name, quotes)] for name in quoted]))
    is_list = side_by_side or request.compares or _is_listing(request, quotes)
    return Answer(_topic(request), "\n\n".join(lead), quotes, "by_section" if is_list else "best_first", notes, titles)


def inventory(context: Context, titles: dict[str, str]) -> Answer:
    if not titles:
        was_listed = any(exchange.data for exchange in context.made("library_list"))
        lead = "The Library has no documents that this identity may read." if was_listed else "No documents were read."
        return Answer("Nothing to read", lead, notes=context.troubles())
    total = max(each.data.get("total", 0) for each in context.everything if each.call.name == "library_list")
    rows = [[code(name), escaped(title)] for name, title in titles.items()][:MOST_DOCUMENTS_LISTED]
    count = f"The Library has {total:,} document{'s' * (total != 1)}"
    lead = [
        f"{count}. These are the first {len(rows)}." if total > len(rows) else f"{count}.",
        table(["Document", "Title"], rows),
        f"{_WHAT_IT_CAN_DO} Ask it to summarize a document, compare two, or find what they say on a subject.",
    ]
    return Answer("Documents", "\n\n".join(lead))


def _nothing(subject: str, documents: list[str], notes: list[str]) -> Answer:
    if notes:
        return Answer("Nothing to quote", "\n\n".join(notes))
    place = _listed(list(map(code, documents)), "or") or "the Library"
    lead = f"No passage in {place} has enough of the words {subject}." if "” or" in subject else ""
    lead = lead or (f"No passage in {place} mentions {subject}." if subject else f"There is no text in {place}.")
    return Answer("Nothing matches", f"{lead}\n\n{_WHAT_IT_CAN_DO} Try the words that the documents would use.")


def _is_listing(request: Request, quotes: list[Quote]) -> bool:
    """Whether the passages are better read in order, as a whole section is, than best first."""
    if request.is_brief:
        return False
    return request.question.wants_all or any(request.question.is_named_by(quote.heading) for quote in quotes)


def _topic(request: Request) -> str:
    words = " ".join(request.words[:6])
    return f"Section {words}" if words[0].isdigit() and request.question.wants_all else words[0].upper() + words[1:]


def _most_telling(quotes: list[Quote], most: int) -> list[Quote]:
    firsts = [next(group) for _, group in groupby(quotes, key=lambda quote: quote.section)]
    pool = quotes if len(quotes) <= most or len(firsts) < most // 2 + 1 else firsts
    best = sorted(pool, key=lambda quote: not FIGURE.search(quote.text))[:most]
    return [quote for quote in quotes if quote in best]


def _counterparts(left: list[Quote], right: list[Quote]) -> list[tuple[Quote, Quote]]:
    """Pair the passages of two summaries that are most alike in heading and wording."""

    def likeness(pair: tuple[Quote, Quote]) -> float:
        return 2 * _overlap(pair[0].section, pair[1].section) + _overlap(pair[0].text, pair[1].text)

    pairs: list[tuple[Quote, Quote]] = []
    for pair in sorted(((one, other) for one in left for other in right), key=likeness, reverse=True):
        if likeness(pair) >= 0.3 and not any(set(pair) & set(taken) for taken in pairs):
            pairs.append(pair)
    return sorted(pairs[:MOST_PAIRS], key=lambda pair: left.index(pair[0])) if len(pairs) > 1 else []


def _overlap(one: str, other: str) -> float:
    first, second = ({stem(word) for word in subject_words(text) if word.isalpha()} for text in (one, other))
    return len(first & second) / (len(first | second) or 1)


def _figures(document: str, quotes: list[Quote]) -> str:
    figures = (figure for quote in quotes if quote.document == document for figure in FIGURE.findall(quote.text))
    return ", ".join(list(dict.fromkeys(figures))[:8]) or "none"


def _listed(items: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
