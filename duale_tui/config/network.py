"""How an HTTP request leaves this machine: through which proxy, and trusting which certificates.

Model servers, Duale AI and collectors are all reached through `transport_for`. httpx can read the proxy variables
itself, but it fails on a bad one that would never be used, and ignores ranges of addresses in NO_PROXY.
"""

import ipaddress
import os
import re
import ssl
import urllib.request
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

import httpx
from socksio import SOCKSError

from duale_tui.sdk.errors import UsageError

NETWORK_ERRORS = (httpx.HTTPError, SOCKSError, ssl.SSLError)
"""httpx lets the last two through, from a proxy that does not speak SOCKS and from TLS in mid-stream."""

# Each stream holds a connection, so with any cap a Stop could wait behind them for ever. Many servers close a
# connection that has been idle for five seconds, and a request sent just then would be lost.
_CONNECTIONS = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4)
_SCHEMES = ("http", "https", "socks5", "socks5h")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


class Proxy(NamedTuple):
    url: httpx.URL
    """It may hold a password, so messages name the variable instead."""
    variable: str


class CertificatesError(UsageError):
    """The certificates to trust cannot be read. The `OSError` is its cause."""


def transport_for(
    address: httpx.URL, proxy: Proxy | None, certificates: ssl.SSLContext | None = None
) -> httpx.AsyncHTTPTransport:
    """Return a pool of connections to one server. Loading certificates is slow, so call this off the event loop."""
    return httpx.AsyncHTTPTransport(
        verify=certificates or _trusted_certificates(address), proxy=proxy.url if proxy else None, limits=_CONNECTIONS
    )


def _trusted_certificates(address: httpx.URL) -> ssl.SSLContext:
    if address.scheme == "http":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # it trusts nobody, and plain HTTP never uses it
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise CertificatesError(
            f"The certificates that SSL_CERT_FILE names cannot be read: {error.strerror}. "
            "Point it at a PEM file, or unset it."
        ) from error


def proxy_for(address: httpx.URL, *, even_this_machine: bool = False) -> Proxy | None:
    """Return None for a direct connection. Raise `UsageError` if the proxy that applies cannot be used."""
    named = urllib.request.getproxies()
    kind = next((kind for kind in (address.scheme, "all") if named.get(kind, "").strip()), None)
    # A proxy elsewhere could not reach this machine's own server.
    if kind is None or (address.host in _THIS_MACHINE and not even_this_machine):
        return None
    if any(_exempts(entry, address) for entry in named.get("no", "").lower().replace(",", " ").split()):
        return None
    variable = f"{kind}_proxy" if os.environ.get(f"{kind}_proxy") else f"{kind.upper()}_PROXY"
    return Proxy(_parse(named[kind].strip(), variable), variable)


def _parse(value: str, variable: str) -> httpx.URL:
    try:
        url = httpx.URL(value if "://" in value else f"http://{value}")
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    if url.scheme == "socks":  # as GNOME's settings write it
        url = url.copy_with(scheme="socks5")
    if url.scheme not in _SCHEMES or not url.host or "%" in url.host or not 0 <= (url.port or 0) < 65536:
        raise UsageError(
            f"{variable} is not a proxy that can be used. Set it to http://HOST:PORT or socks5://HOST:PORT, "
            "or list the server in NO_PROXY."
        )
    return url


def _exempts(entry: str, address: httpx.URL) -> bool:
    """Whether one entry of NO_PROXY covers the address: `*`, a domain, an IP address or a range, with any port."""
    entry = entry.rpartition("://")[2].rstrip("/")
    entry = entry.removesuffix(f":{address.port or (443 if address.scheme == 'https' else 80)}").strip("[]")
    try:
        return ipaddress.ip_address(address.host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return entry == "*" or f".{address.host}".endswith(f".{entry.lstrip('*.')}")


def retry_after(response: httpx.Response, now: datetime) -> float:
    """Return how many seconds a reply asks its client to wait, which it may give as a number or as a date."""
    value = response.headers.get("retry-after", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    try:
        return (parsedate_to_datetime(value) - now).total_seconds()
    except (ValueError, TypeError):
        return 0
