"""Which files a Library's folder holds, and which paths lead out of it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from duale_tui.documents.readers import UNSUPPORTED, is_supported

MOST_FILES = 100_000


@dataclass(slots=True)
class Listing:
    stamps: dict[str, str] = field(default_factory=dict)
    """For each file worth reading, a value that changes whenever the file does."""
    skipped: dict[str, str] = field(default_factory=dict)


def name_within(root: Path, document: str) -> str | None:
    """Return the name that `document` has once links are followed, or None if it leaves the Library."""
    if document.startswith("/") or os.path.normpath(document).split("/")[0] == "..":
        return None
    target = Path(os.path.realpath(root / document))
    return target.relative_to(root).as_posix() if target.is_relative_to(root) else None


def stamp_of(status: os.stat_result) -> str:
    # The change time catches what keeps the modification time: a restored copy, or new permissions.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def list_folder(root: Path, leave_out: Path | None) -> Listing:
    """Walk `root`, passing over hidden entries and the folder `leave_out`."""
    listing = Listing()
    folders = [""]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(root / folder) as entries:
                visible = [entry for entry in entries if not entry.name.startswith(".")]
        except OSError as error:
            listing.skipped[folder or "."] = f"it cannot be opened ({error.strerror})"
            continue
        for entry in visible:
            if len(listing.stamps) + len(listing.skipped) >= MOST_FILES:
                listing.skipped["…"] = f"the folder holds more than the limit of {MOST_FILES:,} files"
                return listing
            name = folder + entry.name
            if (readable := name.encode(errors="replace").decode()) != name:
                listing.skipped[readable] = "its name is not UTF-8"
            elif not entry.is_dir(follow_symlinks=False):
                _add_file(listing, root, name, entry)
            elif Path(entry.path) != leave_out:
                folders.append(f"{name}/")
    return listing


def _add_file(listing: Listing, root: Path, name: str, entry: os.DirEntry[str]) -> None:
    try:
        if entry.is_symlink():
            # A link that stays inside is only another name: its target is listed, and listed once.
            if name_within(root, name) is None:
                listing.skipped[name] = "it is a link that leaves the Library"
            else:
                entry.stat()
        elif is_supported(name):
            listing.stamps[name] = stamp_of(entry.stat())
        else:
            listing.skipped[name] = UNSUPPORTED
    except OSError as error:
        listing.skipped[name] = f"it cannot be opened ({error.strerror})"
