"""What the app needs and Textual has no public hook for."""

import logging
from typing import TypeVar

from textual.app import App
from textual.driver import Driver

from duale_tui.ui.internals.keyboard import KeyboardDriver

T = TypeVar("T")
logger = logging.getLogger(__name__)


class TerminalApp(App[T], inherit_bindings=False):
    crashed = False

    def get_driver_class(self) -> type[Driver]:
        return KeyboardDriver

    def write_control(self, sequence: str) -> None:
        """Send a control sequence in its turn among the repaints."""
        if self._driver:
            self._driver.write(sequence)

    def _handle_exception(self, error: Exception) -> None:
        # Textual would print the traceback with every frame's local variables, where a token could be.
        logger.error("Internal error in the app", exc_info=getattr(error, "error", error))
        self.crashed = True
        super()._handle_exception(error)
        self._exit_renderables.clear()
