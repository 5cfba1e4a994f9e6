"""What all the Executors of one Task work with."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

import anyio.lowlevel

from duale_tui.harness.models.model import Model, Turn
from duale_tui.harness.recording import TaskLog
from duale_tui.harness.resources import HarnessResources
from duale_tui.harness.store.tasks import InheritedOptions
from duale_tui.harness.tools.tool import Tool
from duale_tui.harness.work.context import Context
from duale_tui.harness.work.coverage import Coverage


@dataclass(slots=True)
class Assignment:
    resources: HarnessResources
    log: TaskLog
    model: Model
    context: Context
    tools: Mapping[str, Tool]
    options: InheritedOptions
    cutoff: datetime
    """Nothing but the answer is begun from then on."""
    token_limit: int | None
    stop: Callable[[str], None]
    instructions: str = ""
    """The user's standing instructions."""
    coverage: Coverage | None = None
    """None for a model that reads no prompt."""
    is_lean: bool = False
    """Whether it is a cell that is given its document, and little else."""
    library_description: str = ""
    shared_start: Hashable | None = None
    delegations: int = 0
    tokens: int = 0
    was_answered: bool = False
    room_limit: int | None = None
    """Set when a server refuses more. It is for this Task alone, since the refusal may have had another cause."""

    def now(self) -> datetime:
        return self.resources.clock.now()

    @property
    def out_of_time(self) -> bool:
        return self.now() >= self.cutoff

    def turn(self, depth: int, *, with_tools: bool = True) -> Turn:
        """Return a turn of an Executor, with no messages yet."""
        is_main = depth == 0
        definitions = [tool.definition for tool in self.tools.values()]
        return Turn(
            messages=(),
            tools=definitions if with_tools else (),
            withheld_tools=() if with_tools else definitions,
            depth=depth,
            response_format=self.options.response_format if is_main else None,
            due=self.log.answer_due if is_main else self.cutoff,
            library=self.library_description,
            instructions=self.instructions,
            is_lean=self.is_lean,
            shared_start=self.shared_start,
            was_answered=self.was_answered,
        )

    def lean_turn(self) -> Turn:
        """Return a turn for one delegated question with no Tools, with no messages yet."""
        return replace(self.turn(1), tools=(), library="", is_lean=True, shared_start=None)

    async def room_in(self, turn: Turn) -> int:
        room = await self.model.room(turn)
        return room if self.room_limit is None else min(room, self.room_limit)

    async def size_context(self) -> int:
        """Ask the model how much it can read, which changes as it learns from its server. Return that."""
        self.context.room = await self.room_in(self.turn(0))
        return self.context.room

    def can_afford(self, tokens: int) -> bool:
        return self.token_limit is None or self.tokens + tokens <= self.token_limit

    async def stop_at_token_limit(self) -> None:
        """Call this before more work begins. An answer that is already written is kept, whatever it cost."""
        if self.token_limit is not None and self.tokens >= self.token_limit:
            self.stop(f"It used {self.tokens:,} tokens, and token_limit is {self.token_limit:,}.")
        await anyio.lowlevel.checkpoint()
