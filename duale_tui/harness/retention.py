"""Erasing Tasks from this machine, when they expire or when the user asks."""

import logging
from collections.abc import Callable, Sequence, Sized
from datetime import datetime
from sqlite3 import Connection

import anyio

from duale_tui.harness.limits import REMOVAL_DELAY
from duale_tui.harness.site import Site
from duale_tui.harness.store import removal, tasks
from duale_tui.sdk.errors import StorageError, UsageError
from duale_tui.sdk.requests import TaskId

SWEEP_SECONDS = 600.0

logger = logging.getLogger(__name__)


async def remove_expired_when_idle(site: Site, running: Sized) -> None:
    while True:
        await anyio.sleep(SWEEP_SECONDS)
        if not running:
            await remove_expired(site)


async def remove_expired(site: Site) -> None:
    """Remove the content of every identity's expired Tasks. One that is still running keeps its own.

    Erasing rewrites the whole store. So all that has expired goes together, once any of it has waited a day, and no
    process finds anything to do for a day after that. Branches and Recall go by the clock, and do not wait for this.
    """

    def expired(db: Connection, now: datetime) -> list[TaskId]:
        due = removal.due_to_expire(db, now)
        return [task_id for task_id in due if not ((task := tasks.find(db, task_id)) and site.is_running(task))]

    now = site.clock.now()
    try:
        task_ids = await site.database.read(lambda db: expired(db, now) if expired(db, now - REMOVAL_DELAY) else [])
        await _erase(site, task_ids, removal.expire)
    except StorageError as error:
        logger.warning("Expired Tasks could not be erased. %s", error)


async def forget(site: Site, task_ids: Sequence[TaskId]) -> None:
    """Erase all of these Tasks, or none if one of them is running. Those of another identity are out of reach."""
    found = await site.database.read(lambda db: {task_id: tasks.find(db, task_id) for task_id in task_ids})
    ours = {task_id: task for task_id, task in found.items() if task is None or task.identity == site.identity}
    for task in ours.values():
        if task and site.is_running(task):
            raise UsageError(f"Task {task.task_id} is still running. Stop it, then forget it.")
    await _erase(site, list(ours), removal.forget)


async def _erase(site: Site, task_ids: list[TaskId], remove: Callable[[Connection, Sequence[TaskId]], None]) -> None:
    if task_ids:
        # Files go first: if this is cut short, the rows that are left say what remains to be erased.
        await site.attachments.erase(task_ids)
        await site.database.erase(lambda db: remove(db, task_ids))
