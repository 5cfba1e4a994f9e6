from typing import get_args

import pytest

from duale_tui.cli.arguments import FORMATS
from duale_tui.sdk.requests import MAX_INSTRUCTION, NamedFormat

BAD_INPUT = [
    (["run"], "Give an instruction"),
    (["run", " "], "blank"),
    (["run", "-"], "blank"),
    (["run", "x" * (MAX_INSTRUCTION + 1)], "limit is 100,000"),
    (["run", "a\udcff"], "not UTF-8"),
    (["run", "two", "words"], "in quotes"),
    (["run", "x", "--dead", "1m"], "cannot use --dead"),
    (["run", "x", "--deadline", "soon"], "Cannot read the deadline"),
    (["run", "x", "--deadline", "2001-01-01T00:00:00Z"], "already passed"),
    (["run", "x", "--task-id", "short"], "10 to 128"),
    (["run", "x", "--task-id", "not-text-\udcff"], "10 to 128"),
    (["run", "x", "--format", "pdf"], "markdown"),
    (["run", "x", "--schema", "missing.json"], "No such file"),
    (["run", "x", "--schema", ""], "Cannot read the schema"),
    (["run", "x", "--schema", "notes.txt"], "not JSON"),
    (["run", "x", "--schema", "notes.txt", "--format", "csv"], "cannot go with"),
    (["run", "x", "--routing", '{"speed": 1}'], "speed_preference"),
    (["run", "x", "--attach", "missing\n\x1b[2J.pdf"], "no such file"),
    (["run", "x", "--attach", "."], "not a file"),
    (["run", "x", "--library", "missing"], "does not exist"),
    (["run", "x", "--library", "notes.txt"], "not a folder"),
    (["run", "x", "--library", "\udcff"], "UTF-8"),
    (["run", "x", "--tools", "notes.txt"], "line 1"),
    (["run", "x", "--pace", "-1"], "--pace should be"),
    (["run", "x", "--backend", "live"], "DUALEAI_TOKEN is not set"),
    (["run", "x", "--backend", "local"], "needs a model"),
    (["run", "x", "--continue", "abc"], "No Task ID"),
    (["run", "--scenario", "nope"], "tool-outcomes"),
    (["run", "--scenario", "wide-trace", "--backend", "live"], "on the mock"),
    *(([command, "abc"], "No Task ID") for command in ("watch", "stop", "export", "forget")),
    (["watch", "\udcff"], "No Task ID"),
    (["export", ""], "No Task ID"),
    (["stop", "unknown-task-id", "--reason", "x" * 501], "limit is 500"),
    (["stop"], "required: ID"),
    (["lsit"], "invalid choice"),
]


def assert_refused(ran, words):
    (line,) = ran.err.splitlines()
    assert (ran.status, ran.out) == (2, "")
    assert line.startswith("duale-tui: ")
    assert line.isprintable()
    assert words in line


@pytest.mark.parametrize(("arguments", "words"), BAD_INPUT, ids=[ascii(" ".join(row[0]))[:50] for row in BAD_INPUT])
def test_bad_input_gets_one_line_and_records_nothing(cli, tmp_path, arguments, words):
    (tmp_path / "notes.txt").write_text("Not JSON, and not Python.")
    assert_refused(cli(*arguments), words)
    assert cli("list").out == ""


def test_too_much_standard_input_is_refused(cli):
    assert_refused(cli("run", "-", stdin=b"x" * 10**6), "too long")


def test_an_instruction_is_read_in_the_encoding_that_it_declares(cli):
    cli("run", "-", stdin="Résumé".encode("utf-16"))
    assert cli("list", "--json").lines[0]["instruction"] == "Résumé"


def test_a_wrong_default_deadline_names_its_source(cli, monkeypatch):
    monkeypatch.setenv("DUALE_TUI_DEADLINE", "soon")
    assert_refused(cli("run", "x"), "DUALE_TUI_DEADLINE: Cannot read")
    assert_refused(cli("doctor"), "DUALE_TUI_DEADLINE: Cannot read")


@pytest.mark.parametrize(
    "arguments",
    [
        ["--identity", "me", "run", "Notice"],
        ["run", "--identity", "me", "Notice"],
        ["run", "Notice", "--identity=me"],
        ["--identity", "other", "run", "Notice", "--identity", "me"],
    ],
    ids=" ".join,
)
def test_options_go_before_or_after_the_command(cli, arguments):
    cli(*arguments)
    assert cli("list", "--json").lines[0]["identity"] == "me"


def test_a_flag_may_not_contradict_a_tasks_origin_but_a_default_may(cli, go_live):
    cli("run", "Notice", "--task-id", "a-mock-task", "--identity", "me")
    gateway = go_live()
    commands = [["watch"], ["stop"], ["run", "Prices", "--continue"], ["run", "Notice", "--task-id"]]
    for command in commands:
        for flag, value in {"--backend": "live", "--identity": "other", "--model": "smol"}.items():
            assert_refused(cli(*command, "a-mock-task", flag, value), f"mock, identity me. Leave out {flag}.")
        assert cli(*command, "a-mock-task").status == 0
    assert [(task["backend"], task["identity"]) for task in cli("list", "--json").lines] == [("mock", "me")] * 2
    assert gateway.seen("token") == []


def test_help_and_version_need_no_sound_settings(cli, monkeypatch):
    monkeypatch.setenv("DUALE_TUI_PACE", "wrong")
    assert "Exit status" in cli("--help").out
    assert "tool-outcomes" in cli("run", "--help").out
    assert cli("--version").out.startswith("duale-tui 0.")


def test_the_formats_offered_are_those_of_the_wire():
    assert get_args(NamedFormat) == FORMATS
