"""`duale-tui list`."""

from argparse import Namespace

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import open_session, without_tools
from duale_tui.cli.stored_tables import list_tables
from duale_tui.config.choices import ORIGIN_SETTINGS, contradicted
from duale_tui.config.settings import Settings
from duale_tui.journal.entries import Entry
from duale_tui.sdk.state import Status
from duale_tui.text.cleaning import one_line
from duale_tui.wording import STATUS_LABELS
from duale_tui.workspace.workspace import Workspace

_UUID_LENGTH = 36


async def main(arguments: Namespace, settings: Settings) -> Exit:
    if arguments.tables:
        return await list_tables(arguments, settings)
    async with open_session(without_tools(settings)) as workspace:
        await workspace.archive.settle()
        if arguments.search is None:
            entries = await workspace.archive.newest(whole=arguments.json)
        else:
            entries = await workspace.archive.search_all(arguments.search, whole=arguments.json)
        entries = [entry for entry in entries if not contradicted(entry.origin, settings)]
        statuses = [await _status(workspace, entry) for entry in entries]
        deadlines = await workspace.archive.deadlines() if arguments.json else {}
    if arguments.json:
        for entry, status in zip(entries, statuses, strict=True):
            deadline = deadlines.get(entry.task_id)
            console.json_line({**entry.as_json(), "status": status, "deadline": deadline and deadline.isoformat()})
        return Exit.OK
    id_width = min(max((len(entry.task_id) for entry in entries), default=0), _UUID_LENGTH)
    for entry, status in zip(entries, statuses, strict=True):
        console.line(_row(entry, status, id_width))
    if not entries:
        is_filtered = arguments.search is not None or any(map(settings.from_flag, ORIGIN_SETTINGS))
        console.remark("No Task matches." if is_filtered else "No Tasks yet.")
    elif Status.OUTCOME_NOT_SEEN in statuses:
        console.remark("A Task whose outcome was not seen may still be running. To find out: duale-tui watch ID")
    return Exit.OK


async def _status(workspace: Workspace, entry: Entry) -> Status:
    stored = None if entry.ending else await workspace.archive.stored(entry.task_id)
    return stored.status if stored else entry.recorded_status


def _row(entry: Entry, status: Status, id_width: int) -> str:
    branch = f"↳{entry.parent_task_id[:8]} " if entry.parent_task_id else ""
    when = f"{entry.submitted_at.astimezone():%Y-%m-%d %H:%M}"
    title = ("★ " if entry.starred else "") + branch + one_line(entry.title, 60)
    return f"{entry.task_id:{id_width}}  {when}  {entry.origin.backend:5}  {STATUS_LABELS[status]!s:18}  {title}"
