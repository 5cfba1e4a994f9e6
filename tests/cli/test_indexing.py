"""What a headless run says while it waits for its Library."""

import anyio

from duale_tui.cli import console, watching
from duale_tui.documents.readers import Reader
from tests.library.files import write


def test_a_run_says_how_far_a_scan_has_been_recognised(cli, tmp_path, monkeypatch):
    read, remark, remarks = Reader.read, console.remark, []
    progress = "Library: scans, indexing 0/1, scanned page 3/40"

    async def slow_until_reported(self, path, on_progress=None):
        on_progress(3, 40)
        with anyio.move_on_after(10):
            while progress not in remarks:
                await anyio.sleep(0.01)
        return await read(self, path)

    def noted(text):
        remarks.append(text)
        remark(text)

    monkeypatch.setattr(Reader, "read", slow_until_reported)
    monkeypatch.setattr(console, "remark", noted)
    monkeypatch.setattr(watching, "INDEXING_REPORT_SECONDS", 0.01)
    folder = write(tmp_path / "scans", {"lease.md": "The rent is due in May."})
    ran = cli("run", "When is the rent due?", "--library", str(folder))
    assert (ran.status, ran.err.count(progress), progress in ran.out) == (0, 1, False)
