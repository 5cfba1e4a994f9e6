import os
from contextlib import asynccontextmanager, suppress

import anyio
import httpx
import pytest
from anyio.abc import SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream

from duale_tui.config.network import proxy_for
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import ProblemError, UsageError
from tests.harness.chat.conftest import Chat
from tests.harness.chat.server import model_server, saying

ELSEWHERE = "http://models.invalid/v1"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@asynccontextmanager
async def listening(handle):
    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener, background_tasks() as group:
        group.start_soon(listener.serve, handle)
        yield f"127.0.0.1:{listener.extra(SocketAttribute.local_port)}"


@pytest.mark.parametrize(
    ("exempt", "address", "direct"),
    [
        ("*", "https://a.example", True),
        ("x.example, .corp.example", "https://llm.corp.example", True),
        ("*.corp.example", "https://llm.corp.example", True),
        ("corp.example", "https://notcorp.example", False),
        ("10.0.0.0/8", "http://10.1.2.3:8000", True),
        ("10.0.0.0/8", "http://11.1.2.3:8000", False),
        ("gpu:8000", "http://gpu:8000", True),
        ("gpu:8000", "http://gpu:8001", False),
        ("[fd00::1],fe80::/10", "http://[fd00::1]:8000", True),
        ("", "http://localhost:8000", True),
    ],
)
def test_no_proxy_is_honoured(monkeypatch, exempt, address, direct):
    monkeypatch.setenv("ALL_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert (proxy_for(httpx.URL(address)) is None) == direct


@pytest.mark.parametrize(
    "value", ["socks4://me:hunter2@p:1", "http://", "http://p:port", "http://p:99999", "not a proxy"]
)
def test_a_bad_proxy_is_named_only_where_it_would_be_used(monkeypatch, value):
    monkeypatch.setenv("HTTPS_PROXY", value)
    assert proxy_for(httpx.URL(ELSEWHERE)) is None
    with pytest.raises(UsageError, match="HTTPS_PROXY is not a proxy") as raised:
        proxy_for(httpx.URL("https://models.invalid"))
    assert "hunter2" not in str(raised.value)


async def test_a_model_server_is_reached_through_an_http_proxy(monkeypatch):
    async with model_server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        assert (await Chat(proxy).reply(saying("Yes"), url=ELSEWHERE)).text == "Yes"
    assert proxy.paths == [f"{ELSEWHERE}/chat/completions"]


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
async def test_a_model_server_is_reached_through_a_socks_proxy(monkeypatch, scheme):
    async def socks(stream):
        reader = BufferedByteReceiveStream(stream)
        await reader.receive_exactly(3)
        await stream.send(b"\5\0")
        await reader.receive_until(b"models.invalid\0P", 100)
        await stream.send(b"\5\0\0\1" + bytes(6))
        await server.handle(stream)

    async with model_server() as server, listening(socks) as address:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://{address}")
        assert (await Chat(server).reply(saying("Yes"), url=ELSEWHERE)).text == "Yes"


async def test_a_proxy_that_does_not_work_is_named(monkeypatch):
    async def not_socks(stream):
        with suppress(anyio.BrokenResourceError, anyio.EndOfStream):
            async with stream:
                await stream.receive()
                await stream.send(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    async with model_server() as server, listening(not_socks) as address:
        monkeypatch.setenv("ALL_PROXY", f"socks5://{address}")
        with pytest.raises(ProblemError, match="through the proxy in ALL_PROXY"):
            await Chat(server).reply(url=ELSEWHERE)
