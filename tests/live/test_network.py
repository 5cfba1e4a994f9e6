import asyncio
import resource
from contextlib import suppress
from types import SimpleNamespace

import pytest
from pydantic import SecretStr

from duale_tui.live.backend import open_live
from duale_tui.live.session import Session
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.errors import ProblemError, RefusedError, UsageError
from tests.clocks import eventually
from tests.live.driving import follow, start, watching
from tests.scripted import completed


@pytest.fixture
async def proxy(gateway):
    """A CONNECT proxy that leads only to the gateway."""
    state = SimpleNamespace(requests=[], reply=b"200 OK")
    relays = []

    async def pipe(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        state.requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 " + state.reply + b"\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(gateway.endpoint.rpartition(":")[2]))
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    server = await asyncio.start_server(lambda *ends: relays.append(asyncio.create_task(relay(*ends))), "127.0.0.1", 0)
    state.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    yield state
    server.close()
    await asyncio.gather(*relays)


async def test_https_proxy_carries_the_token_the_tunnel_and_uploads(
    proxy, live, gateway, scripted, monkeypatch, tmp_path
):
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@{proxy.address}")
    gateway.faults.lose_reply("token")
    gateway.faults.lose_reply("create")
    gateway.faults.lose_reply("part")
    (file := tmp_path / "plan.md").write_text("A plan")
    await live.upload("some-task-id", file, print)
    task = await start(live)
    scripted.emit(task.task_id, completed())
    assert (await follow(live, task)).state.outcome
    assert len(proxy.requests) >= 4, "each dropped connection is made again through the proxy"
    for connect in proxy.requests:
        assert connect.startswith(f"CONNECT {gateway.endpoint.removeprefix('https://')} ")
        assert "Proxy-Authorization: Basic bWU6aHVudGVyMg==" in connect


async def test_no_proxy_is_respected(proxy, live, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    await start(live)
    assert proxy.requests == []


async def test_a_refusing_proxy_is_named(proxy, live, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)
    proxy.reply = b"407 Proxy Authentication Required"
    with pytest.raises(RefusedError, match="the proxy answered 407"):
        await start(live)


async def test_an_unusable_proxy_setting_is_named_and_not_repeated(live, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "ftp://me:hunter2@127.0.0.1:1")
    with pytest.raises(RefusedError, match="HTTPS_PROXY") as refused:
        await start(live)
    assert "hunter2" not in str(refused.value)


async def test_an_untrusted_certificate_is_named_and_not_retried(live, gateway, clock, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(RefusedError, match=r"certificate of 127\.0\.0\.1:\d+ is not trusted.*SSL_CERT_FILE"):
        await start(live)
    assert (clock.waits, gateway.seen("token")) == ([], [])


@pytest.mark.parametrize("content", [None, "not a certificate"])
async def test_an_unreadable_certificate_file_is_named(live, monkeypatch, tmp_path, content):
    if content:
        (tmp_path / "ca.pem").write_text(content)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with pytest.raises(RefusedError, match="SSL_CERT_FILE names cannot be read"):
        await start(live)


@pytest.mark.parametrize("status", [200, 302, 404])
async def test_an_endpoint_that_is_something_else_is_named(live, gateway, clock, status):
    gateway.faults.bare_status("token", status)
    with pytest.raises(RefusedError, match="DUALEAI_ENDPOINT"):
        await start(live)
    assert clock.waits == []


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        *[
            ("token", value)
            for value in ("", "hunter2", "dualeai_hunter2 x", "dualeai_hunter2é", "dualeai_" + "x" * 249)
        ],
        *[("endpoint", f"https://127.0.0.1:1{rest}") for rest in ("/hunter2", "?hunter2", "#hunter2", "x", "00000")],
        *[("endpoint", value) for value in ("", "https://", "http://127.0.0.1:1", "https://me:hunter2@127.0.0.1:1")],
        ("tenant_id", "../hunter2"),
        ("agent_id", "hunter2/task"),
    ],
)
async def test_a_malformed_setting_is_named_and_not_repeated(clock, setting, value):
    settings = {"token": "dualeai_fine", "endpoint": "https://127.0.0.1:1", setting: value}
    with pytest.raises(UsageError, match=f"DUALEAI_{setting.upper()}") as error:
        async with open_live(**settings | {"token": SecretStr(settings["token"])}, clock=clock):
            pass
    assert "hunter2" not in str(error.value)
    assert error.value.__context__ is None


async def test_one_endpoint_has_one_spelling(clock):
    async with open_live(token=SecretStr("dualeai_fine\n"), endpoint="HTTPS://LocalHost:1/", clock=clock) as live:
        assert live.origin.endpoint == "https://localhost:1"


async def test_the_limit_on_open_files_is_named(live, gateway):
    await start(live)
    gateway.go_offline()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, hard))
    try:
        with pytest.raises(ProblemError) as refused:
            await start(live)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert "limit of 3 open files" in str(refused.value)


async def test_streams_leave_files_for_a_stop_and_a_task_that_waits_gets_the_next_place(gateway, scripted, monkeypatch):
    async with gateway.connect(clock=SystemClock()) as live:
        first, second = await start(live), await start(live)
        monkeypatch.setattr(resource, "getrlimit", lambda _: (2, 2))  # which leaves a place for one stream
        async with watching(live, first) as followed:
            await eventually(lambda: followed.of("connection.changed"))
            async with watching(live, second) as waiting:
                await eventually(lambda: waiting.state.connection)
                assert "limit of 2 open files" in waiting.state.connection.detail
                for task in (first, second):
                    scripted.emit(task.task_id, completed())
                assert (await waiting.end()).state.outcome.type == "task.completed"


async def test_under_a_low_limit_on_open_files_stops_take_turns(gateway, scripted, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (16, 16))
    send, under_way, counts = Session.send, set(), []

    async def counted_send(session, request):
        under_way.add(request.path)
        counts.append(len(under_way))
        try:
            return await send(session, request)
        finally:
            under_way.remove(request.path)

    async with gateway.connect(clock=SystemClock()) as live:
        tasks = [await start(live) for _ in range(5)]
        monkeypatch.setattr(Session, "send", counted_send)
        await asyncio.gather(*(live.stop(task.task_id, "Enough") for task in tasks))
    assert (max(counts), len(gateway.seen("stop"))) == (2, 5)
