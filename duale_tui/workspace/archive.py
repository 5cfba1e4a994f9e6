"""Stored Tasks: find, list, label, export and forget."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

import anyio
from anyio.abc import TaskGroup

from duale_tui.exports import ExportFormat, ExportScope, render
from duale_tui.journal.entries import TITLE_LENGTH, Entry, TaskMatch
from duale_tui.journal.journal import Journal
from duale_tui.journal.tasks import StoredTask
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import DualeError, StorageError, UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Submission
from duale_tui.sdk.tools import ToolOutcomes
from duale_tui.storage.folder import erase_logs
from duale_tui.text.cleaning import one_line, well_formed
from duale_tui.workspace.backends import BackendAccess
from duale_tui.workspace.driver import Driver
from duale_tui.workspace.registry import TaskRegistry, descendants

PAGE_SIZE = 200
TASKS_COUNTED_FOR_TOOLS = 500


class StillRunningError(DualeError):
    """A chain cannot be forgotten while one of its Tasks may be running."""


class Archive:
    """To "list" a Task is to add it to the workspace's `tasks.entries`, which always hold whole chains."""

    def __init__(
        self,
        registry: TaskRegistry,
        journal: Journal,
        driver: Driver,
        backends: BackendAccess,
        clock: Clock,
        group: TaskGroup,
    ) -> None:
        self.has_older = True
        self._registry, self._journal, self._driver = registry, journal, driver
        self._backends, self._clock, self._group = backends, clock, group
        self._oldest_paged: int | None = None

    @property
    def fault(self) -> StorageError | None:
        """Why the latest events are not in the journal. They are written as soon as it clears."""
        return self._journal.events.fault

    async def check(self) -> None:
        """Raise `StorageError` unless the whole journal is sound and can be written."""
        await self._journal.check()

    # Finding.

    async def find(self, prefix: str) -> Entry | None:
        """Return the Task with this ID or unique prefix, and list it."""
        matches = await self._journal.tasks.starting_with(prefix) if prefix else []
        if not matches:
            return None
        task_ids = [match.task_id for match in matches]
        if len(task_ids) > 1 and task_ids[0] != prefix:
            raise UsageError(f"{prefix} is the start of several Task IDs: {', '.join(task_ids)}.")
        await self._registry.list_chains(task_ids[:1])
        return self._registry.entries.get(task_ids[0])

    async def list_older(self) -> None:
        """List the next page of Tasks."""
        page = await self._journal.tasks.newest(PAGE_SIZE, before=self._oldest_paged)
        self.has_older = len(page) == PAGE_SIZE
        if page:
            self._oldest_paged = page[-1].number
            await self._registry.list_chains([entry.task_id for entry in page])

    async def newest(self, limit: int = -1, *, whole: bool = False, starred: bool = False) -> list[Entry]:
        """Return Tasks, newest first. Those asked for as starred are listed too."""
        entries = await self._journal.tasks.newest(limit, whole=whole, starred=starred)
        if starred:
            await self._registry.list_chains([entry.task_id for entry in entries])
        return entries

    async def search(self, query: str, limit: int, *, unfinished: bool = False) -> list[TaskMatch]:
        """Find Tasks by ID, or by words of a name, instruction or answer. An `unfinished` last word is a prefix."""
        return await self._journal.search.matches(query, limit, unfinished=unfinished)

    async def deadlines(self) -> dict[TaskId, datetime]:
        return await self._journal.tasks.deadlines()

    async def search_all(self, query: str, *, whole: bool = False) -> list[Entry]:
        return await self._journal.search.entries(query, whole=whole)

    # Labelling.

    async def rename(self, entry: Entry, name: str) -> None:
        """Give a Task a name to list it by. A blank one brings its instruction back."""
        name = name.strip()
        if len(name) > TITLE_LENGTH:
            raise UsageError(f"The name has {len(name):,} characters; the limit is {TITLE_LENGTH}.")
        cleaned = one_line(name, TITLE_LENGTH).strip() or None
        await self._journal.tasks.rename(entry.task_id, cleaned)
        entry.name = self._listed(entry).name = cleaned
        self._registry.revise()

    async def star(self, entry: Entry, starred: bool) -> None:
        await self._journal.tasks.star(entry.task_id, starred)
        entry.starred = self._listed(entry).starred = starred
        self._registry.revise()

    def mark_read(self, entry: Entry) -> None:
        """It is read at once here, and in the journal before the workspace closes."""

        async def record() -> None:
            with anyio.CancelScope(shield=True), suppress(StorageError):  # at worst it is unread again next time
                await self._journal.tasks.mark_read(entry.task_id)

        self._listed(entry).unread = False
        self._group.start_soon(record)

    async def mark_all_read(self) -> None:
        await self._journal.tasks.mark_all_read()
        for entry in self._registry.entries.values():
            entry.unread = False
        self._registry.notify_changed()

    # Reading whole.

    async def stored(self, task_id: TaskId) -> StoredTask | None:
        """Return a copy of all that is known here of a Task."""
        await self._write_what_can_be()
        task = await self._journal.tasks.load(task_id)
        held = self._registry.state(task_id)
        if task is None or held is None:
            return task
        if held.outcome:  # while the journal cannot be written, an export is the only way to keep this
            task = task._replace(state=held, entry=self._listed(task.entry))
        if held.outcome or task_id in self._driver.jobs:
            task = task._replace(status=held.status(self._clock.now()))
        return task

    async def export(
        self, task_id: TaskId, form: ExportFormat, scope: ExportScope = "all", *, with_content: bool = False
    ) -> str:
        members = [task_id]
        if form == "test":
            members = _lineage(task_id, await self._journal.tasks.chains_of([task_id]))
        elif scope == "all":
            members += descendants(task_id, await self._journal.tasks.chains_of([task_id]))
        elif scope == "conversation":
            members = [entry.task_id for entry in await self._journal.tasks.conversation(task_id)]
        found = [await self.stored(member) for member in members]
        tasks = [task for task in found if task]
        if not tasks:
            raise UsageError(f"Task {task_id} is no longer in the journal.")
        write = partial(render, tasks, scope, form, with_content=with_content, prices=self._backends.prices)
        return well_formed(await anyio.to_thread.run_sync(write))  # an error may quote a path that is not UTF-8

    async def tool_outcomes(self, origin: Origin) -> ToolOutcomes:
        """Count how each Tool's calls ended in the latest Tasks of the origin's backend."""
        await self._write_what_can_be()
        return await self._journal.events.tool_outcomes(origin.backend, TASKS_COUNTED_FOR_TOOLS)

    async def settle(self) -> None:
        """Record what became of Tasks whose process has ended. That needs no network, and takes a moment."""
        for entry in await self._journal.tasks.not_ended():
            if entry.owner_id is None or self._journal.owner.sees_alive(entry.owner_id):
                continue
            with suppress(UsageError):  # it was forgotten meanwhile
                state = await self._registry.load(entry.task_id)
                if state.submission is Submission.QUEUED or not capabilities_of(entry.origin).runs_remotely:
                    self._driver.follow(state)
                    await self._driver.wait(entry.task_id)

    # Forgetting.

    async def forgettable_chain(self, *task_ids: TaskId) -> list[Entry]:
        """Return the chains that forgetting these Tasks would erase, or raise if any of them may still be running."""
        chain = await self._journal.tasks.chains_of(task_ids)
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
        await self._erase_outside_journal(chain)
        try:
            await self._journal.tasks.erase(task_ids)
        finally:
            if not await self._journal.tasks.chains_of(task_ids):  # erasing can fail after the rows are gone
                self._driver.drop(task_ids)
        return chain

    async def held_chain(self, task_id: TaskId, origin: Origin) -> list[TaskId]:
        """Return a Task's chain as its backend holds it here, with the Tasks that programs kept out of the journal."""
        backend = await self._backends.open_for_stored_data(origin)
        return await backend.chains_of([task_id])

    async def forget_held(self, task_ids: Sequence[TaskId], origin: Origin) -> None:
        """Erase a `held_chain`, of which the journal may have nothing."""
        backend = await self._backends.open_for_stored_data(origin)
        await backend.forget(task_ids)
        await self.forget(*task_ids)

    async def _erase_outside_journal(self, chain: Sequence[Entry]) -> None:
        for origin in {entry.origin for entry in chain}:
            backend = await self._backends.open_for_stored_data(origin)
            recorded = [entry.task_id for entry in chain if entry.origin == origin]
            await backend.forget([*dict.fromkeys([*recorded, *await backend.chains_of(recorded)])])
        if self._journal.data_dir:
            await anyio.to_thread.run_sync(erase_logs, self._journal.data_dir)

    async def _may_be_running(self, entry: Entry) -> bool:
        state = await self._registry.load(entry.task_id)
        if state.submission is Submission.QUEUED and entry.owner_id and self._journal.owner.sees_alive(entry.owner_id):
            return True  # its deadline may start only when it leaves the queue
        # Past its answer window a Task has ended, even if its outcome was never seen.
        return self._clock.now() < state.answer_due

    async def _write_what_can_be(self) -> None:
        if not self.fault:  # the backlog tries again by itself, and a locked file would make each reader wait
            with suppress(StorageError):  # what was written earlier can still be read
                await self._journal.events.flush()

    def _listed(self, entry: Entry) -> Entry:
        return self._registry.entries.get(entry.task_id, entry)


def _lineage(task_id: TaskId, chain: Sequence[Entry]) -> list[TaskId]:
    """Return the Task's ancestors, oldest first, and then the Task."""
    parents = {entry.task_id: entry.parent_task_id for entry in chain}
    lineage = [task_id]
    while parent := parents.pop(lineage[0], None):  # popped, since chosen Task IDs can form a ring
        lineage.insert(0, parent)
    return lineage
