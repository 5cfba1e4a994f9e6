"""What a language model is given of a Task's documents, and what the Task then says was read."""

import json
import re
from contextlib import asynccontextmanager

import anyio
import pytest

from duale_tui.config.loading import load_settings
from duale_tui.connect import open_session
from duale_tui.harness.models.chat.queueing import CacheGrouping, CacheWarming
from duale_tui.sdk.cells import UNFINISHED, CellRules, finds_nothing, may_be_silent
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.events import DocumentCoverage, DocumentsCovered
from duale_tui.sdk.requests import SchemaFormat
from duale_tui.sdk.trace import Executor
from duale_tui.testing import FakeClock
from duale_tui.text.tokens import estimate_tokens
from duale_tui.wording import coverage_text
from duale_tui.workspace.drafts import Draft
from tests.clocks import START, eventually
from tests.harness.bench import on_disk, query
from tests.harness.chat.server import Scripted, calling, delta, model_server, refusing, saying, streaming

QUESTION = "When does it run out?"
CLAUSE = "This lease expires on the last day of the seventh harvest."
SMALL, LARGE = 8192, 131_072
TYPED = SchemaFormat(json_schema={"type": "object", "required": ["quotations", "value"]})
PNG = b"\x89PNG\r\n\x1a\n" + bytes(50)


def lease(folder, *, clause=CLAUSE, sections=120, name="lease.md"):
    filler = "The tenant shall keep the yard swept and the gutters clear, and run no engine at night. " * 5
    texts = [f"## {number}. Upkeep\n\n{filler}Duty {number} ends here." for number in range(1, sections + 1)]
    texts[sections * 3 // 4] += f"\n\n{clause}"
    (file := folder / name).write_text("\n\n".join(texts))
    return file


def text_of(request):
    return "\n".join(str(message["content"]) for message in request["messages"])


def is_rewording(request):
    return "by keyword" in text_of(request)


def reader(terms="rent, deposit", nothing="NONE"):
    """A model that rewords any question as `terms`, and answers only when it is shown the clause."""

    def reply(request):
        if is_rewording(request):
            return saying(terms)
        is_shown = CLAUSE in text_of(request)
        if "JSON Schema" in text_of(request) and "one part" not in text_of(request):
            return saying(json.dumps({"quotations": [CLAUSE] * is_shown, "value": "Harvest" if is_shown else None}))
        return saying(f'It says "{CLAUSE}"' if is_shown else nothing)

    return reply


class Desk:
    def __init__(self, workspace, server):
        self.workspace, self.server = workspace, server

    async def ask(self, instruction=QUESTION, *files, **options):
        state = await self.workspace.start(Draft(instruction, files=files, **options))
        await self.workspace.wait(state)
        return state

    async def cell(self, file, question=QUESTION, answer="prose", **options):
        wanted = None if answer == "prose" else TYPED
        cell = CellRules(answer=answer)
        return await self.ask(question, file, cell=cell, attachments_only=True, response_format=wanted, **options)

    @property
    def sent(self):
        return [text_of(request) for request in self.server.requests]


@asynccontextmanager
async def desk(*replies, context=SMALL, clock=None, **settings):
    async with model_server(*replies) as server:
        server.pages["/v1/models"] = {"data": [{"id": "smol", "max_model_len": context}]}
        flags = {"backend": "local", "model": "smol", "model_url": server.url, **settings}
        async with open_session(load_settings(flags), clock=clock) as workspace:
            yield Desk(workspace, server)


def delegated(state):
    return [span.name for span in state.trace.spans if isinstance(span, Executor) and span.parent]


async def test_with_a_large_context_a_rows_cells_are_lean_and_start_with_the_whole_document(tmp_path):
    file = lease(tmp_path, sections=30)
    async with desk(reader(), context=LARGE) as at:
        cells = [await at.cell(file), await at.cell(file, "Who pays?", "typed")]
    assert [cell.coverage.is_complete for cell in cells] == [True, True]
    assert at.sent[0].index(file.read_text()) < at.sent[0].index(QUESTION)
    bodies = [json.dumps(request) for request in at.server.requests]
    assert len(bodies) == 2
    shared = round(0.85 * max(map(len, bodies)))
    assert bodies[0][:shared] == bodies[1][:shared]
    assert all(estimate_tokens(sent.replace(file.read_text(), "")) < 400 for sent in at.sent)
    assert not any("tools" in request for request in at.server.requests)


async def test_a_document_is_stored_once_for_all_its_cells_and_erased_with_the_last(tmp_path):
    file, data = lease(tmp_path), tmp_path / "data"
    async with desk(reader(), context=LARGE, data_dir=data) as at:
        first, last = await at.cell(file), await at.cell(file, "Who pays?")
        assert query(data, "SELECT count(*) FROM texts") == [(1,)]
        assert query(data, "SELECT sum(length(entry)) < 5000 FROM history") == [(1,)]
        assert query(data, "SELECT sum(length(part)) < 5000 FROM parts") == [(1,)]
        await at.workspace.archive.forget(first.task_id)
        assert (await at.workspace.backends.model_exchange(last, "answer.1")).request == at.server.requests[-1]
        await at.workspace.archive.forget(last.task_id)
    assert not on_disk(data, "Duty 60 ends")


async def test_with_a_small_context_passages_that_answer_end_the_reading(tmp_path):
    async with desk(reader("expires, term")) as at:
        cell = await at.cell(lease(tmp_path))
    assert (CLAUSE in cell.answer, len(at.sent), delegated(cell)) == (True, 2, ["Rewording"])
    assert 0 < cell.coverage.share < 0.2


@pytest.mark.parametrize(
    ("answer", "nothing"),
    [
        ("prose", "NONE"),
        ("prose", "The passages do not mention it."),
        ("prose", "Dazu steht hier nichts."),
        ("typed", "NONE"),
        ("schema", "NONE"),
    ],
)
async def test_what_the_passages_miss_is_found_in_the_parts_and_answered_from_their_quotations(
    tmp_path, answer, nothing
):
    async with desk(reader(nothing=nothing)) as at:
        cell = await at.cell(lease(tmp_path), answer=answer)
    assert (CLAUSE in cell.answer, cell.coverage.is_complete) == (True, True)
    assert {"Reading part 1", "Reading part 3"} < set(delegated(cell))
    assert all(estimate_tokens(sent) < SMALL * 3 // 4 for sent in at.sent)


async def test_a_line_that_a_part_copies_without_quotation_marks_is_given_in_its_place(tmp_path):
    def copier(request):
        is_copying = "one part" in text_of(request) and CLAUSE in text_of(request)
        return saying(f"Here:\n\n{CLAUSE}") if is_copying else reader()(request)

    async with desk(copier) as at:
        await at.cell(lease(tmp_path))
    assert f"Duty 91 ends here.\n\n{CLAUSE}" in at.sent[-1]
    assert "notes" not in at.sent[-1]


async def test_silence_is_reported_only_after_every_word_has_reached_the_model(tmp_path):
    async with desk(reader()) as at:
        cell = await at.cell(lease(tmp_path, clause=""))
    assert (cell.answer, cell.coverage.is_complete) == ("NONE", True)
    assert {int(number) for sent in at.sent for number in re.findall(r"Duty (\d+) ends", sent)} == set(range(1, 121))
    assert "one part" in at.sent[-1]


async def test_an_answer_with_a_quotation_is_not_replaced_by_a_later_none(tmp_path):
    doubtful = 'It says "keep the yard swept and the gutters clear".\n\nNONE'
    async with desk(saying("yard"), saying(doubtful), saying("Perhaps the upkeep."), saying("NONE")) as at:
        cell = await at.cell(lease(tmp_path))
    assert (cell.answer, cell.coverage.is_complete) == (doubtful, True)


@pytest.mark.parametrize("quotations", [[], [""]])
async def test_a_typed_no_with_no_quotation_is_not_taken_from_the_passages_alone(tmp_path, quotations):
    async with desk(saying("yard"), saying(json.dumps({"quotations": quotations, "value": False})), reader()) as at:
        cell = await at.cell(lease(tmp_path), answer="typed")
    assert (CLAUSE in cell.answer, cell.coverage.is_complete) == (True, True)


async def test_a_column_is_reworded_once(tmp_path):
    files = [lease(tmp_path, name=f"{number}.md", sections=100 + number) for number in range(3)]
    async with desk(reader("expires")) as at:
        async with anyio.create_task_group() as group:
            for file in files:
                group.start_soon(at.cell, file)
        assert (sum(map(is_rewording, at.server.requests)), len(at.sent)) == (1, 4)


async def test_a_rewording_that_runs_on_is_cut_off_and_used(tmp_path):
    async with desk(streaming(delta(content="expires, " * 100), then="hang"), reader()) as at:
        cell = await at.cell(lease(tmp_path))
    assert (CLAUSE in cell.answer, len(at.sent)) == (True, 2)


async def test_reading_that_the_token_limit_cuts_short_says_how_much_was_read(tmp_path):
    def unmetered(request):
        return streaming(delta("stop", content="NONE"))

    async with desk(unmetered, token_limit=18_000) as at:
        cell = await at.cell(lease(tmp_path))
    assert (cell.answer, cell.usage.estimated) == ("NONE", True)
    assert 0.2 < cell.coverage.share < 0.9
    assert "token_limit" in cell.notices[0]


async def test_reading_that_the_deadline_cuts_short_says_how_much_was_read(tmp_path):
    clock = FakeClock(START)

    def slow(request):
        if "Duty 60 ends" in text_of(request) and "one part" in text_of(request):
            clock.jump(minutes=30)
        return saying("NONE")

    async with desk(slow, clock=clock) as at:
        cell = await at.cell(lease(tmp_path))
    assert cell.answer == "NONE"
    assert 0.2 < cell.coverage.share < 0.9
    assert cell.trace.roots[0].ending == "cut_short"


@pytest.mark.parametrize("answer", ["prose", "typed", "schema"])
async def test_a_last_turn_that_comes_too_late_leaves_the_first_answer_and_what_the_parts_quoted(tmp_path, answer):
    clock = FakeClock(START)

    def late(request):
        if CLAUSE not in text_of(request) or "one part" in text_of(request):
            return reader()(request)
        clock.jump(minutes=34, seconds=58)
        return Scripted(status=None, then="hang")

    async with desk(late, clock=clock) as at:
        cell = await at.cell(lease(tmp_path), answer=answer)
    assert (cell.notices, cell.trace.roots[0].ending) == ([UNFINISHED], "cut_short")
    assert cell.coverage.share < 0.2
    found = [each.text for each in cell.quotations.quotations if each.is_plainly_found] if cell.quotations else []
    assert found == ([] if answer == "schema" else [CLAUSE.rstrip(".")])


def quoting_freely(*, when_sifting):
    """A model that finds something in every part. Sifting is what it is asked when the text has several excerpts."""

    def reply(request):
        text = text_of(request)
        if "one part" not in text:
            return reader()(request)
        is_sifting = text.count("[attachments/") > 1
        duties = re.findall(r"Duty \d+ ends here", text) if when_sifting or not is_sifting else []
        return saying("\n".join(f'"{each}"' for each in [CLAUSE] * (CLAUSE in text) + duties) or "NONE")

    return reply


async def test_parts_that_quote_more_than_fits_are_sifted_before_the_answer(tmp_path):
    async with desk(quoting_freely(when_sifting=False), context=4096) as at:
        cell = await at.cell(lease(tmp_path))
    assert (CLAUSE in cell.answer, cell.coverage.is_complete) == (True, True)
    assert "Sifting part 2" in delegated(cell)


async def test_quotations_that_cannot_be_made_to_fit_leave_the_document_not_wholly_read(tmp_path):
    async with desk(quoting_freely(when_sifting=True), context=4096) as at:
        cell = await at.cell(lease(tmp_path, clause=""))
    assert (cell.answer, cell.coverage.is_complete) == ("NONE", False)
    assert "for lack of room" in coverage_text(cell.coverage)


async def test_a_part_whose_notes_run_on_and_are_cut_off_is_not_wholly_read(tmp_path):
    copying = streaming(delta(content='"The tenant shall keep the yard swept" ' * 120), then="hang")
    async with desk(saying("yard"), saying("NONE"), copying, saying("NONE")) as at:
        cell = await at.cell(lease(tmp_path))
    assert (cell.answer, cell.coverage.is_complete) == ("NONE", False)
    assert "the end of part 1" in coverage_text(cell.coverage)


async def test_a_part_on_which_the_model_fails_counts_as_unread_and_the_others_are_read(tmp_path):
    async with desk(reader()) as at:
        filtered = refusing(400, "The content filter was triggered")
        at.server.rule = lambda request: "one part" in text_of(request) and "Duty 2 e" in text_of(request) and filtered
        cell = await at.cell(lease(tmp_path))
    assert (CLAUSE in cell.answer, cell.coverage.is_complete) == (True, False)


@pytest.mark.parametrize("is_cell", [True, False])
@pytest.mark.parametrize(
    "refusal",
    [
        refusing(400, "Input is too long"),
        refusing(400, "This model's maximum context length is 8192 tokens"),
        refusing(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 6000, Requested 12895."),
    ],
)
async def test_a_context_that_proves_smaller_than_assumed_still_gets_all_of_the_document(tmp_path, refusal, is_cell):
    async with desk(reader(), context=None) as at:
        at.server.rule = lambda request: len(text_of(request)) > 24_000 and refusal
        task = await (at.cell(lease(tmp_path)) if is_cell else at.ask(QUESTION, lease(tmp_path)))
    assert (CLAUSE in task.answer, task.coverage.is_complete) == (True, True)
    assert 1 <= len(at.server.refused) <= 3


async def test_an_attachment_of_any_task_goes_in_whole_and_once_for_the_chain(tmp_path):
    file = lease(tmp_path)
    async with desk(reader(), context=LARGE) as at:
        task = await at.ask(QUESTION, file)
        branch = await at.ask("And the rent?", parent_task_id=task.task_id)
    assert [sent.count(file.read_text()) for sent in at.sent] == [1, 1]
    assert coverage_text(branch.coverage) == "The model read all of attachments/lease.md."
    assert [source.document for source in task.sources] == ["attachments/lease.md"]


async def test_a_document_that_the_instruction_names_goes_in_whole_and_others_are_searched(tmp_path):
    (folder := tmp_path / "leases").mkdir()
    named = lease(folder, name="orchard.md")
    lease(folder, name="meadow.md", clause="This lease expires at midsummer.")
    async with desk(reader("expires"), context=LARGE, library=folder) as at:
        task, search = await at.ask("When does orchard.md run out?"), await at.ask(QUESTION)
    assert (named.read_text() in at.sent[0], "midsummer" in at.sent[0], delegated(task)) == (True, False, [])
    assert ("midsummer" in at.sent[-1], delegated(search), search.coverage.is_complete) == (True, ["Rewording"], False)


async def test_coverage_is_of_the_named_document_though_the_search_brought_passages_of_others(tmp_path):
    (folder := tmp_path / "leases").mkdir()
    lease(folder, name="orchard.md", clause="")
    lease(folder, name="meadow.md", clause="The deposit is nine sheep.")
    async with desk(reader(), library=folder) as at:
        task = await at.ask("When does orchard.md run out?")
    assert "meadow.md" in {source.document for source in task.sources}
    assert coverage_text(task.coverage) == "The model read all of orchard.md."


async def test_any_task_has_the_rest_of_its_attachment_read_if_the_passages_do_not_answer(tmp_path):
    async with desk(reader()) as at:
        task = await at.ask(QUESTION, lease(tmp_path))
    assert (CLAUSE in task.answer, task.coverage.is_complete) == (True, True)


async def test_any_task_with_a_schema_has_all_of_its_attachment_read(tmp_path):
    async with desk(reader()) as at:
        task = await at.ask(QUESTION, lease(tmp_path), response_format=TYPED)
    assert (CLAUSE in task.answer, task.coverage.is_complete) == (True, True)


async def test_a_figure_from_a_query_needs_no_reading_of_the_spreadsheet(tmp_path):
    (file := tmp_path / "rents.csv").write_text("plot,rent\n" + "".join(f"{plot},2\n" for plot in range(3000)))
    total = calling("data_query", sql="SELECT sum(rent) FROM rents")
    async with desk(saying("rent"), total, saying('{"quotations": [], "value": 6000}')) as at:
        cell = await at.cell(file, "What is the total rent?", "typed")
    assert ("6000" in at.sent[-1], delegated(cell)) == (True, ["Rewording"])


async def test_without_search_first_nothing_is_given_and_only_what_the_model_reads_counts(tmp_path):
    read = calling("library_read", document="lease.md", length=5000)
    async with desk(saying("NONE"), read, saying("NONE"), context=LARGE, search_first=False) as at:
        idle, curious = await at.cell(lease(tmp_path)), await at.cell(lease(tmp_path))
    assert ("Upkeep" in at.sent[0], idle.coverage.share) == (False, 0)
    assert 0.05 < curious.coverage.share < 0.1


async def test_a_long_instruction_is_sent_whole_or_fails_its_task():
    instruction = "Some background. " * 2460 + "So what is due?"
    async with desk(saying("Done"), context=None) as hosted, desk(saying("Done")) as small:
        done, failed = await hosted.ask(instruction), await small.ask(instruction)
    assert (done.answer, instruction in hosted.sent[0]) == ("Done", True)
    assert (failed.problem.error_code, small.sent) == ("MODEL_CONTEXT_EXCEEDED", [])


@pytest.mark.parametrize("line", ["1 22 3,40 5.6 7 8\n", "本合同自双方签字之日起生效。\n"])
async def test_reads_of_figures_or_of_chinese_stay_within_the_context(tmp_path, line):
    (file := tmp_path / "dense.txt").write_text(line * 3000)
    reads = [calling("library_read", document="dense.txt", offset=offset) for offset in (0, 12_000)]
    async with desk(*reads, saying("Done"), search_first=False) as at:
        assert (await at.ask(QUESTION, file)).answer == "Done"
    assert 2 * len(line) * 50 < at.sent[-1].count(line.strip()) * len(line) < SMALL * 3 // 4


@pytest.mark.parametrize(
    "refusal",
    [
        refusing(400, "content must be a string"),
        refusing(400, "Your input image was flagged by our safety system"),
        refusing(500, "failed to process inputs: image: unknown format"),
    ],
)
async def test_a_task_and_its_branch_go_on_without_an_image_that_the_server_refuses(tmp_path, refusal):
    (image := tmp_path / "plan.png").write_bytes(PNG)
    async with desk(saying("Done")) as at:
        at.server.rule = lambda request: "image_url" in text_of(request) and refusal
        task = await at.ask("Describe it", image)
        branch = await at.ask("Say hello", parent_task_id=task.task_id)
    for state in (task, branch):
        assert (state.answer, state.coverage.is_complete) == ("Done", False)
        assert "refused an image" in state.notices[0]


def test_a_file_with_a_part_that_could_not_be_read_is_never_complete():
    scanned = DocumentCoverage(document="a.pdf", characters=9, characters_read=9, unread=("page 3 is a scan",))
    coverage = DocumentsCovered(documents=(scanned,))
    assert not coverage.is_complete
    assert "Not read: page 3 is a scan" in coverage_text(coverage)


@pytest.mark.parametrize(
    ("answer", "is_silence", "is_worth_reading_on"),
    [
        ("NONE", True, True),
        (f'It says "{CLAUSE}"\n\nNONE', False, True),
        (f"NONE\n\n> {CLAUSE}", False, True),
        ("The lease doesn't specify a date.", False, True),
        (f'It does not state a date, but says "{CLAUSE}"', False, False),
        ("None of them pays rent.", False, False),
    ],
)
def test_an_answer_with_a_quotation_is_never_taken_for_silence(answer, is_silence, is_worth_reading_on):
    assert (finds_nothing(answer), may_be_silent(answer)) == (is_silence, is_worth_reading_on)


async def test_of_requests_that_start_alike_the_first_goes_ahead_alone():
    warming, sent, answered = CacheWarming(), [], anyio.Event()

    async def request(name, start):
        async with warming.in_turn(start):
            sent.append(name)
            await answered.wait()

    async with background_tasks() as group:
        for name in ("a1", "a2", "a3", "b1"):
            group.start_soon(request, name, name[0])
        await anyio.wait_all_tasks_blocked()
        assert sent == ["a1", "b1"]
        answered.set()
        await eventually(lambda: len(sent) == 4)


async def test_requests_that_start_alike_reach_the_users_own_server_one_after_another(monkeypatch):
    monkeypatch.setattr("duale_tui.harness.models.chat.queueing.GATHERING_SECONDS", 60)
    grouping, sent = CacheGrouping(), []

    async def request(start):
        async with grouping.in_turn(start):
            sent.append(start)
            await anyio.sleep(0.01)

    async with anyio.create_task_group() as group:
        for start in "abcbacab":
            group.start_soon(request, start)
    assert "".join(sent) == "aaabbbcc"
