"""Why one attempt at a request failed, whether the service may have acted on it, and when to try again.

Every layer of this package raises `AttemptError`, which answers two questions. `retryable`: could the same request work
later? `may_have_arrived`: could the service have acted on it? `retry` turns the last failure into the caller's error:
`RefusedError` if no attempt can have arrived, and otherwise `UnconfirmedError`. A Task must never be reported as not
sent when it may be running, so a doubt counts as "may have arrived".

The exceptions of httpx and hpke-http hold whole requests, credentials included, so none of their text is passed on.
"""

import errno
import random
import re
import resource
import socket
import ssl
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import httpx
from hpke_http import ProtocolError, TransportError
from pydantic import ValidationError
from socksio import SOCKSError

from duale_tui.config.network import NETWORK_ERRORS
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import DualeError, RefusedError, UnconfirmedError, with_causes
from duale_tui.sdk.problems import Problem
from duale_tui.text.redaction import HIDDEN

T = TypeVar("T")

PATIENCE_SECONDS = 30.0
CONNECTION_ERRORS = (*NETWORK_ERRORS, TransportError, ProtocolError)
UNTRUSTED_CERTIFICATE = "UNTRUSTED_CERTIFICATE"
CLOCK_SKEW = "CLOCK_SKEW"
TUNNEL_REFUSED = "TUNNEL_REFUSED"
OLDER_WIRE = "OLDER_WIRE"
WRONG_IDENTITY = "WRONG_IDENTITY"

_CHECK_NETWORK = "Check the network, DUALEAI_ENDPOINT and HTTPS_PROXY, or run duale-tui doctor."
_NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, SOCKSError)
# An API token, a PSK or a PSK id, should the service quote one back.
_SECRET = re.compile(rb'dualeai_[^\s"\\]{8,}|[0-9a-f]{128}')


class AttemptError(DualeError):
    """It never leaves this package: callers get a `ProblemError` that is not chained to it."""

    def __init__(self, problem: Problem, *, retryable: bool = False, may_have_arrived: bool = False) -> None:
        super().__init__(problem.error_code)
        self.problem, self.retryable, self.may_have_arrived = problem, retryable, may_have_arrived


class MissingRouteError(AttemptError):
    """The endpoint answered 404 where every Duale AI of this wire has a route."""


def own_problem(code: str, detail: str, advice: str, *, status: int = 502) -> Problem:
    """A problem that was found here, and not reported by the service."""
    title = code.replace("_", " ").capitalize()
    return Problem(title=title, status=status, detail=detail, error_code=code, advice=advice)


def connection_lost(detail: str) -> AttemptError:
    return AttemptError(own_problem("CONNECTION_LOST", detail, _CHECK_NETWORK), retryable=True, may_have_arrived=True)


def unreadable_reply(what: str) -> AttemptError:
    advice = "Check DUALEAI_ENDPOINT. If it is right, the wire may have changed: upgrade duale-tui."
    return AttemptError(own_problem("UNREADABLE_REPLY", f"The reply is not {what}.", advice))


def out_of_files(error: BaseException) -> AttemptError | None:
    """Return the failure to report if the error came of the limit on open files, which connections count towards."""
    is_the_cause = any(isinstance(cause, OSError) and cause.errno == errno.EMFILE for cause in with_causes(error))
    return too_many_files() if is_the_cause else None


def too_many_files() -> AttemptError:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    detail = f"This process is at its limit of {limit:,} open files (ulimit -n), and each live Task needs one."
    problem = own_problem("TOO_MANY_OPEN_FILES", detail, "Raise the limit, or follow fewer Tasks at once.")
    return AttemptError(problem, retryable=True)


def connection_failure(error: BaseException, host: str) -> AttemptError:
    """Name the cause of one of the `CONNECTION_ERRORS`."""
    if isinstance(error, TransportError) and error.status_code:
        return _tunnel_refusal(error.status_code) if error.code == "outer_status" else _bare_status(error.status_code)
    failure = out_of_files(error)
    if failure:
        return failure
    causes = list(with_causes(error))

    def caused_by(*kinds: Any) -> Any:
        return next((cause for cause in causes if isinstance(cause, kinds)), None)

    rejected = caused_by(ssl.SSLCertVerificationError)
    if rejected:
        detail = f"The certificate of {host} is not trusted: {rejected.verify_message.rstrip('.')}."
        advice = "Check DUALEAI_ENDPOINT. Behind a proxy that inspects TLS, set SSL_CERT_FILE to its CA certificate."
        return AttemptError(own_problem(UNTRUSTED_CERTIFICATE, detail, advice))
    silent = caused_by(httpx.TimeoutException, TimeoutError)
    if not caused_by(*_NEVER_LEFT):
        return connection_lost(f"{host} did not answer in time." if silent else f"The connection to {host} was cut.")
    refusal = caused_by(httpx.ProxyError)
    if refusal:
        why = f"the proxy answered {str(refusal)[:60]}"
    elif caused_by(SOCKSError):
        why = "the proxy does not speak SOCKS5"
    elif caused_by(socket.gaierror):
        why = "the name was not found"
    elif caused_by(ssl.SSLError):
        why = "the TLS handshake failed"
    else:
        why = "it did not answer in time" if silent else "no connection could be made"
    return AttemptError(own_problem("UNREACHABLE", f"Cannot reach {host}: {why}.", _CHECK_NETWORK), retryable=True)


def refusal(status: int, body: bytes, permission: str) -> AttemptError:
    """Read a reply of the service that is not a success. `permission` is what the request needs."""
    try:
        problem = Problem.model_validate_json(_SECRET.sub(HIDDEN.encode(), body))
    except ValidationError:
        if status != 403:
            return _bare_status(status)
        problem = own_problem("AUTHORIZATION_FAILED", "The endpoint answered HTTP 403, and gave no reason.", "")
    advice = None
    if status == 403 and problem.error_code == "AUTHORIZATION_FAILED":
        advice = f"Ask an administrator to give this Agent Identity {permission}."
    elif status == 403:  # such as a billing limit, which no permission would cure
        advice = f"{problem.model_copy(update={'advice': None}).next_step} The request needs {permission}."
    elif problem.retry_after_seconds:
        advice = f"Try again in {problem.retry_after_seconds:.0f} s."
    throttled = status in (408, 429) and problem.retryable is not False and not problem.owner_action_required
    return AttemptError(
        problem.model_copy(update={"status": status, "advice": advice}),
        retryable=status >= 500 or throttled or bool(problem.retryable),
        # The service's own 503 says that it did not take the request. Any other failure may have come halfway.
        may_have_arrived=status >= 500 and status != 503,
    )


def _tunnel_refusal(status: int) -> AttemptError:
    if status == 400:
        detail = "The encrypted request was refused: the platform token was withdrawn, or the service's key changed."
        advice = "Try again in a minute, or run duale-tui doctor. A request that is too large is refused the same way."
        return AttemptError(own_problem(TUNNEL_REFUSED, detail, advice, status=status), retryable=True)
    if status == 409:
        detail = "Duale AI refused the time on the request: this machine's clock is over 30 s ahead or 330 s behind."
        return AttemptError(own_problem(CLOCK_SKEW, detail, "Set the clock, then try again.", status=status))
    return _bare_status(status)


def _bare_status(status: int) -> AttemptError:
    """A status with no Problem Details comes from something on the way, so even a 404 says nothing about a Task."""
    if status >= 500 or status in (408, 429):
        problem = own_problem("SERVICE_UNAVAILABLE", f"The endpoint answered HTTP {status}.", "Try again later.")
        return AttemptError(problem, retryable=True, may_have_arrived=status >= 500)
    if status == 413:
        return AttemptError(own_problem("TOO_LARGE", "The request is too large.", "Send less.", status=status))
    detail = f"The endpoint answered HTTP {status}, and not as Duale AI does."
    return (MissingRouteError if status == 404 else AttemptError)(own_problem("BAD_ENDPOINT", detail, _CHECK_NETWORK))


class Backoff:
    """No wait before the first retry, then one that doubles. Jitter keeps Tasks that were cut together apart."""

    def __init__(self, max_seconds: float) -> None:
        self._max_seconds = max_seconds
        self._step = 0.0

    def reset(self) -> None:
        self._step = 0.0

    def after(self, failure: AttemptError) -> float:
        jitter = random.uniform(self._step / 2, self._step)
        self._step = min(self._step * 2 or 0.5, self._max_seconds)
        return max(failure.problem.retry_after_seconds or 0, 0) + jitter


async def retry(attempt: Callable[[], Awaitable[T]], clock: Clock, patience: float = PATIENCE_SECONDS) -> T:
    """Repeat an attempt that is safe to repeat, until it works, is refused for good or has used up `patience`."""
    started = clock.now()
    backoff = Backoff(max_seconds=4)
    may_have_arrived = False
    while True:
        try:
            return await attempt()
        except AttemptError as error:
            failure = error
        # A later refusal does not take back an earlier attempt whose reply was lost.
        may_have_arrived |= failure.may_have_arrived
        wait = backoff.after(failure)
        if not failure.retryable or (clock.now() - started).total_seconds() + wait >= patience:
            kind = UnconfirmedError if may_have_arrived else RefusedError
            raise kind(failure.problem)
        await clock.sleep(wait)
