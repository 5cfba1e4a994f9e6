"""Task history: what each Task has on record, and the part of its ancestors' that a branch shares."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from duale_tui.harness.limits import RETENTION
from duale_tui.harness.models.model import Call, ProviderFields
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.record import Record
from duale_tui.sdk.requests import TaskId

MAIN_WORK = "main"
"""The span ID of a Task's main work."""


class Entry(Record):
    """One item on record. A final answer is never one, which is how a branch comes not to inherit it."""

    role: Literal["instruction", "reply", "result"]
    executor: str = MAIN_WORK
    text: str
    calls: tuple[Call, ...] = ()
    call_id: str | None = None
    tool: str | None = None
    outcome: ToolCallOutcome | None = None
    attachments: tuple[str, ...] = ()
    """The names of the files that came with an instruction."""
    provider: ProviderFields | None = None

    @property
    def full_text(self) -> str:
        calls = (f"\n{call.name}({json.dumps(call.arguments, ensure_ascii=False)})" for call in self.calls)
        return self.text + "".join(calls)


@dataclass(frozen=True, slots=True)
class Stretch:
    """One Task's entries, from its instruction on. An ancestor's end where the branch left it."""

    task_id: TaskId
    submitted_at: datetime
    entries: Sequence[Entry]

    def referenced(self) -> Iterator[tuple[str, Entry]]:
        """Yield each entry with the reference by which Recall rereads it."""
        return ((f"{self.task_id}#{position}", entry) for position, entry in enumerate(self.entries))


@dataclass(frozen=True, slots=True)
class History:
    inherited: Sequence[Stretch]
    """Oldest first."""
    own: Stretch

    def retained(self, now: datetime) -> list[Stretch]:
        return [*(stretch for stretch in self.inherited if now - stretch.submitted_at <= RETENTION), self.own]
