"""Keys and credential files, which go to no model and into no upload, however they were named or chosen."""

import os
import re
from pathlib import Path

from duale_tui.text.words import folded

IS_CREDENTIAL_FILE = "its name is that of a key or credential file"
HOLDS_PRIVATE_KEY = "it holds a private key"

BLOCK_BYTES = 1_000_000
MAX_HEADER_BYTES = 20_000
"""How far a key's header may stand before the words that prove it. Blocks overlap by this much."""

_KEY_STORES = "pem|key|p8|p12|pfx|pkcs12|ppk|jks|keystore|keytab|kdbx|ovpn|tfstate|tfvars|kubeconfig|envrc|env"
_SETTINGS = "json|ya?ml|toml|ini|cfg|conf|xml|properties"
_KEYS = r"(?:api|access|private|priv|secret|sa|ssh)[-_ ]?keys?"
_SECRET = rf"secrets?|credentials?|creds|passwords?|passwd|service[-_ ]?account|kubeconfig|{_KEYS}"
_STAGES = "local|dev|development|test|staging|prod|production"
_CREDENTIAL_NAME = re.compile(
    "(?:"
    + "|".join(
        [
            rf".*\.(?:{_KEY_STORES})",
            rf"\.env[-_.].*|(?:.*\.)?env\.(?:{_STAGES})",
            r"id_(?:rsa|dsa|ecdsa|ed25519)[\w-]*",
            r"[._]?(?:netrc|pgpass|npmrc|pypirc|htpasswd|git-credentials|kubeconfig|s3cfg|vault-token)",
            r"(?:tokens?|auth|local\.settings)\.json|wp-config\.php|[^ ]*_(?:accesskeys|credentials)\.csv",
            # For settings the word is enough. Prose can be about "trade secrets", so there it must stand alone.
            rf"(?:.*[-_. ])?(?:{_SECRET})(?:[-_. ].*)?\.(?:{_SETTINGS})",
            rf"(?:[a-z\d]+[-_]|my )(?:passwords?|passwd|token|credentials|{_KEYS})",
            rf"\.?(?:{_SECRET})(?:[-_.](?:{_STAGES}))?(?:\.(?:md|csv|tsv|xlsx?|py|sh))?",
        ]
    )
    + r")(?:\.txt)?(?:\.(?:bak|backup|old|orig|save|\d+)|~)?",
    re.DOTALL,
)
# A manual may mention the header, so some of the key has to follow it.
_PRIVATE_KEY = re.compile(
    r"---- ?BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[\s\S]{0,300}?[A-Za-z0-9+/]{40}"
    r"|PuTTY-User-Key-File-\d: [\s\S]{0,3000}?Private-Lines: \d"
    r"|AGE-SECRET-KEY-1[A-Z0-9]{50}"
)


def is_credential_name(name: str) -> bool:
    return _CREDENTIAL_NAME.fullmatch(folded(name)) is not None


def holds_private_key(text: str) -> bool:
    has_a_header = any(words in text for words in ("PRIVATE KEY", "PuTTY-User-Key", "AGE-SECRET-KEY"))
    return has_a_header and _PRIVATE_KEY.search(text) is not None


def why_secret(file: Path, *, whole: bool = False) -> str:
    """Return why a file must stay on this machine, worded to follow its name, or "" if it need not.

    Only its first block is looked at, unless the `whole` is asked for, as it must be before its bytes are sent.
    """
    target = Path(os.path.realpath(file))
    if is_credential_name(file.name) or is_credential_name(target.name):
        return IS_CREDENTIAL_FILE
    try:
        if not target.is_file():  # opening a pipe would wait for ever
            return ""
        with target.open("rb") as content:
            for start in range(0, target.stat().st_size if whole else 1, BLOCK_BYTES):
                content.seek(start)
                # Without its NULs, a key that was saved as UTF-16 looks like any other.
                block = content.read(BLOCK_BYTES + MAX_HEADER_BYTES).replace(b"\0", b"")
                if holds_private_key(block.decode("latin-1")):
                    return HOLDS_PRIVATE_KEY
    except OSError:
        pass  # whoever reads it next will say why it cannot be opened
    return ""
