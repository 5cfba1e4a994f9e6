"""Indexing a folder of documents."""

import random
from itertools import accumulate
from time import monotonic

import anyio

from duale_tui.library.library import open_library
from tests.benchmarks.figures import NotMeasuredError, at_most, measured
from tests.documents.readers.files import pdf, word_document
from tests.library.files import write

DOCUMENTS = 2_000
SECTIONS = 14


def library(bench):
    """Index 2,000 documents, of about 25 KB each"""
    folder, data_dir, count = bench.folder(), bench.folder(), bench.scaled(DOCUMENTS)
    _make_documents(folder, count)
    yield at_most(f"Indexing {count:,} documents", anyio.run(_seconds_to_index, folder, data_dir, count), 60, " s")
    yield measured("Reopening the index", anyio.run(_seconds_to_index, folder, data_dir, count), " s")


async def _seconds_to_index(folder, data_dir, count):
    began = monotonic()
    async with open_library(folder, data_dir=data_dir) as opened:
        await opened.refresh()
        seconds, indexed = monotonic() - began, len(opened.documents)
    if indexed != count:
        raise NotMeasuredError(f"Only {indexed:,} of {count:,} documents were indexed.")
    return seconds


def _make_documents(folder, count):
    """Write Markdown, hard-wrapped text and CSV, with one PDF and one DOCX in every hundred.

    The words are made up, and as in real text a few are common and most are rare.
    """
    rng = random.Random(1)
    words = ["".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(2, 10))) for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    lines = [" ".join(rng.choices(words, cum_weights=weights, k=11)) for _ in range(50_000)]
    for n in range(count):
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
