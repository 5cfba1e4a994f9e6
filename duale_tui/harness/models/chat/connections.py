"""Connections to a model server, kept from one request to the next."""

import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx
from pydantic import SecretStr

from duale_tui.config.proxies import Proxy
from duale_tui.sdk.errors import UsageError

CONNECT_SECONDS = 5.0
IDLE_SECONDS = 4.0
"""Many servers close a connection that has been idle for five seconds, and a request sent just then would be lost."""
MOST_IDLE = 32


class Connections:
    """Lends each request a client with one connection, which is kept for a later request.

    One client for all would do the same, but its pool compares every idle connection with every other at each request.
    """

    def __init__(self, new_client: Callable[[], httpx.AsyncClient]) -> None:
        self._new_client = new_client
        self._idle: list[httpx.AsyncClient] = []

    @asynccontextmanager
    async def stream(self, method: str, url: httpx.URL, **options: Any) -> AsyncIterator[httpx.Response]:
        async with AsyncExitStack() as stack:

            async def send(client: httpx.AsyncClient) -> httpx.Response:
                try:
                    response = await client.send(client.build_request(method, url, **options), stream=True)
                except BaseException:
                    await _close(client)
                    raise
                stack.push_async_callback(self._take_back, client, response)
                return response

            response = None
            if self._idle:
                # Some servers close the connection after each stream without saying that they will.
                with suppress(httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
                    response = await send(self._idle.pop())
            yield response or await send(self._new_client())

    async def _take_back(self, client: httpx.AsyncClient, response: httpx.Response) -> None:
        is_reusable = response.is_closed and response.headers.get("connection", "").lower() != "close"
        if is_reusable and len(self._idle) < MOST_IDLE:
            self._idle.append(client)
        else:
            await _close(response)
            await _close(client)

    async def aclose(self) -> None:
        while self._idle:
            await _close(self._idle.pop())


async def _close(resource: httpx.AsyncClient | httpx.Response) -> None:
    with anyio.CancelScope(shield=True):
        await resource.aclose()


def connections_to(address: httpx.URL, key: SecretStr | None, proxy: Proxy | None) -> Connections:
    headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
    if key and "api-version" in address.params:  # Azure's deployments read a bearer token as an Entra ID token
        headers["api-key"] = key.get_secret_value()
    try:
        # Plain HTTP needs no certificates, and a context without any trusts nobody.
        certificates = (
            httpx.create_ssl_context() if address.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
    except OSError as error:
        raise UsageError(f"Cannot load the certificates in SSL_CERT_FILE or SSL_CERT_DIR: {error.strerror}.") from None
    limits = httpx.Limits(keepalive_expiry=IDLE_SECONDS)
    # A slow machine sends nothing for minutes. The Task's deadline bounds the wait.
    timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)

    def new_client() -> httpx.AsyncClient:
        transport = httpx.AsyncHTTPTransport(verify=certificates, proxy=proxy.url if proxy else None, limits=limits)
        return httpx.AsyncClient(headers=headers, timeout=timeout, transport=transport)

    new_client()  # the first one imports httpcore, which must not happen on the event loop
    return Connections(new_client)
