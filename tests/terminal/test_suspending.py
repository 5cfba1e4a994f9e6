"""Ctrl+Z in the middle of a write, which must not keep other processes from writing until `fg`."""

import sqlite3
from contextlib import closing

import pytest

from tests.terminal.records import outcomes
from tests.terminal.terminal import ENTER, Terminal

SUSPENDED_WHILE_WRITING = """
import signal, time
from duale_tui.journal import tasks
job, add_entry = os.getpgrp(), tasks._add_entry
def suspend_and_add(*arguments):
    os.killpg(job, signal.SIGTSTP)
    time.sleep(0.5)
    return add_entry(*arguments)
tasks._add_entry = suspend_and_add
"""


@pytest.mark.parametrize("command", [("run", "Hello"), ("run", "Hello", "--detach"), ()], ids=["run", "detach", "app"])
def test_suspending_waits_for_the_open_transaction(tmp_path, command):
    arguments = (*command, "--pace", 0, "--data-dir", tmp_path)
    with closing(Terminal(*arguments, prelude=SUSPENDED_WHILE_WRITING, in_shell=True)) as terminal:
        if not command:
            terminal.see("f1 Help")
            terminal.send("Hello" + ENTER)
        terminal.see("Stopped")
        with closing(sqlite3.connect(tmp_path / "journal.db", timeout=0)) as db:
            db.execute("BEGIN IMMEDIATE")
            assert db.execute("SELECT instruction FROM tasks").fetchall() == [("Hello",)]
        terminal.send("fg\n")
        terminal.until(lambda: outcomes(tmp_path) == ["completed"])
