import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duale_tui.journal.journal import open_journal
from tests.gateway.faults import PROVENANCE_MARK
from tests.journal.records import completed, record, task

TASKS = {
    "contract": ("Summarize the supplier's contract (v2.1)", "Notice is NOT 30-day." + PROVENANCE_MARK),
    "french": ("Résiliation du marché", "Un pre\u0301avis suffit."),
    "chinese": ("总结供应商合同", "終了条項について"),
    "korean": ("계약을 요약해 주세요", "สัญญาจะสิ้นสุด"),
    "hindi": ("अनुबंध का सारांश", "Договор расторгнут"),
}


@pytest.fixture(scope="module")
async def searchable():
    async with open_journal(None) as journal:
        for name, (instruction, answer) in TASKS.items():
            await record(journal, instruction, completed(answer), task_id=name.ljust(10, "_"))
        yield journal


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("SUPPLIER notice", "contract"),
        ('"contract" (v2.1', "contract"),
        ("supplier’s 30–day!", "contract"),
        ("NOT notice*", "contract"),
        ("contract ❤️", "contract"),
        ("resiliation préavis", "french"),
        ("marche\u0301", "french"),
        ("合同", "chinese"),
        ("条項", "chinese"),
        ("계약", "korean"),
        ("สิ้นสุด", "korean"),
        ("सारांश ДОГОВОР", "hindi"),
        ("同合", None),
        ("supplier OR marché", None),
        ("answer:notice", None),
        ("suppl", None),
        ("*", None),
        ("", None),
    ],
)
async def test_search_matches_every_word_and_ignores_punctuation_case_and_accents(searchable, text, found):
    entries = [match.entry for match in await searchable.search.matches(text, 200)]
    assert [entry.task_id.rstrip("_") for entry in entries] == ([found] if found else [])
    assert await searchable.search.entries(text) == entries


async def test_an_unfinished_last_word_is_a_prefix(searchable):
    assert len(await searchable.search.matches("contract suppl", 200, unfinished=True)) == 1


async def test_the_newest_match_comes_first(journal):
    for number in range(3):
        await record(journal, f"Prices {number}")
    assert [match.entry.instruction for match in await journal.search.matches("prices", 2)] == ["Prices 2", "Prices 1"]


@settings(max_examples=settings.default.max_examples * 3 // 5)
@given(
    st.text(st.sampled_from("\"'*^:(){}+-, \0\udce9\ufeff\u0301") | st.characters(max_codepoint=0x3100)), st.booleans()
)
async def test_no_input_is_a_syntax_error(searchable, text, unfinished):
    assert len(await searchable.search.matches(text, 200, unfinished=unfinished)) <= len(TASKS)


def marked(match):
    return [match.excerpt[start:end] for start, end in match.marks]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("summarizing contracts", ["Summarize", "contract"]),
        ("noticed", ["Notice"]),
        ("合同", ["合同"]),
        ("french_", ["french_"]),
    ],
)
async def test_other_forms_of_a_word_and_a_task_id_match_and_are_marked(searchable, text, words):
    assert [marked(match) for match in await searchable.search.matches(text, 200)] == [words]


async def test_an_excerpt_has_the_spacing_of_the_text(searchable):
    excerpts = [(await searchable.search.matches(text, 200))[0].excerpt for text in ("合同", "요약")]
    assert excerpts == [TASKS["chinese"][0], TASKS["korean"][0]]


async def test_a_word_matches_after_each_letter_that_is_typed(journal):
    await record(journal, "Rules on termination")
    await record(journal, "Terms")
    for length in range(5, len("termination") + 1):
        for start in ("", "rule "):
            found = await journal.search.matches(start + "termination"[:length], 200, unfinished=True)
            assert [match.entry.instruction for match in found] == ["Rules on termination"]


async def test_a_name_is_found_until_it_is_taken_away(journal):
    state = await record(journal, "Prices", completed("Rising"))
    await journal.tasks.rename(state.task_id, "Quarterly budgets")
    assert len(await journal.search.matches("budget prices rising", 200)) == 1
    await journal.tasks.rename(state.task_id, None)
    assert (await journal.search.matches("budget", 200), len(await journal.search.matches("prices rising", 200))) == (
        [],
        1,
    )


async def test_a_table_gives_one_of_its_matching_cells_and_those_that_are_starred():
    async with open_journal(None) as journal:
        await record(journal, "What is the notice period?", task_id="asked-alone")
        for number in range(40):
            cell = task("What is the notice period?", task_id=f"table-cell-{number}")
            await journal.tasks.add(cell, table_id=number // 20)
        await journal.tasks.star("table-cell-3", True)
        matches = await journal.search.matches("notice", 5)
        found = ["table-cell-39", "table-cell-19", "table-cell-3", "asked-alone"]
        assert [match.entry.task_id for match in matches if match.excerpt] == found
        assert [entry.task_id for entry in await journal.search.entries("notice")] == found
