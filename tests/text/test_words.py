import pytest

from duale_tui.text.words import has_words


@pytest.mark.parametrize("typed", ["", "  ", "bail", "SOCIÉTÉ bail", "socie\u0301te\u0301", "ｐｄｆ"])
def test_a_name_is_found_by_its_words_in_any_order_case_and_unicode_form(typed):
    assert has_words("Bail société.pdf", typed)
    assert has_words("Bail socie\u0301te\u0301.pdf", typed)


def test_every_typed_word_must_be_there():
    assert not has_words("Bail société.pdf", "bail docx")
