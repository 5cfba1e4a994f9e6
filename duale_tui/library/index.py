"""Documents and their passages in SQLite, searched with FTS5."""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Collection, Generator, Iterable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import anyio

from duale_tui.documents.passages import DocumentText, excerpt_of, place_of
from duale_tui.documents.readers import Document
from duale_tui.sdk.events import Source
from duale_tui.storage.database import Database, open_database
from duale_tui.text.words import (
    CJK,
    Number,
    clauses_named,
    content_words,
    is_foreign,
    name_words,
    searchable,
    words_of,
)

LONGEST_QUERY = 4_000
MOST_QUERY_WORDS = 96
MOST_PHRASE_WORDS = 40
SHORTEST_INFLECTED = 7
RECENT_INDEXES = 8
LONGEST_KEPT_WITH_OTHERS = 1_000_000

# A passage's rowid is its document's id followed by its own position, so a document is one range of rowids.
_POSITION_BITS = 24
_RANKED_AT_FIRST = 1_000

# FTS5's table of cases is old, and is trusted only for Latin, Greek and Cyrillic, and for punctuation.
_BEYOND_FTS5_CASE = re.compile("[^\0-\u012f\u0131-\u017f\u0386-\u045f\u2000-\u20cf]")

_SCHEMA = """
    CREATE TABLE documents (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, stamp TEXT NOT NULL, title TEXT NOT NULL,
        characters INTEGER NOT NULL, unread TEXT NOT NULL, fault TEXT, version TEXT NOT NULL, content TEXT NOT NULL
    );
    CREATE VIRTUAL TABLE passages USING fts5(
        document, heading, words, clauses, passage UNINDEXED, tokenize = 'porter unicode61 remove_diacritics 2'
    )
"""
_MIGRATIONS = [
    """
    CREATE TABLE documents (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, stamp TEXT NOT NULL, title TEXT NOT NULL,
        characters INTEGER NOT NULL, fault TEXT, markdown TEXT NOT NULL
    );
    CREATE VIRTUAL TABLE passages USING fts5(
        document, heading, text, tokenize = 'porter unicode61 remove_diacritics 2'
    )
    """,
    # Format 1 lacks text that its readers dropped, so every file is read again.
    f"DROP TABLE documents; DROP TABLE passages; {_SCHEMA}",
]


class Reading(NamedTuple):
    """A file as it was read: its document, or the reason that there is none."""

    stamp: str
    document: DocumentText
    fault: str | None = None


@dataclass(frozen=True, slots=True)
class IndexedFile:
    name: str
    title: str
    characters: int
    unread: tuple[str, ...] = ()
    """What is missing from its text, and why."""
    stamp: str = ""
    fault: str | None = None

    @classmethod
    def of(cls, document: DocumentText, stamp: str = "", fault: str | None = None) -> "IndexedFile":
        return cls(document.name, document.title, len(document.text), document.unread, stamp, fault)


@dataclass(frozen=True, slots=True)
class Match:
    source: Source
    text: str
    """The whole passage, after the header of the table that it continues."""
    heading: str = ""
    location: str = ""


class Index:
    def __init__(self, database: Database, root: Path) -> None:
        self._database, self._root = database, root

    async def entries(self) -> dict[str, IndexedFile]:
        def read(db: sqlite3.Connection) -> dict[str, IndexedFile]:
            rows = db.execute("SELECT name, title, characters, unread, stamp, fault FROM documents")
            return {
                row[0]: IndexedFile(row[0], row[1], row[2], tuple(json.loads(row[3])), row[4], row[5]) for row in rows
            }

        return await self._database.read(read)

    async def document(self, name: str, stamp: str) -> DocumentText | None:
        """Return the document, if it was indexed from the file as it is now."""

        def read(db: sqlite3.Connection) -> DocumentText | None:
            query = "SELECT content FROM documents WHERE name = ? AND stamp = ? AND fault IS NULL"
            row = db.execute(query, (name, stamp)).fetchone()
            return DocumentText(name, self._root / name, Document.from_json(json.loads(row[0]))) if row else None

        return await self._database.read(read)

    async def store(self, readings: Sequence[Reading]) -> list[IndexedFile]:
        return await self._database.write(lambda db: _store(db, readings), durable=False)

    async def remove(self, names: Collection[str]) -> None:
        await self._database.write(lambda db: _remove(db, names), durable=False)

    async def search(self, query: str, among: Collection[str], limit: int, *, unfinished: bool) -> list[Match]:
        """Return the best passages of the documents in `among`: the clauses that `query` numbers, then by its words."""

        def search(db: sqlite3.Connection) -> list[Match]:
            return [_match(db, rowid, self._root) for rowid in _best(db, query, among, limit, unfinished=unfinished)]

        return await self._database.read(search)

    async def search_phrase(self, text: str, among: Collection[str], limit: int) -> list[Match]:
        """Return passages that have the opening words of `text` in a row. Ranking would miss a run of common words."""
        phrase = " ".join(re.findall(r"[^\W_]+", searchable(re.split(r"…|\.\.\.", text)[0]))[:MOST_PHRASE_WORDS])

        def search(db: sqlite3.Connection) -> list[Match]:
            allowed = _names(db, among)
            with closing(db.execute("SELECT rowid FROM passages(?)", (f'words: "{phrase}"',))) as rows:
                rowids = list(islice((rowid for (rowid,) in rows if rowid >> _POSITION_BITS in allowed), limit))
            return [_match(db, rowid, self._root) for rowid in rowids]

        return await self._database.read(search)


@asynccontextmanager
async def open_index(path: Path | None, root: Path) -> AsyncIterator[Index]:
    async with open_database(path, _MIGRATIONS) as database:
        yield Index(database, root)


class AttachmentSearch:
    """Searches documents that are in no index, ranking them as an index would.

    It keeps the last few indexes that it built, since a Task searches again and a table asks one file many questions.
    """

    def __init__(self) -> None:
        self._recent: dict[tuple[tuple[str, str, str], ...], sqlite3.Connection] = {}
        self._thread = anyio.CapacityLimiter(1)

    async def search(self, documents: Sequence[DocumentText], query: str, limit: int) -> list[Match]:
        return await anyio.to_thread.run_sync(self._search, documents, query, limit, limiter=self._thread)

    def close(self) -> None:
        while self._recent:
            self._recent.popitem()[1].close()

    def _index_of(self, documents: Sequence[DocumentText]) -> sqlite3.Connection:
        key = tuple((each.name, each.title, each.version) for each in documents)
        if (db := self._recent.pop(key, None)) is None:
            if sum(len(each.text) for each in documents) > LONGEST_KEPT_WITH_OTHERS:
                self.close()
            db = sqlite3.connect(":memory:", check_same_thread=False)
            db.executescript(_SCHEMA)
            statement = "INSERT INTO documents VALUES (?, ?, '', ?, 0, '', NULL, '', '')"
            db.executemany(statement, [(number, each.name, each.title) for number, each in enumerate(documents)])
            _add_passages(db, enumerate(documents), keep_text=False)
            db.commit()
        self._recent[key] = db
        if len(self._recent) > RECENT_INDEXES:
            self._recent.pop(next(iter(self._recent))).close()
        return db

    def _search(self, documents: Sequence[DocumentText], query: str, limit: int) -> list[Match]:
        rowids = _best(self._index_of(documents), query, {document.name for document in documents}, limit)
        matches = []
        for rowid in rowids:
            document = documents[rowid >> _POSITION_BITS]
            passage = document.passages[rowid % (1 << _POSITION_BITS)]
            source = document.source(passage.start, passage.end, passage.place)
            text = passage.header + document.text[passage.start : passage.end]
            matches.append(Match(source, text, passage.heading, passage.location))
        return matches


def _store(db: sqlite3.Connection, readings: Sequence[Reading]) -> list[IndexedFile]:
    _remove(db, [reading.document.name for reading in readings])
    numbered = []
    for stamp, document, fault in readings:
        described = document.name, stamp, document.title, len(document.text), _json(document.unread), fault
        inserted = db.execute(
            "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*described, document.version, _json(document.content.to_json())),
        )
        assert inserted.lastrowid
        numbered.append((inserted.lastrowid, document))
    _add_passages(db, numbered, keep_text=True)
    return [IndexedFile.of(document, stamp, fault) for stamp, document, fault in readings]


def _add_passages(db: sqlite3.Connection, documents: Iterable[tuple[int, DocumentText]], *, keep_text: bool) -> None:
    rows = []
    for document_id, document in documents:
        name = searchable(f"{document.name} {document.title}")
        for rowid, each in enumerate(document.passages, document_id << _POSITION_BITS):
            text = each.header + document.text[each.start : each.end]
            # FTS5 ignores case itself, so most text can be indexed as it is and need not be stored twice.
            words = (
                text
                if (changed := searchable(text)) == text.lower() and not _BEYOND_FTS5_CASE.search(text)
                else changed
            )
            clauses = " ".join(_clause_word(each.number[: n + 1]) for n in range(len(each.number)))
            kept = [each.start, each.end, each.heading, each.location, None if words is text else text]
            rows.append((rowid, name, searchable(each.heading), words, clauses, _json(kept) if keep_text else ""))
    # All in one go: other statements in between make FTS5 write, and later merge, a segment for each document.
    db.executemany(
        "INSERT INTO passages (rowid, document, heading, words, clauses, passage) VALUES (?, ?, ?, ?, ?, ?)", rows
    )


def _remove(db: sqlite3.Connection, names: Collection[str]) -> None:
    for name in names:
        if row := db.execute("SELECT id FROM documents WHERE name = ?", (name,)).fetchone():
            db.execute("DELETE FROM documents WHERE id = ?", (row[0],))
            db.execute("DELETE FROM passages WHERE rowid BETWEEN ? AND ?", _rowids(row[0], row[0]))


def _best(
    db: sqlite3.Connection, query: str, among: Collection[str], limit: int, *, unfinished: bool = False
) -> list[int]:
    names = _names(db, among)
    if not names:
        return []
    if len(query) > LONGEST_QUERY:  # People put the question before what they paste, or after it.
        query = f"{query[: LONGEST_QUERY // 2]} {query[-LONGEST_QUERY // 2 :]}"
    numbers, rest = clauses_named(query)
    best = _numbered(db, numbers, rest, names)[:limit] if numbers else []
    if (best and not content_words(rest)) or not (expression := _any_word_of(query, unfinished=unfinished)):
        return best
    # One long document must not crowd out the others, so what is past its share only fills the places left over.
    share = limit if len(names) == 1 else max(1, limit * 5 // 8)
    taken: Counter[int] = Counter()
    spare: list[int] = []
    with closing(_ranked(db, expression, *_rowids(min(names), max(names)))) as ranked:
        for rowid in ranked:
            if len(best) >= limit:
                break
            if (document_id := rowid >> _POSITION_BITS) in names and rowid not in best:
                taken[document_id] += 1
                (best if taken[document_id] <= share else spare).append(rowid)
    return [*best, *spare][:limit]


def _ranked(db: sqlite3.Connection, expression: str, first: int, last: int) -> Generator[int, None, None]:
    """Yield the matching rowids, best first. The rest are sorted only if the best are not enough, which is rare."""
    statement = "SELECT rowid FROM passages(?) WHERE rowid BETWEEN ? AND ? ORDER BY bm25(passages, 1, 2, 1, 0), rowid"
    best = db.execute(f"{statement} LIMIT {_RANKED_AT_FIRST}", (expression, first, last)).fetchall()
    yield from (rowid for (rowid,) in best)
    if len(best) == _RANKED_AT_FIRST:
        with closing(db.execute(f"{statement} LIMIT -1 OFFSET {_RANKED_AT_FIRST}", (expression, first, last))) as rest:
            yield from (rowid for (rowid,) in rest)


def _names(db: sqlite3.Connection, among: Collection[str]) -> dict[int, str]:
    """Return the name and title of each document in `among`, by its id."""
    rows = db.execute("SELECT id, name, title FROM documents")
    return {document_id: f"{name} {title}" for document_id, name, title in rows if name in among}


def _numbered(db: sqlite3.Connection, numbers: list[Number], rest: str, names: dict[int, str]) -> list[int]:
    """Return the passages of those clauses in order, from the documents whose names share most words with `rest`."""
    expression = f"clauses: ({' OR '.join(map(_clause_word, numbers))})"
    rowids = [row[0] for row in db.execute("SELECT rowid FROM passages(?)", (expression,))]
    said = set(name_words(rest))
    found = {rowid >> _POSITION_BITS for rowid in rowids} & names.keys()
    shared = {document_id: len(said & set(name_words(names[document_id]))) for document_id in found}
    most = max(shared.values(), default=0)
    chosen = (rowid for rowid in rowids if shared.get(rowid >> _POSITION_BITS) == most)
    return sorted(chosen, key=lambda rowid: (names[rowid >> _POSITION_BITS], rowid))


def _any_word_of(query: str, *, unfinished: bool) -> str:
    typed = words_of(query)
    words = content_words(query) or list(dict.fromkeys(typed))
    if len(words) > MOST_QUERY_WORDS:
        words = [*words[: MOST_QUERY_WORDS // 2], *words[-MOST_QUERY_WORDS // 2 :]]
    # Only runs of letters and digits get here, and each is put in quotes, so nothing in a query is FTS5 syntax.
    terms = [f'"{word}"*' if len(word) == 1 and re.match(f"[{CJK}]", word) else f'"{word}"' for word in words]
    if unfinished and typed and query[-1].isalnum():
        # The index holds stems, so "terminat" must also find what begins with "termin".
        terms += [f'"{typed[-1][:length]}"*' for length in (len(typed[-1]), max(5, len(typed[-1]) - 3))]
    if is_foreign(typed):
        # The stemmer knows only English, so in other languages a long word also matches with another ending.
        terms += [f'"{word[:-2]}"*' for word in words if len(word) >= SHORTEST_INFLECTED and word.isalpha()]
    return " OR ".join(dict.fromkeys(terms))


def _match(db: sqlite3.Connection, rowid: int, root: Path) -> Match:
    name, version = db.execute(
        "SELECT name, version FROM documents WHERE id = ?", (rowid >> _POSITION_BITS,)
    ).fetchone()
    words, passage = db.execute("SELECT words, passage FROM passages WHERE rowid = ?", (rowid,)).fetchone()
    start, end, heading, location, text = json.loads(passage)
    text = text or words
    excerpt = excerpt_of(text[start - end :])  # without a table's header
    place, file = place_of(heading, location), str(root / name)
    source = Source(document=name, place=place, start=start, end=end, version=version, excerpt=excerpt, file=file)
    return Match(source, text, heading, location)


def _clause_word(number: Number) -> str:
    return "clause" + "x".join(map(str, number))


def _rowids(first_document: int, last_document: int) -> tuple[int, int]:
    return first_document << _POSITION_BITS, ((last_document + 1) << _POSITION_BITS) - 1


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
