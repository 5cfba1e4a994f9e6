"""A command that has finished exits, whatever its Tools and MCP servers left running."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil

TOOLS = '''
import asyncio, subprocess, time
from pathlib import Path

import anyio

from duale_tui import tool
from duale_tui.storage.descendants import unmarked_environment

def note(name, pid):
    Path(__file__).with_name(name + ".pid").write_text(str(pid))

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

@tool
def spawn() -> None:
    """Leave processes behind."""
    note("bare", subprocess.Popen(["/bin/sleep", "100"], env={}, start_new_session=True, **QUIET).pid)
    orphan = "trap \'\' TERM; sleep 100 >/dev/null 2>&1 & echo $!"
    note("orphan", subprocess.check_output(["sh", "-c", orphan], text=True))
    note("editor", subprocess.Popen(["sleep", "100"], env=unmarked_environment(), **QUIET).pid)

@tool(timeout=1, read_only=True)
async def in_thread() -> None:
    """Hang in a thread of the event loop's."""
    await asyncio.to_thread(time.sleep, 100)

@tool(timeout=1, read_only=True)
async def deaf() -> None:
    """Ignore being cancelled."""
    while True:
        try:
            await anyio.to_thread.run_sync(time.sleep, 100)
        except BaseException:
            pass
'''


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_process_exits_with_its_status_and_ends_all_that_was_not_started_for_the_user(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    server = Path(__file__).parents[1] / "harness/mcp/unruly_server.py"
    script = f"sleep 100 >/dev/null 2>&1 & echo $! > {tmp_path}/helper.pid; exec {sys.executable} -S {server}"
    (tmp_path / "config.toml").write_text(f'[mcp.a]\ncommand = "sh"\nargs = ["-c", {json.dumps(script)}]')
    arguments = ["run", "--strict", "--pace=0", "--tools", tmp_path / "tools.py", "spawn {} in_thread {} deaf {}"]
    ran = subprocess.run(
        [sys.executable, "-m", "duale_tui", *arguments, "--data-dir", tmp_path / "data"],
        env=os.environ | {"DUALE_TUI_CONFIG": str(tmp_path / "config.toml")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
    )
    pids = {file.stem: int(file.read_text()) for file in tmp_path.glob("*.pid")}
    running = {name for name, pid in pids.items() if is_running(pid)}
    for name in running:
        psutil.Process(pids[name]).kill()
    assert (len(pids), running) == (4, {"editor"})
    assert (ran.returncode, ran.stdout.count("did not answer in time")) == (1, 2)
