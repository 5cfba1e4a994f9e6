"""The main work: find the documents, have them researched, have the quotations reviewed, and answer."""

import re
from dataclasses import replace
from typing import Any

from duale_tui.harness.models.model import Call, Reply
from duale_tui.harness.models.offline.answer import Writeup, code, escaped, table
from duale_tui.harness.models.offline.choice import chosen_quotes, documents_for, has_rivals, relevant
from duale_tui.harness.models.offline.quotes import FIGURE, Quote, matches_in, quotes_in, shared_words
from duale_tui.harness.models.offline.request import Request, is_cell, own_words, read_request
from duale_tui.harness.models.offline.research import refuted_in, research_call, review_call
from duale_tui.harness.models.offline.schema import details_wanted
from duale_tui.harness.models.offline.situation import Situation
from duale_tui.sdk.cells import NO_PASSAGE
from duale_tui.wording import counted

MAX_DOCUMENTS = 4
MAX_DOCUMENTS_LISTED = 30
MATCHES = 8
LISTED_MATCHES = 20
REMEMBERED_TASKS = 10

_STEPS = ["Find the documents", "Research them", "Review the quotations"]
_CUT_SHORT = "The work was cut short, so this may be incomplete."
_CANNOT_WRITE = "The offline model cannot write anything new. These are passages to work from."
_WHAT_IT_CAN_DO = "The offline model is no language model: it matches words, and quotes what it finds."
_NEEDS_LANGUAGE_MODEL = Writeup(
    "This reply needs a language model",
    "The offline model only finds and quotes passages, so it cannot rework or discuss an answer. "
    "Ask a question of the documents, or use a language model: press `ctrl+r` in the app, or give `--backend local`.",
)


def main_work(situation: Situation) -> Reply | Writeup:
    """Each step is a `Reply` with the calls whose results are still lacking, and is passed once they are there."""
    lists = [each.data for each in situation.everything if each.call.name == "library_list"]
    titles = {entry["document"]: entry["title"] for data in lists for entry in data.get("documents", [])}
    total = max((data.get("total", 0) for data in lists), default=0)
    request = _request(situation, titles)
    if request.needs_language_model:
        return _NEEDS_LANGUAGE_MODEL
    if request.query and is_cell(situation.instruction):
        return _cell(situation, request)
    calls = _listing(situation, lists)
    if calls:
        return _step(situation, 0, "Looking for the documents.", calls)

    afresh = _afresh(situation)
    notes = [] if situation.offered else [_CUT_SHORT]
    if request.wider_query:
        within = [Call("library_search", {"query": request.query, "document": name}) for name in request.named]
        calls = afresh.still_to_make(*within[:MAX_DOCUMENTS])
        if calls:
            return _step(situation, 0, f"Searching {', '.join(request.named)}.", calls)
        if not relevant(request, matches_in(filter(None, map(afresh.reply_to, within)))):
            names = " or ".join(map(code, request.named))
            notes.append(f"No passage was found in {names}, so the others were searched.")
            request = replace(request, query=request.wider_query, named=[])
    calls = afresh.still_to_make(*_searches(request))
    if calls:
        return _step(situation, 0, "Searching the Library.", calls)

    ranking = matches_in(situation.own)
    documents = documents_for(request, ranking, list(titles))
    if not documents and not request.query:
        return _inventory(situation, titles, total)
    unread = _count_unread(request, ranking, documents, total)
    if documents and unread > 0:
        notes.append(f"It left {counted(unread, 'document')} unread. Name one to have it read, or make a table.")
    return _research(situation, request, documents[:MAX_DOCUMENTS], titles, notes)


def _afresh(situation: Situation) -> Situation:
    """Files may have changed, so what earlier Tasks found is searched and reviewed again."""
    return replace(situation, inherited=[])


def _listing(situation: Situation, lists: list[dict[str, Any]]) -> tuple[Call, ...]:
    is_listed = any(data and "next_offset" not in data and "note" not in data for data in lists)
    if situation.made("library_list") or (is_listed and not situation.instruction.attachments):
        return ()
    asked = [*(task.instruction for task in situation.inherited[-1:]), situation.instruction]
    about = " ".join(own_words(each.text) for each in asked)
    return situation.still_to_make(Call("library_list", {"about": about}))


def _searches(request: Request) -> list[Call]:
    if not request.query or request.named:
        return []
    likely = request.likely[:MAX_DOCUMENTS]
    return [
        Call("library_search", {"query": request.query, "limit": _limit(request)}),
        *(Call("library_search", {"query": request.query, "document": name}) for name in likely),
    ]


def _limit(request: Request) -> int:
    return LISTED_MATCHES if request.is_listing or request.is_about_all or request.clauses else MATCHES


def _count_unread(request: Request, ranking: list[Quote], documents: list[str], total: int) -> int:
    """Return how many documents that may bear on the request will not be researched."""
    is_of_all = not request.named and (request.is_about_all or not (request.query or request.likely))
    if not (is_of_all or documents[MAX_DOCUMENTS:] or has_rivals(request, ranking, documents)):
        return 0
    # A search returns only its best few passages, so any document that is not read may have one more.
    wanted = len(documents) if request.named or not (request.query or is_of_all) else total
    return wanted - len(documents[:MAX_DOCUMENTS])


def _research(
    situation: Situation, request: Request, documents: list[str], titles: dict[str, str], notes: list[str]
) -> Reply | Writeup:
    """Have the documents researched and the quotations reviewed, and answer."""
    afresh, ranking = _afresh(situation), matches_in(situation.own)
    details = details_wanted(situation.response_format)
    research = [research_call(document, request.query, _limit(request), details) for document in documents]
    reusable = afresh if request.query else situation
    calls = reusable.still_to_make(*research)
    if calls:
        return _step(situation, 1, f"Researching {', '.join(documents)}.", calls)

    found = []
    for document, result in zip(documents, map(reusable.reply_to, research), strict=True):
        if result and result.succeeded:
            found += quotes_in(result.text)
            notes += re.findall("^Note: (.+)", result.text, re.M)
        else:
            notes.append(f"{code(document)} was not read in full: only what was already collected is used.")
            found += [quote for quote in dict.fromkeys(ranking) if quote.document == document]
    quotes = found if details else chosen_quotes(request, found, ranking)
    calls = afresh.still_to_make(review_call(quotes)) if quotes else ()
    if calls:
        return _step(situation, 2, "Checking the quotations against the documents.", calls)
    steps_taken = len(_STEPS) if quotes else 2 if documents else 1
    calls = _todo(situation, steps_taken, last=True)
    if calls and situation.made("todo"):
        return Reply(calls=calls)

    notes = list(dict.fromkeys([*situation.troubles(), *notes]))
    if not quotes:
        return _nothing(situation, request, notes)
    reviewed = afresh.reply_to(review_call(quotes))
    wrong = refuted_in(reviewed.text) if reviewed and reviewed.succeeded else []
    if wrong:
        notes.append(f"It left out {counted(len(wrong), 'passage')} that it could not find again.")
    if "being indexed" in situation.shortfall:
        notes.append(escaped(situation.shortfall))
    return _findings(request, [quote for quote in quotes if quote not in wrong], titles, notes)


def _cell(situation: Situation, request: Request) -> Reply | Writeup:
    """A table has thousands of cells and little room in each, so a cell is one search and its bare quotations."""
    cell = situation.instruction.cell
    details = details_wanted(situation.response_format) if cell and cell.answer == "schema" else []
    queries: list[dict[str, Any]] = [{"query": request.query}]
    queries += [{"query": detail, "limit": 2} for detail in details]
    searches = (Call("library_search", {**each, "document": name}) for name in request.named for each in queries)
    calls = situation.still_to_make(*searches)
    if calls:
        return Reply(calls=calls)
    found = list(dict.fromkeys(matches_in(situation.own)))
    quotes = found if details else chosen_quotes(request, found, [])
    if quotes:
        answer = _findings(request, quotes, {}, situation.troubles())
        return answer if details else replace(answer, title="")
    return _nothing(situation, request, situation.troubles() if situation.own else [_CUT_SHORT])


def _request(situation: Situation, titles: dict[str, str]) -> Request:
    previous = Request()
    for task in situation.inherited[-REMEMBERED_TASKS:]:
        request = read_request(task.instruction, titles, previous)
        if not request.needs_language_model:
            documents = documents_for(request, matches_in(task.exchanges), list(titles))
            previous = replace(request, likely=documents[:MAX_DOCUMENTS])
    return read_request(situation.instruction, titles, previous)


def _findings(request: Request, quotes: list[Quote], titles: dict[str, str], notes: list[str]) -> Writeup:
    quoted = list(dict.fromkeys(quote.document for quote in quotes))
    lead = [_CANNOT_WRITE] if request.wants_writing else []
    if not request.query:
        names = " and ".join(titles.get(name) or name for name in quoted) if 0 < len(quoted) < 3 else "the documents"
        kind = "Highlights" if request.is_brief or len(quoted) > 1 else "Summary"
        return Writeup(f"{kind} of {names}", "\n\n".join(lead), quotes, by_section=True, notes=notes)
    # Of a long question some word is always missing, and saying so would tell nothing.
    said = " ".join(f"{each.document} {titles.get(each.document, '')} {each.heading} {each.text}" for each in quotes)
    missing = [word for word in request.words if not shared_words(said, [word])]
    if missing and len(request.words) <= 2:
        notes = [f"These are the closest passages, but none of them mentions “{escaped(missing[0])}”.", *notes]
    silent = [code(name) for name in request.named[:MAX_DOCUMENTS] if name not in quoted]
    if silent:
        lead.append(f"No passage was found in {' or '.join(silent)}.")
    figures = [
        [each for quote in quotes if quote.document == name for each in FIGURE.findall(quote.text)] for name in quoted
    ]
    if request.compares and len(quoted) > 1 and all(figures):
        rows = [[code(name), ", ".join([*dict.fromkeys(each)][:8])] for name, each in zip(quoted, figures, strict=True)]
        lead.append(table(["Document", "Figures"], rows))
    subject = request.subject[:1].upper() + request.subject[1:] if request.words else ""
    heading = quotes[0].number_and_title[1] if quotes else ""
    title = subject if request.is_listing or request.compares else heading or subject
    return Writeup(title or "Passages", "\n\n".join(lead), quotes, request.is_listing, notes)


def _nothing(situation: Situation, request: Request, notes: list[str]) -> Writeup:
    attached, shortfall = situation.instruction.attachments, situation.shortfall
    is_about_one = len(attached) == 1 and request.named in ([], [*attached]) and attached[0] not in shortfall
    if (is_about_one or is_cell(situation.instruction)) and not notes:
        return Writeup("", NO_PASSAGE)
    subject = f"*{escaped(request.subject)}*" if request.subject else "the question"
    if notes:
        lead = [f"No passage was found for {subject}."] if request.query else []
        return Writeup("Nothing to quote", "\n\n".join([*lead, *notes]))
    place = " or ".join(map(code, request.named)) or "the Library"
    if matches_in(situation.own):
        subject = f"enough of {subject}"
    lead = [
        f"No passage in {place} matches {subject}.",
        f"{_WHAT_IT_CAN_DO} Try the words that the documents would use.",
    ]
    if situation.instruction.replies_to is not None:
        lead.append("A reply about the answer itself needs a language model.")
    return Writeup("Nothing matches", "\n\n".join(lead), notes=[escaped(shortfall)] if shortfall else [])


def _inventory(situation: Situation, titles: dict[str, str], total: int) -> Writeup:
    if not titles:
        was_listed = any(exchange.data for exchange in situation.made("library_list"))
        reason = (
            "The Library has no documents that this identity may read." if was_listed else "No documents were read."
        )
        return Writeup("Nothing to read", reason, notes=situation.troubles())
    rows = [[code(name), escaped(title)] for name, title in titles.items()][:MAX_DOCUMENTS_LISTED]
    only_some = f" These are the first {len(rows)}." if total > len(rows) else ""
    lead = [
        f"The Library has {counted(total, 'document')}.{only_some}",
        table(["Document", "Title"], rows),
        f"{_WHAT_IT_CAN_DO} Ask it to summarize a document, compare two, or find what they say on a subject.",
    ]
    return Writeup("Documents", "\n\n".join(lead))


def _step(situation: Situation, done: int, remark: str, calls: tuple[Call, ...]) -> Reply:
    return Reply(remark, (*_todo(situation, done), *calls))


def _todo(situation: Situation, done: int, *, last: bool = False) -> tuple[Call, ...]:
    """Return the update, unless it has been made. At the last, steps that proved needless are dropped."""
    items = [{"text": text, "done": n < done} for n, text in enumerate(_STEPS[:done] if last else _STEPS)]
    is_made = any(exchange.call.arguments == {"items": items} for exchange in situation.made("todo"))
    return () if is_made or "todo" not in situation.offered else (Call("todo", {"items": items}),)
