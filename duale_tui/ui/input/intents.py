"""What a user wants done, and how it is done without holding up the next key or ending the app."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import cast

from textual.message import Message
from textual.widget import Widget
from textual.worker import WorkType

from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.state import TaskState


class Intent(StrEnum):
    """What to do with a Task. Widgets post one in a `Wanted`, and `TaskActions` and `Drafting` carry it out."""

    REPLY = auto()
    BRANCH = auto()
    QUOTE = auto()
    RESTORE = auto()
    STOP = auto()
    AGAIN = auto()
    AGAIN_ELSEWHERE = auto()
    CONTINUE_ELSEWHERE = auto()
    RESUME = auto()
    SOURCES = auto()
    FIRST_SOURCE = auto()
    RENAME = auto()
    STAR = auto()
    APPROVE = auto()
    COPY_ANSWER = auto()
    COPY_ID = auto()
    EXPORT = auto()
    FORGET = auto()


@dataclass
class Wanted(Message):
    intent: Intent
    state: TaskState


@contextmanager
def faults_as_toasts(widget: Widget) -> Iterator[None]:
    """An error of ours ends the action that met it, not the app."""
    try:
        yield
    except DualeError as error:
        widget.notify(str(error), severity="error", timeout=10)


def in_background(widget: Widget, work: Callable[[], Awaitable[object]]) -> None:
    """Do `work` without holding up the next key."""

    async def reporting() -> None:
        with faults_as_toasts(widget):
            await work()

    # A function rather than a coroutine, which would never be awaited if the app closed first.
    widget.run_worker(cast(WorkType[None], reporting))
