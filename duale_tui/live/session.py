"""One attempt at a request through the encrypted tunnel. Failure is always a `TroubleError`."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any

import httpx
from hpke_http import Limits
from hpke_http.middleware import PinnedKey
from hpke_http.middleware.httpx import HPKEAsyncClient, HPKEStreamResponse

from duale_tui.live.credentials import Credentials
from duale_tui.live.network import REQUEST_TIMEOUT, Network
from duale_tui.live.pacing import paced
from duale_tui.live.tokens import PlatformToken
from duale_tui.live.trouble import (
    CONNECTION_ERRORS,
    TUNNEL_REFUSED,
    WRONG_IDENTITY,
    TroubleError,
    connection_lost,
    connection_trouble,
    own_problem,
    refusal,
)
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.requests import TaskId

BRIDGE = "/http-bridge/v1/hpke"
LIBRARIES = "/libraries/v1/hpke"
STREAM_TIMEOUT = httpx.Timeout(10, read=60)
# The most that hpke-http allows. A block that it refused would hide its cursor, and be replayed for ever.
_LIMITS = Limits(max_body_len=64 << 20)


@dataclass(frozen=True, slots=True)
class Call:
    method: str
    path: str
    permission: str | None
    """What to ask an administrator for after a 403."""
    body: dict[str, Any] | None = None
    tunnel: str = BRIDGE


@dataclass(frozen=True, slots=True)
class Session:
    network: Network
    credentials: Credentials
    clock: Clock
    given_tenant_id: str | None
    given_agent_id: str | None
    identity: str | None = None
    """If set, nothing is sent under any other identity's token."""

    async def token(self) -> PlatformToken:
        token = await self.credentials.token()
        if self.identity not in (None, token.identity):
            detail = f"This Task belongs to {self.identity}, and DUALEAI_TOKEN is {token.identity}'s."
            advice = f"Set DUALEAI_TOKEN to a token of {self.identity}."
            raise TroubleError(own_problem(WRONG_IDENTITY, detail, advice, status=403))
        return token

    async def tenant_id(self) -> str:
        return self.given_tenant_id or (await self.token()).tenant_id

    async def agent_id(self) -> str:
        if self.given_agent_id:
            return self.given_agent_id
        kind, _, name = (await self.token()).identity.partition(":")
        if kind != "agent":
            detail = "Tools and attachments need an Agent Identity, and the token is a person's."
            raise TroubleError(own_problem("NO_AGENT_ID", detail, "Set DUALEAI_AGENT_ID.", status=400))
        return name

    async def send(self, call: Call) -> bytes:
        """Return the body of a successful reply."""
        async with AsyncExitStack() as stack:
            return await self._body(call, await self._open(stack, call, {}, REQUEST_TIMEOUT))

    @asynccontextmanager
    async def event_stream(self, task_id: TaskId, after: str | None) -> AsyncIterator[AsyncIterator[bytes]]:
        """Give the stream's blocks. What the caller's own code raises passes through unchanged."""
        call = Call("GET", f"/v1/hpke/tasks/{task_id}", "agent:read_task")
        headers = {"Accept": "text/event-stream"} | ({"Last-Event-ID": after} if after else {})
        async with AsyncExitStack() as stack:
            response = await self._open(stack, call, headers, STREAM_TIMEOUT)
            if response.mode != "sse":
                await self._body(call, response)
                raise connection_lost("The reply was not an event stream.")
            yield await stack.enter_async_context(aclosing(self._blocks(response)))

    async def _open(
        self, stack: AsyncExitStack, call: Call, headers: dict[str, str], limits: httpx.Timeout
    ) -> HPKEStreamResponse:
        token = await self.token()
        key = await self.credentials.key(call.tunnel)
        endpoint = self.credentials.endpoint
        try:
            # A client for each request costs little, and lets a stream outlive the token and key that opened it.
            client = HPKEAsyncClient(
                PinnedKey(key.public_key, key.key_id),
                token.psk.get_secret_value(),
                token.psk_id.get_secret_value(),
                endpoint=endpoint + call.tunnel,
                transport=self.network,
                limits=_LIMITS,
            )
            await stack.enter_async_context(client)
            request = client.stream(call.method, endpoint + call.path, json=call.body, headers=headers, timeout=limits)
            return await stack.enter_async_context(request)
        except CONNECTION_ERRORS as error:
            trouble = connection_trouble(error, self.credentials.host)
        if trouble.problem.error_code == TUNNEL_REFUSED:
            self.credentials.refused(token, call.tunnel, key)
        raise trouble

    async def _body(self, call: Call, response: HPKEStreamResponse) -> bytes:
        try:
            body = await response.read()
        except CONNECTION_ERRORS as error:
            raise connection_trouble(error, self.credentials.host) from None
        if not httpx.codes.is_success(response.status_code):
            raise refusal(response.status_code, body, call.permission)
        return body

    async def _blocks(self, response: HPKEStreamResponse) -> AsyncGenerator[bytes]:
        try:
            async for block in paced(response.iter_sse()):
                yield block
        except CONNECTION_ERRORS as error:
            raise connection_trouble(error, self.credentials.host) from None
