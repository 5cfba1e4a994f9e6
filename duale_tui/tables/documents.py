"""Which files a table's paths name, what each row is called, and whether a file has changed."""

import glob
import hashlib
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

from duale_tui.files import is_hidden
from duale_tui.sdk.errors import UsageError
from duale_tui.tables.store import FileVersion

LARGEST_COMPARED = 200_000_000
"""A larger file is past every reader's limit, so its bytes are not worth comparing."""


def absolute(path: str) -> str:
    """Return a file, folder or glob as a table stores it: the same from any working folder, and through any link."""
    if not path.strip() or "\0" in path:
        raise UsageError("A path is blank. Give a file, a folder or a glob.")
    path = os.path.expanduser(path)  # noqa: PTH111 - Path.expanduser raises for an unknown user
    if Path(path).is_dir():
        return os.path.realpath(path)
    root = _root_of(path)
    rest = os.path.relpath(path, root) if root != "." else os.path.normpath(path)
    return str(Path(os.path.realpath(root), rest))


def find_files(paths: Sequence[str], most: int, leave_out: Sequence[Path], *, strict: bool) -> list[str]:
    """Return the files that these absolute paths name, stopping at one more than `most`.

    If `strict`, a path that names none raises `UsageError`.
    """
    skipped = {os.path.realpath(path) for path in leave_out}
    found: dict[str, None] = {}
    for path in paths:
        is_empty = True
        for match in [path] if os.path.lexists(path) else _matches(path):
            for file in _walk(match, skipped):
                found[file], is_empty = None, False
                if len(found) > most:
                    return [*found]
        if is_empty and strict:
            if Path(path).is_dir():
                raise UsageError(f"The folder {path} holds no files.")
            raise UsageError(f"No file matches {path}." if glob.has_magic(path) else f"There is no file {path}.")
    return [*found]


def version_of(file: str, known: FileVersion | None) -> FileVersion:
    """A file that cannot be opened keeps its digest, so that answers outlast a disconnected drive."""
    try:
        status = Path(file).stat()
        stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        if known and known.stamp == stamp:
            return known
        if not stat.S_ISREG(status.st_mode) or status.st_size > LARGEST_COMPARED:
            return FileVersion(stamp, stamp)
        with Path(file).open("rb") as content:
            return FileVersion(stamp, hashlib.file_digest(content, "sha256").hexdigest())
    except OSError:
        return FileVersion("", known.digest if known else "")


def row_names(files: Iterable[str], paths: Sequence[str]) -> Mapping[str, str]:
    """Name each file from the folder that all the paths share, so that no two have one name. Part 2 precedes 10."""
    files = [*files]
    folders = {*map(_root_of, paths), *(file.rpartition("/")[0] or "/" for file in files)}
    shared = len(os.path.commonpath(folders).rstrip("/")) + 1 if folders else 0
    names = {file: normalize("NFC", file[shared:].encode(errors="replace").decode()) for file in files}
    return dict(sorted(names.items(), key=lambda row: natural_order(row[1])))


def natural_order(text: str) -> list[str | int]:
    parts = re.split(r"(\d{1,18})", text.casefold(), flags=re.ASCII)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def folder_name(paths: Sequence[str]) -> str:
    return Path(os.path.commonpath([*map(_root_of, paths)])).name.encode(errors="replace").decode()


def _root_of(path: str) -> str:
    """Return the nearest existing folder that holds all that the path can name."""
    return next((str(folder) for folder in (Path(path), *Path(path).parents) if os.path.isdir(folder)), ".")  # noqa: PTH112


def _matches(pattern: str) -> Iterator[str]:
    # Only what follows the last existing folder is a glob: that folder may be called "Contracts [2024]".
    root = _root_of(pattern)
    for match in glob.iglob(os.path.relpath(pattern, root), root_dir=root, recursive=True):  # noqa: PTH207
        if not is_hidden(Path(match).name):
            yield str(Path(root, match))


def _walk(path: str, skipped: set[str]) -> Iterator[str]:
    waiting = [(path, os.path.isdir(path))]  # noqa: PTH112 - Path.is_dir raises for a path that cannot be reached
    while waiting:
        path, is_folder = waiting.pop()
        if path in skipped:
            continue
        if not is_folder:
            yield path
            continue
        try:
            with os.scandir(path) as entries:
                # A link to a folder is not followed, since it may lead round in a circle. Its row says so.
                visible = (entry for entry in entries if not is_hidden(entry.name))
                waiting += [(entry.path, entry.is_dir(follow_symlinks=False)) for entry in visible]
        except OSError:
            yield path  # its row will say why it cannot be opened
