"""Tells of what happens off screen: a toast, the bell and the terminal's title. It never moves focus."""

from collections.abc import Callable
from typing import Any

from textual.app import App

from duale_tui.journal.entries import ENDING_STATUS, ENDINGS
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.requests import TaskId
from duale_tui.tables.table import count_phrases
from duale_tui.tables.tables import Tables
from duale_tui.text.cleaning import one_line
from duale_tui.ui.input.keys import keys_of
from duale_tui.wording import STATUS_LABELS
from duale_tui.workspace.workspace import Workspace

MAX_TOASTS = 3
"""When more Tasks than this end within a toast's lifetime, the header's count speaks for the rest."""
TOAST_SECONDS = 5


class Announcer:
    def __init__(
        self, app: App[Any], workspace: Workspace, tables: Tables, is_showing: Callable[[TaskId], bool], *, bell: bool
    ) -> None:
        self._app, self._workspace, self._is_showing, self._bell = app, workspace, is_showing, bell
        self._tables = tables
        self._ended: list[TaskId] = []
        self._announced_calls: set[tuple[TaskId, str]] = set()
        self._toasted_at: list[float] = []

    def hear(self, envelope: Envelope) -> None:
        # A table gives one notice for all its cells.
        entry = self._workspace.tasks.entries.get(envelope.task_id) if envelope.event.type in ENDINGS else None
        if entry and entry.table_id is None:
            self._ended.append(envelope.task_id)

    def announce(self) -> None:
        """Called once a frame."""
        workspace, keys = self._workspace, keys_of(self._app)
        ended, self._ended = self._ended, []
        ring = bool(ended) and not self._app.app_focus
        for entry in filter(None, map(workspace.tasks.entries.get, ended)):
            if entry.ending and not self._is_showing(entry.task_id) and self._may_toast():
                label, ring = STATUS_LABELS[ENDING_STATUS[entry.ending]], True
                message = f"{one_line(entry.title, 80)}\n{keys['unread']} in a pane opens it."
                self._app.notify(
                    message,
                    title=str(label),
                    severity="error" if label.tone == "bad" else "information",
                    timeout=TOAST_SECONDS,
                )

        for table in self._tables.take_ended():
            label, ring = table.label, True
            counts = ", ".join(phrase for phrase, _ in count_phrases(table.counts))
            self._app.notify(
                f"{counts}.\n{one_line(table.pause)}".strip(),
                title=f"{label}: table {one_line(table.name, 40)}",
                severity="error" if label.tone == "bad" else "information",
                timeout=TOAST_SECONDS,
            )

        waiting = {(request.task_id, request.tool_call_id): request for request in workspace.approvals.pending}
        for key in waiting.keys() - self._announced_calls:
            ring = True
            if not self._is_showing(key[0]):
                message = f"{one_line(waiting[key].name)}\n{keys['task.approve']} in a pane reviews it."
                self._app.notify(message, title="Approval needed", severity="warning", timeout=2 * TOAST_SECONDS)
        self._announced_calls = set(waiting)

        if ring and self._bell:
            self._app.bell()
        news = [
            f"{count} {word}"
            for count, word in ((len(waiting), "to approve"), (workspace.tasks.unread, "unread"))
            if count
        ]
        self._app.title = f"({', '.join(news)}) duale-tui" if news else "duale-tui"

    def _may_toast(self) -> bool:
        now = self._workspace.clock.now().timestamp()
        self._toasted_at = [at for at in self._toasted_at if now - at < TOAST_SECONDS]
        if len(self._toasted_at) >= MAX_TOASTS:
            return False
        self._toasted_at.append(now)
        return True
