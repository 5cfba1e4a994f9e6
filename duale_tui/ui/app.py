"""The Textual app. It wires the screen to a workspace, and owns what belongs to the terminal as a whole."""

import logging
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from textual import events
from textual.app import App, SystemCommand
from textual.dom import DOMNode
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.theme import Theme

from duale_tui.sdk.scenarios import SCENARIOS
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.text import clean
from duale_tui.settings import Settings
from duale_tui.ui.commands import binding_commands
from duale_tui.ui.composer.composer import Composer
from duale_tui.ui.dialogs.dialog import Dialog
from duale_tui.ui.key_gate import KeyGate
from duale_tui.ui.keys import Keys
from duale_tui.ui.main_screen import MainScreen
from duale_tui.ui.panes.pane import TaskPane
from duale_tui.ui.quitting import live_tasks, quit_dialog
from duale_tui.ui.stage import Stage
from duale_tui.ui.tasklist.view import TaskList
from duale_tui.ui.themes import DARK, LIGHT
from duale_tui.ui.trace.tree import TraceTree
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.workspace import Workspace

logger = logging.getLogger(__name__)

KEY_CONTEXTS: tuple[tuple[type[DOMNode], ...], ...] = (
    (MainScreen, Composer),
    *((MainScreen, Stage, region) for region in (TaskPane, TaskList, TraceTree)),
    (Dialog,),
)
_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"


class DualeApp(App[list[TaskState]], inherit_bindings=False):
    """It exits with the live Tasks that the user wants stopped."""

    TITLE = "duale-tui"
    CSS_PATH = "app.tcss"

    def __init__(self, workspace: Workspace, settings: Settings, preferences: Mapping[str, str]) -> None:
        self.COMMAND_PALETTE_BINDING = settings.keys.get("commands", "ctrl+p").split(",")[0]  # type: ignore[misc]
        super().__init__()
        self.workspace = workspace
        self.keys = Keys(KEY_CONTEXTS, settings)
        self.gate = KeyGate(self, super().on_event)
        self.main = MainScreen(workspace, settings, preferences.get("draft"))
        self.crashed = False
        self.animation_level = "none"
        for theme in (DARK, LIGHT):
            self.register_theme(theme)
        if settings.theme and settings.theme not in self.available_themes:
            raise settings.fault("theme", f"should be one of {', '.join(sorted(self.available_themes))}.")
        remembered = preferences.get("theme")
        self.theme = settings.theme or (remembered if remembered in self.available_themes else None) or DARK.name
        self._first_theme: str | None = self.theme

    def get_default_screen(self) -> Screen[Any]:
        return self.main

    def on_mount(self) -> None:
        self.set_keymap(self.keys.remapped)
        self.theme_changed_signal.subscribe(self, self._remember_theme)
        self._write(_SAVE_TITLE)
        self.watch(self, "title", lambda title: self._write(f"\x1b]2;{title}\x07"))

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            await self.gate.admit(event)
        else:
            await super().on_event(event)

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """Any toast may hold outside text, so none is markup, whatever the caller asks."""
        super().notify(clean(message), title=clean(title), severity=severity, timeout=timeout, markup=False)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if screen is not self.main:
            return
        yield from binding_commands(screen)
        yield SystemCommand("Change the theme", "The choice is remembered", self.action_change_theme)
        yield SystemCommand("Switch between light and dark", "The choice is remembered", self._switch_brightness)
        for name, card in SCENARIOS.items():
            yield SystemCommand(f"Scenario: {name}", card.description, partial(self._play, name))

    def action_command_palette(self) -> None:
        if self.screen is self.main:
            super().action_command_palette()

    def action_help_quit(self) -> None:
        self.notify(f"Nothing was stopped. To quit, press {self.keys['quit']}.")

    async def action_quit(self) -> None:
        if (dialog := quit_dialog(self.workspace)) is None:
            self.exit([])
        else:
            await self.push_screen(dialog, self._quit_answered)

    def exit(self, result: list[TaskState] | None = None, return_code: int = 0, message: Any = None) -> None:
        self._write(_RESTORE_TITLE)
        super().exit(result, return_code, message)

    def _quit_answered(self, answer: str | None) -> None:
        if answer:
            self.exit(live_tasks(self.workspace) if answer == "stop" else [])

    def _play(self, scenario: str) -> None:
        self.main.actions.run(self.main.actions.start(Draft("").playing(scenario, self.workspace.home)))

    def _switch_brightness(self) -> None:
        self.theme = LIGHT.name if self.current_theme.dark else DARK.name

    def _remember_theme(self, theme: Theme) -> None:
        if theme.name != self._first_theme:
            self._first_theme = None
            self.main.actions.run(self.workspace.journal.remember("theme", theme.name))

    def _write(self, control: str) -> None:
        if self._driver:
            self._driver.write(control)

    def _handle_exception(self, error: Exception) -> None:
        # Textual would print the traceback with every frame's local variables, where a token could be.
        logger.error("Internal error in the app", exc_info=getattr(error, "error", error))
        self.crashed = True
        super()._handle_exception(error)
        self._exit_renderables.clear()
