"""Tool Calls that are waiting for a person's approval, in this process or in another on the same data folder."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias

import anyio

from duale_tui.journal.journal import Journal
from duale_tui.journal.sharing import SharedApproval
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.tools import ApprovalRequest

_CallKey: TypeAlias = tuple[TaskId, str]


class Approvals:
    """The first answer to reach the journal counts. Without a journal, only this process can answer."""

    def __init__(self, journal: Journal | None = None) -> None:
        self.on_change: list[Callable[[], None]] = []
        self._journal = journal
        self._ours: dict[_CallKey, ApprovalRequest] = {}
        self._theirs: dict[_CallKey, ApprovalRequest] = {}
        self._decisions: dict[_CallKey, bool] = {}
        self._decided = Signal()

    @property
    def pending(self) -> list[ApprovalRequest]:
        return [*self._ours.values(), *self._theirs.values()]

    def for_task(self, task_id: TaskId) -> ApprovalRequest | None:
        return next((request for request in self.pending if request.task_id == task_id), None)

    async def ask(self, request: ApprovalRequest) -> bool:
        """The `Approver` that backends are given. They cancel it at a Stop, or when the call's time runs out."""
        key = _key(request)
        self._ours[key] = request
        self._changed()
        try:
            if self._journal:
                with suppress(StorageError):  # it can still be answered here
                    await self._journal.sharing.post_approval(request)
            while key not in self._decisions:
                await self._decided.wait()
            return self._decisions[key]
        finally:
            self._decisions.pop(key, None)
            if self._ours.pop(key, None):
                self._changed()
            if self._journal:
                with anyio.CancelScope(shield=True), suppress(StorageError):  # then it lapses with this process
                    await self._journal.sharing.remove_approval(request)

    async def decide(self, request: ApprovalRequest, approved: bool) -> bool:
        """Return whether the call was still waiting. A Stop, a time-out or another window's answer ends the wait."""
        key, was_first = _key(request), None
        is_ours = key in self._ours
        try:
            if self._journal:
                was_first = await self._journal.sharing.answer_approval(request, approved)
        except StorageError:
            if not is_ours:
                raise
        if is_ours and was_first is not False:
            return self._settle(key, approved) or bool(was_first)
        if self._theirs.pop(key, None):
            self._changed()
        return bool(was_first)

    def take_in(self, shared: Sequence[SharedApproval]) -> None:
        """Learn from the journal of other processes' calls, and of answers given elsewhere to ours."""
        for request, is_ours, approved in shared:
            if is_ours and approved is not None:
                self._settle(_key(request), approved)
        theirs = {_key(each.request): each.request for each in shared if not each.is_ours and each.approved is None}
        if theirs.keys() != self._theirs.keys():
            self._theirs = theirs
            self._changed()

    def _settle(self, key: _CallKey, approved: bool) -> bool:
        if self._ours.pop(key, None) is None:
            return False
        self._decisions[key] = approved
        self._decided.notify()
        self._changed()
        return True

    def _changed(self) -> None:
        for listener in self.on_change:
            listener()


def _key(request: ApprovalRequest) -> _CallKey:
    return request.task_id, request.tool_call_id
