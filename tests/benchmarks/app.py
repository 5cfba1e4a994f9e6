"""The four benchmarks of the screen. Each drives the real app through a terminal, with the journal on."""

import statistics
from datetime import UTC, datetime

import anyio

from duale_tui.journal.journal import open_journal
from duale_tui.sdk.events import Answer, Envelope, TaskAccepted, TaskCompleted
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskRequest
from duale_tui.sdk.state import TaskState
from tests.benchmarks import corpus
from tests.benchmarks.figures import at_least, at_most, measured
from tests.benchmarks.load import Load
from tests.benchmarks.typist import key_p99

KEYS = 300
"""The fewest that give a p99 which is not simply the worst."""
BACKGROUND_TASKS = 100
TRACE_ROWS = 10_000
LARGE_ANSWERS = 4
STARTS = 11

FIRST_FRAME = ("duale-tui  ", "What should the Task do?")
"""The header and the composer, which are there whatever the journal holds."""
WHOLE_SCREEN = (*FIRST_FRAME, "Tasks ", "Ask, reply, branch", "Commands")
"""With the Task list, the welcome and the footer."""
ENTER, NEW_TASK, GO_TO_LIST, GO_TO_PANES = "\r", "\x0e", "\x0c", "\x07"


def panes(bench):
    """Four live panes through the gateway, each holding 10 KB and getting 200 deltas a second"""
    loads = [Load(seed) for seed in range(4)]
    with bench.server("gateway") as gateway, bench.terminal("duale_tui", env=bench.env(gateway)) as terminal:
        terminal.wait_for(*FIRST_FRAME)
        _start_side_by_side(terminal, loads)
        ours = key_p99(terminal, bench.scaled(KEYS))
    stock = _key_p99_of_stock_widgets(bench, loads)
    yield measured("Key p99", ours, " ms")
    yield measured("Key p99 of the stock Markdown widget", stock, " ms")
    yield at_least("Lower than the stock widget's by", stock / ours, 30, " times")


def crowd(bench):
    """Four such panes, 100 more Tasks at 20 deltas a second, and 10,000 trace rows taking 100 changes a second"""
    background, trace_rows = bench.scaled(BACKGROUND_TASKS), bench.scaled(TRACE_ROWS)
    with bench.terminal("tests.benchmarks.loaded_app") as terminal:
        terminal.wait_for(*FIRST_FRAME)
        for number in range(background):
            _send(terminal, Load(seed=100 + number, held=0, rate=20))
            terminal.wait_for(f"{number + 1} running")
            terminal.press(NEW_TASK)
        _start_side_by_side(terminal, [Load(0), Load(1), Load(2), Load(3, trace_rows=trace_rows)])
        _unfold_the_trace(terminal)
        ours = key_p99(terminal, bench.scaled(KEYS))
        megabytes = terminal.megabytes()
    stock = _key_p99_of_stock_widgets(bench, [Load(rate=0, trace_rows=trace_rows)])
    yield measured("Key p99", ours, " ms")
    yield measured("Key p99 of the stock Tree, with the trace alone", stock, " ms")
    yield at_least("Lower than the stock Tree's by", stock / ours, 15, " times")
    yield at_most("Memory", megabytes, 200, " MB")


def large_answers(bench):
    """Open four stored answers of 1 MB each"""
    marks = [f"Opening{number}" for number in range(LARGE_ANSWERS)]
    size, data_dir = bench.scaled(1_000_000), bench.folder()
    anyio.run(_store, data_dir, [f"{mark}\n\n{corpus.text(mark, size)}" for mark in marks])
    waits = []
    with bench.terminal("duale_tui", env=bench.env(data_dir=data_dir)) as terminal:
        terminal.wait_for(*FIRST_FRAME)
        terminal.pause(1.5)
        for row, mark in enumerate(reversed(marks)):  # the list has the newest first
            terminal.press(GO_TO_LIST + "j" if row else GO_TO_LIST)
            terminal.pause(0.5)
            pressed_at = terminal.press(ENTER)
            waits.append((terminal.wait_for(mark) - pressed_at) * 1000)
            terminal.pause(0.5)
    yield at_most("Slowest opening of a 1 MB answer", max(waits), 400, " ms")


def first_frame(bench):
    """From starting the process until the whole screen is painted"""
    env = bench.env()

    def start(module, phrases):
        with bench.terminal(module, env=env) as terminal:
            return (terminal.wait_for(*phrases) - terminal.started_at) * 1000

    start("duale_tui", WHOLE_SCREEN)  # the very first start makes the journal
    ours, empty = [], []
    for _ in range(bench.scaled(STARTS)):
        ours.append(start("duale_tui", WHOLE_SCREEN))
        empty.append(start("tests.benchmarks.empty_app", ["An empty app"]))
    # Each start is compared with the one next to it, since a shared machine's speed drifts within seconds.
    ratios = [each / its_neighbour for each, its_neighbour in zip(ours, empty, strict=True)]
    yield measured("Until the whole screen is painted", statistics.median(ours), " ms")
    yield measured("The same for an empty Textual app", statistics.median(empty), " ms")
    yield at_most("Against the empty app", statistics.median(ratios), 3, " times")


def _send(terminal, load):
    terminal.paste(load.instruction)
    terminal.press(ENTER)


def _start_side_by_side(terminal, loads):
    """Each is a branch of the one before, since only a family is given more than two panes unasked."""
    for load in loads:
        _send(terminal, load)
    terminal.wait_for(*(sign for load in loads for sign in load.signs))


def _unfold_the_trace(terminal):
    """Left to itself, the tree would show only the Executors."""
    for key in (GO_TO_PANES, "t", "z"):
        terminal.press(key)
        terminal.pause(0.6)
    terminal.wait_for("▼ ● Document research")
    terminal.press(NEW_TASK)


def _key_p99_of_stock_widgets(bench, loads):
    with bench.terminal("tests.benchmarks.stock_app", *(load.instruction for load in loads)) as terminal:
        terminal.wait_for(*(sign for load in loads for sign in load.signs))
        return key_p99(terminal, bench.scaled(KEYS))


async def _store(data_dir, answers):
    now, origin = datetime.now(UTC), Origin(backend="mock", identity="default")
    async with open_journal(data_dir) as journal:
        for number, answer in enumerate(answers):
            request = TaskRequest(instruction=f"Stored request {number}", deadline=now)
            completed = TaskCompleted(timestamp=now, result=Answer(completion=answer))
            await journal.tasks.add(TaskState(request.task_id, origin, now, request))
            journal.events.note(Envelope(request.task_id, None, now, TaskAccepted(origin=origin)))
            journal.events.note(Envelope(request.task_id, "1", now, completed))
