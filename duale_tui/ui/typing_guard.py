"""Notices words being typed where letters are commands, so that they stop nothing and send nothing.

Two things give typing away. One is a character that is no command: it and what follows are ignored until the typing
pauses. The other is a run of letters that begins with a command, as `ls` or "bring it" does. The commands have acted by
then, so what is guarded is the Enter that would confirm a dialog or send the rest of the sentence.
"""

from enum import Enum, auto

from textual import events

PAUSE_SECONDS = 0.8
CADENCE_SECONDS = 0.5
"""A letter that follows a command sooner than this was typed without a look at what the command did."""


class Place(Enum):
    """Where a key would land."""

    COMMANDS = auto()
    COMPOSER = auto()
    DIALOG = auto()
    OTHER_SCREEN = auto()
    """Not the main one, but letters are commands there too."""
    ELSEWHERE = auto()


class Verdict(Enum):
    PASS = auto()
    IGNORE = auto()
    IGNORE_AND_SAY = auto()
    CLOSE_SCREEN = auto()
    CANCEL_DIALOG = auto()
    HOLD_DRAFT = auto()


class TypingGuard:
    def __init__(self) -> None:
        self._letters = ""
        """The first two characters of a run that began with a command."""
        self._ignoring = False
        self._last_at = 0.0

    def judge(self, key: events.Key, place: Place, *, bound: bool) -> Verdict:
        gap, self._last_at = key.time - self._last_at, key.time
        # A sentence that has spilled into the composer is the same sentence after a pause or a correction.
        spilled = place is Place.COMPOSER and len(self._letters) > 1
        if gap >= (CADENCE_SECONDS if len(self._letters) == 1 else PAUSE_SECONDS) and not spilled:
            self._letters = ""
        was_ignoring, self._ignoring = self._ignoring and gap < PAUSE_SECONDS and place is Place.COMMANDS, False
        if key.is_printable and key.character:
            if place is Place.COMMANDS and (was_ignoring or not bound):
                self._ignoring, self._letters = True, ""
                return Verdict.IGNORE if was_ignoring else Verdict.IGNORE_AND_SAY
            if place is Place.OTHER_SCREEN and self._letters and not bound:  # the run's first letter opened it
                self._ignoring, self._letters = True, ""
                return Verdict.CLOSE_SCREEN
            takes_commands = place in (Place.COMMANDS, Place.OTHER_SCREEN)
            if place is Place.ELSEWHERE or (takes_commands and not key.character.isalpha()):
                self._letters = ""
            elif self._letters or place is Place.COMMANDS:
                self._letters = (self._letters + key.character)[:2]
            return Verdict.PASS
        if key.key == "backspace":
            return Verdict.PASS
        was_typing, self._letters = len(self._letters) > 1, ""
        if key.key == "enter" and was_ignoring:
            return Verdict.IGNORE
        if key.key == "enter" and was_typing:
            return {Place.COMPOSER: Verdict.HOLD_DRAFT, Place.DIALOG: Verdict.CANCEL_DIALOG}.get(place, Verdict.PASS)
        return Verdict.PASS
