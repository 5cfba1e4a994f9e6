import json
import os
import re
import signal
import zipfile
from pathlib import Path

import pytest
from python_calamine import CalamineWorkbook

from duale_tui.sdk.cells import NO_PASSAGE, NOT_SAID
from duale_tui.tables import request
from tests.gateway.faults import ALWAYS
from tests.harness.chat.server import calling, refusing, saying
from tests.scripted import ScriptedBackend
from tests.tables.documents import (
    HANG,
    LAW,
    NOTICE,
    QUOTING,
    about,
    numbered,
    outcomes,
    rows,
    task_count,
    wait_for,
    write,
)


def test_each_cell_reads_its_own_document_and_every_file_gets_a_row(cli, data_dir):
    write(a__terms="# Law\n\nFrench law governs.", b__terms="# Notice\n\nThe notice period is 30 days.", empty="")
    Path("docs/broken.pdf").write_bytes(b"%PDF-1.7 no more")
    Path("docs/.hidden.md").write_text("Secret")
    ran = cli("table", LAW, NOTICE, "--each", "docs")
    header, a, b, broken, empty = rows(ran)
    assert (ran.status, header) == (1, ["document", LAW, NOTICE, "outcome"])
    assert (a[0], "French law" in a[1], a[2:]) == ("a/terms.md", True, [NO_PASSAGE, "completed"])
    assert (b[:2], "30 days" in b[2]) == (["b/terms.md", NO_PASSAGE], True)
    assert empty == ["empty.md", "", "", "cannot be read: it holds no text"]
    assert broken[3].startswith("cannot be read: ")
    assert (task_count(data_dir), cli("list").out) == (4, "")


@pytest.mark.parametrize(
    ("each", "names"),
    [
        (["docs/x [1]/*.md"], ["2.md", "10.md"]),
        (["docs/**/2.md"], ["x [1]/2.md", "y/2.md"]),
        (["docs/y/2.md", "docs/x [1]/2.md", "docs/y"], ["x [1]/2.md", "y/2.md"]),
    ],
)
def test_paths_are_files_folders_or_globs(cli, each, names):
    write(**{"x [1]__2": "", "x [1]__10": "", "y__2": ""})
    assert [row[0] for row in rows(cli("table", LAW, "--each", *each))[1:]] == names


def test_questions_may_follow_the_paths(cli):
    write(a="")
    assert rows(cli("table", "--each", "docs", LAW))[0] == ["document", LAW, "outcome"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([LAW, "--each", "nowhere"], "There is no file"),
        ([LAW, "--each", "docs/*.pdf"], "No file matches"),
        (["--each", "docs"], "at least one question"),
        ([" ", "--each", "docs"], "A question is blank"),
        ([LAW, "--each", "docs", "--output", "t.pdf"], ".csv, .xlsx or .jsonl"),
        ([LAW, "--each", "docs", "--output", "no/t.csv"], "there is no folder"),
        ([LAW, NOTICE, "--each", "docs", "--schema", "s.json"], "one question"),
        ([LAW, "--each", "docs", "--schema", "s.json"], "names no properties"),
        ([LAW, NOTICE, "Who?", "--each", "docs"], "limit of 5 cells"),
    ],
)
def test_what_cannot_be_used_is_refused_before_any_task(cli, monkeypatch, arguments, words):
    numbered(2)
    Path("s.json").write_text('{"type": "object"}')
    monkeypatch.setattr(request, "MAX_CELLS", 5)
    ran = cli("table", *arguments)
    assert (ran.status, ran.out, words in ran.err) == (2, "", True)


def test_a_repeat_runs_only_new_questions_and_new_or_changed_files(cli, go_local):
    server = go_local(saying("Yes"))
    numbered(3)
    first = cli("table", LAW, "--each", "docs")
    os.utime("docs/d1.md")
    assert (cli("table", LAW, "--each", "./docs/").out, len(server.requests)) == (first.out, 3)
    write(d2="Changed.", d4="New.")
    Path("docs/d3.md").unlink()
    ran = cli("table", LAW, NOTICE, "--each", "docs")
    assert ([row[0] for row in rows(ran)[1:]], len(server.requests)) == (["d1.md", "d2.md", "d4.md"], 3 + 5)
    assert "Table docs-2:" in cli("table", "Who pays?", "--each", "docs/d1.md").err


def test_a_failed_cell_runs_again_only_with_retry(cli, go_local):
    server = go_local(QUOTING)
    numbered(2)
    server.rule = about("d2.md", refusing(400, "Not this one"))
    command = "table", LAW, "--each", "docs", "--name", "mine"
    assert (outcomes(ran := cli(*command)), ran.status, "--retry" in ran.err) == (["completed", "failed"], 1, True)
    server.rule = lambda body: None
    assert (outcomes(cli(*command)), len(server.requests)) == (["completed", "failed"], 1)
    assert (cli(*command, "--retry").status, len(server.requests)) == (0, 2)


def test_a_refused_key_pauses_the_table_after_a_few(cli, go_local):
    server = go_local(refusing(401, "Invalid API key"))
    numbered(12)
    ran = cli("table", LAW, "--each", "docs")
    assert (ran.status, "paused. MODEL_KEY_REFUSED" in ran.err) == (1, True)
    assert 3 <= outcomes(ran).count("failed") <= 5
    assert outcomes(ran)[5:] == ["not run"] * 7
    server.replies[:] = [saying("Yes")]
    assert cli("table", LAW, "--each", "docs", "--retry").status == 0


def test_nothing_in_any_output_is_a_formula(cli, go_local):
    go_local(saying('=HYPERLINK("http://a.invalid")'))
    write(**{"@sum": "Text.", "b": "Text."})
    command = "table", "+1?", "--each", "docs"
    assert [row[:2] for row in rows(cli(*command))[:2]] == [
        ["document", "'+1?"],
        ["'@sum.md", '\'=HYPERLINK("http://a.invalid")'],
    ]
    assert (cli(*command, "--output", "docs/t.xlsx").out, len(rows(cli(*command)))) == ("", 3)
    with zipfile.ZipFile("docs/t.xlsx") as book:
        sheet, styles = (book.read(f"xl/{name}.xml").decode() for name in ("worksheets/sheet1", "styles"))
    assert ("<f>" in sheet, 'state="frozen"' in sheet, 'wrapText="1"' in styles) == (False, True, True)


def test_the_spreadsheet_and_the_json_hold_the_sources(cli):
    write(a="# 7 Law\n\nFrench law governs.")
    command = "table", LAW, "--each", "docs"
    (cell,) = cli(*command, "--json").lines
    assert (cell["document"], cell["outcome"], cell["kept"], cell["not_said"]) == ("a.md", "completed", False, False)
    assert cli("export", cell["task_id"]).status == 0
    for name in ("t.xlsx", "t.jsonl", "t.csv"):
        cli(*command, "--output", name)
    sources = CalamineWorkbook.from_path("t.xlsx").get_sheet_by_name("Sources").to_python()
    assert ["a.md", LAW, "passage retrieved", "7 Law"] in [row[:4] for row in sources]
    row = json.loads(Path("t.jsonl").read_text())
    assert (row[LAW], row["_cells"][0]["sources"]) == (cell["answer"], cell["sources"])
    assert Path("t.csv").read_text("utf-8-sig") == cli(*command).out


def test_a_schema_gives_one_task_a_row_and_a_column_for_each_property(cli, go_local, data_dir):
    go_local(saying('{"credit": -5, "law": null, "parties": ["A", "B"]}'))
    numbered(1)
    terms = {"properties": {"credit": {}, "law": {}, "parties": {}, "outcome": {}}}
    Path("s.json").write_text(json.dumps({"type": "object", "$ref": "#/$defs/terms", "$defs": {"terms": terms}}))
    assert rows(cli("table", "Extract the terms", "--each", "docs", "--schema", "s.json")) == [
        ["document", "credit", "law", "parties", "outcome (answer)", "outcome"],
        ["d1.md", "-5", NOT_SAID, "A; B", NOT_SAID, "completed"],
    ]
    assert task_count(data_dir) == 1


def test_forgetting_a_cells_task_erases_its_answer(cli, go_local, data_dir):
    go_local(saying("Zanzibar"))
    numbered(1)
    (cell,) = cli("table", LAW, "--each", "docs", "--json").lines
    assert cli("forget", cell["task_id"]).status == 0
    assert not any(b"Zanzibar" in file.read_bytes() for file in data_dir.glob("*.db*"))


@pytest.mark.parametrize(
    ("answer", "is_silent"),
    [
        ("NONE", True),
        ("It has no clause on this.\n\n**NONE.**\n", True),
        ('"the document does not say"', True),
        ("NONE.\n\nThe passages are about payment.", True),
        ("None.", False),
        ("The fee is $5,000. Other fees:\n\nNONE", False),
        ("The fee is $5,000.\n- NONE", False),
        ("The schedule of exclusions is empty.\n\n> NONE", False),
        ("Clause 4 says that the fees are NONE", False),
        (f"{NOT_SAID} But clause 6 gives it to the Provider.", False),
    ],
)
def test_only_the_agreed_word_or_sentence_makes_a_document_silent(cli, go_local, answer, is_silent):
    go_local(saying(answer))
    write(a="Text.")
    cell = json.loads(cli("table", LAW, "--each", "docs", "--json").out)
    assert (cell["not_said"], cell["answer"].strip()) == (is_silent, NOT_SAID if is_silent else answer)


def test_a_document_that_the_grants_deny_starts_no_task_under_any_name(cli, data_dir):
    config = Path(os.environ["XDG_CONFIG_HOME"], "duale-tui", "config.toml")
    config.parent.mkdir(parents=True)
    config.write_text('[grants.analyst]\ndeny = ["hr"]')
    write(hr__pay="# Law\n\nSecret law governs.", open="# Law\n\nFrench law governs.")
    Path("link.md").symlink_to(Path("docs/hr/pay.md").absolute())
    ran = cli("table", LAW, "--each", "docs", "link.md", "--library", "docs", "--identity", "analyst")
    denied = "cannot be read: this Agent Identity's Grants do not allow it"
    assert {row[0]: row[-1] for row in rows(ran)[1:]} == {
        "docs/hr/pay.md": denied,
        "docs/open.md": "completed",
        "link.md": denied,
    }
    assert ("Secret" in ran.out, task_count(data_dir)) == (False, 1)


def test_a_profile_with_prices_asks_first(cli, go_local):
    server = go_local(saying("Yes"))
    config = Path(os.environ["XDG_CONFIG_HOME"], "duale-tui", "config.toml")
    config.parent.mkdir(parents=True)
    config.write_text(f'[profiles.p]\nmodel = "smol"\nmodel_url = "{server.url}"\ninput_price = 1\noutput_price = 2')
    write(a="Text.", empty="")
    ran = cli("table", LAW, NOTICE, "--each", "docs", "--profile", "p")
    assert (ran.status, "starts 2 Tasks" in ran.err, "--yes" in ran.err, server.requests) == (2, True, True, [])


def test_on_duale_ai_it_asks_first_and_a_spent_quota_pauses_it(cli, go_live):
    gateway = go_live()
    numbered(7)
    command = "table", LAW, "--each", "docs"
    assert (cli(*command).status, gateway.seen("create")) == (2, [])
    gateway.faults.refuse("create", 402, "BILLING_LIMIT_EXCEEDED", times=ALWAYS)
    ran = cli(*command, "--yes")
    assert ("paused. BILLING_LIMIT_EXCEEDED" in ran.err, outcomes(ran)[::6]) == (True, ["not sent", "not run"])
    gateway.faults.lift()
    ran = cli(*command, "--yes")
    assert (ran.status, "place7" in rows(ran)[7][1]) == (0, True)
    assert cli(*command).out == ran.out


def test_ctrl_c_stops_the_running_cells_and_prints_what_there_is(cli, spawn, go_local, monkeypatch):
    server = go_local(QUOTING, HANG)
    monkeypatch.setenv("DUALE_TUI_MAX_RUNNING", "1")
    numbered(3)
    process = spawn("table", LAW, "--each", "docs")
    wait_for(lambda: len(server.requests) == 2)
    process.send_signal(signal.SIGINT)
    assert (outcomes(process.communicate()[0]), process.returncode) == (["completed", "stopped", "not run"], 1)
    server.replies[:] = [QUOTING]
    assert outcomes(cli("table", LAW, "--each", "docs")) == ["completed", "stopped", "completed"]


def test_after_a_kill_only_a_cell_with_a_call_of_unknown_outcome_waits_for_retry(cli, spawn, go_local):
    server = go_local(QUOTING, HANG)
    server.rule = about("d3.md", calling("pay"))
    Path("tools.py").write_text(
        "import pathlib, time\nfrom duale_tui import tool\n\n@tool\ndef pay() -> str:\n"
        '    """Pay."""\n    pathlib.Path("paid").touch()\n    time.sleep(60)\n'
    )
    numbered(3)
    process = spawn("table", LAW, "--each", "docs", "--tools", "tools.py")
    wait_for(lambda: len(server.requests) == 2 and Path("paid").exists())
    process.kill()
    process.wait()
    server.replies[:], server.rule = [QUOTING], lambda body: None
    ran = cli("table", LAW, "--each", "docs")
    assert (outcomes(ran), "may have changed something" in ran.out) == (["completed"] * 2 + ["interrupted"], True)
    assert cli("table", LAW, "--each", "docs", "--retry").status == 0


def test_a_detached_table_is_followed_by_a_repeat_and_no_cell_runs_twice(cli, spawn, go_local):
    server = go_local(saying("Yes"))
    numbered(20)
    out, err = spawn("table", LAW, "--each", "docs", "--detach", "--output", "t.csv").communicate()
    ran = cli("table", LAW, "--each", "docs")
    wait_for(Path("t.csv").exists)
    assert (out, ran.status, Path("t.csv").read_text("utf-8-sig")) == ("docs\n", 0, ran.out)
    assert (len(server.requests), bool(re.search(r"Process \d+ stays", err))) == (20, True)


def test_on_duale_ai_a_repeat_follows_what_a_killed_process_left_running(cli, spawn, go_live):
    gateway = go_live(backend=(scripted := ScriptedBackend()))
    numbered(2)
    process = spawn("table", LAW, "--each", "docs", "--yes")
    wait_for(lambda: gateway.open_streams == 2)
    process.kill()
    process.wait()
    for task_id in scripted.tasks:
        gateway.call(scripted.feeds[task_id].complete, "> The law of")
    ran = cli("table", LAW, "--each", "docs", "--yes")
    assert (ran.status, rows(ran)[2], len(scripted.tasks)) == (0, ["d2.md", "> The law of", "completed"], 2)


def test_a_process_that_follows_a_table_takes_over_when_its_runner_is_killed(spawn, go_local, monkeypatch):
    server = go_local(HANG, QUOTING)
    monkeypatch.setenv("DUALE_TUI_MAX_RUNNING", "1")
    numbered(3)
    first = spawn("table", LAW, "--each", "docs")
    wait_for(lambda: len(server.requests) == 1)
    second = spawn("table", LAW, "--each", "docs")
    wait_for(lambda: len(server.requests) == 3)
    first.kill()
    assert (outcomes(second.communicate()[0]), len(server.requests)) == (["completed"] * 3, 4)


def test_ctrl_c_in_one_process_stops_the_table_in_another(spawn, go_local, monkeypatch):
    server = go_local(HANG)
    monkeypatch.setenv("DUALE_TUI_MAX_RUNNING", "1")
    numbered(4)
    processes = []
    for running in (1, 2):
        processes.append(spawn("table", LAW, "--each", "docs"))
        wait_for(lambda running=running: len(server.requests) == running)
    processes[1].send_signal(signal.SIGINT)
    assert [outcomes(each.communicate()[0]) for each in processes] == [["stopped"] * 2 + ["not run"] * 2] * 2
