"""fixtures/format-1.db is never regenerated, and format-1.json is what it holds."""

import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from duale_tui.exports.record import as_json
from duale_tui.journal.journal import open_journal
from duale_tui.journal.schema import MIGRATIONS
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
        tasks = [await journal.load(entry.task_id) for entry in reversed(await journal.newest())]
        for now, then in zip(json.loads(as_json(tasks))["tasks"], expected, strict=True):
            assert {name: now[name] for name in then} == then
        (running,) = await journal.not_ended()
        state = (await journal.load(running.task_id)).state
        assert (state.cursor, state.stop_reason) == ("2", "Too slow")
        assert [match.entry.task_id for match in await journal.search("preavis")] == ["completed-1"]
        assert json.loads((await journal.take_drafts())[0])["text"] == "An unsent draft"
        await record(journal, "One more", completed(), parent_task_id="completed-1")
        assert len(await journal.chains_of(["completed-1"])) == 4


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
    monkeypatch.setattr("duale_tui.journal.journal.MIGRATIONS", [MIGRATIONS[0], "DELETE FROM events; DROP TABLE lost"])
    with pytest.raises(sqlite3.OperationalError, match="no such table"):
        async with open_journal(old_folder):
            pass
    assert (old_folder / "journal.db").read_bytes() == before
