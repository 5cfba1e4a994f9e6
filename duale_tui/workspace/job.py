"""What this process holds of each Task that it sends or follows."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import anyio

from duale_tui.journal.tasks import SendOptions
from duale_tui.sdk.backend import Backend
from duale_tui.sdk.errors import DualeError, StorageError
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.workspace.submission import Phase

UNSETTLED = (Submission.QUEUED, Submission.SENDING)
"""A Task in one of these is still some process's to send."""


@dataclass(frozen=True, slots=True)
class Policy:
    """What differs between the app, a command and a user's program."""

    max_running: float
    on_unrecorded: Callable[[StorageError], None] | None = None
    """If there is one, a request that cannot be recorded is reported to it and sent. Otherwise it is not sent."""
    tool_names: Callable[[], Collection[str]] = tuple
    """The SDK Tools that this process now runs for the Tasks that it follows."""


@dataclass(eq=False)
class Job:
    """This process's work on one Task."""

    state: TaskState
    phase: Phase
    options: SendOptions | None = None
    """None for a Task that is only followed."""
    backend: Backend | None = None
    activity: str = ""
    """A line for the user on what it waits for, such as an upload."""
    error: DualeError | None = None
    """Why it was not sent, or why its outcome was not seen."""
    listeners: list[Callable[[Envelope], None]] = field(default_factory=list)
    """Given each event exactly as the backend delivers it."""
    finished: anyio.Event = field(default_factory=anyio.Event)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    phase_scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    """Covers only the present phase's work, which a withdrawal cancels."""
    last_seen: Submission | None = None
    """The Task's `submission` at the last look-up. If that has changed since, another process has acted on it."""

    @property
    def sends(self) -> bool:
        return self.options is not None
