"""Single requests to a chat-completions server. Each fault is a `RequestError`."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any

import anyio
import httpx
from httpx_sse import EventSource, SSEError
from pydantic import SecretStr, ValidationError

from duale_tui.harness.models.chat.faults import ONCE, Diagnosis, broken
from duale_tui.harness.models.chat.generation import Chunk, Generation
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import UsageError

CONNECT_SECONDS = 5.0
LOOKUP_SECONDS = 10.0
MAX_REPLY_CHARACTERS = 2_000_000
MAX_CALLS = 1_000
_MAX_ERROR_BYTES = 64_000


class Server:
    def __init__(self, client: httpx.AsyncClient, url: httpx.URL, diagnosis: Diagnosis, clock: Clock) -> None:
        self._client, self._url, self._clock = client, url, clock
        self.diagnosis = diagnosis

    async def generate(
        self, body: dict[str, Any], generation: Generation, write: Callable[[str], None], *, was_up: bool
    ) -> None:
        """Fill `generation`, and return only if the server said that it was finished."""
        address, headers = self._address("chat/completions"), {"Content-Type": "application/json"}
        try:
            async with self._client.stream("POST", address, content=json.dumps(body), headers=headers) as response:
                await self._check(response)
                await self._read(response, generation, write)
        except SSEError:
            raise self.diagnosis.wrong_address("its reply is not an event stream") from None
        except httpx.HTTPError as error:
            if generation.finish_reason is None:  # after that, only the usage can have been lost
                raise self.diagnosis.no_reply(error, was_up=was_up) from None
        if generation.finish_reason in (None, "error", "abort"):
            raise broken("The model's reply ended before it was finished.")

    async def listing(self, path: str, member: str) -> list[dict[str, Any]]:
        """Return the objects that a JSON reply lists under `member`."""
        try:
            response = await self._client.get(self._address(path), timeout=LOOKUP_SECONDS)
        except httpx.HTTPError as error:
            raise self.diagnosis.no_reply(error, was_up=False) from None
        await self._check(response)
        try:
            return [dict(entry) for entry in response.json()[member] or ()]
        except (ValueError, KeyError, TypeError):
            raise self.diagnosis.wrong_address("its reply is not a list of models") from None

    def _address(self, path: str) -> httpx.URL:
        return self._url.copy_with(path=f"{self._url.path.rstrip('/')}/{path}")

    async def _check(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        body = b""
        async for piece in response.aiter_bytes():
            if len(body := body + piece) > _MAX_ERROR_BYTES:
                break
        raise self.diagnosis.refusal(response, body.decode(errors="replace"), self._clock.now())

    async def _read(self, response: httpx.Response, generation: Generation, write: Callable[[str], None]) -> None:
        async with aclosing(EventSource(response).aiter_sse()) as events:
            async for event in events:
                if event.data == "[DONE]":
                    return
                if not event.data or event.event not in ("message", "error"):
                    continue
                try:
                    chunk = Chunk.model_validate_json(event.data)
                except ValidationError:
                    chunk = None
                if chunk is None or chunk.error or event.event == "error":
                    raise broken(f"The model server broke off its reply: {self.diagnosis.message_in(event.data)}.")
                if text := generation.add(chunk):
                    write(text)
                if generation.characters > MAX_REPLY_CHARACTERS or generation.call_count > MAX_CALLS:
                    limits = f"{MAX_REPLY_CHARACTERS:,} characters or {MAX_CALLS:,} Tool Calls"
                    raise broken(f"The model's reply went past the limit of {limits}.", ONCE)


@asynccontextmanager
async def open_server(model: str, url: str, key: SecretStr | None, clock: Clock) -> AsyncIterator[Server]:
    address = _parse(url)
    key = SecretStr(key.get_secret_value().strip()) if key else None
    if key and not (key.get_secret_value().isascii() and key.get_secret_value().isprintable()):
        raise UsageError("DUALE_TUI_MODEL_KEY holds a line break or a character that is not ASCII. Copy it again.")

    def connect() -> httpx.AsyncClient:
        return httpx.AsyncClient(
            headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {},
            # A slow machine sends nothing for minutes. The Task's deadline bounds the wait.
            timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=None),
            # A proxy from the environment could not reach this machine's own server.
            mounts=dict.fromkeys(["all://localhost", "all://127.0.0.1", "all://[::1]"]),
        )

    # Loading the certificates takes long enough to miss a frame.
    async with await anyio.to_thread.run_sync(connect, limiter=anyio.CapacityLimiter(1)) as client:
        yield Server(client, address, Diagnosis(model, str(address.copy_with(query=None)), key), clock)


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
