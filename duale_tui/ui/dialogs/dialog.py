"""The frame that every dialog shares, and the plain choice between buttons."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Static
from textual.widgets.button import ButtonVariant

from duale_tui.ui.input.intents import in_background
from duale_tui.ui.internals.screen import LeanScreen

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class DialogButton:
    id: str
    label: str
    variant: ButtonVariant = "primary"


class Dialog(LeanScreen[T | None], ModalScreen[T | None]):
    """Dismissed with None when it is cancelled."""

    DEFAULT_CSS = """
    Dialog {
        align: center middle;
        background: $background 60%;
        #frame {
            width: 72; max-width: 100%; height: auto; max-height: 100%;
            padding: 1 2; background: $surface;
            border: round $primary; border-title-style: bold; border-title-color: $foreground;
        }
        &.-wide #frame { width: 110; }
        #body { height: auto; max-height: 75vh; margin-bottom: 2; scrollbar-size-vertical: 1; }
        #buttons { dock: bottom; height: 1; align-horizontal: right; }
        #buttons Button { margin-left: 2; min-width: 10; background: $panel; color: $foreground; text-style: none; }
        #buttons Button:focus { background: $text-primary; color: $background; text-style: bold underline; }
        #buttons Button.-error:focus { background: $text-error; }
        Input, Input.-textual-compact, Input.-textual-compact:focus { background: $panel; padding: 0 1; }
        .field { height: 1; }
        .field Input { width: 1fr; }
        .name { color: $foreground 65%; }
        .field:focus-within .name { color: $text-primary; text-style: bold; }
        &.-cramped #frame { padding: 0 1; }
        &.-cramped #body { margin-bottom: 1; max-height: 65vh; }
        &.-cramped #buttons Button { margin-left: 1; min-width: 0; }
    }
    """
    BINDINGS = [
        Binding("escape,ctrl+g", "cancel", "Close a dialog", id="dialog.close"),
        Binding("ctrl+q", "app.quit", "Quit", id="quit"),
        Binding("left", "app.focus_previous"),
        Binding("right", "app.focus_next"),
        Binding("up,k", "scroll_body(-1)"),
        Binding("down,j", "scroll_body(1)"),
        Binding("pageup", "scroll_body(-10)"),
        Binding("pagedown", "scroll_body(10)"),
    ]

    def __init__(self, title: str, buttons: Sequence[DialogButton] = (), *, cancel: str = "Cancel") -> None:
        super().__init__()
        self.set_class(self.app.size.height < 20 or self.app.size.width < 60, "-cramped", update=False)
        self._heading, self._buttons, self._cancel = title, buttons, cancel

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def pressed(self, button_id: str) -> None:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(id="frame") as frame:
            frame.border_title = Content(self._heading)
            with VerticalScroll(id="body", can_focus=False):
                yield from self.body()
            with Horizontal(id="buttons"):
                for each in (DialogButton("cancel", self._cancel, "default"), *self._buttons):
                    button = Button(each.label, each.variant, id=each.id, compact=True)
                    button.active_effect_duration = 0
                    yield button

    @on(Button.Pressed, "#buttons Button")
    def _button_clicked(self, event: Button.Pressed) -> None:
        event.stop()
        if event.button.id == "cancel":
            self.action_cancel()
        elif self.is_active:
            self.pressed(event.button.id or "")

    @on(events.Key)
    @on(events.Paste)
    def _typed_by_mistake(self, event: events.Key | events.Paste) -> None:
        if isinstance(self.focused, Button) and (isinstance(event, events.Paste) or event.is_printable):
            self.set_focus(self.query_one("#cancel"))

    def action_cancel(self) -> None:
        if self.is_active:
            self.dismiss(None)

    def action_scroll_body(self, rows: int) -> None:
        self.query_one("#body").scroll_relative(y=rows, animate=False)


async def ask(owner: Widget, dialog: Dialog[T], then: Callable[[T], Awaitable[object]]) -> None:
    """Open a dialog. Unless it is cancelled, `then` gets its result, as background work of `owner`."""
    await owner.app.push_screen(
        dialog, lambda result: None if result is None else in_background(owner, partial(then, result))
    )


class Choice(Dialog[str]):
    """Some text, and buttons. It gives the id of the one that was pressed."""

    def __init__(
        self,
        title: str,
        text: Content,
        *buttons: DialogButton,
        focus: str = "cancel",
        cancel: str = "",
        wide: bool = False,
    ) -> None:
        super().__init__(title, buttons, cancel=cancel or ("Cancel" if buttons else "Close"))
        self.set_class(wide, "-wide")
        self._text, self._first_focus = text, focus

    def on_mount(self) -> None:
        self.set_focus(self.query_one(f"#{self._first_focus}"))

    def body(self) -> ComposeResult:
        yield Static(self._text)

    def pressed(self, button_id: str) -> None:
        self.dismiss(button_id)
