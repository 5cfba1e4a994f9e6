"""Which words an answer presents as a quotation, and where it says that they are from.

The answer is parsed as the screen parses it, so whatever is shown as code is never a quotation, and whatever is shown
as prose is always looked at. A label or a citation is taken off a quotation only if it can be nothing else. Other
words stay part of it, where they will not be found if the model added them.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from duale_tui.documents.readers.formats import DOCUMENT_SUFFIX
from duale_tui.text.markdown import answer_parser
from duale_tui.text.words import CLAUSE_WORDS, COUNTED_WORD, MIN_QUOTED_WORDS, NEGATIONS, is_long_enough_to_quote

MAX_QUOTATION = 5_000
MAX_CITATION = 200
MAX_LABEL_WORDS = 8
MAX_NESTING = 100

FILE_NAME = re.compile(rf"(?<![\w-])[\w-]++(?:{DOCUMENT_SUFFIX})\b", re.I)

_PAIRS = {"„": "“”", "«": "»", "»": "«", "‹": "›", "「": "」", "『": "』", "＂": "＂"}
_MARKED = re.compile(
    "|".join(
        [
            # A straight mark opens only before a word, so that 5" and the parties' are no openings.
            rf'(?<![A-Za-z\d])"(?=\S)([^"]{{1,{MAX_QUOTATION}}}+)"',
            rf"(?<![^\s(\[*_])[‘‚'](?=[^\W\d])((?:[^‘’']|(?<=\w)[’'](?=\w)){{1,{MAX_QUOTATION}}}+)[’‘'](?!\w)",
            rf"“((?:[^“”\"]|“[^“”]{{0,200}}+”|\"[^\"“”]{{0,200}}+\"){{1,{MAX_QUOTATION}}}+)[”\"]",
            *(rf"{left}([^{left}{right}]{{1,{MAX_QUOTATION}}}+)[{right}]" for left, right in _PAIRS.items()),
        ]
    )
)
_TAG_WITH_ATTRIBUTES = re.compile(r"<[a-z][^<>\n]{0,500}=[^<>\n]{0,500}>")
_HTML_BLOCK_QUOTE = re.compile(r"<(/?)blockquote\b[^<>\n]{0,500}>", re.I)
_HTML_ATTRIBUTION = re.compile(r"(?:<(?:cite|footer)>[\s—–-]*)+([^<>]*)(?:</(?:cite|footer)>\s*)+", re.I)
_CALLOUT = re.compile(r"\[!\w+\]|\W{0,4}(?:note|tip|warning|caution|important|disclaimer)\**:", re.I)
_ATTRIBUTION = re.compile(r"[\s*(]*(?:[—–―]|--|(?:sources?|quelle|来源)\**[:：])", re.I)
_BOLD_TITLE_LINE = re.compile(r"\A(\*\*[^*\n]{1,60}(?<![.!?:])\*\*)\n(?=[A-Z“\"])")
_ENDS_WITH_SENTENCE = re.compile(r"(?: [a-z]\S*+.*?){2}[.!?\"”]\**\Z|(?: [^\s›>]++){9}\Z|[。」]\Z")
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\b[Ss]ec|\b[Aa]rt)(?<!\b[Cc]l)[.!?]\s+(?=[A-Z*\0])|[;。；\n]")

_PLACE = re.compile(
    rf"(?:\b(?:(?:{CLAUSE_WORDS}|schedule|annex|exhibit|appendix|page|seite|line|slide|sheet|source)s?"
    r"|absatz|alinéa|doc|document|item|part|satz|abs|art|cl|para|sec|ss?(?=\.)|pp?)\.? ?|§+ ?)"
    r"(?:\d[\d.]*|(?-i:[A-Z]|[IVXL]+)\b)(?: ?\(\w{1,4}\))*"
    r"|第[一二三四五六七八九十百零\d.]+[条條页頁]|^\W*\d+\.\d{1,2}(?:\.\d+)*(?![\d%])",
    re.I,
)
_CITING_WORD = re.compile(
    "above|according|added|agreement|also|and|at|below|cf|cited|contract|de[rs]?|document|du|emphasis|from|ibid|in|mine"
    "|of|on|ours|per|provides|quoted|reads|says|see|source|states|the|to|under|verbatim"
)
_CONDITIONS = frozenset({"except", "excluding", "if", "only", "provided", "subject", "unless", "until", "without"})
_CONJUNCTIONS = frozenset({"and", "or", "und", "et"})
_SAYS = re.compile(r"(?:,|\b(?:says|states|provides|reads)(?: that)?)\W*\Z")
_LABELS = [
    re.compile(rf"{opening}\s*(?=\S)")
    for opening in (
        rf"[(\[]([^()\[\]]{{1,{MAX_CITATION}}})[)\]]:?",
        rf"\*\*([^*]{{1,{MAX_CITATION}}})\*\*(?: ?[:：—–-](?= ))?",
        rf"((?i:(?:{CLAUSE_WORDS}) )\d[\d.]*+) (?=[A-Z“\"])",
        rf"([^:：\"“]{{1,{MAX_CITATION}}}?)(?:[:：](?!\d)| [—–-] |—)",
        r"((?:§ ?)?\d{1,3}(?:\.\d{1,3})+\.?|§ ?\d+\.?) (?=[A-Z“\"])",
    )
]
_TAILS = [
    re.compile(rf"{closing}[\s*.,;]*\Z")
    for closing in (
        r"[(（]((?:[^()（）]|\(\w{1,4}\))+)[)）]",
        r"\[([^\[\]]+)\]",
        r"(?:[—–―]|--| - )([^—–―]+)",
        r"(?<=[.!?”\"]) +\**(Sources?:.+)",
        rf"(?<=[a-z)][.!?])[ |*]+((?:(?i:{FILE_NAME.pattern})|§).*)",
    )
]
_NOTE_MARK = r"\[\d{1,3}(?:[,–-] ?\d{1,3})*\]|【[^【】]{1,60}】"
_LEADING_NOTE_MARK = re.compile(rf"\A(?:{_NOTE_MARK}):? *")
# Only after the end of a sentence is a raised or bracketed number sure to be no part of it.
_NOTE_MARKS = re.compile(
    rf"(?:\s*(?:{_NOTE_MARK})|(?<=[.”\"]) ?(?:[⁰¹²³⁴-⁹]+|\(\d{{1,2}}\)|<sup>[^<>]{{1,9}}</sup>))+[\s.]*\Z"
)


class Quoted(NamedTuple):
    text: str
    citation: str = ""
    """What the answer says beside it, which may name its document and clause."""
    label: str = ""
    """A number that it opens with, and any title. That may be the document's own, or only the answer's."""


@dataclass(frozen=True, slots=True)
class _Paragraph:
    text: str
    """As it is shown, but with ** round bold text and ~~ round struck-out text."""
    outside_code: str
    """The same, with NUL for each character of code."""
    block_quote: int
    """The number of the block quote that it is in, or 0."""
    marker: str
    """Its bullet or number, if it opens an item of a list."""


def quotations_in(answer: str) -> list[Quoted]:
    """Return each quotation once, in order: block quotes, and words between quotation marks, outside code."""
    found: dict[str, Quoted] = {}
    for prose in _prose(answer):
        for text, citation, label in _quotations([*_paragraphs(prose)]):
            words = _as_shown(text)
            if is_long_enough_to_quote(words):
                found.setdefault(words, Quoted(words, _as_shown(citation), _as_shown(label)))
    return list(found.values())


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


@cache
def _parser() -> MarkdownIt:
    return answer_parser(linkify=False, max_nesting=MAX_NESTING)


def _paragraphs(markdown: str) -> Iterator[_Paragraph]:
    depth = count = 0
    marker = ""
    is_in_html_quote = False
    # A tag that is never closed is only being talked about.
    closers_left = sum(bool(tag[1]) for tag in _HTML_BLOCK_QUOTE.finditer(markdown))
    for token in _parser().parse(markdown):
        if token.type == "blockquote_open" and not (depth or is_in_html_quote):
            count += 1
        if token.tag == "blockquote":
            depth += token.nesting
            marker = ""
        elif token.type == "list_item_open":
            marker = token.info + token.markup
        elif token.children:
            pieces = [(_text_of(child), child.type == "code_inline") for child in token.children]
            text = "".join(piece for piece, _ in pieces)
            outside_code = "".join("\0" * len(piece) if is_code else piece for piece, is_code in pieces)
            start = 0
            for tag in [*_HTML_BLOCK_QUOTE.finditer(outside_code), None]:
                part = slice(start, tag.start() if tag else None)
                if text[part].strip():
                    yield _paragraph(text[part], outside_code[part], count if depth or is_in_html_quote else 0, marker)
                    marker = ""
                if tag:
                    start = tag.end()
                    closers_left -= bool(tag[1])
                    is_in_html_quote = not tag[1] and closers_left > 0
                    count += is_in_html_quote


def _paragraph(text: str, outside_code: str, block_quote: int, marker: str) -> _Paragraph:
    outside_code = _TAG_WITH_ATTRIBUTES.sub(lambda tag: "\0" * len(tag[0]), outside_code)
    if block_quote and _HTML_ATTRIBUTION.search(text):
        text, outside_code = (_HTML_ATTRIBUTION.sub(r"\n— \1", each) for each in (text, outside_code))
    shown = slice(len(text) - len(text.lstrip()), len(text.rstrip()))
    return _Paragraph(text[shown], outside_code[shown], block_quote, marker)


def _text_of(token: Token) -> str:
    if token.type in ("softbreak", "hardbreak"):
        return "\n"
    return {"strong": "**", "s": "~~"}.get(token.tag, token.content)


def _quotations(paragraphs: Sequence[_Paragraph]) -> Iterator[Quoted]:
    first = 0
    while first < len(paragraphs):
        number, end = paragraphs[first].block_quote, first + 1
        while number and end < len(paragraphs) and paragraphs[end].block_quote == number:
            end += 1
        if number and not _CALLOUT.match(paragraphs[first].text):
            yield from _in_block_quote(paragraphs[first:end], _said_around(paragraphs, first, end))
        else:
            for paragraph in paragraphs[first:end]:
                yield from _between_marks(paragraph)
        first = end


def _said_around(paragraphs: Sequence[_Paragraph], first: int, end: int) -> str:
    """Return the line below a block quote that gives its source, or else the sentence that leads into it."""
    below = [each.text for each in paragraphs[end : end + 1] if not each.block_quote]
    if below and _ATTRIBUTION.match(below[0]):
        return below[0]
    above = paragraphs[first - 1] if first else None
    if above and not above.block_quote and above.text.rstrip("* ").endswith((":", "：")):
        return _SENTENCE_END.split(above.text)[-1]
    return ""


def _in_block_quote(paragraphs: Sequence[_Paragraph], around: str) -> Iterator[Quoted]:
    citations: list[str] = []
    texts: list[str] = []
    leads_into_list = False
    for paragraph in paragraphs:
        lines = _BOLD_TITLE_LINE.sub(r"\1: ", paragraph.text).split("\n")
        citations += filter(_is_citation_line, lines)
        text = " ".join(line for line in lines if not _is_citation_line(line))
        if paragraph.marker and leads_into_list:  # the items finish that sentence, and mean little without it
            texts[-1] += f" {paragraph.marker.strip('-*+')} {text}"
        else:
            texts.append(text)
            leads_into_list = text.endswith((":", "："))
    for text in texts:
        label, rest = _split_label(_LEADING_NOTE_MARK.sub("", text))
        words, tail = _split_tail(rest)
        citation = " ".join([label, tail, *citations]).strip()
        marked = [each[each.lastindex or 0] for each in _MARKED.finditer(words)]
        outside = _MARKED.sub("\0", words)
        # A clause that defines a "Service Level Credit" has quotation marks too, but is quoted whole.
        if any(map(is_long_enough_to_quote, marked)) and _only_presents(outside):
            yield from (Quoted(each, citation or around or outside) for each in marked)
        else:
            yield Quoted(words, citation or around, label if label[:1].isdigit() else "")


def _between_marks(paragraph: _Paragraph) -> Iterator[Quoted]:
    matches = [*_MARKED.finditer(paragraph.outside_code)]
    for number, match in enumerate(matches):
        earliest = matches[number - 1].end() if number else 0
        latest = matches[number + 1].start() if number + 1 < len(matches) else len(paragraph.text)
        before, after = paragraph.text[earliest : match.start()], paragraph.text[match.end() : latest]
        words, tail = _split_tail(paragraph.text[slice(*match.span(match.lastindex or 0))])
        following = _leading_citation(after)
        if number:  # the citation that follows the quotation before this one is not this one's
            before = before.removeprefix(_leading_citation(before))
        leading = _SENTENCE_END.split(before[-MAX_CITATION:])[-1]
        yield Quoted(words, tail or following or leading)


def _leading_citation(text: str) -> str:
    """Return the citation that `text` opens with, in brackets or after a dash."""
    match = re.match(r"[\s*.,]*(?:[(\[（](?:[^()\[\]（）]|\(\w{1,4}\))+[)\]）]|[—–―][^\n]+)", text[:MAX_CITATION])
    return match[0] if match and _is_citation(match[0]) else ""


def _split_label(text: str) -> tuple[str, str]:
    for pattern in _LABELS:
        match = pattern.match(text)
        if match:
            is_short = len(match[1].split()) <= MAX_LABEL_WORDS
            is_set_apart = ":" in match[0] or not match[0].rstrip().endswith("**") or _PLACE.match(match[1])
            is_bold_title = match[0].startswith("**") and is_set_apart
            is_reference = _is_citation(match[1]) and (_cites(match[1]) or ":" in match[0])
            if is_reference or (is_short and is_bold_title):
                return match[1], text[match.end() :]
    return "", text


def _split_tail(text: str) -> tuple[str, str]:
    """Return the words of a quotation, and the citations that follow them."""
    words, ending = text[:-MAX_CITATION], text[-MAX_CITATION:]
    tails: list[str] = []
    while True:
        ending = _NOTE_MARKS.sub("", ending)
        matches = (pattern.search(ending) for pattern in _TAILS)
        tail = next((match for match in matches if match and _is_citation(match[1])), None)
        if tail is None:
            return words + ending, " ".join(tails)
        ending = ending[: tail.start()].rstrip("* ")
        tails.insert(0, tail[1])


def _only_presents(outside: str) -> bool:
    """Whether what a block quote has beside the words in quotation marks only introduces or attributes them."""
    before, _, after = outside.strip("* ").partition("\0")
    is_introduced = not before or before.rstrip("* ").endswith((":", "：")) or (_cites(before) and _SAYS.search(before))
    is_closed = (
        set(COUNTED_WORD.findall(after)) <= _CONJUNCTIONS
        or re.match(r"[\s*.,]*[(\[—–―-]", after)
        or _is_citation(after)
    )
    return bool(is_introduced and is_closed) and len(before.split()) <= 2 * MAX_LABEL_WORDS


def _is_citation_line(line: str) -> bool:
    if _ATTRIBUTION.match(line):
        return _cites(line) or _is_citation(line) or line.lstrip("*( ")[:1].isalpha()
    # A file's name may be followed by its headings, but a sentence there is what the line quotes.
    return _cites(line) and _is_citation(line) and not _ENDS_WITH_SENTENCE.search(line)


def _cites(text: str) -> bool:
    return bool(_PLACE.search(text) or FILE_NAME.search(text))


def _is_citation(text: str) -> bool:
    """Whether `text` has only places, a file's name, titles and the words that join those. "(2,000)" is no citation."""
    if len(text) > MAX_CITATION or (_qualifies(text) and not _cites(text)):
        return False
    file_name = FILE_NAME.search(text)
    if file_name:
        # A file's name and the headings after it can have any words, but no quotation may stand before them.
        opening = text[: file_name.start()].lstrip("*([—–―- ")
        return len(opening.split()) <= MAX_LABEL_WORDS and not re.search(r"[.!?] |[(\[—\"“]", opening)
    words = re.findall(r"[^\W\d_]+", _PLACE.sub(" ", text))
    if not words:
        return _cites(text)
    has_amount = re.search(r"[$€£%]|\d,\d{3}", text)
    title = [word for word in words if not _CITING_WORD.fullmatch(word)]
    # Contracts put whole sentences in capitals.
    is_sentence = len(title) > MAX_LABEL_WORDS or sum(map(str.isupper, title)) > MIN_QUOTED_WORDS
    return not has_amount and not is_sentence and all(word[0].isupper() for word in title)


def _qualifies(text: str) -> bool:
    """Whether these words would deny or limit what they stand beside."""
    return not (NEGATIONS | _CONDITIONS).isdisjoint(text.lower().split())


def _as_shown(text: str) -> str:
    return " ".join(text.replace("**", "").replace("\0", " ").split())
