"""What each model turn sent and received, for the user to read.

Each request repeats the history before it. So a message is stored once, as a numbered part of the first Task in the
chain that sent it, and a request lists ranges of parts. A branch's requests hold its ancestors' text, and are erased
with any of them.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from sqlite3 import Connection
from typing import Any

from duale_tui.harness.store import texts
from duale_tui.sdk.backend import ModelExchange
from duale_tui.sdk.requests import TaskId
from duale_tui.text.cleaning import well_formed

_MATERIAL = re.compile(r"(?<=<material>\n).*?(?=\n</material>)", re.DOTALL)
_WITH_ANCESTORS = (
    "WITH RECURSIVE chain (task_id) AS (VALUES (?) UNION SELECT parent_task_id FROM tasks JOIN chain USING (task_id))"
)
_WITH_DESCENDANTS = (
    "WITH RECURSIVE chain (task_id) AS (VALUES (?) UNION"
    " SELECT tasks.task_id FROM tasks JOIN chain ON parent_task_id = chain.task_id)"
)


def add(db: Connection, task_id: TaskId, turn_id: str, exchange: ModelExchange) -> None:
    rows = db.execute(
        f"{_WITH_ANCESTORS} SELECT digest, task_id, number FROM chain JOIN parts USING (task_id)", [task_id]
    ).fetchall()
    places = {digest: (owner, number) for digest, owner, number in rows}
    count = sum(owner == task_id for _, owner, _ in rows)
    ranges: list[list[Any]] = []
    new_parts = []
    set_aside = partial(texts.set_aside, db, task_id, "request")
    messages = [_with_material(_without_image_data(each), set_aside) for each in exchange.request.get("messages", [])]
    # The first part is the request without its messages, which is the same from turn to turn.
    for part in [{**exchange.request, "messages": []}, *messages]:
        text = _json(part)
        digest = hashlib.sha256(text.encode()).digest()[:16]
        if digest not in places:
            new_parts.append((task_id, count, digest, text))
            places[digest], count = (task_id, count), count + 1
        owner, number = places[digest]
        if ranges and ranges[-1][0] == owner and ranges[-1][2] == number - 1:
            ranges[-1][2] = number
        else:
            ranges.append([owner, number, number])
    db.executemany("INSERT INTO parts VALUES (?, ?, ?, ?)", new_parts)
    row = (task_id, turn_id, _json(ranges), _json(exchange.reply))
    db.execute("INSERT OR IGNORE INTO exchanges VALUES (?, ?, ?, ?)", row)


def read(db: Connection, task_id: TaskId, turn_id: str) -> ModelExchange | None:
    row = db.execute("SELECT * FROM exchanges WHERE task_id = ? AND turn_id = ?", (task_id, turn_id)).fetchone()
    if row is None:
        return None
    request, *messages = _parts(db, json.loads(row["ranges"]))
    messages = [_with_material(each, partial(texts.restored, db)) for each in messages]
    return ModelExchange({**request, "messages": messages}, json.loads(row["reply"]))


def erase(db: Connection, task_id: TaskId) -> None:
    for table in ("exchanges", "parts"):
        db.execute(f"{_WITH_DESCENDANTS} DELETE FROM {table} WHERE task_id IN chain", [task_id])
    db.execute(f"{_WITH_DESCENDANTS} DELETE FROM text_uses WHERE held_by = 'request' AND task_id IN chain", [task_id])


def _parts(db: Connection, ranges: Sequence[Sequence[Any]]) -> Iterator[Any]:
    for each in ranges:
        rows = db.execute("SELECT part FROM parts WHERE task_id = ? AND number BETWEEN ? AND ? ORDER BY number", each)
        yield from (json.loads(part) for (part,) in rows)


def _with_material(message: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """Apply `change` to each text of a document that was put before the question."""
    content = message.get("content")
    if not isinstance(content, str):
        return message
    return {**message, "content": _MATERIAL.sub(lambda material: change(material[0]), content)}


def _without_image_data(message: dict[str, Any]) -> dict[str, Any]:
    """The image itself is kept as an attachment."""

    def stripped(item: dict[str, Any]) -> dict[str, Any]:
        if item.get("type") != "image_url":
            return item
        kind, _, data = item["image_url"]["url"].partition(",")
        return {**item, "image_url": {"url": f"{kind},[{len(data):,} characters of image data are not kept]"}}

    content = message.get("content")
    return {**message, "content": list(map(stripped, content))} if isinstance(content, list) else message


def _json(value: object) -> str:
    """An exchange is the model's JSON as it came, which nothing else has made well-formed."""
    return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
