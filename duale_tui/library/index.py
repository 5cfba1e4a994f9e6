"""Documents and their passages in SQLite, searched with FTS5."""

import re
import sqlite3
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import astuple, dataclass
from itertools import islice
from pathlib import Path

from duale_tui.library.passages import passages_of, title_of
from duale_tui.library.words import content_words
from duale_tui.storage.database import Database, open_database

LONGEST_EXCERPT = 700
MOST_QUERY_WORDS = 64

# A passage's rowid is its document's id followed by its own position, so a document is one range of rowids.
_POSITION_BITS = 24

_MIGRATIONS = [
    """
    CREATE TABLE documents (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, stamp TEXT NOT NULL, title TEXT NOT NULL,
        characters INTEGER NOT NULL, fault TEXT, markdown TEXT NOT NULL
    );
    CREATE VIRTUAL TABLE passages USING fts5(
        document, heading, text, tokenize = 'porter unicode61 remove_diacritics 2'
    )
    """
]


@dataclass(frozen=True, slots=True)
class Source:
    """A file as it was read: its Markdown, or the reason that there is none."""

    name: str
    stamp: str
    markdown: str = ""
    fault: str | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    stamp: str
    title: str
    characters: int
    fault: str | None


@dataclass(frozen=True, slots=True)
class Match:
    document: str
    heading: str
    excerpt: str


class Index:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def entries(self) -> dict[str, Entry]:
        query = "SELECT name, stamp, title, characters, fault FROM documents ORDER BY name"
        return await self._database.read(lambda db: {row["name"]: Entry(*row) for row in db.execute(query)})

    async def markdown(self, name: str, stamp: str) -> str | None:
        """Return the document's text, if it was indexed as the file is now."""
        query = "SELECT markdown FROM documents WHERE name = ? AND stamp = ? AND fault IS NULL"
        row = await self._database.read(lambda db: db.execute(query, (name, stamp)).fetchone())
        return row["markdown"] if row else None

    async def store(self, sources: Sequence[Source]) -> list[Entry]:
        return await self._database.write(lambda db: _store(db, sources), durable=False)

    async def remove(self, names: Collection[str]) -> None:
        await self._database.write(lambda db: _remove(db, names), durable=False)

    async def search(self, query: str, among: Collection[str], limit: int, per_document: int) -> list[Match]:
        """Return the best passages that have any word of `query`, from the documents named in `among`."""
        # Only runs of letters and digits get through, each in quotes, so nothing in a query is FTS5 syntax.
        words = content_words(query) or re.findall(r"[^\W_]+", query)
        if not words:
            return []
        expression = " OR ".join(f'"{word}"' for word in words[:MOST_QUERY_WORDS])
        return await self._database.read(lambda db: _search(db, expression, among, limit, per_document))


@asynccontextmanager
async def open_index(path: Path | None) -> AsyncIterator[Index]:
    async with open_database(path, _MIGRATIONS) as database:
        yield Index(database)


def _store(db: sqlite3.Connection, sources: Sequence[Source]) -> list[Entry]:
    _remove(db, [source.name for source in sources])
    entries = [
        Entry(each.name, each.stamp, title_of(each.markdown), len(each.markdown), each.fault) for each in sources
    ]
    rows = []
    for source, entry in zip(sources, entries, strict=True):
        inserted = db.execute(
            "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?)", (*astuple(entry), source.markdown)
        )
        assert inserted.lastrowid
        numbered = enumerate(passages_of(source.markdown), inserted.lastrowid << _POSITION_BITS)
        rows += [(rowid, f"{entry.name} {entry.title}", passage.heading, passage.text) for rowid, passage in numbered]
    # All in one go: other statements in between make FTS5 write, and later merge, a segment for each document.
    db.executemany("INSERT INTO passages (rowid, document, heading, text) VALUES (?, ?, ?, ?)", rows)
    return entries


def _remove(db: sqlite3.Connection, names: Collection[str]) -> None:
    for name in names:
        if row := db.execute("SELECT id FROM documents WHERE name = ?", (name,)).fetchone():
            db.execute("DELETE FROM documents WHERE id = ?", (row["id"],))
            db.execute("DELETE FROM passages WHERE rowid BETWEEN ? AND ?", _rowids(row["id"], row["id"]))


def _rowids(first_document: int, last_document: int) -> tuple[int, int]:
    return first_document << _POSITION_BITS, ((last_document + 1) << _POSITION_BITS) - 1


def _search(
    db: sqlite3.Connection, expression: str, among: Collection[str], limit: int, per_document: int
) -> list[Match]:
    names = {row["id"]: row["name"] for row in db.execute("SELECT id, name FROM documents") if row["name"] in among}
    if not names:
        return []
    ranked = db.execute(
        "SELECT rowid FROM passages(?) WHERE rowid BETWEEN ? AND ? ORDER BY bm25(passages, 1, 3, 1), rowid",
        (expression, *_rowids(min(names), max(names))),
    )
    room = dict.fromkeys(names, per_document)

    def has_room(rowid: int) -> bool:
        document_id = rowid >> _POSITION_BITS
        room[document_id] = room.get(document_id, 0) - 1
        return room[document_id] >= 0

    best = list(islice((rowid for (rowid,) in ranked if has_room(rowid)), limit))
    ranked.close()
    matches = []
    for rowid in best:
        heading, text, snippet = db.execute(
            "SELECT heading, text, snippet(passages, 2, '', '', ' … ', 64) FROM passages(?) WHERE rowid = ?",
            (expression, rowid),
        ).fetchone()
        excerpt = text if len(text) <= LONGEST_EXCERPT else snippet.strip()
        matches.append(Match(names[rowid >> _POSITION_BITS], heading, excerpt))
    return matches
