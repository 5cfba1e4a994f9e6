"""The two themes, and the colour of each tone."""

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

MUTED = "$foreground 65%"
TONE_STYLES: dict[Tone, str] = {
    "active": "$text-primary",
    "good": "$text-success",
    "bad": "$text-error",
    "doubt": "$text-warning",
    "quiet": MUTED,
}


def toned(label: Label) -> Content:
    return Content.styled(str(label), f"bold {TONE_STYLES[label.tone]}")
