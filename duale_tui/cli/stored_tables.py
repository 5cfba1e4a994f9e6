"""What `list`, `forget` and `run` do with tables."""

from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import open_session, without_tools
from duale_tui.config.choices import contradicted
from duale_tui.config.settings import Settings
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import UsageError
from duale_tui.tables.asking import with_table
from duale_tui.tables.cell import completed, count_phrases
from duale_tui.tables.request import definition_at
from duale_tui.tables.table import Table
from duale_tui.tables.tables import Tables
from duale_tui.text.cleaning import one_line
from duale_tui.wording import NOT_ERASED_REMOTELY
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.workspace import Workspace


async def list_tables(arguments: Namespace, settings: Settings) -> Exit:
    if arguments.search is not None:
        raise UsageError("--search looks through Tasks. Leave it out to list the tables.")
    async with open_session(without_tools(settings)) as workspace:
        tables = Tables(workspace)
        listed = [
            each for each in await tables.list_all() if not contradicted(each.summary.definition.origin, settings)
        ]
    width = max((len(table.name) for table in listed), default=0)
    for table in listed:
        if arguments.json:
            console.json_line(_as_json(table))
        else:
            console.line(_row(table, width))
    if not listed and not arguments.json:
        console.remark("No tables.")
    return Exit.OK


async def forget_table(name: str, settings: Settings) -> Exit:
    async with open_session(without_tools(settings)) as workspace:
        tables = Tables(workspace)
        table = await tables.named(name)
        origin = table.summary.definition.origin
        for setting in contradicted(origin, settings):
            raise UsageError(f"The table {table.name} belongs to {origin}. Leave out {settings.sources[setting]}.")
        await tables.forget(table)
    console.line(f"Forgot the table {table.name} on this machine.")
    if capabilities_of(origin).runs_remotely:
        console.line(NOT_ERASED_REMOTELY)
    return Exit.OK


@asynccontextmanager
async def about_table(name: str, draft: Draft, workspace: Workspace, settings: Settings) -> AsyncIterator[Draft]:
    """Yield the draft with the table of this name attached."""
    tables = Tables(workspace)
    table = await tables.named(name)
    await tables.survey(table)
    asker = definition_at(draft.origin or workspace.home, settings, workspace.clock.now())
    async with with_table(draft, await tables.permitted(table.whole, asker), settings.data_dir) as attached:
        yield attached


def _row(table: Table, width: int) -> str:
    summary, counts = table.summary, ", ".join(phrase for phrase, _ in count_phrases(*table.tally))
    origin, when = summary.definition.origin, f"{summary.started_at.astimezone():%Y-%m-%d %H:%M}"
    model = f" ({one_line(origin.model, 40)})" if origin.model else ""
    return f"{table.name:{width}}  {when}  {origin.backend:5}  {table.label!s:14}  {counts}{model}"


def _as_json(table: Table) -> dict[str, object]:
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
