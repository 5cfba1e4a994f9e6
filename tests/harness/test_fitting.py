"""What gives way when a history does not fit the context."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duale_tui.harness.models.model import Call, Message
from duale_tui.harness.work.context import WORDS_LEFT_OUT, WORK_LEFT_OUT
from duale_tui.harness.work.fitting import ContextItem, fit
from duale_tui.testing import call
from duale_tui.text.tokens import characters_within, estimate_tokens
from tests.harness.bench import open_bench
from tests.harness.scripted import tool

TEXTS = st.builds(lambda unit, count: unit * count, st.sampled_from(["word ", "1 2,", "终止"]), st.integers(0, 1500))
WORK = st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4)
ASKED = st.tuples(TEXTS, st.none() | TEXTS)


def item(message):
    return ContextItem(message, "task-0123456789#1")


def step_of(plan, name):
    if isinstance(plan, tuple):
        words, answer = plan
        return [item(Message("instruction", words, replies_to=answer))]
    calls = tuple(Call("t", {"a": argument}, f"{name}.{number}") for number, (argument, _) in enumerate(plan))
    results = (Message("result", text, call_id=each.call_id) for each, (_, text) in zip(calls, plan, strict=True))
    return [*map(item, (Message("reply", "", calls), *results))]


@given(
    st.lists(WORK | ASKED, max_size=6),
    st.lists(TEXTS, max_size=2),
    ASKED,
    st.lists(WORK, max_size=6),
    st.integers(400, 20_000),
)
def test_any_history_is_fitted_with_its_instruction_whole_and_with_calls_and_results_paired(
    before, material, asked, after, room
):
    fitted = fit(
        [step_of(plan, f"old{number}") for number, plan in enumerate(before)],
        [[item(Message("material", text))] for text in material],
        step_of(asked, ""),
        [step_of(plan, f"new{number}") for number, plan in enumerate(after)],
        room,
    )
    messages = [each.message for each in fitted.items]
    assert sum(message.tokens for message in messages) <= max(room, estimate_tokens(asked[0]) + 50)
    calls = [each.call_id for message in messages for each in message.calls]
    assert calls == [message.call_id for message in messages if message.role == "result"]
    place = max(place for place, message in enumerate(messages) if message.role == "instruction")
    assert messages[place].text.endswith(asked[0])
    assert all(each.call_id.startswith("old") for message in messages[:place] for each in message.calls)
    assert all(each.call_id.startswith("new") for message in messages[place:] for each in message.calls)


async def converse(bench, instructions):
    task = None
    for words in instructions:
        task = await bench.run(words, task, replies_to=task and task.outcome)
    return task


async def test_an_early_rule_outlasts_twelve_replies_with_their_results_and_answers():
    rule = "From now on give every amount in euros. " + "That matters to us. " * 60
    async with open_bench(tools=[tool("look", "result " * 400)], room=2500) as bench:
        bench.model.default = [call("look"), "answer " * 300]
        last = await converse(bench, ["Hello", rule, *(f"Question {number}" for number in range(12))])
    seen = "\n".join(message.text for message in bench.model.turns[-1].messages)
    assert rule in seen
    assert all(f"Question {number}" in seen for number in range(12))
    assert last.state.notices == [WORK_LEFT_OUT]


async def test_the_user_is_told_when_even_their_own_words_do_not_fit():
    async with open_bench(room=1500) as bench:
        last = await converse(bench, ["rule " * 1000, "more " * 1000, "And so?"])
    assert WORDS_LEFT_OUT in last.state.notices


@pytest.mark.parametrize(
    ("text", "at_least"),
    [
        ("1 2 3 4 5 ", 9),
        ("12,345.67\n", 10),
        ("合同终止后", 5),
        ("the term ends ", 3),
        ("պայմանագիր ", 19),
        ("vuokrasopimuksen ", 6),
        ("9bFlIsPN8ZHTfs1n", 13),
        ("9f86d081884c7d65", 16),
        ("a b c d ", 4),
    ],
)
def test_digits_signs_long_words_and_other_scripts_are_not_counted_too_low(text, at_least):
    assert at_least * 100 <= estimate_tokens(text * 100) <= at_least * 130


@given(TEXTS, st.integers(-5, 3000), st.integers(0, 50))
def test_the_characters_within_some_tokens_are_as_many_as_fit(text, tokens, start):
    end = start + characters_within(text, tokens, start)
    assert estimate_tokens(text[start:end]) <= max(tokens, 0)
    assert end >= len(text) or estimate_tokens(text[start : end + 1]) > tokens
