"""An error of ours ends the action that met it, not the app."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import cast

from textual.widget import Widget
from textual.worker import WorkType

from duale_tui.sdk.errors import DualeError


@contextmanager
def faults_as_toasts(widget: Widget) -> Iterator[None]:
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
