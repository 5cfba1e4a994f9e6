"""How each role looks in a theme. Whatever colour tells apart, weight or a drawn mark tells apart too."""

from collections.abc import Mapping, Sequence

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter
from textual.style import Style as TextualStyle

from duale_tui.ui.text.runs import TAB, Roles
from duale_tui.ui.themes import MUTED_STRENGTH


class Palette:
    def __init__(
        self, variables: Mapping[str, str], background: Color, filters: Sequence[LineFilter], *, no_color: bool
    ) -> None:
        self._background, self._filters = background, filters
        foreground = _color(variables["foreground"])
        # The terminal's own colours are unknown to us, so they cannot be blended.
        blends = foreground.ansi is None and background.ansi is None
        light = background.brightness > 0.5

        def ink(name: str) -> Style:
            color = background + _color(variables[name])
            if blends and light:
                color = color.blend(foreground, 0.25)
            return Style() if no_color else Style(color=color.rich_color)

        def faded(strength: float) -> Style:
            return Style(color=background.blend(foreground, strength).rich_color) if blends else Style(dim=True)

        def band(strength: float) -> Style:
            return Style(bgcolor=background.blend(foreground, strength).rich_color) if blends else Style()

        def tinted(name: str) -> Style:
            if not blends:
                return Style()
            tint = background.blend(_color(variables[name]), 0.22)
            return Style(color=(background + foreground).rich_color, bgcolor=tint.rich_color)

        primary, accent, bold, italic = ink("text-primary"), ink("text-accent"), Style(bold=True), Style(italic=True)
        selected = Style(reverse=True)
        if blends and not no_color:
            behind = background + _color(variables["screen-selection-background"])
            selected = Style(color=(behind + behind.get_contrast_text(0.95)).rich_color, bgcolor=behind.rich_color)

        self._base = Style(color=(background + foreground).rich_color, bgcolor=background.rich_color)
        self._roles = {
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
            "block": band(0.05),
            "comment": faded(0.7) + italic,
            "keyword": primary + (bold if no_color or light else Style()),
            "string": ink("text-success"),
            "number": ink("text-error"),
            "name": accent,
            "deleted": ink("text-error"),
            "active": primary,
            "good": ink("text-success"),
            "bad": ink("text-error"),
            "doubt": ink("text-warning"),
            "quiet": faded(MUTED_STRENGTH),
            "reasoning": faded(MUTED_STRENGTH) + italic,
            "instruction": band(0.07),
            "citation": primary + Style(underline=True),
            "match": tinted("warning") + Style(underline=True),
            "this match": ink("text-warning") + Style(reverse=True, bold=True),
            "only left": tinted("accent") + Style(underline=no_color or not blends),
            "only right": tinted("success") + Style(underline=no_color or not blends),
            "thumb": faded(0.55),
            "selected": selected,
            TAB: Style(),
        }
        self._styles: dict[Roles, Style] = {}

    def style(self, roles: Roles) -> Style:
        """Return it as the app's line filters leave it, so that no row has to go through them."""
        if roles not in self._styles:
            sample = [Segment(" ", Style.chain(self._base, *[self._roles[role] for role in roles]))]
            for line_filter in self._filters:
                sample = line_filter.apply(sample, self._background)
            self._styles[roles] = sample[0].style or Style()
        return self._styles[roles]


def _color(value: str) -> Color:
    """Read a theme's variable, which may carry an opacity: `#88C0D0 35%`."""
    return TextualStyle.parse(value).foreground or Color.parse(value)
