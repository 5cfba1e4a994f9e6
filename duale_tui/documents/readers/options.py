"""What, apart from its bytes, decides the text of a file."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from babel.core import get_global

from duale_tui.text.decoding import DEFAULT_ENCODING

READERS_VERSION = 6
"""Raise it when a reader gives other text for the same file, so that text which was kept is read again."""
MAX_LANGUAGES = 3
"""Of those that are installed, when none is asked for. Each one takes time."""

Progress = Callable[[int, int], None]
"""It is told how many of a slow file's pages or pictures are done, and how many there are."""


@dataclass(frozen=True)
class ReadOptions:
    text_encoding: str = DEFAULT_ENCODING
    """For text that is not Unicode and declares no charset."""
    ocr_languages: tuple[str, ...] = ()
    """By Tesseract's names. With none, it is chosen from those that are installed."""
    on_progress: Progress = field(default=lambda _done, _total: None, compare=False, repr=False)
    uses_ocr: bool = True
    """If not, a file is read as if Tesseract were absent."""

    def usable_languages(self) -> tuple[str, ...]:
        return _installed_languages() if self.uses_ocr else ()

    def chosen_languages(self) -> tuple[str, ...]:
        """Return those asked for, or else all that are installed. Of too many, it takes English and the user's own."""
        if self.ocr_languages:
            return self.ocr_languages
        installed = sorted(self.usable_languages(), key=lambda language: language != "eng")
        if len(installed) <= MAX_LANGUAGES:
            return tuple(installed)
        own = [name for code in _locale_languages() for name in _named_for(code, installed)]
        chosen = [name for name in dict.fromkeys(["eng", *own]) if name in installed]
        return tuple(chosen[:MAX_LANGUAGES] or installed[:1])

    def fingerprint(self) -> str:
        """Return a value that differs whenever the same bytes may read differently, as once Tesseract is there."""
        chosen, installed = "+".join(self.chosen_languages()), "+".join(self.usable_languages())
        return f"{READERS_VERSION}:{self.text_encoding}:{chosen}:{installed}"


def _locale_languages() -> list[str]:
    """Return the languages of the user's locale, such as "de", the preferred one first."""
    locales = ":".join(os.environ.get(name, "") for name in ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"))
    return re.findall(r"(?:^|:)([a-z]{2,3})(?![a-z])", locales)


def _named_for(code: str, installed: list[str]) -> list[str]:
    """Return Tesseract's names for a language: "deu" and not "deu_latf", but both "chi_sim" and "chi_tra"."""
    short_codes = get_global("language_aliases")
    names = [name for name in installed if code in (name, short_codes.get(name.partition("_")[0]))]
    plain = [name for name in names if "_" not in name]
    return plain or [name for name in names if not name.endswith("_vert")]


def _installed_languages() -> tuple[str, ...]:
    """Return the languages that Tesseract can read now, or none if it is not installed."""
    program = shutil.which("tesseract")
    if program is None:
        return ()
    try:
        folder, _ = _ask_tesseract(program, changed=0)
        # Installing a language changes the folder's time, so Tesseract is asked again only then.
        return _ask_tesseract(program, folder.stat().st_mtime_ns)[1]
    except (OSError, subprocess.SubprocessError):
        return ()


@lru_cache(maxsize=8)
def _ask_tesseract(program: str, changed: int) -> tuple[Path, tuple[str, ...]]:
    """Return its folder of languages, and their names. `changed` only keys the cache."""
    command = [program, "--list-langs"]
    listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True)
    heading, _, names = os.fsdecode(listed.stdout).partition("\n")
    folder = re.search('"(.+)"', heading)
    return Path(folder[1] if folder else program), tuple(sorted(set(names.split()) - {"osd", "equ", "snum"}))
