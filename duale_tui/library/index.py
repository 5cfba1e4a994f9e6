"""The passages of documents in SQLite, searched with FTS5.

A search fills its places in this order: the clauses that the query gives by number, passages of the documents that it
names, then the best of all by BM25. Everything here can be made again from the files, so a new format starts empty.

SQLite overwrites a deleted passage, but FTS5 keeps its words until the whole index is rewritten, which `scrub` does.
That is due at once when a file is deleted. A file may be edited before every Task, so in a large index that waits for
a moment when it holds up nobody, and is due after a day.
"""

import json
import re
import sqlite3
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from duale_tui.documents.passages import DocumentText, excerpt_of, place_of
from duale_tui.library.naming import named_in
from duale_tui.sdk.events import Source
from duale_tui.storage.database import Database, open_database, storage_faults
from duale_tui.storage.folder import REMOVAL_DELAY
from duale_tui.text.words import (
    Number,
    clauses_named,
    content_words,
    folded,
    is_foreign,
    name_words,
    phrase,
    spaced,
    words_of,
)

MAX_QUERY = 4_000
MAX_QUERY_WORDS = 96
MAX_PHRASE_WORDS = 40
MIN_INFLECTED = 7
MAX_QUICKLY_SCRUBBED = 5_000_000
"""An index of this many characters is rewritten in about a tenth of a second."""

# A passage's rowid is its document's id followed by its own position, so a document is one range of rowids.
_POSITION_BITS = 24

# FTS5's table of cases is old, and is trusted only for Latin, Greek and Cyrillic, and for punctuation.
_BEYOND_FTS5_CASE = re.compile("[^\0-\u012f\u0131-\u017f\u0386-\u045f\u2000-\u20cf]")

_SCHEMA = """
    CREATE TABLE documents (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, title TEXT NOT NULL, characters INTEGER, unread TEXT,
        stamp TEXT, fault TEXT, retry_at REAL, version TEXT
    );
    CREATE VIRTUAL TABLE passages USING fts5(
        document, heading, words, clauses, passage UNINDEXED, tokenize = 'porter unicode61 remove_diacritics 2'
    );
    CREATE TABLE removals (  -- those whose words may still be somewhere in the file
        number INTEGER PRIMARY KEY, scrub_at REAL NOT NULL DEFAULT 0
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
    """
    DROP TABLE documents; DROP TABLE passages;
    CREATE TABLE documents (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, stamp TEXT NOT NULL, title TEXT NOT NULL,
        characters INTEGER NOT NULL, unread TEXT NOT NULL, fault TEXT, version TEXT NOT NULL, content TEXT NOT NULL
    );
    CREATE VIRTUAL TABLE passages USING fts5(
        document, heading, words, clauses, passage UNINDEXED, tokenize = 'porter unicode61 remove_diacritics 2'
    )
    """,
    f"DROP TABLE documents; DROP TABLE passages; {_SCHEMA}; INSERT INTO removals DEFAULT VALUES",
]


class FileReading(NamedTuple):
    """A file as it was read: its document, or the reason that there is none."""

    stamp: str
    document: DocumentText
    fault: str | None = None
    retry_at: float | None = None
    """When to read it again though it has not changed, if the fault may pass."""


@dataclass(frozen=True, slots=True)
class IndexedFile:
    name: str
    title: str
    characters: int
    unread: tuple[str, ...] = ()
    """What is missing from its text, and why."""
    stamp: str = ""
    fault: str | None = None
    retry_at: float | None = None

    @classmethod
    def of(cls, document: DocumentText) -> "IndexedFile":
        return cls(document.name, document.title, len(document.text), document.unread)


@dataclass(frozen=True, slots=True)
class FoundPassage:
    source: Source
    text: str
    """The whole passage, after the header of the table that it continues."""
    heading: str = ""
    location: str = ""


class _Label(NamedTuple):
    name: str
    title: str


class Index:
    def __init__(self, database: Database, root: Path) -> None:
        self._database, self._file_of = database, root.joinpath

    async def entries(self) -> dict[str, IndexedFile]:
        def read(db: sqlite3.Connection) -> dict[str, IndexedFile]:
            rows = db.execute("SELECT name, title, characters, unread, stamp, fault, retry_at FROM documents")
            return {
                name: IndexedFile(name, title, characters, tuple(json.loads(unread)), *reading)
                for name, title, characters, unread, *reading in rows
            }

        return await self._database.read(read)

    async def store(self, readings: Sequence[FileReading]) -> list[IndexedFile]:
        return await self._database.write(lambda db: _store(db, readings), durable=False)

    async def remove(self, names: Collection[str]) -> None:
        await self._database.write(lambda db: _remove(db, names), durable=False)

    async def scrub(self, *, early: bool = False) -> None:
        """If it is due, or wanted `early`, leave no trace of the documents that were removed or replaced."""
        query = "SELECT max(number), min(scrub_at) FROM removals"
        last, scrub_at = await self._database.read(lambda db: db.execute(query).fetchone())
        if last is not None and (early or scrub_at <= time.time()):
            await self._database.erase(lambda db: db.execute("INSERT INTO passages (passages) VALUES ('optimize')"))
            await self._database.write(lambda db: db.execute("DELETE FROM removals WHERE number <= ?", [last]))

    async def named(self, text: str, among: Collection[str]) -> list[str]:
        """Return the documents in `among` that `text` plainly names."""

        def read(db: sqlite3.Connection) -> list[str]:
            labels = _labels(db, among)
            named, _ = _named(db, _shortened(text), labels)
            return [labels[document_id].name for document_id in named]

        return await self._database.read(read)

    async def search(self, query: str, among: Collection[str], limit: int, *, unfinished: bool) -> list[FoundPassage]:
        """Return the best passages of the documents in `among`."""

        def search(db: sqlite3.Connection) -> list[FoundPassage]:
            return [_match(db, rowid, self._file_of) for rowid in _best(db, query, among, limit, unfinished=unfinished)]

        return await self._database.read(search)

    async def search_phrase(self, text: str, among: Collection[str], limit: int) -> list[FoundPassage]:
        """Return passages that have the opening words of `text` in a row. Ranking would miss a run of common words."""
        expression = _in_a_row(re.split(r"…|\.\.\.", text)[0])

        def search(db: sqlite3.Connection) -> list[FoundPassage]:
            allowed = _labels(db, among)
            with closing(db.execute("SELECT rowid FROM passages(?)", [expression])) as rows:
                rowids = list(islice((rowid for (rowid,) in rows if rowid >> _POSITION_BITS in allowed), limit))
            return [_match(db, rowid, self._file_of) for rowid in rowids]

        return await self._database.read(search)


@asynccontextmanager
async def open_index(path: Path | None, root: Path) -> AsyncIterator[Index]:
    async with open_database(path, _MIGRATIONS) as database:
        yield Index(database, root)


def has_older_format(path: Path) -> bool:
    """Read from the file's header, since opening it as a database would migrate it."""
    with storage_faults(path), path.open("rb") as file:
        user_version = int.from_bytes(file.read(64)[60:])
    return 0 < user_version < len(_MIGRATIONS)


def search_unindexed(documents: Sequence[DocumentText], query: str, limit: int) -> list[FoundPassage]:
    """Rank the passages of documents that are in no index, as an index would. Call it off the event loop."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(_SCHEMA)
        _store(db, [FileReading("", document) for document in documents])
        files = {document.name: document.file for document in documents}
        return [_match(db, rowid, files.__getitem__) for rowid in _best(db, query, files, limit)]


def _store(db: sqlite3.Connection, readings: Sequence[FileReading]) -> list[IndexedFile]:
    (characters,) = db.execute("SELECT total(characters) FROM documents").fetchone()
    scrub_at = time.time() + REMOVAL_DELAY.total_seconds() if characters > MAX_QUICKLY_SCRUBBED else 0
    _remove(db, [reading.document.name for reading in readings], scrub_at)
    numbered, entries = [], []
    for stamp, document, fault, retry_at in readings:
        entry = IndexedFile(document.name, document.title, len(document.text), document.unread, stamp, fault, retry_at)
        row = entry.name, entry.title, entry.characters, _json(entry.unread), stamp, fault, retry_at, document.version
        inserted = db.execute("INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        assert inserted.lastrowid
        numbered.append((inserted.lastrowid, document))
        entries.append(entry)
    _add_passages(db, numbered)
    return entries


def _add_passages(db: sqlite3.Connection, documents: Iterable[tuple[int, DocumentText]]) -> None:
    rows = []
    for document_id, document in documents:
        name = _searchable(f"{document.name} {document.title}")
        for rowid, each in enumerate(document.passages, document_id << _POSITION_BITS):
            text = each.header + document.text[each.start : each.end]
            # FTS5 ignores case itself, so most text can be indexed as it is and need not be stored twice.
            searchable = _searchable(text)
            is_as_it_is = searchable == text.lower() and not _BEYOND_FTS5_CASE.search(text)
            words = text if is_as_it_is else searchable
            clauses = " ".join(_clause_word(each.number[: n + 1]) for n in range(len(each.number)))
            recognised = document.content.is_recognised(each.start, each.end)
            kept = [each.start, each.end, each.heading, each.location, recognised, None if is_as_it_is else text]
            rows.append((rowid, name, _searchable(each.heading), words, clauses, _json(kept)))
    # All in one go: other statements in between make FTS5 write, and later merge, a segment for each document.
    db.executemany(
        "INSERT INTO passages (rowid, document, heading, words, clauses, passage) VALUES (?, ?, ?, ?, ?, ?)", rows
    )


def _remove(db: sqlite3.Connection, names: Collection[str], scrub_at: float = 0) -> None:
    query = "SELECT id, characters FROM documents WHERE name = ?"
    for name in names:
        for document_id, characters in db.execute(query, [name]).fetchall():
            db.execute("DELETE FROM documents WHERE id = ?", [document_id])
            db.execute("DELETE FROM passages WHERE rowid BETWEEN ? AND ?", _rowids([document_id]))
            if characters:
                db.execute("INSERT INTO removals (scrub_at) VALUES (?)", [scrub_at])


def _best(
    db: sqlite3.Connection, query: str, among: Collection[str], limit: int, *, unfinished: bool = False
) -> list[int]:
    labels = _labels(db, among)
    if not labels:
        return []
    query = _shortened(query)
    numbers, without_numbers = clauses_named(query)
    named, subject = _named(db, query, labels)
    best = []
    if numbers:
        best = _numbered(db, numbers, without_numbers, {each: labels[each] for each in named} or labels)[:limit]
    expression = _any_word_of(query, unfinished=unfinished)
    if not expression or (best and not content_words(without_numbers)):
        return best
    # A name is all over its own document, so the passages there are chosen by the other words where possible.
    for each in (_any_word_of(subject, unfinished=unfinished), expression):
        of_named = [list(islice(_ranked(db, each, [document_id]), limit)) for document_id in named if each]
        in_turn = (rowid for rowid in chain(*zip_longest(*of_named)) if rowid is not None and rowid not in best)
        best += islice(in_turn, max(0, limit - limit // 4 - len(best)))
    return _filled(best, _ranked(db, expression, labels), limit, share=limit if len(labels) == 1 else limit * 5 // 8)


def _filled(chosen: list[int], ranked: Iterable[int], limit: int, share: int) -> list[int]:
    """One long document must not crowd out the others, so what is past its share only fills the places left over."""
    best, spare = [*chosen], list[int]()
    taken: Counter[int] = Counter()
    for rowid in ranked:
        if len(best) >= limit:
            break
        if rowid not in chosen:
            document_id = rowid >> _POSITION_BITS
            taken[document_id] += 1
            (best if taken[document_id] <= max(1, share) else spare).append(rowid)
    return [*best, *spare][:limit]


def _ranked(db: sqlite3.Connection, expression: str, documents: Collection[int]) -> Iterator[int]:
    statement = "SELECT rowid FROM passages(?) WHERE rowid BETWEEN ? AND ? ORDER BY bm25(passages, 1, 2, 1, 0), rowid"
    with closing(db.execute(statement, (expression, *_rowids(documents)))) as rows:
        yield from (rowid for (rowid,) in rows if rowid >> _POSITION_BITS in documents)


def _shortened(query: str) -> str:
    """People put the question before what they paste, or after it."""
    return query if len(query) <= MAX_QUERY else f"{query[: MAX_QUERY // 2]} {query[-MAX_QUERY // 2 :]}"


def _labels(db: sqlite3.Connection, among: Collection[str]) -> dict[int, _Label]:
    rows = db.execute("SELECT id, name, title FROM documents")
    return {document_id: _Label(name, title) for document_id, name, title in rows if name in among}


def _named(db: sqlite3.Connection, text: str, labels: dict[int, _Label]) -> tuple[list[int], str]:
    def mentioning(words: str) -> set[int]:
        statement = f"SELECT DISTINCT rowid >> {_POSITION_BITS} FROM passages(?)"
        return {document_id for (document_id,) in db.execute(statement, [_in_a_row(words)])}

    return named_in(text, labels, mentioning)


def _numbered(db: sqlite3.Connection, numbers: list[Number], rest: str, labels: dict[int, _Label]) -> list[int]:
    """Return the passages of those clauses in order, from the documents whose names share most words with `rest`."""
    expression = f"clauses: ({' OR '.join(map(_clause_word, numbers))})"
    rowids = [row[0] for row in db.execute("SELECT rowid FROM passages(?)", (expression,))]
    said = set(name_words(rest))
    found = {rowid >> _POSITION_BITS for rowid in rowids} & labels.keys()
    shared = {document_id: len(said & set(name_words(" ".join(labels[document_id])))) for document_id in found}
    most = max(shared.values(), default=0)
    chosen = (rowid for rowid in rowids if shared.get(rowid >> _POSITION_BITS) == most)
    return sorted(chosen, key=lambda rowid: (labels[rowid >> _POSITION_BITS], rowid))


def _searchable(text: str) -> str:
    return spaced(folded(text))


def _in_a_row(text: str) -> str:
    words = re.findall(r"[^\W_]+", _searchable(text))[:MAX_PHRASE_WORDS]
    return f"words: {phrase(' '.join(words))}"


def _any_word_of(query: str, *, unfinished: bool) -> str:
    typed = words_of(query)
    words = content_words(query) or list(dict.fromkeys(typed))
    if len(words) > MAX_QUERY_WORDS:
        words = [*words[: MAX_QUERY_WORDS // 2], *words[-MAX_QUERY_WORDS // 2 :]]
    terms = [phrase(word) for word in words]
    if unfinished and typed and query[-1].isalnum():
        # The index holds stems, so "terminat" must also find what begins with "termin".
        terms += [f"{phrase(typed[-1][:length])}*" for length in (len(typed[-1]), max(5, len(typed[-1]) - 3))]
    if is_foreign(typed):
        # The stemmer knows only English, so in other languages a long word also matches with another ending.
        terms += [f"{phrase(word[:-2])}*" for word in words if len(word) >= MIN_INFLECTED and word.isalpha()]
    return " OR ".join(dict.fromkeys(terms))


def _match(db: sqlite3.Connection, rowid: int, file_of: Callable[[str], Path]) -> FoundPassage:
    name, version = db.execute(
        "SELECT name, version FROM documents WHERE id = ?", (rowid >> _POSITION_BITS,)
    ).fetchone()
    words, passage = db.execute("SELECT words, passage FROM passages WHERE rowid = ?", (rowid,)).fetchone()
    start, end, heading, location, recognised, text = json.loads(passage)
    text = text or words
    excerpt = excerpt_of(text[start - end :])  # without a table's header
    source = Source(
        document=name,
        place=place_of(heading, location),
        start=start,
        end=end,
        version=version,
        excerpt=excerpt,
        file=str(file_of(name)),
        recognised=recognised,
    )
    return FoundPassage(source, text, heading, location)


def _clause_word(number: Number) -> str:
    return "clause" + "x".join(map(str, number))


def _rowids(documents: Collection[int]) -> tuple[int, int]:
    """Return the range that holds all the passages of these documents."""
    return min(documents) << _POSITION_BITS, ((max(documents) + 1) << _POSITION_BITS) - 1


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
