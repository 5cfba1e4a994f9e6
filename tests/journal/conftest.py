import pytest

from duale_tui.journal.journal import open_journal


@pytest.fixture
async def journal(tmp_path):
    async with open_journal(tmp_path) as journal:
        yield journal
