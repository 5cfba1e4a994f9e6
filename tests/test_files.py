import errno
import os

import pytest

from duale_tui.files import replace_whole


def test_a_replaced_file_keeps_its_link_and_its_permissions(tmp_path):
    (real := tmp_path / "real.csv").write_bytes(b"old")
    real.chmod(0o640)
    (link := tmp_path / "link.csv").symlink_to(real)
    replace_whole(link, b"new", private=True)
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (True, b"new", 0o640)


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (file := tmp_path / "table.csv").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        replace_whole(file, b"new")
    assert (file.read_bytes(), [*tmp_path.glob("*.tmp")]) == (b"old", [])
