"""What only a real process shows: signals, terminals and descriptors."""

import json
import os
import pty
import signal
from contextlib import suppress
from pathlib import Path

import anyio
import pytest

from tests.clocks import eventually
from tests.gateway.faults import ALWAYS, PROVENANCE_MARK
from tests.scripted import ScriptedBackend, completed, deltas

ID = "chosen-task-id"
TOOLS = '''
import os
from duale_tui import tool

print("loading")

@tool
def stock_level(part: str) -> int:
    """Count a part."""
    print("printing")
    os.system("echo echoing")
    return 120

@tool(confirm=True)
def place_order() -> None:
    """Order a part."""
    print("ordering")
'''


def read_until(process, kind):
    return next(line for line in map(json.loads, process.stdout) if line["type"] == kind)


def ending(process):
    last = json.loads(process.stdout.readlines()[-1])
    return process.wait(), last["type"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_task_that_runs_here_and_its_outcome_is_kept(spawn, cli, number):
    process = spawn("run", "Summarize the contract", "--json", "--pace", 1000)
    read_until(process, "task.submitted")
    process.send_signal(number)
    assert ending(process) == (3, "task.stopped")
    assert cli("list", "--json").lines[0]["outcome"] == "stopped"


def test_list_and_an_export_say_that_a_task_is_running_while_its_process_lives(spawn, cli):
    process = spawn("run", "Summarize the contract", "--json", "--pace", 1000, "--task-id", ID)
    read_until(process, "task.submitted")
    anyio.run(eventually, lambda: "● Running" in spawn("list").stdout.read())
    assert "- Outcome: Running" in cli("export", ID).out
    process.kill()
    process.wait()
    assert "✗ Failed" in cli("list").out


def test_list_does_not_vouch_for_a_live_task_and_says_how_to_find_out(spawn, cli, go_live):
    go_live(backend=ScriptedBackend())
    read_until(spawn("run", "Summarize", "--json"), "task.submitted")
    listed = cli("list")
    assert ("? Outcome not seen" in listed.out, "duale-tui watch ID" in listed.err) == (True, True)


def test_watch_says_when_a_call_waits_for_approval(spawn, cli):
    Path("tools.py").write_text(TOOLS)
    assert spawn("run", "Call place_order", "--detach", "--tools", "tools.py", "--task-id", ID).wait() == 0
    watching = spawn("watch", ID, "--json")
    try:
        assert "place_order waits for approval" in read_until(watching, "task.notice")["message"]
    finally:
        cli("stop", ID)
    # The Stop blocks the waiting call at once, and the mock may answer before the Stop reaches the Task itself.
    assert ending(watching) in [(3, "task.stopped"), (0, "task.completed")]


def test_the_first_ctrl_c_requests_a_stop_and_the_second_leaves(spawn, go_live):
    gateway = go_live(backend=ScriptedBackend())
    gateway.faults.ignore_stops = True
    process = spawn("run", "Summarize", "--json")
    read_until(process, "task.submitted")
    process.send_signal(signal.SIGINT)
    read_until(process, "stop.requested")
    anyio.run(eventually, lambda: gateway.seen("stop"))
    assert process.poll() is None
    process.send_signal(signal.SIGINT)
    assert ending(process) == (4, "task.outcome_not_seen")
    assert "Traceback" not in process.stderr.read()


def test_ctrl_c_in_watch_only_leaves(spawn, cli, go_live):
    gateway = go_live(backend=(scripted := ScriptedBackend()))
    scripted.emit(ID, *deltas("Half"))
    cli("run", "Summarize", "--detach", "--task-id", ID)
    process = spawn("watch", ID, "--json")
    read_until(process, "content.delta")
    process.send_signal(signal.SIGINT)
    assert (*ending(process), gateway.seen("stop")) == (4, "task.outcome_not_seen", [])


def test_leaving_detach_before_the_acceptance_gives_the_id(spawn, go_live):
    gateway = go_live(backend=(scripted := ScriptedBackend()))
    gateway.faults.lose_reply("create", times=ALWAYS)
    process = spawn("run", "Summarize", "--detach")
    (task_id,) = anyio.run(eventually, lambda: list(scripted.tasks))
    process.send_signal(signal.SIGINT)
    out, err = process.communicate()
    assert (process.returncode, out, f"duale-tui watch {task_id}" in err) == (4, "", True)


def test_one_ctrl_c_leaves_while_the_instruction_is_being_typed(spawn):
    keyboard, terminal = pty.openpty()
    process = spawn("run", "-", stdin=terminal)
    assert "Ctrl+D" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert (process.wait(), process.stderr.read()) == (130, "")
    os.close(keyboard)
    os.close(terminal)


def test_under_nohup_a_hang_up_does_nothing(spawn, cli):
    process = spawn("run", "Summarize the contract", "--json", "--pace", 1000, under=["nohup"])
    task_id = read_until(process, "task.submitted")["task_id"]
    process.send_signal(signal.SIGHUP)
    cli("stop", task_id, "--reason", "Mine")
    assert read_until(process, "task.stopped")["reason"] == "Mine"


def test_a_terminal_gets_the_answer_cleaned(spawn, go_live):
    go_live(backend=(scripted := ScriptedBackend()))
    scripted.emit(ID, completed("a\x1b]0;title\x07b" + PROVENANCE_MARK))
    screen, terminal = pty.openpty()
    process = spawn("run", "Answer", "--task-id", ID, stdout=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # Linux ends a terminal's output with EIO
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    assert (process.wait(), shown.decode()) == (0, "a␛]0;title␇b\r\n")


def test_a_reader_that_leaves_does_not_cost_the_outcome(spawn, cli):
    process = spawn("run", "Summarize the contract", "--json")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)
    assert cli("list", "--json").lines[0]["outcome"] == "completed"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_that_cannot_be_written_is_a_failure_but_the_outcome_is_kept(spawn, cli):
    with Path("/dev/full").open("w") as full:
        process = spawn("run", "Summarize the contract", "--json", stdout=full)
    assert (process.stderr.read(), process.wait()) == (
        "duale-tui: Cannot write the output: No space left on device.\n",
        1,
    )
    assert cli("list", "--json").lines[0]["outcome"] == "completed"


def test_closed_streams_are_no_internal_error(spawn):
    process = spawn("run", "-", under=["sh", "-c", 'exec "$@" <&- >&-', "sh"])
    assert (process.stderr.read(), process.wait()) == ("duale-tui: The instruction is blank.\n", 2)


@pytest.mark.parametrize("backend", ["mock", "live"])
def test_a_tool_cannot_write_to_stdout_and_one_that_needs_approval_is_blocked(spawn, go_live, tmp_path, backend):
    if backend == "live":
        go_live()
    (tmp_path / "stock.py").write_text(TOOLS)
    instruction = 'Call stock_level {"part": "bolt"} and place_order'
    out, err = spawn("run", instruction, "--tools", "stock.py", "--json").communicate()
    lines = list(map(json.loads, out.splitlines()))
    assert sorted(line["outcome"] for line in lines if "outcome" in line) == ["blocked", "succeeded"]
    assert "120" in lines[-1]["result"]["completion"]
    assert sorted(err.split()) == ["echoing", "loading", "printing"]


def test_a_low_soft_limit_on_open_files_is_raised_to_the_hard_one(spawn, tmp_path):
    (tmp_path / "stock.py").write_text(TOOLS + "import resource\nprint(resource.getrlimit(resource.RLIMIT_NOFILE))\n")
    limited = ["sh", "-c", 'ulimit -Sn 256; ulimit -Hn 900; exec "$@"', "sh"]
    assert "(900, 900)" in spawn("doctor", "--tools", "stock.py", under=limited).communicate()[1]
