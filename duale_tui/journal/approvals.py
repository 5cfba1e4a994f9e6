"""Approvals as the processes on one data folder share them: calls that wait, and standing approvals.

A standing approval is for one Tool of one provider, in one Task or in all. It is looked for in the transaction that
posts a call, and the one that grants it also answers the calls that it covers. So no covered call is left waiting.
"""

import json
import sqlite3
from datetime import datetime
from typing import NamedTuple

from duale_tui.sdk.tools import ApprovalRequest, ApprovalScope
from duale_tui.storage.database import Database
from duale_tui.storage.owners import Owner

_THE_CALL = "task_id = ? AND tool_call_id = ?"
_THE_TOOL = "provider = ? AND name = ?"


class SharedApproval(NamedTuple):
    request: ApprovalRequest
    is_ours: bool
    approved: bool | None
    """None until someone has answered."""


class StoredApprovals:
    def __init__(self, database: Database, owner: Owner) -> None:
        self._database, self._owner = database, owner

    async def is_covered(self, request: ApprovalRequest) -> bool:
        return await self._database.read(lambda db: _is_covered(db, request))

    async def post(self, request: ApprovalRequest) -> bool:
        """Let other processes answer the call. Return False if there is no need, as a standing approval covers it."""

        def post(db: sqlite3.Connection) -> bool:
            if _is_covered(db, request):
                return False
            db.execute(
                "INSERT OR REPLACE INTO approvals"
                " (task_id, tool_call_id, owner_id, name, arguments, due, provider, defaults, reason)"
                " SELECT task_id, ?, ?, ?, ?, ?, ?, ?, ? FROM tasks WHERE task_id = ?",
                (
                    request.tool_call_id,
                    self._owner.owner_id,
                    request.name,
                    json.dumps(request.arguments),
                    request.due.isoformat(),
                    request.provider,
                    json.dumps(request.defaults),
                    request.reason,
                    request.task_id,
                ),
            )
            return True

        return await self._database.write(post, durable=False)

    async def answer(self, request: ApprovalRequest, approved: bool, scope: ApprovalScope) -> bool | None:
        """Return whether this was the first answer, or None if no running process has the call posted."""
        call = request.task_id, request.tool_call_id

        def answer(db: sqlite3.Connection) -> bool | None:
            row = db.execute(f"SELECT owner_id FROM approvals WHERE {_THE_CALL}", call).fetchone()
            if row is None or not self._owner.sees_alive(row["owner_id"]):
                return None
            statement = f"UPDATE approvals SET approved = ? WHERE {_THE_CALL} AND approved IS NULL"
            was_first = db.execute(statement, (approved, *call)).rowcount > 0
            if was_first and approved and scope != "call":
                grant = request.provider, request.name, request.task_id if scope == "task" else None
                db.execute("INSERT INTO standing_approvals VALUES (?, ?, ?)", grant)
                covered = f"{_THE_TOOL} AND task_id = coalesce(?, task_id)"
                db.execute(f"UPDATE approvals SET approved = 1 WHERE {covered} AND approved IS NULL", grant)
            return was_first

        return await self._database.write(answer, durable=scope == "always")

    async def remove(self, request: ApprovalRequest) -> None:
        await self._database.change(f"DELETE FROM approvals WHERE {_THE_CALL}", request.task_id, request.tool_call_id)

    async def always_approved(self) -> set[tuple[str, str]]:
        """Return the provider and name of each Tool that is approved for every Task."""
        query = "SELECT provider, name FROM standing_approvals WHERE task_id IS NULL"
        return await self._database.read(lambda db: {(provider, name) for provider, name in db.execute(query)})

    async def revoke(self, provider: str, name: str) -> None:
        statement = f"DELETE FROM standing_approvals WHERE {_THE_TOOL}"
        await self._database.write(lambda db: db.execute(statement, (provider, name)).rowcount)


def waiting_calls(db: sqlite3.Connection, owner: Owner) -> list[SharedApproval]:
    rows = db.execute("SELECT * FROM approvals ORDER BY rowid").fetchall()
    return [
        SharedApproval(
            _request(row),
            is_ours=row["owner_id"] == owner.name,
            approved=None if row["approved"] is None else bool(row["approved"]),
        )
        for row in rows
        if owner.sees_alive(row["owner_id"])
    ]


def _request(row: sqlite3.Row) -> ApprovalRequest:
    return ApprovalRequest(
        row["task_id"],
        row["tool_call_id"],
        row["name"],
        json.loads(row["arguments"]),
        datetime.fromisoformat(row["due"]),
        row["provider"],
        tuple(json.loads(row["defaults"])),
        row["reason"],
    )


def _is_covered(db: sqlite3.Connection, request: ApprovalRequest) -> bool:
    query = f"SELECT 1 FROM standing_approvals WHERE {_THE_TOOL} AND (task_id IS NULL OR task_id = ?)"
    return db.execute(query, (request.provider, request.name, request.task_id)).fetchone() is not None
