"""Earlier instructions, brought back as a shell does."""

from duale_tui.journal.journal import Journal

REMEMBERED = 200


class History:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._texts: list[str] = []
        """The draft being written, then earlier instructions from the newest. Edits to any are kept until a send."""
        self._at = 0

    @property
    def set_aside(self) -> str:
        """The draft that was being written, while an earlier instruction is in its place."""
        return self._texts[0] if self._at else ""

    def reset(self) -> str:
        """Start again from the newest, and return what was set aside."""
        set_aside, self._texts, self._at = self.set_aside, [], 0
        return set_aside

    async def step(self, current: str, back: int) -> str | None:
        """Return the text `back` steps away, or None past either end."""
        if not self._texts:
            sent = await self._journal.newest(REMEMBERED, whole=True)
            self._texts = [current, *dict.fromkeys(entry.instruction for entry in sent if entry.instruction)]
        if not 0 <= self._at + back < len(self._texts):
            return None
        self._texts[self._at] = current
        self._at += back
        return self._texts[self._at]
