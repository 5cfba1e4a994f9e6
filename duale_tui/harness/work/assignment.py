"""What all the Executors of one Task work with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from duale_tui.harness.log import TaskLog
from duale_tui.harness.models.model import Model
from duale_tui.harness.site import Site
from duale_tui.harness.tools.tool import Tool
from duale_tui.harness.work.context import Context
from duale_tui.sdk.requests import ResponseFormat
from duale_tui.sdk.tools import ToolDefinition


@dataclass(slots=True)
class Assignment:
    site: Site
    log: TaskLog
    model: Model
    context: Context
    tools: Mapping[str, Tool]
    """All but `delegate`, which each Executor serves for itself."""
    definitions: Sequence[ToolDefinition]
    """What the model is offered, `delegate` included."""
    response_format: ResponseFormat | None
    streams: bool
    cutoff: datetime
    """Nothing but the answer is begun from then on."""
    delegations: int = 0

    @property
    def out_of_time(self) -> bool:
        return self.site.clock.now() >= self.cutoff
