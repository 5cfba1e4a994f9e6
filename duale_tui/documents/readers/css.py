"""As much of a web page's style sheets as decides whether its text is struck, raised or seen at all."""

import re
from collections import defaultdict
from typing import NamedTuple

from duale_tui.documents.readers.marks import Look, inked, on_background

MAX_RULES_FOR_A_NAME = 50

_AT_RULE = re.compile(r"@[^{};]{0,500}+\{(?:[^{}]++|\{[^{}]*+\})*+\}|/\*.{0,5000}?\*/|<!--|-->", re.DOTALL)
_NAME = re.compile(r"[.#]?[^.#]+")
_TINY = re.compile(r"0+(?:\.0+)?[a-z%]*|(?:0?\.\d+|1)p[xt]")

Style = dict[str, str]
Names = frozenset[str]
"""What a selector can call an element: its tag, its ".class" names and its "#id"."""


class _Rule(NamedTuple):
    precedence: tuple[int, int]
    own: Names
    outer: Names
    """Those that the elements round it must have."""
    style: Style


class StyleSheets:
    """A rule with any other kind of selector, such as "a:hover", names nothing and so never applies."""

    def __init__(self) -> None:
        self._rules: defaultdict[str, list[_Rule]] = defaultdict(list)
        self._count = 0

    def add(self, source: str) -> None:
        for rule in _AT_RULE.sub("", source.lower()).split("}"):
            selectors, _, declarations = rule.partition("{")
            style = style_of(declarations)
            for selector in selectors.split(","):
                *outer, own = (_NAME.findall(step) for step in selector.replace(">", " ").split() or ["."])
                if own:
                    self._count += 1
                    outer_names = frozenset(name for step in outer for name in step)
                    weight = 100 * selector.count("#") + 10 * selector.count(".") + len(outer)
                    self._rules[own[-1]].append(_Rule((weight, self._count), frozenset(own), outer_names, style))

    def style_for(self, own: Names, outer: Names) -> Style:
        rules = [rule for name in own for rule in self._rules.get(name, [])[-MAX_RULES_FOR_A_NAME:]]
        style: Style = {}
        for rule in sorted(rules, key=lambda rule: rule.precedence):
            if rule.own <= own and rule.outer <= outer:
                style |= rule.style
        return style


def style_of(declarations: str) -> Style:
    pairs = (each.partition(":") for each in declarations.lower().replace("!important", "").split(";"))
    return {name.strip(): value.strip() for name, _, value in pairs if value}


def styled(look: Look, style: Style) -> Look:
    """Return how an element's text looks, given how its parent's does."""
    if "line-through" in style.get("text-decoration", "") + style.get("text-decoration-line", ""):
        look |= Look.STRUCK
    if style.get("display") == "none" or style.get("visibility") == "hidden":
        look |= Look.HIDDEN
    if style.get("vertical-align") == "super":
        look |= Look.RAISED
    if style.get("position") in ("absolute", "fixed"):  # It may lie over a picture.
        look |= Look.ON_COLOUR
    look |= on_background(*(value for name, value in style.items() if name.startswith("background")))
    size = style.get("font-size") or style.get("font")
    points = None if size is None else 0 if _TINY.fullmatch(size) else 12
    return inked(look, style.get("color"), points)
