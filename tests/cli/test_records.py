import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from duale_tui import ask, create_sdk
from duale_tui.sdk.requests import TaskRequest
from tests.harness.bench import on_disk
from tests.terminal.records import entries


@pytest.fixture
def chain(cli):
    cli("run", "Summarize the supplier contract.", "--task-id", "task-parent")
    cli("run", "Which prices\ncan rise?\x1b[2J", "--task-id", "task-branch", "--continue", "task-p")


def test_list_shows_the_newest_first_one_clean_line_each(cli, chain):
    branch, parent = cli("list").out.splitlines()
    assert branch.startswith("task-branch")
    assert branch.endswith("↳task-par Which prices can rise?␛[2J")
    assert "✓ Completed" in parent
    fields = ("task_id", "parent_task_id", "backend", "instruction", "outcome")
    assert [[task[field] for field in fields] for task in cli("list", "--json").lines] == [
        ["task-branch", "task-parent", "mock", "Which prices\ncan rise?\x1b[2J", "completed"],
        ["task-parent", None, "mock", "Summarize the supplier contract.", "completed"],
    ]


def test_search_looks_in_answers_and_has_no_syntax(cli, chain):
    assert "task-parent" in cli("list", "--search", '"marrowfield (*').out
    nothing = cli("list", "--search", "zebra")
    assert (nothing.status, nothing.out, nothing.err) == (0, "", "No Task matches.\n")


def test_a_prefix_has_to_be_unique(cli, chain):
    ambiguous = cli("watch", "task-")
    assert ambiguous.status == 2
    assert all(task_id in ambiguous.err for task_id in ("task-parent", "task-branch"))
    assert cli("watch", "task-b", "--json").lines[0]["task_id"] == "task-branch"


def test_an_export_has_the_branches_and_forget_takes_the_chain(cli, chain):
    assert "task-branch" in cli("export", "task-p").out
    assert "task-branch" in str(json.loads(cli("export", "task-p", "--format", "json").out))
    assert cli("forget", "task-b").out == "Forgot 2 Tasks on this machine.\n"
    assert cli("list").err == "No Tasks yet.\n"


def test_stopping_an_ended_task_says_how_it_ended(cli, chain):
    ran = cli("stop", "task-p")
    assert (ran.status, ran.out, ran.err) == (0, "", "Task task-parent has already ended: Completed.\n")


def test_a_stop_that_is_refused_fails(cli, go_live):
    go_live().faults.forbid("stop")
    ran = cli("stop", "somebody-elses-task")
    assert (ran.status, ran.out, "agent:stop_task" in ran.err) == (1, "", True)


def test_each_of_several_tasks_gets_its_own_stop_whatever_the_other_ids_are(cli, chain, go_live):
    gateway = go_live()
    ran = cli("stop", "first-task-id", "abc", "task-p", "second-task-id", "first-task-id", "--reason", "Enough")
    assert ran.out == "Stop requested for first-task-id.\nStop requested for second-task-id.\n"
    assert len(gateway.seen("stop")) == 2
    assert (ran.status, "'abc'" in ran.err, "task-parent has already ended" in ran.err) == (2, True, True)


def test_the_json_list_gives_each_deadline(cli):
    deadline = (datetime.now(UTC) + timedelta(hours=2)).replace(microsecond=0).isoformat()
    cli("run", "Summarize the supplier contract.", "--deadline", deadline)
    assert [task["deadline"] for task in cli("list", "--json").lines] == [deadline]


def test_another_programs_task_can_be_watched_and_forgotten(cli, go_live):
    request = TaskRequest(instruction="Summarize the contract", deadline=datetime.now(UTC) + timedelta(hours=1))
    go_live().submit(request)
    watched = cli("watch", request.task_id, "--json")
    assert (watched.status, watched.lines[0]["instruction"], watched.types[-1]) == (0, None, "task.completed")
    assert "Nothing is erased on Duale AI." in cli("forget", request.task_id).out


def test_watching_a_mistyped_id_sees_no_outcome_and_records_nothing(cli):
    ran = cli("watch", "no-such-task-id")
    assert (ran.status, ran.out, cli("list").out) == (4, "", "")
    assert "Check its ID and backend" in ran.err


def test_a_broken_tools_file_does_not_keep_tasks_from_being_read_or_stopped(cli, chain, monkeypatch):
    monkeypatch.setenv("DUALE_TUI_TOOLS", "missing.py")
    commands = [["list"], ["export", "task-p"], ["stop", "task-p"], ["forget", "task-p"]]
    assert [cli(*command).status for command in commands] == [0] * 4


def test_export_offers_an_answer_a_page_and_a_trace(cli, chain):
    assert "task-branch" not in cli("export", "task-p", "--only", "answer").out
    page = cli("export", "task-p", "--format", "html").out
    assert page.lower().startswith("<!doctype html>")
    assert all(part in page for part in ("Branch task-branch", "Trace", "library_search"))
    plain, full = (cli("export", "task-p", "--format", "otlp", *flag).out for flag in ([], ["--content"]))
    assert ("Summarize the" in plain, "Summarize the" in full, "resourceSpans" in plain) == (False, True, True)
    assert cli("export", "task-p", "--send").status == 2


def test_an_answer_that_run_printed_is_not_unread(cli, data_dir):
    cli("run", "Summarize the supplier contract.")
    assert [entry.unread for entry in entries(data_dir)] == [False]


def test_a_notice_of_unread_files_says_that_it_is_one(cli, tmp_path):
    (folder := tmp_path / "papers").mkdir()
    (folder / "lease.md").write_text("The notice period is ninety days.")
    (folder / "broken.pdf").write_bytes(b"%PDF-1.4 and no more")
    ran = cli("run", "What is the notice period?", "--library", str(folder), "--json")
    notices = [line for line in ran.lines if line["type"] == "task.notice"]
    assert [("broken.pdf" in notice["message"], notice["about_files"]) for notice in notices] == [(True, True)]


@pytest.mark.parametrize("named", ["task-parent", "task-unrecorded"])
def test_forgetting_reaches_tasks_that_a_program_kept_out_of_the_journal(cli, data_dir, named):
    async def program():
        async with create_sdk(pace=0, record=False) as sdk:
            await (await ask("Which prices can rise? qzkept", sdk=sdk)).model()
            parent = await sdk.task("task-parent")
            await (await parent.next("Which prices can rise? qzprivate", task_id="task-unrecorded")).model()

    cli("run", "Summarize the supplier contract. qzparent", "--task-id", "task-parent")
    asyncio.run(program())
    cli("run", "Summarize the policy. qzlonger", "--task-id", f"{named}-2")
    assert cli("forget", named).out == "Forgot 2 Tasks on this machine.\n"
    words = "qzkept", "qzlonger", "qzparent", "qzprivate"
    assert [word for word in words if on_disk(data_dir, word)] == ["qzkept", "qzlonger"]
