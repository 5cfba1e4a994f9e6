"""Index 2,000 documents (50 MB) and reopen the index: python -m tests.benchmarks.library"""

import os
import random
import sys
import time
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from duale_tui.library.library import open_library
from tests.benchmarks.figures import at_most, note
from tests.documents.readers.files import pdf, word_document
from tests.library.files import call, write

DOCUMENTS = 2_000
SECTIONS = 14
PDF_PAGES = 300
INDEX_SECONDS = 30
REOPEN_SECONDS = 1


def make_documents(folder):
    """Write Markdown, hard-wrapped text and CSV, with one PDF and one DOCX in every hundred."""
    rng = random.Random(1)
    words = ["".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(2, 10))) for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    lines = [" ".join(rng.choices(words, cum_weights=weights, k=11)) for _ in range(50_000)]
    for n in range(DOCUMENTS):
        sections = {
            f"{s}. {rng.choice(words).title()}": "\n\n".join("\n".join(rng.choices(lines, k=6)) + "." for _ in range(4))
            for s in range(1, SECTIONS + 1)
        }
        if n % 100 == 0:
            suffix, content = "pdf", pdf(*([heading, *text.split("\n")] for heading, text in sections.items()))
        elif n % 100 == 1:
            suffix, content = "docx", word_document(f"Document {n}", sections)
        elif n % 10 == 2:
            suffix, content = "csv", "\n".join(sections.values()).replace(" ", ",")
        else:
            suffix, marks = ("md", "## ") if n % 2 else ("txt", "")
            content = "\n\n".join(f"{marks}{heading}\n\n{text}" for heading, text in sections.items())
        write(folder, {f"{n // 100}/{n}.{suffix}": content})
    return " ".join(words[:3])


async def measure(label, folder, data_dir, query):
    delays = []

    async def tick():
        while True:
            before = time.perf_counter()
            await anyio.sleep(0.005)
            delays.append(time.perf_counter() - before - 0.005)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(tick)
        start, cpu = time.perf_counter(), cpu_seconds()
        async with open_library(folder, data_dir=data_dir) as library:
            await library.check()
            seconds, cpu = time.perf_counter() - start, cpu_seconds() - cpu
            await call(library, "library_search", query=query)
            search = time.perf_counter() - start - seconds
            tasks.cancel_scope.cancel()
    delays.sort()
    note(f"{label}: {seconds:.2f} s ({cpu:.2f} s of CPU). {library.summary()}")
    note(f"  search for the three commonest words: {search:.2f} s")
    note(f"  loop late by {delays[len(delays) * 99 // 100] * 1000:.0f} ms (p99), {delays[-1] * 1000:.0f} ms at most")
    return seconds


async def pdf_pages(folder):
    """Index one long PDF of full pages."""
    rng = random.Random(2)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(3_000)]
    pages = ([" ".join(rng.choices(words, k=13)) for _ in range(50)] for _ in range(PDF_PAGES))
    write(folder, {"long.pdf": pdf(*pages)})
    start, cpu = time.perf_counter(), cpu_seconds()
    async with open_library(folder, data_dir=None) as library:
        await library.refresh()
        assert library.documents
    seconds, cpu = time.perf_counter() - start, cpu_seconds() - cpu
    note(f"PDF: {PDF_PAGES / seconds:.0f} pages a second ({PDF_PAGES / cpu:.0f} a second of CPU)")


def cpu_seconds():
    """Count the reader's child process too."""
    return sum(os.times()[:4])


def main():
    with TemporaryDirectory() as scratch:
        folder, data_dir = Path(scratch, "documents"), Path(scratch, "data")
        query = make_documents(folder)
        note(f"{sum(file.stat().st_size for file in folder.glob('*/*')) / 1e6:.0f} MB of documents")
        indexing = anyio.run(measure, "Index", folder, data_dir, query)
        reopening = anyio.run(measure, "Reopen", folder, data_dir, query)
        note(f"{sum(file.stat().st_size for file in data_dir.glob('*/*')) / 1e6:.0f} MB of index")
        anyio.run(pdf_pages, Path(scratch, "pdf"))
    met = [at_most("index", indexing, INDEX_SECONDS, " s"), at_most("reopen", reopening, REOPEN_SECONDS, " s")]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
