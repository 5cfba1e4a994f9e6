"""What all the Executors of one Task work with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import anyio.lowlevel

from duale_tui.harness.models.model import Model, PreparedModel
from duale_tui.harness.recording import TaskLog
from duale_tui.harness.resources import HarnessResources
from duale_tui.harness.store.tasks import InheritedOptions
from duale_tui.harness.tools.tool import Tool
from duale_tui.harness.work.context import Context
from duale_tui.sdk.tools import ToolDefinition


@dataclass(slots=True)
class Assignment:
    resources: HarnessResources
    log: TaskLog
    model: Model
    context: Context
    tools: Mapping[str, Tool]
    definitions: Sequence[ToolDefinition]
    """What the model is offered."""
    options: InheritedOptions
    cutoff: datetime
    """Nothing but the answer is begun from then on."""
    token_limit: int | None
    stop: Callable[[str], None]
    library_description: str = ""
    delegations: int = 0
    tokens: int = 0

    @property
    def out_of_time(self) -> bool:
        return self.resources.clock.now() >= self.cutoff

    async def size_context(self) -> None:
        """Ask the model how much it can read. That can change once it has heard from its server."""
        if isinstance(self.model, PreparedModel):
            await self.model.prepare(self.context.whole_size())
        characters = self.model.context_characters(self.definitions, self.options.response_format)
        self.context.characters = characters - min(len(self.library_description), characters // 2)

    async def stop_at_token_limit(self) -> None:
        """Call this before more work begins. An answer that is already written is kept, whatever it cost."""
        if self.token_limit is not None and self.tokens >= self.token_limit:
            self.stop(f"It used {self.tokens:,} tokens, and token_limit is {self.token_limit:,}.")
        await anyio.lowlevel.checkpoint()
