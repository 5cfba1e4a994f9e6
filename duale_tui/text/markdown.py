"""Markdown as models write it, for the screen and for HTML exports.

CommonMark would turn `12*4*3` into `1243` and a formula's leading minus into a bullet. These rules for markdown-it show
arithmetic and formulas as written, and make readable text of the HTML, footnotes and references that answers hold.
"""

import html
import re
import threading
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline

# Each pattern is bounded, so that text full of openers takes linear time.
_INLINE_FORMULA = re.compile(
    r"""
      \$\$ [^`$]{1,2000} \$\$
    | \$ (?![\s$]) [^`$]{1,500} (?<![\s\\]) \$ (?!\d)     # so "$5 and $6" is money
    | \$ [ ] (?=[^`$]{0,500}[\\_^=]) [^`$]{1,500} [ ] \$ (?![ ]?\d)
    | \\\( [^`]{1,500}? \\\)
    | \\\[ (?=\s|[^\]]{0,500}?(?:[_^=+*{]|\\[^\]])) [^`]{1,2000}? \\\]     # otherwise these are escaped brackets
    """,
    re.VERBOSE,
)
_CLOSED = re.compile(r"`[^`]*`|\$\$.*?\$\$|\\\[.{0,2000}?\\\]")
_DISPLAY_OPENER = re.compile(r"(?<![$\\])\$\$(?!\$)|\\\[(?=\s|$)|^\\\[|^\\begin\{([a-z]+\*?)\}")
_OPERAND_END = re.compile(r"[A-Za-z0-9α-ωΑ-Ω²³%)\]}]")
_STARS_BEFORE_OPERAND = re.compile(r"(\*{1,2})(?=[A-Za-zα-ωΑ-Ω(√]|([-−+]?[$£€]?\.?\d))")
_FOOTNOTE = re.compile(r"\[\^([\w-]{1,40})\](:)?")
_REFERENCE = re.compile(r"(?<![\w\])])\[([^\W\d][^\[\]\n]{1,200})\]\[([\w -]{0,60})\](?![\[(])")
_TAG = re.compile(r"<(/?)([a-z][a-z0-9]*)((?:\s+[\w:-]+=(?:\"[^\"<]*\"|'[^'<]*'|[^\s<>\"']+)|\s+open)*)\s*/?>", re.I)
_HREF = re.compile(r"""href=["']?([^\s"'>]+)""", re.I)
_STYLES = {"b": "strong", "strong": "strong", "i": "em", "em": "em", "s": "s", "del": "s", "strike": "s", "a": "a"}
_LAYOUT_TAGS = frozenset(("br", "p", "div", "center", "details", "summary", "ul", "li"))
_PROSE_TAGS = frozenset(
    (*_STYLES, *_LAYOUT_TAGS, "span", "font", "small", "mark", "u", "ins", "kbd", "code", "abbr", "sup", "sub")
)
"""Any other tag stays as typed: it may be a type such as `List<T>`, or the subject of the answer."""
_SCRIPTS = {
    "sup": ("^", str.maketrans("0123456789+-n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ")),
    "sub": ("_", str.maketrans("0123456789+-n", "₀₁₂₃₄₅₆₇₈₉₊₋ₙ")),
}
_FIRST_PARSE = threading.Lock()


class OpenFormula(NamedTuple):
    """A displayed formula that goes on past the end of a line."""

    start: int
    closer: str
    stands_alone: bool
    """Whether its opener is all of the line. Any other may be no formula at all, and so ends at a blank line."""


def open_formula(line: str) -> OpenFormula | None:
    if "$$" not in line and "\\" not in line:
        return None
    opener = _DISPLAY_OPENER.search(_CLOSED.sub(lambda closed: " " * len(closed[0]), line))
    if not opener:
        return None
    closer = {"$$": "$$", r"\[": r"\]"}.get(opener[0], rf"\end{{{opener[1]}}}")
    # In mid-line, only an opener that ends the line counts: "costs $$ to park" is prose.
    if closer in line[opener.end() :] or (opener.start() and line[opener.end() :].strip()):
        return None
    return OpenFormula(opener.start(), closer, line.strip() == opener[0])


def answer_parser(*, linkify: bool, max_nesting: int) -> "MarkdownIt":
    """Return a parser that passes no HTML through."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("gfm-like", {"html": False, "linkify": linkify, "maxNesting": max_nesting})
    # Show a bare address as typed: decoding it could produce look-alike letters.
    parser.normalizeLinkText = lambda link: link  # type: ignore[method-assign]
    if linkify and parser.linkify:
        # Otherwise README.md is a site in Moldova.
        parser.linkify.set({"fuzzy_link": False, "fuzzy_email": False})
    parser.block.ruler.before("lheading", "formula", _displayed_formula, {"alt": ["paragraph"]})
    parser.inline.ruler.before("escape", "formula", _formula)
    parser.inline.ruler.before("emphasis", "arithmetic", _arithmetic)
    parser.inline.ruler.after("link", "reference", _undefined_reference)
    parser.inline.ruler.before("link", "footnote", _footnote)
    parser.inline.ruler.after("autolink", "tag", _tag)
    return ready_for_threads(parser)


def ready_for_threads(parser: "MarkdownIt") -> "MarkdownIt":
    """markdown-it and mdurl fill their tables at first use, and meanwhile another thread would find them half full."""
    with _FIRST_PARSE:
        parser.parse("<mailto:a@b.example>")
    return parser


def _displayed_formula(state: "StateBlock", first: int, end: int, silent: bool) -> bool:
    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]

    formula = open_formula(line(first))
    if formula is None:
        return False
    if not silent:
        stop = first + 1
        while stop < end and (state.sCount[stop] >= state.blkIndent if line(stop) else formula.stands_alone):
            stop += 1
            if formula.closer in line(stop - 1):
                break
        block = state.push("code_block", "code", 0)
        block.content = state.getLines(first, stop, state.blkIndent, True)
        block.map, state.line = [first, stop], stop
    return True


def _literal(state: "StateInline", silent: bool, text: str, end: int) -> bool:
    """Take the source up to `end` as this plain text."""
    if not silent:
        state.push("text_special", "", 0).content = text
    state.pos = end
    return True


def _formula(state: "StateInline", silent: bool) -> bool:
    formula = _INLINE_FORMULA.match(state.src, state.pos, state.posMax)
    return formula is not None and _literal(state, silent, formula[0], formula.end())


def _arithmetic(state: "StateInline", silent: bool) -> bool:
    """Stars between two operands multiply, or raise to a power. They can only close bold, as in `**S**pecific`."""
    from markdown_it.rules_inline import emphasis

    stars = _STARS_BEFORE_OPERAND.match(state.src, state.pos, state.posMax)
    if not (stars and state.pos and _OPERAND_END.match(state.src, state.pos - 1)):
        return False
    if silent or stars[1] == "*" or stars[2]:
        return _literal(state, silent, stars[1], stars.end())
    emphasis.tokenize(state, silent)
    for delimiter in state.delimiters[-2:]:
        delimiter.open = False
    return True


def _footnote(state: "StateInline", silent: bool) -> bool:
    mark = _FOOTNOTE.match(state.src, state.pos, state.posMax)
    if not mark:
        return False
    before = state.src[state.pos - 1] if state.pos else "\n"
    if mark[2] and before == "\n":  # the note itself, which gets a line of its own
        if not silent and state.tokens and state.tokens[-1].type == "softbreak":
            state.tokens[-1].type = "hardbreak"
        return _literal(state, silent, f"[{mark[1]}]", mark.end())
    is_pattern = not mark[1].isdecimal() and (before.isspace() or "-" in mark[1][1:2])  # such as [^a-z]
    return not is_pattern and _literal(state, silent, f"[{mark[1]}]", mark.end(1) + 1)


def _undefined_reference(state: "StateInline", silent: bool) -> bool:
    reference = _REFERENCE.match(state.src, state.pos, state.posMax)
    if silent or not reference:
        return False
    _tokenize_part(state, *reference.span(1))
    return _literal(state, silent, f" ({reference[2]})" if reference[2] else "", reference.end())


def _tag(state: "StateInline", silent: bool) -> bool:
    tag = _TAG.match(state.src, state.pos, state.posMax)
    name = tag[2].lower() if tag else ""
    if silent or not tag or name not in _PROSE_TAGS:
        return False
    if name in _LAYOUT_TAGS:
        return _layout_tag(state, tag, name)
    closer = re.compile(f"</{name}>", re.I).search(state.src, tag.end(), min(tag.end() + 2000, state.posMax))
    if tag[1] or not closer or state.level >= state.md.options["maxNesting"] - 1:
        # A lone tag is kept unless it is plainly markup, and dropping a lone <del> would change the meaning.
        return name in ("span", "font") and bool(tag[1] or tag[3]) and _literal(state, silent, "", tag.end())
    if name in _SCRIPTS:
        sign, small = _SCRIPTS[name]
        text = html.unescape(state.src[tag.end() : closer.start()])
        fits = all(ord(character) in small for character in text)
        return _literal(state, silent, text.translate(small) if fits else f"{sign}({text})", closer.end())
    style = _STYLES.get(name)
    if style == "a":
        href = _HREF.search(tag[3])
        address = state.md.normalizeLink(html.unescape(href[1])) if href else ""
        style = "a" if address and state.md.validateLink(address) else None
    kind = "link" if style == "a" else style
    if style:
        opener = state.push(f"{kind}_open", style, 1)
        opener.attrs = {"href": address} if style == "a" else {}
    _tokenize_part(state, tag.end(), closer.start())
    if style:
        state.push(f"{kind}_close", style, -1)
    state.pos = closer.end()
    return True


def _layout_tag(state: "StateInline", tag: re.Match[str], name: str) -> bool:
    before, after = state.src[state.pos - 1 : state.pos], state.src[tag.end() : tag.end() + 1]
    if before == after == " " and not tag[1] and not tag[3] and name != "br":  # as in "use a <div> here"
        return False
    has_text = bool(state.pending.strip()) or any(token.content.strip() for token in state.tokens[-4:])
    if name == "br" or (has_text and not tag[1] and name != "ul"):
        state.pending = state.pending.rstrip(" ")
        state.push("hardbreak", "br", 0)
    end = tag.end() + (after in (" ", "\n") and not tag[1])
    return _literal(state, False, "• " if name == "li" and not tag[1] else "", min(end, state.posMax))


def _tokenize_part(state: "StateInline", start: int, end: int) -> None:
    state.pos, whole_end, state.posMax = start, state.posMax, end
    state.level += 1
    state.md.inline.tokenize(state)
    state.level -= 1
    state.posMax = whole_end


def backticks(text: str, fewest: int) -> str:
    """Return a run of backticks that nothing in `text` can close."""
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def fenced(text: str, language: str = "") -> str:
    fence = backticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"
