"""What the app needs and Textual has no public hook for."""

import logging
from typing import Any, TypeVar

from textual import events
from textual.app import App
from textual.await_remove import AwaitRemove
from textual.dom import DOMNode
from textual.driver import Driver
from textual.errors import NoWidget
from textual.notifications import Notification
from textual.widget import Widget
from textual.worker import Worker
from textual.worker_manager import WorkerManager

from duale_tui.ui.internals.keyboard import KeyboardDriver

T = TypeVar("T")
logger = logging.getLogger(__name__)
_MIN_TOAST_SECONDS = 0.1


class _Workers(WorkerManager):
    """Ends a widget's background work as soon as the widget's removal begins.

    Textual ends it only after the widget's children are gone. Work that resumed in between would not find them.
    """

    def add_worker(self, worker: Worker[Any], start: bool = True, exclusive: bool = True) -> None:
        super().add_worker(worker, start, exclusive)
        self.cancel_those_of_removed_widgets()

    def cancel_those_of_removed_widgets(self) -> None:
        for worker in self:
            if worker.node._pruning and not worker.is_cancelled:
                worker.cancel()


class TerminalApp(App[T], inherit_bindings=False):
    crashed = False
    _workers: _Workers

    def __init__(self) -> None:
        super().__init__()
        self._workers = _Workers(self)

    def get_driver_class(self) -> type[Driver]:
        return KeyboardDriver

    async def on_event(self, event: events.Event) -> None:
        # A removed widget keeps its place until the next layout, and Textual crashes on starting a selection in it.
        if not (isinstance(event, events.MouseDown | events.MouseMove) and self._is_over_removed_widget(event)):
            await super().on_event(event)

    def _is_over_removed_widget(self, event: events.MouseEvent) -> bool:
        if event.is_forwarded or not self.screen_stack:
            return False
        try:
            widget, _ = self.screen.get_widget_at(event.x, event.y)
        except NoWidget:
            return False
        return not widget.is_attached

    def write_control(self, sequence: str) -> None:
        """Send a control sequence in its turn among the repaints."""
        if self._driver:
            self._driver.write(sequence)

    def replace_toast(self, old: Notification | None, new: Notification | None) -> None:
        if old:
            self._unnotify(old, refresh=False)
        if new:
            self._notifications.add(new)
        self._refresh_notifications()

    def _prune(self, *nodes: Widget, parent: DOMNode | None = None) -> AwaitRemove:
        removal = super()._prune(*nodes, parent=parent)
        self._workers.cancel_those_of_removed_widgets()
        return removal

    def _handle_exception(self, error: Exception) -> None:
        # Textual would print the traceback with every frame's local variables, where a token could be.
        logger.error("Internal error in the app", exc_info=getattr(error, "error", error))
        self.crashed = True
        super()._handle_exception(error)
        self._exit_renderables.clear()


class ToastNotice(Notification):
    """A notification whose time left is never negative.

    Textual builds the toasts anew on each screen: it checks that one has not expired, then starts a timer for the time
    left. If the time runs out between the two, that timer loops without yielding, and the whole process freezes.
    """

    @property
    def time_left(self) -> float:
        return max(super().time_left, _MIN_TOAST_SECONDS)

    @property
    def has_expired(self) -> bool:
        return super().time_left <= 0
