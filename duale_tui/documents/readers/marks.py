"""How struck, hidden, raised and pending text is written, whatever the format.

A reader only finds out how each fragment of a paragraph looks. What that means for the text is decided here.
"""

import re
import string
from collections.abc import Iterable, Iterator
from enum import Flag, auto
from itertools import groupby
from typing import NamedTuple

HIDDEN_TEXT = "its hidden text was left out"
PENDING = "[Pending tracked change: "
UNKNOWN_COLOUR = "unknown"
"""It counts as any colour but white."""

MAX_TINY_POINTS = 1
"""Type this small is a speck on the page."""

_WHITE = re.compile(r"#?(?:f{3}|(?:f[a-f]){3})|white|rgb\((?: ?25[0-5] ?,?){3}\)", re.IGNORECASE)
_RAISED_FIGURE = re.compile(r"[-−–+(]?\d")
# These two fonts draw other characters than the ones that a file stores.
_SYMBOL = {
    **dict(enumerate(" !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾", 0x20)),
    **dict(enumerate("αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼", 0x61)),
    **dict(enumerate("ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…|—↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", 0xA1)),
    0xF1: "⟩",
    0xF2: "∫",
}
_WINGDINGS = {0x6C: "●", 0x6E: "■", 0x6F: "☐", 0x71: "☐", 0x78: "☒", 0xA7: "▪", 0xA8: "☐", 0xD8: "➢", 0xE0: "→"}
_WINGDINGS |= {0xFB: "✗", 0xFC: "✓", 0xFD: "☒", 0xFE: "☑"}
_PRIVATE_AREA = 0xF000
"""Office also stores their characters at this offset, where they mean nothing without the font."""
_FONTS = {
    name: letters | {_PRIVATE_AREA + code: letter for code, letter in letters.items()}
    for name, letters in {"symbol": _SYMBOL, "symbolmt": _SYMBOL, "wingdings": _WINGDINGS}.items()
}
# LibreOffice draws both with OpenSymbol, and has a PDF keep their codes. These are Symbol's, and are no usual bullets.
_OPEN_SYMBOL_CODES = [*map(ord, string.ascii_letters), 0xF06D, 0xF0A3, *range(0xF0B0, 0xF0BC)]
_PDF_FONTS = _FONTS | {"opensymbol": {code: _FONTS["symbol"][code] for code in _OPEN_SYMBOL_CODES}}


class Look(Flag):
    PLAIN = 0
    STRUCK = auto()
    HIDDEN = auto()
    RAISED = auto()
    NOTE_MARK = auto()
    """Raised, and taken to refer to a note."""
    INSERTED = auto()
    """By a tracked change that nobody has accepted yet."""
    DELETED = auto()
    """Likewise."""
    TINY = auto()
    WHITE = auto()
    ON_COLOUR = auto()
    """Something other than white paper may be behind it, so white letters may show."""


_CHANGED = Look.INSERTED | Look.DELETED


class Fragment(NamedTuple):
    text: str
    look: Look = Look.PLAIN


def marked(fragments: Iterable[Fragment], unread: list[str] | None = None) -> str:
    """Return a paragraph as it reads with its changes accepted, and then what those are.

    The sentence stays whole, so it can be searched and quoted. `unread` is told if hidden text was left out.
    """
    shown = []
    for fragment in fragments:
        if not fragment.look or is_shown(fragment.look):
            shown.append(fragment)
            continue
        if fragment.text and not fragment.look & (Look.HIDDEN | Look.TINY):
            shown.append(Fragment(" "))  # White letters leave a gap, without which two figures would read as one.
        if unread is not None and fragment.text.strip():
            unread.append(HIDDEN_TEXT)
    if not any(fragment.look for fragment in shown):
        return "".join(fragment.text for fragment in shown)
    text = _written(fragment for fragment in shown if Look.DELETED not in fragment.look)
    changes = "; ".join(_changes([fragment for fragment in shown if fragment.text]))
    return f"{text} {PENDING}{changes}]" if changes else text


def inked(look: Look, colour: str | None, points: float | None) -> Look:
    """Return `look` in another colour and size. One that is not given stays as it was."""
    if colour:
        look = look | Look.WHITE if _WHITE.fullmatch(colour) else look & ~Look.WHITE
    if points is not None:
        look = look | Look.TINY if points <= MAX_TINY_POINTS else look & ~Look.TINY
    return look


def on_background(*colours: str | None) -> Look:
    are_paper = (not each or each in ("auto", "none", "transparent") or _WHITE.fullmatch(each) for each in colours)
    return Look.PLAIN if all(are_paper) else Look.ON_COLOUR


def struck(text: str) -> str:
    """Markdown needs the marks to touch the words, so spaces stay outside them."""
    words = text.strip()
    return text.replace(words, f"~~{words}~~", 1) if words else text


def hidden(label: str, kind: str) -> str:
    """Label a sheet, row, cell or slide that is hidden. Unlike hidden words, it is read, since it counts in sums."""
    return f"{label} (hidden {kind})".lstrip()


def in_font(text: str, font: str | None) -> str:
    """Return the characters that `font` draws for `text`: an "m" in Symbol is a "µ"."""
    return text.translate(_FONTS[_font_key(font)]) if has_own_letters(font) else text


def as_drawn(text: str, font: str) -> str:
    """As `in_font`, for text whose characters may have been put right already, as a PDF's often are."""
    letters = _PDF_FONTS.get(_font_key(font))
    if letters is None:
        return text
    drawn = set(letters.values())
    return "".join(each if each in drawn else letters.get(ord(each), each) for each in text)


def has_own_letters(font: str | None) -> bool:
    return _font_key(font) in _FONTS


def is_shown(look: Look) -> bool:
    is_white_on_white = Look.WHITE in look and Look.ON_COLOUR not in look
    return not (look & (Look.HIDDEN | Look.TINY) or is_white_on_white)


def _font_key(font: str | None) -> str:
    return (font or "").partition(",")[0].strip("'\" ").lower()


def _written(fragments: Iterable[Fragment]) -> str:
    stretches = groupby((each for each in fragments if each.text), key=lambda each: Look.STRUCK in each.look)
    written, was_raised = "", False
    for is_struck, stretch in stretches:
        start = len(written)
        for look, alike in groupby(stretch, key=lambda each: each.look & (Look.RAISED | Look.NOTE_MARK)):
            text = "".join(each.text for each in alike)
            if was_raised and text[0].isdigit():
                text = f" {text}"
            was_raised = look is Look.RAISED and text[-1].isdigit()
            if Look.NOTE_MARK in look:
                text = f"[^{text.strip()}]"
            elif look and written[-1:].strip() and _RAISED_FIGURE.match(text):
                text = f"^{text}"  # Joined to a number, its digits would make that a wrong one.
            written += text
        if is_struck:
            written = written[:start] + struck(written[start:])
    return written


def _changes(fragments: list[Fragment]) -> Iterator[str]:
    before = ""
    for is_changed, group in groupby(fragments, key=lambda each: bool(each.look & _CHANGED)):
        stretch = list(group)
        if not is_changed:
            before = "".join(each.text for each in stretch)
            continue
        # What one person inserted and another deleted is in neither version.
        old = "".join(each.text for each in stretch if each.look & _CHANGED is Look.DELETED).strip()
        new = _shortened("".join(each.text for each in stretch if Look.DELETED not in each.look))
        where = f"after “{' '.join(before[-60:].split()[-3:])}”, " if before.strip() else ""
        if old and new:
            yield f"{where}{struck(old)} is replaced by “{new}”"
        elif old:
            yield f"{where}{struck(old)} is deleted"
        elif new:
            yield f"{where}“{new}” is inserted"


def _shortened(text: str) -> str:
    words = text.split()
    return " ".join([*words[:4], "…", *words[-4:]] if len(words) > 10 else words)
