"""Requests through the encrypted tunnels. An attempt that fails raises `AttemptError`."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import httpx
from hpke_http import Limits
from hpke_http.middleware import PinnedKey
from hpke_http.middleware.httpx import HPKEAsyncClient, HPKEStreamResponse
from pydantic import ValidationError

from duale_tui.live.attempts import (
    CONNECTION_ERRORS,
    TUNNEL_REFUSED,
    WRONG_IDENTITY,
    AttemptError,
    connection_failure,
    connection_lost,
    own_problem,
    refusal,
    retry,
    unreadable_reply,
)
from duale_tui.live.credentials import BRIDGE, LIBRARIES, Credentials
from duale_tui.live.network import REQUEST_TIMEOUT, Network
from duale_tui.live.tokens import PlatformToken
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.record import Record
from duale_tui.sdk.requests import TaskId

R = TypeVar("R", bound=Record)

STREAM_TIMEOUT = httpx.Timeout(10, read=60)
# The most that hpke-http allows. A block that it refused would hide its cursor, and be replayed for ever.
_LIMITS = Limits(max_body_len=64 << 20)


@dataclass(frozen=True, slots=True)
class WireRequest:
    method: str
    path: str
    permission: str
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
            raise AttemptError(own_problem(WRONG_IDENTITY, detail, advice, status=403))
        return token

    async def tenant_id(self) -> str:
        return self.given_tenant_id or (await self.token()).tenant_id

    async def agent_id(self) -> str:
        if self.given_agent_id:
            return self.given_agent_id
        kind, _, name = (await self.token()).identity.partition(":")
        if kind != "agent":
            detail = "Tools and attachments need an Agent Identity, and the token is a person's."
            raise AttemptError(own_problem("NO_AGENT_ID", detail, "Set DUALEAI_AGENT_ID.", status=400))
        return name

    async def send(self, request: WireRequest) -> bytes:
        """Return the body of a successful reply."""
        async with AsyncExitStack() as stack:
            return await self._body(request, await self._open(stack, request, {}, REQUEST_TIMEOUT))

    async def library_request(
        self,
        reply: type[R],
        method: str,
        route: Sequence[str],
        permission: str,
        body: dict[str, Any] | None = None,
        query: Mapping[str, object] | None = None,
    ) -> R:
        """Make a request of the Library service, with retries. `route` is the path below the Tenant, in parts."""

        async def attempt() -> R:
            path = "/v1/hpke/tenants/" + "/".join(quote(part, safe="") for part in (await self.tenant_id(), *route))
            request = WireRequest(method, f"{path}?{urlencode(query)}" if query else path, permission, body, LIBRARIES)
            try:
                return reply.model_validate_json(await self.send(request) or b"{}")
            except ValidationError:
                raise unreadable_reply("what the Library service sends") from None
            except AttemptError as failure:
                if failure.problem.status == 404:  # the usual advice for it is about Task IDs
                    advice = "It may have been deleted: see duale-tui library list. Check DUALEAI_TENANT_ID too."
                    failure.problem = failure.problem.model_copy(update={"advice": advice})
                raise

        return await retry(attempt, self.clock)

    @asynccontextmanager
    async def event_stream(self, task_id: TaskId, after: str | None) -> AsyncIterator[AsyncIterator[bytes]]:
        """Give the stream's blocks. What the caller's own code raises passes through unchanged."""
        request = WireRequest("GET", f"/v1/hpke/tasks/{task_id}", "agent:read_task")
        headers = {"Accept": "text/event-stream"} | ({"Last-Event-ID": after} if after else {})
        async with AsyncExitStack() as stack:
            response = await self._open(stack, request, headers, STREAM_TIMEOUT)
            if response.mode != "sse":
                await self._body(request, response)
                raise connection_lost("The reply was not an event stream.")
            yield await stack.enter_async_context(aclosing(self._blocks(response)))

    async def _open(
        self, stack: AsyncExitStack, request: WireRequest, headers: dict[str, str], limits: httpx.Timeout
    ) -> HPKEStreamResponse:
        token = await self.token()
        key = await self.credentials.key(request.tunnel)
        endpoint = self.credentials.endpoint
        try:
            # A client for each request costs little, and lets a stream outlive the token and key that opened it.
            client = HPKEAsyncClient(
                PinnedKey(key.public_key, key.key_id),
                token.psk.get_secret_value(),
                token.psk_id.get_secret_value(),
                endpoint=endpoint + request.tunnel,
                transport=self.network,
                limits=_LIMITS,
            )
            await stack.enter_async_context(client)
            opening = client.stream(
                request.method, endpoint + request.path, json=request.body, headers=headers, timeout=limits
            )
            return await stack.enter_async_context(opening)
        except CONNECTION_ERRORS as error:
            failure = connection_failure(error, self.credentials.host)
        if failure.problem.error_code == TUNNEL_REFUSED:
            self.credentials.refused(token, request.tunnel, key)
        raise failure

    async def _body(self, request: WireRequest, response: HPKEStreamResponse) -> bytes:
        try:
            body = await response.read()
        except CONNECTION_ERRORS as error:
            raise connection_failure(error, self.credentials.host) from None
        if not httpx.codes.is_success(response.status_code):
            raise refusal(response.status_code, body, request.permission)
        return body

    async def _blocks(self, response: HPKEStreamResponse) -> AsyncGenerator[bytes]:
        try:
            async for block in response.iter_sse():
                yield block
        except CONNECTION_ERRORS as error:
            raise connection_failure(error, self.credentials.host) from None
