import asyncio
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta

import pytest
from pydantic import BaseModel, field_validator

import duale_tui
from duale_tui import ask, create_sdk, tool
from duale_tui.config.loading import load_settings
from duale_tui.connect import open_session
from tests.clocks import eventually
from tests.gateway.fixtures import gateway, start_gateway  # noqa: F401
from tests.scripted import ScriptedBackend

SLOW = 1000


class Summary(BaseModel):
    summary: str


@pytest.fixture
def live(gateway, monkeypatch):  # noqa: F811
    for name, value in gateway.env.items():
        monkeypatch.setenv(name, value)
    return gateway


@pytest.mark.parametrize("backend", ["mock", "live"])
async def test_ask_branch_stream_and_stop(backend, request):
    if backend == "live":
        request.getfixturevalue("live")
    async with create_sdk(pace=0) as sdk:
        review = await ask("What does the price schedule cover?", streaming=True, sdk=sdk)
        follow_up = await review.next("Which prices can rise?")
        seen = [event async for event in follow_up.stream()]
        answer = await follow_up.model()
        await review.stop("No longer needed")
        assert [event async for event in follow_up.stream()] == seen
    assert "price-schedule.md" in answer
    assert "".join(event.delta for event in seen if event.type == "content.delta") == answer
    assert seen[-1].type == "task.completed"


async def test_res_gives_a_model_which_a_branch_inherits_unless_it_names_a_format():
    async with create_sdk(pace=0) as sdk:
        first = await ask("Summarize the supplier contract.", res=Summary, sdk=sdk)
        inheriting = await first.next("Which prices can rise?")
        plain = await first.next("Which prices can rise?", response_format="text")
        assert [type(await each.model()) for each in (first, inheriting, plain)] == [Summary, Summary, str]


async def test_an_answer_that_the_model_rejects_is_our_error():
    class Picky(Summary):
        @field_validator("summary")
        @classmethod
        def never(cls, _):
            raise ValueError("Not good enough")

    async with create_sdk(pace=0) as sdk:
        response = await ask("Summarize the supplier contract.", res=Picky, sdk=sdk)
        with pytest.raises(duale_tui.AnswerMismatchError, match=r"not a Picky\. Not good enough"):
            await response.model()


async def test_a_json_schema_given_as_res_is_sent_to_its_own_argument():
    async with create_sdk(pace=0) as sdk:
        with pytest.raises(duale_tui.UsageError, match="response_format="):
            await ask("Summarize the supplier contract.", res={"type": "object"}, sdk=sdk)


async def test_an_sdk_cannot_stop_the_task_of_another_identity():
    async with create_sdk(identity="acme", pace=SLOW) as acme, create_sdk(identity="globex") as globex:
        theirs = await ask("Summarize the supplier contract.", sdk=acme)
        await globex.stop_task(theirs.task_id, "By globex")
        async with create_sdk(identity="acme") as colleague:
            await colleague.stop_task(theirs.task_id, "By acme")
            with pytest.raises(duale_tui.TaskStoppedError, match="By acme"):
                await theirs.model()


async def test_a_stop_ends_its_own_task_alone_and_closing_stops_the_others():
    async with create_sdk(pace=SLOW) as sdk:
        parent = await ask("Summarize the supplier contract.", sdk=sdk)
        branch = await parent.next("Which prices can rise?")
        await sdk.stop_task(parent.task_id, "Enough")
        with pytest.raises(duale_tui.TaskStoppedError) as stopped:
            await parent.model()
        last = await ask("Asked just before closing", sdk=sdk)
    assert stopped.value.reason == "Enough"
    for response in (branch, last):
        with pytest.raises(duale_tui.TaskStoppedError, match="closed"):
            await response.model()
    with pytest.raises(duale_tui.UsageError, match="closed"):
        await ask("Too late", sdk=sdk)


async def test_closing_claims_no_outcome_for_a_live_task(start_gateway, monkeypatch):  # noqa: F811
    for name, value in start_gateway(backend=ScriptedBackend()).env.items():
        monkeypatch.setenv(name, value)
    async with create_sdk() as sdk:
        response = await ask("Summarize", sdk=sdk)
    with pytest.raises(duale_tui.OutcomeNotSeenError, match="closed"):
        await response.model()


async def test_a_failure_leaves_the_block_as_our_error(live):
    problem = {"title": "Late", "status": 504, "detail": "Too late.", "error_code": "TASK_DEADLINE_EXCEEDED"}
    live.faults.insert("task.error", {"type": "task.error", "timestamp": "2030-01-07T09:00:00Z", "data": problem})
    with pytest.raises(duale_tui.TaskFailedError) as failed:
        async with create_sdk() as sdk:
            await (await ask("Audit", deadline="10m", sdk=sdk)).model()
    assert failed.value.problem.error_code == "TASK_DEADLINE_EXCEEDED"


async def test_a_refusal_leaves_the_block_as_our_error(live):
    live.faults.forbid("create")
    with pytest.raises(duale_tui.RefusedError, match="agent:create_task"):
        async with create_sdk() as sdk:
            await ask("Summarize", sdk=sdk)


@pytest.mark.parametrize("mine", [KeyError("mine"), ExceptionGroup("mine", [KeyError()]), SystemExit(3)], ids=repr)
async def test_the_users_own_exception_comes_out_as_itself(mine):
    async def program():
        async with create_sdk(pace=SLOW) as sdk:
            await ask("Summarize the supplier contract.", sdk=sdk)
            try:
                int("x")
            except ValueError:
                raise mine  # noqa: B904 - the implicit context is what must survive

    with pytest.raises(type(mine)) as caught:
        await program()
    assert caught.value is mine
    assert (type(mine.__context__), mine.__suppress_context__) == (ValueError, False)


async def test_giving_up_on_an_answer_does_not_stop_following_the_task():
    async with create_sdk(pace=SLOW) as sdk:
        response = await ask("Summarize the supplier contract.", sdk=sdk)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(response.model(), 0.01)
        await response.stop("Too slow")
        with pytest.raises(duale_tui.TaskStoppedError):
            await response.model()


async def test_options_that_cannot_be_used_are_refused():
    faults = {
        "not both": {"res": Summary, "response_format": "csv"},
        "already passed": {"deadline": timedelta(0)},
        "takes a timedelta": {"deadline": 30},
        "list of paths": {"attachments": "memo.md"},
        "10 to 128": {"task_id": "x"},
    }
    async with create_sdk(pace=0) as sdk:
        for words, options in faults.items():
            with pytest.raises(duale_tui.UsageError, match=words):
                await ask("Summarize", sdk=sdk, **options)
        with pytest.raises(TypeError, match="stream"):
            await ask("Summarize", sdk=sdk, stream=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"backend": "live"}, "DUALEAI_TOKEN is not set"),
        ({"backend": "local"}, "needs a model"),
        ({"backend": "cloud"}, "mock, local or live"),
        ({"library": "/no/such/folder"}, "does not exist"),
        ({"tools": [print]}, "print is not a Tool"),
        ({"tools": print}, "takes a list"),
    ],
)
async def test_wrong_settings_are_a_usage_error(options, words):
    with pytest.raises(duale_tui.UsageError, match=words):
        async with create_sdk(**options):
            pass


async def test_tools_and_attachments_reach_the_task(tmp_path):
    @tool
    def stock_level(part: str) -> str:
        """Return how many of a part are in stock."""
        return f"120 {part}s"

    (memo := tmp_path / "memo.md").write_text("# Memo\n\nThe launch code word is heron.")
    async with create_sdk(pace=0, tools=[stock_level]) as sdk:
        called = await ask('Call stock_level {"part": "bolt"}', sdk=sdk)
        attached = await ask("What is the launch code word?", attachments=[memo], sdk=sdk)
        assert "120 bolts" in await called.model()
        assert "heron" in await attached.model()


def app_session():
    return open_session(load_settings({"pace": 0}))


async def test_a_programs_task_appears_in_an_open_app_and_can_be_stopped_there():
    async with app_session() as app, create_sdk(pace=SLOW, identity="buyer") as sdk:
        await app.reopen()
        response = await ask("Summarize the supplier contract.", sdk=sdk)
        entry = await eventually(lambda: app.tasks.entries.get(response.task_id))
        assert (entry.title, entry.origin.identity) == ("Summarize the supplier contract.", "buyer")
        await app.stop(await app.tasks.load(entry.task_id), "From the app")
        with pytest.raises(duale_tui.TaskStoppedError, match="From the app"):
            await response.model()


@pytest.mark.parametrize(("record", "endings"), [(True, ["stopped"]), (False, [])])
async def test_leaving_the_block_records_its_tasks_as_stopped_unless_recording_is_off(record, endings):
    async with create_sdk(pace=SLOW, record=record) as sdk:
        await ask("Summarize the supplier contract.", sdk=sdk)
    async with app_session() as app:
        assert [entry.ending for entry in await app.archive.newest()] == endings


@pytest.mark.parametrize("record", [True, False])
async def test_an_id_gives_the_same_answer_again_and_is_refused_for_another_request(record):
    answers = []
    for _ in range(2):
        async with create_sdk(pace=0, record=record) as sdk:
            response = await ask("Which prices can rise?", task_id="question-1", sdk=sdk)
            answers.append(await response.model())
            types = [event.type async for event in response.stream()]
            assert [kind for kind in types if kind.startswith("task.")] == ["task.completed"]
            assert "trace.executor.started" in types
    async with create_sdk(pace=0, record=record) as sdk:
        with pytest.raises((duale_tui.UsageError, duale_tui.RefusedError), match="Task ID"):
            await ask("How much notice?", task_id="question-1", sdk=sdk)
    assert answers[0] == answers[1]


@pytest.mark.parametrize("record", [True, False])
async def test_an_id_is_refused_once_its_attachment_has_changed(tmp_path, record):
    async def total(amount):
        (invoice := tmp_path / "invoice.txt").write_text(f"The total is {amount} euros.")
        async with create_sdk(pace=0, record=record) as sdk:
            return await (
                await ask("What is the total?", attachments=[invoice], task_id="invoice-001", sdk=sdk)
            ).model()

    assert await total(100) == await total(100)
    with pytest.raises((duale_tui.UsageError, duale_tui.RefusedError), match="another Task ID"):
        await total(9000)


async def test_an_answer_that_is_no_object_is_found_by_the_question_on_the_mock():
    async with create_sdk(pace=0) as sdk:
        clauses = await ask("List the termination clauses.", res=list[str], sdk=sdk)
        days = await ask("Within how many days are invoices payable?", res=int | None, sdk=sdk)
        assert "terminat" in (await clauses.model())[0].lower()
        assert await days.model() == 45


async def test_a_mistaken_sdk_or_format_is_named():
    with pytest.raises(duale_tui.UsageError, match="async with"):
        await ask("Summarize", sdk=create_sdk())
    async with create_sdk(pace=0) as sdk:
        for mistaken in (Summary, {"type": "object"}):
            with pytest.raises(duale_tui.UsageError, match="res="):
                await ask("Summarize", response_format=mistaken, sdk=sdk)


async def test_there_is_a_queue_only_if_it_is_asked_for(monkeypatch):
    monkeypatch.setenv("DUALE_TUI_MAX_RUNNING", "1")
    async with create_sdk(pace=SLOW) as sdk:
        for _ in range(2):
            await ask("Summarize", sdk=sdk)
    async with create_sdk(pace=SLOW, max_running=1) as sdk:
        first = await ask("First", sdk=sdk)
        given_up, second = (asyncio.ensure_future(ask(words, sdk=sdk)) for words in ("Given up", "Second"))
        await eventually(lambda: len(sdk._workspace.tasks.unended) == 3)
        assert not second.done()
        given_up.cancel()
        await first.stop("Enough")
        await second
        endings = {entry.title: entry.ending for entry in await sdk._workspace.archive.newest(3)}
    assert endings == {"First": "stopped", "Given up": "not_sent", "Second": None}


@pytest.mark.parametrize("fault", ["not a folder", "damaged", "locked"])
async def test_a_journal_that_cannot_be_written_gives_a_warning(live, tmp_path, monkeypatch, fault):
    monkeypatch.setattr("duale_tui.storage.database.LOCK_WAIT_SECONDS", 0.01)
    folder = tmp_path / "folder"
    folder.touch() if fault == "not a folder" else folder.mkdir()
    if fault == "damaged":
        (folder / "journal.db").write_bytes(b"\xa5" * 5000)

    async def program():
        async with create_sdk(data_dir=folder) as sdk:
            with closing(sqlite3.connect(folder / "journal.db" if fault == "locked" else ":memory:")) as other:
                other.execute("BEGIN EXCLUSIVE")
                first = await ask("What does the price schedule cover?", sdk=sdk)
                await (await first.reply("Which prices can rise?")).model()
                return await first.model()

    with pytest.warns(RuntimeWarning, match=f"without being recorded.*{fault}"):
        assert "price-schedule.md" in await program()


async def test_a_reply_waits_for_the_answer_and_carries_it():
    async with create_sdk(pace=0) as sdk:
        first = await ask("What does the price schedule cover?", sdk=sdk)
        reply = await first.reply("Which prices can rise?")
        assert await reply.model()
        request = reply._state.request
        assert (request.instruction, request.replies_to) == ("Which prices can rise?", await first.model())


@dataclass
class Note:
    summary: str


@pytest.mark.parametrize(("res", "kind"), [(str, str), (list[str], list), (list[Summary], list), (Note, Note)])
async def test_res_takes_any_type(res, kind):
    async with create_sdk(pace=0) as sdk:
        answer = await (await ask("Summarize the supplier contract.", res=res, sdk=sdk)).model()
    assert isinstance(answer, kind)


async def test_a_value_that_is_no_object_is_asked_for_as_the_one_property_of_an_object(live):
    result = {"validated_data": {"value": [{"summary": "Ninety days"}]}}
    outcome = {"type": "task.completed", "timestamp": "2030-01-07T09:00:00Z", "result": result}
    live.faults.insert("task.completed", outcome)
    async with create_sdk() as sdk:
        response = await ask("Summarize", res=list[Summary], sdk=sdk)
        assert await response.model() == [Summary(summary="Ninety days")]
    assert response._state.request.response_format.json_schema.keys() == {"type", "properties", "required", "$defs"}


async def test_the_vendors_option_names_reach_the_request(tmp_path):
    (memo := tmp_path / "memo.md").write_text("# Memo")
    cheap, schema = duale_tui.RoutingPolicy(cost_sensitivity=1), {"json_schema": {"type": "object"}, "description": "A"}
    async with create_sdk(pace=0) as sdk:
        legal = await ask("Read", capabilities=["legal"], attachments=[(memo, "The memo")], sdk=sdk)
        routed = await ask("Read", capabilities=["legal"], routing=cheap, response_format=schema, sdk=sdk)
        for options in ({"capabilities": ["magic"]}, {"res": object()}, {"attachments": [(memo, "x" * 501)]}):
            with pytest.raises(duale_tui.UsageError):
                await ask("Read", sdk=sdk, **options)
    first, second = legal._state.request, routed._state.request
    assert (first.routing_policy.required_capabilities, first.attachments[0].description) == (["legal"], "The memo")
    both = duale_tui.RoutingPolicy(cost_sensitivity=1, required_capabilities=["legal"])
    assert (second.routing_policy, second.response_format.description) == (both, "A")


async def test_a_missing_permission_has_the_vendors_error_name(live):
    live.faults.forbid("create")
    async with create_sdk() as sdk:
        with pytest.raises(duale_tui.DualeAIAuthError):
            await ask("Summarize", sdk=sdk)


async def test_an_option_that_is_none_is_left_out():
    nothing = dict.fromkeys(["deadline", "routing", "capabilities", "attachments", "task_id", "priority"])
    async with create_sdk(pace=0) as sdk:
        response = await ask("Which prices can rise?", sdk=sdk, **nothing)
    state = response._state
    assert state.request.deadline - state.submitted_at == timedelta(minutes=30)
