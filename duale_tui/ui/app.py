"""The Textual app. It wires the screen to a workspace, and owns what belongs to the terminal as a whole."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any

from textual import events
from textual.notifications import Notify, SeverityLevel
from textual.reactive import Reactive
from textual.screen import Screen
from textual.theme import Theme

from duale_tui.config.settings import Settings
from duale_tui.tables.tables import Tables
from duale_tui.text.cleaning import clean
from duale_tui.ui.composer.composer import Composer
from duale_tui.ui.dialogs.dialog import Dialog
from duale_tui.ui.dialogs.picker import CommandPicker
from duale_tui.ui.dialogs.stopping import Quit, QuitDialog, has_running_work
from duale_tui.ui.dialogs.tools import ToolList, ToolsScreen
from duale_tui.ui.documents.browser import LibraryScreen
from duale_tui.ui.documents.items import ItemList
from duale_tui.ui.documents.viewer import DocumentView, Viewer
from duale_tui.ui.executors.dialog import DetailsDialog, SectionList
from duale_tui.ui.executors.tree import ExecutorTree
from duale_tui.ui.input.clipboard import copy
from duale_tui.ui.input.commands import Command
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.input.keys import Contexts, Keys
from duale_tui.ui.internals.app import TerminalApp, ToastNotice
from duale_tui.ui.internals.screen import LeanScreen
from duale_tui.ui.panes.pane import TaskPane
from duale_tui.ui.screen.key_gate import KeyGate
from duale_tui.ui.screen.main import MainScreen
from duale_tui.ui.screen.stage import Stage
from duale_tui.ui.tables.grid import CellGrid
from duale_tui.ui.tables.screen import TableScreen
from duale_tui.ui.tasklist.view import TaskList
from duale_tui.ui.text.find import FindBar
from duale_tui.ui.text.themes import DARK, LIGHT, readable_colours
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.scenarios import SCENARIOS
from duale_tui.workspace.workspace import Workspace

_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"
KEY_CONTEXTS: Contexts = (
    (MainScreen, Composer),
    *((MainScreen, Stage, region) for region in (TaskPane, TaskList, ExecutorTree)),
    (FindBar,),
    (Dialog,),
    (ToolsScreen, ToolList),
    (TableScreen, CellGrid),
    (DetailsDialog, SectionList),
    (LibraryScreen, ItemList),
    (LibraryScreen, Viewer, DocumentView),
)
"""Whose bindings are active together, and so must not share a key."""


class DualeApp(TerminalApp[Quit]):
    """It exits with what the user chose for the running Tasks, or None if they were not asked."""

    TITLE = "duale-tui"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    CAN_STAY = True
    """Whether the process can go on with its Tasks after the app has closed."""

    theme = Reactive(DARK.name)  # starting in Textual's own would have every stylesheet parsed twice

    def __init__(self, workspace: Workspace, settings: Settings, preferences: Mapping[str, str]) -> None:
        super().__init__()
        self.workspace, self.tables = workspace, Tables(workspace)
        self.keys = Keys(KEY_CONTEXTS, settings)
        self.main = MainScreen(workspace, self.tables, settings, preferences)
        self.gate = KeyGate(self, super().on_event, self.main)
        self.inputs = 0
        """Goes up with each key, paste, resize and use of the mouse, by which others can tell that the user is busy."""
        self.animation_level = "none"
        if settings.theme and settings.theme not in self.available_themes:
            raise settings.fault("theme", f"should be one of {', '.join(sorted(self.available_themes))}.")
        remembered = preferences.get("theme")
        self.theme = settings.theme or (remembered if remembered in self.available_themes else None) or DARK.name

    @cached_property
    def available_themes(self) -> dict[str, Theme]:
        return super().available_themes | {theme.name: theme for theme in (DARK, LIGHT)}

    def get_css_variables(self) -> dict[str, str]:
        variables = super().get_css_variables()
        if not self.current_theme.ansi:  # the terminal's own colours are unknown to us
            variables |= readable_colours(variables)
        self.theme_variables = variables
        return variables

    def get_default_screen(self) -> Screen[Any]:
        return self.main

    def on_mount(self) -> None:
        self.set_keymap(self.keys.remapped)
        self.write_control(_SAVE_TITLE)
        self.watch(self, "title", lambda title: self.write_control(f"\x1b]2;{title}\x07"))

    def on_resize(self, event: events.Resize) -> None:
        # Textual merges resizes. When they end at the size that they began with, only the terminal has lost its cells.
        if self.main.ready.is_set() and isinstance(self.screen, LeanScreen) and event.size == self.screen.outer_size:
            self.screen.repaint()

    async def on_event(self, event: events.Event) -> None:
        self.inputs += isinstance(event, events.InputEvent | events.Paste | events.Resize)
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            if isinstance(event, events.Key):
                self.main.make_way_for(event)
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
        seconds = self.NOTIFICATION_TIMEOUT if timeout is None else timeout
        self.post_message(Notify(ToastNotice(clean(message), clean(title), severity, seconds, markup=False)))

    def copy_to_clipboard(self, text: str) -> None:
        """Textual's text fields call this to copy and to cut."""
        copy(self.screen, text, "the text")

    def commands(self) -> Iterator[Command]:
        yield from self.main.commands()
        for name, card in SCENARIOS.items():
            yield Command(f"Scenario: {name}", partial(self._play, name), remark=card.description)
        opposite = LIGHT if self.current_theme.dark else DARK
        yield Command("Switch between light and dark", partial(self._choose_theme, opposite.name))
        for name, theme in sorted(self.available_themes.items()):
            if not theme.ansi:  # its contrast cannot be known, so only the settings can ask for one
                remark = "dark" if theme.dark else "light"
                yield Command(f"Theme: {name}", partial(self._choose_theme, name), remark=remark)

    async def action_palette(self) -> None:
        def run(command: Command | None) -> None:
            if command:
                self.call_later(command.run)  # by then the palette has closed, and focus is back

        await self.push_screen(CommandPicker([*self.commands()]), run)

    def action_help_quit(self) -> None:
        self.notify(f"Nothing was stopped. To quit, press {self.keys['quit']}.")

    async def action_quit(self) -> None:
        def leave(answer: str | None) -> None:
            if answer:
                self.exit(Quit(answer))

        if not has_running_work(self.workspace):
            self.exit()
        elif not isinstance(self.screen, QuitDialog):
            dialog = QuitDialog(self.workspace, self.tables, can_stay=self.CAN_STAY, width=self.size.width)
            await self.push_screen(dialog, leave)

    def exit(self, result: Quit | None = None, return_code: int = 0, message: Any = None) -> None:
        self.write_control(_RESTORE_TITLE)
        super().exit(result, return_code, message)

    def _play(self, scenario: str) -> None:
        in_background(self.main, partial(self.main.actions.start, Draft("").playing(scenario, self.workspace.home)))

    def _choose_theme(self, name: str) -> None:
        self.theme = name
        in_background(self.main, partial(self.workspace.preferences.remember, "theme", name))
