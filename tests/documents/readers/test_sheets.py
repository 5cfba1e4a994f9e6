from pathlib import Path

import pytest

from duale_tui.documents.readers import ReadOptions
from duale_tui.documents.readers.parsers import read_file


# LibreOffice wrote these from one workbook.
@pytest.mark.parametrize(("suffix", "fee"), [("xlsx", "-€300"), ("xls", "-€300"), ("ods", "-300 EUR")])
def test_units_errors_and_comments_are_read(suffix, fee):
    document = read_file(Path(__file__).parent / "fixtures" / f"fees.{suffix}", ReadOptions())
    assert f"| Support | 7.5% | {fee} |" in document.text
    assert "Comment on B2: Agreed & signed" in document.text
    assert document.unread[0].endswith("read as empty (F2)")
