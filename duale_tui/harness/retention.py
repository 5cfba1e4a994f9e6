"""Erasing Tasks from this machine, when they expire or when the user asks."""

from collections.abc import Callable, Sequence
from sqlite3 import Connection

from duale_tui.harness.site import Site
from duale_tui.harness.store import removal, tasks
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.requests import TaskId


async def remove_expired(site: Site) -> None:
    """Remove the content of every identity's expired Tasks. One that is still running keeps its own."""

    def expired(db: Connection) -> list[TaskId]:
        due = removal.due_to_expire(db, site.clock.now())
        return [task_id for task_id in due if not ((task := tasks.find(db, task_id)) and site.is_running(task))]

    await _erase(site, await site.database.read(expired), removal.expire)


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
