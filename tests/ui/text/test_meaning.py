"""What models write keeps its meaning on screen."""

import pytest

from .drawing import drawn, styled

AS_WRITTEN = [
    "12*4*3 = 144",
    "a*b*c, (a+b)*(c+d)*2 and 5*-3*.5",
    "2**3 + x**2 + a**b + c**d",
    "3*$5*2 in all",
    r"So $a_{i} * b_{j} * 1\,000$ and \(x_{a}*y_{b}\;z\) hold",
    r"$$-x_{a} + y_{b} = 1\,000$$",
    r"\[ -x_{a} \{y\}_{b} \] or $ a_{1} \, b_{2} $",
    "$$\n- a_{1}\n=\n+ b_{2} * 1\\,000 * c\n$$",
    "$$\n\n- a\n\n$$",
    "\\[\n- x\n> 1\n\\]",
    "\\[ x\n- y \\]",
    "\\begin{align*}\n- a &= b \\\\\n\\end{align*}",
    "$5 and $6",
    "a[i][j], [1][2] and the pattern [^a-z]",
    "List<T>, <name> and a <div> or a <span> tag",
]


@pytest.mark.parametrize("text", AS_WRITTEN)
def test_arithmetic_and_formulas_are_shown_as_written(text):
    assert drawn(text, 90) == text.split("\n")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("Thus $$\n- a\n$$\n- **b**", ["Thus", "$$", "- a", "$$", "", "• b"]),
        ("- Price: $$\n- **Open**", ["• Price:", "  $$", "• Open"]),
        ("1. So\n   $$\n   - a\n   $$\n2. b", ["1. So", "   $$", "   - a", "   $$", "2. b"]),
        (r"\[not a link\]", ["[not a link]"]),
        ('A <span class="x">red **word**</span>.', ["A red word."]),
        ("<details>\n<summary>More</summary>\nInside\n</details>", ["More Inside"]),
        ("10<sup>3</sup> of H<sub>2</sub>O, e<sup>ix</sup>", ["10³ of H₂O, e^(ix)"]),
        ('<a href="https://a.example/x">here</a>', ["here (https://a.example/x)"]),
        ("See [the text][ref].", ["See the text (ref)."]),
        ("Due.[^1] Or[^b]\n\n[^1]: One.\n[^b]: Two.", ["Due.[1] Or[b]", "", "[1] One.", "[b] Two."]),
    ],
)
def test_markup_becomes_readable_text(text, rows):
    assert drawn(text) == rows


def test_a_break_in_a_table_cell_starts_a_line():
    rows = drawn("| a | b |\n|---|---|\n| one<br>two<BR/>three | <ul><li>x</li><li>y</li></ul> |")
    assert [[cell.strip() for cell in row.split("│")] for row in rows[2:]] == [
        ["one", "• x"],
        ["two", "• y"],
        ["three", ""],
    ]


@pytest.mark.parametrize(
    ("text", "role", "marked"),
    [
        ("**$5** or **$6**", "strong", "$5$6"),
        ("**S**pecific", "strong", "S"),
        ("这是**重要**的", "strong", "重要"),
        ("*at 12*4 each*", "em", "at 12*4 each"),
        ("is <del>not</del> due", "s", "not"),
    ],
)
def test_emphasis_still_works(text, role, marked):
    assert styled(text, role) == marked
