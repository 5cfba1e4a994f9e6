"""Where a model reports during its turns."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from duale_tui.harness.log import TaskLog
from duale_tui.sdk.events import ProviderRequest


@dataclass(slots=True)
class TurnReport:
    """The `TurnOutput` of one turn."""

    stream_to: TaskLog | None
    """None if this turn's text is not previewed."""
    writing: bool = False
    thoughts: list[str] = field(default_factory=list)
    requests: list[ProviderRequest] = field(default_factory=list)

    def write(self, text: str) -> None:
        if text:
            self.writing = True
            if self.stream_to:
                self.stream_to.stream(text)

    def think(self, text: str) -> None:
        self.thoughts.append(text)

    def retrying(self, reason: str, attempt: int, retry_at: datetime) -> None:
        self.thoughts.clear()

    def restart(self) -> None:
        self.writing = False
        if self.stream_to:
            self.stream_to.withdraw_preview()

    def record(
        self, request: ProviderRequest, sent: dict[str, Any] | None = None, received: dict[str, Any] | None = None
    ) -> None:
        self.requests.append(request)
