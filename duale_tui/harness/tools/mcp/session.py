"""One conversation with an MCP server, in our own terms. Importing this takes about a second.

Most of it sorts what can go wrong with a call into three kinds, since only the first is safe to send again:

    nothing ran       No connection was made, or the session had ended. It raises `UnavailableError`.
    it was refused    The server said no. The call is Failed.
    nobody can tell   It was sent, and no readable answer came. The call is Outcome unknown.

The `mcp` library raises much the same error for all three, so the HTTP status of each request is noted on the side.
"""

import base64
import json
import math
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from email.message import Message
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError

from duale_tui.harness.tools.mcp.connection import Connection, SessionEndedError, UnavailableError
from duale_tui.harness.tools.mcp.listing import ServerTools
from duale_tui.harness.tools.mcp.log import open_log
from duale_tui.sdk.backend import Progress
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.tools import ToolResult
from duale_tui.storage.descendants import inherited_mark
from duale_tui.text.cleaning import one_line
from duale_tui.text.decoding import decoded
from duale_tui.text.redaction import without_spelled_out

CONNECT_SECONDS = 10.0
LIST_SECONDS = 60.0
PROBE_SECONDS = 1.0
"""For a request that a server may ignore."""
MAX_PAGES = 500
MAX_EVENT_BYTES = 32_000_000

_CHECK_FIRST = "The call may have had its effect: check before repeating it."
_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
# The library words these itself, and raises them as it does the errors that a server sends.
_UNREADABLE = ("Failed to parse", "Unexpected content type", "SSE stream failed", "server answered a request with 202")
# The protocol asks for 404, but many servers answer a session that they do not know with 400.
_UNKNOWN_SESSION = re.compile("session|not initialized", re.IGNORECASE)
_TEXT_TYPE = re.compile(r"text/.*|.*[/+-](json|ndjson|xml|yaml|toml|csv|sql|javascript)")


@dataclass(slots=True)
class _HttpReply:
    """What HTTP said to a request. The library does not pass that on."""

    status: int = 0
    had_session: bool = False


_http_reply: ContextVar[_HttpReply] = ContextVar("http_reply")


async def _note_response(response: httpx2.Response) -> None:
    """The library sends each request in the context of the task that made it."""
    http_reply = _http_reply.get(None)
    if http_reply and response.request.method == "POST" and not response.is_redirect:
        http_reply.status, http_reply.had_session = response.status_code, "mcp-session-id" in response.request.headers


class McpSession:
    def __init__(self, connection: Connection, log_file: Path | None, transport: Any) -> None:
        self._connection, self._log_file = connection, log_file
        # A result that breaks its own output schema is still the Tool's report.
        self.client = Client(
            transport,
            client_info=types.Implementation(name="duale-tui", version=version("duale-tui")),
            validate_tool_results=False,
            cache=None,
            middleware=[self._read_page],
        )
        self.has_ended = False
        self._requests, self._request_ended = 0, Signal()
        self._listing, self._has_no_tools = ServerTools(), False

    @property
    def instructions(self) -> str:
        return self._connection.without_secrets(self.client.instructions or "").strip()

    async def wait_until_unused(self) -> None:
        """Closing an ended session any sooner would cut off the answers that say that other calls did not run."""
        while not self.has_ended or self._requests:
            await self._request_ended.wait()

    async def list_tools(self) -> ServerTools:
        """Raise `UnavailableError` if they cannot be listed."""
        self._listing = listing = ServerTools()
        # Some servers have Tools and do not declare them, and some that have none ignore the question.
        is_declared = self.client.server_capabilities.tools is not None
        with self._request() as http_reply:
            try:
                if not self._has_no_tools:
                    with anyio.fail_after(LIST_SECONDS if is_declared else PROBE_SECONDS):
                        await self._list_pages()
            except (MCPError, TimeoutError, ValueError, RuntimeError) as error:
                if self._is_over(error, http_reply):
                    raise self._ended() from None
                if is_declared and getattr(error, "code", None) != types.METHOD_NOT_FOUND:
                    cause = _cause(error, http_reply)
                    raise _unavailable(self._connection, self._log_file, "did not list its Tools", cause) from None
                self._has_no_tools = not is_declared and isinstance(error, TimeoutError)
        return listing

    async def _list_pages(self) -> None:
        """Only null ends the list: an empty cursor is a cursor. One that comes again would never end it."""
        cursor: str | None = None
        seen = {cursor}
        for _ in range(MAX_PAGES):
            try:
                page = await self.client.list_tools(cursor=cursor)
            except MCPError:
                if cursor == "":  # this server meant it as the end after all
                    return
                raise
            cursor = page.next_cursor
            if cursor in seen:
                return
            seen.add(cursor)

    async def _read_page(self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
        """Read a page of Tools before the library does, since it refuses the whole page for one bad Tool."""
        answer = await send(message)
        if message.method != "tools/list":
            return answer
        entries, cursor = answer.get("tools"), answer.get("nextCursor")
        tools = await anyio.to_thread.run_sync(self._listing.add, entries if isinstance(entries, list) else [])
        return answer | {
            "tools": [{"name": tool.name, "inputSchema": tool.parameters} for tool in tools],
            "nextCursor": str(cursor) if cursor or cursor == "" else None,
        }

    async def call(self, name: str, arguments: dict[str, Any], show: Progress) -> ToolResult:
        """Raise `UnavailableError` if the call certainly did not run."""

        async def report(progress: float, total: float | None, message: str | None) -> None:
            amount = f"{progress:g} of {total:g}" if total else f"{progress:g} done"
            words = self._connection.without_secrets(message or "")
            show(f"{words} ({amount})" if words and total else words or amount)

        seconds = self._connection.timeout_seconds
        with self._request() as http_reply:
            if self._connection.command:
                await self._check_alive()
            if self.has_ended:
                raise self._ended()
            try:
                result = await self.client.call_tool(name, arguments, seconds, report)
            except RequestTimeoutError:
                late = self._result(ToolCallOutcome.UNKNOWN, f"No answer came in {seconds:g} seconds. {_CHECK_FIRST}")
                return late.model_copy(update={"timed_out": True})
            except MCPError as error:
                return self._result_of_error(error, http_reply)
            except (ValueError, RuntimeError) as error:
                unread = f"The MCP server's answer cannot be read ({type(error).__name__}). {_CHECK_FIRST}"
                return self._result(ToolCallOutcome.UNKNOWN, unread)
        return self._result(ToolCallOutcome.FAILED if result.is_error else ToolCallOutcome.SUCCEEDED, _text(result))

    async def _check_alive(self) -> None:
        """Once a call is written, a process that was already dead cannot be told from one that the call killed."""
        try:
            await self.client.session.send_request(types.PingRequest(), types.EmptyResult, PROBE_SECONDS)
        except (MCPError, ValueError) as error:  # any answer, or none, leaves it to the call
            self.has_ended |= isinstance(error, ConnectionClosedError)

    def _result_of_error(self, error: MCPError, http_reply: _HttpReply) -> ToolResult:
        if isinstance(error, ConnectionClosedError):
            if isinstance(error.__cause__, _NEVER_CONNECTED) and not http_reply.status:
                raise _unavailable(self._connection, None, "was sent nothing", _cause(error, http_reply))
            # Over HTTP only this request broke, and other calls may be under way.
            self.has_ended |= self._connection.command is not None
            cause = "The connection to the MCP server closed before it answered"
        elif self._is_over(error, http_reply):
            raise self._ended()
        elif http_reply.status in (401, 403):
            raise _unavailable(self._connection, None, "did not run the call", _cause(error, http_reply))
        elif http_reply.status >= 500:
            cause = f"The MCP server, or a proxy before it, answered HTTP {http_reply.status}"
        elif http_reply.status >= 400:
            return self._result(ToolCallOutcome.FAILED, f"The MCP server refused the call: {_cause(error, http_reply)}")
        elif http_reply.status and error.message.startswith(_UNREADABLE):
            cause = "The MCP server's answer cannot be read"
        else:
            return self._result(ToolCallOutcome.FAILED, error.message)
        return self._result(ToolCallOutcome.UNKNOWN, f"{cause}. {_CHECK_FIRST}")

    def _is_over(self, error: Exception, http_reply: _HttpReply) -> bool:
        if isinstance(error, ConnectionClosedError):
            return self._connection.command is not None
        is_refused = http_reply.status == 400 and http_reply.had_session and _UNKNOWN_SESSION.search(str(error))
        return isinstance(error, SessionNotFoundError) or bool(is_refused)

    def _ended(self) -> SessionEndedError:
        self.has_ended = True
        fault = _unavailable(self._connection, self._log_file, "is of no use", "it ended the session at once")
        return SessionEndedError(str(fault))

    @contextmanager
    def _request(self) -> Iterator[_HttpReply]:
        self._requests += 1
        http_reply = _HttpReply()
        token = _http_reply.set(http_reply)
        try:
            yield http_reply
        finally:
            _http_reply.reset(token)
            self._requests -= 1
            self._request_ended.notify()

    def _result(self, outcome: ToolCallOutcome, text: str) -> ToolResult:
        return ToolResult(outcome=outcome, output=self._connection.without_secrets(text))


@asynccontextmanager
async def open_mcp_session(connection: Connection, log_file: Path | None, seconds: float) -> AsyncIterator[McpSession]:
    """Enter and leave it in one task. Leaving ends a server that it started, by force if need be.

    Raises `UnavailableError` if the server has not answered within `seconds`, or on any fault of the transport.
    """
    http_reply = _HttpReply()
    _http_reply.set(http_reply)
    failed = "did not start" if connection.command else "cannot be reached"
    try:
        with anyio.move_on_after(seconds) as starting:
            async with AsyncExitStack() as stack:
                session = McpSession(connection, log_file, await _transport(connection, log_file, stack))
                await stack.enter_async_context(session.client)
                starting.deadline = math.inf
                yield session
                return
    except Exception as error:  # noqa: BLE001 - whatever a server does is reported by its own calls
        raise _unavailable(connection, log_file, failed, _cause(error, http_reply)) from None
    raise _unavailable(connection, log_file, failed, f"it did not answer within {seconds:g} seconds")


async def _transport(connection: Connection, log_file: Path | None, stack: AsyncExitStack) -> Any:
    if connection.command:
        # Of our own environment, the package passes on only HOME, LOGNAME, PATH, SHELL, TERM and USER.
        server = StdioServerParameters(
            command=os.path.expanduser(connection.command),  # noqa: ASYNC240, PTH111 - Path would drop a "./"
            args=list(connection.args),
            env=inherited_mark() | dict(connection.env),
        )
        return stdio_client(server, errlog=await stack.enter_async_context(open_log(log_file, connection)))
    http = httpx2.AsyncClient(
        headers=dict(connection.headers),
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        mounts=dict.fromkeys(["all://localhost", "all://127.0.0.1", "all://[::1]"]),
        event_hooks={"response": [_note_response]},
    )
    await stack.enter_async_context(http)
    # By default a dying server cancels its caller, which would look like a Stop.
    return streamable_http_client(
        connection.url or "", http_client=http, keep_open_on_network_error=True, max_sse_event_size=MAX_EVENT_BYTES
    )


def _cause(error: BaseException, http_reply: _HttpReply) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if http_reply.status == 401:
        return "it answered 401 Unauthorized, so its credentials are missing or wrong. OAuth sign-in is not supported"
    if http_reply.status >= 400:
        return f"it answered {http_reply.status} {httpx2.codes.get_reason_phrase(http_reply.status)} ({error})"
    if isinstance(error.__cause__, _NEVER_CONNECTED):
        return f"no connection was made ({str(error.__cause__) or type(error.__cause__).__name__})"
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__


def _unavailable(connection: Connection, log_file: Path | None, failed: str, cause: str) -> UnavailableError:
    cause = one_line(without_spelled_out(connection.without_secrets(cause)), 300).rstrip(".")
    log = f", and its log, {log_file}" if log_file else ""
    advice = f"its command in config.toml{log}" if connection.command else "its url and headers in config.toml"
    return UnavailableError(f"The MCP server {connection.name} {failed}: {cause}. Check {advice}.")


def _text(result: types.CallToolResult) -> str:
    parts = [_block_text(block) for block in result.content]
    data = result.structured_content
    if data is not None and not _repeats(result.content, data):
        parts.append(json.dumps(data, ensure_ascii=False))
    return "\n".join(parts)


def _repeats(content: list[types.ContentBlock], data: object) -> bool:
    """Whether the content already holds all of `data`, which is often only that again, as in `{"result": …}`."""
    texts = [_block_text(block) for block in content]
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in content]
    values: list[object] = [*texts]
    for place, text in enumerate(texts):
        with suppress(ValueError, RecursionError):
            values[place] = json.loads(text)
    is_wrapped = isinstance(data, dict) and len(data) == 1 and data.keys() <= {"result", "content", "text"}
    forms = [data, *data.values()] if isinstance(data, dict) and is_wrapped else [data]
    return bool(texts) and any(form in (*texts, *values, texts, values, blocks) for form in forms)


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob) if _is_text(blob.mime_type):
            return _blob_text(blob)
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
        case _:
            return f"[The Tool also returned {block.type} content, which is not passed on]"


def _is_text(mime_type: str | None) -> bool:
    return bool(_TEXT_TYPE.fullmatch((mime_type or "").partition(";")[0].strip().lower()))


def _blob_text(blob: types.BlobResourceContents) -> str:
    header = Message()
    header["content-type"] = blob.mime_type or ""
    try:
        return decoded(base64.b64decode(blob.blob), declared=header.get_content_charset())
    except ValueError:
        return f"[The Tool also returned {blob.uri}, which cannot be read: it is not base64]"
