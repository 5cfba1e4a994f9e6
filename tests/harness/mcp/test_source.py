import json
import re
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import psutil
import pytest
import uvicorn

from duale_tui.harness.tools.mcp import link
from duale_tui.harness.tools.mcp.connection import Connection
from duale_tui.harness.tools.mcp.source import open_mcp
from duale_tui.harness.tools.tool import Invocation
from duale_tui.sdk.errors import UsageError
from tests.clocks import START, eventually

SECRET = "secret-0123456789"


def unruly(*args, name="unruly", **settings):
    script = str(Path(__file__).with_name("unruly_server.py"))
    return Connection(name, sys.executable, ["-S", script, *args], **settings)


class Offer:
    def __init__(self, source, tools):
        self.source, self.tools = source, {tool.definition.name: tool for tool in tools}

    async def call(self, name, /, **arguments):
        return await self.tools[name].run(Invocation("task-000001", "call-1", arguments, START))


@asynccontextmanager
async def offered(*connections, log_dir=None, approve=None):
    async with open_mcp(connections, log_dir=log_dir, approve=approve) as source:
        yield Offer(source, await source.tools())


async def test_a_real_server_over_stdio():
    async with offered(Connection("time", sys.executable, ["-m", "mcp_server_time", "--local-timezone=UTC"])) as offer:
        tokyo = await offer.call(
            "time__convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"
        )
        nowhere = await offer.call("time__get_current_time", timezone="Nowhere/Town")
        (finding,) = await offer.source.check()
    assert (tokyo.outcome, nowhere.outcome, finding.ok, finding.detail) == ("succeeded", "failed", True, "2 Tools")
    assert "T21:00:00+09:00" in tokyo.output
    assert offer.tools["time__get_current_time"].definition.parameters["required"] == ["timezone"]


async def test_streamable_http_with_headers_and_a_server_that_goes_away():
    from mcp.server.mcpserver import MCPServer

    adder, authorizations = MCPServer("adder", log_level="ERROR"), set()

    @adder.tool()
    def add(a: int, b: int) -> int:
        return a + b

    app = adder.streamable_http_app()

    async def watched(scope, receive, send):
        if scope["type"] == "http":
            authorizations.add(dict(scope["headers"]).get(b"authorization"))
        await app(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(watched, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as port:
        url = f"http://127.0.0.1:{port.getsockname()[1]}/mcp"
        async with anyio.create_task_group() as group:
            gone = anyio.Event()

            async def serve():
                await server.serve([port])
                gone.set()

            group.start_soon(serve)
            async with offered(Connection("sums", url=url, headers={"Authorization": f"Bearer {SECRET}"})) as offer:
                result = await offer.call("sums__add", a=2, b=3)
                server.should_exit = True
                await gone.wait()
                after = await offer.call("sums__add", a=2, b=3)
    assert (result.outcome, result.output, after.outcome) == ("succeeded", "5", "failed")
    assert "was sent nothing" in after.output
    assert authorizations == {f"Bearer {SECRET}".encode()}


async def test_errors_fail_and_other_content_is_described():
    async with offered(unruly()) as offer:
        refused, rejected, picture = [await offer.call(f"unruly__{name}") for name in ("refuse", "reject", "picture")]
    assert (refused.outcome, refused.output) == ("failed", "No such record")
    assert (rejected.outcome, rejected.output) == ("failed", "Bad arguments")
    assert "image content" in picture.output
    assert '{"width": 3}' in picture.output


async def test_names_are_made_safe_and_stay_distinct():
    async with offered(unruly()) as offer:
        names = [name for name in offer.tools if name.startswith("unruly__files_read")]
        assert [(await offer.call(name)).output for name in names] == ["files.read", "files_read"]


async def test_a_call_that_hangs_is_timed_out():
    async with offered(unruly(timeout_seconds=0.05)) as offer:
        result = await offer.call("unruly__hang")
    assert (result.outcome, result.timed_out) == ("unknown", True)


async def test_a_server_that_dies_leaves_its_call_unknown_and_is_started_again():
    async with offered(unruly(), unruly(name="other")) as offer:
        first, other = await offer.call("unruly__pid"), await offer.call("other__pid")
        died = await offer.call("unruly__die")
        second = await offer.call("unruly__pid")
        assert await offer.call("other__pid") == other
    assert (died.outcome, died.timed_out, second.outcome) == ("unknown", False, "succeeded")
    assert second.output != first.output


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"command": "/nonexistent/server"}, "/nonexistent/server: No such file"),
        ({"command": sys.executable, "args": ["-S", "-c", "raise SystemExit('No licence')"]}, "mcp-broken.log"),
        ({"url": "closed"}, "cannot be reached"),
    ],
)
async def test_a_server_that_fails_to_start_harms_only_its_own_calls(settings, said, tmp_path, capfd):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        if "url" in settings:
            settings = {"url": f"http://127.0.0.1:{not_listening.getsockname()[1]}/mcp"}
        async with offered(Connection("broken", **settings), unruly(), log_dir=tmp_path) as offer:
            assert (await offer.call("unruly__pid")).outcome == "succeeded"
            result = await offer.call("broken__unavailable")
            assert [finding.ok for finding in await offer.source.check()] == [False, True]
    assert result.outcome == "failed"
    assert said in result.output
    assert "No licence" not in capfd.readouterr().err


async def test_tasks_go_on_without_a_server_that_hangs_at_its_start(monkeypatch, tmp_path):
    monkeypatch.setattr(link, "PATIENCE_SECONDS", 0.01)
    log = tmp_path / "mcp-unruly.log"
    async with offered(unruly("mute"), log_dir=tmp_path) as offer:
        assert list(offer.tools) == ["unruly__unavailable"]
        assert "runs without the Tools of unruly" in offer.tools["unruly__unavailable"].notice
        pid = int((await eventually(lambda: log.exists() and re.search(r"(?m)^\d+$", log.read_text())))[0])
    assert not psutil.pid_exists(pid)


async def test_a_server_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr(link, "START_SECONDS", 0.05)
    async with open_mcp([unruly("mute")], log_dir=None, approve=None) as tools:
        (finding,) = await tools.check()
    assert "did not answer within" in finding.detail


async def test_a_server_that_will_not_leave_is_ended():
    async with offered(unruly("stubborn")) as offer:
        pid = int((await offer.call("unruly__pid")).output)
    assert not psutil.pid_exists(pid)


async def test_a_server_gets_its_own_secrets_and_none_of_ours(monkeypatch):
    monkeypatch.setenv("DUALEAI_TOKEN", "dualeai_ours")
    monkeypatch.setenv("DUALE_TUI_MODEL_KEY", "ours")
    connection = unruly(env={"SEARCH_KEY": SECRET, "REGION": "europe-west"})
    async with offered(connection) as offer:
        environment = json.loads((await offer.call("unruly__environment")).output)
    assert not [name for name in environment if name.startswith("DUALE")]
    assert (environment["SEARCH_KEY"], environment["REGION"]) == ("[secret]", "europe-west")
    assert SECRET not in repr(connection)


def test_a_key_in_a_url_is_a_secret_too():
    connection = Connection("crm", url=f"http://127.0.0.1:1/mcp?region=europe-west&api_key={SECRET}")
    assert connection.without_secrets(f"No access to {connection.url}").endswith("europe-west&api_key=[secret]")


async def test_a_disabled_connection_is_blocked_without_being_started(tmp_path):
    async with offered(unruly(enabled=False), log_dir=tmp_path) as offer:
        assert (await offer.call("unruly__disabled")).outcome == "blocked"
        assert [finding.detail for finding in await offer.source.check()] == ["disabled"]
    assert list(tmp_path.iterdir()) == []


async def test_a_denied_tool_is_blocked():
    async with offered(unruly(deny=("d*",))) as offer:
        before = await offer.call("unruly__pid")
        assert (await offer.call("unruly__die")).outcome == "blocked"
        assert await offer.call("unruly__pid") == before


def test_without_the_extra_the_cure_is_named():
    script = """
import sys, anyio
sys.modules["mcp"] = None
from duale_tui.harness.tools.mcp.source import Connection, open_mcp
async def main():
    async with open_mcp([Connection("time", "absent")], log_dir=None, approve=None) as source:
        print((await source.check())[0].detail)
anyio.run(main)
"""
    assert (
        "pip install '.[mcp]'" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"command": "a", "url": "http://127.0.0.1/mcp"},
        {"url": "127.0.0.1/mcp"},
        {"command": "a", "headers": {"A": "b"}},
        {"url": "http://127.0.0.1/mcp", "headers": {"Authorization": f"{SECRET}\n"}},
        {"command": "a", "name": "../up"},
    ],
)
def test_a_connection_that_cannot_work_is_refused(settings):
    with pytest.raises(UsageError, match="The MCP Connection") as raised:
        Connection(**{"name": "search"} | settings)
    assert SECRET not in str(raised.value)


async def test_a_key_that_a_server_prints_stays_out_of_its_log(tmp_path):
    program = "import os; raise SystemExit('Refused ' + os.environ['SHOP_TOKEN'])"
    leaky = Connection("shop", sys.executable, ["-S", "-c", program], env={"SHOP_TOKEN": "hunter2hunter2\nswordfish99"})
    async with offered(leaky, log_dir=tmp_path):
        pass
    assert (tmp_path / "mcp-shop.log").read_text().endswith("Refused [secret]\n[secret]\n")
