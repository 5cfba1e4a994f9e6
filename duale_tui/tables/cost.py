"""Whether running a table costs money, and what the user is told before it starts."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import anyio

from duale_tui.config.settings import Settings
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.origin import Origin
from duale_tui.tables.planning import Plan
from duale_tui.tables.reading import RowReader
from duale_tui.text.tokens import estimate_tokens
from duale_tui.wording import cost_text, counted
from duale_tui.workspace.workspace import Workspace

PROMPT_TOKENS = 300
"""About what a cell's request holds besides its documents."""


class Estimate(NamedTuple):
    tasks: int
    tokens: int
    """What the Tasks would be sent if each read all of its row once."""
    uploads: int


class Billing(Enum):
    FREE = auto()
    MAYBE = auto()
    """Its server takes a key, and no profile gives its prices."""
    CERTAIN = auto()


async def billing_at(workspace: Workspace, origin: Origin, settings: Settings) -> Billing:
    """This opens the backend, so a wrong setting is refused before anything is recorded."""
    backend = await workspace.backends.open(origin)
    prices = settings.prices(origin)
    if capabilities_of(origin).costs_money or (prices and (prices.input or prices.output)):
        return Billing.CERTAIN
    return Billing.MAYBE if backend.origin.key_digest and prices is None else Billing.FREE


async def estimate_of(workspace: Workspace, plan: Plan, progress: Callable[[int, int], None] | None = None) -> Estimate:
    """This reads each document, since one that cannot be read starts no Task."""
    reader = RowReader(workspace, plan.request.definition)
    tasks = tokens = uploads = 0
    for done, (known, cells) in enumerate(plan.due.items(), 1):
        row, documents, _ = await reader.read(known)
        if not row.fault:
            text = "".join(document.text for document in documents)
            tasks += cells
            tokens += cells * (PROMPT_TOKENS + await anyio.to_thread.run_sync(estimate_tokens, text))
            uploads += cells * len(row.readable)
        if progress:
            progress(done, len(plan.due))
    return Estimate(tasks, tokens, uploads)


def cost_notice(estimate: Estimate, billing: Billing, origin: Origin, settings: Settings) -> str:
    costs = "costs money" if billing is Billing.CERTAIN else "takes a key, and may cost money"
    notice = f"This starts {counted(estimate.tasks, 'Task')} on {origin}, which {costs}."
    if capabilities_of(origin).runs_remotely:
        # An attachment belongs to one Task. Only a continuation could share it, and that inherits the other's work.
        libraries = "a Library of its own, which an API token cannot delete"
        return f"{notice} That takes {counted(estimate.uploads, 'upload')}, as each Task has its files in {libraries}."
    tokens = int(float(f"{estimate.tokens:.2g}"))
    prices = settings.prices(origin)
    price = f", or {cost_text(prices.estimate(tokens, 0), prices.currency)}".rstrip() if prices else ""
    return f"{notice} Reading the documents whole takes about {tokens:,} tokens{price}."
