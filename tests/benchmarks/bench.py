"""What every benchmark is given: the options of the run, and ways to start programs apart from the user's own data."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.terminal import open_terminal

_NOT_INHERITED = ("DUALE", "TEXTUAL", "OTEL", "NO_COLOR", "COLUMNS", "LINES", "PYTHONDONTWRITEBYTECODE")
"""With the last, a checkout would be compiled at every start, as no installed package is."""


class Bench:
    def __init__(self, scratch, *, quick, questions):
        self.questions = questions
        self._scratch, self._quick = scratch, quick
        config = scratch / "config.toml"
        config.write_text("max_running = 200\n")
        self._env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self._env |= {"DUALE_TUI_CONFIG": str(config), "DUALE_TUI_BACKEND": "mock", "no_proxy": "127.0.0.1"}

    def scaled(self, amount):
        """Return the amount, or a tenth of it in a quick run."""
        return max(1, amount // 10) if self._quick else amount

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def env(self, extra=None, data_dir=None):
        """Return an environment with the mock backend, unless `extra` chooses another, and a data folder of its own."""
        return self._env | {"DUALE_TUI_DATA_DIR": str(data_dir or self.folder())} | (extra or {})

    def terminal(self, module, *arguments, env=None):
        """Run a module in a terminal. Its first frame is still to be read."""
        return open_terminal([sys.executable, "-m", module, *arguments], env or self.env())

    @contextmanager
    def server(self, module):
        """Run the loopback `gateway` or `model`, and give the variables that aim the app at it."""
        command = [sys.executable, "-m", f"tests.benchmarks.{module}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self._env) as process:
            yield json.loads(process.stdout.readline())

    def show_crashes(self):
        """Print the logs that hold a traceback, since they are removed with the scratch folder."""
        for log in self._scratch.glob("*/duale-tui.log"):
            text = log.read_text()
            if "Traceback" in text:
                print(text, flush=True)
