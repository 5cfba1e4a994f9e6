"""Quotations: how they are taken from Tool Results, and how Executors hand them to each other."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from duale_tui.harness.models.offline.context import Exchange
from duale_tui.library.blocks import HEADING_SEPARATOR, passages_of

GAP = " … "
"""Stands where words were left out."""

QUOTED_NAME = r'"(?:[^"\\\n]|\\.)*"'
MONEY = re.compile(r"[€$£]\d(?:[\d,.]*\d)?|\b\d+(?:\.\d+)?%")
DURATION = re.compile(
    r"\b(?:\d+|one|two|three|four|five|six|twelve|thirty|sixty|ninety)(?: \(\d+\))? "
    r"(?:working |business |consecutive )?(?:hour|day|week|month|year)s?\b"
)
FIGURE = re.compile(f"{MONEY.pattern}|{DURATION.pattern}")
LEANS_BACK = re.compile(r"(?:However|Thus|Therefore|Moreover|Also|But|Except|It|These|Such|For example|In addition)\b")
"""The opening of a sentence that qualifies the one before it, and misleads without it."""
LABEL = re.compile(r"\*\*[^*\n]{1,80}\*\* ?|\d+(?:\.\d+)+\.? ")
"""A clause's own number and title, ahead of its text."""

_QUOTE = re.compile(rf"^From ({QUOTED_NAME}), under ({QUOTED_NAME}):((?:\n>.*)+)", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?:(?<=[\w)][.!?])|(?<=[.!?][\"”)]))(?<!\b[A-Za-z]\.)(?<!\bNo\.)(?<!\bInc\.) (?=[A-Z\"“])")


@dataclass(frozen=True, slots=True)
class Quote:
    document: str
    heading: str
    text: str

    @property
    def section(self) -> str:
        """The outermost heading."""
        return self.heading.partition(HEADING_SEPARATOR)[0]


def quoted_name(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)


def unquoted_name(quoted: str) -> str:
    try:
        return str(json.loads(quoted))
    except ValueError:
        return quoted.strip('"')


def report(quotes: Iterable[Quote], notes: Iterable[str] = ()) -> str:
    blocks = [
        f"From {quoted_name(quote.document)}, under {quoted_name(quote.heading)}:\n> "
        + quote.text.replace("\n", "\n> ")
        for quote in quotes
    ]
    return "\n\n".join([*blocks, *(f"Note: {note}" for note in notes)])


def quotes_in(text: str) -> list[Quote]:
    return [
        Quote(unquoted_name(document), unquoted_name(heading), body.replace("\n> ", "\n")[1:])
        for document, heading, body in _QUOTE.findall(text)
    ]


def notes_in(text: str) -> list[str]:
    return re.findall(r"^Note: (.+)", text, re.MULTILINE)


def matches_in(exchanges: Iterable[Exchange]) -> list[Quote]:
    searches = (exchange for exchange in exchanges if exchange.call.name == "library_search")
    matches = (match for search in searches for match in search.data.get("matches", []))
    return list(dict.fromkeys(Quote(match["document"], match["heading"], match["excerpt"]) for match in matches))


def passages_read(reads: list[Exchange]) -> list[Quote]:
    """Return the passages in consecutive parts of one document."""
    if not (parts := [read.text.partition("\n\n")[2] for read in reads if read.succeeded]):
        return []
    document = reads[0].call.arguments["document"]
    return [Quote(document, passage.heading, passage.text) for passage in passages_of("".join(parts))]


def next_offset(read: Exchange) -> int | None:
    more = re.search(r"Continue with offset=(\d+)\]$", read.text.partition("\n")[0])
    return int(more[1]) if more and read.succeeded else None


def split_label(text: str) -> tuple[str, str]:
    label = LABEL.match(text)
    return (label[0], text[label.end() :]) if label else ("", text)


def number_and_title(quote: Quote) -> tuple[str, str]:
    """Return those of the clause itself, or else of the nearest heading. Either may be empty."""
    label = split_label(quote.text)[0].strip("* ")
    names = [label, *reversed(quote.heading.split(HEADING_SEPARATOR))]
    parts = [match for name in names if (match := re.fullmatch(r"(?:(?:Section )?(\d[\d.]*)(?: |$))?(.*)", name))]
    number, title = (next((part[n].strip(".: ") for part in parts if part[n]), "") for n in (1, 2))
    return number, title


def sentences_of(line: str) -> list[str]:
    return _SENTENCE_END.split(line)


def clipped(text: str, limit: int) -> str:
    """Shorten `text` at a pause in the sentence, if there is one near the limit."""
    if len(text) <= limit:
        return text
    pause = max(text.rfind(mark, limit // 2, limit) for mark in (", ", "; ", ". "))
    end = pause if pause > 0 else text.rfind(" ", limit // 2, limit)
    return text[: end if end > 0 else limit] + GAP.rstrip()
