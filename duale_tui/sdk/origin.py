"""Where a Task runs."""

from typing import Literal, TypeAlias

from duale_tui.sdk.record import Record

BackendName: TypeAlias = Literal["mock", "local", "live"]


class Origin(Record):
    """A Task is only ever followed, continued or stopped at its origin."""

    backend: BackendName
    identity: str | None = None
    """The Agent Identity. On Duale AI it is None until the service has said whose the token is."""
    endpoint: str | None = None
    """Duale AI's address, or the model server's."""
    model: str | None = None
    library: str | None = None
    """The harness's Library folder; None is the sample."""

    def __str__(self) -> str:
        place = f" at {self.endpoint}" if self.endpoint else ""
        model = f" ({self.model})" if self.model else ""
        return f"{self.backend}{model}{place}" + (f", identity {self.identity}" if self.identity else "")
