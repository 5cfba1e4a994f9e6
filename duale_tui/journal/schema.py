"""The journal's stored format. Add a migration for each change, and never edit a released one."""

import json
from contextlib import suppress
from sqlite3 import Connection

from duale_tui.journal import table_format
from duale_tui.journal.events import pack_all
from duale_tui.sdk.replies import read_reply
from duale_tui.storage.database import Migration


def _split_replies(db: Connection) -> None:
    """In format 2, a reply's instruction held the answer that it replied to."""
    rows = db.execute("SELECT task, request FROM requests JOIN tasks ON task = number WHERE is_reply").fetchall()
    for number, stored in rows:
        with suppress(ValueError, KeyError, TypeError):  # a damaged request stays as it is
            request = json.loads(stored)
            request["instruction"], request["replies_to"] = read_reply(request["instruction"])
            db.execute(
                "UPDATE requests SET request = ? WHERE task = ?", (json.dumps(request, ensure_ascii=False), number)
            )


_FORMAT_3: Migration = [
    _split_replies,
    """
    -- The names of the SDK Tools that it was given. Of an earlier Task, only those that it called are known.
    ALTER TABLE requests ADD COLUMN tools TEXT NOT NULL DEFAULT '[]';
    UPDATE requests SET tools = (
        SELECT json_group_array(DISTINCT json_extract(data, '$.name')) FROM events
        WHERE events.task = requests.task AND type = 'tool.use'
            AND iif(json_valid(data), json_extract(data, '$.deadline_at') IS NOT NULL, FALSE)
    )
    """,
    """
    ALTER TABLE approvals ADD COLUMN provider TEXT NOT NULL DEFAULT '';
    ALTER TABLE approvals ADD COLUMN defaults TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE approvals ADD COLUMN reason TEXT NOT NULL DEFAULT '';
    -- One with no Task is for all of them.
    CREATE TABLE standing_approvals (
        provider TEXT NOT NULL,
        name TEXT NOT NULL,
        task_id TEXT REFERENCES tasks (task_id) ON DELETE CASCADE
    );
    CREATE TABLE attended_processes (owner_id TEXT PRIMARY KEY)
    """,
    table_format.CREATE,
    table_format.convert,
    """
    CREATE VIEW unfinished_work (owner_id, work) AS
        SELECT owner_id, 'Task ' || task_id FROM tasks WHERE ending IS NULL AND owner_id IS NOT NULL
        UNION ALL SELECT owner_id, 'the table ' || name FROM table_feeders JOIN tables ON id = table_id
    """,
]

MIGRATIONS: list[Migration] = [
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
    """,
    (
        """
        -- For a reply, `instruction` holds the user's own words, and `requests` what was sent.
        ALTER TABLE tasks ADD COLUMN is_reply INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE tasks ADD COLUMN name TEXT;
        ALTER TABLE tasks ADD COLUMN starred INTEGER NOT NULL DEFAULT 0;
        -- The value of the counter 'edits' when it was last renamed, starred or read, for other processes to find.
        ALTER TABLE tasks ADD COLUMN edit INTEGER;
        -- The table whose cell it answers. Such a Task is no row of the Task list.
        ALTER TABLE tasks ADD COLUMN table_id INTEGER;
        CREATE INDEX tasks_edited ON tasks (edit) WHERE edit IS NOT NULL;
        CREATE INDEX tasks_by_table ON tasks (table_id);

        ALTER TABLE requests ADD COLUMN descriptions TEXT NOT NULL DEFAULT '{}';
        ALTER TABLE requests ADD COLUMN deadline_after_queue INTEGER NOT NULL DEFAULT 0;

        -- The text of `words`, indexed by stem. `words` stays, since half a typed word has no stem.
        CREATE VIRTUAL TABLE stems USING fts5 (
            instruction, answer, content = 'words', tokenize = 'porter unicode61 remove_diacritics 2'
        );
        INSERT INTO stems (rowid, instruction, answer) SELECT rowid, instruction, answer FROM words;

        CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
        INSERT INTO counters VALUES ('edits', 0), ('erasures', 0);

        -- The unsent drafts of each window, as a JSON array.
        CREATE TABLE drafts (id INTEGER PRIMARY KEY AUTOINCREMENT, owner_id TEXT UNIQUE, texts TEXT NOT NULL);
        INSERT INTO drafts (texts) SELECT json_array(value) FROM preferences
            WHERE name = 'draft' AND iif(json_valid(value), json_extract(value, '$.text') != '', 0);
        DELETE FROM preferences WHERE name IN ('draft', 'erasures');

        CREATE TABLE approvals (
            task_id TEXT NOT NULL REFERENCES tasks (task_id) ON DELETE CASCADE,
            tool_call_id TEXT NOT NULL,
            owner_id TEXT NOT NULL,
            name TEXT NOT NULL,
            arguments TEXT NOT NULL,
            due TEXT NOT NULL,
            approved INTEGER,
            PRIMARY KEY (task_id, tool_call_id)
        );

        CREATE TABLE background_processes (owner_id TEXT PRIMARY KEY, pid INTEGER NOT NULL, since TEXT NOT NULL);

        -- Paths are bytes, since a file's name need not be UTF-8. `paths` holds several, with a NUL between them.
        CREATE TABLE tables (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE,
            definition TEXT NOT NULL,
            paths BLOB NOT NULL,
            started_at TEXT NOT NULL,
            revision INTEGER NOT NULL DEFAULT 0,
            layout INTEGER NOT NULL DEFAULT 0,
            stops INTEGER NOT NULL DEFAULT 0,
            pause TEXT NOT NULL DEFAULT '',
            unread INTEGER NOT NULL DEFAULT 0
        );
        CREATE TABLE table_documents (
            table_id INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE,
            path BLOB NOT NULL,
            stamp TEXT NOT NULL,
            digest TEXT NOT NULL,
            PRIMARY KEY (table_id, path)
        );
        CREATE TABLE table_cells (
            table_id INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE,
            path BLOB NOT NULL,
            question TEXT NOT NULL,
            status TEXT NOT NULL,
            text TEXT NOT NULL,
            note TEXT NOT NULL,
            task_id TEXT,
            has_unknown_call INTEGER NOT NULL,
            owner_id TEXT,
            revision INTEGER NOT NULL,
            PRIMARY KEY (table_id, path, question)
        );
        CREATE INDEX table_cells_changed ON table_cells (table_id, revision);
        CREATE INDEX table_cells_by_task ON table_cells (task_id);
        CREATE TABLE table_runners (
            table_id INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE,
            owner_id TEXT NOT NULL,
            PRIMARY KEY (table_id, owner_id)
        );
        -- Forgetting a cell's Task must not leave a copy of its answer.
        CREATE TRIGGER cell_forgotten AFTER DELETE ON tasks WHEN old.table_id IS NOT NULL BEGIN
            DELETE FROM table_cells WHERE task_id = old.task_id;
            UPDATE tables SET revision = revision + 1, layout = revision + 1 WHERE id = old.table_id;
        END
        """,
        pack_all,
    ),
    _FORMAT_3,
]
