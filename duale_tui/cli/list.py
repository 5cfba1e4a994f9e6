"""`duale-tui list`."""

from argparse import Namespace

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import open_session, without_tools
from duale_tui.config.choices import ORIGIN_SETTINGS, contradicted
from duale_tui.config.settings import Settings
from duale_tui.journal.entries import Entry
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.state import Status
from duale_tui.tables.cell import completed, counts_text
from duale_tui.tables.table import Table
from duale_tui.tables.tables import Tables
from duale_tui.text.cleaning import one_line
from duale_tui.wording import STATUS_LABELS
from duale_tui.workspace.workspace import Workspace

_UUID_LENGTH = 36


async def main(arguments: Namespace, settings: Settings) -> Exit:
    if arguments.tables:
        return await _list_tables(arguments, settings)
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


async def _list_tables(arguments: Namespace, settings: Settings) -> Exit:
    if arguments.search is not None:
        raise UsageError("--search looks through Tasks. Leave it out to list the tables.")
    async with open_session(without_tools(settings)) as workspace:
        tables = await Tables(workspace).list_all()
    listed = [table for table in tables if not contradicted(table.summary.definition.origin, settings)]
    width = max((len(table.name) for table in listed), default=0)
    for table in listed:
        if arguments.json:
            console.json_line(_table_json(table))
        else:
            console.line(_table_row(table, width))
    if not listed and not arguments.json:
        console.remark("No tables.")
    return Exit.OK


def _table_row(table: Table, width: int) -> str:
    summary, counts = table.summary, counts_text(*table.tally)
    origin, when = summary.definition.origin, f"{summary.started_at.astimezone():%Y-%m-%d %H:%M}"
    model = f" ({one_line(origin.model, 40)})" if origin.model else ""
    return f"{table.name:{width}}  {when}  {origin.backend:5}  {table.label!s:14}  {counts}{model}"


def _table_json(table: Table) -> dict[str, object]:
    (counts, doubtful), origin = table.tally, table.summary.definition.origin
    return {
        "name": table.name,
        "started_at": table.summary.started_at.isoformat(),
        "backend": origin.backend,
        "model": origin.model,
        "identity": origin.identity,
        "running": table.is_running,
        "cells": counts.total(),
        "completed": completed(counts),
        "to_review": doubtful,
    }
