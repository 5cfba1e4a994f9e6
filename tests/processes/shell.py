"""Real `duale-tui` processes on one data folder."""

import json
import os
import subprocess
import sys
from pathlib import Path

from duale_tui.cli.session import open_session
from duale_tui.config.loading import load_settings

ROOT = Path(__file__).parents[2]
QUESTION = "How much notice does termination need?"
SLOW = ("--pace", "100")
"""The mock then takes many minutes, so its Task is running for as long as a test needs."""


class Command:
    def __init__(self, words):
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        self.process = subprocess.Popen(
            words, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        self.out = self.err = ""

    def until(self, kind):
        """Read JSON lines up to the first of this type, and return it."""
        for line in self.process.stdout:
            self.out += line.decode()
            if (event := json.loads(line))["type"] == kind:
                return event
        raise AssertionError(f"It ended with no {kind}: {self.process.stderr.read().decode()}")

    def finish(self):
        if not self.process.stdout.closed:
            with self.process:
                self.out += self.process.stdout.read().decode()
                self.err = self.process.stderr.read().decode()
        return self.process.returncode

    def kill(self):
        self.process.kill()
        self.finish()

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.split("\n")[:-1]]


class Shell:
    def __init__(self, data_dir):
        self.data_dir = data_dir
        self.commands = []

    def start(self, *arguments, program=("duale_tui",), under=()):
        words = [*under, sys.executable, "-m", *program, *arguments, "--data-dir", str(self.data_dir)]
        self.commands.append(Command(words))
        return self.commands[-1]

    def run(self, *arguments, status=0, **options):
        command = self.start(*arguments, **options)
        assert command.finish() == status, command.err
        assert "Traceback" not in command.err
        return command

    def session(self, **flags):
        """The workspace that the app would open, in this process."""
        return open_session(load_settings({"data_dir": str(self.data_dir), "pace": 0, **flags}))
