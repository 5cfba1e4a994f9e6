import os
import pty

import pytest

from duale_tui.config.settings import config_path
from tests.gateway.faults import ProblemReply
from tests.scripted import ScriptedBackend


@pytest.fixture
def gateway(go_live, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "terms.md").write_text("Terms")
    (tmp_path / "docs" / "prices\x1b[2J.md").write_text("Prices")
    return go_live(backend=ScriptedBackend())


def test_a_folder_is_added_listed_shown_and_removed(cli, gateway):
    added = cli("library", "add", "legal/2026", "docs")
    assert (added.status, added.err) == (0, "legal/2026: 2 added.\n")
    assert sorted(added.out.splitlines()) == ["✓ Added prices␛[2J.md", "✓ Added terms.md"]
    assert cli("library", "add", "legal/2026", "docs").err == "legal/2026: 2 unchanged.\n"
    (listed,) = cli("library", "list", "--json").lines
    assert cli("library", "list").out.split()[::2] == [listed["id"], "legal/2026"]
    assert cli("library", "show", listed["id"]).out.count("✓ Ready") == 2

    assert cli("library", "remove", "legal/2026", "terms.md", "--yes").out == "Deleted terms.md.\n"
    assert [each["filename"] for each in cli("library", "show", "legal/2026", "--json").lines] == ["prices\x1b[2J.md"]
    gateway.faults.may_delete_libraries = True
    assert cli("library", "remove", "legal/2026", "--yes").status == 0
    assert cli("library", "show", "legal/2026").status == 2


def test_what_the_grants_deny_is_neither_attached_nor_added(cli, gateway, tmp_path):
    config_path().parent.mkdir(parents=True, exist_ok=True)
    config_path().write_text(f'library = "{tmp_path}/docs"\n[grants.default]\ndeny = ["terms.md"]')
    (tmp_path / "copy.md").write_text("Terms")
    for file in ("docs/terms.md", "copy.md"):
        ran = cli("run", "Read it", "--attach", file)
        assert (ran.status, "Grants" in ran.err, gateway.seen("upload")) == (1, True, [])
    added = cli("library", "add", "legal", "docs")
    assert (added.err, "Skipped terms.md: The Grants" in added.out) == ("legal: 1 added, 1 skipped.\n", True)


def test_a_failed_file_fails_the_command_and_keeps_its_next_step(cli, gateway):
    gateway.faults.ingestion_failure = ProblemReply(422, "ENCRYPTED_DOCUMENT").body
    added = cli("library", "add", "legal", "docs/terms.md")
    assert (added.status, "without the password" in added.out) == (1, True)
    assert "without the password" in cli("library", "show", "legal").out


def test_nothing_is_deleted_without_a_yes(cli, spawn, gateway):
    cli("library", "add", "legal", "docs")
    gateway.faults.may_delete_libraries = True
    unasked = cli("library", "remove", "legal", stdin=b"y\n")
    assert (unasked.status, "--yes" in unasked.err) == (2, True)
    for answer, status in ((b"\n", 1), (b"y\n", 0)):
        assert gateway.seen("delete_library") == []
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        process = spawn("library", "remove", "legal", stdin=terminal)
        assert ("its 2 documents" in process.stderr.read(), process.wait()) == (True, status)
        os.close(keyboard)
        os.close(terminal)


def test_a_token_that_cannot_delete_a_library_is_offered_its_documents_and_sent_to_the_dashboard(cli, spawn, gateway):
    cli("library", "add", "legal", "docs")
    for answers, left, status in ((b"y\nn\n", 2, 1), (b"y\ny\n", 0, 0)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answers)
        process = spawn("library", "remove", "legal", stdin=terminal)
        said = process.stderr.read()
        assert ("Dashboard" in said, "library:delete" in said, process.wait()) == (True, False, status)
        os.close(keyboard)
        os.close(terminal)
        assert len(cli("library", "show", "legal", "--json").lines) == left


def test_a_refused_path_is_answered_with_one_that_default_grants_cover(cli, gateway):
    gateway.faults.forbid("library")
    assert "name it agent/reviewer/legal." in cli("library", "add", "legal", "docs").err
    assert "name it" not in cli("library", "add", "agent/reviewer/legal", "docs").err


def test_without_a_token_the_cause_is_named(cli):
    ran = cli("library", "list")
    assert (ran.status, "DUALEAI_TOKEN is not set" in ran.err) == (2, True)
