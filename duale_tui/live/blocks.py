"""One block of the event stream, read as an event. hpke-http has already cut the stream into whole blocks."""

import re
from typing import NamedTuple

from pydantic import ValidationError

from duale_tui.sdk.events import WIRE_EVENT_TYPES, Notice, TaskFailed, WireEvent, parse_event
from duale_tui.sdk.record import first_fault
from duale_tui.text.cleaning import one_line

MAX_EVENT_BYTES = 8 << 20
_CURSOR = re.compile(rb"[!-~]{1,256}")  # it goes back in a header


class Block(NamedTuple):
    cursor: str | None
    name: str
    event: WireEvent | Notice | None
    """A notice if it cannot be read; None for a heartbeat or a type that is not known here."""


def read_block(block: bytes) -> Block:
    cursor, name, data = None, "", []
    for line in block.splitlines():
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            data.append(value)
        elif field == b"event":
            name = value.decode(errors="replace")
        elif field == b"id" and _CURSOR.fullmatch(value):
            cursor = value.decode()
    if not data or (name and name not in WIRE_EVENT_TYPES):
        return Block(cursor, name, None)
    if len(block) > MAX_EVENT_BYTES:
        return Block(cursor, name, _left_out(name, f"it is larger than {MAX_EVENT_BYTES >> 20} MiB"))
    return Block(cursor, name, _event(name, b"\n".join(data)))


def _event(name: str, data: bytes) -> WireEvent | Notice | None:
    try:
        event = parse_event(data)
    except ValidationError as error:
        if error.errors()[0]["type"] == "union_tag_invalid":
            return None
        return _left_out(name, f"it cannot be read ({one_line(first_fault(error), 120)})")
    if isinstance(event, TaskFailed) and event.data.advice:
        # A next step is shown as our own words, so the wire may not supply one.
        return event.model_copy(update={"data": event.data.model_copy(update={"advice": None})})
    return event if isinstance(event, WireEvent) else None


def _left_out(name: str, why: str) -> Notice:
    return Notice(message=f"One {name or 'unnamed'} event was left out: {why}.")
