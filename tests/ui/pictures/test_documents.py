"""Pictures of the Library and of a Task's sources."""

from contextlib import asynccontextmanager

import pytest

from duale_tui.library.checking import check_in
from duale_tui.library.library import open_library
from duale_tui.sdk.events import Quotation
from tests.ui.test_sources import answered, passage

LEASE = """\
# Lease

## 1. Rent

The Tenant pays the rent on the first day of each month, to the account that the Landlord has named in writing.

| Year | Rent |
|---|--:|
| 2030 | 1,200 |
| 2031 | 1,260 |

## 2. Notice

Either party may end this lease with ninety days' notice.

- A notice is given in writing.
- It takes effect when it arrives.

## 3. Repairs

The Landlord keeps the roof in repair.
"""


@pytest.fixture
def reader(app, tmp_path, monkeypatch):
    folder = tmp_path / "contracts"
    (folder / "old").mkdir(parents=True)
    (folder / "lease.md").write_text(LEASE)
    (folder / "old" / "notes.txt").write_text("The walrus clause was dropped.")
    (folder / "backup.bin").write_bytes(b"\x00\x01")

    @asynccontextmanager
    async def open_reader():
        async with open_library(folder, data_dir=None) as library, app(size=(120, 36)) as user:

            async def library_of(_):
                return library

            await library.refresh()
            monkeypatch.setattr(user.workspace.backends, "library", library_of)
            user.library = library
            yield user

    return open_reader


async def test_library(reader, picture):
    async with reader() as user:
        await user.press("ctrl+b")
        await user.sees("2 documents", "1 skipped", "keeps the roof")
        await picture(user)


async def test_source(reader, picture):
    async with reader() as user:
        document = await user.library.read("lease.md")
        quotations = (
            *check_in(document, ["ninety days' notice", "Either party may … this lease"]),
            Quotation(text="at any time"),
        )
        answer = "It ends on “ninety days' notice”, given “at any time”."
        await answered(user, answer, await passage(user.library, "ninety"), quotations=quotations)
        await user.press("ctrl+s")
        await user.sees("2 of 3 found, 1 to check", "keeps the roof")
        await picture(user)
