"""Tool Calls that are waiting for a person's word."""

from collections.abc import Callable

from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.tools import ApprovalRequest


class Approvals:
    def __init__(self) -> None:
        self.pending: list[ApprovalRequest] = []
        self.on_change: list[Callable[[], None]] = []
        self._decisions: dict[tuple[TaskId, str], bool] = {}
        self._decided = Signal()

    async def ask(self, request: ApprovalRequest) -> bool:
        """The `Approver` that backends are given."""
        key = request.task_id, request.tool_call_id
        self.pending.append(request)
        self._changed()
        try:
            while key not in self._decisions:
                await self._decided.wait()
            return self._decisions[key]
        finally:
            self._decisions.pop(key, None)
            if request in self.pending:
                self.pending.remove(request)
                self._changed()

    def decide(self, request: ApprovalRequest, approved: bool) -> bool:
        """Return whether the call was still waiting: a Stop or a time-out withdraws it."""
        if request not in self.pending:
            return False
        self.pending.remove(request)
        self._decisions[request.task_id, request.tool_call_id] = approved
        self._decided.notify()
        self._changed()
        return True

    def first_for(self, task_id: TaskId) -> ApprovalRequest | None:
        return next((request for request in self.pending if request.task_id == task_id), None)

    def _changed(self) -> None:
        for listener in self.on_change:
            listener()
