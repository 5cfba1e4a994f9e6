"""No Effect, leak or loss that the user did not ask for."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from duale_tui.cli import console
from duale_tui.sdk.errors import StorageError
from duale_tui.tables.model import CellStatus, Result
from duale_tui.tables.store import TableStore
from duale_tui.workspace.workspace import Workspace
from tests.harness.chat.server import calling, refusing, saying
from tests.tables.documents import (
    HANG,
    LAW,
    QUOTING,
    about,
    by_name,
    configure,
    is_stored,
    numbered,
    outcomes,
    task_count,
    wait_for,
    write,
)

TABLE = "table", LAW, "--each", "docs"
DENIED = "cannot be read: this Agent Identity's Grants do not allow it"
PAY = '''
from duale_tui import tool

@tool(read_only={read_only})
def pay() -> str:
    """Pay."""
    with open("paid", "a") as ledger:
        ledger.write("x")
    return "Done."
'''


def paying_once(then):
    return lambda body: (
        then if any(each["role"] == "tool" and "Done." in each["content"] for each in body["messages"]) else None
    )


def offered(server):
    return {tool["function"]["name"] for request in server.requests for tool in request.get("tools", ())}


def test_a_cell_gets_sdk_tools_only_from_the_flag(cli, go_local):
    server = go_local(saying("Yes"))
    numbered(1)
    Path("tools.py").write_text(PAY.format(read_only=False))
    configure(f'tools = "{Path("tools.py").absolute()}"')
    assert (cli(*TABLE).status, "pay" in offered(server)) == (0, False)
    assert (cli(*TABLE, "--name", "b", "--tools", "tools.py").status, "pay" in offered(server)) == (0, True)


def test_a_cell_starts_no_mcp_server(cli, go_local):
    go_local(saying("Yes"))
    numbered(1)
    configure('[mcp.mail]\ncommand = "touch"\nargs = ["started"]')
    assert (cli(*TABLE).status, Path("started").exists()) == (0, False)


@pytest.mark.parametrize(("read_only", "calls"), [(False, 1), (True, 2)])
def test_a_killed_cell_whose_call_succeeded_waits_for_retry_unless_it_only_read(cli, spawn, go_local, read_only, calls):
    server = go_local(calling("pay"))
    server.rule = paying_once(HANG)
    numbered(1)
    Path("tools.py").write_text(PAY.format(read_only=read_only))
    command = *TABLE, "--tools", "tools.py"
    process = spawn(*command)
    wait_for(lambda: server.refused)
    process.kill()
    process.wait()
    server.rule = paying_once(saying("Paid."))
    ran = cli(*command)
    assert (len(Path("paid").read_text()), "--retry" in ran.err) == (calls, not read_only)
    assert (cli(*command, "--retry").status, Path("paid").read_text()) == (0, "xx")


def test_a_changed_file_does_not_repeat_an_effect_without_retry(cli, go_local):
    go_local(calling("pay")).rule = paying_once(QUOTING)
    numbered(1)
    Path("tools.py").write_text(PAY.format(read_only=False))
    command = *TABLE, "--tools", "tools.py"
    cli(*command)
    write(d1="The law of another invoice.")
    assert by_name(cli(*command))["d1.md"] == ['It says "The law of".', "completed; needs review: its file has changed"]
    assert Path("paid").read_text() == "x"
    assert (outcomes(cli(*command, "--retry")), Path("paid").read_text()) == (["completed"], "xx")


def test_a_server_with_a_key_asks_on_a_terminal_and_tells_a_script(cli, go_local, monkeypatch):
    server = go_local(saying("Yes"))
    monkeypatch.setenv("DUALE_TUI_MODEL_KEY", "sk-a-key-for-this-test")
    write(a="word " * 8_000, b="Short.")
    asked = []
    with monkeypatch.context() as patch:
        patch.setattr("duale_tui.cli.table._has_terminal", lambda: True)
        patch.setattr(console, "confirm", asked.append)
        assert (cli(*TABLE).status, server.requests) == (1, [])
    tokens = int(asked[0].partition("about ")[2].split()[0].replace(",", ""))
    assert ("starts 2 Tasks" in asked[0], 8_000 <= tokens <= 16_000) == (True, True)
    ran = cli(*TABLE)
    assert (ran.status, "may cost money" in ran.err) == (0, True)


def test_a_script_needs_yes_for_a_large_table_on_a_server_with_a_key(cli, go_local, monkeypatch):
    server = go_local(saying("Yes"))
    monkeypatch.setenv("DUALE_TUI_MODEL_KEY", "sk-a-key-for-this-test")
    configure("token_limit = 1500")
    numbered(6)
    ran = cli(*TABLE)
    assert (ran.status, "add --yes" in ran.err, server.requests) == (2, True, [])
    assert cli(*TABLE, "--yes").status == 0


def test_on_duale_ai_the_grants_hold_and_the_uploads_are_counted(cli, go_live):
    gateway = go_live()
    configure('[grants.analyst]\ndeny = ["hr"]')
    write(hr__pay="Secret law governs.", open="French law governs.")
    ran = cli("table", LAW, "Who pays?", "--each", "docs", "--library", "docs", "--identity", "analyst", "--yes")
    assert (by_name(ran)["hr/pay.md"], len(gateway.seen("create"))) == (["", "", DENIED], 2)
    assert "That takes 2 uploads" in ran.err


@pytest.mark.parametrize("output", [(), ("--json",), ("--output", "t.jsonl")])
def test_grants_apply_to_kept_cells(cli, output):
    write(hr__pay="# Law\n\nSecret law governs.", open="# Law\n\nFrench law governs.")
    command = *TABLE, "--library", "docs", "--name", "mine"
    assert "Secret" in cli(*command).out
    configure('[grants.analyst]\ndeny = ["hr"]')
    ran = cli(*command, "--identity", "analyst", *output)
    written = Path("t.jsonl").read_text() if "--output" in output else ran.out
    assert ("Secret" in written, "French" in written, DENIED in written) == (False, True, True)
    assert "2 cells kept" in cli(*command).err


@pytest.mark.parametrize("name", [(), ("--name", "mine")])
def test_another_server_with_the_same_model_is_asked_afresh(cli, go_local, name):
    numbered(1)
    for answer in ("First", "Second"):
        go_local(saying(answer))
        assert by_name(cli(*TABLE, *name))["d1.md"][0] == answer


@pytest.mark.parametrize("each", ["docs", "docs/*"])
def test_keys_and_links_out_of_the_folder_start_no_task(cli, go_local, each):
    server = go_local(QUOTING)
    write(a="The law of France.", notes="-----BEGIN OPENSSH PRIVATE KEY-----\n" + "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU" * 3)
    Path("docs/credentials.json").write_text('{"key": "hunter2"}')
    Path("private.md").write_text("hunter2")
    Path("docs/link.md").symlink_to("../private.md")
    assert outcomes(cli("table", LAW, "--each", each)) == ["completed", *["cannot be read"] * 3]
    assert len(server.requests) == 1


@pytest.mark.parametrize("file", ["docs/prices.csv", "mine.csv"])
def test_the_output_is_no_file_of_the_users(cli, data_dir, file):
    numbered(1)
    Path(file).write_text("a,b\n1,2\n")
    ran = cli(*TABLE, "--output", file)
    assert (ran.status, "did not write it" in ran.err, task_count(data_dir)) == (2, True, 0)
    assert Path(file).read_text() == "a,b\n1,2\n"


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "docs/t.jsonl"])
def test_the_output_replaces_its_own_until_someone_edits_it(cli, name):
    numbered(1)
    assert cli(*TABLE, "--output", name).status == 0
    numbered(2)
    assert cli(*TABLE, "--output", name).status == 0
    assert cli("table", "Who pays?", "--each", "docs", "--output", name).status == 2
    edited = Path(name).read_bytes() + b"\n"
    Path(name).write_bytes(edited)
    ran = cli(*TABLE, "--output", name)
    assert (ran.status, "has been changed" in ran.err, Path(name).read_bytes()) == (2, True, edited)


def test_a_file_that_appears_while_the_table_runs_is_not_replaced(cli, go_local):
    go_local(saying("Yes")).rule = lambda _: Path("t.csv").write_text("Mine") and None
    numbered(1)
    ran = cli(*TABLE, "--output", "t.csv")
    assert (ran.status, "answers are kept" in ran.err, Path("t.csv").read_text()) == (1, True, "Mine")


def test_a_detached_table_that_could_not_be_written_says_so_until_it_is(cli, go_local):
    go_local(saying("Yes")).rule = lambda _: shutil.rmtree("out", ignore_errors=True)
    numbered(1)
    Path("out").mkdir()
    cli(*TABLE, "--detach", "--output", "out/t.csv")
    for command in (("list",), ("run", "Hello"), ("list", "--tables"), (*TABLE, "--output", "t.csv")):
        assert "The table docs ended, but was not written" in cli(*command).err
    assert "not written" not in cli("list").err


def test_a_cell_records_the_bytes_that_it_was_really_given(cli, monkeypatch):
    write(a="French law governs.")
    start = Workspace.start

    async def edit_while_queued(self, *arguments, **options):
        state = await start(self, *arguments, **options)
        write(a="Martian law governs.")
        await self.wait(state)
        write(a="French law governs.")
        return state

    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "start", edit_while_queued)
        answer, outcome = by_name(cli(*TABLE))["a.md"]
    assert ("Martian" in answer, outcome) == (True, "completed; needs review: its file has changed")
    answer, outcome = by_name(cli(*TABLE))["a.md"]
    assert ("French" in answer, outcome) == (True, "completed")


def test_a_local_cell_whose_outcome_was_not_seen_runs_once_its_process_is_dead(cli, spawn, go_local, data_dir):
    server = go_local(HANG)
    numbered(1)
    process = spawn(*TABLE)
    wait_for(lambda: server.requests)
    process.kill()
    process.wait()
    with closing(sqlite3.connect(data_dir / "journal.db")) as db, db:  # as a process on a full disk gives up
        db.execute("UPDATE tasks SET accepted = 1")
        db.execute(
            "UPDATE table_attempts SET result = ?", [Result(status=CellStatus.OUTCOME_NOT_SEEN).model_dump_json()]
        )
    server.replies[:] = [QUOTING]
    assert outcomes(cli(*TABLE, "--retry")) == ["completed"]


def test_answers_that_a_full_disk_keeps_from_the_table_are_printed_and_not_asked_again(cli, go_local, monkeypatch):
    async def full(*_, **__):
        raise StorageError("The disk is full.")

    server = go_local(QUOTING)
    numbered(2)
    with monkeypatch.context() as patch:
        for name in ("record", "leave", "add_export"):
            patch.setattr(TableStore, name, full)
        assert outcomes(cli(*TABLE)) == ["completed"] * 2
    assert (outcomes(cli(*TABLE)), len(server.requests)) == (["completed"] * 2, 2)


def test_forgetting_a_table_erases_its_questions_answers_and_documents(cli, go_local, data_dir):
    server = go_local(saying("Zanzibar"))
    server.rule = about("b.md", refusing(400))
    write(a="Quokka clause.", b="Fine print.")
    cli("table", "Is there a xylophone?", "--each", "docs", "--output", "t.csv")
    (listed,) = cli("list", "--tables", "--json").lines
    assert (listed["name"], listed["cells"], listed["completed"]) == ("docs", 2, 1)
    assert "1 of 2 cells completed, 1 to review, 1 failed" in cli("list", "--tables").out
    assert cli("list", "--tables", "--backend", "mock").out == ""
    assert cli("forget", "--table", "docs", "--backend", "mock").status == 2
    assert cli("forget", "--table", "docs").status == 0
    assert [words for words in ("xylophone", "Zanzibar", "Quokka") if is_stored(data_dir, words)] == []
    assert (cli("list", "--tables").out, cli("forget", "--table", "docs").status) == ("", 2)
    assert sorted(os.listdir("docs")) == ["a.md", "b.md"]  # noqa: PTH208


def test_a_document_is_stored_once_however_many_cells_use_it(cli, data_dir):
    write(a="Quokka law governs.")
    cli("table", LAW, "Who pays?", "When?", "--each", "docs")
    copies = [file for file in data_dir.rglob("*") if file.is_file() and file.read_bytes() == b"Quokka law governs."]
    assert (task_count(data_dir), len(copies)) == (3, 1)
