"""A picture of a table with a cell in each state."""

from duale_tui.sdk.cells import NOT_SAID
from tests.ui.driving import problem
from tests.ui.test_tables import feed_of, start, with_documents  # noqa: F401 - a fixture


async def test_grid(with_documents, picture):  # noqa: F811
    async with with_documents(["lease", "supply"]) as user:
        await start(user, "Notice?", "Governing law?")
        (await feed_of(user, "lease", "Notice")).complete("**Ninety** days, in writing.")
        (await feed_of(user, "lease", "Governing")).complete(NOT_SAID)
        (await feed_of(user, "supply", "Notice")).fail(problem())
        await user.sees("Ninety days", "Not found", "Failed", "Running", "2 of 4")
        await picture(user)
