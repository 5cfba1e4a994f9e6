"""The loopback gateway over a `LoadBackend`, in a process of its own. It serves until its standard input closes."""

import json
import sys

from tests.benchmarks.load import LoadBackend
from tests.gateway.server import serve_gateway

if __name__ == "__main__":
    with serve_gateway(backend=LoadBackend()) as gateway:
        print(json.dumps(gateway.env | {"DUALE_TUI_BACKEND": "live"}), flush=True)
        sys.stdin.read()
