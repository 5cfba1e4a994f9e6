"""About how many tokens a text takes, with no tokenizer.

Every model cuts text its own way, so the estimate errs high: a request that is too long may be cut without a word.
Words take a token for every three or four letters. Digits, signs and Chinese characters can take one each. Encoded
data, such as base64, starts another token at nearly every change of case, and between letters and digits. A script that
tokenizers have seldom seen, such as Armenian or Tamil, can take one for each byte.
"""

import math
import re
import string
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

_WHOLE_TOKENS = (string.digits + string.punctuation + "\n\t").encode().translate(None, b'"{}[]_')
"""The signs of JSON are left out, since they mostly share a token with their neighbours."""
_AS_SHAPES = bytes.maketrans((string.digits + string.ascii_letters).encode(), b"0" * 10 + b"a" * 26 + b"A" * 26)
_BREAKS = (b" 0", b"a0", b"0a", b"A0", b"0A", b"aA")
"""Where a token ends early. A word takes in the space before it, and a number does not."""
_LONG_WORD = b"a" * 12
"""Few English words are so long. Finnish and Hungarian ones often are, and so are runs of encoded data."""
_RARE_SCRIPTS = re.compile("[\u0530-\u058f\u0980-\u0dff\u0e80-\u1dff\U00010000-\U0010ffff]+")

# In hundredths of a token.
_ANY_CHARACTER = 25
_MORE_FOR_A_CAPITAL = 25
_MORE_FOR_A_WHOLE_TOKEN = 75
_MORE_FOR_A_LONE_LETTER = 100
_MORE_FOR_EACH_FURTHER_BYTE = 40
_MORE_FOR_A_BYTE_OF_A_RARE_SCRIPT = 65
_MORE_FOR_A_LONG_WORD = 300


def estimate_tokens(text: str) -> int:
    data = text.encode(errors="replace")
    shapes = data.translate(_AS_SHAPES)
    whole_tokens = len(data) - len(data.translate(None, _WHOLE_TOKENS)) + sum(map(shapes.count, _BREAKS))
    rare = "" if text.isascii() else "".join(_RARE_SCRIPTS.findall(text))
    hundredths = (
        len(text) * _ANY_CHARACTER
        + shapes.count(b"A") * _MORE_FOR_A_CAPITAL
        + whole_tokens * _MORE_FOR_A_WHOLE_TOKEN
        + shapes.count(b" a ") * _MORE_FOR_A_LONE_LETTER
        + (len(data) - len(text)) * _MORE_FOR_EACH_FURTHER_BYTE
        + len(rare.encode()) * _MORE_FOR_A_BYTE_OF_A_RARE_SCRIPT
        + shapes.lower().count(_LONG_WORD) * _MORE_FOR_A_LONG_WORD
    )
    return math.ceil(hundredths / 100)


def characters_within(text: str, tokens: int, start: int = 0) -> int:
    """Return how many characters of `text`, from `start` on, fit in so many tokens."""
    rest = text[start : start + max(tokens, 0) * 100 // _ANY_CHARACTER]
    return bisect_right(range(1, len(rest) + 1), tokens, key=lambda length: estimate_tokens(rest[:length]))


def first_within(items: Sequence[T], tokens: int, size: Callable[[T], int]) -> list[T]:
    """Return the first items that fit in so many tokens, and always the very first."""
    for count, item in enumerate(items):
        tokens -= size(item)
        if tokens < 0:
            return list(items[: max(count, 1)])
    return list(items)
