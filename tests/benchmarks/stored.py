"""Reading back what the journal holds."""

import random
import re
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import count

import anyio

from duale_tui.journal.journal import open_journal
from duale_tui.sdk.events import Answer, ContentDelta, Envelope, TaskAccepted, TaskCompleted, TaskStopped
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskRequest
from duale_tui.sdk.state import TaskState
from duale_tui.workspace.archive import PAGE_SIZE
from tests.benchmarks import corpus
from tests.benchmarks.bench import CLEAR_LINE, ENTER, FIRST_FRAME, GO_TO_LIST, PAGE_DOWN, PAGE_UP, SEARCH, send
from tests.benchmarks.figures import at_least, at_most, note, spread
from tests.benchmarks.load import DELTA_CHARACTERS, Load, stamp_lead
from tests.benchmarks.terminal import FOUR_PANE_COLUMNS, ROWS, NotPaintedError
from tests.benchmarks.typist import Paging, turn_pages, type_for

STORED_TASKS = 10_000
SETTLE_SECONDS = 1.5
WIDTHS = [FOUR_PANE_COLUMNS + more for more in (20, 8, 40, 12, 28, 0)]
CONVERSATION_TASKS = 200
ROUNDS, PAGES_A_ROUND = 5, 20
PAGES = 50
COMPARED = 90_000
"""Characters of the corpus that come to just under the most words that are compared."""
NOW, MOCK = datetime.now(UTC), Origin(backend="mock", identity="default")


def large_answers(bench):
    """Open a stored 1 MB answer, then resize four of them"""
    marks = [f"Opening{number}" for number in range(4)]
    answers = [f"{mark}\n\n{corpus.take(corpus.parts('mixed', mark), 1_000_000)}" for mark in marks]
    resizes = []
    with bench.app(data_dir=_journal_of(bench, map(_completed, answers)), columns=FOUR_PANE_COLUMNS) as terminal:
        terminal.wait_for(*FIRST_FRAME)
        opens = _open_rows(terminal, reversed(marks))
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


def stopped_preview(bench):
    """Open a Task that was stopped after 1 MB of five-character deltas"""
    marks = [f"Edge{number}" for number in range(3)]
    previews = (f"{mark}\n\n{corpus.take(corpus.parts('mixed', mark), 1_000_000)}{mark}" for mark in marks)
    with bench.app(data_dir=_journal_of(bench, map(_stopped, previews))) as terminal:
        terminal.wait_for(*FIRST_FRAME)
        opens = _open_rows(terminal, reversed(marks))
        note(f"open: {spread(opens)}; RSS {terminal.megabytes():.0f} MB with {len(marks)} open")
    yield at_most("slowest open", max(opens), 200, " ms")


def transcript(bench):
    """A conversation of 200 Tasks against one answer of the same length: opening, paging, and a reply that streams"""
    source, numbers = corpus.parts("mixed", 0), count()
    answers = [corpus.numbered(source, 2_000, "at", numbers) for _ in range(CONVERSATION_TASKS)]
    cases = {"one answer": ["".join(answers)], f"{CONVERSATION_TASKS} Tasks": answers}
    with ExitStack() as stack:
        terminals, openings, typings = [], [], []
        for texts in cases.values():
            data_dir = _journal_of(bench, map(_completed, texts), replies=True)
            terminal, _ = stack.enter_context(bench.launched("load", data_dir=data_dir))
            terminal.pause(SETTLE_SECONDS)
            terminal.press(GO_TO_LIST + "G")
            openings += _open_rows(terminal, [re.findall("at[0-9]{5}", texts[-1])[0]], in_list=True)
            terminal.press("G")
            terminal.pause(1)
            terminals.append(terminal)
        # The two take turns, since a shared machine's speed drifts.
        rounds = [[turn_pages(each, PAGE_UP, ["at"], PAGES_A_ROUND) for each in terminals] for _ in range(ROUNDS)]
        for terminal in terminals:
            terminal.press("G" + ENTER)
            terminal.pause(1)
            send(terminal, Load(held=0).instruction)
            terminal.wait_for(stamp_lead(0))
            typings.append(type_for(terminal, bench.seconds))
            terminal.process.kill()  # its reply would stream on
    pagings = [Paging.of(parts) for parts in zip(*rounds, strict=True)]
    for title, opening, paging, typing in zip(cases, openings, pagings, typings, strict=True):
        note(f"{title}: opened in {opening:.0f} ms; {paging}")
        typing.show("  while a reply streams")
    (one_paging, paging), (one_typing, typing) = pagings, typings
    yield at_most("opening the conversation", openings[-1], 200, " ms")
    yield at_most("CPU a page, against one answer", paging.cpu_a_page / one_paging.cpu_a_page, 1.5, " times")
    yield at_most("CPU while streaming, against one answer", typing.cost.cpu / one_typing.cost.cpu, 1.5, " times")
    yield at_most("key p99", typing.p99, 50, " ms")


def compared_pair(bench):
    """Compare two answers of the greatest length that is compared, and page through them"""
    rng = random.Random(1)
    left = corpus.numbered(corpus.parts("mixed", 0), COMPARED, "left", count())
    right = re.sub(r" [a-z]+(?= )", lambda word: " other" if rng.random() < 0.05 else word[0], left)
    answers = [left, right.replace("left", "right")]
    with bench.app(data_dir=_journal_of(bench, map(_completed, answers))) as terminal:
        terminal.wait_for(*FIRST_FRAME)
        _open_rows(terminal, ["right00000", "left00000"])
        pressed_at = terminal.press("=")
        shown = (terminal.wait_for("Comparing words") - pressed_at) * 1000
        marked = terminal.wait_for("words only here") - pressed_at
        paging = turn_pages(terminal, PAGE_DOWN, ["left", "right"], PAGES)
        note(f"{paging}; RSS {terminal.megabytes():.0f} MB")
    yield at_most("side by side", shown, 200, " ms")
    yield at_most("words marked", marked, 5, " s")
    yield at_most("slowest page in both panes", max(paging.waits), 100, " ms")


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
    with bench.launched("harness", data_dir=_journal_of(bench, map(_completed, answers))) as (terminal, order):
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


def _open_rows(terminal, marks, *, in_list=False):
    """Open one row of the Task list after another. Return the milliseconds until each one's mark was painted."""
    waits = []
    terminal.pause(SETTLE_SECONDS)
    for row, mark in enumerate(marks):
        if not in_list:
            terminal.press(GO_TO_LIST + "j" * bool(row))
        terminal.pause(0.5)
        pressed_at = terminal.press(ENTER)
        waits.append((terminal.wait_for(mark) - pressed_at) * 1000)
        terminal.pause(0.5)
    return waits


def _completed(answer):
    yield TaskCompleted(timestamp=NOW, result=Answer(completion=answer))


def _stopped(preview):
    for sequence, at in enumerate(range(0, len(preview), DELTA_CHARACTERS)):
        yield ContentDelta(delta=preview[at : at + DELTA_CHARACTERS], generation=1, sequence=sequence)
    yield TaskStopped(timestamp=NOW, reason="Long enough")


def _journal_of(bench, histories, *, replies=False):
    """Return a data folder with a Task for each series of events. With `replies`, each replies to the one before."""
    data_dir = bench.folder()

    async def fill():
        parent = None
        async with open_journal(data_dir) as journal:
            for number, events in enumerate(histories):
                request = TaskRequest(
                    instruction=_title(number), deadline=NOW, parent_task_id=parent, replies_to=parent and "Yes."
                )
                await journal.tasks.add(TaskState(request.task_id, MOCK, NOW, request))
                journal.events.note(Envelope(request.task_id, None, NOW, TaskAccepted(origin=MOCK)))
                for cursor, event in enumerate(events, 1):
                    journal.events.note(Envelope(request.task_id, str(cursor), NOW, event))
                    if cursor % 500 == 0:  # as when they arrive over time
                        await journal.events.flush()
                parent = request.task_id if replies else None
            if replies:  # nobody replies to an answer unread
                await journal.events.flush()
                await journal.tasks.mark_all_read()

    anyio.run(fill)
    return data_dir
