"""What a cell says: its typed value, its silence and its doubts."""

import json
from datetime import date
from pathlib import Path

import pytest
from python_calamine import CalamineWorkbook

from duale_tui.sdk.cells import NO_PASSAGE, NOT_SAID, UNFINISHED
from duale_tui.sdk.events import Quotation, Source
from duale_tui.tables.cell import NOT_SAID_REMOTELY, Cell
from duale_tui.tables.columns import Column
from duale_tui.tables.model import Asked, Attempt, CellStatus, Reading, Result, Row, RowFile, Slot
from duale_tui.tables.table import row_outcome
from tests.harness.chat.server import refusing, saying
from tests.tables.documents import LAW, TYPED, by_name, contracts, rows, task_count, typed, write

CLAUSE = "Either party may end this agreement with 90 days of written notice, unless the other objects."


@pytest.fixture
def one_column():
    write(a=f"# 9 Ending\n\n{CLAUSE}")
    Path("terms.toml").write_text(
        'rules = "We are the buyer."\n[[column]]\nname = "N"\nquestion = "Notice?"\ntype = "number"'
    )


def test_typed_columns_give_short_values(cli):
    contracts()
    assert rows(cli(*TYPED)) == [
        ["document", "Notice", "Ends", "outcome"],
        ["a.md", "30", "2026-03-31", "completed"],
        ["b.md", "120", "2028-05-02", "completed"],
        ["c.md", NO_PASSAGE, "2027-01-15", "completed"],
    ]


def test_a_typed_cell_is_sent_the_rules_and_has_its_clause_and_coverage(cli, go_local, one_column):
    server = go_local(typed(90, "90 days of written notice"))
    (cell,) = cli(*TYPED, "--json").lines
    assert (cell["column"], cell["answer"], cell["doubts"], cell["read"]) == ("N", 90, [], 1)
    assert cell["quotations"] == [
        {"text": "90 days of written notice", "found": True, "place": "9 Ending", "mark": "found"}
    ]
    assert "We are the buyer." in json.dumps(server.requests[-1])


@pytest.mark.parametrize(
    ("reply", "shown", "doubt"),
    [
        (typed(60, "with 60 days of notice by post"), "60", "a quotation was not found"),
        (typed(90, "Either party may end … with 90 days of written notice"), "90", "a quotation has words left out"),
        (typed(90), "90", "its value has no quotation"),
        (typed(None, "90 days of written notice"), "No value was given.", "it has a quotation but no value"),
    ],
)
def test_a_doubtful_cell_says_why_and_still_exits_with_0(cli, go_local, one_column, reply, shown, doubt):
    go_local(reply)
    ran = cli(*TYPED)
    assert (ran.status, by_name(ran)["a.md"]) == (0, [shown, f"completed; needs review: {doubt}"])
    assert "1 to review" in ran.err


def test_a_value_of_the_wrong_type_is_repaired_or_fails(cli, go_local, one_column):
    server = go_local(typed("ninety", CLAUSE), typed(90, CLAUSE))
    assert by_name(cli(*TYPED))["a.md"] == ["90", "completed"]
    Path("terms.toml").write_text('[[column]]\nname = "N"\nquestion = "When?"\ntype = "date"')
    server.replies[:] = [typed("2027-02-30", CLAUSE)]
    assert by_name(cli(*TYPED))["a.md"] == ["", "failed: “2027-02-30” is not a date such as 2027-03-31."]
    server.replies[:] = [typed(7, CLAUSE)]
    outcome = by_name(cli(*TYPED, "--retry"))["a.md"][-1]
    assert outcome == "failed: The model did not answer with a date such as 2027-03-31 and its quotations."


def test_only_the_column_whose_question_changed_is_asked_again(cli, data_dir):
    contracts()
    cli(*TYPED)
    file = Path("terms.toml")
    file.write_text(file.read_text().replace('"Ends"', '"Expiry"').replace("How many days", "What days"))
    assert (rows(cli(*TYPED))[0], task_count(data_dir)) == (["document", "Notice", "Expiry", "outcome"], 6 + 3)
    file.write_text('rules = "Be brief."\n' + file.read_text())
    assert (cli(*TYPED).status, task_count(data_dir)) == (0, 9 + 6)


def test_a_schemas_dates_and_booleans_reach_a_workbook_as_such(cli, go_local):
    go_local(saying('{"ends": "2027-03-31", "capped": false}'))
    write(a="Text.")
    ends = {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]}
    Path("s.json").write_text(
        json.dumps({"type": "object", "properties": {"ends": ends, "capped": {"type": "boolean"}}})
    )
    command = "table", "Terms", "--each", "docs", "--schema", "s.json"
    assert by_name(cli(*command))["a.md"] == ["2027-03-31", "false", "completed"]
    cli(*command, "--output", "t.xlsx")
    row = dict(zip(*CalamineWorkbook.from_path("t.xlsx").get_sheet_by_index(0).to_python(), strict=True))
    assert (row["ends"], row["capped"]) == (date(2027, 3, 31), False)


def test_an_answer_that_has_a_quotation_is_never_replaced_by_none(cli, go_local):
    answer = 'Clause 9 says "90 days of written notice".\n\nNONE'
    go_local(saying(answer))
    write(a=CLAUSE)
    assert by_name(cli("table", LAW, "--each", "docs"))["a.md"] == [answer, "completed"]


@pytest.mark.parametrize("answer", ["NONE. It names no law.", "Dazu steht nichts.", "None of the parties may assign."])
def test_a_prose_answer_that_quotes_nothing_is_shown_whole_and_needs_review(cli, go_local, answer):
    go_local(saying(answer))
    write(a=CLAUSE)
    shown = by_name(cli("table", LAW, "--each", "docs"))["a.md"]
    assert shown == [answer, "completed; needs review: its answer has no quotation"]


def test_a_word_or_two_is_no_evidence_for_a_value(cli, go_local):
    go_local(typed(7, "of"))
    write(a="The law of France.")
    Path("c.toml").write_text('[[column]]\nquestion = "How many?"\ntype = "number"')
    shown = by_name(cli("table", "--columns", "c.toml", "--each", "docs"))["a.md"]
    assert shown == ["7", "completed; needs review: its quotation is too short to show anything"]


def test_silence_is_not_claimed_of_a_document_that_was_not_read(cli, go_local, monkeypatch):
    go_local(saying("NONE"))
    monkeypatch.setenv("DUALE_TUI_SEARCH_FIRST", "false")
    write(a=CLAUSE)
    (cell,) = cli("table", LAW, "--each", "docs", "--json").lines
    assert (cell["not_said"], cell["not_found"], cell["doubts"]) == (False, True, ["not all of its file was read"])


def test_on_duale_ai_silence_is_the_services_word_and_quotations_are_checked_here(cli, go_live):
    go_live()
    contracts()
    cells = {(cell["document"], cell["column"]): cell for cell in cli(*TYPED, "--yes", "--json").lines}
    assert {cell["status"] for cell in cells.values()} == {"completed"}
    assert all(each["found"] for cell in cells.values() for each in cell["quotations"])
    assert {cell["read"] for cell in cells.values()} == {None}


@pytest.mark.parametrize(
    ("reading", "share", "unread", "text", "doubts"),
    [
        (Reading.WHOLE, 1, (), NOT_SAID, []),
        (Reading.PART, 0.409, (), "Not found in the 40% that was read.", ["not all of its file was read"]),
        (
            Reading.WHOLE,
            1,
            ("page 3",),
            "Not found in the part that was read.",
            ["part of its file could not be read (page 3)"],
        ),
        (Reading.WORD_MATCH, None, (), NO_PASSAGE, []),
        (Reading.REMOTE, None, (), NOT_SAID_REMOTELY, []),
    ],
)
def test_a_cell_with_no_answer_claims_no_more_than_was_read(reading, share, unread, text, doubts):
    result = Result(status=CellStatus.ANSWERED, reading=reading, share_read=share)
    attempt = Attempt("task", Asked(digests=("d",), unread=unread), result)
    cell = Cell(Row("/a", (RowFile("/a", digest="d"),)), Column.asking(LAW), Slot(attempt))
    assert (cell.text, cell.doubts) == (text, doubts)


@pytest.mark.parametrize(
    ("notes", "doubt"), [((), ""), ((UNFINISHED,), "needs review: time ran out before its last answer; ")]
)
def test_an_answer_from_part_of_a_file_says_so_in_the_outcome(notes, doubt):
    source = Source(document="a", start=0, end=9, version="1")
    quotations = (Quotation(text="French law governs", source=source),)
    result = Result(status=CellStatus.ANSWERED, value="French", quotations=quotations, share_read=0.12, notes=notes)
    attempt = Attempt("task", Asked(digests=("d",)), result)
    cell = Cell(Row("/a", (RowFile("/a", digest="d"),)), Column.asking(LAW), Slot(attempt))
    assert row_outcome([cell]) == f"completed; {doubt}answered from the 12% that was read"


def test_a_table_says_why_it_waits(cli, go_local, monkeypatch):
    monkeypatch.setattr("duale_tui.cli.table.LOG_SECONDS", 0)
    go_local(refusing(429, "Slow down", {"Retry-After": "1"}), saying("Yes"))
    write(a=CLAUSE)
    ran = cli("table", LAW, "--each", "docs")
    assert (ran.status, "Waiting: " in ran.err) == (0, True)


def test_a_typed_cells_own_task_has_the_marks_of_its_quotations(cli, go_local, one_column):
    go_local(typed(90, "90 days", "with ... written notice", "ninety days of notice"))
    (cell,) = cli(*TYPED, "--json").lines
    (task,) = json.loads(cli("export", cell["task_id"], "--format", "json").out)["tasks"]
    marks = [(bool(each["found_in"]), each.get("left_out") or "") for each in task["quotations"]]
    assert marks == [(True, ""), (True, "90 days of"), (False, "")]
