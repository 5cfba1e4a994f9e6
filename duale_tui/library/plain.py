"""Plain text as Markdown: hard wraps undone, and headings recognised by the way people type them."""

import re
from collections.abc import Iterator
from itertools import pairwise

from duale_tui.library.blocks import CLAUSE, LIST_ITEM, is_prose

_RULE = re.compile(r"([-=*_~#])\1{2,}")
_NUMBERED = re.compile(r"(?:(?:Section|Article|Clause|Chapter) )?(\d{1,2}(?:\.\d{1,2})*)[.:]? +(?=[A-Z\"“])")
_ANNEXES = ("ADDENDUM", "ANNEX", "APPENDIX", "EXHIBIT")
_SMALL_WORDS = frozenset(
    {"a", "an", "and", "as", "at", "by", "for", "from", "if", "in", "of", "on", "or", "the", "to", "under", "with"}
)


def plain_to_markdown(text: str) -> str:
    blocks: list[str] = []
    for lines, underlined in _paragraphs(text):
        if not blocks and (title := _title(lines, underlined)):
            blocks.append(f"# {title}")
        else:
            blocks += _converted(lines, underlined)
    return "\n\n".join(blocks)


def _paragraphs(text: str) -> Iterator[tuple[list[str], bool]]:
    lines: list[str] = []
    for line in [*text.splitlines(), ""]:
        line = line.strip()
        if line.startswith("* ") and line.endswith(" *"):  # The sides of a box drawn round a notice.
            line = line[1:-1].strip()
        if line and not _RULE.fullmatch(line):
            if lines and lines[-1].endswith(".") and _NUMBERED.match(line) and _NUMBERED.match(lines[0]):
                yield lines, False
                lines = []
            lines.append(line)
        elif lines:
            yield lines, line.startswith(("-", "=", "~")) and len(lines) == 1 and len(lines[0]) <= 100
            lines = []


def _title(lines: list[str], underlined: bool) -> str:
    title = " ".join(" ".join(line for line in lines if "://" not in line).split())
    fits = len(lines) <= 3 and len(title) <= 100 and not title.endswith(".") and not _NUMBERED.match(title)
    return title if fits and (underlined or _is_name(title)) and not title.startswith(("#", "|")) else ""


def _converted(lines: list[str], underlined: bool) -> list[str]:
    if not is_prose(lines[0]):
        return ["\n".join(lines)]
    text = _unwrapped(lines)
    if numbered := _NUMBERED.match(text):
        number, rest = numbered[1], text[numbered.end() :]
        marks = "###" if "." in number else "##"
        name, body, *_ = *re.split(r"(?<!\b[A-Z])\.\s", rest, maxsplit=1), ""
        if underlined or (_is_name(name) and not name.startswith(('"', "“"))):
            return [f"{marks} {numbered[0]}{name.rstrip('.')}", *([body] if body else [])]
        if len(lines) == 1 and len(rest.split()) <= 6 and rest[-1].isalpha():
            return [f"{marks} {text}"]
        if "." not in number and numbered[0].rstrip().endswith(".") and len(text) > 120:
            return [f"## Section {number}", rest]
    elif underlined or (len(lines) <= 2 and text.rstrip(".")[-1:] not in ",;:" and _stands_alone(text)):
        return [f"## {text}"]
    return [text]


def _stands_alone(text: str) -> bool:
    return _is_name(text) and (not text.endswith(".") or text.startswith(_ANNEXES))


def _unwrapped(lines: list[str]) -> str:
    parts = [lines[0]]
    for before, line in pairwise(lines):
        # A wrap can put "(b)" at the start of a line in mid-sentence; a real item follows punctuation.
        starts_item = (LIST_ITEM.match(line) or CLAUSE.match(line)) and (
            before.endswith((".", ":", ";", "; and", "; or")) or line[0] in "-*•" or LIST_ITEM.match(before)
        )
        parts += ["\n" if starts_item else "" if before[-2:-1].isalpha() and before[-1] == "-" else " ", line]
    return "\n".join(" ".join(item.split()) for item in "".join(parts).split("\n"))


def _is_name(text: str) -> bool:
    """Whether `text` is short and capitalised, as headings are and sentences are not."""
    if len(text) > 100 or "\n" in text or "://" in text or "@" in text or "(C)" in text.upper():
        return False
    if text.startswith(_ANNEXES):
        return True
    words = [word for word in text.split() if word[0].isalpha() and word not in _SMALL_WORDS]
    capitals = sum(word[0].isupper() for word in words)
    return bool(words) and (text[0].isupper() or text[0] in '"“') and capitals >= 0.7 * len(words)
