"""A Task's events as the service keeps them, and one connection that reads them."""

import json
import math

import anyio

from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.events import WIRE_EVENT_TYPES
from tests.gateway.faults import PROVENANCE_MARK
from tests.gateway.recorder import wire_problem

HEARTBEAT_SECONDS = 0.5


class EventLog:
    """Odd events are put in as they are recorded, so that every replay has the same ones under the same cursors."""

    def __init__(self, faults):
        self.blocks = []
        self.ended = False
        self.changed = Signal()
        self._faults = faults
        self._insertions, faults.insertions = faults.insertions, []
        self._recorded = 0
        self._held_back = None
        self._insert_due()

    async def record(self, envelope):
        event, faults = envelope.event, self._faults
        if event.type not in WIRE_EVENT_TYPES:
            return
        data = event.model_dump(mode="json")
        if event.type == "tool.use" and event.deadline_at:
            data["deadline_at"] = faults.on_server_clock(event.deadline_at).isoformat()
        if event.type == "task.error":
            data["data"] = wire_problem(event.data)
        if event.type == "task.completed" and faults.mark_answers and event.result.completion:
            data["result"]["completion"] += PROVENANCE_MARK
        if faults.unknown_fields:
            data["added_later"] = {"by": "a newer service"}
        batch = [data, self._held_back] if self._held_back else [data]
        self._held_back = None
        if event.type.startswith("task."):
            batch.reverse()  # nothing follows an outcome
        elif faults.disorder and len(batch) == 1 and event.type == "content.delta" and event.sequence % 2 == 0:
            batch, self._held_back = [], data
        for item in batch:
            self._append(item["type"], json.dumps(item, indent=1 if faults.fold_data else None))
        self._recorded += 1
        self._insert_due()

    def end(self):
        self.ended = True
        self.changed.notify()

    def _insert_due(self):
        for after, name, text in self._insertions:
            if after == self._recorded:
                self._append(name, text)

    def _append(self, name, text):
        data = "".join(f"data: {line}\n" for line in text.split("\n"))
        self.blocks.append(f"id: {len(self.blocks) + 1}:1\nevent: {name}\n{data}\n".encode())
        self.changed.notify()


class Stream:
    """An ASGI response."""

    def __init__(self, recorder, log, position, open_streams):
        self._recorder, self._log, self._position, self._open_streams = recorder, log, position, open_streams
        self._cut, after = recorder.faults.take("cut", "stream") or ("end", math.inf)
        self._last = position + after

    def cut(self, kind):
        self._cut, self._last = kind, self._position
        self._log.changed.notify()

    async def __call__(self, scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        self._open_streams.add(self)
        try:
            while block := await self._next_block():
                await send({"type": "http.response.body", "body": block, "more_body": True})
        finally:
            self._open_streams.remove(self)
        kind = self._cut if self._position >= self._last else "end"
        if kind == "end":
            await send({"type": "http.response.body", "body": b""})
        elif kind == "reset":
            self._recorder.listener.drop(scope["client"])
        # Returning with the body unfinished makes the tunnel end the outer reply without its last record.

    async def _next_block(self):
        while self._position < self._last:
            if self._position < len(self._log.blocks):
                self._position += 1
                return self._log.blocks[self._position - 1]
            if self._log.ended:
                break
            with anyio.move_on_after(HEARTBEAT_SECONDS) as quiet:
                await self._log.changed.wait()
            if quiet.cancelled_caught:
                return b": heartbeat\n\n"
        return None
