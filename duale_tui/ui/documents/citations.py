"""Which source a stretch of an answer stands for: a quotation that was found, or a document's name and its place."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from duale_tui.sdk.events import Quotation, Source
from duale_tui.sdk.state import TaskState

_MAX_BEFORE, _MAX_AFTER = 60, 200
"""How far from a document's name, on the same line, its clause or page is looked for."""
_MIN_PARAGRAPH = 20
"""A shorter paragraph could be part of a quotation by chance."""


class _Mention(NamedTuple):
    start: int
    end: int
    source: Source
    is_exact: bool
    """Whether it tells which passage of the document is meant."""


def first_cited(state: TaskState) -> Source | None:
    """Return the first source that the answer quotes or cites by its place, or names, or else that was retrieved."""
    mentions = sorted(_mentions(state, state.answer or state.preview.text), key=lambda mention: mention.start)
    exact = [mention.source for mention in mentions if mention.is_exact]
    quoted = [quotation.source for quotation in quotations_of(state) if quotation.source]
    named = [mention.source for mention in mentions]
    return next(iter([*exact, *quoted, *named, *state.sources]), None)


def cited_source(state: TaskState, text: str, index: int) -> Source | None:
    """Return the source that the citation or quotation at `text[index]` stands for. `text` is part of the answer."""
    under = [mention for mention in _mentions(state, text) if mention.start <= index < mention.end]
    return max(under, key=lambda mention: mention.is_exact).source if under else None


def citations(state: TaskState, text: str) -> list[tuple[int, int]]:
    """Return the stretches of `text` on which `cited_source` finds one. They may overlap."""
    return sorted({(mention.start, mention.end) for mention in _mentions(state, text)})


def quotations_of(state: TaskState) -> tuple[Quotation, ...]:
    return state.quotations.quotations if state.quotations else ()


def _mentions(state: TaskState, text: str) -> Iterator[_Mention]:
    by_document: dict[str, list[Source]] = defaultdict(list)
    for source in state.sources:
        by_document[source.document].append(source)
    for quotation in quotations_of(state):
        if quotation.source:
            by_document[quotation.source.document].append(quotation.source)
            yield from _quoted(quotation.text, quotation.source, text)

    file_names = Counter(PurePosixPath(name).name for name in by_document)
    for name, sources in by_document.items():
        file_name = PurePosixPath(name).name
        names = [name, file_name] if file_names[file_name] == 1 else [name]
        any_name = "|".join(map(re.escape, names))
        for named in re.finditer(rf"(?<![\w/-])(?:{any_name})(?!\w)", text):
            yield _named(sources, text, *named.span())


def _quoted(words: str, source: Source, text: str) -> Iterator[_Mention]:
    """`text` may hold the quotation, or be one paragraph of a longer one."""
    at = text.find(words)
    paragraph = " ".join(text.split()).strip('•“”" ')
    if at >= 0:
        yield _Mention(at, at + len(words), source, is_exact=True)
    elif len(paragraph) > _MIN_PARAGRAPH and paragraph in " ".join(words.split()):
        yield _Mention(0, len(text), source, is_exact=True)


def _named(sources: list[Source], text: str, start: int, end: int) -> _Mention:
    """Choose among a document's passages by the place that stands next to its name."""
    after = text[end : end + _MAX_AFTER].partition("\n")[0]
    before = text[max(0, start - _MAX_BEFORE) : start].rpartition("\n")[2]
    source = max(sources, key=lambda each: (len(_place_in(each, after)), len(_place_in(each, before))))
    place = _place_in(source, after)
    if place or _place_in(source, before):
        return _Mention(start, end + after.find(place) + len(place), source, is_exact=True)
    return _Mention(start, end, sources[0], is_exact=False)


def _place_in(source: Source, text: str) -> str:
    """Return the fullest form of the source's place that `text` has: all of it, its last heading, number or page."""
    heading = source.place.rpartition(" › ")[2]
    forms = [source.place, heading, *heading.split(", "), *re.findall(r"^\d+(?:\.\d+)*", heading)]
    for form in filter(None, forms):
        match = re.search(rf"(?<![\w.]){re.escape(form)}(?!\w|\.\d)", text, re.IGNORECASE)
        if match:
            return match[0]
    return ""
