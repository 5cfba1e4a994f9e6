"""A model, an identity, a flag or piped input is obeyed or refused, and never ignored."""

import os
import sys

import anyio
import pytest

from duale_tui.cli import main, piped
from duale_tui.config.loading import load_settings
from duale_tui.config.settings import config_path
from duale_tui.connect import open_session
from tests.library.files import PRIVATE_KEY, files_with


def configure(text):
    config_path().parent.mkdir(parents=True, exist_ok=True)
    config_path().write_text(text)


@pytest.mark.parametrize(
    ("flags", "variables", "file", "backend"),
    [
        ({"model": "m"}, {}, "", "local"),
        ({"model": "m"}, {"DUALEAI_TOKEN": "t"}, "", "local"),
        ({"model_url": "http://127.0.0.1:1"}, {"DUALE_TUI_BACKEND": "live"}, "", "local"),
        ({"model": "m", "profile": "p"}, {}, '[profiles.p]\nbackend = "mock"', "local"),
        ({}, {"DUALE_TUI_MODEL": "m", "DUALEAI_TOKEN": "t"}, "", "local"),
        ({}, {}, 'model = "m"', "local"),
        ({}, {"DUALEAI_TOKEN": "t"}, 'model = "m"', "live"),
        ({}, {"DUALE_TUI_MODEL": "m"}, 'backend = "mock"', "mock"),
        ({}, {}, 'model_url = "http://127.0.0.1:1"', "mock"),
    ],
)
def test_a_model_implies_the_local_backend(monkeypatch, flags, variables, file, backend):
    configure(file)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert load_settings(flags).backend == backend


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("run Hi --backend mock --model m", "--model"),
        ("run Hi --identity acme", "--identity"),
        ("run Hi --model m --priority fast", "Priority and routing are for Duale AI"),
        ("run Hi --model m --routing {}", "Priority and routing are for Duale AI"),
        ("run Hi --library .", "--library"),
        ("run Hi --pace 0", "--pace"),
        ("table Q --each . --model m --pace 0", "--pace"),
        ("doctor --identity acme", "--identity"),
        ("--identity acme", "--identity"),
        ("list --tools x.py", "--tools"),
        ("--pace 0 list", "--pace"),
        ("--identity acme mcp list", "--identity"),
        ("library list --identity acme", "--identity"),
        ("demo --backend live", "--backend"),
    ],
)
def test_a_flag_that_would_be_ignored_is_refused(cli, monkeypatch, words, named):
    monkeypatch.setenv("DUALEAI_TOKEN", "a-token")
    ran = cli(*words.split())
    assert (ran.status, ran.out) == (2, "")
    assert named in ran.err


def test_a_live_profile_cannot_name_an_identity(cli, monkeypatch):
    monkeypatch.setenv("DUALEAI_TOKEN", "a-token")
    configure('[profiles.acme]\nbackend = "live"\nidentity = "acme"')
    ran = cli("run", "Hi", "--profile", "acme")
    assert ran.status == 2
    assert "the token is the Agent Identity" in ran.err


def test_a_scenario_runs_as_the_chosen_identity_even_with_a_token(cli, monkeypatch):
    monkeypatch.setenv("DUALEAI_TOKEN", "a-token")
    cli("run", "--scenario", "answer-replaced", "--identity", "acme")
    assert [(task["backend"], task["identity"]) for task in cli("list", "--json").lines] == [("mock", "acme")]


@pytest.mark.parametrize("line", ["DUALEAI_TOKEN=secret-7", "\ufeffexport dualeai_token='secret-7'\r\n"])
def test_a_token_that_is_only_in_dotenv_is_refused_unless_a_backend_is_chosen(cli, tmp_path, line):
    (tmp_path / ".env").write_text(line)
    ran = cli("run", "Which prices can rise?")
    assert (ran.status, ran.out) == (2, "")
    assert str(tmp_path / ".env") in ran.err
    assert "secret-7" not in ran.err
    assert cli("run", "Which prices can rise?", "--backend", "mock").status == 0
    assert cli("list").status == 0


def test_a_dotenv_without_a_token_changes_nothing(cli, tmp_path):
    (tmp_path / ".env").write_text("# DUALEAI_TOKEN=old\nDUALEAI_TOKEN=\nDUALEAI_ENDPOINT=https://127.0.0.1:2\n")
    assert cli("run", "Which prices can rise?").status == 0


@pytest.mark.parametrize("identity", ["ANALYST-1", "analyst_1", "ａｎａｌｙｓｔ－１", "analyst-1 "])
def test_a_slip_in_an_identity_does_not_lift_its_grants(cli, identity):
    configure('[grants.analyst-1]\ndeny = ["price*"]')
    for words in (["run", "Which prices can rise?"], ["doctor"]):
        ran = cli(*words, "--identity", identity)
        assert ran.status == 2
        assert "'analyst-1' has" in ran.out + ran.err


def test_flags_filter_the_list_and_guard_a_named_task(cli):
    for identity in ("acme", "globex"):
        cli("run", "Which prices can rise?", "--identity", identity, "--task-id", f"task-of-{identity}")

    def listed(*flags):
        return [task["task_id"] for task in cli("list", "--json", *flags).lines]

    assert listed("--identity", "globex") == ["task-of-globex"]
    assert listed("--identity", "acme", "--search", "prices") == ["task-of-acme"]
    assert listed("--backend", "live") == listed("--model", "m") == listed("--library", ".") == []
    for command in ("export", "forget", "watch", "stop"):
        assert cli(command, "task-of-acme", "--identity", "globex").status == 2
    assert listed("--backend", "mock") == ["task-of-globex", "task-of-acme"]


TICKET = b"Ticket 4471: the printer on the third floor jams on every second page.\n"


def test_piped_text_is_material_for_the_task(cli, data_dir):
    ran = cli("run", "Summarize this", stdin=TICKET)
    assert ran.status == 0
    assert "printer on the third floor" in ran.out
    assert f"Attached {len(TICKET)} bytes from standard input" in ran.err


@pytest.mark.parametrize("backend", ["mock", "live"])
def test_piped_text_is_kept_to_run_its_task_again_until_that_is_forgotten(cli, go_live, data_dir, backend):
    async def run_again():
        async with open_session(load_settings({"backend": backend})) as workspace:
            first, _ = await workspace.open_task("ticket-4471")
            again = await workspace.start(await workspace.draft_like(first))
            await workspace.wait(again)
            return again

    go_live()
    cli("run", "Summarize this", "--task-id", "ticket-4471", "--backend", backend, stdin=TICKET)
    again = anyio.run(run_again)
    assert (again.ended, [each.filename for each in again.request.attachments]) == (True, ["stdin.txt"])
    for task_id in (again.task_id, "ticket-4471"):
        cli("forget", task_id)
    assert files_with(data_dir, "printer") == []


@pytest.mark.parametrize("instruction", ["-", "Explain this"])
def test_a_piped_key_is_refused_and_not_stored(cli, data_dir, instruction):
    ran = cli("run", instruction, stdin=PRIVATE_KEY.encode())
    assert (ran.status, "private key" in ran.err, files_with(data_dir, "NotARealKey")) == (2, True, [])


def test_a_table_refuses_piped_text(cli, tmp_path):
    (tmp_path / "a.md").write_text("Thirty days of notice.")
    ran = cli("table", "How much notice?", "--each", "a.md", stdin=b"b.md\n")
    assert (ran.status, ran.out, "piped" in ran.err) == (2, "", True)


def test_a_task_id_is_repeated_only_with_the_same_piped_text(cli, data_dir):
    words = ("run", "Summarize this", "--task-id", "ticket-4471")
    assert [cli(*words, stdin=text).status for text in (TICKET, TICKET, b"Another ticket")] == [0, 0, 2]
    assert files_with(data_dir, "Another ticket") == []


def test_a_silent_pipe_is_passed_over_with_a_word(monkeypatch, capsys):
    monkeypatch.setattr(piped, "SILENCE_SECONDS", 0)
    reading, writing = os.pipe()
    with os.fdopen(reading) as silent, os.fdopen(writing, "w"):
        monkeypatch.setattr(sys, "stdin", silent)
        assert main(["run", "Which prices can rise?"]) == 0
    assert "goes on without it" in capsys.readouterr().err


def test_attaching_standard_input_needs_some(cli):
    assert "printer" in cli("run", "Summarize this", "--attach", "-", stdin=TICKET).out
    assert cli("run", "Summarize this", "--attach", "-").status == 2
    assert cli("run", "-", "--attach", "-", stdin=TICKET).status == 2
