"""Tool Calls that wait for a person's approval, in this process or in another on the same data folder.

The process that has a call posts it in the journal, and every app lists it. The first answer to reach the journal
counts, and the watcher brings it back. If the journal cannot be written, a call can still be answered where it waits.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import anyio

from duale_tui.journal.approvals import SharedApproval
from duale_tui.journal.journal import Journal
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.tools import (
    NO_APPROVE_FUNCTION,
    NOBODY_TO_ASK,
    ApprovalRequest,
    ApprovalScope,
    CallKey,
    ListedTool,
    ToolState,
)


class Approvals:
    """Each `ask` method is an `Approver`, for one kind of process."""

    def __init__(self, journal: Journal) -> None:
        self.on_change: list[Callable[[], None]] = []
        self._stored, self._sharing = journal.approvals, journal.sharing
        self._ours: dict[CallKey, ApprovalRequest] = {}
        self._theirs: dict[CallKey, ApprovalRequest] = {}
        self._decisions: dict[CallKey, bool] = {}
        self._decided = Signal()

    @property
    def pending(self) -> list[ApprovalRequest]:
        return [*self._ours.values(), *self._theirs.values()]

    def for_task(self, task_id: TaskId) -> ApprovalRequest | None:
        return next((request for request in self.pending if request.task_id == task_id), None)

    async def attend(self) -> None:
        """Let programs on this data folder know that there is a person here to ask."""
        with suppress(StorageError):  # then they could not post their calls either
            await self._sharing.attend()

    async def ask(self, request: ApprovalRequest) -> bool:
        """Wait for an answer from any app, even one that is not open yet."""
        key = request.key
        try:
            with suppress(StorageError):
                if not await self._stored.post(request):
                    return True
            self._ours[key] = request
            self._changed()
            while key not in self._decisions:
                await self._decided.wait()
            return self._decisions[key]
        finally:
            self._decisions.pop(key, None)
            if self._ours.pop(key, None):
                self._changed()
            with anyio.CancelScope(shield=True), suppress(StorageError):  # then it lapses with this process
                await self._stored.remove(request)

    async def ask_an_open_app(self, request: ApprovalRequest) -> bool | str:
        with suppress(StorageError):
            if await self._sharing.is_attended():
                return await self.ask(request)
        return await self._is_covered(request) or NO_APPROVE_FUNCTION

    async def ask_nobody(self, request: ApprovalRequest) -> bool | str:
        """Only a standing approval lets the call run."""
        return await self._is_covered(request) or NOBODY_TO_ASK

    async def decide(self, request: ApprovalRequest, approved: bool, scope: ApprovalScope = "call") -> bool:
        """Return whether the call was still waiting. A Stop, a time-out or another window's answer ends the wait."""
        key, was_first = request.key, None
        is_ours = key in self._ours
        try:
            was_first = await self._stored.answer(request, approved, scope)
        except StorageError:
            if not is_ours or scope != "call":
                raise
        if is_ours and was_first is not False:
            return self._settle(key, approved) or bool(was_first)
        if self._theirs.pop(key, None):
            self._changed()
        return bool(was_first)

    async def with_standing(self, tools: Sequence[ListedTool]) -> list[ListedTool]:
        """Return the Tools, with those marked that the user has approved for always."""
        always = await self._stored.always_approved()
        may_ask = (ToolState.NEEDS_APPROVAL, ToolState.ON_OFFER)
        return [
            tool._replace(state=ToolState.ALWAYS_APPROVED)
            if tool.state in may_ask and (tool.provider, tool.name) in always
            else tool
            for tool in tools
        ]

    async def revoke(self, tool: ListedTool) -> None:
        await self._stored.revoke(tool.provider, tool.name)

    def take_in(self, shared: Sequence[SharedApproval]) -> None:
        """Learn from the journal of other processes' calls, and of answers given elsewhere to ours."""
        for request, is_ours, approved in shared:
            if is_ours and approved is not None:
                self._settle(request.key, approved)
        theirs = {each.request.key: each.request for each in shared if not each.is_ours and each.approved is None}
        if theirs.keys() != self._theirs.keys():
            self._theirs = theirs
            self._changed()

    async def _is_covered(self, request: ApprovalRequest) -> bool:
        try:
            return await self._stored.is_covered(request)
        except StorageError:
            return False

    def _settle(self, key: CallKey, approved: bool) -> bool:
        if self._ours.pop(key, None) is None:
            return False
        self._decisions[key] = approved
        self._decided.notify()
        self._changed()
        return True

    def _changed(self) -> None:
        for listener in self.on_change:
            listener()
