"""Scenarios about how a Task ends."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import anyio

from duale_tui.harness.limits import Patience
from duale_tui.harness.models.model import Call, Reply, Turn, TurnOutput
from duale_tui.harness.scenarios.script import Script, results_in, scripted_tool, success
from duale_tui.harness.tools.tool import Tool
from duale_tui.harness.work.run import Setup
from duale_tui.sdk.tools import ToolResult


class DeadlineExceeded(Script):
    def setup(self) -> Setup:
        return replace(super().setup(), patience=Patience(answer_window=timedelta(seconds=3 * self.pace)))

    async def tools(self) -> Sequence[Tool]:
        return [scripted_tool("scan_archive", self._scan_archive, read_only=True)]

    async def play(self, turn: Turn, output: TurnOutput) -> Reply:
        if turn.tools and turn.depth:
            return Reply(calls=(Call("scan_archive", {"years": "all"}),))
        if turn.tools:
            return Reply(calls=(Call("delegate", {"objective": "Scan every invoice.", "name": "Archive scan"}),))
        await self.say(
            output,
            "The scan was cut short by the deadline. This answer is being written in the window after it, which is "
            "five minutes for a real Task and seconds here. The model is too slow, and will not fin",
        )
        await anyio.sleep_forever()
        raise AssertionError("The harness ends this turn with the window.")

    async def _scan_archive(self, _: dict[str, Any]) -> ToolResult:
        await anyio.sleep_forever()
        raise AssertionError("The harness times this call out.")


class StopIgnored(Script):
    _BATCHES = 6

    def setup(self) -> Setup:
        return replace(super().setup(), loses_stops=True)

    async def tools(self) -> Sequence[Tool]:
        return [scripted_tool("send_reminders", self._send_reminders)]

    async def play(self, turn: Turn, output: TurnOutput) -> Reply:
        sent = len(results_in(turn))
        if turn.tools and sent < self._BATCHES:
            return Reply(calls=(Call("send_reminders", {"batch": sent + 1}),))
        return await self.say(
            output,
            f"## {sent} batches of reminders were sent\n\nAny Stop sent to this Task was accepted, and then lost, as "
            "can happen to a very large Task. Only the Task Outcome tells whether a Task stopped, so Stop must "
            "never be the only guard against an Effect.\n",
        )

    async def _send_reminders(self, arguments: dict[str, Any]) -> ToolResult:
        await self.pause(1)
        return success({"batch": arguments["batch"], "sent": 25})


class AnswerReplaced(Script):
    async def play(self, turn: Turn, output: TurnOutput) -> Reply:
        await self.say(
            output,
            "Termination needs **30 days'** notice, and either party may give it by email at any time. Do not act on "
            "this: it is a preview, and the connection to the model is about to",
        )
        await self.pause(1)
        output.restart()
        await self.say(output, "Termination needs **60 days'** notice. This second attempt is only a preview too.")
        await self.pause(1)
        return Reply(
            "Termination needs **90 days'** written notice.\n\nTwo previews said otherwise. The first was withdrawn "
            "in mid-stream, and this final answer replaced the second. Only the Task Outcome holds the answer.\n"
        )


class ParentUnavailable(Script):
    def setup(self) -> Setup:
        return replace(super().setup(), patience=Patience(unknown_parent=timedelta(seconds=3 * self.pace)))

    async def play(self, turn: Turn, output: TurnOutput) -> Reply:
        return await self.say(output, "This Task had no missing parent to wait for, so it simply ran.")
