import pytest

from duale_tui.documents.readers import read_file


@pytest.fixture
def read(tmp_path):
    """Save a file and read it, in this process."""

    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(tmp_path / name, **options)

    return read
