import asyncio
from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from duale_tui import tool
from duale_tui.sdk.events import ToolCallEnded, ToolUse
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.tools import ApprovalRequest, ListedTool, ToolState
from duale_tui.ui.dialogs.tool_arguments import arguments_of
from duale_tui.ui.dialogs.tools import ONLY_SDK_TOOLS
from tests.clocks import START


class Part(BaseModel):
    name: str = Field(description="As in [bold]the catalogue")
    inner: "list[Part]" = []


@tool(description="Order parts.")
def order(parts: list[Part], speed: Literal["slow", "fast"], by: date | None, copies: Annotated[int, Field(ge=1)] = 1):
    pass


def test_a_schema_is_read_as_a_list_of_arguments():
    assert [argument[:3] for argument in arguments_of(order.definition.parameters)] == [
        (0, "parts", "list of object, required"),
        (1, "name", "string, required"),
        (1, "inner", "list of object, default []"),
        (0, "speed", '"slow" or "fast", required'),
        (0, "by", "string (date) or null, required"),
        (0, "copies", "integer, at least 1, default 1"),
    ]


async def test_the_view_follows_states_and_counts_outcomes(app):
    listed = [
        ListedTool("MCP", "crm", ToolState.STARTING),
        ListedTool("SDK", "order", ToolState.ON_OFFER, order.definition),
    ]

    async def list_tools(*, refresh):
        return listed

    async with app(size=(120, 36)) as user:
        user.backend.list_tools = list_tools
        task = await user.start("Order")
        for number, outcome in enumerate(["succeeded", "failed", "failed", None]):
            task.emit(ToolUse(timestamp=START, tool_call_id=f"call-{number}", name="order", input={}))
            if outcome:
                task.emit(ToolCallEnded(timestamp=START, span_id=f"call-{number}", outcome=outcome))
        await user.press("f4")
        await user.sees("✓1 ✗2 ·1", "Calls in the latest 1 mock Task", "As in [bold]the catalogue", "1 starting")
        listed[0] = ListedTool("MCP", "crm", ToolState.UNAVAILABLE, detail="It answered 401.")
        await user.press("j")
        await user.sees("It answered 401.", "1 unavailable")
        await user.press("escape")
        await user.sees(without=["What the next Task gets"])


async def test_an_always_is_shown_and_taken_back(app):
    async def list_tools(*, refresh):
        return [ListedTool("SDK", "order", ToolState.NEEDS_APPROVAL, order.definition, provider="file:///a.py")]

    async with app(size=(120, 36)) as user:
        user.backend.list_tools = list_tools
        request = ApprovalRequest((await user.start("Order")).task_id, "c", "order", {}, START, "file:///a.py")
        approvals = user.workspace.approvals
        asking = asyncio.ensure_future(approvals.ask(request))
        await user.sees("Approval needed")
        await approvals.decide(request, True, "always")
        await asking
        await user.press("f4")
        await user.sees("1 approved", "You chose Always. Press x")
        await user.press("x")
        await user.sees("1 needs approval", without=["You chose Always"])


async def test_on_live_the_view_says_what_it_cannot_know(app):
    async with app(size=(80, 24), origin=Origin(backend="live", endpoint="https://127.0.0.1:1")) as user:
        await user.press("f4")
        await user.sees(ONLY_SDK_TOOLS, "No Tools are known")
