"""Notices words being typed where letters are commands, so that they stop nothing, send nothing and are not lost.

Two things give typing away. One is a character that is no command: it and what follows are ignored until the typing
pauses. The other is a run of letters that begins with a command, as `ls` or "bring it" does. The commands have acted by
then, so what is guarded is the Enter that would confirm a dialog or send the rest of the sentence.

Either way, the characters that went astray are kept: see `take_text`.
"""

from enum import Enum, auto

from textual import events

PAUSE_SECONDS = 0.8
CADENCE_SECONDS = 0.5
"""A letter that follows a command sooner than this was typed without a look at what the command did."""
STRAY_CHARACTERS = 2
"""So few are a slip of the finger, and not worth keeping."""


class KeyTarget(Enum):
    """Where a key would land."""

    COMMANDS = auto()
    COMPOSER = auto()
    DIALOG = auto()
    OTHER_SCREEN = auto()
    """Not the main one, but letters are commands there too."""
    ELSEWHERE = auto()


class KeyFate(Enum):
    PASS = auto()
    IGNORE = auto()
    IGNORE_AND_SAY = auto()
    CLOSE_SCREEN = auto()
    CANCEL_DIALOG = auto()
    HOLD_DRAFT = auto()


class TypingGuard:
    def __init__(self) -> None:
        self._run = ""
        """The characters since the last pause, if the first of them landed among commands."""
        self._has_stray = False
        """Whether one of them was no command."""
        self._ignoring = False
        self._spilled = False
        """Whether one of them moved focus to the composer, which got the rest of the sentence."""
        self._text = ""
        self._last_at = 0.0

    def judge(self, key: events.Key, place: KeyTarget, *, bound: bool) -> KeyFate:
        """`bound` is whether the key has a use where it would land."""
        gap, self._last_at = key.time - self._last_at, key.time
        # A sentence that has spilled into the composer is the same sentence after a pause or a correction.
        spilled = place is KeyTarget.COMPOSER and self._spilled
        paused = gap >= (CADENCE_SECONDS if len(self._run) == 1 and not self._ignoring else PAUSE_SECONDS)
        if (paused and not spilled) or (self._ignoring and place is not KeyTarget.COMMANDS):
            self._end_run()
        if key.is_printable and key.character:
            return self._judge_character(key.character, place, bound=bound)
        if key.key == "backspace":
            return KeyFate.PASS
        verdict = self._judge_enter(place) if key.key == "enter" else KeyFate.PASS
        self._end_run()
        return verdict

    def take_text(self) -> str:
        """Return the run so far, if the last key showed it to be typing that the composer has not had."""
        text, self._text = self._text, ""
        return text

    def _judge_character(self, character: str, place: KeyTarget, *, bound: bool) -> KeyFate:
        if place is KeyTarget.COMPOSER:
            if self._run and not self._spilled:
                # After a command that was meant, a sentence starts with a capital.
                self._spilled = not character.isupper()
                self._text = self._run if self._spilled else ""
                self._run = ""
            return KeyFate.PASS
        is_prose = character.isalpha() or (character == " " and self._run) or self._ignoring
        no_word = bound and place is not KeyTarget.DIALOG and not is_prose
        if place is KeyTarget.ELSEWHERE or no_word or not (self._run or place is KeyTarget.COMMANDS):
            self._end_run()
            return KeyFate.PASS
        self._run += character
        if self._has_stray and len(self._run) > STRAY_CHARACTERS:
            self._text = self._run
        self._has_stray |= not bound
        if self._ignoring:
            return KeyFate.IGNORE
        if bound or place is KeyTarget.DIALOG:
            return KeyFate.PASS
        self._ignoring = True
        return KeyFate.IGNORE_AND_SAY if place is KeyTarget.COMMANDS else KeyFate.CLOSE_SCREEN

    def _judge_enter(self, place: KeyTarget) -> KeyFate:
        if self._ignoring:
            return KeyFate.IGNORE
        if len(self._run) > 1 and place is KeyTarget.DIALOG:
            if " " in self._run:  # it went into the dialog's field
                self._text = self._run
            return KeyFate.CANCEL_DIALOG
        return KeyFate.HOLD_DRAFT if self._spilled and place is KeyTarget.COMPOSER else KeyFate.PASS

    def _end_run(self) -> None:
        self._run = ""
        self._has_stray = self._ignoring = self._spilled = False
