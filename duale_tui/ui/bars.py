"""The header and the footer."""

from collections import Counter

from textual import events
from textual.content import Content

from duale_tui.sdk.backend import Backend, capabilities_of
from duale_tui.sdk.state import Status
from duale_tui.sdk.text import one_line
from duale_tui.ui.commands import run_binding
from duale_tui.ui.keys import keys_of
from duale_tui.ui.line import Line, fitting
from duale_tui.ui.themes import MUTED, TONE_STYLES
from duale_tui.workspace.workspace import Workspace

_COUNTED_AS = {
    Status.RUNNING: "running",
    Status.PAST_DEADLINE: "running",
    Status.STOP_REQUESTED: "asked to stop",
    Status.SUBMITTING: "submitting",
    Status.QUEUED: "queued",
    Status.RECONNECTING: "reconnecting",
    Status.OUTCOME_NOT_SEEN: "not seen",
}
_GAP = 3


class Header(Line):
    DEFAULT_CSS = "Header { dock: top; padding: 0 1; background: $surface; }"

    def draw(self, workspace: Workspace, backend: Backend | None) -> None:
        origin = backend.origin if backend else workspace.home
        can = capabilities_of(origin)
        if can.costs_money:
            name = Content.assemble(
                (f" {origin.backend} ", "bold reverse $text-warning"), (" costs money", "$text-warning")
            )
        else:
            about = one_line(origin.model or "", 40) if can.language_model else "no language model"
            name = Content.assemble((origin.backend, "bold"), (f" ({about})", MUTED))
        width = self.size.width
        counts = fitting(self._counts(workspace), max(10, width - name.cell_length - 1), Content.styled(" · ", MUTED))
        room = width - counts.cell_length - 1
        if room >= name.cell_length + 11:
            name = Content.assemble(("duale-tui", "bold $text-primary"), "  ", name)
        details = [backend.summary() if backend else "", f"identity {origin.identity}" if origin.identity else ""]
        parts = [name, *(Content.styled(one_line(detail), MUTED) for detail in details if detail)]
        left = fitting(parts, room, Content.styled(" · ", MUTED)).truncate(room, ellipsis=True, pad=True)
        self.show(left + " " + counts)

    def _counts(self, workspace: Workspace) -> list[Content]:
        now = workspace.clock.now()
        statuses = Counter(_COUNTED_AS[state.status(now)] for state in workspace.unended.values())
        counts = [(len(workspace.pending_approvals), "to approve", "bold " + TONE_STYLES["doubt"])]
        counts += [(statuses[word], word, TONE_STYLES["active"]) for word in dict.fromkeys(_COUNTED_AS.values())]
        counts.append((workspace.unread, "unread", MUTED))
        return [Content.styled(f"{count:,} {word}", style) for count, word, style in counts if count] or [Content()]


class Footer(Line):
    """The focused region's main keys, as they are bound now. Each can be clicked."""

    DEFAULT_CSS = "Footer { padding: 0 1; background: $surface; }"

    def __init__(self) -> None:
        super().__init__()
        self._ends: list[tuple[int, str]] = []

    def draw(self, send_label: str) -> None:
        keys = keys_of(self.app)
        labels = {"composer.send": send_label}
        # The way to help and to every other command keeps its place, however narrow the terminal.
        own, always = getattr(self.screen.focused, "hints", ()), ("commands", "help")
        hints = {
            name: Content.assemble(
                (keys[name].replace("ctrl+", "^"), "bold $text-primary"), " ", labels.get(name) or keys.label(name)
            )
            for name in (*own, *always)
        }
        shown, room = set(), self.size.width + _GAP
        for name in (*own[:1], "help", *own[1:3], "commands", *own[3:]):
            if hints[name].cell_length + _GAP <= room:
                shown.add(name)
                room -= hints[name].cell_length + _GAP
        line, self._ends = Content(), []
        for name in filter(shown.__contains__, hints):
            line += hints[name] + " " * _GAP
            self._ends.append((line.cell_length, name))
        self.show(line.rstrip())

    async def on_click(self, event: events.Click) -> None:
        if name := next((name for end, name in self._ends if event.x < end), None):
            self.app.call_later(run_binding, self.screen, name)
