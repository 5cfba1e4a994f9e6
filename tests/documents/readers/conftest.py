import pytest

from duale_tui.documents.readers import ReadOptions
from duale_tui.documents.readers.parsers import read_file


@pytest.fixture
def read(tmp_path):
    """Save a file and read it, in this process."""

    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(tmp_path / name, ReadOptions(**options))

    return read
