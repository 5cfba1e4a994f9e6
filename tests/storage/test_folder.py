"""The data folder as a whole: upgrading it, and what is left in it after forgetting and expiry."""

import json
import logging
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from duale_tui import create_sdk, tool
from duale_tui.cli.logs import start_logging
from duale_tui.config.loading import load_settings
from duale_tui.connect import open_session
from duale_tui.journal.schema import MIGRATIONS
from duale_tui.storage.folder import UpgradeBlockedError, expire_logs, open_task_store
from duale_tui.storage.owners import hold_owner_lock
from duale_tui.testing import FakeClock
from duale_tui.workspace.drafts import Draft
from tests.harness.chat.server import calling, model_server, saying
from tests.journal.records import files_holding
from tests.storage.format_2 import copy_data_folder, session_on

STORES = ("journal.db", "harness.db", "tool-calls.db")
OLDER_WORK = {
    "a Task on Duale AI": ("journal.db", "UPDATE tasks SET ending = NULL, owner_id = ? WHERE task_id = 'ordering-1'"),
    "a table between two cells": ("journal.db", "INSERT INTO table_runners VALUES (1, ?)"),
    "an unrecorded Task": ("harness.db", "UPDATE tasks SET outcome_position = NULL, owner_id = ?"),
    "a Tool Call": ("tool-calls.db", "UPDATE calls SET result = NULL, owner_id = ?"),
}


def run_sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, values).fetchall()


def formats(data_dir):
    return [run_sql(data_dir / name, "PRAGMA user_version")[0][0] for name in STORES]


@pytest.mark.parametrize("work", OLDER_WORK)
@pytest.mark.parametrize("record", [True, False])
async def test_no_store_is_upgraded_while_an_older_process_is_at_work_in_any(tmp_path, work, record):
    data_dir, (name, statement) = copy_data_folder(tmp_path), OLDER_WORK[work]
    with hold_owner_lock(data_dir) as older:
        run_sql(data_dir / name, statement, older.name)
        with pytest.raises(UpgradeBlockedError, match="an older duale-tui is still at work"):
            async with create_sdk(data_dir=data_dir, record=record):
                pass
        assert formats(data_dir) == [2, 2, 2]
    async with session_on(data_dir) as workspace:
        await workspace.backends.open(workspace.home)
    assert formats(data_dir) == [3, 3, 3]


@pytest.mark.parametrize("work", OLDER_WORK)
async def test_todays_work_holds_up_the_upgrade_to_a_later_format(tmp_path, work):
    data_dir, (name, statement) = copy_data_folder(tmp_path), OLDER_WORK[work]
    async with session_on(data_dir) as workspace:
        await workspace.backends.open(workspace.home)
    with hold_owner_lock(data_dir) as older:
        run_sql(
            data_dir / name,
            statement.replace("table_runners VALUES (1, ?", "table_feeders VALUES (1, ?, ''"),
            older.name,
        )
        assert (older.name,) in run_sql(data_dir / name, "SELECT owner_id FROM unfinished_work")
        with pytest.raises(UpgradeBlockedError):
            async with open_task_store(data_dir, "journal.db", [*MIGRATIONS, "SELECT 1"]):
                pass


async def test_work_in_an_upgraded_store_does_not_hold_up_the_others(tmp_path):
    async with session_on(copy_data_folder(tmp_path)) as workspace:
        state = await workspace.start(Draft("Which prices can rise?"))
        await workspace.wait(state)
    assert state.answer


@tool
def look_up(customer: str) -> str:
    """Look a customer up."""
    return "qzreturned"


@tool
def crash(customer: str) -> str:
    """Fail."""
    raise KeyError(f"qzraised {customer}")


SECRETS = ("qzargument", "qzreturned", "qzraised", "qzattached", "qzprinted")


@pytest.fixture
def settings(tmp_path):
    settings = load_settings({"data_dir": str(tmp_path / "data"), "pace": 0})
    earlier = logging.root.handlers[:]
    start_logging(settings)
    yield settings
    logging.captureWarnings(False)
    logging.basicConfig(handlers=earlier, force=True)


async def leave_secrets(workspace, data_dir):
    """Run a chain whose words reach every store and log, and return its first Task."""
    plan = data_dir.parent / "plan.md"
    plan.write_text("The plan is qzattached.")
    first = parent = await workspace.start(Draft("What is the plan?", files=(plan,)))
    for name in ("look_up", "crash"):
        await workspace.wait(parent)
        parent = await workspace.start(Draft(f'{name} {{"customer": "qzargument"}}', parent.task_id))
    await workspace.wait(parent)
    (data_dir / "mcp-crm.log").write_text(f"{time.strftime('%Y-%m-%d %H:%M:%S')} Starting.\nqzprinted\n")
    holding = {name for secret in SECRETS for name in files_holding(data_dir, secret)}
    assert {"duale-tui.log", "mcp-crm.log", "tool-calls.db-wal", "harness.db-wal"} <= holding
    return first


async def test_no_byte_of_a_forgotten_chain_is_left_in_the_data_folder(settings):
    async with open_session(settings, tools=[look_up, crash]) as workspace:
        first = await leave_secrets(workspace, settings.data_dir)
        await workspace.archive.forget(first.task_id)
        assert [files_holding(settings.data_dir, secret) for secret in (*SECRETS, first.task_id)] == [[]] * 6


@pytest.mark.parametrize("call", ['recall_search {"query": "salary"}', 'recall_read {"reference": "to-forget-1"}'])
async def test_what_another_task_recalled_of_a_forgotten_one_goes_too(tmp_path, call):
    name, arguments = call.split(" ", 1)
    replies = saying("It is qzanswered."), calling(name, **json.loads(arguments)), saying("I have looked.")
    async with model_server(*replies) as server:
        settings = load_settings({"data_dir": str(tmp_path), "model": "smol", "model_url": server.url})
        async with open_session(settings) as workspace:
            await workspace.wait(await workspace.start(Draft("What salary is qzasked?", task_id="to-forget-1")))
            await workspace.wait(other := await workspace.start(Draft("Look back.")))
            assert "qzanswered" in json.dumps(server.requests[-1])
            await workspace.archive.forget("to-forget-1")
            assert files_holding(tmp_path, "qzanswered") + files_holding(tmp_path, "qzasked") == []
            await workspace.wait(branch := await workspace.start(Draft("Go on.", other.task_id)))
    assert (branch.answer, "was erased" in json.dumps(server.requests[-1])) == ("I have looked.", True)


async def test_after_expiry_only_the_journal_holds_any_of_a_task(settings):
    clock = FakeClock(datetime.now(UTC))
    async with open_session(settings, tools=[look_up, crash], clock=clock) as workspace:
        await leave_secrets(workspace, settings.data_dir)
    clock.jump(days=32)
    async with open_session(settings, clock=clock) as workspace:
        await workspace.archive.newest()
    assert {name for secret in SECRETS for name in files_holding(settings.data_dir, secret)} == {"journal.db"}


def test_a_log_loses_only_its_expired_entries(tmp_path):
    now = datetime(2030, 3, 1, 12).astimezone()
    old, recent = (
        f"{now - timedelta(days=days):%Y-%m-%d %H:%M:%S},000 ERROR a: Fault\nTraceback\n" for days in (31, 29)
    )
    (tmp_path / "duale-tui.log.1").write_text(old)
    (tmp_path / "duale-tui.log").write_text(old + recent)
    expire_logs(tmp_path, now)
    assert [(tmp_path / name).read_text() for name in ("duale-tui.log.1", "duale-tui.log")] == ["", recent]
