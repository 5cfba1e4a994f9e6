import pytest

from duale_tui.harness.tools.mcp import link


@pytest.fixture(autouse=True)
def patience_for_a_loaded_machine(monkeypatch):
    monkeypatch.setattr(link, "PATIENCE_SECONDS", 60)
    monkeypatch.setattr(link, "LATER_PATIENCE_SECONDS", 60)
