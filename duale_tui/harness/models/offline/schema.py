"""Filling a JSON Schema from the quotations. Nothing is made up: what they do not say is left out, or null."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from duale_tui.harness.models.offline.answer import Writeup, as_text, plain_words
from duale_tui.harness.models.offline.quotes import FIGURE, LABEL, Quote, sentences_of, shared_words, stem, stems_of
from duale_tui.harness.models.offline.request import own_words, query_for
from duale_tui.sdk.errors import DualeError, ProblemError
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import ResponseFormat, SchemaFormat
from duale_tui.text.schemas import Schema, alternatives, parts_of, properties_of, required_of

MAX_DEPTH = 8
MAX_DETAILS = 12
NOT_FOUND = "Not found in the documents."

_ROLES = {
    "document": "source sources file files filename document documents path",
    "heading": "heading headings section sections",
    "citation": "citation citations reference references",
    "title": "title name topic subject label",
    "number": "number id",
    "found": "found matched",
    "text": "answer summary text content quote quotes excerpt excerpts passage passages result results description "
    "clause clauses point points item items finding findings evidence detail details explanation response terms",
}
_NUMBERS = ("integer", "number")
_MEASURES = frozenset({"eur", "usd", "gbp", "amount", "period"})
_UNITS = {"hour": "hour", "day": "day", "week": "week", "month": "month", "year": "year", "percent": "%", "pct": "%"}


class _UnfilledError(DualeError):
    """Its message is the name of the field."""


def details_wanted(response_format: ResponseFormat | None) -> list[str]:
    """Return the subjects that a schema's fields ask about, for the research to look up."""
    if not isinstance(response_format, SchemaFormat) or response_format.wraps_a_value:
        return []
    names = [name for part in parts_of(response_format.json_schema) for name in properties_of(part)]
    subjects = (" ".join(_subject(name)) for name in names if not _role(name))
    return list(dict.fromkeys(filter(None, subjects)))[:MAX_DETAILS]


def filled(wanted: SchemaFormat, question: str, answer: Writeup) -> Any:
    schema = wanted.json_schema
    filler = _Filler(schema, answer, answer.quotes)
    try:
        if not wanted.wraps_a_value:
            return filler.value(schema, "answer")
        # The field's name says nothing, so a figure or a choice is looked for by the question's words.
        inner = properties_of(schema)["value"]
        is_picked = any("enum" in each or each.get("type") in _NUMBERS for each in alternatives(schema, inner))
        return {"value": replace(filler, depth=1).value(inner, own_words(question) if is_picked else "answer")}
    except _UnfilledError as error:
        what = "the answer" if wanted.wraps_a_value else f"the required field “{error}”"
        problem = Problem(
            title="Answer in the wrong format",
            status=422,
            error_code="ANSWER_FORMAT_INVALID",
            detail=f"The offline model found no value for {what}, and does not invent one.",
            advice="Make it optional or nullable, or use a language model with --backend local.",
        )
        raise ProblemError(problem) from None


@dataclass(frozen=True, slots=True)
class _Filler:
    root: dict[str, Any]
    answer: Writeup
    quotes: list[Quote]
    is_item: bool = False
    depth: int = 0

    def value(self, schema: Any, name: str, *, required: bool = True) -> Any:
        if self.depth > MAX_DEPTH:
            raise _UnfilledError(name)
        options = alternatives(self.root, schema if isinstance(schema, dict) else {})
        if len(options) == 1:
            return self._plain_value(options[0], name, required=required)
        # A value from the documents is best, then null, and the words "not found" come last.
        for insist in (False, True) if required else (False,):
            for option in sorted(options, key=lambda each: each.get("type") == "null"):
                with suppress(_UnfilledError):
                    return self._plain_value(option, name, required=insist)
        raise _UnfilledError(name)

    def _plain_value(self, schema: Schema, name: str, *, required: bool) -> Any:
        if schema.get("type") == "null":
            return None
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return self._choice(schema["enum"], name)
        match schema.get("type", "object" if "properties" in schema or not self.depth else "string"):
            case "object":
                return self._object(schema)
            case "array":
                return self._array(schema, name)
            case "string" if required or self._string(name):
                return (self._string(name) or NOT_FOUND)[: schema.get("maxLength")]
            case "integer" | "number" as kind:
                return self._number(name, whole=kind == "integer")
            case "boolean" if _role(name) == "found":
                return bool(self.quotes)
        raise _UnfilledError(name)

    def _object(self, schema: dict[str, Any]) -> dict[str, Any]:
        required = required_of(schema)
        properties = {**dict.fromkeys(required), **properties_of(schema)} or {"answer": {}}
        result = {}
        for name, part in properties.items():
            try:
                result[name] = replace(self, depth=self.depth + 1).value(part, name, required=name in required)
            except _UnfilledError:
                if name in required:
                    raise
        return result

    def _array(self, schema: dict[str, Any], name: str) -> list[Any]:
        items: list[Any] = []
        role = _role(name)
        for quote in self.quotes if role else self._about(name):
            filler = replace(self, quotes=[quote], is_item=True, depth=self.depth + 1)
            try:
                item = filler.value(schema.get("items"), name if role else "text", required=False)
            except _UnfilledError:
                continue
            if item not in items:
                items.append(item)
        if len(items) < schema.get("minItems", 0):
            raise _UnfilledError(name)
        return items[: schema.get("maxItems")]

    def _string(self, name: str) -> str:
        role = _role(name)
        if role == "title" and not self.is_item:
            return self.answer.title
        if role == "text" and not self.quotes:
            return as_text(self.answer.lead)
        quotes = self.quotes if role else self._about(name)[:1]
        parts = dict.fromkeys(filter(None, (_part(quote, role or "text") for quote in quotes)))
        return (" " if role == "text" else "; ").join(parts)

    def _number(self, name: str, *, whole: bool) -> float:
        """Return a figure only from a sentence that has the field's words and just one figure in the field's unit."""
        unit = next((_UNITS[word] for word in map(stem, _words(name)) if word in _UNITS), "[€$£]")
        words = _subject(name)
        for quote in self._about(name):
            for sentence in sentences_of(quote.text):
                figures = [figure for figure in FIGURE.findall(sentence) if re.search(unit, figure)]
                if len(figures) != 1 or shared_words(f"{quote.number_and_title[1]} {sentence}", words) < len(words):
                    continue
                # 1.234 and 12,5 mean different things in different countries, so neither is read.
                digits = re.fullmatch(r"\D*((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d\d?)?)\D*", figures[0])
                if digits:
                    number = float(digits[1].replace(",", ""))
                    if number.is_integer() or not whole:
                        return int(number) if number.is_integer() else number
        raise _UnfilledError(name)

    def _choice(self, choices: list[Any], name: str) -> Any:
        quotes = self.quotes if self.is_item else self._about(name)[:1]
        stems = stems_of(" ".join(quote.text for quote in quotes))
        said = [each for each in choices if isinstance(each, str) and each and stems_of(each) <= stems]
        if len(said) == 1 or len(choices) == 1:
            return (said or choices)[0]
        raise _UnfilledError(name)

    def _about(self, name: str) -> list[Quote]:
        """Return the quotations with most of a field's words, first those whose own heading has them."""
        words = _subject(name)
        found = [quote for quote in self.quotes if quote.shared(words) * 2 > len(words)]
        return sorted(found, key=lambda each: (-each.shared(words), -shared_words(each.number_and_title[1], words)))


def _subject(name: str) -> list[str]:
    """Return what a field asks about: its name, without the unit."""
    return [
        word for word in query_for(" ".join(_words(name))).split() if word not in _MEASURES and stem(word) not in _UNITS
    ]


def _part(quote: Quote, role: str) -> str:
    number, title = quote.number_and_title
    return {
        "document": quote.document,
        "heading": quote.place,
        "citation": f"{quote.document} › {quote.place}".removesuffix(" › "),
        "title": title or quote.heading,
        "number": number,
    }.get(role, plain_words(replace(quote, text=LABEL.sub("", quote.text, count=1))))


def _role(name: str) -> str | None:
    """Return what a field holds, if its name says so and names no subject, as "source" and "key_points" do."""
    *qualifiers, last = _words(name) or [""]
    if query_for(" ".join(word for word in qualifiers if word not in ("source", "relevant", "important"))):
        return None
    return next((role for role, names in _ROLES.items() if last in names.split()), None)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
