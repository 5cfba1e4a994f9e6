import random

import pytest

from duale_tui.journal.journal import open_journal
from duale_tui.sdk.events import ContentReset, ReasoningDelta, TaskStopped
from tests.clocks import START
from tests.journal.records import completed, note, query, record, stored_types
from tests.scripted import deltas

STOPPED = TaskStopped(timestamp=START, reason="Enough")
WORDS = [f"{number}\0é😀 " for number in range(300)]


async def test_a_stopped_task_keeps_its_preview_and_reasoning_in_one_row_each(journal, tmp_path):
    thoughts = [ReasoningDelta(delta=word, generation=1, sequence=number) for number, word in enumerate(WORDS[:150])]
    state = await record(journal, "Write", *thoughts, *deltas(*WORDS), STOPPED)
    stored = await journal.load(state.task_id)
    assert stored_types(tmp_path, state.task_id) == ["content.packed", "content.packed", "task.stopped"]
    assert (stored.state.preview.text, stored.state.reasoning.text) == ("".join(WORDS), "".join(WORDS[:150]))
    assert [envelope.event for envelope in stored.envelopes] == [*thoughts, *deltas(*WORDS), STOPPED]


@pytest.mark.parametrize("seed", range(5))
async def test_packing_keeps_a_preview_that_came_out_of_order_with_a_gap_after_a_reset(journal, monkeypatch, seed):
    monkeypatch.setattr("duale_tui.journal.journal.PACK_EVERY", 100)
    second = deltas(*WORDS, generation=2)
    del second[200]
    random.Random(seed).shuffle(second)
    events = [*deltas(*WORDS[:120]), ContentReset(generation=2), *second]
    state = await record(journal, "Write")
    for first in range(0, len(events), 70):
        note(journal, state, *events[first : first + 70], first=first + 1)
        await journal.flush()
    stored = await journal.load(state.task_id)
    assert len(stored.rows) < 100
    assert stored.state.preview.text == "".join(WORDS[:200] + WORDS[201:])
    assert (stored.state.preview.has_gap, stored.state.cursor) == (True, str(len(events)))


async def test_deltas_that_a_second_process_records_after_packing_are_not_repeated(journal, tmp_path, monkeypatch):
    monkeypatch.setattr("duale_tui.journal.journal.PACK_EVERY", 100)
    state = await record(journal, "Write", *deltas(*WORDS[:200]))
    async with open_journal(tmp_path) as other:
        note(other, state, *deltas(*WORDS))
    stored = await journal.load(state.task_id)
    assert stored.state.preview.text == "".join(WORDS)
    assert [envelope.event for envelope in stored.envelopes] == deltas(*WORDS)


async def test_an_answer_replaces_a_packed_preview(journal, tmp_path, monkeypatch):
    monkeypatch.setattr("duale_tui.journal.journal.PACK_EVERY", 100)
    state = await record(journal, "Write", *deltas(*WORDS))
    note(journal, state, completed(), first=999)
    await journal.flush()
    assert stored_types(tmp_path, state.task_id) == ["task.completed"]


async def test_tasks_that_fall_due_together_are_packed_one_to_a_batch(journal, tmp_path, monkeypatch):
    monkeypatch.setattr("duale_tui.journal.journal.PACK_EVERY", 100)
    states = [await record(journal, "Write") for _ in range(3)]
    events = deltas(*WORDS)
    for state in states:
        note(journal, state, *events[:200])
    packed = []
    for number in range(200, 203):
        note(journal, states[0], events[number], first=number + 1)
        await journal.flush()
        packed.append(sum("content.packed" in stored_types(tmp_path, state.task_id) for state in states))
    assert packed == [1, 2, 3]


@pytest.mark.parametrize("damage", ["{", '{"type": "content.delta", "generation": 1, "runs": [[0, [7]]]}'])
async def test_a_damaged_preview_costs_only_itself(journal, tmp_path, damage):
    state = await record(journal, "Write", *deltas(*WORDS), STOPPED)
    query(tmp_path, f"UPDATE events SET data = '{damage}' WHERE type = 'content.packed'")
    stored = await journal.load(state.task_id)
    assert ("cannot be read" in stored.state.notices[0], stored.state.outcome) == (True, STOPPED)


@pytest.mark.parametrize("damage", ["{", "[]", '{"generation": 1, "sequence": "7", "delta": "a"}'])
async def test_a_damaged_delta_stays_as_it_is_while_the_rest_are_packed(journal, tmp_path, damage):
    state = await record(journal, "Write", *deltas(*WORDS))
    query(tmp_path, "UPDATE events SET data = ? WHERE cursor = '8'", damage)
    note(journal, state, STOPPED, first=999)
    await journal.flush()
    assert stored_types(tmp_path, state.task_id) == ["content.delta", "content.packed", "task.stopped"]
    assert (await journal.load(state.task_id)).state.preview.text == "".join(WORDS[:7] + WORDS[8:])


async def test_long_deltas_are_packed_before_there_is_much_to_parse_at_once(journal, tmp_path):
    state = await record(journal, "Write", *deltas(*["x" * 1000] * 200))
    assert stored_types(tmp_path, state.task_id) == ["content.packed"]


async def test_of_two_deltas_with_one_sequence_the_first_is_kept_as_on_screen(journal):
    state = await record(journal, "Write", *deltas(*WORDS), *deltas("again"), STOPPED)
    assert (await journal.load(state.task_id)).state.preview.text == "".join(WORDS)
