from datetime import date

import pytest

from duale_tui.sdk.cells import NOT_SAID
from duale_tui.sdk.errors import UsageError
from duale_tui.tables.columns import Column, columns_as_toml, read_columns
from duale_tui.tables.values import ValueTypeError, agrees, parse_value, sort_key, value_filter


def column(kind, **fields):
    return Column(name="A", question="A?", type=kind, **fields)


DAYS, MONEY, DATE = column("number", unit="days"), column("number", unit="USD"), column("date")
RISK, YES_NO = column("choice", choices=("Low", "Medium", "High")), column("yes_no")
TEXT, PROSE, LIST = column("text"), column("prose"), column("list")


@pytest.mark.parametrize(
    ("of", "given", "value"),
    [
        (DAYS, "30 days", 30),
        (DAYS, 30.0, 30),
        (DAYS, "1 Day", 1),
        (MONEY, "$1,250,000.50", 1_250_000.5),
        (MONEY, "-5", -5),
        (MONEY, "-$5", -5),
        (MONEY, "12,5", 12.5),
        (MONEY, "1 200,50 USD", 1200.5),
        (MONEY, "1,200", 1200),
        (DATE, "3. März 2027", "2027-03-03"),
        (DATE, "2027年3月4日", "2027-03-04"),
        (MONEY, 0, 0),
        (DATE, "the 1st day of March, 2027", "2027-03-01"),
        (DATE, "August 3, 2027", "2027-08-03"),
        (DATE, "31/03/2027", "2027-03-31"),
        (DATE, date(2027, 3, 4), "2027-03-04"),
        (YES_NO, "No.", False),
        (YES_NO, False, False),
        (RISK, " high ", "High"),
        (LIST, "A; B\nC", ["A", "B", "C"]),
        (LIST, [], None),
        (TEXT, 7.0, "7"),
        (DAYS, NOT_SAID, None),
    ],
)
def test_a_value_is_read_by_its_type(of, given, value):
    assert repr(parse_value(of, given)) == repr(value)


@pytest.mark.parametrize(
    ("of", "given"),
    [
        (DAYS, "3 months"),
        (DAYS, "30 or 60"),
        (DAYS, True),
        (DAYS, float("nan")),
        (DAYS, "9" * 5000),
        (MONEY, "€5"),
        (MONEY, "1,2,5"),
        (MONEY, "5 million"),
        (DATE, "2027-02-30"),
        (DATE, "2027"),
        (YES_NO, "maybe"),
        (RISK, "Extreme"),
    ],
    ids=lambda each: str(each)[:12],
)
def test_nothing_is_guessed(of, given):
    with pytest.raises(ValueTypeError, match="is not"):
        parse_value(of, given)


def test_a_date_that_can_be_read_two_ways_is_refused_with_both():
    with pytest.raises(ValueTypeError, match="could be 2027-03-04 or 2027-04-03"):
        parse_value(DATE, "03/04/2027")


@pytest.mark.parametrize(
    ("of", "ordered"),
    [(DAYS, [-1, 9, 10.5, 100]), (DATE, ["2026-12-31", "2027-02-01", "2027-10-01"]), (RISK, ["Low", "Medium", "High"])],
)
def test_values_sort_by_their_type(of, ordered):
    assert sorted([*ordered[1:], ordered[0]], key=lambda value: sort_key(of, value)) == ordered


@pytest.mark.parametrize(
    ("of", "condition", "passing", "failing"),
    [
        (DAYS, ">= 30", [30, 100], [9, None]),
        (DAYS, "30..90", [30, 90], [91]),
        (DATE, "< 2027", ["2026-12-31"], ["2027-01-01", None]),
        (DATE, "2027-03..2028", ["2027-03-01", "2028-12-31"], ["2027-02-28"]),
        (YES_NO, "no", [False], [True, None]),
        (RISK, "low, high", ["Low", "High"], ["Medium"]),
        (TEXT, "york new", ["New York"], ["York"]),
        (DAYS, "-", [None], [0]),
    ],
)
def test_a_filter_follows_the_type(of, condition, passing, failing):
    assert [*filter(value_filter(of, condition), passing + failing)] == passing


@pytest.mark.parametrize(
    ("of", "value", "known", "is_right"),
    [
        (TEXT, "new york.", "New York", True),
        (TEXT, "not New York", "New York", False),
        (TEXT, "$1.5", "$15", False),
        (PROSE, "It takes **30 days**.", "30 days", True),
        (PROSE, "It takes 130 days.", "30 days", False),
        (PROSE, "适用中国法律", "中国", True),
        (LIST, ["B", "a"], ["A", "B"], True),
        (YES_NO, False, None, False),
        (DAYS, 30.0, 30, True),
    ],
)
def test_an_answer_agrees_with_a_known_one(of, value, known, is_right):
    assert agrees(of, value, known) is is_right


def test_saved_columns_are_read_back_as_they_were(tmp_path):
    columns = tuple(each.model_copy(update={"name": f'"{n}"'}) for n, each in enumerate((DAYS, RISK, PROSE, TEXT)))
    (tmp_path / "c.toml").write_text(columns_as_toml(columns, "We are\nthe customer."))
    assert read_columns(tmp_path / "c.toml") == (columns, "We are\nthe customer.")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("column = [", "not TOML"),
        ("", r"needs a \[\[column\]\]"),
        ('[[columns]]\nquestion = "A?"', "columns is not known"),
        ('[[column]]\nname = "A"', "Column 1, question"),
        ('[[column]]\nquestion = "A?"\ntype = "money"', "Column 1, type.*yes_no"),
        ('[[column]]\nquestion = "A?"\nid = 3', "Column 1 has id"),
        ('[[column]]\nquestion = "A?"\ntype = "choice"', "needs 2 to 100 choices"),
        ('[[column]]\nquestion = "A?"\nunit = "days"', "must be number"),
        ('[[column]]\nname = "A"\nquestion = "A?"\n[[column]]\nname = "A"\nquestion = "B?"', "Two columns are named A"),
    ],
)
def test_a_wrong_file_of_columns_is_refused_with_its_fault(tmp_path, text, words):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(UsageError, match=words):
        read_columns(tmp_path / "c.toml")
