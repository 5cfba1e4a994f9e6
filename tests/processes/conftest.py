import pytest

from tests.gateway.fixtures import start_gateway  # noqa: F401
from tests.processes.shell import Shell


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path / "data")
    yield shell
    for command in shell.commands:
        command.kill()


@pytest.fixture
def go_live(start_gateway, monkeypatch):  # noqa: F811
    """A function that starts a gateway and makes it the default backend, here and in every process started."""

    def start(**options):
        gateway = start_gateway(**options)
        for name, value in gateway.env.items():
            monkeypatch.setenv(name, value)
        return gateway

    return start
