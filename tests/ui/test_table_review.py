"""An analyst's work in the grid, on the real harness with a model that answers by what it is sent."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from python_calamine import CalamineWorkbook

from duale_tui.config.loading import load_settings
from duale_tui.connect import open_session
from duale_tui.sdk.errors import UsageError
from duale_tui.tables.columns import read_columns
from duale_tui.testing import FakeClock
from duale_tui.ui.app import DualeApp
from duale_tui.ui.tables.dialogs import column_from, type_as_text
from tests.clocks import START, eventually
from tests.harness.chat.server import model_server, saying
from tests.tables.documents import configure, contracts, typed, write
from tests.ui.driving import User

pytestmark = pytest.mark.anyio

ANSWERS = {
    ("Thirty", "How many"): typed(30, "Thirty (30) days of notice end it."),
    ("Thirty", "When does"): typed("2026-03-31", "It will expire on 31 March 2026."),
    ("120 days", "How many"): typed(120, "with 120 days of notice"),
    ("120 days", "When does"): typed("2029-05-02", "It runs until May 2, 2029."),
    ("This lease", "When does"): typed("2027-01-15", "will expire on 2027-01-15"),
    ("Ten (10)", "How many"): typed(10, "Ten (10) days of notice"),
    ("Ten (10)", "When does"): typed("2026-03-31", "It will expire on 31 March 2026."),
}


def by_document_and_question(body):
    sent = json.dumps(body["messages"])
    if body["model"] == "rival":
        return typed(30, "Thirty (30) days") if "How many" in sent else typed(None)
    return next((reply for words, reply in ANSWERS.items() if all(each in sent for each in words)), None)


@pytest.fixture
def analyst(tmp_path, monkeypatch):
    """Open the app, and make the table from its dialog unless it is there already."""
    monkeypatch.chdir(tmp_path)
    contracts()

    @asynccontextmanager
    async def opened(size=(120, 36), before_starting=None):
        async with model_server(typed(None)) as server:
            server.rule = by_document_and_question
            configure(
                "".join(f'[profiles.{n}]\nmodel = "{n}"\nmodel_url = "{server.url}"\n' for n in ("smol", "rival"))
            )
            settings = load_settings({"data_dir": str(tmp_path / "data"), "profile": "smol"})
            async with open_session(settings, clock=FakeClock(START)) as workspace:
                app = DualeApp(workspace, settings, {})
                async with app.run_test(size=size, notifications=True) as pilot:
                    await eventually(lambda: not app.workers and app.main._backend)
                    user = User(pilot, server)
                    await user.command("make a table")
                    await user.sees("Questions, one a column")
                    await user.press("up", *"docs", *["down"] * 4, *"terms.toml", "enter")
                    await user.sees("number in days")
                    if before_starting:
                        await before_starting(user)
                    await user.press("enter")
                    await user.sees("6 of 6 cells completed", "1 to review", without=["Running"])
                    app.clear_notifications()
                    yield user

    return opened


def names(user):
    return "".join(name[0] for name in user.app.screen.view.shown.names.values())


@pytest.mark.parametrize("text", ["prose", "text", "yes/no", "date", "number in per cent", "choice of A, a; B", "list"])
def test_a_type_is_typed_as_it_is_shown(text):
    assert type_as_text(column_from("Q?", "", text)) == text


@pytest.mark.parametrize("text", ["money", "date in May", "choice of one"])
def test_a_type_that_is_none_is_refused(text):
    with pytest.raises(UsageError):
        column_from("Q?", "", text)


async def test_the_dialog_loads_saved_columns(analyst, picture):
    async with analyst((100, 30), before_starting=picture) as user:
        await user.sees("Notice (days)", "Ends")


async def test_a_review_starts_at_the_doubtful_cell_beside_its_document(analyst, picture):
    async with analyst() as user:
        await user.sees("! 2029-05-02", "– Does not say")
        await user.press("r")
        await user.sees("b.md · Ends", "a quotation was not found", "It will expire on May 2, 2028.")
        await user.press("c", *"soon", "enter")
        await user.sees("“soon” is not a date")
        await user.press("ctrl+u", *"2 May 2028", "enter")
        await user.sees("✎ 2028-05-02", "c.md · Notice", without=["to review"])
        await user.press("space", "x", "n", *"Ask Ann", "enter")
        await user.sees("☑ Does not say", "⚑ 2027-01-15", "Note: Ask Ann", "▌ This lease")
        await picture(user)
        await user.press("u", "u")
        await user.sees("c.md · Ends", without=["⚑", "Ask Ann"])
        await user.press("escape", "k")
        await user.sees("The model gave: 2029-05-02", without=["It will expire on May"])


async def test_a_quotation_that_is_not_there_opens_the_nearest_passage(analyst):
    filler = "".join(f"# {number} Other\n\nNothing of note stands here.\n\n" for number in range(10, 60))
    write(b=filler + Path("docs/b.md").read_text())
    async with analyst() as user:
        await user.press("r")
        await user.sees("This passage is", "It will expire on May 2, 2028.")


async def test_a_typed_cells_pane_shows_its_value_and_quotation(analyst):
    async with analyst() as user:
        await user.press("enter")
        await user.sees("Executors", "Thirty (30) days of notice end it.", without=["quotations", "\\"])


async def test_a_correction_outside_a_review_leaves_the_cursor_on_its_cell(analyst):
    async with analyst() as user:
        await user.press("c", "ctrl+u", *"45", "enter")
        await user.sees("a.md · Notice", "The model gave: 30")


async def test_a_table_is_pointed_at_its_moved_folder(analyst):
    async with analyst() as user:
        await user.press("space", "escape")
        Path("docs").rename("moved")
        Path("other").mkdir()
        Path("other/x.md").write_text("Something else.")
        asked = len(user.backend.requests)
        await user.press("ctrl+l", "enter")
        await user.sees("If the folder has moved")
        await user.press("U")
        await user.sees("Where are they now?")
        await user.press(*"other", "enter")
        await user.sees("It holds none")
        await user.press("ctrl+u", *"moved", "enter")
        await user.sees("☑ 30", "1 to review", without=["Gone", "Where are"])
        assert (names(user), len(user.backend.requests)) == ("abc", asked)


async def test_values_sort_and_filter_by_their_type(analyst):
    async with analyst() as user:
        await user.press("S", "S")
        assert names(user) == "bac"
        await user.press("l", "f", *"< 2028", "enter")
        await user.sees("2 of 3 documents · Ends < 2028")
        await user.press("h", "f", "-", "enter")
        await user.sees("1 of 3 documents")
        assert names(user) == "c"
        await user.press("escape")
        await user.sees(without=["of 3 documents"])


async def test_opening_names_the_files_that_changed_and_one_key_updates(analyst):
    async with analyst() as user:
        await user.press("space", "escape")
        write(a=Path("docs/a.md").read_text().replace("Thirty (30)", "Ten (10)"), d="A new one.")
        Path("docs/b.md").rename("docs/z.md")
        Path("docs/c.md").unlink()
        await user.press("ctrl+l", "enter")
        await user.sees("New: d.md. Changed: a.md. Renamed: z.md. Gone: c.md.", "! 30", "! 2026-03-31")
        await user.press("U")
        await user.sees("8 of 8 cells completed", "1 answer changed")
        await user.press("g", "h")
        await user.sees("the check is stale", "! 10", without=["! 30"])
        await user.press("j", "delete", "right", "right", "enter")
        await user.sees("6 of 6 cells completed", without=["c.md"])
        await user.press("delete", "right", "right", "enter")
        await user.sees("4 of 4 cells completed", without=["d.md"])
        await user.press("U")
        await user.sees("No cell needs a new Task")


async def test_a_mistyped_type_gets_the_cursor(analyst):
    async with analyst() as user:
        await user.press("a", *"Is it risky?", "tab", "tab", *"boolean", "shift+tab", "shift+tab", "enter")
        await user.sees("“boolean” is not a type")
        assert user.app.focused.value == "boolean"


async def test_a_filtered_workbook_says_so(analyst):
    async with analyst() as user:
        await user.press("f", *">100", "enter")
        await user.sees("1 of 3 documents")
        await user.press("e", "enter")
        await eventually(Path("docs.xlsx").exists)
    about = CalamineWorkbook.from_path("docs.xlsx").get_sheet_by_name("About").to_python()
    assert ["Documents", "Only 1 of the table's 3"] in about


async def test_columns_are_added_changed_and_saved_for_the_next_folder(analyst):
    async with analyst() as user:
        await user.press("a", *"Is it risky?", "tab", *"Risk", "tab", *"choice of Low, High", "enter")
        await user.sees("9 of 9 cells completed")
        await user.press("C", "tab", *"Warning", "enter")
        await user.sees("Warning (days)", "9 of 9 cells completed")
        await user.press("e", *"docs/next.toml", "enter")
        await user.sees("Exported to")
        saved = read_columns(Path("docs/next.toml")).columns
        assert [(each.name, each.choices) for each in saved] == [
            ("Warning", ()),
            ("Ends", ()),
            ("Risk", ("Low", "High")),
        ]
        await user.press("U")
        await user.sees("No cell needs a new Task")


async def test_an_export_is_taken_back(analyst):
    async with analyst() as user:
        await user.press("e", *"t.csv", "enter")
        await user.sees("Exported to")
        Path("t.csv").write_text(Path("t.csv").read_text().replace(",120,", ",90,"))
        await user.press("i", *"t.csv", "enter")
        await user.sees("Took 1 correction", "✎ 90")


async def test_taking_back_lists_each_conflict(analyst, picture):
    async with analyst() as user:
        await user.press("e", *"t.csv", "enter")
        await user.sees("Exported to")
        user.app.clear_notifications()
        Path("t.csv").write_text(Path("t.csv").read_text().replace(",120,", ",soon,"))
        await user.press("i", *"t.csv", "enter")
        await user.sees("Left 1 conflict", "soon", without=["Exported to"])
        await picture(user)


async def test_one_action_runs_another_profile_and_scores_it(analyst, picture):
    async with analyst() as user:
        await user.press("m")
        await user.sees("Check or correct some cells first")
        await user.press("l", "space", "g", "h", "space", "=", "enter")
        await user.sees("2 of 2 cells right (100%)")
        await user.press("escape", "m")
        await user.sees("Run and score this table on", "rival")
        await user.press("down", "enter")
        await user.sees("Score of docs on rival", "1 of 2 cells right (50%)", "a.md, Ends: missed")
        user.app.clear_notifications()
        await user.sees(without=["Check or correct", "table docs on"])
        await picture(user)


async def test_a_question_about_the_table_opens_as_a_task(analyst):
    async with analyst() as user:
        user.backend.rule, user.backend.replies[:] = lambda _: None, [saying("Only the first.")]
        await user.press("A", *"Which end soon?", "enter")
        await user.sees("Which end soon?", "Only the first.", without=["Table docs"])
        assert "docs_table.csv" in json.dumps(user.backend.requests[-1])
