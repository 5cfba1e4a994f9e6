"""Markdown and HTML exports: what they carry, and that no outside text can change or run in them."""

import json
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from duale_tui.exports import render
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.events import (
    DocumentCoverage,
    DocumentsCovered,
    Notice,
    Quotation,
    QuotationsChecked,
    SourcesInherited,
    ToolCallStarted,
)
from tests.clocks import START
from tests.journal.records import LIVE, completed

from .tasks import CLAUSE, stored

CHECKED = QuotationsChecked(quotations=[Quotation(text="is not liable", source=CLAUSE), Quotation(text="is liable")])
CALL = ToolCallStarted(timestamp=START, span_id="c", parent_span_id="main", name="library_search", input={})
READABLE = [(scope, form) for scope in ("all", "answer", "conversation") for form in ("md", "html")]


def researched():
    return stored("Who is liable?", SourcesInherited(sources=[CLAUSE]), CALL, CHECKED, completed("# Nobody\n\n12*4*3"))


@pytest.mark.parametrize(("scope", "form"), READABLE)
def test_an_export_carries_the_sources_and_marks_and_only_the_record_has_the_trace(scope, form):
    text = render([researched()], scope, form)
    assert "“is not liable” — found in acme.docx, 3.3" in text
    assert "“is liable” — not found in the Library" in text
    assert "Sources retrieved" in text
    assert ("library_search" in text) == (scope == "all")
    assert "verified" not in text
    assert "/home/someone" not in text


@pytest.mark.parametrize(("scope", "form"), READABLE)
def test_an_export_says_what_the_model_did_not_read(scope, form):
    read = DocumentCoverage(document="acme.docx", characters=100, characters_read=40)
    task = stored("Who?", DocumentsCovered(documents=[read]), Notice(message="Page 3 is a picture."), completed())
    text = render([task], scope, form)
    assert "read 40% of acme.docx" in text
    assert "Page 3 is a picture." in text


def test_json_carries_them_too():
    (task,) = json.loads(render([researched()], "all", "json"))["tasks"]
    assert [source["place"] for source in task["sources"]] == ["3.3"]
    assert [each["found_in"] and each["found_in"]["document"] for each in task["quotations"]] == ["acme.docx", None]


def test_a_live_answer_says_that_its_backend_reports_no_sources():
    assert "This backend reports no sources" in render([stored("Hi", completed(), origin=LIVE)], "answer", "md")


@pytest.mark.parametrize(("scope", "form"), [("all", "md"), ("conversation", "md"), ("conversation", "html")])
def test_a_reply_shows_the_words_of_the_user(scope, form):
    reply = stored("Shorter!", completed("Brief."), replies_to="The long one.")
    text = render([stored("First?", completed("The long one.")), reply], scope, form)
    assert text.count("The long one.") == 1
    assert text.index("First?") < text.index("The long one.") < text.index("Shorter!") < text.index("Brief.")


def test_json_has_a_replys_own_words_and_all_that_was_sent():
    (task,) = json.loads(render([stored("Shorter!", replies_to="The long one.")], "all", "json"))["tasks"]
    assert task["instruction"] == "Shorter!"
    assert task["request"]["instruction"].endswith("The long one.\n</answer>\n\nShorter!")


def test_a_handout_stays_formatted_where_a_small_change_makes_it_harmless():
    text = render([stored("Q", completed("# T\n\n**a** <img src=x> `<b>`\n\n```py\n<open"))], "answer", "md")
    assert "## T\n\n**a** \\<img src=x> `<b>`\n\n```py\n<open\n```\n" in text


def test_the_page_shows_arithmetic_as_written():
    assert "<h2>Nobody</h2>\n<p>12*4*3</p>" in render([researched()], "answer", "html")


def test_a_task_without_an_answer_has_none_to_hand_over():
    with pytest.raises(UsageError, match="no answer"):
        render([stored("Q")], "answer", "md")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.headings, self._in_heading = [], [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._in_heading = tag in ("h1", "h2")
        self.headings += [""] * self._in_heading

    def handle_endtag(self, tag):
        self._in_heading &= tag not in ("h1", "h2")

    def handle_data(self, data):
        if self._in_heading:
            self.headings[-1] += data

    def check_inert(self):
        for tag, attributes in self.tags:
            assert tag not in ("script", "img", "iframe", "link", "textarea")
            assert not any(name.startswith("on") for name in attributes)
            assert "javascript" not in (attributes.get("href") or "").partition(":")[0]


def viewed(markdown):
    viewer = MarkdownIt("gfm-like", {"html": True, "linkify": False, "maxNesting": 200})
    viewer.validateLink = lambda url: True
    return Page(viewer.render(markdown))


SCRAPS = [
    *["\n", "\n\n", "\r", "\u2028", " ", "    ", "\t", "> ", "- ", "1. ", "# ", "## ", "===", "---", "|", "\\", "$$"],
    *["`", "```", "````", "~~~", "*", "word", "Trace", "Answer 2", "Answer", "[r]", "[r]: javascript:x", "<br>"],
    *["<img src=x onerror=y>", "<script>", "<!--", "<textarea>", "</section>", "<h1>", "<", "![a](//b.example/c)"],
    *[
        "[a](javascript:x)",
        "<javascript:x>",
        '<a href="javascript:x">',
        "</a>",
        "<b>",
        "</b>",
        ">" * 25,
        "\x1b",
        "&lt;",
    ],
]
OUTSIDE = st.lists(st.sampled_from(SCRAPS), max_size=12).map("".join)


@settings(max_examples=settings.default.max_examples * 2)
@given(OUTSIDE, OUTSIDE, OUTSIDE)
@example("<img src=x onerror=y>", "```py\nopen", "")
def test_no_outside_text_changes_the_structure_of_an_export_or_runs_in_it(instruction, answer, name):
    source = CLAUSE.model_copy(update={"document": name})
    events = [
        CALL.model_copy(update={"name": name, "input": {"query": answer}}),
        SourcesInherited(sources=[source]),
        QuotationsChecked(quotations=[Quotation(text=answer, source=source)], caveat=name),
    ]
    tasks = [stored(f"{instruction}?", *events, completed(answer)), stored("Next", completed())]

    record = viewed(text := render(tasks, "all", "md"))
    first, second = (f"Task {task.entry.task_id}" for task in tasks)
    own = [first, "Instruction", "Answer", "Quotations", "Sources retrieved", "Trace", second, "Instruction", "Answer"]
    assert [heading for heading in record.headings if heading in own] == own
    assert answer in text

    conversation = viewed(render(tasks, "conversation", "md"))
    assert conversation.headings[1:] == ["Question 1", "Answer 1", "Question 2", "Answer 2"]

    pages = [Page(render(tasks, scope, "html")) for scope in ("conversation", "all")]
    for page in pages:
        assert [tag for tag, _ in page.tags if tag in ("h1", "section")] == ["h1", "section", "section"]
    for each in (record, conversation, *pages):
        each.check_inert()
