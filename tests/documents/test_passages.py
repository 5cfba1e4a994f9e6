import random
import sqlite3
from pathlib import Path

import pytest

from duale_tui.documents.passages import MAX_PASSAGE, DocumentText
from duale_tui.documents.readers import Anchor, Document, ReadOptions, Unit
from duale_tui.harness.tools.library import LibraryTools
from duale_tui.harness.tools.tool import Invocation
from duale_tui.library.library import SAMPLE, open_library
from duale_tui.testing import FakeClock
from tests.clocks import START
from tests.library.files import call, found, write

PIECES = [
    *(
        "# ",
        "## ",
        "###### ",
        "1. ",
        "1.1 ",
        "2. ",
        "2.1 ",
        "Article IV ",
        "第三条",
        "(a) ",
        "- ",
        "> ",
        "**",
        "```",
        "~~~",
    ),
    *("\n", "\n", "\n\n", "\n\n", "  ", "\n---\n", "\n===\n", "| a | b |\n|---|---|\n", "| c | d |\n", "title: x\n"),
    *("Fees", "TERM", "EXHIBIT A", "The rent is due. ", "word " * 90, "x" * 1_700, "合同期限。" * 70, "Page 2 of 3"),
]


def document(text, *, is_plain=True):
    return DocumentText("a", Path("a"), Document(text, (Anchor(0, Unit.LINE, "1"),), is_plain=is_plain))


def place_of(words, text, **options):
    read = document(text, **options)
    return next(each.place for each in read.passages if each.start <= text.index(words) < each.end)


@pytest.mark.parametrize("is_plain", [True, False])
def test_every_visible_character_is_in_exactly_one_passage(is_plain):
    rng = random.Random(1)
    for _ in range(400):
        text = "".join(rng.choices(PIECES, k=rng.randint(1, 40)))
        passages = document(text, is_plain=is_plain).passages
        assert "".join("".join(text[each.start : each.end] for each in passages).split()) == "".join(text.split())
        assert all(0 < each.end - each.start <= MAX_PASSAGE for each in passages)


RUN_TOGETHER = """1. SCOPE 1.1 Goods. We sell rope as Section 1.2 Tools allows, at 1.3 Euros. 1.2 Tools. We lend knives

Acme Supply Agreement

Page 1 of 2

and saws. 2. Term. It lasts a year, unless: 1. The boat sinks. 2. The sea dries. 3. The crew leaves.

Acme Supply Agreement

3. Law. The law of the sea applies. IN WITNESS WHEREOF they signed.

Acme Supply Agreement

EXHIBIT A

The rope is blue, and ten metres long.
"""


@pytest.mark.parametrize(
    ("words", "place"),
    [
        ("Euros", "1. SCOPE › 1.1 Goods"),
        ("saws", "1. SCOPE › 1.2 Tools"),
        ("crew", "2. Term"),
        ("sea applies", "3. Law"),
        ("signed", "lines 11–13"),
        ("blue", "EXHIBIT A"),
    ],
)
def test_a_passage_is_cited_by_the_clause_that_it_is_under_and_never_by_a_footer(words, place):
    assert place_of(words, RUN_TOGETHER) == place


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (
            "1. Fees ..... 2\n2. Term ..... 3\n\nIt is HERE agreed.\n\n1. Fees. Pay it all.\n\n2. Term. It is long.",
            "lines 1–4",
        ),
        ("1.1 We sell some rope.\n\n1.2 [redacted] HERE.\n\n1.3 We lend a saw.", "1.2"),
        ("1. Sale\n\n1.1 We sell some rope, 1.2 and HERE too.\n\n1.3 We lend a saw.", "1. Sale"),
        ("第一条 总则\n\n双方同意。\n\n第二条 付款\n\n十日内付款HERE。", "第二条 付款"),
        ("Use\n===\n\nIt is easy.\n\nSetup\n-----\n\nRun it HERE.", "Setup"),
    ],
)
def test_other_ways_of_typing_an_outline(text, place):
    assert place_of("HERE", text) == place


def test_a_list_or_code_under_a_markdown_heading_opens_no_section():
    text = "# Guide\n\n## 4. Setup\n\n1. Open the big box.\n2. Take it all out.\n\n```\n# comment\n```\n\nDone HERE."
    assert place_of("HERE", text, is_plain=False) == "4. Setup"


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("付款", "zh.md"),
        ("款", "zh.md"),
        ("解約はいつ", "ja.md"),
        ("계약", "ko.md"),
        ("STRASSE", "de.md"),
        ("ｏｆﬁｃｅ", "de.md"),
        ("Wo sind die Kündigungsfristen?", "de.md"),
        ("Bu\u0308ro", "de.md"),
        ("lonely", "heading.md"),
    ],
)
async def test_words_are_found_however_they_are_written(tmp_path, query, name):
    files = {
        "zh.md": "买方应在十日内付款",
        "ja.md": "本契約の解約には通知が必要です。",
        "ko.md": "본계약은 유효하다.",
        "de.md": "Straße, office, Büro, Kündigungsfrist.",
        "heading.md": f"Text.\n\n## {'Very ' * 60}lonely\n\n## Next",
    }
    async with open_library(write(tmp_path, files), data_dir=None) as library:
        assert [document for document, _ in await found(library, query)] == [name]


@pytest.mark.parametrize("query", ["section 9.2", "What does clause 9.2(a) say?", "§ 9.2", "9.2 of the contract"])
async def test_a_clause_is_found_by_its_number(query):
    async with open_library(SAMPLE, data_dir=None) as library:
        assert (await found(library, query))[0] == ("supplier-contract.md", "9. Termination › 9.2 For breach")


async def test_an_unfinished_word_finds_those_that_it_begins():
    async with open_library(SAMPLE, data_dir=None) as library:
        await library.refresh()
        assert await library.search("insol") == []
        assert "insolvent" in (await library.search("insol", unfinished=True))[0].text


async def test_each_part_of_a_long_table_has_its_header(tmp_path):
    rows = "\n".join(f"item{n},{n}" for n in range(1_000))
    async with open_library(write(tmp_path, {"stock.csv": f"name,count\n{rows}"}), data_dir=None) as library:
        (match,) = (await call(library, "library_search", query="item900")).output["matches"]
    assert match["excerpt"].startswith("name,count\nitem")
    assert match["location"].startswith("lines ")


async def test_a_small_context_gets_fewer_passages_and_none_cut(tmp_path):
    paragraph = "Rope is strong. " * 50 + "The end."
    async with open_library(write(tmp_path, {"a.md": f"{paragraph}\n\n" * 8}), data_dir=None) as library:
        search, *_ = await LibraryTools(library, FakeClock()).tools()
        result = await search.run(Invocation("task", "call", {"query": "rope"}, START, room=1_800))
    assert [match["excerpt"] for match in result.output["matches"]] == [paragraph] * 3
    assert (len(result.sources), result.output["left_out_for_room"]) == (3, 5)


async def test_an_index_of_the_first_format_or_another_encoding_is_rebuilt(tmp_path):
    docs, data = (
        write(tmp_path / "docs", {"a.txt": "Договор вступает в силу сегодня.".encode("cp1251")}),
        tmp_path / "data",
    )
    async with open_library(docs, data_dir=data) as library:
        assert await found(library, "договор") == []
    async with open_library(docs, data_dir=data, options=ReadOptions("cp1251")) as library:
        assert await found(library, "договор") == [("a.txt", "")]
    (index,) = data.glob("libraries/*.sqlite3")
    with sqlite3.connect(index) as db:
        db.executescript(
            "DROP TABLE removals; DROP TABLE passages;"
            "CREATE VIRTUAL TABLE passages USING fts5(document, heading, text);"
            "PRAGMA user_version = 1"
        )
    db.close()
    async with open_library(docs, data_dir=data, options=ReadOptions("cp1251")) as library:
        assert await found(library, "договор") == [("a.txt", "")]


@pytest.mark.parametrize(
    ("ending", "place"),
    [
        ("ACME INC.\nBy: /s/ HERE", "lines 5–6"),
        ("[Signature page follows]\n\nHERE it is.", "lines 5–7"),
        ("Exhibit A\nThe windows are cleaned HERE.", "Exhibit A"),
        (
            "Annex 2 - On data\n\n1. Scope. It is all HERE.\n\n2. End. It is in May.",
            "Annex 2 - On data › 1. Scope",
        ),
        ("2A. Audit\n\nWe may look HERE.", "lines 5–7"),
        ("3. 30 days later it is HERE.", "line 5"),
        ("It is set out in\nSchedule 1\nand HERE.", "2. Law"),
    ],
)
def test_the_last_clause_ends_where_something_else_begins(ending, place):
    assert (
        place_of("HERE", f"1. Fees. The buyer pays it all.\n\n2. Law. The law of the sea applies.\n\n{ending}") == place
    )


def test_signatures_are_not_under_the_last_numbered_heading():
    text = "## 1. Fees\n\nPay it all.\n\n## 2. Law\n\nIt applies.\n\nSigned for Acme HERE."
    assert place_of("HERE", text, is_plain=False) == "line 9"


@pytest.mark.parametrize(
    ("text", "words", "is_there"),
    [
        ("He is ~~not~~ liable", "He is not liable", False),
        ("He is ~~not~~ liable", "He is liable", True),
        ("He is not liable", "He is … liable", False),
        ("He is, not later than May, liable", "He is … liable", True),
        ("We pay 1 500 000 euros", "We pay 1 500", False),
        ("We pay 1 500 000 euros", "500 000 euros", False),
        ("We pay $5m or 5%", "We pay $5", False),
        ("We pay 1/2 of it", "2 of it", False),
        ("We pay ₩500", "We pay ₽500", False),
        ("ผู้ขายไม่ต้องรับผิด", "ผู้ขายไม้ต้องรับผิด", False),
        ("Rent is due.[^1]\n\n[^1]: See the law.\n\nPay it.", "Rent is due. Pay it", True),
    ],
)
def test_a_quotation_cuts_no_figure_and_hides_no_negation(text, words, is_there):
    assert (document(text, is_plain=False).find(words) is not None) is is_there


def test_a_text_is_cut_alike_however_much_of_it_is_searched_at_once(monkeypatch):
    text = "".join(f"{n}. Clause Name. It refers to section {n + 1}.2 of the agreement.\n\n" for n in range(1, 60))
    whole = DocumentText("a", Path("a"), Document(text, is_plain=True)).passages
    monkeypatch.setattr("duale_tui.documents.outline._SEARCHED_AT_ONCE", 7)
    assert len(whole) == 59
    assert DocumentText("a", Path("a"), Document(text, is_plain=True)).passages == whole


async def test_a_search_goes_on_past_the_passages_of_one_long_document(tmp_path):
    files = {f"{number}.md": "Notice. " * number + "Other words. " * 20 for number in range(1, 7)}
    async with open_library(write(tmp_path / "docs", files), data_dir=None) as library:
        await library.check()
        assert [match.source.document for match in await library.search("notice", limit=5)] == [*files][:0:-1]
