"""What the app has put in its journal, read without following or settling anything."""

import anyio

from duale_tui.journal.journal import open_journal


def outcomes(data_dir):
    return [entry.as_json()["outcome"] for entry in _read(data_dir, lambda journal: journal.newest(whole=True))]


def preferences(data_dir):
    return _read(data_dir, lambda journal: journal.preferences())


def _read(data_dir, query):
    async def read():
        async with open_journal(data_dir) as journal:
            return await query(journal)

    return anyio.run(read)
