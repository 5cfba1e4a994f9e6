"""The one pool of connections, with the proxy and the certificates that the environment names."""

import resource
import sys
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import anyio
import httpx

from duale_tui.config.network import CertificatesError, proxy_for, transport_for
from duale_tui.live.attempts import (
    CONNECTION_ERRORS,
    UNTRUSTED_CERTIFICATE,
    AttemptError,
    connection_failure,
    out_of_files,
    own_problem,
    too_many_files,
    unreadable_reply,
)
from duale_tui.sdk.errors import UsageError

REQUEST_TIMEOUT = httpx.Timeout(10)
MAX_PLAIN_REPLY = 1 << 20
SPARE_FILES = 64
"""Streams leave this many of the process's open files. With none, no Stop could be sent and no module imported."""
_open_streams: set[object] = set()


class Network(httpx.AsyncBaseTransport):
    """hpke-http's clients borrow this as their transport. They call `aclose`, which leaves the pool open."""

    def __init__(self) -> None:
        self._routes: dict[bytes, httpx.AsyncHTTPTransport] = {}
        self._opening = anyio.Lock()
        self._thread = anyio.CapacityLimiter(1)
        self.stop_places = anyio.Semaphore(max(1, _file_limit() // 8))
        """Under a low limit on open files, hundreds of Stops at once would use up the spare descriptors, and fail."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        host = request.url.netloc
        if host not in self._routes:
            async with self._opening:
                if host not in self._routes:
                    self._routes[host] = await anyio.to_thread.run_sync(_route, request.url, limiter=self._thread)
        request.headers["User-Agent"] = "duale-tui"
        return await self._routes[host].handle_async_request(request)

    async def send(self, request: httpx.Request, limits: httpx.Timeout = REQUEST_TIMEOUT) -> httpx.Response:
        """Send a request outside the tunnel. No `httpx.AsyncClient` is used, since it would log a presigned URL."""
        request.extensions["timeout"] = limits.as_dict()
        body = bytearray()
        try:
            async with aclosing(await self.handle_async_request(request)) as response:
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > MAX_PLAIN_REPLY:
                        raise unreadable_reply("of a size that Duale AI sends")
            return httpx.Response(response.status_code, headers=response.headers, content=bytes(body))
        except CONNECTION_ERRORS as error:
            raise connection_failure(error, request.url.netloc.decode()) from None

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            for route in self._routes.values():
                await route.aclose()


@contextmanager
def stream_place() -> Iterator[None]:
    """Hold a place for one event stream, or raise `AttemptError` if the limit on open files leaves none."""
    limit = _file_limit()
    if len(_open_streams) >= max(limit - SPARE_FILES, limit // 2):
        raise too_many_files()
    place = object()
    _open_streams.add(place)
    try:
        yield
    finally:
        _open_streams.remove(place)


def server_time(response: httpx.Response) -> datetime | None:
    try:
        sent = parsedate_to_datetime(response.headers.get("date", ""))
    except ValueError:
        return None
    return sent if sent.tzinfo else sent.replace(tzinfo=UTC)


def _file_limit() -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit


def _route(url: httpx.URL) -> httpx.AsyncHTTPTransport:
    try:
        return transport_for(url, proxy_for(url, even_this_machine=True))
    except CertificatesError as error:
        problem = own_problem(UNTRUSTED_CERTIFICATE, "No certificate can be checked.", str(error))
        raise out_of_files(error.__cause__ or error) or AttemptError(problem) from None
    except UsageError as error:
        raise AttemptError(own_problem("BAD_PROXY", "The proxy setting cannot be used.", str(error))) from None
