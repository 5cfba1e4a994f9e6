import gc
import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
# With --hypothesis-profile=long, the property tests look for new faults, for minutes.
settings.register_profile("long", max_examples=20_000, derandomize=False, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """With Python's own settings, a fifth of the suite's time goes to searching the imported modules for garbage."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path_factory, monkeypatch):
    """Keep every test away from the developer's token, settings, data and proxy, and from the default endpoints."""
    for name in list(os.environ):
        if name.startswith(("DUALE", "TEXTUAL", "OTEL")) or name.upper().endswith("_PROXY") or name == "NO_COLOR":
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("DUALEAI_ENDPOINT", "https://127.0.0.1:1")
    monkeypatch.setenv("DUALE_TUI_MODEL_URL", "http://127.0.0.1:1/v1")
