"""The real app, through its real entry point, with a `LoadBackend` in place of every backend."""

import sys

from duale_tui.cli import main
from duale_tui.connect import Backends
from tests.benchmarks.load import LoadBackend

if __name__ == "__main__":
    backend = LoadBackend()

    async def open_load(_backends, origin):
        backend.origin = origin
        return backend

    Backends.open = open_load
    sys.exit(main([]))
