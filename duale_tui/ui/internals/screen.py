"""The base of every screen. It decides when to paint, and its compositor decides what."""

from typing import Any, Self, TypeVar

from textual import events, on
from textual.geometry import Region, Size
from textual.screen import Screen
from textual.widget import Widget

from duale_tui.ui.internals.compositor import LeanCompositor

T = TypeVar("T")


class LeanScreen(Screen[T]):
    """Textual lays out and paints everything after each step of opening or closing a screen, some five times in all.

    This one is painted whole only when it comes to the front, or its size, its styles or the terminal have changed.
    """

    def __init__(self) -> None:
        super().__init__()
        self._compositor = LeanCompositor()
        self._opening = True

    def refresh(self, *regions: Region, repaint: bool = True, layout: bool = False, recompose: bool = False) -> Self:
        """Ignore a request to repaint the whole screen. `repaint` is for when that is really needed."""
        return super().refresh(*regions, repaint=repaint and bool(regions), layout=layout, recompose=recompose)

    def repaint(self) -> None:
        super().refresh()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self.repaint()

    @on(events.Mount)
    def _watch_the_terminal(self) -> None:
        self.app.app_resume_signal.subscribe(self, lambda _: self.repaint())

    @on(events.Mount)
    def _hide_toasts(self) -> None:
        """Textual hides the empty rack just after the first paint, and that layout would hold up the first key."""
        self.query("ToastRack").set(display=False)

    @on(events.Unmount)
    def _stop_watching(self) -> None:
        self.app.app_resume_signal.unsubscribe(self)

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        event.refresh_styles = False  # every widget was styled as it was mounted, and is again when the theme changes
        if self._opening:
            self.call_after_refresh(self._paint_whole)
        else:
            self._paint_whole()

    def on_idle(self) -> None:
        """Paint now, where Textual would wait for its timer. A layout still waits, as more changes tend to follow."""
        if self._opening:
            # A widget clears this flag when it asks the screen for a layout. Once all have asked, one layout serves.
            if not any(widget._layout_required for widget in self.walk_children(Widget)):
                self._on_timer_update()
        elif self._dirty_widgets and not self._layout_required:
            self._on_timer_update()

    def _paint_whole(self) -> None:
        self._opening = False
        self._compositor._dirty_regions.add(self._compositor.size.region)
        self._compositor_refresh()

    def _screen_resized(self, size: Size) -> None:
        # A layout at a new size announces itself as another resize, to its screen and to all behind it.
        if size != self._compositor.size:
            super()._screen_resized(size)

    def _compositor_refresh(self) -> None:
        if self.is_active and not self._opening:
            super()._compositor_refresh()
            return
        self._dirty_widgets.clear()
        dirty = self._compositor._dirty_regions
        shows_through_a_dialog = self.is_current and not self.is_active
        if shows_through_a_dialog and dirty:  # the screen in front paints for it
            self._front._compositor._dirty_regions |= dirty
            self._front._set_dirty()  # a screenshot takes what is behind from its cache
            dirty.clear()
            self._front._compositor_refresh()

    @property
    def _front(self) -> "LeanScreen[Any]":
        front = self.app.screen
        assert isinstance(front, LeanScreen)
        return front
