import re

import pytest

from duale_tui.library.grants import Grants
from duale_tui.library.library import SAMPLE, AttachedFile, open_library
from duale_tui.sdk.errors import UsageError
from tests.library.files import call, found, listed, write


@pytest.fixture
async def sample():
    async with open_library(SAMPLE, data_dir=None) as library:
        yield library


@pytest.fixture
def docs(tmp_path):
    write(tmp_path, {"outside.md": "Walrus secret."})
    return write(tmp_path / "docs", {"open.md": "Walrus facts.", "hr/pay.md": "Walrus salaries.", "hr/x.png": b"x"})


async def test_search_finds_other_forms_of_a_word_under_their_heading(sample):
    assert (await found(sample, "How is it terminated on insolvency?"))[0] == (
        "supplier-contract.md",
        "9. Termination › 9.3 For insolvency",
    )


async def test_search_can_keep_to_one_document(sample):
    assert await found(sample, "termination", document="procurement-policy.md") == [
        ("procurement-policy.md", "2. Standard terms › 2.3 Termination")
    ]


@pytest.mark.parametrize(
    "query",
    ["", '"', "a AND", "NEAR(x y", "text:* -^", "'; DROP TABLE x", "\0", "\ud800", "日本語", "²", "x " * 50_000],
)
async def test_no_query_is_a_syntax_error(sample, query):
    assert (await call(sample, "library_search", query=query)).outcome == "succeeded"


async def test_a_long_document_is_read_in_parts_that_add_up(sample):
    parts, offset = [], 0
    while offset is not None:
        result = await call(sample, "library_read", document="supplier-contract.md", offset=offset, length=900)
        header, _, text = result.output.partition("\n\n")
        parts.append(text)
        offset = int(more[1]) if (more := re.search(r"offset=(\d+)", header)) else None
    assert len(parts) > 4
    assert "".join(parts) == (SAMPLE / "supplier-contract.md").read_text()


async def test_one_section_can_be_read(sample):
    text = (await call(sample, "library_read", document="supplier-contract.md", heading="termination")).output
    assert re.findall(r"\*\*(\d+)\.\d", text) == ["9"] * 6


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"document": "supplier_contract.md"}, "Did you mean supplier-contract.md?"),
        ({"document": "a\0b"}, "library_list"),
        ({"document": "x" * 5_000}, "library_list"),
        ({"document": "price-schedule.md", "heading": "Warranty"}, "1. Unit prices; 2. Volume discounts"),
        ({"document": "price-schedule.md", "offset": 10**9}, "past the end"),
    ],
)
async def test_a_read_that_fails_says_what_to_try(sample, arguments, advice):
    result = await call(sample, "library_read", **arguments)
    assert result.outcome == "failed"
    assert advice in result.output


async def test_a_long_list_is_paged_with_the_wanted_documents_first(tmp_path):
    write(tmp_path, {**{f"{n:03}.md": "Text." for n in range(120)}, "z.md": "# Lease\n\nText."})
    async with open_library(tmp_path, data_dir=None) as library:
        first = (await call(library, "library_list", about="the lease")).output
        assert (first["documents"][0]["document"], first["total"]) == ("z.md", 121)
        assert len(await listed(library, offset=first["next_offset"])) == 21


@pytest.mark.parametrize(
    "name", ["../outside.md", "hr/../../outside.md", "{tmp}/outside.md", "link.md", "up/outside.md"]
)
async def test_a_path_that_leaves_the_library_is_blocked(docs, tmp_path, name):
    (docs / "link.md").symlink_to(tmp_path / "outside.md")
    (docs / "up").symlink_to(tmp_path)
    async with open_library(docs, data_dir=None) as library:
        assert (await call(library, "library_read", document=name.format(tmp=tmp_path))).outcome == "blocked"
        assert await found(library, "secret") == []
        assert ("link.md", "it is a link that leaves the folder") in library.skipped


@pytest.mark.parametrize("query", ["合同如何终止？", "终", "해지", "สัญญาสิ้นสุดเมื่อใด"])
async def test_words_are_found_in_scripts_without_spaces(tmp_path, query):
    files = {"a.md": "任何一方可以终止本协议。계약을 해지할 수 있다. สัญญาจะสิ้นสุดลง", "b.md": "买方应付款。"}
    async with open_library(write(tmp_path, files), data_dir=None) as library:
        assert await found(library, query) == [("a.md", "")]


async def test_a_link_within_the_library_is_another_name_for_one_document(docs):
    (docs / "latest").symlink_to("open.md")
    async with open_library(docs, data_dir=None) as library:
        assert "Walrus facts." in (await call(library, "library_read", document="latest")).output
        assert await found(library, "facts") == [("open.md", "")]


async def test_denied_documents_stay_hidden_in_an_index_that_another_identity_built(docs, tmp_path):
    (docs / "alias.md").symlink_to("hr/pay.md")
    async with open_library(docs, data_dir=tmp_path / "data") as library:
        assert len(await found(library, "walrus")) == 2
    async with open_library(docs, data_dir=tmp_path / "data", grants=Grants(deny=("hr/*",))) as library:
        assert await listed(library) == ["open.md"]
        assert await found(library, "walrus") == [("open.md", "")]
        assert library.skipped == []
        for name in ("hr/pay.md", "./hr//pay.md", "HR/pay.md", "alias.md", "hr/absent.md"):
            assert (await call(library, "library_read", document=name)).outcome == "blocked"
            assert (await call(library, "library_search", query="walrus", document=name)).outcome == "blocked"


@pytest.mark.parametrize(
    ("grants", "permitted"),
    [
        (Grants(), True),
        (Grants(allow=("legal/*",)), False),
        (Grants(allow=("*.md",)), True),
        (Grants(allow=("*.md",), deny=("*/pay.md",)), False),
        (Grants(deny=("hr",)), False),
        (Grants(deny=("**/hr/",)), False),
        (Grants(deny=("h",)), True),
    ],
)
def test_deny_wins_and_no_allow_pattern_allows_everything(grants, permitted):
    assert grants.permits("hr/2030/pay.md") is permitted


async def test_an_attachment_joins_the_library_for_its_own_task_alone(docs, tmp_path):
    write(tmp_path, {"plan.json": '{"animal": "narwhal, not walrus"}'})
    files = [AttachedFile("attachments/plan.json", tmp_path / "plan.json")]
    async with open_library(docs, data_dir=tmp_path / "data") as library:
        assert (await listed(library, attachments=files))[0] == "attachments/plan.json"
        assert (await found(library, "walrus", attachments=files))[0] == ("attachments/plan.json", "")
        assert "narwhal" in (await call(library, "library_read", files, document="attachments/plan.json")).output

        assert await found(library, "narwhal") == []
        assert (await call(library, "library_read", document="attachments/plan.json")).outcome == "failed"
        assert not any(b"narwhal" in file.read_bytes() for file in tmp_path.glob("data/libraries/*"))


async def test_grants_apply_to_attachments(docs, tmp_path):
    files = [AttachedFile("attachments/outside.md", tmp_path / "outside.md")]
    async with open_library(docs, data_dir=None, grants=Grants(deny=("attachments",))) as library:
        assert await found(library, "secret", attachments=files) == []
        assert (await call(library, "library_read", files, document="attachments/outside.md")).outcome == "blocked"


async def test_an_unreadable_attachment_is_refused_with_the_reason(sample, tmp_path):
    write(tmp_path, {"old.txt": b" "})
    with pytest.raises(UsageError, match=r"old\.txt: it holds no text"):
        await sample.check_attachment(tmp_path / "old.txt")
