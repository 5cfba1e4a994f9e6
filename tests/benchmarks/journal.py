"""Start-up, paging, search and forgetting with 10,000 stored Tasks: `python -m tests.benchmarks.journal`."""

import gc
import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import anyio

from duale_tui.journal.journal import open_journal
from tests.benchmarks.figures import at_most, note
from tests.journal import records
from tests.workspace.service import Service

TASKS = 10_000
WORDS = ["".join(random.Random(number).choices("etaoinshrdlcumwfgypb", k=3 + number % 7)) for number in range(20_000)]


@contextmanager
def timed(label, waits=None):
    began, cpu = time.perf_counter(), time.process_time()
    yield
    elapsed, used = (time.perf_counter() - began) * 1000, (time.process_time() - cpu) * 1000
    note(f"{label:50} {elapsed:7.1f} ms, {used:7.1f} ms of CPU")
    if waits is not None:
        waits.append(elapsed)


async def fill(data_dir):
    chance, parent = random.Random(1), None
    async with open_journal(data_dir) as journal:
        for number in range(TASKS):
            instruction = "Summarize the contract " + " ".join(chance.choices(WORDS, k=8))
            parent = records.task(instruction, parent_task_id=parent.task_id if number % 4 else None)
            await journal.tasks.add(parent)
            records.note(
                journal, parent, records.completed("The notice period " + " ".join(chance.choices(WORDS, k=300)))
            )


async def measure(data_dir):
    searches = []
    await fill(data_dir)
    note(f"{TASKS:,} Tasks take {(data_dir / 'journal.db').stat().st_size / 1e6:.0f} MB")
    async with Service(data_dir).workspace() as workspace:
        with timed("Reopen"):
            await workspace.reopen()
        note(f"It listed {len(workspace.tasks.entries)} Tasks")
        with timed("List the next page"):
            await workspace.archive.list_older()
        for query in (WORDS[77], "contract notice", "absent"):
            with timed(f"Search for {query!r}, every match", searches):
                await workspace.archive.search_all(query)
        for query in ("contract noti", "sta", "t"):
            with timed(f"Search while typing {query!r}, 200 matches", searches):
                await workspace.archive.search(query, 200, unfinished=True)
        with timed("Forget a chain"):
            await workspace.archive.forget(next(iter(workspace.tasks.entries)))
    return at_most("slowest search", max(searches), 100, " ms")


if __name__ == "__main__":
    gc.freeze()  # as every command does after its imports
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not anyio.run(measure, Path(folder)))
