"""Writing a page's lines and tables as Markdown, with each paragraph on one line."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import median_low

from duale_tui.documents.readers.document import escaped, table
from duale_tui.documents.readers.page.columns import regions
from duale_tui.documents.readers.page.grids import Grid, Line, lines_and_grids
from duale_tui.documents.readers.page.phrases import UNSPACED_PAIR, Phrase, Rules

_WORD = re.compile(r"\w+(?:-\w+)*")
_ITEM = re.compile(r"[-•◦▪●·\uf000-\uf0ff]|\(?(?:\d{1,3}(?:\.\d+)*|[a-zA-Z]|[ivx]{1,4})[.)]\s|\d+(?:\.\d+)+\s+[A-Z]")
_SENTENCE_END = re.compile(r"[.:;!?。][\"”')]?(?:~~)?$|; (?:and|or)$")
_LABEL = re.compile(r"[A-Z][\w #-]{0,25}: ")


def laid_out(phrases: list[Phrase], rules: Rules, continued: Grid | None = None) -> list[Line | Grid]:
    """Return a page's lines and tables in reading order."""
    items: list[Line | Grid] = []
    for region in regions(phrases, rules):
        items += lines_and_grids(region, rules, None if items else continued)
    return items


def mend_hyphens(items: Sequence[Line | Grid]) -> None:
    """Bring up the rest of each word that a line end splits. Its hyphen stays unless it was only for the split."""
    cells = [cell for item in items if isinstance(item, Grid) for row in item.rows for cell in row]
    splits = [
        (line, following, re.split(r"\W", line.text[-60:-1].lower())[-1], re.split(r"\W", following.text.lower())[0])
        for lines in [items, *cells]
        for line, following in pairwise(lines)
        if isinstance(line, Line) and isinstance(following, Line)
        if line.text.endswith("-") and line.text[-2:-1].isalpha() and re.match(r"\w", following.text)
    ]
    if not splits:
        return
    texts = (line.text for lines in [items, *cells] for line in lines if isinstance(line, Line))
    words = Counter(_WORD.findall(" ".join(texts).lower()))
    words.subtract(tail for *_, tail in splits)
    # Most programs split only at a hyphen that was typed. One that splits anywhere shows it by words found whole.
    splits_anywhere = sum(words[head + tail] > 0 for *_, head, tail in splits) >= max(3, len(splits) / 3)
    for line, following, head, tail in reversed(splits):
        rest, _, following.text = following.text.partition(" ")
        is_compound = words[f"{head}-{tail}"] > 0 or words[tail] > 0 or not rest[0].islower()
        if rest in ("and", "or"):  # as in "pre- and post-closing"
            line.text += f" {rest}"
        elif words[head + tail] > 0 or (splits_anywhere and not is_compound):
            line.text = line.text[:-1] + rest
        else:
            line.text += rest
        line.ends_in_split_word = bool(following.text)


def written(items: Iterable[Line | Grid], runs_on: bool = False) -> Iterator[tuple[str, str]]:
    """Yield the Markdown of each, with what parts it from the one before.

    `runs_on` says that the page before ended in the middle of a sentence.
    """
    shown = [item for item in items if isinstance(item, Grid) or item.text]
    steps = [above.box.bottom - below.box.bottom for above, below in pairwise(shown)]
    usual_step = median_low([step for step in steps if step > 1] or [0])
    for index, item in enumerate(shown):
        if isinstance(item, Grid):
            yield table([_cell_text(cell) for cell in row] for row in item.rows), "\n\n"
            continue
        if item.level:
            yield f"{'#' * min(item.level, 6)} {item.text}", "\n\n"
            continue
        above = shown[index - 1] if index else None
        if isinstance(above, Line):
            margin = _right_margin(above, shown[max(0, index - 5) : index + 4])
            separator = _separator(above, item, margin, usual_step)
        else:
            separator = " " if runs_on and not index and item.text[0].islower() else "\n\n"
        yield escaped(item.text) if "\n" in separator else item.text, separator


def ends_mid_sentence(items: Sequence[Line | Grid]) -> bool:
    last = next((item for item in reversed(items) if isinstance(item, Grid) or item.text), None)
    return isinstance(last, Line) and not last.level and not _SENTENCE_END.search(last.text)


def _cell_text(lines: list[Line]) -> str:
    text = ""
    for line in lines:
        if text[-1:].isdigit() and line.text[:1].isdigit():
            text += "; "
        elif not UNSPACED_PAIR.match(text[-1:] + line.text[:1]):
            text += " "
        text += line.text
    return text


def _right_margin(line: Line, neighbours: list[Line | Grid]) -> float:
    rights = (each.box.right for each in neighbours if isinstance(each, Line) and each.box.left < line.box.right)
    return min(max([line.box.right, *rights]), line.limit)


def _separator(above: Line, line: Line, margin: float, usual_step: float) -> str:
    """Return what parts two lines: a space where the first only wrapped, else a line end or a blank line."""
    step, height = above.box.bottom - line.box.bottom, max(above.box.height, 1)
    ends_sentence, goes_on = _SENTENCE_END.search(above.text[-8:]), line.text[0].islower()
    if above.level or (_ITEM.match(line.text) and ends_sentence):
        return "\n\n"
    if above.ends_in_split_word:
        return " "
    if step < 0.3 * height:  # the top of the next column
        return " " if goes_on and not ends_sentence else "\n\n"
    is_spaced = step > 1.3 * min(max(usual_step, height), 2.2 * height)
    is_resized = abs(line.box.height - height) > 0.2 * height
    if is_spaced or (is_resized and not (goes_on and len(above.text) > 40)):
        return "\n\n"
    is_unspaced = UNSPACED_PAIR.match(above.text[-1] + line.text[0])
    next_word = 1 if is_unspaced else len(line.text.partition(" ")[0])
    is_justified = abs(line.box.right - above.box.right) < 0.5
    least_width = (8 if goes_on or is_justified else 12) * height
    is_full = above.box.right + (next_word + 2) * 0.6 * height > margin and margin - above.box.left > least_width
    # A label with its value far away is wider than its characters account for.
    is_spread = above.box.width > len(above.text) * height * (0.65 if above.text.isascii() else 1.1)
    are_two_figures = above.text[-1].isdigit() and line.text[0].isdigit()
    are_labelled = _LABEL.match(above.text) and _LABEL.match(line.text)
    is_below = line.box.left < above.box.right and above.box.left < line.box.right
    if is_full and is_below and not (is_spread or are_two_figures or are_labelled or _ITEM.match(line.text)):
        return "" if is_unspaced or re.search(r"\d-$", above.text) else " "
    return "\n\n" if ends_sentence else "\n"
