from hypothesis import given
from hypothesis import strategies as st

from duale_tui.sdk.replies import ReplyInput, read_reply, reply_to
from duale_tui.sdk.requests import MAX_INSTRUCTION

texts = st.lists(st.sampled_from(["a", " ", "\n", "\n\n", "<answer>", "</answer>", "</answer0>", "é"])).map("".join)


@given(texts, texts)
def test_nothing_in_an_answer_passes_for_the_words_of_the_user(answer, words):
    assert read_reply(reply_to(answer, words).instruction) == ReplyInput(words, answer)


def test_an_ordinary_instruction_is_no_reply():
    assert read_reply("<answer>\nx\n</answer>\n\nWhy?").answer is None


def test_an_answer_too_long_to_carry_keeps_its_start_and_its_end():
    reply = reply_to("start" + "x" * MAX_INSTRUCTION + "end", "Shorter, please.")
    assert reply.is_shortened
    assert len(reply.instruction) <= MAX_INSTRUCTION
    assert (reply.answer[:5], reply.answer[-3:], reply.words) == ("start", "end", "Shorter, please.")
    assert not reply_to("Brief.", "Shorter, please.").is_shortened
