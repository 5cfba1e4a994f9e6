"""Scenarios about Tool Calls and the trace."""

import zlib
from collections.abc import Sequence
from typing import Any

import anyio

from duale_tui.harness.models.model import Call, Reply, Turn, TurnOutput
from duale_tui.harness.scenarios.script import Script, results_in, scripted_tool, success
from duale_tui.harness.tools.tool import Tool
from duale_tui.sdk.errors import ToolError
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.tools import ToolResult

_OUTCOMES_ANSWER = """\
## The reorder is not confirmed

This Task completed, but only one of its five Tool Calls succeeded.

| Tool | Outcome | Next step |
|---|---|---|
| `check_stock` | Succeeded | Use the result: 3 bearings are left |
| `get_quote` | Failed | Fix the cause, then repeat it |
| `approve_payment` | Blocked | Change the request or the policy |
| `place_order` | Outcome unknown | Look in the order system before repeating it |
| `email_supplier` | Timed out | Its outcome is unknown too: look in the sent mail |

The order **may** have been placed. Completed says that there is an answer, not that every action worked.
"""


class MixedOutcomes(Script):
    async def tools(self) -> Sequence[Tool]:
        return [
            scripted_tool("check_stock", self._check_stock, read_only=True),
            scripted_tool("get_quote", self._get_quote, read_only=True),
            scripted_tool("approve_payment", self._approve_payment),
            scripted_tool("place_order", self._place_order),
            scripted_tool("email_supplier", self._email_supplier, timeout=max(2 * self.pace, 0.05)),
        ]

    async def play(self, turn: Turn, output: TurnOutput) -> Reply:
        part = {"part": "bearing 6204"}
        made = len(results_in(turn))
        changes = (
            Call("approve_payment", {"amount": 12_400}),
            Call("place_order", {**part, "quantity": 200}),
            Call("email_supplier", {"subject": "Reorder of bearing 6204"}),
        )
        if not turn.tools or made > 4:
            return await self.say(output, _OUTCOMES_ANSWER)
        if not made:
            return Reply(calls=(Call("check_stock", part), Call("get_quote", part)))
        return Reply(calls=(changes[made - 2],))

    async def _check_stock(self, arguments: dict[str, Any]) -> ToolResult:
        await self.pause(0.3)
        return success({"part": arguments["part"], "in_stock": 3, "reorder_below": 20})

    async def _get_quote(self, arguments: dict[str, Any]) -> ToolResult:
        await self.pause(0.6)
        raise ToolError(f"The supplier's portal refused to quote {arguments['part']}: the account number is missing.")

    async def _approve_payment(self, arguments: dict[str, Any]) -> ToolResult:
        output = f"Policy allows payments up to 10,000, and this one is {arguments['amount']:,}."
        return ToolResult(outcome=ToolCallOutcome.BLOCKED, output=output)

    async def _place_order(self, _: dict[str, Any]) -> ToolResult:
        await self.pause(0.9)
        output = "The order was sent, and the connection closed before the order system replied."
        return ToolResult(outcome=ToolCallOutcome.UNKNOWN, output=output)

    async def _email_supplier(self, _: dict[str, Any]) -> ToolResult:
        await anyio.sleep_forever()
        raise AssertionError("The harness times this call out.")


class WideTrace(Script):
    _REGIONS = ("North", "North-east", "East", "South-east", "South", "South-west", "West", "North-west")
    _DEPOTS = 4
    _AISLES = 10

    async def tools(self) -> Sequence[Tool]:
        return [scripted_tool("count_stock", self._count_stock, read_only=True)]

    async def play(self, turn: Turn, output: TurnOutput) -> Reply:
        results = results_in(turn)
        if turn.tools and not results:
            return Reply(calls=tuple(self._calls(turn)))
        if turn.depth == 2:
            counted = sum(result.outcome is ToolCallOutcome.SUCCEEDED for result in results)
            return Reply(f"{turn.messages[0].text}: {counted} of {len(results)} aisles counted")
        report = "\n".join(result.text if turn.depth == 0 else f"- {result.text}" for result in results)
        if turn.depth == 1:
            return Reply(report)
        advice = "Filter the trace for the calls that did not succeed to find the aisles that were missed."
        return await self.say(output, f"## Stock check\n\n{advice}\n\n{report}\n")

    def _calls(self, turn: Turn) -> list[Call]:
        place = turn.messages[0].text
        if turn.depth == 2:
            return [Call("count_stock", {"depot": place, "aisle": aisle + 1}) for aisle in range(self._AISLES)]
        places = [f"{place} depot {depot + 1}" for depot in range(self._DEPOTS)] if turn.depth else self._REGIONS
        return [Call("delegate", {"objective": name, "name": name}) for name in places]

    async def _count_stock(self, arguments: dict[str, Any]) -> ToolResult:
        chance = zlib.crc32(repr(arguments).encode())
        await self.pause(0.2 + chance % 250 / 100)
        if chance % 37 == 0:
            raise ToolError("The scanner in this aisle is offline.")
        return success({"items": chance % 900})
