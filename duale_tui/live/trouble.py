"""Why one attempt failed, whether another is worthwhile, and whether the service may have acted on it.

Libraries' exceptions hold whole requests, credentials included, so only words of our own are taken from here on.
"""

import re
import socket
import ssl
from collections.abc import Iterator
from typing import Any

import httpx
from hpke_http import ProtocolError, TransportError
from pydantic import ValidationError

from duale_tui.sdk.problems import Problem

CONNECTION_ERRORS = (httpx.HTTPError, TransportError, ProtocolError, ssl.SSLError)
UNTRUSTED_CERTIFICATE = "UNTRUSTED_CERTIFICATE"
CLOCK_SKEW = "CLOCK_SKEW"
TUNNEL_REFUSED = "TUNNEL_REFUSED"
WRONG_IDENTITY = "WRONG_IDENTITY"

_CHECK_NETWORK = "Check the network, DUALEAI_ENDPOINT and HTTPS_PROXY, or run duale-tui doctor."
_NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)
# An API token, a PSK or a PSK id, should the service quote one back.
_SECRET = re.compile(rb'dualeai_[^\s"\\]{8,}|[0-9a-f]{128}')


class TroubleError(Exception):
    """It never leaves this package: callers get a `ProblemError` that is not chained to it."""

    def __init__(self, problem: Problem, *, retry: bool = False, may_have_arrived: bool = False) -> None:
        super().__init__(problem.error_code)
        self.problem, self.retry, self.may_have_arrived = problem, retry, may_have_arrived


def own_problem(code: str, detail: str, advice: str, *, status: int = 502) -> Problem:
    """A problem that was found here, and not reported by the service."""
    title = code.replace("_", " ").capitalize()
    return Problem(title=title, status=status, detail=detail, error_code=code, advice=advice)


def connection_lost(detail: str) -> TroubleError:
    return TroubleError(own_problem("CONNECTION_LOST", detail, _CHECK_NETWORK), retry=True, may_have_arrived=True)


def unreadable_reply(what: str) -> TroubleError:
    advice = "Check DUALEAI_ENDPOINT. If it is right, the wire may have changed: upgrade duale-tui."
    return TroubleError(own_problem("UNREADABLE_REPLY", f"The reply is not {what}.", advice))


def connection_trouble(error: BaseException, host: str) -> TroubleError:
    """Name the cause of one of the `CONNECTION_ERRORS`."""
    if isinstance(error, TransportError) and error.status_code:
        return _tunnel_refusal(error.status_code) if error.code == "outer_status" else _bare_status(error.status_code)
    causes = list(_causes(error))

    def caused_by(*kinds: Any) -> Any:
        return next((cause for cause in causes if isinstance(cause, kinds)), None)

    if rejected := caused_by(ssl.SSLCertVerificationError):
        detail = f"The certificate of {host} is not trusted: {rejected.verify_message.rstrip('.')}."
        advice = "Check DUALEAI_ENDPOINT. Behind a proxy that inspects TLS, set SSL_CERT_FILE to its CA certificate."
        return TroubleError(own_problem(UNTRUSTED_CERTIFICATE, detail, advice))
    silent = caused_by(httpx.TimeoutException, TimeoutError)
    if not caused_by(*_NEVER_LEFT):
        return connection_lost(f"{host} did not answer in time." if silent else f"The connection to {host} was cut.")
    if refusal := caused_by(httpx.ProxyError):
        why = f"the proxy answered {str(refusal)[:60]}"
    elif caused_by(socket.gaierror):
        why = "the name was not found"
    elif caused_by(ssl.SSLError):
        why = "the TLS handshake failed"
    else:
        why = "it did not answer in time" if silent else "no connection could be made"
    return TroubleError(own_problem("UNREACHABLE", f"Cannot reach {host}: {why}.", _CHECK_NETWORK), retry=True)


def refusal(status: int, body: bytes, permission: str | None = None) -> TroubleError:
    """Read a reply of the service that is not a success. `permission` is what the request needs."""
    try:
        problem = Problem.model_validate_json(_SECRET.sub(b"[secret]", body))
    except ValidationError:
        return _bare_status(status)
    advice = None
    if status == 403 and permission and problem.error_code == "AUTHORIZATION_FAILED":
        advice = f"Ask an administrator to give this Agent Identity {permission}."
    elif problem.retry_after_seconds:
        advice = f"Try again in {problem.retry_after_seconds:.0f} s."
    throttled = status in (408, 429) and problem.retryable is not False and not problem.owner_action_required
    return TroubleError(
        problem.model_copy(update={"status": status, "advice": advice}),
        retry=status >= 500 or throttled or bool(problem.retryable),
        # The service's own 503 says that it did not take the request. Any other failure may have come halfway.
        may_have_arrived=status >= 500 and status != 503,
    )


def _tunnel_refusal(status: int) -> TroubleError:
    if status == 400:
        detail = "The encrypted request was refused: the platform token was withdrawn, or the service's key changed."
        advice = "Try again in a minute, or run duale-tui doctor. A request that is too large is refused the same way."
        return TroubleError(own_problem(TUNNEL_REFUSED, detail, advice, status=status), retry=True)
    if status == 409:
        detail = "Duale AI refused the time on the request: this machine's clock is over 30 s ahead or 330 s behind."
        return TroubleError(own_problem(CLOCK_SKEW, detail, "Set the clock, then try again.", status=status))
    return _bare_status(status)


def _bare_status(status: int) -> TroubleError:
    """A status with no Problem Details comes from something on the way, so even a 404 says nothing about a Task."""
    if status >= 500 or status in (408, 429):
        problem = own_problem("SERVICE_UNAVAILABLE", f"The endpoint answered HTTP {status}.", "Try again later.")
        return TroubleError(problem, retry=True, may_have_arrived=status >= 500)
    if status == 413:
        return TroubleError(own_problem("TOO_LARGE", "The request is too large.", "Send less.", status=status))
    detail = f"The endpoint answered HTTP {status}, and not as Duale AI does."
    return TroubleError(own_problem("BAD_ENDPOINT", detail, _CHECK_NETWORK))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__
