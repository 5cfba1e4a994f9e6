"""`duale_tui.testing`, the manual's application, and Tasks that are exported as tests."""

import ast
import asyncio
import hashlib
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal

import pytest

from duale_tui import (
    DualeError,
    RefusedError,
    TaskFailedError,
    UsageError,
    ask,
    create_sdk,
    current_tool_context,
    tool,
)
from duale_tui.config.loading import load_settings
from duale_tui.connect import open_session
from duale_tui.testing import FakeClock, Gate, Say, ScriptedModel, call, delegate, fail, refuse
from scripts.check_install import write_manuals_application
from tests.harness.chat.server import calling, model_server, saying

HOSTILE = "'''\"\"\"\\\n{x} \x1b[2J \u202e'); raise SystemExit('ran') #"


def test_the_manuals_application_passes_its_tests_as_printed(tmp_path):
    write_manuals_application(tmp_path)
    ran = subprocess.run([sys.executable, "-m", "pytest", "-W", "error"], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, "9 passed" in ran.stdout) == (0, True), ran.stdout


async def test_a_scripted_task_touches_none_of_the_users_settings_or_data(tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    (home / "config.toml").write_text("this is not TOML")
    variables = {"DUALE_TUI_CONFIG": home / "config.toml", "DUALE_TUI_DATA_DIR": home, "HOME": home}
    for name, value in (variables | {"DUALEAI_TOKEN": "x", "DUALE_TUI_DEADLINE": "never"}).items():
        monkeypatch.setenv(name, str(value))
    model = ScriptedModel({"Ask": ['It says "these very words are here".']})
    async with create_sdk(model=model) as sdk:
        await (await ask("Ask", sdk=sdk)).model()
    assert [path.name for path in home.iterdir()] == ["config.toml"]
    assert [message.text for turn in model.turns for message in turn.messages] == ["Ask"]
    assert not [each for each in model.turns[0].tools if each.name.startswith("library")]


@pytest.mark.parametrize("option", [{"backend": "live"}, {"profile": "work"}, {"mcp": ["time"]}])
async def test_what_would_need_the_users_settings_is_refused(option):
    with pytest.raises(UsageError, match="Leave out"):
        async with create_sdk(model=ScriptedModel(), **option):
            pass


@pytest.mark.parametrize(
    ("instruction", "said"),
    [
        ("Unforeseen", r"no turn 1 for 'Unforeseen'\. It has turns for: 'Short'"),
        ("Short", r"no turn 2 for 'Short'\. .* result 'Seen'"),
        ("Hand over", "no turn 1 for 'Forgotten'"),
    ],
)
async def test_a_script_that_runs_out_says_what_was_asked(instruction, said):
    model = ScriptedModel({"Short": [call("look").gives("Seen")], "Hand over": [delegate("Forgotten"), "Done."]})
    async with create_sdk(model=model) as sdk:
        with pytest.raises(TaskFailedError, match=f"SCRIPT_RAN_OUT.*{said}"):
            await (await ask(instruction, sdk=sdk)).model()


async def test_a_pattern_serves_many_tasks_at_once_and_a_reply_goes_by_its_own_words(tmp_path):
    (tmp_path / "fees.md").write_text("# Fees\n\nThe fee is 40 euros.")
    model = ScriptedModel({re.compile(r"Ticket \d"): [call("library_search", query="fee"), "Done."], "Why?": ["So."]})
    async with create_sdk(model=model, library=tmp_path) as sdk:
        responses = await asyncio.gather(*(ask(f"Ticket {number}", sdk=sdk) for number in range(3)))
        assert [await each.model() for each in responses] == ["Done."] * 3
        assert await (await responses[0].reply("Why?")).model() == "So."
    assert "40 euros" in model.turns_for("Ticket 2")[1].messages[-1].text


async def test_advancing_passes_through_each_time_out_and_retry_in_turn():
    clock, attempts, release = FakeClock(), [], threading.Event()

    @tool(retries=2)
    def flaky() -> None:
        """Fail twice."""
        attempts.append(clock.now())
        if len(attempts) < 3:
            raise ConnectionRefusedError

    @tool(timeout=60)
    def hang() -> None:
        """Block."""
        release.wait()

    model = ScriptedModel({"Go": [call("flaky"), call("hang"), "Done."]})
    async with create_sdk(model=model, clock=clock, tools=[flaky, hang]) as sdk:
        response = await ask("Go", sdk=sdk)
        await clock.advance(59)
        assert [each.outcome for each in response.tool_calls] == ["succeeded", None]
        await clock.advance(3600)
        assert (response.status, response.tool_calls[1].timed_out) == ("Completed", True)
    release.set()
    assert len(attempts) == 3


async def test_a_retry_needs_no_move_of_the_clock():
    @tool(retries=1)
    def flaky() -> int:
        """Fail once."""
        return 1 // (current_tool_context().attempt - 1)

    async with create_sdk(
        model=ScriptedModel({"Go": [call("flaky"), "Done."]}), clock=FakeClock(), tools=[flaky]
    ) as sdk:
        response = await ask("Go", sdk=sdk)
        await asyncio.wait_for(response.model(), 30)
    assert response.tool_calls[0].outcome == "succeeded"


async def test_the_clock_waits_for_a_tool_that_is_at_work_however_long_it_takes():
    @tool
    def compute() -> None:
        """Work for longer than an idle Tool is waited for."""
        while time.thread_time() < 1:
            hashlib.sha256(bytes(100_000))

    clock, model = FakeClock(), ScriptedModel({"Go": [call("compute"), "Done."]})
    async with create_sdk(model=model, clock=clock, tools=[compute]) as sdk:
        response = await ask("Go", sdk=sdk)
        await clock.advance(60)
    assert response.tool_calls[0].outcome == "succeeded"


async def test_a_tool_that_was_held_at_a_gate_is_waited_for_once_it_is_let_go():
    clock, gate = FakeClock(), Gate()

    @tool
    async def fetch() -> None:
        """Wait, then work."""
        await gate.wait()
        await asyncio.sleep(0.1)

    async with create_sdk(model=ScriptedModel({"Go": [call("fetch"), "Done."]}), clock=clock, tools=[fetch]) as sdk:
        response = await ask("Go", sdk=sdk)
        await clock.advance(10)
        gate.open()
        await clock.advance(60)
    assert response.tool_calls[0].outcome == "succeeded"


async def test_an_application_can_count_its_deadline_from_the_real_time():
    clock = FakeClock()
    async with create_sdk(model=ScriptedModel({"Wait": [Gate()]}), clock=clock) as sdk:
        response = await ask("Wait", deadline=datetime.now(UTC) + timedelta(minutes=10), sdk=sdk)
        await clock.advance(timedelta(minutes=20))
        assert response.status == "Failed"


@dataclass
class Slot:
    day: date


SLOT = Slot(date(2027, 1, 2))


@pytest.mark.parametrize(
    ("res", "answer"),
    [(Slot, SLOT), (list[Slot], [SLOT]), (list[str], []), (Slot | None, SLOT), (bool, False), (Literal["a", "b"], "b")],
)
async def test_a_script_holds_the_applications_own_values(res, answer):
    booked = []

    @tool
    def book(slot: Slot) -> None:
        """Book."""
        booked.append(slot)

    model = ScriptedModel({"Go": [call("free").gives([SLOT]), call("book", slot=SLOT), answer]})
    async with create_sdk(model=model, tools=[book]) as sdk:
        assert await (await ask("Go", res=res, sdk=sdk)).model() == answer
    assert (booked, model.turns[1].messages[-1].text) == ([SLOT], '{"result": [{"day": "2027-01-02"}]}')


async def test_a_refused_request_can_be_sent_again_if_turns_follow():
    async with create_sdk(model=ScriptedModel({"Soon": [refuse(), "Done."], "Never": [refuse()]})) as sdk:
        for instruction in ("Soon", "Never", "Never"):
            with pytest.raises(RefusedError):
                await ask(instruction, sdk=sdk)
        assert await (await ask("Soon", sdk=sdk)).model() == "Done."


async def test_a_failed_assertion_in_a_script_is_not_blamed_on_the_harness():
    def check(turn, output):
        assert not turn.messages, "It was sent something"

    async with create_sdk(model=ScriptedModel({"Go": [check]})) as sdk:
        with pytest.raises(TaskFailedError, match=r"SCRIPT_INVALID.*It was sent something"):
            await (await ask("Go", sdk=sdk)).model()


async def test_a_task_that_loses_stops_still_stops_when_its_program_closes():
    async with create_sdk(model=ScriptedModel({"Wait": [Gate()]}, loses_stops=True)) as sdk:
        response = await ask("Wait", sdk=sdk)
    assert response.status == "Stopped"


async def test_a_script_can_answer_none():
    async with create_sdk(model=ScriptedModel({"How many?": [None]})) as sdk:
        assert await (await ask("How many?", res=int | None, sdk=sdk)).model() is None


@pytest.mark.parametrize("mistake", [lambda: call(print), lambda: ScriptedModel({"Wait": [Gate]})])
def test_a_mistake_in_a_script_is_named_at_once(mistake):
    with pytest.raises(UsageError, match=r"name of a Tool|Gate\(\)"):
        mistake()


async def exported(data_dir, task_id):
    async with open_session(load_settings({"data_dir": data_dir})) as workspace:
        return await workspace.archive.export(task_id, "test")


async def run_test(source, tools=()):
    namespace = {}
    exec(compile(source, "test_recorded.py", "exec"), namespace)
    namespace["TOOLS"] += tools
    await asyncio.to_thread(namespace["test_the_recorded_task"])


@pytest.mark.parametrize("ending", ["completed", "failed", "stopped"])
async def test_an_exported_task_passes_as_it_is_and_outside_text_stays_text(tmp_path, ending):
    gate = Gate()
    last = {"completed": {"note": HOSTILE}, "failed": fail("LLM_NO_PROGRESS", HOSTILE), "stopped": gate}[ending]
    script = {
        HOSTILE: [
            Say(HOSTILE, calls=[call("pay", **{HOSTILE: 1, "class": None}).gives(HOSTILE, outcome="timed out")]),
            [delegate("Check"), delegate("Check"), delegate("Break"), call(HOSTILE), call("pay", name=HOSTILE)],
            last,
        ],
        "Check": [call("look", at=[1.5, {"a": True}]).gives("Seen", read_only=True), HOSTILE],
        "Break": [fail()],
    }
    schema = {"json_schema": {"type": "object", "description": HOSTILE}}
    async with create_sdk(model=ScriptedModel(script), data_dir=tmp_path) as sdk:
        response = await ask(HOSTILE, response_format=schema, sdk=sdk)
        if ending == "stopped":
            await gate.until_reached()
            await response.stop("Enough")
        with suppress(DualeError):
            await response.model()
    source = await exported(tmp_path, response.task_id)
    assert source.replace("\n", "").isprintable()
    assert not [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Raise)]
    assert f"response.status == '{ending.capitalize()}'" in source
    await run_test(source)


async def test_a_task_of_the_mock_replays_without_its_library_and_fails_once_a_tool_ends_otherwise(tmp_path):
    async with create_sdk(pace=0, data_dir=tmp_path) as sdk:
        response = await ask("List the termination clauses.", sdk=sdk)
        await response.model()
    source = await exported(tmp_path, response.task_id)
    await run_test(source)
    broken = 'from duale_tui import tool\n@tool\ndef library_search(): "Takes no query."\nTOOLS = [library_search]'
    with pytest.raises(AssertionError):
        await run_test(source.replace("TOOLS = []", broken))


async def test_an_exported_test_never_runs_a_call_that_was_refused(tmp_path):
    paid = []

    @tool(confirm=True)
    def pay(amount: int, currency: str = "EUR") -> str:
        """Pay."""
        paid.append(amount)
        return "Paid"

    model = ScriptedModel({"Pay": [call("pay", amount=5000), call("pay", amount=5), "Done."]})
    options = {"tools": [pay], "approve": lambda request: request.arguments["amount"] < 100}
    async with create_sdk(model=model, data_dir=tmp_path, **options) as sdk:
        response = await ask("Pay", sdk=sdk)
        await response.model()
    await run_test(await exported(tmp_path, response.task_id), [pay])
    assert paid == [5, 5]


async def test_a_branch_is_replayed_on_what_its_ancestors_had_done_when_it_began(tmp_path):
    thinking = Gate()
    script = {
        "First": [call("look").gives("Early"), thinking, call("look", again=True).gives("Late"), "One."],
        "Second": ["Two."],
        "Third": [call("pay").gives("Paid"), "Three."],
    }
    async with create_sdk(model=ScriptedModel(script), data_dir=tmp_path) as sdk:
        first = await ask("First", sdk=sdk)
        await thinking.until_reached()
        third = await (await first.next("Second")).reply("Third")
        thinking.open()
        await asyncio.gather(first.model(), third.model())
    source = await exported(tmp_path, third.task_id)
    assert ("Early" in source, "Late" in source) == (True, False)
    assert "response.next('Second')" in source
    assert "response.reply('Third')" in source
    await run_test(source)


async def test_a_task_that_has_not_ended_cannot_become_a_test(tmp_path):
    async with create_sdk(model=ScriptedModel({"Wait": [Gate()]}), data_dir=tmp_path) as sdk:
        with pytest.raises(UsageError, match="has ended"):
            await exported(tmp_path, (await ask("Wait", sdk=sdk)).task_id)


async def test_a_branch_has_started_before_the_clock_moves():
    clock, thinking = FakeClock(), Gate()
    model = ScriptedModel({"Parent": [thinking, "Done."], "Branch": ["Done too."]})
    async with create_sdk(model=model, clock=clock) as sdk:
        branch = await (await ask("Parent", sdk=sdk)).next("Branch")
        await clock.advance(1)
        thinking.open()
        await clock.advance(0)
        assert branch.status == "Completed"


async def test_a_local_task_replays_without_its_model_server_or_its_tools(tmp_path):
    paid = []

    @tool
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "Paid"

    (tmp_path / "documents").mkdir()
    (tmp_path / "documents/fees.md").write_text("# Fees\n\nThe fee is 40 euros.")
    options = {"library": tmp_path / "documents", "data_dir": tmp_path / "data", "tools": [pay]}
    rewording = saying("fee, charge")
    async with (
        model_server(rewording, calling("pay", amount="plenty"), calling("pay", amount=40), saying("Paid.")) as server,
        create_sdk(model="smol", model_url=server.url, **options) as sdk,
    ):
        response = await ask("Pay the fee.", sdk=sdk)
        await response.model()
    source = await exported(tmp_path / "data", response.task_id)
    assert "('pay', 'failed'),\n        ('pay', 'succeeded')," in source
    await run_test(source)
    assert paid == [40]
