"""Task history: what each Task has on record, and the part of its ancestors' that a branch shares."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from duale_tui.harness.models.model import Call, ProviderFields
from duale_tui.sdk.cells import CellRules
from duale_tui.sdk.events import Source, ToolCallOutcome
from duale_tui.sdk.record import Record
from duale_tui.sdk.requests import TaskId
from duale_tui.storage.folder import RETENTION

MAIN_WORK = "main"
"""The span ID of a Task's main work."""
BEFORE_CARRIED_ANSWER = "\n\nThis was said in reply to the answer:\n"


class HistoryEntry(Record):
    """One item on record. A final answer is never one, which is how a branch comes not to inherit it."""

    role: Literal["instruction", "reply", "result", "material"]
    """Material is text of a document that the harness fetched for the instruction. It is sent before it."""
    executor: str = MAIN_WORK
    text: str
    calls: tuple[Call, ...] = ()
    call_id: str | None = None
    tool: str | None = None
    outcome: ToolCallOutcome | None = None
    attachments: tuple[str, ...] = ()
    """The names of the files that came with an instruction."""
    descriptions: dict[str, str] = Field(default_factory=dict)
    """What the user said of those files, by name."""
    replies_to: str | None = None
    """The answer that an instruction replies to."""
    cell: CellRules | None = None
    provider: ProviderFields | None = None
    sources: tuple[Source, ...] = ()

    @property
    def full_text(self) -> str:
        """What Recall rereads."""
        if self.replies_to is not None:
            return self.text + BEFORE_CARRIED_ANSWER + self.replies_to
        calls = (f"\n{call.name}({json.dumps(call.arguments, ensure_ascii=False)})" for call in self.calls)
        return self.text + "".join(calls)


@dataclass(frozen=True, slots=True)
class HistorySegment:
    """One Task's entries, from its instruction on. An ancestor's entries stop where the branch began."""

    task_id: TaskId
    submitted_at: datetime
    entries: Sequence[HistoryEntry]

    def referenced(self) -> Iterator[tuple[str, HistoryEntry]]:
        """Yield each entry with the reference by which Recall rereads it."""
        return ((f"{self.task_id}#{position}", entry) for position, entry in enumerate(self.entries))


@dataclass(frozen=True, slots=True)
class History:
    inherited: Sequence[HistorySegment]
    """Oldest first."""
    own: HistorySegment

    def retained(self, now: datetime) -> list[HistorySegment]:
        return [*(segment for segment in self.inherited if now - segment.submitted_at <= RETENTION), self.own]
