import json

import pytest

from duale_tui.cli.session import open_session
from duale_tui.config.loading import load_settings
from duale_tui.sdk import events
from duale_tui.sdk.errors import UsageError
from duale_tui.wording import PARTIAL_TRACE
from duale_tui.workspace.archive import StillRunningError
from duale_tui.workspace.drafts import Draft
from tests.clocks import START
from tests.gateway.faults import PROVENANCE_MARK
from tests.journal.records import LIVE, completed, files_holding, record
from tests.scripted import deltas

ANSWER = "# Terms\r\n\n```\ncode\n```\nNinety days. \x1b[2J" + PROVENANCE_MARK
TRACE = [
    events.ExecutorStarted(timestamp=START, span_id="main", name="Main work"),
    events.ToolCallStarted(timestamp=START, span_id="call", parent_span_id="main", name="order", input={"part": "`7`"}),
    events.ToolCallEnded(timestamp=START, span_id="call", outcome="unknown", result="No reply"),
]


@pytest.fixture
async def family(workspace):
    journal = workspace._journal
    root = await record(journal, "Root", completed("Not part of it"))
    parent = await record(journal, "Parent", *TRACE, completed(ANSWER), parent_task_id=root.task_id)
    stopped = events.TaskStopped(timestamp=START, reason="Enough")
    branch = await record(journal, "Branch", *deltas("Half"), stopped, parent_task_id=parent.task_id)
    await record(journal, "Sibling", completed(), parent_task_id=parent.task_id)
    await record(journal, "Twig", *TRACE, origin=LIVE, parent_task_id=branch.task_id)
    return parent


async def test_a_json_export_holds_the_branches_outcomes_and_traces_with_the_answer_exact(workspace, family):
    tasks = json.loads(await workspace.archive.export(family.task_id, "json"))["tasks"]
    assert [(task["instruction"], task["outcome"], task["answer"]) for task in tasks] == [
        ("Parent", "completed", ANSWER),
        ("Branch", "stopped", None),
        ("Twig", None, None),
        ("Sibling", "completed", "Done."),
    ]
    call = tasks[0]["trace"][0]["children"][0]
    assert (call["name"], call["input"], call["outcome"]) == ("order", {"part": "`7`"}, "unknown")
    assert (tasks[1]["preview"], tasks[1]["stop_reason"], tasks[2]["trace_is_complete"]) == ("Half", "Enough", False)


async def test_a_markdown_export_keeps_the_answer_exact_and_never_passes_a_preview_for_one(workspace, family):
    text = await workspace.archive.export(family.task_id, "md")
    assert f"## Answer\n\n{ANSWER}\n\n" in text
    assert "## Preview (not an answer)\n\n```markdown\nHalf\n```" in text
    assert "  - `order` · Outcome unknown" in text
    assert ("- Outcome: Outcome not seen" in text, text.count(PARTIAL_TRACE)) == (True, 1)
    assert "Not part of it" not in text


@pytest.mark.parametrize("form", ["json", "md", "html"])
async def test_an_export_can_be_encoded_though_a_notice_quotes_a_path_that_is_not_utf_8(service, workspace, form):
    state = await service.started(workspace)
    workspace.tasks.record_local(state, events.Notice(message="Cannot read caf\udce9.txt"))
    await service.finish(state)
    assert "caf\ufffd.txt" in await workspace.archive.export(state.task_id, form)


async def test_structured_data_is_exported_in_a_fence(workspace):
    outcome = events.TaskCompleted(timestamp=START, result=events.Answer(validated_data={"note": "```"}))
    state = await record(workspace._journal, "Extract", outcome)
    assert '````json\n{\n  "note": "```"\n}\n````' in await workspace.archive.export(state.task_id, "md")


async def test_a_unique_prefix_or_a_whole_id_finds_a_task(workspace):
    for task_id in ("order-number-1", "order-number-12", "order-other"):
        await record(workspace._journal, "Order", task_id=task_id)
    assert (await workspace.archive.find("order-o")).task_id == "order-other"
    assert (await workspace.archive.find("order-number-1")).task_id == "order-number-1"
    assert await workspace.archive.find("") is None
    with pytest.raises(UsageError, match="start of several"):
        await workspace.archive.find("order-n")


async def test_forgetting_takes_a_whole_chain_once_none_of_it_can_be_running(service, workspace, family):
    other = await record(workspace._journal, "Unrelated", completed())
    with pytest.raises(StillRunningError):
        await workspace.archive.forget(family.task_id)
    assert service.forgotten == []
    service.clock.jump(minutes=36)
    assert len(await workspace.archive.forget(family.task_id)) == len(service.forgotten) == 5
    assert [entry.task_id for entry in await workspace._journal.tasks.newest()] == [other.task_id]
    assert (workspace.tasks.entries, workspace.tasks.unended) == ({}, {})


def mock_session(data_dir):
    return open_session(load_settings({"backend": "mock", "data_dir": str(data_dir), "pace": 0}))


async def test_forgetting_a_mock_chain_leaves_its_text_in_no_file(tmp_path):
    data_dir, file = tmp_path / "data", tmp_path / "notes.txt"
    file.write_text("The jvkplatypus clause allows termination.")
    async with mock_session(data_dir) as workspace:
        kept = await workspace.start(Draft("Summarize the price schedule"))
        root = await workspace.start(Draft("What about qzxwombat termination?", files=(file,)))
        branch = await workspace.start(Draft("And wqyechidna notice?", root.task_id))
        for state in (kept, root, branch):
            await workspace.wait(state)
            assert state.answer
        words = ("wombat", "platypus", "echidna", root.task_id)
        assert all(files_holding(data_dir, word) for word in words)
        await workspace.archive.forget(branch.task_id)
        assert [files_holding(data_dir, word) for word in words] == [[]] * 4
        assert (await workspace._journal.tasks.load(kept.task_id)).state.answer == kept.answer


async def test_a_live_chain_can_be_forgotten_without_a_token(tmp_path):
    async with mock_session(tmp_path) as workspace:
        state = await record(workspace._journal, "Live", completed(), origin=LIVE)
        await workspace.archive.forget(state.task_id)
        assert await workspace._journal.tasks.newest() == []
