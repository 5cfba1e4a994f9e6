"""Where a document's sections begin, and what each is called.

A section comes from a heading that the file marks, a clause number, or a heading typed in plain text. Numbers are
everywhere in a contract, and an export may run a whole page onto one line, so a number opens a clause only if it fits
the document's numbering: after 3.2 come 3.2.1, 3.3 or 4. In doubt the text gets no section, since a wrong citation is
worse than a vague one.

`sections_of` works in three steps:

1. It finds the headings, and scores every number that might open a clause (`_candidate`). Of those it keeps the choice
   with the highest total that reads as numbering (`_best_runs`).
2. With the numbering known, it finds annexes, typed headings and the places where a clause must have ended.
3. It walks all these marks in order, and keeps a stack of the ones that are still open (`_nested`).

This reads patterns and builds no tree: a Markdown parser is some twenty times too slow for a large Library.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple

from duale_tui.documents.fences import Fence, fences_in
from duale_tui.documents.readers import Document, Span
from duale_tui.text.words import CLAUSE_WORDS, Number, clause_number

MAX_NAME = 100
MAX_NUMBERS = 50_000
"""A document with more than this is data, and its numbers are not clauses."""

_SEARCHED_AT_ONCE, _MAX_MATCH = 100_000, 10_000
# These are taken from the sum of the marks' weights.
_COST_OF_MISSING_CLAUSE = 1.5
_COST_OF_LATE_START = 2.5
"""For a run that does not begin at 1."""
_COST_OF_ANOTHER_RUN = 5

_FRONT_MATTER = re.compile(r"---\n(?:[\w-]+:.*\n)(?:.*\n){0,50}?---\n")
_HEADING = re.compile(r"^ {0,3}(#{1,6})[ \t]+(\S.*)", re.M)
_UNDERLINE = re.compile(r"\n {0,3}([=~^-])\1{2,}+[ \t]*$", re.M)
_BEFORE_BLANK_LINE = re.compile(r"[ \t]*+(\S.{0,99}+)(?=\n[ \t]*\n|\s*\Z)")
_BETWEEN_BLANK_LINES = re.compile(rf"\n[ \t]*\n{_BEFORE_BLANK_LINE.pattern}")
_NUMBER = re.compile(r"\d+")
_DIGITS = re.compile(r"\d(?<![\w.,/$€£(\[-]\d)\d{0,2}+(?:\.\d{1,3}+){0,5}+[.:]?(?=\**\s|[A-Z][a-z])")
_NUMERALS = re.compile(
    r"(?:Article|ARTICLE) +[IVXL]{1,7}\b[.:]?|\n[IVX]{1,5}\.(?= )|第[一二三四五六七八九十百零\d]{1,6}[条條]"
)
_CLAUSE_WORD = re.compile(rf"(?:\b(?:{CLAUSE_WORDS})|§) *\Z", re.I)
_REFERRING = re.compile(
    rf"(?:\b(?:(?:{CLAUSE_WORDS}|exhibit|schedule|annex|appendix|page|table|figure|version)s?|no\.)|§|,)\Z", re.I
)
_OPENING = re.compile(r"[\s*_–—-]*+[\"“„«(\[]*+(?:\*+\]|(?P<word>[^\W\d_]{1,2}))")
_NAME_END = re.compile(r"(?<!\b[A-Z])[.:。](?=[\s*]|\Z)|\*\*|\n|\s{2}|\s\d+\.\d|\s\([a-z]\)|\Z")
_CAPITALS = re.compile(r"(?:[A-Z][A-Z,;/&'’-]++ |[/&] ){1,10}(?=[A-Z][a-z])")
_SENTENCE = re.compile(r"\w \w+ \S*[\w)%][.;:](?!\.| \.)|\w。")
_ANNEX_WORDS = "addendum|anexo|anhang|anlage|annexe?|appendix|attachment|exhibit|schedule"
_ANNEX = re.compile(rf"(?:{_ANNEX_WORDS})\b(?P<label> +[\"“]?(?-i:[A-Z]|[IVX]+|[\d.]+)\b[\"”]?)?", re.I)
_ANNEX_LINE = re.compile(rf"^[ \t*]{{0,80}}+((?:{_ANNEX_WORDS})\b.*)", re.I | re.M)
_CLOSING = re.compile(r"I[Nn] W(?:ITNESS WHEREOF|itness [Ww]hereof)|END OF TERMS")
_SIGNATURE = re.compile(
    r"\n[ \t*]{0,80}+(?:\[?signature pages? (?:follows?|to follow)|(?:signed|executed) (?:by|for|on behalf|as a deed)\b"
    r"|(?:agreed|accepted)(?: and (?:agreed|accepted))?(?: to| by)?:|(?:by|signature|unterschrift):?[ *]*+(?:/s/|\\?_)"
    r"|/s/|the parties (?:hereto )?have (?:duly )?(?:executed|signed|caused) this)",
    re.I,
)
_PARAGRAPH_NUMBER = re.compile(
    rf"\n[ \t]*+\n[ \t*]*+((?:(?i:{CLAUSE_WORDS}|§) ?)?(\d{{1,3}}(?:\.\d{{1,3}})*+)(?:([A-Za-z])\.?|\.))\s"
)
_CONTENTS_LINE = re.compile(r".{1,120}?(?:\. ?\. ?\.|\t|  ) *\d{1,3}$", re.M)
_PAGE_NUMBER = re.compile(r"\bpage \d|^[-–—\s(\[]*\d+[-–—\s)\]]*$", re.I)
_SMALL_WORD = re.compile("a|an|and|as|at|by|for|from|if|in|of|on|or|the|to|under|upon|with|without")
_VISIBLE = re.compile(r"\S")


class Section(NamedTuple):
    """It lasts until the next one starts."""

    start: int
    headings: tuple[str, ...] = ()
    """Its own and those above it, outermost first."""
    number: Number = ()


@dataclass(frozen=True, slots=True)
class _Mark:
    """Something that opens a section. A "break" has no name, and only closes the clause or typed heading before it.

    An "end" is where the terms end and the signatures begin. It also closes a numbered heading.
    """

    start: int
    kind: Literal["heading", "clause", "typed", "break", "end"]
    name: str = ""
    number: Number = ()
    level: int = 0
    weight: float = 0
    """How much its place and look suggest a clause, and not a number in a sentence."""


class _Chain(NamedTuple):
    """A choice of candidates: its total weight, and the index of its last, or -1 if it is empty."""

    score: float
    last: int


class _Numbering:
    """The numbered marks of a document, to ask where an offset stands among them."""

    def __init__(self, marks: list[_Mark]) -> None:
        self._marks = sorted((mark for mark in marks if mark.number), key=lambda mark: mark.start)
        self._starts = [mark.start for mark in self._marks]

    def before(self, offset: int, count: int = 1) -> list[_Mark]:
        index = bisect_right(self._starts, offset)
        return self._marks[max(0, index - count) : index]

    def goes_on_after(self, offset: int) -> bool:
        """Whether the clauses before and after `offset` are of one numbering."""
        index = bisect_right(self._starts, offset)
        pair = self._marks[index - 1 : index + 1] if index else []
        return len(pair) == 2 and _step(pair[0].number, pair[1].number) is not None


def fences_of(document: Document) -> list[Fence]:
    return [] if document.is_plain else fences_in(document.text)


def title_of(document: Document) -> str:
    text = document.text[:4_000]
    front_matter = _FRONT_MATTER.match(text)
    if front_matter:
        text = text[front_matter.end() :]
    first, _, rest = text.lstrip().partition("\n")
    if not document.is_plain and first.startswith("# "):
        return _shortened(first[2:])
    is_underlined = rest.lstrip(" \t").startswith("===")
    if not is_underlined:
        first = first.strip(" *")
    is_title = is_underlined or (_is_name(first) and first[-1] not in ".,:")
    if is_title and not document.title and not _ANNEX.match(first):
        return _shortened(first)
    return _shortened(document.title)


def sections_of(document: Document) -> list[Section]:
    """Return the sections in order. The first starts at 0."""
    text = document.text
    hidden = [(fence.start, fence.end) for fence in fences_of(document)]
    front_matter = _FRONT_MATTER.match(text)
    if front_matter:
        hidden.insert(0, front_matter.span())
    text = _blanked(text, hidden)
    headings = list(_headings(text, is_plain=document.is_plain))
    clauses = _clauses(text, headings)
    numbering = _Numbering([*headings, *clauses])
    marks = [
        *headings,
        *clauses,
        *_annexes(text, numbering),
        *_ends(text, numbering),
        *_stray_numbers(text, numbering),
        *_typed_headings(text, numbering, are_sure=len(headings) < 2),
    ]
    # The kinds are listed surest first, so of two marks at one place the earlier is kept.
    by_start = {mark.start: mark for mark in reversed(marks)}
    ordered = [by_start[start] for start in sorted(by_start)]
    return _nested(ordered, text, title_of(document))


def page_furniture(text: str) -> list[Span]:
    """Return the lines that stand alone and are a page's number, or are repeated as running headers are."""
    lines = [(line, _NUMBER.sub("", line[1]).strip()) for line in _lone_lines(text)]
    counts = Counter(pattern for _, pattern in lines)
    # A header has a capital letter. An amount or a small word that often stands alone is part of the text.
    headers = {pattern for pattern, count in counts.items() if count > 2 and pattern != pattern.lower()}
    return [line.span(1) for line, pattern in lines if pattern in headers or _PAGE_NUMBER.search(line[1])]


def _lone_lines(text: str) -> list[re.Match[str]]:
    # Two patterns, since one that may also start at the text's start is tried at every character.
    first = _BEFORE_BLANK_LINE.match(text)
    return [*filter(None, [first]), *_BETWEEN_BLANK_LINES.finditer(text)]


def _blanked(text: str, spans: list[Span]) -> str:
    """Overwrite the spans, so that no pattern matches in them and every offset stays as it was."""
    pieces, position = [], 0
    for start, end in spans:
        if start >= position:
            pieces += [text[position:start], "~" * (end - start - 1), text[end - 1].replace("`", "~")]
            position = end
    return "".join([*pieces, text[position:]])


def _headings(text: str, *, is_plain: bool) -> Iterator[_Mark]:
    with_hashes = () if is_plain else _matches(_HEADING, text)
    found = [(each.start(), len(each[1]), each[2].rstrip("# ")) for each in with_hashes]
    # In plain text, each new kind of underline is the next level down.
    levels: dict[str, int] = {} if is_plain else {"=": 1, "-": 2}
    for underline in _matches(_UNDERLINE, text):
        start = text.rfind("\n", 0, underline.start()) + 1
        line = text[start : underline.start()].strip()
        above = text[max(0, start - 200) : start].split("\n")[-2:][0]
        if re.search(r"[^\W\d_]", line) and len(line) <= MAX_NAME and not above.strip(" =~^-") and line[0] != "#":
            found.append((start, levels.setdefault(underline[1], len(levels) + 1), line))
    for start, level, name in sorted(found):
        words = name.replace("**", "").split(maxsplit=2) or [""]
        number = words[1] if len(words) > 1 and _CLAUSE_WORD.fullmatch(words[0]) else words[0]
        is_number = not number.isalpha() or number != words[0]
        yield _Mark(start, "heading", _shortened(name), clause_number(number) if is_number else (), level, weight=8)


def _clauses(text: str, headings: list[_Mark]) -> list[_Mark]:
    numbers = [*_matches(_DIGITS, text), *_matches(_NUMERALS, text)]
    if len(numbers) > MAX_NUMBERS:
        return []
    taken = {heading.start for heading in headings}
    scored = (_candidate(text, number) for number in numbers)
    candidates = [mark for mark in scored if mark and mark.start not in taken]
    candidates += [heading for heading in headings if heading.number]
    candidates.sort(key=lambda mark: mark.start)
    runs: list[list[_Mark]] = []
    for run in _best_runs(_without_lists(text, candidates)):
        # Numbering that goes on after an interruption shows that the interruption was a list inside a clause.
        if len(runs) > 1 and _step(runs[-2][-1].number, run[0].number) == 0:
            runs.pop()
            runs[-1] += run
        else:
            runs.append(run)
    return [mark for run in runs if _has_prose(text, run) for mark in _closed(text, run) if mark.kind != "heading"]


def _candidate(text: str, match: re.Match[str]) -> _Mark | None:
    """Return a number as a possible clause, weighed by where it stands, or None if it is plainly something else."""
    label = match[0].strip()
    start = match.end() - len(match[0].lstrip())
    opening = _OPENING.match(text, match.end(), match.end() + 200)
    if not opening:
        return None
    number = clause_number(label.split()[-1])
    if not number:
        return None
    before = text[max(0, start - 120) : start]
    word = _CLAUSE_WORD.search(before, max(0, len(before) - 14))
    if word:  # in "Section 4", the word is part of the label
        label = f"{word[0].strip()} {label}"
        start -= len(word[0])
        before = before[: word.start()]
    previous = before.rstrip(" \t\n\xa0*_")
    gap = before[len(previous) :]
    last_word = previous[-20:].split()[-1] if previous[-20:].strip() else ""
    opens_paragraph = not previous or gap.count("\n") > 1
    opens_line = opens_paragraph or "\n" in gap
    follows_sentence = previous.endswith((*'.:;!?"”)]。：；', ":-", "; and", "; or"))
    is_capital = not (opening["word"] or "").islower()
    is_worded = not label[0].isdigit()
    name = _clause_name(text[match.end() : match.end() + 2 * MAX_NAME])
    is_in_heading_or_table = previous.endswith(("#", "|")) and not opens_line
    is_reference = not opens_paragraph and _REFERRING.search(last_word)
    if is_in_heading_or_table or is_reference:
        return None
    if not is_capital and not (opens_line and len(number) > 1 and (opens_paragraph or follows_sentence)):
        return None
    if label.isdigit() and not (opens_line and name and "\n" not in opening[0]):
        return None
    if opens_paragraph or (opens_line and follows_sentence):
        weight = 3.0
    elif follows_sentence or (len(gap) > 1 and not is_worded):
        weight = 2.0
    elif last_word.isupper() or ((len(number) > 1 or name) and not is_worded) or (opens_line and name):
        weight = 0.5
    else:
        return None
    if name:
        weight += 1
    if len(number) > 1:
        weight += 0.5
    if label.isdigit():  # a bare "4", with no full stop
        weight -= 2
    start -= len(gap) - len(gap.rstrip("*_"))  # to take in the marks that make it bold
    return _Mark(start, "clause", f"{label.rstrip(':')} {name}".strip(), number, weight=weight)


def _clause_name(text: str) -> str:
    """Return the clause's own title, if the text after its number opens with one."""
    text = text.lstrip(" \t\n\xa0*_–—-")
    end = _NAME_END.search(text)
    assert end
    name, rest = text[: end.start()].strip(), text[end.start() :]
    is_bold_or_alone = re.match(r"[.:]?\*\*|[ \t]*\n(?:[ \t]*\n|\d+\.\d)", rest) and name[-1:].isalpha()
    if _CLAUSE_WORD.fullmatch(name):  # as in "2. Section 5.1 is deleted"
        return ""
    if not name[:1].islower() and (_is_name(name) or len(name.split()) <= (8 if is_bold_or_alone else 0)):
        return name if len(name) <= MAX_NAME and name[:1].isalpha() else ""
    capitals = _CAPITALS.match(text)
    return capitals[0].strip() if capitals else ""


def _without_lists(text: str, candidates: list[_Mark]) -> list[_Mark]:
    """Leave out each list of untitled items that a clause introduces with a colon."""
    kept: list[_Mark] = []
    item = 0
    for mark in candidates:
        is_untitled = mark.kind == "clause" and " " not in mark.name
        if item and is_untitled and mark.number == (item + 1,):
            item += 1
        elif kept and is_untitled and mark.number == (1,) and _before(text, mark.start).endswith(":"):
            item = 1
        else:
            item = 0
            kept.append(mark)
    return kept


def _predecessors(number: Number) -> Iterator[tuple[Number, bool, int]]:
    """Yield each number that may come before `number`, whether its subclauses may too, and how many that skips.

    For 3.2 the first is 3.1 or anything under it, which skips none. The next is 3 itself, which skips 3.1.
    """
    *parent, last = number
    for missing in range(min(3, last)):
        if last - missing > 1:
            yield (*parent, last - missing - 1), True, missing
        elif parent:
            yield tuple(parent), False, missing
            yield from ((each, below, missing + more) for each, below, more in _predecessors(tuple(parent)))


def _step(before: Number, number: Number) -> int | None:
    """Return how many clauses are missing between the two, or None if they are not of one numbering."""
    steps = [
        missing
        for predecessor, or_below, missing in _predecessors(number)
        if before == predecessor or (or_below and _is_under(before, predecessor))
    ]
    return min(steps, default=None)


def _best_runs(candidates: list[_Mark]) -> list[list[_Mark]]:
    """Return the heaviest choice of candidates that reads as numbering, as runs that each count upwards.

    This is dynamic programming. Each candidate either continues the best chain that ends in a number that may precede
    it, or starts a new run after the best chain of all. The winner is then read backwards through `links`.
    """
    best: dict[tuple[Number, bool], _Chain] = {}  # by its last number, and whether that may be a subclause of the key
    overall = _Chain(0.0, -1)
    links: list[tuple[int, bool]] = []  # for each candidate: the one before it, and whether they are of one run
    for index, mark in enumerate(candidates):
        cost = _COST_OF_LATE_START if max(mark.number) > 1 else 0
        if overall.last >= 0:
            cost += _COST_OF_ANOTHER_RUN
        options = [(overall.score - cost, False, overall.last)]
        for number, or_below, missing in _predecessors(mark.number):
            before = best.get((number, or_below))
            if before:
                options.append((before.score - _COST_OF_MISSING_CLAUSE * missing, True, before.last))
        score, continues, previous = max(options)
        links.append((previous, continues))
        chain = _Chain(score + mark.weight, index)
        prefixes = [(mark.number[: depth + 1], True) for depth in range(len(mark.number))]
        for key in [(mark.number, False), *prefixes]:
            best[key] = max(best.get(key, chain), chain)
        if chain.score > 0.5:
            overall = max(overall, chain)
    runs: list[list[_Mark]] = [[]]
    index = overall.last
    while index >= 0:
        runs[-1].append(candidates[index])
        index, continues = links[index]
        if not continues:
            runs.append([])
    return [run[::-1] for run in reversed(runs) if run]


def _has_prose(text: str, run: list[_Mark]) -> bool:
    """A table of contents is numbered as the clauses are, but has no sentences."""
    ends = [*(mark.start for mark in run[1:]), run[-1].start + 400]
    with_prose = sum(
        not _CONTENTS_LINE.match(text, mark.start)
        and (end - mark.start > 300 or bool(_SENTENCE.search(text, mark.start + len(mark.name), end)))
        for mark, end in zip(run, ends, strict=True)
    )
    return with_prose * 3 >= len(run)


def _closed(text: str, run: list[_Mark]) -> Iterator[_Mark]:
    """Yield the run, with a break wherever a clause that was not recognised may begin."""
    for mark, following in pairwise(run):
        yield mark
        if _step(mark.number, following.number):
            depth = min(len(mark.number), len(following.number))
            missing = (*mark.number[: depth - 1], mark.number[depth - 1] + 1)
            if _is_under(following.number, mark.number):
                missing = (*mark.number, 1)
            pattern = re.compile(rf"(?<![\w.]){'[.]'.join(map(str, missing))}\b(?!\.\d)")
            found = pattern.search(text, mark.start + len(mark.name), following.start)
            if found:
                yield _Mark(found.start(), "break", number=missing)
    yield run[-1]


def _annexes(text: str, numbering: _Numbering) -> Iterator[_Mark]:
    lines = list(_matches(_ANNEX_LINE, text))
    counts = Counter(line[1] for line in lines)
    previous_end = 0
    for line in lines:
        name, start = line[1].strip(" *"), line.start(1)
        annex = _ANNEX.match(name)
        assert annex
        above = text[max(0, line.start() - 200) : max(0, line.start() - 1)].rpartition("\n")[2].split()
        after, title = text[line.end() : line.end() + 200], name[annex.end() :].strip()
        is_mid_sentence = above and ((above[-1].islower() and above[-1].isalpha()) or numbering.goes_on_after(start))
        if is_mid_sentence or name[0].islower() or (title and counts[line[1]] > 2):
            continue
        is_titled = _is_name(name) or (annex["label"] and title[:1] in "-–—:" and len(name) <= MAX_NAME)
        stands_alone = not above and after.lstrip(" \t").startswith("\n\n")
        # Annexes with nothing between them are a list of annexes, and what follows is not in the last.
        is_listed = previous_end and not _VISIBLE.search(text, previous_end, line.start())
        if is_titled and (annex["label"] or stands_alone) and name[-1] not in ",;" and not is_listed:
            yield _Mark(start, "typed", _shortened(name))
        elif annex["label"] and not title[:1].islower() and not numbering.goes_on_after(start):
            yield _Mark(start, "break")
        previous_end = line.end()


def _ends(text: str, numbering: _Numbering) -> Iterator[_Mark]:
    """Yield the places where the last clause must have ended."""
    yield from (_Mark(closing.start(), "end") for closing in _matches(_CLOSING, text))
    for signature in _matches(_SIGNATURE, text):
        start = signature.start() + 1
        if numbering.before(start) and not numbering.goes_on_after(start):
            # The party's name stands on the line above.
            above = text[max(0, start - MAX_NAME) : start - 1].rpartition("\n\n")[2]
            yield _Mark(start - len(above) - 1 if "\n" not in above and _is_name(above) else start, "end")


def _stray_numbers(text: str, numbering: _Numbering) -> Iterator[_Mark]:
    """Yield a break at each clause that fits no numbering: an inserted "2a", or one that goes on after a run's end."""
    previous: Number = ()
    for paragraph in _matches(_PARAGRAPH_NUMBER, text):
        start, number = paragraph.start(1), clause_number(paragraph[2])
        earlier = numbering.before(start, 20)
        if not earlier or start - earlier[-1].start < len(earlier[-1].name):
            previous = ()
            continue
        if paragraph[3]:
            is_clause = earlier[-1].number[: len(number)] == number
        else:
            is_list_item = previous and _step(previous, number) == 0
            follows = any(_step(each.number, number) == 0 for each in earlier)
            is_clause = follows and not is_list_item and not numbering.goes_on_after(start)
        if is_clause and earlier[-1].kind == "clause":
            yield _Mark(start, "break", number=number)
        previous = number


def _typed_headings(text: str, numbering: _Numbering, *, are_sure: bool) -> Iterator[_Mark]:
    """Yield the short capitalised lines that stand alone. One that may be something else is only a break."""
    furniture = set(page_furniture(text))
    lone_lines = (line for line in _lone_lines(text) if line.span(1) not in furniture)
    lines = [line for line in lone_lines if _is_typed_name(line[1].strip(" *"))]
    counts = Counter(line[1] for line in lines)
    for line in lines:
        name, start = line[1].strip(" *"), line.start(1)
        if numbering.goes_on_after(start):
            continue
        if any(start - clause.start < len(clause.name) for clause in numbering.before(start)):
            continue
        following, before = text[line.end() : line.end() + 300].lstrip(), _before(text, start)
        if following[:1].islower() or (before[-1:].islower() and len(before.rpartition("\n")[2]) > 60):
            continue  # It interrupts a sentence, as a footer does.
        paragraph = following.partition("\n\n")[0]
        has_body = len(paragraph) > 200 or _SENTENCE.search(paragraph)
        is_sure = are_sure and has_body and counts[line[1]] == 1 and not any(map(str.isdigit, name))
        yield _Mark(start, "typed", _shortened(name)) if is_sure else _Mark(start, "break")


def _is_typed_name(line: str) -> bool:
    return not line.endswith((".", ",", ";", ":")) and _is_name(line)


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Search a part at a time. One search of a long text would hold the interpreter, and so the keys, until its end."""
    position = 0
    for start in range(0, len(text), _SEARCHED_AT_ONCE):
        end = start + _SEARCHED_AT_ONCE
        for match in pattern.finditer(text, max(start, position), end + _MAX_MATCH):
            if match.start() >= end:
                break
            position = match.end()
            yield match


def _before(text: str, offset: int) -> str:
    """Return the last few words before `offset`."""
    return text[max(0, offset - 200) : offset].rstrip()


def _nested(marks: list[_Mark], text: str, title: str) -> list[Section]:
    sections = [Section(0)]
    above: list[_Mark] = []  # the marks that are still open, outermost first
    for mark in marks:
        if mark.kind == "heading":
            above = [each for each in above if each.kind == "heading" and each.level < mark.level]
        elif mark.kind == "end":
            above = list(takewhile(lambda each: each.kind == "heading" and not each.number, above))
        elif not mark.number:
            above = [each for each in above if each.kind == "heading"]
        elif mark.kind == "clause" and _is_list_item(mark, above):
            continue
        else:
            # A typed heading is not sure enough to be cited above a clause, unless it opens an annex.
            above = [each for each in above if each.kind != "typed" or _ANNEX.match(each.name)]
        if mark.number:
            outside = (n for n, each in enumerate(above) if each.number and not _is_under(mark.number, each.number))
            above = above[: next(outside, None)]
        is_named = mark.kind not in ("break", "end")
        if is_named:
            is_title = mark.name == title and mark.level <= 1 and not mark.number
            above.append(replace(mark, name="") if is_title else mark)  # no citation repeats the document's title
        number = next((each.number for each in reversed(above) if each.number), ())
        section = Section(mark.start, tuple(each.name for each in above if each.name), number)
        last = sections[-1]
        if not _VISIBLE.search(text, last.start, mark.start):  # an empty section gives way to this one
            sections[-1] = section._replace(start=last.start)
        elif is_named or (section.headings, section.number) != (last.headings, last.number):
            sections.append(section)
    return sections


def _is_list_item(clause: _Mark, above: list[_Mark]) -> bool:
    """Whether this is "2." under a heading such as "7. Fees", whose numbering it does not continue."""
    numbered = [each.number for each in above if each.kind == "heading" and each.number]
    return bool(numbered) and len(clause.number) == 1 and (" " not in clause.name or clause.number <= numbered[0])


def _is_under(number: Number, parent: Number) -> bool:
    return len(parent) < len(number) and number[: len(parent)] == parent


def _is_name(text: str) -> bool:
    """Whether `text` is short and capitalised, as headings are and sentences are not."""
    if not 0 < len(text) <= MAX_NAME or not text[0].isupper() or re.search(r"://|[@|=_]|: ", text):
        return False
    words = [word for word in text.split() if word[0].isalpha() and not _SMALL_WORD.fullmatch(word)]
    return len(words) <= 12 and sum(word[0].isupper() for word in words) >= 0.75 * len(words)


def _shortened(name: str) -> str:
    name = " ".join(name.replace("**", "").split())
    return name if len(name) <= MAX_NAME else name[:MAX_NAME].rsplit(" ", 1)[0] + "…"
