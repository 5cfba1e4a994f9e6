"""A chat-completions server on loopback that gives scripted replies, in order.

async with model_server(calling("library_list"), saying("Four documents.")) as server:
    ...  # use server.url, then look at server.requests
"""

import json
from collections.abc import Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import anyio
from anyio.abc import SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream

from duale_tui.sdk.concurrency import background_tasks

TRANSCRIPTS = Path(__file__).parent / "transcripts"
USAGE = {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}


@dataclass
class Scripted:
    body: bytes = b""
    status: int | None = 200
    """None sends no headers at all."""
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})
    then: str = "end"
    """Or "drop" the connection, "hang" until the client leaves, or "keep" the connection for another request."""


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def streaming(*chunks, then="end"):
    lines = (chunk if isinstance(chunk, str) else json.dumps(chunk, ensure_ascii=False) for chunk in chunks)
    return Scripted("".join(f"data: {line}\n\n" for line in lines).encode(), then=then)


def saying(*pieces):
    return streaming(*(delta(content=piece) for piece in pieces), delta("stop"), USAGE, "[DONE]")


def calling(name, /, **arguments):
    call = {"index": 0, "id": "call_1", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return streaming(delta(tool_calls=[call]), delta("tool_calls"), USAGE, "[DONE]")


def refusing(status, message="No", headers=None):
    return Scripted(json.dumps({"error": {"message": message}}).encode(), status, headers or {})


def recorded(server, number):
    """A real reply of "ollama" or "llama.cpp"."""
    (path,) = (path for path in (TRANSCRIPTS / server).glob(f"{number:02}-*") if ".request" not in path.name)
    if path.suffix == ".sse":
        return Scripted(path.read_bytes())
    return Scripted(path.read_bytes(), int(path.stem[-3:]), {"Content-Type": "application/json"})


@dataclass
class ModelServer:
    url: str
    replies: list
    """The last one repeats. One may be a function of the request."""
    pages: dict = field(default_factory=lambda: {"/v1/models": {"data": [{"id": "smol:latest"}]}})
    requests: list = field(default_factory=list)
    headers: list = field(default_factory=list)
    paths: list = field(default_factory=list)
    rule: Callable = lambda body: None
    """A provider's check of a request. It may return a refusal, and the request then goes to `refused`."""
    refused: list = field(default_factory=list)
    connections: int = 0
    abandoned: int = 0
    """How many hanging replies the client has closed."""

    def _reply_to(self, method, path, body):
        self.paths.append(path)
        if (method, path := urlsplit(path).path) == ("POST", "/v1/chat/completions"):
            if refusal := self.rule(json.loads(body)):
                self.refused.append(json.loads(body))
                return refusal
            self.requests.append(json.loads(body))
            reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
            return reply(self.requests[-1]) if callable(reply) else reply
        if path in self.pages:
            page = self.pages[path]() if callable(self.pages[path]) else self.pages[path]
            return page if isinstance(page, Scripted) else Scripted(json.dumps(page).encode(), headers={})
        return Scripted(b"404 page not found", 404, {})

    async def handle(self, stream):
        self.connections += 1
        with suppress(anyio.BrokenResourceError, anyio.IncompleteRead):
            async with stream:
                reader, reply = BufferedByteReceiveStream(stream), None
                while reply is None or reply.then == "keep":
                    first, *lines = (await reader.receive_until(b"\r\n\r\n", 65536)).decode().split("\r\n")
                    headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
                    self.headers.append(headers)
                    body = await reader.receive_exactly(int(headers.get("content-length", 0)))
                    await self._send(stream, reply := self._reply_to(*first.split()[:2], body))

    async def _send(self, stream, reply):
        if reply.status is not None:
            connection = "keep-alive" if reply.then == "keep" else "close"
            headers = reply.headers | {"Transfer-Encoding": "chunked", "Connection": connection}
            lines = [f"HTTP/1.1 {reply.status} Scripted", *(f"{name}: {value}" for name, value in headers.items())]
            # Small pieces, so that lines and characters are split as they are on a network.
            pieces = (reply.body[start : start + 61] for start in range(0, len(reply.body), 61))
            body = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)
            await stream.send("\r\n".join([*lines, "", ""]).encode() + body)
        if reply.then in ("end", "keep"):
            await stream.send(b"0\r\n\r\n")
        elif reply.then == "hang":
            with suppress(anyio.EndOfStream, anyio.BrokenResourceError):
                await stream.receive()
            self.abandoned += 1


@asynccontextmanager
async def model_server(*replies):
    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener, background_tasks() as group:
        server = ModelServer(f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}/v1", list(replies))
        group.start_soon(listener.serve, server.handle)
        yield server
