import asyncio
from datetime import timedelta

import pytest
from pydantic import BaseModel, field_validator

import duale_tui
from duale_tui import ask, create_sdk, tool
from tests.gateway.fixtures import gateway, start_gateway  # noqa: F401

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


async def test_a_stop_ends_its_own_task_alone_and_closing_claims_no_outcome():
    async with create_sdk(pace=SLOW) as sdk:
        parent = await ask("Summarize the supplier contract.", sdk=sdk)
        branch = await parent.next("Which prices can rise?")
        await sdk.stop_task(parent.task_id, "Enough")
        with pytest.raises(duale_tui.TaskStoppedError) as stopped:
            await parent.model()
        last = await ask("Asked just before closing", sdk=sdk)
    assert stopped.value.reason == "Enough"
    for response in (branch, last):
        with pytest.raises(duale_tui.OutcomeNotSeenError, match="closed"):
            await response.model()
    with pytest.raises(duale_tui.UsageError, match="closed"):
        await ask("Too late", sdk=sdk)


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
