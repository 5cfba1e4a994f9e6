"""The journal's stored format. Add a migration for each change, and never edit a released one."""

MIGRATIONS = [
    """
    CREATE TABLE tasks (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        task_id TEXT NOT NULL UNIQUE,
        parent_task_id TEXT,
        chain_id TEXT NOT NULL,
        origin TEXT NOT NULL,
        submitted_at TEXT NOT NULL,
        owner_id TEXT,
        accepted INTEGER NOT NULL DEFAULT 0,
        answer_format TEXT,
        ending TEXT CHECK (ending IN ('completed', 'failed', 'stopped', 'not_sent')),
        unread INTEGER NOT NULL DEFAULT 0,
        instruction TEXT NOT NULL
    );
    CREATE INDEX tasks_by_chain ON tasks (chain_id);
    CREATE INDEX tasks_not_ended ON tasks (number) WHERE ending IS NULL;

    CREATE TABLE requests (
        task INTEGER PRIMARY KEY REFERENCES tasks ON DELETE CASCADE,
        request TEXT NOT NULL,
        files TEXT NOT NULL
    );

    CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
        cursor TEXT,
        writer_id TEXT,
        received_at TEXT NOT NULL,
        type TEXT NOT NULL,
        data TEXT NOT NULL,
        UNIQUE (task, cursor)
    );
    CREATE INDEX events_observed ON events (id) WHERE cursor IS NULL;
    -- What two watchers can both see without a cursor. The other local events are acts, and can be repeated.
    CREATE UNIQUE INDEX events_seen_once ON events (task, data) WHERE cursor IS NULL
        AND type NOT IN ('task.queued', 'task.sending', 'task.not_sent', 'stop.requested', 'stop.undelivered');

    -- Short prefixes have their own index, as each begins too many words to merge while someone types.
    CREATE VIRTUAL TABLE words USING fts5 (
        instruction, answer, tokenize = 'unicode61 remove_diacritics 2', prefix = '1 2'
    );

    CREATE TABLE preferences (name TEXT PRIMARY KEY, value TEXT NOT NULL)
    """
]
