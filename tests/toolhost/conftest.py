import sys

import pytest

from duale_tui.toolhost.tools import tool
from tests.toolhost.stage import FedBackend


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def backend():
    return FedBackend()


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool
    def pay(amount: int) -> str:
        """Pay an invoice."""
        paid.append(amount)
        return f"Paid {amount}"

    return pay
