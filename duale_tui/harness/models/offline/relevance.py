"""Which passages answer a question, and which of their sentences."""

import math
import re
from dataclasses import dataclass, replace
from itertools import pairwise

from duale_tui.harness.library.passages import HEADING_SEPARATOR, frame_of, is_prose
from duale_tui.harness.library.words import FUNCTION_WORDS, words_of
from duale_tui.harness.models.offline.quotes import FIGURE, GAP, Quote, clipped, sentences_of, split_label
from duale_tui.harness.models.offline.terms import Term, stem, stems_of, terms_of

MOST_PASSAGES = 4
MOST_LISTED = 15
NEARLY_AS_GOOD = 0.72
QUOTED_WHOLE = 480
LONGEST_SENTENCE = 750
MOST_ROWS = 12

_WANTS_FIGURE = re.compile(r"\bhow (?:much|many|long|soon|often|fast|quickly)\b|\b(?:when|deadline|period|cap)\b", re.I)
_WANTS_ALL = re.compile(r"\b(?:list|all|every|clauses|sections|provisions|rules|summar\w+)\b", re.I)
_WANTS_MEANING = re.compile(r"\b(?:what(?:'s| is| are| counts as)|means?|meaning|defin\w+)\b", re.I)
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
        return bool(self.terms) and self._strength(heading) == len(self.terms)

    def missing_from(self, quotes: list[Quote]) -> list[str]:
        stems = _stems(" ".join(f"{quote.heading} {quote.text}" for quote in quotes))
        return [term.word for term in self.terms if not term.strength_in(stems)]

    def ranked(self, quotes: list[Quote]) -> list[tuple[float, Quote]]:
        """Return the passages that have enough of the terms with their scores, best first."""
        enough = 0.5 if len(self.terms) <= 4 else 0.33
        weights = self._weights(quotes)
        scored = [(self._score(quote, weights), quote) for quote in quotes if self.coverage(quote) >= enough]
        return sorted(scored, key=lambda pair: -pair[0])

    def select(self, passages: list[Quote]) -> list[Quote]:
        """Return what to quote of one document, in its own order."""
        if numbers := _NUMBERED.findall(self.text):
            if numbered := [each for each in passages if any(_has_number(each, number) for number in numbers)]:
                return numbered[:MOST_LISTED]
        # Where a heading names the whole subject, a passing mention elsewhere adds little.
        section = [passage for passage in passages if self.is_named_by(passage.heading)]
        if section and not any(map(self._defines, passages)):
            return [self.narrowed(passage) for passage in section[:MOST_LISTED]]
        ranked = self.ranked(passages)
        best = [quote for score, quote in ranked if score >= NEARLY_AS_GOOD * ranked[0][0]]
        chosen = set(best[: MOST_LISTED if self.wants_all else MOST_PASSAGES])
        return [self.narrowed(passage) for passage in dict.fromkeys(passages) if passage in chosen]

    def narrowed(self, quote: Quote) -> Quote:
        """Return the passage without the sentences, list items or rows that are beside the point."""
        lines = quote.text.split("\n")
        if not is_prose(quote.text):
            opening, rows, closing = frame_of(lines)
            best = max(map(self._strength, rows), default=0)
            rows = (
                [row for row in rows if self._strength(row) == best]
                if best >= 1 and not self.is_named_by(quote.heading)
                else rows
            )
            return replace(quote, text="\n".join([*opening, *rows[:MOST_ROWS], *closing]))
        if len(quote.text) <= QUOTED_WHOLE:
            return quote
        first, *items = lines
        if items and max(map(self._strength, items)) > self._strength(f"{quote.heading} {first}"):
            best = max(map(self._strength, items))
            items = [item for item in items if self._strength(item) == best]
        lead = self._best_sentences(first, introduces_list=bool(items))
        return replace(quote, text="\n".join([lead, *(clipped(item, QUOTED_WHOLE) for item in items)]))

    def _best_sentences(self, line: str, *, introduces_list: bool) -> str:
        label, line = split_label(line)
        sentences = sentences_of(line)
        order = sorted(range(len(sentences)), key=lambda n: -self._strength(sentences[n]))
        kept = {order[0], len(sentences) - 1} if introduces_list else {order[0]}
        for n in order[1:]:
            # A sentence that qualifies the one before it changes what that one means.
            qualifies = n - 1 in kept and sentences[n].startswith(("However", "But ", "Except", "This does not"))
            has_room = sum(len(sentences[each]) for each in {*kept, n}) <= LONGEST_SENTENCE
            if qualifies or (has_room and self._strength(sentences[n]) >= 0.7 * self._strength(sentences[order[0]])):
                kept.add(n)
        text = ""
        for n in sorted(kept):
            text += (GAP if n and n - 1 not in kept else " ") + clipped(sentences[n], LONGEST_SENTENCE)
        return label + text.replace("… …", "…").strip()

    def _strength(self, text: str) -> float:
        stems = _stems(text)
        return sum(term.strength_in(stems) for term in self.terms)

    def _defines(self, quote: Quote) -> bool:
        if not _WANTS_MEANING.search(self.text):
            return False
        wanted = {term.stem for term in self.terms}
        return any(set(stems_of(name)) == wanted for name in re.findall(r"[\"“]([^\"”]+)[\"”]", quote.text[:60]))

    def _weights(self, quotes: list[Quote]) -> list[float]:
        """A term counts for more, the fewer passages have it."""
        texts = [_stems(f"{quote.heading} {quote.text}") for quote in quotes]
        counts = [sum(term.strength_in(stems) > 0 for stems in texts) for term in self.terms]
        weights = [math.log(2 + len(texts) / count) if count else 1 for count in counts]
        return [weight / sum(weights) for weight in weights]

    def _score(self, quote: Quote, weights: list[float]) -> float:
        def share(text: str) -> float:
            stems = _stems(text)
            return sum(weight * term.strength_in(stems) for term, weight in zip(self.terms, weights, strict=True))

        label, body = split_label(quote.text)
        sentences = [sentence for line in body.split("\n") for sentence in sentences_of(line)]
        # Squared, so that having every term beats having some of them in good places.
        score = share(f"{quote.heading} {quote.text}") ** 2
        score += 0.5 * max(map(share, sentences)) + 0.3 * share(quote.heading) + 0.3 * share(label)
        phrases = set(pairwise(stem(word) for word in words_of(quote.text) if word not in FUNCTION_WORDS))
        score += 0.25 * any(pair in phrases for pair in pairwise(term.stem for term in self.terms))
        score *= 1.25 if _WANTS_FIGURE.search(self.text) and FIGURE.search(body) else 1
        score *= 2 if self._defines(quote) else 0.75 if is_preliminary(quote) else 1
        return score / (1 + len(body) / 8_000)


def is_preliminary(quote: Quote) -> bool:
    """Whether the passage is in a part that surrounds a document's substance."""
    pattern = r"(?:[\d.]+ )?(?:preamble|(?:\w+ ){0,2}definitions|how to |exhibit|appendix|addendum|end of|(?:table of )?contents)"
    return bool(re.match(pattern, quote.section, re.I))


def _has_number(quote: Quote, number: str) -> bool:
    starts = [*quote.heading.split(HEADING_SEPARATOR), quote.text]
    return any(re.match(rf"\**(?:Section )?{re.escape(number)}(?:\.?\**(?: |$))", start) for start in starts)


def _stems(text: str) -> frozenset[str]:
    return frozenset(stems_of(text))
