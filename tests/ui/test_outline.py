"""Which rows the Executor tree has, and where its bars go. Both are plain data."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duale_tui.sdk.events import ExecutorEnded
from duale_tui.sdk.trace import Executor, ToolCall
from duale_tui.testing import FakeClock
from duale_tui.ui.executors.axis import Axis
from duale_tui.ui.executors.outline import MAX_DEPTH, Activity, Density, Group, Outline, SpanNode, View, pinned
from tests.clocks import START
from tests.journal.records import LIVE, task
from tests.scripted import Feed


class Work(Feed):
    """Applies each event to a Task's trace at once."""

    def __init__(self, **fields):
        super().__init__(FakeClock(START))
        self.state = task(**fields)
        self.outline = Outline(self.state)

    def emit(self, *events):
        for event in events:
            self.state.trace.apply(event)

    def rows(self, *args, **options):
        self.outline.catch_up()
        return self.outline.rows(View(*args, **options))

    def names(self, *args, **options):
        return " ".join(map(name_of, self.rows(*args, **options)))


def name_of(node):
    match node:
        case SpanNode():
            return node.span.span_id
        case Group():
            return node.executor.span_id if node.executor else "task"
    return {Activity: "now"}[type(node)]


@pytest.fixture
def work():
    """Main work has delegated `done`, which had a failure and delegated `deep`, and `busy`, which still runs."""
    work = Work()
    work.executor("main", "Main work")
    work.turn("main", 1)
    work.executor("done", "Research", "main")
    for name, outcome in (("good", "succeeded"), ("bad", "failed")):
        work.call(name, "tool", "done")
        work.end(name, outcome)
    work.executor("deep", "Reading", "done")
    work.executor_done("deep")
    work.executor_done("done")
    work.executor("busy", "Review", "main")
    work.call("running", "tool", "busy")
    return work


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        (View(Density.FULL, watching=True), "task main done bad deep busy now"),
        (View(Density.FULL, watching=False), "task main done bad deep busy"),
        (View(Density.BRIEF, watching=True), "task main done bad deep busy"),
        (View(Density.BARE, watching=True), "task main done deep busy"),
        (View(Density.CROWDED, watching=True), "task main done bad busy"),
        (View(folded=True), "task"),
        (View(watching=True, only_unsuccessful=True), "task main done bad"),
    ],
)
def test_the_rows_at_each_level_of_detail(work, view, expected):
    assert work.names(*view) == expected


def test_an_executor_that_the_user_opened_stays_open_when_it_ends(work):
    work.outline.toggle(work.rows()[-1])
    work.end("running")
    work.executor_done("busy")
    assert work.names(Density.BARE) == "task main done deep busy running"


def test_unfolding_all_shows_every_turn_and_call_and_those_still_to_come(work):
    work.outline.toggle_all()
    assert work.names() == "task main main-turn-1 done good bad deep busy running"
    assert "turn" not in work.names(shows_turns=False)
    work.outline.toggle_all()
    assert work.names() == "task main done bad deep busy"


def test_an_executor_counts_its_own_turns_and_outcomes(work):
    _, main, done, *_ = work.rows()
    assert (main.turns, main.outcomes, done.outcomes) == (1, {"succeeded": 1}, {"succeeded": 2, "failed": 1})


def test_a_live_task_shows_its_latest_calls_under_no_executor():
    work = Work(origin=LIVE)
    for number in range(8):
        work.call(str(number), "web_search", "unreported")
    assert work.names() == "task 3 4 5 6 7"
    work.outline.toggle(work.outline.root)
    assert work.names() == "task 0 1 2 3 4 5 6 7"


def test_work_delegated_very_deep_is_all_listed():
    work = Work()
    for number in range(2000):
        work.executor(str(number), "Deeper", str(number - 1) if number else None)
    rows = work.rows()
    assert (len(rows), max(row.depth for row in rows)) == (2001, MAX_DEPTH)


@pytest.mark.parametrize(
    ("top", "limit", "expected"),
    [(0, 9, ""), (1, 9, "task main"), (2, 9, "task main done"), (2, 2, "task done"), (6, 9, "task main busy")],
)
def test_the_ancestors_of_the_first_row_in_view_are_pinned(work, top, limit, expected):
    work.outline.toggle_all()
    assert " ".join(map(name_of, pinned(work.rows(), top, limit))) == expected


STEPS = st.sampled_from(["call", "turn", "delegate", "succeed", "fail", "draw", "open"])


@given(st.lists(st.tuples(st.integers(0, 30), STEPS), max_size=60))
def test_the_rows_equal_a_fresh_walk_however_they_were_built(steps):
    work, opened = Work(), set()
    work.executor("main", "Main work")
    trace = work.state.trace
    for number, (pick, step) in enumerate(steps):
        executors = [span for span in trace.spans[:20] if isinstance(span, Executor)]
        holder = executors[pick % len(executors)].span_id
        if step == "call":
            work.call(f"c{number}", "tool", holder)
        elif step == "turn":
            work.turn(holder, number)
        elif step == "delegate":
            work.executor(f"e{number}", "Part", holder)
        elif step == "draw":
            assert (
                len(work.rows(Density.FULL, watching=True)) <= work.outline.rows_needed(View(watching=True)) or opened
            )
        elif step == "open":
            work.outline.toggle(next(row for row in work.rows() if name_of(row) == holder))
            opened ^= {holder}
        elif trace.open:
            span_id = [*trace.open][pick % len(trace.open)]
            work.emit(ExecutorEnded(timestamp=START, span_id=span_id, ending="done"))
            work.end(span_id, "failed" if step == "fail" else "succeeded")

    def walk(executor):
        yield executor.span_id
        for child in executor.children:
            if child.children:
                yield from walk(child.children[0])
            elif executor.span_id in opened or (isinstance(child, ToolCall) and child.outcome == "failed"):
                yield child.span_id

    assert work.names(Density.FULL).split() == ["task", *walk(trace.roots[0])]


def at(seconds):
    return START + timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [(0, 8, "━━━━━━━━"), (2, 4.5, "  ━━╸   "), (2.5, 4, "  ╺━    "), (3, 3, "   ╸    "), (8, 8, "       ╺")],
)
def test_a_bar_is_placed_on_the_axis_to_half_a_cell(start, end, expected):
    assert Axis(START, 8).bar(at(start), at(end), 8) == expected


def test_the_axis_leaves_out_the_time_when_no_task_ran():
    periods = [(at(0), at(3)), (at(2), at(4)), (at(86_400), at(86_404))]
    axis = Axis.covering(periods, growing=False)
    assert [axis.bar(*period, 8) for period in periods] == ["━━━     ", "  ━━    ", "    ━━━━"]
