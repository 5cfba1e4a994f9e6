"""Reading back what the journal holds."""

from datetime import UTC, datetime

import anyio

from duale_tui.journal.journal import open_journal
from duale_tui.sdk.events import Answer, Envelope, TaskAccepted, TaskCompleted
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskRequest
from duale_tui.sdk.state import TaskState
from duale_tui.workspace.archive import PAGE_SIZE
from tests.benchmarks import corpus
from tests.benchmarks.bench import CLEAR_LINE, ENTER, FIRST_FRAME, GO_TO_LIST, SEARCH
from tests.benchmarks.figures import at_least, at_most, note, spread
from tests.benchmarks.terminal import COLUMNS, ROWS, NotPaintedError

STORED_TASKS = 10_000
SETTLE_SECONDS = 1.5
WIDTHS = (COLUMNS + 20, COLUMNS + 8, COLUMNS + 40, COLUMNS + 12, COLUMNS + 28, COLUMNS)
"""None is narrower than the first, which would leave room for three panes only."""


def large_answers(bench):
    """Open a stored 1 MB answer, then resize four of them"""
    marks = [f"Opening{number}" for number in range(4)]
    answers = [f"{mark}\n\n{corpus.take(corpus.parts('mixed', mark), 1_000_000)}" for mark in marks]
    opens, resizes = [], []
    with bench.app(data_dir=_journal_of(bench, answers)) as terminal:
        terminal.wait_for(*FIRST_FRAME, _title(0))
        terminal.pause(SETTLE_SECONDS)
        for row, mark in enumerate(reversed(marks)):
            terminal.press(GO_TO_LIST + "j" * bool(row))
            terminal.pause(0.5)
            pressed_at = terminal.press(ENTER)
            opens.append((terminal.wait_for(mark) - pressed_at) * 1000)
            terminal.pause(0.5)
        for width in WIDTHS:
            resized_at = terminal.resize(width, ROWS)
            # The first frame after a resize may still have the old wrapping, so it is the last that counts.
            last_seen = {match[0]: at for match, at in terminal.sightings("|".join(marks), SETTLE_SECONDS)}
            if len(last_seen) < len(marks):
                raise NotPaintedError(
                    f"Only {len(last_seen)} panes were painted within {SETTLE_SECONDS} s of a resize."
                )
            resizes.append((max(last_seen.values()) - resized_at) * 1000)
        note(f"open: {spread(opens)}")
        note(f"resize: {spread(resizes)}; RSS {terminal.megabytes():.0f} MB")
    yield at_most("slowest open", max(opens), 200, " ms")
    yield at_most("slowest resize", max(resizes), 200, " ms")


def archive(bench):
    """With 10,000 stored Tasks: what start-up loads, paging, and a search from its key to its paint"""
    source, last_common = corpus.parts("mixed", 0), STORED_TASKS - 500
    answers = (
        f"{corpus.take(source, 2_000)} rare{number:05} {'common' * (number <= last_common)}"
        for number in range(STORED_TASKS)
    )
    # The newest Tasks are on screen anyway, so each query is one whose first result is not.
    queries = {f"rare{number:05}": number for number in (7, 2_500, 5_000)}
    queries |= dict.fromkeys(["common", "the supplier common", "comm", "common s"], last_common)
    searches = []
    with bench.launched("harness", data_dir=_journal_of(bench, answers)) as (terminal, order):
        at_start = order("census").listed
        terminal.pause(SETTLE_SECONDS)
        terminal.press(SEARCH)
        terminal.wait_for("Search Tasks")
        for query, first in queries.items():
            terminal.pause(0.4)
            pasted_at = terminal.paste(query)
            searches.append((terminal.wait_for(_title(first)) - pasted_at) * 1000)
            terminal.press(CLEAR_LINE)
        terminal.press("\x1b")
        terminal.pause(0.5)
        terminal.press(GO_TO_LIST + "G")
        terminal.pause(0.5)
        paged = order("census").listed
        note(f"search: {spread(searches)}; RSS {terminal.megabytes():.0f} MB")
    yield at_most("Tasks loaded at start-up", at_start, PAGE_SIZE)
    yield at_least("Tasks paged in at the end of the list", paged - at_start, 1)
    yield at_most("slowest search", max(searches), 100, " ms")


def _title(number):
    return f"Stored request {number:05}"


def _journal_of(bench, answers):
    """Return a data folder with a completed Task for each answer."""
    data_dir, now, origin = bench.folder(), datetime.now(UTC), Origin(backend="mock", identity="default")

    async def fill():
        async with open_journal(data_dir) as journal:
            for number, answer in enumerate(answers):
                request = TaskRequest(instruction=_title(number), deadline=now)
                outcome = TaskCompleted(timestamp=now, result=Answer(completion=answer))
                await journal.add(TaskState(request.task_id, origin, now, request))
                journal.note(Envelope(request.task_id, None, now, TaskAccepted(origin=origin)))
                journal.note(Envelope(request.task_id, "1", now, outcome))

    anyio.run(fill)
    return data_dir
