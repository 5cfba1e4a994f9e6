"""A picture of the Tools view."""

from duale_tui.sdk.tools import ListedTool, ToolState
from tests.ui.test_tools_view import order


async def test_tools(app, picture):
    async def list_tools(*, refresh):
        return [
            ListedTool("SDK", "order", ToolState.ON_OFFER, order.definition),
            ListedTool("MCP", "crm", ToolState.UNAVAILABLE, detail="It answered 401."),
        ]

    async with app(size=(120, 36)) as user:
        user.backend.list_tools = list_tools
        await user.press("f4")
        await user.sees("Order parts.", "1 unavailable")
        await picture(user)
