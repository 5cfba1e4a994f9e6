"""The Built-in Tool that answers one SQL statement over the Library's CSV files and spreadsheets."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import anyio

from duale_tui.documents.walk import list_folder, name_within
from duale_tui.harness.tools.tool import Invocation
from duale_tui.library import data
from duale_tui.library.library import Library, Scope
from duale_tui.sdk.errors import ToolError
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.tools import ToolDefinition, ToolResult

DATA_QUERY = ToolDefinition(
    name="data_query",
    description=(
        "Count, sum, filter and join the rows of CSV files and spreadsheets with one SQLite SELECT. Call it first with "
        "no sql, to see the tables and their columns. Divide by 1.0 * x, since whole numbers truncate."
    ),
    parameters={
        "type": "object",
        "properties": {
            "sql": {"type": "string", "description": "Put double quotes round a column name that has spaces."},
            "decimal_mark": {"enum": [".", ","], "description": "Only if a note asks for it, and you know."},
            "date_order": {
                "enum": ["dmy", "mdy"],
                "description": "Only if a note asks for it, and you know.",
            },
        },
        "additionalProperties": False,
    },
    timeout_seconds=180,
)


async def has_tables(library: Library, scope: Scope) -> bool:
    """Whether the Tool is worth offering. It does not wait for indexing, which the Task may never need."""

    def any_of(names: Iterable[str]) -> bool:
        return any(data.holds_tables(name) and library.permits(name) for name in names)

    if any_of(file.document for file in scope.attachments):
        return True
    if scope.attachments_only:
        return False
    return await anyio.to_thread.run_sync(lambda: any_of(list_folder(library.folder, None).stamps))


async def run_data_query(library: Library, scope: Scope, call: Invocation, text_encoding: str) -> ToolResult:
    # A CSV file that is too large to index may still be small enough to query.
    names = [*(entry.name for entry in library.documents), *(skipped.name for skipped in library.skipped)]
    files = {} if scope.attachments_only else await anyio.to_thread.run_sync(_paths, library.folder, names)
    files |= {file.document: file.path for file in scope.attachments if data.holds_tables(file.document)}
    try:
        output = await data.query(
            {name: path for name, path in files.items() if library.permits(name)},
            call.arguments.get("sql", ""),
            text_encoding=text_encoding,
            decimal_mark=call.arguments.get("decimal_mark"),
            date_order=call.arguments.get("date_order"),
        )
    except data.QueryError as error:
        raise ToolError(str(error)) from None
    if library.progress and not scope.attachments_only:
        output["notes"].append("The Library is still being indexed, so some tables may be missing.")
    return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=_fitted(output, call.context_characters // 2))


def _paths(folder: Path, names: list[str]) -> dict[str, Path]:
    """Leave out links, which could lead out of the Library or to a file that the Grants deny."""
    return {name: folder / name for name in names if data.holds_tables(name) and name_within(folder, name) == name}


def _fitted(output: dict[str, Any], room: int) -> dict[str, Any]:
    """Leave out whole rows or tables, and say so, where the harness would cut the result in the middle."""
    key = "rows" if "rows" in output else "tables"
    items = output[key]
    room -= len(json.dumps({**output, key: []}, ensure_ascii=False))
    for count, item in enumerate(items):
        if (room := room - len(json.dumps(item, ensure_ascii=False)) - 2) < 0 and count:
            left_out = "" if key == "rows" else f" The others: {', '.join(each['table'] for each in items[count:])}."
            output[key] = items[:count]
            output["notes"].append(f"There is room for only the first {count:,} {key}.{left_out}")
            break
    return {name: value for name, value in output.items() if value or name != "notes"}
