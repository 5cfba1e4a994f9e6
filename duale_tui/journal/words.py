"""Full-text search that matches words and ignores punctuation, so that no input is a syntax error."""

import re
import unicodedata

from duale_tui.sdk.text import clean

MAX_QUERY_WORDS = 64

# Thai, Lao, Chinese and Japanese put no spaces between words, and Korean none before a particle. So each character
# is indexed as a word, and a query asks for them in a row.
_UNSPACED = "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff]"


def indexed(text: str) -> str:
    return re.sub(_UNSPACED, r" \g<0> ", unicodedata.normalize("NFC", clean(text)))


def match_expression(query: str, *, unfinished: bool) -> str | None:
    """Return an FTS5 query for all the words, or None if there are none. An `unfinished` last word is a prefix."""
    letters = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in query)
    phrases = [f'"{indexed(word)}"' for word in letters.split() if any(map(str.isalnum, word))][:MAX_QUERY_WORDS]
    return " ".join(phrases) + ("*" if unfinished else "") if phrases else None
