"""Tells of what happens off screen: a toast, the bell and the terminal's title. It never moves focus."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from textual.notifications import SeverityLevel

from duale_tui.journal.entries import ENDINGS, Entry
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Status
from duale_tui.sdk.tools import ApprovalRequest
from duale_tui.tables.cell import counts_text
from duale_tui.tables.tables import Tables
from duale_tui.text.cleaning import one_line
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.internals.app import TerminalApp, ToastNotice
from duale_tui.ui.screen.stage import Stage
from duale_tui.wording import STATUS_LABELS, Label, counted
from duale_tui.workspace.workspace import Workspace

T = TypeVar("T")
TOAST_SECONDS = 5
_TITLE_WIDTH = 80


class _MergedToast(Generic[T]):
    """One toast for all news of a kind. News that comes while it shows is added to it."""

    def __init__(self, app: TerminalApp[Any], write: Callable[[Sequence[T]], ToastNotice]) -> None:
        self._app, self._write = app, write
        self._news: list[T] = []
        self._toast: ToastNotice | None = None

    def add(self, news: Sequence[T]) -> bool:
        """Return whether this started a new toast."""
        is_new = self._toast is None or self._toast.has_expired
        self._news = [*news] if is_new else [*self._news, *news]
        old, self._toast = self._toast, self._write(self._news)
        self._app.replace_toast(old, self._toast)
        return is_new

    def withdraw(self) -> None:
        if self._toast:
            self._app.replace_toast(self._toast, None)
            self._toast = None


class Announcer:
    def __init__(self, stage: Stage, workspace: Workspace, tables: Tables, *, bell: bool) -> None:
        assert isinstance(stage.app, TerminalApp)
        self._app, self._stage, self._workspace, self._tables, self._bell = stage.app, stage, workspace, tables, bell
        self._ended: dict[TaskId, Entry] = {}
        self._opened_at = workspace.clock.now()
        self._listed: set[TaskId] = set()
        self._known_calls: set[tuple[TaskId, str]] = set()
        self._endings = _MergedToast(self._app, self._endings_toast)
        self._approvals = _MergedToast(self._app, self._approvals_toast)

    def hear(self, envelope: Envelope) -> None:
        entry = self._workspace.tasks.entries.get(envelope.task_id)
        # A table gives one notice for all its cells.
        if entry and entry.table_id is None and envelope.event.type in ENDINGS:
            self._ended[entry.task_id] = entry

    def announce(self) -> None:
        """Called once a frame."""
        rings = [self._announce_endings(), self._announce_tables(), self._announce_approvals()]
        if any(rings) and self._bell:
            self._app.bell()
        counts = {"to approve": len(self._workspace.approvals.pending), "unread": self._workspace.tasks.unread}
        news = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        self._app.title = f"({news}) duale-tui" if news else "duale-tui"

    def _announce_endings(self) -> bool:
        """Return whether to ring. The same goes for the next two."""
        self._hear_of_unfollowed()
        ended, self._ended = [*self._ended.values()], {}
        unseen = [entry for entry in ended if entry.ending and not self._stage.is_showing(entry.task_id)]
        if self._stage.task_list.is_wide:  # its last row counts them, and a toast would cover that
            self._endings.withdraw()
        elif unseen:
            return self._endings.add(unseen)
        return bool(ended) and not self._app.app_focus

    def _hear_of_unfollowed(self) -> None:
        """A short Task of another process can have ended by the time that it is listed, and then has no event here."""
        entries = self._workspace.tasks.entries
        for task_id in entries.keys() - self._listed:
            entry = entries[task_id]
            self._listed.add(task_id)
            if entry.unread and entry.is_listed and entry.submitted_at > self._opened_at:
                self._ended[task_id] = entry

    def _announce_tables(self) -> bool:
        ended = self._tables.take_ended()
        for table in ended:
            counts = counts_text(*table.tally)
            self._app.notify(
                f"{counts}.\n{one_line(table.pause)}".strip(),
                title=f"{table.label}: table {one_line(table.name, 40)}",
                severity=_severity([table.label]),
                timeout=TOAST_SECONDS,
            )
        return bool(ended)

    def _announce_approvals(self) -> bool:
        waiting = {(request.task_id, request.tool_call_id): request for request in self._workspace.approvals.pending}
        new = [request for key, request in waiting.items() if key not in self._known_calls]
        self._known_calls = set(waiting)
        unseen = [request for request in new if not self._stage.is_showing(request.task_id)]
        return self._approvals.add(unseen) if unseen else bool(new)

    def _endings_toast(self, entries: Sequence[Entry]) -> ToastNotice:
        keys = keys_of(self._app)
        counts = Counter(entry.recorded_status for entry in entries)
        labels = {STATUS_LABELS[status]: counts[status] for status in Status if counts[status]}
        if len(entries) == 1:
            title = str(STATUS_LABELS[entries[0].recorded_status])
            named = one_line(self._stage.task_list.listing.title_of(entries[0], _TITLE_WIDTH), _TITLE_WIDTH)
            message = f"{named}\n{keys['unread']} in a pane opens it."
        else:
            title = f"{len(entries):,} Tasks ended"
            fates = "  ".join(f"{label.symbol} {count:,} {label.word}" for label, count in labels.items())
            message = f"{fates}\n{keys['list']} {keys['list.wide']} lists them."
        return ToastNotice(message, title, _severity([*labels]), TOAST_SECONDS, markup=False)

    def _approvals_toast(self, requests: Sequence[ApprovalRequest]) -> ToastNotice:
        names = one_line(", ".join(dict.fromkeys(request.name for request in requests)), _TITLE_WIDTH)
        is_one = len(requests) == 1
        title = "Approval needed" if is_one else f"{counted(len(requests), 'call')} need approval"
        message = f"{names}\n{keys_of(self._app)['task.approve']} in a pane reviews {'it' if is_one else 'each'}."
        return ToastNotice(message, title, "warning", 2 * TOAST_SECONDS, markup=False)


def _severity(labels: Sequence[Label]) -> SeverityLevel:
    return "error" if any(label.tone == "bad" for label in labels) else "information"
