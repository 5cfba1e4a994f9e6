"""The Built-in Tool that answers one SQL statement over the Library's CSV files and spreadsheets."""

from pathlib import Path
from typing import Any

import anyio

from duale_tui.documents.secrets import why_secret
from duale_tui.harness.models.model import json_tokens
from duale_tui.harness.tools.tool import Invocation, strict_parameters
from duale_tui.library.data.model import Conventions, QueryError
from duale_tui.library.data.query import holds_tables, query
from duale_tui.library.library import Library, Scope
from duale_tui.sdk.errors import ToolError
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.tools import ToolDefinition, ToolResult
from duale_tui.text.tokens import first_within

DATA_QUERY = ToolDefinition(
    name="data_query",
    description=(
        "Count, sum, filter and join the rows of CSV files and spreadsheets with one SQLite SELECT. Call it first with "
        "no sql, to see the tables and their columns. "
        "Give an argument other than sql only when a result asks for it, and you know."
    ),
    parameters=strict_parameters(
        sql={"type": "string", "description": "Put double quotes round a column name that has spaces."},
        decimal_mark={"enum": [".", ","]},
        date_order={"enum": ["dmy", "mdy", "ymd"]},
        skip_unreadable={"type": "boolean"},
        skip_doubtful_rows={"type": "boolean"},
        fill_down={"type": "boolean"},
    ),
    timeout_seconds=180,
    read_only=True,
)


async def run_data_query(library: Library, call: Invocation) -> ToolResult:
    files = await anyio.to_thread.run_sync(_without_secrets, await table_files(library, call.scope))
    settled = {name: value for name, value in call.arguments.items() if name != "sql"}
    try:
        output = await query(files, call.arguments.get("sql", ""), Conventions(library.text_encoding, **settled))
    except QueryError as error:
        raise ToolError(str(error)) from None
    return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=_fitted(output, call.room // 2))


async def table_files(library: Library, scope: Scope) -> dict[str, Path]:
    """The files are queried themselves, so one counts even if it is not indexed yet, or is too large to be."""
    files = {} if scope.attachments_only else {file.name: file.path for file in await library.files()}
    files |= {file.document: file.path for file in scope.attachments if library.permits(file.document)}
    return {name: path for name, path in files.items() if holds_tables(name)}


def _without_secrets(files: dict[str, Path]) -> dict[str, Path]:
    return {name: path for name, path in files.items() if not why_secret(path)}


def _fitted(output: dict[str, Any], room: int) -> dict[str, Any]:
    """Leave out whole rows or tables, and say so, where the harness would cut the result in the middle."""
    key = "rows" if "rows" in output else "tables"
    items = output[key]
    output[key] = first_within(items, room - json_tokens({**output, key: []}), lambda item: json_tokens(item) + 1)
    left_out = items[len(output[key]) :]
    if left_out:
        others = "" if key == "rows" else f" The others: {', '.join(each['table'] for each in left_out)}."
        output["notes"].append(f"There is room for only the first {len(output[key]):,} {key}.{others}")
    return {name: value for name, value in output.items() if value or name != "notes"}
