import json
import os

import pytest

from duale_tui.documents.secrets import HOLDS_PRIVATE_KEY, IS_CREDENTIAL_FILE, why_secret
from duale_tui.documents.walk import NOT_DOWNLOADED, examine, walk
from tests.library.files import PRIVATE_KEY, write


def walked(root, *leave_out):
    return {file.name: file.why_skipped for file in walk(root, leave_out)}


@pytest.mark.parametrize(
    "name",
    """id_rsa id_ed25519_work credentials.json secrets.yaml prod.env server.pem TLS.KEY cert.p12 credentials
    client_secret_42.apps.json my-service-account.json db.secrets.toml passwords.txt admin_accessKeys.csv _netrc
    terraform.tfstate.backup prod.env.bak db_password github-token.txt
    id_ecdsa.txt privkey.pem.txt secret_key.txt env.production gcp-sa-key.json kubeconfig.yaml credentials-prod.csv
    api_keys.md Passwords.xlsx wp-config.php""".split(),  # noqa: SIM905
)
def test_a_credential_file_is_known_by_its_name(tmp_path, name):
    assert walked(write(tmp_path, {f"sub/{name}": "hunter2"})) == {f"sub/{name}": IS_CREDENTIAL_FILE}


def test_a_document_about_secrets_is_no_secret(tmp_path):
    names = [
        "trade-secrets.md",
        "Trade secrets.txt",
        "key-terms.txt",
        "credentials.pdf",
        "secretary.json",
        "env.md",
        "trade_secret.txt",
    ]
    files = dict.fromkeys(names, "A key file opens with -----BEGIN PRIVATE KEY----- on a line of its own.")
    assert walked(write(tmp_path, files)) == dict.fromkeys(names, "")


@pytest.mark.parametrize(
    "content",
    [
        PRIVATE_KEY,
        PRIVATE_KEY.encode("utf-16"),
        json.dumps({"type": "robot", "private_key": PRIVATE_KEY}),
        "Notes. " * 5_000 + PRIVATE_KEY.replace("-\n", "-\nProc-Type: 4,ENCRYPTED\n\n", 1),
    ],
    ids=["bare", "utf-16", "in JSON", "encrypted, after prose"],
)
def test_a_private_key_is_known_under_any_name(tmp_path, content):
    assert walked(write(tmp_path, {"notes.txt": content})) == {"notes.txt": HOLDS_PRIVATE_KEY}


def test_a_link_does_not_disguise_a_credential_file(tmp_path):
    (tmp_path / "terms.txt").symlink_to(write(tmp_path, {".env": "TOKEN=1"}) / ".env")
    assert why_secret(tmp_path / "terms.txt") == examine(tmp_path / "terms.txt").why_skipped == IS_CREDENTIAL_FILE


def test_no_link_is_followed_and_those_that_would_add_something_are_named(tmp_path):
    docs = write(tmp_path, dict.fromkeys(["docs/a.md", "docs/.kept/b.md", "out/c.md"], "Text.")) / "docs"
    for name, target in {"same": "a.md", "up": "../out", "c.md": "../out/c.md", "b.md": ".kept/b.md"}.items():
        (docs / name).symlink_to(target)
    leaves = "it is a link that leaves the folder"
    assert walked(docs) == {"a.md": "", "up": leaves, "c.md": leaves, "b.md": "it is a link to a hidden file"}


def test_what_a_file_manager_hides_is_passed_over_but_a_placeholder_is_named(tmp_path):
    names = ["~$lease.docx", ".~lock.a.odt#", "Thumbs.db", "__MACOSX/a.md", "data/a.md", "sub/.Lease 2024.pdf.icloud"]
    write(tmp_path, dict.fromkeys(names, "x"))
    assert walked(tmp_path, tmp_path / "data") == {"sub/Lease 2024.pdf": NOT_DOWNLOADED}


def test_a_pipe_and_an_empty_file_are_named_without_being_opened(tmp_path):
    os.mkfifo(write(tmp_path, {"empty.md": ""}) / "pipe")
    assert walked(tmp_path) == {"empty.md": "it is empty", "pipe": "it is not a regular file"}
