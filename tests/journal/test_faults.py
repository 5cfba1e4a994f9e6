import re
import sqlite3
from contextlib import closing

import anyio
import pytest

from duale_tui.journal.journal import open_journal
from duale_tui.sdk.errors import StorageError
from duale_tui.storage import database
from tests.clocks import eventually
from tests.journal.records import completed, note, query, record, task


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)
    monkeypatch.setattr("duale_tui.storage.writer.RETRY_SECONDS", 0.01)


def overwrite(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * 3000)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: overwrite(path, 0), "damaged, or not a database"),
        (lambda path: overwrite(path, 100), "it is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "it is damaged"),
        (lambda path: query(path.parent, "PRAGMA user_version = 99"), "has format 99.* upgrade duale-tui"),
        (lambda path: query(path.parent, "PRAGMA user_version = 0"), "another program's database"),
    ],
)
async def test_a_file_that_cannot_be_used_is_named_and_left_as_it_is(tmp_path, spoil, message):
    path = tmp_path / "journal.db"
    async with open_journal(tmp_path) as journal:
        await record(journal, "Write", completed())
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StorageError, match=f"{re.escape(str(path))}.*{message}"):
        async with open_journal(tmp_path) as journal:
            await journal.tasks.add(task())
    assert path.read_bytes() == before


async def test_a_journal_that_a_newer_version_migrates_meanwhile_is_written_no_more(journal, tmp_path):
    query(tmp_path, "PRAGMA user_version = 99")
    with pytest.raises(StorageError, match="has format 99"):
        await journal.tasks.add(task())
    assert query(tmp_path, "SELECT * FROM tasks") == []


async def test_a_locked_journal_can_be_read_and_takes_its_events_once_it_is_free(journal, tmp_path):
    state = await record(journal, "Write")
    with closing(sqlite3.connect(tmp_path / "journal.db")) as intruder:
        intruder.execute("BEGIN EXCLUSIVE")
        note(journal, state, completed())
        with pytest.raises(StorageError, match="another program has it locked"):
            await journal.events.flush()
        async with open_journal(tmp_path) as latecomer:
            assert (await latecomer.tasks.load(state.task_id)).entry.ending is None
    await eventually(lambda: journal.events.fault is None)
    assert (await journal.tasks.load(state.task_id)).state.answer == "Done."


async def test_outcomes_that_meet_a_locked_journal_wait_for_it_once_between_them(journal, tmp_path):
    state, attempts = await record(journal, "Write"), []
    journal.database._writing.db.set_trace_callback(attempts.append)

    async def finish():
        note(journal, state, completed())
        with pytest.raises(StorageError, match="locked"):
            await journal.events.flush()

    with closing(sqlite3.connect(tmp_path / "journal.db")) as intruder:
        intruder.execute("BEGIN EXCLUSIVE")
        async with anyio.create_task_group() as group:
            for _ in range(16):
                group.start_soon(finish)
        assert attempts.count("BEGIN IMMEDIATE") <= 2


async def test_a_full_disk_loses_nothing_once_there_is_room_again(journal):
    state, writer = await record(journal, "Write"), journal.database._writing.db
    writer.execute("PRAGMA max_page_count = 1").close()
    note(journal, state, completed("long " * 10_000))
    with pytest.raises(StorageError, match="the disk is full"):
        await journal.events.flush()
    await journal.database.read(lambda _: writer.execute("PRAGMA max_page_count = 100000").close())
    await eventually(lambda: journal.events.fault is None)
    assert (await journal.tasks.load(state.task_id)).state.answer == "long " * 10_000


async def test_erasing_says_so_if_a_reader_keeps_a_copy_in_the_log(journal, tmp_path):
    state = await record(journal, "Write", completed())
    with closing(sqlite3.connect(tmp_path / "journal.db")) as reader:
        reader.executescript("BEGIN; SELECT * FROM tasks")
        with pytest.raises(StorageError, match=r"still in .*journal\.db-wal"):
            await journal.tasks.erase([state.task_id])


async def test_a_process_with_no_owner_lock_reads_but_begins_nothing(tmp_path):
    (tmp_path / "owners").touch()
    async with open_journal(tmp_path) as journal:
        with pytest.raises(StorageError, match="owners: it is not a folder"):
            await journal.tasks.add(task())
        assert await journal.tasks.newest() == []
