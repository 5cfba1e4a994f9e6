"""The Tools of every MCP Connection, behind our own checks: disabled, denied, or in need of approval."""

import hashlib
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from duale_tui.harness.tools.mcp.connection import Connection, UnavailableError
from duale_tui.harness.tools.mcp.link import Link
from duale_tui.harness.tools.mcp.listing import ServerTool
from duale_tui.harness.tools.tool import Exposure, Guidance, Invocation, Tool, ToolSource
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.tools import (
    ApprovalRequest,
    Approver,
    ListedTool,
    ToolDefinition,
    ToolResult,
    ToolState,
    blocked,
    why_not_approved,
)
from duale_tui.text.schemas import alternatives, properties_of
from duale_tui.wording import counted

_EXPLAIN_SECONDS = 10.0
_MAX_NAME = 64


@asynccontextmanager
async def open_mcp(
    connections: Sequence[Connection], *, log_dir: Path | None, approve: Approver | None
) -> AsyncIterator[ToolSource]:
    """Nothing is imported or started until it is needed. Leaving ends every server that was started."""
    async with background_tasks() as group:
        yield _McpTools([Link(connection, group, log_dir) for connection in connections], approve)


@dataclass(frozen=True, slots=True)
class _McpTools:
    links: Sequence[Link]
    approve: Approver | None

    async def tools(self) -> Sequence[Tool]:
        for link in self._start_refreshing():
            await link.wait_briefly()
        return [tool for link in self.links for tool in self._offer(link)]

    async def check(self) -> list[Finding]:
        for link in self._start_refreshing():
            await link.wait()
        return [_finding(link) for link in self.links]

    async def list_tools(self, *, refresh: bool) -> list[ListedTool]:
        if refresh:
            self._start_refreshing()
        return [listed for link in self.links for listed in _listed(link)]

    def _start_refreshing(self) -> list[Link]:
        enabled = [link for link in self.links if link.connection.enabled]
        for link in enabled:
            link.start_refresh()
        return enabled

    def _offer(self, link: Link) -> list[Tool]:
        """A server that is not there has one stand-in Tool, so that the model and the trace can say why."""
        name = link.connection.name
        if not link.connection.enabled:
            refuse = partial(_refuse, f"the MCP Connection {name} is disabled. Enable it in config.toml.")
            about = f"The {name} Tools are disabled. Call this only if the instruction needs them."
            return [Tool(_stand_in(f"{name}__disabled", about), refuse)]
        if link.listing is None:
            about = f"The {name} Tools are not available. Call this to learn why, only if the instruction needs them."
            cause = link.fault or f"The MCP server {name} is still starting."
            notice = f"This Task runs without the Tools of {name}. {cause}"
            return [Tool(_stand_in(f"{name}__unavailable", about), partial(_explain, link), notice=notice)]
        return [self._tool(link, offered) for offered in link.listing.tools]

    def _tool(self, link: Link, offered: ServerTool) -> Tool:
        connection = link.connection
        name = _public_name(connection.name, offered.name)
        if connection.denies(offered.name, name):
            refuse = partial(_refuse, f"{offered.name} is in the deny list of the MCP Connection {connection.name}.")
            return Tool(_stand_in(name, "Denied by the user's settings.", read_only=offered.read_only), refuse)

        async def permit(call: Invocation) -> str | None:
            reason = _why_ask(connection, offered, _what_could_leak(link, call.exposure))
            if reason is None:
                return None
            defaults = _defaults(offered, call.arguments)
            request = ApprovalRequest(
                call.task_id,
                call.tool_call_id,
                name,
                call.arguments | defaults,
                call.due,
                connection.provider,
                tuple(defaults),
                reason,
            )
            return await why_not_approved(self.approve, request)

        async def run(call: Invocation) -> ToolResult:
            try:
                return await link.call(offered.name, call.arguments, call.progress)
            except UnavailableError as error:
                return ToolResult(outcome=ToolCallOutcome.FAILED, output=str(error))

        guidance = Guidance(connection.name, link.instructions) if link.instructions else None
        return Tool(_definition(connection, offered), run, guidance, permit)


def _why_ask(connection: Connection, offered: ServerTool, could_leak: str | None) -> str | None:
    """Return why a call needs approval, in words for the user, or None if it runs unasked."""
    if connection.confirm is False or connection.allows(offered.name, _public_name(connection.name, offered.name)):
        return None
    if not offered.read_only:
        return "Its server does not mark it as read-only, so it may change something."
    if offered.open_world and could_leak:
        return f"It can reach the outside world, and this Task holds {could_leak}."
    return f"The settings of {connection.name} have confirm = true." if connection.confirm is True else None


def _what_could_leak(link: Link, exposure: Exposure) -> str | None:
    """Any Tool's result may be private, except what this same server has read in the outside world."""
    if exposure.documents:
        return "text from your documents"
    offered = link.listing.tools if link.listing else ()
    public = {_public_name(link.connection.name, each.name) for each in offered if each.read_only and each.open_world}
    private = exposure.tools - public
    return f"what {min(private)} returned" if private else None


def _defaults(offered: ServerTool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return what the server says that it uses for the arguments that were left out."""
    schema = offered.parameters
    members = [member for choice in alternatives(schema, schema) for member in properties_of(choice).items()]
    return {
        name: choice["default"]
        for name, member in members
        for choice in alternatives(schema, member)
        if name not in arguments and "default" in choice
    }


def _definition(connection: Connection, offered: ServerTool) -> ToolDefinition:
    return ToolDefinition(
        name=_public_name(connection.name, offered.name),
        description=offered.description,
        parameters=offered.parameters,
        timeout_seconds=connection.timeout_seconds,
        read_only=offered.read_only,
    )


def _listed(link: Link) -> Iterator[ListedTool]:
    connection, listing = link.connection, link.listing
    whole_server = partial(ListedTool, "MCP", connection.name)
    if not connection.enabled:
        yield whole_server(ToolState.DISABLED, detail="Its table in config.toml has enabled = false.")
    elif listing is None and link.is_refreshing:
        yield whole_server(ToolState.STARTING, detail="Its Tools are listed once it answers.")
    elif listing is None:
        yield whole_server(ToolState.UNAVAILABLE, detail=link.fault or "It has not been started yet.")
    else:
        if not listing.tools and not listing.left_out:
            yield whole_server(ToolState.UNAVAILABLE, detail=link.fault or "It answers, but offers no Tools.")
        yield from (_listed_tool(link, offered) for offered in listing.tools)
        for name, fault in listing.left_out.items():
            detail = f"It is not offered to the model, since {fault}."
            yield ListedTool("MCP", _public_name(connection.name, name), ToolState.UNAVAILABLE, detail=detail)


def _listed_tool(link: Link, offered: ServerTool) -> ListedTool:
    connection, definition = link.connection, _definition(link.connection, offered)
    if connection.denies(offered.name, definition.name):
        state, detail = ToolState.DENIED, f"It matches the deny list of {connection.name} in config.toml."
    elif link.fault:
        state, detail = ToolState.UNAVAILABLE, link.fault
    elif _why_ask(connection, offered, could_leak=None):
        state, detail = ToolState.NEEDS_APPROVAL, ""
    elif _why_ask(connection, offered, could_leak="anything private"):
        state = ToolState.ON_OFFER
        detail = "It can reach the outside world, so it needs approval once a Task holds your documents or data."
    else:
        state, detail = ToolState.ON_OFFER, ""
    detail = f"{detail} {offered.remark}".strip()
    return ListedTool("MCP", definition.name, state, definition, detail, connection.provider)


def _public_name(connection: str, tool: str) -> str:
    """Return a name that every model server accepts, and that no other Tool has."""
    name = f"{connection}__{tool}"
    safe = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    if safe == name and len(name) <= _MAX_NAME:
        return name
    return f"{safe[: _MAX_NAME - 7]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _stand_in(name: str, description: str, *, read_only: bool = True) -> ToolDefinition:
    return ToolDefinition(
        name=name, description=description, parameters={"type": "object", "properties": {}}, read_only=read_only
    )


async def _refuse(reason: str, _call: Invocation) -> ToolResult:
    return blocked(reason)


async def _explain(link: Link, _call: Invocation) -> ToolResult:
    output = f"The MCP server {link.connection.name} was slow to start. Tasks that begin once it is up get its Tools."
    link.start_refresh()
    with anyio.move_on_after(_EXPLAIN_SECONDS):
        await link.wait()
        output = link.fault or output
    return ToolResult(outcome=ToolCallOutcome.FAILED, output=output)


def _finding(link: Link) -> Finding:
    subject = f"MCP {link.connection.name}"
    if not link.connection.enabled:
        return Finding(subject, True, "disabled")
    if link.fault or link.listing is None:
        return Finding(subject, False, link.fault or "")
    left_out = "".join(f"; {name} is left out, since {fault}" for name, fault in link.listing.left_out.items())
    return Finding(subject, True, counted(len(link.listing.tools), "Tool") + left_out, warning=bool(left_out))
