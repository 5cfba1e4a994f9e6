"""What the user set or typed, to be there next time: named values, and each window's unsent drafts."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import suppress

from duale_tui.journal.entries import read_checked
from duale_tui.sdk.errors import StorageError
from duale_tui.storage.database import Database
from duale_tui.storage.owners import Owner


class Preferences:
    def __init__(self, database: Database, owner: Owner) -> None:
        self._database, self._owner = database, owner
        self._has_drafts = False

    async def all(self) -> dict[str, str]:
        return await self._database.read(lambda db: dict(db.execute("SELECT name, value FROM preferences").fetchall()))

    async def remember(self, name: str, value: str) -> None:
        await self._database.change("INSERT OR REPLACE INTO preferences VALUES (?, ?)", name, value)

    async def take_drafts(self) -> list[str]:
        """Return the drafts that closed windows left, the last saved first. They become this window's."""
        left = await read_checked(self._database, self._left_drafts)
        if left:
            self._has_drafts = True
            with suppress(StorageError):  # then they are only read, and stay where they are
                return await self._database.write(self._take_drafts, durable=False)
        return [text for texts in left.values() for text in texts]

    async def keep_drafts(self, texts: Sequence[str]) -> None:
        """Replace this window's saved drafts, and leave those of other windows alone."""
        self._has_drafts = True
        await self._database.write(lambda db: self._keep_drafts(db, texts), durable=False)

    async def leave_drafts(self) -> None:
        """This window has closed, though its process may go on. Let the next to open take its drafts."""
        if self._has_drafts:
            with suppress(StorageError):  # then they are free once this process has ended
                await self._database.change("UPDATE drafts SET owner_id = NULL WHERE owner_id = ?", self._owner.name)

    def _left_drafts(self, db: sqlite3.Connection) -> dict[int, list[str]]:
        """Return this window's drafts and those of windows that have closed, by row, the last saved first."""
        rows = db.execute("SELECT id, owner_id, texts FROM drafts ORDER BY id DESC").fetchall()
        return {
            row_id: json.loads(texts)
            for row_id, owner_id, texts in rows
            if owner_id in (None, self._owner.name) or not self._owner.sees_alive(owner_id)
        }

    def _take_drafts(self, db: sqlite3.Connection) -> list[str]:
        left = self._left_drafts(db)
        texts = list(dict.fromkeys(text for texts in left.values() for text in texts))
        db.executemany("DELETE FROM drafts WHERE id = ?", zip(left))
        self._keep_drafts(db, texts)
        return texts

    def _keep_drafts(self, db: sqlite3.Connection, texts: Sequence[str]) -> None:
        owner_id = self._owner.owner_id
        db.execute("DELETE FROM drafts WHERE owner_id = ?", [owner_id])
        if texts:
            db.execute("INSERT INTO drafts (owner_id, texts) VALUES (?, ?)", (owner_id, json.dumps(list(texts))))
