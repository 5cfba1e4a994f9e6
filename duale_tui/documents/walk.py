"""The one walk through a folder of documents, for the Library, tables and uploads.

What a file manager would hide is passed over in silence. Every other file is reported, with the reason if it must be
skipped, so that nothing which the user can see goes missing without a word.
"""

import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from duale_tui.documents.secrets import IS_CREDENTIAL_FILE, is_credential_name, why_secret
from duale_tui.text.cleaning import well_formed

NOT_DOWNLOADED = "it is in cloud storage, and has not been downloaded to this machine"

_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx", "icon\r")
_PLACEHOLDER_SUFFIXES = (".icloud", ".nextcloud", ".owncloud", ".cloudf")
_ONLINE_DOCUMENTS = (".gdoc", ".gsheet", ".gslides")
_DATALESS = 0x40000000
"""How macOS flags a file whose content is only in the cloud. Opening one would download it."""


class FoundFile(NamedTuple):
    name: str
    """Its path within the folder, with "/" between the parts. It can always be stored and shown."""
    path: Path
    stamp: str = ""
    """A value that changes whenever the file does."""
    why_skipped: str = ""
    """Worded to follow its name. A file that has a reason must not be read or sent."""
    size: int = 0


def walk(root: Path, leave_out: Collection[Path] = (), *, look_inside: bool = True) -> Iterator[FoundFile]:
    """Yield the files under `root`, less the files and folders in `leave_out`. No link is followed.

    Without `look_inside` no file is opened, and the caller must look for a private key in what it reads.
    """
    root = Path(os.path.realpath(root))
    left_out = {os.path.realpath(path) for path in leave_out}
    folders = [""]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(root / folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            yield FoundFile(well_formed(folder.rstrip("/")) or ".", root / folder, why_skipped=cannot_open(error))
            continue
        for entry in entries:
            name, path = folder + entry.name, Path(entry.path)
            if entry.name.endswith(_PLACEHOLDER_SUFFIXES):
                stands_for = folder + path.stem.removeprefix(".")
                yield FoundFile(well_formed(stands_for), path, why_skipped=NOT_DOWNLOADED)
            elif is_hidden(entry.name) or entry.path in left_out:
                continue
            elif entry.is_dir(follow_symlinks=False):
                folders.append(f"{name}/")
            elif not entry.is_symlink():
                yield examine(path, name, look_inside=look_inside)
            else:
                reason = _why_link_is_skipped(root, name)
                if reason:
                    yield FoundFile(well_formed(name), path, why_skipped=reason)


def examine(path: Path, name: str = "", *, look_inside: bool = True) -> FoundFile:
    """Judge one file as the walk would. Use it for a file that the user named, which may be hidden or a link."""
    name = name or path.name
    if well_formed(name) != name:
        return FoundFile(well_formed(name), path, why_skipped="its name is not UTF-8")
    try:
        status = path.stat()
    except OSError as error:
        return FoundFile(name, path, why_skipped=cannot_open(error))
    if not stat.S_ISREG(status.st_mode):
        reason = "it is not a regular file"
    elif getattr(status, "st_flags", 0) & _DATALESS:
        reason = NOT_DOWNLOADED
    elif name.endswith(_ONLINE_DOCUMENTS):
        reason = "it is only a pointer to a document in Google Drive"
    elif is_credential_name(path.name):
        reason = IS_CREDENTIAL_FILE
    elif status.st_size == 0:
        reason = "it is empty"
    else:
        reason = why_secret(path) if look_inside else ""
    return FoundFile(name, path, stamp_of(status), reason, status.st_size)


def is_hidden(name: str) -> bool:
    """Whether a file manager would leave it out: a dot file, a lock file of Office, or the system's own."""
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILES


def name_within(root: Path, name: str) -> str | None:
    """Return the name that a file has once links are followed, or None if that leaves `root`."""
    if name.startswith("/") or os.path.normpath(name).split("/")[0] == "..":
        return None
    target = Path(os.path.realpath(root / name))
    return target.relative_to(root).as_posix() if target.is_relative_to(root) else None


def stamp_of(status: os.stat_result) -> str:
    # The change time catches what keeps the modification time: a restored copy, or new permissions.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def cannot_open(error: OSError) -> str:
    return f"it cannot be opened ({error.strerror})"


def _why_link_is_skipped(root: Path, name: str) -> str:
    """A link to something that the walk reports anyway is only another name for it, and needs no mention."""
    target = name_within(root, name)
    if target is None:
        return "it is a link that leaves the folder"
    try:
        (root / name).stat()
    except OSError as error:
        return cannot_open(error)
    return "it is a link to a hidden file" if any(map(is_hidden, Path(target).parts)) else ""
