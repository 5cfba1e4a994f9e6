"""What other Tasks fetched from a Task through Recall, which has to go when that Task is forgotten.

Both the journal and the harness's store hold such Tool Results. What a model then wrote is its own Task's, and stays.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from duale_tui.sdk.events import ToolCallEnded, ToolCallStarted, parse_event
from duale_tui.sdk.requests import TaskId

K = TypeVar("K")

CALLS_RECALL = """'%"name":"recall%'"""
"""A pattern for SQL's LIKE, which finds the Tasks whose events are worth reading."""
_ERASED = "This result was erased, as it quoted a Task that has since been forgotten."


def without_recalled(rows: Iterable[tuple[K, str]], task_ids: Collection[TaskId]) -> Iterator[tuple[K, ToolCallEnded]]:
    """Given one Task's stored events in order, each with a key, yield those to replace."""
    arguments: dict[str, str] = {}
    for key, data in rows:
        with suppress(ValueError):  # packed deltas, or a damaged row
            event = parse_event(data)
            if isinstance(event, ToolCallStarted) and event.name in ("recall_search", "recall_read"):
                arguments[event.span_id] = str(event.input)
            elif isinstance(event, ToolCallEnded) and event.span_id in arguments:
                # A search names each Task in its result, and a read names one in its arguments.
                named = re.findall(r"[\w-]+", f"{arguments[event.span_id]} {event.result}")
                if any(word in task_ids for word in named):
                    yield key, event.model_copy(update={"result": _ERASED})
