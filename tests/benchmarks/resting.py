"""Starting, a short command, doing nothing, and a long sitting."""

import statistics
import subprocess
import sys
from pathlib import Path
from time import monotonic

from tests.benchmarks.bench import FIRST_FRAME, NEW_TASK, send
from tests.benchmarks.figures import at_least, at_most, note
from tests.benchmarks.model import CLAUSE, QUOTING
from tests.benchmarks.terminal import PATIENCE_SECONDS, NotPaintedError

STARTS = 15
RELEASED = "d50eb2a"
WHOLE_SCREEN = (*FIRST_FRAME, "Tasks ", "Ask, reply, branch", "Commands")
"""With the Task list, the welcome and the footer. The trace is hidden while it is empty."""
SITTING_TASKS = 1_000
TASKS_AT_ONCE = 20
INSTRUCTIONS = ("Summarize the supplier contract", "Which prices can rise?", "List the termination clauses")


def first_frame(bench):
    """From starting the process until the whole screen is painted"""
    ours, keys, empty, data_dir = [], [], [], bench.folder()
    for _ in range(1 + STARTS):
        with bench.app(data_dir=data_dir) as terminal:
            ours.append((terminal.wait_for(*WHOLE_SCREEN) - terminal.started_at) * 1000)
            pressed_at = terminal.press("§")
            keys.append((terminal.wait_for("§") - pressed_at) * 1000)
        with bench.reference("empty_app") as terminal:
            empty.append((terminal.wait_for("An empty app") - terminal.started_at) * 1000)
    middle, floor = statistics.median(ours[1:]), statistics.median(empty[1:])
    note(f"median of {STARTS}: duale-tui {middle:.0f} ms, an empty Textual app {floor:.0f} ms")
    note(f"a key pressed at that moment: {statistics.median(keys):.0f} ms")
    note(f"the very first start, which makes the journal: {ours[0]:.0f} ms")
    # Each start is compared with the one next to it, since a shared machine's speed drifts within seconds.
    ratios = [each / its_floor for each, its_floor in zip(ours[1:], empty[1:], strict=True)]
    yield at_most("against the empty app", statistics.median(ratios), 2.2, " times")


def help_text(bench):
    """duale-tui --help"""
    waits = []
    for _ in range(STARTS):
        began = monotonic()
        command = [Path(sys.executable).with_name("duale-tui"), "--help"]
        subprocess.run(command, env=bench.env, capture_output=True, check=True)
        waits.append((monotonic() - began) * 1000)
    yield at_most(f"median of {STARTS}", statistics.median(waits), 150, " ms")


def short_run(bench):
    """duale-tui run with one short question and a loopback model, against the released version"""
    released = bench.folder()
    archive = subprocess.run(["git", "archive", RELEASED, "duale_tui"], stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x"], input=archive, cwd=released, check=True)

    def timed(checkout, env):
        began = monotonic()
        command = [sys.executable, "-m", "duale_tui", "run", "What is the notice period?"]
        done = subprocess.run(command, cwd=checkout, env=env, capture_output=True, text=True, check=True)
        assert CLAUSE in done.stdout, done
        return (monotonic() - began) * 1000

    def compared(title, env):
        now, then = (bench.env | env | {"DUALE_TUI_DATA_DIR": str(bench.folder())} for _ in range(2))
        # The first run of each makes its data folder.
        _, *pairs = [(timed(Path.cwd(), now), timed(released, then)) for _ in range(1 + STARTS)]
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        ratio = statistics.median(each / its_match for each, its_match in pairs)
        note(f"{title}, median of {STARTS}: {ours:.0f} ms, and {theirs:.0f} ms at {RELEASED}; {ratio:.2f} times")
        return ratio

    with bench.server("model") as model:
        yield at_most("without a key", compared("without a key", model), 1, " times")
        yield at_most("with a key", compared("with a key", model | {"DUALE_TUI_MODEL_KEY": "loopback"}), 1, " times")
        # The released version does not look for quotations in the Library, so this is not the same work.
        compared("when the answer has a quotation", model | {"DUALE_TUI_MODEL": QUOTING})


def idle(bench):
    """With a finished Task on screen and none running"""
    with bench.app(env={"DUALE_TUI_PACE": "0"}) as terminal:
        terminal.wait_for(*FIRST_FRAME)
        send(terminal, INSTRUCTIONS[0])
        terminal.wait_for("Completed")
        terminal.pause(2)
        meter = terminal.meter()
        terminal.pause(bench.seconds)
        note(cost := meter())
    yield at_most("CPU", cost.cpu, 1, "%")


def sitting(bench):
    """1,000 Tasks run to their end by the mock at pace 0, one in twenty sent from the composer and given a pane"""
    sizes = {}
    with bench.launched("harness", env={"DUALE_TUI_PACE": "0"}) as (terminal, order):
        for sent in range(TASKS_AT_ONCE, SITTING_TASKS + 1, TASKS_AT_ONCE):
            typed, *others = (f"{INSTRUCTIONS[n % len(INSTRUCTIONS)]} ({n})" for n in range(sent - TASKS_AT_ONCE, sent))
            terminal.press(NEW_TASK)
            send(terminal, typed)
            order(f"start {'|'.join(others)}")
            census = _all_ended(terminal, order, sent)
            if sent % (SITTING_TASKS // 10) == 0:
                sizes[sent], seconds = terminal.megabytes(), monotonic() - terminal.started_at
                note(f"{sent:5,} Tasks in {seconds:3.0f} s: RSS {sizes[sent]:.0f} MB, {census.held} in memory")
        terminal.pause(1)
        census = order("collect")
    yield at_least("completed", census.completed, SITTING_TASKS)
    yield at_most("growth over the last 500", sizes[SITTING_TASKS] - sizes[SITTING_TASKS // 2], 5, " MB")
    yield at_most("Tasks still held after a collection, at most one for each pane", census.held, 4)


def _all_ended(terminal, order, sent):
    until = monotonic() + PATIENCE_SECONDS
    while (census := order("census")).listed < sent or census.unended:
        if monotonic() > until:
            raise NotPaintedError(f"{sent} Tasks were sent, and not all of them ended: {census}")
        terminal.pause(0.1)
    return census
