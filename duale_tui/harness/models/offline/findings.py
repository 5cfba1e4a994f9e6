"""From what the research found to what the answer says."""

import re
from dataclasses import replace
from itertools import groupby, pairwise

from duale_tui.harness.models.offline.answer import Answer
from duale_tui.harness.models.offline.context import Context
from duale_tui.harness.models.offline.markdown import code, escaped, table
from duale_tui.harness.models.offline.quotes import FIGURE, LEANS_BACK, Quote, number_and_title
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
            return [quote for pair in pairs for quote in pair]
        most = BRIEF_QUOTES if request.is_brief or len(by_document) > 1 else len(found)
        return [quote for quotes in by_document for quote in _most_telling(quotes, most)]
    ranked = request.question.ranked(found)
    if not ranked:
        return found
    if request.compares or len(request.named) > 1:
        order = [quote for _, quote in ranked]
        best = [quote for quotes in by_document for quote in [each for each in order if each in quotes][:MOST_QUOTES]]
        return [quote for quote in found if quote in best]
    good = [quote for score, quote in ranked if score >= NEARLY_AS_GOOD * ranked[0][0]]
    if _is_listing(request, found):
        documents = list(dict.fromkeys(quote.document for quote in good))
        return [quote for document in documents for quote in found if quote.document == document]
    good = good[: 1 if request.is_brief else MOST_QUOTES]
    for before, quote in reversed(list(pairwise(found))):
        if quote in good and LEANS_BACK.match(quote.text) and before.heading == quote.heading:
            good.append(before)
    places = [(quote.document, quote.heading) for quote in good]
    return sorted(
        (each for each in found if each in good), key=lambda each: places.index((each.document, each.heading))
    )


def answer_from(
    request: Request, documents: list[str], quotes: list[Quote], titles: dict[str, str], notes: list[str]
) -> Answer:
    notes = list(dict.fromkeys(notes))
    if not quotes:
        return _nothing(request.subject, documents, notes)
    quoted = list(dict.fromkeys(quote.document for quote in quotes))
    names = f"{len(quoted)} documents" if len(quoted) > 2 else " and ".join(quoted)
    names = titles.get(names) or names
    lead = []
    if _WANTS_WRITING.match(request.text):
        lead.append("The offline model cannot write anything new. These are the passages to work from.")
    if not request.words:
        if len(quotes) > 2 and [quote.document for quote in quotes] == quoted * (len(quotes) // 2) and request.compares:
            lead.append("These are the passages that correspond most closely. Name a subject to compare that in full.")
            return Answer(f"Comparison of {names}", "\n\n".join(lead), quotes, "in_pairs", notes, titles)
        title = f"{'Highlights' if request.is_brief or len(quoted) > 1 else 'Summary'} of {names}"
        return Answer(title, "\n\n".join(lead), quotes, "by_section", notes, titles)
    named = [Quote(name, "", f"{name} {titles.get(name, '')}") for name in quoted]
    if missing := request.question.missing_from([*quotes, *named]):
        absent = _listed([f"“{escaped(word)}”" for word in missing], "or")
        lead.append(f"These are the closest passages, but none of them mentions {absent}.")
    if silent := [code(name) for name in request.named if name in documents and name not in quoted]:
        lead.append(f"No passage was found in {_listed(silent, 'or')}.")
    side_by_side = len(quoted) > 1 and (request.compares or len(request.named) > 1)
    if side_by_side and all(_figures(name, quotes) for name in quoted):
        lead.append(table(["Document", "Figures"], [[code(name), _figures(name, quotes)] for name in quoted]))
    is_list = side_by_side or request.compares or _is_listing(request, quotes)
    title = request.subject[0].upper() + request.subject[1:]
    if request.words[0][0].isdigit() or (len(request.words) > 1 and not (is_list or missing)):
        is_alone = [quote.heading for quote in quotes].count(quotes[0].heading) == 1
        title = number_and_title(quotes[0] if is_alone else replace(quotes[0], text=""))[1] or title
    return Answer(title, "\n\n".join(lead), quotes, "by_section" if is_list else "best_first", notes, titles)


def inventory(context: Context, titles: dict[str, str]) -> Answer:
    if not titles:
        was_listed = any(exchange.data for exchange in context.made("library_list"))
        reason = (
            "The Library has no documents that this identity may read." if was_listed else "No documents were read."
        )
        return Answer("Nothing to read", reason, notes=context.troubles())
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
        lead = f"No passage was found for “{escaped(subject)}”." if subject else ""
        return Answer("Nothing to quote", "\n\n".join(filter(None, [lead, *notes])))
    place = _listed(list(map(code, documents)), "or") or "the Library"
    lead = f"No passage in {place} matches “{escaped(subject)}”." if subject else f"There is no text in {place}."
    return Answer("Nothing matches", f"{lead}\n\n{_WHAT_IT_CAN_DO} Try the words that the documents would use.")


def _is_listing(request: Request, quotes: list[Quote]) -> bool:
    """Whether the passages are better read in order, as a whole section is, than best first."""
    if request.is_brief:
        return False
    question = request.question
    return question.wants_all or (len(quotes) > 1 and any(question.is_named_by(quote.heading) for quote in quotes))


def _most_telling(quotes: list[Quote], most: int) -> list[Quote]:
    """Prefer one passage from each of the sections that have most to say, and passages with figures."""
    order = []
    for _, group in groupby(quotes, key=lambda quote: quote.section):
        section = sorted(group, key=lambda quote: not FIGURE.search(quote.text))
        figures = sum(bool(FIGURE.search(quote.text)) for quote in section)
        order += [((place, -figures, -len(section)), quote) for place, quote in enumerate(section)]
    best = [quote for _, quote in sorted(order, key=lambda pair: pair[0])[:most]]
    return [quote for quote in quotes if quote in best]


def _counterparts(left: list[Quote], right: list[Quote]) -> list[tuple[Quote, Quote]]:
    """Pair the passages of two summaries that are most alike in heading and wording."""

    def likeness(pair: tuple[Quote, Quote]) -> float:
        one, other = pair
        return _overlap(number_and_title(one)[1], number_and_title(other)[1]) + _overlap(one.text, other.text)

    pairs: list[tuple[Quote, Quote]] = []
    for pair in sorted(((one, other) for one in left for other in right), key=likeness, reverse=True):
        if likeness(pair) >= 0.26 and not any(set(pair) & set(taken) for taken in pairs):
            pairs.append(pair)
    return sorted(pairs[:MOST_PAIRS], key=lambda pair: left.index(pair[0])) if len(pairs) > 1 else []


def _overlap(one: str, other: str) -> float:
    first, second = ({stem(word) for word in subject_words(text) if word.isalpha()} for text in (one, other))
    return len(first & second) / (len(first | second) or 1)


def _figures(document: str, quotes: list[Quote]) -> str:
    figures = (figure for quote in quotes if quote.document == document for figure in FIGURE.findall(quote.text))
    return ", ".join(list(dict.fromkeys(figures))[:8])


def _listed(items: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
