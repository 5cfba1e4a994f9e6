import sqlite3

import pytest

from duale_tui.sdk.errors import StorageError
from duale_tui.storage.database import Migration, open_database


async def test_durable_writes_ask_macos_to_empty_the_drives_cache(tmp_path):
    async with open_database(tmp_path / "a.db", ["CREATE TABLE a (b)"]) as database:
        assert await database.write(lambda db: db.execute("PRAGMA fullfsync").fetchone()[0]) == 1


@pytest.mark.parametrize("in_memory", [False, True])
async def test_a_sqlite_without_fts5_is_named_as_the_cause(tmp_path, monkeypatch, in_memory):
    class WithoutFts5(sqlite3.Connection):
        def executescript(self, script):
            # A name that no build has, in an error that is otherwise the real one.
            return super().executescript(script.replace("fts5", "fts5_absent"))

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *given, **named: connect(*given, **named, factory=WithoutFts5))
    with pytest.raises(StorageError, match=r"built without FTS5.*Use a Python that has it"):
        async with open_database(None if in_memory else tmp_path / "a.db", ["CREATE VIRTUAL TABLE a USING fts5 (b)"]):
            pass


async def test_a_conversion_that_fails_undoes_its_script_too(tmp_path):
    path, first = tmp_path / "a.db", "CREATE TABLE a (b); INSERT INTO a VALUES (1)"
    with pytest.raises(ZeroDivisionError):
        async with open_database(path, [first, Migration("DELETE FROM a", lambda _: 1 / 0)]):
            pass
    async with open_database(path, [first]) as database:
        assert await database.read(lambda db: db.execute("SELECT b FROM a").fetchone()[0]) == 1
