"""Stored Tasks: find, page in, export and forget."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import anyio

from duale_tui.exports import ExportFormat, ExportScope, render
from duale_tui.journal.entries import Entry
from duale_tui.journal.journal import Journal
from duale_tui.journal.reads import StoredTask
from duale_tui.sdk.backend import Backend, capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import DualeError, StorageError, UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Submission
from duale_tui.workspace.driver import Driver, answer_due
from duale_tui.workspace.registry import TaskRegistry

PAGE_SIZE = 200


class StillRunningError(DualeError):
    """A chain cannot be forgotten while one of its Tasks may be running."""


def descendants(task_id: TaskId, entries: Iterable[Entry]) -> list[TaskId]:
    """Return a Task's branches and theirs, each after its parent."""
    branches: dict[TaskId | None, list[TaskId]] = defaultdict(list)
    for entry in entries:
        if entry.task_id != task_id:  # chosen Task IDs can form a ring
            branches[entry.parent_task_id].append(entry.task_id)
    found, waiting = [], branches[task_id][::-1]
    while waiting:
        found.append(waiting.pop())
        waiting += branches[found[-1]][::-1]
    return found


class Archive:
    def __init__(self, registry: TaskRegistry, journal: Journal, driver: Driver, clock: Clock) -> None:
        self.has_older = True
        self._registry, self._journal, self._driver, self._clock = registry, journal, driver, clock
        self._oldest_paged: int | None = None

    async def find(self, prefix: str) -> Entry | None:
        """Return the Task with this ID or unique prefix, listed with its chain."""
        matches = await self._journal.starting_with(prefix) if prefix else []
        if len(matches) > 1 and matches[0].task_id != prefix:
            raise UsageError(f"{prefix} is the start of several Task IDs: {', '.join(m.task_id for m in matches)}.")
        await self.list_chains([match.task_id for match in matches[:1]])
        return self._registry.entries.get(matches[0].task_id) if matches else None

    async def list_older(self) -> None:
        """List the next page of Tasks."""
        page = await self._journal.newest(PAGE_SIZE, before=self._oldest_paged)
        self.has_older = len(page) == PAGE_SIZE
        if page:
            self._oldest_paged = page[-1].number
            await self.list_chains([entry.task_id for entry in page])

    async def list_chains(self, task_ids: Sequence[TaskId]) -> None:
        if task_ids:
            self._registry.add_entries(await self._journal.chains_of(task_ids))

    async def settle(self) -> None:
        """Record what became of Tasks whose process has ended. That needs no network, and takes a moment."""
        for entry in await self._journal.not_ended():
            if entry.owner_id is None or self._journal.owner.sees_alive(entry.owner_id):
                continue
            with suppress(UsageError):  # it was forgotten meanwhile
                state = await self._registry.load(entry.task_id)
                if state.submission is Submission.QUEUED or not capabilities_of(entry.origin).runs_remotely:
                    self._driver.follow(state)
                    await self._driver.wait(entry.task_id)

    async def export(self, task_id: TaskId, form: ExportFormat, scope: ExportScope, with_content: bool) -> str:
        with suppress(StorageError):  # a full disk must not keep what is stored from being read
            await self._journal.flush()
        members = [task_id]
        if scope == "all":
            members += descendants(task_id, await self._journal.chains_of([task_id]))
        elif scope == "conversation":
            members = [entry.task_id for entry in await self._journal.conversation(task_id)]
        tasks = [
            self._with_unrecorded_outcome(task) for member in members if (task := await self._journal.load(member))
        ]
        if not tasks:
            raise UsageError(f"Task {task_id} is no longer in the journal.")
        return await anyio.to_thread.run_sync(partial(render, tasks, scope, form, with_content=with_content))

    async def forgettable_chain(self, *task_ids: TaskId) -> list[Entry]:
        """Return the chains that forgetting these Tasks would erase, or raise if any of them may still be running."""
        chain = await self._journal.chains_of(task_ids)
        for entry in chain:
            if entry.ending is None and await self._may_be_running(entry):
                raise StillRunningError(
                    f"Task {entry.task_id} in this chain has not ended. Stop it, or wait for its outcome."
                )
        return chain

    async def forget(self, *members: TaskId) -> list[Entry]:
        """Erase these Tasks' whole chains from this machine, and return them."""
        chain = await self.forgettable_chain(*members)
        task_ids = [entry.task_id for entry in chain]
        # The journal goes last: while it has the chain, a forget that failed half-way can be repeated.
        for origin in {entry.origin for entry in chain}:
            backend = await self.store_of(origin)
            await backend.forget([entry.task_id for entry in chain if entry.origin == origin])
        try:
            await self._journal.erase(task_ids)
        finally:
            if not await self._journal.chains_of(task_ids):  # erasing can fail after the rows are gone
                self._driver.drop(task_ids)
        return chain

    async def _may_be_running(self, entry: Entry) -> bool:
        state = await self._registry.load(entry.task_id)
        if state.submission is Submission.QUEUED and entry.owner_id and self._journal.owner.sees_alive(entry.owner_id):
            return True  # its deadline may start only when it leaves the queue
        # Past its answer window a Task has ended, even if its outcome was never seen.
        return self._clock.now() < answer_due(state)

    async def store_of(self, origin: Origin) -> Backend:
        """Return a backend that reaches what this machine holds of an origin's Tasks."""
        try:
            return await self._driver.backend_at(origin)
        except UsageError:
            # That needs no key or model, since every backend on a data folder uses the same files.
            return await self._driver.backend_at(Origin(backend="mock", identity=origin.identity))

    def _with_unrecorded_outcome(self, task: StoredTask) -> StoredTask:
        """While the journal cannot be written, an export is the only way to keep an outcome."""
        held, entry = self._registry.state(task.entry.task_id), self._registry.entries.get(task.entry.task_id)
        return task._replace(state=held, entry=entry) if held and entry and held.outcome else task
