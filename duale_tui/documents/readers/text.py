"""Files that are text already. Each keeps its lines, so that a passage can be cited by them."""

import codecs
import html
import json
import math
import re
from unicodedata import normalize

from duale_tui.documents.readers.document import Anchor, Document, Unit, UnreadableError, listing

DEFAULT_ENCODING = "cp1252"

_MOST_CHAOS = 0.2
"""charset-normalizer's own measure of text that looks wrongly decoded, and its own limit."""
_TAGS = """a abbr b big blockquote br center cite code dd del details div dl dt em figcaption figure font h1 h2 h3 h4 h5
h6 hr i img ins kbd li mark ol p picture pre s small span strong sub summary sup table tbody td tfoot th thead tr tt u
ul"""
_SPACED_TAGS = ("br", "dd", "div", "dt", "li", "p", "summary", "tr")
# Code is matched so that it is passed over. Only HTML's own tags are matched, so "<your name>" stays.
_HTML_IN_MARKDOWN = re.compile(
    r"(?P<code>^[ \t]*+(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+).*?(?:\n[ \t]*+(?P=fence)|\Z)|`[^`\n]{1,500}+`)"
    r"|<!--(?:(?!<!--).)*?-->|<(?P<hidden>script|style)\b(?:(?!<(?P=hidden)).)*?</(?P=hidden)>"
    rf"|<(?P<end>/?)(?P<tag>{'|'.join(_TAGS.split())})(?:\s++(?:open|[\w:-]++=[^<>]*+))?\s*+/?>"
    r"|(?P<entity>&#?\w{2,8};)",
    re.DOTALL | re.IGNORECASE | re.MULTILINE,
)
_JSON_ESCAPES = re.compile(r"\\\\|(?:\\u(?!00[0-9])(?!202[89])[0-9a-fA-F]{4})+")
_LINE_END = re.compile("\r\n?")
# Python splits lines at these too, and editors do not.
_OTHER_SEPARATORS = re.compile("[\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")


def decoded(data: bytes, encoding: str) -> str:
    """Return `data` as text. It may be UTF-8, UTF-16 or in the legacy `encoding`."""
    from charset_normalizer import from_bytes

    # The library's own ranking takes some valid UTF-8 for cp1252, and garbles the "€" in "a,€5". So it is asked for
    # every reading, and UTF-8 wins: text in another encoding is almost never valid UTF-8 by chance.
    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", encoding], threshold=math.inf)
    match = next((each for each in matches if each.encoding in ("utf_8", "utf_16")), matches.best())
    is_garbled = match is not None and not match.encoding.startswith("utf") and match.chaos >= _MOST_CHAOS
    if match is None or is_garbled or "\0" in (text := str(match)):
        raise UnreadableError(f"it is not text in UTF-8, UTF-16 or {encoding} (the text_encoding setting)")
    return normalize("NFC", _OTHER_SEPARATORS.sub(" ", _LINE_END.sub("\n", text.removeprefix("\ufeff"))))


def legacy_encoding(declared: str | None, default: str) -> str:
    """Return the encoding that a file declares, if it is a legacy one that Python knows."""
    try:
        name = codecs.lookup(declared or default).name
        "".encode(name)  # Refuses the codecs that are not for text, such as "zlib".
    except (LookupError, ValueError):
        return default
    # Browsers take "iso-8859-1" to mean its Windows superset.
    return default if name.startswith(("utf", "ascii")) else "cp1252" if name == "iso8859-1" else name


def read_plain(data: bytes, encoding: str) -> Document:
    return Document(decoded(data, encoding), (Anchor(0, Unit.LINE, "1"),), is_plain=True)


def read_markdown(data: bytes, encoding: str) -> Document:
    text = decoded(data, encoding)
    if "<" in text or "&" in text:
        text = normalize("NFC", _HTML_IN_MARKDOWN.sub(_without_html, text))
    return Document(text, (Anchor(0, Unit.LINE, "1"),))


def _without_html(match: re.Match[str]) -> str:
    """Return what a piece of HTML shows, with as many line ends as it had."""
    if match["code"]:
        return match[0]
    if match["entity"]:
        return character if (character := html.unescape(match[0])).isprintable() else " "
    tag, shown = (match["tag"] or "").lower(), ""
    starts_line = not match.string[max(0, match.start() - 4) : match.start()].rpartition("\n")[2].strip()
    if tag == "img" and (alt := re.search(r"""\balt=(["'])([^\n]*?)\1""", match[0])):
        shown = alt[2]
    elif tag in ("del", "s"):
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


def read_listing(data: bytes, encoding: str, language: str = "") -> Document:
    """Read source code or CSV exactly as it was typed, so that no delimiter, number or date can be misread."""
    return _as_typed(decoded(data, encoding), language)


def read_json(data: bytes, encoding: str) -> Document:
    """Many programs write "é" as an escape, which no search would find."""
    return _as_typed(normalize("NFC", _JSON_ESCAPES.sub(_unescaped, decoded(data, encoding))), "json")


def _unescaped(escapes: re.Match[str]) -> str:
    characters: str = json.loads(f'"{escapes[0]}"')
    return characters if characters != "\\" and characters.isprintable() else escapes[0]


def _as_typed(source: str, language: str) -> Document:
    text = listing(source.rstrip("\n"), language)
    # The fence is no line of the file, so counting starts again below it, and stops before the closing one.
    last = Anchor(text.rfind("\n") + 1, Unit.LINE, str(text.count("\n") - 1))
    return Document(text, (Anchor(0, Unit.LINE, "1"), Anchor(text.find("\n") + 1, Unit.LINE, "1"), last))
