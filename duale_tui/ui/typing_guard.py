"""Notices a sentence being typed where keys are commands."""

from textual import events

PAUSE_SECONDS = 0.8


class TypingGuard:
    """After a character that no key binding wants, characters and Enter are ignored until the typing pauses."""

    def __init__(self) -> None:
        self.just_began = False
        self._last_at: float | None = None

    def swallows(self, key: events.Key, *, bound: bool) -> bool:
        typing = self._last_at is not None and key.time - self._last_at < PAUSE_SECONDS
        swallowed = (key.is_printable and not bound) or (typing and (key.is_printable or key.key == "enter"))
        self.just_began = swallowed and not typing
        self._last_at = key.time if swallowed and key.is_printable else None
        return swallowed
