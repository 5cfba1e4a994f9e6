"""Stored Tasks: find, page in, export and forget."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, TypeAlias

import anyio

from duale_tui.journal.entries import Entry
from duale_tui.journal.export import as_json, as_markdown
from duale_tui.journal.journal import Journal
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import DualeError, StorageError, UsageError
from duale_tui.sdk.requests import TaskId
from duale_tui.workspace.following import answer_due
from duale_tui.workspace.jobs import Jobs
from duale_tui.workspace.known import KnownTasks

ExportFormat: TypeAlias = Literal["md", "json"]

PAGE_SIZE = 200
NOT_ERASED_REMOTELY = "Nothing is erased on Duale AI."


class StillRunningError(DualeError):
    """A chain cannot be forgotten while one of its Tasks may be running."""


class Archive:
    def __init__(self, known: KnownTasks, journal: Journal, jobs: Jobs, clock: Clock) -> None:
        self.has_older = True
        self._known, self._journal, self._jobs, self._clock = known, journal, jobs, clock
        self._oldest_paged: int | None = None

    async def find(self, prefix: str) -> Entry | None:
        """Return the Task with this ID or unique prefix, listed with its chain."""
        matches = await self._journal.starting_with(prefix) if prefix else []
        if len(matches) > 1 and matches[0].task_id != prefix:
            raise UsageError(f"{prefix} is the start of several Task IDs: {', '.join(m.task_id for m in matches)}.")
        await self.list_chains([match.task_id for match in matches[:1]])
        return matches[0] if matches else None

    async def list_older(self) -> None:
        """List the next page of Tasks."""
        page = await self._journal.newest(PAGE_SIZE, before=self._oldest_paged)
        self.has_older = len(page) == PAGE_SIZE
        if page:
            self._oldest_paged = page[-1].number
            await self.list_chains([entry.task_id for entry in page])

    async def list_chains(self, task_ids: Sequence[TaskId]) -> None:
        if task_ids:
            self._known.enlist(await self._journal.chains_of(task_ids))

    async def settle(self) -> None:
        """Record what became of Tasks whose process has ended. That needs no network, and takes a moment."""
        for entry in await self._journal.not_ended():
            if not capabilities_of(entry.origin).outlives_process and not self._journal.owner.sees_alive(
                entry.owner_id
            ):
                self._jobs.attach(await self._known.load(entry.task_id))
                while entry.task_id in self._jobs.running:
                    await self._known.progressed.wait()

    async def export(self, task_id: TaskId, export_format: ExportFormat) -> str:
        """Return the Task and all its descendants."""
        with suppress(StorageError):  # a full disk must not keep what is stored from being read
            await self._journal.flush()
        family = [task_id]
        for entry in await self._journal.chains_of([task_id]):
            if entry.parent_task_id in family and entry.task_id != task_id:
                family.append(entry.task_id)
        tasks = [task for member in family if (task := await self._journal.load(member))]
        if not tasks:
            raise UsageError(f"Task {task_id} is no longer in the journal.")
        return await anyio.to_thread.run_sync(as_json if export_format == "json" else as_markdown, tasks)

    async def forgettable_chain(self, task_id: TaskId) -> list[Entry]:
        """Return the chain that forgetting this Task would erase, or raise if any of it may still be running."""
        chain = await self._journal.chains_of([task_id])
        for entry in chain:
            # Past its answer window a Task has ended, even if its outcome was never seen.
            if entry.ending is None and self._clock.now() < answer_due(await self._known.load(entry.task_id)):
                raise StillRunningError(
                    f"Task {entry.task_id} in this chain has not ended. Stop it, or wait for its outcome."
                )
        return chain

    async def forget(self, task_id: TaskId) -> list[Entry]:
        """Erase a whole chain from this machine, and return it."""
        chain = await self.forgettable_chain(task_id)
        task_ids = [entry.task_id for entry in chain]
        # The journal goes last: while it has the chain, a forget that failed half-way can be repeated.
        for origin in {entry.origin for entry in chain}:
            backend = await self._jobs.backend_at(origin)
            await backend.forget([entry.task_id for entry in chain if entry.origin == origin])
        await self._journal.erase(task_ids)
        self.let_go(task_ids)
        return chain

    def let_go(self, task_ids: Sequence[TaskId]) -> None:
        for task_id in task_ids:
            if job := self._jobs.running.get(task_id):
                job.scope.cancel()
        self._known.drop(task_ids)
