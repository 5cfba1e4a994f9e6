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
        """Textual does this just after the first paint, and the layout that follows would hold up the first key."""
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
        """Textual would wait for its timer. That is worth it only for a layout, which more changes tend to follow."""
        if self._opening:
            if not any(widget._layout_required for widget in self.walk_children(Widget)):  # all have asked by now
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
        if self.is_current and not self.is_active and (dirty := self._compositor._dirty_regions):
            self._front._compositor._dirty_regions |= dirty
            self._front._set_dirty()  # a screenshot takes what is behind from its cache
            dirty.clear()
            self._front._compositor_refresh()

    @property
    def _front(self) -> "LeanScreen[Any]":
        front = self.app.screen
        assert isinstance(front, LeanScreen)
        return front
