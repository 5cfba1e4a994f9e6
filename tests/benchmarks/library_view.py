"""The Library view, on 2,000 documents and a long one."""

from itertools import count

from tests.benchmarks import corpus
from tests.benchmarks.bench import CLEAR_LINE, ENTER, ESCAPE, FIRST_FRAME, PAGE_DOWN
from tests.benchmarks.figures import at_most, note, spread
from tests.benchmarks.library import DOCUMENTS, make_documents
from tests.benchmarks.terminal import COLUMNS, ROWS
from tests.benchmarks.typist import turn_pages, type_for

LIBRARY = "\x02"
LONG_DOCUMENT = 4_000_000
PAGES = 50


def library_view(bench):
    """2,000 documents and one of 4 MB: keys while they are indexed, then opening the view, searching and reading"""
    folder = bench.folder()
    commonest = make_documents(folder)
    (folder / "handbook.md").write_text(corpus.numbered(corpus.parts("mixed", 0), LONG_DOCUMENT, "at", count()))
    listed = f"{DOCUMENTS + 1:,} documents"
    with bench.app(env={"DUALE_TUI_LIBRARY": str(folder)}) as terminal:

        def timed(pressed_at, *phrases):
            wait = (terminal.wait_for(*phrases) - pressed_at) * 1000
            terminal.pause(0.7)
            return wait

        terminal.wait_for(*FIRST_FRAME)
        typing = type_for(terminal, min(bench.seconds, 15))
        typing.show("in the composer, while indexing")
        terminal.press(CLEAR_LINE)
        terminal.resize(COLUMNS - 1, ROWS)  # indexing may have ended already, so have the header painted again
        terminal.wait_for(listed)
        terminal.resize(COLUMNS, ROWS)
        terminal.pause(2)
        opening = timed(terminal.press(LIBRARY), listed, "0/0.pdf")
        searches = []
        for query in (commonest, "supplier audit", "at00007"):
            searches.append(timed(terminal.paste(query), "best first"))
            timed(terminal.press(CLEAR_LINE), "Documents")
        reading = timed(terminal.paste("handbook"), "at00000")
        terminal.press(ENTER)
        paging = turn_pages(terminal, PAGE_DOWN, ["at"], PAGES)
        terminal.press(ESCAPE)
        note(f"search: {spread(searches)}")
        note(f"in the long document: {paging}; RSS {terminal.megabytes():.0f} MB")
    yield at_most("key p99 while indexing", typing.p99, 50, " ms")
    yield at_most("opening the view", opening, 300, " ms")
    yield at_most("slowest search", max(searches), 300, " ms")
    yield at_most("finding and opening the long document", reading, 1_000, " ms")
    yield at_most("slowest page", max(paging.waits), 100, " ms")
