"""`run` on a model of the user's own."""

import pytest

from duale_tui.cli import list as list_command
from tests.harness.chat.server import refusing, saying

KEY = "sk-the-key-of-an-unused-profile"


@pytest.fixture
def profiles(tmp_path, monkeypatch):
    (config := tmp_path / "config.toml").write_text(
        '[profiles.priced]\nmodel = "big"\ninput_price = 1000\noutput_price = 2000\n'
        '[profiles.keyed]\nmodel = "far"\nmodel_url = "http://127.0.0.1:1/v1"\nkey_variable = "FAR_KEY"\n'
    )
    monkeypatch.setenv("DUALE_TUI_CONFIG", str(config))
    monkeypatch.setenv("FAR_KEY", KEY)


def test_a_task_is_continued_on_another_profile_and_its_cost_is_an_estimate(cli, go_local, profiles):
    server = go_local(saying("Hello"))
    cli("run", "First question", "--task-id", "first-task")
    ran = cli("run", "Second question", "--continue", "first-task", "--profile", "priced")
    assert (ran.status, ran.out, server.requests[-1]["model"]) == (0, "Hello\n", "big")
    assert "First question" in str(server.requests[-1]["messages"])
    assert "100 tokens in, 10 out" in ran.err
    assert "estimated cost" in ran.err


def test_a_reply_carries_the_answer_and_is_listed_in_the_users_own_words(cli, go_local):
    server = go_local(saying("A long answer"))
    cli("run", "First question", "--task-id", "first-task")
    ran = cli("run", "Make that shorter", "--reply", "first", "--json")
    assert "A long answer" in str(server.requests[-1]["messages"])
    assert ran.lines[0]["instruction"] == cli("list", "--json").lines[0]["instruction"] == "Make that shorter"


def test_a_retry_is_told_with_its_reason(cli, go_local):
    go_local(refusing(503, "Overloaded", {"Retry-After": "0"}), saying("Hello"))
    ran = cli("run", "Question")
    (line,) = (line for line in ran.err.splitlines() if line.startswith("Retrying"))
    assert (ran.out, "503" in line or "Overloaded" in line) == ("Hello\n", True)


def test_quotations_and_unread_files_are_told_on_standard_error(cli, go_local, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "terms.md").write_text("# Notice\n\nEither party may end it with ninety days of notice.")
    (tmp_path / "docs" / "broken.pdf").write_bytes(b"%PDF-1.4 and no more")
    go_local(saying(answer := 'It says "end it with ninety days of notice", not "end it whenever it pleases them".'))
    ran = cli("run", "How much notice?", "--library", "docs")
    assert ran.out == answer + "\n"
    assert all(words in ran.err for words in ("found in terms.md", "not found in the Library", "could not be read"))
    doctor = cli("doctor", "--library", "docs")
    assert (doctor.status, "\n! " in doctor.out) == (0, True)


def test_the_key_of_a_profile_that_is_not_in_use_is_kept_out_of_the_log(cli, profiles, monkeypatch, data_dir):
    async def crash(*_):
        raise RuntimeError(f"with {KEY}")

    monkeypatch.setattr(list_command, "main", crash)
    cli("list")
    assert "RuntimeError: with [secret]" in (data_dir / "duale-tui.log").read_text()
