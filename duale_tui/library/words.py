"""The words of a query that say what it is about."""

import re

_WORD = re.compile(r"\d+(?:[.,]\d+)+|[^\W_]+")

_FUNCTION_WORDS = """
    a about after again against all also am an and any anyone anything are as at be because been before being between
    both but by can cannot could d did didn do does doesn doing don during each either else for from had has have having
    he her here him his how i if in into is isn it its just ll m may me might more most much must my no nor not of off
    on once one only onto or other our ours out over own re s same shall she should so some someone something such t
    than that the their them then there these they this those through to too under until up upon us ve very was we were
    what when where whether which while who whom whose why will with within without won would you your yours
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())


def words_of(text: str) -> list[str]:
    """Return the words in lower case. A number such as 9.2 or 25,000 is one word."""
    return _WORD.findall(text.lower())


def content_words(text: str) -> list[str]:
    return [word for word in dict.fromkeys(words_of(text)) if word not in FUNCTION_WORDS]


def name_words(text: str) -> list[str]:
    """Return words as a name has them, so that "GPLv3", "GPL-3" and "gpl 3.0" agree."""
    parts = re.findall(r"\d+(?:\.\d+)*|[^\W\d_]+", re.sub(r"v(?=\d)", " ", text.lower()))
    return [part.removesuffix(".0") for part in parts if part not in FUNCTION_WORDS]
