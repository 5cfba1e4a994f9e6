"""The text that a terminal types when files are dropped on it."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

MAX_LENGTH = 20_000

_STARTS_AS_A_PATH = re.compile(r"""\$?['"]?(file:|/|~/|[A-Za-z]:\\)""")
_FILE_ADDRESS = re.compile(r"file:(?://[^/]*)?(/.*)")
_WINDOWS_PATH = re.compile(r"([A-Za-z]):\\(.*)")


def dropped_paths(text: str) -> list[Path]:
    """Return the files and folders that `text` names, if they all exist and it holds nothing else."""
    text = text.strip()
    if len(text) > MAX_LENGTH or not _STARTS_AS_A_PATH.match(text):
        return []
    for words in _readings(text):
        paths = [_path(word) for word in words]
        # Unlike Path's, this `exists` is false for a name that is too long or may not be looked at.
        if all(path.is_absolute() and os.path.exists(path) for path in paths):  # noqa: PTH110
            return list(dict.fromkeys(paths))
    return []


def _readings(text: str) -> Iterator[list[str]]:
    """Terminals give one path a line as it is, or all on one line, quoted for a POSIX shell or for Windows."""
    yield [line.strip() for line in text.splitlines() if line.strip()]
    with suppress(ValueError):  # an apostrophe that opens no quotation
        yield shlex.split(re.sub(r"\$'((?:[^'\\]|\\.)*)'", _requoted, text))
    yield [quoted or bare for quoted, bare in re.findall(r'"([^"]+)"|(\S+)', text)]


def _requoted(dollar_quoted: re.Match[str]) -> str:
    return shlex.quote(os.fsdecode(os.fsencode(dollar_quoted[1]).decode("unicode_escape").encode("latin-1")))


def _path(word: str) -> Path:
    if address := _FILE_ADDRESS.fullmatch(word):
        return Path(unquote(address[1], errors="surrogateescape"))
    if windows := _WINDOWS_PATH.fullmatch(word):  # where WSL mounts it
        return Path("/mnt", windows[1].lower(), *windows[2].split("\\"))
    return Path(os.path.expanduser(word) if word.startswith("~/") else word)  # noqa: PTH111
