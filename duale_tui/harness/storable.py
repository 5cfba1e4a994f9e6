"""What a model or a Tool supplied, made fit to store. JSON can spell half a surrogate pair, and UTF-8 cannot."""

import re
from typing import Any, TypeVar

from duale_tui.harness.limits import MAX_NESTING
from duale_tui.sdk.record import Record

R = TypeVar("R", bound=Record)

_SURROGATE = re.compile("[\ud800-\udfff]")


def storable_text(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def storable_record(record: R) -> R:
    return record.model_validate(_storable(record.model_dump()))


def storable_object(value: dict[str, Any]) -> dict[str, Any]:
    return {storable_text(key): _storable(member) for key, member in value.items()}


def _storable(value: Any) -> Any:
    match value:
        case str():
            return storable_text(value)
        case dict():
            return storable_object(value)
        case list() | tuple():
            return [_storable(item) for item in value]
    return value


def nests_too_deeply(value: object, room: int = MAX_NESTING) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return room == 0 or any(nests_too_deeply(member, room - 1) for member in members)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[{len(text) - limit:,} more characters were left out.]"
