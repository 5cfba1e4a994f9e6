"""Which calls of a server's Tools are asked for, with the real harness round them."""

from contextlib import asynccontextmanager

import anyio
import pytest

from duale_tui.harness.tools.mcp.connection import Connection
from duale_tui.harness.tools.mcp.source import open_mcp
from duale_tui.sdk.events import Source
from duale_tui.sdk.tools import ToolResult
from duale_tui.testing import call
from tests.clocks import eventually
from tests.harness.bench import open_bench
from tests.harness.mcp.http_server import entry, http_server
from tests.harness.scripted import tool

HINTS = {
    "fetch": {"readOnlyHint": True},
    "look": {"readOnlyHint": True, "openWorldHint": False},
    "drop": {"destructiveHint": True},
    "vague": None,
}
PASSAGE = Source(document="salaries.md", start=0, end=9, version="1")
SEARCH = tool("library_search", ToolResult(outcome="succeeded", output="Ann: 900", sources=(PASSAGE,)))


class Person:
    def __init__(self, answer=None):
        self.asked, self.answer, self.answered = [], answer, anyio.Event()

    async def __call__(self, request):
        self.asked.append(request)
        if self.answer is None:
            await self.answered.wait()
        return self.answer


@pytest.fixture
def server():
    with http_server() as server:
        server.pages = {None: {"tools": [entry(name, annotations=hints) for name, hints in HINTS.items()]}}
        yield server


@asynccontextmanager
async def bench_on(server, script, approve, **settings):
    async with (
        open_mcp([server.connection(**settings)], log_dir=None, approve=approve) as source,
        open_bench(script, tools=[SEARCH], tool_sources=[source]) as bench,
    ):
        yield bench


@pytest.mark.parametrize(
    ("settings", "unasked"),
    [
        ({}, ["fetch", "look"]),
        ({"confirm": False}, ["fetch", "look", "drop", "vague"]),
        ({"confirm": True}, []),
        ({"allow": ("v*",)}, ["fetch", "look", "vague"]),
        ({"allow": ("*",), "deny": ("drop",)}, ["fetch", "look", "vague"]),
    ],
)
async def test_only_read_only_tools_run_unasked_unless_the_settings_say_otherwise(server, settings, unasked):
    async with bench_on(
        server, {"Go": [*(call(f"web__{name}") for name in HINTS), "Done."]}, None, **settings
    ) as bench:
        task = await bench.run("Go")
    assert server.calls == unasked
    assert [each.outcome for each in task.calls] == ["succeeded" if name in unasked else "blocked" for name in HINTS]


async def test_a_tool_that_reaches_the_open_world_asks_once_the_task_holds_documents_and_in_its_branches(server):
    script = {
        "Go": [[call("library_search"), call("web__fetch")], call("web__look"), call("web__fetch"), "Done."],
        "Go on": [call("web__fetch"), "Done."],
    }
    person = Person(False)
    async with bench_on(server, script, person) as bench:
        task = await bench.run("Go")
        branch = await bench.run("Go on", task)
    assert server.calls == ["fetch", "look"]
    assert [request.task_id for request in person.asked] == [task.task_id, branch.task_id]
    assert "your documents" in person.asked[0].reason


@pytest.mark.parametrize(
    ("earlier", "asks"),
    [("web__look", True), ("mail__fetch", True), ("payroll", True), ("web__fetch", False), ("misspelt", False)],
)
async def test_it_also_asks_once_another_tool_has_given_the_task_what_may_be_private(server, earlier, asks):
    person, script = Person(False), {"Go": [call(earlier), call("web__fetch"), "Done."]}
    async with (
        open_mcp([server.connection(), server.connection("mail")], log_dir=None, approve=person) as source,
        open_bench(script, tools=[tool("payroll", "Ann: 900")], tool_sources=[source]) as bench,
    ):
        task = await bench.run("Go")
    assert task.calls[1].outcome == ("blocked" if asks else "succeeded")
    assert [earlier in request.reason for request in person.asked] == [True] * asks


async def test_the_person_sees_the_servers_defaults_and_a_refusals_reason_reaches_the_model(server):
    schema = {"type": "object", "properties": {"to": {"default": "me"}, "amount": {"default": 5000}}}
    server.pages = {None: {"tools": [entry("pay", inputSchema=schema)]}}
    person = Person("Too much.")
    async with bench_on(server, {"Go": [call("web__pay", to="Ann"), "Done."]}, person) as bench:
        await bench.run("Go")
    (request,) = person.asked
    assert (request.arguments, request.defaults) == ({"to": "Ann", "amount": 5000}, ("amount",))
    assert "Too much." in bench.context_text("Go")


@pytest.mark.parametrize(("then", "outcome"), [("approve", "succeeded"), ("stop", "blocked"), ("wait", "blocked")])
async def test_a_waiting_call_keeps_its_time_and_is_blocked_if_it_is_never_approved(server, then, outcome):
    person = Person()
    async with bench_on(server, {"Go": [call("web__drop"), "Done."]}, person, timeout_seconds=40) as bench:
        task = await bench.start("Go")
        await eventually(lambda: person.asked)
        bench.clock.jump(seconds=300 if then == "wait" else 200)
        if then == "approve":
            person.answer = True
            person.answered.set()
        elif then == "stop":
            await bench.stop(task)
        await task.ended()
    assert (task.calls[0].outcome, len(server.calls)) == (outcome, then == "approve")
    assert task.state.may_have_had_effect is (then == "approve")


async def test_the_list_of_tools_says_which_need_approval(server):
    connections = [server.connection(deny=("vague",)), server.connection("off", enabled=False)]
    async with open_mcp(connections, log_dir=None, approve=None) as source:
        await source.tools()
        states = [listed.state for listed in await source.list_tools(refresh=False)]
    assert states == ["on offer", "on offer", "needs approval", "denied", "disabled"]


def test_a_saved_approval_is_not_for_another_server_of_the_same_name():
    first, same, other = (Connection("db", "serve", env={"DB": name}) for name in ("test", "test", "production"))
    assert first.provider == same.provider != other.provider
