"""Which passages answer a question, and which of their sentences."""

import math
import re
from dataclasses import dataclass, replace
from itertools import pairwise

from duale_tui.harness.models.offline.quotes import (
    DURATION,
    GAP,
    LEANS_BACK,
    MONEY,
    Quote,
    clipped,
    sentences_of,
    split_label,
)
from duale_tui.harness.models.offline.terms import Term, stem, stems_of, subject_words, terms_of
from duale_tui.library.blocks import HEADING_SEPARATOR, LIST_ITEM, frame_of, is_prose
from duale_tui.library.words import FUNCTION_WORDS, words_of

MOST_PASSAGES = 4
MOST_LISTED = 15
NEARLY_AS_GOOD = 0.72
QUOTED_WHOLE = 480
LONGEST_SENTENCE = 750
MOST_ROWS = 12

_WANTED_FIGURES = {
    re.compile(r"\bhow much(?! notice| time)|\b(?:costs?|fees?|cap|amount)\b", re.I): MONEY,
    re.compile(r"\bhow (?:long|soon|often|fast|quickly|many)\b|\b(?:when|deadline|period|notice)\b", re.I): DURATION,
}
_AMOUNT = re.compile(r"\b\d{1,3}(?:,\d{3})+\b|\b\d{5,}\b")
_BANDS = re.compile(r"\|\s*(?:up to|above|over|under|\W?[\d,]+ to) \W?\d", re.I)
_PRELIMINARY = re.compile(
    r"(?:[\d.]+ )?(?:preamble|(?:\w+ ){0,2}definitions|how to apply|exhibit|addendum|appendix|end of|contents)", re.I
)
_WANTS_ALL = re.compile(
    r"\b(?:list|all|every|clauses|sections|provisions|rules|obligations|deadlines|summar\w+)\b", re.I
)
_WANTS_MEANING = re.compile(r"\b(?:what(?:'s| is| are| counts as)|means?|meaning|defin\w+)\b", re.I)
_WANTS_PARTIES = re.compile(r"\b(?:(?:who|what) (?:are|is)|name|list|identify) the (?:\w+ )?part(?:y|ies)\b", re.I)
_NAMES_PARTIES = re.compile(r"\b(?i:agreement|contract|deed|lease)\b[^.]{0,100}?\bbetween:?\s+[(A-Z]")
_NUMBERED = re.compile(r"(?:\b(?:clause|section|article)s? |§ ?)(\d+(?:\.\d+)*)", re.I)


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    terms: list[Term]

    @classmethod
    def of(cls, text: str, words: list[str]) -> "Question":
        return cls(text, terms_of(words))

    @property
    def wants_all(self) -> bool:
        return bool(_WANTS_ALL.search(self.text) or _NUMBERED.search(self.text))

    def coverage(self, quote: Quote) -> float:
        """The share of the terms that the passage or its heading has."""
        return 1 - len(self.missing_from([quote])) / len(self.terms) if self.terms else 0

    def is_named_by(self, heading: str) -> bool:
        """Whether the heading has the whole subject, or all but a word of one that asks for no particular figure."""
        if len(self.terms) > 2 and not any(cue.search(self.text) for cue in _WANTED_FIGURES):
            return len(self.missing_from([Quote("", heading, "")])) <= 1
        return bool(self.terms) and self._strength(heading) == len(self.terms)

    def missing_from(self, quotes: list[Quote]) -> list[str]:
        strengths = self._strengths(" ".join(f"{quote.heading} {quote.text}" for quote in quotes))
        return [term.word for term, strength in zip(self.terms, strengths, strict=True) if not strength]

    def ranked(self, quotes: list[Quote]) -> list[tuple[float, Quote]]:
        """Return the passages that have enough of the terms with their scores, best first."""
        enough = 0.5 if len(self.terms) <= 4 else 0.33
        weights = self._weights(quotes)
        scored = [(self._score(quote, weights), quote) for quote in quotes if self.coverage(quote) >= enough]
        return sorted(scored, key=lambda pair: -pair[0])

    def select(self, passages: list[Quote]) -> list[Quote]:
        """Return what to quote of one document, in its own order."""
        numbers = _NUMBERED.findall(self.text)
        if numbered := [each for each in passages if any(_has_number(each, number) for number in numbers)]:
            return numbered[:MOST_LISTED]
        # Where a heading names the whole subject, a passing mention elsewhere adds little.
        section = [passage for passage in passages if self.is_named_by(passage.heading)]
        if len(self.terms) > 1 and not self.wants_all:
            section = [each for each in section if self.is_named_by(split_label(each.text)[0])] or section
        if section and not any(map(self._defines, passages)):
            return [self.narrowed(passage) for passage in section[:MOST_LISTED]]
        ranked = self.ranked(passages)
        best = [quote for score, quote in ranked if score >= NEARLY_AS_GOOD * ranked[0][0]]
        chosen = set(best[: MOST_LISTED if self.wants_all else MOST_PASSAGES])
        for before, passage in reversed(list(pairwise(passages))):
            if passage in chosen and LEANS_BACK.match(passage.text) and before.heading == passage.heading:
                chosen.add(before)
        return [self.narrowed(passage) for passage in dict.fromkeys(passages) if passage in chosen]

    def narrowed(self, quote: Quote) -> Quote:
        """Return the passage without the sentences, list items or rows that are beside the point."""
        lines, is_all_relevant = quote.text.split("\n"), self.is_named_by(quote.heading)
        if not is_prose(quote.text):
            opening, rows, closing = frame_of(lines)
            rows = rows if is_all_relevant else self._best_lines(rows, "")
            return replace(quote, text="\n".join([*opening, *rows[:MOST_ROWS], *closing]))
        if len(quote.text) <= QUOTED_WHOLE * (3 if is_all_relevant else 1):
            return quote
        if LIST_ITEM.match(lines[0]):
            lead, items = [], self._best_lines(lines, "")
        else:
            lead = [self._best_sentences(lines[0], introduces_list=len(lines) > 1)]
            items = self._best_lines(lines[1:], f"{quote.heading} {lines[0]}")
        return replace(quote, text="\n".join([*lead, *(clipped(item, LONGEST_SENTENCE) for item in items)]))

    def _best_lines(self, lines: list[str], introduction: str) -> list[str]:
        """Return the lines with most of the subject, or all of them if it is their introduction that has it."""
        best = max(map(self._strength, lines), default=0)
        if best < 1 or self._strength(introduction) >= 1:
            return lines
        return [line for line in lines if self._strength(line) == best]

    def _best_sentences(self, line: str, *, introduces_list: bool) -> str:
        label, line = split_label(line)
        sentences = sentences_of(line)
        order = sorted(range(len(sentences)), key=lambda n: -self._strength(sentences[n]))
        kept = {order[0], len(sentences) - 1} if introduces_list else {order[0]}
        for n in order[1:]:
            qualifies = n - 1 in kept and LEANS_BACK.match(sentences[n])
            has_room = sum(len(sentences[each]) for each in {*kept, n}) <= LONGEST_SENTENCE
            if qualifies or (has_room and self._strength(sentences[n]) >= 0.7 * self._strength(sentences[order[0]])):
                kept.add(n)
        text = ""
        for n in sorted(kept):
            text += (GAP if n and n - 1 not in kept else " ") + clipped(sentences[n], LONGEST_SENTENCE)
        return label + text.replace("… …", "…").strip()

    def _strength(self, text: str) -> float:
        return sum(self._strengths(text))

    def _strengths(self, text: str) -> list[float]:
        stems = frozenset(stems_of(text))
        return [term.strength_in(stems) or self._is_implied(term, text) for term in self.terms]

    def _is_implied(self, term: Term, text: str) -> bool:
        # An amount is looked up in a table of bands, which will hardly have that very number.
        if _AMOUNT.fullmatch(term.word):
            return bool(_BANDS.search(text))
        return term.word in ("party", "parties") and self._names_parties(text)

    def _names_parties(self, text: str) -> bool:
        """A contract says who it is between, often without the word "parties"."""
        return bool(_WANTS_PARTIES.search(self.text) and _NAMES_PARTIES.search(text))

    def _has_phrase(self, stems: list[str]) -> bool:
        """Whether two terms that are neighbours in the question are neighbours here."""
        forms = [{term.stem, *map(stem, term.synonyms)} for term in self.terms]
        return any(
            one in first and other in second for first, second in pairwise(forms) for one, other in pairwise(stems)
        )

    def _defines(self, quote: Quote) -> bool:
        if self._names_parties(quote.text):
            return True
        if not _WANTS_MEANING.search(self.text):
            return False
        wanted = {term.stem for term in self.terms}
        names = re.findall(r"[\"“]([^\"”]+)[\"”]", quote.text[:60])
        return any({stem(word) for word in subject_words(name)} == wanted for name in names)

    def _weights(self, quotes: list[Quote]) -> list[float]:
        """A term counts for more, the fewer passages have it."""
        found = [self._strengths(f"{quote.heading} {quote.text}") for quote in quotes]
        counts = [sum(map(bool, column)) for column in zip(*found, strict=True)]
        weights = [math.log(2 + len(quotes) / count) if count else 1 for count in counts]
        return [weight / sum(weights) for weight in weights]

    def _score(self, quote: Quote, weights: list[float]) -> float:
        def share(text: str) -> float:
            return sum(weight * strength for weight, strength in zip(weights, self._strengths(text), strict=True))

        label, body = split_label(quote.text)
        if is_prose(body):
            sentences = [label + sentence for line in body.split("\n") for sentence in sentences_of(line)]
        else:
            opening, rows, _ = frame_of(body.split("\n"))
            sentences = [" ".join([*opening, row]) for row in rows]
            label = max(sentences, key=share, default="")  # A row and its header are as pointed as a clause's title.
        stems = [stem(word) for word in words_of(quote.text) if word not in FUNCTION_WORDS]
        # Squared, so that having every term beats having some of them in good places.
        score = share(f"{quote.heading} {quote.text}") ** 2
        score += 0.5 * max(map(share, sentences), default=0) + 0.3 * share(quote.heading) + 0.3 * share(label)
        score += 0.35 * (self._has_phrase(stems) or self._has_phrase(stems_of(quote.text)))
        score += 0.08 * min(3, min(stems.count(term.stem) for term in self.terms))
        if any(cue.search(self.text) and figure.search(body) for cue, figure in _WANTED_FIGURES.items()):
            score *= 1.3
        score *= 2 if self._defines(quote) else 0.7 if is_preliminary(quote) else 1
        return score / (1 + len(body) / 8_000)


def is_preliminary(quote: Quote) -> bool:
    """Whether the passage is in a part that surrounds a document's substance."""
    return bool(_PRELIMINARY.match(quote.section))


def _has_number(quote: Quote, number: str) -> bool:
    starts = [*quote.heading.split(HEADING_SEPARATOR), quote.text]
    return any(re.match(rf"\**(?:Section )?{re.escape(number)}(?:\.?\**(?: |$))", start) for start in starts)
