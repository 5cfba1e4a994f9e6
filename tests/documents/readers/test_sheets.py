import io
import re
from contextlib import contextmanager
from pathlib import Path

import pytest
import xlsxwriter

from duale_tui.documents.readers import ReadOptions, UnreadableError, open_reader
from duale_tui.documents.readers.parsers import read_file
from tests.documents.readers.files import docx, paragraph, pdf, xlsx


# LibreOffice wrote these from one workbook.
@pytest.mark.parametrize(("suffix", "fee"), [("xlsx", "-€300"), ("xls", "-€300"), ("ods", "-300 EUR")])
def test_units_errors_and_comments_are_read(suffix, fee):
    document = read_file(Path(__file__).parent / "fixtures" / f"fees.{suffix}", ReadOptions())
    assert f"| Support | 7.5% | {fee} |" in document.text
    assert "Comment on B2: Agreed & signed" in document.text
    assert document.unread[0].endswith("read as empty (F2)")


@contextmanager
def written(read, lines):
    """Yield a workbook and its sheet, and afterwards put the lines of its text in `lines`."""
    with xlsxwriter.Workbook(out := io.BytesIO(), {"in_memory": True}) as workbook:
        yield workbook, workbook.add_worksheet("S")
    document = read("a.xlsx", out.getvalue())
    lines += [line for line in document.text.split("\n")[1:] if line and "---" not in line] + list(document.unread)


@pytest.mark.parametrize(
    ("number", "code", "shown"),
    [
        (12.25, '0" kg"', "12.25 kg"),
        (-5, "#,##0.00\\ [$zł-415];[Red]\\-#,##0.00\\ [$zł-415]", "-5 zł"),
        (-5, '_("$"* #,##0_);_("$"* \\(#,##0\\);_("$"* "-"_);_(@_)', "-$5"),
        (80, '"CHF "0"/h"', "CHF 80/h"),
        (25, '0"%"', "25%"),
        (42, '"PO-"0000', "PO-0042"),
        (1234567, "000\\-00000", "012-34567"),
        (2_500_000, '"$"0.0,,"M"', "$2500000"),
        (0.5, "# ?/?", "0.5"),
        (1500, "0.00E+00", "1500"),
        (0, '"Yes";;"No"', "No"),
        (1.5, "[h]:mm", "36:00:00"),
        (9, ";;;", "9 (hidden cell)"),
    ],
)
def test_a_number_has_what_its_format_adds_and_all_its_digits(read, number, code, shown):
    with written(read, lines := []) as (workbook, sheet):
        sheet.write(0, 0, number, workbook.add_format({"num_format": code}))
    assert lines == [shown]


def test_struck_raised_hidden_and_merged_cells_are_marked(read):
    with written(read, lines := []) as (workbook, sheet):
        struck, raised = workbook.add_format({"font_strikeout": True}), workbook.add_format({"font_script": 1})
        sheet.write_row("A1", ["Region", "Fee", "Cost"])
        sheet.merge_range("A2:A4", "North", workbook.add_format())
        sheet.write_row("B2", [900, 1], struck)
        sheet.write_rich_string("B3", struck, "30", "90", raised, "2")
        sheet.write("B4", 7)
        sheet.set_row(3, options={"hidden": True})
        sheet.set_column("C:C", options={"hidden": True})
    assert lines == [
        "| Region | Fee | Cost (hidden column) |",
        "| North | ~~900~~ | ~~1~~ |",
        "| North | ~~30~~90^2 |  |",
        "| North (hidden row) | 7 |  |",
    ]


def test_a_white_cell_is_labelled_unless_a_colour_may_be_behind_it(read):
    with written(read, lines := []) as (workbook, sheet):
        white = workbook.add_format({"font_color": "white"})
        sheet.write_row("A1", ["Item", "Fee"], workbook.add_format({"font_color": "white", "bg_color": "navy"}))
        sheet.write_row("A2", ["Bolt", 900], white)
        sheet.write_rich_string("A3", "Nut is ", white, "not ", "due")
        sheet.write("B3", 7, white)
        red = workbook.add_format({"bg_color": "red"})
        sheet.conditional_format("B3", {"type": "cell", "criteria": ">", "value": 1, "format": red})
        sheet.add_table("A4:B5", {"columns": [{"header": each, "header_format": white} for each in ("Town", "Rent")]})
    assert lines == [
        "| Item | Fee |",
        "| Bolt (hidden cell) | 900 (hidden cell) |",
        "| Nut is due | 7 |",
        "| Town | Rent |",
        "its hidden text was left out",
    ]


STYLED_2003 = """<?xml version="1.0"?>
<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet" xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet">
<Styles><Style ss:ID="Default"/>
<Style ss:ID="white"><Font ss:Color="#FFFFFF"/></Style>
<Style ss:ID="head" ss:Parent="white"><Interior ss:Color="#003366" ss:Pattern="Solid"/></Style>
<Style ss:ID="old"><Font ss:StrikeThrough="1"/></Style>
<Style ss:ID="share"><NumberFormat ss:Format="Percent"/></Style></Styles>
<Worksheet ss:Name="S"><Table><Column ss:Index="3" ss:Hidden="1"/>
<Row ss:StyleID="head"><Cell><Data ss:Type="String">Item</Data></Cell><Cell><Data ss:Type="String">Fee</Data></Cell>
<Cell><Data ss:Type="String">Cost</Data></Cell></Row>
<Row><Cell ss:StyleID="old"><Data ss:Type="String">Bolt</Data></Cell>
<Cell ss:StyleID="share"><Data ss:Type="Number">0.075</Data></Cell></Row>
<Row><Cell><ss:Data ss:Type="String" xmlns="http://www.w3.org/TR/REC-html40"><S>30</S><Font>90 days</Font></ss:Data>
<Comment><ss:Data>Agreed</ss:Data></Comment></Cell>
<Cell ss:StyleID="white"><Data ss:Type="Number">900</Data></Cell><Cell><Data ss:Type="Error">#N/A</Data></Cell></Row>
</Table></Worksheet></Workbook>"""


def test_the_xml_of_excel_2003_is_read_with_its_styles(read):
    document = read("a.xls", STYLED_2003)
    assert [line for line in document.text.split("\n")[1:] if line and "---" not in line] == [
        "| Item | Fee | Cost (hidden column) |",
        "| ~~Bolt~~ | 7.5% |  |",
        "| ~~30~~90 days | 900 (hidden cell) |  |",
        "Comment on A3: Agreed",
    ]
    assert document.unread[0].endswith("read as empty (C3)")


def test_a_formula_that_was_never_calculated_is_not_read_as_zero(read):
    with written(read, lines := []) as (_, sheet):
        sheet.write_row("A1", [2, 3, "=A1*B1"])
    assert lines == [
        "| 2 | 3 |  |",
        "in sheet S, cells with an error or an uncalculated formula are read as empty (C1)",
    ]


def test_a_stray_cell_in_the_far_corner_does_not_make_a_sheet_too_large(read):
    with written(read, lines := []) as (workbook, sheet):
        sheet.write_row("B2", ["a", "b"])
        sheet.write("XFD1048576", 0.5, workbook.add_format({"num_format": "0%"}))
    assert lines == ["| a | b |  |", "50%"]


def test_blank_rows_part_two_tables_but_not_a_table_from_its_header(read):
    rows = [["Item", "Fee"], [], ["Bolt", 5], [], ["Nut", 2], [], ["Town", 2024], ["Leeds", 9]]
    tables = read("a.xlsx", xlsx(S=rows)).text.split("\n\n")[1:]
    assert [table.count("\n") for table in tables] == [3, 2]


XML_2003 = """<?xml version="1.0"?><Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet">
<Worksheet Name="S"><Table>
<Row><Cell><Data Type="String">Bolt</Data></Cell><Cell Index="2"><Data Type="Number">5</Data></Cell></Row>
</Table></Worksheet></Workbook>"""
MISNAMED = {
    "page.xls": "<html><table><tr><td><table><tr><td>Bolt<td>5</table></table>",
    "wide.xls": "<table><tr><td>Bolt<td>5</table>".encode("utf-16"),
    "tabs.xls": "Bolt\t5",
    "xml.xls": XML_2003,
    "book.xml": XML_2003,
    "new.xls": xlsx(S=[["Bolt", 5]]),
    "book.csv": xlsx(S=[["Bolt", 5]]),
    "page.doc": "<html><p>Bolt 5",
    "archive.doc": "MIME-Version: 1.0\nContent-Type: text/html\n\n<p>Bolt 5",
    "rich.docx": r"{\rtf1 Bolt 5}",
    "printed.txt": pdf(["Bolt 5"]),
    "word.pdf": docx(paragraph("Bolt 5")),
}


@pytest.mark.parametrize("name", MISNAMED)
def test_a_file_is_read_as_what_it_is_whatever_its_suffix(read, name):
    assert re.search(r"Bolt( \| |\s)5", read(name, MISNAMED[name]).text)


async def test_a_workbook_named_as_text_goes_to_the_child_process(tmp_path):
    (tmp_path / "a.csv").write_bytes(MISNAMED["book.csv"])
    async with open_reader(ReadOptions()) as reader:
        assert "| Bolt | 5 |" in (await reader.read(tmp_path / "a.csv")).text


def test_a_login_page_saved_as_a_pdf_is_called_what_it_is(read):
    with pytest.raises(UnreadableError, match="web page"):
        read("a.pdf", "<!DOCTYPE html><p>Sign in")
