"""Which rows a table's paths name, what each is called, and how they differ from those that it has.

These functions read the disk, so they are called in a thread.
"""

import glob
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from duale_tui.documents.store import digest_of
from duale_tui.documents.walk import FoundFile, cannot_open, examine, is_hidden, name_within, walk
from duale_tui.sdk.errors import UsageError
from duale_tui.tables.model import Row, RowFile, Sources
from duale_tui.tables.values import natural_order
from duale_tui.text.cleaning import one_line, well_formed
from duale_tui.workspace.drafts import MAX_ATTACHMENTS

MAX_HASHED_BYTES = 200_000_000
"""A larger file is past every reader's limit, so its bytes are not worth comparing."""
MAX_NAMED = 3
GONE = "its file is gone"


class FolderChanges(NamedTuple):
    """How what is on the disk differs from a table's rows."""

    found: Sequence[Row] = ()
    """Every row that is there now. One that the table has keeps its ID, even under a new name."""
    new: Sequence[Row] = ()
    changed: Sequence[Row] = ()
    renamed: Sequence[Row] = ()
    gone: Sequence[Row] = ()

    @property
    def summary(self) -> str:
        """Such as "2 new, 1 gone", or nothing."""
        return ", ".join(f"{len(rows):,} {kind}" for kind, rows in self._by_kind().items())

    @property
    def description(self) -> str:
        """Such as "New: a.pdf, b.pdf. Gone: c.pdf."."""
        return " ".join(f"{kind.capitalize()}: {_some_names(rows)}." for kind, rows in self._by_kind().items())

    def _by_kind(self) -> dict[str, Sequence[Row]]:
        kinds = {"new": self.new, "changed": self.changed, "renamed": self.renamed, "gone": self.gone}
        return {kind: rows for kind, rows in kinds.items() if rows}


def absolute(path: str) -> str:
    """Return a file, folder or glob as a table stores it: the same from any working folder, and through any link."""
    if not path.strip() or "\0" in path:
        raise UsageError("A path is blank. Give a file, a folder or a glob.")
    path = os.path.expanduser(path)  # noqa: PTH111 - Path.expanduser raises for an unknown user
    if _is_folder(path):
        return os.path.realpath(path)
    root = _root_of(path)
    rest = os.path.relpath(path, root) if root != "." else os.path.normpath(path)
    return str(Path(os.path.realpath(root), rest))


def find_rows(sources: Sources, *, as_folders: bool, limit: int, strict: bool) -> list[Row]:
    """Return the rows that are there, without digests. It stops at one more than `limit`.

    If `strict`, a path that names no file raises `UsageError`.
    """
    files: dict[str, dict[str, RowFile]] = {}
    left_out = [Path(path) for path in sources.left_out]
    for path in sources.paths:
        is_empty = True
        for top, found in _files_named_by(path, left_out):
            is_empty = False
            row_path = _subfolder(top, found.path) if as_folders else str(found.path)
            if row_path not in sources.removed:
                files.setdefault(row_path, {})[str(found.path)] = _row_file(found)
            if len(files) > limit:
                break
        if is_empty and strict:
            raise UsageError(_why_empty(path))
    return [Row(path, _within_limit([*found.values()])) for path, found in files.items()]


def compare(found: Sequence[Row], known: Collection[Row]) -> FolderChanges:
    """Give each found row its digests, and the ID of the known row that it is."""
    by_path = {row.path: row for row in known}
    known_files = {file.path: file for row in known for file in row.files}
    found_paths = {row.path for row in found}
    missing = [row for row in known if row.path not in found_paths and not os.path.lexists(row.path)]
    by_content: dict[tuple[str, ...], list[Row]] = {}
    for row in missing:
        if all(row.digests):
            by_content.setdefault(row.digests, []).append(row)

    rows, new, changed, renamed = [], [], [], []
    for unread in found:
        row = unread._replace(files=tuple(_with_digest(file, known_files.get(file.path)) for file in unread.files))
        if row.path in by_path:
            old = by_path[row.path]
            row = row._replace(id=old.id)
            if row.digests != old.digests:
                changed.append(row)
        elif by_content.get(row.digests):
            row = row._replace(id=_take_likeliest(by_content[row.digests], row).id)
            renamed.append(row)
        else:
            new.append(row)
        rows.append(row)
    moved = {row.id for row in renamed}
    return FolderChanges(rows, new, changed, renamed, [_as_gone(row) for row in missing if row.id not in moved])


def _with_digest(file: RowFile, known: RowFile | None) -> RowFile:
    """A file that cannot be reached keeps its digest, so that answers outlast a disconnected drive."""
    is_unchanged = known is not None and file.stamp in ("", known.stamp)
    if file.is_skipped:
        return file._replace(digest=known.digest, stamp=known.stamp) if known and is_unchanged else file
    if known and is_unchanged and known.digest and not known.is_skipped:
        return known
    return looked_at_again(file)


def looked_at_again(file: RowFile) -> RowFile:
    """Return a file as it is now."""
    path = Path(file.path)
    now = _row_file(examine(path))
    if now.is_skipped:
        return now if now.stamp else file._replace(fault=now.fault, is_skipped=True)
    try:
        return now._replace(digest=digest_of(path) if path.stat().st_size <= MAX_HASHED_BYTES else now.stamp)
    except OSError as error:
        return file._replace(fault=cannot_open(error), is_skipped=True)


def row_names(rows: Collection[Row], paths: Sequence[str]) -> Mapping[int, str]:
    """Name each row from the folder that holds them all, so that no two have one name. They come in order."""
    roots = [_root_of(path) for path in paths if _is_in_use(path)]
    folders = {*roots, *(row.path.rpartition("/")[0] or "/" for row in rows)}
    shared = len(os.path.commonpath(folders).rstrip("/")) + 1 if folders else 0
    names = {row.id: normalize("NFC", well_formed(row.path[shared:])) for row in rows}
    return dict(sorted(names.items(), key=lambda row: natural_order(row[1])))


def folder_name(paths: Sequence[str]) -> str:
    return well_formed(Path(os.path.commonpath([*map(_root_of, paths)])).name)


def _some_names(rows: Sequence[Row]) -> str:
    names = ", ".join(one_line(Path(row.path).name, 40) for row in rows[:MAX_NAMED])
    return f"{names} and {len(rows) - MAX_NAMED:,} more" if len(rows) > MAX_NAMED else names


def _is_folder(path: str | Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises for a path that cannot be reached


def _is_in_use(path: str) -> bool:
    """A folder that has been moved away should not lengthen the name of every row."""
    return os.path.lexists(path) or next(_matches(path), None) is not None


def _root_of(path: str) -> str:
    """Return the nearest existing folder that holds all that the path can name."""
    return next((str(folder) for folder in (Path(path), *Path(path).parents) if _is_folder(folder)), ".")


def _matches(pattern: str) -> Iterator[str]:
    """Yield paths within the pattern's root. Only what follows that is a glob: it may be "Contracts [2024]"."""
    root = _root_of(pattern)
    for match in glob.iglob(os.path.relpath(pattern, root), root_dir=root, recursive=True):  # noqa: PTH207
        if not any(map(is_hidden, Path(match).parts)):
            yield match


def _files_named_by(path: str, left_out: Collection[Path]) -> Iterator[tuple[Path, FoundFile]]:
    """Yield each file, with the folder whose subfolders would be the rows."""
    root = Path(_root_of(path))
    is_glob = not os.path.lexists(path)
    for name in _matches(path) if is_glob else [os.path.relpath(path, root)]:
        match = Path(os.path.normpath(root / name))
        top = match.parent if is_glob else root
        if any(match.is_relative_to(each) for each in left_out):
            continue
        if is_glob and name_within(root, name) is None:
            yield top, FoundFile(name, match, why_skipped="it is a link that leaves the folder")
        elif _is_folder(match):
            yield from ((top, found) for found in walk(match, left_out, look_inside=False))
        else:
            yield top, examine(match, look_inside=False)


def _subfolder(top: Path, file: Path) -> str:
    parts = file.relative_to(top).parts if file.is_relative_to(top) else ()
    return str(top / parts[0]) if parts else str(file)


def _row_file(found: FoundFile) -> RowFile:
    # In a table, a file of no bytes reads the same as one of blank pages.
    fault = "it holds no text" if found.why_skipped == "it is empty" else found.why_skipped
    return RowFile(str(found.path), found.stamp, fault=fault, is_skipped=bool(fault))


def _within_limit(files: Sequence[RowFile]) -> tuple[RowFile, ...]:
    if len(files) <= MAX_ATTACHMENTS:
        return tuple(sorted(files, key=lambda file: natural_order(file.path)))
    fault = f"it holds {len(files):,} files, and the limit for a row is {MAX_ATTACHMENTS}"
    return tuple(file._replace(fault=fault, is_skipped=True) for file in files)


def _why_empty(path: str) -> str:
    if _is_folder(path):
        return f"The folder {path} holds no files."
    if os.path.lexists(path):
        return f"{path} is one of the table's own files, and cannot be its document too."
    return f"No file matches {path}." if glob.has_magic(path) else f"There is no file {path}."


def _take_likeliest(candidates: list[Row], found: Row) -> Row:
    """Of missing rows with the same bytes, prefer one of the same name, as when their folder has moved."""
    same_name = (row for row in candidates if Path(row.path).name == Path(found.path).name)
    chosen = next(same_name, candidates[0])
    candidates.remove(chosen)
    return chosen


def _as_gone(row: Row) -> Row:
    files = tuple(file._replace(fault=file.fault or GONE, is_skipped=True) for file in row.files)
    return row._replace(files=files, is_gone=True)
