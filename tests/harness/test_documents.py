"""Tasks on a real Library: the first search, sources, quotations, and a Task that sees only its attachments."""

import shutil
from contextlib import asynccontextmanager

import pytest

from duale_tui.harness.tools.library import LibraryTools
from duale_tui.library.grants import Grants
from duale_tui.library.library import open_library
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.events import Notice, QuotationsChecked
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.tools import ToolDefinition, ToolResult
from duale_tui.testing import Gate, Say, call
from tests.documents.readers.files import picture
from tests.harness.bench import open_bench
from tests.harness.scripted import ScriptedLibrary, tool
from tests.harness.test_attachments import run_with

CLAUSE = "Either party may end this lease on ninety days of notice."
QUESTION = "How much notice?"


@asynccontextmanager
async def on_library(tmp_path, script=None, *, deny=(), backend="local", chosen=True, search_first=True):
    (folder := tmp_path / "contracts").mkdir(exist_ok=True)
    (folder / "lease.md").write_text(f"# Lease\n\n{CLAUSE}\n")
    origin = Origin(backend=backend, identity="default", library=str(folder) if chosen else None)
    async with (
        open_library(folder, data_dir=None, grants=Grants(deny=deny)) as library,
        open_bench(
            script,
            library=LibraryTools(library, SystemClock()),
            origin=origin,
            data_dir=tmp_path / "data",
            search_first=search_first,
        ) as bench,
    ):
        yield bench


async def test_the_first_request_carries_a_search_for_the_users_own_words(tmp_path):
    async with on_library(tmp_path) as bench:
        task = await bench.run(QUESTION, replies_to="An earlier answer.")
    (turn,), (search,) = bench.model.turns, task.calls
    assert (search.name, search.arguments, search.by_application) == ("library_search", {"query": QUESTION}, True)
    assert CLAUSE in turn.messages[-1].text
    assert "lease.md" in turn.library
    assert [each.name.startswith("library_") for each in turn.tools[:4]] == [True, True, True, False]
    assert [source.document for source in task.state.sources] == ["lease.md"]


@pytest.mark.parametrize("options", [{"search_first": False}, {"chosen": False}, {"backend": "mock"}])
async def test_no_search_is_made_when_it_is_off_or_for_the_sample_or_for_the_mock(tmp_path, options):
    async with on_library(tmp_path, **options) as bench:
        assert (await bench.run(QUESTION)).calls == []


async def test_a_branch_searches_for_a_new_instruction_only_and_inherits_the_sources_that_grants_allow(tmp_path):
    async with on_library(tmp_path) as bench:
        parent = await bench.run(QUESTION)
        resumed, other = await bench.run(QUESTION, parent), await bench.run("Who pays?", parent)
    async with on_library(tmp_path, deny=("lease.md",)) as bench:
        denied = await bench.run(QUESTION, parent)
    assert (len(resumed.calls), len(other.calls)) == (0, 1)
    assert list(resumed.state.inherited_sources) == parent.state.sources != []
    assert denied.state.sources == []


async def test_a_branch_starts_from_the_first_search_while_its_parent_is_still_answering(tmp_path):
    async with on_library(tmp_path, {QUESTION: [Say("Ninety", Gate())]}) as bench:
        parent = await bench.start(QUESTION)
        branch = await bench.run("Who pays?", parent)
        assert parent.state.outcome is None
    assert [source.document for source in branch.state.inherited_sources] == ["lease.md"]


async def test_the_quotations_of_a_prose_answer_are_checked(tmp_path):
    script = {"Prose": [f'It says "{CLAUSE}" and "the tenant may keep a horse indoors".'], "Data": [f'["{CLAUSE}"]']}
    async with on_library(tmp_path, script) as bench:
        prose, data = await bench.run("Prose"), await bench.run("Data", response_format="json")
    assert [each.source and each.source.document for each in prose.state.quotations.quotations] == ["lease.md", None]
    assert data.events(QuotationsChecked) == []


async def test_the_users_words_from_anywhere_in_the_chain_get_no_mark_but_an_earlier_answers_do(tmp_path):
    script = {"Are you sure?": ['No "right of first refusal", and it "allows a horse indoors".']}
    async with on_library(tmp_path, script) as bench:
        parent = await bench.run("Is there a right of first refusal?")
        task = await bench.run("Are you sure?", parent, replies_to="It allows a horse indoors.")
    assert [each.text for each in task.state.quotations.quotations] == ["allows a horse indoors"]


async def test_a_fault_in_checking_quotations_does_not_lose_the_answer():
    class Faulty(ScriptedLibrary):
        async def check_quotations(self, *_, **__):
            raise RuntimeError

    async with open_bench(library=Faulty()) as bench:
        task = await bench.run("Ask")
    assert task.outcome == "Done."
    assert "could not be checked" in task.state.notices[0]


async def test_a_tools_notice_is_given_once():
    look = tool("look", ToolResult(outcome="succeeded", output="", notice="1 file could not be read."))
    async with open_bench({"Ask": [[call("look"), call("look")], "Done."]}, tools=[look]) as bench:
        task = await bench.run("Ask")
    assert task.events(Notice) == [Notice(message="1 file could not be read.", about_files=True)]


async def test_a_task_limited_to_its_attachments_and_its_branches_see_no_folder_and_no_earlier_task(tmp_path):
    async with on_library(tmp_path) as bench:
        earlier = await bench.run("Secret notice")
        looking = [
            call("library_search", query="notice"),
            call("library_read", document="lease.md"),
            call("recall_search", query="notice"),
            call("recall_read", reference=earlier.task_id),
        ]
        bench.model.script = {name: [looking, "Done."] for name in ("Cell", "Branch")}
        cell = await run_with(bench, tmp_path, "Cell", [("memo.md", b"A week of notice.")], attachments_only=True)
        await bench.run("Branch", cell, attachments_only=False)
    for instruction in ("Cell", "Branch"):
        seen = bench.context_text(instruction)
        assert ("A week of notice" in seen, "ninety" in seen, "Secret" in seen) == (True, False, False)


async def test_an_sdk_tool_named_data_query_takes_the_place_of_the_built_in_one():
    own = ToolDefinition(name="data_query", description="Ours", parameters={})
    async with open_bench(tools=[tool("data_query")]) as bench:
        await bench.harness.publish_tools([own])
        task = await bench.run("Ask")
    assert [each for each in bench.model.turns[0].tools if each.name == own.name] == [own]
    assert task.state.notices == []


@pytest.mark.skipif(not shutil.which("tesseract"), reason="Tesseract is not installed")
@pytest.mark.parametrize(("kind", "images"), [("png", 1), ("tiff", 0)])
async def test_the_text_of_an_attached_picture_reaches_the_model_as_recognised(tmp_path, kind, images):
    scan = f"scan.{kind}", picture(["The notice period is forty days."], kind=kind)
    async with on_library(tmp_path, chosen=False) as bench:
        task = await run_with(bench, tmp_path, QUESTION, [scan])
    messages = bench.model.turns[-1].messages
    assert any("forty days" in message.text for message in messages)
    assert sum(len(message.images) for message in messages) == images
    assert [source.recognised for source in task.state.sources] == [True]
