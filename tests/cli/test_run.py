import json
from datetime import datetime, timedelta

import pytest

from duale_tui.workspace.scenarios import SCENARIOS
from tests.gateway.faults import PROVENANCE_MARK
from tests.harness.chat.server import delta, refusing, saying, streaming
from tests.scripted import ScriptedBackend, completed, deltas

SUMMARIZE = "Summarize the supplier contract."
ID = "chosen-task-id"


@pytest.fixture(params=["mock", "live"])
def backend(request, go_live):
    if request.param == "live":
        go_live()
    return request.param


def test_only_the_answer_is_on_stdout(cli, backend):
    ran = cli("run", SUMMARIZE, "--task-id", ID)
    answer = cli("watch", ID, "--json").lines[-1]["result"]["completion"]
    assert (ran.status, ran.out.removesuffix("\n")) == (0, answer.removesuffix("\n"))
    assert "Marrowfield" in answer
    assert ran.err.startswith(f"Task {ID} ({backend}")
    assert all(words in ran.err for words in ("library_read", "Preview:", "Marrowfield", "Completed in"))


def test_json_is_the_request_then_events_then_the_outcome(cli, backend):
    ran = cli("run", SUMMARIZE, "--json")
    first, *middle, last = ran.lines
    assert (ran.status, ran.err) == (0, "")
    assert first.keys() == {"type", "task_id", "parent_task_id", "backend", "instruction", "deadline"}
    assert (first["type"], first["backend"], last["type"]) == ("task.submitted", backend, "task.completed")
    assert {line["task_id"] for line in ran.lines} == {first["task_id"]}
    assert "tool.use" in ran.types
    assert ("trace.tool_call.ended" in ran.types) == (backend == "mock")
    assert "".join(line["delta"] for line in middle if line["type"] == "content.delta") == last["result"]["completion"]


@pytest.mark.parametrize(
    ("text", "printed"),
    [("a\x1b[2J\r\n\u202eb", "a\x1b[2J\r\n\u202eb\n"), ("a\n", "a\n"), ("a" + PROVENANCE_MARK, "a" + PROVENANCE_MARK)],
    ids=["controls", "newline", "mark"],
)
def test_a_pipe_gets_the_answer_exactly_and_stderr_gets_it_cleaned(cli, go_live, text, printed):
    go_live(backend=(scripted := ScriptedBackend()))
    scripted.emit(ID, *deltas(text[:2], text[2:]), completed(text))
    ran = cli("run", "Answer", "--task-id", ID)
    assert ran.out == cli("watch", ID).out == printed
    assert not set(ran.err) & set("\x1b\r\u202e" + PROVENANCE_MARK)
    assert json.dumps(text) in json.dumps(json.loads(cli("export", ID, "--format", "json").out))
    assert (PROVENANCE_MARK in cli("export", ID).out) == (PROVENANCE_MARK in text)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_scenario_plays_on_the_mock_even_with_a_token(cli, monkeypatch, scenario):
    monkeypatch.setenv("DUALEAI_TOKEN", "dualeai_never_to_be_sent")
    ran = cli("run", "--scenario", scenario, "--json")
    code = {"deadline-exceeded": "TASK_DEADLINE_EXCEEDED", "parent-unavailable": "PARENT_TASK_UNAVAILABLE"}.get(
        scenario
    )
    assert ran.lines[0]["backend"] == "mock"
    assert (ran.status, ran.types[-1]) == ((1, "task.error") if code else (0, "task.completed"))
    assert ran.lines[-1].get("data", {}).get("error_code") == code


def test_a_withdrawn_preview_is_said_to_be(cli):
    assert "The preview above was withdrawn." in cli("run", "--scenario", "answer-replaced").err


def test_a_local_model_answers_and_its_failure_has_a_next_step(cli, go_local):
    go_local(saying("Four ", "documents."), refusing(401))
    answered, failed = cli("run", "How many?"), cli("run", "How many?")
    assert (answered.status, answered.out, failed.status, failed.out) == (0, "Four documents.\n", 1, "")
    assert "MODEL_KEY_REFUSED" in failed.err
    assert "DUALE_TUI_MODEL_KEY" in failed.err


def test_it_says_how_much_of_an_attachment_the_model_read(cli, go_local, tmp_path):
    go_local(saying("In May."))
    (file := tmp_path / "lease.md").write_text("It ends in May.")
    assert "The model read all of attachments/lease.md." in cli("run", "When?", "--attach", str(file)).err


def test_estimated_tokens_count_towards_the_limit_and_are_shown_as_estimates(cli, go_local, monkeypatch):
    monkeypatch.setenv("DUALE_TUI_TOKEN_LIMIT", "5000")
    delegation = {"function": {"name": "delegate", "arguments": '{"objective": "Again"}'}}
    server = go_local(streaming(delta("tool_calls", tool_calls=[delegation])))
    ran = cli("run", "Go on for ever")
    assert ("token_limit is 5,000" in ran.err, "(estimated)" in ran.err, len(server.requests) < 10) == (True,) * 3


@pytest.mark.parametrize("options", [[], ["--detach"]])
def test_a_refusal_ends_as_not_sent_and_can_be_sent_again(cli, go_live, options):
    (gateway := go_live()).faults.forbid("create")
    ran = cli("run", SUMMARIZE, "--json", "--task-id", ID, *options)
    assert (ran.status, ran.types) == (1, ["task.submitted", "task.not_sent"])
    assert ran.lines[-1]["problem"]["error_code"] == "AUTHORIZATION_FAILED"
    assert "agent:create_task" in ran.err
    gateway.faults.lift()
    assert cli("run", SUMMARIZE, "--json", "--task-id", ID).types[-1] == "task.completed"


def test_a_task_that_cannot_be_read_has_no_outcome_until_it_is_watched(cli, go_live):
    (gateway := go_live()).faults.forbid("stream")
    ran = cli("run", SUMMARIZE, "--json", "--task-id", ID)
    assert (ran.status, ran.types[0], ran.types[-1]) == (4, "task.submitted", "task.outcome_not_seen")
    assert f"duale-tui watch {ID}" in ran.err
    gateway.faults.lift()
    assert cli("watch", ID).status == 0


def test_repeating_a_task_id_starts_no_second_task(cli, go_live):
    gateway = go_live()
    first, again = cli("run", SUMMARIZE, "--task-id", ID), cli("run", SUMMARIZE, "--task-id", ID)
    other = cli("run", "Something else", "--task-id", ID)
    assert (again.status, again.out, len(gateway.seen("create"))) == (0, first.out, 1)
    assert (other.status, "already exists" in other.err) == (2, True)


def test_detach_prints_the_id_of_a_task_that_can_be_stopped_and_watched(cli, go_live):
    go_live(backend=ScriptedBackend())
    detached = cli("run", SUMMARIZE, "--detach", "--deadline", "2m")
    task_id = detached.out.strip()
    assert (detached.status, "five minutes or less" in detached.err) == (0, True)
    assert cli("list", "--json").lines[0]["outcome"] is None
    assert cli("forget", task_id).status == 1
    assert cli("stop", task_id, "--reason", "Enough").out == f"Stop requested for {task_id}.\n"
    watched = cli("watch", task_id, "--json")
    assert (watched.status, watched.types[-1], watched.lines[-1]["reason"]) == (3, "task.stopped", "Enough")
    assert watched.types.count("task.notice") == 1
    assert cli("run", SUMMARIZE, "--detach", "--json").types == ["task.submitted"]


def test_a_notice_is_told_once_when_a_task_is_replayed(cli, go_live):
    go_live().faults.insert_malformed_event(after=2)
    ran = cli("run", SUMMARIZE, "--json", "--task-id", ID)
    assert ran.types.count("task.notice") == cli("watch", ID, "--json").types.count("task.notice") == 1


def test_every_option_reaches_the_backend(cli, go_live):
    go_live(backend=(scripted := ScriptedBackend()))
    options = ["--format", "csv", "--priority", "fast", "--routing", '{"target_accuracy": 0.9}']
    deadline = datetime.now().astimezone().replace(microsecond=0) + timedelta(hours=2)
    cli("run", SUMMARIZE, "--detach", "--task-id", ID, "--deadline", deadline.isoformat(), *options)
    sent = scripted.tasks[ID]
    assert (sent.response_format, sent.priority, sent.routing_policy.target_accuracy) == ("csv", "fast", 0.9)
    assert (sent.deadline, sent.response_stream) == (deadline, True)


def test_a_schema_and_an_attachment_work_from_the_home_folder(cli, backend, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    schema = {"type": "object", "properties": {"summary": {"type": "string"}}, "required": ["summary"]}
    (tmp_path / "s.json").write_text(json.dumps(schema, indent=1), encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "memo.md").write_text("# Memo\n\nThe launch code word is heron.")
    ran = cli("run", "What is the launch code word?", "--schema", "~/s.json", "--attach", "~/memo.md")
    assert "heron" in json.loads(ran.out)["summary"]


def test_an_instruction_on_stdin_may_come_from_windows(cli):
    ran = cli("run", "-", "--json", stdin="\ufeffRésumé of\r\nthe contract\r\n".encode())
    assert ran.lines[0]["instruction"] == "Résumé of\nthe contract"


def test_strict_fails_a_completed_task_one_of_whose_calls_did_not_succeed(cli):
    lenient, strict = (cli("run", "--scenario", "tool-outcomes", *flag) for flag in ([], ["--strict"]))
    assert (lenient.status, strict.status, strict.out) == (0, 1, lenient.out)
    assert "did not succeed" in strict.err.splitlines()[-1]
    assert cli("run", SUMMARIZE, "--strict").status == 0


def test_strict_says_what_it_cannot_judge_on_duale_ai(cli, go_live):
    go_live()
    ran = cli("run", SUMMARIZE, "--strict")
    assert (ran.status, "cannot judge" in ran.err) == (0, True)
