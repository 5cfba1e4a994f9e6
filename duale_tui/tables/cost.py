"""Whether running a table costs money, and what the user is told before it starts."""

from enum import Enum, auto

from duale_tui.config.settings import Settings
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.origin import Origin
from duale_tui.tables.tables import Estimate
from duale_tui.wording import counted
from duale_tui.workspace.workspace import Workspace


class Billing(Enum):
    FREE = auto()
    MAYBE = auto()
    """Its server takes a key, and no profile gives its prices."""
    CERTAIN = auto()


async def billing_at(workspace: Workspace, origin: Origin, settings: Settings) -> Billing:
    """This opens the backend, so a wrong setting is refused before anything is recorded."""
    backend = await workspace.backends.open(origin)
    prices = settings.budget(origin).prices
    if capabilities_of(origin).costs_money or (prices and (prices.input or prices.output)):
        return Billing.CERTAIN
    return Billing.MAYBE if backend.origin.key_digest and prices is None else Billing.FREE


def cost_notice(estimate: Estimate, billing: Billing, origin: Origin, settings: Settings) -> str:
    costs = "costs money" if billing is Billing.CERTAIN else "takes a key, and may cost money"
    notice = f"This starts {counted(estimate.tasks, 'Task')} on {origin}, which {costs}."
    if capabilities_of(origin).runs_remotely:
        # An attachment belongs to one Task. Only a continuation could share it, and that inherits the other's work.
        libraries = "a Library of its own, which an API token cannot delete"
        return f"{notice} That takes {counted(estimate.uploads, 'upload')}, as each Task has its files in {libraries}."
    tokens = int(float(f"{estimate.tokens:.2g}"))
    prices = settings.budget(origin).prices
    price = f", or {prices.estimate(tokens, 0):,.2f} {prices.currency}".rstrip() if prices else ""
    return f"{notice} Reading the documents whole takes about {tokens:,} tokens{price}."
