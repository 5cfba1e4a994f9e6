"""What ↑ and ↓ walk through, as in a shell: the draft being written, other unsent drafts, then earlier instructions."""

from contextlib import suppress

from pydantic import ValidationError

from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.record import Record
from duale_tui.sdk.requests import TaskId
from duale_tui.ui.composer.options import DraftOptions
from duale_tui.workspace.workspace import Workspace

MAX_REMEMBERED = 200


class SavedDraft(Record):
    text: str
    target: TaskId | None
    options: DraftOptions
    branch: bool = False
    """Whether it branches even from a Completed Task."""
    origin: Origin | None = None


class DraftHistory:
    """Whatever holds words that were never sent is kept in the journal, an edited earlier instruction too."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._places: list[SavedDraft | str] = [""]
        """A string is an earlier instruction as it was sent. The composer has the latest form of the one at `_at`."""
        self._at = 0
        self._has_instructions = False
        self._stored: list[SavedDraft] = []
        self._set_aside: SavedDraft | None = None

    @property
    def other_drafts(self) -> list[SavedDraft]:
        """The unsent drafts that are not in the composer."""
        others = (place for at, place in enumerate(self._places) if at != self._at)
        return [place for place in others if isinstance(place, SavedDraft) and place.text.strip()]

    async def reopen(self) -> SavedDraft | None:
        """Take over the drafts that closed windows left, and return the newest."""
        for stored in await self._workspace.preferences.take_drafts():
            with suppress(ValidationError):
                self._stored.append(SavedDraft.model_validate_json(stored))
        drafts = [draft for draft in self._stored if draft.text.strip()]
        self._places = [*drafts] or [""]
        return drafts[0] if drafts else None

    async def step(self, current: SavedDraft, back: int) -> SavedDraft | None:
        """Return the draft `back` steps away, or None past either end."""
        if not self._has_instructions:
            sent = await self._workspace.archive.newest(MAX_REMEMBERED, whole=True)
            self._places += dict.fromkeys(entry.instruction for entry in sent if entry.instruction)
            self._has_instructions = True
        if not 0 <= self._at + back < len(self._places):
            return None
        left = self._places[self._at]
        if not self._is_only_recalled(current):
            self._places[self._at] = current
        # An earlier instruction has only words. It does not get the target of another draft that was passed on the way.
        base = self._places[0] if isinstance(left, SavedDraft) else current
        self._at += back
        place = self._places[self._at]
        assert isinstance(base, SavedDraft)
        return place if isinstance(place, SavedDraft) else base.model_copy(update={"text": place})

    def set_aside(self, draft: SavedDraft) -> None:
        """Add a draft one step back. If it only lengthens the last such one, it takes that one's place."""
        last, self._set_aside = self._set_aside, draft
        if last and draft.text.startswith(last.text) and last in self._places[1:2] and self._at != 1:
            self._places[1] = draft
        else:
            self._places.insert(1, draft)
            self._at += self._at > 0

    def sent(self) -> str:
        """Drop what was in the composer, and return the text that ↑ had set aside for an earlier instruction.

        A draft that was set aside for another draft stays one step back, since it has its own target and options.
        """
        first, others = self._places[0], self.other_drafts
        comes_back = self._at > 0 and isinstance(self._places[self._at], str)
        self._places = ["", *(draft for draft in others if not (comes_back and draft is first))]
        self._at, self._has_instructions = 0, False
        return first.text if comes_back and isinstance(first, SavedDraft) else ""

    async def keep(self, current: SavedDraft, unrecorded: list[SavedDraft]) -> None:
        """Store every unsent draft. Those on their way to the journal as Tasks count until they are there."""
        drafts = [*unrecorded, *self.other_drafts]
        if current.text.strip() and not self._is_only_recalled(current):
            drafts.insert(0, current)
        if drafts != self._stored:
            with suppress(StorageError):  # it is tried again at the next change
                await self._workspace.preferences.keep_drafts([draft.model_dump_json() for draft in drafts])
                self._stored = drafts

    def _is_only_recalled(self, current: SavedDraft) -> bool:
        return self._at > 0 and current.text == self._places[self._at]
