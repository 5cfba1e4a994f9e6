"""The platform token: a short-lived key for the tunnel, agreed with the service under the API token."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import httpx
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import AwareDatetime, Field, SecretBytes, SecretStr

from duale_tui.live.attempts import AttemptError, MissingRouteError, refusal, unreadable_reply
from duale_tui.live.network import Network, server_time
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.record import Record


@dataclass(frozen=True, slots=True)
class PlatformToken:
    psk: SecretBytes
    psk_id: SecretBytes
    """A secret too: whoever knows it can withdraw the token."""
    identity: str
    tenant_id: str
    renew_at: datetime
    expires_at: datetime
    server_ahead: timedelta
    """How far the service's clock was ahead of ours, to within a second or two."""


class _Issued(Record):
    psk_id: SecretStr = Field(min_length=128, max_length=128)
    issuer_public_key: str
    identity: str
    tenant_id: str
    valid_until: AwareDatetime


def derive_psk(private_key: X25519PrivateKey, issuer_public_key: str) -> SecretBytes:
    issuer = X25519PublicKey.from_public_bytes(bytes.fromhex(issuer_public_key))
    hkdf = HKDF(SHA256(), length=32, salt=None, info=b"dualeai-platform-token/1")
    return SecretBytes(b"dualeai_" + hkdf.derive(private_key.exchange(issuer)).hex().encode())


async def issue_token(network: Network, endpoint: str, api_token: SecretStr, clock: Clock) -> PlatformToken:
    private_key = X25519PrivateKey.generate()
    request = httpx.Request(
        "POST",
        f"{endpoint}/profile/v1/raw/platform-token",
        headers={"Authorization": f"Bearer {api_token.get_secret_value()}"},
        json={"client_public_key": private_key.public_key().public_bytes_raw().hex()},
    )
    response = await network.send(request)
    if not response.is_success:
        raise _refused(response)
    try:
        issued = _Issued.model_validate_json(response.content)
        psk = derive_psk(private_key, issued.issuer_public_key)
        psk_id = SecretBytes(bytes.fromhex(issued.psk_id.get_secret_value()))
    except ValueError:
        raise unreadable_reply("a platform token") from None
    now = clock.now()
    # Measured on the service's clock, so that ours being wrong does not make a new token look spent.
    theirs = server_time(response) or now
    lifetime = issued.valid_until - theirs
    renew_at, expires_at = now + lifetime * 0.75, now + lifetime
    return PlatformToken(psk, psk_id, issued.identity, issued.tenant_id, renew_at, expires_at, theirs - now)


def _refused(response: httpx.Response) -> AttemptError:
    failure = refusal(response.status_code, response.content, "agent:mint_token")
    if failure.problem.status == 401:
        detail = f"DUALEAI_TOKEN was refused (401). {failure.problem.detail}"
        advice = "Check that the token is whole and not revoked, and that it belongs to DUALEAI_ENDPOINT."
        failure.problem = failure.problem.model_copy(update={"detail": detail, "advice": advice})
    elif failure.problem.status == 404:
        # A 404 that reached a caller would be read as "no such Task".
        return MissingRouteError(unreadable_reply("a platform token").problem)
    return failure
