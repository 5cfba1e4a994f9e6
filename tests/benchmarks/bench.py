"""What every benchmark is given: the options of the run, and ways to start programs apart from the user's own data."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.terminal import COLUMNS, PATIENCE_SECONDS, NotPaintedError, open_terminal

FIRST_FRAME = ("duale-tui  ", "What should the Task do?")
"""The header and the composer, which are there whatever the journal holds."""
ENTER, NEW_TASK, GO_TO_PANES, GO_TO_LIST, SEARCH, CLEAR_LINE = "\r", "\x0e", "\x07", "\x0c", "\x06", "\x15"
PAGE_UP, PAGE_DOWN, ESCAPE = "\x1b[5~", "\x1b[6~", "\x1b"

_NOT_INHERITED = ("DUALE", "TEXTUAL", "NO_COLOR", "COLUMNS", "LINES", "PYTHONDONTWRITEBYTECODE")
"""Without the last, a checkout is compiled at every start, as no installed package is."""
_PY_SPY_FORMATS = {".svg": "flamegraph", ".json": "speedscope"}


class Census(NamedTuple):
    listed: int
    unended: int
    completed: int
    held: int


class Bench:
    def __init__(self, scratch, seconds, profile, questions):
        self.seconds, self.questions = seconds, questions
        self._scratch, self._profile, self._profiles = scratch, profile, count(1)
        self._py_spy = shutil.which(
            "py-spy", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        )
        (config := scratch / "config.toml").write_text("max_running = 200\n")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self.env |= {"DUALE_TUI_CONFIG": str(config), "no_proxy": "127.0.0.1"}

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def show_crashes(self):
        """Print the logs that hold a traceback, since they are removed with the scratch folder."""
        for log in self._scratch.glob("*/duale-tui.log"):
            if "Traceback" in (text := log.read_text()):
                print(text, flush=True)

    def command(self, module, *arguments):
        """Return the command that runs a module, under a profiler if one was asked for."""
        program = ["-m", module, *map(str, arguments)]
        if not self._profile:
            return [sys.executable, *program]
        number = next(self._profiles)
        file = self._profile if number == 1 else self._profile.with_stem(f"{self._profile.stem}-{number}")
        print(f"  profile: {file}", flush=True)
        if not self._py_spy:
            return [sys.executable, "-m", "cProfile", "-o", str(file), *program]
        options = [
            "--nonblocking",
            "--subprocesses",
            "--gil",
            "--rate",
            "250",
            "--format",
            _PY_SPY_FORMATS.get(file.suffix, "raw"),
            "--output",
            str(file),
        ]
        return [self._py_spy, "record", *options, "--", sys.executable, *program]

    def reference(self, module, *arguments, columns=COLUMNS):
        """Open one of the apps that ours is compared with."""
        return open_terminal(
            [sys.executable, "-m", f"tests.benchmarks.{module}", *arguments], self.env, columns=columns
        )

    def app(self, *, program=None, data_dir=None, env=None, columns=COLUMNS):
        """Open the app, on the mock unless `env` has a gateway's variables. Its first frame is still to be read."""
        env = self.env | {"DUALE_TUI_DATA_DIR": str(data_dir or self.folder())} | (env or {})
        profiled = bool(self._profile)
        # The bare command forks, and the app is the child. The launcher does not fork.
        generations = (program is None) + (profiled and bool(self._py_spy))
        command = self.command(*program or ["duale_tui"])
        return open_terminal(command, env, columns=columns, generations=generations, gently=profiled)

    @contextmanager
    def launched(self, backend, **options):
        """Open the app through the launcher, and give its terminal and a function that sends it an order."""
        os.mkfifo(path := self.folder() / "orders")
        with (
            path.open("r+b", buffering=0) as orders,
            self.app(program=("tests.benchmarks.launcher", path, backend), **options) as terminal,
        ):

            def order(line):
                orders.write(f"{line}\n".encode())
                for match, _ in terminal.sightings(r"census (\d+) (\d+) (\d+) (\d+);", PATIENCE_SECONDS):
                    return Census(*map(int, match.groups()))
                raise NotPaintedError(f"The app did not answer the order {line!r}.")

            terminal.wait_for(*FIRST_FRAME)
            yield terminal, order

    @contextmanager
    def server(self, module):
        """Run the loopback `gateway` or `model`, and give the variables that aim the app at it."""
        command = [sys.executable, "-m", f"tests.benchmarks.{module}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self.env) as process:
            yield json.loads(process.stdout.readline())


def send(terminal, instruction):
    """Send from the composer, as a user would. It then aims at that Task, so the next one sent continues it."""
    terminal.paste(instruction)
    terminal.press(ENTER)
