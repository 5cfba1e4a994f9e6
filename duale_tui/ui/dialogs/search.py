"""Searching the stored Tasks."""

from textual.content import Content

from duale_tui.journal.entries import Match
from duale_tui.sdk.requests import TaskId
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.dialogs.picker import MAX_CHOICES, Picker
from duale_tui.ui.themes import MUTED, TONE_STYLES
from duale_tui.wording import STATUS_LABELS
from duale_tui.workspace.workspace import Workspace


class TaskSearch(Picker[TaskId]):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Search Tasks", "Words from an instruction or an answer, or a Task ID")
        self._workspace = workspace

    async def choices(self, text: str) -> list[tuple[Content, TaskId]]:
        if text.strip():
            matches = await self._workspace.archive.search(text, MAX_CHOICES + 1, unfinished=True)
        else:
            matches = [Match(entry) for entry in await self._workspace.archive.newest(MAX_CHOICES + 1)]
        return [(self._row(match), match.entry.task_id) for match in matches]

    def _row(self, match: Match) -> Content:
        entry = match.entry
        label, title = STATUS_LABELS[self._workspace.tasks.status(entry)], one_line(entry.title)
        when = f"{entry.submitted_at.astimezone():%Y-%m-%d %H:%M}  "
        head = Content.assemble((f"{label!s:19}", TONE_STYLES[label.tone]), (when, MUTED))
        if not match.marks:
            return head + title
        excerpt = _marked(match)
        return head + excerpt if excerpt.plain == title else Content.assemble(head, title, "\n  ", excerpt)


def _marked(match: Match) -> Content:
    """Return the excerpt with its matching words standing out. Each part is cleaned alone, so that no mark shifts."""
    parts, at = [], 0
    for start, end in match.marks:
        parts += [(clean(match.excerpt[at:start]), MUTED), (clean(match.excerpt[start:end]), "bold $text-warning")]
        at = end
    return Content.assemble(*parts, (clean(match.excerpt[at:]), MUTED))
