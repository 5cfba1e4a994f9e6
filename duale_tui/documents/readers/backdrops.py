"""The colours of Office's drawings, and whether white letters in a shape have only white behind them.

White on a dark fill, picture, layout or master is very common. So a background counts as white only if all that could
lie behind the shape is known to be white or clear. Whatever is not understood here may be of any colour.
"""

import math
import re
from collections.abc import Iterator
from functools import cached_property
from xml.etree.ElementTree import Element

from duale_tui.documents.readers.document import whole_number
from duale_tui.documents.readers.marks import UNKNOWN_COLOUR, Look, inked, on_background
from duale_tui.documents.readers.package import Package, attribute, outermost
from duale_tui.documents.readers.page.phrases import Box

SHAPES = ("sp", "grpSp", "pic", "graphicFrame", "cxnSp", "contentPart")

_FILLS = ("noFill", "solidFill", "gradFill", "blipFill", "pattFill", "grpFill")
_USUAL_NAMES = {"bg1": "lt1", "tx1": "dk1", "bg2": "lt2", "tx2": "dk2"}
_EVERYWHERE = Box(-math.inf, -math.inf, math.inf, math.inf)


def theme_colours(theme: Element) -> dict[str, str]:
    return {colour.tag: _colour(colour, {}) for colour in theme.iterfind("themeElements/clrScheme/*")}


def looks_in_sheet(package: Package, drawing: Element) -> dict[Element, Look]:
    """Return the look of each run in a sheet's text boxes. The cells behind them may be of any colour."""
    colours = _named(theme_colours(package.related_xml(package.main_part(), "theme")), _USUAL_NAMES)
    return dict(_Surface([drawing], colours, is_white=False).looks())


def looks_in_slide(package: Package, part: str, slide: Element, templates: dict[str, Element]) -> dict[Element, Look]:
    """Return the look of each run in a slide's shapes. `templates` keeps the parts that slides share."""
    names = [part]
    for kind in ("slideLayout", "slideMaster", "theme"):
        names.append(next(iter(package.related(names[-1], kind)), "missing"))
        if names[-1] not in templates:
            templates[names[-1]] = package.xml(names[-1])
    if slide.find("timing//spTgt") is not None or any(package.related(name, "themeOverride") for name in names[:2]):
        return {}  # An animation can move a shape or change its colour.
    layout, master, theme = (templates[name] for name in names[1:])
    layers = [slide, layout, master]
    mappings = [each.attrib for layer in layers for each in outermost(layer, "overrideClrMapping", "clrMap")]
    colours = _named(theme_colours(theme), [*mappings, _USUAL_NAMES][0])
    background = next((each for layer in layers for each in layer.iterfind("cSld/bg")), Element("bg"))
    return dict(_Surface(layers, colours, is_white=_is_white(background, theme, colours)).looks())


class _Surface:
    """A slide with the layout and the master behind it, or a sheet's drawing."""

    def __init__(self, layers: list[Element], colours: dict[str, str], *, is_white: bool) -> None:
        self._top, *self._templates = layers
        self._colours, self._is_white = colours, is_white

    def looks(self) -> Iterator[tuple[Element, Look]]:
        for outer in outermost(self._top, *SHAPES):
            for holder in (*outer.iter("sp"), *outer.iter("tc")):
                for run in holder.iterfind("txBody/p/*[rPr]"):
                    colour = _colour(run.find("rPr/solidFill"), self._colours)
                    look = inked(Look.PLAIN, colour, whole_number(attribute(run, "rPr", "sz")) / 100 or None)
                    if Look.WHITE in look and (self._is_on_colour(holder, outer) or self._is_set_off(run, holder)):
                        look |= Look.ON_COLOUR
                    yield run, look

    @cached_property
    def _painted(self) -> list[Box]:
        # A template's placeholders are not drawn. They only lend their place and fill to those of the slide.
        behind = (each for layer in self._templates for each in outermost(layer, *SHAPES) if _placeholder(each) is None)
        return [self._box(each) for each in (*outermost(self._top, *SHAPES), *behind) if self._is_painted(each)]

    def _is_on_colour(self, holder: Element, outer: Element) -> bool:
        """`holder` is the shape or the cell that has the text, and `outer` is it or its group or table."""
        fill = holder.find("tcPr/solidFill")
        is_wrapped = attribute(holder, "txBody/bodyPr", "wrap") != "none"
        if is_wrapped and attribute(holder, "spPr/prstGeom", "prst") == "rect":  # Its fill is behind all its text.
            fill = holder.find("spPr/solidFill")
        if fill is not None:
            return _is_colour(fill, self._colours)
        return not self._is_white or any(map(self._box(outer).meets, self._painted))

    def _is_painted(self, shape: Element) -> bool:
        """Whether it draws anything but letters that is not white."""
        if shape.tag == "grpSp":
            return any(map(self._is_painted, outermost(shape, *SHAPES)))
        table = shape.find("graphic/graphicData/tbl")
        if table is not None:
            parts = (*table.iterfind("tblPr"), *table.iterfind("tr/tc/tcPr"))
            has_style = any(each.tag.startswith("tableStyle") for each in table.iterfind("tblPr/*"))
            return has_style or any(_has_colour(part, self._colours) for part in parts)
        if shape.tag not in ("sp", "cxnSp"):
            return True
        for source in self._lineage(shape):
            if any(_has_colour(each, self._colours) for each in source.iterfind("spPr")):
                return True
            if any(each.tag in _FILLS for each in source.iterfind("spPr/*")):
                return False
            if whole_number(attribute(source, "style/fillRef", "idx")):
                return True
        return False

    def _box(self, shape: Element) -> Box:
        place = next((each for source in self._lineage(shape) for each in source.iter("xfrm")), Element("xfrm"))
        figures = [attribute(place, *each) or "" for each in (("off", "x"), ("off", "y"), ("ext", "cx"), ("ext", "cy"))]
        if not all(re.fullmatch(r"-?\d{1,15}", each) for each in figures):
            return _EVERYWHERE
        x, y, width, height = map(int, figures)
        reach = 0 if place.get("rot", "0") == "0" else max(width, height) / 2
        # A table grows downwards with its text, beyond the size that is saved.
        end = y + height if shape.find(".//tbl") is None else math.inf
        return Box(x - reach, y - reach, x + width + reach, end + reach)

    def _lineage(self, shape: Element) -> list[Element]:
        """Return a shape, and then the placeholders that it may inherit from."""
        lineage = [shape]
        for template, key in zip(self._templates, (_number_of, _kind_of), strict=False):
            wanted = _placeholder(lineage[-1])
            if wanted is not None:
                offered = ((each, _placeholder(each)) for each in template.iter("sp"))
                lineage += [each for each, own in offered if own is not None and key(own) == key(wanted)][:1]
        return lineage

    def _is_set_off(self, run: Element, holder: Element) -> bool:
        """Whether an outline, a shadow, a highlight or a link's own colour may show its letters."""
        lineage = self._lineage(holder)
        styles = [*run.iterfind("rPr"), *(each for source in lineage for each in source.iterfind("txBody//defRPr"))]
        if len(lineage) > 1:
            styles += self._templates[-1].iterfind("txStyles//defRPr")
        paths = ("ln/solidFill", "ln/gradFill", "effectLst/*", "highlight", "hlinkClick")
        return any(style.find(path) is not None for style in styles for path in paths)


def _is_white(background: Element, theme: Element, colours: dict[str, str]) -> bool:
    reference = background.find("bgRef")
    if reference is None:
        return not _has_colour(background, colours)
    # It names one of the theme's fills, and the colour to put in that.
    fills = dict(enumerate(theme.iterfind("themeElements/fmtScheme/bgFillStyleLst/*"), 1001))
    fill = fills.get(whole_number(reference.get("idx")))
    return fill is not None and not _is_colour(fill, colours | {"phClr": _colour(reference, colours)})


def _has_colour(properties: Element, colours: dict[str, str]) -> bool:
    has_effect = properties.find("effectLst/*") is not None
    return has_effect or any(_is_colour(fill, colours) for fill in outermost(properties, *_FILLS))


def _is_colour(fill: Element, colours: dict[str, str]) -> bool:
    return fill.tag != "noFill" and (fill.tag != "solidFill" or bool(on_background(_colour(fill, colours))))


def _colour(parent: Element | None, colours: dict[str, str]) -> str:
    """A colour with anything inside it is made darker, lighter or see-through."""
    if parent is None or len(parent) != 1 or len(parent[0]):
        return UNKNOWN_COLOUR
    value = parent[0].get("lastClr") or parent[0].get("val") or UNKNOWN_COLOUR
    return colours.get(value, UNKNOWN_COLOUR) if parent[0].tag == "schemeClr" else value


def _named(colours: dict[str, str], names: dict[str, str]) -> dict[str, str]:
    return colours | {name: colours.get(target, UNKNOWN_COLOUR) for name, target in names.items()}


def _placeholder(shape: Element) -> Element | None:
    return shape.find("*/nvPr/ph")


def _number_of(placeholder: Element) -> str:
    return placeholder.get("idx", "0")


def _kind_of(placeholder: Element) -> str:
    kind = placeholder.get("type", "")
    return kind if kind in ("dt", "ftr", "sldNum") else "title" if kind in ("title", "ctrTitle") else "body"
