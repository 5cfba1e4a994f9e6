"""`duale-tui list`, `export` and `forget`."""

from argparse import Namespace

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import find_known, open_session, without_tools
from duale_tui.config.settings import Settings
from duale_tui.exports import ExportScope
from duale_tui.journal.entries import Entry
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.state import Status
from duale_tui.text.cleaning import one_line
from duale_tui.wording import NOT_ERASED_REMOTELY, STATUS_LABELS, counted
from duale_tui.workspace.workspace import Workspace

_UUID_LENGTH = 36


async def list_tasks(arguments: Namespace, settings: Settings) -> Exit:
    async with open_session(without_tools(settings)) as workspace:
        await workspace.settle()
        if arguments.search is None:
            entries = await workspace.newest(whole=arguments.json)
        else:
            entries = await workspace.search_all(arguments.search, whole=arguments.json)
        statuses = [] if arguments.json else [await _status(workspace, entry) for entry in entries]
    if arguments.json:
        for entry in entries:
            console.json_line(entry.as_json())
        return Exit.OK
    id_width = min(max((len(entry.task_id) for entry in entries), default=0), _UUID_LENGTH)
    for entry, status in zip(entries, statuses, strict=True):
        console.line(_row(entry, status, id_width))
    if not entries:
        console.remark("No Tasks yet." if arguments.search is None else "No Task matches.")
    elif Status.OUTCOME_NOT_SEEN in statuses:
        console.remark("A Task whose outcome was not seen may still be running. To find out: duale-tui watch ID")
    return Exit.OK


async def _status(workspace: Workspace, entry: Entry) -> Status:
    stored = None if entry.ending else await workspace.stored(entry.task_id)
    return stored.status if stored else entry.recorded_status


def _row(entry: Entry, status: Status, id_width: int) -> str:
    branch = f"↳{entry.parent_task_id[:8]} " if entry.parent_task_id else ""
    when = f"{entry.submitted_at.astimezone():%Y-%m-%d %H:%M}"
    title = ("★ " if entry.starred else "") + branch + one_line(entry.title, 60)
    return f"{entry.task_id:{id_width}}  {when}  {entry.origin.backend:5}  {STATUS_LABELS[status]!s:18}  {title}"


async def export(arguments: Namespace, settings: Settings) -> Exit:
    if (arguments.content or arguments.send) and arguments.format != "otlp":
        raise UsageError("--content and --send are for OpenTelemetry. Add --format otlp.")
    scope: ExportScope = arguments.only or ("conversation" if arguments.format == "html" else "all")
    async with open_session(without_tools(settings)) as workspace:
        entry = await find_known(workspace, arguments.id)
        await workspace.settle()
        text = await workspace.export(entry.task_id, arguments.format, scope, with_content=arguments.content)
    if arguments.send:
        from duale_tui.exports import collector

        console.remark(f"Sent to {await collector.send(text)}.")
    else:
        console.result(text)
    return Exit.OK


async def forget(arguments: Namespace, settings: Settings) -> Exit:
    async with open_session(without_tools(settings)) as workspace:
        entry = await find_known(workspace, arguments.id)
        await workspace.settle()
        chain = await workspace.forget(entry.task_id)
    console.line(f"Forgot {counted(len(chain), 'Task')} on this machine.")
    if any(capabilities_of(member.origin).runs_remotely for member in chain):
        console.line(NOT_ERASED_REMOTELY)
    return Exit.OK
