"""Long texts of documents, each stored once.

Every cell of a table's row is sent the same document, and has it both in its history and in its requests. Those hold
a marker in its place. A text is erased with the last of them.
"""

import hashlib
import re
from sqlite3 import Connection
from typing import Literal

from duale_tui.sdk.requests import TaskId

MIN_SHARED = 2_000
_MARKER = re.compile("\0([0-9a-f]{64})\0")


def set_aside(db: Connection, task_id: TaskId, held_by: Literal["history", "request"], text: str) -> str:
    """Return what to store in place of `text`."""
    if len(text) < MIN_SHARED:
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()
    db.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (digest, text))
    db.execute("INSERT OR IGNORE INTO text_uses VALUES (?, ?, ?)", (task_id, held_by, digest))
    return f"\0{digest}\0"


def restored(db: Connection, stored: str) -> str:
    def text_of(marker: re.Match[str]) -> str:
        row = db.execute("SELECT text FROM texts WHERE digest = ?", [marker[1]]).fetchone()
        return str(row["text"]) if row else marker[0]

    return _MARKER.sub(text_of, stored)


def erase_unused(db: Connection) -> None:
    db.execute("DELETE FROM texts WHERE digest NOT IN (SELECT digest FROM text_uses)")
