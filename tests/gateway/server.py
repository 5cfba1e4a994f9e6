"""The gateway in its own thread, and the handle that a test holds."""

import tempfile
from contextlib import asynccontextmanager, closing, contextmanager, nullcontext
from pathlib import Path

import anyio
from anyio.from_thread import start_blocking_portal
from pydantic import SecretStr

from duale_tui.live.backend import open_live
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.concurrency import background_tasks
from tests.gateway.bridge import Bridge
from tests.gateway.front import Front
from tests.gateway.harness import open_plain_harness
from tests.gateway.libraries import Libraries
from tests.gateway.listener import Listener
from tests.gateway.recorder import RequestRecorder


class Gateway:
    def __init__(self, portal, recorder, front, bridge, libraries):
        self._recorder, self._front, self._bridge, self._libraries = recorder, front, bridge, libraries
        self.call = portal.call
        self.faults = recorder.faults
        self.endpoint = recorder.listener.url
        self.env = {
            "DUALEAI_TOKEN": front.api_token,
            "DUALEAI_ENDPOINT": self.endpoint,
            "SSL_CERT_FILE": str(recorder.listener.ca_file),
        }

    @property
    def identity(self):
        return self._front.identity

    @identity.setter
    def identity(self, identity):
        self._front.identity = identity

    @property
    def scenario(self):
        return self._bridge.scenario

    @scenario.setter
    def scenario(self, name):
        self._bridge.scenario = name

    @property
    def secrets(self):
        """Everything that must never show: the API token, each PSK and PSK id, and the upload signature."""
        return [*self._front.secrets, self._libraries.signature]

    @property
    def open_streams(self):
        return len(self._bridge.open_streams)

    def connect(self, **options):
        defaults = {"token": SecretStr(self._front.api_token), "endpoint": self.endpoint, "clock": SystemClock()}
        return open_live(**defaults | options)

    def seen(self, operation):
        return [request for request in self._recorder.seen if request.operation == operation]

    def submit(self, request):
        self.call(self._bridge.submit, request)

    def cut_streams(self, kind="reset"):
        self.call(lambda: [stream.cut(kind) for stream in self._bridge.open_streams])

    def go_offline(self):
        """Drop every connection and refuse new ones. Tasks go on."""
        self.call(self._recorder.listener.stop)

    def come_back(self):
        self.call(self._recorder.listener.start, self._front)

    def revoke_platform_tokens(self):
        self._front.psks.clear()

    def replace_key(self):
        self.call(self._front.replace_key)


@contextmanager
def serve_gateway(*, model=None, backend=None, pace=0):
    with (
        tempfile.TemporaryDirectory(prefix="gateway-") as name,
        closing(Listener(Path(name))) as listener,
        start_blocking_portal(name="gateway") as portal,
    ):
        folder, recorder = Path(name), RequestRecorder(listener)

        def open_backend():
            if backend is None:
                return open_plain_harness(folder / "data", model, pace)
            return backend() if callable(backend) else nullcontext(backend)

        with portal.wrap_async_context_manager(_serve(portal, recorder, open_backend, folder)) as gateway:
            yield gateway
    if recorder.crashes:
        raise recorder.crashes[0]


@asynccontextmanager
async def _serve(portal, recorder, open_backend, folder):
    async with open_backend() as backend, background_tasks() as group:
        libraries = Libraries(recorder, backend, folder)
        bridge = Bridge(recorder, backend, libraries, group)
        front = Front(recorder, bridge, libraries)
        await recorder.listener.start(front)
        try:
            yield Gateway(portal, recorder, front, bridge, libraries)
        finally:
            with anyio.CancelScope(shield=True):
                await recorder.listener.stop()
