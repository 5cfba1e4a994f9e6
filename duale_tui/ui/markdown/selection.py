"""Selecting text. A point is a piece (y) and a character in it (x), so it stays put as text streams or rewraps."""

from collections.abc import Iterator

from rich.cells import split_graphemes

from duale_tui.ui.markdown.document import Document
from duale_tui.ui.markdown.layout import copied_markers, copied_text
from duale_tui.ui.markdown.runs import TAB, Row, Run, start_of

Point = tuple[int, int]


def selected_text(document: Document, start: Point | None, end: Point | None) -> str:
    """Return the text between two points, without the wrapping. None stands for the document's start or end."""
    begin, first = start or (0, 0)
    begin = max(begin, 0)
    stop, last = end or (None, len(document) - 1)
    parts: list[str] = []
    for index in range(first, min(last + 1, len(document))):
        piece = document[index]
        if index > first:
            parts.append(piece.joint)
        left, right = begin if index == first else 0, stop if index == last else None
        if first != last and piece.joint.startswith("\n") and left == 0 and right != 0:
            parts.append(copied_markers(piece))
        parts.append(copied_text(document, index)[left:right])
    return "".join(parts)


def highlight(row: Row, start: int, end: int | None) -> Row:
    """Return `row` with the characters from `start` to `end` marked as selected."""
    runs: list[Run] = []
    for run in row:
        if run.offset is None:
            runs.append(run)
            continue
        size, scale = len(run.text), len(run.text) if TAB in run.roles else 1
        left = max(0, start - run.offset) * scale
        right = size if end is None else max(0, end - run.offset) * scale
        runs += [run.part(0, left), run.part(left, right)._replace(roles=(*run.roles, "selected"))]
        runs.append(run.part(right, size))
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
