import random
import re

import pytest

from tests.documents.readers.files import cells_at, pdf, text_at

STATEMENT = [
    ["Date", "Details", "Paid out", "Paid in"],
    ["2 June", "Elm Ltd", "80.00", ""],
    ["5 June", "Oak plc", "", "310.50"],
    ["8 June", "Ash Co", "12.00", ""],
]
LEFTS = [50, 120, 250, 320]
LEFT = [
    "The tenant keeps the garden in good",
    "order, and cuts the hedge in spring",
    "and in autumn, unless the landlord",
]
RIGHT = [
    "says in writing that it may grow for",
    "another year, in which case the rent",
    "is lowered by a tenth for that year.",
]


def rows(document):
    lines = [line for line in document.text.split("\n") if line.startswith("|") and "---" not in line]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def rule(y, left=45, right=400):
    return f"{left} {y} m {right} {y} l S "


@pytest.mark.parametrize("by_column", [False, True])
def test_a_table_keeps_its_rows_and_empty_cells_in_whatever_order_it_is_drawn(read, by_column):
    assert rows(read("a.pdf", pdf(cells_at(700, STATEMENT, LEFTS, by_column=by_column)))) == STATEMENT


def test_rows_that_are_far_apart_keep_their_empty_cells(read):
    assert rows(read("a.pdf", pdf(cells_at(700, STATEMENT, LEFTS, step=40)))) == STATEMENT


def test_entries_in_lower_case_are_rows_and_not_one_wrapped_cell(read):
    table = [["first bill", "not yet paid"], ["second bill", "paid in full"], ["third bill", "in dispute"]]
    assert rows(read("a.pdf", pdf(cells_at(700, table, [50, 200], by_column=True)))) == table


def test_a_page_on_its_side_reads_the_same(read):
    page = f"0 1 -1 0 595 0 cm {cells_at(500, STATEMENT, LEFTS)}"
    assert rows(read("a.pdf", pdf(page, page_entries="/Rotate 90"))) == STATEMENT


def test_a_table_that_goes_on_to_another_page_keeps_its_header_and_columns(read):
    more = [["9 June", "Fir AG", "", "5.00"], ["11 June", "Yew SA", "", "7.00"]]
    document = read("a.pdf", pdf(cells_at(300, STATEMENT, LEFTS), cells_at(700, more, LEFTS)))
    assert rows(document) == [*STATEMENT, STATEMENT[0], *more]


def test_figures_that_only_wide_letter_spacing_parts_are_two_cells(read):
    page = "".join(
        f"BT /F1 10 Tf 50 {y} Td (Bolt) Tj 100 0 Td 40 Tc ({n}) Tj 0 Tc ET " for y, n in [(700, 45), (686, 78)]
    )
    assert rows(read("a.pdf", pdf(page))) == [["Bolt", "4", "5"], ["Bolt", "7", "8"]]


def test_figures_that_touch_across_a_drawn_line_are_two_cells(read):
    page = cells_at(700, [["12", "345"], ["67", "890"]], [100, 112]) + "111.5 680 m 111.5 712 l S"
    assert rows(read("a.pdf", pdf(page))) == [["12", "345"], ["67", "890"]]


def test_two_figures_on_a_line_of_their_own_cannot_be_read_as_one(read):
    assert read("a.pdf", pdf(cells_at(700, [["12", "345"]], [100, 200]))).text == "12 | 345"


def test_a_header_at_the_left_is_over_figures_at_the_right(read):
    page = cells_at(700, [["Item", "Fee"]], [50, 200]) + cells_at(686, [["Bolt", "5.00"], ["Nut", "2.00"]], [50, 260])
    assert rows(read("a.pdf", pdf(page))) == [["Item", "Fee"], ["Bolt", "5.00"], ["Nut", "2.00"]]


@pytest.mark.parametrize("by_column", [False, True])
def test_two_columns_of_prose_are_read_in_turn_below_their_title(read, by_column):
    title = text_at(730, ["A title that runs across the gap between both of the columns below it"])
    columns = cells_at(700, list(zip(LEFT, RIGHT, strict=True)), [50, 240], by_column=by_column)
    assert read("a.pdf", pdf(title + columns)).text.split("\n\n")[1] == " ".join([*LEFT, *RIGHT])


def test_labels_that_are_drawn_first_stay_beside_their_values(read):
    pairs = [["Tenant", "Ann Lee"], ["Town", "Leeds"], ["Use", "Office"], ["Flat", "12"]]
    assert rows(read("a.pdf", pdf(cells_at(700, pairs, [50, 200], by_column=True)))) == pairs


@pytest.mark.parametrize("drop", [0, 7, 14])
def test_a_cell_of_several_lines_stays_one_sentence_at_any_height_of_its_label(read, drop):
    page = cells_at(720, [["Term", "Meaning"]], [50, 150]) + text_at(700 - drop, ["Garden"]) + text_at(700, LEFT, 150)
    page += cells_at(652, [["Rent", "It is due monthly."]], [50, 150])
    assert rows(read("a.pdf", pdf(page))) == [
        ["Term", "Meaning"],
        ["Garden", " ".join(LEFT)],
        ["Rent", "It is due monthly."],
    ]


def test_no_figure_is_lost_or_joined_to_another_wherever_it_stands(read):
    chance = random.Random(1)
    for _ in range(60):
        places = chance.sample([(x, y) for x in range(50, 500, 45) for y in range(500, 700, 11)], chance.randint(2, 90))
        figures = [str(chance.randint(1, 99_999)) for _ in places]
        page = "".join(
            text_at(y + chance.choice([0, 0, 3]), [figure], x + chance.choice([0, 0, 9]))
            for (x, y), figure in zip(places, figures, strict=True)
        )
        text = read("a.pdf", pdf(page)).text
        assert sorted(re.findall(r"\d+(?: \d+)*", text)) == sorted(figures)


def test_cells_that_nearly_touch_are_told_from_words_by_their_missing_space(read):
    table = [["Term of lease", "12"], ["Term of notice", "3"], ["Term of grace", "5"]]
    assert rows(read("a.pdf", pdf(cells_at(700, table, [50, 120])))) == table


def test_numbered_clauses_are_no_table(read):
    clauses = [["1.1", "Rent is due monthly."], ["1.2", "Keys are returned."], ["(a)", "Both of them."]]
    assert read("a.pdf", pdf(cells_at(700, clauses, [50, 85]))).text.split("\n\n") == [
        " ".join(each) for each in clauses
    ]


@pytest.mark.parametrize("total", ["Total 500.00", "Summe 1.250", "Amount due: 500", "To pay $75 now"])
def test_each_page_keeps_its_total_and_its_invoice_number(read, total):
    pages = [
        text_at(800, [f"Invoice {7 + n}"]) + text_at(600, [f"Work {'i' * n}."]) + text_at(40, [total]) for n in range(4)
    ]
    assert "Headers" not in read("a.pdf", pdf(*pages)).text


def test_a_fields_value_is_beside_its_printed_label(read):
    fields = [
        "<</Type/Annot/Subtype/Widget/FT/Tx/T(f1_01)/V(950)/Rect[200 696 300 712]>>",
        "<</Type/Annot/Subtype/Widget/FT/Btn/T(c1)/V/Yes/AS/Yes/AP<</N<</Yes 3 0 R>>>>/Rect[200 676 212 690]>>",
    ]
    page = text_at(700, ["Rent"]) + text_at(680, ["Pets"])
    content = pdf(page, extra=fields, catalog="/AcroForm<</Fields[4 0 R 5 0 R]>>", annotations="4 0 R 5 0 R")
    assert rows(read("a.pdf", content)) == [["Rent", "950"], ["Pets", "☒"]]


STRIKES = {
    "a stroke": ("72.8 703 m 83.9 703 l S", ""),
    "a thin fill": ("72.8 702.7 11.1 0.6 re f", ""),
    "an annotation": ("", "/Subtype/StrikeOut/QuadPoints[72.8 709 83.9 709 72.8 698 83.9 698]"),
    "a ruler": ("", "/Subtype/Line/L[72.8 703 83.9 703]"),
    "a pen": ("", "/Subtype/Ink/InkList[[72.8 702 78 704 83.9 703]]"),
}


@pytest.mark.parametrize("way", STRIKES)
def test_struck_digits_are_marked_and_join_no_others(read, way):
    drawing, annotation = STRIKES[way]
    extra = [f"<</Type/Annot{annotation}/Rect[0 0 595 842]>>"]
    content = pdf(text_at(700, ["Fee: 1025 a day"]) + drawing, extra=extra, annotations="4 0 R")
    assert read("a.pdf", content).text == "Fee: ~~10~~25 a day"


@pytest.mark.parametrize("line", [rule(698.5, 50, 120), rule(703, 20, 500)], ids=["underline", "line to write on"])
def test_other_lines_strike_nothing(read, line):
    assert read("a.pdf", pdf(text_at(700, ["Fee: 25 a day"]) + line)).text == "Fee: 25 a day"


@pytest.mark.parametrize(
    "unseen",
    [
        f"1 g {text_at(600, ['secret'])}",
        f"3 Tr {text_at(600, ['secret'])}",
        f"{text_at(600, ['secret'])} 45 595 60 16 re f",
        text_at(900, ["secret"]),
    ],
    ids=["white", "invisible", "blacked out", "off the page"],
)
def test_text_that_the_page_does_not_show_is_left_out_and_named(read, unseen):
    document = read("a.pdf", pdf(text_at(700, ["Shown"]) + unseen))
    assert (document.text, document.unread) == ("Shown", ("its hidden text was left out",))


def test_white_text_on_a_dark_ground_is_read(read):
    assert read("a.pdf", pdf(f"45 695 60 16 re f 1 g {text_at(700, ['Heading'])}")).text == "Heading"


def test_an_exponent_is_no_note_mark(read):
    page = "BT /F1 10 Tf 50 700 Td (up to 10) Tj /F1 6 Tf 4 Ts (6) Tj /F1 10 Tf 0 Ts ( cells) Tj ET"
    assert read("a.pdf", pdf(page)).text == "up to 10^6 cells"


def test_the_symbol_font_gives_the_letters_that_it_draws(read):
    font = "<</Type/Font/Subtype/TrueType/BaseFont/ABCDEF+SymbolMT/Encoding/WinAnsiEncoding>>"
    page = "BT /F1 10 Tf 50 700 Td (5 ) Tj /F2 10 Tf (m) Tj /F1 10 Tf (g) Tj ET"
    assert read("a.pdf", pdf(page, extra=[font])).text in ("5 µg", "5 μg")


def test_a_name_that_is_centred_over_two_columns_belongs_to_both(read):
    groups = cells_at(714, [["2023", "2024"]], [170, 270])
    body = [["Site", "H1", "H2", "H1", "H2"], ["North", "11", "22", "33", "44"], ["South", "55", "", "77", "88"]]
    document = read("a.pdf", pdf(groups + cells_at(700, body, [50, 150, 200, 250, 300])))
    assert rows(document) == [["Site", "2023 H1", "2023 H2", "2024 H1", "2024 H2"], *body[1:]]
