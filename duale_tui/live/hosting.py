"""Keeping the application's Tools on offer: registration, heartbeats, and deregistration at exit.

The service offers the Tools for as long as heartbeats come. A failed heartbeat is only noted in `problem`, and the next
one registers again first. Each reply also shows how far the service's clock is from ours, by which the deadline of a
Tool Call is corrected.
"""

import random
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from importlib.metadata import version
from typing import Any

import anyio
from anyio.abc import TaskGroup
from pydantic import AwareDatetime, ValidationError

from duale_tui.live.attempts import retry
from duale_tui.live.bodies import config_hash, manifest
from duale_tui.live.session import Session, WireRequest
from duale_tui.sdk.errors import ProblemError
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.record import Record
from duale_tui.sdk.tools import ToolDefinition

HEARTBEAT_SECONDS = (45, 75)
REGISTRATION_SECONDS = (540, 585)
"""A registration goes out with the first heartbeat after this, which makes it every 600 ± 60 s."""
FAREWELL_SECONDS = 3.0
MAX_ROUND_TRIP = timedelta(seconds=2)
"""A heartbeat that took longer says too little about the service's clock."""
_DATE_HEADER_ERROR = timedelta(seconds=2)


class _HeartbeatReply(Record):
    server_received_at: AwareDatetime
    server_sent_at: AwareDatetime


class Hosting:
    def __init__(self, session: Session, group: TaskGroup) -> None:
        self.entries: list[dict[str, Any]] = []
        self.problem: Problem | None = None
        """Why the last heartbeat failed, if it did."""
        self._session, self._clock, self._group = session, session.clock, group
        self._process_id = str(uuid.uuid4())
        self._registration_due = self._clock.now()
        self._announcing = anyio.Lock()
        self._heartbeats: anyio.CancelScope | None = None
        self._server_ahead: timedelta | None = None

    def on_our_clock(self, instant: datetime) -> datetime:
        """Return what this machine's clock will show when the service's shows `instant`."""
        if self._server_ahead is not None:
            return instant - self._server_ahead
        # A call can arrive before the first heartbeat has been answered.
        token = self._session.credentials.held
        return instant - token.server_ahead if token and abs(token.server_ahead) > _DATE_HEADER_ERROR else instant

    async def publish(self, tools: Sequence[ToolDefinition]) -> None:
        entries = manifest(tools)
        async with self._announcing:
            if entries == self.entries:
                return
            await self._register(entries)
            await self._beat(entries)
            self.entries, self.problem = entries, None
            if self._heartbeats is None:
                self._heartbeats = anyio.CancelScope()
                self._group.start_soon(self._keep_on_offer, self._heartbeats)

    async def withdraw(self) -> None:
        if self._heartbeats is None:
            return
        self._heartbeats.cancel()
        # The Tools lapse without heartbeats anyway, so this is not worth holding up the exit for.
        with anyio.move_on_after(FAREWELL_SECONDS, shield=True), suppress(ProblemError):
            fields = {"reason": "The application closed", "deregistration_publication_id": str(uuid.uuid4())}
            await self._announce("deregistration", "agent:deregister_process", fields)

    async def _keep_on_offer(self, scope: anyio.CancelScope) -> None:
        with scope:
            while True:
                await self._clock.sleep_until(self._clock.now() + _random_interval(HEARTBEAT_SECONDS))
                async with self._announcing:
                    try:
                        # After a missed heartbeat the service may have dropped the registration.
                        if self.problem or self._clock.now() >= self._registration_due:
                            await self._register(self.entries)
                        await self._beat(self.entries)
                        self.problem = None
                    except ProblemError as error:
                        self.problem = error.problem

    async def _register(self, entries: list[dict[str, Any]]) -> None:
        fields = {
            "tools": entries,
            "config_hash": config_hash(entries),
            "manifest_publication_id": str(uuid.uuid4()),
            "sdk_version": f"duale-tui/{version('duale-tui')}",
        }
        await self._announce("registration", "agent:register_tools", fields)
        self._registration_due = self._clock.now() + _random_interval(REGISTRATION_SECONDS)

    async def _beat(self, entries: list[dict[str, Any]]) -> None:
        fields = {
            "status": "healthy",
            "config_hash": config_hash(entries),
            "heartbeat_publication_id": str(uuid.uuid4()),
        }
        sent, body = await self._announce("heartbeat", "agent:heartbeat", fields)
        round_trip = self._clock.now() - sent
        with suppress(ValidationError):  # the heartbeat was accepted all the same
            reply = _HeartbeatReply.model_validate_json(body)
            theirs = reply.server_received_at + (reply.server_sent_at - reply.server_received_at) / 2
            ahead = theirs - (sent + round_trip / 2)
            if timedelta(0) <= round_trip <= MAX_ROUND_TRIP:
                # A smaller difference may only mean that one way was slower than the other.
                self._server_ahead = ahead if abs(ahead) > round_trip / 2 else timedelta(0)

    async def _announce(self, message: str, permission: str, fields: dict[str, Any]) -> tuple[datetime, bytes]:
        """Return when the attempt that worked began, and its reply."""
        agent_id = await retry(self._session.agent_id, self._clock)
        body = {"agent_id": agent_id, "process_id": self._process_id, "time": self._clock.now().isoformat(), **fields}
        request = WireRequest("POST", f"/v1/hpke/agent/{message}", permission, body)

        async def attempt() -> tuple[datetime, bytes]:
            return self._clock.now(), await self._session.send(request)

        return await retry(attempt, self._clock)


def _random_interval(seconds: tuple[int, int]) -> timedelta:
    return timedelta(seconds=random.uniform(*seconds))
