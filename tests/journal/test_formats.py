"""fixtures/format-1.db is never regenerated, and format-1.json is what it holds."""

import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from duale_tui.exports.record import as_json
from duale_tui.journal.journal import open_journal
from duale_tui.journal.schema import MIGRATIONS
from duale_tui.sdk.errors import StorageError
from duale_tui.storage.database import open_database
from duale_tui.storage.owners import hold_owner_lock
from tests.journal.records import completed, query, record

FIXTURES = Path(__file__).parent / "fixtures"
REBUILD = """
    CREATE TABLE rebuilt (number INTEGER PRIMARY KEY AUTOINCREMENT, task_id, colour);
    INSERT INTO rebuilt SELECT number, task_id, 'red' FROM tasks;
    DROP TABLE tasks;
    ALTER TABLE rebuilt RENAME TO tasks
"""


@pytest.fixture
def old_folder(tmp_path):
    shutil.copy(FIXTURES / "format-1.db", tmp_path / "journal.db")
    return tmp_path


async def test_a_journal_of_format_1_opens_whole(old_folder):
    expected = json.loads((FIXTURES / "format-1.json").read_text(encoding="utf-8"))["tasks"]
    async with open_journal(old_folder) as journal:
        await journal.check()
        tasks = [await journal.tasks.load(entry.task_id) for entry in reversed(await journal.tasks.newest())]
        for now, then in zip(json.loads(as_json(tasks, prices=lambda origin: None))["tasks"], expected, strict=True):
            assert {name: now[name] for name in then} == then
        (running,) = await journal.tasks.not_ended()
        state = (await journal.tasks.load(running.task_id)).state
        assert (state.cursor, state.stop_reason) == ("2", "Too slow")
        assert [match.entry.task_id for match in await journal.search.matches("preavis", 200)] == ["completed-1"]
        assert json.loads((await journal.preferences.take_drafts())[0])["text"] == "An unsent draft"
        await record(journal, "One more", completed(), parent_task_id="completed-1")
        assert len(await journal.tasks.chains_of(["completed-1"])) == 4


async def test_a_migration_runs_once_and_keeps_the_rows_that_refer_to_a_rebuilt_table(old_folder, monkeypatch):
    events = query(old_folder, "SELECT * FROM events")
    monkeypatch.setattr("duale_tui.journal.journal.MIGRATIONS", [MIGRATIONS[0], REBUILD])
    for _ in range(2):
        async with open_journal(old_folder):
            assert query(old_folder, "PRAGMA user_version") == [(2,)]
    assert query(old_folder, "SELECT DISTINCT colour FROM tasks") == [("red",)]
    assert query(old_folder, "SELECT * FROM events") == events


async def test_a_migration_that_fails_half_way_changes_nothing(old_folder, monkeypatch):
    before = (old_folder / "journal.db").read_bytes()
    monkeypatch.setattr("duale_tui.journal.journal.MIGRATIONS", [*MIGRATIONS, "DELETE FROM events; DROP TABLE lost"])
    with pytest.raises(sqlite3.OperationalError, match="no such table"):
        async with open_journal(old_folder):
            pass
    assert (old_folder / "journal.db").read_bytes() == before


async def test_a_long_preview_of_format_1_is_packed_and_old_words_are_found_by_stem(old_folder):
    words = [f"{number:04} " for number in range(3000)]
    ((number,),) = query(old_folder, "SELECT number FROM tasks WHERE ending IS NULL")
    query(
        old_folder,
        "INSERT INTO events (task, cursor, received_at, type, data) SELECT ?, 'late-' || key, '2030-01-07T09:00:00Z',"
        " 'content.delta', json_object('type', 'content.delta', 'delta', value, 'generation', 9, 'sequence', key)"
        " FROM json_each(?)",
        number,
        json.dumps(words),
    )
    async with open_journal(old_folder) as journal:
        (running,) = await journal.tasks.not_ended()
        state = (await journal.tasks.load(running.task_id)).state
        assert [match.entry.task_id for match in await journal.search.matches("preavi", 200)] == ["completed-1"]
    assert (state.preview.text, state.cursor) == ("".join(words), "late-2999")
    assert query(old_folder, "SELECT count(*) FROM events WHERE task = ?", number)[0][0] < 20


async def test_a_process_that_has_format_1_open_can_change_nothing_once_it_is_migrated(old_folder):
    async with open_database(old_folder / "journal.db", MIGRATIONS[:1]) as old, open_journal(old_folder) as journal:
        before = await journal.tasks.newest()
        with pytest.raises(StorageError, match=f"has format {len(MIGRATIONS)}"):
            await old.write(lambda db: db.execute("DELETE FROM tasks"))
        await journal.check()
        assert await journal.tasks.newest() == before


async def test_a_journal_is_not_upgraded_under_a_task_that_an_older_version_is_running(old_folder):
    with hold_owner_lock(old_folder) as older:
        query(old_folder, "UPDATE tasks SET owner_id = ? WHERE ending IS NULL", older.name)
        with pytest.raises(StorageError, match="an older duale-tui is still at work"):
            async with open_journal(old_folder):
                pass
        assert query(old_folder, "PRAGMA user_version") == [(1,)]
        query(old_folder, "UPDATE tasks SET ending = 'completed' WHERE ending IS NULL")
        async with open_journal(old_folder):
            assert query(old_folder, "PRAGMA user_version") == [(len(MIGRATIONS),)]
