"""Starting a branch: waiting for its parent, and inheriting the parent's history as it then stands."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection

import anyio

from duale_tui.harness import problems
from duale_tui.harness.history import HistorySegment
from duale_tui.harness.limits import CHAIN_LIFETIME, POLL_SECONDS
from duale_tui.harness.resources import HarnessResources
from duale_tui.harness.store import tasks
from duale_tui.harness.store.tasks import InheritedOptions, TaskRow
from duale_tui.sdk.errors import ProblemError
from duale_tui.sdk.requests import TaskId, TaskRequest
from duale_tui.storage.folder import RETENTION


@dataclass(frozen=True, slots=True)
class Inheritance:
    segments: list[HistorySegment]
    options: InheritedOptions


async def inherit(
    resources: HarnessResources, request: TaskRequest, *, start_by: datetime, known_by: datetime
) -> Inheritance:
    """Return what the Task starts with, or raise `ProblemError`. A parent that is unknown at `known_by` is given up."""
    parent_id = request.parent_task_id
    if parent_id is None:
        return Inheritance([], InheritedOptions.of(request))
    await _wait_for_parent(resources, parent_id, start_by, min(known_by, start_by))
    return await resources.database.write(
        lambda db: _read_inheritance(db, resources, request, parent_id), durable=False
    )


async def _wait_for_parent(
    resources: HarnessResources, parent_id: TaskId, start_by: datetime, known_by: datetime
) -> None:
    while True:
        now, more_stored = resources.clock.now(), resources.stored.upcoming()
        parent = await resources.database.read(lambda db: tasks.find(db, parent_id, resources.identity))
        if parent:
            _check_age(parent, now)
            if await resources.fail_if_orphaned(parent) or parent.ended or parent.usable:
                return
        give_up_at = start_by if parent else known_by
        if now >= give_up_at:
            raise ProblemError(problems.parent_unavailable(parent_id, known=parent is not None))
        # A parent in another process can only be polled for.
        with anyio.move_on_after(POLL_SECONDS), resources.alarms.move_on_at(give_up_at):
            await more_stored.wait()


def _check_age(parent: TaskRow, now: datetime) -> None:
    if parent.expired or now - parent.submitted_at > RETENTION:
        raise ProblemError(problems.parent_expired(parent.task_id))
    if now - parent.chain_started_at > CHAIN_LIFETIME:
        raise ProblemError(problems.continuation_unavailable(spent=True))


def _read_inheritance(
    db: Connection, resources: HarnessResources, request: TaskRequest, parent_id: TaskId
) -> Inheritance:
    parent = tasks.find(db, parent_id, resources.identity)
    if parent is None:
        raise ProblemError(problems.continuation_unavailable(spent=False))
    _check_age(parent, resources.clock.now())
    latest = HistorySegment(parent_id, parent.submitted_at, tasks.read_history(db, parent_id))
    segments = [latest, *_inherited_by(db, parent)]
    options = InheritedOptions.of(request).inheriting(tasks.options_of(db, parent_id))
    tasks.attach_to_parent(db, request.task_id, parent, len(latest.entries), options)
    return Inheritance(segments[::-1], options)


def _inherited_by(db: Connection, task: TaskRow) -> Iterator[HistorySegment]:
    """Newest first. A branch that ended while it waited for its own parent shares nothing, so the chain ends there."""
    while task.parent_task_id and task.inherited:
        ancestor = tasks.find(db, task.parent_task_id, task.identity)
        # An erased Task's ID is free again, and whichever Task has it now belongs to another chain.
        if ancestor is None or ancestor.chain_started_at != task.chain_started_at:
            raise ProblemError(problems.continuation_unavailable(spent=False))
        if ancestor.expired:
            return
        yield HistorySegment(
            ancestor.task_id, ancestor.submitted_at, tasks.read_history(db, ancestor.task_id, task.inherited)
        )
        task = ancestor
