import json
from contextlib import AsyncExitStack

import pytest

from duale_tui.testing import FakeClock
from duale_tui.toolhost.claims import CallKey, Claims
from duale_tui.workspace.drafts import Draft
from tests.storage.format_2 import FIXTURE, JUST_AFTER, copy_data_folder, session_on


@pytest.fixture
def data_dir(tmp_path):
    return copy_data_folder(tmp_path)


@pytest.fixture
async def workspace(data_dir):
    async with session_on(data_dir) as opened:
        yield opened


async def test_every_task_is_exported_as_it_was(workspace):
    for then in json.loads((FIXTURE / "tasks.json").read_text(encoding="utf-8")):
        now = json.loads(await workspace.archive.export(then["task_id"], "json"))["tasks"][0]
        assert {name: now[name] for name in then} == then
    assert len(await workspace.archive.newest()) == 8
    await workspace.archive.check()


async def test_names_and_answers_are_found_and_replies_form_a_conversation(workspace):
    assert [entry.task_id for entry in await workspace.archive.search_all("dollar")] == ["reply-00001"]
    turns = await workspace._journal.tasks.conversation("reply-00002")
    assert [turn.title for turn in turns] == ["Exit fee", "And in dollars?", "Thank you."]


async def test_the_draft_and_the_theme_are_kept(workspace):
    (draft,) = map(json.loads, await workspace.preferences.take_drafts())
    assert (draft["text"], draft["target"]) == ("An unsent draft", "reply-00002")
    assert (await workspace.preferences.all())["theme"] == "duale-light"


async def test_a_branch_inherits_the_history_and_reads_the_attachment(workspace):
    branch = await workspace.start(Draft("What is the exit fee?", "question-1", origin=workspace.home))
    await workspace.wait(branch)
    assert "4,000" in branch.answer
    assert "attachments/memo.md" in {source.document for source in branch.sources}


async def test_a_claimed_tool_call_is_not_run_again(data_dir):
    key = CallKey("ordering-1", "call_8432819c24b4")
    async with AsyncExitStack() as resources:
        claims = Claims(data_dir, FakeClock(JUST_AFTER), resources)
        assert not await claims.claim(key, JUST_AFTER)
        assert (await claims.ending(key)).result.output == {"order": "№ 7", "part": "bolt"}


async def test_a_reply_has_its_words_apart_from_the_answer_that_it_carried(workspace):
    reply = (await workspace.tasks.load("reply-00002")).request
    assert (reply.instruction, reply.replies_to) == ("Thank you.", "About 4,300 dollars.")
    backend = await workspace.backends.open(workspace.home)
    await backend.submit(reply)  # which the harness would refuse if its own record differed


async def test_the_harness_replays_a_stopped_preview_delta_by_delta(workspace):
    deltas = []

    async def deliver(envelope):
        if envelope.event.type == "content.delta":
            deltas.append(envelope.event.delta)

    backend = await workspace.backends.open(workspace.home)
    await backend.follow("stopped-01", deliver, until=JUST_AFTER)
    assert deltas == [f"{number} " for number in range(300)]


async def test_the_tools_that_a_task_called_are_known_to_be_missing(workspace):
    assert [await workspace.missing_tools(each) for each in ("ordering-1", "question-1")] == [["order"], []]
