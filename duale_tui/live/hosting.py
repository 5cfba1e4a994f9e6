"""Keeping the application's Tools on offer: registration, heartbeats, and a last word at exit."""

import random
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from importlib.metadata import version
from typing import Any

import anyio
from anyio.abc import TaskGroup

from duale_tui.live.bodies import config_hash, manifest
from duale_tui.live.retries import persist
from duale_tui.live.session import Call, Session
from duale_tui.sdk.errors import ProblemError
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.tools import ToolDefinition

HEARTBEAT_SECONDS = (45, 75)
REGISTRATION_SECONDS = (540, 585)
"""A registration goes out with the first heartbeat after this, which makes it every 600 ± 60 s."""
FAREWELL_SECONDS = 3.0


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
                await self._clock.sleep_until(self._clock.now() + _some(HEARTBEAT_SECONDS))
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
        self._registration_due = self._clock.now() + _some(REGISTRATION_SECONDS)

    async def _beat(self, entries: list[dict[str, Any]]) -> None:
        fields = {
            "status": "healthy",
            "config_hash": config_hash(entries),
            "heartbeat_publication_id": str(uuid.uuid4()),
        }
        await self._announce("heartbeat", "agent:heartbeat", fields)

    async def _announce(self, message: str, permission: str, fields: dict[str, Any]) -> None:
        agent_id = await persist(self._session.agent_id, self._clock)
        body = {"agent_id": agent_id, "process_id": self._process_id, "time": self._clock.now().isoformat(), **fields}
        call = Call("POST", f"/v1/hpke/agent/{message}", permission, body)
        await persist(partial(self._session.send, call), self._clock)


def _some(seconds: tuple[int, int]) -> timedelta:
    return timedelta(seconds=random.uniform(*seconds))
