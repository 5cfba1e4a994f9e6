import pytest

from duale_tui.sdk.events import Quotation, QuotationsChecked, Source
from duale_tui.wording import quotation_mark, quotations_summary

SOURCE = Source(document="a.md", place="3. Term", start=0, end=9, version="1")
FOUND, MISSING = Quotation(text="the words", source=SOURCE), Quotation(text="the words")


@pytest.mark.parametrize(
    ("doubt", "mark"),
    [
        ({"left_out": "not be"}, "found with “not be” left out, in a.md, 3. Term"),
        ({"negation": "Neither"}, "found after “Neither”, in a.md, 3. Term"),
        ({"struck_out": True}, "found struck out, in a.md, 3. Term"),
        ({"pending": True}, "found with a change pending, in a.md, 3. Term"),
        ({"elsewhere": "the answer cites b.md"}, "found elsewhere, in a.md, 3. Term: the answer cites b.md"),
        ({"source": SOURCE.model_copy(update={"recognised": True})}, "found in a.md, 3. Term (recognised from a scan)"),
    ],
)
def test_a_doubt_is_in_the_mark_and_is_counted(doubt, mark):
    quotation = FOUND.model_copy(update=doubt)
    assert quotation_mark(quotation) == mark
    summary = quotations_summary(QuotationsChecked(quotations=(FOUND, quotation, MISSING)))
    assert summary == ("3 quotations: 1 not found, 1 to check", "doubt")


def test_a_summary_is_quiet_only_if_every_quotation_was_plainly_found():
    assert quotations_summary(QuotationsChecked(quotations=(FOUND, FOUND))) == ("2 quotations found", "quiet")
    assert quotations_summary(QuotationsChecked(quotations=(MISSING,))) == ("1 quotation not found", "doubt")
    assert quotations_summary(QuotationsChecked(quotations=(FOUND,), caveat="1 more was not checked."))[1] == "doubt"
