"""A document's Markdown, cut into the passages that are searched and quoted.

This reads lines and builds no tree: a full Markdown parser is some twenty times too slow for a large Library.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

LONGEST_PASSAGE = 2_400
HEADING_SEPARATOR = " › "

LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\(?(?:\d{1,2}|[a-z]|[ivx]{1,4})\)|(?:\d{1,3}|[a-z])\.)\s")
CLAUSE = re.compile(r"\s*\**\d{1,3}(?:\.\d{1,3})+\.?\**\s+[\"“*A-Z]")
_HEADING = re.compile(r" {0,3}(#{1,6})\s+(\S.*)")
_UNDERLINE = re.compile(r" {0,3}(?:={3,}|-{3,}|\*{3,})\s*")
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})")
_FRONT_MATTER = re.compile(r"---\n(?:[\w-]+:.*\n)(?:.*\n){0,50}?---\n")


@dataclass(frozen=True, slots=True)
class Passage:
    heading: str
    """The headings above it, outermost first. The title counts only for text that is under no other."""
    text: str
    """A table, a fenced block, or prose with one line for each paragraph or list item."""


@dataclass(frozen=True, slots=True)
class _Heading:
    level: int
    text: str


def title_of(markdown: str) -> str:
    first = next(_blocks(markdown[:4_000]), None)
    return first.text if isinstance(first, _Heading) and first.level == 1 else ""


def passages_of(markdown: str) -> list[Passage]:
    title = title_of(markdown)
    above: list[_Heading] = []
    heading = ""
    passages: list[Passage] = []
    for block in _blocks(markdown):
        if isinstance(block, _Heading):
            above = [*(each for each in above if each.level < block.level), block]
            heading = HEADING_SEPARATOR.join(each.text for each in above if each != _Heading(1, title)) or title
            continue
        for text in _pieces(block):
            if passages and passages[-1].heading == heading and _continues(passages[-1].text, text):
                text = f"{passages.pop().text}\n{text}"
            passages.append(Passage(heading, text))
    return passages


def markdown_of(passages: list[Passage]) -> str:
    """Return Markdown that `passages_of` reads back under the same headings."""
    blocks, heading = [], ""
    for passage in passages:
        if passage.heading != heading:
            heading = passage.heading
            blocks.append(f"## {heading}")
        blocks.append(passage.text)
    return "\n\n".join(blocks)


def is_prose(text: str) -> bool:
    return not text.startswith(("|", "```", "~~~"))


def frame_of(lines: list[str]) -> tuple[list[str], list[str], list[str]]:
    """Split a table or a fenced block into what opens it, its rows and what closes it."""
    if lines[0].startswith("|"):
        return lines[:2], lines[2:], []
    opening = 2 if lines[0].endswith("csv") and len(lines) > 2 else 1
    return lines[:opening], lines[opening:-1], lines[-1:]


def _blocks(markdown: str) -> Iterator[_Heading | list[str]]:
    if front_matter := _FRONT_MATTER.match(markdown):
        markdown = markdown[front_matter.end() :]
    block: list[str] = []
    fence = ""
    for line in [*markdown.splitlines(), ""]:
        if fence:
            block.append(line)
            if line.strip().startswith(fence):
                yield block
                block, fence = [], ""
        elif _UNDERLINE.fullmatch(line) and len(block) == 1:
            yield _Heading(1 if "=" in line else 2, block.pop().strip()[:200])
        elif (heading := _HEADING.match(line)) or _FENCE.match(line) or _UNDERLINE.fullmatch(line) or not line.strip():
            if block:
                yield block
            block = []
            if heading:
                yield _Heading(len(heading[1]), heading[2].removesuffix(f" {heading[1]}").strip(" *")[:200])
            elif opening := _FENCE.match(line):
                block, fence = [line.strip()], opening[1]
        else:
            if block and (CLAUSE.match(line) or line.startswith("|") != block[-1].startswith("|")):
                yield block
                block = []
            block.append(line)
    if block:
        yield [*block, fence]


def _pieces(lines: list[str]) -> Iterator[str]:
    """Yield a block as one passage, or as several if it is long. Each part of a table keeps the header."""
    opening, rows, closing = ([], _unwrapped(lines), []) if is_prose(lines[0]) else frame_of(lines)
    if sum(map(len, opening)) > LONGEST_PASSAGE:  # Repeating so long a header would multiply the document's size.
        opening, rows = opening[:1] if closing else [], [*opening[bool(closing) :], *rows]
    piece: list[str] = []
    size = 0
    for row in (part for whole in rows for part in _wrapped(whole)):
        if piece and size + len(row) > LONGEST_PASSAGE:
            yield "\n".join([*opening, *piece, *closing])
            piece, size = [], 0
        piece.append(row)
        size += len(row) + 1
    if text := "\n".join([*opening, *piece, *closing]):
        yield text


def _wrapped(line: str) -> Iterator[str]:
    start = 0
    while len(line) - start > LONGEST_PASSAGE:
        limit = start + LONGEST_PASSAGE
        earliest = limit - LONGEST_PASSAGE // 2
        end = line.rfind(". ", earliest, limit) + 2
        end = end if end > 1 else line.rfind(" ", earliest, limit) + 1 or limit
        yield line[start:end].rstrip()
        start = end
    yield line[start:]


def _unwrapped(lines: list[str]) -> list[str]:
    items: list[list[str]] = []
    for line in lines:
        line = line.lstrip("> ")
        if not items or LIST_ITEM.match(line):
            items.append([])
        items[-1] += line.split()
    return [" ".join(words) for words in items if words]


def _continues(before: str, text: str) -> bool:
    """Whether `text` is an item of the list that `before` introduces or has begun."""
    if not (LIST_ITEM.match(text) and is_prose(before)) or len(before) + len(text) > LONGEST_PASSAGE:
        return False
    return not before.partition("\n")[0].endswith(".")
