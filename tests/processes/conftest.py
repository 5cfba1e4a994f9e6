import pytest

from tests.gateway.fixtures import go_live, start_gateway  # noqa: F401
from tests.processes.shell import Shell


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path / "data")
    yield shell
    for command in shell.commands:
        command.kill()
