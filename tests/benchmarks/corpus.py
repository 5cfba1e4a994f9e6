"""The text that is streamed and stored. It is seeded, and does not repeat, so that no cache is flattered."""

import random
import re
from itertools import count

STAMP_PLACE = "¤"
"""Where a stream writes the time, to be read back from the screen."""

_WORDS = (  # noqa: SIM905 - as a list it would take a line for each word
    "the supplier shall deliver goods within thirty days of each order and customer may end this contract by notice "
    "if prices rise more than agreed index while either party keeps records for audit under schedule café naïve €400"
).split()


def _words(rng, fewest, most):
    return " ".join(rng.choices(_WORDS, k=rng.randint(fewest, most)))


def _sentence(rng):
    word = rng.choice(_WORDS)
    styled = rng.choice([f"**{word}**", f"*{word}*", f"`{word}()`", f"[{word}](https://example.com/{rng.random()})"])
    return f"{_words(rng, 4, 9).capitalize()} {STAMP_PLACE} {styled} {_words(rng, 3, 8)}."


def _code_line(rng, number):
    name, other = rng.choices(_WORDS[:20], k=2)
    return f'{"    " * (number % 3)}{name}_{number} = total("{other}", {rng.randint(0, 999)})'


def _table_head():
    return "| Item | Terms | Price |\n|---|:--|--:|\n"


def _table_row(rng, item):
    return f"| {item} | {_words(rng, 1, 4)} | **{rng.randint(1, 9999)}** |\n"


def mixed(rng):
    for section in count(1):
        yield f"## {section}. {_words(rng, 2, 4).title()}\n\n"
        yield " ".join(_sentence(rng) for _ in range(rng.randint(2, 5))) + "\n\n"
        yield "".join(f"{rng.choice(['-', '-', '  -']) if n else '-'} {_sentence(rng)}\n" for n in range(4)) + "\n"
        yield "```python\n" + "".join(f"{_code_line(rng, n)}\n" for n in range(rng.randint(4, 12))) + "```\n\n"
        yield f"> {_sentence(rng)}\n\n"
        yield _table_head() + "".join(_table_row(rng, n) for n in range(rng.randint(3, 7))) + "\n"


def fence(rng):
    yield "```python\n"
    yield from (f"{_code_line(rng, number)}  # {STAMP_PLACE}\n" for number in count())


def table(rng):
    yield _table_head()
    yield from (_table_row(rng, f"{number} {STAMP_PLACE}") for number in count())


def paragraph(rng):
    yield from (f"{_sentence(rng)} " for _ in count())


SHAPES = {shape.__name__: shape for shape in (mixed, fence, table, paragraph)}


def parts(shape, seed):
    """Return endless text of one shape. For a fence or a table, each part after the first is one line."""
    return SHAPES[shape](random.Random(seed))


def take(source, characters):
    """Return whole parts, with no stamps, up to at least this length."""
    taken, length = [], 0
    while length < characters:
        taken.append(next(source).replace(STAMP_PLACE, "and"))
        length += len(taken[-1])
    return "".join(taken)


def numbered(source, characters, lead, numbers):
    """As `take`, with `lead` and the next of `numbers` in every sentence, so that each screenful can be told apart."""
    taken, length = [], 0
    while length < characters:
        taken.append(re.sub(STAMP_PLACE, lambda _: f"{lead}{next(numbers):05}", next(source)))
        length += len(taken[-1])
    return "".join(taken)


def length_of_lines(shape, lines):
    source = parts(shape, 0)
    return sum(len(take(source, 1)) for _ in range(lines + 1))
