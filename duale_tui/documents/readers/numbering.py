"""Automatic numbers. A file stores how to count its paragraphs, and not the numbers that people see and cite."""

import re
from xml.etree.ElementTree import Element

from duale_tui.documents.readers.document import one_line, whole_number
from duale_tui.documents.readers.package import attribute

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40, "x": 10, "ix": 9}
_ROMAN |= {"v": 5, "iv": 4, "i": 1}
_WORD_FORMATS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I", "decimalZero": "01"}
_WORD_FORMATS |= {"none": "", "decimalEnclosedCircle": "①"}
_WORD_FORMATS |= dict.fromkeys(["chineseCounting", "chineseCountingThousand", "japaneseCounting"], "一")


def numeral(number: int, first: str) -> str:
    """Write `number` in the series that begins with `first`, such as "1", "a" or "I"."""
    if not first:
        return ""
    if first in ("a", "A") and 0 < number < 800:
        rounds, letter = divmod(number - 1, 26)
        return chr(ord(first) + letter) * (rounds + 1)
    if first in ("i", "I") and 0 < number < 4000:
        roman = ""
        for letters, value in _ROMAN.items():
            times, number = divmod(number, value)
            roman += letters * times
        return roman if first == "i" else roman.upper()
    if first == "①" and 0 < number <= 20:
        return chr(ord(first) + number - 1)
    if first == "一" and 0 < number < 100:
        digits = ["", *"一二三四五六七八九"]
        tens, ones = divmod(number, 10)
        return (digits[tens] if tens > 1 else "") + ("十" if tens else "") + digits[ones]
    return f"{number:02}" if first == "01" else str(number)


class WordNumbering:
    """Counts a Word document's numbered paragraphs, which must be given in order."""

    def __init__(self, definitions: Element) -> None:
        self._lists = {each.get("numId"): each for each in definitions.findall("num")}
        self._schemes = {each.get("abstractNumId"): each for each in definitions.findall("abstractNum")}
        self._named_schemes = {attribute(each, "styleLink"): each for each in self._schemes.values()}
        self._levels: dict[str, dict[int, Element]] = {}
        # Lists with one scheme share their counts, unless a list says to start again.
        self._counts: dict[Element, dict[int, int]] = {}
        self._begun: set[tuple[str, int]] = set()

    def next_marker(self, list_id: str, depth: str | None, style: str | None) -> str:
        scheme = self._scheme(list_id)
        if scheme is None:
            return ""
        levels = self._levels_of(list_id, scheme)
        of_style = (number for number, level in levels.items() if style and attribute(level, "pStyle") == style)
        own = whole_number(depth, most=8) if depth else next(of_style, 0)
        level = levels.get(own)
        if level is None:
            return ""
        counts = self._counts.setdefault(scheme, {})
        starts = {number: whole_number(attribute(each, "start")) for number, each in levels.items()}
        counts[own] = counts[own] + 1 if own in counts else starts[own]
        if (list_id, own) not in self._begun:
            self._begun.add((list_id, own))
            restart = attribute(self._lists[list_id], f"lvlOverride[@ilvl='{own}']/startOverride")
            counts[own] = whole_number(restart, counts[own])
        for deeper in [number for number in counts if number > own]:
            if own < whole_number(attribute(levels.get(deeper), "lvlRestart"), deeper):
                del counts[deeper]
        if attribute(level, "numFmt") == "bullet":
            return "  " * own + "-"

        def written(placeholder: re.Match[str]) -> str:
            number = int(placeholder[1]) - 1
            first = _WORD_FORMATS.get(attribute(levels.get(number), ".//numFmt") or "", "1")
            if level.find("isLgl") is not None and first != "01":  # "Article II" has the section "2.01".
                first = "1"
            return numeral(counts.setdefault(number, starts.get(number, 1)), first)

        marker, parts = re.subn("%([1-9])", written, (attribute(level, "lvlText") or "")[:200])
        return indented(marker, own if parts == 1 else 0)

    def _scheme(self, list_id: str) -> Element | None:
        scheme = self._schemes.get(attribute(self._lists.get(list_id), "abstractNumId") or "")
        link = attribute(scheme, "numStyleLink")
        return self._named_schemes.get(link, scheme) if link else scheme

    def _levels_of(self, list_id: str, scheme: Element) -> dict[int, Element]:
        if list_id not in self._levels:
            levels = [*scheme.findall("lvl"), *self._lists[list_id].findall("lvlOverride/lvl")]
            self._levels[list_id] = {whole_number(level.get("ilvl"), most=8): level for level in levels}
        return self._levels[list_id]


def indented(marker: str, depth: int) -> str:
    """Show by indentation how deep a number such as "3." is, since the number does not say."""
    marker = one_line(marker)
    return marker and "  " * depth + marker
