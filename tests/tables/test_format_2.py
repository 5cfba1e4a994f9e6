from duale_tui.tables.tables import Tables
from tests.storage.format_2 import copy_data_folder, session_on


async def test_every_table_keeps_its_cells(tmp_path):
    data_dir = copy_data_folder(tmp_path)
    for _ in ("as it is converted", "from then on"):
        async with session_on(data_dir) as workspace:
            tallies = {table.name: table.tally.counts for table in await Tables(workspace).list_all()}
        assert tallies == {
            "contracts": {"answered": 2, "not found": 3, "failed": 1, "cannot be read": 2},
            "typed": {"answered": 1},
            "halted": {"stopped": 1, "not run": 7},
        }


async def test_a_converted_cell_has_its_answer_its_quotation_and_its_task(tmp_path):
    async with session_on(copy_data_folder(tmp_path)) as workspace:
        tables = Tables(workspace)
        cells = (await tables.named("contracts")).whole.cells_by_name()
        answered, silent = sorted(cells["acme.md"] + cells["globex.md"], key=lambda cell: cell.value is None)[::3]
        state = await tables.task_of(answered)
        (typed,) = (await tables.named("typed")).whole.cells_by_name().values()
    assert (answered.text, answered.quotations[0].is_plainly_found, answered.doubts) == (state.answer, True, [])
    assert (silent.text, any(cell.value is not None for cell in typed)) == (
        "Not found in the part that was read.",
        True,
    )
