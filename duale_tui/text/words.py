"""Text as search sees it. Documents and queries pass through the same functions, so that they agree.

Chinese, Japanese, Thai and Lao put no spaces between words, and Korean none before a particle. Every full-text index
here holds such text `spaced`, with each character as a word of its own. A search for exact words asks for their
characters in a row, with `phrase`. A search that ranks cannot tell where the words of a question end, so it asks for
any of the overlapping pairs that `paired` gives.
"""

import re
from typing import TypeAlias
from unicodedata import normalize

Number: TypeAlias = tuple[int, ...]
"""A clause's number: 3.2 is (3, 2)."""

CJK = "\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003134f"
"""The letters of Chinese, Japanese and Korean, for a character class."""
COUNTED_WORD = re.compile(rf"[{CJK}]{{1,2}}|[^\W_{CJK}]+")
"""Two Chinese, Japanese or Korean letters count as one."""
MIN_QUOTED_WORDS = 3
"""Fewer are a term or a name, and would be found anywhere."""
UNSPACED = CJK + "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecd"
"""Those, and the letters of Thai and Lao."""
CLAUSE_WORDS = "section|clause|article|paragraph|chapter|artikel|abschnitt|ziffer"

ELLIPSIS = re.compile(r"…|\.(?: ?\.){2,}")

_UNSPACED_LETTER = re.compile(f"[{UNSPACED}]")
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_SPACED_LETTER = re.compile(f" ([{UNSPACED}]) ")
_INVISIBLE = re.compile("[\xad\u200b-\u200f\u2060\ufeff]")
_WORD = re.compile(r"\d+(?:[.,]\d+)+|[^\W_]+")
_NUMBER = r"\d{1,3}(?:\.\d{1,3}){0,5}(?!\.?\d)"
_NAMED_CLAUSES = re.compile(
    rf"(?:\b(?:(?:{CLAUSE_WORDS})s?|sec\.?|art\.?|cl\.)|§+) ?"
    rf"((?:{_NUMBER}|(?<= )(?-i:[IVXL]{{1,7}})\b)(?:(?:,|,? and|,? or| &) {_NUMBER})*)(?: ?\([a-z]+\))*"
    r"|(第[一二三四五六七八九十百零\d.]{1,7}[条條])"
    rf"|(?<![\w.$€£-])(?<!version )(?=\d+\.\d)({_NUMBER})(?=\.?\s*$|\?| (?:of|in) the\b| says?\b)",
    re.I,
)
_ROMAN = {"I": 1, "V": 5, "X": 10, "L": 50}

_FUNCTION_WORDS = """
    a about after again against all also am an and any anyone anything are as at be because been before being between
    both but by can cannot could d did didn do does doesn doing don during each either else for from had has have having
    he her here him his how i if in into is isn it its just ll m may me might more most much must my no nor not of off
    on once one only onto or other our ours out over own re s same shall she should so some someone something such t
    than that the their them then there these they this those through to too under until up upon us ve very was we were
    what when where whether which while who whom whose why will with within without won would you your yours
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())

_NEGATIONS = """
    cannot neither never no nobody non none nor not nothing
    kein keine keinem keinen keiner nicht nichts niemand weder   aucun aucune jamais pas   ninguna ningún nunca   不
"""
NEGATIONS = frozenset(_NEGATIONS.split())

# German, French and Spanish. Some are English words too, so they count only in a query that is not English.
_FOREIGN_FUNCTION_WORDS = """
    aber als auch auf aus bei das dass dem den der des die durch ein eine einem einen einer eines es für gibt haben hat
    im ist kann mit muss nach nicht oder sich sind um und vom von wann war waren warum welche welchem welchen welcher
    welches wem wen wenn wer werden wie wird wo wurde wurden zu zum zur
    au aux avec ce combien comment dans de du en est et il la le les où par pour quand que quel quelle quelles quels qui
    sont sur un une
    al como con cuál cuándo cuánto cómo del dónde el las los para por quién qué se son una y
"""
_FOREIGN = frozenset(_FOREIGN_FUNCTION_WORDS.split())


def folded(text: str) -> str:
    """Return `text` without the differences that a reader ignores: case, ligatures, width and invisible marks."""
    return text.lower() if text.isascii() else normalize("NFKC", _INVISIBLE.sub("", text)).casefold()


def has_words(text: str, typed: str) -> bool:
    """Whether `text` holds each word that was typed to narrow a list, in any order and even inside another word."""
    searched = folded(text)
    return all(word in searched for word in folded(typed).split())


def is_long_enough_to_quote(text: str) -> bool:
    return len(COUNTED_WORD.findall(text[:500])) >= MIN_QUOTED_WORDS


def spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED_LETTER.sub(r" \g<0> ", text)


def unspaced(text: str) -> str:
    """Return exactly the text that `spaced` was given."""
    return _SPACED_LETTER.sub(r"\1", text)


def paired(text: str) -> str:
    return _UNSPACED_RUN.sub(lambda run: f" {' '.join(_pairs(run[0]))} ", text)


def phrase(words: str) -> str:
    """Return an FTS5 query for these words in a row. Nothing in them is taken for syntax."""
    escaped = spaced(words).replace('"', '""')
    return f'"{escaped}"'


def words_of(text: str) -> list[str]:
    """Return the words, folded. A number such as 9.2 or 25,000 is one word."""
    return _WORD.findall(paired(folded(text)))


def content_words(text: str) -> list[str]:
    words = words_of(text)
    foreign = _FOREIGN if is_foreign(words) else ()
    return [word for word in dict.fromkeys(words) if word not in FUNCTION_WORDS and word not in foreign]


def is_foreign(words: list[str]) -> bool:
    """Whether a query seems to be in a language with inflections that the English stemmer does not know."""
    foreign = sum(word in _FOREIGN or bool(re.search("[à-öø-ԯ]", word)) for word in words)
    return foreign > sum(word in FUNCTION_WORDS for word in words) and foreign > 1


def name_words(text: str) -> list[str]:
    """Return words as a name has them, so that "planV3", "plan-3" and "plan 3.0" agree."""
    parts = re.findall(r"\d+(?:\.\d+)*|[^\W\d_]+", re.sub(r"v(?=\d)", " ", folded(text)))
    return [part.removesuffix(".0") for part in parts if part not in FUNCTION_WORDS]


def clause_number(label: str) -> Number:
    """Read "3.2.", "IV" or "第十二条". Anything else gives ()."""
    label = label.strip(".:第条條")
    if re.fullmatch(_NUMBER, label):
        return tuple(map(int, label.removesuffix(".0").split(".")))
    if re.fullmatch("[IVXL]{1,7}", label):
        values = [_ROMAN[letter] for letter in label]
        return (sum(-value if value < max(values[n:]) else value for n, value in enumerate(values)),)
    parts = re.fullmatch("(?:([一-龥])百零?)?(?:([一-龥]?)(十))?([一-龥]?)", label)
    if label and parts:
        hundreds, tens, units = ("零一二三四五六七八九".find(parts[n] or "零") for n in (1, 2, 4))
        if min(hundreds, tens, units) >= 0:
            return (100 * hundreds + 10 * (tens or bool(parts[3])) + units,)
    return ()


def clauses_named(query: str) -> tuple[list[Number], str]:
    """Return the clauses that `query` asks for by number, and the rest of it."""
    query = normalize("NFKC", query)
    labels = (
        label for match in _NAMED_CLAUSES.finditer(query) for label in re.split("[ ,]", match[match.lastindex or 0])
    )
    return list(dict.fromkeys(filter(None, map(clause_number, labels)))), _NAMED_CLAUSES.sub(" ", query)


def _pairs(run: str) -> list[str]:
    letters = "".join(filter(str.isalpha, run))  # without the vowel signs of Thai, which FTS5 passes over too
    return [letters[n : n + 2] for n in range(max(1, len(letters) - 1))]
