import asyncio
import sqlite3
import threading
from contextlib import asynccontextmanager, closing

import anyio
import pytest

from duale_tui.sdk.errors import StorageError
from duale_tui.storage.database import open_database
from tests.clocks import eventually


async def test_durable_writes_ask_macos_to_empty_the_drives_cache(tmp_path):
    async with open_database(tmp_path / "a.db", ["CREATE TABLE a (b)"]) as database:
        assert await database.write(lambda db: db.execute("PRAGMA fullfsync").fetchone()[0]) == 1


@pytest.mark.parametrize("in_memory", [False, True])
async def test_a_sqlite_without_fts5_is_named_as_the_cause(tmp_path, monkeypatch, in_memory):
    class WithoutFts5(sqlite3.Connection):
        def execute(self, statement):
            # A name that no build has, in an error that is otherwise the real one.
            return super().execute(statement.replace("fts5", "fts5_absent"))

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *given, **named: connect(*given, **named, factory=WithoutFts5))
    with pytest.raises(StorageError, match=r"built without FTS5.*Use a Python that has it"):
        async with open_database(None if in_memory else tmp_path / "a.db", ["CREATE VIRTUAL TABLE a USING fts5 (b)"]):
            pass


async def test_a_conversion_that_fails_undoes_its_script_too(tmp_path):
    path, first = tmp_path / "a.db", "CREATE TABLE a (b); INSERT INTO a VALUES (1)"
    with pytest.raises(ZeroDivisionError):
        async with open_database(path, [first, ["DELETE FROM a", lambda _: 1 / 0]]):
            pass
    async with open_database(path, [first]) as database:
        assert await database.read(lambda db: db.execute("SELECT b FROM a").fetchone()[0]) == 1


def inserting(value):
    return lambda db: db.execute("INSERT INTO a VALUES (?)", (value,)).lastrowid


def values_in(db):
    return [value for (value,) in db.execute("SELECT b FROM a")]


@pytest.fixture
async def database(tmp_path, monkeypatch):
    monkeypatch.setattr("duale_tui.storage.database.LOCK_WAIT_SECONDS", 0.05)
    async with open_database(tmp_path / "a.db", ["CREATE TABLE a (b UNIQUE)"]) as opened:
        opened.statements = []
        opened._writing.db.set_trace_callback(opened.statements.append)
        yield opened


@asynccontextmanager
async def a_slow_write(database):
    """Whatever is written in the block has to wait."""
    began, may_end = threading.Event(), threading.Event()
    write = asyncio.create_task(database.write(lambda _: (began.set(), may_end.wait()), durable=False))
    await eventually(began.is_set)
    try:
        yield write
        await anyio.wait_all_tasks_blocked()
        database.statements.clear()
    finally:
        may_end.set()


async def test_writes_that_wait_together_share_one_commit_which_is_durable_if_any_is(database):
    async with a_slow_write(database):
        writes = [asyncio.create_task(database.write(inserting(value), durable=value == "y")) for value in "xyz"]
    assert await asyncio.gather(*writes) == [1, 2, 3]
    assert [each for each in database.statements if each.startswith(("BEGIN", "PRAGMA sync"))] == [
        "PRAGMA synchronous = FULL",
        "BEGIN IMMEDIATE",
    ]


async def test_a_write_that_fails_leaves_nothing_and_costs_the_others_nothing(database):
    async with a_slow_write(database):
        jobs = [inserting("x"), lambda db: (inserting("half")(db), inserting("x")(db)), inserting("z")]
        writes = [asyncio.create_task(database.write(job)) for job in jobs]
    first, second, third = await asyncio.gather(*writes, return_exceptions=True)
    assert (first, type(second), third) == (1, sqlite3.IntegrityError, 2)
    assert await database.read(values_in) == ["x", "z"]


async def test_writes_that_meet_a_locked_file_do_not_each_wait_for_it(database, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as intruder:
        intruder.execute("BEGIN EXCLUSIVE")
        faults = await asyncio.gather(*(database.write(inserting(n)) for n in range(8)), return_exceptions=True)
    assert all("has it locked" in str(fault) for fault in faults)
    assert database.statements.count("BEGIN IMMEDIATE") <= 2


async def test_a_caller_that_asyncio_cancels_disturbs_no_other_write(database):
    async with a_slow_write(database) as slow:
        withdrawn, kept = (asyncio.create_task(database.write(inserting(value))) for value in "xy")
        await anyio.wait_all_tasks_blocked()
        withdrawn.cancel()
        slow.cancel()
    assert await kept == 1
    assert await database.read(values_in) == ["y"]


async def test_a_write_that_is_still_waiting_can_be_cancelled(database):
    async with a_slow_write(database):
        with anyio.move_on_after(0.01) as scope:
            await database.write(inserting("x"))
    await database.write(inserting("y"))
    assert (scope.cancelled_caught, await database.read(values_in)) == (True, ["y"])


async def test_a_write_that_raises_no_ordinary_exception_leaves_no_other_caller_waiting(database):
    class Interrupt(BaseException):
        pass

    def interrupted(db):
        raise Interrupt

    async def interrupted_write():
        with pytest.raises(Interrupt):
            await database.write(interrupted)

    async with a_slow_write(database):
        writes = [asyncio.create_task(each) for each in (database.write(inserting("x")), interrupted_write())]
    await asyncio.gather(*writes)
    assert await database.read(values_in) == ["x"]


async def test_closing_waits_for_a_write_whose_caller_asyncio_has_cancelled(tmp_path):
    began, may_end = threading.Event(), threading.Event()
    async with open_database(tmp_path / "a.db", ["CREATE TABLE a (b)"]) as database:
        write = asyncio.create_task(database.write(lambda db: (began.set(), may_end.wait(), inserting("x")(db))))
        await eventually(began.is_set)
        write.cancel()
        await asyncio.wait([write])
        asyncio.get_running_loop().call_later(0.1, may_end.set)
    with closing(sqlite3.connect(tmp_path / "a.db")) as db:
        assert values_in(db) == ["x"]


async def test_an_old_sqlite_is_named_with_the_least_version_and_nothing_is_created(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.26.0")
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    with pytest.raises(StorageError, match=r"SQLite \(3\.26\.0\) is too old: duale-tui needs 3\.\d\d or later"):
        async with open_database(tmp_path / "a.db", ["CREATE TABLE a (b)"]):
            pass
    assert not any(tmp_path.iterdir())


async def test_a_write_that_has_begun_reports_its_result_though_its_caller_is_cancelled(database):
    began, may_end = threading.Event(), threading.Event()

    async def cancel_once_begun():
        await eventually(began.is_set)
        group.cancel_scope.cancel()
        asyncio.get_running_loop().call_later(0.05, may_end.set)

    async with anyio.create_task_group() as group:
        group.start_soon(cancel_once_begun)
        result = await database.write(lambda _: (began.set(), may_end.wait(), "written")[-1])
    assert result == "written"


def store_all(db, values):
    db.executemany("INSERT INTO a VALUES (?)", zip(values))


async def test_a_backlog_is_written_in_one_batch_with_nobody_waiting(database):
    batches = []
    backlog = database.backlog(store_all, batches.append)
    for value in "xyz":
        backlog.add(value)
    await eventually(lambda: batches)
    assert batches == [await database.read(values_in)] == [["x", "y", "z"]]


async def test_a_backlog_keeps_its_order_through_a_fault_and_is_written_once_that_clears(database, monkeypatch):
    monkeypatch.setattr("duale_tui.storage.writer.RETRY_SECONDS", 0.01)
    backlog = database.backlog(store_all)
    with closing(sqlite3.connect(database.path)) as intruder:
        intruder.execute("BEGIN EXCLUSIVE")
        for value in "zyx":
            backlog.add(value)
            with pytest.raises(StorageError, match="has it locked"):
                await backlog.flush()
        assert "has it locked" in str(backlog.fault)
    await eventually(lambda: backlog.fault is None)
    assert (
        await database.read(lambda db: db.execute("SELECT group_concat(b, '') FROM a NOT INDEXED").fetchone()[0])
        == "zyx"
    )


async def test_closing_writes_a_backlog_that_is_not_yet_due(tmp_path, monkeypatch):
    monkeypatch.setattr("duale_tui.storage.writer.BATCH_SECONDS", 3600)
    async with open_database(tmp_path / "a.db", ["CREATE TABLE a (b)"]) as database:
        database.backlog(store_all).add("x")
    with closing(sqlite3.connect(tmp_path / "a.db")) as db:
        assert values_in(db) == ["x"]


async def test_an_item_that_can_never_be_stored_holds_up_no_other(database, caplog):
    backlog = database.backlog(store_all)
    for value in ("x", "y", object(), "z"):
        backlog.add(value)
    await backlog.flush()
    assert (await database.read(values_in), backlog.fault) == (["x", "y", "z"], None)
    assert "could not be saved" in caplog.text
