"""Where a model reports during its turns."""

from dataclasses import dataclass, field

from duale_tui.harness.log import TaskLog
from duale_tui.sdk.events import ProviderRequest


@dataclass(slots=True)
class TurnReport:
    """The `TurnOutput` of one turn."""

    stream_to: TaskLog | None
    """None if this turn's text is not previewed."""
    writing: bool = False
    requests: list[ProviderRequest] = field(default_factory=list)

    def write(self, text: str) -> None:
        if text:
            self.writing = True
            if self.stream_to:
                self.stream_to.stream(text)

    def restart(self) -> None:
        self.writing = False
        if self.stream_to:
            self.stream_to.withdraw_preview()

    def record(self, request: ProviderRequest) -> None:
        self.requests.append(request)
