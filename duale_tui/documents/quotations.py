"""Which words an answer presents as a quotation."""

import json
import re
from collections.abc import Iterator
from itertools import groupby

from duale_tui.text.words import CJK

FEWEST_WORDS = 3
"""Fewer are a term or a name, and would be found anywhere. Two Chinese, Japanese or Korean letters are a word."""
LONGEST_QUOTATION = 5_000

_PAIRS = {"„": "“”", "«": "»", "»": "«", "‹": "›", "「": "」", "『": "』", "＂": "＂"}
_MARKED = re.compile(
    "|".join(
        [
            # A straight mark opens only before a word, so that 5" and the parties' are no openings.
            rf'(?<![A-Za-z\d])"(?=\S)([^"]{{1,{LONGEST_QUOTATION}}}+)"',
            rf"(?<![^\s(\[*_])[‘‚'](?=[^\W\d])((?:[^‘’']|(?<=\w)[’'](?=\w)){{1,{LONGEST_QUOTATION}}}+)[’‘'](?!\w)",
            rf"“((?:[^“”\"]|“[^“”]{{0,200}}+”|\"[^\"“”]{{0,200}}+\"){{1,{LONGEST_QUOTATION}}}+)[”\"]",
            *(rf"{left}([^{left}{right}]{{1,{LONGEST_QUOTATION}}}+)[{right}]" for left, right in _PAIRS.items()),
        ]
    )
)
_FENCE = re.compile(r"[\s>]*(`{3,}+(?!.*`)|~{3,})")
_CODE_OR_ADDRESS = re.compile(
    r"(?<![`\\])(`{1,3}+)[^`].{0,2000}?(?<!`)\1(?!`)|(?<=\])\([^()\n]{1,2000}+\)|<[a-z][^<>\n]{0,500}=[^<>\n]{0,500}>",
    re.S,
)
_QUOTE_MARKER = re.compile(r"\s*(?:[-*+] +|\d+[.)] +)?(?:> ?)+(?: *[-*+] +)?")
_ATTRIBUTION = re.compile(r"[\s*_]*(?:[—–―]|--|\[!\w+\]|\(?Source:)")
_CITATION = re.compile(r"[\s*_.,]*(?:[(\[—–―-].*)?", re.S)
_WORD = rf"[{CJK}]{{1,2}}|[^\W_{CJK}]+"
"""Not compiled until an answer has a quotation, since such a wide class takes milliseconds."""


def quotations_in(answer: str) -> list[str]:
    """Return each quotation once, in order: block quotes, and words between quotation marks, outside code."""
    found = (" ".join(each.split()) for text in _prose(answer) for each in _quotations(text))
    return [text for text in dict.fromkeys(found) if len(re.findall(_WORD, text[:500])) >= FEWEST_WORDS]


def _prose(answer: str) -> list[str]:
    """In JSON the quotation marks are syntax, so only what its strings hold is prose."""
    try:
        pending = [json.loads(answer)] if answer.lstrip().startswith(("{", "[")) else [answer]
    except (ValueError, RecursionError):
        return [answer]
    strings = []
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            strings.append(value)
        elif isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)
    return strings


def _quotations(markdown: str) -> Iterator[str]:
    for is_quote, group in groupby(_lines(markdown), key=lambda line: line[0]):
        text = "\n".join(line for _, line in group if not (is_quote and _ATTRIBUTION.match(line)))
        for paragraph in map(str.strip, re.split(r"\n\s*\n", text)):
            if not is_quote:
                yield from _marked(paragraph)
            elif (marked := _MARKED.match(paragraph.lstrip("*_"))) and _CITATION.fullmatch(marked.string, marked.end()):
                yield _as_shown(marked[marked.lastindex or 0])
            else:
                yield _as_shown(paragraph)


def _lines(markdown: str) -> Iterator[tuple[bool, str]]:
    """Yield the lines outside code blocks, each with whether it is in a block quote."""
    fence, previous, in_list = "", "", False
    for line in markdown.splitlines():
        opening = _FENCE.match(line)
        if fence or opening:
            fence = (
                ("" if opening and opening[1].startswith(fence) else fence) if fence else opening[1] if opening else ""
            )
            line = ""
        elif line.startswith(("    ", "\t")) and not previous.strip() and not in_list:
            line = ""
        elif line[:1].strip():
            in_list = bool(re.match(r"[-*+] |\d+[.)] ", line))
        previous = line
        marker = _QUOTE_MARKER.match(line)
        yield bool(marker), line[marker.end() :] if marker else line


def _marked(paragraph: str) -> Iterator[str]:
    # Code is blanked to find the marks, but a quotation that holds some keeps it.
    visible = _CODE_OR_ADDRESS.sub(lambda code: "\0" * len(code[0]), paragraph)
    for match in _MARKED.finditer(visible):
        yield _as_shown(paragraph[slice(*match.span(match.lastindex or 0))])


def _as_shown(markdown: str) -> str:
    return re.sub(r"\\([!-/:-@\[-`{-~])|\*\*", lambda markup: markup[1] or "", markdown)
