"""The main work: find the documents, have them researched, have the quotations reviewed, and answer."""

from dataclasses import replace

from duale_tui.harness.models.model import Call, Reply
from duale_tui.harness.models.offline.answer import Answer
from duale_tui.harness.models.offline.context import Context
from duale_tui.harness.models.offline.findings import answer_from, chosen_quotes, inventory
from duale_tui.harness.models.offline.markdown import code
from duale_tui.harness.models.offline.named_tools import try_named_tools
from duale_tui.harness.models.offline.quotes import matches_in, notes_in, quotes_in
from duale_tui.harness.models.offline.recall import asks_about_earlier_work, recall
from duale_tui.harness.models.offline.request import (
    MOST_DOCUMENTS,
    Request,
    documents_for,
    known_titles,
    own_words,
    request_in,
)
from duale_tui.harness.models.offline.research import research_call
from duale_tui.harness.models.offline.review import review_call, verdict_in
from duale_tui.harness.models.offline.schema import details_wanted
from duale_tui.harness.models.offline.terms import query_for, subject_words

SEARCH_MATCHES = 24

_STEPS = ["Find the documents", "Research them", "Review the quotations"]


def main_work(context: Context) -> Reply | Answer:
    if step := try_named_tools(context):
        return step
    if asks_about_earlier_work(context):
        return recall(context)

    request, titles = request_in(context), known_titles(context)
    if calls := context.still_to_make(*_looking_calls(context, request)):
        return _step(context, 0, "Looking for the documents.", calls)

    documents = documents_for(request, context.everything, titles)
    if not documents and not request.words:
        return inventory(context, titles)
    notes = [each.data["note"] for each in context.made("library_search")[:1] if "note" in each.data]
    if not context.offered:
        notes.append("The work was cut short, so this may be incomplete.")
    documents, unread = documents[:MOST_DOCUMENTS], [*documents[MOST_DOCUMENTS:], *request.passed_over]
    if unread:
        names = ", ".join(map(code, unread[:MOST_DOCUMENTS])) + (" and more" if unread[MOST_DOCUMENTS:] else "")
        notes.append(f"Not read: {names}. Name a document to have it read.")
    details = details_wanted(context.response_format)
    research = [research_call(document, request.text, request.words, details) for document in documents]
    if calls := context.still_to_make(*research):
        return _step(context, 1, f"Researching {', '.join(documents)}.", calls)

    found = []
    for document, call in zip(documents, research, strict=True):
        if (result := context.reply_to(call)) and result.succeeded:
            found += quotes_in(result.text)
            notes += notes_in(result.text)
        else:
            notes.append(f"`{document}` was not read in full: only what was already collected is used.")
            collected = [quote for each in context.everything if each.succeeded for quote in quotes_in(each.text)]
            pool = [quote for quote in [*collected, *matches_in(context.everything)] if quote.document == document]
            found += request.question.select(pool) if request.words else list(dict.fromkeys(pool))
    quotes = found if details else chosen_quotes(request, found)
    afresh = replace(context, inherited=[])  # The documents may have changed since an inherited review.
    if quotes and (calls := afresh.still_to_make(review_call(quotes))):
        return _step(context, 2, "Checking the quotations against the documents.", calls)
    if context.made("todo") and (calls := _todo(context, len(_STEPS) if quotes else 2 if documents else 1, last=True)):
        return Reply(calls=calls)

    if quotes:
        reviewed = afresh.reply_to(review_call(quotes))
        confirmed, wrong = verdict_in(reviewed.text) if reviewed and reviewed.succeeded else (0, [])
        quotes = [quote for quote in quotes if quote not in wrong]
        notes.append(_assurance(len(quotes), confirmed, len(wrong)))
    return answer_from(request, documents, quotes, titles, [*context.troubles(), *notes])


def _looking_calls(context: Context, request: Request) -> list[Call]:
    calls = []
    words = subject_words(own_words(context.instruction.text)) or request.words
    lists = [each.data for each in context.everything if each.call.name == "library_list"]
    is_listed = any(data and "next_offset" not in data and "note" not in data for data in lists)
    if not context.made("library_list") and (context.instruction.attachments or not is_listed):
        earlier = [
            word for stage in context.inherited[-1:] for word in subject_words(own_words(stage.instruction.text))
        ]
        about = " ".join(dict.fromkeys([*words, *earlier]))
        calls.append(Call("library_list", {"about": about} if about else {}))
    if request.words and not request.named:
        query = query_for(words)
        calls.append(Call("library_search", {"query": query, "limit": SEARCH_MATCHES}))
        calls += [
            Call("library_search", {"query": query, "document": name}) for name in request.at_hand[:MOST_DOCUMENTS]
        ]
    return calls


def _step(context: Context, done: int, remark: str, calls: tuple[Call, ...]) -> Reply:
    return Reply(remark, (*_todo(context, done), *calls))


def _todo(context: Context, done: int, *, last: bool = False) -> tuple[Call, ...]:
    """Return the update, unless it has been made. At the last, steps that proved needless are dropped."""
    items = [{"text": text, "done": n < done} for n, text in enumerate(_STEPS[:done] if last else _STEPS)]
    is_made = any(exchange.call.arguments == {"items": items} for exchange in context.made("todo"))
    return () if is_made or "todo" not in context.offered else (Call("todo", {"items": items}),)


def _assurance(quoted: int, confirmed: int, wrong: int) -> str:
    if not confirmed:
        sentence = "No review confirmed these quotations."
    elif confirmed < quoted:
        sentence = f"A review confirmed {confirmed} of the {quoted} quotations, and could not check the rest."
    else:
        which = {1: "the quotation", 2: "both quotations"}.get(quoted, f"all {quoted} quotations")
        sentence = f"A review checked {which} against the source."
    return sentence + (f" It did not find {wrong} more in the documents, so they are left out." if wrong else "")
