"""The store's format. Times are seconds since the epoch."""

from duale_tui.storage.database import Migration

FILE_NAME = "harness.db"

_FORMAT_3: Migration = []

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
