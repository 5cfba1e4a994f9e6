import re

import pytest

from duale_tui.harness.models.offline.answer import as_text
from duale_tui.library.grants import Grants
from duale_tui.sdk.cells import NO_PASSAGE, CellRules
from duale_tui.sdk.events import QuotationsChecked
from tests.harness.offline.mock import open_mock
from tests.library.files import write

SUMMARY = "Summarize the supplier contract."


def clauses(run):
    return re.findall(r"\*\*(\d+\.\d+) [A-Z]", run.answer)


def lease(version, days):
    return (
        f"     Harbour Mooring Terms\n     Version {version}\n\n  1. Definitions.\n\n"
        '  "Berth" means the stretch of quay\nthat is marked on the plan.\n\n  2. Fees.\n\n'
        f"  The owner must pay for the berth within {days}\ndays, at 2*3*4 <crowns> a metre.\n\n  3. Ending.\n\n"
        "  A violation of these terms voids the permit.\n\n  However, a first violation is forgiven if it is cured.\n"
    )


@pytest.fixture
async def ask_harbour(tmp_path):
    async with open_mock(write(tmp_path, {"HMT-1": lease(1, 10), "HMT-2.0": lease(2, 20)})) as ask:
        yield ask


async def test_a_summary_covers_every_section_and_is_researched_and_reviewed(ask):
    run = await ask(SUMMARY)
    assert {clause.split(".")[0] for clause in clauses(run)} == {str(n) for n in range(1, 11)}
    assert "`supplier-contract.md`" in run.answer
    assert "### 9. Termination" in run.answer
    assert run.executors[1:] == ["Document research", "Review"]
    assert [sum(item["done"] for item in call["items"]) for call in run.calls("todo")] == [0, 1, 2, 3]
    assert (await ask(SUMMARY)).answer == run.answer


@pytest.mark.parametrize(
    ("question", "first"),
    [
        ("When do we have to pay invoices?", "45 days"),
        ("How much notice is needed for a price increase?", "60 days"),
        ("What happens if a delivery is late?", "€1,500"),
        ("What is the unit price of a printed carton?", "€152.00"),
        ("What are the approval limits?", "Finance Director"),
        ("How long is the initial term?", "36 months"),
        ("What law governs the contract?", "Ireland"),
        ("What does clause 7.3 say?", "€2,000,000"),
    ],
)
async def test_a_question_gets_the_passage_that_answers_it_and_little_else(ask, question, first):
    run = await ask(question)
    assert first in run.answer.partition("Source:")[0]
    assert len(clauses(run)) <= 3


@pytest.mark.parametrize(
    "instruction",
    [
        "Summarize every document in detail",
        "Give me a thorough overview of every document, in plain English.",
        "Summarize all the documents in no more than 200 words.",
    ],
)
async def test_how_an_answer_is_to_be_written_is_not_taken_for_its_subject(ask, instruction):
    assert (await ask(instruction)).answer == (await ask("Summarize every document")).answer


async def test_a_branch_keeps_to_its_parents_document(ask):
    branch = await ask("List only the termination clauses.", parent=await ask(SUMMARY))
    assert clauses(branch) == ["9.1", "9.2", "9.3", "9.4", "9.5", "9.6"]
    assert branch.calls("library_list") == []


async def test_a_branch_moves_on_when_another_document_is_about_its_subject(ask):
    branch = await ask("Which prices can rise?", parent=await ask(SUMMARY))
    assert "Indexed prices" in branch.answer


async def test_a_branch_reuses_inherited_research(ask):
    parent = await ask(SUMMARY)
    branch = await ask("Shorter, please.", parent=parent)
    assert branch.executors[1:] == ["Review"]
    assert set() < set(clauses(branch)) < set(clauses(parent))


async def test_a_branch_with_no_subject_takes_its_parents(ask):
    branch = await ask("And in the policy?", parent=await ask("What insurance does the contract require?"))
    assert clauses(branch) == ["2.5"]


async def test_a_comparison_sets_the_figures_side_by_side(ask):
    run = await ask("Compare the payment terms in the contract and the policy")
    assert "| `supplier-contract.md` | 45 days |\n| `procurement-policy.md` | 60 days, 30 days |" in run.answer
    assert run.executors.count("Document research") == 2


async def test_a_comparison_with_no_subject_gives_the_highlights_of_each(ask):
    answer = (await ask("Compare the supplier contract with the policy")).answer
    assert answer.startswith("## Highlights of Supplier Contract and Procurement Policy")


async def test_it_says_when_nothing_matches_or_only_part_does(ask):
    assert (
        "No passage in the Library matches *capital of France*" in (await ask("What is the capital of France?")).answer
    )
    assert "none of them mentions “cyber”" in (await ask("Is there cyber insurance?")).answer


async def test_it_lists_the_documents_when_there_is_no_subject(ask):
    answer = (await ask("What documents are there?", parent=await ask(SUMMARY))).answer
    assert "| `service-levels.md` | Service Level Schedule |" in answer


async def test_it_says_when_a_read_was_blocked():
    async with open_mock(grants=Grants(deny=("price-*",))) as ask:
        answer = (await ask("Summarize price-schedule.md")).answer
    assert "was Blocked" in answer
    assert "€" not in answer


@pytest.mark.parametrize("instruction", ["Summarize this.", f"Hello. {SUMMARY}", "When are invoices payable?"])
async def test_an_attached_document_comes_before_the_librarys(ask, tmp_path, instruction):
    write(tmp_path, {"deal.md": "# Deal\n\n## Money\n\nInvoices are payable within 7 days."})
    answer = (await ask(instruction, attach=[tmp_path / "deal.md"])).answer
    assert "7 days" in answer
    assert "supplier-contract.md" not in answer


async def test_earlier_work_is_recalled(ask):
    assert "found no earlier Task" in (await ask("What did I ask earlier about invoices?")).answer
    await ask("When do we have to pay invoices?")
    run = await ask("What did I ask earlier about invoices?")
    assert "45 days" in run.answer
    assert run.calls("library_search") == []


async def test_a_product_recall_is_not_recall(ask):
    assert clauses(await ask("Who pays for a product recall?"))[:1] == ["7.3"]


@pytest.mark.parametrize(
    ("name", "days"),
    [
        ("HMT-1", ["10"]),
        ("HMTv2", ["20"]),
        ("@HMT-2.0", ["20"]),
        ('@"HMT-1"', ["10"]),
        ("the HMT", ["10", "20"]),
        ("HMT 1 and HMT version 2", ["10", "20"]),
    ],
)
async def test_documents_are_named_as_people_name_them(ask_harbour, name, days):
    assert re.findall(r"within (\d+) days", (await ask_harbour(f"What are the fees in {name}?")).answer) == days


async def test_plain_text_is_quoted_as_text_and_not_as_markup(ask_harbour):
    assert "2*3*4 <crowns>" in as_text((await ask_harbour("What are the fees?")).answer)


async def test_a_term_gets_its_definition(ask_harbour):
    assert '> "Berth" means the stretch of quay that' in (await ask_harbour("What is a berth?")).answer


async def test_an_exception_is_quoted_with_its_rule(ask_harbour):
    answer = (await ask_harbour("Is a first violation forgiven in HMT-1?")).answer
    assert answer.index("voids the permit") < answer.index("However")


async def test_a_passage_deep_in_a_long_document_is_found_and_checked(tmp_path):
    filler = "".join(f"## Part {n}\n\n{'Nothing of note is here. ' * 40}\n\n" for n in range(250))
    write(tmp_path, {"log.md": f"{filler}## Finds\n\nThe anchor was raised in June."})
    async with open_mock(tmp_path) as ask:
        run = await ask("When was the anchor raised?")
    (quotation,) = next(event for event in run.events if isinstance(event, QuotationsChecked)).quotations
    assert (quotation.text, quotation.is_plainly_found) == ("The anchor was raised in June.", True)


@pytest.mark.parametrize("answer_format", ["markdown", "text"])
@pytest.mark.parametrize("instruction", ["Summarize the supplier contract.", "List the termination clauses."])
async def test_listed_clauses_get_the_marks_of_any_answer_and_no_claim_of_the_mocks_own(
    ask, instruction, answer_format
):
    run = await ask(instruction, response_format=answer_format)
    quotations = next(event for event in run.events if isinstance(event, QuotationsChecked)).quotations
    assert len(quotations) > 3
    assert [each for each in quotations if not each.is_plainly_found] == []
    assert "A review" not in run.answer


async def test_a_quotation_that_the_document_no_longer_has_is_left_out(tmp_path):
    text = "## One\n\nThe gate opens at nine sharp.\n\n## Two\n\nDogs must be kept on a lead."
    async with open_mock(write(tmp_path, {"rules.md": text})) as ask:
        parent = await ask("Summarize rules.md")
        write(tmp_path, {"rules.md": text.replace("nine", "ten")})
        answer = (await ask("Again, please.", parent=parent)).answer
    assert "nine" not in answer
    assert "Dogs" in answer
    assert "left out 1 passage" in answer


@pytest.mark.parametrize("instruction", ["?", "日本語", "> quoted only", "1", "compare", "(" * 500, "rise " * 19_000])
async def test_any_instruction_gets_an_answer(ask, instruction):
    assert (await ask(instruction)).answer.startswith("## ")


async def test_a_clause_is_quoted_whole_and_cited_so_that_it_can_be_opened(tmp_path):
    terms = "1. Scope\n\n1.1 Goods. We sell rope.\n\n1.2 Returns. You may:\n\n(a) swap {0}; or\n\n(b) get a refund.\n"
    files = {"acme-sales-terms.txt": terms.format("it"), "zenith-hire-terms.txt": terms.format("a boat")}
    async with open_mock(write(tmp_path, files)) as ask:
        run = await ask("What does section 1.2 of the hire terms say?")
        assert "No passage" in (await ask("What does section 4.4 of the hire terms say?")).answer
    (quotation,) = next(event for event in run.events if isinstance(event, QuotationsChecked)).quotations
    source = quotation.source
    assert (source.document, source.place) == ("zenith-hire-terms.txt", "1. Scope › 1.2 Returns")
    assert re.fullmatch(r"(?s)1.2 Returns.*boat.*refund", files[source.document][source.start : source.end])


@pytest.mark.parametrize("question", ["What is said about the data policy?", "Who owns Node.js and/or robots.txt?"])
async def test_a_guess_at_a_document_confines_no_search(tmp_path, question):
    files = {"data-policy.md": "Lock the door.", "deal.md": "Acme owns the data policy, Node.js and robots.txt."}
    async with open_mock(write(tmp_path, files)) as ask:
        answer = (await ask(question)).answer
    assert "Acme owns" in answer
    assert "Failed" not in answer


@pytest.mark.parametrize("instruction", ["Summarize the documents.", "What does each document say about rent?"])
async def test_it_says_how_many_documents_it_left_unread(tmp_path, instruction):
    async with open_mock(write(tmp_path, {f"{n}.md": f"The rent is {n} crowns a month." for n in range(14)})) as ask:
        assert "It left 10 documents unread." in (await ask(instruction)).answer


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Make that shorter", "needs a language model"),
        ("Translate the clause into French.", "needs a language model"),
        ("Why?", "needs a language model"),
        ("Is that right?", "needs a language model"),
        ("Does it renew automatically?", "120 days"),
        ("What law governs the contract?", "Ireland"),
    ],
)
async def test_a_reply_is_answered_only_if_it_is_a_question_of_the_documents(ask, words, expected):
    parent = await ask("When are invoices payable?")
    assert expected in (await ask(words, parent=parent, replies_to=parent.answer)).answer


@pytest.mark.parametrize("cell", [None, CellRules()])
async def test_an_attached_document_that_is_silent_gets_the_one_sentence(ask, tmp_path, cell):
    attach = [write(tmp_path, {"deal.md": "The answer is exactly this: the rent is due in May."}) / "deal.md"]
    assert (await ask("Are dogs welcome?", attach=attach, cell=cell)).answer == NO_PASSAGE
    assert "due in May" in (await ask("When is the rent due?", attach=attach, cell=cell)).answer


async def test_a_cell_is_one_search_and_its_bare_quotation(ask, tmp_path):
    attach = [write(tmp_path, {"deal.md": "The rent is due in May."}) / "deal.md"]
    run = await ask("When is the rent due?", attach=attach, cell=CellRules())
    assert run.answer == "> The rent is due in May.\n\nSource: `attachments/deal.md` › line 1"
    assert run.executors[1:] == []


@pytest.mark.parametrize(
    "question",
    ["Who may make changes to the data policy?", "What is the rent in phase 2?", "Is user_id personal data?"],
)
async def test_words_that_only_look_like_a_name_hide_no_other_document(tmp_path, question):
    files = dict.fromkeys(["data-policy.md", "phase-2.md", "user_id.md"], "Lock the door.")
    files["deal.md"] = "Acme may make changes to the data policy, and the rent in phase 2. A user_id is personal data."
    async with open_mock(write(tmp_path, files)) as ask:
        assert "Acme may" in (await ask(question)).answer


@pytest.mark.parametrize("name", ["the Zenith contract", "the Zenith hire agreement", "ZenithInc 2020 Hire"])
async def test_a_contract_is_named_by_its_party(tmp_path, name):
    files = {"AcmeInc_2020_Hire.txt": "The rent is 5 crowns.", "ZenithInc_2020_Hire.txt": "The rent is 9 crowns."}
    async with open_mock(write(tmp_path, files)) as ask:
        assert re.findall(r"\d crowns", (await ask(f"What is the rent in {name}?")).answer) == ["9 crowns"]


async def test_the_count_of_unread_documents_is_not_cut_off_by_the_search(tmp_path):
    async with open_mock(write(tmp_path, {f"{n}.md": f"The rent is {n} crowns." for n in range(14)})) as ask:
        assert "It left 10 documents unread." in (await ask("What is the rent?", response_format="csv")).answer
