"""Which key or token a server may be sent.

A server gets a key only if the settings pair the two, or if the Task being continued there used that very key. So a key
that was exported for a new server never reaches an old one that a stored Task remembers.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlsplit

from pydantic import SecretStr

from duale_tui.config.settings import Profile, Settings, key_in
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.origin import Origin

MODEL_KEY_VARIABLE = "DUALE_TUI_MODEL_KEY"
TOKEN_VARIABLE = "DUALEAI_TOKEN"


@dataclass(frozen=True, slots=True)
class Credential:
    variable: str
    secret: SecretStr | None
    """None if the variable is not set."""
    server: str | None
    """The server that the settings pair it with, if any."""
    profile: str | None = None


def credential_for(origin: Origin, settings: Settings) -> Credential | None:
    """Return what may be sent to the origin's server. Checking a `key_digest` is slow: call this in a thread."""
    known = list(_credentials(origin, settings))
    paired = [each for each in known if same_server(each.server, origin.endpoint)]
    own = [each for each in paired if each.profile and each.profile == origin.profile]
    # A profile that names its key never borrows another, which could be another account's.
    choices = own or paired
    if choices and choices[0].secret:
        return choices[0]
    if origin.key_digest and origin.endpoint:
        for each in known:
            if each.secret and key_digest(each.secret, origin.endpoint) == origin.key_digest:
                return each
    return next((each for each in choices if each.secret), choices[0] if choices else None)


@cache
def key_digest(secret: SecretStr, server: str) -> str:
    """Return a value that recognises the key later. scrypt makes each guess at it cost 16 MB and about 40 ms."""
    key = secret.get_secret_value().encode(errors="surrogateescape")
    return hashlib.scrypt(key, salt=f"duale-tui {_normalised(server)}".encode(), n=2**14, r=8, p=1, dklen=6).hex()


def same_server(one: str | None, other: str | None) -> bool:
    return one is not None and other is not None and _normalised(one) == _normalised(other)


def _normalised(url: str) -> str:
    # The path counts, since a gateway may put several providers on one host.
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return f"{parts.scheme}://{parts.hostname}:{port}{parts.path.rstrip('/')}"


def _credentials(origin: Origin, settings: Settings) -> Iterator[Credential]:
    """Yield every credential of the origin's kind, the general one first."""
    live = capabilities_of(origin).runs_remotely
    if live:
        yield Credential(TOKEN_VARIABLE, settings.token, settings.endpoint)
    else:
        yield Credential(MODEL_KEY_VARIABLE, settings.model_key, _general_model_server(settings))
    for name, profile in settings.profiles.items():
        if profile.key_variable and live == capabilities_of(settings.with_profile(name).origin()).runs_remotely:
            server = settings.endpoint if live else _profile_server(profile, settings)
            # A profile with no address of its own takes whichever is in use, which is no pairing unless it was chosen.
            paired = (profile.model_url and not live) or name in (origin.profile, settings.profile)
            yield Credential(profile.key_variable, key_in(profile.key_variable), server if paired else None, name)


def _general_model_server(settings: Settings) -> str | None:
    base = settings.base or settings
    # Nobody named the default address, so it counts only while new Tasks are being sent there.
    default_in_use = capabilities_of(settings.origin()).uses_model_server and "model_url" not in settings.sources
    return base.model_url if "model_url" in base.sources or default_in_use else None


def _profile_server(profile: Profile, settings: Settings) -> str | None:
    base = settings.base or settings
    server = profile.model_url or base.model_url
    set_for_another = "model_url" in base.sources and not same_server(base.model_url, server)
    return None if profile.key_variable == MODEL_KEY_VARIABLE and set_for_another else server
