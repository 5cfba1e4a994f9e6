"""What an instruction asks for, read in the light of those before it."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import PurePosixPath

from duale_tui.documents.readers.formats import DOCUMENT_SUFFIX
from duale_tui.harness.models.model import Message
from duale_tui.harness.models.offline.quotes import QUOTED, stem, unquoted
from duale_tui.text.words import FUNCTION_WORDS, Number, clauses_named, content_words, name_words

MAX_QUESTION = 1_000

# These say what to do with a subject, or how to present it, and are not the subject.
_REQUEST_WORDS = """
    summarize summarise summary overview outline tldr tl dr gist brief briefly short shorter concise list show tell give
    find quote cite explain describe read know please thanks hello hi compare comparison contrast differ difference
    versus vs say mention regarding concerning happen mean key main bullet json yaml xml html csv markdown clause
    section passage paragraph document file attachment attached library many long every everything help non across among
"""
_SUMMARY = re.compile(r"\b(?:summar\w+|overview|outline|tl;?dr|gist|(?:key|main) (?:points|terms))\b", re.I)
_COMPARISON = re.compile(r"\b(?:compar\w+|contrast|differ\w*|versus|vs)\b", re.I)
_BREVITY = re.compile(r"\b(?:brief\w*|short(?:er|en|ly)?|concise\w*|tl;?dr)\b", re.I)
_MANNER = re.compile(
    r"\b(?:in|with) (?:(?:more|some|great|full|much|less) )*(?:detail|depth)\b|\bin.depth\b|\bat length\b"
    r"|\b(?:in|using) (?:plain|simple|everyday|lay) \w+|\b(?:thoroughly|carefully|quickly|simply)\b"
    r"|\b(?:detailed|thorough|full|complete|quick|executive|high.level)(?= (?:summary|overview|outline|comparison))"
    r"|\bin (?:\w+ ){1,4}(?:words|sentences?|paragraphs?|lines?|bullets?|bullet points)(?=\W*$)",
    re.I,
)
"""How an answer is to be written, in words that elsewhere may be a subject: "in detail", but "bank details"."""
_EVERYWHERE = re.compile(
    r"\b(?:the library|(?:all|each|every)(?: of)?(?: the)? (?:one\b|(?:doc|file|contract|agreement)\w*)"
    r"|which (?:doc|file|contract|agreement)\w*)",
    re.I,
)
_THE_DOCUMENT = re.compile(r"\b(?:the|this) (?:contract|agreement)\b", re.I)
_POLITE = r"(?:(?:please|now|can you|could you),? )*"
_LISTING = re.compile(rf"{_POLITE}(?:list|show all|find all)\b", re.I)
_WRITING = re.compile(rf"{_POLITE}(?:draft|write|compose|translate|rewrite|rephrase|calculate|recommend)\b", re.I)
_ON_THE_ANSWER = re.compile(
    rf"^{_POLITE}(\w+) (?:that|it|this)\b|\b(?:your|that|the) answer\b|\bthat\W*(?:\w+\W*)?$", re.I
)
_MENTION = re.compile(rf"(?<!\S)@({QUOTED}|\S*[\w/])")
_DOCUMENT_FILE = re.compile(rf"(?<![^\s`])[\w./~-]+(?:{DOCUMENT_SUFFIX})\b", re.I)
_WHERE = r"\b(in|of|from|under|does|according to) "
_FILE_AS_PLACE = re.compile(rf"{_WHERE}`?(?P<name>{_DOCUMENT_FILE.pattern})", re.I)
_PARTY_CONTRACT = re.compile(rf"{_WHERE}the ((?:[\w&.-]+ ){{1,5}}?)(?:agreement|contract|document)\b", re.I)
_DEFINITION = re.compile(r"what (?:is|are) the\b", re.I)


@dataclass(frozen=True, slots=True)
class Request:
    text: str = ""
    query: str = ""
    """Its subject, as words to search for. With none, it asks for a summary."""
    named: list[str] = field(default_factory=list)
    """The documents that it names. Only these confine a search."""
    likely: list[str] = field(default_factory=list)
    """The attachments, the documents that it may mean, or else its parent's. They win a tie."""
    needs_language_model: bool = False
    wider_query: str = ""
    """Given if the names may be ordinary words. The whole Library is searched for it if those documents are silent."""

    @property
    def words(self) -> list[str]:
        return content_words(clauses_named(self.query)[1])

    @property
    def clauses(self) -> list[Number]:
        return clauses_named(self.query)[0]

    @property
    def subject(self) -> str:
        """The stretch of the instruction from the first word of its subject to the last, if that is short."""
        places = list(filter(None, (re.search(rf"\b{re.escape(word)}\b", self.text, re.I) for word in self.words)))
        typed = self.text[min(each.start() for each in places) : max(each.end() for each in places)] if places else ""
        return next((each for each in (typed, self.query) if 0 < len(each) <= 60), "")

    @property
    def compares(self) -> bool:
        return bool(_COMPARISON.search(self.text))

    @property
    def summarizes(self) -> bool:
        return bool(_SUMMARY.search(self.text))

    @property
    def is_brief(self) -> bool:
        return bool(_BREVITY.search(self.text))

    @property
    def is_listing(self) -> bool:
        return bool(_LISTING.match(self.text))

    @property
    def is_about_all(self) -> bool:
        return bool(_EVERYWHERE.search(self.text))

    @property
    def wants_writing(self) -> bool:
        return bool(_WRITING.match(self.text))


def own_words(instruction: str) -> str:
    """Return the user's words on one line, without what they quote unless that is all there is."""
    lines = [line for line in instruction.splitlines() if not line.lstrip().startswith(">")]
    words = " ".join(" ".join(lines).split() or instruction.replace(">", " ").split())
    # People put the question before what they paste, or after it.
    half = MAX_QUESTION // 2
    return words if len(words) <= MAX_QUESTION else f"{words[:half]} {words[-half:]}"


def is_cell(instruction: Message) -> bool:
    """Whether this is a table's question about what is attached."""
    return instruction.cell is not None and bool(instruction.attachments)


def query_for(text: str) -> str:
    """Return the words of `text` that name a subject, after any clause numbers."""
    for not_the_subject in (_MANNER, _EVERYWHERE, _THE_DOCUMENT, _SUMMARY):
        text = not_the_subject.sub(" ", text)
    numbers, rest = clauses_named(text)
    typed = re.findall(r"\d+(?:[.,]\d+)+|[^\W_]+", rest.lower())
    words = [word for word in typed if word not in FUNCTION_WORDS and stem(word) not in _request_stems()]
    return " ".join([*(f"section {'.'.join(map(str, number))}" for number in numbers), *dict.fromkeys(words)])


def read_request(instruction: Message, titles: dict[str, str], previous: Request) -> Request:
    """`titles` has the title of each listed document, and `previous` is the parent Task's request."""
    text = own_words(instruction.text)
    request, attached = Request(text), list(instruction.attachments)
    wants_whole = request.summarizes or request.compares
    named, unnamed = _by_file_name(text, titles, is_expected=wants_whole)
    guessed, rest = _by_part_of_name(unnamed, titles)
    certain, likely, without_certain, without_any = _by_description(rest, titles)
    certain = [*guessed, *certain]
    wider_query = query_for(unnamed) if certain and not named and not is_cell(instruction) else ""
    query = query_for(without_any)
    is_attached = bool(likely) and set(likely) <= set(attached)
    if attached and not request.compares:
        # With a contract attached, "the contract" is that one, whatever the Library calls its own.
        likely = []
    if wants_whole or not (query or _DEFINITION.match(text)):
        certain, likely = [*certain, *likely], []
    elif not is_attached:
        query = query_for(without_certain)
    named = list(dict.fromkeys([*named, *certain]))
    at_hand = attached or ([] if request.is_about_all else previous.named or previous.likely)
    if request.summarizes and query and not (named or attached):
        wanted = set(name_words(query))
        named = [name for name, title in titles.items() if wanted <= set(name_words(f"{name} {title}"))]
        if named:
            query = ""
    if request.compares and len(named) == 1:
        named = list(dict.fromkeys([*at_hand, *named]))
    if is_cell(instruction):
        named = attached
    request = Request(text, query, named, attached or likely or at_hand, wider_query=wider_query if query else "")
    if instruction.replies_to is not None:
        about = _ON_THE_ANSWER.search(text)
        is_on_answer = about and not named and (about[1] or "").lower() not in FUNCTION_WORDS
        if is_on_answer or request.wants_writing or not (query or named or re.search("document|file", text, re.I)):
            return replace(request, needs_language_model=True)
    if not (query or attached or (request.summarizes and named)):
        if not named and re.search(r"\b(?:documents|files|library)\b", text, re.I):
            return Request(text)
        quoted = query_for(" ".join(re.findall(r"^\s*>(.*)", instruction.text, re.M))[:MAX_QUESTION])
        return replace(request, query=quoted or previous.query)  # "Shorter, please", or "And in the other contract?"
    return request


def _by_file_name(text: str, titles: dict[str, str], *, is_expected: bool) -> tuple[list[str], str]:
    """Return the documents whose file names are written out, in the order written, and the text without the names."""
    found: dict[str, int] = {}

    def take(match: re.Match[str], name: str) -> str:
        found.setdefault(name, match.start())
        return " " * len(match[0])

    def take_mention(match: re.Match[str]) -> str:
        is_of_a_file = re.search('[./"]', match[1]) or match[1] in titles
        return take(match, unquoted(match[1])) if is_of_a_file else match[0]

    text = _MENTION.sub(take_mention, text)
    short = [(PurePosixPath(name).name, name) for name in titles if "/" in name]
    uses = Counter(spelling for spelling, _ in short)
    spellings = {spelling: name for spelling, name in short if uses[spelling] == 1} | {name: name for name in titles}
    for spelling in sorted(spellings, key=lambda each: (-len(each), each)):
        # A name that is only a word, such as "notes", may be just that.
        if spelling.lower() in text.lower() and re.search(r"\.[A-Za-z]|[A-Za-z]-\d", spelling):
            written = rf"(?<![\w/.-]){re.escape(spelling)}(?![\w/-]|\.\w)"
            text = re.sub(written, partial(take, name=spellings[spelling]), text, flags=re.I)
    if is_expected:  # A file that is not listed is tried all the same, so that the answer can say why it is not.
        text = _DOCUMENT_FILE.sub(lambda match: take(match, match[0]), text)
    return sorted(found, key=found.__getitem__), text


def _by_part_of_name(text: str, titles: dict[str, str]) -> tuple[list[str], str]:
    """Return the documents meant by a file name less its suffix, or by "in the Acme contract", and the other text."""
    found = []
    for name in sorted(titles, key=len, reverse=True):
        bare = PurePosixPath(name).stem.lower().replace("_", " ")
        # A plain word, or two with a space as in "payment terms", is more often a subject.
        if re.search(r"_|[-\d]", PurePosixPath(name).stem) and bare in text.lower().replace("_", " "):
            gap = "[_ ]" if bare.count(" ") > 1 else "_"
            written = rf"(?<![\w/.-]){gap.join(map(re.escape, bare.split(' ')))}(?![\w/-]|\.\w)"
            text, count = re.subn(written, " ", text, flags=re.I)
            if count:
                found.append(name)
    for phrase in _PARTY_CONTRACT.finditer(text):
        words = name_words(phrase[2])
        names = [name for name, title in titles.items() if all(word in f"{name} {title}".lower() for word in words)]
        if len("".join(words)) > 2 and len(names) == 1:
            found, text = [*found, *names], text.replace(phrase[0], " ")
    # A file that is not listed is tried all the same, so that the answer can say why it is not.
    found += [place["name"] for place in _FILE_AS_PLACE.finditer(text)]
    return found, _FILE_AS_PLACE.sub(" ", text)


def _by_description(text: str, titles: dict[str, str]) -> tuple[list[str], list[str], str, str]:
    """Return the documents that `text` certainly describes, those that it may, and `text` less the first, and both.

    A description is the end of one document's name or title. It is certain where it has a version, or has several
    words and stands where a document would: "in the supplier contract", but not "about the supplier contract".
    """
    endings: dict[tuple[str, ...], set[str]] = {}
    for name, title in titles.items():
        for label in (name_words(re.sub(r"\.[A-Za-z]+$", "", PurePosixPath(name).name)), name_words(title)):
            for start in range(len(label)):
                if not label[start][0].isdigit():
                    endings.setdefault(tuple(label[start:]), set()).add(name)
    certain: list[tuple[int, str]] = []
    likely: list[tuple[int, str]] = []
    without_certain = text
    said = set(name_words(text))
    for words in sorted(filter(said.issuperset, endings), key=len, reverse=True):
        names = endings[words]
        phrase = r"[\s_-]*(?:v|version |of |and )?".join(map(re.escape, words))
        found = re.search(rf"(?:{_WHERE})?(\bthe )?\b{phrase}(?:\.0)?\b(?!\.\d)", text, re.I)
        has_version = words[-1][0].isdigit()
        if found and len(names) == 1 and (found[2] or has_version):
            is_certain = has_version or (len(words) > 1 and found[1])
            (certain if is_certain else likely).append((found.start(), min(names)))
            blank = " " * len(found[0])
            text = text[: found.start()] + blank + text[found.end() :]
            if is_certain:
                without_certain = without_certain[: found.start()] + blank + without_certain[found.end() :]
    return [name for _, name in sorted(certain)], [name for _, name in sorted(likely)], without_certain, text


@cache
def _request_stems() -> set[str]:
    return set(map(stem, _REQUEST_WORDS.split()))
