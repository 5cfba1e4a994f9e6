"""What an instruction asks for, read in the light of those before it."""

import re
from dataclasses import dataclass, replace

from duale_tui.harness.models.model import Message
from duale_tui.harness.models.offline.context import Context, Exchange
from duale_tui.harness.models.offline.naming import described_by, name_stems, named_in
from duale_tui.harness.models.offline.quotes import matches_in
from duale_tui.harness.models.offline.relevance import NEARLY_AS_GOOD, Question
from duale_tui.harness.models.offline.research import researched_document
from duale_tui.harness.models.offline.terms import stem, subject_words
from duale_tui.library.words import name_words

LONGEST_QUESTION = 1_000
MOST_DOCUMENTS = 4

_SUMMARY = re.compile(r"\b(?:summar\w+|overview|outline|tl;?dr|gist|(?:key|main) (?:points|terms))\b", re.I)
_COMPARISON = re.compile(r"\b(?:compar\w+|contrast|differ\w*|versus|vs)\b", re.I)
_AGREEMENT = re.compile(r"\b(?:compl(?:y|ies|iant)|conflicts?|(?:in)?consistent|match(?:es)?|meets?|follows?)\b", re.I)
_BREVITY = re.compile(r"\b(?:brief\w*|short(?:er|en|ly)?|concise\w*|tl;?dr)\b", re.I)
_INVENTORY = re.compile(r"(?:list|show|what|which)\b.*\b(?:documents|files|library|can you do)\b", re.I)
_EVERYWHERE = re.compile(r"\b(?:library|(?:all|other|which|each|every|any) (?:the )?(?:doc|file|licen)\w*)\b", re.I)


@dataclass(frozen=True, slots=True)
class Request:
    text: str
    words: list[str]
    """Its subject. With none, it asks for a summary."""
    named: list[str]
    at_hand: list[str]
    """The attached documents, or else those that the parent Task worked on."""
    passed_over: tuple[str, ...] = ()

    @property
    def subject(self) -> str:
        """The stretch of the instruction from the first word of its subject to the last, as it was typed."""
        places = [place for word in self.words if (place := re.search(rf"\b{re.escape(word)}\b", self.text, re.I))]
        typed = self.text[min(each.start() for each in places) : max(each.end() for each in places)] if places else ""
        return typed if 0 < len(typed) <= 60 else " ".join(self.words[:6])

    @property
    def question(self) -> Question:
        return Question.of(self.text, self.words)

    @property
    def compares(self) -> bool:
        return bool(_COMPARISON.search(self.text) or (len(self.named) > 1 and _AGREEMENT.search(self.text)))

    @property
    def summarizes(self) -> bool:
        return bool(_SUMMARY.search(self.text))

    @property
    def is_brief(self) -> bool:
        return bool(_BREVITY.search(self.text))


def own_words(instruction: str) -> str:
    """Return the instruction on one line, without what it quotes unless that is all there is."""
    lines = [line for line in instruction.splitlines() if not line.lstrip().startswith(">")]
    words = " ".join(" ".join(lines).split() or instruction.replace(">", " ").split())
    # People put the question before what they paste, or after it.
    half = LONGEST_QUESTION // 2
    return words if len(words) <= LONGEST_QUESTION else f"{words[:half]} {words[-half:]}"


def known_titles(context: Context) -> dict[str, str]:
    lists = [exchange for exchange in context.everything if exchange.call.name == "library_list"]
    return {entry["document"]: entry["title"] for each in lists for entry in each.data.get("documents", [])}


def request_in(context: Context) -> Request:
    titles = known_titles(context)
    previous = Request("", [], [], [])
    for stage in context.inherited:
        request = _read(stage.instruction, titles, previous)
        researched = [document for each in stage.exchanges if (document := researched_document(each.call))]
        previous = replace(request, at_hand=researched or documents_for(request, stage.exchanges, titles))
    return _read(context.instruction, titles, previous)


def documents_for(request: Request, exchanges: list[Exchange], titles: dict[str, str]) -> list[str]:
    """Return the documents worth researching, given what the searches among `exchanges` found."""
    if request.named:
        return request.named
    if not request.words:
        return request.at_hand or (list(titles) if request.summarizes or request.compares else [])
    question = request.question
    ranked = question.ranked(matches_in(exchanges))
    found = list(dict.fromkeys(quote.document for score, quote in ranked if score >= NEARLY_AS_GOOD * ranked[0][0]))
    if not request.at_hand:
        return found
    # Stay with the documents at hand, unless another has more of the subject or is named after it.
    here = max((question.coverage(quote) for _, quote in ranked if quote.document in request.at_hand), default=0)
    subject = {term.stem for term in question.terms}
    better = [
        quote.document
        for _, quote in ranked
        if quote.document in found
        and (question.coverage(quote) > here + 0.25 or (subject & set(name_stems(quote.document))))
    ]
    is_attached = any(document.startswith("attachments/") for document in request.at_hand)
    return list(dict.fromkeys([*request.at_hand, *([] if is_attached and here else better[:2])]))


def _read(instruction: Message, titles: dict[str, str], previous: Request) -> Request:
    text = own_words(instruction.text)
    named = named_in(text, titles)
    rest = _SUMMARY.sub(" ", _EVERYWHERE.sub(" ", re.sub(r"(?<=[A-Za-z])v(?=\d)", " ", named.rest)))
    rest = _AGREEMENT.sub(" ", rest) if len(named.documents) > 1 else rest
    words = [word for word in subject_words(rest) if not {stem(part) for part in name_words(word)} <= named.stems]
    at_hand = list(instruction.attachments) or ([] if _EVERYWHERE.search(text) else previous.at_hand)
    if re.match(r"how long\b", text, re.I) and {stem(word) for word in words} <= {"last", "run", "valid"}:
        words = ["term"]
    if _INVENTORY.match(text) and not (instruction.attachments or named.documents) and set(words) <= {"available"}:
        return Request(text, [], [], [])
    request = Request(text, words, named.documents, at_hand, tuple(named.passed_over))
    if request.compares and len(request.named) == 1 and request.passed_over and not at_hand:
        request = replace(request, named=[*request.passed_over[1 - MOST_DOCUMENTS :], *request.named], passed_over=())
    if instruction.attachments and not request.compares:
        # With a contract attached, "the contract" is that one, whatever the Library calls its own.
        request = replace(request, named=[name for name in request.named if name in at_hand or name in text])
    wants_whole = request.summarizes or request.compares
    if words and wants_whole and not (request.named or at_hand) and (described := described_by(words, titles)):
        return replace(request, words=[], named=described)
    if request.compares and len(request.named) == 1:
        request = replace(request, named=list(dict.fromkeys([*at_hand, *request.named])))
    if not words and text != instruction.text.strip() and (quoted := re.findall(r"^\s*>(.*)", instruction.text, re.M)):
        return replace(request, words=subject_words(" ".join(quoted)[:LONGEST_QUESTION]))
    if not words and not instruction.attachments and not (request.summarizes and request.named):
        return replace(request, words=previous.words)  # "Shorter, please", or "And in the other contract?"
    return request
