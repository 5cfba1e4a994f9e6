"""Single requests to a chat-completions server. Each fault is a `RequestError`."""

import json
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

import anyio
import httpx
from httpx_sse import EventSource, SSEError
from pydantic import SecretStr, ValidationError

from duale_tui.config.network import NETWORK_ERRORS, proxy_for, retry_after, transport_for
from duale_tui.harness.models.chat.faults import ONCE, Diagnosis, LostReplyError, broken
from duale_tui.harness.models.chat.generation import Chunk, Generation
from duale_tui.harness.models.chat.silence import SilenceWatch
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import UsageError

CONNECT_SECONDS = 5.0
LOOKUP_SECONDS = 10.0
CLOSING_SECONDS = 0.05
MAX_REPLY_CHARACTERS = 2_000_000
MAX_CALLS = 1_000
_MAX_ERROR_BYTES = 64_000
_MAX_JSON_BYTES = 20_000_000


class Server:
    def __init__(self, client: httpx.AsyncClient, url: httpx.URL, diagnosis: Diagnosis, clock: Clock) -> None:
        self._client, self._clock = client, clock
        self.url, self.diagnosis = url, diagnosis

    async def generate(self, body: dict[str, Any], generation: Generation, silence: SilenceWatch) -> None:
        """Fill `generation` with the server's reply, for as long as that goes on."""
        address, headers = self._address("chat/completions"), {"Content-Type": "application/json"}
        request = self._client.build_request("POST", address, content=json.dumps(body), headers=headers)
        try:
            async with silence.watching(), self._open(request) as response:
                if "json" in response.headers.get("content-type", ""):
                    self._add_whole(await _text(response, _MAX_JSON_BYTES), generation)
                else:
                    await self._read(response, generation, silence)
        except LostReplyError:
            if generation.finish_reason is None:  # after that, only the usage can have been lost
                raise

    async def look_up(self, path: str, question: dict[str, Any] | None = None, seconds: float = LOOKUP_SECONDS) -> Any:
        """Return the JSON at a path below the server's address, or None if the reply is not JSON."""
        method = "POST" if question else "GET"
        return await self._json(self._client.build_request(method, self._address(path), json=question, timeout=seconds))

    async def look_up_as_anthropic(self, path: str) -> Any:
        """As `look_up`, with the key where Anthropic's own routes want it, and asking for a list in one page."""
        request = self._client.build_request("GET", self._address(path), params={"limit": 1000}, timeout=LOOKUP_SECONDS)
        request.headers["x-api-key"] = request.headers.pop("Authorization").removeprefix("Bearer ")
        request.headers["anthropic-version"] = "2023-06-01"
        return await self._json(request)

    async def _json(self, request: httpx.Request) -> Any:
        async with self._open(request) as response:
            text = await _text(response, _MAX_JSON_BYTES)
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return None

    @asynccontextmanager
    async def _open(self, request: httpx.Request) -> AsyncIterator[httpx.Response]:
        """Yield a successful response. A fault of the network, then or while it is read, becomes a `RequestError`."""
        try:
            async with aclosing(await self._send(request)) as response:
                if not response.is_success:
                    body = await _text(response, _MAX_ERROR_BYTES)
                    raise self.diagnosis.refusal(response.status_code, body, retry_after(response, self._clock.now()))
                yield response
        except SSEError:
            raise self.diagnosis.wrong_address("its reply is not an event stream") from None
        except NETWORK_ERRORS as error:
            raise self.diagnosis.no_reply(error) from None

    async def _send(self, request: httpx.Request) -> httpx.Response:
        try:
            return await self._client.send(request, stream=True)
        except (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
            # Some servers close a connection after each reply without saying that they will. That is no fault.
            return await self._client.send(request, stream=True)

    def _address(self, path: str) -> httpx.URL:
        return self.url.copy_with(path=f"{self.url.path.rstrip('/')}/{path}")

    async def _read(self, response: httpx.Response, generation: Generation, silence: SilenceWatch) -> None:
        async with aclosing(EventSource(response).aiter_sse()) as events:
            async for event in events:
                if event.data == "[DONE]":
                    break
                if event.event == "error" and event.data:
                    raise self.diagnosis.error_in_reply(event.data)
                if event.event == "message" and event.data:
                    self._add(event.data, generation)
                    silence.heard(has_text=generation.characters > 0)
            # Only a reply that is read to its end leaves its connection for the next, which saves a TLS handshake.
            with anyio.move_on_after(CLOSING_SECONDS):
                async for _ in events:
                    pass

    def _add_whole(self, data: str, generation: Generation) -> None:
        """Some servers ignore `stream`, and OpenRouter sends an early error this way."""
        if '"choices"' not in data and '"error"' not in data:
            raise self.diagnosis.wrong_address("its reply is not an event stream")
        self._add(data, generation)

    def _add(self, data: str, generation: Generation) -> None:
        try:
            chunk = Chunk.model_validate_json(data)
        except ValidationError:
            chunk = None
        if chunk is None or chunk.failed:
            raise self.diagnosis.error_in_reply(data[:_MAX_ERROR_BYTES])
        generation.add(chunk)
        if generation.characters > MAX_REPLY_CHARACTERS or generation.call_count > MAX_CALLS:
            limits = f"{MAX_REPLY_CHARACTERS:,} characters or {MAX_CALLS:,} Tool Calls"
            raise broken(f"The model's reply went past the limit of {limits}.", ONCE)


async def _text(response: httpx.Response, limit: int) -> str:
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) > limit:
            break
    return body.decode(errors="replace")


@asynccontextmanager
async def open_server(
    model: str, url: str, key: SecretStr | None, key_variable: str | None, clock: Clock
) -> AsyncIterator[Server]:
    address = _parse(url)
    key = SecretStr(key.get_secret_value().strip()) if key else None
    if key and not (key.get_secret_value().isascii() and key.get_secret_value().isprintable()):
        raise UsageError(f"{key_variable} holds a line break or a character that is not ASCII. Copy it again.")
    proxy = proxy_for(address)
    diagnosis = Diagnosis(
        model, str(address.copy_with(query=None)), key, key_variable, proxy.variable if proxy else None
    )
    transport = await anyio.to_thread.run_sync(transport_for, address, proxy, limiter=anyio.CapacityLimiter(1))
    # A slow machine sends nothing for minutes, so only the Task's deadline bounds the wait for a reply.
    timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
    client = httpx.AsyncClient(headers=_key_headers(address, key), timeout=timeout, transport=transport)
    try:
        yield Server(client, address, diagnosis, clock)
    finally:
        with anyio.CancelScope(shield=True):
            await client.aclose()


def _key_headers(address: httpx.URL, key: SecretStr | None) -> dict[str, str]:
    if not key:
        return {}
    headers = {"Authorization": f"Bearer {key.get_secret_value()}"}
    if "api-version" in address.params:  # Azure's deployments read a bearer token as an Entra ID token
        headers["api-key"] = key.get_secret_value()
    return headers


def _parse(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.userinfo:
        raise UsageError("The model URL holds a user name or password. Put the key in DUALE_TUI_MODEL_KEY instead.")
    if address.scheme not in ("http", "https") or not address.host or not 0 <= (address.port or 0) < 65536:
        raise UsageError("The model URL is not an HTTP address. Give one such as http://127.0.0.1:11434/v1.")
    return address
