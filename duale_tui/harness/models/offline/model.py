"""One model turn of the offline model, at a pace that a person can watch."""

import math
import re

import anyio

from duale_tui.harness.models.model import Reply, Turn, TurnOutput
from duale_tui.harness.models.offline.answer import WRITERS, as_json
from duale_tui.harness.models.offline.named_tools import try_named_tools
from duale_tui.harness.models.offline.recall import try_recall
from duale_tui.harness.models.offline.research import delegated_work
from duale_tui.harness.models.offline.schema import filled
from duale_tui.harness.models.offline.situation import Situation
from duale_tui.harness.models.offline.typed import typed_answer
from duale_tui.harness.models.offline.work import main_work
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.requests import SchemaFormat, is_prose

TURN_SECONDS = 0.8
WRITING_SECONDS = 7.5
SLOWEST_WORD_SECONDS = 0.12
SHORTEST_PAUSE_SECONDS = 0.03
MAX_DELTAS = 3_000


class OfflineModel:
    def __init__(self, clock: Clock, pace: float = 1.0) -> None:
        self._clock, self._pace = clock, pace
        self._thread = anyio.CapacityLimiter(1)

    async def room(self, turn: Turn) -> int:
        return 4_000_000

    async def reply(self, turn: Turn, output: TurnOutput) -> Reply:
        if self._pace and turn.tools:
            await self._clock.sleep(TURN_SECONDS * self._pace)
        reply = await anyio.to_thread.run_sync(_decide, turn, limiter=self._thread, abandon_on_cancel=True)
        if turn.depth == 0 and not reply.calls and is_prose(turn.response_format):
            await self._stream(reply.text, output)
        return reply

    async def check(self) -> list[Finding]:
        return [Finding("Model", True, "the offline model: rules over Library search, no language model")]

    async def _stream(self, text: str, output: TurnOutput) -> None:
        words = re.split(r"(?<=\s)(?=\S)", text, maxsplit=MAX_DELTAS)
        word_seconds = min(WRITING_SECONDS / len(words), SLOWEST_WORD_SECONDS) * self._pace
        burst = math.ceil(SHORTEST_PAUSE_SECONDS / word_seconds) if word_seconds else len(words)
        for start in range(0, len(words), burst):
            if start:
                await self._clock.sleep(word_seconds * burst)
            for word in words[start : start + burst]:
                output.write(word)


def _decide(turn: Turn) -> Reply:
    situation = Situation.of(turn)
    if turn.depth:
        return delegated_work(situation)
    step = try_named_tools(situation) or try_recall(situation) or main_work(situation)
    if isinstance(step, Reply):
        return step
    cell = situation.instruction.cell
    if isinstance(turn.response_format, SchemaFormat) and cell and cell.answer == "typed":
        return Reply(as_json(typed_answer(turn.response_format.json_schema, situation.instruction.text, step)))
    if isinstance(turn.response_format, SchemaFormat):
        return Reply(as_json(filled(turn.response_format, situation.instruction.text, step)))
    return Reply(WRITERS[turn.response_format or "markdown"](step))
