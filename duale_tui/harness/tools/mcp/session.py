"""One conversation with an MCP server, in our own terms. Importing this takes about a second."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, TextIO

import httpx2
from mcp import Client, types
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError
from pydantic import ValidationError

from duale_tui.harness.tools.mcp.connection import Connection
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.tools import ToolDefinition, ToolResult

MAX_TOOLS = 500
CONNECT_SECONDS = 10.0


class Session:
    def __init__(self, connection: Connection, client: Client, tools: list[ToolDefinition]) -> None:
        self._connection, self._client = connection, client
        self.tools = tools
        """Under the server's own names."""
        self.lost = False
        """Whether a call found that this session is of no more use."""

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        seconds = self._connection.timeout_seconds
        try:
            result = await self._client.call_tool(name, arguments, read_timeout_seconds=seconds)
        except RequestTimeoutError:
            return self._result(ToolCallOutcome.UNKNOWN, f"No answer came in {seconds:g} seconds.", timed_out=True)
        except ConnectionClosedError:
            # Over HTTP only this request broke, and other calls may be under way.
            self.lost = self._connection.command is not None
            return self._result(ToolCallOutcome.UNKNOWN, "The connection to the MCP server closed before it answered.")
        except SessionNotFoundError:
            self.lost = True
            return self._result(ToolCallOutcome.FAILED, "The MCP server had ended the session. Call again.")
        except MCPError as error:
            return self._result(ToolCallOutcome.FAILED, error.message)
        except (ValidationError, RuntimeError) as error:
            unread = f"The MCP server's answer cannot be read ({type(error).__name__})."
            return self._result(ToolCallOutcome.UNKNOWN, unread)
        return self._result(ToolCallOutcome.FAILED if result.is_error else ToolCallOutcome.SUCCEEDED, _text(result))

    def _result(self, outcome: ToolCallOutcome, text: str, *, timed_out: bool = False) -> ToolResult:
        return ToolResult(outcome=outcome, output=self._connection.without_secrets(text), timed_out=timed_out)


@asynccontextmanager
async def open_session(connection: Connection, log_file: Path | None) -> AsyncIterator[Session]:
    """Enter and leave it in one task. Leaving ends a server that it started, by force if need be."""
    async with AsyncExitStack() as stack:
        if connection.command:
            # Of our own environment, the package passes on only HOME, LOGNAME, PATH, SHELL, TERM and USER.
            server = StdioServerParameters(
                command=os.path.expanduser(connection.command),  # noqa: ASYNC240, PTH111 - Path would drop a "./"
                args=list(connection.args),
                env=dict(connection.env),
            )
            transport = stdio_client(server, errlog=stack.enter_context(_open_log(log_file)))
        else:
            http = httpx2.AsyncClient(
                headers={name: value.strip() for name, value in connection.headers.items()},
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                mounts=dict.fromkeys(["all://localhost", "all://127.0.0.1", "all://[::1]"]),
            )
            await stack.enter_async_context(http)
            # By default a dying server cancels its caller, which would look like a Stop.
            transport = streamable_http_client(connection.url or "", http_client=http, keep_open_on_network_error=True)
        # A result that breaks its own output schema is still the Tool's report.
        client = await stack.enter_async_context(Client(transport, validate_tool_results=False))
        yield Session(connection, client, await _list_tools(client))


def _open_log(path: Path | None) -> TextIO:
    """The server's stderr would wreck the screen."""
    if path:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
    return (path or Path(os.devnull)).open("w", encoding="utf-8")


async def _list_tools(client: Client) -> list[ToolDefinition]:
    tools: list[ToolDefinition] = []
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += (
            ToolDefinition(name=tool.name, description=tool.description or tool.name, parameters=tool.input_schema)
            for tool in page.tools
        )
        if len(tools) > MAX_TOOLS:
            raise ValueError(f"it offers more than the limit of {MAX_TOOLS} Tools")
        if not (cursor := page.next_cursor):
            return tools


def _text(result: types.CallToolResult) -> str:
    parts = [_block_text(block) for block in result.content]
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(parts)


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
        case _:
            return f"[The Tool also returned {block.type} content, which is not passed on]"
