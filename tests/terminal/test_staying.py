"""Work that goes on after its terminal has been given back, or lost."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.terminal.halves import Child
from tests.terminal.records import outcomes
from tests.terminal.terminal import ENTER, F2, PATIENCE_SECONDS, ctrl

KEEPS_A_HANG_UP_TO_ITSELF = (
    "import signal, subprocess, sys; signal.signal(signal.SIGHUP, lambda *_: None)\n"
    "sys.exit(subprocess.call(sys.argv[1:]))"
)
TOOLS = '''
import pathlib, time
from duale_tui import tool

folder = pathlib.Path(__file__).parent

@tool(timeout=120)
def wait_for_go() -> str:
    """Wait for the test."""
    (folder / "began").touch()
    while not (folder / "go").exists():
        time.sleep(0.01)
    print("to nowhere")
    return "gone ahead"

@tool(confirm=True, timeout=120)
def place_order() -> str:
    """Order a part."""
    return "order 77 placed"
'''
MCP_SERVER = Path(__file__).parents[1] / "harness" / "mcp" / "unruly_server.py"


@pytest.fixture
def tools(tmp_path, monkeypatch):
    monkeypatch.setenv("DUALE_TUI_PACE", "0")
    (tmp_path / "tools.py").write_text(TOOLS)
    return "--tools", tmp_path / "tools.py"


@pytest.fixture
def working(launch, tools, tmp_path):
    """The app with a mock Task in the middle of a Tool Call, which ends when the file `go` is made."""

    def start(**options):
        terminal = launch(*tools, **options)
        terminal.send("Call wait_for_go" + ENTER)
        terminal.until((tmp_path / "began").exists)
        return terminal

    return start


@pytest.fixture
def shell(tmp_path):
    """Run a command with its output in pipes, to their end, as `$(…)` does."""
    with ExitStack() as stack:

        def run(*arguments):
            (folder := tmp_path / f"command-{time.monotonic_ns()}").mkdir()
            child = stack.enter_context(closing(Child(folder)))
            words = [*child.command, *map(str, arguments), "--data-dir", tmp_path / "data"]
            ran = subprocess.run(["sh", "-c", 'exec "$@" 3>&1', "sh", *words], capture_output=True, text=True, input="")
            ran.child = child
            return ran

        yield run


def until(condition):
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < give_up_at
        time.sleep(0.02)


def finishes_alone(terminal, tmp_path):
    assert (terminal.child.alive, outcomes(tmp_path / "data")) == (True, [None])
    (tmp_path / "go").touch()
    terminal.until(lambda: not terminal.child.alive)
    assert outcomes(tmp_path / "data") == ["completed"]
    assert [log.read_text() for log in (tmp_path / "data").glob("duale-tui.log")] == []


def test_leaving_gives_the_terminal_back_and_the_call_under_way_is_not_cut(working, shell, tmp_path):
    terminal = working()
    terminal.send(ctrl("q"))
    terminal.see("Leave running")
    terminal.send(ENTER)
    assert (terminal.exit_status(), terminal.left_changed) == (0, [])
    assert f"Process {terminal.child.pid} stays" in terminal.text
    doctor = shell("doctor")
    assert (doctor.returncode, f"Process {terminal.child.pid}" in doctor.stdout) == (0, True)
    finishes_alone(terminal, tmp_path)
    assert b"to nowhere" not in terminal.output


def test_closing_the_terminal_leaves_tasks_running_without_asking(working, tmp_path):
    terminal = working(in_shell=True)
    # Repainting is under way as the terminal goes, so a write fails before the signal is handled.
    terminal.send("an unfinished draft " * 10)
    terminal.see("an unfinished")
    terminal.hang_up()
    terminal.until(lambda: os.getsid(terminal.child.pid) == terminal.child.pid)
    finishes_alone(terminal, tmp_path)


def test_a_closed_windows_draft_is_in_the_next_while_its_task_goes_on(working, launch, tmp_path):
    terminal = working(in_shell=True)
    terminal.send("an unfinished draft")
    terminal.see("an unfinished draft")
    terminal.hang_up()
    terminal.until(lambda: os.getsid(terminal.child.pid) == terminal.child.pid)
    reopened = launch()
    reopened.until(lambda: reopened.draft == ["an unfinished draft"])
    assert terminal.child.alive


def test_a_crash_of_the_screen_leaves_tasks_running(working, tmp_path):
    terminal = working(prelude="from duale_tui.ui.app import DualeApp; DualeApp.action_quit = lambda _: 1 / 0")
    terminal.send(ctrl("q"))
    assert (terminal.exit_status(), terminal.left_changed) == (1, [])
    assert "Internal error" in terminal.text
    assert (terminal.child.alive, outcomes(tmp_path / "data")) == (True, [None])
    (tmp_path / "go").touch()
    terminal.until(lambda: not terminal.child.alive)
    assert outcomes(tmp_path / "data") == ["completed"]


def test_closing_the_terminal_is_noticed_although_no_signal_says_so(launch):
    terminal = launch(through=[sys.executable, "-c", KEEPS_A_HANG_UP_TO_ITSELF])
    terminal.hang_up()
    assert (terminal.exit_status(), terminal.child.alive) == (0, False)


def test_killing_the_waiter_is_like_losing_the_terminal(working, tmp_path):
    terminal = working(in_shell=True)
    os.kill(os.getpgid(terminal.child.pid), signal.SIGKILL)
    terminal.until(lambda: os.getsid(terminal.child.pid) == terminal.child.pid and not terminal.left_changed)
    finishes_alone(terminal, tmp_path)


def test_nothing_stays_for_a_live_task_with_no_tools_to_serve(launch, gateway, submit):
    terminal = launch(env=gateway.env)
    submit(terminal, "Count the stock")
    terminal.process.send_signal(signal.SIGHUP)
    assert (terminal.exit_status(), terminal.left_changed) == (0, [])
    assert (terminal.child.alive, gateway.seen("stop")) == (False, [])


def test_suspending_gives_the_terminal_back_whichever_half_is_told(launch, tmp_path):
    editor, go = tmp_path / "editor", tmp_path / "go"
    # One that was already reading when it was stopped could still take a key that was meant for the shell.
    wait = f"until [ -e {go} ]; do sleep 0.05; done"
    editor.write_text(f'#!/bin/sh\necho "<editing>"\n{wait}\nread -r line\necho "$line" > "$1"\n')
    editor.chmod(0o700)
    terminal = launch(in_shell=True, env={"EDITOR": str(editor)})
    child, waiter = terminal.child.pid, os.getpgid(terminal.child.pid)

    def suspend(how):
        prompts = terminal.output.count(b"shell> ")
        how()
        terminal.until(lambda: terminal.output.count(b"shell> ") > prompts)
        assert terminal.left_changed == []

    for typed, pid in {"a": child, "b": waiter, "c": -waiter}.items():
        suspend(lambda pid=pid: os.kill(pid, signal.SIGTSTP))
        terminal.send("bg; wait %1; fg\n" if typed == "c" else "fg\n")
        terminal.until(lambda: {"bracketed paste", "line settings"} <= set(terminal.left_changed))
        terminal.send(typed)
        terminal.until(lambda typed=typed: "".join(terminal.draft).endswith(typed))

    terminal.send(F2)
    terminal.until(lambda: b"<editing>" in terminal.output)
    suspend(lambda: terminal.send(ctrl("z")))
    go.touch()
    terminal.send("fg; echo status $?\nedited\n")
    terminal.until(lambda: terminal.draft == ["edited"])
    terminal.send(ctrl("q"))
    terminal.see("status 0")
    assert terminal.left_changed == []


def test_a_detached_task_frees_the_pipes_and_can_be_stopped_from_another_shell(shell, tmp_path, monkeypatch):
    pid_file, config = tmp_path / "server.pid", tmp_path / "config.toml"
    start = f"echo $$ > {pid_file}; exec {sys.executable} {MCP_SERVER} stubborn"
    config.write_text(f'[mcp.unruly]\ncommand = "sh"\nargs = ["-c", "{start}"]\n')
    monkeypatch.setenv("DUALE_TUI_CONFIG", str(config))
    detached = shell("run", "Summarize the contract", "--detach", "--pace", 1000)
    assert (detached.returncode, detached.child.alive) == (0, True)
    until(lambda: pid_file.exists() and pid_file.read_text())
    monkeypatch.delenv("DUALE_TUI_CONFIG")

    assert shell("stop", detached.stdout.strip()).returncode == 0
    until(lambda: not detached.child.alive)
    assert outcomes(tmp_path / "data") == ["stopped"]
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid_file.read_text()), 0)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 3), (signal.SIGKILL, 1)], ids=["TERM", "KILL"])
def test_ending_the_process_that_stayed_ends_its_task(shell, number, status):
    detached = shell("run", "Summarize the contract", "--detach", "--pace", 1000)
    detached.child.send_signal(signal.SIGHUP)
    detached.child.send_signal(number)
    until(lambda: not detached.child.alive)
    assert shell("watch", detached.stdout.strip()).returncode == status


@pytest.mark.parametrize("backend", ["mock", "live"])
def test_a_later_app_approves_a_call_of_the_process_that_stayed(
    shell, launch, tools, start_gateway, monkeypatch, backend
):
    for name, value in start_gateway().env.items() if backend == "live" else ():
        monkeypatch.setenv(name, value)
    detached = shell("run", "Call place_order", "--detach", *tools)
    terminal = launch()
    terminal.see("1 to approve")
    terminal.send(ctrl("g") + "a")
    terminal.see("Approve", "Refuse")
    terminal.send("\t\t" + ENTER)
    terminal.see("Completed", "order 77 placed")
    terminal.until(lambda: not detached.child.alive)
