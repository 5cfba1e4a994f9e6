"""Handing a table over, taking it back, scoring it and asking about it."""

import csv
import json
import zipfile
from datetime import date
from pathlib import Path

import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from duale_tui.sdk.cells import NOT_SAID
from tests.harness.chat.server import calling, saying
from tests.tables.documents import LAW, TYPED, by_name, configure, contracts, typed, write


@pytest.fixture(autouse=True)
def filled(cli):
    contracts()
    cli(*TYPED, "--output", "t.xlsx")


def sheets(name):
    book = CalamineWorkbook.from_path(name)
    return {sheet: book.get_sheet_by_name(sheet).to_python() for sheet in book.sheet_names}


def edit(changes, name="t.xlsx", to="back.xlsx", comments=()):
    """Save a workbook again, as a colleague would, with its rows in another order."""
    with xlsxwriter.Workbook(to, {"default_date_format": "dd/mm/yyyy", "strings_to_formulas": False}) as book:
        for title, (header, *rows) in sheets(name).items():
            sheet = book.add_worksheet(title)
            for y, row in enumerate([header, *reversed(rows)]):
                sheet.write_row(y, 0, [changes.get((row[0], at), value) for at, value in zip(header, row, strict=True)])
        for place in comments:
            book.worksheets()[0].write_comment(place, comments[place])
    return to


def test_the_workbook_has_real_values_with_their_evidence_and_a_link():
    header, first, *_ = sheets("t.xlsx")["Table"]
    row = dict(zip(header, first, strict=True))
    assert (row["Notice"], row["Ends"], row["Ends (checked)"]) == (30, date(2026, 3, 31), "")
    assert (row["Notice (quotation)"], row["Notice (clause)"]) == ("Thirty (30) days of notice end it.", "4 Notice")
    with zipfile.ZipFile("t.xlsx") as book:
        assert 'Target="docs\\a.md"' in book.read("xl/worksheets/_rels/sheet1.xml.rels").decode()


def test_an_untouched_export_changes_nothing(cli):
    write(d="=1+1 law governs, with `code` and **marks**.")
    for name in ("p.xlsx", "p.csv"):
        cli(*TYPED[:3], LAW, *TYPED[3:], "--output", name)
        assert cli("review", "docs", name).out == "Took 0 corrections and 0 checks.\n"


def test_changes_and_ticks_are_taken_back_once_and_shown_everywhere(cli):
    back = edit({("a.md", "Notice"): 45, ("b.md", "Ends"): "", ("c.md", "Notice (checked)"): "x"})
    assert cli("review", "docs", back).out == "Took 2 corrections and 1 check.\n"
    assert cli("review", "docs", back).out == "Took 0 corrections and 0 checks.\n"
    rows = by_name(cli(*TYPED))
    assert rows["a.md"] == ["45", "2026-03-31", "completed; Notice set by a person: the model gave 30"]
    assert rows["b.md"][1] == NOT_SAID
    cell = cli(*TYPED, "--json").lines[0]
    assert (cell["answer"], cell["model_answer"], cell["reviews"][0]["verdict"]) == (45, 30, "corrected")
    cli(*TYPED, "--output", "t.xlsx")
    header, first, *_ = sheets("t.xlsx")["Table"]
    row = dict(zip(header, first, strict=True))
    assert (row["Notice"], row["Notice (checked)"], "model gave 30" in row["Notice (remarks)"]) == (45, "✓", True)


def test_a_tick_holds_back_no_later_answer(cli):
    cli("review", "docs", edit({("a.md", "Notice (checked)"): "x"}))
    write(a=Path("docs/a.md").read_text().replace("Thirty (30)", "Ten (10)"))
    notice, _, outcome = by_name(cli(*TYPED))["a.md"]
    assert (notice, "the check is stale" in outcome, "set by a person" in outcome) == ("10", True, False)


def test_ticking_a_cell_with_no_answer_does_not_say_that_the_document_is_silent(cli):
    before = by_name(cli(*TYPED))["c.md"][0]
    cli("review", "docs", edit({("c.md", "Notice (checked)"): "x"}))
    assert by_name(cli(*TYPED))["c.md"][0] == before != NOT_SAID
    assert "has no known answer" in cli("score", "docs", "--against", "docs").err


def test_a_correction_in_days_is_not_shown_as_months(cli):
    cli("review", "docs", edit({("a.md", "Notice"): 45}))
    columns = Path(TYPED[TYPED.index("--columns") + 1])
    columns.write_text(columns.read_text().replace('unit = "days"', 'unit = "months"'))
    notice, _, outcome = by_name(cli(*TYPED))["a.md"]
    assert (notice, "when it was a number of days, a person gave 45" in outcome) == ("No value was given.", True)
    assert "it was a number of days in the export" in cli("review", "docs", "back.xlsx").out


def test_a_no_is_a_conflict_once_the_cell_has_changed_or_been_checked(cli):
    write(a=Path("docs/a.md").read_text().replace("Thirty (30)", "Ten (10)"))
    cli(*TYPED, "--output", "second.xlsx")
    ran = cli("review", "docs", edit({("a.md", "Notice (checked)"): "no"}))
    assert "a.md, Notice: it was rejected, but the table now has “10”." in ran.out
    cli("review", "docs", edit({("c.md", "Ends (checked)"): "x"}, "second.xlsx"))
    assert "has been checked since" in cli("review", "docs", edit({("c.md", "Ends (checked)"): "no"})).out


def test_a_typed_value_stays_a_correction_though_the_model_has_come_to_give_it(cli):
    text = Path("docs/a.md").read_text()
    write(a=text.replace("Thirty (30)", "Ten (10)"))
    cli(*TYPED)
    cli("review", "docs", edit({("a.md", "Notice"): 10}))
    write(a=text)
    assert by_name(cli(*TYPED))["a.md"][0] == "10"


def test_a_no_in_place_of_a_tick_is_a_flag_and_a_column_of_their_own_is_named(cli):
    header, a, *_ = csv.reader(cli(*TYPED).out.splitlines())
    with Path("back.csv").open("w") as file:
        csv.writer(file).writerows([[*header, "Notice (checked)", "Comments", "Spare"], [*a, "no", "Escalate", ""]])
    assert cli("review", "docs", "back.csv").out.splitlines() == [
        "Conflict: Comments: the export had no such column, so none of it was taken.",
        "Took 0 corrections, 0 checks and 1 flag. Left 1 conflict.",
    ]


def test_a_rewritten_quotation_is_named_but_not_one_that_was_only_wrapped_again(cli):
    changes = {
        ("a.md", "Notice"): 45,
        ("a.md", "Notice (quotation)"): "Thirty (30) days\r\nof notice end it.",
        ("a.md", "Notice (clause)"): "Amendment 2",
        ("b.md", "Notice (quotation)"): "See the side letter.",
    }
    assert cli("review", "docs", edit(changes)).out.splitlines() == [
        "Conflict: b.md, Notice (quotation): it was rewritten. Put that in the remarks to keep it.",
        "Conflict: a.md, Notice (clause): it was rewritten. Put that in the remarks to keep it.",
        "Took 1 correction and 0 checks. Left 2 conflicts.",
    ]


def test_conflicts_are_named_and_the_rest_is_taken(cli):
    cli("review", "docs", edit({("a.md", "Notice"): 45, ("b.md", "Notice"): 60}))
    cli(*TYPED, "--output", "second.xlsx")
    cli("review", "docs", edit({("a.md", "Ends"): date(2030, 1, 1), ("b.md", "Ends"): date(2030, 1, 1)}, "second.xlsx"))
    changes = {("a.md", "Ends"): date(2031, 1, 1), ("b.md", "Ends (checked)"): "✓", ("c.md", "Notice"): "soon"}
    ran = cli("review", "docs", edit(changes | {("c.md", "Ends"): "1 May 2029"}))
    assert (ran.status, ran.out.splitlines()) == (
        1,
        [
            "Conflict: c.md, Notice: “soon” is not a number of days.",
            "Conflict: b.md, Ends: it was ticked, but the table now has “2030-01-01”.",
            "Conflict: a.md, Ends: the file has “2031-01-01”, "
            "but the table has changed to “2030-01-01” since the export.",
            "Took 1 correction and 0 checks. Left 3 conflicts.",
        ],
    )
    assert [row[:2] for row in by_name(cli(*TYPED)).values()][:2] == [["45", "2030-01-01"], ["60", "2030-01-01"]]


def test_a_csv_that_a_spreadsheet_saved_in_its_own_way_is_taken_back(cli):
    header, _, _, c = csv.reader(cli(*TYPED).out.splitlines())
    saved = [
        [*header, "checked"],
        ["a.md", "31", "3/31/2026", "", ""],
        ["b.md", "120.0", "5/2/2028", "", "x"],
        [*c, ""],
    ]
    Path("back.csv").write_text("\r\n".join(map(";".join, saved)))
    assert cli("review", "docs", "back.csv").out == "Took 1 correction and 2 checks.\n"


def test_a_column_is_read_in_the_notation_that_fits_all_of_it(cli):
    cli(*TYPED)
    Path("back.csv").write_text("Checked by Kim, May\ndocument;Notice;Ends\na.md;1.200;31/03/26\nb.md;7,5;03/04/27\n")
    assert cli("review", "docs", "back.csv").out == "Took 3 corrections and 0 checks.\n"
    assert [row[:2] for row in by_name(cli(*TYPED)).values()][:2] == [["1200", "2026-03-31"], ["7.5", "2027-04-03"]]


def test_a_year_that_a_spreadsheet_shortened_is_no_correction(cli):
    write(a="It will expire on 31 March 2071.")
    cli(*TYPED)
    Path("back.csv").write_text("document,Ends\na.md,3/31/71\n")
    assert cli("review", "docs", "back.csv").out == "Took 0 corrections and 0 checks.\n"


def test_remarks_and_comments_become_notes_once(cli):
    header, first, *_ = sheets("t.xlsx")["Table"]
    remarks = first[header.index("Ends (remarks)")]
    changes = {("a.md", "Ends (remarks)"): f"{remarks} Renewed?", ("b.md", "Notice (remarks)"): "Ask Ann"}
    back = edit(changes, comments={"B2": "See the annex"})
    assert cli("review", "docs", back).out == "Took 0 corrections, 0 checks and 3 notes.\n"
    assert cli("review", "docs", back).out == "Took 0 corrections and 0 checks.\n"
    notes = {cell["document"]: review["note"] for cell in cli(*TYPED, "--json").lines for review in cell["reviews"]}
    assert notes == {"a.md": "Renewed?", "b.md": "Ask Ann", "c.md": "See the annex"}


def test_a_tick_that_was_removed_flags_its_cell(cli):
    cli("review", "docs", edit({("a.md", "Notice (checked)"): "x"}))
    cli(*TYPED, "--output", "t.xlsx")
    ran = cli("review", "docs", edit({("a.md", "Notice (checked)"): ""}))
    assert ran.out == "Took 0 corrections, 0 checks and 1 flag.\n"
    assert by_name(cli(*TYPED))["a.md"][-1] == "completed; Notice needs review: it was flagged"


def test_an_untouched_workbook_that_was_saved_as_csv_changes_nothing_after_later_exports(cli):
    with Path("saved.csv").open("w", newline="") as file:
        csv.writer(file).writerows(sheets("t.xlsx")["Table"])
    cli("review", "docs", edit({("a.md", "Notice (checked)"): "x", ("b.md", "Ends (remarks)"): "Ask Ann"}))
    cli(*TYPED, "--output", "t.xlsx")
    assert cli("review", "docs", "saved.csv").out == "Took 0 corrections and 0 checks.\n"


def test_a_cell_that_shows_an_error_is_named(cli):
    with xlsxwriter.Workbook("back.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["document", "Notice"])
        sheet.write(1, 0, "a.md")
        sheet.write_formula(1, 1, "=1/0", None, "#DIV/0!")
    assert "a.md, Notice: it holds an error" in cli("review", "docs", "back.xlsx").out
    assert "a.md, Notice: it holds an error" in cli("score", "docs", "--against", "back.xlsx").err


@pytest.mark.parametrize(
    ("sheet", "fault"),
    [
        ("document,Notice,Notice\na.md,30,60", "Several columns are headed Notice"),
        ("document,Notice\na.md,30\na,60", "another answer"),
        ("document;Notice\na.md;1.200", "could be 1.2 or 1200"),
    ],
)
def test_known_answers_that_can_be_taken_two_ways_are_refused(cli, sheet, fault):
    Path("known.csv").write_text(sheet)
    ran = cli("score", "docs", "--against", "known.csv")
    assert (ran.status, fault in ran.err) == (2, True)


def test_a_renamed_column_and_a_repeated_or_unknown_row_are_named(cli):
    cli(*TYPED, "--output", "t.csv")
    Path("t.csv").write_text("document,Days,Ends\na.md,1,2026-03-31\nb.md,1,2030-01-01\nb.md,1,2031-01-01\nz.md,1,")
    ran = cli("review", "docs", "t.csv")
    assert [line.split(": ")[1] for line in ran.out.splitlines()[:-1]] == ["Notice", "b.md", "z.md"]
    assert (ran.status, "Took 0 corrections" in ran.out) == (1, True)


@pytest.mark.parametrize("content", [b"name,value\n1,2", b"document,Notice\nz.md,1", b"PK\x03\x04 no more", b""])
@pytest.mark.parametrize("name", ["x.csv", "x.xlsx"])
def test_a_file_that_is_no_export_is_refused(cli, name, content):
    Path(name).write_bytes(content)
    assert cli("review", "docs", name).status == 2


def test_a_correction_outlasts_a_rename_a_change_and_a_new_server_and_is_marked_stale(cli, go_local):
    cli("review", "docs", edit({("a.md", "Notice"): 45}))
    Path("docs/a.md").rename("docs/z.md")
    assert "stale" not in by_name(cli(*TYPED))["z.md"][-1]
    go_local(typed(None))
    value, _, outcome = by_name(cli(*TYPED, "--name", "docs"))["z.md"]
    assert (value, "the check is stale, as it was run again" in outcome) == ("45", True)
    write(z="Other terms.")
    value, _, outcome = by_name(cli(*TYPED, "--name", "docs"))["z.md"]
    assert (value, "the check is stale, as its file has changed" in outcome) == ("45", True)


def test_a_score_against_a_sheet_grades_each_column(cli):
    Path("known.csv").write_text(
        "document,notice,Ends,Price\nA,30 days,NONE,1\nb.md,90,,1\nc.md,10,15 January 2027,1\nx,1,,1"
    )
    ran = cli("score", "docs", "--against", "known.csv", "--json")
    *differences, notice, ends, total = ran.lines
    assert [(each["document"], each["grade"]) for each in differences] == [
        ("a.md", "invented"),
        ("b.md", "wrong"),
        ("c.md", "missed"),
    ]
    assert notice == {"column": "Notice", "compared": 3, "right": 1, "wrong": 1, "missed": 1, "invented": 0}
    assert (ends["invented"], total["compared"], total["right"], ran.status) == (1, 5, 2, 0)
    assert all(words in ran.err for words in ("1 blank cell", "no row x", "no column Price"))
    statuses = [cli("score", "docs", "--against", "known.csv", "--at-least", each).status for each in (40, 41, 101)]
    assert statuses == [0, 1, 2]


def test_corrections_score_the_next_model_with_its_tokens_and_cost(cli, go_local):
    assert cli("score", "docs", "--against", "docs").status == 2
    cli("review", "docs", edit({("a.md", "Notice"): 45, ("b.md", "Notice (checked)"): "x"}))
    assert "1 of 2 cells right (50%)" in cli("score", "docs", "--against", "docs").out
    server = go_local(typed(None))
    server.rule = lambda body: typed(45) if "Thirty" in json.dumps(body) and "How many" in json.dumps(body) else None
    configure(f'[profiles.p]\nmodel = "smol"\nmodel_url = "{server.url}"\ninput_price = 1000\noutput_price = 0')
    cli(*TYPED, "--profile", "p", "--name", "next", "--yes")
    total = cli("score", "next", "--against", "docs", "--json").lines[-1]
    assert (total["compared"], total["right"], total["missed"]) == (2, 1, 1)
    assert (total["input_tokens"], total["cost"]) == (600, pytest.approx(0.6))


def test_a_task_queries_the_table_with_corrections_and_silence_as_null(cli, go_local):
    cli("review", "docs", edit({("b.md", "Ends"): date(2026, 6, 1), ("b.md", "Notice"): ""}))
    sql = "SELECT document FROM docs_table WHERE ends < '2027-01-01' AND notice IS NULL"
    server = go_local(calling("data_query", sql=sql), saying("Only b."))
    assert cli("run", "Which end before 2027 with no notice?", "--table", "docs").status == 0
    result = server.requests[-1]["messages"][-1]["content"]
    assert [name for name in ("a.md", "b.md", "c.md") if name in result] == ["b.md"]
