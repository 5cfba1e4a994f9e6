"""The answer to a typed cell: the closest sentence, and a value only where that sentence has just one that fits."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from duale_tui.harness.models.offline.answer import Writeup, plain_words
from duale_tui.harness.models.offline.quotes import sentences_of, shared_words, stems_of
from duale_tui.harness.models.offline.request import query_for

MAX_TITLE_WORDS = 4
_DATE = re.compile(r"\b(?:\d{4}-\d\d-\d\d|\d{1,2} [A-Z][a-z]+,? \d{4}|[A-Z][a-z]+ \d{1,2}, \d{4})\b")
_DATE_FORMATS = ("%Y-%m-%d", "%d %B %Y", "%B %d %Y")
_FIGURE = re.compile(r"(?<![\w.,])([€$£]?)((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d\d?)?)(?![.,]?\d)\)? ?(%|(?:\w+ ?){0,2})")
_SIGNS = {"$": "usd dollars $", "€": "eur euros €", "£": "gbp pounds £", "%": "percent %"}


def typed_answer(schema: dict[str, Any], question: str, answer: Writeup) -> dict[str, Any]:
    words = query_for(question).split()
    sentences = [each.strip() for quote in answer.quotes[:1] for each in sentences_of(plain_words(quote))]
    # A clause's title has the words too, but says nothing.
    sentences.sort(key=lambda sentence: (len(sentence.split()) <= MAX_TITLE_WORDS, -shared_words(sentence, words)))
    for sentence in sentences:
        values = _values_in(sentence, schema["properties"]["value"])
        if len(values) == 1:
            return {"quotations": [sentence], "value": values[0]}
    return {"quotations": sentences[:1], "value": None}


def _values_in(sentence: str, schema: dict[str, Any]) -> list[Any]:
    """There is none for a yes or no, which would take understanding."""
    if "enum" in schema:
        return [choice for choice in schema["enum"] if choice and stems_of(choice) <= stems_of(sentence)]
    if "pattern" in schema:
        return _dates_in(sentence)
    if "number" in schema["type"]:
        return _numbers_in(sentence, schema.get("description", "").removeprefix("In ").casefold())
    if "array" in schema["type"]:
        return [[sentence]]
    return [sentence] if "string" in schema["type"] else []


def _dates_in(sentence: str) -> list[str]:
    dates = set()
    for written in _DATE.findall(sentence):
        for form in _DATE_FORMATS:
            with suppress(ValueError):
                dates.add(datetime.strptime(written.replace(",", ""), form).date().isoformat())  # noqa: DTZ007
    return [*dates]


def _numbers_in(sentence: str, unit: str) -> list[float]:
    numbers = set()
    for sign, digits, after in _FIGURE.findall(sentence):
        names = _SIGNS.get(sign or after, after).casefold()
        if not unit or unit in names.split() or shared_words(names, unit.split()):
            numbers.add(float(digits.replace(",", "")))
    return [*numbers]
