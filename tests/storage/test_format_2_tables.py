from collections import Counter

from duale_tui.tables.tables import Tables
from tests.storage.format_2 import copy_data_folder, session_on


async def test_every_table_keeps_its_cells(tmp_path):
    async with session_on(copy_data_folder(tmp_path)) as workspace:
        tables = Tables(workspace)
        await tables.reopen()
        statuses = {}
        for table in tables.listed:
            await tables.load(table)
            keys = [(path, question) for path in table.rows for question in table.summary.definition.questions]
            statuses[table.name] = Counter(table.cell(key).status for key in keys)
    assert statuses == {
        "contracts": {"answered": 2, "not said": 3, "failed": 1, "cannot be read": 2},
        "typed": {"answered": 1},
        "halted": {"stopped": 1, "not run": 7},
    }
