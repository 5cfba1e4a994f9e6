"""Selecting text. A point is a piece (y) and a character in it (x), so it stays put as text streams or rewraps."""

from collections.abc import Iterator, Sequence

from rich.cells import split_graphemes

from duale_tui.ui.text.runs import TAB, Row, Run, start_of
from duale_tui.ui.text.sections import Section

Point = tuple[int, int]

_PIECES_PER_SECTION = 1 << 24
"""Textual's points have two coordinates, so y numbers the pieces of all sections."""


def point_y(section: int, piece: int) -> int:
    return section * _PIECES_PER_SECTION + piece


def selected_sections(sections: Sequence[Section], start: Point | None, end: Point | None) -> list[int]:
    """Return the sections that a selection takes text from. An aside gives text only if it alone is selected."""
    first = start[1] // _PIECES_PER_SECTION if start else 0
    last = min(end[1] // _PIECES_PER_SECTION, len(sections) - 1) if end else len(sections) - 1
    alone = bool(start and end) and first == last
    return [number for number in range(first, last + 1) if alone or not sections[number].aside]


def selected_text(sections: Sequence[Section], start: Point | None, end: Point | None) -> str:
    """Return the text between two points, without the wrapping. None stands for the very start or end."""
    texts = []
    for number in selected_sections(sections, start, end):
        section, base = sections[number], point_y(number, 0)
        begin, first = (max(start[0], 0), start[1] - base) if start and start[1] >= base else (0, 0)
        stop, last = (end[0], end[1] - base) if end and end[1] - base < len(section) else (None, len(section) - 1)
        parts: list[str] = []
        for index in range(first, last + 1):
            joint = section.joint(index)
            if index > first:
                parts.append(joint)
            left, right = begin if index == first else 0, stop if index == last else None
            if first != last and joint.startswith("\n") and left == 0 and right != 0:
                parts.append(section.markers(index))
            parts.append(section.text(index)[left:right])
        texts.append("".join(parts))
    return "\n\n".join(filter(None, texts))


def marked(row: Row, start: int, end: int | None, role: str = "selected") -> Row:
    """Return `row` with the characters from `start` to `end` drawn in a role."""
    runs: list[Run] = []
    for run in row:
        size, scale = len(run.text), len(run.text) if TAB in run.roles else 1
        if run.offset is None or start >= run.offset + size or (end is not None and end <= run.offset):
            runs.append(run)
            continue
        left = max(0, start - run.offset) * scale
        right = size if end is None else (end - run.offset) * scale
        parts = run.part(0, left), run.part(left, right)._replace(roles=(*run.roles, role)), run.part(right, size)
        runs += (part for part in parts if part.text)
    return tuple(runs)


def characters(row: Row, fallback: int) -> Iterator[tuple[str, int]]:
    """Yield each character of `row` with the offset that a mouse on it means. Padding means the nearest text."""
    start = start_of(row)
    offset = fallback if start is None else start
    for index, run in enumerate(row):
        if run.offset is None or TAB in run.roles:
            leads_to = start_of(row[index : index + (2 if run.text.isspace() else 1)])
            yield from ((character, offset if leads_to is None else leads_to) for character in run.text)
        else:
            yield from ((run.text[left:right], run.offset + left) for left, right, _ in split_graphemes(run.text)[0])
            offset = run.offset + len(run.text)
