import json
import logging
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from tempfile import TemporaryFile

import pytest
from anyio.from_thread import start_blocking_portal

from duale_tui.cli import main
from tests.gateway.fixtures import go_live, start_gateway  # noqa: F401
from tests.harness.chat.server import model_server


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def types(self):
        return [line["type"] for line in self.lines]


@pytest.fixture(autouse=True)
def data_dir(isolated_environment, tmp_path, monkeypatch):
    monkeypatch.setenv("DUALE_TUI_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("DUALE_TUI_PACE", "0")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "data"


@pytest.fixture
def cli(capsysbinary, monkeypatch):
    """Run a command in this process."""

    def run(*arguments, stdin=b""):
        try:
            with TemporaryFile("w+") as redirected:
                redirected.buffer.write(stdin)
                redirected.seek(0)
                monkeypatch.setattr(sys, "stdin", redirected)
                status = main(list(map(str, arguments)))
        except SystemExit as leaving:
            status = leaving.code
        finally:
            logging.captureWarnings(False)
            logging.basicConfig(handlers=[], force=True)
        out, err = capsysbinary.readouterr()
        return Ran(status, out.decode(), err.decode())

    return run


@pytest.fixture
def spawn():
    """Start a command in a process of its own, for what needs signals or real descriptors."""
    with ExitStack() as stack:

        def start(*arguments, under=(), **streams):
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
            command = [*under, sys.executable, "-m", "duale_tui", *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(command, encoding="utf-8", **streams))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def go_local(monkeypatch):
    """Start a model server with these replies, and make it the default backend."""
    with start_blocking_portal() as portal, ExitStack() as stack:

        def start(*replies):
            server = stack.enter_context(portal.wrap_async_context_manager(model_server(*replies)))
            for name, value in {"BACKEND": "local", "MODEL": "smol", "MODEL_URL": server.url}.items():
                monkeypatch.setenv(f"DUALE_TUI_{name}", value)
            return server

        yield start
