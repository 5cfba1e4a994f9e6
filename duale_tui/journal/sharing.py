"""What the processes on one data folder tell each other: changes to Tasks, approvals, drafts, and who is running."""

import json
import os
import sqlite3
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from duale_tui.journal.entries import Entry, select_entries
from duale_tui.journal.reads import read_envelope
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.tools import ApprovalRequest
from duale_tui.storage.owners import Owner

_THE_CALL = "task_id = ? AND tool_call_id = ?"


class Position(NamedTuple):
    """How far a reader has caught up with other processes."""

    task: int
    event: int
    edits: int
    erasures: int


class SharedApproval(NamedTuple):
    request: ApprovalRequest
    is_ours: bool
    approved: bool | None
    """None until someone has answered."""


class BackgroundProcess(NamedTuple):
    """A process that has left its terminal, and goes on until its Tasks have ended."""

    pid: int
    since: datetime
    tasks: int
    """How many of the Tasks that it holds have not ended."""


class JournalChanges(NamedTuple):
    position: Position
    approvals: list[SharedApproval]
    background_processes: list[BackgroundProcess]
    added: Sequence[Entry] = ()
    edited: Sequence[Entry] = ()
    observations: Sequence[Envelope] = ()
    """Other processes' local events, such as a Stop that they requested. No backend repeats those."""
    remaining: set[TaskId] | None = None
    """Every Task that is left, if any was forgotten."""


def changes(db: sqlite3.Connection, since: Position | None, owner: Owner) -> JournalChanges:
    """Return what others have written after `since`. Approvals and processes are always listed in full."""
    *marks, has_approvals, has_processes = db.execute(
        """
        SELECT coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'tasks'), 0),
            coalesce((SELECT max(id) FROM events WHERE cursor IS NULL), 0),
            (SELECT value FROM counters WHERE name = 'edits'), (SELECT value FROM counters WHERE name = 'erasures'),
            EXISTS (SELECT 1 FROM approvals), EXISTS (SELECT 1 FROM background_processes)
        """
    ).fetchone()
    now = Position(*marks)
    found = JournalChanges(
        now, _approvals(db, owner) if has_approvals else [], _background_processes(db, owner) if has_processes else []
    )
    if since is None or since == now:
        return found
    observed = db.execute(
        "SELECT task_id, cursor, received_at, data FROM events JOIN tasks ON number = task"
        " WHERE cursor IS NULL AND id > ? AND writer_id != ? ORDER BY id",
        (since.event, owner.name),
    )
    return found._replace(
        added=select_entries(db, "WHERE number > ? AND owner_id IS NOT ? ORDER BY number", since.task, owner.name),
        edited=select_entries(db, "WHERE edit > ?", since.edits) if now.edits != since.edits else (),
        observations=[read_envelope(row["task_id"], row) for row in observed],
        remaining={row[0] for row in db.execute("SELECT task_id FROM tasks")}
        if now.erasures != since.erasures
        else None,
    )


def _approvals(db: sqlite3.Connection, owner: Owner) -> list[SharedApproval]:
    rows = db.execute(
        "SELECT task_id, tool_call_id, name, arguments, due, owner_id, approved FROM approvals ORDER BY rowid"
    )
    return [
        SharedApproval(
            ApprovalRequest(task_id, call_id, name, json.loads(arguments), datetime.fromisoformat(due)),
            is_ours=owner_id == owner.name,
            approved=None if approved is None else bool(approved),
        )
        for task_id, call_id, name, arguments, due, owner_id, approved in rows.fetchall()
        if owner.sees_alive(owner_id)
    ]


def post_approval(db: sqlite3.Connection, request: ApprovalRequest, owner: Owner) -> None:
    db.execute(
        "INSERT OR REPLACE INTO approvals SELECT task_id, ?, ?, ?, ?, ?, NULL FROM tasks WHERE task_id = ?",
        (
            request.tool_call_id,
            owner.owner_id,
            request.name,
            json.dumps(request.arguments),
            request.due.isoformat(),
            request.task_id,
        ),
    )


def answer_approval(db: sqlite3.Connection, request: ApprovalRequest, approved: bool, owner: Owner) -> bool | None:
    """Return whether this was the first answer, or None if no running process has the call posted."""
    call = request.task_id, request.tool_call_id
    row = db.execute(f"SELECT owner_id FROM approvals WHERE {_THE_CALL}", call).fetchone()
    if row is None or not owner.sees_alive(row[0]):
        return None
    statement = f"UPDATE approvals SET approved = ? WHERE {_THE_CALL} AND approved IS NULL"
    return db.execute(statement, (approved, *call)).rowcount > 0


def remove_approval(db: sqlite3.Connection, request: ApprovalRequest) -> None:
    db.execute(f"DELETE FROM approvals WHERE {_THE_CALL}", (request.task_id, request.tool_call_id))


def _background_processes(db: sqlite3.Connection, owner: Owner) -> list[BackgroundProcess]:
    rows = db.execute(
        "SELECT owner_id, pid, since, (SELECT count(*) FROM tasks WHERE ending IS NULL AND owner_id = process.owner_id)"
        " FROM background_processes AS process WHERE owner_id != ? ORDER BY since",
        (owner.name,),
    )
    return [
        BackgroundProcess(pid, datetime.fromisoformat(since), tasks)
        for owner_id, pid, since, tasks in rows.fetchall()
        if owner.sees_alive(owner_id)
    ]


def enter_background(db: sqlite3.Connection, now: datetime, owner: Owner) -> None:
    for (owner_id,) in db.execute("SELECT owner_id FROM background_processes").fetchall():
        if not owner.sees_alive(owner_id):
            db.execute("DELETE FROM background_processes WHERE owner_id = ?", (owner_id,))
    db.execute("REPLACE INTO background_processes VALUES (?, ?, ?)", (owner.owner_id, os.getpid(), now.isoformat()))


def left_drafts(db: sqlite3.Connection, owner: Owner) -> dict[int, list[str]]:
    """Return this window's drafts and those of windows that have closed, by row, the last saved first."""
    return {
        row_id: json.loads(texts)
        for row_id, owner_id, texts in db.execute("SELECT id, owner_id, texts FROM drafts ORDER BY id DESC").fetchall()
        if owner_id in (None, owner.name) or not owner.sees_alive(owner_id)
    }


def take_drafts(db: sqlite3.Connection, owner: Owner) -> list[str]:
    left = left_drafts(db, owner)
    texts = [*dict.fromkeys(text for texts in left.values() for text in texts)]
    db.executemany("DELETE FROM drafts WHERE id = ?", [(row_id,) for row_id in left])
    keep_drafts(db, texts, owner)
    return texts


def keep_drafts(db: sqlite3.Connection, texts: Sequence[str], owner: Owner) -> None:
    db.execute("DELETE FROM drafts WHERE owner_id = ?", (owner.owner_id,))
    if texts:
        db.execute("INSERT INTO drafts (owner_id, texts) VALUES (?, ?)", (owner.owner_id, json.dumps([*texts])))
