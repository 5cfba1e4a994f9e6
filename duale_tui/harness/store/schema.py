"""The store's format. Times are seconds since the epoch."""

import json
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection

from duale_tui.harness.store.recall import server_of
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.replies import read_reply
from duale_tui.storage.database import Migration
from duale_tui.storage.folder import JOURNAL, peek
from duale_tui.text.words import spaced


def _pack_deltas(db: Connection) -> None:
    """In format 2, a row of several deltas held the first as its event, and the text of the others in `more`."""
    rows = db.execute("SELECT task_id, position, event, more FROM events WHERE more IS NOT NULL").fetchall()
    for task_id, position, event, more in rows:
        with suppress(ValueError, KeyError, TypeError):  # a damaged row must not keep the store from opening
            first = json.loads(event)
            run = first["sequence"], [first["delta"], *json.loads(more)]
            packed = json.dumps({"type": first["type"], "generation": first["generation"], "runs": [run]})
            db.execute("UPDATE events SET event = ? WHERE task_id = ? AND position = ?", (packed, task_id, position))


def _space_recall(db: Connection) -> None:
    """In format 2, a whole run of Chinese or Japanese was indexed as one word."""
    for number, *texts in db.execute("SELECT rowid, instruction, answer FROM recall").fetchall():
        indexed = [spaced(text) for text in texts]
        if indexed != texts:
            db.execute("UPDATE recall SET instruction = ?, answer = ? WHERE rowid = ?", (*indexed, number))


def _split_replies(db: Connection) -> None:
    """In format 2, a reply's instruction held the answer that it replied to."""
    for row_id, stored in db.execute("SELECT rowid, entry FROM history WHERE position = 0").fetchall():
        with suppress(ValueError, KeyError, TypeError):  # a damaged entry stays as it is
            entry = json.loads(stored)
            entry["text"], entry["replies_to"] = read_reply(entry["text"])
            db.execute("UPDATE history SET entry = ? WHERE rowid = ?", (json.dumps(entry, ensure_ascii=False), row_id))


def _note_servers(db: Connection) -> None:
    """In format 2, only the journal knew on which server a Task ran."""
    own_file = db.execute("PRAGMA database_list").fetchone()[2]
    recorded = peek(Path(own_file).with_name(JOURNAL), "SELECT task_id, origin FROM tasks") if own_file else []
    for task_id, origin in recorded:
        with suppress(ValueError):  # a damaged origin names no server
            server = server_of(Origin.model_validate_json(origin))
            db.execute("UPDATE tasks SET server = ? WHERE task_id = ?", (server, task_id))


_FORMAT_3: Migration = [
    _split_replies,
    _pack_deltas,
    _space_recall,
    """
    ALTER TABLE events RENAME TO old_events;
    CREATE TABLE events (
        task_id TEXT NOT NULL, position INTEGER NOT NULL, event TEXT NOT NULL, PRIMARY KEY (task_id, position)
    ) WITHOUT ROWID;
    INSERT INTO events SELECT task_id, position, event FROM old_events;
    DROP TABLE old_events
    """,
    """
    -- The model's server. NULL is the mock's, which sends nothing anywhere, and so also stands for an unknown one.
    ALTER TABLE tasks ADD COLUMN server TEXT;
    CREATE TABLE texts (digest TEXT PRIMARY KEY, text TEXT NOT NULL);
    CREATE TABLE text_uses (
        task_id TEXT NOT NULL, held_by TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (task_id, held_by, digest)
    ) WITHOUT ROWID
    """,
    _note_servers,
    """
    CREATE VIEW unfinished_work (owner_id, work) AS
        SELECT owner_id, 'Task ' || task_id FROM tasks WHERE outcome_position IS NULL AND NOT expired
    """,
]

MIGRATIONS: list[Migration] = [
    """
    CREATE TABLE tasks (
        number INTEGER PRIMARY KEY,
        task_id TEXT NOT NULL UNIQUE,
        identity TEXT NOT NULL,
        owner_id TEXT NOT NULL,
        submitted_at REAL NOT NULL,
        answer_due REAL NOT NULL,
        chain_started_at REAL NOT NULL,
        parent_task_id TEXT,
        inherited INTEGER,          -- how many of the parent's history entries it shares; NULL until it has started
        usable INTEGER NOT NULL DEFAULT 0,
        outcome_position INTEGER,
        expired INTEGER NOT NULL DEFAULT 0,  -- then only this row is left, to tell an old parent from an unknown one
        answer_style TEXT
    );
    CREATE INDEX retained_tasks ON tasks (submitted_at) WHERE NOT expired;
    CREATE TABLE events (
        task_id TEXT NOT NULL, position INTEGER NOT NULL, event TEXT NOT NULL, PRIMARY KEY (task_id, position)
    ) WITHOUT ROWID;
    CREATE TABLE history (
        task_id TEXT NOT NULL, position INTEGER NOT NULL, call_id TEXT, entry TEXT NOT NULL,
        PRIMARY KEY (task_id, position)
    );
    CREATE TABLE stops (
        task_id TEXT NOT NULL, identity TEXT NOT NULL, reason TEXT NOT NULL, received_at REAL NOT NULL,
        PRIMARY KEY (task_id, identity)
    );
    CREATE TABLE tool_results (
        task_id TEXT NOT NULL, call_id TEXT NOT NULL, result TEXT NOT NULL, PRIMARY KEY (task_id, call_id)
    );
    CREATE TABLE uploads (task_id TEXT PRIMARY KEY, uploaded_at REAL NOT NULL);
    -- A row's rowid is its Task's number.
    CREATE VIRTUAL TABLE recall USING fts5(instruction, answer, tokenize = 'porter unicode61 remove_diacritics 2')
    """,
    """
    ALTER TABLE events ADD COLUMN more TEXT;
    CREATE INDEX branches ON tasks (parent_task_id) WHERE parent_task_id IS NOT NULL;
    CREATE TABLE exchanges (
        task_id TEXT NOT NULL, turn_id TEXT NOT NULL, ranges TEXT NOT NULL, reply TEXT NOT NULL,
        PRIMARY KEY (task_id, turn_id)
    );
    CREATE TABLE parts (
        task_id TEXT NOT NULL, number INTEGER NOT NULL, digest BLOB NOT NULL, part TEXT NOT NULL,
        PRIMARY KEY (task_id, number)
    )
    """,
    _FORMAT_3,
]
