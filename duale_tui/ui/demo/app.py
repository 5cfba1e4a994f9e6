"""The app, playing the tour until it ends or the user takes over."""

from collections.abc import Mapping
from typing import Any

from textual import events
from textual.screen import Screen

from duale_tui.config.settings import Settings
from duale_tui.ui.app import DualeApp
from duale_tui.ui.demo.bar import TourBar
from duale_tui.ui.demo.clock import TourClock
from duale_tui.ui.demo.tour import Tour
from duale_tui.workspace.workspace import Workspace


class DemoApp(DualeApp):
    # Textual would look for the stylesheet beside this file.
    CSS_PATH = f"../{DualeApp.CSS_PATH}"
    CAN_STAY = False

    def __init__(self, workspace: Workspace, settings: Settings, preferences: Mapping[str, str]) -> None:
        super().__init__(workspace, settings, preferences)
        assert isinstance(workspace.clock, TourClock)
        self.touring = True
        self._clock = workspace.clock
        self.tour = Tour(self, self._clock)

    def on_ready(self) -> None:
        if self.touring:
            self.screen_change_signal.subscribe(self, self._add_bar, immediate=True)
            self._add_bar(self.screen)
            self.run_worker(self._play_tour(), group="tour")

    async def on_event(self, event: events.Event) -> None:
        if self.tour.keyboard.pressed(event):
            if not self.touring:
                return  # it was on its way when the user took over
        elif self.touring and isinstance(event, events.Key | events.Paste | events.MouseDown):
            self.workers.cancel_group(self, "tour")
            self._hand_over("You have the keyboard")
            return
        await super().on_event(event)

    async def _play_tour(self) -> None:
        await self.tour.play()
        self._hand_over("That was the tour")

    def _add_bar(self, screen: Screen[Any]) -> None:
        def add() -> None:
            if self.touring and not screen.query(TourBar):
                screen.mount(TourBar(self.tour.caption))

        screen.call_later(add)  # by then it has composed

    def _hand_over(self, title: str) -> None:
        self.touring = False
        self._clock.release()
        for screen in self.screen_stack:
            screen.query(TourBar).remove()
        keys = self.keys
        message = f"{keys['new_task']} starts a Task, {keys['help']} lists the keys, and {keys['quit']} quits."
        self.notify(f"{message} Nothing here is kept.", title=title, timeout=8)
