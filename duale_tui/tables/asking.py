"""A question about a whole table. Its Task is given the table as a CSV file, which it can query with SQL."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import anyio

from duale_tui.documents.store import made_attachment
from duale_tui.sdk.requests import MAX_DESCRIPTION
from duale_tui.tables.output import Snapshot, as_data
from duale_tui.tables.table import Selection
from duale_tui.text.cleaning import one_line
from duale_tui.workspace.drafts import Draft

_DESCRIPTION = (
    "A table with a row for each document. Query it with SQL. A value is NULL where there is no answer, which is not "
    "the same as no: its status column says whether the document is silent (not said) or was not fully read. "
    "Dates are YYYY-MM-DD."
)


@asynccontextmanager
async def with_table(draft: Draft, selection: Selection, data_dir: Path | None) -> AsyncIterator[Draft]:
    """Yield the draft with the table attached. Start its Task inside the block."""
    snapshot = Snapshot.of(selection)
    stem = "_".join(re.findall(r"\w+", snapshot.name))[:50] or "answers"
    units = [f"{column.name} is in {column.unit}." for column in selection.asked if column.unit]
    questions = [f"{column.name}: {column.question}" for column in selection.asked if column.is_typed]
    content = (await anyio.to_thread.run_sync(as_data, snapshot)).encode()
    async with made_attachment(data_dir, draft.task_id, f"{stem}_table.csv", content) as file:
        description = one_line(" ".join([_DESCRIPTION, *units, *questions]), MAX_DESCRIPTION)
        descriptions = {**draft.descriptions, file: description}
        yield replace(draft, files=(*draft.files, file), descriptions=descriptions, attachments_only=True)
