"""Writing a table out. A file is replaced only if the table itself wrote it, and nobody has changed it since."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import anyio

from duale_tui.documents.store import digest_of
from duale_tui.files import replace_whole
from duale_tui.sdk.errors import DualeError, StorageError, UsageError
from duale_tui.tables import output, workbook
from duale_tui.tables.columns import columns_as_toml
from duale_tui.tables.output import Snapshot
from duale_tui.tables.review import Baseline
from duale_tui.tables.rows import absolute
from duale_tui.tables.store import Export
from duale_tui.tables.table import Selection, Table
from duale_tui.tables.tables import Tables

SUFFIXES = (".csv", ".xlsx", ".jsonl")


class WouldReplaceError(UsageError):
    """Writing there would destroy something that the table did not write."""


def check_place(file: Path) -> None:
    """Raise `UsageError` if a table could plainly not be written there."""
    if file.suffix.lower() not in SUFFIXES:
        raise UsageError(f"Cannot tell the format of {file.name}. End its name with .csv, .xlsx or .jsonl.")
    if os.path.isdir(file):  # noqa: PTH112 - Path.is_dir raises for a path that cannot be reached
        raise UsageError(f"Cannot write {file}: it is a folder.")
    if not os.path.isdir(file.parent):  # noqa: PTH112
        raise UsageError(f"Cannot write {file}: there is no folder {file.parent}.")
    if not os.access(file.parent, os.W_OK) or (file.exists() and not os.access(file, os.W_OK)):
        raise UsageError(f"Cannot write {file}: permission is denied.")


async def check_replaceable(tables: Tables, table: Table | None, file: Path) -> None:
    """Raise `WouldReplaceError` unless nothing is there but an empty file, or the table's own unchanged output."""
    # The file is read first. Another process records its export before writing it, so that is then on record too.
    digest = await anyio.to_thread.run_sync(_digest_of_content, file)
    if digest is None:
        return
    exports = await tables.store.exports(table.table_id) if table else []
    if digest and any(export.digest == digest for export in exports if export.path):
        return
    if table and any(export.path == absolute(str(file)) for export in exports):
        advice = f"Give another name. To take the changes into the table: duale-tui review {table.name} {file.name}"
        raise WouldReplaceError(f"{file} has been changed since this table wrote it. {advice}")
    raise WouldReplaceError(f"{file} exists, and this table did not write it. Give another name, or remove it.")


async def export(tables: Tables, selection: Selection, file: Path, *, may_replace: bool = False) -> None:
    """Write a .csv, .xlsx or .jsonl file, whole or not at all. Even `may_replace` spares the table's documents."""
    table, snapshot = selection.table, Snapshot.of(selection)
    check_place(file)
    _spare_documents(table, file)
    if file.suffix.lower() != ".csv":
        snapshot = await _with_sources(tables, snapshot)
    content, baseline = await anyio.to_thread.run_sync(_render, snapshot, file)
    if not may_replace:
        await check_replaceable(tables, table, file)
    await _remember(tables, table, Export(absolute(str(file)), hashlib.sha256(content).hexdigest(), baseline))
    await _write(file, content)
    if table.summary.output_fault:
        await tables.store.note_output_fault(table.table_id, "")


async def as_printed_csv(tables: Tables, selection: Selection) -> str:
    """Return CSV for standard output. It can be taken back as a file's can."""
    snapshot = Snapshot.of(selection)
    baseline = Baseline.of(snapshot, is_workbook=False)
    await _remember(tables, selection.table, Export("", baseline.id, baseline.stored))
    return output.as_csv(snapshot)


async def save_columns(tables: Tables, table: Table, file: Path) -> None:
    """Write the table's columns and rules, for `--columns`. An existing file is replaced."""
    content = columns_as_toml([*table.columns.values()], table.summary.definition.rules).encode()
    _spare_documents(table, file)
    await _remember(tables, table, Export(absolute(str(file)), ""))  # so that it never becomes a row
    await _write(file, content)


def _spare_documents(table: Table, file: Path) -> None:
    real = os.path.realpath(file)
    if any(each.path == real for row in table.rows.values() for each in row.files):
        raise UsageError(f"{file} is one of this table's documents. Give another name.")


async def _write(file: Path, content: bytes) -> None:
    try:
        await anyio.to_thread.run_sync(replace_whole, file, content)
    except OSError as error:
        raise DualeError(f"Cannot write {file}: {error.strerror}.") from None


async def _remember(tables: Tables, table: Table, record: Export) -> None:
    with suppress(StorageError):  # on a full disk, getting the answers out matters more
        await tables.store.add_export(table.table_id, record)


async def _with_sources(tables: Tables, snapshot: Snapshot) -> Snapshot:
    sources = {}
    for cells in snapshot.rows.values():
        for cell, *_ in output.by_slot(cells):
            state = await tables.task_of(cell) if cell.is_completed else None
            if state:
                sources[state.task_id] = state.sources
    return snapshot._replace(sources=sources)


def _render(snapshot: Snapshot, file: Path) -> tuple[bytes, str]:
    """Return the file's bytes, and its baseline."""
    match file.suffix.lower():
        case ".jsonl":
            return output.as_json_lines(snapshot).encode(), ""
        case ".xlsx":
            baseline = Baseline.of(snapshot, is_workbook=True)
            return workbook.as_workbook(snapshot, Path(os.path.realpath(file.parent)), baseline.id), baseline.stored
    # Excel takes a CSV file for UTF-8 only if it starts with the mark.
    return output.as_csv(snapshot).encode("utf-8-sig"), Baseline.of(snapshot, is_workbook=False).stored


def _digest_of_content(file: Path) -> str | None:
    """Return None if there is nothing to lose."""
    try:
        if not file.is_file():
            return "" if file.exists() else None
        return digest_of(file) if file.stat().st_size else None
    except OSError:
        return ""
