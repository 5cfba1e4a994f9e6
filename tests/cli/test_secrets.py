from duale_tui.cli import list as list_command
from duale_tui.config.settings import Profile
from tests.harness.chat.server import refusing, saying

KEY = "sk-a-model-key-of-some-length"


def leaks(secrets, runs, data_dir):
    shown = "".join(ran.out + ran.err for ran in runs).encode()
    stored = b"".join(file.read_bytes() for file in data_dir.rglob("*") if file.is_file())
    return [secret for secret in secrets if secret.encode() in shown + stored]


def test_live_secrets_reach_no_output_or_file_even_when_quoted_back(cli, go_live, monkeypatch, tmp_path, data_dir):
    gateway = go_live()
    (tmp_path / "memo.md").write_text("A memo")
    runs = [
        cli("run", "Summarize the memo", "--attach", "memo.md", "--json", "--task-id", "accepted-task"),
        cli("doctor"),
    ]
    monkeypatch.setenv("DUALEAI_TOKEN", wrong := "dualeai_wrong_but_still_secret")
    runs += [cli("run", "Summarize", "--json", "--task-id", "refused-task"), cli("doctor"), cli("list", "--json")]
    runs += [cli("export", task, "--format", form) for task in ("accepted", "refused") for form in ("md", "json")]
    assert [ran.status for ran in runs] == [0, 0, 1, 1, 0, 0, 0, 0, 0]
    assert leaks([*gateway.secrets, wrong], runs, data_dir) == []


def test_a_model_key_reaches_its_server_and_nothing_else(cli, go_local, monkeypatch, data_dir):
    server = go_local(refusing(401, f"Incorrect key {KEY}"))
    monkeypatch.setenv("DUALE_TUI_MODEL_KEY", KEY)
    runs = [cli("run", "Hello", "--json", "--task-id", "local-task"), cli("export", "local"), cli("doctor")]
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert leaks([KEY], runs, data_dir) == []


def test_a_key_for_one_server_is_not_sent_to_the_one_that_a_parent_used(cli, go_local, monkeypatch):
    earlier = go_local(saying("Hello"))
    cli("run", "Hello", "--task-id", "local-task")
    go_local(saying("Not asked"))
    monkeypatch.setenv("DUALE_TUI_MODEL_KEY", KEY)
    assert cli("run", "Again", "--continue", "local-task").out == "Hello\n"
    assert KEY not in str(earlier.headers)


def test_an_internal_error_is_one_line_that_names_a_private_redacted_log(cli, monkeypatch, data_dir):
    async def crash(_, settings):
        raise RuntimeError(f"with {settings.model_key.get_secret_value()}")

    monkeypatch.setattr(list_command, "main", crash)
    monkeypatch.setenv("DUALE_TUI_MODEL_KEY", KEY)
    ran, log = cli("list"), data_dir.resolve() / "duale-tui.log"
    assert (ran.status, ran.err) == (1, f"duale-tui: Internal error (RuntimeError). The details are in {log}.\n")
    assert "RuntimeError: with [secret]" in log.read_text()
    assert log.stat().st_mode & 0o077 == 0


def test_a_key_that_is_named_after_logging_began_is_kept_out_of_the_log(cli, monkeypatch, data_dir):
    async def crash(_, settings):
        settings.profiles["saved"] = Profile(model_url="http://127.0.0.1:1/v1", key_variable="LATER_KEY")
        raise RuntimeError(f"with {KEY}")

    monkeypatch.setattr(list_command, "main", crash)
    monkeypatch.setenv("LATER_KEY", KEY)
    cli("list")
    assert "RuntimeError: with [secret]" in (data_dir / "duale-tui.log").read_text()
