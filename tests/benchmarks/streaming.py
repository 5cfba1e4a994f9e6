"""Keys, Stops and deltas while answers stream. A load that several benchmarks need is measured once in a run."""

import math
import random
import statistics
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from time import monotonic

from tests.benchmarks.bench import ENTER, FIRST_FRAME, GO_TO_PANES, send
from tests.benchmarks.corpus import length_of_lines
from tests.benchmarks.figures import at_least, at_most, centile, note, spread
from tests.benchmarks.load import CHANGING_TOOL, Load, stamp_lead
from tests.benchmarks.terminal import FOUR_PANE_COLUMNS
from tests.benchmarks.typist import type_for

SMALL, LARGE = 10_000, 1_000_000
TRACE_ROWS = 10_000
BACKGROUND_TASKS = 100
STOP_LASTS_LONGER = 3
"""A Stop takes far longer to give than a key, so its load lasts this many times as long."""


def panes(bench):
    """Four live panes through the gateway, each holding 10 KB and getting 200 deltas a second"""
    ours, stock = _through_gateway(bench, SMALL), _stock(bench, _four_panes(SMALL))
    ours.show("duale-tui")
    stock.show("stock Markdown")
    yield at_least("key p99, lower than the stock widget's by", stock.p99 / ours.p99, 30, " times")
    yield at_most("key p99", ours.p99, 33, " ms")


def large_panes(bench):
    """The same with 1 MB in each pane"""
    small, large = _through_gateway(bench, SMALL), _through_gateway(bench, LARGE)
    small.show("10 KB")
    large.show("1 MB")
    yield at_most("CPU against 10 KB", large.cost.cpu / small.cost.cpu, 1.5, " times")
    yield at_most("key p99 against 10 KB", large.p99 / small.p99, 1.5, " times")


def crowd(bench):
    """Four such panes, 100 more Tasks at 20 deltas a second, and 10,000 trace rows taking 100 changes a second"""
    ours = _in_a_crowd(bench)
    ours.show("duale-tui")
    _stock(bench, [Load(rate=0, trace_rows=TRACE_ROWS)]).show("stock Tree, with the trace alone")
    yield at_most("key p99", ours.p99, 50, " ms")
    yield at_most("CPU while typing", ours.cost.cpu, 60, "%")
    yield at_most("memory", ours.cost.megabytes, 150, " MB")


def stop(bench):
    """Under that load, from the Enter that confirms a Stop until "Stop requested" is painted"""
    rng, waits, openings = random.Random(1), [], []
    with _crowded(bench) as (terminal, order):
        terminal.press(GO_TO_PANES)
        terminal.wait_for("s Stop")
        meter, until = terminal.meter(), monotonic() + bench.seconds * STOP_LASTS_LONGER
        while monotonic() < until:
            pressed_at = terminal.press("s")
            openings.append((terminal.wait_for("A Stop is a request") - pressed_at) * 1000)
            terminal.pause(rng.uniform(0.05, 0.12))
            pressed_at = terminal.press(ENTER)
            waits.append((terminal.wait_for("Stop requested") - pressed_at) * 1000)
            terminal.pause(0.1)  # for the Stop to be sent, which would mark the Task again
            order("rearm")
            terminal.wait_for(f"{BACKGROUND_TASKS + 4} running")  # or the old words could pass for the next Stop's
            terminal.pause(0.05)
        note(f"Stop requested: {spread(waits)}")
        note(f"opening the dialog: {spread(openings)}")
        note(meter())
    yield at_most("Stop p99", centile(waits, 0.99), 50, " ms")


def deltas(bench):
    """From when a delta is due to be sent until it is painted"""
    for title, typing in (
        ("through the gateway", _through_gateway(bench, SMALL)),
        ("in the crowd", _in_a_crowd(bench)),
    ):
        waits = typing.delta_waits or [math.inf]
        note(f"{title}: {spread(waits)}")
        yield at_most(f"p50 {title}", statistics.median(waits), 70, " ms")


def giant_blocks(bench):
    """Streaming into one 5,000-line fence, one such table, and one 100 KB paragraph"""
    sizes = {"fence": length_of_lines("fence", 5_000), "table": length_of_lines("table", 5_000), "paragraph": 100_000}
    for shape, held in sizes.items():
        with bench.launched("load") as (terminal, _):
            _start(terminal, [Load(shape, held=held)])
            typing = type_for(terminal, bench.seconds)
        typing.show(shape)
        yield at_most(f"key p99, {shape}", typing.p99, 50, " ms")


def _four_panes(held):
    return [Load(seed=seed, held=held) for seed in range(4)]


def _signs_of(loads):
    """What is on screen only once these loads have delivered all that they hold, and are running at their rates."""
    return [stamp_lead(load.seed) for load in loads if load.rate] + [CHANGING_TOOL for load in loads if load.trace_rows]


def _start(terminal, loads):
    """Each is a branch of the one before, since only a family is given more than two panes unasked."""
    for load in loads:
        send(terminal, load.instruction)
    terminal.wait_for(*_signs_of(loads))


@cache
def _through_gateway(bench, held):
    with bench.server("gateway") as env, bench.app(env=env, columns=FOUR_PANE_COLUMNS) as terminal:
        terminal.wait_for(*FIRST_FRAME)
        _start(terminal, _four_panes(held))
        return type_for(terminal, bench.seconds)


@contextmanager
def _crowded(bench):
    *others, current = _four_panes(SMALL)
    with bench.launched("load", columns=FOUR_PANE_COLUMNS) as (terminal, order):
        for seed in range(BACKGROUND_TASKS):
            order(f"start {Load(seed=100 + seed, held=0, rate=20).instruction}")
        _start(terminal, [*others, replace(current, trace_rows=TRACE_ROWS)])
        yield terminal, order
        assert order("census").unended == BACKGROUND_TASKS + 4


@cache
def _in_a_crowd(bench):
    with _crowded(bench) as (terminal, _):
        return type_for(terminal, bench.seconds)


def _stock(bench, loads):
    with bench.reference("stock_app", *(load.instruction for load in loads), columns=FOUR_PANE_COLUMNS) as terminal:
        terminal.wait_for(*_signs_of(loads))
        return type_for(terminal, bench.seconds)
