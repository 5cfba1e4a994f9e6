"""The header, the footer, and the lines that tell of a fault."""

import re
from collections import Counter
from pathlib import Path

from textual import events
from textual.content import Content
from textual.widgets import Static

from duale_tui.config.settings import Settings
from duale_tui.sdk.backend import Backend, capabilities_of
from duale_tui.sdk.state import Status
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.input.commands import run_binding
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.text.line import DOT, OneLine, fitting
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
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
_DEFAULT_IDENTITY = Settings.model_fields["identity"].default
_UNREAD = re.compile(r"\d[\d,]* (?:skipped|partly read)|cannot be indexed")


class Header(OneLine):
    DEFAULT_CSS = "Header { dock: top; padding: 0 1; background: $surface; }"

    def draw(self, workspace: Workspace, backend: Backend | None) -> None:
        origin = backend.origin if backend else workspace.home
        can = capabilities_of(origin)
        if can.costs_money:
            name = Content.assemble(
                (f" {origin.backend} ", "bold reverse $text-warning"), (" costs money", "$text-warning")
            )
        else:
            about = one_line(origin.model or "no model chosen", 40) if can.language_model else "no language model"
            name = Content.assemble((origin.backend, "bold"), (f" ({about})", MUTED))
        width = self.size.width
        counts = fitting(self._counts(workspace), max(10, width - name.cell_length - 2), DOT)
        room = width - counts.cell_length - 2
        if room >= name.cell_length + 11:
            name = Content.assemble(("duale-tui", "bold $text-primary"), "  ", name)
        summary = one_line(backend.summary() if backend else "")
        unread = [Content.styled(found, TONE_STYLES["doubt"]) for found in _UNREAD.findall(summary)]
        library = Content.styled(summary, MUTED).highlight_regex(_UNREAD, style=TONE_STYLES["doubt"])
        # Where the Library's summary does not fit, its name and what it could not read still do.
        fits = bool(summary) and name.cell_length + 3 + library.cell_length <= room
        parts = [name, library] if fits else [name, *unread]
        details = [
            f"Library: {Path(origin.library).name}" if origin.library and not fits else "",
            f"profile {origin.profile}" if origin.profile else "",
            f"identity {origin.identity}" if origin.identity not in (None, _DEFAULT_IDENTITY) else "",
        ]
        parts += (Content.styled(one_line(detail), MUTED) for detail in details if detail)
        left = fitting(parts, room, DOT).truncate(room, ellipsis=True, pad=True)
        self.show(left + "  " + counts)

    def _counts(self, workspace: Workspace) -> list[Content]:
        now = workspace.clock.now()
        statuses = Counter(_COUNTED_AS[state.status(now)] for state in workspace.tasks.unended.values())
        counts = [(len(workspace.approvals.pending), "to approve", "bold " + TONE_STYLES["doubt"])]
        counts += [(statuses[word], word, TONE_STYLES["active"]) for word in dict.fromkeys(_COUNTED_AS.values())]
        counts.append((workspace.tasks.unread, "unread", MUTED))
        background = len(workspace.lifetime.background_processes)
        counts.append((background, "background processes" if background > 1 else "background process", MUTED))
        return [Content.styled(f"{count:,} {word}", style) for count, word, style in counts if count] or [Content()]


class Footer(OneLine):
    """The focused region's main keys, as they are bound now. Each can be clicked."""

    DEFAULT_CSS = "Footer { padding: 0 1; background: $surface; }"

    def __init__(self) -> None:
        super().__init__()
        self._ends: list[tuple[int, str]] = []

    def draw(self, send_label: str) -> None:
        keys = keys_of(self.app)
        # The way to help and to every other command keeps its place, however narrow the terminal.
        always = "commands", "help"
        own = [name for name in getattr(self.screen.focused, "hints", ()) if keys.all_for(name)]
        hints = {name: keys.hint(name, send_label if name == "composer.send" else "") for name in (*own, *always)}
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
        name = next((name for end, name in self._ends if event.x < end), None)
        if name:
            self.app.call_later(run_binding, self.screen, name)


class FaultLine(Static):
    def show(self, fault: str) -> None:
        """With no fault it takes no room."""
        self.display = bool(fault)
        if self.content != Content(clean(fault)):
            self.update(Content(clean(fault)))
