import pytest

from tests.workspace.service import Service


@pytest.fixture(autouse=True)
def quick_polling(monkeypatch):
    for module in ("phases", "workspace"):
        monkeypatch.setattr(f"duale_tui.workspace.{module}.POLL_SECONDS", 0.01)
    monkeypatch.setattr("duale_tui.storage.writer.BATCH_SECONDS", 0.01)
    monkeypatch.setattr("duale_tui.storage.writer.RETRY_SECONDS", 0.01)


@pytest.fixture
def service(tmp_path):
    return Service(tmp_path)


@pytest.fixture
async def workspace(service):
    async with service.workspace() as workspace:
        yield workspace


@pytest.fixture
async def narrow(service):
    """A workspace that runs one Task at a time."""
    async with service.workspace(max_running=1) as workspace:
        yield workspace
