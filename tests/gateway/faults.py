"""What the gateway does wrong, on a test's orders. Orders are plain data, so any thread may give them."""

import json
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

ALWAYS = math.inf
CUTS = ("reset", "truncate", "end")
"""The connection is dropped; the tunnel's last record is left out; the stream ends properly but early."""
PROVENANCE_MARK = "\ufeff" + "".join(chr(0xFE00 + n if n < 16 else 0xE0100 + n - 16) for n in range(256)) * 7


class ProblemReply(Exception):  # noqa: N818
    """Raised in a route to answer with Problem Details."""

    def __init__(self, status, code, detail="The gateway refused it.", **fields):
        self.status = status
        title = code.replace("_", " ").title()
        self.body = {"title": title, "status": status, "detail": detail, "error_code": code, "request_id": "req-7"}
        self.body |= fields


@dataclass
class _Order:
    kind: str
    operation: str
    times: float
    value: Any


@dataclass
class Faults:
    ignore_stops: bool = False
    """Accept each Stop, and lose it."""
    disorder: bool = False
    """Send each even delta after the event that follows it."""
    mark_answers: bool = False
    """End each text answer with `PROVENANCE_MARK`."""
    unknown_fields: bool = False
    fold_data: bool = False
    """Spread each event's data over several lines."""
    ignore_cursor: bool = False
    silent_on_unknown_task: bool = False
    """Answer with heartbeats for ever, and not with a 404."""
    client_ahead_seconds: float = 0
    """Behave as if the client's clock were this far ahead; negative for behind. Tool deadlines are shifted too."""
    may_delete_libraries: bool = False
    """That needs assurance level aal3, which no API token has."""
    older_wire: bool = False
    """Have none of today's routes, and offer keys where the vendor's release 0.1.0 looks."""
    ingestion_failure: dict | None = None
    """Fail each document with these Problem Details; `{}` for a failure with no reason."""
    insertions: list = field(default_factory=list)
    _orders: list = field(default_factory=list)

    def on_server_clock(self, instant=None):
        return (instant or datetime.now(UTC)) - timedelta(seconds=self.client_ahead_seconds)

    def refuse(self, operation, status, code, *, times=1, **fields):
        """Answer with Problem Details: `refuse("create", 429, "RATE_LIMIT_EXCEEDED", retry_after_seconds=7)`."""
        self._orders.append(_Order("refuse", operation, times, ProblemReply(status, code, **fields)))

    def forbid(self, operation):
        self.refuse(operation, 403, "AUTHORIZATION_FAILED", times=ALWAYS)

    def revoke_api_token(self):
        self.refuse("token", 401, "AUTHENTICATION_FAILED", times=ALWAYS)

    def bare_status(self, operation, status, *, times=1):
        """Answer as a load balancer would. The operation is token, key, part, or tunnel for all that is inside it."""
        self._orders.append(_Order("bare", operation, times, status))

    def lose_reply(self, operation, *, times=1):
        """Act on the request, then drop the connection."""
        self._orders.append(_Order("lose", operation, times, True))

    def cut_stream(self, kind, *, after, times=1):
        """Cut the next connections to a stream, each once it has carried `after` events."""
        assert kind in CUTS
        self._orders.append(_Order("cut", "stream", times, (kind, after)))

    def insert(self, name, data, *, after=0):
        """Put an event after the first `after` of the next Task's. `data` is JSON, or text to send as it is."""
        self.insertions.append((after, name, data if isinstance(data, str) else json.dumps(data)))

    def insert_unknown_event(self, *, after=0):
        self.insert("task.progress", {"type": "task.progress", "percent": 40}, after=after)

    def insert_malformed_event(self, *, after=0):
        self.insert("content.delta", '{"type": "content.delta", "delta": ', after=after)

    def insert_oversized_event(self, *, after=0):
        delta = {"type": "content.delta", "delta": "x" * (8 << 20), "generation": 1, "sequence": 0}
        self.insert("content.delta", delta, after=after)

    def lift(self):
        """Withdraw every refusal, bare status, lost reply and cut that is still to come."""
        self._orders = []

    def take(self, kind, operation):
        for order in self._orders:
            if (order.kind, order.operation) == (kind, operation) and order.times > 0:
                order.times -= 1
                return order.value
        return None
