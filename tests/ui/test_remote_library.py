from contextlib import asynccontextmanager

import pytest

from duale_tui.config.loading import load_settings
from duale_tui.connect import open_session
from duale_tui.ui.app import DualeApp
from duale_tui.ui.documents.remote import RemoteLibraryView
from tests.gateway.faults import ProblemReply
from tests.gateway.fixtures import go_live, start_gateway  # noqa: F401
from tests.scripted import ScriptedBackend
from tests.ui.driving import User


@pytest.fixture
def gateway(go_live):  # noqa: F811
    return go_live(backend=ScriptedBackend())


@asynccontextmanager
async def open_view(tmp_path):
    settings = load_settings({"data_dir": str(tmp_path / "data")})
    async with open_session(settings) as workspace:
        app = DualeApp(workspace, settings, {})
        async with app.run_test(size=(100, 30)) as pilot:
            await app.push_screen(RemoteLibraryView(workspace, workspace.home))
            yield User(pilot, None)


async def upload(user, folder, library):
    await user.press("a")
    await user.paste(str(folder))
    await user.press("enter", *library, "enter")


async def test_a_folder_is_uploaded_and_a_document_is_deleted_only_after_asking(gateway, tmp_path):
    (folder := tmp_path / "my docs").mkdir()
    for name in ("[b]prices.md", "terms.md"):
        (folder / name).write_text(name)
    async with open_view(tmp_path) as user:
        await user.sees("0 Libraries", "Press a to upload")
        await upload(user, folder, "legal")
        await user.sees("2 added.", "[b]prices.md", "Show the Library")
        await user.press("escape")
        await user.sees("legal: 2 documents", "✓ Ready")

        await user.press("d", "enter")
        await user.sees("legal: 2 documents", without=["Delete?"])
        assert gateway.seen("delete_document") == []
        await user.press("d", "right", "enter")
        await user.sees("legal: 1 document", "terms.md", without=["prices.md"])
        await user.press("escape")
        await user.sees("1 Library", "legal")


async def test_a_refusal_and_a_failed_file_each_show_their_next_step(gateway, tmp_path):
    (file := tmp_path / "terms.pdf").write_text("Locked")
    gateway.faults.refuse("list_libraries", 403, "AUTHORIZATION_FAILED")
    gateway.faults.ingestion_failure = ProblemReply(422, "ENCRYPTED_DOCUMENT").body
    async with open_view(tmp_path) as user:
        await user.sees("library:read", without=["0 Libraries"])
        await upload(user, file, "legal")
        await user.sees("1 failed.", "password")


async def test_a_library_that_only_the_dashboard_can_delete_is_offered_to_be_emptied(gateway, tmp_path):
    (file := tmp_path / "terms.md").write_text("Terms")
    async with open_view(tmp_path) as user:
        await upload(user, file, "legal")
        await user.sees("1 added.")
        await user.press("escape")
        await user.sees("legal: 1 document")
        await user.press("escape")
        await user.sees("1 Library")
        await user.press("d", "right", "enter")
        await user.sees("The Library stays", "Dashboard")
        assert gateway.seen("delete_document") == []
        await user.press("right", "enter")
        await user.sees("legal: 0 documents")
