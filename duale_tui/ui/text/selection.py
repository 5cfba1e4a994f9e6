"""Selecting and marking text.

Textual asks for a selection's ends as points on the screen. Here a point's y is a piece and its x is a character in
that piece, so a selection stays on its words as the text scrolls, grows or rewraps.
"""

from collections.abc import Iterable, Iterator, Sequence

from rich.cells import split_graphemes

from duale_tui.ui.text.runs import TAB, Row, Run, start_of
from duale_tui.ui.text.sections import Mark, TextSection

Point = tuple[int, int]

_PIECES_PER_SECTION = 1 << 24
"""Textual's points have two coordinates, so y numbers the pieces of all sections."""


def point_y(section: int, piece: int) -> int:
    return section * _PIECES_PER_SECTION + piece


def selected_sections(sections: Sequence[TextSection], start: Point | None, end: Point | None) -> list[int]:
    """Return the sections that a selection takes text from. An aside gives text only if it alone is selected."""
    first = start[1] // _PIECES_PER_SECTION if start else 0
    last = min(end[1] // _PIECES_PER_SECTION, len(sections) - 1) if end else len(sections) - 1
    alone = bool(start and end) and first == last
    return [number for number in range(first, last + 1) if alone or not sections[number].aside]


def selected_text(sections: Sequence[TextSection], start: Point | None, end: Point | None) -> str:
    """Return the text between two points, without the wrapping. None stands for the very start or end."""
    texts = [_text_in(sections[number], number, start, end) for number in selected_sections(sections, start, end)]
    return "\n\n".join(filter(None, texts))


def _text_in(section: TextSection, number: int, start: Point | None, end: Point | None) -> str:
    base = point_y(number, 0)
    first, first_offset = 0, 0
    if start and start[1] >= base:
        first, first_offset = start[1] - base, max(start[0], 0)
    last, last_offset = len(section) - 1, None
    if end and end[1] - base < len(section):
        last, last_offset = end[1] - base, end[0]

    parts: list[str] = []
    for index in range(first, last + 1):
        joint = section.joint(index)
        if index > first:
            parts.append(joint)
        left = first_offset if index == first else 0
        right = last_offset if index == last else None
        starts_a_line = joint.startswith("\n") and left == 0 and right != 0
        if first != last and starts_a_line:
            parts.append(section.markers(index))
        parts.append(section.text(index)[left:right])
    return "".join(parts)


def marked(row: Row, marks: Iterable[Mark]) -> Row:
    """Return `row` with the role of each mark added to the characters that it covers."""
    numbered = [(run.offset, run.offset + len(run.text)) for run in row if run.offset is not None]
    if not numbered:
        return row
    row_start, row_end = min(numbered)[0], max(numbered)[1]
    for mark in marks:
        if mark.start < row_end and row_start < mark.end:
            row = tuple(part for run in row for part in _split_at(run, mark) if part.text)
    return row


def _split_at(run: Run, mark: Mark) -> Row:
    size = 1 if TAB in run.roles else len(run.text)  # a tab is one character, however many spaces it is drawn as
    if run.offset is None or mark.start >= run.offset + size or mark.end <= run.offset:
        return (run,)
    roles = (*run.roles, mark.role)
    if TAB in run.roles:
        return (run._replace(roles=roles),)
    left, right = max(0, mark.start - run.offset), min(size, mark.end - run.offset)
    return run.part(0, left), run.part(left, right)._replace(roles=roles), run.part(right, size)


def characters(row: Row, fallback: int) -> Iterator[tuple[str, int]]:
    """Yield each character of `row` with the offset that a mouse on it means. Padding means the nearest text."""
    start = start_of(row)
    offset = fallback if start is None else start
    for index, run in enumerate(row):
        if run.offset is None or TAB in run.roles:
            # A tab means itself, and blank padding means the run just after it.
            leads_to = start_of(row[index : index + (2 if run.text.isspace() else 1)])
            yield from ((character, offset if leads_to is None else leads_to) for character in run.text)
        else:
            graphemes, _ = split_graphemes(run.text)
            yield from ((run.text[left:right], run.offset + left) for left, right, _ in graphemes)
            offset = run.offset + len(run.text)
