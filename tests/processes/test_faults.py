import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.processes.shell import QUESTION
from tests.scripted import ScriptedBackend, deltas

FULL_DISK = ("sh", "-c", 'ulimit -f 0; exec "$@"', "sh")
"""No file can grow."""


def full_disk(_folder):
    return FULL_DISK


def read_only(folder):
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o500 if path.is_dir() else 0o400)
    if os.geteuid():
        return ()
    if not shutil.which("setpriv"):
        pytest.skip("root writes to any folder, and there is no setpriv to give that up")
    return "setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"


def stored(folder):
    files = [*folder.glob("*.db"), *folder.glob("*.db-wal")]
    return {file.name: file.read_bytes() for file in files if file.stat().st_size}


@pytest.mark.parametrize(("spoil", "cause"), [(full_disk, "full"), (read_only, "writable")])
@pytest.mark.parametrize("moment", ["never", "after:task.completed:1"], ids=["closed", "killed"])
def test_what_is_recorded_can_be_read_when_nothing_can_be_written(shell, spoil, cause, moment):
    first = shell.start("run", QUESTION, "--json", "--pace", "0", program=("tests.processes.doomed", moment))
    outcome = first.until("task.completed")
    first.finish()
    task_id, answer = outcome["task_id"], outcome["result"]["completion"]
    before, under = stored(shell.data_dir), spoil(shell.data_dir)
    export = shell.run("export", task_id[:8], "--format", "json", under=under)
    assert json.loads(export.out)["tasks"][0]["answer"] == answer
    if moment == "never":
        assert task_id in shell.run("list", "--search", "notice", under=under).out
        assert shell.run("watch", task_id[:8], under=under).out.strip() == answer.strip()
        refused = shell.run("run", QUESTION, under=under, status=1)
        assert (cause in refused.err or "Permission denied" in refused.err, refused.out) == (True, "")
    assert stored(shell.data_dir) == before


def damaged(folder):
    with (folder / "journal.db").open("r+b") as file:
        file.write(b"\xa5" * 200)
    return ()


def newer(folder):
    with closing(sqlite3.connect(folder / "journal.db")) as db:
        db.execute("PRAGMA user_version = 99")
    return ()


@pytest.mark.parametrize(
    ("spoil", "cause"), [(full_disk, "full"), (read_only, "writable"), (damaged, "damaged"), (newer, "format 99")]
)
def test_a_running_live_task_can_be_watched_and_stopped_whatever_is_wrong_with_the_journal(
    shell, go_live, spoil, cause
):
    go_live(backend=(backend := ScriptedBackend()))
    task_id = shell.run("run", QUESTION, "--detach").out.strip()
    backend.emit(task_id, *deltas("So far"))
    under = spoil(shell.data_dir)
    before = stored(shell.data_dir)
    watcher = shell.start("watch", task_id, "--json", under=under)
    assert watcher.until("content.delta")["delta"] == "So far"
    assert cause in shell.run("stop", task_id, under=under).err
    assert (watcher.finish(), cause in watcher.err) == (3, True)
    assert stored(shell.data_dir)["journal.db"] == before["journal.db"]


def test_a_task_that_completes_on_a_full_disk_is_not_later_called_failed(shell, tmp_path):
    (tools := tmp_path / "fill.py").write_text(
        "import resource\nfrom duale_tui import tool\n@tool(description='Fill the disk.')\ndef fill() -> str:\n"
        "    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n    return 'Filled'"
    )
    assert "Filled" in shell.run("run", "fill", "--tools", str(tools), "--pace", "0", "--task-id", "on-full-disk").out
    assert "Outcome not seen" in shell.run("list").out
    assert "may have completed" in shell.run("watch", "on-full-disk", status=4).err
    assert shell.run("run", QUESTION, "--continue", "on-full-disk", "--pace", "0", "--yes").out
