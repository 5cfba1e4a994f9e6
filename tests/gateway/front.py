"""What is reachable over plain TLS: token issuance, the two tunnels and the file store. Nothing else is."""

import secrets
from datetime import timedelta
from email.utils import format_datetime

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from hpke_http import Limits, generate_key_pair
from hpke_http.middleware.fastapi import HPKEMiddleware
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.routing import Route

from tests.gateway.faults import ProblemReply
from tests.gateway.recorder import Seen

TOKEN_PATH = "/profile/v1/raw/platform-token"
TENANT = "tenant-a"
TOKEN_LIFETIME = timedelta(hours=1)


class Front:
    def __init__(self, recorder, bridge, libraries):
        self.api_token = f"dualeai_{secrets.token_urlsafe(24)}"
        self.identity = "agent:reviewer"
        self.secrets = [self.api_token]
        """Every API token, PSK and PSK id so far, as text."""
        self.psks = {}
        self._recorder = recorder
        self._replays = set()
        self._inner = {"/http-bridge/v1/hpke": bridge.app, "/libraries/v1/hpke": libraries.app}
        self._plain = recorder.app(
            [Route(TOKEN_PATH, recorder.route("token", self._issue), methods=["POST"]), libraries.store]
        )
        self.replace_key()

    def replace_key(self):
        self._tunnels = {
            path: HPKEMiddleware(
                app,
                generate_key_pair().private_key,
                secrets.token_bytes(8),
                lambda psk_id, _scope: self.psks[psk_id],
                self._admit,
                transport_path=path,
                key_use_for_s=3600,
                limits=Limits(max_body_len=16 << 20),  # above the service's, so that an oversized event can be sent
            )
            for path, app in self._inner.items()
        }

    async def __call__(self, scope, receive, send):
        async def send_with_date(message):
            if message["type"] == "http.response.start":
                date = format_datetime(self._recorder.faults.on_server_clock(), usegmt=True).encode()
                message = message | {"headers": [*message["headers"], (b"date", date)]}
            await send(message)

        try:
            await self._choose(scope)(scope, receive, send_with_date)
        except RuntimeError as error:
            if "without END" not in str(error):  # which is how the tunnel reports every stream that was cut
                raise

    def _choose(self, scope):
        faults, path = self._recorder.faults, scope["path"]
        if faults.older_wire:
            has_keys = path == "/.well-known/hpke-keys"
            return JSONResponse({"version": 1, "keys": []}) if has_keys else PlainTextResponse("Not Found", 404)
        if path in self._tunnels:
            operation = "key" if scope["method"] == "GET" else "tunnel"
            self._recorder.seen.append(
                Seen(operation, path, {k.decode(): v.decode() for k, v in scope["headers"]}, None)
            )
        else:
            operation = "token" if path == TOKEN_PATH else "part"
        if status := faults.take("bare", operation):
            return PlainTextResponse("<html>No</html>", status)
        if operation == "tunnel" and not -330 <= faults.client_ahead_seconds <= 30:
            return PlainTextResponse("protected request time rejected", 409)
        return self._tunnels.get(path, self._plain)

    def _admit(self, replay_id, _until, _scope):
        fresh = replay_id not in self._replays
        self._replays.add(replay_id)
        return fresh

    async def _issue(self, request, body):
        if (given := request.headers.get("authorization")) != f"Bearer {self.api_token}":
            # Quoting the credential back is the worst that a service could do, so the client has to cope with it.
            raise ProblemReply(401, "AUTHENTICATION_FAILED", f"{given} is not known.")
        ours = X25519PrivateKey.generate()
        shared = ours.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(body["client_public_key"])))
        psk = "dualeai_" + HKDF(SHA256(), 32, None, b"dualeai-platform-token/1").derive(shared).hex()
        psk_id = secrets.token_bytes(64)
        self.psks[psk_id] = psk.encode()
        self.secrets += [psk, psk_id.hex()]
        issued = {
            "psk_id": psk_id.hex(),
            "issuer_public_key": ours.public_key().public_bytes_raw().hex(),
            "identity": self.identity,
            "tenant_id": TENANT,
            "assurance_level": "aal2",
            "valid_until": (self._recorder.faults.on_server_clock() + TOKEN_LIFETIME).isoformat(),
        }
        return JSONResponse(issued, 201)
