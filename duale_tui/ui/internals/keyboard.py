"""Reads the terminal's input in front of Textual's parser, to mend what that gets wrong.

Textual ends the app on a byte that is not UTF-8, and on a kitty key that names its place on the keyboard. It takes an
input method's phrase of five characters for garbage. It knows shortcuts only on a Latin layout, and pastes only when
the terminal brackets them.

`InputReader` splits what arrives into text and escape sequences, and hands Textual's parser one whole sequence at a
time. It holds input back in three cases, each until more comes or its `patience` runs out: the start of a sequence, an
open bracketed paste, and a burst. A burst is text with a line ending in it that came faster than anyone types. If more
text follows that line ending it was a paste, whose Enter must not send anything.
"""

import codecs
import locale
import logging
import os
import re
import select
import signal
import sys
import time
from collections.abc import Iterator

from textual import constants, events
from textual._keyboard_protocol import FUNCTIONAL_KEYS, MODIFIER_FUNCTIONAL_KEYS
from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver
from textual.keys import _character_to_key
from textual.message import Message

logger = logging.getLogger(__name__)

BURST_SECONDS = 0.02
"""Nobody types two keys this close together."""
PASTE_PATIENCE_SECONDS = 2.0
"""A bracketed paste whose end is lost must not swallow every later key."""

_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_KEY = re.compile(r"\x1b\[([\d:;]*)([u~ABCDEFHPQRS])", re.ASCII)
_UNFINISHED = re.compile(r"\x1b(\[[\d:;<?$]*|O)?\Z", re.ASCII)
_OTHER = re.compile(r"\x1b(\[[ -?]*[@-~]|O[A-Za-z]|[^\x1b])?|.", re.DOTALL)
_TEXT = re.compile(r"[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f]+")
_NOT_UTF8 = re.compile("[\udc80-\udcff]+")
_LINE_END = re.compile(r"[\r\n]")
_DROPPED_PATH = re.compile(r"""\$?['"]?(file:/|~/|/[^/]+/|[A-Z]:\\)""")
_SHIFT, _COMMAND_MODIFIERS, _RELEASED = 0b1, 0b111100, "3"

_QWERTY = "qwertyuiopasdfghjklzxcvbnm"
_LAYOUTS = (
    "йцукенгшщзфывапролдячсмить",  # Russian
    "           і              ",  # where Ukrainian differs from it
    " ςερτυθιοπασδφγηξκλζχψωβνμ",  # Greek
    "  קראטוןםפשדגכעיחלךזסבהנמצ",  # Hebrew
    "ضصثقفغعهخحشسيبلاتنمئءؤر ىة",  # Arabic
    "ㅂㅈㄷㄱㅅㅛㅕㅑㅐㅔㅁㄴㅇㄹㅎㅗㅓㅏㅣㅋㅌㅊㅍㅠㅜㅡ",  # Korean
    "ๆไำพะัีรนยฟหกดเ้่าสผปแอิืท",  # Thai
)
_LATIN_KEYS = {own: latin for layout in _LAYOUTS for own, latin in zip(layout, _QWERTY, strict=True) if own != " "}
"""For terminals that do not say which key a letter is on."""
_LAST_LATIN_LETTER = "\u024f"


def _on_a_latin_layout(character: str, base: str = "") -> str:
    if character <= _LAST_LATIN_LETTER:
        return character
    latin = base if base.isascii() and base.isalpha() else _LATIN_KEYS.get(character.lower(), character)
    return latin.upper() if character.isupper() else latin


def _typed(character: str, base: str = "") -> events.Key:
    """A text field takes the key's character, and a binding its name, so one key serves both on any layout."""
    return events.Key(_character_to_key(_on_a_latin_layout(character, base)), character)


def _as_the_locale_says(escaped: re.Match[str]) -> str:
    return escaped[0].encode(errors="surrogateescape").decode(locale.getencoding(), "replace")


def _character(number: str) -> str:
    """Return the character with this decimal code, or "" if there is none."""
    code = int(number) if 0 < len(number) < 8 else 0
    return chr(code) if 0 < code <= sys.maxunicode else ""


class InputReader:
    """Bytes to Textual's events, with no I/O and with time passed in."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._parser = XTermParser()
        self._unread = ""
        """The start of a sequence."""
        self._paste: list[str] | None = None
        self._burst = ""
        """Text with a line ending in it. What follows at once tells a paste from a line and its Enter."""
        self._after_text = False
        """Whether text with no line ending has only just come."""
        self._heard_at = 0.0

    @property
    def patience(self) -> float:
        """How long after the last input `feed` should be told that no more came."""
        if self._paste is not None:
            return PASTE_PATIENCE_SECONDS
        return BURST_SECONDS if self._burst and not self._unread else constants.ESCAPE_DELAY

    def feed(self, data: bytes, now: float) -> Iterator[Message]:
        """Take what was read, which is nothing if the wait for it ran out."""
        if not data and now - self._heard_at < self.patience:
            return
        if now - self._heard_at >= BURST_SECONDS:
            self._after_text = False
        arrived = self._decoder.decode(data, final=not data)
        text = self._unread + _NOT_UTF8.sub(_as_the_locale_says, arrived)
        self._unread, self._heard_at = "", now
        at = 0
        while at < len(text):
            if self._paste is not None:
                end = text.find(_PASTE_END, at)
                if end < 0:  # its last characters may be the start of the end mark, so they are read again
                    end = max(at, len(text) - len(_PASTE_END)) if data else len(text)
                    self._paste.append(text[at:end])
                    self._unread = text[end:]
                    break
                self._paste.append(text[at:end])
                yield from self._end_paste()
                at = end + len(_PASTE_END)
            elif plain := _TEXT.match(text, at):
                yield from self._text(plain[0])
                at = plain.end()
            elif data and _UNFINISHED.match(text, at):
                self._unread = text[at:]
                break
            elif sequence := _KEY.match(text, at) or _OTHER.match(text, at):
                yield from self._end_burst()
                yield from self._sequence(sequence)
                at = sequence.end()
        if not data:
            yield from self._end_burst()
            yield from self._end_paste()

    def _text(self, text: str) -> Iterator[Message]:
        ends_a_line = bool(_LINE_END.search(text))
        ends_fast_text = ends_a_line and (self._after_text or _LINE_END.search(text.lstrip()))
        if self._burst or ends_fast_text:
            self._burst += text
        else:
            yield from self._line(text)
            self._after_text = not ends_a_line

    def _end_burst(self) -> Iterator[Message]:
        burst, self._burst = self._burst, ""
        self._after_text = False
        if _LINE_END.search(burst.rstrip()):
            yield events.Paste(burst)
        elif burst:
            line = burst.rstrip("\r\n")
            yield from self._line(line)
            yield from self._parsed(burst[len(line) :].replace("\r\n", "\r"))

    def _line(self, text: str) -> Iterator[Message]:
        if _DROPPED_PATH.match(text):
            yield events.Paste(text)
            return
        for character in text:
            yield from self._parsed(character) if character.isascii() else [_typed(character)]

    def _end_paste(self) -> Iterator[Message]:
        text = "".join(self._paste or ()).replace("\0", "")
        if text:
            yield events.Paste(text)
        self._paste = None

    def _sequence(self, sequence: re.Match[str]) -> Iterator[Message]:
        if sequence[0] == _PASTE_START:
            self._paste = []
        elif sequence.re is not _KEY:
            yield from self._parsed(sequence[0])
        elif sequence[2] == "u":
            yield from self._kitty_key(sequence[1])
        elif not sequence[1].endswith(f":{_RELEASED}"):
            yield from self._parsed(re.sub(r":\d*", "", sequence[0]))

    def _kitty_key(self, fields: str) -> Iterator[Message]:
        """The fields are `key:shifted key:key on a US layout;modifiers:event;text`, and any may be left out."""
        codes, state, text, *_ = (field.split(":") for field in f"{fields};;".split(";"))
        key, _shifted, base, *_ = map(_character, [*codes, "", ""])
        modifiers = max(0, int(state[0][:4] or 1) - 1)  # the protocol sends the bits plus one
        typed = "".join(map(_character, text))
        functional = FUNCTIONAL_KEYS.get(f"{codes[0]}u")
        if _RELEASED in state[1:] or functional in MODIFIER_FUNCTIONAL_KEYS:
            return
        if typed and not modifiers & _COMMAND_MODIFIERS:
            yield from (_typed(character, base if len(typed) == 1 else "") for character in typed)
        elif key and not functional and not modifiers & ~_SHIFT and key.isprintable():
            yield _typed(key.upper()[0] if modifiers else key, base)
        elif key:
            code = ord(key if functional else _on_a_latin_layout(key, base))
            yield from self._parsed(f"\x1b[{code};{modifiers + 1}u" if modifiers else f"\x1b[{code}u")

    def _parsed(self, text: str) -> list[Message]:
        """Return what Textual makes of a whole key or report."""
        try:
            messages = [*self._parser.feed(text)] if text else []
            if self._parser._timeout_time is not None:  # it would wait for the rest, and there is none
                self._parser._timeout_time = 0
                messages += self._parser.tick()
        except (ValueError, ArithmeticError):
            logger.warning("Ignored a malformed sequence from the terminal")
            self._parser = XTermParser()
            return []
        return messages


class KeyboardDriver(LinuxDriver):
    def write(self, data: str) -> None:
        # To Textual's kitty flags add 4, which has the terminal name each key on a US layout too.
        super().write("\x1b[>29u" if data == "\x1b[>25u" else data)

    def run_input_thread(self) -> None:
        reader = InputReader()
        while not self.exit_event.is_set():
            ready, _, _ = select.select([self.fileno], [], [], min(reader.patience, 0.1))
            try:
                data = os.read(self.fileno, 65536) if ready else b""
            except BlockingIOError:  # another program read it first
                continue
            except OSError:  # Linux reports a hang-up as an error
                data = b""
            if ready and not data:
                # The terminal has gone. Only its session's leader is sure to be told, and `make` does not pass that on.
                os.kill(os.getpid(), signal.SIGHUP)
                self.exit_event.wait()
            for message in reader.feed(data, time.monotonic()):
                self.process_message(message)
