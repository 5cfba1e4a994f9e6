import shutil

import pytest

from duale_tui.documents.readers import ReadOptions
from duale_tui.documents.readers.parsers import read_file


@pytest.fixture
def without_tesseract(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "programs"))


@pytest.fixture
def with_tesseract():
    if not shutil.which("tesseract"):
        pytest.skip("Tesseract is not installed")


@pytest.fixture
def read(tmp_path):
    """Save a file and read it, in this process."""

    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(tmp_path / name, ReadOptions(**options))

    return read
