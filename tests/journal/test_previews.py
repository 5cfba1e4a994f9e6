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
    stored = await journal.tasks.load(state.task_id)
    assert stored_types(tmp_path, state.task_id) == ["content.packed", "content.packed", "task.stopped"]
    assert (stored.state.preview.text, stored.state.reasoning.text) == ("".join(WORDS), "".join(WORDS[:150]))
    assert [envelope.event for envelope in stored.envelopes] == [*thoughts, *deltas(*WORDS), STOPPED]


@pytest.mark.parametrize("seed", range(5))
async def test_packing_keeps_a_preview_that_came_out_of_order_with_a_gap_after_a_reset(journal, seed):
    second = deltas(*WORDS, generation=2)
    del second[200]
    random.Random(seed).shuffle(second)
    events = [*deltas(*WORDS[:120]), ContentReset(generation=2), *second]
    state = await record(journal, "Write")
    for first in range(0, len(events), 70):
        note(journal, state, *events[first : first + 70], first=first + 1)
        await journal.events.flush()
    stored = await journal.tasks.load(state.task_id)
    assert len(stored.rows) < 100
    assert stored.state.preview.text == "".join(WORDS[:200] + WORDS[201:])
    assert (stored.state.preview.has_gap, stored.state.cursor) == (True, str(len(events)))


async def test_deltas_that_a_second_process_records_after_packing_are_not_repeated(journal, tmp_path):
    state = await record(journal, "Write", *deltas(*WORDS[:200]))
    async with open_journal(tmp_path) as other:
        note(other, state, *deltas(*WORDS))
    stored = await journal.tasks.load(state.task_id)
    assert stored.state.preview.text == "".join(WORDS)
    assert [envelope.event for envelope in stored.envelopes] == deltas(*WORDS)


async def test_an_answer_replaces_a_packed_preview(journal, tmp_path):
    state = await record(journal, "Write", *deltas(*WORDS))
    note(journal, state, completed(), first=999)
    await journal.events.flush()
    assert stored_types(tmp_path, state.task_id) == ["task.completed"]


async def test_each_batch_is_one_row_for_each_task_and_a_stop_joins_them(journal, tmp_path):
    states, events = [await record(journal, "Write") for _ in range(2)], deltas(*WORDS)
    for batch in (range(100), range(100, 300)):
        for number in batch:
            for state in states:
                note(journal, state, events[number], first=number + 1)
        await journal.events.flush()
    note(journal, states[0], STOPPED, first=999)
    await journal.events.flush()
    assert [stored_types(tmp_path, state.task_id) for state in states] == [
        ["content.packed", "task.stopped"],
        ["content.packed", "content.packed"],
    ]


@pytest.mark.parametrize("damage", ["{", '{"type": "content.delta", "generation": 1, "runs": [[0, [7]]]}'])
async def test_a_damaged_preview_costs_only_itself(journal, tmp_path, damage):
    state = await record(journal, "Write", *deltas(*WORDS), STOPPED)
    query(tmp_path, f"UPDATE events SET data = '{damage}' WHERE type = 'content.packed'")
    stored = await journal.tasks.load(state.task_id)
    assert ("cannot be read" in stored.state.notices[0], stored.state.outcome) == (True, STOPPED)


@pytest.mark.parametrize("damage", ["{", "[]", '{"generation": 1, "sequence": "7", "delta": "a"}'])
async def test_a_damaged_delta_stays_as_it_is_while_the_rest_are_packed(journal, tmp_path, damage):
    state, events = await record(journal, "Write"), deltas(*WORDS)
    for start, end in ((0, 7), (7, 8), (8, 300)):
        note(journal, state, *events[start:end], first=start + 1)
        await journal.events.flush()
    query(tmp_path, "UPDATE events SET data = ? WHERE cursor = '8'", damage)
    note(journal, state, STOPPED, first=999)
    await journal.events.flush()
    assert stored_types(tmp_path, state.task_id) == ["content.delta", "content.packed", "task.stopped"]
    assert (await journal.tasks.load(state.task_id)).state.preview.text == "".join(WORDS[:7] + WORDS[8:])


async def test_of_two_deltas_with_one_sequence_the_first_is_kept_as_on_screen(journal):
    state = await record(journal, "Write", *deltas(*WORDS), *deltas("again"), STOPPED)
    assert (await journal.tasks.load(state.task_id)).state.preview.text == "".join(WORDS)
