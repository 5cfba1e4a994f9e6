"""Full-text search. It matches words and ignores punctuation, so that no input is a syntax error."""

import json
import re
import sqlite3
import unicodedata
from typing import NamedTuple

from duale_tui.journal.entries import Entry, TaskMatch, id_range, read_checked, select_entries
from duale_tui.storage.database import Database
from duale_tui.text.cleaning import clean
from duale_tui.text.words import UNSPACED, phrase, spaced

MAX_QUERY_WORDS = 64
EXCERPT_WORDS = 12

# Indexed text holds no control characters, so these two can mark a match in it.
_OPEN, _CLOSE = "\x02", "\x03"
# A shorter start of a Task ID would too often be a word as well, such as "face".
_ID_PREFIX = "[a-zA-Z0-9_-]{6,128}"


class Search:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def matches(self, query: str, limit: int, *, unfinished: bool = False) -> list[TaskMatch]:
        """Find Tasks by ID, or by words of a name, instruction or answer. An `unfinished` last word is a prefix."""
        return await read_checked(self._database, lambda db: _matches(db, query, limit, unfinished=unfinished))

    async def entries(self, query: str, *, whole: bool = False) -> list[Entry]:
        """Return every Task that `matches` would, without the excerpts."""
        return await read_checked(self._database, lambda db: _all_entries(db, query, whole=whole))


def index_task(db: sqlite3.Connection, number: int, *, asked: str | None = None, answer: str | None = None) -> None:
    """Make a Task findable by what it was asked or by its answer. The one that is None stays as it is."""
    earlier = db.execute("SELECT instruction, answer FROM words WHERE rowid = ?", (number,)).fetchone()
    old_asked, old_answer = earlier or ("", "")
    texts = old_asked if asked is None else _indexed(asked), old_answer if answer is None else _indexed(answer)
    if earlier:
        unindex_task(db, number)
    for index in ("words", "stems"):
        db.execute(f"INSERT INTO {index} (rowid, instruction, answer) VALUES (?, ?, ?)", (number, *texts))


def unindex_task(db: sqlite3.Connection, number: int) -> None:
    for index in ("stems", "words"):  # in this order, because `stems` reads the text to remove from `words`
        db.execute(f"DELETE FROM {index} WHERE rowid = ?", (number,))


def purge_index(db: sqlite3.Connection) -> None:
    """FTS5 keeps the words of deleted rows until its index is merged."""
    for index in ("words", "stems"):
        db.execute(f"INSERT INTO {index} ({index}) VALUES ('optimize')")


def _matches(db: sqlite3.Connection, query: str, limit: int, *, unfinished: bool) -> list[TaskMatch]:
    """Return the Tasks whose ID starts with `query`, then those that have every word of it, each newest first."""
    by_id = [TaskMatch(entry, entry.task_id, ((0, len(query.strip())),)) for entry in _by_id(db, query, limit)]
    listed = {match.entry.number for match in by_id}
    by_words = _by_words(db, _lookups(query, unfinished), limit)
    return (by_id + [match for match in by_words if match.entry.number not in listed])[:limit]


def _all_entries(db: sqlite3.Connection, query: str, *, whole: bool) -> list[Entry]:
    by_id = _by_id(db, query, -1, whole)
    listed = {entry.number for entry in by_id}
    by_words = _newest(db, _lookups(query, unfinished=False), -1, whole)
    return by_id + [entry for entry in by_words if entry.number not in listed]


def _by_id(db: sqlite3.Connection, query: str, limit: int, whole: bool = False) -> list[Entry]:
    prefix = query.strip()
    if not re.fullmatch(_ID_PREFIX, prefix):
        return []
    clause = "WHERE task_id BETWEEN ? AND ? ORDER BY number DESC LIMIT ?"
    return select_entries(db, clause, *id_range(prefix), limit, whole=whole)


class _Lookup(NamedTuple):
    """A search of one index. `clause` is all that follows the columns of a SELECT, and `values` its parameters."""

    clause: str
    values: tuple[str, ...]
    index_name: str


def _lookups(query: str, unfinished: bool) -> list[_Lookup]:
    def lookup(index: str, expression: str, condition: str = "", *values: str) -> _Lookup:
        return _Lookup(f"FROM {index} WHERE {index} MATCH ? {condition}", (expression, *values), index)

    phrases = _phrases(query)
    if not phrases:
        return []
    by_stem = lookup("stems", " ".join(phrases))
    *finished, last = phrases
    if not unfinished:
        return [by_stem]
    if not finished:
        return [lookup("words", f"{last}*"), by_stem]
    # The plus keeps SQLite from running the prefix query once for each row of the other.
    has_the_rest = "AND +rowid IN (SELECT rowid FROM stems WHERE stems MATCH ?)"
    return [lookup("words", f"{last}*", has_the_rest, " ".join(finished)), by_stem]


def _by_words(db: sqlite3.Connection, lookups: list[_Lookup], limit: int) -> list[TaskMatch]:
    entries = _newest(db, lookups, limit)
    numbers = json.dumps([entry.number for entry in entries])
    excerpts: dict[int, str] = {}
    for clause, values, index in lookups:
        snippet = f"snippet({index}, -1, '{_OPEN}', '{_CLOSE}', '…', {EXCERPT_WORDS})"
        among = "AND +rowid IN (SELECT value FROM json_each(?))"
        excerpts.update(db.execute(f"SELECT rowid, {snippet} {clause} {among}", (*values, numbers)))
    return [TaskMatch(entry, *_unmarked(excerpts[entry.number])) for entry in entries]


def _newest(db: sqlite3.Connection, lookups: list[_Lookup], limit: int, whole: bool = False) -> list[Entry]:
    """A table may have thousands of cells with the same words, so it gives only its newest, and those starred."""
    matching = " UNION ALL ".join(f"SELECT rowid {lookup.clause}" for lookup in lookups)
    clause = f"""WHERE number IN (
        SELECT max(number) FROM tasks WHERE number IN ({matching})
        GROUP BY table_id, iif(table_id IS NULL OR starred, number, NULL)
    ) ORDER BY number DESC LIMIT ?"""
    values = [value for lookup in lookups for value in lookup.values]
    return select_entries(db, clause, *values, limit, whole=whole)


def _phrases(query: str) -> list[str]:
    letters = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in _composed(query))
    return [phrase(word) for word in letters.split() if any(map(str.isalnum, word))][:MAX_QUERY_WORDS]


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _indexed(text: str) -> str:
    return spaced(_composed(clean(text)))


def _unmarked(snippet: str) -> tuple[str, tuple[tuple[int, int], ...]]:
    """Return a snippet as one line, with the start and end of each match in it."""
    line = " ".join(re.sub(f" ?({_OPEN}?[{UNSPACED}]{_CLOSE}?) ?", r"\1", snippet).split())
    text, marks = "", []
    for position, part in enumerate(re.split(f"[{_OPEN}{_CLOSE}]", line)):
        if position % 2:
            marks.append((len(text), len(text) + len(part)))
        text += part
    return text, tuple(marks)
