"""The text that is streamed and stored. It is seeded, and does not repeat, so that no cache is flattered."""

import random
from itertools import count

SIGN_PLACE = "¤"
"""Where a stream writes its sign, which shows on the screen that it is running."""

_WORDS = (  # noqa: SIM905 - as a list it would take a line for each word
    "the supplier shall deliver goods within thirty days of each order and customer may end this contract by notice "
    "if prices rise more than agreed index while either party keeps records for audit under schedule café naïve €400"
).split()


def _words(rng, fewest, most):
    return " ".join(rng.choices(_WORDS, k=rng.randint(fewest, most)))


def _sentence(rng):
    word = rng.choice(_WORDS)
    styled = rng.choice([f"**{word}**", f"*{word}*", f"`{word}()`", f"[{word}](https://example.com/{rng.random()})"])
    return f"{_words(rng, 4, 9).capitalize()} {SIGN_PLACE} {styled} {_words(rng, 3, 8)}."


def _code_line(rng, number):
    name, other = rng.choices(_WORDS[:20], k=2)
    return f'{"    " * (number % 3)}{name}_{number} = total("{other}", {rng.randint(0, 999)})'


def _table_head():
    return "| Item | Terms | Price |\n|---|:--|--:|\n"


def _table_row(rng, item):
    return f"| {item} | {_words(rng, 1, 4)} | **{rng.randint(1, 9999)}** |\n"


def parts(seed):
    """Yield endless Markdown: headings, prose, lists, code, quotes and tables."""
    rng = random.Random(seed)
    for section in count(1):
        yield f"## {section}. {_words(rng, 2, 4).title()}\n\n"
        yield " ".join(_sentence(rng) for _ in range(rng.randint(2, 5))) + "\n\n"
        yield "".join(f"{rng.choice(['-', '-', '  -']) if n else '-'} {_sentence(rng)}\n" for n in range(4)) + "\n"
        yield "```python\n" + "".join(f"{_code_line(rng, n)}\n" for n in range(rng.randint(4, 12))) + "```\n\n"
        yield f"> {_sentence(rng)}\n\n"
        yield _table_head() + "".join(_table_row(rng, n) for n in range(rng.randint(3, 7))) + "\n"


def take(source, characters):
    """Return whole parts, with no signs, up to at least this length."""
    taken, length = [], 0
    while length < characters:
        taken.append(next(source).replace(SIGN_PLACE, "and"))
        length += len(taken[-1])
    return "".join(taken)


def text(seed, characters):
    return take(parts(seed), characters)
