"""What holds for the data folder as a whole: its three stores are upgraded together, and what it keeps expires."""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, closing, suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from duale_tui.sdk.errors import StorageError
from duale_tui.storage.database import Database, Migration, open_database, storage_faults
from duale_tui.storage.owners import is_alive

JOURNAL = "journal.db"
HARNESS = "harness.db"
TOOL_CALLS = "tool-calls.db"

RETENTION = timedelta(days=30)
"""How long the folder keeps all but the journal: the history of Tasks, the results of Tools, and the logs."""
REMOVAL_DELAY = timedelta(days=1)
"""How long what has expired may wait to be erased."""
SWEEP_SECONDS = 600.0
"""How often a process that stays open looks for what has expired."""

_UNFINISHED_WORK = (
    *((name, "SELECT owner_id, work FROM unfinished_work") for name in (JOURNAL, HARNESS, TOOL_CALLS)),
    # Formats 1 and 2 have no such view.
    (JOURNAL, "SELECT owner_id, 'Task ' || task_id FROM tasks WHERE ending IS NULL AND owner_id IS NOT NULL"),
    (JOURNAL, "SELECT owner_id, 'the table ' || name FROM table_runners JOIN tables ON id = table_id"),
    (HARNESS, "SELECT owner_id, 'Task ' || task_id FROM tasks WHERE outcome_position IS NULL AND NOT expired"),
    (TOOL_CALLS, "SELECT owner_id, 'a Tool Call of Task ' || task_id FROM calls WHERE result IS NULL"),
)
"""How to ask a store who is at work, and on what. Each keeps its own view true, so a new format adds nothing here."""
_OVERDUE = (
    (HARNESS, "SELECT 1 FROM tasks WHERE NOT expired AND submitted_at < ? LIMIT 1"),
    (TOOL_CALLS, "SELECT 1 FROM calls WHERE CAST(strftime('%s', due) AS REAL) < ? LIMIT 1"),
)
_LOG_ENTRY = re.compile(rb"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", re.MULTILINE)
"""An entry starts with the local time, and runs to the next that does."""


class UpgradeBlockedError(StorageError):
    """An older duale-tui is at work in the data folder, and could not write to an upgraded file."""


def open_task_store(
    data_dir: Path | None, name: str, migrations: Sequence[Migration]
) -> AbstractAsyncContextManager[Database]:
    """Open one of the three stores, or one in memory if there is no data folder. They share one format number."""
    if data_dir is None:
        return open_database(None, migrations)
    return open_database(data_dir / name, migrations, partial(_check_upgrade, data_dir, len(migrations)))


def _check_upgrade(data_dir: Path, newest: int) -> None:
    """A Task uses all three stores, and may so far be in only one. So work in any holds up the upgrade of each."""
    for name, query in _UNFINISHED_WORK:
        if peek(data_dir / name, "PRAGMA user_version") == [(newest,)]:
            continue
        for owner_id, work in peek(data_dir / name, query):
            if is_alive(data_dir, owner_id):
                raise UpgradeBlockedError(
                    f"Cannot upgrade {data_dir} yet: an older duale-tui is still at work on {work}, and could not "
                    "record the rest. Let its Tasks end or quit it, then try again."
                )


def has_overdue_records(data_dir: Path, now: datetime) -> bool:
    """Whether a backend has anything to erase. It does that as it closes, but is slow to open."""
    limit = (now - RETENTION - REMOVAL_DELAY).timestamp()
    return any(peek(data_dir / name, query, limit) for name, query in _OVERDUE)


def peek(path: Path, query: str, *parameters: object) -> list[Any]:
    """Read a store without migrating it. One that is missing or damaged, or lacks the table, has no rows."""
    address = f"{path.absolute().as_uri()}?mode=rw"
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(address, uri=True)) as db:
        return db.execute(query, parameters).fetchall()
    return []


def erase_logs(data_dir: Path) -> None:
    """Empty every log. An error's message may quote any Task, and nothing says which."""
    with storage_faults(data_dir):
        for log in _logs(data_dir):
            os.truncate(log, 0)  # and not removed, as a running process may have it open


def expire_logs(data_dir: Path, now: datetime) -> None:
    """Erase what was logged longer ago than `RETENTION`, as far as the folder can be written."""
    oldest_kept = now - RETENTION
    for log in _logs(data_dir):
        with suppress(OSError):
            _drop_entries_before(log, oldest_kept)


def _logs(data_dir: Path) -> Iterator[Path]:
    for pattern in ("duale-tui.log*", "mcp-*.log"):
        yield from (log for log in data_dir.glob(pattern) if log.is_file() and not log.is_symlink())


def _drop_entries_before(log: Path, instant: datetime) -> None:
    text = log.read_bytes()
    local_time = f"{instant.astimezone():%Y-%m-%d %H:%M:%S}".encode()
    first_kept = next((entry.start() for entry in _LOG_ENTRY.finditer(text) if entry[0] >= local_time), len(text))
    if first_kept > 0:
        log.write_bytes(text[first_kept:])
