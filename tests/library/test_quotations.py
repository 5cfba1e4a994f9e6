"""What the mark of a quotation says, for answers as models write them."""

from pathlib import Path

import pytest

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.readers import Document
from duale_tui.documents.readers.marks import Fragment, Look, marked
from duale_tui.library.checking import check_in, check_quotations
from duale_tui.library.library import AttachedFile, Scope, open_library
from duale_tui.wording import quotation_mark
from tests.library.files import call, write

LEASE = """# Lease

## 1. Rent

The Tenant pays rent on the first day of each month. The credit is (1,250) in the second year. The deposit is Ten
Thousand Dollars ($10,000) in cash, due within thirty (30) days. Notices must be in writing.

## 2. Repairs

The Landlord shall not be answerable for frost damage. The Landlord shall mend the roof. Subject to section 1, the
Tenant keeps the garden tidy. ~~The Landlord paints the fence.~~

## 3. Ending

Neither side may end this Lease before June. If the Tenant does not pay, the Landlord may change the locks.
Notices must be in writing.

The Tenant must not:

- (a) sublet the flat; or
- (b) keep any animal there.
"""
RENT = "The Tenant pays rent on the first day of each month."


@pytest.fixture
async def check(tmp_path):
    files = {"lease.md": LEASE, "globex-loan.md": "Interest accrues from day to day.", "memo.md": "Lunch is at noon."}
    async with open_library(write(tmp_path, files), data_dir=None) as library:
        reads = [await call(library, "library_read", document=name) for name in ("lease.md", "globex-loan.md")]
        retrieved = [source for read in reads for source in read.sources]

        async def check(answer, *asked):
            return (await check_quotations(library, answer, retrieved, asked=asked)).quotations

        yield check


@pytest.mark.parametrize(
    "answer",
    [
        f"> {RENT} (lease.md, Section 1)",
        f"> {RENT} (Lease, clause 1(a), p. 2) [3]",
        f"> {RENT} — *Lease*, § 1",
        f"> {RENT}[^1]",
        f"> {RENT} [emphasis added]【4:0†source】",
        f"> {RENT}\n> lease.md, Section 1",
        f"> {RENT}\n>\n> **Source:** the lease",
        f"> **Section 1:** {RENT}",
        f"> **When rent is due**: {RENT}",
        f"> **1.1 Rent.** {RENT}",
        f"> [Article 1] {RENT}",
        f"> Section 1 – {RENT}",
        f"> Section 1. {RENT} (1)",
        f"> Clause 1 says: {RENT} (emphasis mine)",
        f"> [2] {RENT} (see s. 1 above)",
        f"> **Rent** — {RENT}<sup>1</sup>",
        f"> **When to pay**\n> {RENT} lease.md, Section 1",
        f"> `lease.md`: {RENT}",
        f'> From lease.md: "{RENT}"',
        f'> Clause 1: "{RENT}"',
        f"> As section 1 puts it, “{RENT}”",
        "> The Tenant pays rent on the\nfirst day of each month.",
        f'| Clause | Words |\n|---|---|\n| 1 | "{RENT}" |',
        f'1. ```sh\n   ls\n   ```\n\nIt says "{RENT}"',
        f'> [!NOTE]\n> This is no legal advice.\n\nSection 2 is silent. The lease has "{RENT} (Section 1)"',
    ],
)
async def test_a_citation_or_a_label_is_no_part_of_a_quotation(check, answer):
    (quotation,) = await check(answer)
    assert (quotation.text, quotation_mark(quotation)) == (RENT, "found in lease.md, 1. Rent")


@pytest.mark.parametrize("name", ["rents.xlsm", "scan.tiff"])
async def test_a_file_of_any_format_that_is_read_can_be_cited(check, name):
    (quotation,) = await check(f"> {RENT} ({name})")
    assert (quotation.text, quotation.elsewhere) == (RENT, f"the answer cites {name}")


@pytest.mark.parametrize(
    "answer",
    [
        f"> {RENT} (unless the Landlord is away)",
        f"> {RENT} (subject to Section 3)",
        f"> {RENT} (Not Binding)",
        "> Rent is free (lease.md)",
        "> lease.md: Rent is free for ever.",
        f"> {RENT} (Except In December)",
        "> THE LANDLORD ACCEPTS ALL LIABILITY UNDER SECTION 2",
        '> "The Tenant pays rent" means a gift under Section 2.',
        '> Under Section 1 nobody "pays rent on the first day"',
        f"> {RENT} (1,250)",
        f"> {RENT} — and every bill",
        f"> **The Landlord waives all claims.** {RENT}",
        f"> Only in winter: {RENT}",
        '> The Landlord never "pays rent on the first day"',
        '"The credit is 1,250 in the second year"',
        '"1,250 in the second year"',
    ],
)
async def test_words_that_were_added_and_a_sign_that_was_dropped_are_not_found(check, answer):
    assert [each.source for each in await check(answer)] == [None]


@pytest.mark.parametrize("words", ["The credit is (1,250) in", "$10,000 in cash, due", "(30) days. Notices must"])
async def test_brackets_that_only_repeat_an_amount_may_be_dropped(check, words):
    assert [each.is_plainly_found for each in await check(f'"{words}"')] == [True]


@pytest.mark.parametrize(
    ("words", "left_out"),
    [
        ("The Landlord shall ... answerable for frost", "not be"),
        ("The Landlord shall […] the roof", "mend"),
        ("The Tenant … rent on the … day", "pays … first"),
        ("… side may end this Lease", "Neither"),
        ("Neither side may end this Lease…", "before June"),
    ],
)
async def test_the_mark_shows_what_an_ellipsis_leaves_out(check, words, left_out):
    (quotation,) = await check(f'"{words}"')
    assert (quotation.left_out, quotation.is_plainly_found) == (left_out, False)


@pytest.mark.parametrize(
    ("words", "sentence", "negation"),
    [
        (RENT, "", ""),
        ("side may end this Lease", "Neither side may end this Lease before June.", "Neither"),
        ("Landlord may change the locks", "If the Tenant does not pay, the Landlord may change the locks.", ""),
        ("keep any animal there", "The Tenant must not: … - (b) keep any animal there.", "not"),
    ],
)
async def test_the_documents_own_sentence_is_given(check, words, sentence, negation):
    (quotation,) = await check(f'"{words}"')
    assert (quotation.sentence, quotation.negation, quotation.is_plainly_found) == (sentence, negation, not negation)


async def test_words_that_are_struck_out_are_marked_so(check):
    assert [each.struck_out for each in await check('"The Landlord paints the fence"')] == [True]


@pytest.mark.parametrize(
    ("answer", "elsewhere"),
    [
        ('It says "Lunch is at noon".', "this Task did not retrieve that document"),
        (f'Section 3 says "{RENT}"', "the answer cites clause 3"),
        (f"Clause 2.1 reads:\n\n> {RENT}", "the answer cites clause 2.1"),
        (f"> {RENT}\n\nSource: `globex-loan.md`", "the answer cites globex-loan.md"),
        (f"> {RENT} (tenancy.pdf, p. 2)", "the answer cites tenancy.pdf"),
        (f'The Globex contract says "{RENT}"', "the answer cites globex-loan.md"),
        (f'"Landlord shall mend the roof" (Section 2), and "{RENT}"', ""),
        (f'Unlike Section 3, it has "{RENT}" (Section 1.2).', ""),
        ('Because of section 1, "the Tenant keeps the garden tidy".', ""),
    ],
)
async def test_a_quotation_from_another_place_than_a_reader_would_think_says_so(check, answer, elsewhere):
    *_, quotation = await check(answer)
    assert (quotation.source is not None, quotation.elsewhere) == (True, elsewhere)


def test_words_of_a_tracked_change_that_nobody_accepted_are_marked_so():
    changed = marked([Fragment("The fee is "), Fragment("ten", Look.DELETED), Fragment("nine euros.", Look.INSERTED)])
    document = DocumentText("a.docx", Path("a.docx"), Document(f"{changed}\n\nIt is due in May."))
    quotations = check_in(document, ["The fee is nine euros", "It is due in May", "nine euros. It is due"])
    assert [each.source and each.pending for each in quotations] == [True, False, True]


async def test_words_that_stand_twice_are_found_where_they_are_cited(check):
    (quotation,) = await check('"Notices must be in writing" (Section 3)')
    assert quotation_mark(quotation) == "found in lease.md, 3. Ending"


async def test_the_users_own_words_get_no_mark_unless_a_document_has_them(check):
    asked = f"Is there a right of first refusal? I recall: {RENT}"
    quotations = await check(f'Nothing on a "Right of first refusal", only "{RENT}" and "a made up line".', asked)
    assert [(each.text, bool(each.source)) for each in quotations] == [(RENT, True), ("a made up line", False)]


async def test_an_attachment_needs_no_retrieval_and_can_be_checked_alone(tmp_path):
    file = write(tmp_path, {"lease.md": LEASE}) / "lease.md"
    async with open_library(None, data_dir=None) as library:
        scope = Scope([AttachedFile("attachments/lease.md", file)])
        (quotation,) = (await check_quotations(library, f'"{RENT}" (lease.md)', (), scope)).quotations
        alone = check_in(await library.read_file(file), [RENT, "Rent is free."])
    assert quotation.is_plainly_found
    assert alone == [quotation, alone[1]]
    assert alone[1].source is None


@pytest.mark.parametrize(
    "answer",
    [
        f"It says: <blockquote>{RENT}</blockquote> So pay it on time.",
        f'<blockquote class="a">\n<p>{RENT}</p>\n<cite>lease.md</cite>\n</blockquote>',
        f"<BLOCKQUOTE>\n\n{RENT}\n\n</BLOCKQUOTE>\n\nSo pay it on time.",
        f"Use `<blockquote>` or <blockquote> for these words.\n\n> {RENT}",
    ],
)
async def test_an_html_block_quote_is_marked_as_any_other(check, answer):
    assert [(each.text, each.is_plainly_found) for each in await check(answer)] == [(RENT, True)]


async def test_an_ellipsis_that_omits_nothing_is_not_plainly_found(check):
    (quotation,) = await check("> The Landlord shall … mend the roof.")
    assert (quotation.left_out, quotation.is_plainly_found) == ("", False)
    assert quotation_mark(quotation).startswith("found with an ellipsis, in lease.md")
