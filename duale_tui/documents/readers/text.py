"""Files that are text already. Each keeps its lines, so that a passage can be cited by them."""

import html
import json
import re
from dataclasses import replace
from unicodedata import normalize

from duale_tui.documents.fences import fences_in
from duale_tui.documents.readers.document import Anchor, Document, Unit, UnreadableError, checked, listing
from duale_tui.documents.readers.formats import MAX_TEXT_BYTES, Format, check_size, is_supported, suffix_of
from duale_tui.documents.readers.marks import struck
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.text.decoding import decoded

_TAGS = """a abbr b big blockquote br center cite code dd del details div dl dt em figcaption figure font h1 h2 h3 h4 h5
h6 hr i img ins kbd li mark ol p picture pre s small span strike strong sub summary sup table tbody td tfoot th thead
tr tt u ul"""
_SPACED_TAGS = ("br", "dd", "div", "dt", "li", "p", "summary", "tr")
# Inline code is matched so that it is passed over. Only HTML's own tags are matched, so "<your name>" stays.
_HTML_IN_MARKDOWN = re.compile(
    r"(?P<code>`[^`\n]{1,500}+`)"
    r"|<span\s(?=[^<>]{0,200}line-through)[^<>]*+>(?P<struck>[^<\n]*+)</span>"
    r"|<!--(?:(?!<!--).)*?-->|<(?P<hidden>script|style)\b(?:(?!<(?P=hidden)).)*?</(?P=hidden)>"
    rf"|<(?P<end>/?)(?P<tag>{'|'.join(_TAGS.split())})(?:\s++(?:open|[\w:-]++=[^<>]*+))?\s*+/?>"
    r"|(?P<entity>&#?\w{2,8};)",
    re.DOTALL | re.IGNORECASE,
)
_JSON_ESCAPES = re.compile(r"\\\\|(?:\\u(?!00[0-9])(?!202[89])[0-9a-fA-F]{4})+")
_WESTERN = re.escape(bytes(range(0x80, 0x100)).decode("cp1252", "ignore").replace("\xa0", ""))
_GIBBERISH = re.compile(f"[{_WESTERN}]{{4,}}")
_FROM_LINE_ONE = (Anchor(0, Unit.LINE, "1"),)
_LINE_END = re.compile("\r\n?")
# Python splits lines at these too, and editors do not.
_OTHER_SEPARATORS = re.compile("[\x0b\x0c\x1c-\x1e\x85\u2028\u2029\ud800-\udfff]")


def read(name: str, kind: Format, data: bytes, options: ReadOptions) -> Document:
    check_size(name, len(data), MAX_TEXT_BYTES)
    source = text_of(data, options)
    if kind is Format.PLAIN:
        document = Document(source, _FROM_LINE_ONE, is_plain=True)
    elif kind is Format.MARKDOWN:
        document = Document(_markdown(source), _FROM_LINE_ONE)
    elif kind is Format.JSON:
        # Many programs write "é" as an escape, which no search would find.
        document = _as_typed(normalize("NFC", _JSON_ESCAPES.sub(_unescaped, source)), "json")
    elif kind is Format.DELIMITED:
        document = _as_typed(source, "csv")
    else:
        document = _as_typed(source, suffix_of(name)[1:] if is_supported(name) else "")
    return checked(replace(document, unread=undecoded(source, options)))


def text_of(data: bytes, options: ReadOptions, declared: str | None = None) -> str:
    """Return a text file's characters in NFC, with "\\n" for every line end. Refuse a file that is not text."""
    source = decoded(data, options.text_encoding, declared)
    if "\0" in source:
        raise UnreadableError("it is not text")
    return normalize("NFC", _OTHER_SEPARATORS.sub(" ", _LINE_END.sub("\n", source)))


def undecoded(source: str, options: ReadOptions) -> tuple[str, ...]:
    """Return the reason, if some of the text did not come out as it was written."""
    encodings = f"UTF-8 or {options.text_encoding} (the text_encoding setting)"
    if "\ufffd" in source:
        return (f"the characters shown as \ufffd are not {encodings}",)
    # Another script read as a Western one has runs of accents and signs, as no Western language has.
    sample = source[:100_000]
    in_runs = sum(len(run) for run in _GIBBERISH.findall(sample) if len(set(run)) > 2)
    if in_runs > len(re.findall(r"[^\0-\x7f]", sample)) / 3:
        return (f"some of its words look garbled, so it may not be {encodings}",)
    return ()


def _markdown(source: str) -> str:
    if "<" not in source and "&" not in source:
        return source
    pieces, position = [], 0
    for fence in fences_in(source):
        pieces.append(_HTML_IN_MARKDOWN.sub(_without_html, source[position : fence.start]))
        pieces.append(source[fence.start : fence.end])
        position = fence.end
    pieces.append(_HTML_IN_MARKDOWN.sub(_without_html, source[position:]))
    return normalize("NFC", "".join(pieces))


def _without_html(match: re.Match[str]) -> str:
    """Return what a piece of HTML shows, with as many line ends as it had."""
    if match["code"]:
        return match[0]
    if match["struck"] is not None:
        return struck(match["struck"])
    if match["entity"]:
        character = html.unescape(match[0])
        return character if character.isprintable() else " "
    tag, shown = (match["tag"] or "").lower(), ""
    starts_line = not match.string[max(0, match.start() - 4) : match.start()].rpartition("\n")[2].strip()
    if tag == "img":
        alt = re.search(r"""\balt=(["'])([^\n]*?)\1""", match[0])
        shown = alt[2] if alt else ""
    elif tag in ("del", "s", "strike"):
        shown = "~~"
    elif tag == "sup" and not match["end"]:
        shown = "^"
    elif tag in ("td", "th") and match["end"]:
        shown = " | "
    elif starts_line and not match["end"] and (tag == "li" or tag[1:].isdigit()):
        shown = "- " if tag == "li" else "#" * int(tag[1]) + " "
    elif not starts_line and tag in _SPACED_TAGS:
        shown = " "
    return shown + "\n" * match[0].count("\n")


def _unescaped(escapes: re.Match[str]) -> str:
    characters: str = json.loads(f'"{escapes[0]}"')
    return characters if characters != "\\" and characters.isprintable() else escapes[0]


def _as_typed(source: str, language: str) -> Document:
    """Keep source code or CSV exactly as it was typed, so that no delimiter, number or date can be misread."""
    text = listing(source.rstrip("\n"), language)
    # The fence is no line of the file, so counting starts again below it, and stops before the closing one.
    last = Anchor(text.rfind("\n") + 1, Unit.LINE, str(text.count("\n") - 1))
    return Document(text, (Anchor(0, Unit.LINE, "1"), Anchor(text.find("\n") + 1, Unit.LINE, "1"), last))
