"""What, apart from its bytes, decides the text of a file."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from duale_tui.text.decoding import DEFAULT_ENCODING

READERS_VERSION = 5
"""Raise it when a reader gives other text for the same file, so that text which was kept is read again."""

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

    def fingerprint(self) -> str:
        """Return a value that differs whenever the same bytes may read differently, as once Tesseract is there."""
        asked, installed = "+".join(self.ocr_languages), "+".join(self.usable_languages())
        return f"{READERS_VERSION}:{self.text_encoding}:{asked}:{installed}"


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
