from hypothesis import given
from hypothesis import strategies as st

from duale_tui.sdk.replies import carried_part, read_reply, reply_instruction
from duale_tui.sdk.requests import MAX_INSTRUCTION

texts = st.lists(st.sampled_from(["a", " ", "\n", "\n\n", "<answer>", "</answer>", "</answer0>", "é"])).map("".join)


@given(texts, texts)
def test_nothing_in_an_answer_passes_for_the_words_of_the_user(answer, words):
    assert read_reply(reply_instruction(words, answer)) == (words, answer)


def test_an_ordinary_instruction_is_no_reply():
    assert read_reply("<answer>\nx\n</answer>\n\nWhy?")[1] is None


def test_an_answer_too_long_to_carry_keeps_its_start_and_its_end():
    carried = carried_part("start" + "x" * MAX_INSTRUCTION + "end", "Shorter, please.")
    assert len(reply_instruction("Shorter, please.", carried)) <= MAX_INSTRUCTION
    assert (carried[:5], carried[-3:], "left out" in carried) == ("start", "end", True)
    assert carried_part("Brief.", "Shorter, please.") == "Brief."
