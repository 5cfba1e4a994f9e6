"""The parts of the screen that are plain data: pane arrangement, list lineage and the symbols."""

from functools import partial
from types import SimpleNamespace

import pytest

from duale_tui.ui.panes.arrangement import Arrangement, Conversations
from duale_tui.ui.tasklist.lineage import lineage
from duale_tui.wording import OUTCOME_LABELS, STATUS_LABELS, TIMED_OUT


def parent_of(name):
    """`a1` is a branch of `a`, and `a12` of `a1`."""
    return name[:-1] or None


@pytest.mark.parametrize(
    ("width", "steps", "expected"),
    [
        (160, "a a1", "a=1 a1=2"),
        (160, "a1", "a=1 a1=2"),
        (240, "a b c d e", "d=1 e=2"),
        (240, "see:a see:b see:c see:d see:e", "b=1 c=2 d=3 e=4"),
        (240, "a b b1", "b=1 b1=2"),
        (240, "a pin:a b b1", "a=1 b=2 b1=3"),
        (240, "a pin:a b b1 a", "a=1 b=2 b1=3"),
        (240, "a a1 a2 b", "a2=1 b=2"),
        (79, "a a1", "a1=1"),
        (80, "a a1 a11", "a1=1 a11=2"),
        (180, "see:a see:b a a1", "a=1 a1=2 b=3"),
        (179, "a a1 a2", "a=1 a2=2"),
        (180, "a a1 a2", "a=1 a1=2 a2=3"),
        (239, "a a1 a2 a3", "a=1 a2=2 a3=3"),
        (160, "a b c close:a", "b=1 c=2"),
        (160, "a a1 close:a", "a1=1"),
        (80, "a pin:a b c", "a=1 c=2"),
        (80, "a pin:a b b1", "b=1 b1=2"),
        (80, "a b c close:c", "b=1 a=2"),
        (80, "a b c b c b", "b=1 c=2"),
        (180, "a a1 a2 draft close:a", "a1=2 a2=3"),
        (180, "a a1 a2 draft close:a sent", "a1=1 a2=2"),
        (80, "a b draft c", "b=2 c=3"),
        (180, "see:a see:b draft a a1", "a=1 b=2 a1=3"),
    ],
)
def test_which_tasks_have_panes_and_their_numbers(width, steps, expected):
    """A bare name starts a Task, and `see` opens one from the list."""
    arrangement, under_draft = Arrangement(parent_of), False
    verbs = {"": arrangement.open, "close": arrangement.close, "pin": arrangement.toggle_pin}
    verbs["see"] = partial(arrangement.open, chosen=True)
    for step in steps.split():
        verb, _, name = step.rpartition(":")
        if step in ("draft", "sent"):
            under_draft = step == "draft"
        else:
            verbs[verb](name)
        arrangement.arrange(width, under_draft=under_draft)
    assert " ".join(f"{name}={number}" for name, number in arrangement.numbers.items()) == expected


def test_going_back_to_one_of_a_pair_that_was_parted_closes_no_pane():
    arrangement = Arrangement(parent_of)
    arrangement.pair = "a", "b"
    for name in "bacb":
        arrangement.open(name)
        arrangement.arrange(80)
    assert list(arrangement.numbers) == ["b", "c"]


def entries_of(submitted):
    """A name that ends in a letter, other than the first, is a reply."""
    return {
        name: SimpleNamespace(
            number=number, task_id=name, parent_task_id=parent_of(name), is_reply=name[1:][-1:].isalpha()
        )
        for number, name in enumerate(submitted.split())
    }


def test_only_a_first_reply_carries_a_conversation_on():
    conversations = Conversations(entries_of("a ar a1 arr ars arsr"))
    assert [entry.task_id for entry in conversations.tasks("a")] == ["a", "ar", "arr"]
    assert [conversations.first(name) for name in ("arr", "a1", "arsr")] == ["a", "a1", "ars"]
    assert [conversations.parent(name) for name in ("a", "a1", "ars")] == [None, "a", "a"]


@pytest.mark.parametrize(
    ("submitted", "folded", "expected"),
    [
        ("a b", "", "b|a"),
        ("a b a1", "", "a|└ a1|b"),
        ("a a1 a11 a111", "", "a|├ a1|├ a11|└ a111"),
        ("a a1 a2 a11", "", "a|├ a1|│ └ a11|└ a2"),
        ("a a1 a11 a12", "", "a|└ a1|  ├ a11|  └ a12"),
        ("a a1 a2 a11", "a", "a+3"),
        ("z9", "", "z9"),
        ("a ar arr arrr", "", "a|› ar|› arr|› arrr"),
        ("a ar arr ar1 ar2", "", "a|› ar|  ├ ar1|  └ ar2|› arr"),
        ("a a1 a2 a1r a1rr", "", "a|├ a1|│ › a1r|│ › a1rr|└ a2"),
        ("a ar as", "", "a|└ as|› ar"),
        ("a ar arr", "a", "a+2"),
    ],
)
def test_the_list_indents_only_where_a_chain_forks(submitted, folded, expected):
    rows = lineage(entries_of(submitted), folded.split())
    assert "|".join(f"{row.guides}{row.entry.task_id}{f'+{row.hidden}' * bool(row.hidden)}" for row in rows) == expected


@pytest.mark.parametrize("labels", [STATUS_LABELS.values(), [*OUTCOME_LABELS.values(), TIMED_OUT]])
def test_statuses_and_outcomes_differ_in_symbol_and_word_not_only_colour(labels):
    assert len({label.symbol for label in labels}) == len({label.word for label in labels}) == len(labels)
