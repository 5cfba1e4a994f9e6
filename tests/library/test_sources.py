import pytest

from duale_tui.documents.quotations import quotations_in
from duale_tui.documents.wordfinder import WordFinder
from duale_tui.harness.tools.library import LibraryTools
from duale_tui.harness.tools.tool import Invocation
from duale_tui.library import checking
from duale_tui.library.checking import check_quotations
from duale_tui.library.grants import Grants
from duale_tui.library.library import AttachedFile, DocumentError, NotAllowedError, Scope, open_library
from duale_tui.testing import FakeClock
from tests.clocks import START
from tests.documents.readers.files import SCAN, pdf
from tests.library.files import call, write

TEXT = (
    "The **Supplier’s** ofﬁce is not liable[^1] for a non-exclusive, ter-\nminable licence — "
    "it can't cost $1.5 or -3%.\n"
    "See [the plan](http://localhost/plan). 买方应在十日内付款。"
)


@pytest.mark.parametrize(
    ("words", "is_there"),
    [
        ("the supplier's OFFICE is *not* liable for", True),
        ("a non-exclusive terminable licence - it can’t", True),
        ("[t]he Supplier's office … not liable […] licence", True),
        ("cost $1.5 or −3%. See the plan", True),
        ("应在十日内付款", True),
        ("office is liable", False),
        ("office is not at all liable", False),
        ("office is not viable", False),
        ("office isnot liable", False),
        ("exclusive, terminable licence", False),
        ("licence it can", False),
        ("it can't cost $15", False),
        ("it can't cost €1.5", False),
        ("cost $1.5 or 3%", False),
        ("it can't cost $1", False),
        ("licence … is not liable", False),
        ("应在五日内付款", False),
    ],
)
def test_typesetting_may_differ_and_words_may_not(words, is_there):
    assert (WordFinder(TEXT, 0, len(TEXT)).find(words) != []) is is_there


@pytest.mark.parametrize(
    "answer",
    [
        *(
            f"It says {left}pay in May{right}."
            for left, right in ['""', "“”", "„“", "«»", "»«", "「」", "『』", "‘’", "''"]
        ),
        "> pay in\n> **May**\n> — deal.md",
        '- > "pay in May" (clause 3)',
        'A 5" pipe, the "Term", the parties\' view and "pay in May".',
        '`"not this one"` [a](http://localhost "nor this one")\n\n```\n> "or this one"\n```\n\n'
        '    "or this code"\n\n"pay in May"',
        '{"some long key": "It says \\"pay in May\\" there"}',
    ],
)
def test_quotations_are_told_from_other_marks(answer):
    assert [each.text for each in quotations_in(answer)] == ["pay in May"]


@pytest.fixture
def docs(tmp_path):
    shared = "Notice must be given in writing."
    files = {
        "a.md": f"## Post\n\n{shared}",
        "b.md": f"## Mail\n\n{shared} Use the blue form.",
        "hr/c.md": "Pay is secret.",
    }
    return write(tmp_path / "docs", files)


async def test_a_quotation_is_found_where_the_task_read_it_and_only_under_the_grants(docs):
    answer = '"must be given in writing", "Pay is secret" and "use the red form"'
    async with open_library(docs, data_dir=None, grants=Grants(deny=("hr",))) as library:
        unaided = await check_quotations(library, answer)
        retrieved = (await call(library, "library_search", query="blue")).sources
        first, *others = (await check_quotations(library, answer, retrieved)).quotations
        opened = await library.open_source(first.source)
    assert unaided.quotations[0].source.document == "a.md"
    assert (first.source.document, first.source.place) == ("b.md", "Mail")
    assert opened.document.text[slice(*opened.span)] == first.text
    assert [each.source for each in others] == [None, None]


async def test_a_run_of_common_words_is_found_among_many_documents(tmp_path):
    files = {f"{n}.md": "Liable, liable." for n in range(40)} | {
        "z.md": f"It shall not be liable. {'More text. ' * 50}"
    }
    async with open_library(write(tmp_path, files), data_dir=None) as library:
        assert (await check_quotations(library, '"shall not be liable"')).quotations[0].source.document == "z.md"


async def test_a_quotation_may_cross_a_page_footer(tmp_path):
    async with open_library(
        write(tmp_path, {"a.txt": "The rent is\n\nPage 2 of 9\n\ndue in May."}), data_dir=None
    ) as library:
        assert (await check_quotations(library, '"rent is due in May"')).quotations[0].source


async def test_a_quotation_that_was_not_looked_for_is_not_marked_as_missing(docs, monkeypatch):
    monkeypatch.setattr(checking, "MAX_QUOTATIONS", 1)
    async with open_library(docs, data_dir=None) as library:
        checked = await check_quotations(library, '"use the blue form" and "given in writing"')
    assert (len(checked.quotations), checked.caveat) == (1, "1 more quotation could not be checked.")


async def test_a_source_opens_without_indexing_and_says_what_became_of_its_file(docs):
    async with open_library(docs, data_dir=None) as library:
        (source,) = (await call(library, "library_search", query="secret")).sources
    async with open_library(docs, data_dir=None, grants=Grants(deny=("hr",))) as library:
        with pytest.raises(NotAllowedError):
            await library.open_source(source)
    async with open_library(docs, data_dir=None) as library:
        assert (await library.open_source(source))[1:] == ((0, 14), False)
        write(docs, {"hr/c.md": "New. Pay is secret."})
        assert (await library.open_source(source))[1:] == ((5, 18), True)
        write(docs, {"hr/c.md": "Pay is public."})
        assert (await library.open_source(source))[1:] == (None, True)
        (docs / "hr/c.md").unlink()
        with pytest.raises(DocumentError, match="cannot be opened"):
            await library.open_source(source)
        assert not library.is_indexed


async def test_with_attachments_only_the_folder_is_never_touched(docs, tmp_path):
    files = [AttachedFile("attachments/d.md", write(tmp_path, {"d.md": "Notice is by pigeon."}) / "d.md")]
    async with open_library(docs, data_dir=None) as library:
        tools = LibraryTools(library, FakeClock())
        search, read, _ = await tools.tools(files, attachments_only=True)
        result = await search.run(Invocation("t", "c", {"query": "notice"}, START, files, attachments_only=True))
        refused = await read.run(Invocation("t", "c", {"document": "a.md"}, START, files, attachments_only=True))
        checked = await check_quotations(library, '"is by pigeon", "given in writing"', (), Scope(files, True))
        assert (await library.open_source(*result.sources)).document.text == "Notice is by pigeon."
        assert (
            await tools.describe(files, attachments_only=True)
            == "The Library holds only what is attached: attachments/d.md."
        )
        assert (refused.outcome, library.revision) == ("blocked", 0)
    assert [bool(each.source) for each in checked.quotations] == [True, False]


async def test_the_description_names_the_documents(docs):
    async with open_library(docs, data_dir=None) as library:
        description = await LibraryTools(library, FakeClock()).describe((), attachments_only=False)
    assert description == "The Library is the folder docs, with 3 documents: a.md, b.md, hr/c.md."


async def test_what_could_not_be_read_is_told_to_the_model_the_user_and_doctor(docs):
    write(docs, {"photo.png": b"x", "mixed.pdf": pdf(["Notice of the sale."], SCAN)})
    async with open_library(docs, data_dir=None) as library:
        result = await call(library, "library_search", query="notice")
        warnings = " ".join(finding.detail for finding in await library.check() if finding.warning)
        caveat = (await check_quotations(library, '"not in any file"')).caveat
    for told in (result.output["note"], result.notice, warnings, caveat):
        assert all(words in told for words in ("photo.png", "mixed.pdf", "page 2"))
