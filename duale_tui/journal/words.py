"""Full-text search that matches words and ignores punctuation, so that no input is a syntax error."""

import re
import unicodedata

from duale_tui.sdk.text import clean

MAX_QUERY_WORDS = 64

# Chinese and Japanese put no spaces between words, so each character is indexed as one.
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]")


def indexed(text: str) -> str:
    return _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFC", clean(text)))


def match_expression(query: str, *, unfinished: bool) -> str | None:
    """Return an FTS5 query for all the words, or None if there are none. An `unfinished` last word is a prefix."""
    letters = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in query)
    phrases = [f'"{indexed(word)}"' for word in letters.split()[:MAX_QUERY_WORDS]]
    return " ".join(phrases) + ("*" if unfinished else "") if phrases else None
