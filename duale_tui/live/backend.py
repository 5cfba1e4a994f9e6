"""Duale AI as a Backend."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

import httpx
from hpke_http import TransportError
from hpke_http.middleware.httpx import DiscoveredEndpoint
from pydantic import SecretStr

from duale_tui.documents.readers import ReadOptions, open_reader
from duale_tui.live.attempts import PATIENCE_SECONDS, own_problem, retry
from duale_tui.live.bodies import task_body, tool_result_body
from duale_tui.live.credentials import Credentials
from duale_tui.live.doctor import examine
from duale_tui.live.following import Stagger, StreamFollower
from duale_tui.live.hosting import Hosting
from duale_tui.live.libraries import LiveLibraries
from duale_tui.live.network import Network
from duale_tui.live.session import Session, WireRequest
from duale_tui.live.uploads import OpenLibrary, UploadGuard
from duale_tui.sdk.backend import Deliver, Finding, ModelExchange, Progress
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import RefusedError, UsageError
from duale_tui.sdk.events import Envelope, ToolUse
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import MAX_INSTRUCTION, Attachment, TaskId, TaskRequest, check_stop_reason, check_task_id
from duale_tui.sdk.tools import ToolDefinition, ToolResult

TOOL_RESULT_PATIENCE_SECONDS = 120.0
"""Longer than for a submission: nobody is at the keyboard waiting, and the Tool will not be run again."""
_TASKS = "/v1/hpke/tasks"


class LiveBackend:
    def __init__(
        self,
        session: Session,
        hosting: Hosting,
        stagger: Stagger,
        guard: UploadGuard,
        origin: Origin,
        instructions: str = "",
    ) -> None:
        self._guard, self._instructions = guard, instructions
        self._session, self._hosting, self._stagger, self._origin = session, hosting, stagger, origin
        self.libraries = LiveLibraries(session, guard)

    def at(self, origin: Origin, instructions: str = "", local_library: OpenLibrary | None = None) -> "LiveBackend":
        """The same connection, refusing every request if the token turns out to be another identity's."""
        session = replace(self._session, identity=origin.identity)
        guard = replace(self._guard, local_library=local_library)
        return LiveBackend(session, self._hosting, self._stagger, guard, origin, instructions)

    @property
    def origin(self) -> Origin:
        credentials = self._session.credentials
        identity = self._session.identity or (credentials.held.identity if credentials.held else None)
        return self._origin.model_copy(update={"identity": identity, "endpoint": credentials.endpoint})

    def summary(self) -> str:
        host, problem = self._session.credentials.host, self._hosting.problem
        return f"{host} · Tools may be unavailable ({problem.error_code})" if problem else host

    async def check(self) -> list[Finding]:
        return await examine(self._session)

    async def submit(self, request: TaskRequest) -> None:
        if request.scenario is not None:
            detail, advice = "Duale AI runs no scenarios.", "Use --backend mock."
            raise RefusedError(own_problem("VALIDATION_ERROR", detail, advice, status=400))
        permission = "agent:create_task, and agent:read_task on the new Task"
        if request.parent_task_id:
            permission = "agent:continue_task on the parent, and agent:read_task on both Tasks"
        body = task_body(request, self._instructions)
        if len(body["instruction"]) > MAX_INSTRUCTION:
            detail = f"With what goes before it, the instruction is longer than {MAX_INSTRUCTION:,} characters."
            advice = "Shorten it or the standing instructions, or attach the text as a file."
            raise RefusedError(own_problem("VALIDATION_ERROR", detail, advice, status=400))
        await self._send(WireRequest("POST", _TASKS, permission, body))

    async def follow(self, task_id: TaskId, deliver: Deliver, *, after: str | None = None, until: datetime) -> None:
        async def deliver_on_our_clock(envelope: Envelope) -> None:
            use = envelope.event
            if isinstance(use, ToolUse) and use.deadline_at:
                due = self._hosting.on_our_clock(use.deadline_at)
                envelope = envelope._replace(event=use.model_copy(update={"deadline_at": due}))
            await deliver(envelope)

        checked = check_task_id(task_id)
        await StreamFollower(self._session, self._stagger, checked, deliver_on_our_clock, after, until).run()

    async def stop(self, task_id: TaskId, reason: str) -> None:
        body = {"reason": check_stop_reason(reason)}
        request = WireRequest("POST", f"{_TASKS}/{check_task_id(task_id)}/stop", "agent:stop_task", body)

        async def attempt() -> None:
            async with self._session.network.stop_places:
                await self._session.send(request)

        await retry(attempt, self._session.clock)

    async def publish_tools(self, tools: Sequence[ToolDefinition]) -> None:
        if tools:
            await retry(self._session.token, self._session.clock)  # hosting is shared, and knows no identity
        await self._hosting.publish(tools)

    async def answer_tool_call(self, task_id: TaskId, tool_call_id: str, result: ToolResult) -> None:
        request = WireRequest("POST", _TASKS, "agent:continue_task", tool_result_body(task_id, tool_call_id, result))
        await self._send(request, TOOL_RESULT_PATIENCE_SECONDS)

    async def upload(self, task_id: TaskId, file: Path, progress: Progress) -> Attachment:
        return await self.libraries.attach(check_task_id(task_id), file, progress)

    async def model_exchange(self, task_id: TaskId, turn_id: str) -> ModelExchange | None:
        return None  # the wire does not report model turns

    async def chains_of(self, task_ids: Sequence[TaskId]) -> list[TaskId]:
        return []

    async def forget(self, task_ids: Sequence[TaskId]) -> None:
        """This backend keeps nothing on this machine, and the wire has no way to erase a Task."""

    async def _send(self, request: WireRequest, patience: float = PATIENCE_SECONDS) -> None:
        await retry(partial(self._session.send, request), self._session.clock, patience)


@asynccontextmanager
async def open_live(
    *, token: SecretStr, endpoint: str, tenant_id: str | None = None, agent_id: str | None = None, clock: Clock
) -> AsyncIterator[LiveBackend]:
    """Nothing is sent until the backend is first used."""
    token, endpoint = _checked_token(token), _checked_endpoint(endpoint)
    for variable, value in (("DUALEAI_TENANT_ID", tenant_id), ("DUALEAI_AGENT_ID", agent_id)):
        if value and not re.fullmatch(r"(?!dualeai_.{20})[a-zA-Z0-9_-]{1,128}", value):
            raise UsageError(f"{variable} is not an ID. Correct it, or unset it to use the token's own.")
    network = Network()
    try:
        async with open_reader(ReadOptions(uses_ocr=False)) as reader, background_tasks() as group:
            session = Session(network, Credentials(network, endpoint, token, clock, group), clock, tenant_id, agent_id)
            hosting = Hosting(session, group)
            try:
                yield LiveBackend(session, hosting, Stagger(), UploadGuard(reader), Origin(backend="live"))
            finally:
                await hosting.withdraw()
    finally:
        await network.close()


def _checked_token(token: SecretStr) -> SecretStr:
    token = SecretStr(token.get_secret_value().strip())
    if not token:
        raise UsageError("DUALEAI_TOKEN is not set. Set it to an API token, or use --backend mock.")
    if not re.fullmatch(r"dualeai_[!-~]{1,248}", token.get_secret_value()):
        raise UsageError(
            "DUALEAI_TOKEN is not an API token, which starts with dualeai_ and has no spaces and at most "
            "256 characters. Copy it again."
        )
    return token


def _checked_endpoint(endpoint: str) -> str:
    try:
        url = httpx.URL(endpoint.strip())
        host = url.netloc.decode()
        if url.scheme == "https" and url.raw_path == b"/" and not (url.userinfo or url.fragment):
            DiscoveredEndpoint(f"https://{host}", transport=Network())  # for its rules on host names and ports
            return f"https://{host}"
    except (httpx.InvalidURL, TransportError, UnicodeError):
        pass
    # The value is not repeated, since a password or the token may be what is wrong with it.
    raise UsageError("DUALEAI_ENDPOINT must be https://HOST or https://HOST:PORT, with no path, query or credentials.")
