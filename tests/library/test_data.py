import datetime as dt

import pytest

from duale_tui.documents.readers import UnreadableError
from duale_tui.library.data import query as data
from duale_tui.library.data.layout import tables_of
from duale_tui.library.data.model import Conventions, QueryError
from tests.documents.readers.files import xlsx


@pytest.fixture
def table(tmp_path):
    def table(text, **conventions):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return tables_of(tmp_path / "a.csv", Conventions("cp1252", **conventions))[0]

    return table


def cells(table):
    return {column.name: list(column.cells) for column in table.columns}


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["1.234,50", "-2,5", "7"], "REAL", [1234.5, -2.5, 7]),
        (["$1,234.50", "($20.00)", "n/a"], "REAL", [1234.5, -20, None]),
        (["1 234", "1'000'000", "12,34,567"], "INTEGER", [1234, 1_000_000, 1_234_567]),
        (["0.125", "1.234"], "REAL", [0.125, 1.234]),
        (["12%", "7.5%"], "REAL", [12, 7.5]),
        (["31/01/2024", "01/02/2024"], "DATE", ["2024-01-31", "2024-02-01"]),
        (["1/31/2024 1:05 PM", ""], "DATETIME", ["2024-01-31 13:05:00", None]),
        (["01.02.2024", "3 Mar 2024"], "DATE", ["2024-02-01", "2024-03-03"]),
    ],
)
def test_a_column_with_one_reading_is_converted(table, values, kind, expected):
    column = table("name;value\n" + "".join(f"x;{value}\n" for value in values)).columns[1]
    assert (column.type, list(column.cells)) == (kind, expected)


@pytest.mark.parametrize(
    ("values", "note"),
    [
        (["1.234", "5.678"], "1.234 may be 1.234 or 1234"),
        (["1,5", "2.5"], "mixes decimal points and commas"),
        (["5 kg", "5 lb"], "units differ"),
        (["5%", "0.05"], "units differ"),
        (["1", "2", "about 3"], "'about 3' is not a number"),
        (["01/02/2024"], "day or month first"),
        (["01234", "90210"], ""),
        (["+4930123456", "12E3", "1" * 20], ""),
    ],
)
def test_a_column_that_could_be_misread_stays_text_and_says_why(table, values, note):
    column = table("name;value\n" + "".join(f"x;{value}\n" for value in values)).columns[1]
    assert (column.type, list(column.cells)) == ("TEXT", values)
    assert note in column.note


def test_another_column_or_the_caller_settles_what_is_ambiguous(table):
    assert cells(table("a;b\n1.234;2,5\n"))["a"] == [1234]
    assert cells(table("a;b\n1.234;2.5\n"))["a"] == ["1.234"]
    settled = table("a;b\n1.234;01/02/2024\n", decimal_mark=".", date_order="mdy")
    assert cells(settled) == {"a": [1.234], "b": ["2024-01-02"]}


def test_titles_totals_and_footnotes_are_left_out_and_named(table):
    found = table("Sales, 2024;;\nExported:;today;\n\nitem;qty;qty\nbolt;2;\n\nnut;3;1\nTotal;5;1\n\nSource: us\n")
    assert cells(found) == {"item": ["bolt", "nut"], "qty": [2, 3], "qty_3": [None, 1]}
    assert found.notes == [
        "Left out above the header: row 1 (Sales, 2024), row 2 (Exported: today).",
        "Left out below the table: row 8 (Total 5 1), row 10 (Source: us).",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("price\n1,5\n2,5\n", {"price": [1.5, 2.5]}),
        ("bolt,5\nnut,7\n", {"column_1": ["bolt", "nut"], "column_2": [5, 7]}),
        ("item,2023\nnut,7\n", {"item": ["nut"], "2023": [7]}),
        (",qty\n0,7\n1,8\n", {"column_1": [0, 1], "qty": [7, 8]}),
        ("a,b,c\nx,,\n\ny,p,q\n", {"a": ["x", "y"], "b": [None, "p"], "c": [None, "q"]}),
        ("a,b\nx,y\n\np,q\n", {"a": ["x", "p"], "b": ["y", "q"]}),
        ("sep=|\na|b\n1|2\n", {"a": [1], "b": [2]}),
    ],
)
def test_the_header_and_the_delimiter_are_found(table, text, expected):
    assert cells(table(text)) == expected


@pytest.mark.parametrize(
    "text", ["a,b\nx,5\ny,1,200\nz,6\n", 'a,b\nx,5\n"y,6\nz,7\n', "a,b\n\ny,1,200\nz,2,300\nx,3,400\n"]
)
def test_a_row_whose_values_would_shift_is_refused_by_its_line(table, text):
    with pytest.raises(UnreadableError, match="line 3"):
        table(text)


@pytest.fixture
def query(tmp_path):
    files = {"Sales 2024.csv": tmp_path / "a.csv", "shop/book.xlsx": tmp_path / "b.xlsx"}
    files["Sales 2024.csv"].write_text("item;Unit Price;weight\nbolt;0,1;1,5\nbolt;0,2;2.5\n")
    files["shop/book.xlsx"].write_bytes(xlsx(Items=[["item", "since"], ["bolt", dt.date(2024, 3, 1)]], Old=[["a"]]))
    return lambda sql: data.query(files, sql, Conventions("cp1252"))


async def test_no_statement_lists_the_tables_and_a_statement_joins_them(query):
    assert {table["table"]: table["columns"] for table in (await query(""))["tables"]} == {
        "sales_2024": {"item": "TEXT", "Unit Price": "REAL", "weight": "TEXT"},
        "book_items": {"item": "TEXT", "since": "DATE"},
        "book_old": {"a": "TEXT"},
    }
    assert await query('SELECT since, sum("Unit Price") AS paid FROM sales_2024 JOIN book_items USING (item);') == {
        "columns": [{"name": "since", "type": "DATE"}, {"name": "paid", "type": "REAL"}],
        "rows": [["2024-03-01", 0.3]],
        "notes": [],
    }


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT sum(weight) FROM sales_2024", "Text cannot be added up.*mixes decimal points and commas"),
        (
            'SELECT max("Prize") FROM sales_2024',
            r"column: Prize.*sales_2024 \(item, Unit Price, weight\), book",
        ),
        ("DELETE FROM sales_2024", "Only a SELECT"),
        ("ATTACH '{folder}/new.db' AS other", "Only a SELECT"),
        ("VACUUM INTO '{folder}/new.db'", "Only a SELECT"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("SELECT zeroblob(1e9)", "too big"),
    ],
)
async def test_a_statement_that_would_mislead_or_reach_out_is_refused(query, tmp_path, sql, message):
    with pytest.raises(QueryError, match=message):
        await query(sql.format(folder=tmp_path))
    assert not (tmp_path / "new.db").exists()


async def test_an_endless_statement_meets_the_limit_on_rows_or_on_time(query, monkeypatch):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    result = await query(endless.format("i"))
    assert (len(result["rows"]), result["notes"]) == (1_000, ["Only the first 1,000 rows are shown."])
    monkeypatch.setattr(data, "MAX_STATEMENT_SECONDS", 0.05)
    with pytest.raises(QueryError, match=r"limit of 0\.05 seconds"):
        await query(endless.format("count(*)"))


def test_files_with_one_name_get_tables_with_different_ones():
    names = data.table_names(["a/x.csv", "b/x.csv", "2024.csv", "Ünits (new).ods"])
    assert names == {"a_x_csv": "a/x.csv", "b_x_csv": "b/x.csv", "t_2024": "2024.csv", "ünits_new": "Ünits (new).ods"}


def test_units_and_subtotals_are_left_out_but_not_a_firm_called_total(table):
    found = table("site,cost\n,EUR\na,1\nb,2\nNorth total,3\nTotal Energies,4\nc,5\n,12\n")
    assert cells(found) == {"site": ["a", "b", "Total Energies", "c"], "cost": [1, 2, 4, 5]}
    assert "cost: EUR" in found.notes[0]


async def test_a_second_table_in_a_file_is_a_table_of_its_own(tmp_path):
    (tmp_path / "a.csv").write_text("region,sales\nN,1\nS,2\n\nCosts\ndept,cost,heads\nIT,10,1\n")
    listed = await data.query({"a.csv": tmp_path / "a.csv"}, "", Conventions("cp1252"))
    assert [(table["table"], table["rows"]) for table in listed["tables"]] == [("a", 2), ("a_2", 1)]


@pytest.mark.parametrize("sql", ["SELECT 2 * weight FROM sales_2024", "SELECT since - 1 FROM book_items"])
async def test_arithmetic_on_text_is_refused(query, sql):
    with pytest.raises(QueryError, match="holds text"):
        await query(sql)
