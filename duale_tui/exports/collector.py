"""Posting OTLP/JSON to the collector that the standard OTEL_EXPORTER_OTLP_* variables name."""

import gzip
import os
import random
import re
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import httpx

from duale_tui.config.network import NETWORK_ERRORS, proxy_for, retry_after, transport_for
from duale_tui.exports.otlp import pairs
from duale_tui.sdk.clock import Clock, SystemClock
from duale_tui.sdk.errors import DualeError, UsageError
from duale_tui.text.cleaning import one_line

MAX_WAIT_SECONDS = 30

_BACKOFF_SECONDS = (1, 2, 4, 8)
_BUSY = (429, 502, 503, 504)
_PREFIX = "OTEL_EXPORTER_OTLP_"
_ADVICE = {
    401: f"Check {_PREFIX}HEADERS.",
    403: f"Check {_PREFIX}HEADERS.",
    404: f"Check {_PREFIX}ENDPOINT.",
    413: "Export a single branch, or leave out --content.",
    415: "It does not take OTLP/JSON. Put an OpenTelemetry Collector in front of it.",
}


class CollectorError(DualeError):
    """The collector did not take all of the spans."""


async def send(otlp: str, clock: Clock | None = None) -> str:
    """Return the host that took it. The rest of an address, like a header, may hold a secret."""
    if _setting("PROTOCOL") == "grpc":
        raise UsageError(f"{_PREFIX}PROTOCOL is grpc, and duale-tui sends over HTTP. Name the HTTP port, often 4318.")
    url, headers, body = _address(), _headers(), otlp.encode()
    host = url.netloc.decode()
    if _setting("COMPRESSION") == "gzip":
        body = gzip.compress(body)
        headers["Content-Encoding"] = "gzip"
    try:
        async with _client(url) as client:
            reply = await _retrying(partial(client.post, url, content=body, headers=headers), clock or SystemClock())
    except NETWORK_ERRORS as error:
        raise CollectorError(
            f"No reply from a collector at {host} ({type(error).__name__}). Check that {_PREFIX}ENDPOINT names "
            "its HTTP port, often 4318."
        ) from None
    _check_taken(reply, host)
    return host


async def _retrying(post: Callable[[], Awaitable[httpx.Response]], clock: Clock) -> httpx.Response:
    """Post again while the collector is busy or hangs up, as OTLP asks. The spans keep their IDs, so that is safe."""
    for backoff in _BACKOFF_SECONDS:
        wait = backoff * random.uniform(1, 1.25)
        with suppress(httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
            reply = await post()
            wait = max(wait, retry_after(reply, clock.now()))
            if reply.status_code not in _BUSY or wait > MAX_WAIT_SECONDS:
                return reply
        await clock.sleep(wait)
    return await post()


def _check_taken(reply: httpx.Response, host: str) -> None:
    if not reply.is_success:
        advice = _ADVICE.get(reply.status_code, "Try again later.")
        raise CollectorError(f"The collector at {host} refused the spans ({reply.status_code}). {advice}")
    with suppress(ValueError, LookupError, TypeError):  # most collectors reply with nothing, or with {}
        shortfall = reply.json()["partialSuccess"]
        rejected = int(shortfall["rejectedSpans"])
        if rejected:
            reason = one_line(str(shortfall.get("errorMessage", "")))
            raise CollectorError(f"The collector at {host} rejected {rejected:,} of the spans. {reason}".strip())


def _setting(name: str) -> str:
    return (os.environ.get(f"{_PREFIX}TRACES_{name}") or os.environ.get(_PREFIX + name, "")).strip()


def _address() -> httpx.URL:
    whole = os.environ.get(f"{_PREFIX}TRACES_ENDPOINT", "").strip()
    with suppress(httpx.InvalidURL):
        url = httpx.URL(whole or _setting("ENDPOINT") or "http://localhost:4318")
        if url.scheme in ("http", "https") and url.host:
            return url if whole else url.copy_with(path=url.path.rstrip("/") + "/v1/traces")
    raise UsageError(f"{_PREFIX}{'TRACES_' if whole else ''}ENDPOINT should be an http:// or https:// address.")


def _headers() -> dict[str, str]:
    headers = pairs(_setting("HEADERS"))
    if not all(re.fullmatch(r"[\w.-]+:[ -~]*", f"{name}:{value}", re.ASCII) for name, value in headers.items()):
        raise UsageError(f"{_PREFIX}HEADERS should be name=value pairs in printable ASCII, with commas between.")
    return headers | {"Content-Type": "application/json"}


def _client(url: httpx.URL) -> httpx.AsyncClient:
    milliseconds = _setting("TIMEOUT") or "10000"
    if not milliseconds.isdecimal():
        raise UsageError(f"{_PREFIX}TIMEOUT should be a whole number of milliseconds.")
    try:
        authority, certificate = _setting("CERTIFICATE"), _setting("CLIENT_CERTIFICATE")
        context = ssl.create_default_context(cafile=authority) if authority else httpx.create_ssl_context()
        if certificate:
            context.load_cert_chain(certificate, _setting("CLIENT_KEY") or None)
    except OSError as error:
        raise UsageError(f"Cannot use a certificate that an {_PREFIX}* variable names: {error.strerror}.") from None
    transport = transport_for(url, proxy_for(url), context)
    return httpx.AsyncClient(transport=transport, timeout=int(milliseconds) / 1000 or None)
