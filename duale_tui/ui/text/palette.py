"""How each role of a run looks in a theme. Whatever colour tells apart, weight or a drawn mark tells apart too."""

from collections.abc import Mapping, Sequence

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter
from textual.style import Style as TextualStyle

from duale_tui.ui.text.runs import TAB, Roles
from duale_tui.ui.text.themes import CURSOR_TINT, MUTED_STRENGTH


class Palette:
    def __init__(
        self, variables: Mapping[str, str], background: Color, filters: Sequence[LineFilter], *, no_color: bool
    ) -> None:
        self.variables, self.background, self._filters = variables, background, filters
        foreground = _color(variables["foreground"])
        # The terminal's own colours are unknown to us, so they cannot be blended.
        blends = foreground.ansi is None and background.ansi is None
        light = background.brightness > 0.5

        def ink(name: str) -> Style:
            color = background + _color(variables[name])
            return Style() if no_color else Style(color=color.rich_color)

        def faded(strength: float) -> Style:
            return Style(color=background.blend(foreground, strength).rich_color) if blends else Style(dim=True)

        def band(strength: float, name: str = "foreground") -> Style:
            tint = _color(variables[name])
            return Style(bgcolor=background.blend(tint, strength).rich_color) if blends else Style()

        def tinted(name: str, strength: float = CURSOR_TINT) -> Style:
            """The text loses its own colour, which might not be readable on the tint."""
            return band(strength, name) + Style(color=(background + foreground).rich_color) if blends else Style()

        primary, accent, bold, italic = ink("text-primary"), ink("text-accent"), Style(bold=True), Style(italic=True)
        quiet = faded(MUTED_STRENGTH)
        if blends and not no_color:
            quiet = Style(color=(background + _color(variables["text-muted"])).rich_color)
        selected = Style(reverse=True)
        if blends and not no_color:
            behind = background + _color(variables["screen-selection-background"])
            selected = Style(color=(behind + behind.get_contrast_text(0.95)).rich_color, bgcolor=behind.rich_color)

        self._base = Style(color=(background + foreground).rich_color, bgcolor=background.rich_color)
        self._roles = {
            # Markdown
            "h1": primary + bold,
            "h2": primary + bold,
            "h3": primary + bold,
            "h4": bold + italic,
            "h5": italic + Style(underline=True),
            "h6": faded(0.7) + italic,
            "heading rule": primary,
            "strong": bold,
            "em": italic,
            "s": faded(0.7) + Style(strike=True),
            "code": band(0.09) + (bold if no_color else accent),
            "link": primary + Style(underline=True),
            "muted": faded(MUTED_STRENGTH),
            "quote": faded(0.8),
            "bar": faded(0.4),
            "line": faded(0.3),
            "marker": primary,
            "done": ink("text-success"),
            "title": bold,
            "notice": ink("text-warning") + bold,
            TAB: Style(),
            # Code
            "block": band(0.05),
            "comment": faded(0.7) + italic,
            "keyword": primary + (bold if no_color or light else Style()),
            "string": ink("text-success"),
            "number": ink("text-error"),
            "name": accent,
            "deleted": ink("text-error"),
            # The tones of wording.py, and the application's other words
            "plain": Style(),
            "faint": faded(0.35),
            "chosen": primary + bold,
            "active": primary,
            "good": ink("text-success"),
            "bad": ink("text-error"),
            "doubt": ink("text-warning"),
            "quiet": quiet,
            "reasoning": faded(MUTED_STRENGTH) + italic,
            "instruction": band(0.07),
            "citation": primary + Style(underline=True),
            # Marks on a stretch of text
            "passage": band(0.16, "warning"),
            "quoted": tinted("warning", 0.3) + Style(underline=no_color or not blends),
            "match": tinted("warning") + Style(underline=True),
            "this match": ink("text-warning") + Style(reverse=True, bold=True),
            "only left": tinted("accent") + Style(underline=no_color or not blends),
            "only right": tinted("success") + Style(underline=no_color or not blends),
            "selected": selected,
            # Grounds, in lists and grids
            "cursor": band(CURSOR_TINT, "primary"),
            "near cursor": band(0.12, "primary"),
            "stripe": band(0.04),
            "thumb": faded(0.45),
        }
        self._styles: dict[Roles, Style] = {}

    def style(self, roles: Roles) -> Style:
        """Return it as the app's line filters leave it, so that no row has to go through them."""
        if roles not in self._styles:
            sample = [Segment(" ", Style.chain(self._base, *[self._roles[role] for role in roles]))]
            for line_filter in self._filters:
                sample = line_filter.apply(sample, self.background)
            self._styles[roles] = sample[0].style or Style()
        return self._styles[roles]


def _color(value: str) -> Color:
    """Read a theme's variable, which may carry an opacity: `#88C0D0 35%`."""
    return TextualStyle.parse(value).foreground or Color.parse(value)
