"""The health check: endpoint, certificate, token and clock, each tried once and none by starting a Task."""

from datetime import datetime

import anyio
import httpx

from duale_tui.live.attempts import CLOCK_SKEW, OLDER_WIRE, TUNNEL_REFUSED, UNTRUSTED_CERTIFICATE, AttemptError
from duale_tui.live.credentials import BRIDGE
from duale_tui.live.network import server_time
from duale_tui.live.session import Session
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.requests import new_task_id

MAX_AHEAD_SECONDS = 30
MAX_BEHIND_SECONDS = 330
PROBE_SECONDS = 5.0


async def examine(session: Session) -> list[Finding]:
    credentials = session.credentials
    try:
        response = await session.network.send(httpx.Request("GET", credentials.endpoint + BRIDGE))
    except AttemptError as failure:
        if failure.problem.error_code == UNTRUSTED_CERTIFICATE:
            return _with_the_rest_unchecked(_failed("Certificate", failure))
        return _with_the_rest_unchecked(_failed("Endpoint", failure))
    clock = _clock(session.clock.now(), server_time(response))
    certificate = Finding("Certificate", True, "Trusted.")
    try:
        await credentials.key(BRIDGE)
    except AttemptError as failure:
        return _with_the_rest_unchecked(_failed("Endpoint", failure), certificate, clock)
    endpoint = Finding("Endpoint", True, f"{credentials.endpoint} answers as Duale AI.")
    try:
        issued = await credentials.new_token()
    except AttemptError as failure:
        if failure.problem.error_code == OLDER_WIRE:
            return _with_the_rest_unchecked(_failed("Endpoint", failure), certificate, clock)
        return [endpoint, certificate, _failed("Token", failure), clock]
    token = Finding("Token", True, f"Accepted as {issued.identity}, in Tenant {issued.tenant_id}.")
    try:
        # Ask for a Task that does not exist. Silence, or "not found" from inside, shows that the tunnel let us in.
        with anyio.move_on_after(PROBE_SECONDS):
            async with session.event_stream(new_task_id(), None):
                pass
    except AttemptError as failure:
        if failure.problem.error_code == CLOCK_SKEW:
            clock = _failed("Clock", failure) if clock.ok else clock
        elif failure.problem.error_code == TUNNEL_REFUSED or failure.problem.status in (401, 403):
            token = _failed("Token", failure)
        elif failure.problem.status >= 500:
            endpoint = _failed("Endpoint", failure)
    return [endpoint, certificate, token, clock]


def _clock(ours: datetime, theirs: datetime | None) -> Finding:
    if theirs is None:
        return Finding("Clock", True, "Not compared: the endpoint did not give its time.")
    ahead = (ours - theirs).total_seconds()
    distance = f"{abs(ahead):,.0f} s {'ahead of' if ahead > 0 else 'behind'} the endpoint's"
    if -MAX_BEHIND_SECONDS <= ahead <= MAX_AHEAD_SECONDS:
        return Finding("Clock", True, f"{distance}, which is close enough.")
    return Finding("Clock", False, f"This machine's clock is {distance}, so requests are refused. Set the clock.")


def _failed(subject: str, failure: AttemptError) -> Finding:
    return Finding(subject, False, str(failure.problem).replace(", or run duale-tui doctor", ""))


def _with_the_rest_unchecked(failure: Finding, *others: Finding) -> list[Finding]:
    known = {finding.subject: finding for finding in (failure, *others)}
    unchecked = f"Not checked, because of the {failure.subject.lower()}."
    return [
        known.get(name) or Finding(name, False, unchecked) for name in ("Endpoint", "Certificate", "Token", "Clock")
    ]
