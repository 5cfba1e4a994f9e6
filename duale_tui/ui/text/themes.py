"""The two themes, the colour of each tone, and the contrast that any theme is brought up to."""

from collections.abc import Mapping

from textual.color import Color
from textual.content import Content
from textual.theme import Theme

from duale_tui.wording import Label, Tone

DARK = Theme(
    name="duale-dark",
    dark=True,
    primary="#6ea8fe",
    secondary="#8fd3c8",
    accent="#c6a0f6",
    success="#7cc98a",
    warning="#e8b865",
    error="#f07c82",
    foreground="#d9dee8",
    background="#12151c",
    surface="#1a1f29",
    panel="#262d3b",
    variables={
        "text-primary": "#84b5ff",
        "text-success": "#84d192",
        "text-warning": "#edc077",
        "text-error": "#f58d92",
    },
)
LIGHT = Theme(
    name="duale-light",
    dark=False,
    primary="#2160c4",
    secondary="#14786b",
    accent="#7a45b8",
    success="#1f7a37",
    warning="#996300",
    error="#c22f3a",
    foreground="#20252e",
    background="#fbfbf9",
    surface="#f0f1f2",
    panel="#dfe3e9",
    variables={
        "text-primary": "#1c56b3",
        "text-success": "#1b6e31",
        "text-warning": "#8a5800",
        "text-error": "#b02a34",
    },
)

MUTED = "$text-muted"
TONE_STYLES: dict[Tone, str] = {
    "active": "$text-primary",
    "good": "$text-success",
    "bad": "$text-error",
    "doubt": "$text-warning",
    "quiet": MUTED,
}


MIN_CONTRAST = 4.5
"""What WCAG asks of text."""
CURSOR_TINT, MUTED_STRENGTH = 0.22, 0.65
"""As in the stylesheets: `$primary 22%` and `$foreground 65%`."""
_INKS = ("text-primary", "text-secondary", "text-accent", "text-success", "text-warning", "text-error")


def contrast(one: Color, other: Color) -> float:
    def luminance(color: Color) -> float:
        linear = (part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in color.normalized)
        return sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    darker, lighter = sorted(map(luminance, (one, other)))
    return (lighter + 0.05) / (darker + 0.05)


def readable_colours(variables: Mapping[str, str]) -> dict[str, str]:
    """Return a theme's text colours, each moved towards white or black until it can be read wherever it is drawn."""
    background, primary = Color.parse(variables["background"]), Color.parse(variables["primary"])
    plain = [background, background + Color.parse(variables["surface"])]
    anywhere = [*plain, *(ground.blend(primary, CURSOR_TINT) for ground in plain)]
    anywhere.append(background + Color.parse(variables["panel"]))
    extreme = Color(0, 0, 0) if background.brightness > 0.5 else Color(255, 255, 255)

    def readable(ink: Color, grounds: list[Color], strength: float = 1) -> Color:
        for step in range(21):
            moved = (background + ink).blend(extreme, step / 20)
            worst = min(contrast(ground.blend(moved, strength), ground) for ground in grounds)
            if worst >= MIN_CONTRAST + 0.05:  # Textual rounds as it blends
                break
        return moved

    foreground = readable(readable(Color.parse(variables["foreground"]), plain, MUTED_STRENGTH), anywhere)
    inks = {name: Color.parse(variables[name]) for name in _INKS}
    inks |= {"foreground": foreground, "text-muted": foreground.with_alpha(MUTED_STRENGTH)}
    return {name: readable(ink, anywhere).hex for name, ink in inks.items()}


def toned(label: Label) -> Content:
    return Content.styled(str(label), f"bold {TONE_STYLES[label.tone]}")
