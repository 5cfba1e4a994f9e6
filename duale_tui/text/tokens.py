"""About how many tokens a text takes, with no tokenizer.

Every model cuts text its own way, so the estimate errs high: a request that is too long may be cut without a word.
Words take a token for every three or four letters. Digits, signs and Chinese characters can take one each.
"""

import math
import string
from bisect import bisect_right

_SIGNS = (string.digits + string.punctuation + "\n\t").encode()
_JSON_SIGNS = b'"{}[]_'
"""These mostly share a token with their neighbours."""
_CAPITALS = string.ascii_uppercase.encode()
_WHOLE_TOKENS = _SIGNS.translate(None, _JSON_SIGNS)
_DIGITS_AS_ZERO = bytes.maketrans(string.digits.encode(), b"0" * 10)

# In hundredths of a token.
_ANY_CHARACTER = 25
_MORE_FOR_A_CAPITAL = 25
_MORE_FOR_A_WHOLE_TOKEN = 75
_MORE_FOR_EACH_FURTHER_BYTE = 40


def estimate_tokens(text: str) -> int:
    data = text.encode(errors="replace")
    spaces_before_digits = data.translate(_DIGITS_AS_ZERO).count(
        b" 0"
    )  # a word takes in its space, and a number does not
    hundredths = (
        len(text) * _ANY_CHARACTER
        + _count(data, _CAPITALS) * _MORE_FOR_A_CAPITAL
        + (_count(data, _WHOLE_TOKENS) + spaces_before_digits) * _MORE_FOR_A_WHOLE_TOKEN
        + (len(data) - len(text)) * _MORE_FOR_EACH_FURTHER_BYTE
    )
    return math.ceil(hundredths / 100)


def characters_within(text: str, tokens: int, start: int = 0) -> int:
    """Return how many characters of `text`, from `start` on, fit in so many tokens."""
    rest = text[start : start + max(tokens, 0) * 100 // _ANY_CHARACTER]
    return bisect_right(range(1, len(rest) + 1), tokens, key=lambda length: estimate_tokens(rest[:length]))


def _count(data: bytes, wanted: bytes) -> int:
    return len(data) - len(data.translate(None, wanted))
