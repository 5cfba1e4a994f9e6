"""A statement over a file as people keep it gives the right figure, or is refused with the cause."""

import datetime as dt
import io

import pytest
import xlsxwriter

from duale_tui.library.data.database import answer
from duale_tui.library.data.model import Conventions, QueryError


@pytest.fixture
def rows(tmp_path):
    def rows(content, sql, name=None, **conventions):
        is_text = isinstance(content, str)
        path = tmp_path / (name or ("t.csv" if is_text else "t.xlsx"))
        path.write_bytes(content.replace("|", "\n").encode() if is_text else content)
        return answer({path.name: str(path)}, sql, Conventions("cp1252", **conventions), seconds=60)["rows"]

    return rows


def workbook(cells, merges=(), formats=None, hidden=()):
    with xlsxwriter.Workbook(out := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for merge in merges:
            sheet.merge_range(merge, "")
        for row, values in enumerate(cells):
            sheet.set_row(row, options={"hidden": row in hidden})
            for column, value in enumerate(values):
                style = (formats or {}).get((row, column))
                sheet.write(row, column, value, book.add_format(style) if style else None)
    return out.getvalue()


SUM = "SELECT sum(n) FROM t"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("k;n|Clou;10,00|Vis;20,00|Sous-total;30,00", 30),
        ("k,n|釘,10|螺,20|总计,30", 30),
        ("k,n|Nagel,1204.55|Skrúfa,310.20|Samtals,1514.75", 1514.75),
        ("g,k,n|N,nail,10|N,screw,20|N,,30|S,bolt,5|S,nut,7|S,,12|,,42", 42),
        ("g,k,n|N,nail,10|N,screw,20|Samtals,,30|S,bolt,5|Total S,,5", 35),
        ("k,n|Total,42|nail,30|screw,12", 42),
        ("k,n|All products,1514.75|nail,1204.55|screw,310.20", 1514.75),
        ("k,price,n|nail,2.5,10|screw,4,20|bolt,1,5|,2.5,35", 35),
        ("k,n|nail,333.3|screw,333.3|bolt,333.3|Grand total of all,1000", 999.9),
        ("g,k,n|N,nail,100|N,screw,200|N,bolt,300", 600),
        ("k,n|A,100|B,200|C,300", 600),
        ("k,n|nail,10|screw,25|Subtotal,35|bolt,1|nut,7|Total,43", 43),
        ("k,n|nail,10|screw,20|bolt,30|Total,60", 60),
        ("id,k,n|1,Ann,10|2,Bob,25|3,,7|4,Di,9", 51),
        ("k,n|2024-01-05,100|2024-02-05,200|2024-03-05,300", 600),
        ("k,n|Shell,100|Eni,200|Exxon,300|Total Energies,50|BP,7", 657),
    ],
)
def test_totals_are_found_by_arithmetic_and_a_coincidence_is_not_one(rows, text, expected):
    assert rows(text, SUM) == [[expected]]


@pytest.mark.parametrize(
    ("text", "without", "counted"),
    [
        ("k,n|Nagel,10|Skrúfa,20|Samtals,30", 30, 60),
        ("k,n|Nagel,10|Skrúfa,20|Samtals,30|Bolti,1|Ró,3|Alls,4", 34, 68),
        ("k,n|nail,10|screw,20|North total,99|bolt,1", 31, 130),
    ],
)
def test_a_row_that_may_be_a_total_is_asked_about_if_it_changes_the_result(rows, text, without, counted):
    with pytest.raises(QueryError, match=r"may be totals.*row 4.*skip_doubtful_rows"):
        rows(text, SUM)
    assert rows(text, SUM, skip_doubtful_rows=True) == [[without]]
    assert rows(text, SUM, skip_doubtful_rows=False) == [[counted]]
    assert rows(text, "SELECT min(n) FROM t WHERE n BETWEEN 5 AND 25") == [[10]]
    assert len(rows(text, "SELECT * FROM t")) == text.count("|")


def test_a_merged_label_holds_for_each_row_and_a_merged_amount_counts_once(rows):
    cells = [["g", "k", "n", "fee"], ["N", "a", 1, 50], ["", "b", 4, ""], ["S", "c", 9, 7]]
    book = workbook(cells, merges=["A2:A3", "D2:D3"])
    assert rows(book, "SELECT sum(n), sum(fee) FROM t WHERE g = 'N'") == [[5, 50]]


def test_a_label_that_is_written_once_over_its_rows_is_asked_about(rows):
    text, sql = "g,k,n|N,a,1|,b,4|S,c,9|,d,2", "SELECT sum(n) FROM t WHERE g = 'N'"
    with pytest.raises(QueryError, match="fill_down"):
        rows(text, sql)
    assert (rows(text, sql, fill_down=True), rows(text, SUM)) == ([[5]], [[16]])


@pytest.mark.parametrize(
    "header",
    [
        "Site,Plan,,Real,|,2023,2024,2023,2024",
        ",Plan,,Real,|Site,2023,2024,2023,2024",
        "Site,Plan,Plan,Real,Real|,2023,2024,2023,2024",
        "Budget,,,,||Site,Plan,,Real,|,2023,2024,2023,2024",
    ],
)
def test_a_header_of_two_rows_names_each_column_by_both(rows, header):
    sql = 'SELECT sum("Plan 2024"), sum("Real 2023"), min(Site) FROM t'
    assert rows(f"{header}|North,1,20,300,4|South,5,60,700,8", sql) == [[80, 1000, "North"]]


def test_a_row_of_years_under_the_names_is_not_added_in(rows):
    assert rows("Site,Sales,Cost|,2024,2024|North,1,10|South,3,35", 'SELECT sum("Sales 2024") FROM t') == [[4]]


def test_a_repeated_header_begins_another_table_only_under_a_new_title(rows):
    assert rows("2024|k,n|a,1|b,5||2023|k,n|a,7|b,9", "SELECT sum(t.n), sum(t_2.n) FROM t JOIN t_2 USING (k)") == [
        [6, 16]
    ]
    assert rows("Sales, page 1|k,n|a,1|b,5||Sales, page 2|k,n|c,7".replace(", ", " "), SUM) == [[13]]


@pytest.mark.parametrize(
    "dates",
    [
        "15/01/24|20/02/24|05/12/23",
        "1/15/24|2/20/24|12/5/23",
        "15-Jan-24|20-Feb-24|05-Dec-23",
        "15th January 2024|Tue 20 Feb 2024|Dec. 5 2023",
        "15. Januar 2024|20 février 2024|5 de diciembre de 2023",
        "2024年1月15日|2024年2月20日|2023年12月5日",
        "2024-01-15T23:30:00Z|2024-02-20T08:00:00.120+01:00|2023/12/05",
    ],
)
def test_dates_are_read_as_people_write_them(rows, dates):
    text = "d;n|" + "|".join(f"{date};{10**power}" for power, date in enumerate(dates.split("|")))
    assert rows(text, "SELECT date(d) FROM t WHERE d >= '2024-01-01' ORDER BY d DESC") == [
        ["2024-02-20"],
        ["2024-01-15"],
    ]


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        ("15/01/2024|20/02/2024|TBC", "'TBC' is not a date"),
        ("01/02/2024|03/04/2024", "date_order"),
        ("24-01-15|24-02-20|24-03-28", "date_order"),
        ("15/01/2024|02/20/2024", "others the month"),
        ("45306|45325", "day numbers"),
        ("Jan 2024|Feb 2024", "cannot be read as"),
        ("spring|winter", "cannot be read as a date"),
    ],
)
def test_a_filter_on_what_could_not_be_read_as_dates_is_refused(rows, dates, cause):
    text = "d,n|" + "".join(f"{date},7|" for date in dates.split("|"))
    with pytest.raises(QueryError, match=cause):
        rows(text, "SELECT sum(n) FROM (SELECT d AS day, n FROM t) WHERE day >= '2024-02-01'")


FEES = "k,n|a,900|b,12000|c,TBD|d,3000"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT k FROM t ORDER BY n DESC LIMIT 1",
        "SELECT * FROM t ORDER BY 2",
        "SELECT k, t.n fee FROM t ORDER BY fee",
        "SELECT max(x) FROM (SELECT n AS x FROM t)",
        "WITH u(a, b) AS (SELECT * FROM t) SELECT a FROM u WHERE b > '1000'",
        "SELECT max(x) FROM (SELECT 0 AS x UNION SELECT n FROM t)",
        "SELECT 1 WHERE 5000 < (SELECT n FROM t)",
        "SELECT sum(CAST(trim(n) AS REAL)) FROM t",
        "SELECT k FROM t WHERE (n) NOT BETWEEN 1 AND 1000",
    ],
)
def test_no_way_of_computing_with_an_unconverted_column_gets_through(rows, sql):
    with pytest.raises(QueryError, match="'TBD' is not a number"):
        rows(FEES, sql)


def test_an_unconverted_column_can_be_listed_tested_for_its_words_or_read_without_them(rows):
    assert rows(FEES, "SELECT k, n FROM t WHERE n = 'TBD' ORDER BY k") == [["c", "TBD"]]
    assert rows(FEES, "SELECT count(n) FROM t WHERE k IN (SELECT k FROM t WHERE n NOT IN ('TBD'))") == [[3]]
    assert rows(FEES, "SELECT k FROM t ORDER BY n DESC LIMIT 1", skip_unreadable=True) == [["b"]]


def test_a_date_is_compared_only_with_one_in_its_own_form(rows):
    with pytest.raises(QueryError, match="written as 2024-01-15"):
        rows("d,n|15/01/2024,1", "SELECT n FROM t WHERE d > '01/01/2024'")
    last_day = "d,n|2024-01-31 09:00,1"
    with pytest.raises(QueryError, match="written as 2024-01-31 09:00:00"):
        rows(last_day, "SELECT n FROM t WHERE d BETWEEN '2024-01-01' AND '2024-01-31'")
    assert rows(last_day, "SELECT n FROM t WHERE d >= '2024-01' AND d < '2024-02'") == [[1]]


def test_a_date_can_be_compared_with_a_year(rows):
    assert rows("d,n|2026-12-31,1|2027-01-01,20", "SELECT n FROM t WHERE d < '2027'") == [[1]]


def test_the_advice_on_day_numbers_gives_the_date(rows):
    assert rows("d,n|45306,1", "SELECT date(d + 2415018.5) FROM t") == [["2024-01-15"]]


def test_a_label_is_one_group_however_it_was_typed(rows):
    text = "k,n|NORTH,1|North.,20|North,300|Ｎｏｒｔｈ,4000|mW,5|MW,7"
    assert rows(text, "SELECT k, sum(n) FROM t GROUP BY k") == [["MW", 7], ["North", 4321], ["mW", 5]]


def test_durations_are_hours(rows):
    lengths = [dt.timedelta(hours=9, minutes=30), dt.timedelta(hours=50)]
    book = workbook(
        [["n"], *([each] for each in lengths)], formats={(row, 0): {"num_format": "[h]:mm"} for row in (1, 2)}
    )
    for content in (book, "k,n|a,9:30|b,50:00", "k,n|a,9h 30m|b,50h"):
        assert rows(content, "SELECT max(n), sum(n) FROM t") == [[50, 59.5]]
    assert rows("k,n|a,9:30|b,11:00", "SELECT max(n) FROM t") == [["11:00:00"]]


@pytest.mark.parametrize(
    ("text", "unit"), [("k,n|a,100 kr|b,€5|c,€6", "n_unit"), ("k,n,currency|a,100,SEK|b,5,EUR|c,6,EUR", "currency")]
)
def test_amounts_in_several_currencies_are_added_up_only_by_currency(rows, text, unit):
    for sql in (SUM, "SELECT * FROM t ORDER BY n", "SELECT sum(x) FROM (SELECT *, n AS x FROM t)"):
        with pytest.raises(QueryError, match="differ"):
            rows(text, sql)
    assert rows(text, f"SELECT sum(n) FROM t GROUP BY {unit} ORDER BY 1") == [[11], [100]]


def test_sums_by_unit_are_not_added_up_again(rows):
    text, by_unit = "k,n,unit|a,500,g|b,2,kg|c,7,kg", "SELECT unit, sum(n) AS s FROM t GROUP BY unit"
    assert rows(text, by_unit) == [["g", 500], ["kg", 9]]
    for sql in (SUM, f"SELECT sum(s) FROM ({by_unit})"):
        with pytest.raises(QueryError, match="units differ"):
            rows(text, sql)


def test_names_of_months_are_not_compared_by_their_letters(rows):
    text = "m,n|January,1|February,20|April,300"
    with pytest.raises(QueryError, match="do not sort by time"):
        rows(text, "SELECT sum(n) FROM t WHERE m >= 'February'")
    assert rows(text, "SELECT sum(n) FROM t WHERE CASE m WHEN 'January' THEN 1 ELSE 2 END > 1") == [[320]]


def test_a_formula_that_was_never_calculated_is_not_zero(rows):
    book = workbook([["k", "q", "n"], ["a", 2, "=B2*10"], ["b", 3, "=B3*10"]])
    with pytest.raises(QueryError, match="never calculated"):
        rows(book, SUM)
    assert rows(book, "SELECT sum(q) FROM t") == [[5]]


def test_a_struck_row_is_asked_about_and_a_hidden_one_counts(rows):
    cells = [["k", "n"], ["nail", 1], ["screw", 20], ["bolt", 300]]
    assert rows(workbook(cells, hidden=[2]), SUM) == [[321]]
    with pytest.raises(QueryError, match="struck out: row 3"):
        rows(workbook(cells, formats={(2, 1): {"font_strikeout": True}}), SUM)


@pytest.mark.parametrize("text", ["k\tn|a\t1|b\t5", "<table><tr><th>k<th>n<tr><td>a<td>1<tr><td>b<td>5</table>"])
def test_an_export_whose_suffix_lies_is_read(rows, text):
    assert rows(text, SUM, name="t.xls") == [[6]]


@pytest.mark.parametrize(
    "text",
    [
        "g,k,n|N,nail,10|N,screw,25|N,Kaikki,35|S,nail,1|S,bolt,7|S,Kaikki,8",
        "d,k,n|2024-01-01,nail,10|2024-01-02,screw,25|2024-01-05,bolt,4|2024-01-31,Kopā,39",
        "k,n|Everything,39|nail,10|screw,25|bolt,4",
        "k,n|World,100|Europe,30|France,10|Spain,20|Asia,70|China,45|India,25",
        "k,n|nail,10|screw,25|bolt,4|Average,13",
        "k,n|nail,10|screw,25|Total,35|Largest,25",
        "k,n|nail,100|screw,200|Carried forward,300|Brought forward,300|bolt,5|Total,305",
        "k,n|Total,500|Shell,300|BP,150",
        "g,m,,k,n|N,1,,nail,5|S,2,,nut,6|Total,3,,bolt,7|,,,Total,18",
    ],
)
def test_a_row_that_may_sum_up_the_others_is_neither_counted_nor_dropped_unasked(rows, text):
    with pytest.raises(QueryError, match="skip_doubtful_rows"):
        rows(text, SUM)


def test_a_merged_number_that_may_be_a_key_is_asked_about(rows):
    book = workbook([["g", "id", "n"], ["N", 71, 1], ["", "", 20], ["S", 85, 300]], merges=["A2:A3", "B2:B3"])
    with pytest.raises(QueryError, match="fill_down"):
        rows(book, f"{SUM} WHERE id = 71")
    assert rows(book, f"{SUM} WHERE id = 71", fill_down=True) == [[21]]


STAFF = (
    "k,home,d,n,extra,paid,share,unit"
    '|Ann,12 Main St,2020-01-15,"50,000",,TRUE,12%,EUR|Bob,9 Oak Ave,2021-03-01,"70,000",5,FALSE,30%,EUR'
)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT n FROM t WHERE k = 'ann'", 50_000),
        ("SELECT n FROM t WHERE lower(home) LIKE '%oak%' ORDER BY home", 70_000),
        ("SELECT n FROM t WHERE paid", 50_000),
        ("SELECT round(100 * min(n) / sum(n), 1) FROM t", 41.7),
        ("SELECT max((strftime('%m', d) + 2) / 3.0) > 1 FROM t WHERE 2024 - strftime('%Y', d) < 4", 1),
        ("SELECT sum(n + coalesce(extra, 0)) + sum(-extra) FROM t", 120_000),
        ("SELECT julianday(max(d)) - julianday(min(d)) FROM t", 411),
    ],
)
def test_an_ordinary_statement_over_an_ordinary_table_is_answered(rows, sql, expected):
    assert rows(STAFF, sql) == [[expected]]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT k FROM t WHERE strftime('%Y', d) = 2020", "gives text"),
        ("SELECT substr(d, 1, 4) y FROM t WHERE y > 2020", "gives text"),
        ("SELECT k FROM t WHERE strftime('%m', d) = '3'", "'03'"),
        ("SELECT max(d) - min(d) FROM t", "julianday"),
        ("SELECT k FROM t WHERE CAST(d AS DATE) > '2021-01-01'", "misread"),
        ("SELECT k FROM t WHERE n > '55,000'", "such as 50000"),
        ("SELECT k FROM t WHERE paid = 'TRUE'", "TRUE is 1"),
        ("SELECT k FROM t WHERE share > 0.2", "In %"),
        ("SELECT n / 12 FROM t", "remainder"),
        ("SELECT sum(n + extra) FROM t", "coalesce"),
        ("SELECT k FROM t WHERE extra = ''", "IS NULL"),
    ],
)
def test_a_statement_that_sqlite_would_run_to_a_wrong_figure_is_refused(rows, sql, cause):
    with pytest.raises(QueryError, match=cause):
        rows(STAFF, sql)


@pytest.mark.parametrize("condition", ["currency IS NOT NULL", "currency IN ('SEK', 'EUR')", "n > 0"])
def test_naming_the_currency_is_not_enough_to_add_up_several(rows, condition):
    with pytest.raises(QueryError, match="differ"):
        rows("n,k,currency|100,a,SEK|5,b,EUR", f"{SUM} WHERE {condition}")


def test_currencies_that_are_spelled_out_are_not_added_up(rows):
    with pytest.raises(QueryError, match="differ"):
        rows("k,n,Währung|a,100,Euro|b,5,Dollar", SUM)


@pytest.mark.parametrize(
    "values", ["PT2H|PT10H30M", "1 day 2:00:00|9:00:00|10 days 1:00:00", "令和6年1月5日|令和6年12月1日"]
)
def test_times_that_cannot_be_read_are_not_ordered_as_text(rows, values):
    with pytest.raises(QueryError, match="cannot be read as"):
        rows("k,n|a," + values.replace("|", "|b,"), "SELECT max(n) FROM t")


def test_a_few_numbers_among_words_are_not_ordered_as_text(rows):
    with pytest.raises(QueryError, match="among its words"):
        rows("k,n|a,TBD|b,pending|c,ask Bob|d,90|e,100", "SELECT max(n) FROM t")
