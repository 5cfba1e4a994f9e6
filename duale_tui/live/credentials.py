"""What the tunnel needs, kept fresh for all callers at once: our platform token and the service's public keys.

Both are fetched on first need. The token is renewed in the background while it still works, so no request waits for
that. The tunnel refuses a withdrawn token and a replaced key in the same words, so a refusal drops both. A new token is
asked for at most once a minute on that ground, or a request that is refused for its size would mint one on each try.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Generic, TypeVar

import anyio
import httpx
from anyio.abc import TaskGroup
from hpke_http.middleware import KeyLease
from hpke_http.middleware.httpx import DiscoveredEndpoint
from pydantic import SecretStr

from duale_tui.live.attempts import (
    CONNECTION_ERRORS,
    OLDER_WIRE,
    AttemptError,
    MissingRouteError,
    connection_failure,
    own_problem,
)
from duale_tui.live.network import REQUEST_TIMEOUT, Network
from duale_tui.live.tokens import PlatformToken, issue_token
from duale_tui.sdk.clock import Clock

T = TypeVar("T")

BRIDGE = "/http-bridge/v1/hpke"
LIBRARIES = "/libraries/v1/hpke"
_OLDER_KEY_ROUTES = ("/.well-known/hpke-keys", "/http-bridge/.well-known/hpke-keys")
REISSUE_INTERVAL = timedelta(minutes=1)
"""The least time between two tokens that are asked for because one was refused, or because a renewal failed."""


class _SharedFetch(Generic[T]):
    """Callers that overlap share one attempt, and its failure too: a Stop must not queue behind 150 time-outs."""

    def __init__(self) -> None:
        self._lock = anyio.Lock()
        self._attempts = 0
        self._result: T | AttemptError

    async def run(self, fetch: Callable[[], Awaitable[T]]) -> T:
        attempts = self._attempts
        async with self._lock:
            if attempts == self._attempts:
                try:
                    self._result = await fetch()
                except AttemptError as failure:
                    self._result = failure
                self._attempts += 1
            if isinstance(self._result, AttemptError):
                # Whatever became of this fetch, the request that needed it was never sent.
                raise AttemptError(self._result.problem, retryable=self._result.retryable)
            return self._result


class Credentials:
    def __init__(self, network: Network, endpoint: str, api_token: SecretStr, clock: Clock, group: TaskGroup) -> None:
        self.endpoint = endpoint
        self.host = endpoint.removeprefix("https://")
        self.held: PlatformToken | None = None
        self._network, self._api_token, self._clock, self._group = network, api_token, clock, group
        self._held_was_refused = False
        self._next_reissue = self._next_renewal = clock.now()
        self._issuing = _SharedFetch[PlatformToken]()
        self._keys: dict[str, KeyLease] = {}
        self._discovering: defaultdict[str, _SharedFetch[KeyLease]] = defaultdict(_SharedFetch)

    async def token(self) -> PlatformToken:
        now, held = self._clock.now(), self.held
        if held is None or now >= held.expires_at or (self._held_was_refused and now >= self._next_reissue):
            return await self.new_token()
        if now >= max(held.renew_at, self._next_renewal):
            self._next_renewal = now + REISSUE_INTERVAL
            self._group.start_soon(self._renew)
        return held

    async def new_token(self) -> PlatformToken:
        return await self._issuing.run(self._issue)

    async def key(self, tunnel: str) -> KeyLease:
        key = self._keys.get(tunnel)
        if key and key.valid():
            return key
        return await self._discovering[tunnel].run(lambda: self._discover(tunnel))

    def refused(self, token: PlatformToken, tunnel: str, key: KeyLease) -> None:
        """Nothing tells a withdrawn token from a replaced key, so both go, unless another caller has seen to it."""
        if self._keys.get(tunnel) is key:
            del self._keys[tunnel]
        if self.held is token:
            self._held_was_refused = True

    async def _renew(self) -> None:
        with suppress(AttemptError):  # the held token still works; if it runs out, its callers hear why
            await self.new_token()

    async def _issue(self) -> PlatformToken:
        try:
            self.held = await issue_token(self._network, self.endpoint, self._api_token, self._clock)
        except MissingRouteError as failure:
            raise await self._older_wire() or failure from None
        if self._held_was_refused:
            self._held_was_refused, self._next_reissue = False, self._clock.now() + REISSUE_INTERVAL
        return self.held

    async def _discover(self, tunnel: str) -> KeyLease:
        source = DiscoveredEndpoint(self.endpoint + tunnel, transport=self._network, timeout=REQUEST_TIMEOUT)
        try:
            async with source:
                self._keys[tunnel] = key = await source.get_key()
        except CONNECTION_ERRORS as error:
            failure = connection_failure(error, self.host)
            if isinstance(failure, MissingRouteError):
                failure = await self._older_wire() or failure
            raise failure from None
        return key

    async def _older_wire(self) -> AttemptError | None:
        """Return the failure to report if the endpoint offers its keys where the vendor's release 0.1.0 looks."""
        for route in _OLDER_KEY_ROUTES:
            with suppress(AttemptError):  # the 404 that led here is then reported as it is
                response = await self._network.send(httpx.Request("GET", self.endpoint + route))
                # A web site may answer every address with its home page.
                if response.is_success and "html" not in response.headers.get("content-type", ""):
                    detail = f"{self.host} speaks Duale AI's older wire (SDK 0.1.0), and duale-tui only the newer one."
                    advice = "Set DUALEAI_ENDPOINT to a host that has the newer wire, or unset it for the default."
                    return AttemptError(own_problem(OLDER_WIRE, detail, advice))
        return None
