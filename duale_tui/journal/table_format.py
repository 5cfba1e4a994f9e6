"""The tables' part of format 3, and the way there from format 2. `tables/store.py` reads and writes these rows."""

import json
import os
import sqlite3

CREATE = """
    DROP TRIGGER cell_forgotten;
    DROP TABLE table_runners;
    CREATE TEMP TABLE tables_2 AS SELECT * FROM tables;
    DROP TABLE tables;

    -- A path need not be UTF-8, so it is a BLOB, or is in JSON with escapes.
    CREATE TABLE tables (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL UNIQUE,
        definition TEXT NOT NULL,
        sources TEXT NOT NULL,
        started_at TEXT NOT NULL,
        revision INTEGER NOT NULL DEFAULT 0,
        layout INTEGER NOT NULL DEFAULT 0,  -- the revision at which rows or columns last came or went
        pause TEXT NOT NULL DEFAULT '',
        output_fault TEXT NOT NULL DEFAULT '',
        unread INTEGER NOT NULL DEFAULT 0,
        tally TEXT  -- how many cells had each status at some revision, for the list
    );
    CREATE TABLE table_columns (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        table_id INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE,
        definition TEXT NOT NULL
    );
    CREATE INDEX table_columns_by_table ON table_columns (table_id);
    CREATE TABLE table_rows (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        table_id INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE,
        path BLOB NOT NULL,
        files TEXT NOT NULL,
        is_gone INTEGER NOT NULL DEFAULT 0,
        revision INTEGER NOT NULL DEFAULT 0,
        UNIQUE (table_id, path)
    );
    CREATE INDEX table_rows_changed ON table_rows (table_id, revision);
    CREATE TABLE table_slots (
        table_id INTEGER NOT NULL,
        row_id INTEGER NOT NULL REFERENCES table_rows ON DELETE CASCADE,
        column_id INTEGER NOT NULL REFERENCES table_columns ON DELETE CASCADE,
        task_id TEXT REFERENCES tasks (task_id) ON DELETE SET NULL,
        earlier_task_id TEXT,
        is_wanted INTEGER NOT NULL DEFAULT 0,
        revision INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (row_id, column_id)
    );
    CREATE INDEX table_slots_changed ON table_slots (table_id, revision);
    CREATE INDEX table_slots_by_task ON table_slots (task_id);
    -- Forgetting a Task must not leave a copy of its answer.
    CREATE TABLE table_attempts (
        task_id TEXT PRIMARY KEY REFERENCES tasks (task_id) ON DELETE CASCADE,
        row_id INTEGER NOT NULL REFERENCES table_rows ON DELETE CASCADE,
        column_id INTEGER NOT NULL REFERENCES table_columns ON DELETE CASCADE,
        asked TEXT NOT NULL,
        result TEXT
    );
    CREATE INDEX table_attempts_by_row ON table_attempts (row_id);
    CREATE TABLE table_reviews (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        table_id INTEGER NOT NULL,
        row_id INTEGER NOT NULL REFERENCES table_rows ON DELETE CASCADE,
        column_id INTEGER NOT NULL REFERENCES table_columns ON DELETE CASCADE,
        part TEXT NOT NULL,
        review TEXT NOT NULL,
        revision INTEGER NOT NULL
    );
    CREATE INDEX table_reviews_changed ON table_reviews (table_id, revision);
    CREATE INDEX table_reviews_by_row ON table_reviews (row_id);
    CREATE TABLE table_feeders (
        table_id INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE,
        owner_id TEXT NOT NULL,
        why_waiting TEXT NOT NULL,
        PRIMARY KEY (table_id, owner_id)
    );
    CREATE TABLE table_exports (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        table_id INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE,
        path BLOB NOT NULL,
        digest TEXT NOT NULL,
        baseline TEXT NOT NULL,
        UNIQUE (table_id, path, digest)
    );

    -- A cell's status is its Task's, whichever process or command moves that Task on.
    CREATE TRIGGER cell_task_changed AFTER UPDATE OF accepted, ending ON tasks
    WHEN new.table_id IS NOT NULL AND (new.accepted != old.accepted OR new.ending IS NOT old.ending) BEGIN
        UPDATE tables SET revision = revision + 1 WHERE id = new.table_id;
        UPDATE table_slots SET revision = (SELECT revision FROM tables WHERE id = new.table_id)
            WHERE task_id = new.task_id;
        UPDATE table_attempts SET result = NULL WHERE task_id = new.task_id;
    END;
    CREATE TRIGGER cell_task_forgotten AFTER DELETE ON tasks WHEN old.table_id IS NOT NULL BEGIN
        UPDATE tables SET revision = revision + 1, layout = revision + 1 WHERE id = old.table_id;
    END
"""


def convert(db: sqlite3.Connection) -> None:
    """Each cell becomes an attempt with no result, which is worked out from its Task when the table is next opened."""
    for table in db.execute("SELECT * FROM tables_2").fetchall():
        old = json.loads(table["definition"])
        definition = {key: old[key] for key in ("origin", "deadline", "is_named") if key in old}
        sources = [os.fsdecode(table["paths"]).split("\0"), old.get("outputs", [])]
        db.execute(
            "INSERT INTO tables (id, name, started_at, pause, unread, definition, sources)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            [
                *(table[key] for key in ("id", "name", "started_at", "pause", "unread")),
                *map(json.dumps, (definition, sources)),
            ],
        )
        columns = {}
        for question in old["questions"]:
            column = json.dumps({"name": question, "question": question, "answer_schema": old.get("answer_schema")})
            added = db.execute("INSERT INTO table_columns VALUES (NULL, ?, ?)", (table["id"], column))
            columns[question] = added.lastrowid
        for document in db.execute("SELECT * FROM table_documents WHERE table_id = ?", [table["id"]]).fetchall():
            _convert_row(db, document, columns)
    for name in ("tables_2", "table_cells", "table_documents"):
        db.execute(f"DROP TABLE {name}")


def _convert_row(db: sqlite3.Connection, document: sqlite3.Row, columns: dict[str, int | None]) -> None:
    table_id, path, stamp, digest = document
    query = (
        "SELECT *, task_id IN (SELECT task_id FROM tasks) AS has_task FROM table_cells WHERE table_id = ? AND path = ?"
    )
    cells = [cell for cell in db.execute(query, (table_id, path)) if cell["question"] in columns]
    fault = next((cell["text"] for cell in cells if cell["status"] == "cannot be read" and not cell["has_task"]), "")
    files = json.dumps([[os.fsdecode(path), stamp, digest, fault]])
    row_id = db.execute(
        "INSERT INTO table_rows (table_id, path, files) VALUES (?, ?, ?)", (table_id, path, files)
    ).lastrowid
    for cell in cells:
        if cell["has_task"]:
            place = cell["task_id"], row_id, columns[cell["question"]]
            db.execute(
                "INSERT INTO table_attempts VALUES (?, ?, ?, ?, NULL)", (*place, json.dumps({"digests": [digest]}))
            )
            db.execute(
                "INSERT INTO table_slots (task_id, row_id, column_id, table_id) VALUES (?, ?, ?, ?)", (*place, table_id)
            )
