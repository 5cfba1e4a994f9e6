"""What the app has put in its journal, read without following or settling anything."""

import anyio

from duale_tui.journal.journal import open_journal


def entries(data_dir):
    async def read():
        async with open_journal(data_dir) as journal:
            return await journal.tasks.newest(whole=True)

    return anyio.run(read)


def outcomes(data_dir):
    return [entry.as_json()["outcome"] for entry in entries(data_dir)]


def has_stored(data_dir, text):
    return any(text.encode() in file.read_bytes() for file in data_dir.glob("journal.db*"))
