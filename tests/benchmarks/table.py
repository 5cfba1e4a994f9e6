"""What a table's cells cost, apart from the model."""

import resource
import subprocess
import sys

from tests.benchmarks import corpus
from tests.benchmarks.figures import NotMeasuredError, at_most
from tests.benchmarks.model import ANSWER, CLAUSE

DOCUMENTS = 500
QUESTIONS = ("What is the notice period?", "Who may end the agreement?", "Must notice be written?")


def table(bench):
    """duale-tui table with 3 questions, on 50 documents and on 500, against a loopback model that answers at once"""
    count = bench.scaled(DOCUMENTS)
    with bench.server("model") as model:
        one, tenth, whole = (_cpu_seconds(bench, model, documents) for documents in (1, count // 10, count))
    yield at_most("CPU for a cell, start-up included", whole / (count * len(QUESTIONS)) * 1000, 50, " ms")
    # Start-up would flatter the larger table, so the cost of one document is taken out of both.
    per_document = (whole - one) / (count - 1), (tenth - one) / (count // 10 - 1)
    yield at_most("CPU for ten times the documents", 10 * per_document[0] / per_document[1], 12, " times")


def _cpu_seconds(bench, model, count):
    """Make a table of this many documents. Each is about 5 KB, and differs from the others."""
    folder = bench.folder()
    for number in range(count):
        (folder / f"contract-{number}.md").write_text(f"# Notice\n\n{CLAUSE}\n\n{corpus.text(number, 5_000)}")
    command = [sys.executable, "-m", "duale_tui", "table", *QUESTIONS, "--each", folder]
    env = bench.env(model | {"DUALE_TUI_MAX_RUNNING": "16"})
    before = _cpu_of_children()
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode or done.stdout.count(ANSWER) < count * len(QUESTIONS):
        raise NotMeasuredError(f"Not every cell was answered. {done.stdout[:500]} {done.stderr[-1500:]}")
    return _cpu_of_children() - before


def _cpu_of_children():
    """It counts only those that have ended, so not the model's server."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
