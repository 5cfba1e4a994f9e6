"""Where a model reports during its turns."""

from dataclasses import dataclass, field

from duale_tui.harness.log import TaskLog
from duale_tui.harness.storable import storable_text
from duale_tui.sdk.events import ContentDelta, ContentReset, ProviderRequest


class PreviewStream:
    """A Task's streamed text. Withdrawing it starts a new generation."""

    def __init__(self, log: TaskLog) -> None:
        self._log = log
        self._generation, self._sequence = 1, 0

    def write(self, text: str) -> None:
        self._log.stream(ContentDelta(delta=storable_text(text), generation=self._generation, sequence=self._sequence))
        self._sequence += 1

    def withdraw(self) -> None:
        if self._sequence:
            self._generation, self._sequence = self._generation + 1, 0
            self._log.emit(ContentReset(generation=self._generation))


@dataclass(slots=True)
class TurnReport:
    """The `TurnOutput` of one turn."""

    preview: PreviewStream | None
    writing: bool = False
    requests: list[ProviderRequest] = field(default_factory=list)

    def write(self, text: str) -> None:
        if text:
            self.writing = True
            if self.preview:
                self.preview.write(text)

    def restart(self) -> None:
        self.writing = False
        if self.preview:
            self.preview.withdraw()

    def record(self, request: ProviderRequest) -> None:
        self.requests.append(request)
