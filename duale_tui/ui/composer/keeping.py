"""The unsent draft in the journal, so that it is there on reopening."""

from contextlib import suppress

from pydantic import ValidationError

from duale_tui.journal.journal import Journal
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.record import Record
from duale_tui.sdk.requests import TaskId
from duale_tui.ui.composer.options import Options

PREFERENCE = "draft"


class SavedDraft(Record):
    text: str
    target: TaskId | None
    options: Options


class DraftKeeper:
    def __init__(self, journal: Journal, stored: str | None) -> None:
        self._journal = journal
        self.saved: SavedDraft | None = None
        if stored:
            with suppress(ValidationError):
                self.saved = SavedDraft.model_validate_json(stored)

    async def keep(self, draft: SavedDraft, *, closing: bool) -> None:
        """Windows share one stored draft, so an empty one writes only to clear its own, and a closing one always."""
        had_text = self.saved is not None and bool(self.saved.text)
        if (draft.text and closing) or (draft != self.saved and (draft.text or had_text)):
            with suppress(StorageError):  # it is tried again at the next change
                await self._journal.remember(PREFERENCE, draft.model_dump_json())
                self.saved = draft
