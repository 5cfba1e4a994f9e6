"""A table against a loopback model that answers at once.

DUALE_TUI_BENCH_DOCUMENTS makes the table smaller or larger.
"""

import os
import random
import subprocess
from time import monotonic, sleep

import psutil

from tests.benchmarks import corpus
from tests.benchmarks.bench import ENTER, FIRST_FRAME
from tests.benchmarks.figures import at_least, at_most, centile, note, spread
from tests.benchmarks.model import CLAUSE, SEARCHING
from tests.benchmarks.typist import DRAIN_SECONDS, KEYS_PER_SECOND

DOCUMENTS = int(os.environ.get("DUALE_TUI_BENCH_DOCUMENTS", "1000"))
QUESTIONS = ("What is the notice period?", "Who may end the agreement?", "Must notice be written?")
PALETTE, UP, DOWN = "\x10", "\x1b[A", "\x1b[B"


def table(bench):
    """1,000 documents by 3 questions: the command at two sizes, then keys in the grid while it fills"""
    with bench.server("model") as server:
        env = server | {"DUALE_TUI_MODEL": SEARCHING, "DUALE_TUI_MAX_RUNNING": "16"}
        empty, tenth, whole = (_run(bench, env, count) for count in (1, DOCUMENTS // 10, DOCUMENTS))
        cells = DOCUMENTS * len(QUESTIONS)
        yield at_least("cells answered", whole.completed, cells)
        yield at_most("CPU a cell, start-up included", whole.cpu / cells * 1000, 25, " ms")
        sizes = whole.megabytes
        note("RSS by fifths of the run: " + ", ".join(f"{sizes[len(sizes) * n // 5 - 1]:.0f} MB" for n in range(1, 6)))
        yield at_most("growth over the second half", max(sizes) - max(sizes[: len(sizes) // 2]), 8, " MB")
        # Start-up would flatter the larger table, so it is taken out of both.
        yield at_most("ten times the documents", (whole.cpu - empty.cpu) / (tenth.cpu - empty.cpu), 12, " times")
        yield at_most("key p99 in the grid", centile(_keys_in_the_grid(bench, env), 0.99), 50, " ms")


class _Run:
    def __init__(self, command, env, output):
        self.megabytes = []
        with output.open("w") as printed:
            process = subprocess.Popen(command, env=env, stdout=printed, stderr=subprocess.DEVNULL)
        watched = psutil.Process(process.pid)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            self.megabytes.append(watched.memory_info().rss / 1e6)
            sleep(0.1)
        process.returncode, self.cpu = ended[1], ended[2].ru_utime + ended[2].ru_stime
        self.megabytes = [size for size in self.megabytes if size]
        self.completed = output.read_text().count(CLAUSE)


def _run(bench, env, count):
    command = bench.command("duale_tui", "table", *QUESTIONS, "--each", _documents(bench, count))
    began = monotonic()
    run = _Run(command, bench.env | env | {"DUALE_TUI_DATA_DIR": str(bench.folder())}, bench.folder() / "table.csv")
    note(f"{count:,} by {len(QUESTIONS)}: {run.cpu:.1f} s of CPU in {monotonic() - began:.1f} s")
    return run


def _documents(bench, count):
    """Each is about 5 KB, and differs from the others."""
    folder = bench.folder()
    for number in range(count):
        text = "".join(corpus.take(corpus.parts("mixed", number), 5_000))
        (folder / f"contract-{number}.md").write_text(f"# Notice\n\n{CLAUSE}\n\n{text}")
    return folder


def _keys_in_the_grid(bench, env):
    """Move up and down at random intervals, and time each key until the cursor's new row number is painted."""
    rng, folder, sent, waits = random.Random(1), _documents(bench, DOCUMENTS), [], []

    def watch(seconds):
        for match, read_at in terminal.sightings(r"row ([\d,]+) ", seconds):
            rows = [row for row, _ in sent[len(waits) :]]
            if (row := int(match[1].replace(",", ""))) in rows:
                waits.extend((read_at - at) * 1000 for _, at in sent[len(waits) :][: rows.index(row) + 1])

    with bench.app(env=env) as terminal:
        terminal.wait_for(*FIRST_FRAME)
        terminal.press(PALETTE)
        terminal.wait_for("Type to find a command")
        _enter(terminal, "Make a table")
        terminal.wait_for("Questions, one a column")
        terminal.press(UP)
        _enter(terminal, str(folder))
        _enter(terminal, "\n".join(QUESTIONS))
        terminal.wait_for("row 1 ", "Ninety days")
        meter, row, step = terminal.meter(), 1, 1
        while len(sent) < bench.seconds * KEYS_PER_SECOND:
            step = -step if row + step in (0, min(DOCUMENTS, 100)) else step
            sent.append((row := row + step, terminal.press(DOWN if step > 0 else UP)))
            watch(rng.uniform(0.2, 1.8) / KEYS_PER_SECOND)
        cost = meter()
        while len(waits) < len(sent) and monotonic() < sent[-1][1] + DRAIN_SECONDS:
            watch(0.05)
        waits += [(monotonic() - at) * 1000 for _, at in sent[len(waits) :]]
        note(f"in the grid while it fills: keys {spread(waits)}; {cost}")
    return waits


def _enter(terminal, text):
    terminal.pause(0.3)  # or it would be taken for part of what was pasted before
    terminal.paste(text)
    terminal.pause(0.3)
    terminal.press(ENTER)
