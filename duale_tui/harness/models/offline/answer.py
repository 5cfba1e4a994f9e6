"""What the main work has to say, before it is given a format."""

from dataclasses import dataclass, field
from typing import Literal

from duale_tui.harness.models.offline.quotes import Quote


@dataclass(frozen=True, slots=True)
class Answer:
    title: str
    lead: str = ""
    """Markdown that comes before the quotations."""
    quotes: list[Quote] = field(default_factory=list)
    layout: Literal["best_first", "by_section", "in_pairs"] = "by_section"
    notes: list[str] = field(default_factory=list)
    """What a reader should know about how far to trust it."""
    titles: dict[str, str] = field(default_factory=dict)
    """The title of each document."""
